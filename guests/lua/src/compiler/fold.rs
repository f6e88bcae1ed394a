//! Evaluates operators on literals. Whatever could raise an error or give a NaN is left for run time.

use super::ast::Literal;
use crate::bytecode::{BinaryOp, UnaryOp};

pub fn unary(op: UnaryOp, operand: Literal) -> Option<Literal> {
    match (op, operand) {
        (UnaryOp::Not, _) => Some(Literal::Bool(!operand.is_true())),
        (UnaryOp::Negate, Literal::Integer(value)) => Some(Literal::Integer(value.wrapping_neg())),
        (UnaryOp::Negate, Literal::Float(value)) => Some(Literal::Float(-value)),
        (UnaryOp::BitNot, _) => Some(Literal::Integer(!to_integer(operand)?)),
        _ => None,
    }
}

pub fn binary(op: BinaryOp, left: Literal, right: Literal) -> Option<Literal> {
    use BinaryOp::*;
    match (op, left, right) {
        (BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight, ..)
        | (
            Add | Subtract | Multiply | Modulo | FloorDivide,
            Literal::Integer(_),
            Literal::Integer(_),
        ) => on_integers(op, to_integer(left)?, to_integer(right)?).map(Literal::Integer),
        _ => on_floats(op, to_float(left)?, to_float(right)?)
            .filter(|value| !value.is_nan())
            .map(Literal::Float),
    }
}

/// Folds only where Rust's operators mean the same as Lua's.
fn on_integers(op: BinaryOp, left: i64, right: i64) -> Option<i64> {
    match op {
        BinaryOp::Add => Some(left.wrapping_add(right)),
        BinaryOp::Subtract => Some(left.wrapping_sub(right)),
        BinaryOp::Multiply => Some(left.wrapping_mul(right)),
        BinaryOp::Modulo if right > 0 => Some(left.rem_euclid(right)),
        BinaryOp::FloorDivide if right > 0 => Some(left.div_euclid(right)),
        BinaryOp::BitAnd => Some(left & right),
        BinaryOp::BitOr => Some(left | right),
        BinaryOp::BitXor => Some(left ^ right),
        BinaryOp::ShiftLeft => Some(left.unbounded_shl(right.try_into().ok()?)),
        BinaryOp::ShiftRight => Some((left as u64).unbounded_shr(right.try_into().ok()?) as i64),
        _ => None,
    }
}

fn on_floats(op: BinaryOp, left: f64, right: f64) -> Option<f64> {
    match op {
        BinaryOp::Add => Some(left + right),
        BinaryOp::Subtract => Some(left - right),
        BinaryOp::Multiply => Some(left * right),
        BinaryOp::Divide => Some(left / right),
        BinaryOp::FloorDivide => Some((left / right).floor()),
        BinaryOp::Modulo if left > 0.0 && right > 0.0 => Some(left % right),
        BinaryOp::Power => Some(if right == 2.0 { left * left } else { left.powf(right) }),
        _ => None,
    }
}

fn to_integer(literal: Literal) -> Option<i64> {
    match literal {
        Literal::Integer(value) => Some(value),
        Literal::Float(value) if value.fract() == 0.0 => (value as i128).try_into().ok(),
        _ => None,
    }
}

fn to_float(literal: Literal) -> Option<f64> {
    match literal {
        Literal::Integer(value) => Some(value as f64),
        Literal::Float(value) => Some(value),
        _ => None,
    }
}
