//! Reconciles the places of values where paths meet.
//!
//! A forward edge waits, as an unfinished Cranelift block and a snapshot of the places, until its target is lowered.
//! The target then decides where each live value is to be, favouring its warm predecessors, and every edge stores or
//! loads to suit. A loop header decides from what the loop will need, and its back edges conform later.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir as clif;
use gradal_ir::{Block, EdgeId, EntityMap, Predecessor, Value};

use super::values::{Parts, Place};
use super::{Lowering, register_counts};
use crate::cpu::LOOP_REGISTERS;
use crate::tables::Span;

/// The places of the live values at the end of a block.
#[derive(Clone, Copy, Default)]
pub(super) struct Snapshot {
    places: Span,
    epoch: u32,
}

/// What a block requires of its edges for one value that is live into it.
#[derive(Clone, Copy)]
struct Demand {
    /// The value is passed in registers, as an extra argument.
    passed: bool,
    stored: bool,
}

#[derive(Default)]
pub(super) struct Edges {
    waiting: EntityMap<EdgeId, Option<(clif::Block, Snapshot)>>,
    snapshots: Vec<(Value, Place)>,
    /// For each block with several predecessors, its code and a demand for each value in `live_in`.
    merges: EntityMap<Block, Option<(clif::Block, Span)>>,
    demands: Vec<Demand>,
}

/// What the forward edges into a block have in common for one value.
#[derive(Clone, Copy)]
struct Consensus {
    /// The registers, if they are the same along every edge.
    registers: Option<Parts>,
    stored_when_warm: bool,
    loaded_when_warm: bool,
}

