//! Evaluates operators on literals, with the interpreter's arithmetic. Whatever would raise an error or give a NaN is
//! left for run time.

use super::ast::Literal;
use crate::Value;
use crate::bytecode::{BinaryOp, UnaryOp};
use crate::number::as_integer;

pub fn unary(op: UnaryOp, operand: Literal) -> Option<Literal> {
    match (op, operand) {
        (UnaryOp::Not, _) => Some(Literal::Bool(!operand.is_true())),
        (UnaryOp::Negate, Literal::Integer(value)) => Some(Literal::Integer(value.wrapping_neg())),
        (UnaryOp::Negate, Literal::Float(value)) => Some(Literal::Float(-value)),
        (UnaryOp::BitNot, _) => Some(Literal::Integer(!as_integer(number(operand)?)?)),
        _ => None,
    }
}

pub fn binary(op: BinaryOp, left: Literal, right: Literal) -> Option<Literal> {
    match op.on_numbers(number(left)?, number(right)?)? {
        Value::Integer(value) => Some(Literal::Integer(value)),
        Value::Float(value) if !value.is_nan() => Some(Literal::Float(value)),
        _ => None,
    }
}

fn number(literal: Literal) -> Option<Value<'static>> {
    match literal {
        Literal::Integer(value) => Some(Value::Integer(value)),
        Literal::Float(value) => Some(Value::Float(value)),
        _ => None,
    }
}
