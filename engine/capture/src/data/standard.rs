//! [`Data`] for the standard types.

use std::cell::Cell;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, offset_of, transmute_copy};
use std::num::TryFromIntError;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use gradal_ir::Type;

use super::{
    Data, Description, Equality, Form, List, Scalars, description_of, read_variant, write_variant,
};
use crate::layout::{ByData, Layout, VariantNames};
use crate::twin::Primitive;

const _: () = assert!(
    size_of::<usize>() == 8 && cfg!(target_endian = "little"),
    "Gradal needs a 64-bit little-endian CPU"
);

/// The methods of a type whose scalars, if they are not words, are one that is narrower.
macro_rules! by_bits {
    () => {
        #[inline(always)]
        unsafe fn from_words(words: *const u64) -> Self {
            // SAFETY: the value's bytes are the low ones of its words.
            unsafe { words.cast::<Self>().read() }
        }

        #[inline(always)]
        unsafe fn into_words(self, words: *mut u64) {
            // SAFETY: there is room for the words, which are aligned enough.
            unsafe {
                if size_of::<Self>() < 8 {
                    let mut word = 0u64;
                    (&raw mut word).cast::<Self>().write(self);
                    words.write(word);
                } else {
                    words.cast::<Self>().write(self);
                }
            }
        }
    };
}

macro_rules! primitives {
    ($($type:ty: $scalar:ident $form:expr;)*) => {$(
        // SAFETY: one scalar of the same size.
        unsafe impl Data for $type {
            const SCALARS: Scalars = Scalars::one(Type::$scalar);

            fn describe() -> Description {
                Description::of_form::<Self>($form)
            }

            by_bits!();
        }

        // SAFETY: floats are compared as floats, and all else by bits.
        unsafe impl Equality for $type {}

        // SAFETY: there are no fields.
        unsafe impl Layout<ByData> for $type {}

        impl Primitive for $type {}
    )*};
}

const SIGNED: Form = Form::Integer { signed: true };
const UNSIGNED: Form = Form::Integer { signed: false };

primitives! {
    i8: I8 SIGNED; i16: I16 SIGNED; i32: I32 SIGNED; i64: I64 SIGNED; isize: I64 SIGNED;
    u8: I8 UNSIGNED; u16: I16 UNSIGNED; u32: I32 UNSIGNED; u64: I64 UNSIGNED; usize: I64 UNSIGNED;
    char: I32 UNSIGNED; bool: I8 Form::Bool; f32: F32 Form::Float; f64: F64 Form::Float;
}

macro_rules! pointers {
    ($($type:ty, never_null: $never_null:literal, exclusive: $exclusive:literal;)*) => {$(
        // SAFETY: the address, and then the length or the table if there is one.
        unsafe impl<T: ?Sized> Data for $type {
            const SCALARS: Scalars =
                if size_of::<Self>() == 8 { Scalars::one(Type::I64) } else { Scalars::one(Type::I64).with(Type::I64) };
            const NEVER_NULL: bool = $never_null && size_of::<Self>() == 8;

            fn describe() -> Description {
                let mut description = Description::of_form::<Self>(Form::Address);
                description.exclusive = $exclusive;
                description
            }

            by_bits!();
        }
    )*};
}

pointers! {
    &T, never_null: true, exclusive: false;
    &mut T, never_null: true, exclusive: true;
    *const T, never_null: false, exclusive: false;
    *mut T, never_null: false, exclusive: false;
    NonNull<T>, never_null: true, exclusive: false;
}

// SAFETY: pointers compare by their words.
unsafe impl<T: ?Sized> Equality for *const T {}
// SAFETY: as above.
unsafe impl<T: ?Sized> Equality for *mut T {}
// SAFETY: as above.
unsafe impl<T: ?Sized> Equality for NonNull<T> {}
impl<T> Primitive for *const T {}
impl<T> Primitive for *mut T {}

/// A `fn` pointer of any signature. Those that take references cannot be covered by a generic `impl`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Code<F>(pub F);

macro_rules! code_pointers {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        // SAFETY: one address.
        unsafe impl<$($generics)*> Data for $type {
            const SCALARS: Scalars = {
                assert!(size_of::<Self>() == 8, "captured code calls `fn` pointers, but not closures");
                Scalars::one(Type::I64)
            };
            const NEVER_NULL: bool = true;

            fn describe() -> Description {
                Description::of_form::<Self>(Form::Code)
            }

            by_bits!();
        }
    )*};
}

