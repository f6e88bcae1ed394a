//! All that is particular to one kind of processor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Gradal's code generator supports only Linux on x86-64");

mod x86_64;

pub use x86_64::*;

/// The routines through which compiled code calls Rust. They take no arguments in registers, so a call to one
/// constrains the register allocator as little as possible. Instead they use the words at the bottom of the caller's
/// frame: [`CONTEXT_WORD`], [`SCRATCH_WORD`] and a shim's buffer from [`FIRST_SHIM_WORD`] on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stub {
    /// Calls `fn(context, scratch) -> scratch` and preserves every register.
    Handler,
    /// The same, under an exit record.
    SafepointHandler,
    /// Calls a shim and preserves every register.
    ColdShim,
    /// The same, under an exit record.
    ColdSafepointShim,
    /// Calls a shim under an exit record, and preserves what a C function does.
    SafepointShim,
}

pub(crate) const CONTEXT_WORD: u32 = 0;
pub(crate) const SCRATCH_WORD: u32 = 1;
pub(crate) const FIRST_SHIM_WORD: u32 = 2;

/// A few bytes after a function's code that enter `stub` with the function that it is to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Veneer {
    pub stub: Stub,
    /// `None` if the address is in the scratch word.
    pub callee: Option<u64>,
}
