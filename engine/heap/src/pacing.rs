//! Decides how large the nursery is and when a major collection is due.

use crate::Config;

const FIRST_BUDGET: usize = 32 << 10;
/// The nursery doubles up to here whatever survives, which spreads a collection's fixed costs.
const COMFORTABLE_BUDGET: usize = 1 << 20;
/// It grows up to here while any objects survive. Past this it leaves the caches, which pays only if many survive.
const GENEROUS_BUDGET: usize = 8 << 20;
const SMALLEST_HEADROOM: usize = 256 << 10;
/// While major collections are frequent, the headroom is tripled, but grows by no more than this.
const LARGEST_EXTRA_HEADROOM: usize = 64 << 20;
/// They count as frequent when less than this many times the live bytes were allocated between two.
const FREQUENT: usize = 32;
/// Each collection walks all frames, so the nursery grows until it has this much for each.
const BYTES_PER_FRAME: usize = 512;
/// Bounds on `patience`.
const EAGER: usize = 4;
const RELAXED: usize = 128;

pub(crate) struct Pacing {
    /// The bytes that may be allocated between minor collections.
    pub budget: usize,
    largest_budget: usize,
    pub pause_percent: usize,
    max_bytes: usize,
    /// What the last major collection left, without and with what it kept only for finalizers.
    live: usize,
    kept: usize,
    /// Bytes allocated since the last major collection, young ones included.
    allocated: usize,
    minors: usize,
    majors_are_frequent: bool,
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
            kept: 0,
            allocated: 0,
            minors: 0,
            majors_are_frequent: false,
            observed: false,
            patience: EAGER,
        }
    }

    pub fn note_observer(&mut self) {
        self.observed = true;
        self.patience = EAGER;
    }

    pub fn after_minor(
        &mut self,
        allocated: usize,
        promoted: usize,
        frames: usize,
        saw_weak_holder: bool,
    ) {
        self.allocated = self.allocated.saturating_add(allocated);
        self.minors += 1;
        self.observed |= saw_weak_holder;
        // A collection that was asked for early says nothing about the budget.
        if allocated < self.budget / 2 {
            return;
        }
        // Waiting longer does not help if next to nothing dies either.
        let many_survive = promoted > allocated / 8 && promoted < allocated - allocated / 8;
        let ceiling = if many_survive || frames * BYTES_PER_FRAME > allocated {
            self.largest_budget
        } else if promoted > allocated / 32 {
            GENEROUS_BUDGET.max(self.budget)
        } else if promoted > allocated / 64 {
            GENEROUS_BUDGET
        } else {
            COMFORTABLE_BUDGET
        };
        if self.budget < ceiling {
            self.budget = (self.budget * 2).min(ceiling).min(self.largest_budget);
        } else if self.budget > ceiling
            && (self.budget > GENEROUS_BUDGET || promoted < allocated / 1024)
        {
            self.budget = (self.budget - self.budget / 16).max(ceiling);
        }
    }

    pub fn after_major(&mut self, kept: usize, resurrected: usize, observed: bool, noticed: bool) {
        // If that counted as live, each round of finalized garbage would earn the next one more room.
        let live = kept.saturating_sub(resurrected);
        self.kept = kept;
        // Weak tables grow with the garbage that passes through them, so more room would feed on itself.
        self.majors_are_frequent = !noticed && self.allocated / FREQUENT < live;
        (self.live, self.allocated, self.minors, self.observed) = (live, 0, 0, observed);
        self.patience =
            if noticed { (self.patience / 2).max(EAGER) } else { (self.patience * 2).min(RELAXED) };
    }

    /// How much the old space may grow before the next major collection.
    pub fn headroom(&self) -> usize {
        let proportional = (self.live / 100).saturating_mul(self.pause_percent.saturating_sub(100));
        let extra = if self.majors_are_frequent {
            proportional.saturating_mul(2).min(LARGEST_EXTRA_HEADROOM)
        } else {
            0
        };
        proportional.saturating_add(extra).max(SMALLEST_HEADROOM).max(self.budget)
    }

    pub fn major_is_due(&self, old_bytes: usize, collect_constantly: bool) -> bool {
        old_bytes >= self.kept.saturating_add(self.headroom()).min(self.max_bytes)
            || self.observed && self.allocated >= self.live.max(SMALLEST_HEADROOM).saturating_mul(self.patience)
            // Spacing them by the heap's size keeps the mode usable on real programs.
            || collect_constantly && self.minors >= 4 + self.live / (8 << 10)
    }
}
