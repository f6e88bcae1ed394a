//! Decides how large the nursery is and when a major collection is due.

use crate::Config;

const FIRST_BUDGET: usize = 32 << 10;
/// The nursery doubles up to here whatever survives, which spreads a collection's fixed costs.
const COMFORTABLE_BUDGET: usize = 1 << 20;
/// It grows up to here, or to the size of the old space, while objects survive.
const GENEROUS_BUDGET: usize = 8 << 20;
const SMALLEST_HEADROOM: usize = 256 << 10;
/// Bounds on `patience`.
const EAGER: usize = 4;
const RELAXED: usize = 128;

pub(crate) struct Pacing {
    /// The bytes that may be allocated between minor collections.
    pub budget: usize,
    largest_budget: usize,
    pub pause_percent: usize,
    max_bytes: usize,
    /// What the last major collection left.
    live: usize,
    /// Bytes allocated since the last major collection, young ones included.
    allocated: usize,
    minors: usize,
    /// Whether weak references or finalizers let the program see that a major collection is late.
    observed: bool,
    /// While observed, a major collection is due after allocating this many times the live bytes. It doubles each
    /// time that nothing was there to see, so that a program's few immortal finalizers cost next to nothing.
    patience: usize,
}

impl Pacing {
    pub fn new(config: &Config) -> Self {
        let max_bytes = config.max_bytes.unwrap_or(usize::MAX);
        let largest_budget = config.max_nursery_bytes.min(max_bytes / 4).max(4 << 10);
        Self {
            budget: FIRST_BUDGET.min(largest_budget),
            largest_budget,
            pause_percent: config.pause_percent,
            max_bytes,
            live: 0,
            allocated: 0,
            minors: 0,
            observed: false,
            patience: EAGER,
        }
    }

    pub fn note_observer(&mut self) {
        self.observed = true;
        self.patience = EAGER;
    }

    pub fn after_minor(&mut self, allocated: usize, promoted: usize, saw_weak_holder: bool) {
        self.allocated = self.allocated.saturating_add(allocated);
        self.minors += 1;
        self.observed |= saw_weak_holder;
        // A collection that was asked for early says nothing about the budget.
        if allocated < self.budget / 2 {
            return;
        }
        if self.budget < COMFORTABLE_BUDGET || promoted > allocated / 64 {
            self.budget =
                (self.budget * 2).min(GENEROUS_BUDGET.max(self.live)).min(self.largest_budget);
        } else if promoted < allocated / 1024 {
            self.budget = (self.budget - self.budget / 16).max(COMFORTABLE_BUDGET);
        }
    }

    pub fn after_major(&mut self, live: usize, observed: bool, noticed: bool) {
        (self.live, self.allocated, self.minors, self.observed) = (live, 0, 0, observed);
        self.patience =
            if noticed { (self.patience / 2).max(EAGER) } else { (self.patience * 2).min(RELAXED) };
    }

    /// How much the old space may grow before the next major collection.
    pub fn headroom(&self) -> usize {
        let proportional = (self.live / 100).saturating_mul(self.pause_percent.saturating_sub(100));
        proportional.max(SMALLEST_HEADROOM).max(self.budget)
    }

    pub fn major_is_due(&self, old_bytes: usize, collect_constantly: bool) -> bool {
        old_bytes >= self.live.saturating_add(self.headroom()).min(self.max_bytes)
            || self.observed && self.allocated >= self.live.max(SMALLEST_HEADROOM).saturating_mul(self.patience)
            // Spacing them by the heap's size keeps the mode usable on real programs.
            || collect_constantly && self.minors >= 4 + self.live / (8 << 10)
    }
}
