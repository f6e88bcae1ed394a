//! A thread's access to the heap: allocation, the write barrier's slow path, and finalizer registration.

use std::cell::{Cell, UnsafeCell};
use std::fmt;
use std::marker::PhantomPinned;
use std::mem::{needs_drop, offset_of};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gradal_capture::{Data, boundary, capture};

use crate::header::{FINALIZABLE, Object, REMEMBERED};
use crate::heap::{Log, Spaces};
use crate::root::RootCell;
use crate::{AnyGc, Gc, Heap, Storable, Trace, Tracer, header_of, memory, size_of_object};

/// How much of the nursery a thread takes at a time.
const BUFFER_SIZE: usize = 64 << 10;
/// Larger objects are born old, so they are never copied.
const LARGEST_YOUNG: usize = 256 << 10;
/// The number of remembered slots that asks for a collection.
const REMEMBERED_SLOTS: usize = 128 << 10;
const IDENTITY_BATCH: u32 = 256;

/// The system or the heap's limit refused an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
pub struct OutOfMemory;

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("not enough memory")
    }
}

impl std::error::Error for OutOfMemory {}

/// One thread's part of a heap. Compiled code reads its first six words.
#[repr(C)]
pub struct Allocator {
    top: Cell<usize>,
    limit: Cell<usize>,
    young_start: usize,
    young_size: usize,
    /// `usize::MAX` asks the thread to call [`Self::safepoint`]. Any other value is the runtime's own.
    pub stack_limit: AtomicUsize,
    /// Reserved for the runtime.
    pub top_activation: Cell<usize>,
    log: UnsafeCell<Log>,
    remembered_limit: Cell<usize>,
    /// The last identity handed out. A multiple of the batch size means that the batch is used up.
    last_identity: Cell<u32>,
    pub(crate) attached: Cell<bool>,
    heap: Arc<Heap>,
    /// Other threads reach the allocator by address, even while it is borrowed exclusively.
    _pinned: PhantomPinned,
}

impl Allocator {
    pub const TOP_OFFSET: usize = offset_of!(Self, top);
    pub const LIMIT_OFFSET: usize = offset_of!(Self, limit);
    pub const YOUNG_START_OFFSET: usize = offset_of!(Self, young_start);
    pub const YOUNG_SIZE_OFFSET: usize = offset_of!(Self, young_size);
    pub const STACK_LIMIT_OFFSET: usize = offset_of!(Self, stack_limit);
    pub const TOP_ACTIVATION_OFFSET: usize = offset_of!(Self, top_activation);

    /// An allocator that becomes usable with [`Self::attach`], once it is at its final address.
    pub fn new(heap: Arc<Heap>) -> Self {
        Self {
            top: Cell::new(0),
            limit: Cell::new(0),
            young_start: heap.young.start,
            young_size: heap.young.len(),
            stack_limit: AtomicUsize::new(0),
            top_activation: Cell::new(0),
            log: UnsafeCell::default(),
            remembered_limit: Cell::new(REMEMBERED_SLOTS),
            last_identity: Cell::new(0),
            attached: Cell::new(false),
            heap,
            _pinned: PhantomPinned,
        }
    }

