//! The pure operators. Their meaning is defined once, by the `evaluate` methods.

use crate::Type;

/// Declares an enum whose variants have names in the text form.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|item| item.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// The result has the operand's type.
    pub enum UnaryOp {
        Neg = "neg",
        /// Flips every bit. A boolean is negated by `Xor` with 1.
        Not = "not",
        /// Wraps at the most negative number.
        Abs = "abs",
        CountOnes = "count_ones",
        LeadingZeros = "leading_zeros",
        TrailingZeros = "trailing_zeros",
        SwapBytes = "swap_bytes",
        FloatNeg = "fneg",
        FloatAbs = "fabs",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        RoundTiesEven = "round_ties_even",
    }
}

named_enum! {
    /// Both operands and the result have one type, except that a shift or rotation count may be any integer.
    /// Integer arithmetic wraps, and counts are taken modulo the width.
    pub enum BinaryOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// The upper half of the double-width product.
        SignedMulHigh = "smul_high",
        UnsignedMulHigh = "umul_high",
        /// Rounds toward zero. The producer rules out a zero divisor and `MIN / -1`, here and for the remainder.
        SignedDiv = "sdiv",
        UnsignedDiv = "udiv",
        SignedRem = "srem",
        UnsignedRem = "urem",
        And = "and",
        Or = "or",
        Xor = "xor",
        Shl = "shl",
        SignedShr = "sshr",
        UnsignedShr = "ushr",
        RotateLeft = "rotl",
        RotateRight = "rotr",
        SignedMin = "smin",
        SignedMax = "smax",
        UnsignedMin = "umin",
        UnsignedMax = "umax",
        FloatAdd = "fadd",
        FloatSub = "fsub",
        FloatMul = "fmul",
        FloatDiv = "fdiv",
        /// Rust's `%`.
        FloatRem = "frem",
        /// Rust's `min`: a NaN loses to a number. Of two equal operands the left one wins.
        FloatMin = "fmin",
        FloatMax = "fmax",
        CopySign = "copysign",
    }
}

named_enum! {
    /// Both operands have one type and the result is a boolean. `Equal` and `NotEqual` also compare references.
    /// For "greater", swap the operands.
    pub enum CompareOp {
        Equal = "eq",
        NotEqual = "ne",
        SignedLess = "slt",
        SignedLessEqual = "sle",
        UnsignedLess = "ult",
        UnsignedLessEqual = "ule",
        FloatEqual = "feq",
        /// The only float comparison that holds for a NaN.
        FloatNotEqual = "fne",
        FloatLess = "flt",
        FloatLessEqual = "fle",
    }
}

named_enum! {
    /// Tests whether the exact result of an integer operation fails to fit its type.
    pub enum OverflowOp {
        SignedAdd = "sadd_overflows",
        SignedSub = "ssub_overflows",
        SignedMul = "smul_overflows",
        UnsignedAdd = "uadd_overflows",
        UnsignedSub = "usub_overflows",
        UnsignedMul = "umul_overflows",
    }
}

named_enum! {
    /// Conversions between scalar types, each with the meaning of Rust's `as`.
    pub enum ConvertOp {
        Truncate = "truncate",
        ZeroExtend = "zext",
        SignExtend = "sext",
        SignedToFloat = "signed_to_float",
        UnsignedToFloat = "unsigned_to_float",
        /// Saturates; a NaN gives zero.
        FloatToSigned = "float_to_signed",
        FloatToUnsigned = "float_to_unsigned",
        /// Between `F32` and `F64`.
        FloatToFloat = "float_to_float",
        /// Between an integer and a float of one size.
        Bitcast = "bitcast",
    }
}

impl UnaryOp {
    pub fn is_float(self) -> bool {
        self >= Self::FloatNeg
    }

    pub fn accepts(self, ty: Type) -> bool {
        if self.is_float() { ty.is_float() } else { ty.is_integer() }
    }
}

impl BinaryOp {
    pub fn is_float(self) -> bool {
        self >= Self::FloatAdd
    }

