//! The text form, described in `docs/ir.md`. A function prints with `Display`, and what it prints parses.

mod lexer;
mod parse;
mod print;

use std::fmt;

use rustc_hash::FxHashMap;

pub use parse::{parse, parse_all};

use crate::{Block, State, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

/// The names that a parsed function's entities had in the text. They print under those names again.
#[derive(Clone, Default)]
pub(crate) struct Names {
    values: FxHashMap<Value, String>,
    blocks: FxHashMap<Block, String>,
    states: FxHashMap<State, String>,
    /// Added to the index of an unnamed entity, so that it cannot print like a named one.
    first_free_number: usize,
}
