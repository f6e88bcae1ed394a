//! Stamps: the lattice of facts about a value. A stamp stands for a set of values; smaller sets say more.

mod integer;

pub use integer::IntegerStamp;

use crate::{CompareOp, Definition, Function, Instruction, Type, Value};

/// A set of tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TagSet([u64; 4]);

impl TagSet {
    pub const EMPTY: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);
    /// The odd tags.
    pub const REFERENCES: Self = Self([0xaaaa_aaaa_aaaa_aaaa; 4]);

    pub fn only(tag: u8) -> Self {
        Self(std::array::from_fn(|word| u64::from(word == usize::from(tag / 64)) << (tag % 64)))
    }

    pub fn contains(self, tag: u8) -> bool {
        self.0[usize::from(tag / 64)] >> (tag % 64) & 1 == 1
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn intersect(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn without(self, tag: u8) -> Self {
        self.intersect(Self(Self::only(tag).0.map(|word| !word)))
    }

    /// The least and the greatest tag, unless the set is empty.
    pub fn bounds(self) -> Option<(u8, u8)> {
        let first = self.0.iter().position(|&word| word != 0)?;
        let last = self.0.iter().rposition(|&word| word != 0)?;
        Some((
            first as u8 * 64 + self.0[first].trailing_zeros() as u8,
            last as u8 * 64 + self.0[last].ilog2() as u8,
        ))
    }

    /// The tag, if there is exactly one.
    pub fn single(self) -> Option<u8> {
        self.bounds().filter(|(least, greatest)| least == greatest).map(|(tag, _)| tag)
    }

    pub fn may_be_reference(self) -> bool {
        self.intersect(Self::REFERENCES) != Self::EMPTY
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stamp {
    /// No value: the code is unreachable.
    Empty,
    Integer(IntegerStamp),
    Null,
    NonNull,
    /// A `Tagged` with one of these tags, of which there is at least one.
    Tags(TagSet),
    /// Any value of the type.
    Any,
}

impl From<Option<IntegerStamp>> for Stamp {
    fn from(stamp: Option<IntegerStamp>) -> Self {
        stamp.map_or(Self::Empty, Self::Integer)
    }
}

impl Stamp {
    /// Every value of the type.
    pub fn of_type(ty: Type) -> Self {
        match ty {
            Type::Tagged => Self::Tags(TagSet::ALL),
            _ if ty.is_integer() => Self::Integer(IntegerStamp::any(ty)),
            _ => Self::Any,
        }
    }

    pub fn of_constant(ty: Type, word: u64) -> Self {
        match ty {
            Type::Ref if word == 0 => Self::Null,
            Type::Ref => Self::NonNull,
            _ if ty.is_integer() => Self::Integer(IntegerStamp::constant(ty, word)),
            _ => Self::Any,
        }
    }

    pub fn of_tags(tags: TagSet) -> Self {
        if tags == TagSet::EMPTY { Self::Empty } else { Self::Tags(tags) }
    }

    /// What follows about `value` from its definition, given the stamps of its operands.
    pub fn infer(function: &Function, value: Value, stamp_of: impl Fn(Value) -> Stamp) -> Self {
        let ty = function.type_of(value);
        let instruction = match function.definition(value) {
            Definition::Constant(word) => return Self::of_constant(ty, word),
            Definition::Virtual(_) => return Self::NonNull,
            Definition::Parameter(..) => return Self::of_type(ty),
            Definition::Result(inst, _) => function[inst],
        };
        let integer = |operand| stamp_of(operand).integer(function.type_of(operand));
        let is_integer = |operand| function.type_of(operand).is_integer();
        Self::Integer(match instruction {
            Instruction::Unary { op, operand } if ty.is_integer() => integer(operand).unary(op),
            Instruction::Binary { op, left, right } if ty.is_integer() => {
                integer(left).binary(op, integer(right))
            }
            Instruction::Compare { op, left, right } => {
                IntegerStamp::boolean(stamp_of(left).compare(op, stamp_of(right)))
            }
            Instruction::Overflows { op, left, right } => {
                IntegerStamp::boolean(integer(left).overflows(op, integer(right)))
            }
            Instruction::Convert { op, to, operand } if ty.is_integer() && is_integer(operand) => {
                integer(operand).convert(op, to)
            }
            Instruction::TagOf { operand } => {
                let (least, greatest) = stamp_of(operand).tags().bounds().unwrap_or((0, u8::MAX));
                return IntegerStamp::range(ty, least.into(), greatest.into()).into();
            }
            Instruction::Select { if_true, if_false, .. } => {
                return stamp_of(if_true).union(stamp_of(if_false));
            }
            Instruction::Box { tag, .. } => return Self::Tags(TagSet::only(tag)),
            Instruction::Allocate { .. } => return Self::NonNull,
            _ => return Self::of_type(ty),
        })
    }

    /// This stamp as one of an integer of type `ty`.
    pub fn integer(self, ty: Type) -> IntegerStamp {
        match self {
            Self::Integer(stamp) => stamp,
            _ => IntegerStamp::any(ty),
        }
    }

    /// The tags that a `Tagged` with this stamp may have.
    pub fn tags(self) -> TagSet {
        match self {
            Self::Tags(tags) => tags,
            Self::Empty => TagSet::EMPTY,
            _ => TagSet::ALL,
        }
    }

    /// The word of the only value in the set.
    pub fn as_constant(self) -> Option<u64> {
        match self {
            Self::Integer(stamp) => stamp.as_constant(),
            Self::Null => Some(0),
            _ => None,
        }
    }

    /// What is known of a value that has one stamp or the other, as at a merge.
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Empty, stamp) | (stamp, Self::Empty) => stamp,
            (Self::Integer(left), Self::Integer(right)) => Self::Integer(left.union(right)),
            (Self::Tags(left), Self::Tags(right)) => Self::Tags(left.union(right)),
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    /// What is known of a value that has both stamps.
    pub fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::Any, stamp) | (stamp, Self::Any) => stamp,
            (Self::Integer(left), Self::Integer(right)) => left.intersect(right).into(),
            (Self::Tags(left), Self::Tags(right)) => Self::of_tags(left.intersect(right)),
            _ if self == other => self,
            _ => Self::Empty,
        }
    }

    /// The outcome of `self op other`, if the stamps decide it.
    pub fn compare(self, op: CompareOp, other: Self) -> Option<bool> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.compare(op, right),
            (Self::Null, Self::Null) => Some(op == CompareOp::Equal),
            (Self::Null, Self::NonNull) | (Self::NonNull, Self::Null) => {
                Some(op == CompareOp::NotEqual)
            }
            _ => None,
        }
    }

    /// Both operands' stamps where `self op other` is known to have given `outcome`.
    pub fn assume(self, op: CompareOp, other: Self, outcome: bool) -> (Self, Self) {
        let equal = (op == CompareOp::Equal) == outcome;
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => match left.assume(op, right, outcome) {
                Some((left, right)) => (Self::Integer(left), Self::Integer(right)),
                None => (Self::Empty, Self::Empty),
            },
            _ if !matches!(op, CompareOp::Equal | CompareOp::NotEqual) => (self, other),
            _ if equal => (self.intersect(other), self.intersect(other)),
            (_, Self::Null) => (self.intersect(Self::NonNull), other),
            (Self::Null, _) => (self, other.intersect(Self::NonNull)),
            _ => (self, other),
        }
    }
}