    #[inline(always)]
    pub fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    #[inline(always)]
    #[capture(where T: Data)]
    #[intrinsic("allocate", header_of::<T>(), size_of_object::<T>() as u64)]
    pub fn allocate<T: Trace>(&self, value: T) -> Gc<'_, T> {
        // SAFETY: the memory is fresh and of the right size.
        unsafe { self.initialize(self.reserve(const { size_of_object::<T>() }, None), value) }
    }

    /// Allocates an object that never moves, and makes the [`crate::Cache`]s in it usable.
    #[capture(where T: Data)]
    #[boundary]
    pub fn allocate_fixed<T: Trace>(&self, value: T) -> Gc<'_, T> {
        // SAFETY: the memory is fresh and of the right size.
        let fixed =
            unsafe { self.initialize(self.reserve_fixed(const { size_of_object::<T>() }), value) };
        T::trace(&fixed, &mut Tracer::adopting());
        fixed
    }

    /// # Safety
    /// `object` is fresh memory for a `T`.
    #[inline(always)]
    unsafe fn initialize<T: Trace>(&self, object: Object, value: T) -> Gc<'_, T> {
        // SAFETY: guaranteed by the caller.
        unsafe {
            (object.0 as *mut u64).write(header_of::<T>());
            object.value::<T>().write(value);
            if needs_drop::<T>() {
                self.register_drop(object);
            }
            Gc::from_address(object.0)
        }
    }

    /// Takes `size` bytes from the thread's buffer, and zeroes those from the offset `zero_from` on.
    #[inline(always)]
    fn bump(&self, size: usize, zero_from: Option<usize>) -> Option<Object> {
        let top = self.top.get();
        if size > self.limit.get() - top {
            return None;
        }
        self.top.set(top + size);
        if let Some(offset) = zero_from {
            // SAFETY: the bytes were just taken from the buffer.
            unsafe { ((top + offset) as *mut u8).write_bytes(0, size - offset) };
        }
        Some(Object(top))
    }

    /// Memory for an object, whose header must be written before the next collection.
    #[inline(always)]
    pub(crate) fn reserve(&self, size: usize, zero_from: Option<usize>) -> Object {
        self.bump(size, zero_from)
            .unwrap_or_else(|| self.reserve_or_abort(size, zero_from.is_some()))
    }

    #[inline(always)]
    pub(crate) fn try_reserve(
        &self,
        size: usize,
        zero_from: Option<usize>,
    ) -> Result<Object, OutOfMemory> {
        self.bump(size, zero_from)
            .map_or_else(|| self.reserve_within_limit(size, zero_from.is_some()), Ok)
    }

    pub(crate) fn reserve_fixed(&self, size: usize) -> Object {
        self.reserve_old(&mut self.heap.spaces(), size, false)
            .unwrap_or_else(|| memory::exhausted(size))
    }

    #[cold]
    #[inline(never)]
    fn reserve_or_abort(&self, size: usize, zeroed: bool) -> Object {
        self.reserve_slow(size, zeroed).unwrap_or_else(|| memory::exhausted(size))
    }

    #[cold]
    #[inline(never)]
    fn reserve_within_limit(&self, size: usize, zeroed: bool) -> Result<Object, OutOfMemory> {
        if self
            .heap
            .config
            .max_bytes
            .is_some_and(|limit| self.bytes_in_use().saturating_add(size) > limit)
        {
            return Err(OutOfMemory);
        }
        self.reserve_slow(size, zeroed).ok_or(OutOfMemory)
    }

    fn reserve_slow(&self, size: usize, zeroed: bool) -> Option<Object> {
        let spaces = &mut *self.heap.spaces();
        self.return_buffer(spaces);
        let start = spaces.nursery.used.end;
        let room = self.heap.young.end - start;
        if size > LARGEST_YOUNG.min(room) {
            return self.reserve_old(spaces, size, zeroed);
        }
        assert!(self.attached.get(), "the allocator is not attached");
        let wanted = match spaces.pacing.budget.saturating_sub(spaces.spent()) {
            _ if self.heap.config.collect_constantly => size,
            left if left >= size => left.min(BUFFER_SIZE) & !7,
            _ => {
                spaces.minor_requested = true;
                BUFFER_SIZE / 16
            }
        };
        spaces.nursery.used.end += wanted.clamp(size, room);
        self.top.set(start);
        self.limit.set(spaces.nursery.used.end);
        if spaces.minor_requested || self.heap.config.collect_constantly {
            self.request_collection(spaces);
        }
        self.bump(size, zeroed.then_some(0))
    }

    fn reserve_old(&self, spaces: &mut Spaces, size: usize, zeroed: bool) -> Option<Object> {
        assert!(self.attached.get(), "the allocator is not attached");
        let object = spaces.old.allocate(size, zeroed)?;
        // Initializing stores have no barrier.
        self.with_log(|log| log.objects.push(object));
        spaces.debt += size;
        self.check_budget(spaces);
        Some(object)
    }

    /// Gives up the buffer. Its rest goes back to the nursery unless another thread has taken one since.
    pub(crate) fn return_buffer(&self, spaces: &mut Spaces) {
        if self.limit.get() == spaces.nursery.used.end {
            spaces.nursery.used.end = self.top.get();
        }
        self.top.set(0);
        self.limit.set(0);
    }

    fn unused_buffer(&self) -> usize {
        self.limit.get() - self.top.get()
    }

    fn check_budget(&self, spaces: &mut Spaces) {
        if spaces.spent() - self.unused_buffer() >= spaces.pacing.budget
            || self.heap.config.collect_constantly
        {
            self.request_collection(spaces);
        }
    }

    fn request_collection(&self, spaces: &mut Spaces) {
        spaces.minor_requested = true;
        if !spaces.stopped {
            self.request_safepoint();
        }
    }

    #[inline]
    pub fn request_safepoint(&self) {
        self.stack_limit.store(usize::MAX, SeqCst);
    }

    #[inline(always)]
    pub fn safepoint_requested(&self) -> bool {
        self.stack_limit.load(Relaxed) == usize::MAX
    }

    /// Counts `bytes` as allocated and instantly dead, for an allocation that the compiler removed.
    #[inline]
    #[boundary]
    pub fn charge(&self, bytes: usize) {
        if self.bump(bytes.saturating_add(7) & !7, None).is_none() {
            let spaces = &mut *self.heap.spaces();
            spaces.charged = spaces.charged.saturating_add(bytes);
            self.check_budget(spaces);
        }
    }

    /// The bytes of all objects not yet found dead, with their [`ExternalBytes`].
    pub fn bytes_in_use(&self) -> usize {
        let spaces = self.heap.spaces();
        let young = spaces.nursery.used.len() - self.unused_buffer();
        (self.heap.old_bytes(&spaces) + young).saturating_add(spaces.charged)
    }

    /// [`Self::bytes_in_use`] without the [`Overhead`].
    pub fn program_bytes(&self) -> usize {
        self.bytes_in_use().saturating_sub(self.heap.overhead_bytes.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn is_young_address(&self, address: usize) -> bool {
        address.wrapping_sub(self.young_start) < self.young_size
    }

    /// Whether the next collection may move `object`. Any other object stays where it is for life.
    #[inline(always)]
    #[boundary(read_only)]
    pub fn is_young(&self, object: AnyGc<'_>) -> bool {
        self.is_young_address(object.address())
    }

    /// Records that `value` was stored at `slot`. A slot outside the heap is ignored.
    #[inline(always)]
    pub(crate) fn write_barrier<T: Storable>(&self, slot: *mut T, value: &T) {
        if self.is_young_address(value.referent()) && !self.is_young_address(slot as usize) {
            self.remember_slot(slot as usize | usize::from(T::TAGGED));
        }
    }

    #[cold]
    #[inline(never)]
    fn remember_slot(&self, entry: usize) {
        let length = self.with_log(|log| {
            if log.slots.last() != Some(&entry) {
                log.slots.push(entry);
            }
            log.slots.len()
        });
        if length >= self.remembered_limit.get() {
            self.remembered_set_is_full();
        }
    }

    #[cold]
    fn remembered_set_is_full(&self) {
        // Still full after asking once: collection is stopped or far away, so keep the set from growing without end.
        if self.remembered_limit.get() > REMEMBERED_SLOTS {
            self.with_log(|log| {
                log.slots.sort_unstable();
                log.slots.dedup();
            });
        }
        self.remembered_limit.set(self.with_log(|log| log.slots.len()).max(REMEMBERED_SLOTS) * 2);
        self.request_collection(&mut self.heap.spaces());
    }

    /// Has the next minor collection trace all of `object`, whose references changed without a barrier.
    #[inline]
    #[boundary]
    pub fn remember_object(&self, object: AnyGc<'_>) {
        if !self.is_young(object) && object.header().load(Relaxed) & REMEMBERED == 0 {
            object.header().fetch_or(REMEMBERED, Relaxed);
            self.with_log(|log| log.objects.push(object.object()));
        }
    }

    #[inline(always)]
    fn with_log<R>(&self, action: impl FnOnce(&mut Log) -> R) -> R {
        // SAFETY: only this thread uses the log, or the collector while it is parked, and no action re-enters.
        action(unsafe { &mut *self.log.get() })
    }

    pub(crate) fn take_log(&self) -> Log {
        self.remembered_limit.set(REMEMBERED_SLOTS);
        self.with_log(std::mem::take)
    }

    /// Hands back the emptied log, for its capacity.
    pub(crate) fn restore_log(&self, emptied: Log) {
        self.with_log(|log| *log = emptied);
    }

    pub(crate) fn register_drop(&self, object: Object) {
        self.with_log(|log| log.droppable.push(object));
    }

    pub(crate) fn register_root(&self, cell: Arc<RootCell>) {
        self.with_log(|log| log.roots.push(cell));
        // Only a collection frees the cell.
        self.charge(size_of::<RootCell>());
    }

    pub(crate) fn next_identity(&self) -> u32 {
        let mut last = self.last_identity.get();
        if last.is_multiple_of(IDENTITY_BATCH) {
            last = self.heap.next_identity.fetch_add(IDENTITY_BATCH, Relaxed);
        }
        self.last_identity.set(last.wrapping_add(1));
        if last == u32::MAX { self.next_identity() } else { last + 1 }
    }

    /// Has `object` queued for [`Self::next_finalizable`] when it becomes unreachable. Does nothing if it is already
    /// registered or queued.
    #[boundary]
    pub fn register_finalizer(&self, object: AnyGc<'_>) {
        if object.header().fetch_or(FINALIZABLE, Relaxed) & FINALIZABLE == 0 {
            let mut spaces = self.heap.spaces();
            spaces.finalizable.push(object.object());
            spaces.pacing.note_observer();
        }
    }

    /// Takes the next object to finalize. Those that died together come in reverse order of registration.
    pub fn next_finalizable(&self) -> Option<AnyGc<'_>> {
        let object = self.heap.spaces().finalizer_queue.pop_front()?;
        // SAFETY: the queue kept the object alive.
        let object = unsafe { AnyGc::from_address(object.0) };
        object.header().fetch_and(!FINALIZABLE, Relaxed);
        Some(object)
    }

    /// Queues every registered object, reachable or not, as at shutdown.
    pub fn queue_all_finalizers(&self) {
        let spaces = &mut *self.heap.spaces();
        spaces.finalizer_queue.extend(spaces.finalizable.drain(..).rev());
        spaces.old_finalizable = 0;
        spaces.young_in_queue = true;
    }
}

