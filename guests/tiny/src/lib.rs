//! Tiny: a small dynamic language, written as a tree interpreter in safe Rust. Gradal derives its compiler.
//!
//! ```
//! let program = "
//!     (define (sum n total) (if (= n 0) total (sum (- n 1) (+ total n))))
//!     (pair (sum 100000 0) 0.5)";
//! let mut isolate = gradal_tiny::new_isolate(Default::default()).unwrap();
//! assert_eq!(isolate.run(|mutator| gradal_tiny::run(mutator, program)).unwrap(), "(5000050000 . 0.5)");
//! ```
//!
//! | form | meaning |
//! |---|---|
//! | `1`, `2.5`, `true`, `false`, `nil` | Integers have 64 bits and wrap. Only `false` and `nil` count as false. |
//! | `(+ a b)`, and `-`, `*`, `/`, `%`, `<`, `=` | On two integers, or else in floats. `=` takes any values. |
//! | `(pair a b)`, `(first p)`, `(rest p)`, `(set-first p a)` | Pairs. |
//! | `(let x a)`, `(set x a)` | Declares a local for the rest of its sequence, and assigns to one. |
//! | `(do a..)`, `(if c a b)`, `(while c a..)` | Control. A sequence gives its last value, and a loop `nil`. |
//! | `(define (f x..) a..)` | Defines or redefines a global function, which sees no outer locals. |
//! | `(f a..)` | A call; missing arguments are `nil`. In tail position it takes no stack. |
//! | `(fiber f)`, `(resume x a)`, `(yield a)` | A fiber calls `f` when first resumed. Values pass both ways. |
//! | `(trace)` | The line that each waiting function is at, innermost first. |
//! | `(peek level slot)`, `(poke level slot a)` | A waiting function's slots, which start with its parameters. |
//! | `(collect)` | Collects all garbage. |
//!
//! A comment runs from `;` to the end of the line. Start reading at `evaluate.rs`.
#![forbid(unsafe_code)]

mod arithmetic;
mod builtins;
mod error;
mod evaluate;
mod globals;
mod parser;
mod reader;
mod tree;
mod value;

use std::io;

use gradal_framework::{Callee, Isolate, Mutator, Options};

pub use error::Error;
pub use evaluate::Tiny;

pub fn new_isolate(options: Options) -> io::Result<Isolate<Tiny>> {
    Isolate::new(options, |_| globals::Globals::default())
}

/// Runs a program and gives its last value as text. The functions that it defines stay for later programs.
pub fn run(mutator: &mut Mutator<Tiny>, source: &str) -> Result<String, Error> {
    let program = parser::parse(mutator, &reader::read(source)?)?;
    mutator.transfer_none();
    mutator.prepare_call(Callee::unprofiled(program));
    mutator.call().map_err(error::catch)?;
    Ok(mutator.transfer_get(0).to_string())
}
