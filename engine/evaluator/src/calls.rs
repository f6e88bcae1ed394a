//! Guest calls: inlined by evaluating the callee on a fresh virtual frame, or made through the target's entry.

use std::rc::Rc;

use gradal_ir::{
    Access, Address, BinaryOp, CallKind, Callee, CompareOp, ConvertOp, Likelihood, Type, Value,
};

use crate::host::TargetInfo;
use crate::known::Known;
use crate::memory::alias;
use crate::path::{Path, Pending, Transfer};
use crate::snapshot::Snapshot;
use crate::walk::Outcomes;
use crate::{Evaluator, Result, status};

const MAXIMUM_INLINING_DEPTH: usize = 12;
const MAXIMUM_INLINED_TAIL_CALLS: u8 = 4;
/// A function's size counts this many times over when it is inlined into itself.
const RECURSION_PENALTY: f32 = 3.0;

/// A guest function being evaluated.
pub struct Activation {
    pub target: usize,
    /// See [`crate::ActivationState::entry`].
    pub entry: Known,
    /// The index of its outermost host frame.
    pub first_host: usize,
    /// The state of the function that it is inlined into.
    pub caller: Option<Rc<Snapshot>>,
    /// Whether its slots outlive the outermost host frame.
    pub keeps_frame: bool,
    /// How often it runs for each run of the compilation's root.
    pub frequency: f32,
    /// How many inlined frames it has replaced by tail calls.
    pub replaced: u8,
}

impl Activation {
    pub fn root(target: usize, entry: Known) -> Activation {
        Activation {
            target,
            entry,
            first_host: 0,
            caller: None,
            keeps_frame: false,
            frequency: 1.0,
            replaced: 0,
        }
    }
}

