//! The types of SSA values.

use crate::operators::named_enum;

named_enum! {
    /// A scalar is held in a `u64` *word*: its bits, zero-extended.
    pub enum Type {
        /// Also the type of booleans, which are 0 or 1.
        I8 = "i8",
        I16 = "i16",
        I32 = "i32",
        /// Also the type of pointers that the collector does not trace.
        I64 = "i64",
        F32 = "f32",
        F64 = "f64",
        /// A heap reference or null. Its address may change at a safepoint.
        Ref = "ref",
        /// A tag below 256 and a 64-bit payload, in that order in memory, a word each.
        /// The tag is odd exactly when the payload is a heap reference.
        Tagged = "tagged",
        /// Can be loaded, stored, selected and passed between blocks.
        I128 = "i128",
        /// A 128-bit vector. Can be loaded, stored, selected and passed between blocks.
        V128 = "v128",
    }
}

/// Whether the payload that goes with `tag` is a heap reference.
pub const fn tag_is_reference(tag: u8) -> bool {
    tag & 1 == 1
}

impl Type {
    pub const BOOL: Type = Type::I8;

    /// The size in memory.
    pub const fn bytes(self) -> u32 {
        match self {
            Type::I8 => 1,
            Type::I16 => 2,
            Type::I32 | Type::F32 => 4,
            Type::I64 | Type::F64 | Type::Ref => 8,
            Type::Tagged | Type::I128 | Type::V128 => 16,
        }
    }

    pub const fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// How many words the type takes in a shim's buffer.
    pub const fn words(self) -> usize {
        if self.is_scalar() { 1 } else { 2 }
    }

    /// The integer type of the given size, up to 8 bytes.
    pub const fn integer(bytes: usize) -> Option<Type> {
        match bytes {
            1 => Some(Type::I8),
            2 => Some(Type::I16),
            4 => Some(Type::I32),
            8 => Some(Type::I64),
            _ => None,
        }
    }

    /// Whether integer arithmetic applies.
    pub const fn is_integer(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// Whether a value fits one word.
    pub const fn is_scalar(self) -> bool {
        self.bytes() <= 8
    }

    /// Whether the collector must know about values of this type.
    pub const fn is_traced(self) -> bool {
        matches!(self, Type::Ref | Type::Tagged)
    }

    /// The bits of a word that a scalar uses.
    pub const fn mask(self) -> u64 {
        if self.bits() >= 64 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    /// The canonical form of `word`.
    pub const fn truncate(self, word: u64) -> u64 {
        word & self.mask()
    }

    /// Reads a scalar's word as a signed number.
    pub const fn sign_extend(self, word: u64) -> i64 {
        let unused = 64u32.saturating_sub(self.bits());
        (word << unused) as i64 >> unused
    }

    pub const fn signed_max(self) -> i64 {
        (self.mask() >> 1) as i64
    }

    pub const fn signed_min(self) -> i64 {
        !self.signed_max()
    }
}
