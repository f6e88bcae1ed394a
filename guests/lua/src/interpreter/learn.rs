//! Teaching a step about operands that none of its fast cases has taken.
//!
//! Afterwards either a fast case takes them, or the step is marked generic, and compiled code calls the full operation
//! for whatever is left. So each deoptimization here makes progress.

use gradal_framework::{AnyGc, CallStack, Gc, boundary, tag_of};

use super::fields::{Answer, FieldCase, FieldSite, access};
use super::step::{Handler, Op, Step, case};
use super::{items, operators, slow};
use crate::meta::{self, Event};
use crate::string::Str;
use crate::table::{Inheritance, Keys, Shape, ShapeRef, Table, TableRef, flag};
use crate::{Lua, Value, Vm};

struct Learner<'m, 's> {
    vm: &'m Vm,
    step: &'s Step,
    stack: CallStack<'m, Lua>,
}

impl<'m, 's> Learner<'m, 's> {
    fn new(vm: &'m mut Vm, step: &'s Step) -> Self {
        let stack = vm.call_stack();
        Learner { vm: stack.mutator(), step, stack }
    }

    /// Keeps `object` alive for as long as the function that the step belongs to.
    fn retain(&self, object: AnyGc<'m>) {
        let frame = self.stack.frames().next().expect("a step runs in a frame");
        frame.target().constants.retain(self.vm, object);
    }
}

/// The operands are in the transfer buffer, and stay there.
pub fn from_operands(vm: &mut Vm, step: &Step) {
    let learner = Learner::new(vm, step);
    let cases = learner.fast_cases().or_else(|| learner.metamethod().then_some(case::METAMETHOD));
    let cases = cases.unwrap_or(case::GENERIC);
    if !step.seen.has_seen_all(cases) {
        step.seen.add(cases);
    }
}

fn numeric_case<'m>(left: Value<'m>, right: Value<'m>) -> Option<u16> {
    match (left, right) {
        (Value::Integer(_), Value::Integer(_)) => Some(case::INTEGERS),
        (Value::Float(_), Value::Float(_)) => Some(case::FLOATS),
        (Value::Integer(_), Value::Float(_)) => Some(case::INTEGER_FLOAT),
        (Value::Float(_), Value::Integer(_)) => Some(case::FLOAT_INTEGER),
        _ => None,
    }
}

fn equality_case<'m>(left: Value<'m>, right: Value<'m>) -> Option<u16> {
    match (left, right) {
        (Value::Integer(_), Value::Integer(_)) => Some(case::INTEGERS),
        (Value::Float(_), Value::Float(_)) => Some(case::FLOATS),
        (Value::String(_), Value::String(_)) => Some(case::STRINGS),
        (Value::Table(left), Value::Table(right)) => (left == right
            || left.lacks_metamethod(flag::MAY_EQ) && right.lacks_metamethod(flag::MAY_EQ))
        .then_some(case::TABLES),
        _ if operators::is_only_a_tag(left) || operators::is_only_a_tag(right) => Some(case::NIL),
        _ => (tag_of(left) != tag_of(right) || !operators::may_have_own_metatable(left))
            .then_some(case::APART),
    }
}

