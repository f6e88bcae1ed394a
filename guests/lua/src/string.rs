//! Strings. They are not interned, so making one is an allocation and a copy. Their bytes are padded with zeros to
//! whole words, which makes comparing short ones as cheap as comparing addresses.

use std::cell::Cell;

use gradal_framework::{Allocator, Gc, Layout, OutOfMemory, Tail, boundary, capture, is_constant};

use crate::Vm;

/// Its `items()` are its bytes.
pub type Str<'m> = Gc<'m, Tail<StringHead, u8>>;

#[derive(Default, Layout)]
pub struct StringHead {
    /// Zero until it is needed.
    hash: Cell<u32>,
}

pub(crate) fn allocate<'m>(heap: &'m Allocator, bytes: &[u8]) -> Str<'m> {
    heap.allocate_bytes(StringHead::default(), &[bytes])
}

/// A string of modest size. For one whose size a program controls, see [`try_join`].
#[inline]
pub fn new<'m>(vm: &'m Vm, bytes: &[u8]) -> Str<'m> {
    match *bytes {
        [byte] => character(vm, byte),
        _ => allocate(vm.heap(), bytes),
    }
}

#[inline]
pub fn try_join<'m>(vm: &'m Vm, parts: &[&[u8]]) -> Result<Str<'m>, OutOfMemory> {
    vm.heap().try_allocate_bytes(StringHead::default(), parts)
}

/// What `string.sub` gives.
#[inline]
pub fn slice<'m>(vm: &'m Vm, string: Str<'m>, first: i64, last: i64) -> Str<'m> {
    let length = string.len() as i64;
    let start = if first < 0 { length.saturating_add(first).max(0) } else { first.max(1) - 1 };
    let end = if last < 0 { length.saturating_add(last) + 1 } else { last.min(length) };
    match string.items().get(start as usize..end.max(0) as usize) {
        Some(bytes) if bytes.len() == string.len() => string,
        bytes => new(vm, bytes.unwrap_or_default()),
    }
}

#[capture]
#[inline(always)]
pub fn character(vm: &Vm, byte: u8) -> Str<'_> {
    // SAFETY: there is one for each byte.
    unsafe { *vm.realm().characters.items().as_ptr().add(byte as usize) }
}

/// In compiled code it is fastest with a constant on the right.
#[capture]
#[inline(always)]
pub fn equal<'m>(left: Str<'m>, right: Str<'m>) -> bool {
    let length = right.len();
    if !(is_constant(right) && length <= 16) && left == right {
        return true;
    }
    if left.len() != length {
        return false;
    }
    if length == 0 {
        return true;
    }
    let (left_words, right_words) = (left.words().as_ptr(), right.words().as_ptr());
    // SAFETY: both have a word for each eight bytes or part of them.
    unsafe {
        *left_words == *right_words
            && (length <= 8
                || *left_words.add(1) == *right_words.add(1)
                    && (length <= 16 || same_bytes(left, right)))
    }
}

#[boundary(pure)]
#[inline(never)]
fn same_bytes<'m>(left: Str<'m>, right: Str<'m>) -> bool {
    left.items() == right.items()
}

/// Negative, zero or positive, by bytes.
#[boundary(pure)]
pub fn compare<'m>(left: Str<'m>, right: Str<'m>) -> i32 {
    left.items().cmp(right.items()) as i32
}

/// Never zero.
#[inline(always)]
pub fn hash(string: Str<'_>) -> u32 {
    match string.hash.get() {
        0 => compute_hash(string),
        known => known,
    }
}

#[inline(never)]
fn compute_hash(string: Str<'_>) -> u32 {
    let hash =
        string.words().iter().fold(string.len() as u64, |state, &word| mix(state ^ word)) as u32;
    string.hash.set(hash.max(1));
    hash.max(1)
}

/// Spreads every bit of `word` over the whole result.
#[inline(always)]
pub(crate) fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ 0x5851_f42d_4c95_7f2d) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
