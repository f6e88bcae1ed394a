//! How captured code holds and follows the heap's types. Their methods carry their own marks.

use gradal_capture::{
    AliasClass, Data, Description, Equality, Opaque, Pointer, Scalars, Step, intrinsic, twin,
};

use crate::{Allocator, AnyGc, Field, Gc, HEADER_SIZE, Reference, SharedField, Storable, Tail};

/// The alias class of the length of every [`Tail`].
pub const TAIL_LENGTH_CLASS: AliasClass = AliasClass(9);

#[inline(always)]
#[intrinsic("in_compiled_code")]
pub(crate) fn in_compiled_code() -> bool {
    false
}

macro_rules! references {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        // SAFETY: a transparent non-null pointer to an object.
        unsafe impl<$($generics)*> Data for $type {
            const SCALARS: Scalars = Scalars::REFERENCE;
            const NEVER_NULL: bool = true;

            #[inline(always)]
            unsafe fn from_words(words: *const u64) -> Self {
                // SAFETY: the word is the address of a live object of the right type.
                unsafe { Self::from_address(words.read() as usize) }
            }

            #[inline(always)]
            unsafe fn into_words(self, words: *mut u64) {
                // SAFETY: there is room for a word.
                unsafe { words.write(self.address() as u64) }
            }
        }

        // SAFETY: equality is identity.
        unsafe impl<$($generics)*> Equality for $type {}
    )*};
}

references!([T] Gc<'_, T>, [] AnyGc<'_>);

macro_rules! fields {
    ($($field:ident: $bound:ident),*) => {$(
        // SAFETY: a transparent wrapper, with the scalars of its content.
        unsafe impl<T: $bound + Data> Data for $field<T> {
            const SCALARS: Scalars = T::SCALARS;

            fn describe() -> Description {
                Description::wrapper::<Self, T>()
            }

            #[inline(always)]
            unsafe fn from_words(words: *const u64) -> Self {
                // SAFETY: guaranteed by the caller.
                Self::new(unsafe { T::from_words(words) })
            }

            #[inline(always)]
            unsafe fn into_words(self, words: *mut u64) {
                // SAFETY: guaranteed by the caller.
                unsafe { self.get().into_words(words) }
            }
        }
    )*};
}

fields!(Field: Storable, SharedField: Reference);

// SAFETY: `contents` gives what `deref` does.
unsafe impl<T> Pointer for Gc<'_, T> {
    type Target = T;

    fn step() -> Step {
        Step::call(twin!(Gc::<T>::contents))
    }
}

// SAFETY: `deref` gives the head, which lies at this offset from the tail's start.
unsafe impl<H, E> Pointer for Tail<H, E> {
    type Target = H;

    fn step() -> Step {
        Step::field(Self::HEAD_OFFSET - HEADER_SIZE, AliasClass::ANY)
    }
}

// SAFETY: it has no layout, so captured code reads none of its fields.
unsafe impl Opaque for Allocator {}
