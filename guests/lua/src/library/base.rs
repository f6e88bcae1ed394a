//! The basic functions.

use super::arguments::{Args, Result, failure, require};
use super::collector::collectgarbage;
use super::load::{dofile, load, loadfile};
use super::values::{field, give, give_all, set_field, text, to_string};
use super::{add_functions, functions, native};
use crate::meta::{self, Event};
use crate::native::{allowing_yields, new_function};
use crate::table::TableRef;
use crate::{Value, Vm, error as errors, number};

pub fn open(vm: &Vm) -> TableRef<'_> {
    let realm = vm.realm().contents();
    let globals = add_functions(
        vm,
        realm.globals(),
        functions!("":
            assert, collectgarbage, dofile, error, getmetatable, ipairs, load, loadfile, next, pairs, print, rawequal,
            rawget, rawlen, rawset, select, setmetatable, tonumber, tostring, warn,
            "type" = |vm, args| type_name(vm, args),
            // The interpreter makes protected calls itself, unless the arguments are bad or the nesting too deep.
            "pcall" = |vm, args| args.any(vm, 1).and(Err(failure("C stack overflow"))),
            "xpcall" = |vm, args| args.function(vm, 2).and(Err(failure("C stack overflow"))),
        ),
    );
    realm.next.set(vm.heap(), field(vm, globals, "next"));
    realm.ipairs_step.set(
        vm.heap(),
        Value::Function(new_function(vm, "ipairs.step", native!(ipairs_step), &[])),
    );
    set_field(vm, globals, "_VERSION", text(vm, "Lua 5.4"));
    globals
}

/// Throws the value in the transfer buffer. A string gets the position of the function at `level`, unless that is 0.
pub fn throw_from(vm: &mut Vm, level: i64) -> Result {
    if let (Value::String(_), 1..) = (vm.transfer_get(0), level) {
        let position = errors::position(vm, level as usize);
        let message = meta::join(vm, &[text(vm, position), vm.transfer_get(0)]);
        vm.transfer_one(Value::String(message.ok_or_else(super::arguments::out_of_memory)?));
    }
    Err(errors::throw(vm).into())
}

fn error(vm: &mut Vm, args: Args) -> Result {
    let level = args.integer_or(vm, 2, 1)?;
    vm.transfer_one(args.get(vm, 1));
    throw_from(vm, level)
}

fn assert(vm: &mut Vm, args: Args) -> Result {
    if args.any(vm, 1)?.is_true() {
        return give_all(vm, args.from(vm, 1));
    }
    vm.transfer_one(if args.count > 1 { args.get(vm, 2) } else { text(vm, "assertion failed!") });
    throw_from(vm, 1)
}

fn print(vm: &mut Vm, args: Args) -> Result {
    for index in 1..=args.count {
        vm.transfer_one(args.get(vm, index));
        to_string(vm)?;
        let Value::String(shown) = vm.transfer_get(0) else {
            unreachable!("`to_string` gives a string")
        };
        // `print` has no way to report a failure.
        let mut output = vm.realm().contents().library.files.output.borrow_mut();
        if index > 1 {
            _ = output.write(b"\t");
        }
        _ = output.write(shown.items());
    }
    vm.realm().library.files.end_printed_line();
    give_all(vm, [])
}

fn warn(vm: &Vm, args: Args) -> Result {
    let pieces =
        (1..=args.count.max(1)).map(|index| args.bytes(vm, index)).collect::<Result<Vec<_>>>()?;
    let library = &vm.realm().contents().library;
    match pieces[..] {
        [b"@on"] => library.shows_warnings.set(true),
        [b"@off"] => library.shows_warnings.set(false),
        [[b'@', ..]] => {}
        _ => library.warn(&pieces.concat()),
    }
    give_all(vm, [])
}

fn type_name(vm: &Vm, args: Args) -> Result {
    give(vm, Value::String(vm.realm().type_names.items()[args.any(vm, 1)?.type_of() as usize]))
}

fn tostring(vm: &mut Vm, args: Args) -> Result {
    vm.transfer_one(args.any(vm, 1)?);
    to_string(vm)
}

