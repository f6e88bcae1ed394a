//! What is known about an integer: a signed range, and the bits that are certain.

use crate::{BinaryOp, CompareOp, ConvertOp, OverflowOp, Type, UnaryOp};

/// A set of integers. Operations that may find the set empty give an `Option`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntegerStamp {
    ty: Type,
    min: i64,
    max: i64,
    /// The bits that are set in every member's canonical word, and those set in at least one.
    must_set: u64,
    may_set: u64,
}

impl IntegerStamp {
    pub fn any(ty: Type) -> Self {
        Self { ty, min: ty.signed_min(), max: ty.signed_max(), must_set: 0, may_set: ty.mask() }
    }

    pub fn constant(ty: Type, word: u64) -> Self {
        Self {
            ty,
            min: ty.sign_extend(word),
            max: ty.sign_extend(word),
            must_set: word,
            may_set: word,
        }
    }

    /// The numbers of type `ty` from `min` to `max`, inclusive.
    pub fn range(ty: Type, min: i64, max: i64) -> Option<Self> {
        Self { min, max, ..Self::any(ty) }.tighten()
    }

    pub fn boolean(known: Option<bool>) -> Self {
        let (min, max) = known.map_or((0, 1), |known| (known.into(), known.into()));
        Self { ty: Type::BOOL, min, max, must_set: min as u64, may_set: max as u64 }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    pub fn min(self) -> i64 {
        self.min
    }

    pub fn max(self) -> i64 {
        self.max
    }

    pub fn must_set(self) -> u64 {
        self.must_set
    }

    pub fn may_set(self) -> u64 {
        self.may_set
    }

    /// The least and greatest member when read as unsigned.
    pub fn unsigned_bounds(self) -> (u64, u64) {
        if (self.min < 0) == (self.max < 0) {
            (self.ty.truncate(self.min as u64), self.ty.truncate(self.max as u64))
        } else {
            (self.must_set, self.may_set)
        }
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.must_set)
    }

