//! Removes guards that cannot fail, and takes compound ones apart.
//!
//! A guard that passes is almost free, so several simple ones beat computing their combination.

use gradal_ir::{BinaryOp, CompareOp, Inst, Instruction, Stamp, State, TagSet, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Simplifier;
use super::conditions::MaskedTest;
use crate::rewrite::StateMapper;

/// How many times a guard may be split, one within the other.
pub(super) const SPLIT_DEPTH: u32 = 4;
const MAXIMUM_EXCLUSIONS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Exit {
    pub state: State,
    pub reason: u32,
}

/// A guard that fails if `operand & mask` is `word`.
#[derive(Clone, Copy)]
struct Exclusion {
    test: MaskedTest,
    exit: Exit,
    guard: Inst,
}

/// Lets guards of `x != a` followed by one of `x == b` become one guard, at the place of the first.
#[derive(Default)]
pub(super) struct Guards {
    /// The block's latest ones, since its last call.
    exclusions: Vec<Exclusion>,
    /// For each guard that has taken over a later one's test, that test.
    moved_tests: FxHashMap<Inst, Inst>,
    dropped: FxHashSet<Inst>,
}

impl Guards {
    pub fn forget_exclusions(&mut self) {
        self.exclusions.clear();
    }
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
            self.add_guard(condition, expected, exit);
            true
        });
        self.learn(condition, expected);
        goes_on
    }

    fn add_guard(&mut self, condition: Value, expected: bool, exit: Exit) {
        let test = self.masked_test(condition);
        if let Some(test) =
            test.filter(|test| expected && test.mask == u64::MAX && self.settings.eliminate_guards)
        {
            let any_state = self.settings.strengthen_guards;
            let is_implied = |earlier: &mut Exclusion| {
                earlier.test.operand == test.operand
                    && test.word & earlier.test.mask != earlier.test.word
                    && (earlier.exit == exit || any_state && earlier.exit.reason == exit.reason)
            };
            let mut implied =
                self.guards.exclusions.extract_if(.., is_implied).map(|earlier| earlier.guard);
            if let Some(guard) = implied.next() {
                self.guards.dropped.extend(implied);
                let state = self.function[guard].state().expect("a guard has a state");
                self.function[guard] =
                    Instruction::Guard { condition, expected, state, reason: exit.reason };
                self.guards
                    .moved_tests
                    .extend(self.function.defining_inst(condition).map(|test| (guard, test)));
                return;
            }
        }
        let state = self.map_state(exit.state);
        let guard = self.function.at(self.block).guard(condition, expected, state, exit.reason);
        self.apply_effects(guard);
        // Passing over another exit changes where a failure resumes.
        let keeps_all = self.settings.strengthen_guards;
        let exclusions = &mut self.guards.exclusions;
        exclusions.retain(|earlier| keeps_all || earlier.exit == exit);
        if exclusions.len() == MAXIMUM_EXCLUSIONS {
            exclusions.remove(0);
        }
        exclusions.extend(test.filter(|_| !expected).map(|test| Exclusion { test, exit, guard }));
    }

    /// Puts each moved test in front of its guard.
    pub(super) fn finish_guards(&mut self) {
        self.guards.forget_exclusions();
        if self.guards.moved_tests.is_empty() {
            return;
        }
        let moved = std::mem::take(&mut self.guards.moved_tests);
        let mut waiting: FxHashSet<Inst> = moved
            .values()
            .copied()
            .filter(|&test| self.function.block_of(test) == self.block)
            .collect();
        let (tests, dropped) = (waiting.clone(), std::mem::take(&mut self.guards.dropped));
        for inst in
            self.function.take_body(self.block).into_iter().filter(|inst| !dropped.contains(inst))
        {
            for inst in moved
                .get(&inst)
                .copied()
                .filter(|test| tests.contains(test))
                .into_iter()
                .chain([inst])
            {
                if !tests.contains(&inst) || waiting.remove(&inst) {
                    self.function.place(self.block, inst);
                }
            }
        }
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
            // `tag_of(select(c, x, nil)) == k` is `c` and `tag_of(x) == k`: the test of an optional argument.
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
