//! The order of work in a minor and in a major collection. The world is stopped throughout.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::header::{Object, REMEMBERED};
use crate::heap::{Log, Spaces};
use crate::memory::{self, HUGE_PAGE};
use crate::old::OldSpace;
use crate::root::RootCell;
use crate::{Allocator, Clearing, Heap, Liveness, RawSlot, Tracer, cache};

/// In collect-constantly mode the nursery moves through this many bytes before it reuses poisoned ones.
const QUARANTINE: usize = 1 << 20;
/// The capacity, in entries, up to which the tracer's stack is kept between collections.
const KEPT_STACK: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectionKind {
    /// Promotes every reachable young object. Weak references count as strong.
    Minor,
    /// A minor collection, and then marking and sweeping the old space.
    Major,
}

/// What a collection did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    pub kind: CollectionKind,
    /// A [`crate::WeakHolder`] lost an entry.
    pub cleared_weak: bool,
    /// [`Allocator::next_finalizable`] has objects.
    pub finalizers_pending: bool,
    /// More than [`crate::Config::max_bytes`] survived a major collection.
    pub over_limit: bool,
}

/// The references that one thread holds outside the heap.
///
/// # Safety
/// `trace` visits, in place, every reference that the thread uses after the collection. Both methods may run on another
/// thread while this one is parked, and neither calls the heap.
pub unsafe trait Roots {
    /// A major collection calls it twice, first for its minor part.
    fn trace(&mut self, tracer: &mut Tracer);

    /// Follows each `trace`, before any dead object is dropped or reused: the time to update weak tables of addresses.
    fn sweep(&mut self, _liveness: &Liveness) {}
}

// SAFETY: for a thread that holds no references.
unsafe impl Roots for () {
    fn trace(&mut self, _: &mut Tracer) {}
}

pub(crate) struct Collector<'a, 'r> {
    pub heap: &'a Heap,
    pub spaces: &'a mut Spaces,
    /// Every attached thread. All are parked.
    pub threads: &'a mut [(&'r Allocator, &'r mut dyn Roots)],
}

impl Collector<'_, '_> {
    /// Runs a collection of the given kind. With `escalate`, a minor one becomes major if that is due.
    pub fn run(&mut self, mut kind: CollectionKind, escalate: bool) -> Collection {
        let config = &self.heap.config;
        let start = Instant::now();
        self.minor();
        let minor_time = start.elapsed();
        if escalate
            && self
                .spaces
                .pacing
                .major_is_due(self.heap.old_bytes(self.spaces), config.collect_constantly)
        {
            kind = CollectionKind::Major;
        }
        let major = kind == CollectionKind::Major;
        let cleared_weak = major && self.major();
        let pause = if major { start.elapsed() } else { minor_time };

        let statistics = &mut self.spaces.statistics;
        statistics.minor_collections += 1;
        statistics.major_collections += u64::from(major);
        statistics.minor_time += minor_time;
        statistics.major_time += pause - minor_time;
        statistics.longest_pause = statistics.longest_pause.max(pause);
        let over_limit =
            major && config.max_bytes.is_some_and(|limit| self.heap.old_bytes(self.spaces) > limit);
        Collection {
            kind,
            cleared_weak,
            finalizers_pending: !self.spaces.finalizer_queue.is_empty(),
            over_limit,
        }
    }