/// Counts memory outside the heap as in use until it is dropped. Keep it in the object that owns the memory.
pub struct ExternalBytes {
    bytes: AtomicUsize,
    total: Arc<AtomicUsize>,
}

impl ExternalBytes {
    pub fn new(allocator: &Allocator, bytes: usize) -> Self {
        let external =
            Self { bytes: AtomicUsize::new(0), total: Arc::clone(&allocator.heap.external_bytes) };
        external.set(allocator, bytes);
        external
    }

    pub fn set(&self, allocator: &Allocator, bytes: usize) {
        let previous = self.bytes.swap(bytes, Relaxed);
        self.total.fetch_add(bytes.wrapping_sub(previous), Relaxed);
        if bytes > previous {
            let spaces = &mut *allocator.heap.spaces();
            spaces.debt = spaces.debt.saturating_add(bytes - previous);
            allocator.check_budget(spaces);
        }
    }
}

impl Drop for ExternalBytes {
    fn drop(&mut self) {
        self.total.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

/// Says, for as long as it lives, that some of the bytes in use are the engine's and not the program's: compiled code
/// and inline caches, say, which appear at times that the program cannot foresee.
#[derive(Default)]
pub struct Overhead {
    bytes: usize,
    total: Option<Arc<AtomicUsize>>,
}

impl Overhead {
    pub fn new(allocator: &Allocator, bytes: usize) -> Self {
        allocator.heap.overhead_bytes.fetch_add(bytes, Relaxed);
        Self { bytes, total: Some(Arc::clone(&allocator.heap.overhead_bytes)) }
    }
}

impl Drop for Overhead {
    fn drop(&mut self) {
        self.total.iter().for_each(|total| _ = total.fetch_sub(self.bytes, Relaxed));
    }
}

/// Compiled code's allocation, when `top + size` passes `limit`. The memory is not zeroed.
///
/// # Safety
/// `size` is a non-zero multiple of 8. Before the next safepoint the caller writes a header and a whole value of that
/// size, of a type that needs no `Drop`.
pub unsafe extern "C" fn allocate_slow(allocator: &Allocator, size: usize) -> usize {
    allocator.reserve(size, None).0
}

/// Compiled code's write barrier, when a young value went into a slot that is not young.
///
/// # Safety
/// `entry` is the address of a reference, or one more than the address of a tagged value's tag.
pub unsafe extern "C" fn remember_slot_slow(allocator: &Allocator, entry: usize) {
    allocator.remember_slot(entry);
}
