//! The frame of a guest function: real in the interpreter, and SSA values in compiled code.

use std::marker::PhantomData;

use gradal_capture::{Data, capture};
use gradal_heap::{Gc, RawSlot, Tagged};

use crate::mutator::Thread;
use crate::{Language, Mutator, TargetOf};

const SLOT_SIZE: u32 = size_of::<RawSlot>() as u32;

/// What precedes the slots of an interpreted frame or a scope. It starts as the code generator's exit record does.
#[repr(C)]
pub struct FrameHeader {
    pub previous: usize,
    /// [`Self::SCOPE`], or the target's address with [`Self::TAIL_CALL`] and [`Self::REPLACED`] in its low bits.
    pub kind: usize,
    pub position: usize,
    pub size: usize,
}

impl FrameHeader {
    pub const EXIT_RECORD: usize = 0;
    pub const SCOPE: usize = 4;
    pub const TAIL_CALL: usize = 1;
    /// Compiled code has taken the frame over, and its slots are stale.
    pub const REPLACED: usize = 2;

    #[inline(always)]
    pub fn target(&self) -> usize {
        self.kind & !(Self::TAIL_CALL | Self::REPLACED)
    }

    #[inline(always)]
    pub fn slots(header: *mut FrameHeader) -> *mut RawSlot {
        header.wrapping_add(1).cast()
    }
}

/// Reads a value word by word. A single wide read would stall behind the two narrow writes that made it.
///
/// # Safety
/// `slot` holds a `V`.
#[inline(always)]
pub unsafe fn read_slot<V: Tagged>(slot: *const RawSlot) -> V {
    // SAFETY: tags are small, and `Tagged` types are laid out as slots.
    unsafe {
        let raw = RawSlot { tag: u64::from(slot.cast::<u32>().read()), payload: (*slot).payload };
        std::mem::transmute_copy(&raw)
    }
}

/// # Safety
/// `slot` is writable.
#[inline(always)]
pub unsafe fn write_slot<V: Tagged>(slot: *mut RawSlot, value: V) {
    // SAFETY: `Tagged` types are laid out as slots.
    unsafe { slot.cast::<V>().write(value) }
}

impl Thread {
    /// Links a frame whose slots the caller goes on to initialize.
    ///
    /// # Safety
    /// There is room for it.
    #[inline(always)]
    pub(crate) unsafe fn link_frame(&self, kind: usize, size: usize) -> *mut FrameHeader {
        let header = self.frame_top.get() as *mut FrameHeader;
        self.frame_top.set(FrameHeader::slots(header).wrapping_add(size) as usize);
        let previous = self.allocator.top_activation.replace(header as usize);
        // SAFETY: the caller vouches for the room.
        unsafe { header.write(FrameHeader { previous, kind, position: 0, size }) };
        header
    }

    /// Links a frame of empty slots.
    ///
    /// # Safety
    /// There is room for it, and for three more slots.
    #[inline(always)]
    pub(crate) unsafe fn push_frame(&self, kind: usize, size: usize) -> *mut FrameHeader {
        // SAFETY: the caller vouches for the room. Volatile stores keep this short loop from becoming `memset`.
        unsafe {
            let header = self.link_frame(kind, size);
            let (mut slot, end) =
                (FrameHeader::slots(header), FrameHeader::slots(header).add(size));
            loop {
                for index in 0..3 {
                    (&raw mut (*slot.add(index)).tag).write_volatile(0);
                }
                slot = slot.add(3);
                if slot >= end {
                    return header;
                }
            }
        }
    }

    /// # Safety
    /// `header` is the innermost frame.
    #[inline(always)]
    pub(crate) unsafe fn pop_frame(&self, header: *mut FrameHeader) {
        self.frame_top.set(header as usize);
        // SAFETY: the frame is still intact.
        self.allocator.top_activation.set(unsafe { (*header).previous });
    }
}

/// Names a slot of a frame. In compiled code it must be a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
pub struct Slot {
    /// In bytes, which spares the interpreter a shift.
    offset: u32,
}

#[capture]
impl Slot {
    pub const FIRST: Slot = Slot { offset: 0 };

