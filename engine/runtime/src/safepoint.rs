//! Safepoints: where a thread collects, lets others collect, takes interrupts and notices a full stack.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gradal_capture::capture;
use gradal_codegen::stack_pointer;
use gradal_heap::{Collection, CollectionKind, Liveness, RawSlot, Roots, Tracer};

use crate::mutator::Thread;
use crate::stack::{Extent, RESERVE, compiled_limit};
use crate::target::{LanguageTable, TargetCore};
use crate::{Language, Mutator, Outcome};

/// In the allocator's `stack_limit`, asks for a safepoint.
pub const REQUESTED: usize = usize::MAX;

struct ThreadRoots(*const Thread);

// SAFETY: the thread keeps references only on its stacks. What is in flight is dropped.
unsafe impl Roots for ThreadRoots {
    fn trace(&mut self, tracer: &mut Tracer) {
        // SAFETY: the thread is parked.
        let thread = unsafe { &*self.0 };
        thread.transfer_length.set(0);
        thread.pending_target.set(0);
        thread.engine.is_marked.store(tracer.kind() == CollectionKind::Major, Relaxed);
        thread.trace_stacks(tracer);
    }

    fn sweep(&mut self, liveness: &Liveness) {
        // SAFETY: the thread is parked.
        let thread = unsafe { &*self.0 };
        if liveness.kind() == CollectionKind::Major {
            thread.fibers.note_major_collection();
            thread.engine.sweep(liveness);
        }
    }
}

impl Thread {
    pub(crate) fn extent(&self) -> Extent {
        Extent {
            frame_top: self.frame_top.get(),
            frame_limit: self.frame_limit.get(),
            native_limit: self.native_limit.get(),
        }
    }

    #[inline]
    pub(crate) fn set_extent(&self, extent: Extent) {
        self.frame_top.set(extent.frame_top);
        self.frame_limit.set(extent.frame_limit);
        // If this fails, a safepoint is requested, which will install the new limit.
        let old = self.native_limit.replace(extent.native_limit);
        let _ = self.allocator.stack_limit.compare_exchange(
            compiled_limit(old),
            compiled_limit(extent.native_limit),
            Relaxed,
            Relaxed,
        );
    }

    #[inline(always)]
    pub(crate) fn require_room(&self, slots: usize) {
        let end = self.frame_top.get() + slots * size_of::<RawSlot>();
        assert!(
            end <= self.frame_limit.get() || end <= self.fibers.frame_end(),
            "the guest stack is full of scopes"
        );
    }

    fn note(&self, collection: Collection) {
        if collection.finalizers_pending || collection.cleared_weak {
            self.collection_left_work.set(true);
            self.allocator.request_safepoint();
        }
    }

    pub(crate) fn collect(&mut self, kind: CollectionKind) {
        let mut roots = ThreadRoots(self);
        let collection = self.allocator.collect(kind, &mut roots);
        self.note(collection);
    }

    /// Answers a request as far as the heap goes. Says whether guest code could tell that it happened.
    pub(crate) fn pass_safepoint(&mut self) -> bool {
        self.allocator.stack_limit.store(compiled_limit(self.native_limit.get()), SeqCst);
        let mut roots = ThreadRoots(self);
        if let Some(collection) = self.allocator.safepoint(&mut roots) {
            self.note(collection);
        }
        let has_work = self.collection_left_work.get() || self.interrupted.load(SeqCst);
        if has_work {
            self.allocator.request_safepoint();
        }
        has_work
    }

    #[cold]
    #[inline(never)]
    fn serve_safepoint(&mut self, language: &LanguageTable) -> Outcome {
        self.pass_safepoint();
        if !self.collection_left_work.replace(false) && !self.interrupted.load(SeqCst) {
            return Ok(());
        }
        // SAFETY: the table is that of the thread's language.
        unsafe { (language.at_safepoint)(self) }
    }

    /// Runs `action`, which may collect, and keeps a call's target and arguments as they are.
    pub(crate) fn keeping_call<R>(
        &mut self,
        core: &TargetCore,
        action: impl FnOnce(&mut Thread) -> R,
    ) -> R {
        let arguments = &self.transfer_items[..self.transfer_length.get()];
        let mut saved = self.fibers.current_stack().saved.borrow_mut();
        let start = saved.len();
        saved.push(RawSlot { tag: 1, payload: core.address() as u64 });
        saved.extend(arguments.iter().map(|item| item.get()));
        drop(saved);
        let result = action(self);
        let mut saved = self.fibers.current_stack().saved.borrow_mut();
        self.transfer_length.set(saved.len() - start - 1);
        saved
            .drain(start..)
            .skip(1)
            .zip(&self.transfer_items)
            .for_each(|(value, item)| item.set(value));
        result
    }

    /// Whether compiled code that is called from here surely passes the test at its entry, which it makes once it has
    /// its frame. Without a request for a safepoint, that is. It also needs room to deoptimize.
    #[inline(always)]
    pub(crate) fn has_room_for_compiled_code(&self) -> bool {
        stack_pointer()
            >= compiled_limit(self.native_limit.get()) + gradal_codegen::MAX_FRAME_BYTES + 1024
            && self.frame_top.get() <= self.frame_limit.get()
    }

    /// What every call does before its function starts, once the quick test has failed.
    pub(crate) fn check_entry(&mut self, core: &TargetCore) -> Outcome {
        if self.allocator.stack_limit.load(Relaxed) == REQUESTED {
            self.keeping_call(core, |thread| thread.serve_safepoint(core.language))?;
        }
        let extent = self.extent();
        if stack_pointer() >= extent.native_limit && extent.frame_top <= extent.frame_limit {
            return Ok(());
        }
        let again = extent.frame_limit != self.fibers.usual_frame_limit();
        if !again {
            let (frame_limit, native_limit) =
                (extent.frame_limit + RESERVE, extent.native_limit - RESERVE);
            self.set_extent(Extent { frame_limit, native_limit, ..extent });
        }
        // SAFETY: the table is that of the thread's language.
        let thrown = unsafe { (core.language.stack_overflow)(self, again) };
        self.set_extent(extent);
        Err(thrown)
    }
}

#[capture]
impl<L: Language> Mutator<L> {
    /// A safepoint, if one is due. Every loop needs one; calls have their own.
    #[intrinsic("poll")]
    #[inline(always)]
    pub fn poll(&mut self) -> Outcome {
        if self.thread.allocator.stack_limit.load(Relaxed) == REQUESTED {
            return self.thread.serve_safepoint(LanguageTable::of::<L>());
        }
        Ok(())
    }

    /// Collects now. Finalizers that become due run at the next poll or call.
    #[boundary]
    pub fn collect_young(&mut self) {
        self.thread.collect(CollectionKind::Minor);
    }

    /// Like [`Self::collect_young`], for the whole heap.
    #[boundary]
    pub fn collect_all(&mut self) {
        self.thread.collect(CollectionKind::Major);
    }

    /// Runs `wait` while other threads of the isolate are free to collect.
    #[native]
    pub fn blocking<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        let mut roots = ThreadRoots(&self.thread);
        self.thread.allocator.blocking(&mut roots, wait)
    }

    /// Whether an [`crate::Interrupter`] has been used since this was last asked.
    #[native]
    pub fn take_interrupt(&self) -> bool {
        self.thread.interrupted.swap(false, SeqCst)
    }
}
