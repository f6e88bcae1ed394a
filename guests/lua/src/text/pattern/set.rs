//! Sets of bytes, and the classes that patterns name.

use crate::text::is_space;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSet([u64; 4]);

/// The set of the bytes for which `$test` holds, computed at compile time.
macro_rules! class {
    ($byte:ident => $test:expr) => {
        const {
            let (mut set, mut $byte) = (ByteSet::EMPTY, 0u8);
            while $byte < 128 {
                if $test {
                    set.insert($byte);
                }
                $byte += 1;
            }
            set
        }
    };
}

impl ByteSet {
    pub const EMPTY: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);

    pub fn of(byte: u8) -> Self {
        let mut set = Self::EMPTY;
        set.insert(byte);
        set
    }

    /// What `%` followed by `letter` matches: a class of the C locale, its complement, or the byte itself.
    pub fn escaped(letter: u8) -> Self {
        let class = match letter.to_ascii_lowercase() {
            b'a' => class!(byte => byte.is_ascii_alphabetic()),
            b'c' => class!(byte => byte.is_ascii_control()),
            b'd' => class!(byte => byte.is_ascii_digit()),
            b'g' => class!(byte => byte.is_ascii_graphic()),
            b'l' => class!(byte => byte.is_ascii_lowercase()),
            b'p' => class!(byte => byte.is_ascii_punctuation()),
            b's' => class!(byte => is_space(byte)),
            b'u' => class!(byte => byte.is_ascii_uppercase()),
            b'w' => class!(byte => byte.is_ascii_alphanumeric()),
            b'x' => class!(byte => byte.is_ascii_hexdigit()),
            b'z' => Self::of(0),
            _ => return Self::of(letter),
        };
        if letter.is_ascii_uppercase() { class.complement() } else { class }
    }

    pub const fn insert(&mut self, byte: u8) {
        self.0[byte as usize / 64] |= 1 << (byte % 64);
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    pub fn complement(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub fn is_disjoint(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(left, right)| left & right == 0)
    }

    /// The set's byte, if it has exactly one.
    pub fn sole_member(self) -> Option<u8> {
        let word = self.0.iter().position(|&word| word != 0)?;
        let byte = (word as u32 * 64 + self.0[word].trailing_zeros()) as u8;
        (self == Self::of(byte)).then_some(byte)
    }
}

/// Finds the next byte of a set, as fast as the set allows.
#[derive(Clone, Copy)]
pub enum Scanner {
    Never,
    Byte(u8),
    Set(ByteSet),
}

impl Scanner {
    pub fn new(set: ByteSet) -> Self {
        if set == ByteSet::EMPTY {
            Self::Never
        } else {
            set.sole_member().map_or(Self::Set(set), Self::Byte)
        }
    }

    /// The first position at or after `from` that holds a byte of the set, or else the end of `text`.
    #[inline]
    pub fn find(&self, text: &[u8], from: usize) -> usize {
        let rest = &text[from..];
        let found = match self {
            Self::Never => None,
            Self::Byte(byte) => memchr::memchr(*byte, rest),
            Self::Set(set) => rest.iter().position(|&byte| set.contains(byte)),
        };
        from + found.unwrap_or(rest.len())
    }
}
