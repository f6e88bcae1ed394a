//! Guards, polls, and the exits through which they leave compiled code.
//!
//! An exit stores the values of its state that are not in their slots yet, stores its own index, and goes to the one
//! tail that calls the runtime.

use std::mem::offset_of;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use gradal_ir::{Block, EntityMap, Inst, PollKind, State, Type, Value};
use rustc_hash::FxHashMap;

use super::values::{Place, Registers};
use super::{Lowering, calls};
use crate::cpu::{CONTEXT_WORD, SCRATCH_WORD, Stub};
use crate::tables::SiteRecord;
use crate::{CompileError, ContextPrefix, POLL_REASON};

/// Code that stores a state's values. Later guards may use it as long as the registers that it reads are valid:
/// in blocks that `origin` dominates, during the same epoch.
#[derive(Clone, Copy)]
struct Saver {
    /// The whole exit, unless the state has several reasons.
    code: clif::Block,
    frame: u32,
    origin: Block,
    epoch: u32,
}

#[derive(Default)]
pub(super) struct Exits {
    /// Names the stretch of the current path since its last safepoint or merge.
    pub epoch: u32,
    epoch_count: u32,
    savers: EntityMap<State, Option<Saver>>,
    /// The block that names the exit for one reason, and goes on to a saver.
    entrances: FxHashMap<(clif::Block, u32), clif::Block>,
    /// How many savers have needed each value while it was not in its slot.
    demands: EntityMap<Value, u8>,
    tail: Option<clif::Block>,
}

impl Exits {
    pub fn begin_epoch(&mut self) {
        self.epoch_count += 1;
        self.epoch = self.epoch_count;
    }
}

