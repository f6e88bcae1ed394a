//! The word in front of every object, and the description of a type that it leads to.
//!
//! ```text
//!  63            32 31                 6 5  4  3    2    1    0
//! ┌────────────────┬────────────────────┬────┬────┬────┬────┬────┐
//! │ identity, or 0 │ descriptor address │lock│ key│ fin│ rem│ fwd│
//! └────────────────┴────────────────────┴────┴────┴────┴────┴────┘
//! ```
//!
//! Descriptors are constants of the program's image, which is smaller than 2 GB, so the low half of an address finds
//! one. A type may have several equal descriptors: compare [`Descriptor::type_id`], never headers.

use std::marker::PhantomData;
use std::mem::needs_drop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use typeid::ConstTypeId;

use crate::{Tail, Trace, Tracer};

/// The offset of an object's value from its address.
pub const HEADER_SIZE: usize = 8;
/// The offset of the 32-bit identity, which reads zero until [`crate::AnyGc::identity`] assigns it.
pub const IDENTITY_OFFSET: usize = if cfg!(target_endian = "little") { 4 } else { 0 };

/// The object was evacuated, and the rest of the word is its new address.
pub(crate) const FORWARDED: u64 = 1;
/// The next minor collection traces the whole object.
pub(crate) const REMEMBERED: u64 = 1 << 1;
/// The object is registered or queued for finalization.
pub(crate) const FINALIZABLE: u64 = 1 << 2;
/// Marking the object releases the values of ephemerons. Set only during a major collection.
pub(crate) const EPHEMERON_KEY: u64 = 1 << 3;
pub(crate) const LOCK_SHIFT: u32 = 4;
pub(crate) const LOCK_MASK: u64 = 3 << LOCK_SHIFT;
const FLAGS: u64 = align_of::<Descriptor>() as u64 - 1;

/// The state of an object's monitor. The heap only stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockState {
    Unlocked,
    Locked,
    Contended,
    Inflated,
}

#[repr(C, align(64))]
pub(crate) struct Descriptor {
    /// Bytes up to the first element, the header included.
    fixed_size: usize,
    /// Zero unless the object has a tail.
    element_size: usize,
    pub trace: Option<unsafe fn(Object, &mut Tracer)>,
    pub drop: Option<unsafe fn(Object)>,
    pub type_id: ConstTypeId,
}

static ANCHOR: u8 = 0;

impl Descriptor {
    #[inline(always)]
    fn header(&'static self) -> u64 {
        let header = u64::from(std::ptr::from_ref(self).expose_provenance() as u32);
        debug_assert_eq!(
            Self::address_in(header),
            std::ptr::from_ref(self).addr(),
            "a type from another image"
        );
        header
    }

    #[inline(always)]
    fn address_in(header: u64) -> usize {
        let anchor = (&raw const ANCHOR).addr();
        let distance = ((header & !FLAGS) as u32).wrapping_sub(anchor as u32) as i32;
        anchor.wrapping_add_signed(distance as isize)
    }
}

struct Plain<T>(PhantomData<T>);

impl<T: Trace> Plain<T> {
    const DESCRIPTOR: &'static Descriptor = &Descriptor {
        fixed_size: size_of_object::<T>(),
        element_size: 0,
        trace: if T::TRACED { Some(Self::trace) } else { None },
        drop: if needs_drop::<T>() { Some(drop_value::<T>) } else { None },
        type_id: ConstTypeId::of::<T>(),
    };

    unsafe fn trace(object: Object, tracer: &mut Tracer) {
        // SAFETY: the object's header led to this descriptor, so it holds a `T`.
        unsafe { &*object.value::<T>() }.trace(tracer);
    }
}

struct Tailed<H, E>(PhantomData<(H, E)>);

