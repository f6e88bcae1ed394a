//! What compiled code expects of the runtime.

/// The start of every context. The runtime's own fields follow.
#[repr(C)]
#[derive(Debug)]
pub struct ContextPrefix {
    /// Allocation takes the bytes from `top` on, up to `limit`.
    pub top: usize,
    pub limit: usize,
    /// The young generation, for the write barrier.
    pub young_start: usize,
    pub young_size: usize,
    /// The lowest stack pointer that an entry poll lets pass. `usize::MAX` asks every poll to stop.
    pub stack_limit: usize,
    /// The newest record of a thread's chain of activations.
    pub top_activation: *mut ExitRecord,
}

/// Marks where control left compiled code for Rust. It lies on the native stack for the length of that call.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ExitRecord {
    pub previous: *mut ExitRecord,
    /// [`ExitRecord::KIND`]. The runtime may link records of other kinds into the chain.
    pub kind: u64,
    /// The caller's frame and where it resumes. If the caller is not compiled code, neither means anything.
    pub frame_pointer: usize,
    pub return_address: usize,
}

impl ExitRecord {
    pub const KIND: u64 = 0;
}

/// The addresses of the runtime's `extern "C"` handlers. None may unwind.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeLayout {
    /// `fn(context, size: usize) -> address`, when the bytes between `top` and `limit` are too few.
    /// It must not collect. Compiled code writes the header and zeroes what it must.
    pub allocate: usize,
    /// `fn(context, slot: usize)`, after a young reference was stored outside the young generation. `slot` is the
    /// address of a `Ref`, or of a `Tagged` with bit 0 set.
    pub remember: usize,
    /// `fn(context) -> bool`, a safepoint. True makes the code leave through the poll's exit.
    pub poll: usize,
    /// `fn(context, cookie: u64, exit: usize, frame_pointer: usize) -> u64` reads a frame that takes an exit.
    /// It must not collect, and no exit record is linked for it.
    pub deoptimize: usize,
    /// `fn(context, u64) -> u64` is tail-called with the result of `deoptimize`, and returns in the code's stead.
    pub resume: usize,
}

/// The reason of the exit that a poll takes.
pub const POLL_REASON: u32 = u32::MAX;

/// How guest functions are called, compiled or not: `(context, target) -> status`.
pub type Entry = unsafe extern "C" fn(context: *mut ContextPrefix, target: usize) -> u64;

/// What an [`EntryHandler`] wants done once its frame is gone.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Continuation {
    /// Returned to the caller if `next_target` is zero.
    pub status: u64,
    /// Otherwise control passes, with this word unchanged, to the [`Entry`] stored at `(next_target & !1) + 8`.
    pub next_target: usize,
}

/// The Rust function behind an [`interpreter_entry`](crate::interpreter_entry).
pub trait EntryHandler {
    /// # Safety
    /// The arguments are those of the entry's caller, and the implementation says what it needs of them.
    unsafe extern "C" fn enter(context: *mut ContextPrefix, target: usize) -> Continuation;
}
