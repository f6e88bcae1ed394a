//! The meaning of every pure operator, on canonical (zero-extended) words.
//!
//! Constant folding and both IR interpreters call these, so they cannot disagree.

use crate::{AtomicOp, BinaryOp, CompareOp, ConvertOp, OverflowOp, Type, UnaryOp};

/// Evaluates `$body` with the named words read as floats of type `$ty`, and gives the result's word.
macro_rules! in_floats {
    ($ty:expr, |$($word:ident),*| $body:expr) => {
        if $ty == Type::F32 {
            $(let $word = f32::from_bits($word as u32);)*
            u64::from($body.to_bits())
        } else {
            $(let $word = f64::from_bits($word);)*
            $body.to_bits()
        }
    };
}

/// Widening is exact, so comparisons and conversions need only handle `f64`.
fn widen(ty: Type, word: u64) -> f64 {
    if ty == Type::F32 { f64::from(f32::from_bits(word as u32)) } else { f64::from_bits(word) }
}

impl UnaryOp {
    pub fn evaluate(self, ty: Type, operand: u64) -> u64 {
        let unused = 64 - ty.bits();
        ty.truncate(match self {
            Self::Neg => operand.wrapping_neg(),
            Self::Not => !operand,
            Self::Abs => ty.sign_extend(operand).unsigned_abs(),
            Self::CountOnes => operand.count_ones().into(),
            Self::LeadingZeros => (operand.leading_zeros() - unused).into(),
            Self::TrailingZeros => operand.trailing_zeros().min(ty.bits()).into(),
            Self::SwapBytes => operand.swap_bytes() >> unused,
            Self::FloatNeg => in_floats!(ty, |operand| -operand),
            Self::FloatAbs => in_floats!(ty, |operand| operand.abs()),
            Self::Sqrt => in_floats!(ty, |operand| operand.sqrt()),
            Self::Floor => in_floats!(ty, |operand| operand.floor()),
            Self::Ceil => in_floats!(ty, |operand| operand.ceil()),
            Self::Trunc => in_floats!(ty, |operand| operand.trunc()),
            Self::RoundTiesEven => in_floats!(ty, |operand| operand.round_ties_even()),
        })
    }
}

impl BinaryOp {
    /// `ty` is the left operand's type. Gives `None` for a division by zero or of `MIN` by -1.
    pub fn evaluate(self, ty: Type, left: u64, right: u64) -> Option<u64> {
        let (signed_left, signed_right) = (ty.sign_extend(left), ty.sign_extend(right));
        let bits = ty.bits();
        let count = right as u32 & (bits - 1);
        let opposite_count = (bits - count) & (bits - 1);
        Some(ty.truncate(match self {
            Self::Add => left.wrapping_add(right),
            Self::Sub => left.wrapping_sub(right),
            Self::Mul => left.wrapping_mul(right),
            Self::SignedMulHigh => {
                ((i128::from(signed_left) * i128::from(signed_right)) >> bits) as u64
            }
            Self::UnsignedMulHigh => ((u128::from(left) * u128::from(right)) >> bits) as u64,
            Self::SignedDiv | Self::SignedRem
                if signed_left == ty.signed_min() && signed_right == -1 =>
            {
                return None;
            }
            Self::SignedDiv => signed_left.checked_div(signed_right)? as u64,
            Self::SignedRem => signed_left.checked_rem(signed_right)? as u64,
            Self::UnsignedDiv => left.checked_div(right)?,
            Self::UnsignedRem => left.checked_rem(right)?,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::Shl => left << count,
            Self::SignedShr => (signed_left >> count) as u64,
            Self::UnsignedShr => left >> count,
            Self::RotateLeft => left << count | left >> opposite_count,
            Self::RotateRight => left >> count | left << opposite_count,
            Self::SignedMin => signed_left.min(signed_right) as u64,
            Self::SignedMax => signed_left.max(signed_right) as u64,
            Self::UnsignedMin => left.min(right),
            Self::UnsignedMax => left.max(right),
            Self::FloatAdd => in_floats!(ty, |left, right| left + right),
            Self::FloatSub => in_floats!(ty, |left, right| left - right),
            Self::FloatMul => in_floats!(ty, |left, right| left * right),
            Self::FloatDiv => in_floats!(ty, |left, right| left / right),
            Self::FloatRem => in_floats!(ty, |left, right| left % right),
            Self::FloatMin => in_floats!(ty, |left, right| if left.is_nan() || right < left {
                right
            } else {
                left
            }),
            Self::FloatMax => in_floats!(ty, |left, right| if left.is_nan() || left < right {
                right
            } else {
                left
            }),
            Self::CopySign => in_floats!(ty, |left, right| left.copysign(right)),
        }))
    }
}

impl CompareOp {
    /// `ty` is the operands' type.
    pub fn evaluate(self, ty: Type, left: u64, right: u64) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::SignedLess => ty.sign_extend(left) < ty.sign_extend(right),
            Self::SignedLessEqual => ty.sign_extend(left) <= ty.sign_extend(right),
            Self::UnsignedLess => left < right,
            Self::UnsignedLessEqual => left <= right,
            Self::FloatEqual => widen(ty, left) == widen(ty, right),
            Self::FloatNotEqual => widen(ty, left) != widen(ty, right),
            Self::FloatLess => widen(ty, left) < widen(ty, right),
            Self::FloatLessEqual => widen(ty, left) <= widen(ty, right),
        }
    }
}

impl OverflowOp {
    /// `ty` is the operands' type.
    pub fn evaluate(self, ty: Type, left: u64, right: u64) -> bool {
        let read = |word| {
            if self.is_signed() { i128::from(ty.sign_extend(word)) } else { i128::from(word) }
        };
        let exact = match self.operation() {
            BinaryOp::Add => Some(read(left) + read(right)),
            BinaryOp::Sub => Some(read(left) - read(right)),
            _ => read(left).checked_mul(read(right)),
        };
        exact.is_none_or(|exact| exact != read(ty.truncate(exact as u64)))
    }
}

impl ConvertOp {
    pub fn evaluate(self, from: Type, to: Type, operand: u64) -> u64 {
        // Each source converts straight to the target: going through `f64` would round twice.
        macro_rules! to_float {
            ($number:expr) => {
                if to == Type::F32 {
                    u64::from(($number as f32).to_bits())
                } else {
                    ($number as f64).to_bits()
                }
            };
        }
        to.truncate(match self {
            Self::Truncate | Self::ZeroExtend | Self::Bitcast => operand,
            Self::SignExtend => from.sign_extend(operand) as u64,
            Self::SignedToFloat => to_float!(from.sign_extend(operand)),
            Self::UnsignedToFloat => to_float!(operand),
            Self::FloatToSigned => {
                (widen(from, operand) as i64).clamp(to.signed_min(), to.signed_max()) as u64
            }
            Self::FloatToUnsigned => (widen(from, operand) as u64).min(to.mask()),
            Self::FloatToFloat => to_float!(widen(from, operand)),
        })
    }
}

impl AtomicOp {
    /// The word that replaces `old` in memory.
    pub fn evaluate(self, ty: Type, old: u64, operand: u64) -> u64 {
        ty.truncate(match self {
            Self::Add => old.wrapping_add(operand),
            Self::Sub => old.wrapping_sub(operand),
            Self::And => old & operand,
            Self::Or => old | operand,
            Self::Xor => old ^ operand,
            Self::Exchange => operand,
        })
    }
}
