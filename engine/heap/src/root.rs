//! Strong handles that outlive a borrow of the allocator.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradal_capture::{boundary, capture};

use crate::{Allocator, AnyGc, Gc, Rebind};

/// Shared by the handles and the heap, which lets go once it is the only owner. So dropping a handle takes no lock.
pub(crate) struct RootCell {
    pub address: AtomicUsize,
    heap: u64,
}

/// Keeps an object of any type alive. Any thread may hold one.
#[derive(Clone)]
pub struct AnyRoot(Arc<RootCell>);

impl AnyRoot {
    pub fn new(allocator: &Allocator, object: AnyGc<'_>) -> Self {
        let cell = Arc::new(RootCell {
            address: AtomicUsize::new(object.address()),
            heap: allocator.heap().id,
        });
        allocator.register_root(Arc::clone(&cell));
        Self(cell)
    }

    /// # Panics
    /// If the allocator belongs to another heap.
    #[inline]
    #[boundary(read_only)]
    pub fn get<'m>(&self, allocator: &'m Allocator) -> AnyGc<'m> {
        assert!(self.0.heap == allocator.heap().id, "a root was used with another heap");
        // SAFETY: the heap keeps the object alive and the cell up to date, and cannot collect during `'m`.
        unsafe { AnyGc::from_address(self.address()) }
    }

    /// The object's address, which is good until the next collection, or for life if the object is not young.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.address.load(Relaxed)
    }
}

/// Keeps an object alive. `T` is its type with `'static` for its lifetime.
pub struct Root<T> {
    any: AnyRoot,
    target: PhantomData<*mut T>,
}

// SAFETY: a root gives only shared access to its object.
unsafe impl<T: Sync> Send for Root<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Root<T> {}

impl<T: Rebind> Root<T> {
    pub fn new<U: Rebind<Of<'static> = T>>(allocator: &Allocator, object: Gc<'_, U>) -> Self {
        Self { any: AnyRoot::new(allocator, object.erase()), target: PhantomData }
    }

    /// # Panics
    /// If the allocator belongs to another heap.
    #[inline]
    #[capture]
    pub fn get<'m>(&self, allocator: &'m Allocator) -> Gc<'m, T::Of<'m>> {
        // SAFETY: `new` was given this type, lifetimes aside.
        unsafe { self.erase().get(allocator).downcast_unchecked() }
    }

    #[boundary(pure)]
    pub fn erase(&self) -> &AnyRoot {
        &self.any
    }
}

impl<T> Clone for Root<T> {
    fn clone(&self) -> Self {
        Self { any: self.any.clone(), target: PhantomData }
    }
}
