//! Records Rust functions as generic IR. `docs/capture.md` states the subset that can be recorded.

mod callee;
pub mod generic;
pub mod interpreter;
mod liveness;

pub use callee::{Callee, CaptureError, Kind, Recording, Resolver, Scalar, Shim};
pub use gradal_macros::{Data, Layout, boundary, capture, dispatch, intrinsic, tagged};
