//! Lua 5.4 on Gradal.

pub mod bytecode;
