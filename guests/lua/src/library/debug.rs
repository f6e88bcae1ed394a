//! `debug`.

use gradal_framework::{CallStack, Gc};

use super::arguments::{Args, Result, bad_argument, failure, require};
use super::load::load_chunk;
use super::stack::{self, Level, levels};
use super::values::{give, give_all, set_field, text, to_string, try_text};
use super::{functions, new_library};
use crate::bytecode::Prototype;
use crate::coroutine::Coroutine;
use crate::function::{Function, FunctionRef, Upvalue};
use crate::hooks::{self, Mask};
use crate::table::{Table, TableRef};
use crate::{Lua, Value, Vm, error, meta, native};

pub fn open(vm: &Vm) -> TableRef<'_> {
    new_library(
        vm,
        functions!("debug.":
            debug, gethook, getinfo, getlocal, getupvalue, getuservalue, sethook, setlocal, setmetatable, setupvalue,
            getmetatable, setcstacklimit, setuservalue, traceback, upvalueid, upvaluejoin,
            "getregistry" = |vm, _args| give(vm, Value::Table(vm.realm().registry())),
        ),
    )
}

/// The coroutine that is the optional first argument, and the number of the argument after it.
fn subject<'m>(vm: &'m Vm, args: Args) -> (Gc<'m, Coroutine<'m>>, usize) {
    if let Value::Coroutine(coroutine) = args.get(vm, 1) {
        (coroutine, 2)
    } else {
        (vm.realm().running.get(), 1)
    }
}

/// The level that the first argument after the coroutine gives.
fn level<'m>(calls: CallStack<'m, Lua>, args: Args) -> Result<Option<Level<'m>>> {
    let (coroutine, first) = subject(calls.mutator(), args);
    let number = args.integer(calls.mutator(), first)?;
    Ok(usize::try_from(number).ok().and_then(|number| levels(calls, coroutine).nth(number)))
}

fn getinfo(vm: &mut Vm, args: Args) -> Result {
    let calls = vm.call_stack();
    let (vm, (_, first)) = (calls.mutator(), subject(calls.mutator(), args));
    let options = args.optional_bytes(vm, first + 1)?.unwrap_or(b"flnSrtu");
    require(!options.starts_with(b">"), first + 1, "invalid option '>'")?;
    let (function, level) = match args.get(vm, first) {
        Value::Function(function) => (function, None),
        _ => match level(calls, args)?.map(|level| (level.function(), level)) {
            Some((Value::Function(function), level)) => (function, Some(level)),
            _ => return give(vm, Value::Nil),
        },
    };
    let info = Table::create(vm);
    for &option in options {
        describe(vm, info, option, function, level)
            .ok_or_else(|| bad_argument(first + 1, "invalid option"))?;
    }
    give(vm, Value::Table(info))
}

/// Sets the fields for one option of `getinfo`, unless there is no such option.
fn describe<'m>(
    vm: &'m Vm,
    info: TableRef<'m>,
    option: u8,
    function: FunctionRef<'m>,
    level: Option<Level<'m>>,
) -> Option<()> {
    let prototype = function.prototype().map(|prototype| &**prototype);
    let set = |name, value| set_field(vm, info, name, value);
    let line = |line: Option<u32>| Value::Integer(line.map_or(-1, i64::from));
    match option {
        b'f' => set("func", Value::Function(function)),
        b'l' => set("currentline", line(level.and_then(Level::line))),
        b't' => set("istailcall", Value::boolean(level.is_some_and(Level::is_tail_call))),
        b'n' => {
            let name = level.and_then(Level::name);
            set("name", name.map_or(Value::Nil, |name| text(vm, name.name)));
            set("namewhat", text(vm, name.map_or("", |name| name.kind.as_str())));
        }
        b'r' => {
            let (first, count) = level.map_or((0, 0), Level::transferred);
            set("ftransfer", Value::Integer(first as i64));
            set("ntransfer", Value::Integer(count as i64));
        }
        b'S' => {
            let source = prototype
                .map_or(&b"=[C]"[..], |prototype| prototype.source.as_deref().unwrap_or(b"=?"));
            set("source", text(vm, source));
            set("short_src", text(vm, crate::bytecode::short_source(source)));
            set("linedefined", line(prototype.map(|prototype| prototype.line_defined)));
            set("lastlinedefined", line(prototype.map(|prototype| prototype.last_line_defined)));
            set(
                "what",
                text(
                    vm,
                    prototype.map_or("C", |lua| if lua.line_defined == 0 { "main" } else { "Lua" }),
                ),
            );
        }
        b'u' => {
            set("nups", Value::Integer(function.len() as i64));
            set(
                "nparams",
                Value::Integer(prototype.map_or(0, |prototype| prototype.parameter_count.into())),
            );
            set("isvararg", Value::boolean(prototype.is_none_or(|prototype| prototype.is_vararg)));
        }
        b'L' => set(
            "activelines",
            prototype.map_or(Value::Nil, |prototype| active_lines(vm, prototype)),
        ),
        _ => return None,
    }
    Some(())
}