impl Evaluator<'_> {
    /// `prepare(mutator, target, is_tail, count)`, where `count` says how often the site has called this target.
    pub(crate) fn prepare_call(&mut self, path: &mut Path, arguments: &[Known]) -> Result<()> {
        let Some(is_tail) = arguments[2].as_constant().map(|word| word != 0) else {
            return self.bailout("whether a call is a tail call must be a constant");
        };
        let runs = self.host.target(self.activation.target).calls.max(1);
        let count = arguments[3].as_constant().unwrap_or(0);
        let frequency = self.activation.frequency * count as f32 / runs as f32;
        let replaced = if is_tail { self.activation.replaced + 1 } else { 0 };
        path.pending = Some(Pending { target: arguments[1], is_tail, frequency, replaced });
        Ok(())
    }

    /// Makes the prepared call. Each outcome has a constant status of type `ty`.
    pub(crate) fn invoke(&mut self, mut path: Path, ty: Type) -> Result<Outcomes> {
        self.stress(&mut path);
        let waiting = self.snapshot_waiting(&path);
        let Some((pending, target, info)) = self.choose_to_inline(&path) else {
            return self.call_through_entry(path, waiting, ty);
        };
        let (slots, position, depth) = (path.slots.clone(), path.position, self.callers.len());
        let mut outcomes = self.inline(path, pending, target, &info, Some(waiting))?;
        for (path, _) in &mut outcomes {
            (path.slots, path.position) = (slots.clone(), position);
            path.restart.take_if(|restart| restart.depth > depth);
        }
        Ok(outcomes)
    }

    pub(crate) fn inline(
        &mut self,
        path: Path,
        pending: Pending,
        target: usize,
        info: &TargetInfo,
        caller: Option<Rc<Snapshot>>,
    ) -> Result<Outcomes> {
        let activation = Activation {
            first_host: self.hosts.len(),
            caller,
            frequency: pending.frequency,
            replaced: pending.replaced,
            ..Activation::root(target, Known::word(pending.is_tail.into()))
        };
        let outer = std::mem::replace(&mut self.activation, activation);
        self.callers.push(outer.target);
        let outcomes = self.execute(path, info);
        self.callers.pop();
        self.activation = outer;
        outcomes
    }

    /// Runs the current activation on a fresh frame.
    pub(crate) fn execute(&mut self, mut path: Path, info: &TargetInfo) -> Result<Outcomes> {
        self.objects.insert(self.activation.target);
        (path.slots, path.position, path.pending) =
            (Rc::new(vec![Known::EMPTY; info.frame_size]), Known::word(0), None);
        let arguments =
            [Known::value(self.graph.context()), Known::word(info.code as u64), Known::Frame];
        self.evaluate(info.execute, &arguments, path)
    }

    pub(crate) fn choose_to_inline(&self, path: &Path) -> Option<(Pending, usize, TargetInfo)> {
        let pending = path.pending?;
        let target = pending.target.as_constant()? as usize;
        let (info, settings) = (self.host.target(target), self.settings);
        let nested = self
            .callers
            .iter()
            .chain([&self.activation.target])
            .filter(|&&outer| outer == target)
            .count();
        let size = self.graph.inst_count() - self.progress.peeled_size;
        let cost = info.size as f32 * if nested > 0 { RECURSION_PENALTY } else { 1.0 };
        let is_trivial = info.size <= settings.trivial_inlining_size;
        let (inlined, why) = if !settings.inline {
            (false, "inlining is off")
        } else if info.calls == 0 {
            (false, "it has no profile")
        } else if nested > settings.maximum_recursive_inlining
            || pending.replaced > MAXIMUM_INLINED_TAIL_CALLS
        {
            (false, "it is recursive")
        } else if self.callers.len() >= MAXIMUM_INLINING_DEPTH {
            (false, "it is nested too deeply")
        } else if is_trivial && size <= 2 * settings.maximum_desired_size {
            (true, "it is trivial")
        } else if info.size > settings.maximum_inlining_size {
            (false, "it is too large")
        } else if cost > settings.maximum_inlining_size as f32 * pending.frequency.min(1.0) {
            (false, "it is too large for how seldom it is called")
        } else if size > settings.maximum_desired_size {
            (false, "the budget is spent")
        } else {
            (true, "it is hot")
        };
        self.host.note_inlining(target, self.callers.len(), inlined, why);
        inlined.then_some((pending, target, info))
    }

    /// Puts the arguments in memory, and gives the address to call and the arguments for it.
    pub(crate) fn leave_for_entry(&mut self, path: &mut Path) -> Result<(Value, [Value; 2])> {
        self.flush_transfer(path)?;
        let (target, word) = match path.pending.take() {
            Some(pending) => (self.value(path, pending.target)?, self.target_word(path, pending)?),
            None => {
                let address = self.in_mutator(self.settings.layout.pending_target);
                let mut builder = self.at(path);
                let (word, mask) = (
                    builder.load(Type::I64, address, Access::new(alias::PENDING)),
                    builder.i64(!1),
                );
                (builder.binary(BinaryOp::And, word, mask), word)
            }
        };
        let address = Address::new(target, self.settings.layout.target_entry);
        let entry = self.at(path).load(Type::I64, address, Access::new(alias::TARGET_ENTRY));
        Ok((entry, [self.graph.context(), word]))
    }

    pub(crate) fn guest_callee(&mut self) -> gradal_ir::CalleeId {
        self.graph.intern_callee(Callee::registers("guest", CallKind::Safepoint, &[Type::I64]))
    }

    fn call_through_entry(
        &mut self,
        mut path: Path,
        waiting: Rc<Snapshot>,
        ty: Type,
    ) -> Result<Outcomes> {
        self.note_waiting_call(&path)?;
        let (entry, arguments) = self.leave_for_entry(&mut path)?;
        let (callee, state) = (self.guest_callee(), self.state_of(&waiting));
        let status = self.at(&path).call(callee, entry, &arguments, Some(state)).at(0);
        path.transfer = Transfer::Memory(None);

        // One test covers both an exception and invalidation.
        let invalid = self.load_invalid_flag(&path);
        let (normal, unusual) = (self.graph.new_block(), self.graph.new_block());
        let mut builder = self.at(&path);
        let (widened, zero) =
            (builder.convert(ConvertOp::ZeroExtend, Type::I64, invalid), builder.i64(0));
        let trouble = builder.binary(BinaryOp::Or, status, widened);
        let is_normal = builder.compare(CompareOp::Equal, trouble, zero);
        builder.branch(is_normal, (normal, &[]), (unusual, &[]), Likelihood::Likely);

        let mut thrown = Path { block: unusual, ..path.clone() };
        self.leave_if_invalid(
            &mut thrown,
            invalid,
            self.snapshot_returned(waiting.clone(), &[Known::value(status)]),
        );
        let returned = Known::constant(ty, status::RETURN);
        (path.block, path.restart) = (normal, Some(self.snapshot_returned(waiting, &[returned])));
        Ok(vec![
            (Box::new(path), vec![returned]),
            (Box::new(thrown), vec![Known::constant(ty, status::THROW)]),
        ])
    }
}
