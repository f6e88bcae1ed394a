//! `for` loops, and values to be closed, of which every generic loop may have one.

use gradal_framework::{
    Outcome, Slot, boundary, capture, compiles_generically, deoptimize, in_compiled_code,
};

use super::builtins::Builtin;
use super::step::{Registers, Step, case};
use super::{Code, calls, items};
use crate::coroutine::{self, Closing};
use crate::meta::{self, Event};
use crate::table::TableRef;
use crate::{Value, Vm, error, number};

/// A loop over integers that counts up by one. Any other has [`case::APART`].
const COUNTS_UP: u16 = case::INTEGERS;

/// The last value that a loop over integers takes, if it takes any. Ending on it exactly rules out overflow.
#[boundary(pure)]
#[inline]
fn last_value(first: i64, limit: i64, stride: i64) -> Option<i64> {
    let distance = if stride > 0 {
        (limit >= first).then(|| limit.abs_diff(first))
    } else {
        (limit <= first).then(|| first.abs_diff(limit))
    }?;
    Some(first.wrapping_add(((distance / stride.unsigned_abs()) as i64).wrapping_mul(stride)))
}

/// Gives the next position. The loop's state is the value, the last value or the limit, and the stride.
#[capture]
#[inline(always)]
pub fn prepare(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome<usize> {
    let (first, limit, stride) = (
        registers.get(vm, step.a),
        registers.get(vm, step.a.plus(1)),
        registers.get(vm, step.a.plus(2)),
    );
    let runs = if step.seen.allows(case::INTEGERS)
        && let (Value::Integer(first), Value::Integer(limit), Value::Integer(stride)) =
            (first, limit, stride)
        && stride != 0
    {
        if stride == 1 {
            first <= limit
        } else if stride == -1 {
            first >= limit
        } else if let Some(last) = last_value(first, limit, stride) {
            registers.set(step.a.plus(1), Value::Integer(last));
            true
        } else {
            false
        }
    } else {
        if !step.seen.allows(case::GENERIC) {
            deoptimize();
        }
        vm.transfer_three(first, limit, stride);
        let runs = prepare_slowly(vm, step)?;
        calls::receive(vm, registers, step.a, 3);
        runs
    };
    if runs {
        registers.set(step.a.plus(3), registers.get(vm, step.a));
    }
    Ok(step.branch(runs))
}

/// Turns the three values in the transfer buffer into the loop's state, and says whether there is an iteration.
#[boundary]
#[cold]
fn prepare_slowly(vm: &mut Vm, step: &Step) -> Outcome<bool> {
    let is_integer = |index| matches!(vm.transfer_get(index), Value::Integer(_));
    let (counts, has_integer_limit) = (is_integer(0) && is_integer(2), is_integer(1));
    let is_zero = number::as_float(vm.transfer_get(2)) == Some(0.0);
    step.seen.add(if counts && has_integer_limit && !is_zero {
        case::INTEGERS
    } else {
        case::GENERIC
    });
    if counts && is_zero {
        return Err(error::raise(vm, "'for' step is zero"));
    }
    let mut floats = [0.0; 3];
    for (index, what) in [(1, "limit"), (2, "step"), (0, "initial value")] {
        let value = vm.transfer_get(index);
        floats[index] = match number::coerce(value).and_then(number::as_float) {
            Some(float) => float,
            None => {
                let message = format!(
                    "bad 'for' {what} (number expected, got {})",
                    error::type_name(vm, value)
                );
                return Err(error::raise(vm, message));
            }
        };
    }
    let [first, limit, stride] = floats;
    if let (Value::Integer(first), Value::Integer(stride)) =
        (vm.transfer_get(0), vm.transfer_get(2))
    {
        let whole = if stride > 0 { limit.floor() } else { limit.ceil() };
        let limit = match number::coerce(vm.transfer_get(1)) {
            Some(Value::Integer(limit)) => Some(limit),
            // A limit beyond the integers is as good as the nearest, unless the loop would have to start there.
            _ => number::to_exact_integer(whole).or((if stride > 0 {
                whole > 0.0
            } else {
                whole < 0.0
            })
            .then_some(whole as i64)),
        };
        let last = limit.and_then(|limit| last_value(first, limit, stride));
        vm.transfer_three(
            Value::Integer(first),
            Value::Integer(last.unwrap_or(first)),
            Value::Integer(stride),
        );
        return Ok(last.is_some());
    }
    if stride == 0.0 {
        return Err(error::raise(vm, "'for' step is zero"));
    }
    vm.transfer_three(Value::Float(first), Value::Float(limit), Value::Float(stride));
    Ok(if stride > 0.0 { first.partial_cmp(&limit) } else { limit.partial_cmp(&first) }
        != Some(std::cmp::Ordering::Greater))
}

/// Says whether there is another iteration.
#[capture]
#[inline(always)]
pub fn advance(vm: &Vm, registers: Registers<'_>, step: &Step) -> bool {
    let (value, last, stride) = (
        registers.get(vm, step.a),
        registers.get(vm, step.a.plus(1)),
        registers.get(vm, step.a.plus(2)),
    );
    let next = if let (Value::Integer(value), Value::Integer(last), Value::Integer(stride)) =
        (value, last, stride)
    {
        if stride == 1 {
            step.seen.enter(COUNTS_UP);
            if value >= last {
                return false;
            }
            Value::Integer(value.wrapping_add(1))
        } else {
            step.seen.enter(case::APART);
            if value == last {
                return false;
            }
            Value::Integer(value.wrapping_add(stride))
        }
    } else {
        step.seen.enter(case::FLOATS);
        let (Value::Float(value), Value::Float(limit), Value::Float(stride)) =
            (value, last, stride)
        else {
            unreachable!()
        };
        let next = value + stride;
        if !(if stride > 0.0 { next <= limit } else { limit <= next }) {
            return false;
        }
        Value::Float(next)
    };
    registers.set(step.a, next);
    registers.set(step.a.plus(3), next);
    true
}

#[capture]
#[inline(always)]
fn is_builtin(value: Value<'_>, builtin: Builtin) -> bool {
    if let Value::Function(function) = value {
        function.target.code.builtin == builtin
    } else {
        false
    }
}

/// A loop over `next` goes by a cursor, which needs no search for the last key.
#[capture]
#[inline(never)]
pub fn prepare_iteration(
    vm: &mut Vm,
    code: &Code,
    registers: Registers<'_>,
    step: &Step,
) -> Outcome {
    if registers.get(vm, step.a.plus(2)).is_nil()
        && is_builtin(registers.get(vm, step.a), Builtin::Next)
        && matches!(registers.get(vm, step.a.plus(1)), Value::Table(_))
    {
        step.seen.enter(case::TABLES);
        registers.set(step.a.plus(2), Value::Cursor(0));
    } else {
        step.seen.enter(case::APART);
    }
    mark_to_close(vm, code, registers, step)
}

#[capture]
#[inline(always)]
fn deliver<'m>(registers: Registers<'_>, step: &Step, key: Value<'m>, value: Value<'m>) {
    let first: Slot = step.a.plus(4);
    registers.set(first, key);
    #[explode]
    for index in 1..step.small as usize {
        registers.set(first.plus(index), if index == 1 { value } else { Value::Nil });
    }
}

