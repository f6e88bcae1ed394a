//! From Lua source to bytecode.
//!
//! The parser builds a tree in an arena, resolving names and folding constants on the way. The generator walks the
//! finished tree, when it is known which locals are captured or reassigned. Both take linear time, and recurse only
//! on nested syntax, whose depth is limited: chains such as `a.b.c` and `a + b + c` are flat lists.

mod ast;
mod fold;
mod generator;
mod lexer;
mod parser;
mod token;

use bumpalo::Bump;

use crate::bytecode::{Prototype, short_source};

/// Compiles a chunk of text. An error is the whole message, such as `file.lua:1: unexpected symbol near '}'`.
pub fn compile(source: &[u8], chunk_name: &[u8]) -> std::result::Result<Prototype, Vec<u8>> {
    let arena = Bump::new();
    let compiled = parser::parse(source, &arena)
        .and_then(|(main, symbols)| generator::generate(main, &symbols, chunk_name));
    compiled.map_err(|error| {
        [&short_source(chunk_name), format!(":{}: ", error.line).as_bytes(), &error.message]
            .concat()
    })
}

struct SyntaxError {
    line: u32,
    message: Vec<u8>,
}

type Result<T> = std::result::Result<T, Box<SyntaxError>>;

impl SyntaxError {
    #[cold]
    fn new(line: u32, message: impl Into<Vec<u8>>) -> Box<Self> {
        Box::new(Self { line, message: message.into() })
    }
}
