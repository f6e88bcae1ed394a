//! Runs generated code, mostly against the IR interpreter.

mod cache;
mod engines;
mod files;
mod generator;
mod operators;
mod programs;
mod stubs;
mod world;
