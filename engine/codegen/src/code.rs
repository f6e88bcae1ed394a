//! An installed function.

use std::ops::Deref;
use std::sync::Arc;

use crate::cache::{self, Allocation};
use crate::tables::Tables;
use crate::{Exit, Safepoint};

/// Owns a function's machine code and side tables. Dropping it frees both, so no thread may then be running the
/// code or have a frame of it.
pub struct Code {
    // Declared first, so that the cache forgets `info` before it is freed.
    _allocation: Allocation,
    // An `Arc` and not a `Box`, because the cache keeps a pointer to it while this value moves.
    info: Arc<CodeInfo>,
}

impl Code {
    pub(crate) fn new(allocation: Allocation, info: CodeInfo) -> Self {
        let info = Arc::new(info);
        allocation.set_owner(Arc::as_ptr(&info));
        Self { _allocation: allocation, info }
    }
}

impl Deref for Code {
    type Target = CodeInfo;

    fn deref(&self) -> &CodeInfo {
        &self.info
    }
}

/// All that is known about an installed function.
pub struct CodeInfo {
    pub(crate) entry: usize,
    pub(crate) size: usize,
    pub(crate) frame_size: usize,
    pub(crate) cookie: u64,
    pub(crate) tables: Tables,
    /// The offsets of each invoke's return address and exception edge, sorted.
    pub(crate) handlers: Vec<(u32, u32)>,
    pub(crate) references: Vec<u64>,
    pub(crate) listing: Option<String>,
}

impl CodeInfo {
    /// The function that contains `address`, if any does. Takes constant time and no lock.
    ///
    /// # Safety
    /// That function's [`Code`] must outlive `'a`, as it does while the address is a return address on a stack.
    #[inline]
    pub unsafe fn at<'a>(address: usize) -> Option<&'a CodeInfo> {
        // SAFETY: the cache holds null or the description of a live function, which the caller keeps alive.
        unsafe { cache::owner(address).as_ref() }
    }

    /// The address to call, as an `extern "C"` function with the IR function's signature.
    pub fn entry(&self) -> usize {
        self.entry
    }

    /// The machine code, with its constants and veneers.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `self` is borrowed from a `Code`, whose bytes are readable and do not change until it is dropped.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.entry), self.size)
        }
    }

    /// The bytes that a frame takes below its frame pointer.
    pub fn frame_size(&self) -> usize {
        self.frame_size
    }

    /// The word that was given to [`Compiler::compile`](crate::Compiler::compile).
    pub fn cookie(&self) -> u64 {
        self.cookie
    }

    /// The safepoint whose call returns to `return_address`.
    pub fn safepoint(&self, return_address: usize) -> Option<Safepoint<'_>> {
        self.tables.safepoint(self.offset_of(return_address)?)
    }

    /// The exit whose index the deoptimization handler received.
    pub fn exit(&self, index: usize) -> Exit<'_> {
        self.tables.exit(index)
    }

    pub fn exit_count(&self) -> usize {
        self.tables.exits.len()
    }

    /// The memory that the side tables take.
    pub fn table_bytes(&self) -> usize {
        self.tables.bytes()
    }

    /// The objects whose addresses are in the code or its tables, each once.
    pub fn references(&self) -> &[u64] {
        &self.references
    }

    /// The machine instructions as text, if [`Options::listing`](crate::Options::listing) was set.
    pub fn listing(&self) -> Option<&str> {
        self.listing.as_deref()
    }

    /// The address of the exception edge of the invoke that returns to `return_address`.
    pub(crate) fn handler(&self, return_address: usize) -> Option<usize> {
        let index = self
            .handlers
            .binary_search_by_key(&self.offset_of(return_address)?, |entry| entry.0)
            .ok()?;
        Some(self.entry + self.handlers[index].1 as usize)
    }

    fn offset_of(&self, address: usize) -> Option<u32> {
        address.checked_sub(self.entry)?.try_into().ok()
    }
}
