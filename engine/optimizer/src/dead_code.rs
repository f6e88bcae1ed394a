//! Removes instructions and parameters on which no effect depends.
//!
//! A store into an allocation counts only if something else uses that allocation.
//! Cost: each live value and each state is visited once.

use gradal_ir::{Definition, EntityMap, Function, Inst, Instruction, Ordering, State, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::pipeline::{Context, Wake};
use crate::rewrite::retain_parameters;

struct Marker<'a> {
    function: &'a Function,
    values: EntityMap<Value, bool>,
    insts: EntityMap<Inst, bool>,
    states: EntityMap<State, bool>,
    pending: Vec<Value>,
}

impl Marker<'_> {
    #[inline]
    fn value(&mut self, value: Value) {
        if !std::mem::replace(&mut self.values[value], true) {
            self.pending.push(value);
        }
    }

    fn inst(&mut self, inst: Inst) {
        if std::mem::replace(&mut self.insts[inst], true) {
            return;
        }
        let function = self.function;
        function.for_each_operand(inst, |operand| self.value(operand));
        let mut next = function[inst].state();
        while let Some(state) =
            next.filter(|&state| !std::mem::replace(&mut self.states[state], true))
        {
            function.state_values(state).iter().for_each(|&value| self.value(value));
            next = function[state].parent;
        }
    }
}

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = context.flow(function);
    let mut marker = Marker {
        function,
        values: EntityMap::new(function.value_count()),
        insts: EntityMap::new(function.inst_count()),
        states: EntityMap::new(function.state_count()),
        pending: Vec::new(),
    };
    let mut stores_into = FxHashMap::<Value, SmallVec<[Inst; 4]>>::default();
    for inst in flow.order().iter().flat_map(|&block| function.instructions(block)) {
        match function[inst] {
            Instruction::Store { address, access, .. }
                if access.ordering == Ordering::Plain
                    && matches!(
                        function.producer(address.base),
                        Some(Instruction::Allocate { .. })
                    ) =>
            {
                stores_into.entry(address.base).or_default().push(inst);
            }
            Instruction::Allocate { .. } if context.settings.charge_removed_allocations => {
                marker.value(function.result(inst));
            }
            ref other if !function.effects(other).is_removable() => marker.inst(inst),
            _ => {}
        }
    }
    while let Some(value) = marker.pending.pop() {
        match function.definition(value) {
            Definition::Constant(_) => {}
            Definition::Virtual(id) => {
                function[function[id].fields].iter().for_each(|field| marker.value(field.value))
            }
            Definition::Parameter(block, position) => {
                for from in flow.predecessors(block) {
                    marker.value(function.edge_arguments(from.edge)[position as usize]);
                }
            }
            Definition::Result(inst, _) => {
                marker.inst(inst);
                if matches!(function[inst], Instruction::Allocate { .. }) {
                    stores_into
                        .remove(&value)
                        .into_iter()
                        .flatten()
                        .for_each(|store| marker.inst(store));
                }
            }
        }
    }

    let Marker { values, insts, .. } = marker;
    let mut untidy = false;
    for &block in flow.order() {
        let length = function.body(block).len();
        function.retain_body(block, |_, inst| insts[inst]);
        // What is left may be an empty block or a bare exit.
        let is_free = |&inst: &Inst| matches!(function[inst], Instruction::Box { .. });
        untidy |= function.body(block).len() < length && function.body(block).iter().all(is_free);
        if block != function.entry() {
            untidy |= retain_parameters(function, block, flow.predecessors(block), |parameter| {
                values[parameter]
            });
        }
    }
    Wake::CLEAN_UP.when(untidy)
}
