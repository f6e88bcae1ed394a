//! Watched tables: the globals, the libraries and every table that others inherit from.
//!
//! A key of such a table that an inline cache has looked up keeps its value in a cell of its own. The interpreter reads
//! the cell without hashing, and compiled code takes the value as a constant until it first changes.

use gradal_framework::{Assumption, Field, Gc, Layout, Overhead, capture, is_constant};

use super::{Keys, Shape, Table, flag};
use crate::string::{self, Str};
use crate::{Value, Vm};

/// Longer chains of `__index` are followed the slow way, and circular ones found.
const LONGEST_CHAIN: usize = 12;
const MOST_ABSENT_CELLS: usize = 1000;

#[derive(Layout)]
pub struct Property<'m> {
    value: Field<Value<'m>>,
    /// The cell for the same key in the table that this one's inherits from.
    inherited: Option<Gc<'m, Property<'m>>>,
    /// Whether a nil value without `inherited` is the answer, since the table has no metatable.
    is_last: bool,
    is_unchanged: Assumption,
    /// The table still has this cell, and inherits as it did. A cell that it has given up holds nil.
    is_current: Assumption,
    _overhead: Overhead,
}

#[capture]
impl<'m> Property<'m> {
    #[inline(always)]
    pub fn value(&self) -> Value<'m> {
        if is_constant(self) && self.is_unchanged.holds() {
            self.value.get_constant()
        } else {
            self.value.get()
        }
    }

    /// The value, unless the cell is out of date.
    #[inline(always)]
    pub fn read_raw(&self) -> Option<Value<'m>> {
        let value = self.value();
        if is_constant(self) && self.is_current.holds()
            || !value.is_nil()
            || self.is_current.holds()
        {
            return Some(value);
        }
        None
    }

    /// The value or the inherited one, unless that takes more than cells to find.
    #[inline(always)]
    pub fn read(first: Gc<'m, Property<'m>>) -> Option<Value<'m>> {
        let mut property = first;
        #[explode]
        loop {
            if is_constant(property) && property.is_last {
                return property.read_raw();
            }
            let value = property.value();
            if !value.is_nil() {
                return Some(value);
            }
            if !property.is_current.holds() {
                return None;
            }
            match property.inherited {
                Some(inherited) => property = inherited,
                None => return if property.is_last { Some(Value::Nil) } else { None },
            }
        }
    }

    /// Whether this is compiled code in which [`Self::read`] is the constant nil.
    #[inline(always)]
    pub fn is_surely_nil(first: Gc<'m, Property<'m>>) -> bool {
        let mut property = first;
        #[explode]
        loop {
            if !(is_constant(property)
                && property.value.get_constant().is_nil()
                && property.is_unchanged.holds())
            {
                return false;
            }
            match property.inherited {
                Some(inherited) => property = inherited,
                None => return property.is_last,
            }
        }
    }

    /// Writes a cell that is known to vary, and says whether this is one and `__newindex` has no say.
    #[inline(always)]
    pub fn try_write(&self, vm: &'m Vm, value: Value<'m>) -> bool {
        if self.is_unchanged.holds()
            || !self.is_current.holds()
            || !self.is_last && self.value.get().is_nil()
        {
            return false;
        }
        self.value.set(vm.heap(), value);
        true
    }

    #[native]
    pub fn is_unchanged(&self) -> bool {
        self.is_unchanged.holds()
    }

    #[native]
    fn is_chain_current(&self) -> bool {
        self.is_current.holds()
            && self.inherited.is_none_or(|inherited| inherited.is_chain_current())
    }

    /// A raw write to the cell in `place`.
    #[native]
    pub(super) fn write(
        property: Gc<'m, Property<'m>>,
        vm: &'m Vm,
        place: &Field<Value<'m>>,
        value: Value<'m>,
    ) {
        let old = property.value.get();
        if old.is_identical(value) {
            return;
        }
        if old.is_nil() && property.is_unchanged.holds() {
            // Defining a name that was only looked for is no change: the next cell starts out constant.
            property.retire(vm);
            return place.set(vm.heap(), value);
        }
        property.is_unchanged.invalidate(vm);
        property.value.set(vm.heap(), value);
    }

    /// Takes the cell out of use, and gives its value.
    #[native]
    fn retire(&self, vm: &'m Vm) -> Value<'m> {
        self.is_unchanged.invalidate(vm);
        self.is_current.invalidate(vm);
        let value = self.value.get();
        self.value.set(vm.heap(), Value::Nil);
        value
    }
}

