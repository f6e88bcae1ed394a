//! A thread that runs guest code.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gradal_capture::{Opaque, capture};
use gradal_evaluator::Layout;
use gradal_heap::{Allocator, Gc, HEADER_SIZE, RawSlot};

use crate::engine::Engine;
use crate::fiber::Fibers;
use crate::frame::FrameHeader;
use crate::target::TargetCore;
use crate::transfer::TRANSFER_CAPACITY;
use crate::{Language, Options, StatisticsHandle};

/// The most words that a value has.
pub const MAXIMUM_RESULT_WORDS: usize = 64;

/// The part of a mutator that is the same for every language. Compiled code calls it the context.
#[repr(C)]
pub struct Thread {
    pub allocator: Allocator,
    pub transfer_length: Cell<usize>,
    /// The target of the prepared call, plus one for a tail call. A collection resets it to zero.
    pub pending_target: Cell<usize>,
    /// The running stack's [`crate::stack::Extent`].
    pub frame_top: Cell<usize>,
    pub frame_limit: Cell<usize>,
    pub native_limit: Cell<usize>,
    pub realm: usize,
    pub stress_countdown: Cell<i64>,
    pub interrupted: AtomicBool,
    /// A collection has left work for [`Language::at_safepoint`].
    pub collection_left_work: Cell<bool>,
    pub engine: Arc<Engine>,
    pub fibers: Fibers,
    pub loop_results: UnsafeCell<[u64; MAXIMUM_RESULT_WORDS]>,
    /// Only the pages that get used take memory.
    pub transfer_items: [Cell<RawSlot>; TRANSFER_CAPACITY],
}

pub const LAYOUT: Layout = Layout {
    transfer_length: offset_of!(Thread, transfer_length) as i32,
    transfer_items: offset_of!(Thread, transfer_items) as i32,
    pending_target: offset_of!(Thread, pending_target) as i32,
    stress_countdown: offset_of!(Thread, stress_countdown) as i32,
    loop_results: offset_of!(Thread, loop_results) as i32,
    target_entry: (HEADER_SIZE + offset_of!(TargetCore, entry)) as i32,
    frame_position: offset_of!(FrameHeader, position) as i32,
    frame_slots: size_of::<FrameHeader>() as i32,
};

/// A thread's access to an isolate of the language `L`.
///
/// Heap references borrow it. Whatever may collect takes `&mut`, so a reference that would go stale is a compile
/// error; values cross such a point in a [`crate::Frame`], a [`crate::Scope`] or a root.
#[repr(transparent)]
pub struct Mutator<L> {
    pub(crate) thread: Thread,
    language: PhantomData<L>,
}

// SAFETY: captured code reaches its parts only through methods.
unsafe impl<L> Opaque for Mutator<L> {}

impl<L: Language> Mutator<L> {
    /// # Safety
    /// The thread runs `L`.
    pub(crate) unsafe fn from_thread(thread: &mut Thread) -> &mut Self {
        // SAFETY: the two have the same layout.
        unsafe { &mut *std::ptr::from_mut(thread).cast() }
    }

    pub fn options(&self) -> &Options {
        &self.thread.engine.options
    }

    pub fn statistics(&self) -> StatisticsHandle {
        StatisticsHandle::new(&self.thread)
    }
}

#[capture]
impl<L: Language> Mutator<L> {
    #[intrinsic("reinterpret")]
    #[inline(always)]
    pub fn heap(&self) -> &Allocator {
        &self.thread.allocator
    }

    /// It is a constant in compiled code.
    #[intrinsic("realm")]
    #[inline(always)]
    pub fn realm(&self) -> Gc<'_, L::Realm<'_>> {
        // SAFETY: the engine keeps the realm alive, and it does not move.
        unsafe { Gc::from_address(self.thread.realm) }
    }
}
