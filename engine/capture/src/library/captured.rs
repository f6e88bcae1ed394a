//! Standard methods, said again in the subset. `#[capture(library)]` declares the trait of each `impl`, and has the
//! recorder copy the captured bodies, which have no loops, into their callers.
//!
//! A method that takes `&self` in the standard library takes `self` here where that lets it work on a local.
#![allow(
    clippy::wrong_self_convention,
    clippy::manual_map,
    clippy::match_as_ref,
    clippy::manual_ok_err
)]
#![allow(
    clippy::redundant_pattern_matching,
    clippy::manual_unwrap_or,
    clippy::needless_match,
    clippy::get_first
)]

use std::cell::Cell;
use std::sync::atomic::{self, Ordering};

use crate::{Data, capture};

#[capture(library)]
impl<T: Data> TwinsOfOption<T> for Option<T> {
    fn is_some(self) -> bool {
        matches!(self, Some(_))
    }

    fn is_none(self) -> bool {
        matches!(self, None)
    }

    fn unwrap(self) -> T {
        let Some(value) = self else { panic!("called `unwrap` on `None`") };
        value
    }

    fn expect(self, _message: &str) -> T {
        let Some(value) = self else { panic!("called `expect` on `None`") };
        value
    }

    fn unwrap_unchecked(self) -> T {
        let Some(value) = self else { unreachable!() };
        value
    }

    fn unwrap_or(self, default: T) -> T {
        if let Some(value) = self { value } else { default }
    }

    fn or(self, other: Option<T>) -> Option<T> {
        if let Some(value) = self { Some(value) } else { other }
    }

    fn ok_or<E: Data>(self, error: E) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error) }
    }
}

#[capture(library)]
impl<T> TwinsOfOptionInMemory<T> for Option<T> {
    fn is_some(&self) -> bool {
        matches!(self, Some(_))
    }

    fn is_none(&self) -> bool {
        matches!(self, None)
    }

    fn as_ref(&self) -> Option<&T> {
        if let Some(value) = self { Some(value) } else { None }
    }
}

#[capture(library)]
impl<T> TwinsOfOptionalBox<T> for Option<Box<T>> {
    fn as_deref(&self) -> Option<&T> {
        if let Some(value) = self { Some(value) } else { None }
    }
}

#[capture(library)]
impl<T: Data + Copy> TwinsOfOptionalReference<T> for Option<&T> {
    fn copied(self) -> Option<T> {
        if let Some(value) = self { Some(*value) } else { None }
    }
}

#[capture(library)]
impl<T: Data, E: Data> TwinsOfResult<T, E> for Result<T, E> {
    fn is_ok(self) -> bool {
        matches!(self, Ok(_))
    }

    fn is_err(self) -> bool {
        matches!(self, Err(_))
    }

    fn ok(self) -> Option<T> {
        if let Ok(value) = self { Some(value) } else { None }
    }

    fn err(self) -> Option<E> {
        if let Err(error) = self { Some(error) } else { None }
    }

    fn unwrap(self) -> T {
        let Ok(value) = self else { panic!("called `unwrap` on `Err`") };
        value
    }

    fn expect(self, _message: &str) -> T {
        let Ok(value) = self else { panic!("called `expect` on `Err`") };
        value
    }

    fn unwrap_or(self, default: T) -> T {
        if let Ok(value) = self { value } else { default }
    }
}

#[capture(library)]
impl TwinsOfBool for bool {
    fn then_some<T: Data>(self, value: T) -> Option<T> {
        if self { Some(value) } else { None }
    }
}

#[capture(library)]
impl<T> TwinsOfSlice<T> for [T] {
    fn get(&self, index: usize) -> Option<&T> {
        // SAFETY: the index has just been checked.
        if index < self.len() { Some(unsafe { self.get_unchecked(index) }) } else { None }
    }

    fn first(&self) -> Option<&T> {
        self.get(0)
    }

    fn last(&self) -> Option<&T> {
        self.get(self.len().wrapping_sub(1))
    }

    fn split_first(&self) -> Option<(&T, &[T])> {
        Some((self.first()?, &self[1..]))
    }

    fn split_last(&self) -> Option<(&T, &[T])> {
        Some((self.last()?, &self[..self.len() - 1]))
    }

    fn split_at(&self, middle: usize) -> (&[T], &[T]) {
        (&self[..middle], &self[middle..])
    }
}

#[capture(library)]
impl<T> TwinsOfVec<T> for Vec<T> {
    fn as_slice(&self) -> &[T] {
        self
    }
}

#[capture(library)]
impl<T: Data + Copy> TwinsOfCell<T> for Cell<T> {
    #[intrinsic("load")]
    fn get(&self) -> T {
        self.get()
    }

    #[intrinsic("store")]
    fn set(&self, value: T) {
        self.set(value);
    }

    fn replace(&self, value: T) -> T {
        let old = self.get();
        self.set(value);
        old
    }
}

