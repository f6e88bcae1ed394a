//! The walk over the object graph, for both kinds of collection.
//!
//! Visiting a reference only pushes its *address*. The loops here pop addresses and do the work, so each type's
//! `trace` stays tiny, and no reference is rewritten while a `&self` that covers it is alive.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::field::reference_word;
use crate::header::{EPHEMERON_KEY, FORWARDED, Object};
use crate::old::{self, GRANULE, LARGEST_CELL, OldSpace};
use crate::{AnyGc, CollectionKind, RawSlot, Storable, Trace, cache, memory};

/// An object that holds references weakly. Its `trace` calls [`Tracer::defer`].
pub trait WeakHolder {
    /// Removes references to dead objects, and says whether it removed any. Each major collection calls it once for
    /// each phase, in order. After the second, no dead reference may be left where anything would follow it.
    fn clear_dead(&self, phase: Clearing, liveness: &Liveness) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearing {
    /// Objects that only a finalizer will see count as dead: the time to clear weak values.
    BeforeResurrection,
    /// They count as alive: the time to clear weak keys.
    AfterResurrection,
}

pub(crate) struct Deferred {
    holder: *const (),
    clear_dead: unsafe fn(*const (), Clearing, &Liveness) -> bool,
}

impl Deferred {
    pub fn clear_dead(&self, phase: Clearing, liveness: &Liveness) -> bool {
        // SAFETY: `defer` paired the function with a holder that stays in place during the collection.
        unsafe { (self.clear_dead)(self.holder, phase, liveness) }
    }
}

/// Tells the dead from the living once tracing is over.
pub struct Liveness {
    pub(crate) kind: CollectionKind,
    pub(crate) young: Range<usize>,
}

impl Liveness {
    pub fn kind(&self) -> CollectionKind {
        self.kind
    }

    /// Whether `value` refers to a surviving object, or to none.
    #[inline]
    pub fn is_live<T: Storable>(&self, value: T) -> bool {
        // SAFETY: a non-null referent is an object of this heap.
        value.referent() == 0 || unsafe { self.survivor(value.referent()) }.is_some()
    }

