//! Address space that takes memory only where it is touched.

use std::io;

pub struct Mapping {
    start: usize,
    size: usize,
}

impl Mapping {
    /// `size` bytes of zeros.
    pub fn new(size: usize) -> io::Result<Mapping> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a fresh anonymous mapping overlaps nothing.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: advice about our own pages. A huge page would commit 2 MB for the first byte touched.
        unsafe { libc::madvise(start, size, libc::MADV_NOHUGEPAGE) };
        Ok(Mapping { start: start.expose_provenance(), size })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn end(&self) -> usize {
        self.start + self.size
    }

    /// Makes the pages in `offset..offset + size` fault when touched.
    pub fn protect(&mut self, offset: usize, size: usize) {
        assert!(offset + size <= self.size);
        // SAFETY: the pages are ours, and being borrowed exclusively they have no users yet.
        unsafe { libc::mprotect((self.start + offset) as *mut _, size, libc::PROT_NONE) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever uses the pages keeps this alive.
        unsafe { libc::munmap(self.start as *mut _, self.size) };
    }
}
