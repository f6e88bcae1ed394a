//! The directives of `string.format`.

use std::io::Write;

use super::{float, number};

/// A parsed `%` directive.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Directive {
    /// The final letter.
    pub conversion: u8,
    left_aligned: bool,
    zero_padded: bool,
    alternate: bool,
    /// What stands before a number that is not negative.
    positive_sign: &'static [u8],
    width: usize,
    precision: Option<usize>,
    /// Whether anything stands between the `%` and the letter.
    pub has_modifiers: bool,
}

impl Directive {
    /// Parses the directive at the start of `text`, which follows a `%`, and removes it from `text`.
    #[inline]
    pub fn parse(text: &mut &[u8]) -> Result<Self, String> {
        let length = text
            .iter()
            .take_while(|byte| matches!(byte, b'-' | b'+' | b' ' | b'#' | b'.' | b'0'..=b'9'))
            .count();
        if length > 20 {
            return Err("invalid format (too long)".into());
        }
        let (mut modifiers, conversion) = (&text[..length], text.get(length).copied().unwrap_or(0));
        let spelling = || String::from_utf8_lossy(&text[..length + usize::from(conversion != 0)]);
        let (flags, takes_precision): (&[u8], bool) = match conversion {
            b'd' | b'i' => (b"-+0 ", true),
            b'u' => (b"-0", true),
            b'o' | b'x' | b'X' => (b"-#0", true),
            b'a' | b'A' | b'e' | b'E' | b'f' | b'g' | b'G' => (b"-+#0 ", true),
            b's' => (b"-", true),
            b'c' | b'p' => (b"-", false),
            b'q' if length == 0 => (b"", false),
            b'q' => return Err("specifier '%q' cannot have modifiers".into()),
            _ => return Err(format!("invalid conversion '%{}' to 'format'", spelling())),
        };
        let mut directive = Self { conversion, has_modifiers: length > 0, ..Self::default() };
        while let [flag, rest @ ..] = modifiers
            && flags.contains(flag)
        {
            match flag {
                b'-' => directive.left_aligned = true,
                b'0' => directive.zero_padded = true,
                b'#' => directive.alternate = true,
                b' ' if !directive.positive_sign.is_empty() => {}
                _ => directive.positive_sign = if *flag == b'+' { b"+" } else { b" " },
            }
            modifiers = rest;
        }
        if !modifiers.starts_with(b"0") {
            directive.width = take_two_digits(&mut modifiers);
            if let ([b'.', rest @ ..], true) = (modifiers, takes_precision) {
                modifiers = rest;
                directive.precision = Some(take_two_digits(&mut modifiers));
            }
        }
        if !modifiers.is_empty() {
            return Err(format!("invalid conversion specification: '%{}'", spelling()));
        }
        *text = &text[length + 1..];
        Ok(directive)
    }

    /// Formats for `c`, `d`, `i`, `u`, `o`, `x` and `X`.
    pub fn write_integer(&self, value: i64, out: &mut Vec<u8>) {
        let is_signed = matches!(self.conversion, b'd' | b'i');
        if self.conversion == b'c' {
            return self.write_text(&[value as u8], out);
        } else if is_signed && !self.has_modifiers {
            return number::format_integer(value, out);
        }
        let start = out.len();
        let magnitude = if is_signed { value.unsigned_abs() } else { value as u64 };
        match self.conversion {
            b'x' | b'X' if self.alternate && value != 0 => {
                out.extend_from_slice(&[b'0', self.conversion])
            }
            _ if is_signed && value < 0 => out.push(b'-'),
            _ => out.extend_from_slice(self.positive_sign),
        }
        let body = out.len();
        match self.conversion {
            _ if value == 0 => {}
            b'o' => write_power_of_two_digits(magnitude, 3, b"01234567", out),
            b'x' => write_power_of_two_digits(magnitude, 4, b"0123456789abcdef", out),
            b'X' => write_power_of_two_digits(magnitude, 4, b"0123456789ABCDEF", out),
            _ => out.extend_from_slice(itoa::Buffer::new().format(magnitude).as_bytes()),
        }
        let zeros = self.precision.unwrap_or(1).saturating_sub(out.len() - body);
        insert_run(
            out,
            body,
            b'0',
            zeros.max(usize::from(self.alternate && self.conversion == b'o')),
        );
        self.pad(start, Some(body).filter(|_| self.precision.is_none()), out);
    }

    /// Formats for `a`, `A`, `e`, `E`, `f`, `g` and `G`.
    pub fn write_float(&self, value: f64, out: &mut Vec<u8>) {
        let (start, magnitude, precision) = (out.len(), value.abs(), self.precision.unwrap_or(6));
        out.extend_from_slice(if value.is_sign_negative() { b"-" } else { self.positive_sign });
        let mut body = out.len();
        match self.conversion.to_ascii_lowercase() {
            _ if !value.is_finite() => {
                out.extend_from_slice(if value.is_nan() { b"nan" } else { b"inf" })
            }
            b'f' => float::write_fixed(magnitude, precision, self.alternate, out),
            b'e' => float::write_scientific(magnitude, precision, self.alternate, out),
            b'g' => float::write_general(magnitude, precision, self.alternate, out),
            _ => {
                out.extend_from_slice(b"0x");
                body += 2;
                float::write_hexadecimal(magnitude, self.precision, self.alternate, out);
            }
        }
        if self.conversion.is_ascii_uppercase() {
            out[start..].make_ascii_uppercase();
        }
        self.pad(start, value.is_finite().then_some(body), out);
    }

    /// Formats for `s` and `p`.
    pub fn write_text(&self, text: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(text);
        self.fit_text(start, out);
    }

