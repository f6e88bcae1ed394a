//! What follows from the outcome of a test, and which tests are already decided.
//!
//! `fold` leaves only the integer comparisons `eq`, `slt` and `ult`, so a test and its opposite are one value.

use gradal_ir::{
    BinaryOp, Case, CompareOp, ConvertOp, EdgeId, Instruction, IntegerStamp, List, OverflowOp,
    Stamp, TagSet, Type, Value,
};

use super::Simplifier;

/// How many instructions a fact is followed back through.
const DEPTH: u32 = 5;
/// A wider range of tags is not worth turning into a set.
const FEW_TAGS: i64 = 32;

/// `operand & mask == word`.
#[derive(Clone, Copy)]
pub(super) struct MaskedTest {
    pub operand: Value,
    pub mask: u64,
    pub word: u64,
}

impl Simplifier<'_> {
    pub(super) fn masked_test(&self, condition: Value) -> Option<MaskedTest> {
        let Instruction::Compare { op: CompareOp::Equal, left, right } =
            *self.function.producer(condition)?
        else {
            return None;
        };
        let (operand, mask) = self.split_constant(left, BinaryOp::And).unwrap_or((left, u64::MAX));
        Some(MaskedTest { operand, mask, word: self.function.as_constant(right)? })
    }

    /// If `value` is a tag with at most one bit masked off: whose tag, and the tags for which it equals `word`.
    fn matching_tags(&self, value: Value, word: u64) -> Option<(Value, [u8; 2])> {
        let (tag, mask) = self.split_constant(value, BinaryOp::And).unwrap_or((value, u64::MAX));
        let Instruction::TagOf { operand } = *self.function.producer(tag)? else { return None };
        let (tag, ignored) = (u8::try_from(word).ok()?, !mask as u8);
        (ignored.count_ones() <= 1 && tag & ignored == 0).then_some((operand, [tag, tag | ignored]))
    }
    /// The test behind a condition, and whether the condition is its opposite.
    pub(super) fn strip_negation(&self, condition: Value) -> (Value, bool) {
        match self.split_constant(condition, BinaryOp::Xor) {
            Some((test, 1)) => (test, true),
            _ => (condition, false),
        }
    }

    pub(super) fn decide(&self, condition: Value) -> Option<bool> {
        self.stamp(condition).as_constant().map(|word| word != 0)
    }

    pub(super) fn may_equal(&self, value: Value, word: u64) -> bool {
        let may_match = |(operand, tags): (Value, [u8; 2])| {
            tags.iter().any(|&tag| self.stamp(operand).tags().contains(tag))
        };
        self.matching_tags(value, word).is_none_or(may_match) && self.integer(value).contains(word)
    }

    pub(super) fn integer(&self, value: Value) -> IntegerStamp {
        self.stamp(value).integer(self.function.type_of(value))
    }

    /// The stamp of a computation's result.
    pub(super) fn infer(&self, value: Value) -> Stamp {
        let stamp = Stamp::infer(self.function, value, |operand| self.stamp(operand));
        match self.function.producer(value) {
            Some(&Instruction::Compare { op, left, right })
                if !op.is_float() && stamp.as_constant().is_none() =>
            {
                Stamp::Integer(IntegerStamp::boolean(self.decide_comparison(op, left, right)))
            }
            Some(Instruction::Unbox { ty: Type::Ref, .. }) => Stamp::NonNull,
            _ => stamp,
        }
    }

    /// The known outcome of a test that was computed earlier.
    fn recall_test(&self, test: Instruction) -> Option<bool> {
        self.decide(self.look_up(&test)?)
    }

    fn holds(&self, op: CompareOp, left: Value, right: Value) -> bool {
        self.recall_test(Instruction::Compare { op, left, right }) == Some(true)
    }

    /// Decides what the operands' stamps alone do not.
    fn decide_comparison(&self, op: CompareOp, left: Value, right: Value) -> Option<bool> {
        use CompareOp::{Equal, SignedLess, UnsignedLess};
        if self.function.type_of(left) == Type::Ref {
            return self.tracker.are_distinct(self.function, left, right).then_some(false);
        }
        if let Some(word) = self.function.as_constant(right) {
            return (op == Equal && !self.may_equal(left, word)).then_some(false);
        }
        if op == Equal {
            let either = |op| self.holds(op, left, right) || self.holds(op, right, left);
            return (either(SignedLess) || either(UnsignedLess)).then_some(false);
        }
        if self.holds(op, right, left) {
            return Some(false);
        }
        // The two orders agree on numbers that are not negative.
        if self.integer(left).min() >= 0 && self.integer(right).min() >= 0 {
            let op = if op == SignedLess { UnsignedLess } else { SignedLess };
            if let Some(outcome) = self.recall_test(Instruction::Compare { op, left, right }) {
                return Some(outcome);
            }
        }
        // `x - k < n` follows from `x <= n` where the subtraction stays at or above zero: a one-based index in a loop.
        let (base, addend) = self.split_constant(left, BinaryOp::Add)?;
        let addend = self.function.type_of(left).sign_extend(addend);
        let at_most = self.holds(SignedLess, base, right)
            || self.holds(UnsignedLess, base, right) && op == UnsignedLess
            || self.recall_test(Instruction::Compare { op: SignedLess, left: right, right: base })
                == Some(false);
        (addend < 0 && self.integer(base).min().saturating_add(addend) >= 0 && at_most)
            .then_some(true)
    }

    /// Whether `left + right` is known not to overflow.
    pub(super) fn adds_exactly(&self, left: Value, right: Value) -> bool {
        let op = OverflowOp::SignedAdd;
        self.integer(left).overflows(op, self.integer(right)) == Some(false)
            || self.recall_test(Instruction::Overflows { op, left, right }) == Some(false)
    }

    /// Records that `condition` is `outcome`. It adds no instruction.
    pub(super) fn learn(&mut self, condition: Value, outcome: bool) {
        if self.settings.conditional_elimination {
            self.narrow(condition, Stamp::Integer(IntegerStamp::boolean(Some(outcome))), DEPTH);
        }
    }

    pub(super) fn learn_case(&mut self, value: Value, cases: List<Case>, edge: EdgeId) {
        if !self.settings.conditional_elimination {
            return;
        }
        if let Some(case) = self.function[cases].iter().find(|case| case.edge == edge) {
            self.narrow(value, Stamp::of_constant(self.function.type_of(value), case.value), DEPTH);
        } else {
            (0..cases.len())
                .for_each(|index| self.exclude_tag(value, self.function[cases][index].value));
        }
    }

    /// Adds `stamp` to what is known of `value`, and says whether that is news.
    pub(super) fn refine(&mut self, value: Value, stamp: Stamp) -> bool {
        let before = self.stamp(value);
        let after = before.intersect(stamp);
        // An empty stamp means that this point is never reached, which is rare enough to leave alone.
        if after == before || after == Stamp::Empty {
            return false;
        }
        let word = after.as_constant().filter(|_| self.settings.replace_inputs_with_constants);
        let constant = word.map(|word| self.function.constant(self.function.type_of(value), word));
        self.facts.refine(value, after, constant);
        true
    }

    /// Refines `value`, and then the operands that it was computed from.
    fn narrow(&mut self, value: Value, stamp: Stamp, depth: u32) {
        if !self.refine(value, stamp) || depth == 0 {
            return;
        }
        let Some(&producer) = self.function.producer(value) else { return };
        if let Some((condition, outcome)) = self.forced_choice(value, self.stamp(value)) {
            return self.learn_choice(value, condition, outcome, depth - 1);
        }
        let Stamp::Integer(known) = self.stamp(value) else { return };
        match (producer, known.as_constant()) {
            (Instruction::Compare { op, left, right }, Some(outcome)) if !op.is_float() => {
                self.learn_comparison(op, left, right, outcome != 0, depth - 1);
            }
            (
                Instruction::Binary { op: op @ (BinaryOp::And | BinaryOp::Or), left, right },
                Some(word),
            ) if word == u64::from(op == BinaryOp::And)
                && (word == 0 || self.is_boolean(left) && self.is_boolean(right)) =>
            {
                [left, right]
                    .into_iter()
                    .for_each(|operand| self.narrow(operand, Stamp::Integer(known), depth - 1));
            }
            (Instruction::Binary { op: BinaryOp::Xor, left, right }, Some(word))
                if let Some(mask) = self.function.as_constant(right) =>
            {
                self.narrow(left, Stamp::of_constant(known.ty(), word ^ mask), depth - 1);
            }
            // Wrapping subtraction undoes wrapping addition.
            (Instruction::Binary { op: BinaryOp::Add, left, right }, _)
                if self.function.as_constant(right).is_some() =>
            {
                self.narrow(
                    left,
                    Stamp::Integer(known.binary(BinaryOp::Sub, self.integer(right))),
                    depth - 1,
                );
            }
            (
                Instruction::Convert {
                    op: ConvertOp::ZeroExtend | ConvertOp::SignExtend,
                    operand,
                    ..
                },
                _,
            ) => {
                let narrower = known.convert(ConvertOp::Truncate, self.function.type_of(operand));
                self.narrow(operand, Stamp::Integer(narrower), depth - 1);
            }
            (Instruction::TagOf { operand }, _)
                if known.max().saturating_sub(known.min()) < FEW_TAGS =>
            {
                let tags = (known.min().max(0)..=known.max().min(255))
                    .filter(|&tag| known.contains(tag as u64));
                let tags = tags.fold(TagSet::EMPTY, |set, tag| set.union(TagSet::only(tag as u8)));
                self.narrow(operand, Stamp::of_tags(tags), depth - 1);
            }
            _ => {}
        }
    }

    /// If `value` is a select and only one side fits `stamp`: its condition, and the outcome that picks that side.
    pub(super) fn forced_choice(&self, value: Value, stamp: Stamp) -> Option<(Value, bool)> {
        let Instruction::Select { condition, if_true, if_false } =
            *self.function.producer(value)?
        else {
            return None;
        };
        let [true_fits, false_fits] =
            [if_true, if_false].map(|side| self.stamp(side).intersect(stamp) != Stamp::Empty);
        (true_fits != false_fits).then_some((condition, true_fits))
    }

    pub(super) fn learn_choice(
        &mut self,
        select: Value,
        condition: Value,
        outcome: bool,
        depth: u32,
    ) {
        let Some(&Instruction::Select { if_true, if_false, .. }) = self.function.producer(select)
        else {
            return;
        };
        let (chosen, stamp) = (if outcome { if_true } else { if_false }, self.stamp(select));
        self.narrow(condition, Stamp::Integer(IntegerStamp::boolean(Some(outcome))), depth);
        self.narrow(chosen, stamp, depth);
        if self.facts.equivalent(select) == select {
            self.facts.refine(select, stamp, Some(chosen));
        }
    }

    fn learn_comparison(
        &mut self,
        op: CompareOp,
        left: Value,
        right: Value,
        outcome: bool,
        depth: u32,
    ) {
        let (left_stamp, right_stamp) = self.stamp(left).assume(op, self.stamp(right), outcome);
        self.narrow(left, left_stamp, depth);
        self.narrow(right, right_stamp, depth);
        let Some(word) = self.function.as_constant(right).filter(|_| op == CompareOp::Equal) else {
            return;
        };
        if !outcome {
            self.exclude_tag(left, word);
        } else if let Some((operand, [first, second])) = self.matching_tags(left, word) {
            self.refine(operand, Stamp::Tags(TagSet::only(first).union(TagSet::only(second))));
        } else if self.function.type_of(left) == Type::Ref
            && self.settings.replace_inputs_with_constants
        {
            self.facts.refine(left, self.stamp(right), Some(right));
        }
    }

    fn exclude_tag(&mut self, value: Value, word: u64) {
        if let Some((operand, [first, second])) = self.matching_tags(value, word) {
            self.refine(
                operand,
                Stamp::of_tags(self.stamp(operand).tags().without(first).without(second)),
            );
        }
    }

    pub(super) fn is_boolean(&self, value: Value) -> bool {
        self.function.type_of(value) == Type::BOOL && self.integer(value).may_set() <= 1
    }
}
