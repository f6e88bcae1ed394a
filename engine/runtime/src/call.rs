//! Guest calls. Put the arguments in the transfer buffer, prepare the call, make it, and take the results from there.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use gradal_capture::{Data, Layout, capture};
use gradal_codegen::{ContextPrefix, Continuation, EntryHandler, interpreter_entry, stack_pointer};
use gradal_heap::{Cache, Gc};

use crate::mutator::Thread;
use crate::profile::{count, read_final};
use crate::safepoint::REQUESTED;
use crate::target::TargetCore;
use crate::{
    Exit, Frame, Language, Mutator, Outcome, TargetOf, Thrown, compiles_generically, deoptimize,
    in_compiled_code, is_constant,
};

/// How many targets a site tells apart.
const POLYMORPHISM: usize = 4;

/// What compiled code and the interpreter's entry look like from outside.
pub type Entry = unsafe extern "C" fn(&mut Thread, usize) -> u64;

/// A place that calls. It records its targets, which lets compiled code call them directly or inline them. It holds
/// them weakly, and works only as part of a target's code.
#[derive(Default, Layout)]
pub struct CallSite {
    targets: [Cache<TargetCore>; POLYMORPHISM],
    counts: [AtomicU32; POLYMORPHISM],
    /// The calls of any other target.
    others: AtomicU32,
}

/// A target, and how often a site has called it.
#[derive(Clone, Copy, Data)]
pub struct Callee<T> {
    pub target: T,
    count: u32,
}

#[capture]
impl<T: Data> Callee<T> {
    /// For a call with no site, which compiled code inlines only if the target is constant and trivial.
    #[inline(always)]
    pub fn unprofiled(target: T) -> Callee<T> {
        Callee { target, count: 0 }
    }
}

#[capture]
impl CallSite {
    /// Notes a call of `target`. In compiled code the path forks, and on each the result's target is a constant.
    #[inline(always)]
    pub fn select<'m, L: Language>(
        &self,
        mutator: &'m Mutator<L>,
        target: Gc<'m, TargetOf<'m, L>>,
    ) -> Callee<Gc<'m, TargetOf<'m, L>>> {
        let core = Mutator::<L>::core_of(target);
        if in_compiled_code() {
            let others = read_final(&self.others);
            let total = self.total();
            if is_constant(core) {
                return Callee { target, count: total };
            }
            #[explode]
            for index in 0..POLYMORPHISM {
                let count = read_final(&self.counts[index]);
                if count == 0 {
                    break;
                }
                // Where other targets come too, a test must pay for itself.
                if (others == 0 || count > total / 4)
                    && let Some(seen) = self.targets[index].get(mutator.heap())
                    && seen == core
                {
                    // SAFETY: it is the same object as `target`.
                    return Callee { target: unsafe { Mutator::<L>::target_of(seen) }, count };
                }
            }
            if others != 0 || compiles_generically() {
                return Callee::unprofiled(target);
            }
            deoptimize();
        }
        if self.targets[0].holds(core) {
            count(&self.counts[0]);
        } else {
            self.record(mutator.heap(), core);
        }
        Callee::unprofiled(target)
    }

    /// Compiled code asks only at compile time.
    #[boundary(pure)]
    fn total(&self) -> u32 {
        self.counts
            .iter()
            .chain([&self.others])
            .fold(0, |total, count| total.saturating_add(count.load(Relaxed)))
    }

    #[boundary]
    #[inline(never)]
    fn record<'m>(&self, heap: &'m gradal_heap::Allocator, core: Gc<'m, TargetCore>) {
        let known = self.targets.iter().position(|seen| seen.holds(core));
        // A place whose target has died is not used again: a site that outlives its targets is best left generic.
        let is_free = |index: &usize| {
            self.counts[*index].load(Relaxed) == 0 && self.targets[*index].set(heap, core)
        };
        count(
            known
                .or_else(|| (0..POLYMORPHISM).find(is_free))
                .map_or(&self.others, |index| &self.counts[index]),
        );
    }
}