impl<'m> Learner<'m, '_> {
    /// The cases to add so that the step handles its operands without a call.
    fn fast_cases(&self) -> Option<u16> {
        let Learner { vm, step, .. } = *self;
        let (left, right, value) = (vm.transfer_get(0), vm.transfer_get(1), vm.transfer_get(2));
        let is_text = |value: Value<'_>| value.is_number() || matches!(value, Value::String(_));
        match (step.op, left, right) {
            (Op::GetGlobal | Op::GetField, Value::Table(table), Value::String(key)) => {
                self.read(table, key)
            }
            (Op::Method, Value::Table(table), Value::String(key)) => {
                step.seen.add(case::TABLES);
                self.read(table, key)
            }
            (Op::Method, Value::String(_), Value::String(key)) => {
                Some(self.read(self.string_methods()?, key)? | case::STRINGS)
            }
            (
                Op::SetGlobal | Op::SetField | Op::InitializeField,
                Value::Table(table),
                Value::String(key),
            ) => self.write(table, key, value),
            (Op::SetMetamethod, Value::Table(table), Value::String(key)) => {
                let is_same =
                    matches!(value, Value::Table(_)) && table.get_string(key).is_identical(value);
                // The first time, the value is new.
                let is_first = !step.seen.has_seen(case::APART);
                (is_same && self.raw_read(step.field_site(), table, key) || is_first)
                    .then_some(case::APART)
            }
            (Op::GetIndex | Op::GetItem, Value::Table(table), key) => {
                read_item_cases(vm, table, key)
            }
            (Op::SetIndex | Op::SetItem, Value::Table(table), key) => {
                write_item_cases(table, key, value)
            }
            (Op::Length, Value::String(_), _) => Some(case::STRINGS),
            (Op::Length, Value::Table(table), _) => {
                table.lacks_metamethod(flag::MAY_LEN).then_some(case::TABLES)
            }
            (Op::Negate | Op::BitNot, Value::Integer(_), _) => Some(case::INTEGERS),
            (Op::Negate, Value::Float(_), _) => Some(case::FLOATS),
            (Op::Concat, ..) => {
                let count = vm.transfer_len();
                let is_fast = operators::joins_at_once(count)
                    && (0..count).all(|index| is_text(vm.transfer_get(index)));
                (is_fast && !step.seen.has_seen(case::STRINGS)).then_some(case::STRINGS)
            }
            (Op::Equal, ..) => equality_case(left, right),
            (Op::Less | Op::LessEqual, Value::String(_), Value::String(_)) => Some(case::STRINGS),
            (Op::Less | Op::LessEqual | Op::CompareInteger | Op::CompareFloat, ..) => {
                numeric_case(left, right)
            }
            (op, ..) if (Op::Add as u8..=Op::FloatBinary as u8).contains(&(op as u8)) => {
                numeric_case(left, right)
                    .filter(|_| step.operator.on_numbers(left, right).is_some())
            }
            _ => None,
        }
    }

    fn string_methods(&self) -> Option<TableRef<'m>> {
        let vm = self.vm;
        let metatable = meta::metatable(vm, vm.transfer_get(0))?;
        let Value::Table(methods) = metatable.metamethod(vm, Event::Index) else { return None };
        metatable.watch(vm);
        methods.watch(vm);
        vm.realm().string_index.set(vm.heap(), Some(metatable.property(vm, Event::Index.key(vm))?));
        Some(methods)
    }

    /// The site's case for `shape`, or else a free one, which it then is.
    fn claim<'c>(&self, site: &'c FieldSite, shape: ShapeRef<'m>) -> Option<&'c FieldCase> {
        site.case_of(shape).or_else(|| {
            let free = site.cases.iter().find(|case| case.shape.is_empty())?;
            free.access.set(access::LOOKUP);
            self.retain(shape.erase());
            free.shape.set(self.vm.heap(), shape).then_some(free)
        })
    }

    /// Makes `case` say where the field `index` of `shape` is, and gives the bits for that.
    fn locate(case: &FieldCase, shape: ShapeRef<'m>, index: usize) -> u32 {
        let overflow = index.checked_sub(shape.inline.into());
        case.index.set(overflow.unwrap_or(index) as u32);
        if overflow.is_some() { access::OVERFLOW } else { access::INLINE }
    }

    /// Makes `case` go to the cell of `holder`, and gives the bits for that.
    fn refer(&self, case: &FieldCase, holder: Option<TableRef<'m>>, key: Str<'m>) -> u32 {
        match holder.and_then(|holder| holder.property(self.vm, key)) {
            Some(property) if case.property.set(self.vm.heap(), property) => access::PROPERTY,
            _ => access::LOOKUP,
        }
    }

    fn cache_read(
        &self,
        site: &FieldSite,
        table: TableRef<'m>,
        key: Str<'m>,
        is_raw: bool,
    ) -> Answer<Value<'m>> {
        let shape = table.shape();
        let Some(case) = self.claim(site, shape) else { return Answer::Unknown };
        let own = Shape::find(shape, key).map_or(0, |index| Learner::locate(case, shape, index));
        let rest = match shape.keys {
            Keys::Watched => self.refer(case, Some(table), key),
            Keys::Named if is_raw || shape.inheritance == Inheritance::Nothing => 0,
            Keys::Named if shape.is_plain() => self.refer(
                case,
                table.metatable().and_then(|metatable| metatable.stable_prototype(self.vm, true)),
                key,
            ),
            _ => access::LOOKUP,
        };
        case.access.set(own | rest);
        site.fetch(self.vm, self.step, table, is_raw)
    }

    fn read(&self, table: TableRef<'m>, key: Str<'m>) -> Option<u16> {
        let answer = self.cache_read(self.step.field_site(), table, key, false);
        meta::try_index(self.vm, Value::Table(table), Value::String(key))?;
        Some(if matches!(answer, Answer::Unknown) { case::LOOKUP } else { 0 })
    }

    fn raw_read(&self, site: &FieldSite, table: TableRef<'m>, key: Str<'m>) -> bool {
        if table.shape().keys == Keys::Dictionary {
            table.watch(self.vm);
        }
        matches!(self.cache_read(site, table, key, true), Answer::Known(_))
    }

    fn write(&self, table: TableRef<'m>, key: Str<'m>, value: Value<'m>) -> Option<u16> {
        let (vm, shape, old) = (self.vm, table.shape(), table.get_string(key));
        if !table.lacks_metamethod(flag::MAY_NEWINDEX) && old.is_nil() {
            return None;
        }
        let Some(case) = self.claim(self.step.field_site(), shape) else {
            return Some(case::LOOKUP);
        };
        let how = match (shape.keys, Shape::find(shape, key)) {
            (Keys::Named, Some(index)) => Learner::locate(case, shape, index),
            (Keys::Named, None) => {
                Shape::with_key(shape, vm, key, true).map_or(access::LOOKUP, |successor| {
                    self.retain(successor.erase());
                    case.successor.set(vm.heap(), successor);
                    Learner::locate(case, shape, shape.len()) | access::ADDS
                })
            }
            (Keys::Dictionary, _) => access::LOOKUP,
            (Keys::Watched, _) => {
                // A cell that this step has met before, and that this write does not set free, is always declined.
                let earlier = case.property.get(vm.heap());
                let is_stuck = earlier.is_some_and(|cell| {
                    table.property(vm, key) == earlier
                        && (!cell.is_unchanged() || old.is_identical(value))
                });
                if is_stuck {
                    return Some(case::LOOKUP);
                }
                self.refer(case, Some(table), key)
            }
        };
        case.access.set(how);
        Some(0)
    }

    fn handler(&self) -> Option<Gc<'m, Handler>> {
        let heap = self.vm.heap();
        self.step.handler.get(heap).or_else(|| {
            // A step of the hooked copy can hold none.
            if self.vm.realm().is_hooked.get() {
                return None;
            }
            let overhead = gradal_framework::Overhead::new(heap, size_of::<Handler>());
            let handler = heap.allocate_fixed(Handler { overhead, ..Handler::default() });
            self.retain(handler.erase());
            self.step.handler.set(heap, handler).then_some(handler)
        })
    }

    /// Says whether the step will now find the metamethod for its operands, and call it directly.
    fn metamethod(&self) -> bool {
        let event = slow::event_of(self.step);
        let is_free =
            event != Event::Call || !self.step.seen.has_seen(super::builtins::SETS_METATABLE);
        let key = event.key(self.vm);
        slow::deciding_metatable(self.vm, self.step).is_some_and(|metatable| {
            matches!(metatable.get_string(key), Value::Function(_))
                && is_free
                && self
                    .handler()
                    .is_some_and(|handler| self.raw_read(&handler.lookup, metatable, key))
        })
    }
}