code_pointers! {
    [F: Copy] Code<F>;
    [R] fn() -> R;
    [R, A] fn(A) -> R;
    [R, A, B] fn(A, B) -> R;
    [R, A, B, C] fn(A, B, C) -> R;
    [R, A, B, C, D] fn(A, B, C, D) -> R;
}

/// The result of a function that returns `!`.
pub enum Diverges {}

macro_rules! empty {
    ($([$($generics:tt)*] $type:ty = $value:expr;)*) => {$(
        // SAFETY: there is nothing to keep.
        unsafe impl<$($generics)*> Data for $type {
            const SCALARS: Scalars = Scalars::NONE;

            #[inline(always)]
            unsafe fn from_words(_: *const u64) -> Self {
                $value
            }

            #[inline(always)]
            unsafe fn into_words(self, _: *mut u64) {}
        }
    )*};
}

empty! {
    [T: ?Sized] PhantomData<T> = PhantomData;
    [] TryFromIntError = u8::try_from(u16::MAX).unwrap_err();
    [] Infallible = unreachable!("the type has no values");
    [] Diverges = unreachable!("the type has no values");
}

// SAFETY: the same scalars as the content.
unsafe impl<T: Data> Data for Cell<T> {
    const SCALARS: Scalars = T::SCALARS;

    fn describe() -> Description {
        Description::wrapper::<Self, T>()
    }

    #[inline(always)]
    unsafe fn from_words(words: *const u64) -> Self {
        // SAFETY: guaranteed by the caller.
        Cell::new(unsafe { T::from_words(words) })
    }

    #[inline(always)]
    unsafe fn into_words(self, words: *mut u64) {
        // SAFETY: guaranteed by the caller.
        unsafe { self.into_inner().into_words(words) }
    }
}

macro_rules! nested {
    () => { () };
    ($first:tt $($rest:tt)*) => { ($first, nested!($($rest)*)) };
}

macro_rules! tuples {
    ($(($($type:ident $value:ident $index:tt)*))*) => {$(
        // SAFETY: the offsets are rustc's.
        unsafe impl<Source, $($type),*> Layout<Source> for ($($type,)*) {
            const VARIANTS: &[VariantNames] = &[("", &[$(stringify!($index)),*])];
            const OFFSETS: &[usize] = &[$(offset_of!(Self, $index)),*];
        }

        // SAFETY: the members' scalars, in order.
        unsafe impl<$($type: Data),*> Data for ($($type,)*) {
            const SCALARS: Scalars = <nested!($($type)*) as List>::SCALARS;

            fn describe() -> Description {
                Description::structure::<Self>(<nested!($($type)*) as List>::describe)
            }

            #[inline(always)]
            #[allow(clippy::unused_unit)]
            unsafe fn from_words(words: *const u64) -> Self {
                // SAFETY: guaranteed by the caller.
                let nested!($($value)*) = unsafe { List::from_words(words) };
                ($($value,)*)
            }

            #[inline(always)]
            unsafe fn into_words(self, words: *mut u64) {
                let ($($value,)*) = self;
                // SAFETY: guaranteed by the caller.
                unsafe { List::into_words(nested!($($value)*), words) }
            }
        }
    )*};
}

tuples! {
    ()
    (A a 0)
    (A a 0 B b 1)
    (A a 0 B b 1 C c 2)
    (A a 0 B b 1 C c 2 D d 3)
    (A a 0 B b 1 C c 2 D d 3 E e 4)
    (A a 0 B b 1 C c 2 D d 3 E e 4 F f 5)
    (A a 0 B b 1 C c 2 D d 3 E e 4 F f 5 G g 6)
    (A a 0 B b 1 C c 2 D d 3 E e 4 F f 5 G g 6 H h 7)
}

// SAFETY: the variants are listed in order, and the only field is the payload.
unsafe impl<Source, T> Layout<Source> for Option<T> {
    const VARIANTS: &[VariantNames] = &[("None", &[]), ("Some", &["0"])];
    const IS_ENUM: bool = true;

    fn variant(&self) -> u32 {
        self.is_some().into()
    }

    fn field(&self, _: u32) -> *const () {
        self.as_slice().as_ptr().cast()
    }
}

