//! Lua's values.

use std::any::Any;

use gradal_framework::{Array, Field, Gc, Layout, capture, tag_of, tagged};

use crate::coroutine::{Closing, Coroutine};
use crate::function::{FunctionRef, Upvalue};
use crate::number;
use crate::string::{self, Str};
use crate::table::{Property, TableRef};

/// A fixed number of values.
pub type List<'m> = Gc<'m, Array<Field<Value<'m>>>>;

#[tagged]
#[derive(Clone, Copy, Default)]
pub enum Value<'m> {
    #[default]
    Nil,
    /// The booleans have a tag each, so that one test of the tag tells truth.
    False,
    True,
    Integer(i64),
    Float(f64),
    String(Str<'m>),
    Table(TableRef<'m>),
    Function(FunctionRef<'m>),
    Userdata(Gc<'m, Userdata<'m>>),
    Coroutine(Gc<'m, Coroutine<'m>>),
    LightUserdata(usize),

    // A program never sees the rest.
    /// In a register: a local variable that closures share.
    Cell(Gc<'m, Upvalue<'m>>),
    /// In a frame: the extra arguments.
    List(List<'m>),
    /// In a frame: its latest value to be closed.
    Closing(Gc<'m, Closing<'m>>),
    /// In place of the control value of a loop over `next`: how far the traversal is.
    Cursor(u64),
    /// In a watched table: the value is in this cell.
    Property(Gc<'m, Property<'m>>),
}

/// A host value with a metatable.
#[derive(Layout)]
pub struct Userdata<'m> {
    pub metatable: Field<Option<TableRef<'m>>>,
    pub user_values: List<'m>,
    #[untraced]
    pub data: Box<dyn Any>,
}

/// What `type` tells apart, in the order of [`Type::NAMES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, gradal_framework::Data)]
pub enum Type {
    Nil,
    Boolean,
    Number,
    String,
    Table,
    Function,
    Userdata,
    Thread,
}

impl Type {
    pub const NAMES: [&'static str; 8] =
        ["nil", "boolean", "number", "string", "table", "function", "userdata", "thread"];

    pub fn name(self) -> &'static str {
        Type::NAMES[self as usize]
    }
}

#[capture]
impl<'m> Value<'m> {
    #[inline(always)]
    pub fn boolean(value: bool) -> Value<'m> {
        if value { Value::True } else { Value::False }
    }

    #[inline(always)]
    pub fn is_nil(self) -> bool {
        matches!(self, Value::Nil)
    }

    #[inline(always)]
    pub fn is_true(self) -> bool {
        // Nil's tag is zero, and that of false is a single bit.
        tag_of(self) & !tag_of(Value::False) != 0
    }

    #[inline(always)]
    pub fn is_number(self) -> bool {
        matches!(self, Value::Integer(_) | Value::Float(_))
    }

    #[inline]
    pub fn type_of(self) -> Type {
        match self {
            Value::False | Value::True => Type::Boolean,
            Value::Integer(_) | Value::Float(_) => Type::Number,
            Value::String(_) => Type::String,
            Value::Table(_) => Type::Table,
            Value::Function(_) => Type::Function,
            Value::Userdata(_) | Value::LightUserdata(_) => Type::Userdata,
            Value::Coroutine(_) => Type::Thread,
            _ => Type::Nil,
        }
    }

    /// Equality without metamethods.
    #[boundary(pure)]
    #[inline]
    pub fn raw_equals(self, other: Value<'m>) -> bool {
        match (self, other) {
            (Value::String(left), Value::String(right)) => string::equal(left, right),
            (Value::Integer(left), Value::Integer(right)) => left == right,
            (Value::Float(left), Value::Float(right)) => left == right,
            (Value::Integer(integer), Value::Float(float))
            | (Value::Float(float), Value::Integer(integer)) => {
                number::to_exact_integer(float) == Some(integer)
            }
            _ => self.is_identical(other),
        }
    }

    /// Whether both have the same tag and the same bits.
    #[native]
    #[inline]
    pub fn is_identical(self, other: Value<'m>) -> bool {
        tag_of(self) == tag_of(other) && self.bits() == other.bits()
    }

    #[native]
    #[inline]
    fn bits(self) -> u64 {
        match self {
            Value::Integer(integer) => integer as u64,
            Value::Float(float) => float.to_bits(),
            Value::LightUserdata(address) => address as u64,
            Value::Cursor(cursor) => cursor,
            _ => gradal_framework::Storable::referent(&self) as u64,
        }
    }

    /// The heap object of a value that has an identity. A string has none.
    #[native]
    #[inline]
    pub fn object(self) -> Option<gradal_framework::AnyGc<'m>> {
        match self {
            Value::Table(object) => Some(object.erase()),
            Value::Function(object) => Some(object.erase()),
            Value::Userdata(object) => Some(object.erase()),
            Value::Coroutine(object) => Some(object.erase()),
            _ => None,
        }
    }
}
