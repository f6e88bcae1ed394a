//! The runtime: mutators and their stacks, call targets, tiers, assumptions and deoptimization. It knows no guest.

extern crate self as gradal_framework;

mod assumption;
mod budget;
mod call;
mod compile;
mod compiled;
mod deoptimization;
mod directives;
mod engine;
mod fiber;
mod frame;
mod inspect;
mod isolate;
mod language;
mod loops;
mod mapping;
mod mutator;
mod options;
mod profile;
mod rebuild;
mod safepoint;
mod scope;
mod stack;
mod statistics;
mod target;
mod tiers;
mod transfer;
mod walk;

pub use assumption::Assumption;
pub use call::{CallSite, Callee};
pub use directives::{
    compiles_generically, deoptimize, in_compiled_code, is_constant, rarely, tag_of,
};
pub use fiber::{Fiber, FiberError, FiberStatus};
pub use frame::{Frame, Slot};
pub use inspect::{CallStack, FrameView, Frames};
pub use isolate::{Interrupter, Isolate};
pub use language::{Exit, Language, Outcome, Thrown};
pub use loops::{Loop, LoopSite, Replacement};
pub use mutator::Mutator;
pub use options::{OptionError, OptionInfo, Options};
pub use profile::{BranchProfile, ConditionProfile, CountProfile, Final, Flags};
pub use scope::Scope;
pub use statistics::{Statistics, StatisticsHandle};
pub use target::{Target, TargetOf, TargetShape};
pub use transfer::MAXIMUM_TRANSFER;

/// What the macros' output refers to.
#[doc(hidden)]
pub use gradal_heap::__private;
