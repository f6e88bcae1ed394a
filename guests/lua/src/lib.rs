//! Lua 5.4 on Gradal: an interpreter written on the framework, from which the engine derives a compiler.

pub mod bytecode;
pub mod compiler;
pub mod coroutine;
pub mod error;
pub mod function;
mod hooks;
mod interpreter;
pub mod library;
pub mod meta;
pub mod native;
pub mod number;
pub mod realm;
mod state;
pub mod string;
pub mod table;
pub mod text;
pub mod value;

pub use interpreter::{Code, Lua};
pub use state::State;
pub use value::Value;

/// A thread's access to a Lua isolate.
pub type Vm = gradal_framework::Mutator<Lua>;
