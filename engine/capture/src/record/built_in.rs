//! The standard methods that are instructions, or little more. `library::built_in` declares their signatures.

use gradal_ir::{BinaryOp, CompareOp, ConvertOp, Type, UnaryOp};

use super::control::Join;
use super::operator::{division_op, overflow_op};
use super::value::Value;
use super::{Flow, Recorder};
use crate::data::{Description, Form};
use crate::generic::{Operation, Register};
use crate::twin::Element;

impl Recorder<'_> {
    pub(super) fn built_in(
        &mut self,
        name: &str,
        arguments: &[Value],
        result: &'static Description,
        element: Element,
    ) -> Flow<Value> {
        let receiver = &arguments[0];
        let this = receiver.first();
        let other = arguments.get(1).map_or(this, Value::first);
        let register = match (name, &receiver.ty.form) {
            ("new" | "as_bytes" | "as_ref" | "cast_mut" | "cast_const" | "as_ptr" | "cast", _) => {
                return Ok(Value {
                    ty: result,
                    registers: receiver.registers[..result.scalars.len()].into(),
                });
            }
            ("from" | "into" | "cast_signed" | "cast_unsigned" | "addr", _) => {
                return self.cast(receiver, result);
            }
            ("try_from" | "try_into", _) => return self.try_convert(receiver, result),
            ("to_bits" | "from_bits", _) => self.bitcast(this, result.scalars[0].ty),
            ("len", _) => receiver.registers[1],
            ("is_empty", _) => {
                self.builder.compare_with(CompareOp::Equal, receiver.registers[1], 0)
            }
            ("is_null", _) => self.builder.compare_with(CompareOp::Equal, this, 0),
            ("add" | "offset" | "wrapping_add" | "get_unchecked", Form::Address) => {
                self.builder.element(this, other, element)
            }
            ("sub" | "wrapping_sub", Form::Address) => {
                let back = self.builder.unary(UnaryOp::Neg, other);
                self.builder.element(this, back, element)
            }
            ("offset_from" | "offset_from_unsigned", _) => {
                if element.stride == 0 {
                    return self.trap("the distance between pointers to empty values");
                }
                let bytes = self.builder.binary(BinaryOp::Sub, this, other);
                self.builder.binary_with(BinaryOp::SignedDiv, bytes, element.stride.into())
            }
            (_, Form::Float) => self.float_method(name, this, other),
            _ => return self.integer_method(name, receiver, other, result),
        };
        Ok(Value::scalar(result, register))
    }

    fn bitcast(&mut self, operand: Register, to: Type) -> Register {
        self.builder.define(to, |result| Operation::Convert {
            result,
            op: ConvertOp::Bitcast,
            operand,
        })
    }

    fn float_method(&mut self, name: &str, this: Register, other: Register) -> Register {
        let builder = &mut self.builder;
        let ty = builder.type_of(this);
        match name {
            "abs" => builder.unary(UnaryOp::FloatAbs, this),
            "min" => builder.binary(BinaryOp::FloatMin, this, other),
            "max" => builder.binary(BinaryOp::FloatMax, this, other),
            "copysign" => builder.binary(BinaryOp::CopySign, this, other),
            "is_nan" => builder.compare(CompareOp::FloatNotEqual, this, this),
            "is_finite" | "is_infinite" => {
                let infinity = if ty == Type::F32 {
                    f32::INFINITY.to_bits().into()
                } else {
                    f64::INFINITY.to_bits()
                };
                let size = builder.unary(UnaryOp::FloatAbs, this);
                let op =
                    if name == "is_finite" { CompareOp::FloatLess } else { CompareOp::FloatEqual };
                builder.compare_with(op, size, infinity)
            }
            "is_sign_negative" | "is_sign_positive" => {
                let bits = self.bitcast(this, if ty == Type::F32 { Type::I32 } else { Type::I64 });
                let negative = self.builder.compare_with(CompareOp::SignedLess, bits, 0);
                self.builder.binary_with(
                    BinaryOp::Xor,
                    negative,
                    (name == "is_sign_positive").into(),
                )
            }
            "fract" => {
                let whole = builder.unary(UnaryOp::Trunc, this);
                builder.binary(BinaryOp::FloatSub, this, whole)
            }
            _ => builder.unary(
                UnaryOp::from_name(name).expect("the other methods are named as in the IR"),
                this,
            ),
        }
    }

    fn integer_method(
        &mut self,
        name: &str,
        receiver: &Value,
        other: Register,
        result: &'static Description,
    ) -> Flow<Value> {
        let (this, signed) = (receiver.first(), receiver.ty.is_signed());
        let by_sign = |signed_op, unsigned_op| if signed { signed_op } else { unsigned_op };
        let (family, operation) = name.split_once('_').unwrap_or((name, ""));
        let builder = &mut self.builder;
        let register = match (family, operation, overflow_op(operation, signed)) {
            ("wrapping", _, Some(test)) => builder.binary(test.operation(), this, other),
            (_, _, Some(test)) => {
                let wrapped =
                    Value::scalar(receiver.ty, builder.binary(test.operation(), this, other));
                let overflows = builder.overflows(test, this, other);
                return match family {
                    "checked" => self.option(result, overflows, |_| wrapped),
                    "saturating" => self.saturate(wrapped, overflows, test.operation(), this),
                    _ => Ok(self.construct(
                        result,
                        &result.variants()[0],
                        &[wrapped, Value::boolean(overflows)],
                    )),
                };
            }
            ("wrapping", "add_signed" | "add_unsigned", _) => {
                builder.binary(BinaryOp::Add, this, other)
            }
            ("wrapping", "neg", _) => builder.unary(UnaryOp::Neg, this),
            ("wrapping", "shl", _) => builder.binary(BinaryOp::Shl, this, other),
            ("wrapping", "shr", _) => {
                builder.binary(by_sign(BinaryOp::SignedShr, BinaryOp::UnsignedShr), this, other)
            }
            ("wrapping" | "unsigned", "abs", _) => builder.unary(UnaryOp::Abs, this),
            ("wrapping", "div" | "rem", _) => {
                self.check_divisor(other);
                let mut divisor = other;
                if signed {
                    // Dividing `MIN` by 1 gives both of the wrapped answers, and -1 + 2 is 1.
                    let overflows = self.division_overflows(this, other);
                    let flag =
                        self.builder.cast(overflows, false, self.builder.type_of(this), false);
                    let two = self.builder.binary(BinaryOp::Add, flag, flag);
                    divisor = self.builder.binary(BinaryOp::Add, other, two);
                }
                self.builder.binary(division_op(operation == "rem", signed), this, divisor)
            }
            ("checked", "neg", _) => {
                let zero = Value::scalar(receiver.ty, builder.constant_like(this, 0));
                return self.integer_method("checked_sub", &zero, this, result);
            }
            ("checked", "div" | "rem", _) => {
                let mut undefined = builder.compare_with(CompareOp::Equal, other, 0);
                if signed {
                    let overflows = self.division_overflows(this, other);
                    undefined = self.builder.binary(BinaryOp::Or, undefined, overflows);
                }
                let op = division_op(operation == "rem", signed);
                return self.option(result, undefined, |recorder| {
                    Value::scalar(receiver.ty, recorder.builder.binary(op, this, other))
                });
            }
            ("abs", "", _) => {
                self.check_negation(this);
                self.builder.unary(UnaryOp::Abs, this)
            }
            ("min", ..) => {
                builder.binary(by_sign(BinaryOp::SignedMin, BinaryOp::UnsignedMin), this, other)
            }
            ("max", ..) => {
                builder.binary(by_sign(BinaryOp::SignedMax, BinaryOp::UnsignedMax), this, other)
            }
            ("rotate", "left", _) => builder.binary(BinaryOp::RotateLeft, this, other),
            ("rotate", "right", _) => builder.binary(BinaryOp::RotateRight, this, other),
            _ => {
                let op =
                    UnaryOp::from_name(name).expect("the other methods are named as in the IR");
                let answer = builder.unary(op, this);
                builder.cast(answer, false, result.scalars[0].ty, false)
            }
        };
        Ok(Value::scalar(result, register))
    }

    fn choose(
        &mut self,
        condition: Register,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Flow<Value> {
        let (mut join, other) = (Join::new(self), self.builder.label());
        self.builder.require(condition, true, other);
        let value = then(self);
        self.deliver(&mut join, Ok(value))?;
        self.start(other)?;
        let value = otherwise(self);
        self.deliver(&mut join, Ok(value))?;
        self.merge(join)
    }

    /// `None` if `failed`.
    fn option(
        &mut self,
        ty: &'static Description,
        failed: Register,
        payload: impl FnOnce(&mut Self) -> Value,
    ) -> Flow<Value> {
        let some = |this: &mut Self| {
            let payload = payload(this);
            this.construct(ty, &ty.variants()[1], &[payload])
        };
        self.choose(failed, |this| this.construct(ty, &ty.variants()[0], &[]), some)
    }

    /// A signed sum or difference overflows in the direction of its left operand's sign.
    fn saturate(
        &mut self,
        wrapped: Value,
        overflows: Register,
        op: BinaryOp,
        left: Register,
    ) -> Flow<Value> {
        let ty = wrapped.ty;
        let limit = |this: &mut Self| {
            let scalar = ty.scalars[0].ty;
            if !ty.is_signed() {
                return Value::scalar(
                    ty,
                    this.builder.constant(scalar, if op == BinaryOp::Add { u64::MAX } else { 0 }),
                );
            }
            let sign =
                this.builder.binary_with(BinaryOp::SignedShr, left, u64::from(scalar.bits() - 1));
            Value::scalar(
                ty,
                this.builder.binary_with(BinaryOp::Xor, sign, scalar.signed_max() as u64),
            )
        };
        self.choose(overflows, limit, |_| wrapped)
    }

    /// A number fits another type if it survives the round trip and keeps its sign.
    fn try_convert(&mut self, source: &Value, result: &'static Description) -> Flow<Value> {
        let [ok, error] = result.variants() else { unreachable!("a result has two variants") };
        let converted = self.cast(source, ok.fields[0].ty)?;
        let back = self.cast(&converted, source.ty)?;
        let mut fits = self.builder.compare(CompareOp::Equal, back.first(), source.first());
        if source.ty.is_signed() != converted.ty.is_signed() {
            let signed = if source.ty.is_signed() { source.first() } else { converted.first() };
            let zero = self.builder.constant_like(signed, 0);
            let natural = self.builder.compare(CompareOp::SignedLessEqual, zero, signed);
            fits = self.builder.binary(BinaryOp::And, fits, natural);
        }
        self.choose(
            fits,
            |this| this.construct(result, ok, &[converted]),
            |this| this.construct(result, error, &[]),
        )
    }

    /// A free function of `core` that the macros know by name.
    pub(super) fn standard_function(
        &mut self,
        name: &str,
        arguments: &[Value],
        result: &'static Description,
    ) -> Flow<Value> {
        match name {
            "eq" => Ok(Value::boolean(self.equal(
                &arguments[0].registers,
                &arguments[1].registers,
                true,
            ))),
            "cold_path" | "assert_unchecked" => Ok(Value::unit()),
            _ => {
                let registers =
                    arguments.iter().flat_map(|argument| argument.registers.clone()).collect();
                let value = Value { ty: result, registers };
                let types = value.registers.iter().map(|&register| self.builder.type_of(register));
                let is_plain = |value: &Description| value.variants().is_empty();
                if !types.eq(result.scalars.iter().map(|scalar| scalar.ty))
                    || !is_plain(result)
                    || !is_plain(arguments[0].ty)
                {
                    return self.fail(format!(
                        "cannot capture `{name}` from `{}` to `{}`",
                        arguments[0].ty.name, result.name
                    ));
                }
                Ok(value)
            }
        }
    }
}
