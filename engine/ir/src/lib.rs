//! Gradal's intermediate representation: SSA values in ordered blocks with parameters, guards and frame states.
//!
//! A [`Function`] owns flat arenas addressed by typed indices, and is indexed with them: `function[inst]` is an
//! [`Instruction`], `function[state]` a [`FrameState`], `function[list]` a slice. `docs/ir.md` gives the semantics.
//!
//! ```
//! use gradal_ir::{BinaryOp, Function, Type};
//!
//! let mut function = Function::new("double", &[Type::I64, Type::I64], &[Type::I64]);
//! let entry = function.entry();
//! let argument = function.parameters(entry)[1];
//! let mut builder = function.at(entry);
//! let sum = builder.binary(BinaryOp::Add, argument, argument);
//! builder.return_values(&[sum]);
//! ```

mod analysis;
mod builder;
mod effects;
mod entity;
mod evaluate;
mod function;
mod instruction;
mod interpret;
mod operators;
mod stamp;
mod state;
mod text;
mod types;
mod verify;

pub use analysis::{ControlFlow, Dominators, Loop, Loops, Predecessor};
pub use builder::Builder;
pub use effects::Effects;
pub use entity::{
    Block, CalleeId, EdgeId, Entity, EntityMap, Inst, List, Position, State, Value, VirtualId,
};
pub use function::{Checkpoint, Definition, Function, Results};
pub use instruction::{
    Access, Address, AliasClass, AtomicOp, Call, CallKind, Callee, Case, Convention, Edge,
    Instruction, Likelihood, Ordering, PollKind,
};
pub use interpret::{Activation, Bits, Host, Outcome, Waiting, tagged_bits};
pub use operators::{BinaryOp, CompareOp, ConvertOp, OverflowOp, UnaryOp};
pub use stamp::{IntegerStamp, Stamp, TagSet};
pub use state::{FrameState, SourcePosition, VirtualField, VirtualObject};
pub use text::{ParseError, parse, parse_all};
pub use types::{Type, tag_is_reference};
pub use verify::{VerifyError, verify};
