//! References to heap objects.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use gradal_capture::capture;

use crate::header::{LOCK_MASK, LOCK_SHIFT, Object};
use crate::{Allocator, LockState, Rebind};

/// A reference to an object of any type, valid while the allocator is borrowed for `'m`. Equality is identity.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct AnyGc<'m> {
    header: NonNull<u64>,
    borrow: PhantomData<Cell<&'m ()>>,
}

/// A reference to an object that holds a `T`, valid while the allocator is borrowed for `'m`. Equality is identity.
#[repr(transparent)]
pub struct Gc<'m, T> {
    any: AnyGc<'m>,
    value: PhantomData<*mut T>,
}

// SAFETY: a shared `Gc` gives only `&T` and atomic access to the header, and no collection can run during `'m`.
unsafe impl<T: Sync> Sync for Gc<'_, T> {}

#[capture]
impl<'m> AnyGc<'m> {
    /// # Safety
    /// `address` is that of a live object, and no collection runs during `'m`.
    #[inline(always)]
    #[intrinsic("from_address")]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: no object lives at address zero.
        Self { header: unsafe { NonNull::new_unchecked(address as *mut u64) }, borrow: PhantomData }
    }

    /// The address of the header. It changes when a young object is promoted.
    #[inline(always)]
    #[intrinsic("address_of")]
    pub fn address(self) -> usize {
        self.header.as_ptr() as usize
    }

    #[inline(always)]
    #[native]
    pub(crate) fn object(self) -> Object {
        Object(self.address())
    }

    #[inline(always)]
    #[native]
    pub(crate) fn header(self) -> &'m std::sync::atomic::AtomicU64 {
        // SAFETY: the object is alive for `'m`.
        unsafe { self.object().header() }
    }

    /// Whether the object holds a `T`, lifetimes aside.
    #[inline]
    #[boundary(pure)]
    pub fn is<T>(self) -> bool {
        // SAFETY: the object is alive, and only the collector sees forwarded headers.
        unsafe { self.object().descriptor() }.type_id == typeid::of::<T>()
    }

    #[inline]
    pub fn downcast<T: Rebind<Of<'m> = T>>(self) -> Option<Gc<'m, T>> {
        // SAFETY: the type was just checked, and the bound ties its heap references to `'m`.
        if self.is::<T>() { Some(unsafe { self.downcast_unchecked() }) } else { None }
    }

    /// # Safety
    /// The object holds a `T`, whose heap references are bound to `'m`.
    #[inline(always)]
    #[intrinsic("reinterpret")]
    pub unsafe fn downcast_unchecked<T>(self) -> Gc<'m, T> {
        Gc { any: self, value: PhantomData }
    }

    /// A non-zero number that stays with the object for life. Numbers count up, and repeat only after 2³² - 1.
    #[inline]
    #[boundary]
    pub fn identity(self, allocator: &Allocator) -> u32 {
        self.assigned_identity().unwrap_or_else(|| self.assign_identity(allocator))
    }

    /// The identity, if anything has asked for it. An object without one is in no table keyed by identity.
    #[inline(always)]
    #[boundary(read_only)]
    pub fn assigned_identity(self) -> Option<u32> {
        Some((self.header().load(Relaxed) >> 32) as u32).filter(|&identity| identity != 0)
    }

    #[cold]
    #[native]
    fn assign_identity(self, allocator: &Allocator) -> u32 {
        let fresh = allocator.next_identity();
        let assign = |header: u64| (header >> 32 == 0).then_some(header | u64::from(fresh) << 32);
        self.header()
            .fetch_update(Relaxed, Relaxed, assign)
            .map_or_else(|raced| (raced >> 32) as u32, |_| fresh)
    }

    #[native]
    pub fn lock_state(self) -> LockState {
        use LockState::{Contended, Inflated, Locked, Unlocked};
        [Unlocked, Locked, Contended, Inflated]
            [((self.header().load(Acquire) & LOCK_MASK) >> LOCK_SHIFT) as usize]
    }

    /// Atomically moves the lock from `current` to `new`, and says whether it was in `current`.
    #[native]
    pub fn change_lock_state(self, current: LockState, new: LockState) -> bool {
        let bits = |state: LockState| (state as u64) << LOCK_SHIFT;
        let change = |header: u64| {
            (header & LOCK_MASK == bits(current)).then_some(header & !LOCK_MASK | bits(new))
        };
        self.header().fetch_update(AcqRel, Acquire, change).is_ok()
    }
}

#[capture]
impl<'m, T> Gc<'m, T> {
    /// # Safety
    /// `address` is that of a live object that holds a `T`, and no collection runs during `'m`.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: guaranteed by the caller.
        unsafe { AnyGc::from_address(address).downcast_unchecked() }
    }

    #[inline(always)]
    #[intrinsic("reinterpret")]
    pub fn erase(self) -> AnyGc<'m> {
        self.any
    }

    /// See [`AnyGc::address`].
    #[inline(always)]
    pub fn address(self) -> usize {
        self.erase().address()
    }

    /// See [`AnyGc::identity`].
    #[inline(always)]
    pub fn identity(self, allocator: &Allocator) -> u32 {
        self.erase().identity(allocator)
    }

    /// The value, for all of `'m`; `Deref` lends it only for as long as this reference is borrowed.
    #[inline(always)]
    #[intrinsic("dereference")]
    pub fn contents(self) -> &'m T {
        // SAFETY: the object holds a `T`, and neither moves nor dies during `'m`.
        unsafe { &*self.any.object().value() }
    }
}

impl<T> Deref for Gc<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the object holds a `T`, and neither moves nor dies while the reference exists.
        unsafe { &*self.any.object().value() }
    }
}

impl<T> Clone for Gc<'_, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Gc<'_, T> {}

impl<T> PartialEq for Gc<'_, T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.any == other.any
    }
}

impl<T> Eq for Gc<'_, T> {}

impl<'m, T> From<Gc<'m, T>> for AnyGc<'m> {
    #[inline(always)]
    fn from(reference: Gc<'m, T>) -> Self {
        reference.any
    }
}

impl fmt::Debug for AnyGc<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Gc({:#x})", self.address())
    }
}

impl<T> fmt::Debug for Gc<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(formatter)
    }
}