// SAFETY: either a pointer or null, or an enum like any other.
unsafe impl<T: Data> Data for Option<T> {
    const SCALARS: Scalars =
        if T::NEVER_NULL { T::SCALARS } else { Scalars::variants(&[Scalars::NONE, T::SCALARS]) };

    fn describe() -> Description {
        let payloads = [<() as List>::describe, <(T, ()) as List>::describe];
        if T::NEVER_NULL {
            Description::nullable::<Self>(&payloads)
        } else {
            Description::enumeration::<Self>(&payloads)
        }
    }

    #[inline(always)]
    unsafe fn from_words(words: *const u64) -> Self {
        // SAFETY: in both forms the first word is zero exactly for `None`. A lone payload keeps its order.
        unsafe {
            (words.read() != 0).then(|| T::from_words(words.add(usize::from(!T::NEVER_NULL))))
        }
    }

    #[inline(always)]
    unsafe fn into_words(self, words: *mut u64) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            match self {
                None => words.write_bytes(0, const { Self::SCALARS.words }),
                Some(pointer) if T::NEVER_NULL => pointer.into_words(words),
                Some(value) => {
                    words.write(1);
                    value.into_words(words.add(1));
                }
            }
        }
    }
}

// SAFETY: the payload of `None` is always zero.
unsafe impl<T: Equality> Equality for Option<T> {
    fn is_structural() -> bool {
        T::is_structural()
    }
}

// SAFETY: the variants are listed in order, and each has one field.
unsafe impl<Source, T, E> Layout<Source> for Result<T, E> {
    const VARIANTS: &[VariantNames] = &[("Ok", &["0"]), ("Err", &["0"])];
    const IS_ENUM: bool = true;

    fn variant(&self) -> u32 {
        self.is_err().into()
    }

    fn field(&self, _: u32) -> *const () {
        match self {
            Ok(value) => std::ptr::from_ref(value).cast(),
            Err(error) => std::ptr::from_ref(error).cast(),
        }
    }
}

// SAFETY: an enum like any other.
unsafe impl<T: Data, E: Data> Data for Result<T, E> {
    const SCALARS: Scalars = Scalars::variants(&[T::SCALARS, E::SCALARS]);

    fn describe() -> Description {
        Description::enumeration::<Self>(&[
            <(T, ()) as List>::describe,
            <(E, ()) as List>::describe,
        ])
    }

    #[inline(always)]
    unsafe fn from_words(words: *const u64) -> Self {
        // SAFETY: the first word tells which variant was written.
        unsafe {
            match words.read() {
                0 => Ok(read_variant::<Self, (T, ())>(words).0),
                _ => Err(read_variant::<Self, (E, ())>(words).0),
            }
        }
    }

    #[inline(always)]
    unsafe fn into_words(self, words: *mut u64) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            match self {
                Ok(value) => write_variant::<Self, _>(0, (value, ()), words),
                Err(error) => write_variant::<Self, _>(1, (error, ()), words),
            }
        }
    }
}

const ORDERINGS: [Ordering; 5] =
    [Ordering::Relaxed, Ordering::Release, Ordering::Acquire, Ordering::AcqRel, Ordering::SeqCst];

// SAFETY: there are no fields, and `variant` is never asked of a type whose layout is known.
unsafe impl Layout<ByData> for Ordering {
    const VARIANTS: &[VariantNames] =
        &[("Relaxed", &[]), ("Release", &[]), ("Acquire", &[]), ("AcqRel", &[]), ("SeqCst", &[])];
    const IS_ENUM: bool = true;
}

// SAFETY: a fieldless enum is its discriminant.
unsafe impl Data for Ordering {
    const SCALARS: Scalars = Scalars::integer(size_of::<Self>());

    fn describe() -> Description {
        Description::fieldless::<Self>(&ORDERINGS.map(|ordering| ordering as i128))
    }

    by_bits!();
}

/// Whether `==` on the fieldless enum `T` tells every variant from every other, as the derived one does.
pub fn variants_are_distinct<T: Data + PartialEq>() -> bool {
    let variants = description_of::<T>().variants();
    assert!(size_of::<T>() <= 8 && variants.iter().all(|variant| variant.fields.is_empty()));
    // SAFETY: a fieldless enum is its discriminant.
    let value = |word: u64| unsafe { ManuallyDrop::new(transmute_copy::<u64, T>(&word)) };
    let words = || variants.iter().map(|variant| variant.discriminant);
    words().all(|left| words().all(|right| (value(left) == value(right)) == (left == right)))
}
