//! Facts about the control-flow graph. Each is a snapshot: compute it again after changing edges.

mod control_flow;
mod dominators;
mod loops;

pub use control_flow::{ControlFlow, Predecessor};
pub use dominators::Dominators;
pub use loops::{Loop, Loops};
