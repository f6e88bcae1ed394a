//! `load`, `loadfile` and `dofile`.

use std::sync::Arc;

use super::arguments::{Args, Result, failure};
use super::system;
use super::values::{give, give_all, text};
use crate::bytecode::{self, SIGNATURE};
use crate::function::Function;
use crate::{Value, Vm, compiler, error, meta, native};

/// A function, or the message that says why there is none.
pub type Loaded<'m> = std::result::Result<Value<'m>, Vec<u8>>;

/// Makes a function of text or of a binary chunk, as far as `mode` allows.
pub fn load_chunk<'m>(
    vm: &'m Vm,
    chunk: &[u8],
    name: &[u8],
    mode: &[u8],
    environment: Value<'m>,
) -> Loaded<'m> {
    let is_binary = chunk.first() == SIGNATURE.first();
    let kind: &[u8] = if is_binary { b"binary" } else { b"text" };
    if !mode.contains(&kind[0]) {
        return Err([b"attempt to load a ", kind, b" chunk (mode is '", mode, b"')"].concat());
    }
    let prototype =
        if is_binary { bytecode::undump(chunk, name) } else { compiler::compile(chunk, name) }?;
    Ok(Value::Function(Function::load(vm, Arc::new(prototype), environment)))
}

/// Loads a file, or without a path standard input.
pub fn load_file<'m>(
    vm: &'m Vm,
    path: Option<&[u8]>,
    mode: &[u8],
    environment: Value<'m>,
) -> Loaded<'m> {
    let (contents, name) = match path {
        Some(path) => (system::read_chunk(path)?, [b"@", path].concat()),
        None => {
            let (files, mut contents) = (&vm.realm().contents().library.files, Vec::new());
            files.flush_output();
            let outcome = files.input.borrow_mut().read_bytes(usize::MAX, &mut contents);
            outcome.map_err(|error| format!("cannot read stdin: {}", system::describe(&error)))?;
            (contents, b"=stdin".to_vec())
        }
    };
    load_chunk(vm, system::skip_preamble(&contents), &name, mode, environment)
}

fn give_loaded(vm: &Vm, loaded: Loaded<'_>) -> Result {
    loaded.map_or_else(
        |message| give_all(vm, [Value::Nil, text(vm, message)]),
        |function| give(vm, function),
    )
}

/// The argument at `index` if it was passed, even as nil, and otherwise the globals.
fn environment<'m>(vm: &'m Vm, args: Args, index: usize) -> Value<'m> {
    if index <= args.count { args.get(vm, index) } else { Value::Table(vm.realm().globals()) }
}

pub fn load(vm: &mut Vm, args: Args) -> Result {
    args.optional_bytes(vm, 3)?;
    args.optional_bytes(vm, 2)?;
    let mut pieces = Vec::new();
    let is_string = args.bytes(vm, 1).is_ok();
    if !is_string {
        args.function(vm, 1)?;
        if error::protect(vm, |vm| {
            read_pieces(vm, args, &mut pieces).map_err(|failure| failure.raise(vm))
        })
        .is_err()
        {
            return give_all(vm, [Value::Nil, error::take(vm)]);
        }
    }
    let chunk = if is_string { args.bytes(vm, 1)? } else { &pieces };
    let name = args.optional_bytes(vm, 2)?.unwrap_or(if is_string { chunk } else { b"=(load)" });
    let mode = args.optional_bytes(vm, 3)?.unwrap_or(b"bt");
    give_loaded(vm, load_chunk(vm, chunk, name, mode, environment(vm, args, 4)))
}

fn read_pieces(vm: &mut Vm, args: Args, chunk: &mut Vec<u8>) -> Result {
    /// Stops a reader that never ends.
    const MAX_CHUNK: usize = 1 << 30;
    loop {
        vm.transfer_one(args.get(vm, 1));
        meta::call(vm)?;
        let piece = match vm.transfer_get(0) {
            Value::Nil => return Ok(()),
            Value::String(piece) => piece,
            other => meta::join(vm, &[other])
                .ok_or_else(|| failure("reader function must return a string"))?,
        };
        match piece.len() {
            0 => return Ok(()),
            length if chunk.len() + length > MAX_CHUNK => {
                return Err(failure("chunk is too large (limit is 1 GiB)"));
            }
            length => chunk.try_reserve(length)?,
        }
        chunk.extend_from_slice(piece.items());
    }
}

pub fn loadfile(vm: &Vm, args: Args) -> Result {
    let (path, mode) = (args.optional_bytes(vm, 1)?, args.optional_bytes(vm, 2)?.unwrap_or(b"bt"));
    give_loaded(vm, load_file(vm, path, mode, environment(vm, args, 3)))
}

pub fn dofile(vm: &mut Vm, args: Args) -> Result {
    let loaded =
        load_file(vm, args.optional_bytes(vm, 1)?, b"bt", Value::Table(vm.realm().globals()));
    match loaded {
        Ok(function) => vm.transfer_one(function),
        Err(message) => return Err(error::raise(vm, message).into()),
    }
    Ok(native::allowing_yields(vm, meta::call)?)
}
