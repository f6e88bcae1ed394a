//! The transfer buffer, which carries the arguments of a call and then its results.
//!
//! There is one for each mutator. Between functions that are compiled together it does not exist at all. A collection
//! empties it, so take what it holds before the next call or poll.

use gradal_capture::capture;

use crate::frame::{read_slot, write_slot};
use crate::{Frame, Language, Mutator, Slot};

/// How many values a language should allow in one list. The buffer has some more room, so that a check at each place
/// where a list can grow without bound is enough.
pub const MAXIMUM_TRANSFER: usize = 1_000_000;
pub const TRANSFER_CAPACITY: usize = 1 << 20;

#[capture]
impl<L: Language> Mutator<L> {
    #[intrinsic("transfer_length")]
    #[inline(always)]
    pub fn transfer_len(&self) -> usize {
        self.thread.transfer_length.get()
    }

    /// The value at `index`, or past the end the language's first variant.
    #[intrinsic("transfer_get")]
    #[inline(always)]
    pub fn transfer_get(&self, index: usize) -> L::Value<'_> {
        // SAFETY: the values below the length are valid, and zeros are a value of every language.
        unsafe {
            if index < self.transfer_len() {
                read_slot(self.thread.transfer_items.get_unchecked(index).as_ptr())
            } else {
                std::mem::zeroed()
            }
        }
    }

    /// Replaces the contents by `length` values that are yet to be set.
    ///
    /// # Safety
    /// `length` is at most [`MAXIMUM_TRANSFER`], and each value is set before it is read.
    #[intrinsic("transfer_start")]
    #[inline(always)]
    pub unsafe fn transfer_start(&self, length: usize) {
        self.thread.transfer_length.set(length);
    }

    /// # Safety
    /// `index` is below the length.
    #[intrinsic("transfer_set")]
    #[inline(always)]
    pub unsafe fn transfer_set(&self, index: usize, value: L::Value<'_>) {
        // SAFETY: the length is within the buffer.
        unsafe { write_slot(self.thread.transfer_items.get_unchecked(index).as_ptr(), value) }
    }

    /// Moves the values `by` places toward the end, or if that is negative drops as many from the front.
    ///
    /// # Safety
    /// Each new place at the front is set before it is read.
    ///
    /// # Panics
    /// If the buffer overflows.
    #[intrinsic("transfer_shift")]
    #[inline]
    pub unsafe fn transfer_shift(&self, by: isize) {
        let (length, items) = (self.transfer_len(), &self.thread.transfer_items);
        let (from, to) = (by.min(0).unsigned_abs().min(length), by.max(0) as usize);
        let kept = length - from;
        assert!(to + kept < TRANSFER_CAPACITY, "too many values in the transfer buffer");
        // SAFETY: both ranges lie in the buffer.
        let copy = |index: usize| unsafe {
            self.transfer_set(to + index, read_slot(items[from + index].as_ptr()))
        };
        if to > from {
            (0..kept).rev().for_each(copy)
        } else {
            (0..kept).for_each(copy)
        }
        self.thread.transfer_length.set(to + kept);
    }

    /// Says that the contents have been taken, so that compiled code need not keep them. They are unspecified until
    /// the buffer is next filled.
    #[intrinsic("transfer_discard")]
    #[inline(always)]
    pub fn transfer_discard(&self) {}

    #[inline(always)]
    pub fn transfer_none(&self) {
        // SAFETY: there is nothing to set.
        unsafe { self.transfer_start(0) }
    }

    #[inline(always)]
    pub fn transfer_one(&self, value: L::Value<'_>) {
        // SAFETY: the value is set.
        unsafe {
            self.transfer_start(1);
            self.transfer_set(0, value);
        }
    }

    #[inline(always)]
    pub fn transfer_two(&self, first: L::Value<'_>, second: L::Value<'_>) {
        // SAFETY: both values are set.
        unsafe {
            self.transfer_start(2);
            self.transfer_set(0, first);
            self.transfer_set(1, second);
        }
    }

    #[inline(always)]
    pub fn transfer_three(&self, first: L::Value<'_>, second: L::Value<'_>, third: L::Value<'_>) {
        // SAFETY: all three values are set.
        unsafe {
            self.transfer_start(3);
            self.transfer_set(0, first);
            self.transfer_set(1, second);
            self.transfer_set(2, third);
        }
    }

    #[inline]
    pub fn transfer_prepend(&self, value: L::Value<'_>) {
        // SAFETY: the new place is set.
        unsafe {
            self.transfer_shift(1);
            self.transfer_set(0, value);
        }
    }

    /// Drops the first `count` values, or all if there are fewer.
    #[inline]
    pub fn transfer_skip(&self, count: usize) {
        // SAFETY: there are no new places.
        unsafe { self.transfer_shift(0 - count.min(TRANSFER_CAPACITY) as isize) }
    }

    /// # Panics
    /// If the buffer overflows.
    #[native]
    #[inline(always)]
    pub fn transfer_push(&self, value: L::Value<'_>) {
        let length = self.transfer_len();
        assert!(length + 1 < TRANSFER_CAPACITY, "too many values in the transfer buffer");
        self.thread.transfer_length.set(length + 1);
        // SAFETY: the length now covers the place.
        unsafe { self.transfer_set(length, value) }
    }

    /// Replaces the contents by `values`.
    #[native]
    #[inline(always)]
    pub fn transfer_all<'m>(&self, values: impl IntoIterator<Item = L::Value<'m>>) {
        self.transfer_none();
        values.into_iter().for_each(|value| self.transfer_push(value));
    }
}

#[capture]
impl<L: Language> Frame<'_, L> {
    /// Fills the transfer buffer from `count` slots. In compiled code the count must be a constant.
    #[inline(always)]
    pub fn send(self, mutator: &Mutator<L>, first: Slot, count: usize) {
        assert!(
            count <= self.size() && first.index() <= self.size() - count,
            "the frame has no such slots"
        );
        // SAFETY: a frame is smaller than the buffer, and every value is set.
        unsafe {
            mutator.transfer_start(count);
            #[explode]
            for index in 0..count {
                mutator.transfer_set(index, self.get_unchecked(mutator, first.plus(index)));
            }
        }
    }

    /// Fills `count` slots from the transfer buffer, and discards that. In compiled code the count must be a constant.
    #[inline(always)]
    pub fn receive(self, mutator: &Mutator<L>, first: Slot, count: usize) {
        #[explode]
        for index in 0..count {
            self.set(first.plus(index), mutator.transfer_get(index));
        }
        mutator.transfer_discard();
    }
}
