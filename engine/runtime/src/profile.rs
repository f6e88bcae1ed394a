//! Profiles: what the interpreter has seen, which compiled code takes to be all that will ever happen.
//!
//! Each is one atomic word that only moves toward the general. When compiled code meets something new it deoptimizes,
//! and the interpreter records it for the next compilation.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32};

use gradal_capture::{Layout, boundary, capture, intrinsic};

use crate::{compiles_generically, deoptimize, in_compiled_code};

/// Reads a word that compiled code takes as a constant.
#[intrinsic("load_constant")]
#[inline(always)]
pub fn read_final(word: &AtomicU32) -> u32 {
    word.load(Relaxed)
}

#[intrinsic("load_constant")]
#[inline(always)]
fn read_final_bits(bits: &AtomicU16) -> u16 {
    bits.load(Relaxed)
}

/// Adds one, without the cost of a locked instruction.
#[boundary]
#[inline(always)]
pub fn count(counter: &AtomicU32) {
    counter.store(counter.load(Relaxed).saturating_add(1), Relaxed);
}

/// A number that the interpreter may change, and that compiled code takes as it was when compiled. So an old value
/// must stay right, or an [`crate::Assumption`] must go with the change.
#[derive(Default, Layout)]
pub struct Final {
    word: AtomicU32,
}

#[capture]
impl Final {
    #[inline(always)]
    pub fn get(&self) -> u32 {
        read_final(&self.word)
    }

    #[inline(always)]
    pub fn set(&self, value: u32) {
        self.word.store(value, Relaxed);
    }
}

/// Up to sixteen cases that have or have not come up.
#[derive(Default, Layout)]
pub struct Flags {
    bits: AtomicU16,
}

#[capture]
impl Flags {
    #[native]
    pub const fn new(bits: u16) -> Flags {
        Flags { bits: AtomicU16::new(bits) }
    }

    /// Whether to provide for any of `cases`: because it has come up, or because the compilation is generic.
    #[inline(always)]
    pub fn allows(&self, cases: u16) -> bool {
        compiles_generically() || self.has_seen(cases)
    }

    #[inline(always)]
    pub fn has_seen(&self, cases: u16) -> bool {
        read_final_bits(&self.bits) & cases != 0
    }

    #[inline(always)]
    pub fn has_seen_all(&self, cases: u16) -> bool {
        read_final_bits(&self.bits) & cases == cases
    }

    /// Says that a case has come up. If it is new, compiled code ends here.
    #[inline(always)]
    pub fn enter(&self, case: u16) {
        if !self.allows(case) {
            deoptimize();
            self.add(case);
        }
    }

    /// Records cases. Compiled code that relies on their absence stays correct, and deoptimizes if it meets them.
    #[boundary]
    #[cold]
    #[inline(always)]
    pub fn add(&self, cases: u16) {
        self.bits.fetch_or(cases, Relaxed);
    }
}

/// Keeps a path out of compiled code until it has been taken.
#[derive(Default, Layout)]
pub struct BranchProfile {
    flags: Flags,
}

#[capture]
impl BranchProfile {
    #[inline(always)]
    pub fn enter(&self) {
        self.flags.enter(1);
    }
}

/// Keeps each side of a condition out of compiled code until it has been taken, and out of the way while it is rare.
#[derive(Default, Layout)]
pub struct ConditionProfile {
    /// How often it has lately been false and true. A count is zero only if that has never happened.
    counts: [AtomicU8; 2],
}

/// A side is rare if the other is taken this many times as often.
const RARITY: u32 = 24;

#[intrinsic("load_constant")]
#[inline(always)]
fn read_final_byte(byte: &AtomicU8) -> u8 {
    byte.load(Relaxed)
}

/// Tells compiled code that a branch on `condition` mostly goes the `expected` way.
#[intrinsic("expect")]
#[inline(always)]
fn expect(_condition: bool, _expected: bool) {}

#[capture]
impl ConditionProfile {
    #[inline(always)]
    pub fn test(&self, condition: bool) -> bool {
        if in_compiled_code() {
            let (falses, trues) =
                (read_final_byte(&self.counts[0]) as u32, read_final_byte(&self.counts[1]) as u32);
            if trues.min(falses) > 0 && trues.max(falses) > trues.min(falses).wrapping_mul(RARITY) {
                expect(condition, trues > falses);
            }
            if condition {
                if trues > 0 || compiles_generically() {
                    return true;
                }
            } else if falses > 0 || compiles_generically() {
                return false;
            }
            deoptimize();
        }
        if condition {
            self.count(1);
            true
        } else {
            self.count(0);
            false
        }
    }

    #[boundary]
    #[inline(always)]
    fn count(&self, side: usize) {
        let (count, is_full) = self.counts[side].load(Relaxed).overflowing_add(1);
        self.counts[side].store(count, Relaxed);
        if is_full {
            std::hint::cold_path();
            self.counts[side].store(1 << 7, Relaxed);
            self.counts[1 - side].store(self.counts[1 - side].load(Relaxed).div_ceil(2), Relaxed);
        }
    }
}

/// Makes a small number, such as a count of arguments, a constant as long as it has always been the same.
#[derive(Default, Layout)]
pub struct CountProfile {
    /// [`UNSEEN`], [`VARIES`], or the count plus one.
    state: AtomicU32,
}

const UNSEEN: u32 = 0;
const VARIES: u32 = u32::MAX;
/// Code that is specialized to a larger count would be too long.
const LARGEST_COUNT: usize = 32;

#[capture]
impl CountProfile {
    #[inline(always)]
    pub fn apply(&self, count: usize) -> usize {
        let state = read_final(&self.state);
        if in_compiled_code() && (crate::is_constant(count) || compiles_generically()) {
            return count;
        }
        if state == VARIES {
            return count;
        }
        let expected = (state as usize).wrapping_sub(1);
        if state != UNSEEN && count == expected {
            return expected;
        }
        deoptimize();
        self.record(count);
        count
    }

    #[boundary]
    #[cold]
    fn record(&self, count: usize) {
        let is_first = count <= LARGEST_COUNT && self.state.load(Relaxed) == UNSEEN;
        self.state.store(if is_first { count as u32 + 1 } else { VARIES }, Relaxed);
    }
}
