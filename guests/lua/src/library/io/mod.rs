//! `io`, and the methods of files.

mod files;
mod read;

use std::io::{self, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use gradal_framework::Field;

use super::arguments::{Args, Result, bad_argument, failure, require};
use super::system::{self, Buffering, Stream, describe};
use super::values::{Buffer, address, format_address, give, give_all, set_field, text};
use super::{functions, new_library, new_table_of};
use crate::table::TableRef;
use crate::text::number::{format_float_plainly, format_integer};
use crate::value::Userdata;
use crate::{Value, Vm, meta};
pub use files::{Files, SharedStream};

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Input,
    Output,
}

pub fn open(vm: &Vm) -> TableRef<'_> {
    let methods = new_table_of(
        vm,
        functions!("file:":
            seek, setvbuf,
            "close" = |vm, args| close(vm, open_stream(vm, args)?),
            "flush" = |vm, args| flush(vm, open_stream(vm, args)?, args.get(vm, 1)),
            "read" = |vm, args| read::read(vm, args, open_stream(vm, args)?, 2),
            "write" = |vm, args| write(vm, args, open_stream(vm, args)?, args.get(vm, 1), 2),
            "lines" = |vm, args| {
                open_stream(vm, args)?;
                give(vm, read::lines(vm, args, args.get(vm, 1), false)?)
            },
        ),
    );
    let metatable = new_table_of(
        vm,
        functions!("file:":
            "__gc" = |vm, args| release(vm, args),
            "__close" = |vm, args| release(vm, args),
            "__tostring" = |vm, args| show(vm, args),
        ),
    );
    set_field(vm, metatable, "__name", text(vm, "FILE*"));
    set_field(vm, metatable, "__index", Value::Table(methods));
    set_field(vm, vm.realm().registry(), "FILE*", Value::Table(metatable));
    let state = &vm.realm().contents().library;
    state.file_metatable.set(vm.heap(), Some(metatable));

    let library = new_library(
        vm,
        functions!("io.":
            lines, popen, tmpfile,
            "open" = |vm, args| open_file(vm, args),
            "type" = |vm, args| file_type(vm, args),
            "input" = |vm, args| choose_default(vm, args, Direction::Input),
            "output" = |vm, args| choose_default(vm, args, Direction::Output),
            "read" = |vm, args| read::read(vm, args, default_stream(vm, Direction::Input)?, 1),
            "write" = |vm, args| {
                write(vm, args, default_stream(vm, Direction::Output)?, default_file(vm, Direction::Output).get(), 1)
            },
            "flush" = |vm, _args| {
                flush(vm, default_stream(vm, Direction::Output)?, default_file(vm, Direction::Output).get())
            },
            "close" = |vm, args| close(vm, open_stream(vm, or_default(vm, args, Direction::Output))?),
        ),
    );
    // The standard files need no finalizer, and a heap without finalizers is collected less often.
    let standard = |name, stream: &SharedStream| {
        let file = new_userdata(vm, stream.clone(), Some(metatable));
        set_field(vm, library, name, file);
        file
    };
    state.default_input.set(vm.heap(), standard("stdin", &state.files.input));
    state.default_output.set(vm.heap(), standard("stdout", &state.files.output));
    standard("stderr", &state.files.error);
    library
}

fn new_userdata<'m>(
    vm: &'m Vm,
    stream: SharedStream,
    metatable: Option<TableRef<'m>>,
) -> Value<'m> {
    let (metatable, user_values) = (Field::new(metatable), vm.heap().allocate_array(0));
    Value::Userdata(vm.heap().allocate(Userdata { metatable, user_values, data: Box::new(stream) }))
}

fn new_file(vm: &Vm, stream: Stream) -> Value<'_> {
    let state = &vm.realm().contents().library;
    let file = new_userdata(vm, state.files.adopt(stream), None);
    meta::set_metatable(vm, file, state.file_metatable.get());
    file
}

fn as_stream(value: Value<'_>) -> Option<&SharedStream> {
    if let Value::Userdata(userdata) = value {
        userdata.contents().data.downcast_ref()
    } else {
        None
    }
}

/// The stream of argument 1, which may be closed.
fn any_stream<'m>(vm: &'m Vm, args: Args) -> Result<&'m SharedStream> {
    as_stream(args.get(vm, 1)).ok_or_else(|| args.wrong_type(vm, 1, "FILE*"))
}

