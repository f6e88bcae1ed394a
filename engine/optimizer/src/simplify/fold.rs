//! Algebraic rules. Each proposes a replacement, and leaves the instruction as it is.
//!
//! They terminate because a rule either emits operations on parts of its operands, or moves along a one-way street:
//! from subtraction, multiplication and division to addition and shifts, from signed to unsigned, and from `ne`, `sle`
//! and `ule` to `eq`, `slt` and `ult`.

use gradal_ir::{BinaryOp, CompareOp, ConvertOp, Instruction, Type, UnaryOp, Value};

use super::Simplifier;

/// Integers up to this magnitude are exact as `f64`.
const EXACT_IN_F64: i64 = 1 << 53;

impl Simplifier<'_> {
    /// Puts constants on the right of commutative operations, and otherwise the older value on the left.
    pub(super) fn order_operands(&self, instruction: &mut Instruction) {
        let (left, right) = match instruction {
            Instruction::Binary { op, left, right } if op.is_commutative() => (left, right),
            Instruction::Compare { op, left, right } if op.is_commutative() => (left, right),
            Instruction::Overflows { op, left, right } if op.operation().is_commutative() => {
                (left, right)
            }
            _ => return,
        };
        let key = |value: Value| (self.function.as_constant(value).is_some(), value);
        if key(*left) > key(*right) {
            std::mem::swap(left, right);
        }
    }

    pub(super) fn rewrite(&mut self, instruction: Instruction) -> Option<Value> {
        match instruction {
            Instruction::Unary { op, operand } => self.rewrite_unary(op, operand),
            Instruction::Binary { op, left, right } => match self.function.as_constant(right) {
                Some(word) if op.is_float() => self.rewrite_float(op, left, word),
                Some(word) => self
                    .rewrite_with_constant(op, left, word)
                    .or_else(|| self.rewrite_binary(op, left, right)),
                None if op.is_float() => None,
                None => self.rewrite_binary(op, left, right),
            },
            Instruction::Compare { op, left, right } if op.is_float() => {
                self.rewrite_float_comparison(op, left, right)
            }
            Instruction::Compare { op, left, right } => self.rewrite_comparison(op, left, right),
            Instruction::Convert { op, to, operand } => self.rewrite_conversion(op, to, operand),
            Instruction::Select { condition, if_true, if_false } => {
                self.rewrite_select(condition, if_true, if_false)
            }
            Instruction::TagOf { operand } => {
                let Instruction::Select { condition, if_true, if_false } =
                    *self.function.producer(operand)?
                else {
                    return None;
                };
                let tags = [self.function.as_box(if_true)?.0, self.function.as_box(if_false)?.0];
                let [if_true, if_false] = tags.map(|tag| self.function.i64(tag.into()));
                Some(self.emit(Instruction::Select { condition, if_true, if_false }))
            }
            Instruction::Unbox { ty, operand } => {
                let payload = self.function.as_box(operand)?.1?;
                let from = self.function.type_of(payload);
                let ops = [ConvertOp::Bitcast, ConvertOp::Truncate, ConvertOp::ZeroExtend];
                Some(self.convert(ops.into_iter().find(|op| op.accepts(from, ty))?, ty, payload))
            }
            _ => None,
        }
    }

    fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit(Instruction::Binary { op, left, right })
    }

    fn with_constant(&mut self, op: BinaryOp, left: Value, word: u64) -> Value {
        let right = self.constant_like(left, word);
        self.binary(op, left, right)
    }

    fn constant_like(&mut self, model: Value, word: u64) -> Value {
        self.function.constant(self.function.type_of(model), word)
    }

    fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.emit(Instruction::Compare { op, left, right })
    }

    pub(super) fn convert(&mut self, op: ConvertOp, to: Type, operand: Value) -> Value {
        if self.function.type_of(operand) == to {
            operand
        } else {
            self.emit(Instruction::Convert { op, to, operand })
        }
    }

    fn negate(&mut self, condition: Value) -> Value {
        self.with_constant(BinaryOp::Xor, condition, 1)
    }

    /// The operands of `value`, if the operation `wanted` made it.
    fn split(&self, value: Value, wanted: BinaryOp) -> Option<(Value, Value)> {
        match *self.function.producer(value)? {
            Instruction::Binary { op, left, right } if op == wanted => Some((left, right)),
            _ => None,
        }
    }

    pub(super) fn split_constant(&self, value: Value, wanted: BinaryOp) -> Option<(Value, u64)> {
        let (left, right) = self.split(value, wanted)?;
        Some((left, self.function.as_constant(right)?))
    }

    fn conversion(&self, value: Value) -> Option<(ConvertOp, Value)> {
        match *self.function.producer(value)? {
            Instruction::Convert { op, operand, .. } => Some((op, operand)),
            _ => None,
        }
    }

    fn rewrite_unary(&mut self, op: UnaryOp, operand: Value) -> Option<Value> {
        use UnaryOp::*;
        match (op, self.function.producer(operand).copied()) {
            (Abs, _) if self.integer(operand).min() >= 0 => Some(operand),
            (Neg | Not | SwapBytes | FloatNeg, Some(Instruction::Unary { op: inner, operand }))
                if inner == op =>
            {
                Some(operand)
            }
            (
                Floor | Ceil | Trunc | RoundTiesEven,
                Some(
                    Instruction::Unary { op: Floor | Ceil | Trunc | RoundTiesEven, .. }
                    | Instruction::Convert {
                        op: ConvertOp::SignedToFloat | ConvertOp::UnsignedToFloat,
                        ..
                    },
                ),
            ) => Some(operand),
            _ => None,
        }
    }

    fn rewrite_with_constant(&mut self, op: BinaryOp, left: Value, word: u64) -> Option<Value> {
        use BinaryOp::*;
        let ty = self.function.type_of(left);
        let count = word & u64::from(ty.bits() - 1);
        Some(match op {
            Add | Sub | Xor if word == 0 => left,
            Mul | SignedDiv | UnsignedDiv if word == 1 => left,
            SignedRem if word == 1 => self.constant_like(left, 0),
            And if self.integer(left).may_set() & !word == 0 => left,
            Or if word & !self.integer(left).must_set() == 0 => left,
            _ if op.is_shift() && count == 0 => left,
            Sub => self.with_constant(Add, left, word.wrapping_neg()),
            Mul if word == ty.mask() => {
                self.emit(Instruction::Unary { op: UnaryOp::Neg, operand: left })
            }
            Mul if word.is_power_of_two() => self.with_constant(Shl, left, word.ilog2().into()),
            UnsignedDiv if word.is_power_of_two() => {
                self.with_constant(UnsignedShr, left, word.ilog2().into())
            }
            UnsignedRem if word.is_power_of_two() => self.with_constant(And, left, word - 1),
            Add | Mul | And | Or | Xor => {
                let (inner, first) = self.split_constant(left, op)?;
                self.with_constant(op, inner, op.evaluate(ty, first, word)?)
            }
            Shl | UnsignedShr | SignedShr => {
                let (inner, first) = self.split_constant(left, op)?;
                let total = Some(count + (first & u64::from(ty.bits() - 1)))
                    .filter(|&total| total < ty.bits().into())?;
                self.with_constant(op, inner, total)
            }
            _ => return None,
        })
    }

    fn rewrite_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        use BinaryOp::*;
        let count_mask = u64::from(self.function.type_of(left).bits() - 1);
        let ordered = |op, lesser, greater| {
            self.integer(lesser).compare(op, self.integer(greater)) == Some(true)
        };
        let (signed, unsigned) = (CompareOp::SignedLessEqual, CompareOp::UnsignedLessEqual);
        Some(match op {
            Sub | Xor if left == right => self.constant_like(left, 0),
            And | Or | SignedMin | SignedMax | UnsignedMin | UnsignedMax if left == right => left,
            Sub if let Some((first, second)) = self.split(left, Add)
                && (first == right || second == right) =>
            {
                if first == right {
                    second
                } else {
                    first
                }
            }
            Add if let Some((minuend, _)) =
                self.split(left, Sub).filter(|parts| parts.1 == right) =>
            {
                minuend
            }
            Add if let Some((minuend, _)) =
                self.split(right, Sub).filter(|parts| parts.1 == left) =>
            {
                minuend
            }
            SignedDiv | SignedRem
                if self.integer(left).min() >= 0 && self.integer(right).min() > 0 =>
            {
                self.binary(if op == SignedDiv { UnsignedDiv } else { UnsignedRem }, left, right)
            }
            UnsignedRem if ordered(CompareOp::UnsignedLess, left, right) => left,
            SignedMin | SignedMax if ordered(signed, left, right) => {
                if op == SignedMin {
                    left
                } else {
                    right
                }
            }
            SignedMin | SignedMax if ordered(signed, right, left) => {
                if op == SignedMin {
                    right
                } else {
                    left
                }
            }
            UnsignedMin | UnsignedMax if ordered(unsigned, left, right) => {
                if op == UnsignedMin {
                    left
                } else {
                    right
                }
            }
            UnsignedMin | UnsignedMax if ordered(unsigned, right, left) => {
                if op == UnsignedMin {
                    right
                } else {
                    left
                }
            }
            // Only the low bits of a count matter.
            _ if !op.is_shift() => return None,
            _ => match (self.split_constant(right, And), self.conversion(right)) {
                (Some((count, mask)), _) if mask & count_mask == count_mask => {
                    self.binary(op, left, count)
                }
                (_, Some((ConvertOp::Truncate | ConvertOp::ZeroExtend, count))) => {
                    self.binary(op, left, count)
                }
                _ => return None,
            },
        })
    }

    fn rewrite_float(&mut self, op: BinaryOp, left: Value, word: u64) -> Option<Value> {
        let number = (self.function.type_of(left) == Type::F64).then(|| f64::from_bits(word))?;
        let is_power_of_two = word << 12 == 0 && number.is_normal() && number.recip().is_normal();
        Some(match op {
            BinaryOp::FloatMul | BinaryOp::FloatDiv if number == 1.0 => left,
            BinaryOp::FloatSub if word == 0 => left,
            BinaryOp::FloatMul if number == 2.0 => self.binary(BinaryOp::FloatAdd, left, left),
            BinaryOp::FloatDiv if is_power_of_two => {
                self.with_constant(BinaryOp::FloatMul, left, number.recip().to_bits())
            }
            _ => return None,
        })
    }

    /// The `I64` that an `F64` was converted from without rounding.
    fn exact_integer(&mut self, value: Value) -> Option<Value> {
        let exact = -EXACT_IN_F64..=EXACT_IN_F64;
        (self.function.type_of(value) == Type::F64).then_some(())?;
        if let Some(number) = self.function.as_constant(value).map(f64::from_bits) {
            let whole = Some(number as i64)
                .filter(|&whole| whole as f64 == number && exact.contains(&whole))?;
            return Some(self.function.i64(whole));
        }
        let (ConvertOp::SignedToFloat, source) = self.conversion(value)? else { return None };
        let stamp = self.integer(source);
        (stamp.ty() == Type::I64 && exact.contains(&stamp.min()) && exact.contains(&stamp.max()))
            .then_some(source)
    }

    fn rewrite_float_comparison(
        &mut self,
        op: CompareOp,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        if op == CompareOp::FloatNotEqual {
            let equal = self.compare(CompareOp::FloatEqual, left, right);
            return Some(self.negate(equal));
        }
        let (left, right) = (self.exact_integer(left)?, self.exact_integer(right)?);
        let op = match op {
            CompareOp::FloatEqual => CompareOp::Equal,
            CompareOp::FloatLess => CompareOp::SignedLess,
            _ => CompareOp::SignedLessEqual,
        };
        Some(self.compare(op, left, right))
    }

    fn rewrite_comparison(&mut self, op: CompareOp, left: Value, right: Value) -> Option<Value> {
        if matches!(
            op,
            CompareOp::NotEqual | CompareOp::SignedLessEqual | CompareOp::UnsignedLessEqual
        ) {
            let opposite = self.compare(op.negated_swapped()?, right, left);
            return Some(self.negate(opposite));
        }
        if left == right {
            return Some(self.function.bool(op == CompareOp::Equal));
        }
        let (ty, word) = (self.function.type_of(left), self.function.as_constant(right)?);
        if let Some(&Instruction::Select { condition, if_true, if_false }) =
            self.function.producer(left)
            && self.function.as_constant(if_true).is_some()
            && self.function.as_constant(if_false).is_some()
        {
            let [if_true, if_false] = [if_true, if_false].map(|side| self.compare(op, side, right));
            return Some(self.emit(Instruction::Select { condition, if_true, if_false }));
        }
        if op != CompareOp::Equal || ty == Type::Ref {
            return None;
        }
        if word <= 1 && self.is_boolean(left) {
            return Some(if word == 1 { left } else { self.negate(left) });
        }
        let (left, word) = match *self.function.producer(left)? {
            Instruction::Binary { op: op @ (BinaryOp::Add | BinaryOp::Xor), left, right }
                if let Some(other) = self.function.as_constant(right) =>
            {
                (left, if op == BinaryOp::Add { word.wrapping_sub(other) } else { word ^ other })
            }
            Instruction::Binary { op: BinaryOp::Sub | BinaryOp::Xor, left, right } if word == 0 => {
                return Some(self.compare(op, left, right));
            }
            // A remainder by a power of two is zero exactly when the low bits are, whatever the sign.
            Instruction::Binary { op: BinaryOp::SignedRem, left, right }
                if let Some(divisor) = self
                    .function
                    .as_constant(right)
                    .filter(|divisor| divisor.is_power_of_two())
                    && word == 0 =>
            {
                (self.with_constant(BinaryOp::And, left, divisor - 1), 0)
            }
            Instruction::Convert { op: ConvertOp::ZeroExtend, operand, .. }
                if word <= self.function.type_of(operand).mask() =>
            {
                (operand, word)
            }
            Instruction::Convert { op: ConvertOp::Truncate, operand, .. }
                if self.integer(operand).may_set() <= ty.mask() =>
            {
                (operand, word)
            }
            _ => return None,
        };
        let right = self.constant_like(left, word);
        Some(self.compare(op, left, right))
    }

    fn rewrite_conversion(&mut self, op: ConvertOp, to: Type, operand: Value) -> Option<Value> {
        use ConvertOp::*;
        match op {
            SignExtend if self.integer(operand).min() >= 0 => {
                return Some(self.convert(ZeroExtend, to, operand));
            }
            UnsignedToFloat if self.integer(operand).min() >= 0 => {
                return Some(self.convert(SignedToFloat, to, operand));
            }
            FloatToSigned if to == Type::I64 => return self.exact_integer(operand),
            _ => {}
        }
        let (inner, source) = self.conversion(operand)?;
        let (middle, from) = (self.function.type_of(operand), self.function.type_of(source));
        let combined = match (op, inner) {
            (Bitcast, Bitcast)
            | (Truncate, Truncate)
            | (ZeroExtend, ZeroExtend)
            | (SignExtend, SignExtend) => op,
            (Truncate, ZeroExtend | SignExtend) => {
                if to.bits() < from.bits() {
                    Truncate
                } else {
                    inner
                }
            }
            (ZeroExtend, Truncate) if self.integer(source).may_set() <= middle.mask() => {
                if to.bits() < from.bits() { Truncate } else { ZeroExtend }
            }
            _ => return None,
        };
        Some(self.convert(combined, to, source))
    }

    fn rewrite_select(
        &mut self,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Option<Value> {
        if let Some(outcome) = self.decide(condition).or((if_true == if_false).then_some(true)) {
            return Some(if outcome { if_true } else { if_false });
        }
        if let (condition, true) = self.strip_negation(condition) {
            return Some(self.emit(Instruction::Select {
                condition,
                if_true: if_false,
                if_false: if_true,
            }));
        }
        let ty = Some(self.function.type_of(if_true)).filter(|ty| ty.is_integer())?;
        let flag = match (self.function.as_constant(if_true)?, self.function.as_constant(if_false)?)
        {
            (1, 0) => condition,
            (0, 1) => self.negate(condition),
            _ => return None,
        };
        Some(self.convert(ConvertOp::ZeroExtend, ty, flag))
    }
}
