//! Operators, which specialize to the operands that they have seen.

use gradal_framework::{Data, Flags, Layout, Outcome, capture};

use crate::error::throw;
use crate::value::Value;

const INTEGERS: u16 = 1;
const FLOATS: u16 = 2;
const MIXED: u16 = 4;
const OTHERS: u16 = 8;

#[derive(Clone, Copy, PartialEq, Data, Layout)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Less,
    Equal,
}

#[derive(Layout)]
pub struct Arithmetic {
    line: u32,
    operator: Operator,
    seen: Flags,
}

#[capture]
impl Arithmetic {
    #[native]
    pub fn new(line: u32, operator: Operator) -> Arithmetic {
        Arithmetic { line, operator, seen: Flags::default() }
    }

    /// Compiled code has only the arms that `enter` has seen taken. Any other leads back to the interpreter.
    pub fn apply<'m>(&self, left: Value<'m>, right: Value<'m>) -> Outcome<Value<'m>> {
        match (left, right) {
            (Value::Integer(left), Value::Integer(right)) => {
                self.seen.enter(INTEGERS);
                self.on_integers(left, right)
            }
            (Value::Float(left), Value::Float(right)) => {
                self.seen.enter(FLOATS);
                Ok(self.on_floats(left, right))
            }
            _ if let (Some(left), Some(right)) = (left.to_float(), right.to_float()) => {
                self.seen.enter(MIXED);
                Ok(self.on_floats(left, right))
            }
            _ => {
                self.seen.enter(OTHERS);
                if self.operator != Operator::Equal {
                    return Err(throw(self.line, "an operand is not a number"));
                }
                Ok(Value::Boolean(left.is_same(right)))
            }
        }
    }

    fn on_integers<'m>(&self, left: i64, right: i64) -> Outcome<Value<'m>> {
        Ok(match self.operator {
            Operator::Add => Value::Integer(left.wrapping_add(right)),
            Operator::Subtract => Value::Integer(left.wrapping_sub(right)),
            Operator::Multiply => Value::Integer(left.wrapping_mul(right)),
            Operator::Divide | Operator::Remainder if right == 0 => {
                self.seen.enter(OTHERS);
                return Err(throw(self.line, "division by zero"));
            }
            Operator::Divide => Value::Integer(left.wrapping_div(right)),
            Operator::Remainder => Value::Integer(left.wrapping_rem(right)),
            Operator::Less => Value::Boolean(left < right),
            Operator::Equal => Value::Boolean(left == right),
        })
    }

    fn on_floats<'m>(&self, left: f64, right: f64) -> Value<'m> {
        match self.operator {
            Operator::Add => Value::Float(left + right),
            Operator::Subtract => Value::Float(left - right),
            Operator::Multiply => Value::Float(left * right),
            Operator::Divide => Value::Float(left / right),
            Operator::Remainder => Value::Float(left % right),
            Operator::Less => Value::Boolean(left < right),
            Operator::Equal => Value::Boolean(left == right),
        }
    }
}
