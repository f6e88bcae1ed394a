//! Conversions between numbers and their text.

use super::{float, trim};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// Converts a whole string as `tonumber` does: a numeral with an optional sign, between optional spaces.
pub fn parse(text: &[u8]) -> Option<Number> {
    let (negative, digits) = split_sign(trim(text));
    let magnitude = match digits {
        [b'0', b'x' | b'X', rest @ ..] => match parse_digits(rest, 16) {
            Some(integer) => Number::Integer(integer),
            None => Number::Float(parse_hexadecimal_float(rest)?),
        },
        [b'0'..=b'9' | b'.', ..] => match parse_decimal_integer(digits) {
            Some(integer) if integer <= i64::MAX as u64 + u64::from(negative) => {
                Number::Integer(integer as i64)
            }
            // After a digit or a point, Rust's grammar is Lua's.
            _ => Number::Float(str::from_utf8(digits).ok()?.parse().ok()?),
        },
        _ => return None,
    };
    Some(match magnitude {
        Number::Integer(integer) if negative => Number::Integer(integer.wrapping_neg()),
        Number::Float(float) if negative => Number::Float(-float),
        number => number,
    })
}

/// Converts a whole string as `tonumber(text, base)` does, wrapping on overflow. `base` is in `2..=36`.
pub fn parse_in_base(text: &[u8], base: u32) -> Option<i64> {
    let (negative, digits) = split_sign(trim(text));
    parse_digits(digits, base).map(|value| if negative { value.wrapping_neg() } else { value })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn parse_digits(digits: &[u8], base: u32) -> Option<i64> {
    digits.first()?;
    digits.iter().try_fold(0i64, |value, &byte| {
        Some(value.wrapping_mul(base.into()).wrapping_add(char::from(byte).to_digit(base)?.into()))
    })
}

fn parse_decimal_integer(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |value, &byte| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}

fn parse_hexadecimal_float(text: &[u8]) -> Option<f64> {
    let marker = text.iter().position(|byte| matches!(byte, b'p' | b'P'));
    let mut exponent = marker.map_or(Some(0), |marker| parse_exponent(&text[marker + 1..]))?;
    let (mut mantissa, mut seen_point, mut seen_digit) = (0u64, false, false);
    for &byte in &text[..marker.unwrap_or(text.len())] {
        if byte == b'.' && !seen_point {
            seen_point = true;
            continue;
        }
        let digit = u64::from(char::from(byte).to_digit(16)?);
        seen_digit = true;
        if mantissa >> 60 == 0 {
            mantissa = (mantissa << 4) | digit;
        } else {
            // Digits beyond the precision only break ties.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        exponent -= if seen_point { 4 } else { 0 };
    }
    seen_digit.then(|| compose_float(mantissa, exponent))
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    digits.first()?;
    let magnitude = digits.iter().try_fold(0i64, |value, &byte| {
        Some((value * 10 + i64::from(char::from(byte).to_digit(10)?)).min(1 << 50))
    })?;
    Some(if negative { -magnitude } else { magnitude })
}

/// The float nearest to `mantissa * 2^exponent`.
fn compose_float(mantissa: u64, exponent: i64) -> f64 {
    let top = exponent + 63 - i64::from(mantissa.leading_zeros());
    if mantissa == 0 || top < -1075 {
        return 0.0;
    }
    if top > 1023 {
        return f64::INFINITY;
    }
    let unit = (top - 52).max(-1074);
    let rounded =
        float::shift_rounding(u128::from(mantissa) << 53, (unit - exponent + 53) as u32) as u64;
    // The leading bit, and any carry from rounding, add themselves to the exponent field.
    f64::from_bits((((unit + 1074) as u64) << 52) + rounded)
}

/// Appends an integer as `tostring` shows it.
pub fn format_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends a float as `tostring` shows it: `%.14g`, with `.0` added to what would look like an integer.
pub fn format_float(value: f64, out: &mut Vec<u8>) {
    let start = out.len();
    format_float_plainly(value, out);
    if out[start..].iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) {
        out.extend_from_slice(b".0");
    }
}

/// Appends a float as `%.14g` shows it.
pub fn format_float_plainly(value: f64, out: &mut Vec<u8>) {
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let magnitude = value.abs();
    if magnitude < 1e14 && magnitude as i64 as f64 == magnitude {
        format_integer(magnitude as i64, out);
    } else if magnitude.is_finite() {
        float::write_general(magnitude, 14, false, out);
    } else {
        out.extend_from_slice(if magnitude.is_nan() { b"nan" } else { b"inf" });
    }
}

#[cfg(test)]
mod tests {
    use super::Number::{Float, Integer};
    use super::*;

    #[test]
    fn numerals_parse() {
        for (text, number) in [
            (" 12\t\x0b", Integer(12)),
            ("-9223372036854775808", Integer(i64::MIN)),
            ("9223372036854775808", Float(9223372036854775808.0)),
            ("0xffffffffffffffffff", Integer(-1)),
            ("+.5e1", Float(5.0)),
            ("3.", Float(3.0)),
            ("-0x.8p1", Float(-1.0)),
            ("0x1p-1074", Float(f64::from_bits(1))),
            ("0x1p-1075", Float(0.0)),
            ("0x1.00000000000008000000001", Float(1.0 + f64::EPSILON)),
            ("0x1.00000000000008", Float(1.0)),
            ("0x1.fffffffffffff8p1023", Float(f64::INFINITY)),
        ] {
            assert_eq!(parse(text.as_bytes()), Some(number), "{text}");
        }
    }

    #[test]
    fn other_text_does_not_parse() {
        for text in [
            "", " ", ".", "-", "0x", "0x.", "1e", "0x1p", "inf", "nan", "1 2", "- 1", "--1", "1\0",
            "1f",
        ] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn floats_show_fourteen_digits() {
        for (value, text) in [
            (-0.0, "-0.0"),
            (100.0, "100.0"),
            (0.1, "0.1"),
            (1e14, "1e+14"),
            (99999999999999.9, "1e+14"),
            (0.999999999999999, "1.0"),
            (0.0001, "0.0001"),
            (0.00001234, "1.234e-05"),
            (std::f64::consts::PI, "3.1415926535898"),
            (f64::MAX, "1.7976931348623e+308"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            let mut out = Vec::new();
            format_float(value, &mut out);
            assert_eq!(str::from_utf8(&out), Ok(text));
        }
    }
}
