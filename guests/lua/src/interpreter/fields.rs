//! Fields with constant names, through inline caches that remember what each shape means for the name.

use gradal_framework::{Cache, Data, Final, Gc, Layout, Outcome, Tail, capture, in_compiled_code};

use super::slow;
use super::step::{Op, Registers, Step, case};
use crate::string::Str;
use crate::table::{Property, Shape, ShapeRef, TableRef, flag};
use crate::{Value, Vm, meta};

/// How many shapes a site tells apart.
pub const POLYMORPHISM: usize = 6;

pub type ShapeCache = Cache<Tail<Shape<'static>, Str<'static>>>;

#[derive(Default, Layout)]
pub struct FieldSite {
    /// Those in use come first. The function retains their shapes, so none falls out of use.
    pub cases: [FieldCase; POLYMORPHISM],
}

#[derive(Default, Layout)]
#[repr(C)]
pub struct FieldCase {
    pub shape: ShapeCache,
    /// The bits of [`access`].
    pub access: Final,
    pub index: Final,
    /// The table's own cell if it is watched, or else that of its prototype.
    pub property: Cache<Property<'static>>,
    /// For a write that adds the field, the shape afterwards.
    pub successor: ShapeCache,
}

pub mod access {
    /// The field is at `index` in this place.
    pub const INLINE: u32 = 1;
    pub const OVERFLOW: u32 = 2;
    /// What a read does if that gives nil, or a write if there is no such field.
    pub const PROPERTY: u32 = 4;
    pub const LOOKUP: u32 = 8;
    /// A write adds the field.
    pub const ADDS: u32 = 16;
}

/// What a site knows about one table.
#[derive(Clone, Copy, Data)]
pub enum Answer<T> {
    Known(T),
    /// Its shape cannot tell.
    Lookup,
    /// The site has yet to learn about it.
    Unknown,
}

#[capture]
impl FieldSite {
    /// In compiled code the path forks, and on each the case is a constant.
    #[inline(always)]
    pub fn case_of(&self, shape: ShapeRef<'_>) -> Option<&FieldCase> {
        if self.cases[0].shape.holds(shape) {
            return Some(&self.cases[0]);
        }
        #[explode]
        for index in 1..POLYMORPHISM {
            if self.cases[index].shape.is_empty() {
                break;
            }
            if self.cases[index].shape.holds(shape) {
                return Some(&self.cases[index]);
            }
        }
        None
    }

    /// With `is_raw`, nothing is inherited. A site is only ever used in one of the two ways.
    #[inline(always)]
    pub fn fetch<'m>(
        &self,
        vm: &'m Vm,
        step: &Step,
        table: TableRef<'m>,
        is_raw: bool,
    ) -> Answer<Value<'m>> {
        let Some(found) = self.case_of(table.shape()) else { return Answer::Unknown };
        let (how, index) = (found.access.get(), found.index.get() as usize);
        if how & (access::INLINE | access::OVERFLOW) != 0 {
            // SAFETY: the shape has a field there.
            let value = unsafe {
                if how & access::INLINE != 0 {
                    table.inline_field(index)
                } else {
                    table.overflow_field(index)
                }
            }
            .get();
            if in_compiled_code() && found.inherits_nothing(vm) || !value.is_nil() {
                return Answer::Known(value);
            }
            step.seen.enter(case::NIL);
        }
        if how & access::PROPERTY == 0 {
            return if how & access::LOOKUP == 0 {
                Answer::Known(Value::Nil)
            } else {
                Answer::Lookup
            };
        }
        let Some(property) = found.property.get(vm.heap()) else { return Answer::Unknown };
        match if is_raw { property.read_raw() } else { Property::read(property) } {
            Some(value) => Answer::Known(value),
            None => Answer::Unknown,
        }
    }

    #[inline(always)]
    fn assign<'m>(&self, vm: &'m Vm, table: TableRef<'m>, value: Value<'m>) -> Answer<()> {
        let Some(found) = self.case_of(table.shape()) else { return Answer::Unknown };
        let (how, index) = (found.access.get(), found.index.get() as usize);
        if how & (access::INLINE | access::OVERFLOW) == 0 {
            if how & access::PROPERTY == 0 {
                return Answer::Lookup;
            }
            let Some(property) = found.property.get(vm.heap()) else { return Answer::Unknown };
            return if property.try_write(vm, value) { Answer::Known(()) } else { Answer::Unknown };
        }
        let is_plain =
            in_compiled_code() && found.is_plain(vm) || table.lacks_metamethod(flag::MAY_NEWINDEX);
        // SAFETY: the shape has a field there, or else its successor has, and room is made before that is set.
        unsafe {
            if how & access::ADDS != 0 {
                let Some(successor) = found.successor.get(vm.heap()) else {
                    return Answer::Unknown;
                };
                if !is_plain {
                    return Answer::Lookup;
                }
                if how & access::OVERFLOW != 0 {
                    table.extend_overflow(vm, index);
                }
                table.set_shape(successor);
            }
            let field = if how & access::INLINE != 0 {
                table.inline_field(index)
            } else {
                table.overflow_field(index)
            };
            if !is_plain && field.get().is_nil() {
                return Answer::Lookup;
            }
            field.set(vm.heap(), value);
        }
        Answer::Known(())
    }
}

