//! Fibers: chains of calls that can be suspended with all their frames, interpreted, compiled and native.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::{fmt, io};

use gradal_codegen::{prepare_stack, switch_stack};
use gradal_heap::{CollectionKind, ExternalBytes, Rebind, Trace, Tracer};

use crate::mutator::Thread;
use crate::stack::{Stack, StackMemory};
use crate::walk::trace_stack;
use crate::{Language, Mutator};

/// Up to this many fibers switch among each other without copying.
const SHARED_STACKS: usize = 64;
/// What a suspended fiber typically takes outside the heap.
const TYPICAL_BYTES: usize = 1024;
/// Keeps the relay clear of what the main stack has below its pointer.
const RELAY_GAP: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FiberStatus {
    Unstarted,
    Suspended,
    Running,
    /// It has resumed another.
    Waiting,
    Finished,
}

#[derive(Debug)]
pub enum FiberError {
    NotSuspended,
    /// It belongs to another thread, or it was in no heap object during a collection, which then missed its frames.
    Lost,
    NoStack(io::Error),
}

impl fmt::Display for FiberError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FiberError::NotSuspended => formatter.write_str("the fiber is not suspended"),
            FiberError::Lost => {
                formatter.write_str("the fiber's frames are out of this thread's reach")
            }
            FiberError::NoStack(error) => write!(formatter, "cannot map a stack: {error}"),
        }
    }
}

impl std::error::Error for FiberError {}

pub struct FiberState {
    pub stack: Stack,
    status: Cell<FiberStatus>,
    body: Option<unsafe fn(&mut Thread, usize)>,
    argument: usize,
    /// While it runs or waits, the fiber that resumed it.
    resumer: Cell<*const FiberState>,
    /// Its thread's count of major collections, and the count up to which its frames have been traced.
    majors: Rc<Cell<u64>>,
    traced_until: Cell<u64>,
    /// Whether it is among those that have run since the last collection.
    is_dirty: Cell<bool>,
    _weight: Option<ExternalBytes>,
}

/// A suspendable chain of calls. Keep it in a heap object, through which the collector finds its frames.
///
/// Its native frames are copied away and back while it is suspended, and are never unwound if it is dropped then. So
/// code that may suspend must not lend its locals to other threads, and should own nothing that needs `Drop`.
pub struct Fiber<L> {
    state: Rc<FiberState>,
    language: PhantomData<L>,
}

impl<L> Clone for Fiber<L> {
    fn clone(&self) -> Self {
        Fiber { state: self.state.clone(), language: PhantomData }
    }
}

// SAFETY: frames change only while the fiber runs, which makes it a root of the next collection.
unsafe impl<L> Trace for Fiber<L> {
    const TRACED: bool = true;

    fn trace(&self, tracer: &mut Tracer) {
        let state = &*self.state;
        if state.status.get() == FiberStatus::Suspended
            && tracer.kind() == CollectionKind::Major
            && state.is_intact()
        {
            state.traced_until.set(state.majors.get() + 1);
            // SAFETY: the fiber is suspended, and no collection has missed it.
            unsafe { trace_stack(&state.stack, state.stack.top_activation.get(), tracer) };
        }
    }
}

// SAFETY: it names no lifetime.
unsafe impl<L> Rebind for Fiber<L> {
    type Of<'m> = Self;
}

impl FiberState {
    fn new(majors: Rc<Cell<u64>>, status: FiberStatus) -> FiberState {
        FiberState {
            stack: Stack::default(),
            status: Cell::new(status),
            body: None,
            argument: 0,
            resumer: Cell::new(std::ptr::null()),
            majors,
            traced_until: Cell::new(0),
            is_dirty: Cell::new(false),
            _weight: None,
        }
    }

    fn is_intact(&self) -> bool {
        self.status.get() != FiberStatus::Suspended || self.traced_until.get() >= self.majors.get()
    }

    fn home(&self) -> &StackMemory {
        // SAFETY: a started fiber has a home until it has finished and been left, and the thread keeps that mapped.
        unsafe { &*Rc::as_ptr(self.stack.home.borrow().as_ref().expect("the fiber has started")) }
    }
}

impl<L: Language> Fiber<L> {
    /// A fiber that runs `body` when it is first resumed.
    pub fn new(mutator: &Mutator<L>, body: fn(&mut Mutator<L>)) -> Fiber<L> {
        let state = FiberState {
            // SAFETY: the argument is `body`, and only a mutator of `L` can resume the fiber.
            body: Some(|thread, body| unsafe {
                std::mem::transmute::<usize, fn(&mut Mutator<L>)>(body)(Mutator::from_thread(
                    thread,
                ))
            }),
            argument: body as usize,
            _weight: Some(ExternalBytes::new(mutator.heap(), TYPICAL_BYTES)),
            ..FiberState::new(mutator.thread.fibers.majors.clone(), FiberStatus::Unstarted)
        };
        Fiber { state: Rc::new(state), language: PhantomData }
    }

