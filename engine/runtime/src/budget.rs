//! Keeping compilation from costing a short program more than it gains.
//!
//! A program with much lukewarm code could spend most of its time being evaluated, for code that arrives too late. So
//! requests are turned down while the pauses have had their share of the time, or while the compiler thread is behind.
//! Each function asks again after some more calls, so the hottest ask most often, and get in first.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::engine::{Engine, lock};

/// The pauses that a program may have before it has run at all.
const ADVANCE: Duration = Duration::from_millis(10);
/// How many compilations may be waiting for the compiler thread or be in its hands.
const LONGEST_QUEUE: u32 = 3;

pub struct Budget {
    started: Instant,
    pub queued: AtomicU32,
}

impl Budget {
    pub fn new() -> Budget {
        Budget { started: Instant::now(), queued: AtomicU32::new(0) }
    }
}

impl Engine {
    /// Foreground compilation is for tests and measurements that must repeat exactly, so no clock decides it.
    pub fn can_afford_compilation(&self) -> bool {
        let share = || {
            self.budget
                .started
                .elapsed()
                .mul_f64(f64::from(self.options.maximum_pause_percent) / 100.0)
        };
        !self.options.compiles_in_background()
            || self.budget.queued.load(Relaxed) < LONGEST_QUEUE
                && lock(&self.statistics).evaluation_time <= ADVANCE + share()
    }
}
