//! Rust's operators and casts on primitives, with the checks that the native build makes.

use gradal_ir::{BinaryOp, CompareOp, OverflowOp, Type, UnaryOp};

use super::value::Value;
use super::{Flow, Recorder};
use crate::data::{Description, Form};
use crate::generic::Register;

/// The overflow test of `add`, `sub` or `mul`.
pub(super) fn overflow_op(name: &str, signed: bool) -> Option<OverflowOp> {
    let [unsigned_op, signed_op] = match name {
        "+" | "add" => [OverflowOp::UnsignedAdd, OverflowOp::SignedAdd],
        "-" | "sub" => [OverflowOp::UnsignedSub, OverflowOp::SignedSub],
        "*" | "mul" => [OverflowOp::UnsignedMul, OverflowOp::SignedMul],
        _ => return None,
    };
    Some(if signed { signed_op } else { unsigned_op })
}

pub(super) fn division_op(remainder: bool, signed: bool) -> BinaryOp {
    match (remainder, signed) {
        (false, false) => BinaryOp::UnsignedDiv,
        (false, true) => BinaryOp::SignedDiv,
        (true, false) => BinaryOp::UnsignedRem,
        (true, true) => BinaryOp::SignedRem,
    }
}

pub(super) fn ordering_op(ty: &Description, or_equal: bool) -> CompareOp {
    let [less, less_equal] = match ty.form {
        Form::Float => [CompareOp::FloatLess, CompareOp::FloatLessEqual],
        _ if ty.is_signed() => [CompareOp::SignedLess, CompareOp::SignedLessEqual],
        _ => [CompareOp::UnsignedLess, CompareOp::UnsignedLessEqual],
    };
    if or_equal { less_equal } else { less }
}

impl Recorder<'_> {
    pub(super) fn unary(&mut self, name: &str, value: &Value) -> Value {
        let operand = value.first();
        let result = match (name, &value.ty.form) {
            ("not", Form::Bool) => self.builder.binary_with(BinaryOp::Xor, operand, 1),
            ("not", _) => self.builder.unary(UnaryOp::Not, operand),
            (_, Form::Float) => self.builder.unary(UnaryOp::FloatNeg, operand),
            _ => {
                self.check_negation(operand);
                self.builder.unary(UnaryOp::Neg, operand)
            }
        };
        Value::scalar(value.ty, result)
    }

    pub(super) fn check_negation(&mut self, operand: Register) {
        if self.overflow_checks {
            let least = self.is_least(operand);
            self.builder.check(least, false, "attempt to negate with overflow");
        }
    }

    fn is_least(&mut self, operand: Register) -> Register {
        self.builder.compare_with(
            CompareOp::Equal,
            operand,
            self.builder.type_of(operand).signed_min() as u64,
        )
    }

    /// Whether a signed division is `MIN / -1`.
    pub(super) fn division_overflows(&mut self, left: Register, right: Register) -> Register {
        let least = self.is_least(left);
        let minus_one = self.builder.compare_with(CompareOp::Equal, right, u64::MAX);
        self.builder.binary(BinaryOp::And, least, minus_one)
    }

    pub(super) fn check_divisor(&mut self, divisor: Register) {
        let zero = self.builder.compare_with(CompareOp::Equal, divisor, 0);
        self.builder.check(zero, false, "attempt to divide by zero");
    }

    pub(super) fn binary(
        &mut self,
        name: &str,
        left_value: &Value,
        right_value: &Value,
    ) -> Flow<Value> {
        let ty = left_value.ty;
        let (left, right, signed) = (left_value.first(), right_value.first(), ty.is_signed());
        if !matches!(name, "<<" | ">>") {
            self.expect_type(right_value, ty)?;
        }
        let op = match (name, &ty.form) {
            ("<" | "<=" | ">" | ">=", _) => {
                let (lower, upper) =
                    if name.starts_with('<') { (left, right) } else { (right, left) };
                return Ok(Value::boolean(self.builder.compare(
                    ordering_op(ty, name.ends_with('=')),
                    lower,
                    upper,
                )));
            }
            ("+", Form::Float) => BinaryOp::FloatAdd,
            ("-", Form::Float) => BinaryOp::FloatSub,
            ("*", Form::Float) => BinaryOp::FloatMul,
            ("/", Form::Float) => BinaryOp::FloatDiv,
            ("%", Form::Float) => BinaryOp::FloatRem,
            ("&", _) => BinaryOp::And,
            ("|", _) => BinaryOp::Or,
            ("^", _) => BinaryOp::Xor,
            ("/" | "%", _) => {
                self.check_divisor(right);
                if signed {
                    let overflows = self.division_overflows(left, right);
                    self.builder.check(overflows, false, "attempt to divide with overflow");
                }
                division_op(name == "%", signed)
            }
            ("<<" | ">>", _) => {
                if self.overflow_checks {
                    let bits = self.builder.type_of(left).bits().into();
                    let inside = self.builder.compare_with(CompareOp::UnsignedLess, right, bits);
                    self.builder.check(inside, true, "attempt to shift with overflow");
                }
                match (name, signed) {
                    ("<<", _) => BinaryOp::Shl,
                    (_, true) => BinaryOp::SignedShr,
                    (_, false) => BinaryOp::UnsignedShr,
                }
            }
            _ => {
                let test = overflow_op(name, signed).expect("the macros know no other operator");
                if self.overflow_checks {
                    let overflows = self.builder.overflows(test, left, right);
                    self.builder.check(overflows, false, "arithmetic overflow");
                }
                test.operation()
            }
        };
        Ok(Value::scalar(ty, self.builder.binary(op, left, right)))
    }

    /// Whether all the scalars are equal, or the opposite if not `expected`.
    pub(super) fn equal(
        &mut self,
        left: &[Register],
        right: &[Register],
        expected: bool,
    ) -> Register {
        let mut all = None;
        for (&left, &right) in left.iter().zip(right) {
            let op = match (self.builder.type_of(left).is_float(), expected) {
                (false, true) => CompareOp::Equal,
                (false, false) => CompareOp::NotEqual,
                (true, true) => CompareOp::FloatEqual,
                (true, false) => CompareOp::FloatNotEqual,
            };
            let one = self.builder.compare(op, left, right);
            let combine = if expected { BinaryOp::And } else { BinaryOp::Or };
            all = Some(all.map_or(one, |earlier| self.builder.binary(combine, earlier, one)));
        }
        all.unwrap_or_else(|| self.builder.constant(Type::BOOL, expected.into()))
    }

    pub(super) fn cast(&mut self, value: &Value, ty: &'static Description) -> Flow<Value> {
        let is_number =
            |ty: &Description| matches!(&ty.scalars[..], [only] if !only.ty.is_traced());
        match (&value.ty.form, &ty.form) {
            _ if value.ty.is_same_type(ty) => Ok(value.clone()),
            // Between references, `as` is a coercion that may follow pointers.
            (Form::Address, Form::Address)
                if ty.name.starts_with('*') && value.registers.len() >= ty.scalars.len() =>
            {
                Ok(Value { ty, registers: value.registers[..ty.scalars.len()].into() })
            }
            (Form::Address, Form::Address) => {
                self.fail(format!("cannot capture a cast to `{}`", ty.name))
            }
            _ if is_number(value.ty) && is_number(ty) => Ok(Value::scalar(
                ty,
                self.builder.cast(
                    value.first(),
                    value.ty.is_signed(),
                    ty.scalars[0].ty,
                    ty.is_signed(),
                ),
            )),
            _ => {
                self.fail(format!("cannot capture a cast of `{}` to `{}`", value.ty.name, ty.name))
            }
        }
    }
}