    pub fn status(&self) -> FiberStatus {
        self.state.status.get()
    }

    /// Finishes a fiber that is unstarted or suspended, without unwinding its frames.
    pub fn abandon(&self) {
        if matches!(self.status(), FiberStatus::Unstarted | FiberStatus::Suspended) {
            self.state.status.set(FiberStatus::Finished);
            self.state.stack.vacate();
        }
    }

    pub(crate) fn stack_in(&self, thread: &Thread) -> Option<&Stack> {
        let is_reachable =
            Rc::ptr_eq(&self.state.majors, &thread.fibers.majors) && self.state.is_intact();
        is_reachable.then_some(&self.state.stack)
    }
}

/// A thread's stacks.
pub struct Fibers {
    main: Rc<FiberState>,
    current: Cell<*const FiberState>,
    shared: RefCell<Vec<Rc<StackMemory>>>,
    next_shared: Cell<usize>,
    /// Those that have run since the last collection, and so may hold young objects.
    dirty: RefCell<Vec<Rc<FiberState>>>,
    majors: Rc<Cell<u64>>,
    /// On its way from a fiber to its resumer.
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

impl Fibers {
    pub fn new() -> io::Result<Fibers> {
        let (majors, home) = (Rc::<Cell<u64>>::default(), StackMemory::new(0)?);
        let main = Rc::new(FiberState::new(majors.clone(), FiberStatus::Running));
        home.occupant.set(&main.stack);
        main.stack.home.replace(Some(home));
        let (current, shared, dirty) =
            (Cell::new(Rc::as_ptr(&main)), RefCell::default(), RefCell::default());
        Ok(Fibers {
            main,
            current,
            shared,
            next_shared: Cell::new(0),
            dirty,
            majors,
            panic: Cell::new(None),
        })
    }

    fn current(&self) -> &FiberState {
        // SAFETY: its resumer holds it, or it is the main one.
        unsafe { &*self.current.get() }
    }

    pub fn current_stack(&self) -> &Stack {
        &self.current().stack
    }

    pub fn main_stack(&self) -> &Stack {
        &self.main.stack
    }

    pub fn frame_end(&self) -> usize {
        self.current().home().frame_end()
    }

    pub fn usual_frame_limit(&self) -> usize {
        self.current().home().empty().frame_limit
    }

    pub fn note_major_collection(&self) {
        self.majors.set(self.majors.get() + 1);
    }

