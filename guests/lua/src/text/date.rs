//! Calendar dates, through the C library, which knows the system's time zone.

use std::mem::MaybeUninit;

/// A date and time in the fields of C's `struct tm`.
pub struct Date(pub libc::tm);

impl Default for Date {
    fn default() -> Self {
        // SAFETY: `tm` holds integers and a nullable pointer, for all of which zero is valid.
        Self(unsafe { MaybeUninit::zeroed().assume_init() })
    }
}

impl Date {
    /// The date at `time` seconds after the epoch, unless its year is too large.
    pub fn at(time: i64, is_utc: bool) -> Option<Self> {
        let mut date = Self::default();
        let convert = if is_utc { libc::gmtime_r } else { libc::localtime_r };
        // SAFETY: both pointers come from references that outlive the call.
        (!unsafe { convert(&time, &mut date.0) }.is_null()).then_some(date)
    }

    /// Brings every field into its range, and returns the local date's time if it can be represented.
    pub fn normalize(&mut self) -> Option<i64> {
        // SAFETY: the pointer comes from a reference, and `mktime` reads only integer fields.
        Some(unsafe { libc::mktime(&mut self.0) }).filter(|&time| time != -1)
    }
}

/// Appends `format` with the conversions of C99's `strftime` applied to the date at `time`.
pub fn format<'a>(
    mut format: &'a [u8],
    time: i64,
    is_utc: bool,
    out: &mut Vec<u8>,
) -> Result<(), DateError<'a>> {
    let date = Date::at(time, is_utc).ok_or(DateError::Unrepresentable)?;
    while let Some(escape) = memchr::memchr(b'%', format) {
        out.extend_from_slice(&format[..escape]);
        let (conversion, length) = match format[escape + 1..] {
            [b'E', letter, ..] if b"cCxXyY".contains(&letter) => ([b'%', b'E', letter, 0], 3),
            [b'O', letter, ..] if b"deHImMSuUVwWy".contains(&letter) => {
                ([b'%', b'O', letter, 0], 3)
            }
            [letter, ..] if b"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%".contains(&letter) => {
                ([b'%', letter, 0, 0], 2)
            }
            _ => return Err(DateError::InvalidConversion(&format[escape..])),
        };
        let mut text = [0u8; 250];
        // SAFETY: the buffer has the stated size, the conversion ends with a zero, and the C library made the date.
        let written = unsafe {
            libc::strftime(
                text.as_mut_ptr().cast(),
                text.len(),
                conversion.as_ptr().cast(),
                &date.0,
            )
        };
        out.extend_from_slice(&text[..written]);
        format = &format[escape + length..];
    }
    out.extend_from_slice(format);
    Ok(())
}

#[derive(Debug, PartialEq, Eq)]
pub enum DateError<'a> {
    Unrepresentable,
    /// With the rest of the format.
    InvalidConversion(&'a [u8]),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_are_checked_and_applied() {
        let mut out = Vec::new();
        assert_eq!(format(b"%F\0%Oy %%%j", 951_782_400, true, &mut out), Ok(()));
        assert_eq!(out, b"2000-02-29\x0000 %060");
        assert_eq!(format(b"%Ea", 0, true, &mut out), Err(DateError::InvalidConversion(b"%Ea")));
        assert_eq!(format(b"%Y", 1 << 60, true, &mut out), Err(DateError::Unrepresentable));
    }
}
