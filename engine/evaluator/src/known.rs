//! What the evaluator knows about a value.

use gradal_ir::{AliasClass, Type, Value};

/// A value with no structure left to take apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Constant(Type, u64),
    Value(Value),
}

/// The content of a host register or a guest slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Scalar(Scalar),
    Boxed(Boxed),
    /// An address that has not been computed, so that accesses can use addressing modes, and so that no pointer into
    /// a heap object exists where the object might move.
    Place(Place),
    /// The frame of the guest function being evaluated.
    Frame,
}

/// A tagged value whose tag is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boxed {
    pub tag: u8,
    /// Missing if the tag has none, or if it has yet to be taken from `origin`.
    pub payload: Option<Scalar>,
    /// The value that a test showed to have this tag. Where the test's branches meet, it is that value again.
    pub origin: Option<Value>,
}

/// `base + index * stride + offset`. A constant `I64` base includes the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub base: Scalar,
    pub index: Option<(Value, u32)>,
    pub offset: i32,
    pub alias: AliasClass,
}

/// What goes with a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Unknown,
    Nothing,
    Of(Type),
}

impl Known {
    /// The value of a slot that was never written.
    pub const EMPTY: Known = Known::Boxed(Boxed { tag: 0, payload: None, origin: None });

    pub const fn constant(ty: Type, word: u64) -> Known {
        Known::Scalar(Scalar::Constant(ty, word))
    }

    pub const fn word(word: u64) -> Known {
        Known::constant(Type::I64, word)
    }

    pub const fn boolean(value: bool) -> Known {
        Known::constant(Type::BOOL, value as u64)
    }

    pub const fn value(value: Value) -> Known {
        Known::Scalar(Scalar::Value(value))
    }

    /// The word of a constant scalar or address.
    #[inline]
    pub fn as_constant(&self) -> Option<u64> {
        match *self {
            Known::Scalar(Scalar::Constant(_, word)) => Some(word),
            Known::Place(place) => place.as_constant(),
            _ => None,
        }
    }

    /// The words of a constant of any type, laid out as for a shim.
    pub fn as_constant_words(&self) -> Option<(u64, Option<u64>)> {
        match *self {
            Known::Boxed(Boxed { tag, payload: Some(Scalar::Constant(_, word)), .. }) => {
                Some((tag.into(), Some(word)))
            }
            Known::Boxed(Boxed { tag, payload: None, origin: None }) => Some((tag.into(), Some(0))),
            _ => Some((self.as_constant()?, None)),
        }
    }

    /// The SSA value that this is, or is a refinement of.
    pub fn origin(&self) -> Option<Value> {
        match *self {
            Known::Scalar(Scalar::Value(value)) => Some(value),
            Known::Boxed(boxed) => boxed.origin,
            _ => None,
        }
    }

    pub fn tag(&self) -> Option<u8> {
        match self {
            Known::Boxed(boxed) => Some(boxed.tag),
            _ => None,
        }
    }

    /// Whether both surely are the same value, and known equally well.
    #[inline]
    pub fn is_same(&self, other: &Known) -> bool {
        self == other || self.as_constant().is_some_and(|word| other.as_constant() == Some(word))
    }

    /// The constant that steers the interpreter, if this is one: paths that differ in it are kept apart.
    /// Guest data does not count, since keeping paths apart for its sake would copy the rest of the program.
    #[inline]
    pub fn steering(&self) -> Option<u64> {
        match self {
            Known::Scalar(Scalar::Constant(ty, _)) if ty.is_float() => None,
            _ => self.as_constant(),
        }
    }

    /// Which part of an object this is the address of. Paths that differ in it are kept apart until it has been used,
    /// since a parameter could only be a bare pointer, through which a store might change anything.
    pub fn field(&self) -> Option<(i32, AliasClass)> {
        match self {
            Known::Place(place) if place.as_constant().is_none() => {
                Some((place.offset, place.alias))
            }
            _ => None,
        }
    }
}

impl Place {
    pub fn new(base: Scalar) -> Place {
        Place { base, index: None, offset: 0, alias: AliasClass::ANY }
    }

    pub fn as_constant(&self) -> Option<u64> {
        match self.base {
            Scalar::Constant(_, base) if self.index.is_none() => {
                Some(base.wrapping_add_signed(self.offset.into()))
            }
            _ => None,
        }
    }

    /// The place `bytes` further on, unless that offset is too large for an addressing mode.
    pub fn displaced(self, bytes: i64) -> Option<Place> {
        Some(match self.base {
            Scalar::Constant(Type::I64, base) => {
                Place { base: Scalar::Constant(Type::I64, base.wrapping_add_signed(bytes)), ..self }
            }
            _ => Place { offset: i32::try_from(bytes).ok()?.checked_add(self.offset)?, ..self },
        })
    }
}
