//! Address space from the operating system.

use std::ops::Range;

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Fills dead memory in collect-constantly mode. As a tag it is odd, and as an address it faults.
const POISON: u8 = 0xdb;

/// Zeroed memory that costs nothing until it is touched.
pub(crate) struct Mapping {
    start: usize,
    size: usize,
}

impl Mapping {
    pub fn new(size: usize) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        (start != libc::MAP_FAILED).then(|| Self { start: start as usize, size })
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    /// Trades footprint for fewer page faults and TLB misses. Only a hint.
    pub fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        // SAFETY: the advice changes no contents.
        unsafe {
            libc::madvise(self.start as *mut _, self.size, libc::MADV_HUGEPAGE);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this range.
        unsafe { libc::munmap(self.start as *mut _, self.size) };
    }
}

/// Gives the pages of `range` back to the system, keeping the addresses.
///
/// # Safety
/// The range is page-aligned, lies in a mapping, and holds nothing of value.
pub(crate) unsafe fn release(range: Range<usize>) {
    // SAFETY: guaranteed by the caller.
    unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
}

/// # Safety
/// The range is writable and holds nothing of value.
pub(crate) unsafe fn poison(range: Range<usize>) {
    // SAFETY: guaranteed by the caller.
    unsafe { (range.start as *mut u8).write_bytes(POISON, range.len()) };
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8)
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Ends the process where an allocation cannot be refused.
#[cold]
pub(crate) fn exhausted(size: usize) -> ! {
    eprintln!("gradal: out of memory: the system refused {size} bytes");
    std::process::abort()
}
