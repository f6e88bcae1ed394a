//! `string`, and the metatable of strings.

mod format;
mod pack;
mod search;

use super::arguments::{Args, Result, bad_argument, failure};
use super::values::{Buffer, give, give_all, make_room, set_field, try_text};
use super::{functions, new_library, new_table_of};
use crate::bytecode::BinaryOp;
use crate::meta::{self, Event};
use crate::number;
use crate::table::TableRef;
use crate::text::pack::MAX_SIZE;
use crate::{Value, Vm, bytecode, string};
use format::format;
use pack::{pack, packsize, unpack};
use search::{gmatch, gsub};

pub fn open(vm: &Vm) -> TableRef<'_> {
    let library = new_library(
        vm,
        functions!("string.":
            byte, char, dump, format, gmatch, gsub, len, pack, packsize, rep, sub, unpack,
            "find" = |vm, args| search::find(vm, args, true),
            "match" = |vm, args| search::find(vm, args, false),
            "lower" = |vm, args| transform(vm, args, <[u8]>::make_ascii_lowercase),
            "upper" = |vm, args| transform(vm, args, <[u8]>::make_ascii_uppercase),
            "reverse" = |vm, args| transform(vm, args, <[u8]>::reverse),
        ),
    );
    let metatable = new_table_of(
        vm,
        functions!("string.":
            "__add" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Add)),
            "__sub" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Subtract)),
            "__mul" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Multiply)),
            "__mod" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Modulo)),
            "__pow" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Power)),
            "__div" = |vm, args| arithmetic(vm, args, Some(BinaryOp::Divide)),
            "__idiv" = |vm, args| arithmetic(vm, args, Some(BinaryOp::FloorDivide)),
            "__unm" = |vm, args| arithmetic(vm, args, None),
        ),
    );
    set_field(vm, metatable, "__index", Value::Table(library));
    meta::set_metatable(vm, Value::String(Event::Index.key(vm)), Some(metatable));
    library
}

/// Converts strings to numbers for `operator`, or without one for negation.
fn arithmetic(vm: &mut Vm, args: Args, operator: Option<BinaryOp>) -> Result {
    let (left, right, event) =
        (args.get(vm, 1), args.get(vm, 2), operator.map_or(Event::Negate, Event::from));
    if let (Some(left), Some(right)) =
        (number::coerce(left), number::coerce(if args.count < 2 { left } else { right }))
    {
        vm.transfer_two(left, right);
        match operator {
            Some(operator) => meta::arithmetic(vm, operator)?,
            None => meta::negate(vm, false)?,
        }
    } else {
        let handler = meta::metamethod(vm, right, event);
        if handler.is_nil() || matches!(right, Value::String(_)) {
            let (verb, left, right) =
                (&Event::KEYS[event as usize][2..], left.type_of().name(), right.type_of().name());
            return Err(failure(format!("attempt to {verb} a '{left}' with a '{right}'")));
        }
        vm.transfer_three(handler, left, right);
        meta::call(vm)?;
    }
    give(vm, vm.transfer_get(0))
}

fn len(vm: &Vm, args: Args) -> Result {
    give(vm, Value::Integer(args.bytes(vm, 1)?.len() as i64))
}

fn sub(vm: &Vm, args: Args) -> Result {
    give(
        vm,
        Value::String(string::slice(
            vm,
            args.string(vm, 1)?,
            args.integer(vm, 2)?,
            args.integer_or(vm, 3, -1)?,
        )),
    )
}

fn byte(vm: &Vm, args: Args) -> Result {
    let (text, first) = (args.string(vm, 1)?, args.integer_or(vm, 2, 1)?);
    let part = string::slice(vm, text, first, args.integer_or(vm, 3, first)?).items();
    make_room(part.len(), "string slice too long")?;
    give_all(vm, part.iter().map(|&byte| Value::Integer(byte.into())))
}

fn char(vm: &Vm, args: Args) -> Result {
    let mut buffer = Buffer::new(vm);
    for index in 1..=args.count {
        buffer.push(
            args.integer(vm, index)?
                .try_into()
                .map_err(|_| bad_argument(index, "value out of range"))?,
        );
    }
    give(vm, buffer.finish(vm)?)
}

#[inline]
fn transform(vm: &Vm, args: Args, change: impl Fn(&mut [u8])) -> Result {
    let text = args.bytes(vm, 1)?;
    let mut buffer = Buffer::new(vm);
    buffer.append(text)?;
    change(&mut buffer);
    give(vm, buffer.finish(vm)?)
}

fn rep(vm: &Vm, args: Args) -> Result {
    /// Short pieces are first repeated into a block of about this size.
    const BLOCK: usize = 1024;
    let (text, count) = (args.bytes(vm, 1)?, args.integer(vm, 2)?.max(0) as usize);
    let separator = args.optional_bytes(vm, 3)?.unwrap_or_default();
    let total =
        (text.len() + separator.len()).checked_mul(count).filter(|&total| total <= MAX_SIZE);
    let length =
        total.ok_or_else(|| failure("resulting string too large"))?.saturating_sub(separator.len());
    let mut block = Buffer::new(vm);
    if length > 0 {
        block.append(text)?;
        block.append(separator)?;
        while block.len() < length.min(BLOCK) {
            block.extend_from_within(..);
        }
    }
    let repeated = vm.heap().try_allocate_bytes_with(Default::default(), length, |writer| {
        for start in (0..length).step_by(block.len().max(1)) {
            writer.write(&block[..block.len().min(length - start)]);
        }
    });
    block.release(vm);
    give(vm, Value::String(repeated?))
}

fn dump(vm: &Vm, args: Args) -> Result {
    let prototype = args
        .function(vm, 1)?
        .prototype()
        .ok_or_else(|| failure("unable to dump given function"))?;
    give(vm, try_text(vm, &bytecode::dump(prototype, args.get(vm, 2).is_true()))?)
}