fn read_item_cases<'m>(vm: &'m Vm, table: TableRef<'m>, key: Value<'m>) -> Option<u16> {
    let (value, is_bare) =
        (meta::try_index(vm, Value::Table(table), key)?, table.metatable().is_none());
    Some(match key {
        Value::Integer(key) if table.array_covers(key) => {
            let hole = if is_bare { case::NIL } else { case::LOOKUP };
            u16::from(table.array_kind())
                | if value.is_nil() || table.get_integer(key).is_nil() { hole } else { 0 }
        }
        Value::Integer(_) if is_bare && !table.has_hash() => case::APART,
        _ => case::LOOKUP,
    })
}

fn write_item_cases<'m>(table: TableRef<'m>, key: Value<'m>, value: Value<'m>) -> Option<u16> {
    let is_bad = key.is_nil() || matches!(key, Value::Float(float) if float.is_nan());
    match key {
        _ if is_bad => None,
        _ if !table.lacks_metamethod(flag::MAY_NEWINDEX) => {
            (!table.get(key).is_nil()).then_some(case::LOOKUP)
        }
        Value::Integer(key) => items::cases_of_write(table, key, value).or(Some(case::LOOKUP)),
        _ => Some(case::LOOKUP),
    }
}

/// Does a call of `setmetatable` that is in the transfer buffer, if it is of a kind that the step can do from now on.
#[boundary]
pub fn from_set_metatable(vm: &mut Vm, step: &Step) -> bool {
    let learner = Learner::new(vm, step);
    let vm = learner.vm;
    let (Value::Table(table), Value::Table(metatable)) = (vm.transfer_get(1), vm.transfer_get(2))
    else {
        return false;
    };
    // The handler serves one purpose, and this step has had another.
    if step.seen.has_seen(case::METAMETHOD)
        || table.metatable().is_some()
        || metatable.has_flag(super::builtins::UNUSUAL_METATABLE)
    {
        return false;
    }
    let (Some(handler), before) = (learner.handler(), table.shape()) else { return false };
    step.seen.add(super::builtins::SETS_METATABLE);
    Table::set_metatable(table, vm, Some(metatable));
    let after = table.shape();
    let free = || handler.transitions.cases.iter().find(|case| case.shape.is_empty());
    let known = handler
        .transitions
        .cases
        .iter()
        .any(|case| case.shape.holds(before) && case.successor.holds(after));
    let is_learnt = after.keys == Keys::Named
        && after.prototype.is_some()
            == matches!(metatable.metamethod(vm, Event::Index), Value::Table(_))
        && learner.raw_read(&handler.lookup, metatable, Event::Index.key(vm))
        && (known
            || free().is_some_and(|case| {
                learner.retain(after.erase());
                case.successor.set(vm.heap(), after) && case.shape.set(vm.heap(), before)
            }));
    if !is_learnt {
        step.seen.add(case::GENERIC);
    }
    vm.transfer_one(Value::Table(table));
    true
}
