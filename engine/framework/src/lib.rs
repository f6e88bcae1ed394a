//! Write an interpreter in Rust and get an optimizing JIT for it.
//!
//! Implement [`Language`], mark the interpreter [`#[capture]`](capture), and run it in an [`Isolate`].
//! `docs/framework.md` is the manual, and `docs/capture.md` states the subset of Rust that can be captured.

pub use gradal_capture::{Data, Layout, boundary, capture, dispatch, tagged, twin};
pub use gradal_heap::{
    Allocator, AnyGc, AnyRoot, Array, ByteWriter, Cache, Clearing, CollectionKind, ExternalBytes,
    Field, Gc, Heap, Liveness, OutOfMemory, Overhead, Rebind, Root, SharedField, Storable, Tagged,
    Tail, Trace, Tracer, WeakHolder, Zeroable,
};
pub use gradal_runtime::*;
