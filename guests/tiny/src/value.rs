//! Values.

use std::fmt;

use gradal_framework::{Data, Field, Gc, Layout, capture, tagged};

use crate::builtins::Coroutine;

/// Printing stops after this many pairs, or at this depth: `set-first` can make a cycle.
const PRINTED_PAIRS: usize = 1000;
const PRINTED_DEPTH: usize = 50;

#[tagged]
#[derive(Clone, Copy)]
pub enum Value<'m> {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Pair(Gc<'m, Pair<'m>>),
    Fiber(Gc<'m, Coroutine<'m>>),
}

/// `Data` lets compiled code allocate one, and so leave it out if it does not escape.
#[derive(Data, Layout)]
pub struct Pair<'m> {
    pub first: Field<Value<'m>>,
    pub rest: Value<'m>,
}

#[capture]
impl Value<'_> {
    pub fn is_true(self) -> bool {
        !matches!(self, Value::Nil | Value::Boolean(false))
    }

    pub fn to_float(self) -> Option<f64> {
        match self {
            Value::Integer(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Equality of values that are not both numbers.
    pub fn is_same(self, other: Self) -> bool {
        match (self, other) {
            (Value::Nil, Value::Nil) => true,
            (Value::Boolean(left), Value::Boolean(right)) => left == right,
            (Value::Pair(left), Value::Pair(right)) => left == right,
            (Value::Fiber(left), Value::Fiber(right)) => left == right,
            _ => false,
        }
    }
}

impl Value<'_> {
    fn print(
        self,
        output: &mut fmt::Formatter<'_>,
        depth: usize,
        budget: &mut usize,
    ) -> fmt::Result {
        let mut pair = match self {
            Value::Nil => return output.write_str("nil"),
            Value::Boolean(value) => return write!(output, "{value}"),
            Value::Integer(number) => return write!(output, "{number}"),
            Value::Float(number) => return write!(output, "{number:?}"),
            Value::Fiber(_) => return output.write_str("fiber"),
            Value::Pair(pair) => pair,
        };
        output.write_str("(")?;
        while depth < PRINTED_DEPTH && *budget > 0 {
            *budget -= 1;
            pair.first.get().print(output, depth + 1, budget)?;
            match pair.rest {
                Value::Nil => return output.write_str(")"),
                Value::Pair(next) => pair = next,
                last => return write!(output, " . {last})"),
            }
            output.write_str(" ")?;
        }
        output.write_str("...)")
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(output, 0, &mut { PRINTED_PAIRS })
    }
}
