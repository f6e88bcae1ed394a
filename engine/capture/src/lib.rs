//! Records Rust functions as generic IR.
