//! Lua 5.4 on Gradal.

pub mod bytecode;
pub mod compiler;
pub mod text;
