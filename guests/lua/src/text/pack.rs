//! The formats of `string.pack`, `string.unpack` and `string.packsize`.

/// The largest size that a format may state or add up to.
pub const MAX_SIZE: usize = i32::MAX as usize;
const MAX_INTEGER_SIZE: usize = 16;
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    /// A string of exactly `size` bytes.
    Fixed,
    /// A string after its length, which takes `size` bytes.
    Counted,
    ZeroTerminated,
    /// `size` zero bytes, and no value.
    Padding,
}

/// One option of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub kind: Kind,
    pub size: usize,
    /// How many bytes come before the field, to align it.
    pub padding: usize,
    is_little_endian: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FormatError {
    /// Reported as it is.
    Message(String),
    /// Reported as a fault of the format argument.
    Argument(&'static str),
}

/// A position in a format, with the settings made so far.
pub struct Format<'a> {
    rest: &'a [u8],
    is_little_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let rest = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        Self { rest, is_little_endian: cfg!(target_endian = "little"), max_alignment: 1 }
    }

    /// The next field, given that `offset` bytes of data precede it.
    pub fn next_field(&mut self, offset: usize) -> Result<Option<Field>, FormatError> {
        let Some(&letter) = self.rest.first() else { return Ok(None) };
        let (kind, size) = self.option()?;
        let alignment = match kind {
            Kind::Padding if letter == b'X' => {
                match (!self.rest.is_empty()).then(|| self.option()).transpose()? {
                    Some((kind, size @ 1..)) if kind != Kind::Fixed => size,
                    _ => return Err(FormatError::Argument("invalid next option for option 'X'")),
                }
            }
            Kind::Fixed => 1,
            _ => size,
        };
        let alignment = alignment.clamp(1, self.max_alignment);
        if !alignment.is_power_of_two() {
            return Err(FormatError::Argument("format asks for alignment not power of 2"));
        }
        let padding = offset.wrapping_neg() & (alignment - 1);
        Ok(Some(Field { kind, size, padding, is_little_endian: self.is_little_endian }))
    }

    /// Consumes an option. Those that only change settings are padding of no size.
    fn option(&mut self) -> Result<(Kind, usize), FormatError> {
        let letter = self.rest[0];
        self.rest = &self.rest[1..];
        let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        Ok(match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'i' | b'I' => (integer, self.integer_size(4)?),
            b'l' | b'L' | b'j' | b'J' | b'T' => (integer, 8),
            b'f' => (Kind::Float, 4),
            b'd' | b'n' => (Kind::Float, 8),
            b's' => (Kind::Counted, self.integer_size(8)?),
            b'z' => (Kind::ZeroTerminated, 0),
            b'x' => (Kind::Padding, 1),
            b'c' => match self.size() {
                Some(size) => (Kind::Fixed, size),
                None => {
                    return Err(FormatError::Message("missing size for format option 'c'".into()));
                }
            },
            _ => {
                match letter {
                    b' ' | b'X' => {}
                    b'<' | b'>' => self.is_little_endian = letter == b'<',
                    b'=' => self.is_little_endian = cfg!(target_endian = "little"),
                    b'!' => self.max_alignment = self.integer_size(NATIVE_ALIGNMENT)?,
                    _ => {
                        return Err(FormatError::Message(format!(
                            "invalid format option '{}'",
                            char::from(letter)
                        )));
                    }
                }
                (Kind::Padding, 0)
            }
        })
    }

    /// Consumes digits for as long as another one is sure to fit.
    fn size(&mut self) -> Option<usize> {
        let mut size = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest
            && size <= Some((MAX_SIZE - 9) / 10)
        {
            size = Some(size.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.rest = rest;
        }
        size
    }

    fn integer_size(&mut self, default: usize) -> Result<usize, FormatError> {
        match self.size().unwrap_or(default) {
            size @ 1..=MAX_INTEGER_SIZE => Ok(size),
            size => Err(FormatError::Message(format!(
                "integral size ({size}) out of limits [1,{MAX_INTEGER_SIZE}]"
            ))),
        }
    }
}

impl Field {
    /// Appends an integer or a length, unless it does not fit.
    #[must_use]
    pub fn write_integer(&self, value: i64, out: &mut Vec<u8>) -> bool {
        let wide = self.widen(value);
        let fits = self.truncate(wide) == wide;
        if fits {
            self.write_bits(wide, out);
        }
        fits
    }

    /// Reads an integer or a length from the start of `data`, unless it needs more than 64 bits.
    pub fn read_integer(&self, data: &[u8]) -> Option<i64> {
        let wide = self.truncate(self.read_bits(data));
        (self.widen(wide as i64) == wide).then_some(wide as i64)
    }

    pub fn write_float(&self, value: f64, out: &mut Vec<u8>) {
        self.write_bits(
            if self.size == 4 { (value as f32).to_bits().into() } else { value.to_bits().into() },
            out,
        );
    }

    pub fn read_float(&self, data: &[u8]) -> f64 {
        let bits = self.read_bits(data);
        if self.size == 4 {
            f32::from_bits(bits as u32).into()
        } else {
            f64::from_bits(bits as u64)
        }
    }

    fn widen(&self, value: i64) -> u128 {
        if self.kind == Kind::Signed { value as u128 } else { (value as u64).into() }
    }

    /// Keeps the field's bits and extends them again.
    fn truncate(&self, bits: u128) -> u128 {
        let spare = 8 * (MAX_INTEGER_SIZE - self.size);
        if self.kind == Kind::Signed {
            ((bits << spare) as i128 >> spare) as u128
        } else {
            bits << spare >> spare
        }
    }

    fn write_bits(&self, bits: u128, out: &mut Vec<u8>) {
        if self.is_little_endian {
            out.extend_from_slice(&bits.to_le_bytes()[..self.size]);
        } else {
            out.extend_from_slice(&bits.to_be_bytes()[MAX_INTEGER_SIZE - self.size..]);
        }
    }

    fn read_bits(&self, data: &[u8]) -> u128 {
        let (bytes, append) =
            (data[..self.size].iter(), |bits: u128, &byte| (bits << 8) | u128::from(byte));
        if self.is_little_endian { bytes.rfold(0, append) } else { bytes.fold(0, append) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last field of a format, as if one byte came before it.
    fn field(text: &str) -> Field {
        let mut format = Format::new(text.as_bytes());
        std::iter::from_fn(|| format.next_field(1).unwrap()).last().unwrap()
    }

    #[test]
    fn integers_round_trip_if_they_fit() {
        let mut out = Vec::new();
        assert!(field(">i3").write_integer(-2, &mut out));
        assert_eq!(out, [0xFF, 0xFF, 0xFE]);
        assert_eq!(field(">i3").read_integer(&out), Some(-2));
        assert_eq!(field("<I3").read_integer(&out), Some(0xFEFFFF));
        assert!(
            !field("b").write_integer(128, &mut out) && !field("I7").write_integer(-1, &mut out)
        );
        assert_eq!(field("i9").read_integer(&[0xFF; 9]), Some(-1));
        assert_eq!(field("I9").read_integer(&[0xFF; 9]), None);
    }

    #[test]
    fn alignment_is_capped() {
        assert_eq!(
            ["d", "!4d", "!d", "!c8", "!Xh"].map(|text| field(text).padding),
            [0, 3, 7, 0, 1]
        );
    }
}
