//! Mutable references inside objects, and the write barrier.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use gradal_capture::{Data, capture};

use crate::{Allocator, AnyGc, Gc, Trace, Tracer};

/// A 16-byte value that may hold a heap reference.
///
/// # Safety
/// The type is laid out as a [`RawSlot`], with the whole tag word initialized. The tag is odd exactly when the payload
/// is a heap reference. All-zero bytes are a valid value.
pub unsafe trait Tagged: Copy {}

/// The untyped form of a [`Tagged`] value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RawSlot {
    pub tag: u64,
    pub payload: u64,
}

impl RawSlot {
    #[inline(always)]
    pub fn is_reference(self) -> bool {
        self.tag & 1 != 0
    }
}

/// What a [`Field`] can hold: a reference, an optional one, or a tagged value.
///
/// # Safety
/// The type obeys [`Tagged`]'s contract if `TAGGED`, and is otherwise one word: a heap reference or null.
pub unsafe trait Storable: Copy {
    const TAGGED: bool;

    /// The address of the object referred to, or zero.
    #[inline(always)]
    fn referent(&self) -> usize {
        // SAFETY: `reference_word` points into `self`, at an initialized word.
        reference_word(self).map_or(0, |word| unsafe { *word })
    }
}

/// The one-word [`Storable`] types.
///
/// # Safety
/// `TAGGED` is false.
pub unsafe trait Reference: Storable {}

// SAFETY: the contracts are the same.
unsafe impl<T: Tagged> Storable for T {
    const TAGGED: bool = true;
}

macro_rules! references {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        // SAFETY: a transparent non-null pointer to an object, or an `Option` of one.
        unsafe impl<$($generics)*> Storable for $type {
            const TAGGED: bool = false;
        }

        // SAFETY: see above.
        unsafe impl<$($generics)*> Reference for $type {}
    )*};
}

references!([T] Gc<'_, T>, [T] Option<Gc<'_, T>>, [] AnyGc<'_>, [] Option<AnyGc<'_>>);

/// The word of `value` that holds a reference or null, if it has one.
#[inline(always)]
pub(crate) fn reference_word<T: Storable>(value: &T) -> Option<*const usize> {
    const { assert!(size_of::<T>() == if T::TAGGED { 16 } else { 8 }, "a tagged value takes two words") };
    let first = std::ptr::from_ref(value).cast::<usize>();
    if T::TAGGED {
        // SAFETY: a tagged value starts with its initialized tag word.
        (unsafe { *first } & 1 != 0).then(|| first.wrapping_add(1))
    } else {
        Some(first)
    }
}

/// A mutable place for a heap reference.
#[derive(Default)]
#[repr(transparent)]
pub struct Field<T>(Cell<T>);

#[capture(where T: Data)]
impl<T: Storable> Field<T> {
    #[inline(always)]
    #[intrinsic("reinterpret")]
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    #[inline(always)]
    #[intrinsic("load")]
    pub fn get(&self) -> T {
        self.0.get()
    }

    /// Like [`Self::get`], but compiled code may keep the value that it saw at compile time.
    #[inline(always)]
    #[intrinsic("load_constant")]
    pub fn get_constant(&self) -> T {
        self.0.get()
    }

    #[inline(always)]
    #[intrinsic("store_with_barrier")]
    pub fn set(&self, allocator: &Allocator, value: T) {
        self.0.set(value);
        allocator.write_barrier(self.0.as_ptr(), &value);
    }

    /// Stores without a barrier, as when clearing a weak field.
    ///
    /// # Safety
    /// `value` refers to nothing young, or the owner is young or remembered whole.
    #[inline(always)]
    #[intrinsic("store")]
    pub unsafe fn set_unchecked(&self, value: T) {
        self.0.set(value);
    }