    /// Where the object that was at `address` is now, unless it died. A minor collection kills only young objects.
    ///
    /// # Safety
    /// `address` is that of an object of this heap which no earlier collection found dead or moved.
    #[inline]
    pub unsafe fn survivor(&self, address: usize) -> Option<usize> {
        // SAFETY: guaranteed by the caller; dead memory is not reused while a `Liveness` exists.
        unsafe {
            if self.young.contains(&address) {
                let header = Object(address).header().load(Relaxed);
                (header & FORWARDED != 0).then_some((header & !FORWARDED) as usize)
            } else {
                (self.kind == CollectionKind::Minor || old::is_marked(Object(address)))
                    .then_some(address)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Evacuating(*mut OldSpace),
    Marking,
    /// These two follow no references. They look at a single object's caches and at where its fields lie.
    Adopting,
    Inspecting,
}

/// Receives the references of objects and roots.
pub struct Tracer {
    /// References in this range need work: the nursery, or everything but null while marking.
    wanted_start: usize,
    wanted_size: usize,
    /// Addresses of words that hold such references.
    pub(crate) stack: Vec<usize>,
    mode: Mode,
    saw_field: bool,
    saw_outside_field: bool,
    pub(crate) saw_weak_holder: bool,
    pub(crate) frames: usize,
    pub(crate) holders: Vec<Deferred>,
    pub(crate) caches: Vec<*const AtomicUsize>,
    /// For each unmarked key, the entries that marking it pushes.
    ephemerons: FxHashMap<Object, SmallVec<[usize; 2]>>,
}

impl Tracer {
    fn new(mode: Mode, wanted: Range<usize>, stack: Vec<usize>) -> Self {
        Self {
            wanted_start: wanted.start,
            wanted_size: wanted.len(),
            stack,
            mode,
            saw_field: false,
            saw_outside_field: false,
            saw_weak_holder: false,
            frames: 0,
            holders: Vec::new(),
            caches: Vec::new(),
            ephemerons: FxHashMap::default(),
        }
    }

    /// # Safety
    /// The world is stopped, and `old` is valid whenever the tracer is used.
    pub(crate) unsafe fn evacuating(
        young: Range<usize>,
        old: *mut OldSpace,
        stack: Vec<usize>,
    ) -> Self {
        Self::new(Mode::Evacuating(old), young, stack)
    }

    /// # Safety
    /// The world is stopped and the nursery is empty.
    pub(crate) unsafe fn marking(stack: Vec<usize>) -> Self {
        Self::new(Mode::Marking, 1..usize::MAX, stack)
    }

    pub(crate) fn adopting() -> Self {
        Self::new(Mode::Adopting, 0..0, Vec::new())
    }

    /// Whether `object` keeps fields in a box or vector, where the barrier's slot addresses cannot be trusted.
    ///
    /// # Safety
    /// The object is alive.
    pub(crate) unsafe fn owns_outside_fields(object: Object) -> bool {
        let mut tracer = Self::new(Mode::Inspecting, 0..0, Vec::new());
        // SAFETY: guaranteed by the caller.
        unsafe { object.trace(&mut tracer) };
        tracer.saw_outside_field
    }

    #[inline(always)]
    pub fn kind(&self) -> CollectionKind {
        if self.mode == Mode::Marking { CollectionKind::Major } else { CollectionKind::Minor }
    }

    #[inline(always)]
    fn wants(&self, address: usize) -> bool {
        address.wrapping_sub(self.wanted_start) < self.wanted_size
    }

    /// Keeps what `value` refers to alive, and updates `value` later. It must stay in place during the collection.
    #[inline(always)]
    pub fn visit<T: Storable>(&mut self, value: &T) {
        // SAFETY: the word lies in `value`.
        if let Some(word) = reference_word(value).filter(|&word| self.wants(unsafe { *word })) {
            self.stack.push(word as usize);
        }
    }

    #[inline(always)]
    pub(crate) fn visit_mutable<T: Storable>(&mut self, value: &T) {
        self.saw_field = true;
        self.visit(value);
    }

    /// Traces memory outside the heap that the object being traced owns, such as the content of a box.
    #[inline]
    pub fn visit_owned<T: Trace + ?Sized>(&mut self, content: &T) {
        if T::TRACED {
            self.saw_field = false;
            content.trace(self);
            self.saw_outside_field |= self.saw_field;
        }
    }

    #[inline]
    pub(crate) fn visit_cache(&mut self, word: &AtomicUsize) {
        match self.mode {
            Mode::Adopting => word.store(cache::EMPTY, Relaxed),
            Mode::Marking if word.load(Relaxed) > cache::EMPTY => self.caches.push(word),
            _ => {}
        }
    }

    /// Keeps the object at `address` alive and returns its new address. Null stays null.
    ///
    /// # Safety
    /// `address` is null or that of an object of this heap which no earlier collection found dead or moved.
    #[inline]
    pub unsafe fn visit_address(&mut self, address: usize) -> usize {
        // SAFETY: guaranteed by the caller and by the tracer's constructor.
        unsafe {
            match self.mode {
                _ if !self.wants(address) => address,
                Mode::Evacuating(old) => self.evacuate(Object(address), &mut *old).0,
                _ => {
                    self.mark(Object(address), true);
                    address
                }
            }
        }
    }

    /// Visits a word that holds a reference or null, and updates it at once.
    ///
    /// # Safety
    /// `word` is writable, and its content is fit for [`Self::visit_address`].
    #[inline]
    pub unsafe fn visit_raw(&mut self, word: *mut usize) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            if self.wants(*word) {
                *word = self.visit_address(*word);
            }
        }
    }

    /// Visits a tagged value, and updates it at once.
    ///
    /// # Safety
    /// `slot` is writable, and if its tag is odd its payload is fit for [`Self::visit_address`].
    #[inline]
    pub unsafe fn visit_raw_slot(&mut self, slot: *mut RawSlot) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            if (*slot).tag & 1 != 0 {
                self.visit_raw((&raw mut (*slot).payload).cast());
            }
        }
    }

    /// # Safety
    /// As for [`Self::visit_raw_slot`], for `count` consecutive slots.
    pub unsafe fn visit_raw_slots(&mut self, first: *mut RawSlot, count: usize) {
        // SAFETY: guaranteed by the caller.
        (0..count).for_each(|index| unsafe { self.visit_raw_slot(first.add(index)) });
    }

    /// Counts a frame of a stack that is being traced. A deep stack makes collections dear, and so rarer.
    #[inline]
    pub fn note_frame(&mut self) {
        self.frames += 1;
    }

    /// In a major collection, arranges for `holder` to be cleared and returns true: the caller then skips its weak
    /// references. Otherwise returns false, and the caller visits them like any other.
    pub fn defer<T: WeakHolder>(&mut self, holder: &T) -> bool {
        unsafe fn clear_dead<T: WeakHolder>(
            holder: *const (),
            phase: Clearing,
            liveness: &Liveness,
        ) -> bool {
            // SAFETY: the pointer was made from a `&T` below.
            unsafe { &*holder.cast::<T>() }.clear_dead(phase, liveness)
        }
        self.saw_weak_holder = true;
        if self.mode == Mode::Marking {
            self.holders.push(Deferred {
                holder: std::ptr::from_ref(holder).cast(),
                clear_dead: clear_dead::<T>,
            });
        }
        self.mode == Mode::Marking
    }

    /// Keeps `storage` alive but not what it refers to, for a deferred holder whose entries lie in another object.
    ///
    /// # Panics
    /// Outside a major collection.
    pub fn keep_untraced(&mut self, storage: AnyGc<'_>) {
        assert!(self.mode == Mode::Marking, "only a major collection treats references as weak");
        // SAFETY: the object is alive, and old because the nursery is empty.
        unsafe { self.mark(storage.object(), false) };
    }

