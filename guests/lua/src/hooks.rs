//! Where the interpreter reports to `debug.sethook`'s hooks.
//!
//! While the realm `is_hooked`, nothing is compiled, and Lua functions run a second copy of their steps that comes here
//! before each instruction. All three calls must leave the transfer buffer as they find it.

use gradal_framework::{Outcome, boundary};

use crate::Vm;

/// The innermost frame has just received its arguments.
#[boundary]
pub fn on_call(_vm: &mut Vm) -> Outcome {
    Ok(())
}

/// The innermost frame is about to return what is in the transfer buffer.
#[boundary]
pub fn on_return(_vm: &mut Vm) -> Outcome {
    Ok(())
}

/// The innermost frame is about to run the instruction at its position.
#[boundary]
pub fn on_instruction(_vm: &mut Vm) -> Outcome {
    Ok(())
}