    #[inline(always)]
    #[intrinsic("reinterpret")]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    /// Copies `source` over `target`. They may overlap.
    ///
    /// # Panics
    /// If their lengths differ.
    #[inline]
    #[boundary]
    pub fn copy(allocator: &Allocator, target: &[Self], source: &[Self]) {
        assert_eq!(target.len(), source.len(), "copied between fields of different lengths");
        // SAFETY: the lengths are equal, and fields are cells of `Copy` values.
        unsafe { std::ptr::copy(source.as_ptr(), target.as_ptr().cast_mut(), target.len()) };
        Self::barrier(allocator, target);
    }

    #[inline]
    #[boundary]
    pub fn fill(allocator: &Allocator, target: &[Self], value: T) {
        target.iter().for_each(|field| field.0.set(value));
        if allocator.is_young_address(value.referent()) {
            Self::barrier(allocator, target);
        }
    }

    #[inline]
    #[native]
    fn barrier(allocator: &Allocator, written: &[Self]) {
        if !allocator.is_young_address(written.as_ptr() as usize) {
            written.iter().for_each(|field| allocator.write_barrier(field.as_ptr(), &field.get()));
        }
    }
}

#[capture(where T: Data)]
impl<T: Reference> Field<Option<T>>
where
    Option<T>: Storable,
{
    /// Reads a reference that is known to be there, which spares compiled code the test.
    ///
    /// # Safety
    /// The field is not `None`.
    #[inline(always)]
    #[intrinsic("load")]
    pub unsafe fn get_present(&self) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.get().unwrap_unchecked() }
    }
}

// SAFETY: visits the content in place.
unsafe impl<T: Storable> Trace for Field<T> {
    const TRACED: bool = true;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer) {
        // SAFETY: nothing writes to the cell during this call.
        tracer.visit_mutable(unsafe { &*self.as_ptr() });
    }
}

/// A one-word [`Field`] that several threads may use. Stores release and loads acquire.
#[repr(transparent)]
pub struct SharedField<T> {
    word: AtomicUsize,
    value: PhantomData<*mut T>,
}

// SAFETY: access is atomic, and a reference that is `Sync` may be copied by any thread.
unsafe impl<T: Sync> Sync for SharedField<T> {}

#[capture(where T: Data)]
impl<T: Reference> SharedField<T> {
    #[inline(always)]
    #[intrinsic("reinterpret")]
    pub fn new(value: T) -> Self {
        Self { word: AtomicUsize::new(value.referent()), value: PhantomData }
    }

    #[inline(always)]
    #[intrinsic("load")]
    pub fn get(&self) -> T {
        // SAFETY: the word holds the bits of a `T`.
        unsafe { transmute_copy(&self.word.load(Acquire)) }
    }

    /// Like [`Self::get`], but compiled code may keep the value that it saw at compile time.
    #[inline(always)]
    #[intrinsic("load_constant")]
    pub fn get_constant(&self) -> T {
        self.get()
    }

    #[inline(always)]
    #[intrinsic("store_with_barrier")]
    pub fn set(&self, allocator: &Allocator, value: T) {
        self.word.store(value.referent(), Release);
        allocator.write_barrier(self.word.as_ptr().cast(), &value);
    }

    /// Stores `new` if the field holds `current`, and says whether it did.
    #[boundary]
    pub fn compare_and_set(&self, allocator: &Allocator, current: T, new: T) -> bool {
        let stored =
            self.word.compare_exchange(current.referent(), new.referent(), AcqRel, Acquire).is_ok();
        if stored {
            allocator.write_barrier(self.word.as_ptr().cast(), &new);
        }
        stored
    }
}

impl<T: Reference + Default> Default for SharedField<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

// SAFETY: visits the content in place.
unsafe impl<T: Reference> Trace for SharedField<T> {
    const TRACED: bool = true;

    #[inline(always)]
    fn trace(&self, tracer: &mut Tracer) {
        // SAFETY: the word holds the bits of a `T`, and no other thread can reach it during tracing.
        tracer.visit_mutable(unsafe { &*self.word.as_ptr().cast::<T>() });
    }
}