    /// Keeps what `value` refers to alive if `key` turns out to be, for a deferred holder. Both may be copies.
    ///
    /// # Panics
    /// Outside a major collection.
    pub fn visit_ephemeron<K: Storable, V: Storable>(&mut self, key: K, value: V) {
        assert!(self.mode == Mode::Marking, "only a major collection treats references as weak");
        let (key, value) = (Object(key.referent()), value.referent());
        // SAFETY: non-null referents are objects of this heap, and old because the nursery is empty.
        unsafe {
            if value != 0 && !old::is_marked(Object(value)) {
                if key.0 == 0 || old::is_marked(key) {
                    self.stack.push(value | DIRECT);
                } else {
                    key.change_flags(EPHEMERON_KEY, 0);
                    self.ephemerons.entry(key).or_default().push(value | DIRECT);
                }
            }
        }
    }

    /// Follows references until none is left.
    pub(crate) fn drain(&mut self) {
        // SAFETY: the stack holds words that `Trace`'s contract keeps in place, which held references when visited.
        unsafe {
            if let Mode::Evacuating(old) = self.mode {
                let look_ahead = |entry: usize| {
                    prefetch_object(*(entry as *const usize));
                    entry
                };
                self.drain_with(look_ahead, |tracer, entry| {
                    let word = entry as *mut usize;
                    // A word may have been visited twice.
                    if tracer.wants(*word) {
                        *word = tracer.evacuate(Object(*word), &mut *old).0;
                    }
                });
            } else {
                let look_ahead = |entry: usize| {
                    let address = if entry & DIRECT == 0 {
                        *(entry as *const usize)
                    } else {
                        entry & !DIRECT
                    };
                    prefetch_object(address);
                    address
                };
                self.drain_with(look_ahead, |tracer, address| tracer.mark(Object(address), true));
            }
        }
    }

    /// Entries pass through a short queue on their way from the stack. Each object's work would otherwise wait for the
    /// previous one's, and for its own cache miss.
    #[inline(always)]
    fn drain_with(
        &mut self,
        look_ahead: impl Fn(usize) -> usize,
        mut process: impl FnMut(&mut Self, usize),
    ) {
        let mut queue = [0; LOOK_AHEAD];
        let (mut head, mut tail) = (0usize, 0usize);
        loop {
            while tail - head < LOOK_AHEAD
                && let Some(entry) = self.stack.pop()
            {
                queue[tail % LOOK_AHEAD] = look_ahead(entry);
                tail += 1;
            }
            if head == tail {
                return;
            }
            process(self, queue[head % LOOK_AHEAD]);
            head += 1;
        }
    }

    /// Copies a young object to the old space, unless that was done before, and visits the copy's references.
    ///
    /// # Safety
    /// `object` is a young object.
    #[inline(always)]
    unsafe fn evacuate(&mut self, object: Object, old: &mut OldSpace) -> Object {
        // SAFETY: guaranteed by the caller. A cell is a whole number of granules, and the nursery has one to spare.
        unsafe {
            let header = object.header().load(Relaxed);
            if header & FORWARDED != 0 {
                return Object((header & !FORWARDED) as usize);
            }
            let descriptor = object.descriptor();
            let size = object.size(descriptor);
            let copy = if size <= LARGEST_CELL {
                old.allocate_cell(size)
            } else {
                old.allocate(size, false)
            };
            let copy = copy.unwrap_or_else(|| memory::exhausted(size));
            let copy_granules = |offset: usize, count: usize| {
                ((copy.0 + offset) as *mut u8)
                    .copy_from_nonoverlapping((object.0 + offset) as _, count * GRANULE);
            };
            // Two fixed-size copies that may overlap beat a call to `memcpy`.
            match size.div_ceil(GRANULE) {
                count @ ..=2 => {
                    [0, count - 1].into_iter().for_each(|at| copy_granules(at * GRANULE, 1))
                }
                count @ ..=4 => {
                    [0, count - 2].into_iter().for_each(|at| copy_granules(at * GRANULE, 2))
                }
                count @ ..=8 => {
                    [0, count - 4].into_iter().for_each(|at| copy_granules(at * GRANULE, 4))
                }
                _ => (copy.0 as *mut u8).copy_from_nonoverlapping(object.0 as _, size),
            }
            object.header().store(copy.0 as u64 | FORWARDED, Relaxed);
            if let Some(trace) = descriptor.trace {
                trace(copy, self);
            }
            copy
        }
    }

    /// # Safety
    /// `object` is an old object.
    #[inline(always)]
    unsafe fn mark(&mut self, object: Object, trace: bool) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            if old::mark(object) {
                if object.header().load(Relaxed) & EPHEMERON_KEY != 0 {
                    object.change_flags(0, EPHEMERON_KEY);
                    self.release_ephemerons(object);
                }
                if trace {
                    object.trace(self);
                }
            }
        }
    }

    #[cold]
    fn release_ephemerons(&mut self, key: Object) {
        self.stack.extend(self.ephemerons.remove(&key).into_iter().flatten());
    }
}

/// Marks an entry of the stack that is an object's own address. Only a major collection has them.
const DIRECT: usize = 1;
const LOOK_AHEAD: usize = 8;

/// Most objects reach into a second cache line.
#[inline(always)]
fn prefetch_object(address: usize) {
    memory::prefetch(address);
    memory::prefetch(address.wrapping_add(64));
}
