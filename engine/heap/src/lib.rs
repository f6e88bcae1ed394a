//! Gradal's generational heap: a copying nursery, a non-moving old space and a large-object space per isolate.
//!
//! Allocation borrows the [`Allocator`] and never collects; collection needs it exclusively. A [`Gc`] keeps that
//! borrow alive, so holding one across a collection is a compile error:
//!
//! ```compile_fail,E0502
//! # use gradal_heap::*;
//! fn stale(allocator: &mut Allocator) -> u64 {
//!     let number = allocator.allocate(1u64);
//!     allocator.collect(CollectionKind::Minor, &mut ());
//!     *number
//! }
//! ```

extern crate self as gradal_framework;

mod allocator;
mod cache;
mod captured;
mod collect;
mod field;
mod gc;
mod header;
mod heap;
mod large;
mod memory;
mod old;
mod pacing;
mod root;
mod tail;
mod threads;
mod trace;
mod tracer;

pub use allocator::{
    Allocator, ExternalBytes, OutOfMemory, Overhead, allocate_slow, remember_slot_slow,
};
pub use cache::Cache;
pub use captured::TAIL_LENGTH_CLASS;
pub use collect::{Collection, CollectionKind, Roots};
pub use field::{Field, RawSlot, Reference, SharedField, Storable, Tagged};
pub use gc::{AnyGc, Gc};
pub use header::{
    HEADER_SIZE, IDENTITY_OFFSET, LockState, header_of, size_of_object, tail_header_of,
};
pub use heap::{Config, Heap, Statistics};
pub use root::{AnyRoot, Root};
pub use tail::{Array, ByteWriter, Tail, Zeroable};
pub use trace::{Rebind, Trace};
pub use tracer::{Clearing, Liveness, Tracer, WeakHolder};

/// What generated code names, as `::gradal_framework::__private`.
#[doc(hidden)]
pub mod __private {
    pub use gradal_capture::__private::*;

    pub use crate::{Rebind, Tagged, Trace, Tracer};
}
