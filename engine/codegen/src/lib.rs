//! Gradal's back end: turns IR into machine code with Cranelift, and keeps that code in a process-wide cache.
//!
//! - [`Compiler`] compiles a function to a [`Code`].
//! - [`RuntimeLayout`], [`ContextPrefix`] and [`ExitRecord`] are the contract between that code and the runtime.
//! - [`CompiledFrames`] walks waiting frames, and the side tables ([`Safepoint`], [`Exit`]) say what is in them.
//! - [`interpreter_entry`] and the fiber primitives are the assembly that the runtime needs.
//!
//! The second half of `docs/ir.md` describes the frame and the calling conventions.

mod cache;
mod code;
mod compiler;
mod cpu;
mod lower;
mod plan;
mod runtime;
mod tables;
mod walk;

pub use cache::code_bytes_in_use;
pub use code::{Code, CodeInfo};
pub use compiler::{CompileError, Compiler, MAX_FRAME_BYTES, MAX_INSTRUCTIONS, Options};
pub use cpu::{call_on_stack, interpreter_entry, prepare_stack, stack_pointer, switch_stack};
pub use runtime::{
    ContextPrefix, Continuation, Entry, EntryHandler, ExitRecord, POLL_REASON, RuntimeLayout,
};
pub use tables::{Datum, Exit, Frame, Location, Safepoint, Site, Source, VirtualLayout};
pub use walk::{CompiledFrame, CompiledFrames};
