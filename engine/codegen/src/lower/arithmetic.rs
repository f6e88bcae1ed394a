//! The pure operators.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use gradal_ir::{BinaryOp, CompareOp, ConvertOp, Instruction, OverflowOp, Type, UnaryOp, Value};

use super::values::Parts;
use super::{Lowering, scalar_type};
use crate::plan::negated_operand;

/// An operation and the register that holds its wrapped result.
#[derive(Clone, Copy)]
pub(super) struct Checked {
    operation: (BinaryOp, Value, Value),
    result: clif::Value,
}

extern "C" fn remainder_f32(left: f32, right: f32) -> f32 {
    left % right
}

extern "C" fn remainder_f64(left: f64, right: f64) -> f64 {
    left % right
}

impl Lowering<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: Value) -> clif::Value {
        let x = self.scalar(operand);
        let ins = self.cursor.ins();
        match op {
            UnaryOp::Neg => ins.ineg(x),
            UnaryOp::Not => ins.bnot(x),
            UnaryOp::Abs => ins.iabs(x),
            UnaryOp::CountOnes => ins.popcnt(x),
            UnaryOp::LeadingZeros => ins.clz(x),
            UnaryOp::TrailingZeros => ins.ctz(x),
            UnaryOp::SwapBytes if self.function.type_of(operand) == Type::I8 => x,
            UnaryOp::SwapBytes => ins.bswap(x),
            UnaryOp::FloatNeg => ins.fneg(x),
            UnaryOp::FloatAbs => ins.fabs(x),
            UnaryOp::Sqrt => ins.sqrt(x),
            UnaryOp::Floor => ins.floor(x),
            UnaryOp::Ceil => ins.ceil(x),
            UnaryOp::Trunc => ins.trunc(x),
            UnaryOp::RoundTiesEven => ins.nearest(x),
        }
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        mut left: Value,
        mut right: Value,
    ) -> clif::Value {
        if let Some(checked) = self.checked.filter(|checked| checked.operation == (op, left, right))
        {
            return checked.result;
        }
        if op.is_commutative() && self.function.as_constant(left).is_some() {
            (left, right) = (right, left);
        }
        let ty = self.function.type_of(left);
        let x = self.scalar(left);
        match (op, self.function.as_constant(right)) {
            (BinaryOp::Mul, Some(factor)) => return self.multiply_by(x, factor),
            // An addition can be done without overwriting its operand, and can join an address.
            (BinaryOp::Sub, Some(word)) => {
                return self.cursor.ins().iadd_imm_s(x, ty.sign_extend(word.wrapping_neg()));
            }
            (_, Some(divisor)) if op.is_division() && divisor != 0 => {
                return self.divide_by(op, ty, x, divisor);
            }
            _ => {}
        }
        let y = self.scalar(right);
        let ins = self.cursor.ins();
        match op {
            BinaryOp::Add => ins.iadd(x, y),
            BinaryOp::Sub => ins.isub(x, y),
            BinaryOp::Mul => ins.imul(x, y),
            BinaryOp::SignedMulHigh => ins.smulhi(x, y),
            BinaryOp::UnsignedMulHigh => ins.umulhi(x, y),
            BinaryOp::SignedDiv => ins.sdiv(x, y),
            BinaryOp::UnsignedDiv => ins.udiv(x, y),
            BinaryOp::SignedRem => ins.srem(x, y),
            BinaryOp::UnsignedRem => ins.urem(x, y),
            BinaryOp::And => ins.band(x, y),
            BinaryOp::Or => ins.bor(x, y),
            BinaryOp::Xor => ins.bxor(x, y),
            BinaryOp::Shl => ins.ishl(x, y),
            BinaryOp::SignedShr => ins.sshr(x, y),
            BinaryOp::UnsignedShr => ins.ushr(x, y),
            BinaryOp::RotateLeft => ins.rotl(x, y),
            BinaryOp::RotateRight => ins.rotr(x, y),
            BinaryOp::SignedMin => ins.smin(x, y),
            BinaryOp::SignedMax => ins.smax(x, y),
            BinaryOp::UnsignedMin => ins.umin(x, y),
            BinaryOp::UnsignedMax => ins.umax(x, y),
            BinaryOp::FloatAdd => ins.fadd(x, y),
            BinaryOp::FloatSub => ins.fsub(x, y),
            BinaryOp::FloatMul => ins.fmul(x, y),
            BinaryOp::FloatDiv => ins.fdiv(x, y),
            BinaryOp::CopySign => ins.fcopysign(x, y),
            BinaryOp::FloatRem if ty == Type::F32 => {
                self.call_helper(remainder_f32 as *const () as usize, &[x, y])
            }
            BinaryOp::FloatRem => self.call_helper(remainder_f64 as *const () as usize, &[x, y]),
            BinaryOp::FloatMin | BinaryOp::FloatMax => {
                let (lesser, greater) = if op == BinaryOp::FloatMin { (y, x) } else { (x, y) };
                let right_wins = ins.fcmp(FloatCC::LessThan, lesser, greater);
                let winner = self.cursor.ins().select(right_wins, y, x);
                let is_nan = self.cursor.ins().fcmp(FloatCC::Unordered, x, x);
                self.cursor.ins().select(is_nan, y, winner)
            }
        }
    }

    pub(super) fn multiply_by(&mut self, x: clif::Value, factor: u64) -> clif::Value {
        match factor {
            1 => x,
            2 => self.cursor.ins().iadd(x, x),
            3 | 5 | 9 => {
                let scaled = self.cursor.ins().ishl_imm_u(x, i64::from(factor.ilog2()));
                self.cursor.ins().iadd(x, scaled)
            }
            _ if factor.is_power_of_two() => {
                self.cursor.ins().ishl_imm_u(x, i64::from(factor.ilog2()))
            }
            _ => self.cursor.ins().imul_imm_u(x, factor as i64),
        }
    }

    /// A register that is nonzero exactly when the boolean is `sense`. Use it at once, so that the two fuse.
    pub(super) fn condition(&mut self, boolean: Value, sense: bool) -> clif::Value {
        let deferred =
            self.function.producer(boolean).filter(|_| self.plan.usage.is_deferred(boolean));
        if let Some(operand) =
            deferred.and_then(|instruction| negated_operand(self.function, instruction))
        {
            return self.condition(operand, !sense);
        }
        match deferred {
            Some(&Instruction::Compare { op, left, right }) => self.compare(op, left, right, sense),
            Some(&Instruction::Overflows { op: OverflowOp::UnsignedSub, left, right }) => {
                self.compare(CompareOp::UnsignedLess, left, right, sense)
            }
            _ => {
                let register = self.scalar(boolean);
                if sense {
                    register
                } else {
                    self.cursor.ins().icmp_imm_u(IntCC::Equal, register, 0)
                }
            }
        }
    }

    /// The boolean that says whether the comparison gives `sense`.
    pub(super) fn compare(
        &mut self,
        op: CompareOp,
        left: Value,
        right: Value,
        sense: bool,
    ) -> clif::Value {
        fn oriented<C: CondCode>(code: C, sense: bool) -> C {
            if sense { code } else { code.complement() }
        }
        let (x, y) = (self.scalar(left), self.scalar(right));
        let ins = self.cursor.ins();
        match op {
            CompareOp::Equal => ins.icmp(oriented(IntCC::Equal, sense), x, y),
            CompareOp::NotEqual => ins.icmp(oriented(IntCC::NotEqual, sense), x, y),
            CompareOp::SignedLess => ins.icmp(oriented(IntCC::SignedLessThan, sense), x, y),
            CompareOp::SignedLessEqual => {
                ins.icmp(oriented(IntCC::SignedLessThanOrEqual, sense), x, y)
            }
            CompareOp::UnsignedLess => ins.icmp(oriented(IntCC::UnsignedLessThan, sense), x, y),
            CompareOp::UnsignedLessEqual => {
                ins.icmp(oriented(IntCC::UnsignedLessThanOrEqual, sense), x, y)
            }
            CompareOp::FloatEqual => ins.fcmp(oriented(FloatCC::Equal, sense), x, y),
            CompareOp::FloatNotEqual => ins.fcmp(oriented(FloatCC::NotEqual, sense), x, y),
            CompareOp::FloatLess => ins.fcmp(oriented(FloatCC::LessThan, sense), x, y),
            CompareOp::FloatLessEqual => ins.fcmp(oriented(FloatCC::LessThanOrEqual, sense), x, y),
        }
    }

    /// Cranelift cannot branch on the overflow flag, so a comparison is used where one will do.
    pub(super) fn overflows(&mut self, op: OverflowOp, left: Value, right: Value) -> clif::Value {
        let ty = self.function.type_of(left);
        let x = self.scalar(left);
        let step = self.function.as_constant(right).map(|word| i128::from(ty.sign_extend(word)));
        if let (OverflowOp::SignedAdd | OverflowOp::SignedSub, Some(step)) = (op, step) {
            let step = if op == OverflowOp::SignedAdd { step } else { -step };
            let (code, end) = match step {
                0.. => (IntCC::SignedGreaterThan, ty.signed_max()),
                _ => (IntCC::SignedLessThan, ty.signed_min()),
            };
            return self.cursor.ins().icmp_imm_s(code, x, (i128::from(end) - step) as i64);
        }
        let y = self.scalar(right);
        let ins = self.cursor.ins();
        let (result, overflowed) = match op {
            OverflowOp::UnsignedSub => return ins.icmp(IntCC::UnsignedLessThan, x, y),
            OverflowOp::UnsignedAdd => {
                let sum = ins.iadd(x, y);
                (sum, self.cursor.ins().icmp(IntCC::UnsignedLessThan, sum, x))
            }
            OverflowOp::SignedAdd => ins.sadd_overflow(x, y),
            OverflowOp::SignedSub => ins.ssub_overflow(x, y),
            OverflowOp::SignedMul => ins.smul_overflow(x, y),
            OverflowOp::UnsignedMul => ins.umul_overflow(x, y),
        };
        self.checked = Some(Checked { operation: (op.operation(), left, right), result });
        overflowed
    }

    pub(super) fn convert(&mut self, op: ConvertOp, to: Type, operand: Value) -> clif::Value {
        let (x, target) = (self.scalar(operand), scalar_type(to));
        match op {
            ConvertOp::Truncate | ConvertOp::ZeroExtend | ConvertOp::Bitcast => {
                self.reinterpret(x, target)
            }
            ConvertOp::SignExtend => self.resize(x, target, true),
            ConvertOp::UnsignedToFloat if self.type_of(x) == types::I64 => {
                self.cursor.ins().fcvt_from_uint(target, x)
            }
            ConvertOp::SignedToFloat | ConvertOp::UnsignedToFloat => {
                let wide = self.resize(x, types::I64, op == ConvertOp::SignedToFloat);
                self.cursor.ins().fcvt_from_sint(target, wide)
            }
            ConvertOp::FloatToSigned if to.bits() >= 32 => {
                self.cursor.ins().fcvt_to_sint_sat(target, x)
            }
            ConvertOp::FloatToUnsigned if to.bits() >= 32 => {
                self.cursor.ins().fcvt_to_uint_sat(target, x)
            }
            ConvertOp::FloatToSigned | ConvertOp::FloatToUnsigned => {
                let signed = op == ConvertOp::FloatToSigned;
                let bounds =
                    if signed { [to.signed_min(), to.signed_max()] } else { [0, to.mask() as i64] };
                let [least, greatest] = bounds.map(|bound| self.word(bound as u64));
                let wide = self.cursor.ins().fcvt_to_sint_sat(types::I64, x);
                let raised = self.cursor.ins().smax(wide, least);
                let clamped = self.cursor.ins().smin(raised, greatest);
                self.resize(clamped, target, signed)
            }
            ConvertOp::FloatToFloat if to == Type::F64 => self.cursor.ins().fpromote(target, x),
            ConvertOp::FloatToFloat => self.cursor.ins().fdemote(target, x),
        }
    }

    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Parts {
        let (if_true, if_false) = (self.parts(if_true), self.parts(if_false));
        let holds = self.condition(condition, true);
        if_true
            .iter()
            .zip(if_false.iter())
            .map(|(x, y)| self.cursor.ins().select(holds, x, y))
            .collect()
    }
}
