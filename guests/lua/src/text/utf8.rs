//! Lua's UTF-8, which extends to six bytes and 31 bits.

/// The largest code that can be encoded.
pub const MAX_CODE: u32 = 0x7FFF_FFFF;

/// The smallest code that needs each number of continuation bytes.
const SMALLEST: [u32; 6] = [0, 0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000];

pub fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// Appends the encoding of `code`, which is at most [`MAX_CODE`].
pub fn encode(code: u32, out: &mut Vec<u8>) {
    if code < 0x80 {
        return out.push(code as u8);
    }
    let continuations = SMALLEST.partition_point(|&smallest| smallest <= code) - 1;
    out.push(!(0x7F >> continuations) | (code >> (6 * continuations)) as u8);
    out.extend((0..continuations).rev().map(|index| 0x80 | ((code >> (6 * index)) & 0x3F) as u8));
}

/// The code at the start of `text` and its length in bytes. Overlong forms are always invalid; if `strict`, so are
/// surrogates and codes beyond Unicode.
#[inline]
pub fn decode(text: &[u8], strict: bool) -> Option<(u32, usize)> {
    let first = *text.first()?;
    let length = match first.leading_ones() as usize {
        0 => return Some((first.into(), 1)),
        length @ 2..=6 => length,
        _ => return None,
    };
    let mut code = u32::from(first & (0x7F >> length));
    for &byte in text.get(1..length)? {
        if !is_continuation(byte) {
            return None;
        }
        code = (code << 6) | u32::from(byte & 0x3F);
    }
    (code >= SMALLEST[length - 1] && (!strict || char::from_u32(code).is_some()))
        .then_some((code, length))
}

/// Counts the characters that start in `start..end`, or gives the offset of the first invalid one.
pub fn count(text: &[u8], start: usize, end: usize, strict: bool) -> Result<usize, usize> {
    let (mut offset, mut count) = (start, 0);
    while offset < end {
        if offset + 8 <= end && text[offset..offset + 8].is_ascii() {
            offset += 8;
            count += 8;
        } else {
            offset += decode(&text[offset..], strict).ok_or(offset)?.1;
            count += 1;
        }
    }
    Ok(count)
}

/// The offset of the `n`th character counted from the one at `from`, as `utf8.offset` defines it.
pub fn offset(text: &[u8], n: i64, from: usize) -> Option<usize> {
    let is_boundary = |offset: &usize| {
        *offset == 0 || text.get(*offset).is_none_or(|&byte| !is_continuation(byte))
    };
    let skipped = n.unsigned_abs().saturating_sub(1) as usize;
    match n {
        0 => (0..=from).rfind(is_boundary),
        1.. => (from..=text.len()).filter(is_boundary).nth(skipped),
        _ => (0..from).rev().filter(is_boundary).nth(skipped),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_round_trips() {
        for code in SMALLEST.into_iter().flat_map(|code| [code, code.wrapping_sub(1) & MAX_CODE]) {
            let mut bytes = Vec::new();
            encode(code, &mut bytes);
            assert_eq!(decode(&bytes, false), Some((code, bytes.len())));
            assert_eq!(decode(&bytes[..bytes.len() - 1], false), None);
            if let Some(character) = char::from_u32(code) {
                assert_eq!(bytes, character.to_string().as_bytes());
            }
        }
    }

    #[test]
    fn overlong_forms_and_surrogates_are_invalid() {
        assert_eq!(decode(b"\xC0\x80", false), None);
        assert_eq!(decode(b"\xED\xA0\x80", true), None);
        assert_eq!(decode(b"\xED\xA0\x80", false), Some((0xD800, 3)));
    }
}
