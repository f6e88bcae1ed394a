//! The process-wide code cache.
//!
//! One range of addresses, reserved at the first compilation, holds all code. Its pages are mapped twice, once
//! executable and once writable, so installing a function changes no protection under running neighbours.
//! A table with an entry for each granule finds the function at an address without a lock.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{CodeInfo, CompileError, cpu};

const CAPACITY: usize = 256 << 20;
/// Functions start at, and take, multiples of this many bytes.
const GRANULE: usize = 64;
/// Memory goes back to the system in aligned pieces of this size, which is a multiple of the page size.
const RELEASE_UNIT: usize = 64 << 10;

static CACHE: OnceLock<io::Result<Cache>> = OnceLock::new();

struct Cache {
    executable: usize,
    writable: usize,
    owners: &'static [AtomicPtr<CodeInfo>],
    free: Mutex<FreeSpace>,
}

/// The machine code in the cache, in bytes, rounded up for each function.
pub fn code_bytes_in_use() -> usize {
    existing().map_or(0, |cache| cache.free().used)
}

fn existing() -> Option<&'static Cache> {
    CACHE.get()?.as_ref().ok()
}

/// The description of the function that covers `address`, or null.
#[inline]
pub(crate) fn owner(address: usize) -> *const CodeInfo {
    let entry = existing()
        .and_then(|cache| cache.owners.get(address.wrapping_sub(cache.executable) / GRANULE));
    entry.map_or(ptr::null(), |owner| owner.load(Ordering::Acquire))
}

fn mapped(address: *mut libc::c_void) -> io::Result<usize> {
    if address == libc::MAP_FAILED {
        Err(io::Error::last_os_error())
    } else {
        Ok(address.expose_provenance())
    }
}

/// Maps memory that is never unmapped.
fn map(length: usize, protection: i32, sharing: i32) -> io::Result<usize> {
    let flags = sharing | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the kernel chooses the address, so no existing mapping changes.
    mapped(unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) })
}

impl Cache {
    fn new() -> io::Result<Self> {
        // Anonymous memory and not a file, because `perf` consults its map only for the former.
        let executable = map(CAPACITY, libc::PROT_READ | libc::PROT_EXEC, libc::MAP_SHARED)?;
        // SAFETY: with an old length of zero, this maps the same pages at a new address and leaves the old alone.
        let second = unsafe {
            libc::mremap(
                ptr::with_exposed_provenance_mut(executable),
                0,
                CAPACITY,
                libc::MREMAP_MAYMOVE,
            )
        };
        let writable = mapped(second)?;
        // SAFETY: nothing uses the second mapping yet.
        if unsafe { libc::mprotect(second, CAPACITY, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let granules = CAPACITY / GRANULE;
        let table = map(
            granules * size_of::<usize>(),
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE,
        )?;
        // SAFETY: the mapping has this length, lasts forever, and its zero bytes are null pointers.
        let owners =
            unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(table), granules) };
        Ok(Self { executable, writable, owners, free: Mutex::new(FreeSpace::new(CAPACITY)) })
    }

    fn free(&self) -> MutexGuard<'_, FreeSpace> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn writable(&self, offset: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.writable + offset)
    }
}

/// A function's place in the cache, which it gives back when dropped.
pub(crate) struct Allocation {
    cache: &'static Cache,
    range: Range<usize>,
}

impl Allocation {
    pub fn new(code: &[u8]) -> Result<Self, CompileError> {
        let cache = CACHE
            .get_or_init(Cache::new)
            .as_ref()
            .map_err(|error| CompileError::NoMemory(error.to_string()))?;
        // The extra byte keeps the return address of a final call inside the function.
        let range = cache
            .free()
            .take((code.len() + 1).next_multiple_of(GRANULE))
            .ok_or(CompileError::CacheFull)?;
        // SAFETY: the range is inside the mapping, is at least as long as the code, and belongs to no one else.
        unsafe { cache.writable(range.start).copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        Ok(Self { cache, range })
    }

    pub fn address(&self) -> usize {
        self.cache.executable + self.range.start
    }

    /// Sets what [`owner`] gives for these addresses, until the allocation is dropped.
    pub fn set_owner(&self, owner: *const CodeInfo) {
        for entry in &self.cache.owners[self.range.start / GRANULE..self.range.end / GRANULE] {
            entry.store(owner.cast_mut(), Ordering::Release);
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.set_owner(ptr::null());
        let Range { start, end } = self.range;
        // SAFETY: the range is still ours.
        unsafe { self.cache.writable(start).write_bytes(cpu::TRAP_BYTE, end - start) };
        let mut free = self.cache.free();
        let gap = free.give_back(start..end);
        let first = gap.start.next_multiple_of(RELEASE_UNIT).max(start - start % RELEASE_UNIT);
        let last = (gap.end - gap.end % RELEASE_UNIT).min(end.next_multiple_of(RELEASE_UNIT));
        if first < last {
            // SAFETY: these pages are free, and the lock keeps them so. If the call fails they merely stay.
            unsafe {
                libc::madvise(self.cache.writable(first).cast(), last - first, libc::MADV_REMOVE)
            };
        }
    }
}

/// The gaps between functions. Neighbouring gaps merge, and a request takes the smallest gap that fits.
struct FreeSpace {
    ends_by_start: BTreeMap<usize, usize>,
    lengths_and_starts: BTreeSet<(usize, usize)>,
    used: usize,
}

impl FreeSpace {
    fn new(capacity: usize) -> Self {
        Self {
            ends_by_start: [(0, capacity)].into(),
            lengths_and_starts: [(capacity, 0)].into(),
            used: 0,
        }
    }

    fn insert(&mut self, gap: Range<usize>) {
        self.ends_by_start.insert(gap.start, gap.end);
        self.lengths_and_starts.insert((gap.len(), gap.start));
    }

    /// Removes the gap that starts at `start`, and gives its end.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.ends_by_start.remove(&start)?;
        self.lengths_and_starts.remove(&(end - start, start));
        Some(end)
    }

    fn take(&mut self, length: usize) -> Option<Range<usize>> {
        let &(_, start) = self.lengths_and_starts.range((length, 0)..).next()?;
        let end = self.remove(start)?;
        if start + length < end {
            self.insert(start + length..end);
        }
        self.used += length;
        Some(start..start + length)
    }

    /// Gives the whole gap that the range is now part of.
    fn give_back(&mut self, mut range: Range<usize>) -> Range<usize> {
        self.used -= range.len();
        range.end = self.remove(range.end).unwrap_or(range.end);
        if let Some((&start, &end)) = self.ends_by_start.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start);
            range.start = start;
        }
        self.insert(range.clone());
        range
    }
}

#[cfg(test)]
mod tests {
    use super::FreeSpace;

    #[test]
    fn gaps_merge_and_the_smallest_is_reused() {
        let mut space = FreeSpace::new(100);
        let [first, second, third, fourth] =
            [30, 10, 20, 10].map(|length| space.take(length).unwrap());
        assert_eq!(space.take(31), None);
        space.give_back(first);
        space.give_back(third);
        assert_eq!(space.take(15), Some(40..55));
        assert_eq!(space.give_back(second), 0..40);
        assert_eq!(space.give_back(fourth), 55..100);
        assert_eq!(space.give_back(40..55), 0..100);
        assert_eq!(space.used, 0);
    }
}