macro_rules! atomics {
    ($($twins:ident [$($generics:tt)*] $atomic:ty, $value:ty { $($update:ident)* })*) => {$(
        #[capture(library)]
        impl<$($generics)*> $twins<$($generics)*> for $atomic {
            fn load(&self, order: Ordering) -> $value {
                if let Ordering::Relaxed = order { self.load_relaxed() } else { self.load_ordered(order) }
            }

            fn store(&self, value: $value, order: Ordering) {
                if let Ordering::Relaxed = order { self.store_relaxed(value) } else { self.store_ordered(value, order) }
            }

            #[intrinsic("load")]
            fn load_relaxed(&self) -> $value {
                self.load(Ordering::Relaxed)
            }

            #[intrinsic("store")]
            fn store_relaxed(&self, value: $value) {
                self.store(value, Ordering::Relaxed);
            }

            #[boundary]
            fn load_ordered(&self, order: Ordering) -> $value {
                self.load(order)
            }

            #[boundary]
            fn store_ordered(&self, value: $value, order: Ordering) {
                self.store(value, order);
            }

            $(
                #[boundary]
                fn $update(&self, value: $value, order: Ordering) -> $value {
                    self.$update(value, order)
                }
            )*
        }
    )*};
}

atomics! {
    TwinsOfAtomicBool [] atomic::AtomicBool, bool { swap }
    TwinsOfAtomicU8 [] atomic::AtomicU8, u8 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicU16 [] atomic::AtomicU16, u16 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicU32 [] atomic::AtomicU32, u32 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicU64 [] atomic::AtomicU64, u64 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicUsize [] atomic::AtomicUsize, usize { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicI32 [] atomic::AtomicI32, i32 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicI64 [] atomic::AtomicI64, i64 { swap fetch_add fetch_sub fetch_or }
    TwinsOfAtomicPtr [T] atomic::AtomicPtr<T>, *mut T { swap }
}

macro_rules! floats {
    ($($twins:ident $float:ident)*) => {$(
        floats! {
            $twins $float:
            [round exp exp2 ln log2 log10 sin cos tan asin acos atan sinh cosh tanh cbrt]
            [powf: $float, powi: i32, log: $float, atan2: $float, hypot: $float, rem_euclid: $float]
        }
    )*};
    ($twins:ident $float:ident: [$($unary:ident)*] [$($binary:ident: $other:ident),*]) => {
        #[capture(library)]
        impl $twins for $float {
            $(
                #[boundary(pure)]
                fn $unary(self) -> $float {
                    $float::$unary(self)
                }
            )*
            $(
                #[boundary(pure)]
                fn $binary(self, other: $other) -> $float {
                    $float::$binary(self, other)
                }
            )*
        }
    };
}

floats!(TwinsOfF32 f32 TwinsOfF64 f64);

macro_rules! integers {
    ($($signed_twins:ident $signed:ident $unsigned_twins:ident $unsigned:ident;)*) => {$(
        #[capture(library)]
        impl $signed_twins for $signed {
            fn is_negative(self) -> bool {
                self < 0
            }

            fn is_positive(self) -> bool {
                self > 0
            }

            fn signum(self) -> $signed {
                (self > 0) as $signed - (self < 0) as $signed
            }

            fn rem_euclid(self, divisor: $signed) -> $signed {
                let remainder = self % divisor;
                if remainder < 0 { remainder.wrapping_add(divisor.wrapping_abs()) } else { remainder }
            }

            fn div_euclid(self, divisor: $signed) -> $signed {
                let quotient = self / divisor;
                if self % divisor < 0 { quotient - divisor.signum() } else { quotient }
            }

            fn abs_diff(self, other: $signed) -> $unsigned {
                self.max(other).wrapping_sub(self.min(other)) as $unsigned
            }

            fn clamp(self, least: $signed, greatest: $signed) -> $signed {
                assert!(least <= greatest);
                self.max(least).min(greatest)
            }
        }

        #[capture(library)]
        impl $unsigned_twins for $unsigned {
            fn is_power_of_two(self) -> bool {
                self.count_ones() == 1
            }

            fn div_ceil(self, divisor: $unsigned) -> $unsigned {
                self / divisor + (self % divisor > 0) as $unsigned
            }

            fn is_multiple_of(self, divisor: $unsigned) -> bool {
                self.checked_rem(divisor).unwrap_or(self) == 0
            }

            fn abs_diff(self, other: $unsigned) -> $unsigned {
                self.max(other) - self.min(other)
            }

            fn clamp(self, least: $unsigned, greatest: $unsigned) -> $unsigned {
                assert!(least <= greatest);
                self.max(least).min(greatest)
            }
        }
    )*};
}

integers! {
    TwinsOfI8 i8 TwinsOfU8 u8;
    TwinsOfI16 i16 TwinsOfU16 u16;
    TwinsOfI32 i32 TwinsOfU32 u32;
    TwinsOfI64 i64 TwinsOfU64 u64;
    TwinsOfIsize isize TwinsOfUsize usize;
}
