//! Objects that end in inline elements: arrays and strings.
//!
//! ```text
//! │ header │ length │ head … │ elements … │ zeros │     each part starts at a multiple of 8
//! ```

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{MaybeUninit, needs_drop};
use std::ops::Deref;
use std::sync::atomic;

use gradal_capture::{AliasClass, Data, capture, intrinsic};

use crate::header::{HEADER_SIZE, Object};
use crate::{Allocator, AnyGc, Field, Gc, OutOfMemory, Rebind, SharedField, Tagged, Trace, Tracer};
use crate::{TAIL_LENGTH_CLASS, size_of_object, tail_header_of};

/// A head of type `H` followed by elements of type `E`. It exists only behind a [`Gc`], and derefs to the head.
#[repr(C)]
pub struct Tail<H, E> {
    length: usize,
    head: H,
    items: PhantomData<E>,
}

pub type Array<E> = Tail<(), E>;

// SAFETY: rebinds every part.
unsafe impl<H: Rebind, E: Rebind> Rebind for Tail<H, E> {
    type Of<'m> = Tail<H::Of<'m>, E::Of<'m>>;
}

impl<H, E> Tail<H, E> {
    /// Offsets from the object's address.
    pub const LENGTH_OFFSET: usize = HEADER_SIZE;
    pub const HEAD_OFFSET: usize = HEADER_SIZE + 8;
    pub const ITEMS_OFFSET: usize = size_of_object::<Self>();

    /// The bytes that an object of `length` elements takes, or `usize::MAX` if no object can be that large.
    #[inline(always)]
    pub const fn size_for(length: usize) -> usize {
        let element_size = if size_of::<E>() == 0 { 1 } else { size_of::<E>() };
        if length > (1 << 47) / element_size {
            return usize::MAX;
        }
        (Self::ITEMS_OFFSET + length * size_of::<E>() + 7) & !7
    }

    #[inline(always)]
    #[intrinsic("project", 0, TAIL_LENGTH_CLASS.0.into())]
    fn length(&self) -> &usize {
        &self.length
    }

    /// The elements lie beyond what `self` borrows, so the pointer is made anew from the address.
    #[inline(always)]
    #[intrinsic("project", (Self::ITEMS_OFFSET - HEADER_SIZE) as u64, AliasClass::ANY.0.into())]
    fn first_item(&self) -> *const E {
        (std::ptr::from_ref(self).addr() + Self::ITEMS_OFFSET - HEADER_SIZE) as *const E
    }

    /// # Safety
    /// The object holds a `Self` and stays in place for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn items_of<'a>(object: Object) -> &'a [E] {
        // SAFETY: `length` initialized elements follow the head.
        unsafe {
            std::slice::from_raw_parts(
                (object.0 + Self::ITEMS_OFFSET) as *const E,
                *object.value::<usize>(),
            )
        }
    }
}

impl<H, E> Deref for Tail<H, E> {
    type Target = H;

    #[inline(always)]
    fn deref(&self) -> &H {
        &self.head
    }
}

#[capture]
impl<'m, H, E> Gc<'m, Tail<H, E>> {
    #[inline(always)]
    pub fn items(self) -> &'m [E] {
        // SAFETY: the object holds a `Tail<H, E>` and stays in place for `'m`.
        unsafe { std::slice::from_raw_parts(self.first_item(), self.len()) }
    }

    #[inline(always)]
    pub fn head(self) -> &'m H
    where
        E: 'm,
    {
        self.contents()
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        *self.length()
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

#[capture]
impl<'m, H> Gc<'m, Tail<H, u8>> {
    /// The bytes and their zero padding, for hashing and comparing eight at a time.
    #[inline(always)]
    pub fn words(self) -> &'m [u64] {
        // SAFETY: the bytes are immutable, start at a multiple of 8, and are padded with zeros to the next.
        unsafe { std::slice::from_raw_parts(self.items().as_ptr().cast(), self.len().div_ceil(8)) }
    }
}

/// Element types that a fresh tail can hold without initialization.
///
/// # Safety
/// All-zero bytes are a valid value.
pub unsafe trait Zeroable {}

macro_rules! zeroable {
    ($($type:ty),*) => {$(
        // SAFETY: zero is a valid number.
        unsafe impl Zeroable for $type {}
    )*};
}

zeroable!(bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, crate::RawSlot);
zeroable!(
    atomic::AtomicBool,
    atomic::AtomicU8,
    atomic::AtomicU16,
    atomic::AtomicU32,
    atomic::AtomicU64
);
zeroable!(atomic::AtomicUsize, atomic::AtomicI32, atomic::AtomicI64);