#[capture]
impl FieldCase {
    /// Whether compiled code can tell that a nil field reads as nil, and so need not test for one.
    #[inline(always)]
    fn inherits_nothing(&self, vm: &Vm) -> bool {
        if self.access.get() & (access::PROPERTY | access::LOOKUP) == 0 {
            return true;
        }
        match self.property.get(vm.heap()) {
            Some(property) => Property::is_surely_nil(property),
            None => false,
        }
    }

    #[inline(always)]
    fn is_plain(&self, vm: &Vm) -> bool {
        match self.shape.get(vm.heap()) {
            Some(shape) => shape.is_plain(),
            None => false,
        }
    }
}

/// Reads a field of `table`, which is `object` or what that gets its methods from.
#[capture]
#[inline(always)]
fn read_field<'m>(
    vm: &'m Vm,
    registers: Registers<'_>,
    step: &Step,
    table: TableRef<'m>,
) -> Option<Value<'m>> {
    match step.field_site().fetch(vm, step, table, false) {
        Answer::Known(value) => Some(value),
        Answer::Unknown if !step.seen.allows(case::LOOKUP) => None,
        _ => meta::try_index(vm, Value::Table(table), registers.name(vm, step)),
    }
}

/// Sets the result, or else leaves the object and the key in the transfer buffer. Says which.
#[capture]
#[inline(always)]
pub fn get<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, object: Value<'m>) -> bool {
    if let Value::Table(table) = object
        && let Some(value) = read_field(vm, registers, step, table)
    {
        registers.set(step.a, value);
        return true;
    }
    vm.transfer_two(object, registers.name(vm, step));
    false
}

#[capture]
#[inline(always)]
fn string_methods(vm: &Vm) -> Option<TableRef<'_>> {
    let property: Gc<'_, Property<'_>> = vm.realm().string_index.get_constant()?;
    if let Some(Value::Table(methods)) = property.read_raw() { Some(methods) } else { None }
}

#[capture]
#[inline(always)]
pub fn get_method(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    let object = registers.get(vm, step.b);
    let holder = if step.seen.allows(case::TABLES)
        && let Value::Table(table) = object
    {
        Some(table)
    } else if step.seen.has_seen(case::STRINGS) && matches!(object, Value::String(_)) {
        string_methods(vm)
    } else {
        None
    };
    if let Some(table) = holder
        && let Some(method) = read_field(vm, registers, step, table)
    {
        registers.set(step.a.plus(1), object);
        registers.set(step.a, method);
        return Ok(());
    }
    vm.transfer_two(object, registers.name(vm, step));
    slow::perform(vm, step)?;
    registers.set(step.a.plus(1), registers.get(vm, step.b));
    registers.receive_one(vm, step.a);
    Ok(())
}

/// Writes the field, or else leaves the object, the key and the value in the transfer buffer. Says which.
#[capture]
#[inline(always)]
pub fn set<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, object: Value<'m>) -> bool {
    let value = registers.get(vm, step.c);
    if let Value::Table(table) = object {
        let is_done = match step.field_site().assign(vm, table, value) {
            Answer::Known(()) => true,
            Answer::Unknown if !step.seen.allows(case::LOOKUP) => false,
            _ => meta::try_set_index(vm, table, registers.name(vm, step), value, true),
        };
        if is_done {
            return true;
        }
    }
    vm.transfer_three(object, registers.name(vm, step), value);
    false
}

/// No cache may write such a field. But constructors often say `self.__index = self`, which changes nothing.
#[capture]
#[inline(never)]
pub fn set_metamethod(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    let is_global = step.op == Op::SetGlobalMetamethod;
    let object = if is_global {
        registers.upvalue(vm, step.small).fetch(vm, step.is_set)
    } else {
        registers.get(vm, step.a)
    };
    let value = registers.get(vm, step.c);
    if !is_global
        && let (Value::Table(table), Value::Table(new)) = (object, value)
        && let Answer::Known(Value::Table(old)) = step.field_site().fetch(vm, step, table, true)
        && old == new
    {
        return Ok(());
    }
    vm.transfer_three(object, registers.name(vm, step), value);
    slow::perform(vm, step)
}
