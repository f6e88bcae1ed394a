//! Arithmetic, comparison and concatenation: the cases that need no call.

use gradal_framework::{Outcome, boundary, capture, tag_of};

use super::slow;
use super::step::{Registers, Step, case, comparison};
use crate::bytecode::BinaryOp;
use crate::number;
use crate::string::{self, Str};
use crate::table::flag;
use crate::{Value, Vm, meta};

/// Sets the result, or else leaves the operands in the transfer buffer. Says which.
#[capture]
#[inline(always)]
fn arithmetic<'m>(
    vm: &'m Vm,
    registers: Registers<'_>,
    step: &Step,
    operator: BinaryOp,
    left: Value<'m>,
    right: Value<'m>,
) -> bool {
    let seen = &step.seen;
    let result = if seen.allows(case::INTEGERS)
        && let (Value::Integer(left), Value::Integer(right)) = (left, right)
    {
        operator.on_integers(left, right)
    } else if seen.allows(case::FLOATS)
        && let (Value::Float(left), Value::Float(right)) = (left, right)
    {
        operator.on_floats(left, right)
    } else if seen.has_seen(case::FLOAT_INTEGER)
        && let (Value::Float(left), Value::Integer(right)) = (left, right)
    {
        operator.on_mixed(Value::Float(left), Value::Integer(right))
    } else if seen.has_seen(case::INTEGER_FLOAT)
        && let (Value::Integer(left), Value::Float(right)) = (left, right)
    {
        operator.on_mixed(Value::Integer(left), Value::Float(right))
    } else {
        None
    };
    match result {
        Some(result) => {
            registers.set(step.a, result);
            true
        }
        None => {
            vm.transfer_two(left, right);
            false
        }
    }
}

#[capture]
#[inline(always)]
pub fn on_registers(
    vm: &mut Vm,
    registers: Registers<'_>,
    step: &Step,
    operator: BinaryOp,
) -> Outcome {
    if arithmetic(
        vm,
        registers,
        step,
        operator,
        registers.get(vm, step.b),
        registers.get(vm, step.c),
    ) {
        return Ok(());
    }
    slow::produce(vm, registers, step)
}

#[capture]
#[inline(always)]
fn constant_of<'m>(step: &Step, is_integer: bool) -> Value<'m> {
    if is_integer { step.integer() } else { step.float() }
}

#[capture]
#[inline(always)]
pub fn with_constant(
    vm: &mut Vm,
    registers: Registers<'_>,
    step: &Step,
    operator: BinaryOp,
    is_integer: bool,
) -> Outcome {
    if arithmetic(
        vm,
        registers,
        step,
        operator,
        registers.get(vm, step.b),
        constant_of(step, is_integer),
    ) {
        return Ok(());
    }
    slow::produce(vm, registers, step)
}

#[capture]
#[inline(always)]
pub fn constant_first(
    vm: &mut Vm,
    registers: Registers<'_>,
    step: &Step,
    is_integer: bool,
) -> Outcome {
    if arithmetic(
        vm,
        registers,
        step,
        step.operator,
        constant_of(step, is_integer),
        registers.get(vm, step.b),
    ) {
        return Ok(());
    }
    slow::produce(vm, registers, step)
}

#[capture]
#[inline(always)]
pub fn negate(vm: &mut Vm, registers: Registers<'_>, step: &Step, is_bitwise: bool) -> Outcome {
    let operand = registers.get(vm, step.b);
    if step.seen.allows(case::INTEGERS)
        && let Value::Integer(integer) = operand
    {
        registers.set(
            step.a,
            Value::Integer(if is_bitwise { !integer } else { integer.wrapping_neg() }),
        );
    } else if !is_bitwise
        && step.seen.allows(case::FLOATS)
        && let Value::Float(float) = operand
    {
        registers.set(step.a, Value::Float(-float));
    } else {
        vm.transfer_two(operand, operand);
        return slow::produce(vm, registers, step);
    }
    Ok(())
}