impl Lowering<'_> {
    pub(super) fn snapshot(&mut self) -> Snapshot {
        let live = self.active.iter().filter(|&&value| self.live_until[value] > self.point);
        let places =
            Span::append(&mut self.edges.snapshots, live.map(|&value| (value, self.places[value])));
        Snapshot { places, epoch: self.exits.epoch }
    }

    fn restore(&mut self, snapshot: Snapshot) {
        for &(value, place) in &self.edges.snapshots[snapshot.places.range()] {
            self.places[value] = place;
        }
        self.exits.epoch = snapshot.epoch;
    }

    /// A block for the code along `edge`, which the current block's terminator is about to branch to.
    pub(super) fn edge_block(&mut self, edge: EdgeId) -> clif::Block {
        self.new_block(self.plan.temperature.is_cold_edge(edge))
    }

    /// Makes the unfinished `block` continue along `edge`.
    pub(super) fn leave(&mut self, edge: EdgeId, block: clif::Block, snapshot: Snapshot) {
        self.edges.waiting[edge] = Some((block, snapshot));
        if self.plan.flow.is_retreating(self.block, self.function[edge].target) {
            self.conform(edge);
        }
    }

    /// Continues the code of a waiting edge.
    fn resume(&mut self, edge: EdgeId) -> clif::Block {
        let (block, snapshot) =
            self.edges.waiting[edge].expect("a forward edge is lowered before its target");
        self.restore(snapshot);
        self.cursor.goto_bottom(block);
        block
    }

    pub(super) fn enter_block(&mut self) {
        let (function, plan, block) = (self.function, self.plan, self.block);
        self.active.clear();
        self.active.extend(plan.liveness.live_in(block));
        match *plan.flow.predecessors(block) {
            [Predecessor { edge, .. }] => {
                let code = self.resume(edge);
                if self.cursor.func.layout.is_cold(code) != self.is_cold() {
                    let next = self.continuation();
                    self.goto(next, &[]);
                    self.cursor.goto_bottom(next);
                }
                for (&parameter, &argument) in
                    function.parameters(block).iter().zip(function.edge_arguments(edge))
                {
                    if plan.usage.is_used(parameter) {
                        let parts = self.parts(argument);
                        self.define(parameter, parts);
                    }
                }
            }
            ref predecessors => self.merge(predecessors),
        }
    }

    fn merge(&mut self, predecessors: &[Predecessor]) {
        let (function, plan, block) = (self.function, self.plan, self.block);
        let live_in = plan.liveness.live_in(block);
        let forward =
            predecessors.partition_point(|from| !plan.flow.is_retreating(from.block, block));
        let (mut places, demands) = if forward < predecessors.len() {
            self.plan_loop()
        } else {
            self.plan_join(predecessors)
        };

        let code = self.continuation();
        let parameters =
            function.parameters(block).iter().filter(|&&parameter| plan.usage.is_used(parameter));
        let parameters: Vec<_> = parameters
            .map(|&parameter| (parameter, self.add_parameters(code, function.type_of(parameter))))
            .collect();
        for ((&value, place), demand) in live_in.iter().zip(&mut places).zip(&demands) {
            if demand.passed {
                place.registers = self.add_parameters(code, function.type_of(value));
            }
        }
        self.edges.merges[block] = Some((code, Span::append(&mut self.edges.demands, demands)));
        predecessors[..forward].iter().for_each(|from| self.conform(from.edge));

        self.cursor.goto_bottom(code);
        self.exits.begin_epoch();
        live_in.iter().zip(places).for_each(|(&value, place)| self.places[value] = place);
        parameters.into_iter().for_each(|(parameter, parts)| self.define(parameter, parts));
    }

    /// Values from outside are stored before the loop, so that its safepoints and exits need not store them.
    /// Those that it uses most are also kept in registers, unless it makes calls anyway.
    fn plan_loop(&self) -> (Vec<Place>, Vec<Demand>) {
        let (function, plan, header) = (self.function, self.plan, self.block);
        let live_in = plan.liveness.live_in(header);
        let mut demands = vec![Demand { passed: false, stored: true }; live_in.len()];
        if !plan.temperature.loop_calls(header) {
            let uses = live_in.iter().map(|&value| plan.liveness.uses_in_loop(header, value));
            let mut candidates: Vec<_> = uses.enumerate().filter(|&(_, uses)| uses > 0).collect();
            candidates.sort_by_key(|&(_, uses)| std::cmp::Reverse(uses));
            let mut taken = register_counts(
                function.parameters(header).iter().map(|&value| function.type_of(value)),
            );
            for (index, _) in candidates {
                let needed = register_counts([function.type_of(live_in[index])]);
                let class = usize::from(needed[0] == 0);
                taken[class] += needed[class];
                demands[index].passed = taken[class] <= LOOP_REGISTERS[class];
            }
        }
        (vec![Place::only_stored(); live_in.len()], demands)
    }

    fn plan_join(&mut self, predecessors: &[Predecessor]) -> (Vec<Place>, Vec<Demand>) {
        let plan = self.plan;
        let live_in = plan.liveness.live_in(self.block);
        let start = Consensus { registers: None, stored_when_warm: true, loaded_when_warm: true };
        let mut consensus = vec![start; live_in.len()];
        for (index, from) in predecessors.iter().enumerate() {
            self.resume(from.edge);
            let warm = self.is_cold() || !plan.temperature.is_cold_edge(from.edge);
            for (&value, agreed) in live_in.iter().zip(&mut consensus) {
                let place = self.places[value];
                agreed.registers = Some(place.registers)
                    .filter(|&own| index == 0 || agreed.registers == Some(own));
                agreed.stored_when_warm &= place.stored || !warm;
                agreed.loaded_when_warm &= self.is_loaded(value) || !warm;
            }
        }
        let decide = |(&value, agreed): (&Value, Consensus)| {
            let wanted = plan.liveness.wants_register_after(value, self.point);
            // Loading on one edge only to store again later is worse than storing on the others now.
            let belongs_in_slot = !wanted || plan.usage.waits_for_call(value);
            let stored = agreed.stored_when_warm || !agreed.loaded_when_warm && belongs_in_slot;
            let keep = !stored || agreed.loaded_when_warm && wanted;
            let registers = agreed.registers.unwrap_or_default();
            (
                Place { registers, stored },
                Demand { passed: keep && agreed.registers.is_none(), stored },
            )
        };
        live_in.iter().zip(consensus).map(decide).unzip()
    }

    pub(super) fn is_loaded(&self, value: Value) -> bool {
        self.places[value].registers.iter().count()
            == super::part_types(self.function.type_of(value)).len()
    }

    /// Finishes an edge whose target has made its demands.
    fn conform(&mut self, edge: EdgeId) {
        let (function, plan) = (self.function, self.plan);
        let target = function[edge].target;
        let (code, demands) =
            self.edges.merges[target].expect("a block makes its demands before it is entered");
        self.resume(edge);
        // Arguments are read first: one that dies here may have given up its slot to a value stored below.
        let mut registers = super::values::Registers::new();
        for (&parameter, &argument) in
            function.parameters(target).iter().zip(function.edge_arguments(edge))
        {
            if plan.usage.is_used(parameter) {
                registers.extend(self.parts(argument).iter());
            }
        }
        for (&value, index) in plan.liveness.live_in(target).iter().zip(demands.range()) {
            let demand = self.edges.demands[index];
            if demand.stored {
                self.spill(value);
            }
            if demand.passed {
                registers.extend(self.parts(value).iter());
            }
        }
        self.goto(code, &registers);
    }
}
