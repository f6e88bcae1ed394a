//! Weak one-word cells for inline caches.

use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Allocator, Gc, Rebind, Trace, Tracer};

/// No collector knows of the cell, so it must stay empty.
pub(crate) const INERT: usize = 0;
pub(crate) const EMPTY: usize = 1;

/// A weak reference to a non-moving object, emptied when that object dies.
///
/// A cache works only inside an object made by [`Allocator::allocate_fixed`], directly or through boxes and vectors.
/// Anywhere else it stays empty. `T` is the target's type with `'static` for its lifetime.
#[repr(transparent)]
pub struct Cache<T> {
    word: AtomicUsize,
    target: PhantomData<fn(T) -> T>,
}

impl<T> Cache<T> {
    pub const fn new() -> Self {
        Self { word: AtomicUsize::new(INERT), target: PhantomData }
    }

    /// The target's address, which is good until the next collection.
    #[inline(always)]
    pub fn address(&self) -> Option<usize> {
        Some(self.word.load(Acquire)).filter(|&word| word > EMPTY)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.address().is_none()
    }

    pub fn clear(&self) {
        if !self.is_empty() {
            self.word.store(EMPTY, Relaxed);
        }
    }
}

impl<T: Rebind> Cache<T> {
    #[inline(always)]
    pub fn get<'m>(&self, _: &'m Allocator) -> Option<Gc<'m, T::Of<'m>>> {
        // SAFETY: `set` stored such an object, which does not move, and its death would have emptied the cell.
        self.address().map(|address| unsafe { Gc::from_address(address) })
    }

    #[inline(always)]
    pub fn holds<'m>(&self, object: Gc<'m, T::Of<'m>>) -> bool {
        self.word.load(Relaxed) == object.address()
    }

    /// Returns false, and changes nothing, if the cache is inert or `object` may still move.
    #[inline]
    pub fn set<'m>(&self, allocator: &Allocator, object: Gc<'m, T::Of<'m>>) -> bool {
        let possible = self.word.load(Relaxed) != INERT && !allocator.is_young(object.erase());
        if possible {
            self.word.store(object.address(), Release);
        }
        possible
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: hands the cell itself to the tracer.
unsafe impl<T> Trace for Cache<T> {
    const TRACED: bool = true;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit_cache(&self.word);
    }
}
