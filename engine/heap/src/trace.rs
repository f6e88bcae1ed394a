//! What the collector needs to know of a type, and the answers for standard types.

use std::cell::{Cell, OnceCell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock, atomic};

use crate::{AnyGc, Gc, Tracer};

/// A type that can live in the heap.
///
/// # Safety
/// - `trace` visits every heap reference that the value owns, *in place*: the collector rewrites them after `trace`
///   has returned, so visiting a temporary copy is undefined.
/// - After allocation, references change only through [`crate::Field`] and [`crate::SharedField`], or else
///   [`crate::Allocator::remember_object`] is called on the owner before the next collection.
/// - The value borrows nothing but heap objects and `'static` data.
/// - Neither `trace` nor `Drop` follows a heap reference in a minor collection or calls the allocator; `trace` may
///   follow them in a major one, where nothing moves.
pub unsafe trait Trace {
    /// False if `trace` never does anything.
    const TRACED: bool;

    fn trace(&self, tracer: &mut Tracer);
}

/// Names a type with its heap references bound to another borrow of the allocator.
///
/// # Safety
/// `Of<'m>` is `Self` with `'m` in place of the lifetime of every heap reference, and no other change.
pub unsafe trait Rebind {
    type Of<'m>;
}

macro_rules! leaves {
    ($([$($generics:tt)*] $type:ty),* $(,)?) => {$(
        // SAFETY: a `'static` value holds no heap reference.
        unsafe impl<$($generics)*> Trace for $type {
            const TRACED: bool = false;

            #[inline(always)]
            fn trace(&self, _: &mut Tracer) {}
        }

        // SAFETY: a `'static` value holds no heap reference.
        unsafe impl<$($generics)*> Rebind for $type {
            type Of<'m> = Self;
        }
    )*};
    ($($type:ty),* $(,)?) => { leaves!($([] $type),*); };
}

leaves!(
    (),
    bool,
    char,
    u8,
    u16,
    u32,
    u64,
    usize,
    i8,
    i16,
    i32,
    i64,
    isize,
    f32,
    f64,
    String,
    Box<str>
);
leaves!(
    atomic::AtomicBool,
    atomic::AtomicU8,
    atomic::AtomicU16,
    atomic::AtomicU32,
    atomic::AtomicU64
);
leaves!(
    atomic::AtomicUsize,
    atomic::AtomicI32,
    atomic::AtomicI64,
    crate::AnyRoot,
    crate::ExternalBytes,
    crate::Overhead
);
leaves!(
    [T: ?Sized + 'static] &'static T,
    [T: ?Sized + 'static] *const T,
    [T: ?Sized + 'static] *mut T,
    [T: ?Sized + 'static] std::ptr::NonNull<T>,
    [T: ?Sized + 'static] Rc<T>,
    [T: ?Sized + 'static] Arc<T>,
    [T: ?Sized + 'static] std::sync::Weak<T>,
    [T: 'static] atomic::AtomicPtr<T>,
    [T: 'static] Cell<T>,
    [T: 'static] RefCell<T>,
    [T: 'static] OnceCell<T>,
    [T: 'static] OnceLock<T>,
    [T: 'static] Mutex<T>,
    [T: 'static] crate::Root<T>,
);

// SAFETY: holds nothing.
unsafe impl<T: ?Sized> Trace for PhantomData<T> {
    const TRACED: bool = false;

    fn trace(&self, _: &mut Tracer) {}
}

// SAFETY: visits the one reference in place.
unsafe impl Trace for AnyGc<'_> {
    const TRACED: bool = true;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit(self);
    }
}

// SAFETY: visits the one reference in place.
unsafe impl<T> Trace for Gc<'_, T> {
    const TRACED: bool = true;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit(self);
    }
}

// SAFETY: visits the content in place.
unsafe impl<T: Trace> Trace for Option<T> {
    const TRACED: bool = T::TRACED;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer) {
        if let Some(value) = self {
            value.trace(tracer);
        }
    }
}

// SAFETY: visits each element in place.
unsafe impl<T: Trace> Trace for [T] {
    const TRACED: bool = T::TRACED;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        if T::TRACED {
            self.iter().for_each(|item| item.trace(tracer));
        }
    }
}

// SAFETY: visits each element in place.
unsafe impl<T: Trace, const N: usize> Trace for [T; N] {
    const TRACED: bool = T::TRACED;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        self.as_slice().trace(tracer);
    }
}

// SAFETY: visits the content in place, and tells the tracer that it lies outside the heap.
unsafe impl<T: Trace + ?Sized> Trace for Box<T> {
    // Asking `T` would make the constant of a recursive type depend on itself.
    const TRACED: bool = true;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit_owned::<T>(self);
    }
}

// SAFETY: as for `Box`.
unsafe impl<T: Trace> Trace for Vec<T> {
    const TRACED: bool = true;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit_owned::<[T]>(self);
    }
}

macro_rules! rebind {
    ($([$($generics:tt)*] $type:ty => $rebound:ty;)*) => {$(
        // SAFETY: the same type, with each part rebound.
        unsafe impl<$($generics)*> Rebind for $type {
            type Of<'m> = $rebound;
        }
    )*};
}

rebind! {
    [] AnyGc<'_> => AnyGc<'m>;
    [T: Rebind] Gc<'_, T> => Gc<'m, T::Of<'m>>;
    [T: Rebind] Option<T> => Option<T::Of<'m>>;
    [T: Rebind] Box<T> => Box<T::Of<'m>>;
    [T: Rebind] Box<[T]> => Box<[T::Of<'m>]>;
    [T: Rebind] Vec<T> => Vec<T::Of<'m>>;
    [T: Rebind, const N: usize] [T; N] => [T::Of<'m>; N];
    [T: Rebind] crate::Field<T> => crate::Field<T::Of<'m>>;
    [T: Rebind] crate::SharedField<T> => crate::SharedField<T::Of<'m>>;
    [T: 'static] crate::Cache<T> => Self;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        // SAFETY: visits each member in place.
        unsafe impl<$($name: Trace),*> Trace for ($($name,)*) {
            const TRACED: bool = $($name::TRACED)||*;

            #[inline]
            fn trace(&self, tracer: &mut Tracer) {
                $(self.$index.trace(tracer);)*
            }
        }

        rebind! { [$($name: Rebind),*] ($($name,)*) => ($($name::Of<'m>,)*); }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
