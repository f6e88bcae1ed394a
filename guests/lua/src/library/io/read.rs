//! `read` and `lines`.

use std::io;
use std::rc::Rc;

use super::{SharedStream, as_stream, give_error};
use crate::library::arguments::{Args, Result, bad_argument, failure, out_of_memory, require};
use crate::library::native;
use crate::library::system::{Stream, describe};
use crate::library::values::{Buffer, give_all, make_room};
use crate::native::new_function;
use crate::text::number::Number;
use crate::{Value, Vm};

/// How many formats `lines` takes.
const MAX_FORMATS: usize = 250;

enum Format {
    Number,
    Line { keeps_break: bool },
    All,
    Bytes(usize),
}

impl Format {
    fn of_argument(vm: &Vm, args: Args, index: usize) -> Result<Self> {
        if args.get(vm, index).is_number() {
            return Ok(Self::Bytes(args.integer(vm, index)? as usize));
        }
        let name = args.bytes(vm, index)?;
        match name.strip_prefix(b"*").unwrap_or(name).first() {
            Some(b'n') => Ok(Self::Number),
            Some(b'l') => Ok(Self::Line { keeps_break: false }),
            Some(b'L') => Ok(Self::Line { keeps_break: true }),
            Some(b'a') => Ok(Self::All),
            _ => Err(bad_argument(index, "invalid format")),
        }
    }

    /// Gives true for a string, which is then in `out`, and nil if there is nothing to read.
    fn read<'m>(self, stream: &mut Stream, out: &mut Vec<u8>) -> io::Result<Value<'m>> {
        let is_found = match self {
            Self::Number => {
                return Ok(match stream.read_number(out)? {
                    Some(Number::Integer(integer)) => Value::Integer(integer),
                    Some(Number::Float(float)) => Value::Float(float),
                    None => Value::Nil,
                });
            }
            Self::All => stream.read_bytes(usize::MAX, out).map(|()| true)?,
            Self::Bytes(0) => !stream.is_at_end()?,
            Self::Bytes(count) => stream.read_bytes(count, out).map(|()| !out.is_empty())?,
            Self::Line { keeps_break } => {
                stream.read_line(out)?;
                out.pop_if(|last| *last == b'\n' && !keeps_break).is_some() || !out.is_empty()
            }
        };
        Ok(if is_found { Value::True } else { Value::Nil })
    }
}

/// Fills the transfer buffer with a value for each format from argument `first` on, up to the first that fails.
fn read_values(vm: &Vm, args: Args, stream: &SharedStream, first: usize) -> Result<io::Result<()>> {
    let files = &vm.realm().contents().library.files;
    if Rc::ptr_eq(stream, &files.input) && !stream.borrow().has_input() {
        files.flush_output();
    }
    make_room(args.count, "too many arguments")?;
    vm.transfer_none();
    for index in first..=args.count.max(first) {
        let format = if index > args.count {
            Format::Line { keeps_break: false }
        } else {
            Format::of_argument(vm, args, index)?
        };
        let mut out = Buffer::new(vm);
        match format.read(&mut stream.borrow_mut(), &mut out) {
            Ok(Value::True) => vm.transfer_push(out.finish(vm)?),
            Ok(value) => {
                out.release(vm);
                vm.transfer_push(value);
                if value.is_nil() {
                    break;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => return Err(out_of_memory()),
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(Ok(()))
}

pub fn read(vm: &Vm, args: Args, stream: &SharedStream, first: usize) -> Result {
    read_values(vm, args, stream, first)?.or_else(|error| give_error(vm, &error, None))
}

/// An iterator over `file`, with the formats from argument 2 on.
pub fn lines<'m>(
    vm: &'m Vm,
    args: Args,
    file: Value<'m>,
    closes_at_end: bool,
) -> Result<Value<'m>> {
    require(args.count <= MAX_FORMATS + 1, MAX_FORMATS + 2, "too many arguments")?;
    let count = Value::Integer(args.count.saturating_sub(1) as i64);
    let state: Vec<_> =
        [file, Value::boolean(closes_at_end), count].into_iter().chain(args.from(vm, 2)).collect();
    Ok(Value::Function(new_function(vm, "io.lines step", native!(lines_step), &state)))
}

/// Its upvalues are the file, whether to close it at the end, the number of formats, and the formats.
fn lines_step(vm: &Vm, args: Args) -> Result {
    let stream = as_stream(args.upvalue(vm, 0)).filter(|stream| !stream.borrow().is_closed());
    let (Some(stream), Value::Integer(count)) = (stream, args.upvalue(vm, 2)) else {
        return Err(failure("file is already closed"));
    };
    // The formats take the place of the arguments, as if this were `file:read`.
    args.scope.truncate(vm, 1);
    args.scope.push(vm, Value::Nil);
    (0..(count as usize).min(MAX_FORMATS))
        .for_each(|index| _ = args.scope.push(vm, args.upvalue(vm, 3 + index)));
    read_values(vm, Args::new(args.scope), stream, 2)?
        .map_err(|error| failure(describe(&error)))?;
    if vm.transfer_get(0).is_true() {
        return Ok(());
    }
    if args.upvalue(vm, 1).is_true() && !stream.borrow().is_standard() {
        // Nothing was written, so nothing can be lost.
        _ = stream.borrow_mut().close();
    }
    give_all(vm, [])
}
