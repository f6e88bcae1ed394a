//! Records Rust functions as generic IR. `docs/capture.md` states the subset that can be recorded.
//!
//! The macros add to each function a *twin* (see `twin`), from which `record` makes a [`generic::Function`] the first
//! time that [`Callee::function`] is asked for it.

extern crate self as gradal_framework;

mod callee;
mod data;
pub mod generic;
pub mod interpreter;
mod layout;
mod library;
mod liveness;
mod record;
#[cfg(doctest)]
mod refused;
mod twin;

pub use callee::{Callee, CaptureError, Kind, Recording, Resolver, Scalar, Shim};
pub use data::{Data, Description, Equality, Scalars, alias_class, description_of, element_class};
pub use gradal_ir::AliasClass;
pub use gradal_macros::{Data, Layout, boundary, capture, dispatch, intrinsic, tagged, twin};
pub use layout::{Layout, Opaque, Pointer, Step};

/// What generated code names, as `::gradal_framework::__private`.
#[doc(hidden)]
pub mod __private {
    pub use crate::Callee;
    pub use crate::data::{
        Code, Data, Description, Diverges, Equality, List, Scalars, check_payload, read_variant,
        variants_are_distinct, write_variant,
    };
    pub use crate::generic::Location;
    pub use crate::layout::{ByData, Declared, Layout, VariantNames};
    pub use crate::library::prelude;
    pub use crate::twin::*;
}
