//! Operators, casts and the methods of numbers, at the edges of every type.

use gradal_capture::capture;

use crate::same;

/// A test of each `body`, on all pairs of `values`.
macro_rules! on_pairs {
    ($test:ident: $ty:ident = $values:expr; |$a:ident, $b:ident| $($name:ident -> $result:ty $body:block)*) => {
        #[test]
        fn $test() {$(
            #[capture]
            fn $name($a: $ty, $b: $ty) -> $result $body

            for left in $values {
                for right in $values {
                    same!($name, left, right);
                }
            }
        )*}
    };
}

macro_rules! integers {
    ($($test:ident $ty:ident)*) => {$(
        on_pairs! { $test: $ty = [0, 1, 2, 7, 65, $ty::MAX, $ty::MIN, !0, !6]; |a, b|
            add -> $ty { a + b }
            subtract -> $ty { a - b }
            multiply -> $ty { a * b }
            divide -> ($ty, $ty) { (a / b, a % b) }
            bits -> ($ty, $ty, $ty) { (a & b, a | !b, a ^ b) }
            shift -> ($ty, $ty) { (a << b, a >> b) }
            order -> (bool, bool, bool, bool, bool, bool) { (a < b, a <= b, a > b, a >= b, a == b, a != b) }
            wrapping -> ($ty, $ty, $ty, $ty) {
                (a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg())
            }
            wrapping_division -> ($ty, $ty) { (a.wrapping_div(b), a.wrapping_rem(b)) }
            counted -> ($ty, $ty, $ty, $ty) {
                let count = b as u32;
                (a.wrapping_shl(count), a.wrapping_shr(count), a.rotate_left(count), a.rotate_right(count))
            }
            checked -> (Option<$ty>, Option<$ty>, Option<$ty>) {
                (a.checked_add(b), a.checked_sub(b), a.checked_mul(b))
            }
            checked_division -> (Option<$ty>, Option<$ty>, Option<$ty>) {
                (a.checked_div(b), a.checked_rem(b), a.checked_neg())
            }
            limited -> ($ty, $ty, ($ty, bool)) { (a.saturating_add(b), a.saturating_sub(b), a.overflowing_mul(b)) }
            extremes -> ($ty, $ty, u64, $ty) { (a.min(b), a.max(b), a.abs_diff(b) as u64, a.clamp(b, 70)) }
            counts -> (u32, u32, u32, $ty) { (a.count_ones(), a.leading_zeros(), b.trailing_zeros(), b.swap_bytes()) }
            casts -> (i16, u16, i64, f32, f64) { (a as i16, a as u16, b as i64, b as f32, b as f64) }
            narrowing -> (Option<i16>, Option<usize>, Option<isize>) {
                (i16::try_from(a).ok(), usize::try_from(a).ok(), b.try_into().ok())
            }
        }
    )*};
}

#[allow(clippy::unnecessary_cast, clippy::unnecessary_fallible_conversions)]
mod integer {
    use super::*;

    integers!(signed_bytes i8 bytes u8 signed_words i64 words u64);
}

on_pairs! { signed_methods: i32 = [0, 1, -1, 7, -7, i32::MAX, i32::MIN]; |a, b|
    negate -> (i32, i32) { (-a, b.abs()) }
    euclid -> (i32, i32) { (a.rem_euclid(b), a.div_euclid(b)) }
    signs -> (i32, u32, i32, u32, i64) {
        (a.signum(), a.unsigned_abs(), b.wrapping_abs(), b.cast_unsigned(), i64::from(a))
    }
    literals -> (i64, u64, f32, f64, u8) {
        (i64::from(a ^ b) ^ -9223372036854775808, 'a' as u64, 16777217.000001, -2f64, b'a')
    }
}

macro_rules! floats {
    ($($test:ident $ty:ident)*) => {$(
        on_pairs! { $test: $ty = [-0.0, 0.5, -2.5, 3.0, 1e30, $ty::INFINITY, $ty::NAN]; |a, b|
            arithmetic -> ($ty, $ty, $ty, $ty, $ty, $ty) { (a + b, a - b, a * b, a / b, a % b, -a) }
            order -> (bool, bool, bool, bool, bool, bool) { (a < b, a <= b, a > b, a >= b, a == b, a != b) }
            rounding -> ($ty, $ty, $ty, $ty, $ty, $ty) {
                (a.floor(), a.ceil(), a.trunc(), b.round(), b.round_ties_even(), b.fract())
            }
            methods -> ($ty, $ty, $ty, $ty, $ty, $ty) {
                (a.abs(), a.sqrt(), a.min(b), a.max(b), a.copysign(b), a.powf(b))
            }
            classes -> (bool, bool, bool, bool) { (a.is_nan(), a.is_finite(), b.is_infinite(), b.is_sign_positive()) }
            casts -> (i64, u8, $ty) { (a as i64, a as u8, $ty::from_bits(b.to_bits() >> 1)) }
            ranges -> u8 { match a + b { 3.5 => 0, 0.0..1.0 => 1, ..=-2.5 => 2, _ => 3 } }
        }
    )*};
}

floats!(singles f32 doubles f64);