fn open_stream<'m>(vm: &'m Vm, args: Args) -> Result<&'m SharedStream> {
    let stream = any_stream(vm, args)?;
    if stream.borrow().is_closed() {
        Err(failure("attempt to use a closed file"))
    } else {
        Ok(stream)
    }
}

fn default_file(vm: &Vm, direction: Direction) -> &Field<Value<'_>> {
    let state = &vm.realm().contents().library;
    if direction == Direction::Input { &state.default_input } else { &state.default_output }
}

fn default_stream(vm: &Vm, direction: Direction) -> Result<&SharedStream> {
    let stream =
        as_stream(default_file(vm, direction).get()).filter(|stream| !stream.borrow().is_closed());
    let name = if direction == Direction::Input { "input" } else { "output" };
    stream.ok_or_else(|| failure(format!("default {name} file is closed")))
}

/// The arguments, with a default file as the first if there are none.
fn or_default<'s>(vm: &Vm, args: Args<'s>, direction: Direction) -> Args<'s> {
    if args.count == 0 {
        args.scope.push(vm, default_file(vm, direction).get());
    }
    Args::new(args.scope)
}

/// Returns nil, a message and a code.
pub fn give_error(vm: &Vm, error: &io::Error, path: Option<&[u8]>) -> Result {
    let prefix = path.map_or(Vec::new(), |path| [path, b": "].concat());
    let message = text(vm, [&prefix, describe(error).as_bytes()].concat());
    give_all(vm, [Value::Nil, message, Value::Integer(error.raw_os_error().unwrap_or(0).into())])
}

pub fn give_outcome(vm: &Vm, outcome: io::Result<Value<'_>>, path: Option<&[u8]>) -> Result {
    outcome.map_or_else(|error| give_error(vm, &error, path), |value| give(vm, value))
}

pub fn give_exit_status(vm: &Vm, status: ExitStatus) -> Result {
    let (how, code) =
        status.code().map_or(("signal", status.signal().unwrap_or(0)), |code| ("exit", code));
    give_all(
        vm,
        [
            if status.success() { Value::True } else { Value::Nil },
            text(vm, how),
            Value::Integer(code.into()),
        ],
    )
}

/// Opens the file that argument 1 names. If descriptors have run out, unreachable files may be holding them.
fn open_path(vm: &mut Vm, args: Args, mode: &[u8]) -> Result<io::Result<Stream>> {
    let attempt = |vm: &Vm| {
        system::open(args.bytes(vm, 1)?, mode).ok_or_else(|| bad_argument(2, "invalid mode"))
    };
    match attempt(vm)? {
        Err(error)
            if error.raw_os_error() == Some(libc::EMFILE) && vm.heap().heap().is_running() =>
        {
            vm.collect_all();
            meta::run_finalizers(vm);
            attempt(vm)
        }
        outcome => Ok(outcome),
    }
}

/// Replaces the name that is argument 1 by its file.
fn open_in_place(vm: &mut Vm, args: Args, mode: &[u8]) -> Result {
    let (outcome, path) = (open_path(vm, args, mode)?, args.bytes(vm, 1)?);
    let complain = |error| {
        failure([b"cannot open file '", path, b"' (", describe(&error).as_bytes(), b")"].concat())
    };
    args.scope.set(1, new_file(vm, outcome.map_err(complain)?));
    Ok(())
}

fn open_file(vm: &mut Vm, args: Args) -> Result {
    args.bytes(vm, 1)?;
    let mode = args.optional_bytes(vm, 2)?.unwrap_or(b"r").to_vec();
    let outcome = open_path(vm, args, &mode)?;
    give_outcome(vm, outcome.map(|stream| new_file(vm, stream)), Some(args.bytes(vm, 1)?))
}

fn popen(vm: &Vm, args: Args) -> Result {
    let (command, mode) = (args.bytes(vm, 1)?, args.optional_bytes(vm, 2)?.unwrap_or(b"r"));
    require(matches!(mode, b"r" | b"w"), 2, "invalid mode")?;
    vm.realm().library.files.flush_all();
    give_outcome(
        vm,
        system::open_pipe(command, mode == b"w").map(|stream| new_file(vm, stream)),
        Some(command),
    )
}

fn tmpfile(vm: &Vm, _: Args) -> Result {
    let file =
        system::create_temporary().and_then(|(file, name)| system::remove(&name).map(|()| file));
    give_outcome(vm, file.map(|file| new_file(vm, Stream::new(file, true, None))), None)
}

