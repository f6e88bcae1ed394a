//! Objects too big for a size class, each in a block of its own from the C allocator.
//!
//! A block is a mark word followed by the object. Blocks are aligned to 16 bytes, as are the cells of size classes,
//! so bit 3 of an old object's address tells the two kinds apart without touching memory.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::header::Object;
use crate::memory;

const MARK_SIZE: usize = 8;

#[inline(always)]
pub(crate) fn is_large(object: Object) -> bool {
    object.0 & MARK_SIZE != 0
}

#[inline(always)]
pub(crate) fn mark_word(object: Object) -> *mut u64 {
    (object.0 - MARK_SIZE) as *mut u64
}

#[derive(Default)]
pub(crate) struct LargeSpace {
    /// Sizes by address.
    settled: BTreeMap<usize, usize>,
    /// Allocated since the last minor collection.
    fresh: Vec<(usize, usize)>,
    pub bytes: usize,
}

impl LargeSpace {
    pub fn allocate(&mut self, size: usize, zeroed: bool) -> Option<Object> {
        let total = size.checked_add(MARK_SIZE)?;
        // SAFETY: plain allocation.
        let block = unsafe { if zeroed { libc::calloc(1, total) } else { libc::malloc(total) } };
        if block.is_null() {
            return None;
        }
        let object = Object(block as usize + MARK_SIZE);
        assert!(is_large(object), "the C allocator must align to 16 bytes");
        // SAFETY: the block starts with the mark word.
        unsafe { mark_word(object).write(0) };
        self.fresh.push((object.0, size));
        self.bytes += size;
        Some(object)
    }

    pub fn settle(&mut self) {
        self.settled.extend(self.fresh.drain(..));
    }

    /// The extent of the settled object that contains `address`.
    pub fn find(&self, address: usize) -> Option<Range<usize>> {
        let (&start, &size) = self.settled.range(..=address).next_back()?;
        Some(start..start + size).filter(|extent| extent.contains(&address))
    }

    pub fn marked_bytes(&self) -> usize {
        // SAFETY: the blocks are ours.
        let is_marked = |start: usize| unsafe { mark_word(Object(start)).read() } != 0;
        self.settled.iter().filter(|&(&start, _)| is_marked(start)).map(|(_, &size)| size).sum()
    }

    /// Frees the unmarked objects and unmarks the others.
    pub fn sweep(&mut self, poison: bool) {
        self.settle();
        self.settled.retain(|&start, &mut size| {
            let mark = mark_word(Object(start));
            // SAFETY: the block is ours, and nothing refers to an unmarked object.
            unsafe {
                let live = mark.replace(0) != 0;
                if !live {
                    if poison {
                        memory::poison(start..start + size);
                    }
                    libc::free(mark.cast());
                    self.bytes -= size;
                }
                live
            }
        });
    }
}

impl Drop for LargeSpace {
    fn drop(&mut self) {
        self.sweep(false);
    }
}