impl<H: Trace, E: Trace> Tailed<H, E> {
    const DESCRIPTOR: &'static Descriptor = &Descriptor {
        fixed_size: Tail::<H, E>::ITEMS_OFFSET,
        element_size: size_of::<E>(),
        trace: if H::TRACED || E::TRACED { Some(Self::trace) } else { None },
        drop: if needs_drop::<H>() { Some(drop_value::<Tail<H, E>>) } else { None },
        type_id: ConstTypeId::of::<Tail<H, E>>(),
    };

    unsafe fn trace(object: Object, tracer: &mut Tracer) {
        // SAFETY: the object's header led to this descriptor, so it holds a `Tail<H, E>` and its elements.
        let (head, items): (&H, _) =
            unsafe { (&*object.value::<Tail<H, E>>(), Tail::<H, E>::items_of(object)) };
        head.trace(tracer);
        items.trace(tracer);
    }
}

unsafe fn drop_value<T>(object: Object) {
    // SAFETY: the object's header led to this function, and the collector drops each object once.
    unsafe { object.value::<T>().drop_in_place() }
}

/// The header of a fresh object that holds a `T`.
#[inline(always)]
pub fn header_of<T: Trace>() -> u64 {
    Plain::<T>::DESCRIPTOR.header()
}

/// The header of a fresh object that holds a `Tail<H, E>`.
#[inline(always)]
pub fn tail_header_of<H: Trace, E: Trace>() -> u64 {
    const {
        assert!(
            align_of::<E>() <= 8 && !needs_drop::<E>(),
            "elements are at most 8-aligned and never dropped"
        )
    };
    Tailed::<H, E>::DESCRIPTOR.header()
}

/// The bytes that an object holding a `T` takes, its header included.
pub const fn size_of_object<T>() -> usize {
    assert!(align_of::<T>() <= 8, "heap objects are aligned to 8 bytes");
    HEADER_SIZE + size_of::<T>().next_multiple_of(8)
}

/// The address of an object's header, with no promise that the object is alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Object(pub usize);

impl Object {
    #[inline(always)]
    pub fn value<T>(self) -> *mut T {
        (self.0 + HEADER_SIZE) as *mut T
    }

    /// # Safety
    /// The object's memory has not been reused.
    #[inline(always)]
    pub unsafe fn header<'a>(self) -> &'a AtomicU64 {
        // SAFETY: an object starts with an aligned word.
        unsafe { &*(self.0 as *const AtomicU64) }
    }

    /// Changes flags without a locked instruction.
    ///
    /// # Safety
    /// As for [`Self::header`], and the world is stopped.
    #[inline(always)]
    pub unsafe fn change_flags(self, set: u64, clear: u64) {
        // SAFETY: guaranteed by the caller.
        let header = unsafe { self.header() };
        header.store(header.load(Relaxed) & !clear | set, Relaxed);
    }

    /// # Safety
    /// The object is initialized and has not been forwarded.
    #[inline(always)]
    pub unsafe fn descriptor(self) -> &'static Descriptor {
        // SAFETY: such a header was made by `Descriptor::header`.
        unsafe { &*(Descriptor::address_in(self.header().load(Relaxed)) as *const Descriptor) }
    }

    /// # Safety
    /// `descriptor` is this object's.
    #[inline(always)]
    pub unsafe fn size(self, descriptor: &Descriptor) -> usize {
        if descriptor.element_size == 0 {
            return descriptor.fixed_size;
        }
        // SAFETY: a tail starts with its length.
        let length = unsafe { *self.value::<usize>() };
        (descriptor.fixed_size + length * descriptor.element_size + 7) & !7
    }

    /// # Safety
    /// As for [`Self::descriptor`].
    #[inline(always)]
    pub unsafe fn trace(self, tracer: &mut Tracer) {
        // SAFETY: the function belongs to the object's type.
        unsafe {
            if let Some(trace) = self.descriptor().trace {
                trace(self, tracer);
            }
        }
    }

    /// # Safety
    /// As for [`Self::descriptor`], and the value is never used again.
    pub unsafe fn drop_value(self) {
        // SAFETY: the function belongs to the object's type.
        unsafe {
            if let Some(drop) = self.descriptor().drop {
                drop(self);
            }
        }
    }
}