    /// Cuts and pads the text that is already at `start..`.
    pub fn fit_text(&self, start: usize, out: &mut Vec<u8>) {
        if let Some(precision) = self.precision {
            out.truncate(start + precision);
        }
        self.pad(start, None, out);
    }

    /// Widens the field at `start..`. `zeros_at` is where zeros go, if they may be used.
    fn pad(&self, start: usize, zeros_at: Option<usize>, out: &mut Vec<u8>) {
        let missing = self.width.saturating_sub(out.len() - start);
        match zeros_at {
            _ if self.left_aligned => out.resize(out.len() + missing, b' '),
            Some(position) if self.zero_padded => insert_run(out, position, b'0', missing),
            _ => insert_run(out, start, b' ', missing),
        }
    }
}

fn take_two_digits(text: &mut &[u8]) -> usize {
    let (digits, rest) =
        text.split_at(text.iter().take(2).take_while(|byte| byte.is_ascii_digit()).count());
    *text = rest;
    digits.iter().fold(0, |value, digit| value * 10 + usize::from(digit - b'0'))
}

fn write_power_of_two_digits(value: u64, bits: u32, digits: &[u8], out: &mut Vec<u8>) {
    let count = (u64::BITS - value.leading_zeros()).div_ceil(bits);
    out.extend(
        (0..count)
            .rev()
            .map(|index| digits[(value >> (index * bits)) as usize & (digits.len() - 1)]),
    );
}

fn insert_run(out: &mut Vec<u8>, position: usize, byte: u8, count: usize) {
    if count > 0 {
        let end = out.len();
        out.resize(end + count, byte);
        out.copy_within(position..end, position + count);
        out[position..position + count].fill(byte);
    }
}

/// `%q` of a string.
pub fn quote_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(special) =
        text.iter().position(|&byte| matches!(byte, b'"' | b'\\') || byte.is_ascii_control())
    {
        out.extend_from_slice(&text[..special]);
        out.push(b'\\');
        match text[special..] {
            [byte @ (b'"' | b'\\' | b'\n'), ..] => out.push(byte),
            [byte, b'0'..=b'9', ..] => {
                write!(out, "{byte:03}").expect("writing to a vector succeeds")
            }
            _ => number::format_integer(text[special].into(), out),
        }
        text = &text[special + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

/// `%q` of an integer.
pub fn quote_integer(value: i64, out: &mut Vec<u8>) {
    // Its decimal numeral would be read as a float.
    if value == i64::MIN {
        out.extend_from_slice(b"0x8000000000000000")
    } else {
        number::format_integer(value, out)
    }
}

/// `%q` of a float.
pub fn quote_float(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"1e9999"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-1e9999"),
        _ if value.is_nan() => out.extend_from_slice(b"(0/0)"),
        _ => Directive { conversion: b'a', ..Directive::default() }.write_float(value, out),
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use super::*;
    use crate::text::random::Random;

    /// Formats random numbers with random directives, here and with the C library.
    #[test]
    #[cfg(target_env = "gnu")]
    fn numbers_format_as_in_c() {
        let mut random = Random::new(1, 2);
        let mut pick = |count: usize| random.up_to(count as u64 - 1) as usize;
        let mut bits = Random::new(3, 4);
        for _ in 0..60_000 {
            let flags = ["", "", "-", "+", " ", "#", "0", "+0", "#0", "- "][pick(10)];
            let sizes = ["", ".0", ".1", "8", "12.3", ".14", "25.17", ".40"][pick(8)];
            let letter = char::from(b"diuoxXaAeEfgG"[pick(13)]);
            let Ok(directive) = Directive::parse(&mut format!("{flags}{sizes}{letter}").as_bytes())
            else {
                continue;
            };
            let integer = bits.next_bits() as i64 >> pick(64);
            let float =
                [f64::from_bits(bits.next_bits()), integer as f64 / 1e3, integer as f64 / 64.0]
                    [pick(3)];
            let is_integer = "diuoxX".contains(letter);
            let format = CString::new(format!(
                "%{flags}{sizes}{}{letter}",
                if is_integer { "ll" } else { "" }
            ))
            .unwrap();
            let (mut ours, mut theirs) = (Vec::new(), [0u8; 400]);
            let length = if is_integer {
                directive.write_integer(integer, &mut ours);
                // SAFETY: the buffer has the stated size, and the format takes one `long long`.
                unsafe {
                    libc::snprintf(
                        theirs.as_mut_ptr().cast(),
                        theirs.len(),
                        format.as_ptr(),
                        integer,
                    )
                }
            } else {
                directive.write_float(float, &mut ours);
                // SAFETY: the buffer has the stated size, and the format takes one `double`.
                unsafe {
                    libc::snprintf(theirs.as_mut_ptr().cast(), theirs.len(), format.as_ptr(), float)
                }
            };
            // When rounding makes `%#g` switch to an exponent, the GNU library drops zeros that the standard keeps.
            if flags.contains('#')
                && "gG".contains(letter)
                && theirs.windows(3).any(|part| part.eq_ignore_ascii_case(b"1.e"))
            {
                continue;
            }
            assert_eq!(
                str::from_utf8(&ours),
                str::from_utf8(&theirs[..length as usize]),
                "{format:?} {float:e}"
            );
        }
    }

    #[test]
    fn quoting_keeps_escapes_apart_from_digits() {
        let mut out = Vec::new();
        quote_string(b"\x001\0\r\"\n\xff", &mut out);
        assert_eq!(out, b"\"\\0001\\0\\13\\\"\\\n\xff\"");
    }
}