#[capture]
#[inline(always)]
fn try_less<'m>(step: &Step, left: Value<'m>, right: Value<'m>, or_equal: bool) -> Option<bool> {
    let seen = &step.seen;
    Some(
        if seen.allows(case::INTEGERS)
            && let (Value::Integer(left), Value::Integer(right)) = (left, right)
        {
            if or_equal { left <= right } else { left < right }
        } else if seen.allows(case::FLOATS)
            && let (Value::Float(left), Value::Float(right)) = (left, right)
        {
            if or_equal { left <= right } else { left < right }
        } else if seen.has_seen(case::FLOAT_INTEGER)
            && let (Value::Float(left), Value::Integer(right)) = (left, right)
        {
            number::mixed_less(right, left, false, or_equal)
        } else if seen.has_seen(case::INTEGER_FLOAT)
            && let (Value::Integer(left), Value::Float(right)) = (left, right)
        {
            number::mixed_less(left, right, true, or_equal)
        } else if seen.has_seen(case::STRINGS)
            && let (Value::String(left), Value::String(right)) = (left, right)
        {
            string::compare(left, right) < or_equal as i32
        } else {
            return None;
        },
    )
}

#[capture]
#[inline(always)]
pub fn less(vm: &mut Vm, registers: Registers<'_>, step: &Step, or_equal: bool) -> Outcome<bool> {
    let (left, right) = (registers.get(vm, step.b), registers.get(vm, step.c));
    if let Some(result) = try_less(step, left, right, or_equal) {
        return Ok(result);
    }
    vm.transfer_two(left, right);
    slow::decide(vm, step)
}

/// Orders a register and a constant.
#[capture]
#[inline(always)]
pub fn compare(
    vm: &mut Vm,
    registers: Registers<'_>,
    step: &Step,
    is_integer: bool,
) -> Outcome<bool> {
    let (operand, constant) = (registers.get(vm, step.b), constant_of(step, is_integer));
    let or_equal = step.small & comparison::OR_EQUAL != 0;
    if step.small & comparison::CONSTANT_FIRST == 0 {
        if let Some(result) = try_less(step, operand, constant, or_equal) {
            return Ok(result);
        }
        vm.transfer_two(operand, constant);
    } else {
        if let Some(result) = try_less(step, constant, operand, or_equal) {
            return Ok(result);
        }
        vm.transfer_two(constant, operand);
    }
    slow::decide(vm, step)
}

#[capture]
#[inline(always)]
fn try_equal<'m>(step: &Step, left: Value<'m>, right: Value<'m>) -> Option<bool> {
    let seen = &step.seen;
    if seen.allows(case::INTEGERS)
        && let (Value::Integer(left), Value::Integer(right)) = (left, right)
    {
        Some(left == right)
    } else if seen.has_seen(case::STRINGS)
        && let (Value::String(left), Value::String(right)) = (left, right)
    {
        Some(string::equal(left, right))
    } else if seen.has_seen(case::TABLES)
        && let (Value::Table(left), Value::Table(right)) = (left, right)
    {
        if left == right {
            Some(true)
        } else if left.lacks_metamethod(flag::MAY_EQ) && right.lacks_metamethod(flag::MAY_EQ) {
            Some(false)
        } else {
            None
        }
    } else if seen.has_seen(case::FLOATS)
        && let (Value::Float(left), Value::Float(right)) = (left, right)
    {
        Some(left == right)
    } else if seen.has_seen(case::NIL) && (is_only_a_tag(left) || is_only_a_tag(right)) {
        Some(tag_of(left) == tag_of(right))
    } else if seen.has_seen(case::APART)
        && (tag_of(left) != tag_of(right) || !may_have_own_metatable(left))
    {
        Some(left.raw_equals(right))
    } else {
        None
    }
}

/// Nil and the booleans.
#[capture]
#[inline(always)]
pub fn is_only_a_tag(value: Value<'_>) -> bool {
    tag_of(value) & 1 == 0 && tag_of(value) <= tag_of(Value::True)
}

