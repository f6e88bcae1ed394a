//! The state that an isolate's threads share.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::header::Object;
use crate::memory::{self, Mapping};
use crate::old::{GRANULE, OldSpace};
use crate::pacing::Pacing;
use crate::root::RootCell;
use crate::threads::World;

/// Room past the largest budget, for what is allocated on the way to a safepoint.
const NURSERY_OVERRUN: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    /// Fallible allocations fail past this many bytes in use, and a collection reports exceeding it.
    pub max_bytes: Option<usize>,
    /// The nursery adapts up to this size.
    pub max_nursery_bytes: usize,
    /// A major collection is due when the old space reaches this percentage of what the last one left.
    pub pause_percent: usize,
    /// Every allocation asks for a collection, and dead memory is poisoned.
    pub collect_constantly: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_bytes: None,
            max_nursery_bytes: 32 << 20,
            pause_percent: 200,
            collect_constantly: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    /// Includes the minor collection that starts each major one.
    pub minor_collections: u64,
    pub major_collections: u64,
    pub minor_time: Duration,
    pub major_time: Duration,
    pub longest_pause: Duration,
    /// Up to the last collection.
    pub allocated_bytes: u64,
    pub promoted_bytes: u64,
    /// Memory that the heap holds now.
    pub committed_bytes: usize,
}

/// One isolate's objects. Threads use it through an [`crate::Allocator`] each.
pub struct Heap {
    pub(crate) id: u64,
    pub(crate) config: Config,
    pub(crate) young: Range<usize>,
    pub(crate) next_identity: AtomicU32,
    pub(crate) external_bytes: Arc<AtomicUsize>,
    pub(crate) overhead_bytes: Arc<AtomicUsize>,
    /// Locked before `spaces` where both are needed.
    pub(crate) world: World,
    spaces: Mutex<Spaces>,
}

/// What a thread has done since the last minor collection that the next one must know.
#[derive(Default)]
pub(crate) struct Log {
    /// Addresses of old slots that were given a young value, with bit 0 set for a tagged slot.
    pub slots: Vec<usize>,
    /// Old objects to trace whole.
    pub objects: Vec<Object>,
    /// New objects that need `Drop`.
    pub droppable: Vec<Object>,
    pub roots: Vec<Arc<RootCell>>,
}

pub(crate) struct Nursery {
    pub mapping: Mapping,
    /// The part handed out since the last minor collection.
    pub used: Range<usize>,
    /// The end of the part that has memory behind it.
    pub touched: usize,
    pub huge_pages: bool,
}

pub(crate) struct Spaces {
    pub nursery: Nursery,
    pub old: OldSpace,
    pub pacing: Pacing,
    pub stopped: bool,
    /// Bytes outside the nursery that count against its budget.
    pub debt: usize,
    /// Bytes that count as in use until the next minor collection, although nothing occupies them.
    pub charged: usize,
    /// A remembered set is full.
    pub minor_requested: bool,
    /// The logs of threads that have detached.
    pub orphaned_logs: Vec<Log>,
    pub roots: Vec<Arc<RootCell>>,
    /// Old objects that need `Drop`, and those of them that own fields outside the heap.
    pub droppable: Vec<Object>,
    pub outside_field_owners: Vec<Object>,
    /// In order of registration. The first `old_finalizable` are known to be old.
    pub finalizable: Vec<Object>,
    pub old_finalizable: usize,
    pub finalizer_queue: VecDeque<Object>,
    /// Whether `finalizer_queue` may hold young objects.
    pub young_in_queue: bool,
    /// The tracer's stack, kept for its capacity.
    pub spare_stack: Vec<usize>,
    pub statistics: Statistics,
}

impl Heap {
    /// Reserves addresses for the nursery, and touches none of them.
    pub fn new(config: Config) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let size =
            config.max_nursery_bytes.min(1 << 30).next_multiple_of(1 << 20) + NURSERY_OVERRUN;
        let mapping = Mapping::new(size).unwrap_or_else(|| memory::exhausted(size));
        let start = mapping.range().start;
        let spaces = Spaces {
            nursery: Nursery { mapping, used: start..start, touched: start, huge_pages: false },
            old: OldSpace::new(),
            pacing: Pacing::new(&config),
            stopped: false,
            debt: 0,
            charged: 0,
            minor_requested: false,
            orphaned_logs: Vec::new(),
            roots: Vec::new(),
            droppable: Vec::new(),
            outside_field_owners: Vec::new(),
            finalizable: Vec::new(),
            old_finalizable: 0,
            finalizer_queue: VecDeque::new(),
            young_in_queue: false,
            spare_stack: Vec::new(),
            statistics: Statistics::default(),
        };
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            config,
            // Evacuation copies whole granules, so it may read a little past an object.
            young: start..start + size - GRANULE,
            next_identity: AtomicU32::new(0),
            external_bytes: Arc::default(),
            overhead_bytes: Arc::default(),
            world: World::default(),
            spaces: Mutex::new(spaces),
        })
    }

    pub(crate) fn spaces(&self) -> MutexGuard<'_, Spaces> {
        self.spaces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn statistics(&self) -> Statistics {
        let spaces = self.spaces();
        let nursery = spaces.nursery.touched.max(spaces.nursery.used.end) - self.young.start;
        Statistics { committed_bytes: nursery + spaces.old.committed_bytes(), ..spaces.statistics }
    }

    /// Stops or restarts automatic collection. [`crate::Allocator::collect`] works either way.
    pub fn set_running(&self, running: bool) {
        self.spaces().stopped = !running;
    }

    pub fn is_running(&self) -> bool {
        !self.spaces().stopped
    }

    /// Sets [`Config::pause_percent`] and returns its previous value.
    pub fn set_pause_percent(&self, percent: usize) -> usize {
        std::mem::replace(&mut self.spaces().pacing.pause_percent, percent)
    }

    /// Says that an object has become a weak holder, so that major collections come even if nothing is promoted.
    pub fn note_weak_holder(&self) {
        self.spaces().pacing.note_observer();
    }

    /// The bytes that only a major collection can free.
    pub(crate) fn old_bytes(&self, spaces: &Spaces) -> usize {
        spaces.old.bytes()
            + self.external_bytes.load(Relaxed)
            + spaces.roots.len() * size_of::<RootCell>()
    }
}

impl Spaces {
    /// What counts against the nursery's budget, buffers in full.
    pub fn spent(&self) -> usize {
        self.nursery.used.len().saturating_add(self.debt).saturating_add(self.charged)
    }
}

impl Drop for Spaces {
    fn drop(&mut self) {
        for object in
            self.orphaned_logs.iter().flat_map(|log| &log.droppable).chain(&self.droppable)
        {
            // SAFETY: every allocator is gone, and each undropped object is in exactly one of these lists.
            unsafe { object.drop_value() };
        }
    }
}
