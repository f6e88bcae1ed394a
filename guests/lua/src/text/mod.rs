//! Byte-level algorithms behind Lua's conversions and string library. Nothing here touches the heap.

pub mod date;
mod float;
pub mod format;
pub mod number;
pub mod pack;
pub mod pattern;
pub mod random;
pub mod utf8;

/// Whether C's `isspace` holds, which unlike Rust's ASCII whitespace includes the vertical tab.
pub const fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// `text` without leading and trailing white space.
fn trim(mut text: &[u8]) -> &[u8] {
    while let [first, rest @ ..] = text
        && is_space(*first)
    {
        text = rest;
    }
    while let [rest @ .., last] = text
        && is_space(*last)
    {
        text = rest;
    }
    text
}
