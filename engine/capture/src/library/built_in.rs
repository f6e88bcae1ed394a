//! The signatures of the methods that `record::built_in` turns into instructions.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::data::Data;
use crate::twin::{BuiltIn, Call, Library, Primitive, Receiver, any};

type ByValue<S, R, E = ()> = Call<R, Receiver<S, false, Library, BuiltIn<S, R, E>>>;
type ByAddress<'a, S, R, E = ()> = Call<R, Receiver<S, true, Library, BuiltIn<&'a S, R, E>>>;
type Associated<First, R> = Call<R, BuiltIn<First, R>>;

/// Declares twins that share a signature.
macro_rules! twins {
    ($($parameters:tt -> $result:ty: $($name:ident)*;)*) => {
        $($(fn $name $parameters -> $result { any() })*)*
    };
}

pub trait NumberTwins: Primitive {
    fn __twin_from<T: Primitive + Into<Self>>(_: T) -> Associated<T, Self> {
        any()
    }

    fn __twin_into<T: Primitive + From<Self>>(self) -> ByValue<Self, T> {
        any()
    }
}

impl<T: Primitive> NumberTwins for T {}

pub trait IntegerTwins: Data {
    type Signed;
    type Unsigned;

    twins! {
        (self, _: Self) -> ByValue<Self, Self>:
            __twin_wrapping_add __twin_wrapping_sub __twin_wrapping_mul __twin_wrapping_div __twin_wrapping_rem
            __twin_saturating_add __twin_saturating_sub __twin_min __twin_max;
        (self, _: Self) -> ByValue<Self, Option<Self>>:
            __twin_checked_add __twin_checked_sub __twin_checked_mul __twin_checked_div __twin_checked_rem;
        (self, _: Self) -> ByValue<Self, (Self, bool)>:
            __twin_overflowing_add __twin_overflowing_sub __twin_overflowing_mul;
        (self, _: u32) -> ByValue<Self, Self>:
            __twin_wrapping_shl __twin_wrapping_shr __twin_rotate_left __twin_rotate_right;
        (self, _: Self::Signed) -> ByValue<Self, Self>: __twin_wrapping_add_signed;
        (self, _: Self::Unsigned) -> ByValue<Self, Self>: __twin_wrapping_add_unsigned;
        (self) -> ByValue<Self, Self>: __twin_wrapping_neg __twin_wrapping_abs __twin_abs __twin_swap_bytes;
        (self) -> ByValue<Self, Option<Self>>: __twin_checked_neg;
        (self) -> ByValue<Self, u32>: __twin_count_ones __twin_leading_zeros __twin_trailing_zeros;
        (self) -> ByValue<Self, Self::Signed>: __twin_cast_signed;
        (self) -> ByValue<Self, Self::Unsigned>: __twin_cast_unsigned __twin_unsigned_abs;
    }

    fn __twin_try_from<T: IntegerTwins + TryInto<Self>>(
        _: T,
    ) -> Associated<T, Result<Self, T::Error>> {
        any()
    }

    fn __twin_try_into<T: IntegerTwins + TryFrom<Self>>(
        self,
    ) -> ByValue<Self, Result<T, T::Error>> {
        any()
    }
}

macro_rules! integers {
    ($($signed:ty, $unsigned:ty;)*) => {$(
        impl IntegerTwins for $signed {
            type Signed = $signed;
            type Unsigned = $unsigned;
        }

        impl IntegerTwins for $unsigned {
            type Signed = $signed;
            type Unsigned = $unsigned;
        }
    )*};
}

integers! { i8, u8; i16, u16; i32, u32; i64, u64; isize, usize; }

pub trait FloatTwins: Data {
    type Bits;

    twins! {
        (self) -> ByValue<Self, Self>:
            __twin_abs __twin_sqrt __twin_floor __twin_ceil __twin_trunc __twin_round_ties_even __twin_fract;
        (self, _: Self) -> ByValue<Self, Self>: __twin_min __twin_max __twin_copysign;
        (self) -> ByValue<Self, bool>:
            __twin_is_nan __twin_is_finite __twin_is_infinite __twin_is_sign_negative __twin_is_sign_positive;
        (self) -> ByValue<Self, Self::Bits>: __twin_to_bits;
        (_: Self::Bits) -> Associated<Self::Bits, Self>: __twin_from_bits;
    }
}

impl FloatTwins for f32 {
    type Bits = u32;
}

impl FloatTwins for f64 {
    type Bits = u64;
}

pub trait PointerTwins<T>: Data {
    type Of<U>;

    twins! {
        (self, _: usize) -> ByValue<Self, Self, T>: __twin_add __twin_sub __twin_wrapping_add __twin_wrapping_sub;
        (self, _: isize) -> ByValue<Self, Self, T>: __twin_offset;
        (self, _: *const T) -> ByValue<Self, isize, T>: __twin_offset_from;
        (self, _: *const T) -> ByValue<Self, usize, T>: __twin_offset_from_unsigned;
        (self) -> ByValue<Self, bool>: __twin_is_null;
        (self) -> ByValue<Self, usize>: __twin_addr;
        (self) -> ByValue<Self, *mut T>: __twin_cast_mut;
        (self) -> ByValue<Self, *const T>: __twin_cast_const;
    }

    fn __twin_cast<U>(self) -> ByValue<Self, Self::Of<U>> {
        any()
    }

    fn __twin_as_ref<'a>(self) -> ByValue<Self, Option<&'a T>> {
        any()
    }
}

impl<T> PointerTwins<T> for *const T {
    type Of<U> = *const U;
}

impl<T> PointerTwins<T> for *mut T {
    type Of<U> = *mut U;
}

pub trait NonNullTwins<T>: Data {
    twins! {
        (self, _: usize) -> ByValue<Self, Self, T>: __twin_add __twin_sub;
        (self) -> ByValue<Self, *mut T>: __twin_as_ptr;
    }

    fn __twin_as_ref<'a>(self) -> ByValue<Self, &'a T> {
        any()
    }
}

impl<T> NonNullTwins<T> for NonNull<T> {}

pub trait SliceTwins<T> {
    twins! {
        (&self) -> ByAddress<'_, Self, usize>: __twin_len;
        (&self) -> ByAddress<'_, Self, bool>: __twin_is_empty;
        (&self) -> ByAddress<'_, Self, *const T>: __twin_as_ptr;
        (&self, _: usize) -> ByAddress<'_, Self, &T, T>: __twin_get_unchecked;
    }
}

impl<T> SliceTwins<T> for [T] {}

pub trait StrTwins {
    twins! {
        (&self) -> ByAddress<'_, Self, usize>: __twin_len;
        (&self) -> ByAddress<'_, Self, bool>: __twin_is_empty;
        (&self) -> ByAddress<'_, Self, &[u8]>: __twin_as_bytes;
    }
}

impl StrTwins for str {}

pub trait CellTwins<T>: Sized {
    twins! {
        (_: T) -> Associated<T, Self>: __twin_new;
        (&self) -> ByAddress<'_, Self, *mut T>: __twin_as_ptr;
    }
}

impl<T> CellTwins<T> for Cell<T> {}
