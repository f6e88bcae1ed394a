//! Safepoints: stopping the world for a collection, blocking regions and handshakes.
//!
//! A thread is *running* or *parked*. A parked thread has lent out its roots and touches no object. The collector holds
//! the registry's lock while it works, so that no thread can attach or resume meanwhile.

use std::ptr::NonNull;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::collect::Collector;
use crate::{Allocator, Collection, CollectionKind, Heap, Roots};

struct Member {
    allocator: *const Allocator,
    /// Present while the thread is parked.
    roots: Option<NonNull<dyn Roots>>,
    /// The latest handshake that the thread has answered; `u64::MAX` while it waits in one of its own.
    answered: u64,
}

// SAFETY: other threads use only the allocator's atomic word while its owner runs, and the rest while it is parked.
unsafe impl Send for Member {}

#[derive(Default)]
struct Registry {
    members: Vec<Member>,
    /// A thread is waiting for the others to park.
    stopping: bool,
    handshakes: u64,
    waiters: usize,
}

type Locked<'a> = MutexGuard<'a, Registry>;

#[derive(Default)]
pub(crate) struct World {
    registry: Mutex<Registry>,
    changed: Condvar,
}

impl Registry {
    fn member(&mut self, allocator: &Allocator) -> &mut Member {
        let found =
            self.members.iter_mut().find(|member| std::ptr::eq(member.allocator, allocator));
        found.expect("the allocator is not attached, or has moved")
    }

    fn interrupt_others(&self, allocator: &Allocator) {
        for member in
            self.members.iter().filter(|member| !std::ptr::eq(member.allocator, allocator))
        {
            // SAFETY: an allocator leaves the registry before it is dropped, and this touches only an atomic.
            unsafe { &*member.allocator }.request_safepoint();
        }
    }
}

impl World {
    fn lock(&self) -> Locked<'_> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waking costs a system call, which a lone thread never pays.
    fn notify(&self, registry: &Registry) {
        if registry.waiters != 0 {
            self.changed.notify_all();
        }
    }

    fn wait_until<'a>(
        &self,
        mut registry: Locked<'a>,
        done: impl Fn(&Registry) -> bool,
    ) -> Locked<'a> {
        registry.waiters += 1;
        registry = self
            .changed
            .wait_while(registry, |state| !done(state))
            .unwrap_or_else(PoisonError::into_inner);
        registry.waiters -= 1;
        registry
    }

    /// The caller must [`Self::resume`] before it uses `roots` again.
    fn park(&self, allocator: &Allocator, roots: &mut dyn Roots) -> Locked<'_> {
        // SAFETY: only the lifetime changes, and the pointer is withdrawn before the borrow ends.
        let roots = unsafe {
            std::mem::transmute::<NonNull<dyn Roots + '_>, NonNull<dyn Roots>>(roots.into())
        };
        let mut registry = self.lock();
        registry.member(allocator).roots = Some(roots);
        self.notify(&registry);
        registry
    }

    fn resume(&self, registry: Locked<'_>, allocator: &Allocator) {
        let mut registry = self.wait_until(registry, |registry| !registry.stopping);
        let answered = registry.handshakes;
        *registry.member(allocator) = Member { allocator, roots: None, answered };
    }
}

impl Allocator {
    /// Joins the heap as a running thread, which must from now on answer requests for a safepoint.
    ///
    /// # Safety
    /// - The allocator does not move until it is dropped.
    /// - References and caches of one heap are never stored in another, or used with another's allocator.
    /// - If several threads attach, each uses another's objects only where their types are `Sync`, and the heap's
    ///   objects may be dropped by any of them.
    pub unsafe fn attach(&self) {
        assert!(!self.attached.replace(true), "the allocator is already attached");
        let world = &self.heap().world;
        let mut registry = world.wait_until(world.lock(), |registry| !registry.stopping);
        let answered = registry.handshakes;
        registry.members.push(Member { allocator: self, roots: None, answered });
    }