impl Lowering<'_> {
    pub(super) fn guard(
        &mut self,
        inst: Inst,
        condition: Value,
        expected: bool,
        state: State,
        reason: u32,
    ) {
        if self.saver(state).is_none() {
            self.store_lingering_values(state);
        }
        let failed = self.condition(condition, !expected);
        let (exit, next) = (self.exit(inst, state, reason), self.continuation());
        self.divert(failed, exit, next);
    }

    pub(super) fn deoptimize(&mut self, inst: Inst, state: State, reason: u32) {
        let exit = self.exit(inst, state, reason);
        self.goto(exit, &[]);
    }

    /// Stores, on the main path, the values that one exit after another would have to store. One store is cheap beside
    /// the guards that it serves, and it shortens their exits.
    fn store_lingering_values(&mut self, state: State) {
        let (function, plan) = (self.function, self.plan);
        let around = plan.loops.innermost(self.block);
        let in_tight_loop =
            around.is_some_and(|around| !plan.temperature.loop_calls(around.header));
        function.for_each_state_value(state, |value| {
            plan.usage.for_each_leaf(function, value, &mut |leaf| {
                if self.places[leaf].stored {
                    return;
                }
                let idle = !plan.liveness.wants_register_after(leaf, self.point);
                let patience = match (in_tight_loop, idle) {
                    (true, _) => 12,
                    (false, false) if !plan.usage.waits_for_call(leaf) => 3,
                    (false, _) => 1,
                };
                let demands = self.exits.demands[leaf];
                self.exits.demands[leaf] = demands.saturating_add(1);
                if demands >= patience && self.outlives_instruction(leaf) {
                    self.spill(leaf);
                }
            });
        });
    }

    fn saver(&self, state: State) -> Option<Saver> {
        let dominates = |saver: &Saver| self.plan.dominators.dominates(saver.origin, self.block);
        self.exits.savers[state].filter(|saver| saver.epoch == self.exits.epoch && dominates(saver))
    }

    fn exit(&mut self, inst: Inst, state: State, reason: u32) -> clif::Block {
        let saver = self.saver(state).unwrap_or_else(|| self.new_saver(inst, state, reason));
        if !self.plan.usage.has_several_reasons(state) {
            return saver.code;
        }
        self.exits.entrances.get(&(saver.code, reason)).copied().unwrap_or_else(|| {
            let entrance = self.new_block(true);
            self.in_block(entrance, |this| {
                this.name_exit(inst, saver.frame, reason);
                this.goto(saver.code, &[]);
            });
            self.exits.entrances.insert((saver.code, reason), entrance);
            entrance
        })
    }

    fn new_saver(&mut self, inst: Inst, state: State, reason: u32) -> Saver {
        let code = self.new_block(true);
        let frame = self.in_block(code, |this| {
            let frame = this.on_side_path(|this| this.describe(state));
            if !this.plan.usage.has_several_reasons(state) {
                this.name_exit(inst, frame, reason);
            }
            this.goto_tail();
            frame
        });
        *self.exits.savers[state].insert(Saver {
            code,
            frame,
            origin: self.block,
            epoch: self.exits.epoch,
        })
    }

    /// Records an exit, and leaves its index in the scratch word.
    fn name_exit(&mut self, inst: Inst, frame: u32, reason: u32) {
        let site = SiteRecord { frame, position: self.position(inst) };
        self.sites.tables.exits.push((site, reason));
        let index = self.constant(Type::I32, self.sites.tables.exits.len() as u64 - 1);
        self.store_word(index, SCRATCH_WORD);
    }

    fn goto_tail(&mut self) {
        let tail = self.exits.tail.unwrap_or_else(|| self.new_block(true));
        self.exits.tail = Some(tail);
        self.goto(tail, &[]);
    }

    pub(super) fn finish_exits(&mut self, cookie: u64) -> Result<(), CompileError> {
        let Some(tail) = self.exits.tail else { return Ok(()) };
        if self.function.result_types() != [Type::I64] {
            return Err(CompileError::Unsupported(
                "exits from a function that does not return one i64",
            ));
        }
        self.cursor.goto_bottom(tail);
        let index = self.load_word(types::I32, SCRATCH_WORD);
        let (context, index) =
            (self.load_word(types::I64, CONTEXT_WORD), self.resize(index, types::I64, false));
        let arguments =
            [context, self.word(cookie), index, self.cursor.ins().get_frame_pointer(types::I64)];
        let captured = self.call_helper(self.layout.deoptimize, &arguments);
        let signature = self.import(calls::signature([Type::I64; 2].into_iter(), &[Type::I64])?);
        let (context, resume) =
            (self.load_word(types::I64, CONTEXT_WORD), self.word(self.layout.resume as u64));
        self.cursor.ins().return_call_indirect(signature, resume, &[context, captured]);
        Ok(())
    }

    /// The main path has only the test. The side path does all the storing, and reloads the references that the main
    /// path has in registers.
    pub(super) fn poll(&mut self, inst: Inst, kind: PollKind, state: State) {
        let requested = self.poll_test(kind);
        let (stop, passed, rejoin) =
            (self.new_block(true), self.continuation(), self.continuation());
        self.divert(requested, stop, passed);

        self.prune_active();
        let mut moving = Vec::new();
        for &value in &self.active {
            let place = self.places[value];
            if self.function.type_of(value).is_traced()
                && self.outlives_instruction(value)
                && place.has_registers()
            {
                let wanted = self.is_loaded(value)
                    && self.plan.liveness.wants_register_after(value, self.point);
                if wanted || !place.stored {
                    moving.push(value);
                } else {
                    self.places[value] = Place::only_stored();
                }
            }
        }
        let unmoved = self.flatten(&moving);
        self.goto(rejoin, &unmoved);

        self.cursor.goto_bottom(stop);
        let moved: Registers = self.on_side_path(|this| {
            this.stop_at_poll(inst, state);
            this.flatten(&moving)
        });
        self.goto(rejoin, &moved);

        self.cursor.goto_bottom(rejoin);
        for value in moving {
            self.places[value].registers =
                self.add_parameters(rejoin, self.function.type_of(value));
        }
    }

    fn poll_test(&mut self, kind: PollKind) -> clif::Value {
        let limit = self.context_field(offset_of!(ContextPrefix, stack_limit));
        match kind {
            PollKind::Loop => self.cursor.ins().icmp_imm_s(IntCC::Equal, limit, -1),
            PollKind::Entry => {
                let pointer = self.cursor.ins().get_stack_pointer(types::I64);
                self.cursor.ins().icmp(IntCC::UnsignedLessThan, pointer, limit)
            }
        }
    }

    fn stop_at_poll(&mut self, inst: Inst, state: State) {
        let safepoint = self.safepoint(inst, state, true);
        let call = self.call_stub(Stub::SafepointHandler, Some(self.layout.poll as u64));
        self.after_call(call, Some(safepoint));
        let must_leave = self.load_word(types::I8, SCRATCH_WORD);
        let (leave, stay) = (self.new_block(true), self.new_block(true));
        self.divert(must_leave, leave, stay);
        self.in_block(leave, |this| {
            this.name_exit(inst, this.sites.tables.safepoints[safepoint].site.frame, POLL_REASON);
            this.goto_tail();
        });
    }
}
