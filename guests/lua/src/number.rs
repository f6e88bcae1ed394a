//! Lua's arithmetic, which the interpreter, compiled code and the library all share.

use gradal_framework::{boundary, capture};

use crate::Value;
use crate::bytecode::BinaryOp;
use crate::text::number::{self as text, Number};

#[capture]
impl BinaryOp {
    #[inline(always)]
    pub fn is_bitwise(self) -> bool {
        self as u8 >= BinaryOp::BitAnd as u8
    }

    /// Gives `None` for a division by zero.
    #[inline(always)]
    pub fn on_integers<'m>(self, left: i64, right: i64) -> Option<Value<'m>> {
        Some(Value::Integer(match self {
            BinaryOp::Add => left.wrapping_add(right),
            BinaryOp::Subtract => left.wrapping_sub(right),
            BinaryOp::Multiply => left.wrapping_mul(right),
            BinaryOp::Modulo => integer_modulo(left, right)?,
            BinaryOp::FloorDivide => integer_floor_divide(left, right)?,
            BinaryOp::Power | BinaryOp::Divide => return self.on_floats(left as f64, right as f64),
            _ => return self.on_bits(left, right),
        }))
    }

    #[inline(always)]
    fn on_bits<'m>(self, left: i64, right: i64) -> Option<Value<'m>> {
        Some(Value::Integer(match self {
            BinaryOp::BitAnd => left & right,
            BinaryOp::BitOr => left | right,
            BinaryOp::BitXor => left ^ right,
            BinaryOp::ShiftLeft => shift_left(left, right),
            _ => shift_left(left, right.wrapping_neg()),
        }))
    }

    /// Gives `None` if the operator is bitwise and an operand is no integer.
    #[inline(always)]
    pub fn on_floats<'m>(self, left: f64, right: f64) -> Option<Value<'m>> {
        Some(Value::Float(match self {
            BinaryOp::Add => left + right,
            BinaryOp::Subtract => left - right,
            BinaryOp::Multiply => left * right,
            BinaryOp::Divide => left / right,
            BinaryOp::Modulo => float_modulo(left, right),
            BinaryOp::FloorDivide => (left / right).floor(),
            BinaryOp::Power if right == 2.0 => left * left,
            BinaryOp::Power => power(left, right),
            _ => return self.on_bits(to_exact_integer(left)?, to_exact_integer(right)?),
        }))
    }

    /// For an integer and a float, in either order.
    #[inline(always)]
    pub fn on_mixed<'m>(self, left: Value<'m>, right: Value<'m>) -> Option<Value<'m>> {
        if self.is_bitwise() {
            return self.on_bits(as_integer(left)?, as_integer(right)?);
        }
        self.on_floats(as_float(left)?, as_float(right)?)
    }

    /// Gives `None` if an operand is no number or does not suit the operator.
    #[native]
    pub fn on_numbers<'m>(self, left: Value<'m>, right: Value<'m>) -> Option<Value<'m>> {
        match (left, right) {
            (Value::Integer(left), Value::Integer(right)) => self.on_integers(left, right),
            _ => self.on_mixed(left, right),
        }
    }
}

#[capture]
#[inline(always)]
fn integer_modulo(left: i64, right: i64) -> Option<i64> {
    if right > 0 {
        if gradal_framework::is_constant(right) && right & right.wrapping_sub(1) == 0 {
            return Some(left & right.wrapping_sub(1));
        }
        let remainder = left % right;
        return Some(remainder.wrapping_add(remainder >> 63 & right));
    }
    gradal_framework::rarely();
    if right == 0 {
        return None;
    }
    let remainder = left.wrapping_rem(right);
    Some(if remainder > 0 { remainder.wrapping_add(right) } else { remainder })
}

#[capture]
#[inline(always)]
fn integer_floor_divide(left: i64, right: i64) -> Option<i64> {
    if right > 0 {
        if gradal_framework::is_constant(right) && right & right.wrapping_sub(1) == 0 {
            return Some(left >> right.trailing_zeros());
        }
        // Flipping the bits of a negative number turns rounding toward zero into rounding down.
        let sign = left >> 63;
        return Some(((left ^ sign) as u64 / right as u64) as i64 ^ sign);
    }
    gradal_framework::rarely();
    if right == 0 {
        return None;
    }
    let quotient = left.wrapping_div(right);
    Some(if left.wrapping_rem(right) > 0 { quotient.wrapping_sub(1) } else { quotient })
}