    pub fn accepts(self, ty: Type) -> bool {
        if self.is_float() { ty.is_float() } else { ty.is_integer() }
    }

    /// Whether the right operand is a count of bits.
    pub fn is_shift(self) -> bool {
        matches!(
            self,
            Self::Shl | Self::SignedShr | Self::UnsignedShr | Self::RotateLeft | Self::RotateRight
        )
    }

    /// Whether the operation is undefined for some operands, and so must stay below the test that excludes them.
    pub fn is_division(self) -> bool {
        matches!(self, Self::SignedDiv | Self::UnsignedDiv | Self::SignedRem | Self::UnsignedRem)
    }

    /// Whether the operands may be swapped. As in Rust, which NaN an operation yields is unspecified.
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(
            self,
            Add | Mul | SignedMulHigh | UnsignedMulHigh | And | Or | Xor | FloatAdd | FloatMul
        ) || matches!(self, SignedMin | SignedMax | UnsignedMin | UnsignedMax)
    }
}

impl CompareOp {
    pub fn is_float(self) -> bool {
        self >= Self::FloatEqual
    }

    pub fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Equal | Self::NotEqual => ty.is_integer() || ty == Type::Ref,
            _ if self.is_float() => ty.is_float(),
            _ => ty.is_integer(),
        }
    }

    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual | Self::FloatEqual | Self::FloatNotEqual)
    }

    /// The comparison that, **with the operands swapped**, gives the opposite answer. Float orderings have none.
    pub fn negated_swapped(self) -> Option<Self> {
        Some(match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::SignedLess => Self::SignedLessEqual,
            Self::SignedLessEqual => Self::SignedLess,
            Self::UnsignedLess => Self::UnsignedLessEqual,
            Self::UnsignedLessEqual => Self::UnsignedLess,
            Self::FloatEqual => Self::FloatNotEqual,
            Self::FloatNotEqual => Self::FloatEqual,
            Self::FloatLess | Self::FloatLessEqual => return None,
        })
    }
}

impl OverflowOp {
    pub fn is_signed(self) -> bool {
        matches!(self, Self::SignedAdd | Self::SignedSub | Self::SignedMul)
    }

    /// The wrapping operation that is tested.
    pub fn operation(self) -> BinaryOp {
        match self {
            Self::SignedAdd | Self::UnsignedAdd => BinaryOp::Add,
            Self::SignedSub | Self::UnsignedSub => BinaryOp::Sub,
            Self::SignedMul | Self::UnsignedMul => BinaryOp::Mul,
        }
    }
}

impl ConvertOp {
    pub fn accepts(self, from: Type, to: Type) -> bool {
        let integers = from.is_integer() && to.is_integer();
        match self {
            Self::Truncate => integers && from.bits() > to.bits(),
            Self::ZeroExtend | Self::SignExtend => integers && from.bits() < to.bits(),
            Self::SignedToFloat | Self::UnsignedToFloat => from.is_integer() && to.is_float(),
            Self::FloatToSigned | Self::FloatToUnsigned => from.is_float() && to.is_integer(),
            Self::FloatToFloat => from.is_float() && to.is_float() && from != to,
            Self::Bitcast => {
                from.bits() == to.bits()
                    && (from.is_integer() && to.is_float() || from.is_float() && to.is_integer())
            }
        }
    }

    /// The conversion that Rust's `as` performs between two numeric types, or `None` if the bits stay as they are.
    pub fn for_cast(from: Type, from_signed: bool, to: Type, to_signed: bool) -> Option<Self> {
        Some(match (from.is_float(), to.is_float()) {
            _ if from == to => return None,
            (true, true) => Self::FloatToFloat,
            (true, false) if to_signed => Self::FloatToSigned,
            (true, false) => Self::FloatToUnsigned,
            (false, true) if from_signed => Self::SignedToFloat,
            (false, true) => Self::UnsignedToFloat,
            (false, false) if from.bits() > to.bits() => Self::Truncate,
            (false, false) if from_signed => Self::SignExtend,
            (false, false) => Self::ZeroExtend,
        })
    }
}