#[capture]
#[inline(always)]
fn traverse<'m>(registers: Registers<'_>, step: &Step, table: TableRef<'m>, cursor: u64) -> bool {
    let key = cursor.wrapping_add(1) as i64;
    if let Some(item) = filled_item(step, table, key) {
        registers.set(step.a.plus(2), Value::Cursor(key as u64));
        deliver(registers, step, Value::Integer(key), item);
        return true;
    }
    let Some((cursor, key, value)) = table.entry_from(cursor) else { return false };
    step.seen.enter(case::LOOKUP);
    registers.set(step.a.plus(2), Value::Cursor(cursor));
    deliver(registers, step, key, value);
    true
}

/// The item of the array at `key`, unless that is nil.
#[capture]
#[inline(always)]
pub fn filled_item<'m>(step: &Step, table: TableRef<'m>, key: i64) -> Option<Value<'m>> {
    if !table.array_covers(key) {
        return None;
    }
    let item = match items::covered_item(step, table, key) {
        Some(item) => item,
        None => {
            if !compiles_generically() {
                deoptimize();
                step.seen.add(table.array_kind() as u16);
            }
            table.get_integer(key)
        }
    };
    if item.is_nil() {
        step.seen.enter(case::NIL);
        return None;
    }
    Some(item)
}

