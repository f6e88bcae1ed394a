//! The partial evaluator: an interpreter's generic IR and one guest function in, that function's SSA IR out.
//!
//! It *runs* the interpreter on the constants that it is given. Whatever depends only on constants is done now and
//! leaves no trace; the rest is emitted. Guest frames and the values that calls pass live in the evaluator's own
//! state, so they cost nothing until a guard fails and a [`Descriptor`] says how to rebuild them.
//!
//! The heap must stand still meanwhile, so evaluation happens on a mutator thread, between two safepoints.

mod calls;
mod descriptor;
mod emit;
mod frames;
mod host;
mod intrinsics;
mod known;
mod loops;
mod memory;
mod merge;
mod native;
mod path;
mod root;
mod snapshot;
mod transfer;
mod walk;

use std::fmt;

use gradal_capture::generic::Location;
use gradal_ir::{Function, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub use descriptor::{ActivationState, Descriptor, HostState, Recipe};
pub use frames::is_live;
pub use host::{Host, Layout, Settings, TargetInfo};
pub use root::{LoopEntry, evaluate_function, evaluate_loop};

use calls::Activation;
use known::{Known, Payload};

/// The words that compiled code and the interpreter's entry return.
pub mod status {
    pub const RETURN: u64 = 0;
    pub const THROW: u64 = 1;
    /// Never crosses a machine-level call: there the callee jumps instead.
    pub const TAIL_CALL: u64 = 2;
}

/// Why compiled code left for the interpreter; the `reason` of guards.
pub mod reason {
    /// The program did something that its profiles had not seen, so the code is out of date.
    pub const SPECULATION: u32 = 0;
    /// The code was invalidated while it waited for a call.
    pub const INVALIDATED: u32 = 1;
    /// `DeoptALot` asked for it.
    pub const STRESS: u32 = 2;
}

/// A compilation unit, ready for the optimizer.
pub struct Unit {
    pub function: Function,
    /// Indexed by a frame state's descriptor.
    pub descriptors: Vec<Descriptor>,
    /// The heap objects that the code is specialized to. It is invalid once any of them dies.
    pub objects: Vec<usize>,
    /// How many guest instructions it covers, those of inlined callees included.
    pub guest_instructions: usize,
}

/// Why a compilation was abandoned.
#[derive(Clone, Debug)]
pub struct Bailout {
    pub message: String,
    /// The line of the interpreter that was being evaluated.
    pub location: Option<Location>,
    /// Whether the cause is a limit of size, rather than a fault in the interpreter.
    pub too_large: bool,
}

impl fmt::Display for Bailout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location {
            Some(location) => write!(formatter, "{location}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

type Result<T> = std::result::Result<T, Box<Bailout>>;

struct Evaluator<'a> {
    host: &'a dyn Host,
    settings: &'a Settings,
    graph: Function,
    descriptors: Vec<Descriptor>,
    objects: FxHashSet<usize>,
    /// The interpreter's own call stack, and the registers of all its frames.
    hosts: Vec<walk::HostFrame>,
    registers: Vec<Known>,
    /// The results of the call that has just returned, and room for the arguments of the next.
    results: Vec<Known>,
    arguments: Vec<Known>,
    /// The guest function being evaluated, and the targets of those that it is inlined into.
    activation: Activation,
    callers: Vec<usize>,
    /// What each tag carries, as far as boxing and unboxing have shown.
    payloads: [Payload; 256],
    /// The initial contents of the objects allocated so far, in order of their values.
    allocations: Vec<(Value, Vec<InitialField>)>,
    loop_plans: FxHashMap<loops::LoopName, loops::Plan>,
    /// While a first iteration is being evaluated, the size of the graph at which that is given up.
    peeling_limit: Option<usize>,
    progress: Progress,
    /// The way that the next branch mostly goes, if it tests this value.
    expectation: Option<(Value, bool)>,
    /// Counts rollbacks, each of which may have removed frame states that snapshots remember.
    generation: u32,
    /// Counts forks and iterations, and is not rolled back, so that evaluation ends.
    steps: usize,
    /// Source positions by the address of the file's name, its line and the guest's line, which hash quickly.
    positions: FxHashMap<(usize, u32, u32), gradal_ir::Position>,
    /// The latest target and guest position that were asked about, and their line.
    guest_line: (usize, u64, u32),
}

/// Counters that a rollback restores.
#[derive(Clone, Copy, Default)]
struct Progress {
    guest_instructions: usize,
    /// The size of the peeled iterations, which does not count against the inlining budget.
    peeled_size: usize,
}

impl Evaluator<'_> {
    fn bailout<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Box::new(Bailout {
            message: message.into(),
            location: self.location(),
            too_large: false,
        }))
    }

    fn too_large<T>(&self, what: &str) -> Result<T> {
        let message = format!("the compilation is too large: {what}");
        Err(Box::new(Bailout { message, location: self.location(), too_large: true }))
    }

    fn location(&self) -> Option<Location> {
        self.hosts.last().map(|frame| frame.function.location_of(frame.point))
    }
}

/// A field's offset and type, and the value that its object was allocated with.
type InitialField = (i32, Type, Known);
