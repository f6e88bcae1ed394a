//! Write an interpreter in Rust and get an optimizing JIT for it.
