//! Keeping what shapes say about metatables true.
//!
//! A shape names the table that it inherits from and not the metatable, since programs often make one of those for
//! each object. If a metatable in use changes its mind, that prototype becomes unstable for good, and its heirs go back
//! to asking their metatables.

use gradal_framework::capture;

use super::{Inheritance, Keys, Shape, ShapeRef, Table, TableRef, flag};
use crate::meta::Event;
use crate::string::Str;
use crate::{Value, Vm};

/// So many tables are watched as prototypes on first sight. A program that goes on making them, as an interpreter
/// does for its scopes, must show that one has some heirs.
const EAGER_PROTOTYPES: u32 = 400;
const HEIRS_OF_A_PROTOTYPE: u8 = 16;

#[capture]
impl<'m> Shape<'m> {
    /// Whether storing a missing key is surely a raw store, and whether what the shape inherits is known.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        match self.prototype {
            Some(prototype) => prototype.is_stable.holds(),
            None => self.inheritance == Inheritance::Nothing,
        }
    }
}

#[capture]
impl<'m> Table<'m> {
    /// # Safety
    /// `shape` is what [`Self::set_metatable`] would give this table, and the metatable asks for nothing else.
    #[inline(always)]
    pub(crate) unsafe fn adopt_metatable(
        &self,
        vm: &'m Vm,
        metatable: TableRef<'m>,
        shape: ShapeRef<'m>,
    ) {
        metatable.add_flag(flag::IS_METATABLE);
        self.metatable.set(vm.heap(), Some(metatable));
        // SAFETY: it has the same fields.
        unsafe { self.set_shape(shape) };
    }
}

impl<'m> Table<'m> {
    /// A raw change of the metatable, which also has the table finalized if that says so.
    pub fn set_metatable(table: TableRef<'m>, vm: &'m Vm, metatable: Option<TableRef<'m>>) {
        if let Some(metatable) = metatable {
            metatable.take_charge_of(vm, table.erase());
        }
        if table.metatable.get() == metatable {
            return;
        }
        // This may make the table itself a watched one.
        let prototype = metatable.and_then(|metatable| metatable.stable_prototype(vm, false));
        table.metatable.set(vm.heap(), metatable);
        let shape = table.shape.get();
        let inheritance = match (metatable, prototype) {
            (None, _) => Inheritance::Nothing,
            (_, Some(_)) => Inheritance::Prototype,
            (_, None) => Inheritance::Unknown,
        };
        match shape.keys {
            Keys::Watched => table.retire_properties(vm),
            Keys::Dictionary => {}
            Keys::Named => match Shape::inheriting(
                shape,
                vm,
                inheritance,
                prototype.map(|table| table.shape.get()),
            ) {
                // SAFETY: it has the same fields.
                Some(shape) => unsafe { table.set_shape(shape) },
                None => table.become_dictionary(vm, vm.realm().dictionary_shape),
            },
        }
    }

    /// Call it when this becomes the metatable of `object`.
    pub fn take_charge_of(&self, vm: &'m Vm, object: gradal_framework::AnyGc<'m>) {
        self.add_flag(flag::IS_METATABLE);
        if self.has_flag(flag::MAY_GC) && !self.metamethod(vm, Event::Gc).is_nil() {
            vm.heap().register_finalizer(object);
            // The collection of a file shows nothing to the program.
            if object.is::<gradal_framework::Tail<
                Table<'m>,
                super::Untraced<gradal_framework::Field<Value<'m>>>,
            >>() {
                vm.observe_allocation();
            }
        }
        if self.has_flag(flag::WEAK_KEYS | flag::WEAK_VALUES) {
            vm.heap().heap().note_weak_holder();
            vm.observe_allocation();
        }
    }

    /// A raw read of a metamethod from this metatable.
    #[inline]
    pub fn metamethod(&self, vm: &'m Vm, event: Event) -> Value<'m> {
        self.get_string(event.key(vm))
    }

    /// The table that this metatable makes others inherit from, if shapes and cells may rely on that.
    pub(crate) fn stable_prototype(&self, vm: &'m Vm, is_wanted: bool) -> Option<TableRef<'m>> {
        let Value::Table(prototype) = self.metamethod(vm, Event::Index) else { return None };
        if self.has_flag(flag::MAY_NEWINDEX) && !self.metamethod(vm, Event::NewIndex).is_nil() {
            return None;
        }
        if prototype.shape.get().keys != Keys::Watched {
            let count = &vm.realm().contents().prototypes;
            prototype.heirs.set(prototype.heirs.get().saturating_add(1));
            if !is_wanted
                && count.get() >= EAGER_PROTOTYPES
                && prototype.heirs.get() < HEIRS_OF_A_PROTOTYPE
            {
                return None;
            }
            count.set(count.get().saturating_add(1));
            prototype.watch(vm);
        }
        prototype.shape.get().is_stable.holds().then_some(prototype)
    }

    /// Call it before storing a key that starts with two underscores.
    pub(super) fn before_metamethod_change(&self, vm: &'m Vm, key: Str<'m>, value: Value<'m>) {
        self.add_flag(flag::of_key(key.items()));
        match key.items() {
            b"__mode" => {
                let mode = if let Value::String(mode) = value { mode.items() } else { b"" };
                let weak = |letter, flag| if mode.contains(&letter) { flag } else { 0 };
                let others = self.flags.get() & !(flag::WEAK_KEYS | flag::WEAK_VALUES);
                self.flags
                    .set(others | weak(b'k', flag::WEAK_KEYS) | weak(b'v', flag::WEAK_VALUES));
                if self.has_flag(flag::IS_METATABLE) {
                    vm.realm().governed.release_cells_under(vm, self);
                    vm.heap().heap().note_weak_holder();
                    vm.observe_allocation();
                }
            }
            b"__index" | b"__newindex"
                if self.has_flag(flag::IS_METATABLE)
                    && !self.get_string(key).is_identical(value) =>
            {
                if let Value::Table(prototype) = self.metamethod(vm, Event::Index)
                    && prototype.shape.get().keys == Keys::Watched
                    && prototype.shape.get().is_stable.holds()
                {
                    prototype.shape.get().is_stable.invalidate(vm);
                    prototype.retire_properties(vm);
                }
            }
            _ => {}
        }
    }
}
