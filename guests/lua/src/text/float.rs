//! C's `%f`, `%e`, `%g` and `%a` for finite, non-negative floats, rounded exactly (ties to even).
//!
//! Everyday values are scaled in 128-bit integers; the rest go through the standard library's exact formatter.

use std::io::Write;

const POWERS_OF_TEN: [u128; 23] = {
    let mut powers = [1; 23];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

const FRACTION_BITS: u32 = 52;

/// `(mantissa, exponent)` such that `value = mantissa * 2^exponent`.
fn decompose(value: f64) -> (u64, i32) {
    let bits = value.to_bits();
    let fraction = bits & ((1 << FRACTION_BITS) - 1);
    match (bits >> FRACTION_BITS) as i32 {
        0 => (fraction, -1074),
        biased => (fraction | (1 << FRACTION_BITS), biased - 1075),
    }
}

/// `value / 2^shift`, rounded to nearest with ties to even. `shift` is below 128.
pub(super) fn shift_rounding(value: u128, shift: u32) -> u128 {
    if shift == 0 {
        return value;
    }
    let (quotient, remainder, half) =
        (value >> shift, value & ((1 << shift) - 1), 1 << (shift - 1));
    quotient + u128::from(remainder > half || (remainder == half && quotient & 1 == 1))
}

/// `value * 10^decimals` rounded to an integer, if that is cheap to compute.
fn scale(value: f64, decimals: usize) -> Option<u64> {
    let (mantissa, exponent) = decompose(value);
    let product = u128::from(mantissa) * POWERS_OF_TEN.get(decimals)?;
    let shift = u32::try_from(-exponent).ok().filter(|&shift| shift < 128)?;
    shift_rounding(product, shift).try_into().ok()
}

/// Appends the first `count` significant digits of `value` and returns the decimal exponent of the first.
fn write_digits(value: f64, count: usize, out: &mut Vec<u8>) -> i32 {
    // The estimate is the exponent or one below it. It is also too low when rounding carries into a new digit.
    let estimate = ((decompose(value).1 + FRACTION_BITS as i32) * 78_913) >> 18;
    for exponent in estimate..estimate + 2 {
        let Some(scaled) =
            usize::try_from(count as i32 - 1 - exponent).ok().and_then(|k| scale(value, k))
        else {
            break;
        };
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(scaled).as_bytes();
        if digits.len() == count {
            out.extend_from_slice(digits);
            return exponent;
        }
    }
    let start = out.len();
    write!(out, "{value:.*e}", count - 1).expect("writing to a vector succeeds");
    let marker =
        out.iter().rposition(|&byte| byte == b'e').expect("exponent notation has an exponent");
    let exponent = str::from_utf8(&out[marker + 1..]).ok().and_then(|text| text.parse().ok());
    out.truncate(marker);
    if count > 1 {
        out.remove(start + 1);
    }
    exponent.expect("the exponent is an integer")
}

fn write_exponent(marker: u8, exponent: i32, minimum_digits: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&[marker, if exponent < 0 { b'-' } else { b'+' }]);
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(exponent.unsigned_abs());
    out.resize(out.len() + minimum_digits.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

/// Puts a point after the first `whole` of the digits at `start..`, unless it would come last and is not `forced`.
fn insert_point(out: &mut Vec<u8>, start: usize, whole: usize, forced: bool) {
    if start + whole < out.len() || forced {
        out.insert(start + whole, b'.');
    }
}

/// `%.{precision}f`. `alternate` is C's `#` flag.
pub(super) fn write_fixed(value: f64, precision: usize, alternate: bool, out: &mut Vec<u8>) {
    if let Some(scaled) = scale(value, precision) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(scaled).as_bytes();
        let start = out.len();
        out.resize(start + (precision + 1).saturating_sub(digits.len()), b'0');
        out.extend_from_slice(digits);
        insert_point(out, start, out.len() - start - precision, alternate);
    } else {
        write!(out, "{value:.precision$}").expect("writing to a vector succeeds");
        if alternate && precision == 0 {
            out.push(b'.');
        }
    }
}

/// `%.{precision}e`
pub(super) fn write_scientific(value: f64, precision: usize, alternate: bool, out: &mut Vec<u8>) {
    let start = out.len();
    let exponent = write_digits(value, precision + 1, out);
    insert_point(out, start, 1, alternate);
    write_exponent(b'e', exponent, 2, out);
}

/// `%.{precision}g`
pub(super) fn write_general(value: f64, precision: usize, alternate: bool, out: &mut Vec<u8>) {
    let (start, count) = (out.len(), precision.max(1));
    let exponent = write_digits(value, count, out);
    let scientific = exponent < -4 || exponent >= count as i32;
    let whole = if scientific { 1 } else { exponent.max(0) as usize + 1 };
    if !scientific && exponent < 0 {
        out.splice(start..start, std::iter::repeat_n(b'0', exponent.unsigned_abs() as usize));
    }
    while !alternate && out.len() > start + whole && out.last() == Some(&b'0') {
        out.pop();
    }
    insert_point(out, start, whole, alternate);
    if scientific {
        write_exponent(b'e', exponent, 2, out);
    }
}

/// `%a` without its `0x`. Without a precision, it writes as many digits as the exact value needs.
pub(super) fn write_hexadecimal(
    value: f64,
    precision: Option<usize>,
    alternate: bool,
    out: &mut Vec<u8>,
) {
    const FRACTION_DIGITS: usize = FRACTION_BITS as usize / 4;
    let (mantissa, exponent) = decompose(value);
    let precision =
        precision.unwrap_or(FRACTION_DIGITS.saturating_sub(mantissa.trailing_zeros() as usize / 4));
    let kept = precision.min(FRACTION_DIGITS);
    let rounded = shift_rounding(mantissa.into(), 4 * (FRACTION_DIGITS - kept) as u32);
    let start = out.len();
    write!(out, "{rounded:0width$x}", width = kept + 1).expect("writing to a vector succeeds");
    out.resize(start + 1 + precision, b'0');
    insert_point(out, start, 1, alternate);
    write_exponent(b'p', if mantissa == 0 { 0 } else { exponent + FRACTION_BITS as i32 }, 1, out);
}
