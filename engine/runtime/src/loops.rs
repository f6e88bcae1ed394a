//! On-stack replacement: moving a running loop from the interpreter to compiled code.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gradal_capture::{Data, Layout, capture, twin};
use gradal_evaluator::LoopEntry;

use crate::call::Entry;
use crate::frame::FrameHeader;
use crate::target::TargetCore;
use crate::{Frame, Language, Mutator, in_compiled_code};

/// A loop reports after this many iterations.
const ITERATIONS_PER_REPORT: u32 = 256;
/// This many iterations bring the function's own compilation one call closer.
const ITERATIONS_PER_CALL: u32 = 4;

/// What a compiled loop returns.
pub mod ending {
    /// The loop has ended, and the mutator has its results.
    pub const FINISHED: u64 = 0;
    /// The interpreter must go on with the loop, at the position that the mutator has as the first result.
    pub const RESUME: u64 = 1;
}

/// Something that can be entered in the middle of a function: a bytecode interpreter's dispatch loop, or a loop node.
#[capture]
pub trait Loop<L: Language> {
    type Outcome: Data;

    /// Mark it `#[dispatch]`, so that after a deoptimization the running interpreter takes the loop back. `self` must
    /// be part of the function's code.
    fn run(&self, mutator: &mut Mutator<L>, frame: Frame<'_, L>, position: usize) -> Self::Outcome;
}

#[derive(Clone, Copy, Data)]
pub enum Replacement<T> {
    /// Go on interpreting from this position.
    Resume(usize),
    /// Compiled code has done all that was left of [`Loop::run`].
    Finished(T),
}

/// Counts the iterations of one loop.
#[derive(Default, Layout)]
pub struct LoopSite {
    countdown: AtomicU32,
    /// The iterations that the countdown stands for.
    period: AtomicU32,
}

#[capture]
impl LoopSite {
    /// Counts an iteration, and says whether it is time for [`Mutator::replace_on_stack`]. Never in compiled code.
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        if in_compiled_code() {
            return false;
        }
        let left = self.countdown.load(Relaxed);
        self.countdown.store(left.wrapping_sub(1), Relaxed);
        left == 0
    }

    #[native]
    fn wait(&self, iterations: u32) {
        self.period.store(iterations, Relaxed);
        self.countdown.store(iterations, Relaxed);
    }
}

#[capture]
impl<L: Language> Mutator<L> {
    /// Runs the rest of `body.run(self, frame, position)` in compiled code, if the loop is hot and its code is ready.
    #[boundary]
    #[cold]
    #[inline(never)]
    pub fn replace_on_stack<T: Loop<L>>(
        &mut self,
        site: &LoopSite,
        body: &T,
        frame: Frame<'_, L>,
        position: usize,
    ) -> Replacement<T::Outcome> {
        let (header, thread) = (frame.header as *mut FrameHeader, &mut self.thread);
        let body = std::ptr::from_ref(body).expose_provenance();
        // The loop is about to go back to native code. Entering compiled code from here could nest without end.
        if thread.is_finishing_iteration(header, body) {
            site.countdown.store(0, Relaxed);
            return Replacement::Resume(position);
        }
        // SAFETY: the frame outlives its handle, and keeps its target alive.
        let core = unsafe { TargetCore::at((*header).kind) };
        let (iterations, threshold) =
            (site.period.load(Relaxed), thread.engine.options.first_loop_threshold());
        site.wait(if threshold == u32::MAX {
            threshold
        } else {
            threshold.min(ITERATIONS_PER_REPORT)
        });
        if iterations == 0 && threshold != 0 {
            return Replacement::Resume(position);
        }
        core.add_heat(iterations / ITERATIONS_PER_CALL);
        frame.set_position(position);
        let entry = LoopEntry { run: twin!(T::run), body, position };
        let Some(code) = thread.loop_is_hot(core, entry, iterations) else {
            return Replacement::Resume(position);
        };
        // The next time that the interpreter comes by, it should not wait.
        site.countdown.store(0, Relaxed);
        // SAFETY: the code was compiled for this body, position and kind of frame, and nothing was collected since it
        // was found valid. It leaves the frame whole, and results of the type that `run` has.
        unsafe {
            (*header).kind |= FrameHeader::REPLACED;
            let ending = std::mem::transmute::<usize, Entry>(code)(thread, frame.header);
            (*header).kind &= !FrameHeader::REPLACED;
            let results = thread.loop_results.get().cast::<u64>();
            match ending {
                ending::FINISHED => Replacement::Finished(T::Outcome::from_words(results)),
                _ => Replacement::Resume(results.read() as usize),
            }
        }
    }
}
