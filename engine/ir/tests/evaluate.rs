//! Evaluation on words agrees with Rust's own operators.

use gradal_ir::{BinaryOp, CompareOp, ConvertOp, OverflowOp, Type, UnaryOp};

macro_rules! check_width {
    ($name:ident, $ty:expr, $unsigned:ty, $signed:ty) => {
        #[test]
        fn $name() {
            let edges =
                [0, 1, 2, 7, 77, -1, -2, -77, <$signed>::MIN, <$signed>::MAX, <$signed>::MAX / 3];
            for (s, t) in edges.into_iter().flat_map(|s| edges.map(|t| (s, t))) {
                let (u, v) = (s as $unsigned, t as $unsigned);
                let (ty, x, y) = ($ty, u64::from(u), u64::from(v));
                let signed = |result: Option<$signed>| result.map(|result| result as $unsigned);
                for (op, expected) in [
                    (BinaryOp::Sub, Some(u.wrapping_sub(v))),
                    (BinaryOp::Mul, Some(u.wrapping_mul(v))),
                    (BinaryOp::SignedDiv, signed(s.checked_div(t))),
                    (BinaryOp::SignedRem, signed(s.checked_rem(t))),
                    (BinaryOp::UnsignedDiv, u.checked_div(v)),
                    (BinaryOp::Shl, Some(u.wrapping_shl(y as u32))),
                    (BinaryOp::SignedShr, signed(Some(s.wrapping_shr(y as u32)))),
                    (BinaryOp::RotateLeft, Some(u.rotate_left(y as u32))),
                    (BinaryOp::RotateRight, Some(u.rotate_right(y as u32))),
                    (BinaryOp::SignedMin, signed(Some(s.min(t)))),
                ] {
                    assert_eq!(op.evaluate(ty, x, y), expected.map(u64::from), "{op} {s}, {t}");
                }
                for (op, expected) in [
                    (OverflowOp::SignedAdd, s.overflowing_add(t).1),
                    (OverflowOp::SignedSub, s.overflowing_sub(t).1),
                    (OverflowOp::SignedMul, s.overflowing_mul(t).1),
                    (OverflowOp::UnsignedAdd, u.overflowing_add(v).1),
                    (OverflowOp::UnsignedSub, u.overflowing_sub(v).1),
                    (OverflowOp::UnsignedMul, u.overflowing_mul(v).1),
                ] {
                    assert_eq!(op.evaluate(ty, x, y), expected, "{op} {s}, {t}");
                }
                assert_eq!(CompareOp::SignedLess.evaluate(ty, x, y), s < t);
                assert_eq!(UnaryOp::Abs.evaluate(ty, x), u64::from(s.unsigned_abs()));
                assert_eq!(UnaryOp::LeadingZeros.evaluate(ty, x), u64::from(u.leading_zeros()));
                assert_eq!(UnaryOp::TrailingZeros.evaluate(ty, x), u64::from(u.trailing_zeros()));
                assert_eq!(UnaryOp::SwapBytes.evaluate(ty, x), u64::from(u.swap_bytes()));
                assert_eq!(
                    ConvertOp::SignedToFloat.evaluate(ty, Type::F32, x),
                    u64::from((s as f32).to_bits())
                );
            }
            for float in [f64::NAN, f64::INFINITY, -1e30, -200.7, -0.5, 255.9, 3e9, 1e19] {
                let convert = |op: ConvertOp| op.evaluate(Type::F64, $ty, float.to_bits());
                assert_eq!(
                    convert(ConvertOp::FloatToSigned),
                    u64::from(float as $signed as $unsigned)
                );
                assert_eq!(convert(ConvertOp::FloatToUnsigned), u64::from(float as $unsigned));
            }
        }
    };
}

check_width!(bytes, Type::I8, u8, i8);
check_width!(halves, Type::I16, u16, i16);
check_width!(words, Type::I32, u32, i32);
check_width!(double_words, Type::I64, u64, i64);