fn active_lines<'m>(vm: &'m Vm, prototype: &Prototype) -> Value<'m> {
    let lines = Table::create(vm);
    prototype.lines.iter().for_each(|&line| lines.set_integer(vm, line.into(), Value::True));
    Value::Table(lines)
}

fn getlocal(vm: &mut Vm, args: Args) -> Result {
    let calls = vm.call_stack();
    let (vm, (_, first)) = (calls.mutator(), subject(calls.mutator(), args));
    let number = args.integer(vm, first + 1)?;
    if let Value::Function(function) = args.get(vm, first) {
        let parameters =
            function.prototype().and_then(|lua| lua.locals.get(..lua.parameter_count.into()));
        let name = parameters.and_then(|parameters| {
            parameters.get((number as usize).wrapping_sub(1))?.name.as_ref()
        });
        return give(vm, name.map_or(Value::Nil, |name| text(vm, name)));
    }
    match level(calls, args)?
        .ok_or_else(|| bad_argument(first, "level out of range"))?
        .variable(number)
    {
        Some(variable) => give_all(vm, [text(vm, variable.name), variable.get(vm)]),
        None => give(vm, Value::Nil),
    }
}

fn setlocal(vm: &mut Vm, args: Args) -> Result {
    let calls = vm.call_stack();
    let (vm, (_, first)) = (calls.mutator(), subject(calls.mutator(), args));
    let (level, number) = (level(calls, args)?, args.integer(vm, first + 1)?);
    let (level, value) =
        (level.ok_or_else(|| bad_argument(first, "level out of range"))?, args.any(vm, first + 2)?);
    let Some(variable) = level.variable(number) else { return give(vm, Value::Nil) };
    require(variable.set(vm, value), first + 1, "cannot change internal state")?;
    give(vm, text(vm, variable.name))
}

struct NamedUpvalue<'m> {
    function: FunctionRef<'m>,
    index: usize,
    name: &'m [u8],
    cell: Gc<'m, Upvalue<'m>>,
}

/// The upvalue that a function at argument `first` and the number after it give.
fn upvalue<'m>(vm: &'m Vm, args: Args, first: usize) -> Result<Option<NamedUpvalue<'m>>> {
    let index = (args.integer(vm, first + 1)? as usize).wrapping_sub(1);
    let function = args.function(vm, first)?;
    Ok(Function::cell(function, index).map(|cell| {
        let name = function
            .prototype()
            .map_or(&b""[..], |lua| lua.upvalues[index].name.as_deref().unwrap_or(b"(no name)"));
        NamedUpvalue { function, index, name, cell }
    }))
}

fn getupvalue(vm: &Vm, args: Args) -> Result {
    give_all(
        vm,
        upvalue(vm, args, 1)?
            .into_iter()
            .flat_map(|upvalue| [text(vm, upvalue.name), upvalue.cell.value.get()]),
    )
}

fn setupvalue(vm: &Vm, args: Args) -> Result {
    let value = args.any(vm, 3)?;
    let Some(upvalue) = upvalue(vm, args, 1)? else { return give_all(vm, []) };
    vm.realm().cells_are_untouched.invalidate(vm);
    upvalue.cell.value.set(vm.heap(), value);
    give(vm, text(vm, upvalue.name))
}

fn upvalueid(vm: &Vm, args: Args) -> Result {
    let identity = upvalue(vm, args, 1)?.map(|upvalue| upvalue.cell.identity(vm.heap()) as usize);
    give(vm, identity.map_or(Value::Nil, Value::LightUserdata))
}

fn upvaluejoin(vm: &Vm, args: Args) -> Result {
    let existing = |first| {
        upvalue(vm, args, first)?.ok_or_else(|| bad_argument(first + 1, "invalid upvalue index"))
    };
    let (target, source) = (existing(1)?, existing(3)?);
    require(target.function.prototype().is_some(), 1, "Lua function expected")?;
    require(source.function.prototype().is_some(), 3, "Lua function expected")?;
    vm.realm().cells_are_untouched.invalidate(vm);
    target.function.items()[target.index].set(vm.heap(), Some(source.cell));
    give_all(vm, [])
}

