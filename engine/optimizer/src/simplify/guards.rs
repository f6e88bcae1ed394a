//! Removes guards that cannot fail, and takes compound ones apart.
//!
//! A guard that passes is almost free, so several simple ones beat computing their combination.

use gradal_ir::{BinaryOp, CompareOp, Instruction, Stamp, State, TagSet, Value};

use super::Simplifier;
use crate::rewrite::StateMapper;

/// How many times a guard may be split, one within the other.
pub(super) const SPLIT_DEPTH: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub state: State,
    pub reason: u32,
}

impl Simplifier<'_> {
    /// Adds what it takes to leave through `exit` unless `condition` is `expected`. Returns whether the block goes on.
    pub(super) fn require(
        &mut self,
        condition: Value,
        expected: bool,
        exit: Exit,
        depth: u32,
    ) -> bool {
        let (condition, negated) = self.strip_negation(self.facts.equivalent(condition));
        let expected = expected != negated;
        match self.decide(condition) {
            Some(outcome) if outcome != expected => {
                let state = self.map_state(exit.state);
                self.function.at(self.block).deoptimize(state, exit.reason);
                self.changed_control = true;
                return false;
            }
            Some(_) if self.settings.eliminate_guards => return true,
            _ => {}
        }
        let goes_on = self.split_guard(condition, expected, exit, depth).unwrap_or_else(|| {
            let state = self.map_state(exit.state);
            let guard = self.function.at(self.block).guard(condition, expected, state, exit.reason);
            self.apply_effects(guard);
            true
        });
        self.learn(condition, expected);
        goes_on
    }

    fn split_guard(
        &mut self,
        condition: Value,
        expected: bool,
        exit: Exit,
        depth: u32,
    ) -> Option<bool> {
        let depth = depth.checked_sub(1)?;
        match *self.function.producer(condition)? {
            Instruction::Binary { op: op @ (BinaryOp::And | BinaryOp::Or), left, right }
                if expected == (op == BinaryOp::And)
                    && self.is_boolean(left)
                    && self.is_boolean(right) =>
            {
                Some(
                    self.require(left, expected, exit, depth)
                        && self.require(right, expected, exit, depth),
                )
            }
            // `tag_of(select(c, x, nil)) == k` is `c` and `tag_of(x) == k`: how an argument that may be absent is tested.
            Instruction::Compare { op: CompareOp::Equal, left, right } if expected => {
                let Instruction::TagOf { operand: select } = *self.function.producer(left)? else {
                    return None;
                };
                let wanted =
                    Stamp::Tags(TagSet::only(self.function.as_constant(right)?.try_into().ok()?));
                let (choice, outcome) = self.forced_choice(select, wanted)?;
                if !self.require(choice, outcome, exit, depth) {
                    return Some(false);
                }
                self.learn_choice(select, choice, outcome, 0);
                let left = self.emit(Instruction::TagOf { operand: self.facts.equivalent(select) });
                let has_tag = self.emit(Instruction::Compare { op: CompareOp::Equal, left, right });
                Some(self.require(has_tag, true, exit, depth))
            }
            _ => None,
        }
    }
}
