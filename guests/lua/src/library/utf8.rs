//! `utf8`.

use super::arguments::{Args, Result, failure, require};
use super::values::{Buffer, give, give_all, make_room, position, set_field, text};
use super::{functions, native, new_library};
use crate::native::new_function;
use crate::table::TableRef;
use crate::text::utf8::{self, is_continuation};
use crate::{Value, Vm};

const INVALID: &str = "invalid UTF-8 code";

pub fn open(vm: &Vm) -> TableRef<'_> {
    let library = new_library(vm, functions!("utf8.": char, codepoint, len, offset,));
    let steps = [
        new_function(
            vm,
            "utf8.codes strict step",
            native!(|vm, args| codes_step(vm, args, true)),
            &[],
        ),
        new_function(
            vm,
            "utf8.codes lax step",
            native!(|vm, args| codes_step(vm, args, false)),
            &[],
        ),
    ];
    let codes = new_function(vm, "utf8.codes", native!(codes), &steps.map(Value::Function));
    set_field(vm, library, "codes", Value::Function(codes));
    set_field(vm, library, "charpattern", text(vm, b"[\0-\x7F\xC2-\xFD][\x80-\xBF]*"));
    library
}

fn continues_at(text: &[u8], offset: usize) -> bool {
    text.get(offset).copied().is_some_and(is_continuation)
}

fn char(vm: &Vm, args: Args) -> Result {
    let mut out = Buffer::new(vm);
    for index in 1..=args.count {
        let code = args.integer(vm, index)?;
        require(code as u64 <= utf8::MAX_CODE.into(), index, "value out of range")?;
        utf8::encode(code as u32, &mut out);
    }
    give(vm, out.finish(vm)?)
}

fn codepoint(vm: &Vm, args: Args) -> Result {
    let (text, is_strict) = (args.bytes(vm, 1)?, !args.get(vm, 4).is_true());
    let first = position(args.integer_or(vm, 2, 1)?, text.len());
    let last = position(args.integer_or(vm, 3, first as i64)?, text.len());
    require(first >= 1, 2, "out of bounds")?;
    require(last <= text.len(), 3, "out of bounds")?;
    make_room(last.saturating_sub(first), "string slice too long")?;
    vm.transfer_none();
    let mut offset = first - 1;
    while offset < last {
        let (code, length) =
            utf8::decode(&text[offset..], is_strict).ok_or_else(|| failure(INVALID))?;
        vm.transfer_push(Value::Integer(code.into()));
        offset += length;
    }
    Ok(())
}

fn len(vm: &Vm, args: Args) -> Result {
    let text = args.bytes(vm, 1)?;
    let first = position(args.integer_or(vm, 2, 1)?, text.len());
    let last = position(args.integer_or(vm, 3, -1)?, text.len());
    require((1..=text.len() + 1).contains(&first), 2, "initial position out of bounds")?;
    require(last <= text.len(), 3, "final position out of bounds")?;
    match utf8::count(text, first - 1, last, !args.get(vm, 4).is_true()) {
        Ok(count) => give(vm, Value::Integer(count as i64)),
        Err(offset) => give_all(vm, [Value::Nil, Value::Integer(offset as i64 + 1)]),
    }
}

fn offset(vm: &Vm, args: Args) -> Result {
    let (text, count) = (args.bytes(vm, 1)?, args.integer(vm, 2)?);
    let from = position(
        args.integer_or(vm, 3, if count >= 0 { 1 } else { text.len() as i64 + 1 })?,
        text.len(),
    );
    require((1..=text.len() + 1).contains(&from), 3, "position out of bounds")?;
    if count != 0 && continues_at(text, from - 1) {
        return Err(failure("initial position is a continuation byte"));
    }
    give(
        vm,
        utf8::offset(text, count, from - 1)
            .map_or(Value::Nil, |offset| Value::Integer(offset as i64 + 1)),
    )
}

/// Its upvalues are the strict and the lax iterator.
fn codes(vm: &Vm, args: Args) -> Result {
    require(!continues_at(args.bytes(vm, 1)?, 0), 1, INVALID)?;
    give_all(
        vm,
        [args.upvalue(vm, args.get(vm, 2).is_true().into()), args.get(vm, 1), Value::Integer(0)],
    )
}

fn codes_step(vm: &Vm, args: Args, is_strict: bool) -> Result {
    let text = args.bytes(vm, 1)?;
    let mut offset = args.integer(vm, 2).unwrap_or(0) as usize;
    while continues_at(text, offset) {
        offset += 1;
    }
    if offset >= text.len() {
        return give_all(vm, []);
    }
    let decoded = utf8::decode(&text[offset..], is_strict)
        .filter(|&(_, length)| !continues_at(text, offset + length));
    let (code, _) = decoded.ok_or_else(|| failure(INVALID))?;
    give_all(vm, [Value::Integer(offset as i64 + 1), Value::Integer(code.into())])
}