    fn minor(&mut self) {
        let spaces = &mut *self.spaces;
        let mut logs = std::mem::take(&mut spaces.orphaned_logs);
        for (allocator, _) in self.threads.iter() {
            allocator.return_buffer(spaces);
            logs.push(allocator.take_log());
        }
        let old_bytes = spaces.old.bytes();
        let old = &raw mut spaces.old;
        let stack = std::mem::take(&mut spaces.spare_stack);
        // SAFETY: the world is stopped, and nothing else borrows the old space while the tracer runs.
        let mut tracer = unsafe { Tracer::evacuating(self.heap.young.clone(), old, stack) };

        let mut outside_slots = false;
        for log in &mut logs {
            // SAFETY: the log was written since the last minor collection, so no object in it has been freed.
            outside_slots |= unsafe { trace_log(log, old, &mut tracer) };
            trace_root_cells(&mut log.roots, &mut tracer);
            spaces.roots.append(&mut log.roots);
        }
        if outside_slots {
            // SAFETY: the list holds live old objects.
            spaces
                .outside_field_owners
                .iter()
                .for_each(|owner| unsafe { owner.trace(&mut tracer) });
        }
        let queued = if std::mem::take(&mut spaces.young_in_queue) {
            spaces.finalizer_queue.len()
        } else {
            0
        };
        let registered = &mut spaces.finalizable[spaces.old_finalizable..];
        for object in registered.iter_mut().chain(spaces.finalizer_queue.iter_mut().take(queued)) {
            // SAFETY: every collection keeps the objects of these lists alive and their addresses current.
            unsafe { tracer.visit_raw(&raw mut object.0) };
        }
        spaces.old_finalizable = spaces.finalizable.len();
        self.threads.iter_mut().for_each(|(_, roots)| roots.trace(&mut tracer));
        tracer.drain();

        let liveness = Liveness { kind: CollectionKind::Minor, young: self.heap.young.clone() };
        self.threads.iter_mut().for_each(|(_, roots)| roots.sweep(&liveness));
        for object in logs.iter_mut().flat_map(|log| log.droppable.drain(..)) {
            // SAFETY: the object was allocated since the last minor collection, and is in no other list of this kind.
            unsafe {
                let Some(survivor) = liveness.survivor(object.0).map(Object) else {
                    object.drop_value();
                    continue;
                };
                spaces.droppable.push(survivor);
                if Tracer::owns_outside_fields(survivor) {
                    spaces.outside_field_owners.push(survivor);
                }
            }
        }
        for ((allocator, _), log) in self.threads.iter().rev().zip(logs.into_iter().rev()) {
            allocator.restore_log(log);
        }

        let (allocated, promoted) = (spaces.spent(), spaces.old.bytes() - old_bytes);
        spaces.statistics.allocated_bytes =
            spaces.statistics.allocated_bytes.saturating_add(allocated as u64);
        spaces.statistics.promoted_bytes += promoted as u64;
        spaces.pacing.after_minor(allocated, promoted, tracer.frames, tracer.saw_weak_holder);
        spaces.old.settle();
        self.keep_stack(tracer);
        self.reset_nursery();
    }

    fn reset_nursery(&mut self) {
        let spaces = &mut *self.spaces;
        (spaces.debt, spaces.charged, spaces.minor_requested) = (0, 0, false);
        let nursery = &mut spaces.nursery;
        let mut start = self.heap.young.start;
        nursery.touched = nursery.touched.max(nursery.used.end);
        if self.heap.config.collect_constantly {
            // SAFETY: every survivor has been copied out.
            unsafe { memory::poison(nursery.used.clone()) };
            if nursery.used.end < start + QUARANTINE {
                start = nursery.used.end;
            }
        } else {
            let needed = (start + 2 * spaces.pacing.budget).next_multiple_of(HUGE_PAGE);
            if nursery.touched > needed {
                // SAFETY: every survivor has been copied out.
                unsafe { memory::release(needed..nursery.touched) };
                nursery.touched = needed;
            }
            if spaces.pacing.budget >= HUGE_PAGE
                && !std::mem::replace(&mut nursery.huge_pages, true)
            {
                nursery.mapping.prefer_huge_pages();
            }
        }
        nursery.used = start..start;
    }

