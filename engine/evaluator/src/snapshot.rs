//! Remembering the interpreter's state, for guards and for calls that wait.
//!
//! A guard may resume the interpreter at any earlier point since which nothing observable has happened. Writes to
//! virtual frames are not observable, so most guards share the snapshot from the start of an earlier instruction.

use std::cell::Cell;
use std::rc::Rc;

use gradal_capture::Callee;
use gradal_capture::generic::{Operation, Point, Register};
use gradal_ir::{Access, BinaryOp, CompareOp, State, Type, Value};
use smallvec::SmallVec;

use crate::descriptor::{ActivationState, Descriptor, HostState, Recipe};
use crate::known::{Boxed, Known, Scalar};
use crate::path::{Path, Pending, Transfer, Values};
use crate::{Evaluator, memory, reason};

pub struct Snapshot {
    parent: Option<Rc<Snapshot>>,
    contents: Contents,
    /// The number of SSA values at the time: an object with a higher number did not exist yet.
    pub watermark: usize,
    /// How many guest functions are inlined at this point.
    pub depth: usize,
    pub starts_instruction: bool,
    /// The frame state, made on first use, and the generation in which it was made.
    state: Cell<Option<(u32, State)>>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it lives in an `Rc`, and is nearly always the large one"
)]
enum Contents {
    Activation {
        target: usize,
        entry: Known,
        position: Known,
        slots: Rc<Vec<Known>>,
        /// Each with the number of its entries in `registers`.
        hosts: SmallVec<[(&'static Callee, Point, usize); 4]>,
        registers: Vec<(Register, Known)>,
        is_waiting: bool,
        transfer: Option<Vec<Known>>,
        pending: Option<Pending>,
    },
    Results(Values),
}

/// Collects the values of one frame state.
#[derive(Default)]
struct Operands(SmallVec<[Value; 16]>);

impl Operands {
    fn position(&mut self, value: Value) -> u16 {
        self.0.iter().position(|&other| other == value).unwrap_or_else(|| {
            self.0.push(value);
            self.0.len() - 1
        }) as u16
    }

    fn recipe(&mut self, known: Known) -> Recipe {
        match known {
            Known::Scalar(Scalar::Constant(Type::Ref, address)) if address != 0 => {
                Recipe::Object(address as usize)
            }
            Known::Scalar(Scalar::Constant(_, word)) => Recipe::Word(word),
            Known::Scalar(Scalar::Value(value)) => Recipe::Value(self.position(value)),
            Known::Boxed(Boxed { tag, payload, origin }) => match (payload, origin) {
                (Some(Scalar::Constant(_, word)), _) => Recipe::BoxedWord(tag, word),
                (Some(Scalar::Value(value)), _) => Recipe::BoxedValue(tag, self.position(value)),
                (None, Some(origin)) => Recipe::Value(self.position(origin)),
                (None, None) => Recipe::BoxedWord(tag, 0),
            },
            Known::Place(place) => {
                let (constant, base) = match place.base {
                    Scalar::Constant(_, word) => (word, None),
                    Scalar::Value(value) => (0, Some(self.position(value))),
                };
                let index = place.index.map(|(index, _)| self.position(index));
                let stride = place.index.map_or(0, |(_, stride)| stride);
                Recipe::Address {
                    constant: constant.wrapping_add_signed(place.offset.into()),
                    base,
                    index,
                    stride,
                }
            }
            Known::Frame => Recipe::Frame,
        }
    }

    fn recipes(&mut self, values: &[Known]) -> Vec<Recipe> {
        values.iter().map(|&known| self.recipe(known)).collect()
    }
}

impl Evaluator<'_> {
    /// The state just before the host instruction being evaluated.
    pub(crate) fn snapshot_here(&self, path: &Path) -> Snapshot {
        self.snapshot(path, false)
    }

    /// The state during the call being evaluated.
    pub(crate) fn snapshot_waiting(&self, path: &Path) -> Rc<Snapshot> {
        Rc::new(self.snapshot(path, true))
    }

    /// The state when the call that `waiting` waits for has given `results`.
    pub(crate) fn snapshot_returned(
        &self,
        waiting: Rc<Snapshot>,
        results: &[Known],
    ) -> Rc<Snapshot> {
        Rc::new(self.new_snapshot(Some(waiting), Contents::Results(results.into())))
    }

    fn new_snapshot(&self, parent: Option<Rc<Snapshot>>, contents: Contents) -> Snapshot {
        let (watermark, depth) = (self.graph.value_count(), self.callers.len());
        Snapshot {
            parent,
            contents,
            watermark,
            depth,
            starts_instruction: false,
            state: Cell::new(None),
        }
    }

    fn snapshot(&self, path: &Path, is_waiting: bool) -> Snapshot {
        let frames = &self.hosts[self.activation.first_host..];
        let (mut hosts, mut registers) = (SmallVec::new(), Vec::new());
        for (index, frame) in frames.iter().enumerate() {
            let (function, point) = (frame.function, frame.point);
            let (live, awaited): (_, &[Register]) = if is_waiting || index + 1 < frames.len() {
                let call: &Operation =
                    &function.block(point.block).instructions[point.index as usize].operation;
                (function.live_before(point.next()), call.results())
            } else {
                (function.live_before(point), &[])
            };
            let before = registers.len();
            let kept = live.iter().filter(|register| !awaited.contains(register));
            registers.extend(
                kept.map(|&register| (register, self.registers[frame.base + register.index()])),
            );
            hosts.push((frame.callee, point, registers.len() - before));
        }
        // A callee has taken over whatever was in flight.
        let (transfer, pending) = match &path.transfer {
            _ if is_waiting => (None, None),
            Transfer::Virtual(items) => (Some(items.clone()), path.pending),
            Transfer::Memory(_) => (None, path.pending),
        };
        let contents = Contents::Activation {
            target: self.activation.target,
            entry: self.activation.entry,
            position: path.position,
            slots: path.slots.clone(),
            hosts,
            registers,
            is_waiting,
            transfer,
            pending,
        };
        self.new_snapshot(self.activation.caller.clone(), contents)
    }

    pub(crate) fn state_of(&mut self, snapshot: &Snapshot) -> State {
        if let Some((_, state)) =
            snapshot.state.get().filter(|&(generation, _)| generation == self.generation)
        {
            return state;
        }
        let parent = snapshot.parent.as_ref().map(|parent| self.state_of(parent));
        let mut operands = Operands::default();
        let descriptor = match &snapshot.contents {
            Contents::Results(results) => Descriptor::Results(operands.recipes(results)),
            Contents::Activation {
                target,
                entry,
                position,
                slots,
                hosts,
                registers,
                is_waiting,
                transfer,
                pending,
            } => {
                let filled = (0..).zip(slots.iter()).filter(|(_, known)| known.tag() != Some(0));
                let slots = filled.map(|(index, &known)| (index, operands.recipe(known))).collect();
                let mut registers =
                    registers.iter().map(|&(register, known)| (register, operands.recipe(known)));
                let mut host = |&(callee, point, count)| HostState {
                    callee,
                    point,
                    registers: registers.by_ref().take(count).collect(),
                };
                Descriptor::Activation(Box::new(ActivationState {
                    target: *target,
                    slots,
                    hosts: hosts.iter().map(&mut host).collect(),
                    is_waiting: *is_waiting,
                    entry: operands.recipe(*entry),
                    position: operands.recipe(*position),
                    transfer: transfer.as_ref().map(|items| operands.recipes(items)),
                    pending: pending
                        .map(|pending| (operands.recipe(pending.target), pending.is_tail)),
                }))
            }
        };
        let state = self.new_state(parent, descriptor, &operands.0);
        snapshot.state.set(Some((self.generation, state)));
        state
    }

    pub(crate) fn new_state(
        &mut self,
        parent: Option<State>,
        descriptor: Descriptor,
        values: &[Value],
    ) -> State {
        self.descriptors.push(descriptor);
        self.graph.new_state(parent, self.descriptors.len() as u32 - 1, values)
    }

    /// A state for a guard at the end of `path`.
    pub(crate) fn restart_state(&mut self, path: &mut Path) -> State {
        let restart = path.restart.take().unwrap_or_else(|| Rc::new(self.snapshot_here(path)));
        let state = self.state_of(&restart);
        path.restart = Some(restart);
        state
    }

    /// Ends `path` by leaving for the interpreter.
    pub(crate) fn deoptimize(&mut self, path: &mut Path) {
        let state = self.restart_state(path);
        self.at(path).deoptimize(state, reason::SPECULATION);
        self.graph.set_cold(path.block, true);
    }

    pub(crate) fn start_instruction(&mut self, path: &mut Path) {
        self.progress.guest_instructions += 1;
        self.stress(path);
        let depth = self.callers.len();
        if !path
            .restart
            .as_ref()
            .is_some_and(|restart| restart.starts_instruction && restart.depth <= depth)
        {
            path.restart =
                Some(Rc::new(Snapshot { starts_instruction: true, ..self.snapshot_here(path) }));
        }
    }

    /// Under `DeoptALot`, adds a guard that fails whenever the mutator's countdown runs out.
    pub(crate) fn stress(&mut self, path: &mut Path) {
        if !self.settings.stress {
            return;
        }
        let state = self.restart_state(path);
        let countdown = self.in_mutator(self.settings.layout.stress_countdown);
        let mut builder = self.at(path);
        let access = Access::new(memory::alias::STRESS);
        let (before, one, zero) =
            (builder.load(Type::I64, countdown, access), builder.i64(1), builder.i64(0));
        let after = builder.binary(BinaryOp::Sub, before, one);
        builder.store(countdown, after, access);
        let has_run_out = builder.compare(CompareOp::SignedLess, after, zero);
        builder.guard(has_run_out, false, state, reason::STRESS);
    }
}