/// A negative count shifts right, filling with zeros.
#[capture]
#[inline(always)]
fn shift_left(bits: i64, count: i64) -> i64 {
    if (count as u64) < 64 {
        bits.wrapping_shl(count as u32)
    } else if (count.wrapping_neg() as u64) < 64 {
        (bits as u64).wrapping_shr(count.wrapping_neg() as u32) as i64
    } else {
        0
    }
}

#[boundary(pure)]
#[inline(never)]
fn float_modulo(left: f64, right: f64) -> f64 {
    // Whole numbers are the usual case, and the processor divides those far faster than `fmod` does.
    let (whole_left, whole_right) = (left as i64, right as i64);
    if (1..1 << 62).contains(&whole_left)
        && whole_right > 0
        && whole_left as f64 == left
        && whole_right as f64 == right
    {
        return (whole_left % whole_right) as f64;
    }
    let remainder = left % right;
    if remainder != 0.0 && (remainder < 0.0) != (right < 0.0) {
        remainder + right
    } else {
        remainder
    }
}

#[boundary(pure)]
#[inline(never)]
fn power(base: f64, exponent: f64) -> f64 {
    base.powf(exponent)
}

/// 2^63, the first float that is too large for an integer.
const INTEGER_END: f64 = 9_223_372_036_854_775_808.0;

#[capture]
#[inline(always)]
pub fn to_exact_integer(float: f64) -> Option<i64> {
    let integer = float as i64;
    if integer as f64 == float && float < INTEGER_END { Some(integer) } else { None }
}

/// A number as an integer, if it has that value exactly.
#[capture]
#[inline(always)]
pub fn as_integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Integer(integer) => Some(integer),
        Value::Float(float) => to_exact_integer(float),
        _ => None,
    }
}

#[capture]
#[inline(always)]
pub fn as_float(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Float(float) => Some(float),
        Value::Integer(integer) => Some(integer as f64),
        _ => None,
    }
}

/// A number as it is, or a string that spells one as that.
pub fn coerce(value: Value<'_>) -> Option<Value<'_>> {
    match value {
        Value::Integer(_) | Value::Float(_) => Some(value),
        Value::String(string) => text::parse(string.items()).map(Value::from),
        _ => None,
    }
}

impl From<Number> for Value<'_> {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(integer) => Value::Integer(integer),
            Number::Float(float) => Value::Float(float),
        }
    }
}

/// Whether a float holds this integer exactly, as it does all up to 2^53.
#[capture]
#[inline(always)]
fn fits_float(integer: i64) -> bool {
    (integer as u64).wrapping_add(1 << 53) <= 1 << 54
}

/// `left < right`, or with `or_equal` `left <= right`, for two numbers of which one is an integer and one a float.
#[capture]
#[inline(always)]
pub fn mixed_less(integer: i64, float: f64, integer_is_left: bool, or_equal: bool) -> bool {
    if !fits_float(integer) {
        gradal_framework::rarely();
        return large_less(integer, float, integer_is_left, or_equal);
    }
    let (left, right) =
        if integer_is_left { (integer as f64, float) } else { (float, integer as f64) };
    if or_equal { left <= right } else { left < right }
}

#[boundary(pure)]
#[cold]
fn large_less(integer: i64, float: f64, integer_is_left: bool, or_equal: bool) -> bool {
    // Every float near such an integer is whole, and converting saturates far beyond the range of integers.
    let (integer, whole) = (i128::from(integer), float as i128);
    let (left, right) = if integer_is_left { (integer, whole) } else { (whole, integer) };
    !float.is_nan() && (left < right || or_equal && left == right)
}

/// Orders two numbers or two strings.
pub fn primitive_less<'m>(left: Value<'m>, right: Value<'m>, or_equal: bool) -> Option<bool> {
    Some(match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => left < right || or_equal && left == right,
        (Value::Float(left), Value::Float(right)) => left < right || or_equal && left == right,
        (Value::Integer(left), Value::Float(right)) => mixed_less(left, right, true, or_equal),
        (Value::Float(left), Value::Integer(right)) => mixed_less(right, left, false, or_equal),
        (Value::String(left), Value::String(right)) => {
            crate::string::compare(left, right) < i32::from(or_equal)
        }
        _ => return None,
    })
}
