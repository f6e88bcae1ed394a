//! Compiled Lua functions as plain data, independent of the heap and of the interpreter.

mod instruction;
mod prototype;

pub use instruction::{BinaryOp, CompareOp, ConstantCompareOp, Count, Instruction, Side, UnaryOp};
pub use prototype::{Boxing, Bytes, Capture, Constant, Local, Prototype, Upvalue};

/// A slot of a function's frame.
pub type Register = u8;
/// An index into [`Prototype::instructions`].
pub type Pc = u32;
/// An index into [`Prototype::constants`].
pub type ConstantIndex = u32;
/// An index into [`Prototype::upvalues`].
pub type UpvalueIndex = u8;