#[capture]
#[inline(always)]
pub fn may_have_own_metatable(value: Value<'_>) -> bool {
    matches!(value, Value::Table(_) | Value::Userdata(_))
}

#[capture]
#[inline(always)]
pub fn equal(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome<bool> {
    let (left, right) = (registers.get(vm, step.b), registers.get(vm, step.c));
    if let Some(result) = try_equal(step, left, right) {
        return Ok(result);
    }
    vm.transfer_two(left, right);
    slow::decide(vm, step)
}

#[capture]
#[inline(always)]
pub fn equals_number<'m>(step: &Step, operand: Value<'m>, constant: Value<'m>) -> bool {
    if step.seen.allows(case::INTEGERS)
        && let Value::Integer(integer) = operand
    {
        return number::as_integer(constant) == Some(integer);
    }
    if step.seen.allows(case::FLOATS)
        && let Value::Float(float) = operand
    {
        return match constant {
            Value::Integer(integer) => {
                float == integer as f64 && number::to_exact_integer(integer as f64) == Some(integer)
            }
            _ => number::as_float(constant) == Some(float),
        };
    }
    if step.seen.allows(case::APART) && !operand.is_number() {
        return false;
    }
    gradal_framework::deoptimize();
    learn_number(step, operand, constant)
}

#[boundary]
#[cold]
fn learn_number<'m>(step: &Step, operand: Value<'m>, constant: Value<'m>) -> bool {
    step.seen.add(match operand {
        Value::Integer(_) => case::INTEGERS,
        Value::Float(_) => case::FLOATS,
        _ => case::APART,
    });
    operand.raw_equals(constant)
}

#[capture]
#[inline(always)]
pub fn equals_string(vm: &Vm, registers: Registers<'_>, step: &Step) -> bool {
    if let Value::String(operand) = registers.get(vm, step.b) {
        return string::equal(operand, registers.string(vm, step.word as usize));
    }
    step.seen.enter(case::APART);
    false
}

/// The most operands that are joined without the transfer buffer.
const JOINED_AT_ONCE: usize = 6;

/// The operands past `count` are ignored.
#[boundary(read_only)]
#[inline(always)]
fn join<'m>(
    vm: &'m Vm,
    count: usize,
    first: (Value<'m>, Value<'m>, Value<'m>),
    rest: (Value<'m>, Value<'m>, Value<'m>),
) -> Option<Str<'m>> {
    meta::join(vm, &[first.0, first.1, first.2, rest.0, rest.1, rest.2][..count])
}

#[boundary(read_only)]
#[inline(always)]
fn join_two<'m>(vm: &'m Vm, left: Value<'m>, right: Value<'m>) -> Option<Str<'m>> {
    meta::join(vm, &[left, right])
}

#[capture]
#[inline(always)]
fn operand<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, index: usize) -> Value<'m> {
    if index < step.small as usize { registers.get(vm, step.b.plus(index)) } else { Value::Nil }
}

#[capture]
#[inline(never)]
pub fn concatenate(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    let count = step.small as usize;
    if count <= JOINED_AT_ONCE && step.seen.allows(case::STRINGS) {
        let (first, second) = (operand(vm, registers, step, 0), operand(vm, registers, step, 1));
        let joined = if count == 2 {
            join_two(vm, first, second)
        } else {
            let rest = (
                operand(vm, registers, step, 3),
                operand(vm, registers, step, 4),
                operand(vm, registers, step, 5),
            );
            join(vm, count, (first, second, operand(vm, registers, step, 2)), rest)
        };
        if let Some(joined) = joined {
            registers.set(step.a, Value::String(joined));
            return Ok(());
        }
    }
    registers.frame.send(vm, step.b, count);
    slow::produce(vm, registers, step)
}

/// Whether the fast case of [`concatenate`] takes this many strings and numbers.
pub fn joins_at_once(count: usize) -> bool {
    count <= JOINED_AT_ONCE
}
