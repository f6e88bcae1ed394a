//! Handles for native code: a list of values that the collector keeps up to date.

use std::marker::PhantomData;

use gradal_heap::RawSlot;

use crate::frame::{FrameHeader, read_slot, write_slot};
use crate::{Language, Mutator};

/// Values that survive collection points. It lies on the guest stack, so it costs no allocation.
pub struct Scope<'s, L> {
    header: *mut FrameHeader,
    language: PhantomData<&'s mut L>,
}

impl<L> Clone for Scope<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for Scope<'_, L> {}

impl<L: Language> Mutator<L> {
    /// Calls `body` with an empty scope.
    #[inline(always)]
    pub fn scope<R>(&mut self, body: impl FnOnce(&mut Self, Scope<'_, L>) -> R) -> R {
        self.open_scope(0, body)
    }

    /// Calls `body` with a scope that holds what is in the transfer buffer.
    #[inline(always)]
    pub fn scope_of_transfer<R>(&mut self, body: impl FnOnce(&mut Self, Scope<'_, L>) -> R) -> R {
        self.open_scope(self.transfer_len(), body)
    }

    #[inline(always)]
    fn open_scope<R>(
        &mut self,
        count: usize,
        body: impl FnOnce(&mut Self, Scope<'_, L>) -> R,
    ) -> R {
        self.thread.require_room(count + size_of::<FrameHeader>() / size_of::<RawSlot>());
        // SAFETY: there is room, and the slots are filled at once.
        let header = unsafe { self.thread.link_frame(FrameHeader::SCOPE, count) };
        for index in 0..count {
            // SAFETY: the scope has this slot.
            unsafe { write_slot(FrameHeader::slots(header).add(index), self.transfer_get(index)) };
        }
        let result = body(self, Scope { header, language: PhantomData });
        // SAFETY: whatever `body` pushed is gone again.
        unsafe { self.thread.pop_frame(header) };
        result
    }
}

impl<L: Language> Scope<'_, L> {
    /// # Safety
    /// `header` is a scope of `L` values, and stays one for the handle's lifetime.
    pub(crate) unsafe fn new(header: *mut FrameHeader) -> Self {
        Scope { header, language: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        // SAFETY: the scope outlives its handle.
        unsafe { (*self.header).size }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The value at `index`, or past the end the language's first variant.
    #[inline(always)]
    pub fn get<'m>(self, _mutator: &'m Mutator<L>, index: usize) -> L::Value<'m> {
        const EMPTY: &RawSlot = &RawSlot { tag: 0, payload: 0 };
        // SAFETY: the index is checked, and zeros are a value of every language.
        unsafe {
            read_slot(if index < self.len() {
                FrameHeader::slots(self.header).add(index)
            } else {
                EMPTY
            })
        }
    }

    /// # Panics
    /// If there is no such value.
    #[inline(always)]
    pub fn set(self, index: usize, value: L::Value<'_>) {
        assert!(index < self.len(), "the scope has no value {index}");
        // SAFETY: just checked.
        unsafe { write_slot(FrameHeader::slots(self.header).add(index), value) }
    }

    /// Appends a value and gives its index. A few hundred thousand always fit.
    ///
    /// # Panics
    /// If another scope was opened inside this one.
    #[inline]
    pub fn push(self, mutator: &Mutator<L>, value: L::Value<'_>) -> usize {
        mutator.thread.require_room(1);
        let index = self.len();
        self.resize(mutator, index + 1);
        self.set(index, value);
        index
    }

    /// Drops the values from `length` on.
    ///
    /// # Panics
    /// If another scope was opened inside this one.
    pub fn truncate(self, mutator: &Mutator<L>, length: usize) {
        self.resize(mutator, length.min(self.len()));
    }

    fn resize(self, mutator: &Mutator<L>, length: usize) {
        let thread = &mutator.thread;
        assert!(
            thread.allocator.top_activation.get() == self.header as usize,
            "only the innermost scope can be resized"
        );
        // SAFETY: the scope outlives its handle, and nothing lies above it.
        unsafe { (*self.header).size = length };
        thread.frame_top.set(FrameHeader::slots(self.header).wrapping_add(length) as usize);
    }
}
