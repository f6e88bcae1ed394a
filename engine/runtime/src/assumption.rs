//! Facts that compiled code relies on without checking.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gradal_capture::{Layout, capture};

use crate::{Language, Mutator, is_constant};

const HOLDS: u8 = 0;
const RELIED_ON: u8 = 1;
const BROKEN: u8 = 2;

/// Something that is true until it is invalidated, and never again after that. Where its address is a constant,
/// compiled code pays nothing to test it.
#[derive(Default, Layout)]
#[repr(transparent)]
pub struct Assumption {
    state: AtomicU8,
}

#[capture]
impl Assumption {
    #[native]
    pub const fn new(holds: bool) -> Assumption {
        Assumption { state: AtomicU8::new(if holds { HOLDS } else { BROKEN }) }
    }

    #[inline(always)]
    pub fn holds(&self) -> bool {
        if is_constant(self) { self.assume() } else { self.state.load(Relaxed) != BROKEN }
    }

    #[intrinsic("assume")]
    #[inline(always)]
    fn assume(&self) -> bool {
        self.state.load(Relaxed) != BROKEN
    }

    /// When this returns, no thread runs code that relies on the assumption: what is waiting for a call deoptimizes as
    /// soon as that returns. Invalidate first, and then make the change.
    #[boundary]
    #[inline]
    pub fn invalidate<L: Language>(&self, mutator: &Mutator<L>) {
        if self.state.load(Relaxed) != BROKEN && self.state.swap(BROKEN, SeqCst) == RELIED_ON {
            mutator.thread.engine.invalidate_dependents(std::ptr::from_ref(self).addr());
            mutator.heap().handshake();
        }
    }

    /// Says whether it holds, and if so makes sure that its invalidation looks for dependents.
    #[native]
    pub(crate) fn rely_on(&self) -> bool {
        self.state.compare_exchange(HOLDS, RELIED_ON, SeqCst, SeqCst) != Err(BROKEN)
    }
}
