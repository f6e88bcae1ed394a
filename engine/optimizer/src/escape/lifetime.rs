//! Forgets objects that nothing will use again, so that they burden no later merge.

use gradal_ir::{Block, ControlFlow, EntityMap, Function, State, Value};
use smallvec::SmallVec;

use super::Analysis;
use super::object::{ObjectId, Objects};

/// For each value, the greatest rank of a block that uses it. A parameter's argument counts as used in its block.
pub(super) fn last_uses(function: &Function, flow: &ControlFlow) -> EntityMap<Value, usize> {
    let mut last = EntityMap::<Value, usize>::new(function.value_count());
    let mut seen = EntityMap::<State, bool>::new(function.state_count());
    let mut pending = Vec::new();
    for (rank, &block) in flow.order().iter().enumerate().rev() {
        let mut note = |value: Value| {
            if last[value] < rank {
                last[value] = rank;
                pending.extend(function.as_virtual(value));
            }
            while let Some(id) = pending.pop() {
                for field in &function[function[id].fields] {
                    if last[field.value] < rank {
                        last[field.value] = rank;
                        pending.extend(function.as_virtual(field.value));
                    }
                }
            }
        };
        if !function.parameters(block).is_empty() {
            flow.predecessors(block)
                .iter()
                .flat_map(|from| function.edge_arguments(from.edge))
                .for_each(|&value| note(value));
        }
        function
            .edges(block)
            .for_each(|edge| function.edge_arguments(edge).iter().for_each(|&value| note(value)));
        for inst in function.instructions(block) {
            function.for_each_operand(inst, &mut note);
            let mut next = function[inst].state();
            while let Some(frame) = next.filter(|&frame| !std::mem::replace(&mut seen[frame], true))
            {
                function.state_values(frame).iter().for_each(|&value| note(value));
                next = function[frame].parent;
            }
        }
    }
    last
}

impl Analysis<'_> {
    /// Makes `new` stand for `old`, which may let a tracked object live longer.
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.replacements.insert(old, new);
        self.note_name(new, old);
    }

    /// Records that `name` is another way to reach the object behind `alias`, if that is tracked.
    pub(super) fn note_name(&mut self, alias: Value, name: Value) {
        if let Some(alias) = self.aliases[alias] {
            let object = &mut self.objects[alias.object];
            object.last_use = object.last_use.max(self.last_uses[name]);
        }
    }

    /// Removes from `state` what cannot be used from the start of `block` on.
    pub(super) fn forget_dead(&self, state: &mut Objects, block: Block) {
        // An object from outside the enclosing loop may be used in the next iteration.
        let around = self.loops.around(block).find(|found| found.header != block);
        let may_be_used = |&id: &ObjectId| {
            let object = &self.objects[id];
            object.last_use >= self.flow.rank(block)
                || around.is_some_and(|found| !self.loops.contains(found.header, object.home))
        };
        let mut live: SmallVec<[ObjectId; 16]> =
            state.iter().map(|entry| entry.0).filter(may_be_used).collect();
        let mut next = 0;
        while live.len() < state.len()
            && let Some(&id) = live.get(next)
        {
            for field in state.fields(id).into_iter().flat_map(|fields| fields.iter()) {
                let held = self.aliases[field.value].map(|alias| alias.object);
                let unseen = held.filter(|held| !live.contains(held));
                live.extend(unseen);
            }
            next += 1;
        }
        if live.len() < state.len() {
            state.retain(|id| live.contains(&id));
        }
    }
}