#[capture]
impl<L: Language> Mutator<L> {
    #[intrinsic("prepare_call")]
    #[inline(always)]
    fn prepare<'m>(&'m self, target: Gc<'m, TargetOf<'m, L>>, is_tail: bool, _count: u32) {
        self.thread.pending_target.set(target.address() | usize::from(is_tail));
    }

    /// Names the target of the next [`Self::call`], which must come before any other collection point.
    #[inline(always)]
    pub fn prepare_call<'m>(&'m self, callee: Callee<Gc<'m, TargetOf<'m, L>>>) {
        self.prepare(callee.target, false, callee.count);
    }

    /// Return the result from [`Language::execute`] to have `callee` take the function's place on the stack.
    #[inline(always)]
    #[must_use]
    pub fn tail_call<'m>(&'m self, callee: Callee<Gc<'m, TargetOf<'m, L>>>) -> Exit {
        self.prepare(callee.target, true, callee.count);
        Exit::TailCall
    }

    /// Makes the prepared call.
    ///
    /// # Panics
    /// If there is none.
    #[inline(always)]
    pub fn call(&mut self) -> Outcome {
        #[explode]
        loop {
            match self.invoke() {
                Exit::Return => return Ok(()),
                Exit::Throw => return Err(Thrown),
                Exit::TailCall => {}
            }
        }
    }

    #[intrinsic("invoke")]
    #[inline(always)]
    fn invoke(&mut self) -> Exit {
        let word = self.thread.pending_target.get();
        assert!(word != 0, "no call was prepared since the last collection point");
        // SAFETY: nothing has been collected since the target was prepared, and an entry follows the protocol.
        unsafe {
            let entry = TargetCore::at(word).entry.load(Acquire);
            if entry == INTERPRETER_ENTRY as usize || !self.thread.has_room_for_compiled_code() {
                self.interpret(word)
            } else {
                Exit::from_status(std::mem::transmute::<usize, Entry>(entry)(
                    &mut self.thread,
                    word,
                ))
            }
        }
    }

    /// # Safety
    /// `word` is the address of a target of this language, plus one for a tail call.
    #[native]
    #[inline(always)]
    pub(crate) unsafe fn interpret(&mut self, word: usize) -> Exit {
        // SAFETY: first the caller and then the frame keeps the target alive. The limit leaves room for any frame.
        unsafe {
            let (core, thread) = (TargetCore::at(word), &mut self.thread);
            let calls = core.calls.load(Relaxed).wrapping_add(1);
            if thread.allocator.stack_limit.load(Relaxed) == REQUESTED
                || stack_pointer() < thread.native_limit.get()
                || thread.frame_top.get() > thread.frame_limit.get()
                || calls >= core.threshold.load(Relaxed)
            {
                std::hint::cold_path();
                if let Some(exit) = thread.before_call(word) {
                    return exit;
                }
            }
            core.calls.store(calls, Relaxed);
            let header = thread.push_frame(word, core.frame_slots as usize);
            let code = &(*std::ptr::from_ref(core).cast::<TargetOf<'static, L>>()).code;
            let exit = L::execute(self, code, Frame::new(header));
            self.thread.pop_frame(header);
            exit
        }
    }
}

impl Thread {
    /// Attends to whatever made a call take its slow path. Gives `None` if the interpreter should go on with it.
    ///
    /// # Safety
    /// As for [`Mutator::interpret`].
    #[inline(never)]
    unsafe fn before_call(&mut self, word: usize) -> Option<Exit> {
        // SAFETY: `keeping_call` keeps the target alive whenever something may collect.
        let core = unsafe { TargetCore::at(word) };
        if self.check_entry(core).is_err() {
            return Some(Exit::Throw);
        }
        if core.calls.load(Relaxed).saturating_add(1) >= core.threshold.load(Relaxed) {
            self.keeping_call(core, |thread| thread.function_is_hot(core));
        }
        // To the caller's loop this looks like a tail call, which now finds the compiled code.
        self.pending_target.set(word);
        (core.entry.load(Relaxed) != INTERPRETER_ENTRY as usize
            && self.has_room_for_compiled_code())
        .then_some(Exit::TailCall)
    }

    /// How a machine-level entry ends for `exit`.
    pub(crate) fn continuation(&self, exit: Exit) -> Continuation {
        let next_target = if exit == Exit::TailCall { self.pending_target.get() } else { 0 };
        assert!(
            exit != Exit::TailCall || next_target != 0,
            "no tail call was prepared since the last collection point"
        );
        Continuation { status: exit as u64, next_target }
    }
}

struct Interpret;

impl EntryHandler for Interpret {
    /// Needs a thread, and a target as for [`Mutator::interpret`].
    unsafe extern "C" fn enter(context: *mut ContextPrefix, word: usize) -> Continuation {
        // SAFETY: the caller vouches for both.
        unsafe {
            let thread = &mut *context.cast::<Thread>();
            let exit = (TargetCore::at(word).language.interpret)(thread, word);
            thread.continuation(exit)
        }
    }
}

/// A static, because a generic function may have several addresses.
pub static INTERPRETER_ENTRY: gradal_codegen::Entry = interpreter_entry::<Interpret>;
