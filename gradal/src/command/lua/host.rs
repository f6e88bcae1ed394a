//! What the standalone asks of a Lua state. As everywhere in the guest, values come and go in the transfer buffer.

use gradal_framework::Outcome;
use gradal_lua::meta::{self, Event};
use gradal_lua::native::{self, Arguments};
use gradal_lua::{Value, Vm, error, string};

use super::arguments::Source;
use crate::command::signals;

/// A part of the standard library as it was at the start, whatever the program has done to the globals since.
#[derive(Clone, Copy)]
pub enum Original {
    Load,
    LoadFile,
    ToString,
    Warn,
    CollectGarbage,
    Traceback,
    Input,
    Output,
}

impl Original {
    const ALL: [(Self, &str); 8] = [
        (Self::Load, "load"),
        (Self::LoadFile, "loadfile"),
        (Self::ToString, "tostring"),
        (Self::Warn, "warn"),
        (Self::CollectGarbage, "collectgarbage"),
        (Self::Traceback, "debug.traceback"),
        (Self::Input, "io.stdin"),
        (Self::Output, "io.stdout"),
    ];

    /// Its key in the registry, which no program can make.
    fn key<'m>(self) -> Value<'m> {
        Value::LightUserdata(self as usize + 1)
    }

    pub fn get(self, vm: &Vm) -> Value<'_> {
        vm.realm().registry().get(self.key())
    }
}

/// Puts the originals aside. No Lua code may have run yet.
pub fn prepare(vm: &Vm) {
    for (original, path) in Original::ALL {
        let value =
            path.split('.').fold(Value::Table(vm.realm().globals()), |holder, name| match holder {
                Value::Table(table) => table.get(text(vm, name.as_bytes())),
                _ => Value::Nil,
            });
        let stored = vm.realm().registry().set(vm, original.key(), value);
        assert!(stored.is_ok() && !value.is_nil(), "the standard library has {path}");
    }
}

pub fn text<'m>(vm: &'m Vm, bytes: &[u8]) -> Value<'m> {
    Value::String(string::new(vm, bytes))
}

/// The first result, if it is a string.
pub fn result_bytes(vm: &Vm) -> Option<Vec<u8>> {
    match vm.transfer_get(0) {
        Value::String(string) => Some(string.items().to_vec()),
        _ => None,
    }
}

pub fn get_global(vm: &mut Vm, name: &[u8]) -> Outcome {
    vm.transfer_two(Value::Table(vm.realm().globals()), text(vm, name));
    meta::index(vm)
}

pub fn set_global(vm: &mut Vm, name: &[u8]) -> Outcome {
    vm.transfer_three(Value::Table(vm.realm().globals()), text(vm, name), vm.transfer_get(0));
    meta::set_index(vm, true)
}

pub fn call_original(vm: &mut Vm, function: Original, arguments: &[&[u8]]) -> Outcome {
    vm.transfer_all(arguments.iter().map(|argument| text(vm, argument)));
    vm.transfer_prepend(function.get(vm));
    meta::call(vm)
}

pub fn call_method(vm: &mut Vm, file: Original, name: &[u8], argument: &[u8]) -> Outcome {
    vm.transfer_two(file.get(vm), text(vm, name));
    meta::index(vm)?;
    vm.transfer_three(vm.transfer_get(0), file.get(vm), text(vm, argument));
    meta::call(vm)
}

/// Writes to standard output at once, after whatever the program has written.
pub fn write(vm: &mut Vm, bytes: &[u8]) -> Outcome {
    call_method(vm, Original::Output, b"write", bytes)?;
    vm.realm().library.flush();
    Ok(())
}

/// Writes a line to standard error, after whatever the program has written.
pub fn report(vm: &Vm, parts: &[&[u8]]) {
    vm.realm().library.flush();
    crate::command::report(parts);
}

/// Gives the function, or throws the message.
pub fn load(vm: &mut Vm, code: &[u8], name: &str) -> Outcome {
    call_original(vm, Original::Load, &[code, name.as_bytes()])?;
    check_loaded(vm)
}

pub fn load_file(vm: &mut Vm, source: Source) -> Outcome {
    match source {
        Source::File(path) => call_original(vm, Original::LoadFile, &[path])?,
        Source::StandardInput => call_original(vm, Original::LoadFile, &[])?,
    }
    check_loaded(vm)
}

fn check_loaded(vm: &mut Vm) -> Outcome {
    if vm.transfer_get(0).is_nil() {
        vm.transfer_skip(1);
        return Err(error::throw(vm));
    }
    Ok(())
}

/// Calls the program's own code: Ctrl-C interrupts it, and an error from it gets a traceback.
pub fn call(vm: &mut Vm) -> Outcome {
    let outcome = signals::interruptibly(|| {
        error::protect(vm, |vm| {
            let handler = native::new_function(vm, "standalone.explain", explain, &[]);
            vm.realm().running.get().handler.set(vm.heap(), Value::Function(handler));
            meta::call(vm)
        })
    });
    // A Ctrl-C that came too late for this call is not meant for the next.
    vm.take_interrupt();
    outcome
}

/// The message handler. An error object that can describe itself is left to do so.
fn explain(vm: &mut Vm, arguments: Arguments<'_>) -> Outcome {
    let thrown = arguments.get(vm, 1);
    if !matches!(thrown, Value::String(_)) && !thrown.is_number() {
        let describe = meta::metamethod(vm, thrown, Event::ToString);
        if !describe.is_nil() {
            vm.transfer_two(describe, thrown);
            meta::call(vm)?;
            if let message @ Value::String(_) = vm.transfer_get(0) {
                vm.transfer_one(message);
                return Ok(());
            }
        }
    }
    // Level 1 would be this function.
    vm.transfer_three(
        Original::Traceback.get(vm),
        text(vm, &message(vm, arguments.get(vm, 1))),
        Value::Integer(2),
    );
    meta::call(vm)
}

/// Takes what was thrown, as text.
pub fn take_message(vm: &Vm) -> Vec<u8> {
    message(vm, error::take(vm))
}

fn message<'m>(vm: &'m Vm, thrown: Value<'m>) -> Vec<u8> {
    match meta::join(vm, &[text(vm, b""), thrown]) {
        Some(string) => string.items().to_vec(),
        None => format!("(error object is a {} value)", thrown.type_of().name()).into_bytes(),
    }
}
