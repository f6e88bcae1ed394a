//! When a function is compiled, compiled again, compiled without speculation, or left to the interpreter.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{Arc, Weak};

use gradal_evaluator::LoopEntry;

use crate::compiled::Compiled;
use crate::engine::lock;
use crate::mutator::Thread;
use crate::target::TargetCore;
use crate::{Language, Mutator, Options};

/// A speculation that fails this often in one place is not learning anything from the interpreter.
const REPEATED_FAILURES: usize = 6;
/// Code is given up after this many compilations, whatever invalidated them.
const MAXIMUM_COMPILATIONS: u32 = 200;
/// After an invalidation the interpreter watches for this part of the usual time.
const REWARM_DIVISOR: u32 = 4;

/// The history of one function.
#[derive(Default)]
pub struct Tiers {
    function: Attempts,
    /// By body and position.
    loops: Vec<((usize, usize), Attempts)>,
    /// Where speculations have failed.
    failures: Vec<u64>,
    is_generic: bool,
}

#[derive(Default)]
struct Attempts {
    latest: Weak<Compiled>,
    count: u32,
    /// For a loop, the iterations since it was last invalidated.
    iterations: u32,
    is_given_up: bool,
}

impl Attempts {
    fn current(&self) -> Option<Arc<Compiled>> {
        self.latest.upgrade().filter(|compiled| compiled.is_valid())
    }

    /// How long to interpret before the next attempt. It grows with the attempts, so that a function which keeps
    /// finding new paths does not keep the compiler busy.
    fn patience(&self, usual: u32) -> u32 {
        if self.count == 0 { usual } else { (usual / REWARM_DIVISOR).saturating_mul(self.count) }
    }
}

impl Tiers {
    fn attempts(&mut self, place: Option<(usize, usize)>) -> &mut Attempts {
        let Some(place) = place else { return &mut self.function };
        let index = self.loops.iter().position(|(other, _)| *other == place).unwrap_or_else(|| {
            self.loops.push((place, Attempts::default()));
            self.loops.len() - 1
        });
        &mut self.loops[index].1
    }
}

impl TargetCore {
    fn wait_for_calls(&self, count: u32) {
        self.threshold.store(self.calls.load(Relaxed).saturating_add(count), Relaxed);
    }

    /// Sends calls back to the interpreter, because `compiled` has become invalid.
    pub(crate) fn fall_back(&self, compiled: &Compiled, options: &Options) {
        let mut tiers = lock(&self.tiers);
        let has_failed = compiled.has_failed.load(Relaxed);
        if compiled.is_loop {
            for (_, attempts) in tiers
                .loops
                .iter_mut()
                .filter(|(_, attempts)| std::ptr::eq(attempts.latest.as_ptr(), compiled))
            {
                (attempts.iterations, attempts.is_given_up) = (0, has_failed);
            }
        } else {
            tiers.function.is_given_up |= has_failed;
            self.entry.store(crate::call::INTERPRETER_ENTRY as usize, Release);
            self.wait_for_calls(tiers.function.patience(options.first_threshold()));
        }
    }

    /// Notes a failed speculation, which `place` identifies. Says whether that ends speculation in this function.
    pub(crate) fn note_failure(&self, place: u64, options: &Options) -> bool {
        let mut tiers = lock(&self.tiers);
        tiers.failures.push(place);
        let repeats = tiers.failures.iter().filter(|&&other| other == place).count();
        let is_hopeless = repeats >= REPEATED_FAILURES
            || tiers.failures.len() >= options.deopts_to_disable_speculation as usize;
        is_hopeless && !std::mem::replace(&mut tiers.is_generic, true)
    }

    /// Makes the next call compile the function sooner, because it has spent time in a loop.
    pub(crate) fn add_heat(&self, calls: u32) {
        let threshold = self.threshold.load(Relaxed);
        if threshold != u32::MAX {
            self.threshold.store(threshold.saturating_sub(calls), Relaxed);
        }
    }
}

