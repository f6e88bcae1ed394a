//! Counts of what the engine has done.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use gradal_heap::Heap;

use crate::engine::lock;
use crate::mutator::Thread;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Functions and loops for which machine code was made.
    pub compilations: u64,
    pub osr_compilations: u64,
    /// Times that compiled code left for the interpreter, for any reason.
    pub deopts: u64,
    pub invalidations: u64,
    /// Compilations that failed, and those among them that only hit a limit of size.
    pub bailouts: u64,
    pub size_bailouts: u64,
    /// What the compilations covered and made.
    pub guest_instructions: u64,
    pub code_bytes: u64,
    pub freed_code_bytes: u64,
    pub evaluation_time: Duration,
    pub optimization_time: Duration,
    pub generation_time: Duration,
    pub heap: gradal_heap::Statistics,
}

impl Statistics {
    /// Every figure under the name that `--stats` gives it.
    pub fn named(&self) -> Vec<(&'static str, f64)> {
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1000.0;
        vec![
            ("compilations", self.compilations as f64),
            ("osr_compilations", self.osr_compilations as f64),
            ("deopts", self.deopts as f64),
            ("invalidations", self.invalidations as f64),
            ("bailouts", self.bailouts as f64),
            ("size_bailouts", self.size_bailouts as f64),
            ("guest_instructions", self.guest_instructions as f64),
            ("code_bytes", self.code_bytes as f64),
            ("freed_code_bytes", self.freed_code_bytes as f64),
            (
                "compile_ms",
                milliseconds(self.evaluation_time + self.optimization_time + self.generation_time),
            ),
            ("evaluate_ms", milliseconds(self.evaluation_time)),
            ("optimize_ms", milliseconds(self.optimization_time)),
            ("generate_ms", milliseconds(self.generation_time)),
            ("gc_ms", milliseconds(self.heap.minor_time + self.heap.major_time)),
            ("longest_pause_ms", milliseconds(self.heap.longest_pause)),
            ("minor_collections", self.heap.minor_collections as f64),
            ("major_collections", self.heap.major_collections as f64),
            ("allocated_bytes", self.heap.allocated_bytes as f64),
        ]
    }
}

/// Reads an isolate's statistics from anywhere. It does not keep the isolate alive.
#[derive(Clone)]
pub struct StatisticsHandle {
    counts: Arc<Mutex<Statistics>>,
    heap: Weak<Heap>,
}

impl StatisticsHandle {
    pub(crate) fn new(thread: &Thread) -> StatisticsHandle {
        StatisticsHandle {
            counts: thread.engine.statistics.clone(),
            heap: Arc::downgrade(thread.allocator.heap()),
        }
    }

    pub fn read(&self) -> Statistics {
        let heap = self.heap.upgrade().map(|heap| heap.statistics());
        let counts = lock(&self.counts).clone();
        Statistics { heap: heap.unwrap_or(counts.heap), ..counts }
    }
}