fn tonumber(vm: &Vm, args: Args) -> Result {
    if args.get(vm, 2).is_nil() {
        return give(vm, number::coerce(args.any(vm, 1)?).unwrap_or_default());
    }
    let base = args.integer(vm, 2)?;
    let Value::String(digits) = args.get(vm, 1) else {
        return Err(args.wrong_type(vm, 1, "string"));
    };
    require((2..=36).contains(&base), 2, "base out of range")?;
    give(
        vm,
        crate::text::number::parse_in_base(digits.items(), base as u32)
            .map_or(Value::Nil, Value::Integer),
    )
}

fn getmetatable(vm: &Vm, args: Args) -> Result {
    let value = args.any(vm, 1)?;
    match meta::metamethod(vm, value, Event::Metatable) {
        Value::Nil => give(vm, meta::metatable(vm, value).map_or(Value::Nil, Value::Table)),
        substitute => give(vm, substitute),
    }
}

fn setmetatable(vm: &Vm, args: Args) -> Result {
    let (table, metatable) = (Value::Table(args.table(vm, 1)?), args.metatable(vm, 2)?);
    if !meta::metamethod(vm, table, Event::Metatable).is_nil() {
        return Err(failure("cannot change a protected metatable"));
    }
    meta::set_metatable(vm, table, metatable);
    give(vm, table)
}

fn rawequal(vm: &Vm, args: Args) -> Result {
    give(vm, Value::boolean(args.any(vm, 1)?.raw_equals(args.any(vm, 2)?)))
}

fn rawget(vm: &Vm, args: Args) -> Result {
    give(vm, args.table(vm, 1)?.get(args.any(vm, 2)?))
}

fn rawset(vm: &mut Vm, args: Args) -> Result {
    match args.table(vm, 1)?.set(vm, args.any(vm, 2)?, args.any(vm, 3)?) {
        Ok(()) => give(vm, args.get(vm, 1)),
        Err(bad_key) => Err(errors::raise(vm, bad_key.message()).into()),
    }
}

fn rawlen(vm: &Vm, args: Args) -> Result {
    match args.get(vm, 1) {
        Value::Table(table) => give(vm, Value::Integer(table.border())),
        Value::String(string) => give(vm, Value::Integer(string.len() as i64)),
        _ => Err(args.wrong_type(vm, 1, "table or string")),
    }
}

fn next(vm: &mut Vm, args: Args) -> Result {
    let table = args.table(vm, 1)?;
    match table.cursor_after(args.get(vm, 2)).map(|cursor| table.entry_from(cursor)) {
        Some(Some((_, key, value))) => give_all(vm, [key, value]),
        Some(None) => give(vm, Value::Nil),
        None => Err(errors::raise(vm, "invalid key to 'next'").into()),
    }
}

fn pairs(vm: &mut Vm, args: Args) -> Result {
    let object = args.any(vm, 1)?;
    let handler = meta::metamethod(vm, object, Event::Pairs);
    if handler.is_nil() {
        return give_all(vm, [vm.realm().next.get(), object, Value::Nil]);
    }
    vm.transfer_two(handler, object);
    allowing_yields(vm, meta::call)?;
    give_all(vm, [0, 1, 2].map(|index| vm.transfer_get(index)))
}

fn ipairs(vm: &Vm, args: Args) -> Result {
    give_all(vm, [vm.realm().ipairs_step.get(), args.any(vm, 1)?, Value::Integer(0)])
}

fn ipairs_step(vm: &mut Vm, args: Args) -> Result {
    let key = args.integer(vm, 2)?.wrapping_add(1);
    vm.transfer_two(args.get(vm, 1), Value::Integer(key));
    meta::index(vm)?;
    match vm.transfer_get(0) {
        Value::Nil => give(vm, Value::Nil),
        item => give_all(vm, [Value::Integer(key), item]),
    }
}

fn select(vm: &Vm, args: Args) -> Result {
    if matches!(args.get(vm, 1), Value::String(selector) if selector.items().starts_with(b"#")) {
        return give(vm, Value::Integer(args.count as i64 - 1));
    }
    let index = args.integer(vm, 1)?;
    let skipped = if index < 0 { index + args.count as i64 } else { index.min(args.count as i64) };
    require(skipped >= 1, 1, "index out of range")?;
    give_all(vm, args.from(vm, skipped as usize + 1))
}