    /// Returns whether a weak holder lost an entry.
    fn major(&mut self) -> bool {
        let spaces = &mut *self.spaces;
        spaces.old.clear_marks();
        // SAFETY: the world is stopped, and a minor collection has just emptied the nursery.
        let mut tracer = unsafe { Tracer::marking(std::mem::take(&mut spaces.spare_stack)) };
        let liveness = Liveness { kind: CollectionKind::Major, young: 0..0 };
        // SAFETY: this is asked only of objects that were alive when marking began.
        let is_live = |object: Object| unsafe { liveness.survivor(object.0) }.is_some();
        let mark_queue = |spaces: &mut Spaces, from: usize, tracer: &mut Tracer| {
            // SAFETY: queued objects have not been freed.
            spaces
                .finalizer_queue
                .range_mut(from..)
                .for_each(|object| unsafe { tracer.visit_raw(&raw mut object.0) });
            tracer.drain();
        };
        let clear = |tracer: &Tracer, from: usize, phase: Clearing| {
            tracer.holders[from..]
                .iter()
                .filter(|holder| holder.clear_dead(phase, &liveness))
                .count()
                != 0
        };

        trace_root_cells(&mut spaces.roots, &mut tracer);
        self.threads.iter_mut().for_each(|(_, roots)| roots.trace(&mut tracer));
        mark_queue(spaces, 0, &mut tracer);
        let mut cleared = clear(&tracer, 0, Clearing::BeforeResurrection);

        let (reachable_holders, already_queued) =
            (tracer.holders.len(), spaces.finalizer_queue.len());
        let unreachable: Vec<_> =
            spaces.finalizable.extract_if(.., |object| !is_live(*object)).collect();
        spaces.old_finalizable = spaces.finalizable.len();
        spaces.finalizer_queue.extend(unreachable.iter().rev());
        let marked =
            |spaces: &Spaces| if unreachable.is_empty() { 0 } else { spaces.old.marked_bytes() };
        let reachable_bytes = marked(spaces);
        mark_queue(spaces, already_queued, &mut tracer);
        let resurrected = marked(spaces) - reachable_bytes;
        cleared |= clear(&tracer, reachable_holders, Clearing::BeforeResurrection);
        cleared |= clear(&tracer, 0, Clearing::AfterResurrection);

        for &cell in &tracer.caches {
            // SAFETY: the cell lies in a marked object.
            let cell = unsafe { &*cell };
            if cell.load(Relaxed) > cache::EMPTY && !is_live(Object(cell.load(Relaxed))) {
                cell.store(cache::EMPTY, Relaxed);
            }
        }
        self.threads.iter_mut().for_each(|(_, roots)| roots.sweep(&liveness));
        spaces.outside_field_owners.retain(|&owner| is_live(owner));
        for dead in spaces.droppable.extract_if(.., |object| !is_live(*object)) {
            // SAFETY: nothing refers to the object, and it leaves the list.
            unsafe { dead.drop_value() };
        }
        spaces.old.sweep(self.heap.config.collect_constantly);

        let observed = tracer.saw_weak_holder || !spaces.finalizable.is_empty();
        spaces.pacing.after_major(
            self.heap.old_bytes(spaces),
            resurrected,
            observed,
            cleared || !unreachable.is_empty(),
        );
        spaces.old.trim(spaces.pacing.headroom().saturating_add(spaces.pacing.budget));
        self.keep_stack(tracer);
        cleared
    }

    fn keep_stack(&mut self, tracer: Tracer) {
        if tracer.stack.capacity() <= KEPT_STACK {
            self.spaces.spare_stack = tracer.stack;
        }
    }
}

/// Visits the cells that still have a handle, and forgets the others.
fn trace_root_cells(cells: &mut Vec<Arc<RootCell>>, tracer: &mut Tracer) {
    cells.retain(|cell| Arc::strong_count(cell) > 1);
    for cell in cells {
        // SAFETY: every collection since the cell was made has kept its object alive and its address current.
        cell.address.store(unsafe { tracer.visit_address(cell.address.load(Relaxed)) }, Relaxed);
    }
}

/// Empties the remembered slots and objects of `log`, and says whether any slot lay outside the heap.
///
/// # Safety
/// The log dates from after the last minor collection, and `old` is the tracer's old space.
unsafe fn trace_log(log: &mut Log, old: *const OldSpace, tracer: &mut Tracer) -> bool {
    let mut outside_slots = false;
    let mut extent = 0..0;
    for entry in log.slots.drain(..) {
        let address = entry & !1;
        // SAFETY: a slot in settled memory belongs to an object, and objects keep their layout until they are freed.
        unsafe {
            if !extent.contains(&address) {
                let Some(found) = (*old).settled_extent(address) else {
                    outside_slots = true;
                    continue;
                };
                extent = found;
            }
            if entry == address {
                tracer.visit_raw(address as *mut usize);
            } else {
                tracer.visit_raw_slot(address as *mut RawSlot);
            }
        }
        // Finishing each slot before the next puts objects beside what they refer to.
        tracer.drain();
    }
    for object in log.objects.drain(..) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            object.change_flags(0, REMEMBERED);
            object.trace(tracer);
        }
        tracer.drain();
    }
    outside_slots
}