impl<'m> Table<'m> {
    /// Makes this a watched table, which suits one whose fields are read often and seldom change.
    pub fn watch(&self, vm: &'m Vm) {
        if self.shape.get().keys != Keys::Watched {
            self.become_dictionary(vm, Shape::root(vm.heap(), Keys::Watched, 0));
        }
    }

    /// The cell for `key`, if this is a watched table that holds its values strongly.
    pub fn property(&self, vm: &'m Vm, key: Str<'m>) -> Option<Gc<'m, Property<'m>>> {
        self.property_within(vm, key, LONGEST_CHAIN)
    }

    fn property_within(
        &self,
        vm: &'m Vm,
        key: Str<'m>,
        depth: usize,
    ) -> Option<Gc<'m, Property<'m>>> {
        if self.shape.get().keys != Keys::Watched || !self.lacks_metamethod(flag::MAY_MODE) {
            return None;
        }
        let existing = |place: &Field<Value<'m>>| {
            if let Value::Property(cell) = place.get() { Some(cell) } else { None }
        };
        if let Some(place) = self.string_place(key)
            && let Some(property) = existing(place)
        {
            if property.is_chain_current() {
                return Some(property);
            }
            place.set(vm.heap(), property.retire(vm));
        }
        if self.string_place(key).is_none() && !self.may_add_absent_cell() {
            return None;
        }
        let parent = self
            .metatable()
            .filter(|_| depth > 0)
            .and_then(|metatable| metatable.stable_prototype(vm, true));
        let inherited = parent.and_then(|parent| parent.property_within(vm, key, depth - 1));
        // In a circular chain that has just made this very cell.
        let place = self.string_place(key).unwrap_or_else(|| {
            &self
                .hash_with_room(vm, 1)
                .append(vm, Value::String(key), string::hash(key), Value::Nil)
                .value
        });
        existing(place).or_else(|| {
            let (is_unchanged, is_current) = Default::default();
            let (value, is_last) = (Field::new(place.get()), self.metatable().is_none());
            let property = vm.heap().allocate_fixed(Property {
                value,
                inherited,
                is_last,
                is_unchanged,
                is_current,
                _overhead: Overhead::new(vm.heap(), size_of::<Property>()),
            });
            self.hash.get().inspect(|hash| hash.note_refill(place));
            place.set(vm.heap(), Value::Property(property));
            self.add_flag(flag::HAS_CELLS);
            if let Some(metatable) = self.metatable() {
                metatable.add_flag(flag::GOVERNS_CELLS);
                vm.realm().governed.add(vm, self.as_reference());
            }
            Some(property)
        })
    }

    /// A cell for a missing key stays as long as the table, so a program that keeps loading code with new names would
    /// otherwise fill the table with them.
    fn may_add_absent_cell(&self) -> bool {
        let full = self
            .hash
            .get()
            .filter(|hash| hash.room() == 0 && !self.has_flag(flag::HAS_ENOUGH_ABSENT_CELLS));
        let is_absent = |value| matches!(value, Value::Property(cell) if cell.value().is_nil());
        let count = full.map_or(0, |hash| {
            hash.as_entries().iter().filter(|entry| is_absent(entry.value.get())).count()
        });
        if count >= MOST_ABSENT_CELLS {
            self.add_flag(flag::HAS_ENOUGH_ABSENT_CELLS);
        }
        !self.has_flag(flag::HAS_ENOUGH_ABSENT_CELLS)
    }

    /// Gives up all cells, because what they say about inheritance no longer holds.
    pub fn retire_properties(&self, vm: &'m Vm) {
        if self.flags.replace(self.flags.get() & !flag::HAS_CELLS) & flag::HAS_CELLS == 0 {
            return;
        }
        for entry in self.hash.get().map_or(&[][..], |hash| hash.as_entries()) {
            if let Value::Property(property) = entry.value.get() {
                entry.value.set(vm.heap(), property.retire(vm));
            }
        }
    }
}