    /// Prefers a stack that is free, then a new one, and then takes turns.
    fn choose_home(&self) -> io::Result<Rc<StackMemory>> {
        let mut shared = self.shared.borrow_mut();
        if let Some(free) = shared.iter().find(|memory| memory.occupant.get().is_null()) {
            return Ok(free.clone());
        }
        if shared.len() < SHARED_STACKS {
            match StackMemory::new(shared.len() + 1) {
                Ok(memory) => {
                    shared.push(memory.clone());
                    return Ok(memory);
                }
                Err(error) if shared.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        let mut next = (self.next_shared.get() + 1) % shared.len();
        if std::ptr::eq(shared[next].occupant.get(), self.current_stack()) {
            next = (next + 1) % shared.len();
        }
        self.next_shared.set(next);
        Ok(shared[next].clone())
    }
}

impl Thread {
    /// Empties the main stack, and gives the top of its native half.
    pub(crate) fn reset_stack(&self) -> usize {
        let home = self.fibers.main.home();
        self.allocator.top_activation.set(0);
        self.set_extent(home.empty());
        // That installs the first limit.
        self.allocator.request_safepoint();
        self.fibers.main.stack.saved.take();
        self.fibers.main.stack.detached.take();
        home.native_top()
    }

    /// The innermost activation of `stack`, which is one of this thread's.
    pub(crate) fn top_of(&self, stack: &Stack) -> usize {
        if std::ptr::eq(stack, self.fibers.current_stack()) {
            &self.allocator.top_activation
        } else {
            &stack.top_activation
        }
        .get()
    }

    pub(crate) fn trace_stacks(&self, tracer: &mut Tracer) {
        let mut active = self.fibers.current.get();
        // SAFETY: each is held by its resumer. All these stacks have been traced by every collection since they ran.
        unsafe {
            while let Some(fiber) = active.as_ref() {
                trace_stack(&fiber.stack, self.top_of(&fiber.stack), tracer);
                active = fiber.resumer.get();
            }
            for fiber in self.fibers.dirty.take() {
                fiber.is_dirty.set(false);
                if fiber.status.get() == FiberStatus::Suspended {
                    trace_stack(&fiber.stack, fiber.stack.top_activation.get(), tracer);
                }
            }
        }
    }

    pub(crate) fn mark_dirty(&self, fiber: &Rc<FiberState>) {
        if !fiber.is_dirty.replace(true) {
            self.fibers.dirty.borrow_mut().push(fiber.clone());
        }
    }

    /// Returns when something switches back.
    ///
    /// # Safety
    /// `to` is not running, is held by someone, and has a home.
    #[inline(always)]
    unsafe fn switch_to(&self, to: &FiberState) {
        let from = self.fibers.current();
        from.stack
            .top_activation
            .set(self.allocator.top_activation.replace(to.stack.top_activation.get()));
        from.stack.extent.set(self.extent());
        self.set_extent(to.stack.extent.get());
        self.fibers.current.set(to);
        let (home, this) = (to.home(), std::ptr::from_ref(self).expose_provenance());
        // SAFETY: frames are never moved by code that runs on them. The main stack is suspended whenever a shared one
        // runs, so the relay can use what lies below it.
        unsafe {
            let pointer = if std::ptr::eq(home.occupant.get(), &to.stack) {
                to.status.set(FiberStatus::Running);
                to.stack.pointer.get()
            } else if std::ptr::eq(home, from.home()) {
                prepare_stack((self.fibers.main.stack.pointer.get() - RELAY_GAP) & !15, relay, this)
            } else {
                self.move_in_current()
            };
            switch_stack(from.stack.pointer.as_ptr(), pointer);
        }
    }

    /// Gives the stack pointer to switch to.
    ///
    /// # Safety
    /// This does not run on the current fiber's home.
    #[inline(never)]
    unsafe fn move_in_current(&self) -> usize {
        let fiber = self.fibers.current();
        // SAFETY: the home is not in use.
        unsafe {
            fiber.stack.move_in(fiber.home());
            if fiber.status.replace(FiberStatus::Running) == FiberStatus::Unstarted {
                return prepare_stack(
                    fiber.home().native_top(),
                    start,
                    std::ptr::from_ref(self).expose_provenance(),
                );
            }
        }
        fiber.stack.pointer.get()
    }

    fn leave_fiber(&self, status: FiberStatus) {
        let fiber = self.fibers.current();
        fiber.status.set(status);
        fiber.traced_until.set(fiber.majors.get());
        // SAFETY: the resumer waits in `resume`.
        unsafe { self.switch_to(&*fiber.resumer.replace(std::ptr::null())) };
    }
}

/// Takes over for a moment when a fiber switches to one with the same home.
unsafe extern "C" fn relay(thread: usize) -> ! {
    // SAFETY: `switch_to` passes itself, and runs this on a part of the main stack.
    unsafe { switch_stack(&mut 0, (*(thread as *const Thread)).move_in_current()) };
    unreachable!("nothing switches back to the relay")
}

unsafe extern "C" fn start(thread: usize) -> ! {
    // SAFETY: the resumer has lent us the thread, and the fiber's body was made for it.
    let thread = unsafe { &mut *(thread as *mut Thread) };
    let &FiberState { body, argument, .. } = thread.fibers.current();
    // SAFETY: as above.
    let result =
        catch_unwind(AssertUnwindSafe(|| body.map(|body| unsafe { body(thread, argument) })));
    thread.fibers.panic.set(result.err());
    thread.fibers.current().home().occupant.set(std::ptr::null());
    thread.leave_fiber(FiberStatus::Finished);
    unreachable!("nothing resumes a finished fiber")
}

impl<L: Language> Mutator<L> {
    /// Runs `fiber` until it suspends or finishes. The transfer buffer carries values both ways.
    #[inline]
    pub fn resume(&mut self, fiber: Fiber<L>) -> Result<FiberStatus, FiberError> {
        let (thread, state) = (&self.thread, &fiber.state);
        fiber.stack_in(thread).ok_or(FiberError::Lost)?;
        match state.status.get() {
            FiberStatus::Suspended => {}
            FiberStatus::Unstarted => {
                let home = thread.fibers.choose_home().map_err(FiberError::NoStack)?;
                state.stack.extent.set(home.empty());
                state.stack.home.replace(Some(home));
            }
            _ => return Err(FiberError::NotSuspended),
        }
        state.resumer.set(thread.fibers.current.get());
        thread.fibers.current().status.set(FiberStatus::Waiting);
        // SAFETY: we hold it, and it was not running.
        unsafe { thread.switch_to(state) };
        if state.status.get() == FiberStatus::Suspended {
            thread.mark_dirty(state);
        } else {
            state.stack.vacate();
            if let Some(panic) = thread.fibers.panic.take() {
                resume_unwind(panic);
            }
        }
        Ok(state.status.get())
    }

    /// Whether there is a fiber to suspend.
    #[inline]
    pub fn is_in_fiber(&self) -> bool {
        !self.thread.fibers.current().resumer.get().is_null()
    }

    /// Goes back to whoever resumed the running fiber, and returns when that is resumed again.
    ///
    /// # Panics
    /// Outside a fiber.
    #[inline]
    pub fn suspend(&mut self) {
        assert!(self.is_in_fiber(), "only a fiber can be suspended");
        self.thread.leave_fiber(FiberStatus::Suspended);
    }

    /// Has the next collection look at a suspended fiber whose frames were written from outside.
    pub(crate) fn touch(&self, fiber: &Fiber<L>) {
        self.thread.mark_dirty(&fiber.state);
    }
}