// SAFETY: part of `Tagged`'s contract.
unsafe impl<T: Tagged> Zeroable for T {}
// SAFETY: null is `None`.
unsafe impl<T> Zeroable for Option<Gc<'_, T>> {}
// SAFETY: null is `None`.
unsafe impl Zeroable for Option<AnyGc<'_>> {}
// SAFETY: a transparent wrapper.
unsafe impl<T: Zeroable> Zeroable for Cell<T> {}
// SAFETY: a transparent wrapper.
unsafe impl<T: Zeroable> Zeroable for Field<T> {}
// SAFETY: holds the bits of a `T`.
unsafe impl<T: Zeroable> Zeroable for SharedField<T> {}
// SAFETY: holds nothing but `T`s.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

/// Fills a fresh byte string from front to back. What is left unwritten becomes zeros.
pub struct ByteWriter<'a> {
    rest: &'a mut [MaybeUninit<u8>],
}

impl ByteWriter<'_> {
    /// # Panics
    /// If the string has no room for `bytes`.
    #[inline(always)]
    pub fn write(&mut self, bytes: &[u8]) {
        let target =
            self.rest.split_off_mut(..bytes.len()).expect("wrote past the end of a byte string");
        target.write_copy_of_slice(bytes);
    }

    /// # Panics
    /// If the string is full.
    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        self.write(&[byte]);
    }
}

impl Drop for ByteWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.rest.is_empty() {
            self.rest.fill(MaybeUninit::new(0));
        }
    }
}

/// Each `allocate_…` aborts when the system refuses memory; its `try_…` twin reports that, and the heap's limit.
impl Allocator {
    /// Writes everything but the elements. The length stays zero until [`finish_tail`], so that the object is whole
    /// if filling it panics.
    ///
    /// # Safety
    /// `object` is `size` fresh bytes, enough for the head.
    #[inline(always)]
    unsafe fn start_tail<H: Trace, E: Trace>(&self, object: Object, size: usize, head: H) {
        // SAFETY: guaranteed by the caller. The padding comes first because an empty tail's last word is its head's.
        unsafe {
            ((object.0 + size - 8) as *mut u64).write(0);
            (object.0 as *mut u64).write(tail_header_of::<H, E>());
            object.value::<Tail<H, E>>().write(Tail { length: 0, head, items: PhantomData });
        }
        if needs_drop::<H>() {
            self.register_drop(object);
        }
    }