fn choose_default(vm: &mut Vm, args: Args, direction: Direction) -> Result {
    if !args.get(vm, 1).is_nil() {
        if args.bytes(vm, 1).is_ok() {
            open_in_place(vm, args, if direction == Direction::Input { b"r" } else { b"w" })?;
        }
        open_stream(vm, args)?;
        default_file(vm, direction).set(vm.heap(), args.get(vm, 1));
    }
    give(vm, default_file(vm, direction).get())
}

fn lines(vm: &mut Vm, args: Args) -> Result {
    if args.get(vm, 1).is_nil() {
        let args = or_default(vm, args, Direction::Input);
        args.scope.set(1, default_file(vm, Direction::Input).get());
        open_stream(vm, args)?;
        return give(vm, read::lines(vm, args, args.get(vm, 1), false)?);
    }
    open_in_place(vm, args, b"r")?;
    let file = args.get(vm, 1);
    give_all(vm, [read::lines(vm, args, file, true)?, Value::Nil, Value::Nil, file])
}

fn file_type(vm: &Vm, args: Args) -> Result {
    let name = |stream: &SharedStream| {
        text(vm, if stream.borrow().is_closed() { "closed file" } else { "file" })
    };
    give(vm, as_stream(args.any(vm, 1)?).map_or(Value::Nil, name))
}

fn close(vm: &Vm, stream: &SharedStream) -> Result {
    if stream.borrow().is_standard() {
        return give_all(vm, [Value::Nil, text(vm, "cannot close standard file")]);
    }
    if stream.borrow().is_pipe() {
        vm.realm().library.files.flush_output();
    }
    match stream.borrow_mut().close() {
        Ok(Some(status)) => give_exit_status(vm, status),
        outcome => give_outcome(vm, outcome.map(|_| Value::True), None),
    }
}

fn release(vm: &Vm, args: Args) -> Result {
    close(vm, any_stream(vm, args)?)?;
    give_all(vm, [])
}

fn show(vm: &Vm, args: Args) -> Result {
    let address = address(vm, args.get(vm, 1)).map(format_address);
    let is_open = !any_stream(vm, args)?.borrow().is_closed();
    give(
        vm,
        text(vm, format!("file ({})", address.as_deref().filter(|_| is_open).unwrap_or("closed"))),
    )
}

fn flush(vm: &Vm, stream: &SharedStream, file: Value<'_>) -> Result {
    give_outcome(vm, stream.borrow_mut().flush().map(|()| file), None)
}

/// Writes the arguments from `first` on.
fn write(vm: &Vm, args: Args, stream: &SharedStream, file: Value<'_>, first: usize) -> Result {
    let files = &vm.realm().contents().library.files;
    let mut outcome = Ok(());
    for index in first..=args.count {
        let written = match args.get(vm, index) {
            Value::String(string) => files.write(stream, string.items()),
            other => {
                let mut digits = Buffer::new(vm);
                match other {
                    Value::Integer(integer) => format_integer(integer, &mut digits),
                    Value::Float(float) => format_float_plainly(float, &mut digits),
                    _ => return Err(args.wrong_type(vm, index, "string")),
                }
                let written = files.write(stream, &digits);
                digits.release(vm);
                written
            }
        };
        outcome = outcome.and(written);
    }
    give_outcome(vm, outcome.map(|()| file), None)
}

fn seek(vm: &Vm, args: Args) -> Result {
    let stream = open_stream(vm, args)?;
    let position = match (
        args.choice(vm, 2, Some("cur"), &["set", "cur", "end"])?,
        args.integer_or(vm, 3, 0)?,
    ) {
        ("set", offset) => SeekFrom::Start(offset as u64),
        ("cur", offset) => SeekFrom::Current(offset),
        (_, offset) => SeekFrom::End(offset),
    };
    give_outcome(
        vm,
        stream.borrow_mut().seek(position).map(|offset| Value::Integer(offset as i64)),
        None,
    )
}

fn setvbuf(vm: &Vm, args: Args) -> Result {
    let stream = open_stream(vm, args)?;
    let buffering =
        match (args.choice(vm, 2, None, &["no", "full", "line"])?, args.integer_or(vm, 3, 0)?) {
            ("no", _) => Buffering::None,
            ("line", _) => Buffering::Line,
            (_, size) => {
                Buffering::Full((size.clamp(0, 1 << 24) as usize).max(system::BUFFER_SIZE))
            }
        };
    give_outcome(vm, stream.borrow_mut().set_buffering(buffering).map(|()| Value::True), None)
}
