//! `string.pack`, `string.packsize` and `string.unpack`.

use crate::library::arguments::{Args, Failure, Result, bad_argument, failure, require};
use crate::library::values::{Buffer, give, make_room, position, try_text};
use crate::text::pack::{Field, Format, FormatError, Kind, MAX_SIZE};
use crate::{Value, Vm};

impl From<FormatError> for Failure {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Message(message) => failure(message),
            FormatError::Argument(complaint) => bad_argument(1, complaint),
        }
    }
}

pub fn pack(vm: &Vm, args: Args) -> Result {
    let (mut format, mut out, mut index) = (Format::new(args.bytes(vm, 1)?), Buffer::new(vm), 1);
    while let Some(field) = format.next_field(out.len())? {
        let start = out.len() + field.padding;
        out.try_reserve(field.padding + field.size)?;
        out.resize(start, 0);
        index += usize::from(field.kind != Kind::Padding);
        match field.kind {
            Kind::Signed | Kind::Unsigned => {
                let complaint = if field.kind == Kind::Signed {
                    "integer overflow"
                } else {
                    "unsigned overflow"
                };
                require(field.write_integer(args.integer(vm, index)?, &mut out), index, complaint)?;
            }
            Kind::Float => field.write_float(args.float(vm, index)?, &mut out),
            Kind::Padding => out.resize(start + field.size, 0),
            Kind::Fixed => {
                let text = args.bytes(vm, index)?;
                require(text.len() <= field.size, index, "string longer than given size")?;
                out.append(text)?;
                out.resize(start + field.size, 0);
            }
            Kind::Counted => {
                let text = args.bytes(vm, index)?;
                let fits = field.write_integer(text.len() as i64, &mut out);
                require(fits, index, "string length does not fit in given size")?;
                out.append(text)?;
            }
            Kind::ZeroTerminated => {
                let text = args.bytes(vm, index)?;
                require(!text.contains(&0), index, "string contains zeros")?;
                out.append(text)?;
                out.push(0);
            }
        }
    }
    give(vm, out.finish(vm)?)
}

pub fn packsize(vm: &Vm, args: Args) -> Result {
    let (mut format, mut size) = (Format::new(args.bytes(vm, 1)?), 0);
    while let Some(field) = format.next_field(size)? {
        require(
            !matches!(field.kind, Kind::Counted | Kind::ZeroTerminated),
            1,
            "variable-length format",
        )?;
        size += field.padding + field.size;
        require(size <= MAX_SIZE, 1, "format result too large")?;
    }
    give(vm, Value::Integer(size as i64))
}

pub fn unpack(vm: &Vm, args: Args) -> Result {
    let (mut format, data) = (Format::new(args.bytes(vm, 1)?), args.bytes(vm, 2)?);
    let mut offset = position(args.integer_or(vm, 3, 1)?, data.len()).saturating_sub(1);
    require(offset <= data.len(), 3, "initial position out of string")?;
    vm.transfer_none();
    while let Some(field) = format.next_field(offset)? {
        require(field.padding + field.size <= data.len() - offset, 2, "data string too short")?;
        make_room(vm.transfer_len() + 2, "too many results")?;
        let (own, rest) = data[offset + field.padding..].split_at(field.size);
        offset = data.len() - rest.len();
        let value = match field.kind {
            Kind::Padding => continue,
            Kind::Signed | Kind::Unsigned => Value::Integer(read_integer(field, own)?),
            Kind::Float => Value::Float(field.read_float(own)),
            Kind::Fixed => try_text(vm, own)?,
            Kind::Counted => {
                let text = rest.get(..read_integer(field, own)? as usize);
                let text = text.ok_or_else(|| bad_argument(2, "data string too short"))?;
                offset += text.len();
                try_text(vm, text)?
            }
            Kind::ZeroTerminated => {
                let length = memchr::memchr(0, rest)
                    .ok_or_else(|| bad_argument(2, "unfinished string for format 'z'"))?;
                offset += length + 1;
                try_text(vm, &rest[..length])?
            }
        };
        vm.transfer_push(value);
    }
    vm.transfer_push(Value::Integer(offset as i64 + 1));
    Ok(())
}

fn read_integer(field: Field, data: &[u8]) -> Result<i64> {
    field.read_integer(data).ok_or_else(|| {
        failure(format!("{}-byte integer does not fit into Lua Integer", field.size))
    })
}