    /// An object of `length` zeroed elements.
    #[inline(always)]
    #[capture(where H: Data)]
    #[intrinsic(
        "allocate_with_tail",
        tail_header_of::<H, E>(),
        Tail::<H, E>::ITEMS_OFFSET as u64,
        size_of::<E>() as u64
    )]
    pub fn allocate_tail<H: Trace, E: Trace + Zeroable>(
        &self,
        head: H,
        length: usize,
    ) -> Gc<'_, Tail<H, E>> {
        let size = Tail::<H, E>::size_for(length);
        let object = self.reserve(size, Some(Tail::<H, E>::ITEMS_OFFSET));
        // SAFETY: the memory is fresh and of the right size, and zeros are valid elements.
        unsafe {
            self.start_tail::<H, E>(object, size, head);
            finish_tail(object, length)
        }
    }

    #[inline(always)]
    #[capture(where H: Data)]
    #[boundary]
    pub fn try_allocate_tail<H: Trace, E: Trace + Zeroable>(
        &self,
        head: H,
        length: usize,
    ) -> Result<Gc<'_, Tail<H, E>>, OutOfMemory> {
        let size = Tail::<H, E>::size_for(length);
        let object = self.try_reserve(size, Some(Tail::<H, E>::ITEMS_OFFSET))?;
        // SAFETY: the memory is fresh and of the right size, and zeros are valid elements.
        unsafe {
            self.start_tail::<H, E>(object, size, head);
            Ok(finish_tail(object, length))
        }
    }

    #[inline(always)]
    #[capture]
    pub fn allocate_array<E: Trace + Zeroable>(&self, length: usize) -> Gc<'_, Array<E>> {
        self.allocate_tail((), length)
    }

    #[inline(always)]
    #[capture]
    pub fn try_allocate_array<E: Trace + Zeroable>(
        &self,
        length: usize,
    ) -> Result<Gc<'_, Array<E>>, OutOfMemory> {
        self.try_allocate_tail((), length)
    }

    /// An object whose elements are `item(0)`, `item(1)` and so on.
    #[inline(always)]
    pub fn allocate_tail_with<H: Trace, E: Trace>(
        &self,
        head: H,
        length: usize,
        item: impl FnMut(usize) -> E,
    ) -> Gc<'_, Tail<H, E>> {
        // SAFETY: the memory is fresh and of the right size.
        unsafe {
            self.fill_items(self.reserve(Tail::<H, E>::size_for(length), None), head, length, item)
        }
    }

    /// Like [`Self::allocate_tail_with`], with the guarantees of [`Self::allocate_fixed`].
    pub fn allocate_fixed_tail_with<H: Trace, E: Trace>(
        &self,
        head: H,
        length: usize,
        item: impl FnMut(usize) -> E,
    ) -> Gc<'_, Tail<H, E>> {
        // SAFETY: the memory is fresh and of the right size, and holds a whole object when it is adopted.
        unsafe {
            let fixed = self.fill_items(
                self.reserve_fixed(Tail::<H, E>::size_for(length)),
                head,
                length,
                item,
            );
            fixed.erase().object().trace(&mut Tracer::adopting());
            fixed
        }
    }

    /// # Safety
    /// `object` is fresh memory for `length` elements.
    #[inline(always)]
    unsafe fn fill_items<H: Trace, E: Trace>(
        &self,
        object: Object,
        head: H,
        length: usize,
        mut item: impl FnMut(usize) -> E,
    ) -> Gc<'_, Tail<H, E>> {
        // SAFETY: guaranteed by the caller, and each element is written.
        unsafe {
            self.start_tail::<H, E>(object, Tail::<H, E>::size_for(length), head);
            for index in 0..length {
                ((object.0 + Tail::<H, E>::ITEMS_OFFSET) as *mut E).add(index).write(item(index));
            }
            finish_tail(object, length)
        }
    }

    /// A byte string that holds `parts` end to end.
    #[inline(always)]
    pub fn allocate_bytes<H: Trace>(&self, head: H, parts: &[&[u8]]) -> Gc<'_, Tail<H, u8>> {
        self.allocate_bytes_with(head, total_length(parts), |writer| {
            parts.iter().for_each(|part| writer.write(part))
        })
    }

    #[inline(always)]
    pub fn try_allocate_bytes<H: Trace>(
        &self,
        head: H,
        parts: &[&[u8]],
    ) -> Result<Gc<'_, Tail<H, u8>>, OutOfMemory> {
        let fill = |writer: &mut ByteWriter<'_>| parts.iter().for_each(|part| writer.write(part));
        self.try_allocate_bytes_with(head, total_length(parts), fill)
    }

    #[inline(always)]
    pub fn allocate_bytes_with<H: Trace>(
        &self,
        head: H,
        length: usize,
        fill: impl FnOnce(&mut ByteWriter<'_>),
    ) -> Gc<'_, Tail<H, u8>> {
        // SAFETY: the memory is fresh and of the right size.
        unsafe {
            self.fill_bytes(self.reserve(Tail::<H, u8>::size_for(length), None), head, length, fill)
        }
    }

    #[inline(always)]
    pub fn try_allocate_bytes_with<H: Trace>(
        &self,
        head: H,
        length: usize,
        fill: impl FnOnce(&mut ByteWriter<'_>),
    ) -> Result<Gc<'_, Tail<H, u8>>, OutOfMemory> {
        let object = self.try_reserve(Tail::<H, u8>::size_for(length), None)?;
        // SAFETY: the memory is fresh and of the right size.
        Ok(unsafe { self.fill_bytes(object, head, length, fill) })
    }

    /// # Safety
    /// `object` is fresh memory for a string of `length` bytes.
    #[inline(always)]
    unsafe fn fill_bytes<H: Trace>(
        &self,
        object: Object,
        head: H,
        length: usize,
        fill: impl FnOnce(&mut ByteWriter<'_>),
    ) -> Gc<'_, Tail<H, u8>> {
        // SAFETY: guaranteed by the caller; dropping the writer initializes whatever `fill` did not.
        unsafe {
            self.start_tail::<H, u8>(object, Tail::<H, u8>::size_for(length), head);
            let items = (object.0 + Tail::<H, u8>::ITEMS_OFFSET) as *mut MaybeUninit<u8>;
            fill(&mut ByteWriter { rest: std::slice::from_raw_parts_mut(items, length) });
            finish_tail(object, length)
        }
    }
}

/// # Safety
/// `object` went through `start_tail`, and `length` elements are initialized.
#[inline(always)]
unsafe fn finish_tail<'m, H, E>(object: Object, length: usize) -> Gc<'m, Tail<H, E>> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        object.value::<usize>().write(length);
        Gc::from_address(object.0)
    }
}

#[inline(always)]
fn total_length(parts: &[&[u8]]) -> usize {
    parts.iter().fold(0, |total, part| total.saturating_add(part.len()))
}