impl Thread {
    pub(crate) fn function_is_hot(&mut self, core: &TargetCore) {
        let options = &self.engine.options;
        if self.engine.is_paused.load(Relaxed) || !self.engine.can_afford_compilation() {
            return core.wait_for_calls(options.first_threshold() / REWARM_DIVISOR);
        }
        // Its loops will soon run compiled anyway, unless one is running now and goes on for long.
        lock(&core.tiers).loops.iter_mut().for_each(|(_, attempts)| attempts.iterations = 0);
        // From here on only an invalidation brings the function back.
        core.calls.store(core.calls.load(Relaxed).min(u32::MAX / 2), Relaxed);
        core.threshold.store(u32::MAX, Relaxed);
        self.attempt(core, None);
    }

    /// Gives the entry of the loop's code if that is ready, and compiles it when it is due. A collection point.
    pub(crate) fn loop_is_hot(
        &mut self,
        core: &TargetCore,
        entry: LoopEntry,
        iterations: u32,
    ) -> Option<usize> {
        let mut tiers = lock(&core.tiers);
        let attempts = tiers.attempts(Some((entry.body, entry.position)));
        attempts.iterations = attempts.iterations.saturating_add(iterations);
        let is_due =
            attempts.iterations >= attempts.patience(self.engine.options.first_loop_threshold());
        let current = attempts.current();
        drop(tiers);
        let compiled = current.or_else(|| {
            (is_due && self.engine.can_afford_compilation())
                .then(|| self.attempt(core, Some(entry)))?
        })?;
        compiled.code.get().filter(|_| compiled.is_valid()).map(|code| code.entry())
    }

    fn attempt(&mut self, core: &TargetCore, entry: Option<LoopEntry>) -> Option<Arc<Compiled>> {
        let options = &self.engine.options;
        let is_wanted =
            options.compile_only.is_empty() || core.name().contains(&options.compile_only);
        if !options.compilation || !is_wanted || self.engine.is_paused.load(Relaxed) {
            return None;
        }
        let place = entry.as_ref().map(|entry| (entry.body, entry.position));
        let compiled = {
            let mut tiers = lock(&core.tiers);
            let (generic, attempts) = (tiers.is_generic, tiers.attempts(place));
            if attempts.is_given_up
                || attempts.count >= MAXIMUM_COMPILATIONS
                || attempts.current().is_some()
            {
                return None;
            }
            let name = match &entry {
                Some(entry) => {
                    format!("{}, loop at line {}", core.name(), core.line(entry.position))
                }
                None => core.name(),
            };
            let compiled = Arc::new(Compiled::new(name, core.address(), entry.is_some(), generic));
            (attempts.latest, attempts.count) = (Arc::downgrade(&compiled), attempts.count + 1);
            compiled
        };
        self.compile(core, entry, &compiled);
        Some(compiled)
    }
}

impl<L: Language> Mutator<L> {
    /// Discards all compiled code and compiles nothing until told otherwise, as a debugger needs.
    pub fn pause_compilation(&self, is_paused: bool) {
        if self.thread.engine.is_paused.swap(is_paused, SeqCst) != is_paused && is_paused {
            self.thread.engine.invalidate_all("compilation is paused");
            self.heap().handshake();
        }
    }

    /// Keeps a function from being compiled for its own sake, as suits one that only calls native code.
    pub fn compile_only_inlined<'m>(&'m self, target: gradal_heap::Gc<'m, crate::TargetOf<'m, L>>) {
        lock(&target.core.tiers).function.is_given_up = true;
        target.core.threshold.store(u32::MAX, Relaxed);
    }

    /// Says that the program can now tell when collections happen: by finalizers, weak references or the heap's size.
    /// From then on an allocation that the compiler removes still brings the next collection closer.
    pub fn observe_allocation(&self) {
        self.thread.engine.allocation_is_unobserved.invalidate(self);
    }
}