/// Sets the loop's variables, and says whether there is another iteration.
#[capture]
#[inline(always)]
pub fn iterate(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome<bool> {
    let (state, control) = (registers.get(vm, step.a.plus(1)), registers.get(vm, step.a.plus(2)));
    if let Value::Cursor(cursor) = control {
        step.seen.enter(case::TABLES);
        let Value::Table(table) = state else { unreachable!() };
        return Ok(traverse(registers, step, table, cursor));
    }
    let function = registers.get(vm, step.a);
    if (!in_compiled_code() || step.seen.allows(case::IPAIRS))
        && let (Value::Table(table), Value::Integer(index)) = (state, control)
        && is_builtin(function, Builtin::IpairsStep)
    {
        step.seen.enter(case::IPAIRS);
        let key = index.wrapping_add(1);
        if let Some(item) = filled_item(step, table, key) {
            registers.set(step.a.plus(2), Value::Integer(key));
            deliver(registers, step, Value::Integer(key), item);
            return Ok(true);
        }
        if let Some(Value::Nil) = past_the_end(vm, step, table, key) {
            return Ok(false);
        }
    }
    step.seen.enter(case::CALLS_ITERATOR);
    vm.transfer_three(function, state, control);
    calls::call_gathered(vm, step, 1)?;
    let first = vm.transfer_get(0);
    if first.is_nil() {
        vm.transfer_discard();
        return Ok(false);
    }
    registers.set(step.a.plus(2), first);
    calls::receive(vm, registers, step.a.plus(4), step.small as usize);
    Ok(true)
}

#[capture]
#[inline(always)]
fn past_the_end<'m>(vm: &'m Vm, step: &Step, table: TableRef<'m>, key: i64) -> Option<Value<'m>> {
    if !table.has_hash() && table.metatable().is_none() {
        return Some(Value::Nil);
    }
    step.seen.enter(case::APART);
    meta::try_index(vm, Value::Table(table), Value::Integer(key))
}

#[capture]
#[inline(always)]
pub fn mark_to_close(vm: &mut Vm, code: &Code, registers: Registers<'_>, step: &Step) -> Outcome {
    let value = registers.get(vm, step.b);
    if value.is_true() {
        step.seen.enter(case::METAMETHOD);
        vm.transfer_two(value, registers.get(vm, code.closing_slot));
        mark(vm, step.small)?;
        registers.receive_one(vm, code.closing_slot);
    }
    Ok(())
}

/// Takes the value and the frame's latest mark from the transfer buffer, and leaves the new mark.
#[boundary]
fn mark(vm: &mut Vm, register: u8) -> Outcome {
    let (value, running) = (vm.transfer_get(0), vm.realm().running.get());
    if meta::metamethod(vm, value, Event::Close).is_nil() {
        let message =
            format!("variable '{}' got a non-closable value", error::local_name(vm, register));
        return Err(error::raise(vm, message));
    }
    let (earlier, is_first_of_frame) = (running.closing.get(), vm.transfer_get(1).is_nil());
    let closing = vm.heap().allocate(Closing { value, register, earlier, is_first_of_frame });
    running.closing.set(vm.heap(), Some(closing));
    vm.transfer_one(Value::Closing(closing));
    Ok(())
}

#[capture]
#[inline(always)]
pub fn close(vm: &mut Vm, code: &Code, registers: Registers<'_>, step: &Step) -> Outcome {
    let latest = registers.get(vm, code.closing_slot);
    if !latest.is_nil() {
        step.seen.enter(case::METAMETHOD);
        vm.transfer_one(latest);
        close_from(vm, step.small)?;
        registers.receive_one(vm, code.closing_slot);
    }
    Ok(())
}

/// Keeps the results, which are in the transfer buffer.
#[capture]
#[inline(always)]
pub fn close_all(vm: &mut Vm, code: &Code, registers: Registers<'_>, step: &Step) -> Outcome {
    let latest = registers.get(vm, code.closing_slot);
    if !latest.is_nil() {
        step.seen.enter(case::METAMETHOD);
        vm.transfer_prepend(latest);
        close_from(vm, 0)?;
        vm.transfer_skip(1);
    }
    Ok(())
}

/// The transfer buffer starts with the frame's latest mark, which this brings up to date. It keeps the rest.
#[boundary]
fn close_from(vm: &mut Vm, register: u8) -> Outcome {
    vm.scope_of_transfer(|vm, kept| {
        while let Value::Closing(latest) = kept.get(vm, 0)
            && latest.register >= register
        {
            kept.set(
                0,
                latest
                    .earlier
                    .filter(|_| !latest.is_first_of_frame)
                    .map_or(Value::Nil, Value::Closing),
            );
            vm.transfer_one(Value::Nil);
            coroutine::close_latest(vm)?;
        }
        vm.transfer_all((0..kept.len()).map(|index| kept.get(vm, index)));
        Ok(())
    })
}