    #[inline(always)]
    pub fn new(index: u16) -> Slot {
        Slot { offset: index as u32 * SLOT_SIZE }
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.offset / SLOT_SIZE) as usize
    }

    /// The slot `count` further on.
    #[inline(always)]
    pub fn plus(self, count: usize) -> Slot {
        Slot { offset: self.offset.wrapping_add((count as u32).wrapping_mul(SLOT_SIZE)) }
    }
}

/// The slots of a running guest function, which the collector keeps up to date. It cannot be passed to a boundary
/// from compiled code, where it does not exist in memory.
#[derive(Data)]
pub struct Frame<'f, L: Language> {
    pub(crate) header: usize,
    language: PhantomData<&'f mut L>,
}

impl<L: Language> Clone for Frame<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: Language> Copy for Frame<'_, L> {}

#[capture]
impl<L: Language> Frame<'_, L> {
    /// # Safety
    /// `header` is a frame of an `L` function, and stays one for the handle's lifetime.
    #[native]
    pub(crate) unsafe fn new(header: *mut FrameHeader) -> Self {
        Frame { header: header as usize, language: PhantomData }
    }

    #[native]
    #[inline(always)]
    fn pointer(self) -> *mut FrameHeader {
        self.header as *mut FrameHeader
    }

    #[intrinsic("frame_size")]
    #[inline(always)]
    pub fn size(self) -> usize {
        // SAFETY: the frame outlives its handle.
        unsafe { (*self.pointer()).size }
    }

    /// The function that the frame belongs to. It is a constant in compiled code.
    #[intrinsic("frame_target")]
    #[inline(always)]
    pub fn target<'m>(self, _mutator: &'m Mutator<L>) -> Gc<'m, TargetOf<'m, L>> {
        // SAFETY: the frame outlives its handle, and keeps its target alive.
        unsafe { Gc::from_address((*self.pointer()).target()) }
    }

    #[inline(always)]
    pub fn get<'m>(self, mutator: &'m Mutator<L>, slot: Slot) -> L::Value<'m> {
        assert!(slot.index() < self.size(), "the frame has no such slot");
        // SAFETY: just checked.
        unsafe { self.get_unchecked(mutator, slot) }
    }

    #[inline(always)]
    pub fn set(self, slot: Slot, value: L::Value<'_>) {
        assert!(slot.index() < self.size(), "the frame has no such slot");
        // SAFETY: just checked.
        unsafe { self.set_unchecked(slot, value) }
    }

    /// # Safety
    /// The frame has this slot.
    #[intrinsic("frame_get")]
    #[inline(always)]
    pub unsafe fn get_unchecked<'m>(self, _mutator: &'m Mutator<L>, slot: Slot) -> L::Value<'m> {
        // SAFETY: the slot exists and holds one of the language's values.
        unsafe { read_slot(FrameHeader::slots(self.pointer()).byte_add(slot.offset as usize)) }
    }

    /// # Safety
    /// The frame has this slot.
    #[intrinsic("frame_set")]
    #[inline(always)]
    pub unsafe fn set_unchecked(self, slot: Slot, value: L::Value<'_>) {
        // SAFETY: the slot exists.
        unsafe {
            write_slot(FrameHeader::slots(self.pointer()).byte_add(slot.offset as usize), value)
        }
    }

    /// Records where the function is, for stack traces and [`Language::live_slots`].
    #[intrinsic("frame_set_position")]
    #[inline(always)]
    pub fn set_position(self, position: usize) {
        // SAFETY: the frame outlives its handle.
        unsafe { (*self.pointer()).position = position }
    }

    /// A `#[dispatch]` loop calls this first in each iteration. It sets the position, and has the partial evaluator
    /// merge the paths that reach the same one, which must be a constant.
    #[intrinsic("begin_instruction")]
    #[inline(always)]
    pub fn begin_instruction(self, position: usize) {
        self.set_position(position);
    }

    /// Lets compiled code drop the slots that are dead at `position`, such as arguments that a call has taken.
    #[intrinsic("frame_forget_dead")]
    #[inline(always)]
    pub fn forget_dead(self, _position: usize) {}
}
