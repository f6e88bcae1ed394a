//! Division and remainder by a constant, as a multiplication by its reciprocal.
//!
//! With `m = floor(2^p / d) + 1` and `e = m * d - 2^p`, `floor(m * n / 2^p)` equals `floor(n / d)` for every `n` with
//! `n * e < 2^p`. One `p` gives an `m` that fits a word but may leave `e` too large; the next always works, but its
//! `m` has one bit too many, which an addition makes up for. Narrow types are extended to 64 bits first.

use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use gradal_ir::{BinaryOp, Type};

use super::{Lowering, scalar_type};

/// `m`, and whether it is exact for dividends up to `2^magnitude_bits`.
fn reciprocal(divisor: u64, precision: u32, magnitude_bits: u32) -> (u64, bool) {
    // The divisor is no power of two, so one less than `2^p` has the same quotient, and fits when `p` is 128.
    let power_less_one = u128::MAX >> (128 - precision);
    let error = u128::from(divisor) - 1 - power_less_one % u128::from(divisor);
    ((power_less_one / u128::from(divisor) + 1) as u64, error << magnitude_bits <= power_less_one)
}

impl Lowering<'_> {
    pub(super) fn divide_by(
        &mut self,
        op: BinaryOp,
        ty: Type,
        dividend: clif::Value,
        divisor: u64,
    ) -> clif::Value {
        if op == BinaryOp::UnsignedRem && divisor.is_power_of_two() {
            return self.cursor.ins().band_imm_u(dividend, (divisor - 1) as i64);
        }
        let signed = matches!(op, BinaryOp::SignedDiv | BinaryOp::SignedRem);
        let negative = signed && ty.sign_extend(divisor) < 0;
        let magnitude = if signed { ty.sign_extend(divisor).unsigned_abs() } else { divisor };
        let wide = self.resize(dividend, types::I64, signed);
        let quotient = match magnitude {
            1 => wide,
            _ if signed => self.signed_quotient(wide, magnitude, ty.bits()),
            _ => self.unsigned_quotient(wide, magnitude, ty.bits()),
        };
        let result = if matches!(op, BinaryOp::SignedRem | BinaryOp::UnsignedRem) {
            let multiple = self.multiply_by(quotient, magnitude);
            self.cursor.ins().isub(wide, multiple)
        } else if negative {
            self.cursor.ins().ineg(quotient)
        } else {
            quotient
        };
        self.resize(result, scalar_type(ty), signed)
    }

    fn unsigned_quotient(&mut self, dividend: clif::Value, divisor: u64, bits: u32) -> clif::Value {
        let shift = divisor.ilog2();
        let scaled = if divisor.is_power_of_two() {
            dividend
        } else if let (multiplier, true) = reciprocal(divisor, 64 + shift, bits) {
            let multiplier = self.word(multiplier);
            self.cursor.ins().umulhi(dividend, multiplier)
        } else {
            let multiplier = self.word(reciprocal(divisor, 65 + shift, bits).0);
            let high = self.cursor.ins().umulhi(dividend, multiplier);
            // Half of `dividend + high`, without overflow.
            let difference = self.cursor.ins().isub(dividend, high);
            let half = self.cursor.ins().ushr_imm_u(difference, 1);
            self.cursor.ins().iadd(half, high)
        };
        self.cursor.ins().ushr_imm_u(scaled, i64::from(shift))
    }

    fn signed_quotient(&mut self, dividend: clif::Value, divisor: u64, bits: u32) -> clif::Value {
        let shift = divisor.ilog2();
        let sign = self.cursor.ins().sshr_imm_u(dividend, 63);
        if divisor.is_power_of_two() {
            // Adding `divisor - 1` to a negative dividend makes the shift round toward zero.
            let bias = self.cursor.ins().ushr_imm_u(sign, i64::from(64 - shift));
            let biased = self.cursor.ins().iadd(dividend, bias);
            return self.cursor.ins().sshr_imm_u(biased, i64::from(shift));
        }
        let floor = if let (multiplier, true) = reciprocal(divisor, 63 + shift, bits - 1) {
            let multiplier = self.word(multiplier);
            let high = self.cursor.ins().smulhi(dividend, multiplier);
            self.cursor.ins().sshr_imm_u(high, i64::from(shift - 1))
        } else {
            let multiplier = self.word(reciprocal(divisor, 64 + shift, bits - 1).0);
            let high = self.cursor.ins().smulhi(dividend, multiplier);
            let corrected = self.cursor.ins().iadd(high, dividend);
            self.cursor.ins().sshr_imm_u(corrected, i64::from(shift))
        };
        self.cursor.ins().isub(floor, sign)
    }
}