    pub fn contains(self, word: u64) -> bool {
        (self.min..=self.max).contains(&self.ty.sign_extend(word))
            && word & self.must_set == self.must_set
            && word & !self.may_set == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            ty: self.ty,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            must_set: self.must_set & other.must_set,
            may_set: self.may_set | other.may_set,
        }
    }

    pub fn intersect(self, other: Self) -> Option<Self> {
        Self {
            ty: self.ty,
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            must_set: self.must_set | other.must_set,
            may_set: self.may_set & other.may_set,
        }
        .tighten()
    }

    /// Lets the bits narrow the range and the range fix the leading bits.
    fn tighten(mut self) -> Option<Self> {
        let ty = self.ty;
        let sign = 1 << (ty.bits() - 1);
        self.min = self.min.max(ty.sign_extend(self.must_set | self.may_set & sign));
        self.max = self.max.min(ty.sign_extend(self.may_set & !sign | self.must_set & sign));
        let varying = u64::MAX.checked_shr((self.min ^ self.max).leading_zeros()).unwrap_or(0);
        self.must_set |= ty.truncate(self.min as u64 & !varying);
        self.may_set &= self.min as u64 | varying;
        (self.min <= self.max && self.must_set & !self.may_set == 0).then_some(self)
    }

    fn with_bits(self, must_set: u64, may_set: u64) -> Self {
        let bits = Self {
            must_set: self.ty.truncate(must_set),
            may_set: self.ty.truncate(may_set),
            ..Self::any(self.ty)
        };
        self.intersect(bits).unwrap_or(self)
    }

    /// The stamp of a wrapping operation whose exact result lies within `bounds`.
    fn wrapping(ty: Type, (min, max): (i128, i128)) -> Self {
        let fits = min >= ty.signed_min().into() && max <= ty.signed_max().into();
        fits.then(|| Self::range(ty, min as i64, max as i64)).flatten().unwrap_or(Self::any(ty))
    }

    fn signed_bounds(self) -> (i128, i128) {
        (self.min.into(), self.max.into())
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        let (ty, (min, max)) = (self.ty, self.signed_bounds());
        match op {
            UnaryOp::Neg => Self::wrapping(ty, (-max, -min)),
            UnaryOp::Not => {
                Self::wrapping(ty, (!max, !min)).with_bits(!self.may_set, !self.must_set)
            }
            UnaryOp::Abs => Self::wrapping(ty, (0, min.abs().max(max.abs()))),
            UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros => {
                Self::wrapping(ty, (0, ty.bits().into()))
            }
            _ => Self::any(ty),
        }
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        let (ty, any) = (self.ty, Self::any(self.ty));
        let ((min, max), (other_min, other_max)) = (self.signed_bounds(), other.signed_bounds());
        let count = other.as_constant().map(|count| count as u32 & (ty.bits() - 1));
        let zeros = (self.may_set.trailing_zeros(), other.may_set.trailing_zeros());
        let multiple_of =
            |stamp: Self, zeros| stamp.with_bits(0, u64::MAX.checked_shl(zeros).unwrap_or(0));
        let exact = || Self::wrapping(ty, exact_bounds(op, (min, max), (other_min, other_max)));
        match (op, count) {
            (BinaryOp::Add | BinaryOp::Sub, _) => multiple_of(exact(), zeros.0.min(zeros.1)),
            (BinaryOp::Mul, _) => multiple_of(exact(), zeros.0 + zeros.1),
            (BinaryOp::And, _) => {
                let limits = [self, other]
                    .into_iter()
                    .filter(|side| side.min >= 0)
                    .map(|side| side.max.into());
                let range = limits.min().map_or(any, |limit| Self::wrapping(ty, (0, limit)));
                range.with_bits(self.must_set & other.must_set, self.may_set & other.may_set)
            }
            (BinaryOp::Or, _) => {
                any.with_bits(self.must_set | other.must_set, self.may_set | other.may_set)
            }
            (BinaryOp::Xor, _) => any.with_bits(
                self.must_set & !other.may_set | other.must_set & !self.may_set,
                (self.may_set | other.may_set) & !(self.must_set & other.must_set),
            ),
            (BinaryOp::Shl, Some(count)) => Self::wrapping(ty, (min << count, max << count))
                .with_bits(self.must_set << count, self.may_set << count),
            (BinaryOp::SignedShr, Some(count)) => Self::wrapping(ty, (min >> count, max >> count)),
            (BinaryOp::UnsignedShr, Some(count)) => {
                let (least, greatest) = self.unsigned_bounds();
                Self::wrapping(ty, ((least >> count).into(), (greatest >> count).into()))
                    .with_bits(self.must_set >> count, self.may_set >> count)
            }
            (BinaryOp::SignedShr, None) => Self::wrapping(ty, (min.min(0), max.max(0))),
            (BinaryOp::UnsignedShr | BinaryOp::UnsignedDiv, _) if min >= 0 => {
                Self::wrapping(ty, (0, max))
            }
            (BinaryOp::SignedDiv, _) if other_min > 0 => {
                let least = (min / other_min).min(min / other_max);
                Self::wrapping(ty, (least, (max / other_min).max(max / other_max)))
            }
            (BinaryOp::SignedRem, _) => {
                let limit = other_min.abs().max(other_max.abs()) - 1;
                Self::wrapping(ty, (min.min(0).max(-limit), max.max(0).min(limit)))
            }
            (BinaryOp::UnsignedRem, _) => {
                let limit =
                    other.unsigned_bounds().1.saturating_sub(1).min(self.unsigned_bounds().1);
                Self::wrapping(ty, (0, limit.into()))
            }
            (BinaryOp::SignedMin, _) => {
                Self::wrapping(ty, (min.min(other_min), max.min(other_max)))
            }
            (BinaryOp::SignedMax, _) => {
                Self::wrapping(ty, (min.max(other_min), max.max(other_max)))
            }
            (BinaryOp::UnsignedMin, _) => Self::wrapping(
                ty,
                (0, self.unsigned_bounds().1.min(other.unsigned_bounds().1).into()),
            ),
            (BinaryOp::UnsignedMax, _) => self.union(other),
            _ => any,
        }
    }

    /// A conversion to the integer type `to`.
    pub fn convert(self, op: ConvertOp, to: Type) -> Self {
        let (least, greatest) = self.unsigned_bounds();
        match op {
            ConvertOp::Truncate => {
                Self::wrapping(to, self.signed_bounds()).with_bits(self.must_set, self.may_set)
            }
            ConvertOp::ZeroExtend => Self::wrapping(to, (least.into(), greatest.into()))
                .with_bits(self.must_set, self.may_set),
            ConvertOp::SignExtend => Self::wrapping(to, self.signed_bounds()).with_bits(
                self.ty.sign_extend(self.must_set) as u64,
                self.ty.sign_extend(self.may_set) as u64,
            ),
            _ => Self::any(to),
        }
    }

    /// Whether the operation overflows, if the stamps decide it.
    pub fn overflows(self, op: OverflowOp, other: Self) -> Option<bool> {
        let bounds = |stamp: Self| {
            let (least, greatest) = stamp.unsigned_bounds();
            if op.is_signed() { stamp.signed_bounds() } else { (least.into(), greatest.into()) }
        };
        let (min, max) = exact_bounds(op.operation(), bounds(self), bounds(other));
        let (least, greatest) = bounds(Self::any(self.ty));
        decide(min > greatest || max < least, min >= least && max <= greatest)
    }

    /// The outcome of `self op other`, if the stamps decide it.
    pub fn compare(self, op: CompareOp, other: Self) -> Option<bool> {
        decide(self.assume(op, other, false).is_none(), self.assume(op, other, true).is_none())
    }

    /// Both operands' stamps where `self op other` gave `outcome`, or `None` if it cannot.
    pub fn assume(self, op: CompareOp, other: Self, outcome: bool) -> Option<(Self, Self)> {
        if !outcome && let Some(opposite) = op.negated_swapped() {
            return other.assume(opposite, self, true).map(|(right, left)| (left, right));
        }
        let gap = u8::from(matches!(op, CompareOp::SignedLess | CompareOp::UnsignedLess));
        match op {
            CompareOp::Equal => self.intersect(other).map(|both| (both, both)),
            CompareOp::NotEqual => Some((self.without(other)?, other.without(self)?)),
            CompareOp::SignedLess | CompareOp::SignedLessEqual => Some((
                Self { max: self.max.min(other.max.checked_sub(gap.into())?), ..self }.tighten()?,
                Self { min: other.min.max(self.min.checked_add(gap.into())?), ..other }
                    .tighten()?,
            )),
            CompareOp::UnsignedLess | CompareOp::UnsignedLessEqual => Some((
                self.within_unsigned(0, other.unsigned_bounds().1.checked_sub(gap.into())?)?,
                other.within_unsigned(
                    self.unsigned_bounds().0.checked_add(gap.into())?,
                    self.ty.mask(),
                )?,
            )),
            _ => Some((self, other)),
        }
    }

    /// Excludes `other` if it is a constant at an end of the range.
    fn without(self, other: Self) -> Option<Self> {
        match other.as_constant() {
            Some(_) if other.min == self.min => {
                Self { min: self.min.checked_add(1)?, ..self }.tighten()
            }
            Some(_) if other.min == self.max => {
                Self { max: self.max.checked_sub(1)?, ..self }.tighten()
            }
            _ => Some(self),
        }
    }

    /// An unsigned range is up to two signed ones: a part that is not negative and a part that is.
    fn within_unsigned(self, least: u64, greatest: u64) -> Option<Self> {
        let (ty, limit) = (self.ty, self.ty.signed_max() as u64);
        let part = |from: u64, to: u64| {
            (from <= to).then_some(())?;
            Self {
                min: self.min.max(ty.sign_extend(from)),
                max: self.max.min(ty.sign_extend(to)),
                ..self
            }
            .tighten()
        };
        part(least, greatest.min(limit))
            .into_iter()
            .chain(part(least.max(limit + 1), greatest))
            .reduce(Self::union)
    }
}

fn decide(always: bool, never: bool) -> Option<bool> {
    (always || never).then_some(always)
}

/// The bounds of a sum, difference or product without wrapping.
fn exact_bounds(op: BinaryOp, left: (i128, i128), right: (i128, i128)) -> (i128, i128) {
    match op {
        BinaryOp::Add => (left.0 + right.0, left.1 + right.1),
        BinaryOp::Sub => (left.0 - right.1, left.1 - right.0),
        _ => [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)]
            .map(|(left, right)| left.saturating_mul(right))
            .into_iter()
            .fold((i128::MAX, i128::MIN), |(min, max), product| {
                (min.min(product), max.max(product))
            }),
    }
}