    /// An attached allocator in a box.
    ///
    /// # Safety
    /// As for [`Self::attach`].
    pub unsafe fn attached(heap: Arc<Heap>) -> Box<Self> {
        let allocator = Box::new(Self::new(heap));
        // SAFETY: guaranteed by the caller.
        unsafe { allocator.attach() };
        allocator
    }

    /// Answers a request for a safepoint: lets other threads collect or finish a handshake, and collects if that is
    /// due. Restore `stack_limit` *before* the call, so that no request is lost.
    pub fn safepoint(&mut self, roots: &mut dyn Roots) -> Option<Collection> {
        self.stop(None, roots)
    }

    /// Collects now, even if automatic collection is stopped.
    pub fn collect(&mut self, kind: CollectionKind, roots: &mut dyn Roots) -> Collection {
        self.stop(Some(kind), roots).expect("a requested collection always runs")
    }

    fn stop(&self, requested: Option<CollectionKind>, roots: &mut dyn Roots) -> Option<Collection> {
        let heap = &**self.heap();
        let world = &heap.world;
        let mut registry = world.wait_until(world.park(self, roots), |registry| !registry.stopping);
        let due = requested.is_some() || {
            let spaces = heap.spaces();
            spaces.minor_requested && !spaces.stopped
        };
        let mut collection = None;
        if due {
            registry.stopping = true;
            registry.interrupt_others(self);
            registry = world.wait_until(registry, |state| {
                state.members.iter().all(|member| member.roots.is_some())
            });
            // SAFETY: every member is parked, so it has lent us its allocator and its roots.
            let borrow = |member: &Member| unsafe {
                Some((&*member.allocator, &mut *member.roots?.as_ptr() as _))
            };
            let mut threads: Vec<(&Allocator, &mut dyn Roots)> =
                registry.members.iter().filter_map(borrow).collect();
            let mut collector =
                Collector { heap, spaces: &mut heap.spaces(), threads: &mut threads };
            let run =
                || collector.run(requested.unwrap_or(CollectionKind::Minor), requested.is_none());
            // Unwinding would hand half-moved objects back to safe code.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
            collection = Some(outcome.unwrap_or_else(|_| std::process::abort()));
            registry.stopping = false;
            world.notify(&registry);
        }
        world.resume(registry, self);
        collection
    }

    /// Runs `wait` parked, so that other threads can collect meanwhile.
    pub fn blocking<R>(&mut self, roots: &mut dyn Roots, wait: impl FnOnce() -> R) -> R {
        struct Resume<'a>(&'a Allocator);

        impl Drop for Resume<'_> {
            fn drop(&mut self) {
                let world = &self.0.heap().world;
                world.resume(world.lock(), self.0);
            }
        }

        drop(self.heap().world.park(self, roots));
        let _resume = Resume(self);
        wait()
    }

    /// Returns once every other thread has passed a safepoint, is parked, or is in a handshake of its own. Those of the
    /// last two kinds find a safepoint requested when they go on. No collection runs meanwhile.
    pub fn handshake(&self) {
        let world = &self.heap().world;
        let mut registry = world.lock();
        registry.handshakes += 1;
        let handshake = registry.handshakes;
        registry.member(self).answered = u64::MAX;
        registry.interrupt_others(self);
        world.notify(&registry);
        let answered = |member: &Member| member.roots.is_some() || member.answered >= handshake;
        registry = world.wait_until(registry, |registry| registry.members.iter().all(answered));
        registry.member(self).answered = registry.handshakes;
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        if !self.attached.get() {
            return;
        }
        let heap = self.heap();
        let mut registry = heap.world.lock();
        registry.members.retain(|member| !std::ptr::eq(member.allocator, self));
        let spaces = &mut *heap.spaces();
        self.return_buffer(spaces);
        spaces.orphaned_logs.push(self.take_log());
        heap.world.notify(&registry);
    }
}
