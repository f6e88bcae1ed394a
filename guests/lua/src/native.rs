//! Functions written in Rust.

use gradal_framework::{Outcome, Scope};

use crate::function::{Function, FunctionRef};
use crate::{Code, Lua, Value, Vm, error, hooks};

/// How deep native functions may nest in one coroutine.
pub const MAXIMUM_NATIVE_DEPTH: u32 = 200;

/// The function itself and then its arguments, so the first argument is at 1. More values can be pushed on it.
pub type Arguments<'s> = Scope<'s, Lua>;

/// It leaves its results in the transfer buffer.
pub type NativeFunction = fn(&mut Vm, Arguments<'_>) -> Outcome;

/// Makes a native function. `name` is unique, and for the standard library's is as in `math.floor`: those that the
/// interpreter knows get a fast path that compiled code sees through, and `function` then serves the other cases.
pub fn new_function<'m>(
    vm: &'m Vm,
    name: &'static str,
    function: NativeFunction,
    upvalues: &[Value<'m>],
) -> FunctionRef<'m> {
    if upvalues.is_empty() {
        return Function::with_values(vm, Code::native_target(vm, name, function), &[]);
    }
    let shared = vm.realm().native_closures.get().expect("the realm is initialized");
    let key = name.as_ptr().addr() as i64;
    let target = match shared.get_integer(key) {
        Value::Function(earlier) => earlier.target,
        _ => {
            let sample = Function::with_values(vm, Code::native_target(vm, name, function), &[]);
            shared.set_integer(vm, key, Value::Function(sample));
            sample.target
        }
    };
    Function::with_values(vm, target, upvalues)
}

/// Runs `body` as something that a coroutine cannot yield across.
#[inline(always)]
pub fn without_yielding<R>(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> R) -> R {
    let depth = vm.realm().native_depth.get();
    vm.realm().native_depth.set(depth + 1);
    let result = body(vm);
    vm.realm().native_depth.set(depth);
    result
}

/// From a native function, runs `body` as something that a coroutine can yield across. The function must own nothing
/// that needs dropping, since a suspended coroutine is never unwound.
pub fn allowing_yields<R>(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> R) -> R {
    let depth = vm.realm().native_depth.get();
    vm.realm().native_depth.set(depth - 1);
    let result = body(vm);
    vm.realm().native_depth.set(depth);
    result
}

/// Calls `function` on what is in the transfer buffer, which it finds there too.
#[inline(always)]
pub(crate) fn run(vm: &mut Vm, function: NativeFunction) -> Outcome {
    vm.scope_of_transfer(|vm, arguments| {
        without_yielding(vm, |vm| {
            let realm = vm.realm();
            if realm.native_depth.get() == MAXIMUM_NATIVE_DEPTH || realm.is_hooked.get() {
                enter_carefully(vm)?;
            }
            function(vm, arguments)?;
            if vm.realm().is_hooked.get() { hooks::on_return(vm) } else { Ok(()) }
        })
    })?;
    if vm.heap().safepoint_requested() { poll_with_results(vm) } else { Ok(()) }
}

/// A collection that a native function has made due comes before the program does anything with the results, as in the
/// reference. A program can tell: a large string that it goes on to use as a weak key is still there afterwards.
#[cold]
#[inline(never)]
fn poll_with_results(vm: &mut Vm) -> Outcome {
    vm.scope_of_transfer(|vm, results| {
        vm.poll()?;
        vm.transfer_all((0..results.len()).map(|index| results.get(vm, index)));
        Ok(())
    })
}

#[cold]
#[inline(never)]
fn enter_carefully(vm: &mut Vm) -> Outcome {
    // Past the limit only a message handler runs, until the stack itself is full.
    if vm.realm().native_depth.get() == MAXIMUM_NATIVE_DEPTH {
        return Err(error::raise(vm, "C stack overflow"));
    }
    hooks::on_call(vm)
}
