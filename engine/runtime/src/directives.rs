//! How an interpreter talks to the partial evaluator. Natively these do nothing.

use gradal_capture::{Data, intrinsic};
use gradal_heap::Tagged;

/// Whether this is compiled code. Both answers must lead to the same behaviour, and deoptimization can turn the first
/// into the second anywhere.
#[intrinsic("in_compiled_code")]
#[inline(always)]
pub fn in_compiled_code() -> bool {
    false
}

/// Whether this is compiled code that must also handle what no profile has seen.
#[intrinsic("compiles_generically")]
#[inline(always)]
pub fn compiles_generically() -> bool {
    false
}

/// Leaves compiled code and discards it; nothing that follows is compiled. The interpreter should then record
/// something that lets the next compilation go another way.
#[intrinsic("deoptimize")]
#[inline(always)]
pub fn deoptimize() {}

/// Whether this is compiled code in which `value` is a constant.
#[intrinsic("is_constant")]
#[inline(always)]
pub fn is_constant<T: Data + Copy>(_value: T) -> bool {
    false
}

/// The tag of a `#[tagged]` value. The first variant's is 0, and the others without a heap reference count up by twos.
#[intrinsic("tag_of")]
#[inline(always)]
pub fn tag_of<T: Data + Tagged>(value: T) -> u64 {
    // SAFETY: a tagged value starts with its tag.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Marks the current path as seldom taken, so that it is laid out of the way.
#[intrinsic("rarely")]
#[inline(always)]
pub fn rarely() {
    std::hint::cold_path();
}