/// As in the reference, the limit is fixed and this only reports it.
fn setcstacklimit(vm: &Vm, args: Args) -> Result {
    args.integer(vm, 1)?;
    give(vm, Value::Integer(native::MAXIMUM_NATIVE_DEPTH.into()))
}

fn getmetatable(vm: &Vm, args: Args) -> Result {
    give(vm, meta::metatable(vm, args.any(vm, 1)?).map_or(Value::Nil, Value::Table))
}

fn setmetatable(vm: &Vm, args: Args) -> Result {
    meta::set_metatable(vm, args.get(vm, 1), args.metatable(vm, 2)?);
    give(vm, args.get(vm, 1))
}

fn getuservalue(vm: &Vm, args: Args) -> Result {
    let index = (args.integer_or(vm, 2, 1)? as usize).wrapping_sub(1);
    let Value::Userdata(userdata) = args.get(vm, 1) else { return give(vm, Value::Nil) };
    match userdata.user_values.items().get(index) {
        Some(field) => give_all(vm, [field.get(), Value::True]),
        None => give(vm, Value::Nil),
    }
}

fn setuservalue(vm: &Vm, args: Args) -> Result {
    let index = (args.integer_or(vm, 3, 1)? as usize).wrapping_sub(1);
    let Value::Userdata(userdata) = args.get(vm, 1) else {
        return Err(args.wrong_type(vm, 1, "userdata"));
    };
    let value = args.any(vm, 2)?;
    let Some(field) = userdata.user_values.items().get(index) else { return give(vm, Value::Nil) };
    field.set(vm.heap(), value);
    give(vm, Value::Userdata(userdata))
}

fn sethook(vm: &Vm, args: Args) -> Result {
    let (coroutine, first) = subject(vm, args);
    let mut mask = Mask::default();
    if !args.get(vm, first).is_nil() {
        let letters = args.bytes(vm, first + 1)?;
        args.function(vm, first)?;
        let [calls, returns, lines] = [b'c', b'r', b'l'].map(|letter| letters.contains(&letter));
        mask = Mask {
            calls,
            returns,
            lines,
            count: args.integer_or(vm, first + 2, 0)?.clamp(0, i32::MAX.into()) as u32,
        };
    }
    hooks::set(vm, coroutine, args.get(vm, first), mask);
    give_all(vm, [])
}

fn gethook(vm: &Vm, args: Args) -> Result {
    let Some((function, mask)) = hooks::get(vm, subject(vm, args).0) else {
        return give(vm, Value::Nil);
    };
    let letters = [(mask.calls, "c"), (mask.returns, "r"), (mask.lines, "l")]
        .map(|(is_set, letter)| if is_set { letter } else { "" });
    give_all(vm, [function, text(vm, letters.concat()), Value::Integer(mask.count.into())])
}

fn traceback(vm: &mut Vm, args: Args) -> Result {
    let calls = vm.call_stack();
    let (vm, (coroutine, first)) = (calls.mutator(), subject(calls.mutator(), args));
    let Ok(message) = args.optional_bytes(vm, first) else { return give(vm, args.get(vm, first)) };
    let skipped = args.integer_or(vm, first + 1, (coroutine == vm.realm().running.get()).into())?;
    let mut out = message.map_or(Vec::new(), |message| [message, b"\n"].concat());
    stack::traceback(levels(calls, coroutine).skip(skipped as usize), &mut out);
    give(vm, try_text(vm, &out)?)
}

/// Runs lines from standard input until one is `cont`.
fn debug(vm: &mut Vm, _: Args) -> Result {
    let report = |vm: &Vm, text: &[u8]| {
        _ = vm.realm().library.files.write(&vm.realm().library.files.error, text)
    };
    loop {
        report(vm, b"lua_debug> ");
        let mut line = Vec::new();
        let outcome = vm.realm().library.files.input.borrow_mut().read_line(&mut line);
        outcome.map_err(|error| failure(super::system::describe(&error)))?;
        if matches!(&line[..], b"" | b"cont\n") {
            return give_all(vm, []);
        }
        match load_chunk(vm, &line, b"=(debug command)", b"bt", Value::Table(vm.realm().globals()))
        {
            Ok(function) => {
                vm.transfer_one(function);
                if error::protect(vm, meta::call).is_ok() {
                    continue;
                }
                vm.transfer_one(error::take(vm));
                to_string(vm)?;
            }
            Err(message) => vm.transfer_one(text(vm, message)),
        }
        if let Value::String(message) = vm.transfer_get(0) {
            report(vm, &[message.items(), b"\n"].concat());
        }
    }
}
