//! Weak one-word cells for inline caches.

use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gradal_capture::capture;

use crate::captured::in_compiled_code;
use crate::{Allocator, AnyGc, Gc, Rebind, Trace, Tracer};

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

#[capture]
impl<T> Cache<T> {
    #[native]
    pub const fn new() -> Self {
        Self { word: AtomicUsize::new(INERT), target: PhantomData }
    }

    /// Compiled code keeps what it saw, if the cache's address is constant.
    #[inline(always)]
    #[intrinsic("load_constant")]
    fn word(&self) -> usize {
        self.word.load(Acquire)
    }

    #[inline(always)]
    fn target<'m>(&self) -> Option<AnyGc<'m>> {
        let word = self.word();
        // SAFETY: `set` stored an object that does not move, and its death would have emptied the cell.
        if word > EMPTY { Some(unsafe { AnyGc::from_address(word) }) } else { None }
    }

    /// The target's address, which is good until the next collection.
    #[inline(always)]
    #[boundary(read_only)]
    pub fn address(&self) -> Option<usize> {
        Some(self.word()).filter(|&word| word > EMPTY)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.word() <= EMPTY
    }

    #[boundary]
    pub fn clear(&self) {
        if !self.is_empty() {
            self.word.store(EMPTY, Relaxed);
        }
    }
}

#[capture]
impl<T: Rebind> Cache<T> {
    #[inline(always)]
    pub fn get<'m>(&self, _: &'m Allocator) -> Option<Gc<'m, T::Of<'m>>> {
        // SAFETY: `set` stored an object of this type.
        Some(unsafe { self.target()?.downcast_unchecked() })
    }

    #[inline(always)]
    pub fn holds<'m>(&self, object: Gc<'m, T::Of<'m>>) -> bool {
        // Compiled code must hold the target as a reference, or another object could take its address.
        if in_compiled_code() {
            self.target() == Some(object.erase())
        } else {
            self.word() == object.address()
        }
    }

    /// Returns false, and changes nothing, if the cache is inert or `object` may still move.
    #[inline]
    #[boundary]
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
