//! Compiled Lua functions as plain data, independent of the heap and of the interpreter.

mod analysis;
mod dump;
mod effects;
mod instruction;
mod names;
mod prototype;
mod verify;

pub use analysis::Loop;
pub use dump::{FORMAT_VERSION, SIGNATURE, dump, undump};
pub use effects::RegisterSet;
pub use instruction::{BinaryOp, CompareOp, ConstantCompareOp, Count, Instruction, Side, UnaryOp};
pub use names::{Name, NameKind, short_source};
pub use prototype::{Boxing, Bytes, Capture, Constant, Local, Prototype, Upvalue};

/// A slot of a function's frame.
pub type Register = u8;
/// An index into [`Prototype::instructions`].
pub type Pc = u32;
/// An index into [`Prototype::constants`].
pub type ConstantIndex = u32;
/// An index into [`Prototype::upvalues`].
pub type UpvalueIndex = u8;
