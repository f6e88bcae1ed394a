//! What is known at a loop's header, where the back edges have not been visited yet.
//!
//! Each walk records what it saw on the back edges, and the next one uses that: no pass changes which values a
//! parameter takes.

use gradal_ir::{BinaryOp, IntegerStamp, Loops, Predecessor, Stamp, Value};
use rustc_hash::FxHashMap;

use super::Simplifier;

/// What the back edges pass to a parameter.
#[derive(Clone, Copy)]
struct Recurrence {
    stamp: Stamp,
    never_falls: bool,
    never_rises: bool,
}

#[derive(Default)]
pub(crate) struct LoopFacts {
    previous: FxHashMap<Value, Recurrence>,
    current: FxHashMap<Value, Recurrence>,
    walks: u32,
}

impl LoopFacts {
    /// Returns whether a second walk would know more. `natural` says that there are cycles, and that all are loops.
    pub fn finish_walk(&mut self, natural: bool) -> bool {
        self.previous = std::mem::take(&mut self.current);
        if !natural {
            self.previous.clear();
        }
        self.walks += 1;
        natural && self.walks == 1
    }
}

impl Simplifier<'_> {
    pub(super) fn enter_cycle(&mut self, entries: &[Predecessor], loops: &Loops) {
        let header = self.block;
        let natural = loops.innermost(header).filter(|_| !loops.has_irreducible_cycle());
        match natural {
            Some(found) => {
                // A cycle's one entry edge dominates it.
                if let [only] = *entries {
                    self.learn_edge(only);
                }
                self.merge_memory(entries, false);
                self.forget_writes_of(&found.blocks);
            }
            None => self.forget_memory(),
        }
        for position in 0..self.function.parameters(header).len() {
            let parameter = self.function.parameters(header)[position];
            let recurrence = self.loop_facts.previous.get(&parameter).filter(|_| natural.is_some());
            let stamp = recurrence.map(|recurrence| recurrence.apply(self.stamp(parameter)));
            self.facts.define(
                parameter,
                stamp.unwrap_or(Stamp::of_type(self.function.type_of(parameter))),
            );
            self.tracker.note_birth(parameter);
        }
    }

    pub(super) fn note_back_edge(&mut self, parameter: Value, argument: Value) {
        let step = match self.function.producer(argument) {
            Some(&gradal_ir::Instruction::Binary { op: BinaryOp::Add, left, right })
                if (left == parameter || right == parameter) && self.adds_exactly(left, right) =>
            {
                Some(self.integer(if left == parameter { right } else { left }))
            }
            _ => None,
        };
        let unchanged = argument == parameter;
        let seen = Recurrence {
            stamp: if unchanged { Stamp::Empty } else { self.stamp(argument) },
            never_falls: unchanged || step.is_some_and(|step| step.min() >= 0),
            never_rises: unchanged || step.is_some_and(|step| step.max() <= 0),
        };
        let all = self.loop_facts.current.entry(parameter).or_insert(seen);
        all.stamp = all.stamp.union(seen.stamp);
        all.never_falls &= seen.never_falls;
        all.never_rises &= seen.never_rises;
    }
}

impl Recurrence {
    /// The parameter's stamp, given that of its first value.
    fn apply(&self, initial: Stamp) -> Stamp {
        let (Stamp::Integer(initial), Stamp::Integer(all)) = (initial, initial.union(self.stamp))
        else {
            return initial.union(self.stamp);
        };
        let min = if self.never_falls { initial.min() } else { all.min() };
        let max = if self.never_rises { initial.max() } else { all.max() };
        Stamp::Integer(
            IntegerStamp::range(all.ty(), min, max)
                .and_then(|range| range.intersect(all))
                .unwrap_or(all),
        )
    }
}
