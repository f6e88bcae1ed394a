//! Making, entering and dropping an instance of a language.

use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gradal_heap::{Allocator, AnyRoot, Config, Heap};

use crate::engine::{Engine, lock};
use crate::fiber::Fibers;
use crate::mapping::Mapping;
use crate::mutator::Thread;
use crate::{Language, Mutator, Options, StatisticsHandle};

/// A heap, its compiled code and a mutator. Isolates share nothing that a guest can see.
pub struct Isolate<L: Language> {
    /// Holds the [`Thread`], whose address is in every suspended frame.
    memory: Arc<Mapping>,
    /// False for the other threads of [`Mutator::run_threads`].
    is_owner: bool,
    language: PhantomData<*mut L>,
}

impl<L: Language> Isolate<L> {
    /// Fails if the system refuses the address space.
    pub fn new(
        options: Options,
        realm: impl for<'m> FnOnce(&'m Allocator) -> L::Realm<'m> + Send,
    ) -> io::Result<Self> {
        let heap = Heap::new(Config {
            collect_constantly: options.collect_constantly,
            ..Config::default()
        });
        let mut isolate = Self::attach(Engine::new(options), heap, true)?;
        let thread = isolate.thread();
        let realm = thread.allocator.allocate_fixed(realm(&thread.allocator)).erase();
        thread.engine.realm.get_or_init(|| AnyRoot::new(&thread.allocator, realm));
        thread.realm = realm.address();
        Ok(isolate)
    }

    fn attach(engine: Arc<Engine>, heap: Arc<Heap>, is_owner: bool) -> io::Result<Self> {
        let (memory, fibers) = (Mapping::new(size_of::<Thread>())?, Fibers::new()?);
        let thread = memory.start() as *mut Thread;
        // SAFETY: zeros are valid for the fields not written here, and the mapping keeps the allocator in place.
        // Closures that enter an isolate are `Send`, so they carry no reference from one heap into another.
        unsafe {
            (&raw mut (*thread).allocator).write(Allocator::new(heap));
            (&raw mut (*thread).realm).write(engine.realm.get().map_or(0, AnyRoot::address));
            (&raw mut (*thread).interrupted).write(AtomicBool::new(false));
            (&raw mut (*thread).engine).write(engine);
            (&raw mut (*thread).fibers).write(fibers);
            (*thread).allocator.attach();
        }
        Ok(Isolate { memory: Arc::new(memory), is_owner, language: PhantomData })
    }

    fn thread(&mut self) -> &mut Thread {
        // SAFETY: `attach` put it there.
        unsafe { &mut *(self.memory.start() as *mut Thread) }
    }

    /// Calls `body` on the isolate's own stack.
    pub fn run<R: Send>(&mut self, body: impl FnOnce(&mut Mutator<L>) -> R + Send) -> R {
        unsafe extern "C" fn enter(argument: usize) -> usize {
            // SAFETY: the argument is the address of `task` below.
            unsafe { (*(argument as *mut &mut dyn FnMut()))() };
            0
        }
        let thread = self.thread();
        let top = thread.reset_stack();
        let (body, result) = (Cell::new(Some(body)), Cell::new(None));
        let mut task: &mut dyn FnMut() = &mut || {
            // SAFETY: the thread was made for `L`.
            let mutator = unsafe { Mutator::from_thread(thread) };
            result.set(body.take().map(|body| catch_unwind(AssertUnwindSafe(|| body(mutator)))));
        };
        // SAFETY: nothing is on that stack, and no panic leaves the task.
        unsafe { gradal_codegen::call_on_stack(top, enter, (&raw mut task).expose_provenance()) };
        result.take().expect("the task has run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub fn interrupter(&self) -> Interrupter {
        Interrupter { memory: self.memory.clone() }
    }

    pub fn statistics(&mut self) -> StatisticsHandle {
        StatisticsHandle::new(self.thread())
    }
}

impl<L: Language> Drop for Isolate<L> {
    fn drop(&mut self) {
        if self.is_owner {
            let thread = self.thread();
            thread.engine.shut_down();
            // The handles that outlive the heap keep its last figures.
            lock(&thread.engine.statistics).heap = thread.allocator.heap().statistics();
        }
        // SAFETY: nothing uses the thread any more but interrupters, which only store to two plain words.
        unsafe { std::ptr::drop_in_place(self.thread()) };
    }
}

impl<L: Language> Mutator<L>
where
    L::Code: Sync,
    for<'m> L::Constants<'m>: Sync,
    for<'m> L::Realm<'m>: Sync,
{
    /// Runs `body` on `count` new threads of this isolate, each with its number, and waits for them all.
    pub fn run_threads<R: Send>(
        &mut self,
        count: usize,
        body: impl Fn(usize, &mut Mutator<L>) -> R + Sync,
    ) -> io::Result<Vec<R>> {
        let (engine, heap, body) = (self.thread.engine.clone(), self.heap().heap().clone(), &body);
        let run = |index| {
            Ok(Isolate::<L>::attach(engine.clone(), heap.clone(), false)?
                .run(|mutator| body(index, mutator)))
        };
        let finished = self.blocking(|| {
            std::thread::scope(|scope| {
                let threads: Vec<_> =
                    (0..count).map(|index| scope.spawn(move || run(index))).collect();
                threads.into_iter().map(|thread| thread.join()).collect::<Vec<_>>()
            })
        });
        finished
            .into_iter()
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    }
}

/// Stops a running isolate from outside.
#[derive(Clone)]
pub struct Interrupter {
    memory: Arc<Mapping>,
}

impl Interrupter {
    /// Makes the isolate call [`Language::at_safepoint`] soon, where [`Mutator::take_interrupt`] is then true.
    /// Any thread may call this, and so may a signal handler.
    pub fn interrupt(&self) {
        let thread = self.memory.start() as *const Thread;
        // SAFETY: both words are atomics that stay mapped, even after the isolate is dropped.
        unsafe {
            (*thread).interrupted.store(true, Ordering::SeqCst);
            (*thread).allocator.stack_limit.store(usize::MAX, Ordering::SeqCst);
        }
    }
}
