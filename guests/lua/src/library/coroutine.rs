//! `coroutine`. Values pass between coroutines in the transfer buffer, where a native function's arguments still are.

use gradal_framework::{Gc, Thrown};

use super::arguments::{Args, Result, failure};
use super::base::throw_from;
use super::values::{give, give_all, text};
use super::{functions, native, new_library};
use crate::coroutine::{self, Coroutine, Status};
use crate::native::new_function;
use crate::table::TableRef;
use crate::{Value, Vm, error};

pub fn open(vm: &Vm) -> TableRef<'_> {
    new_library(
        vm,
        functions!("coroutine.":
            close, create, isyieldable, resume, running, status, wrap,
            "yield" = |vm, _args| suspend(vm),
        ),
    )
}

fn coroutine<'m>(vm: &'m Vm, args: Args) -> Result<Gc<'m, Coroutine<'m>>> {
    if let Value::Coroutine(coroutine) = args.get(vm, 1) {
        Ok(coroutine)
    } else {
        Err(args.wrong_type(vm, 1, "thread"))
    }
}

fn create(vm: &Vm, args: Args) -> Result {
    give(vm, Value::Coroutine(Coroutine::new(vm, args.function(vm, 1)?, true)))
}

fn resume(vm: &mut Vm, args: Args) -> Result {
    coroutine(vm, args)?;
    vm.transfer_skip(1);
    match coroutine::resume(vm, args.scope) {
        Ok(()) => vm.transfer_prepend(Value::True),
        Err(Thrown) => vm.transfer_two(Value::False, error::take(vm)),
    }
    Ok(())
}

fn wrap(vm: &Vm, args: Args) -> Result {
    let coroutine = Value::Coroutine(Coroutine::new(vm, args.function(vm, 1)?, false));
    give(
        vm,
        Value::Function(new_function(vm, "coroutine.wrap step", native!(wrap_step), &[coroutine])),
    )
}

/// Its upvalue is the coroutine.
fn wrap_step(vm: &mut Vm, args: Args) -> Result {
    vm.transfer_skip(1);
    vm.transfer_prepend(args.upvalue(vm, 0));
    coroutine::resume(vm, args.scope).or_else(|Thrown| propagate(vm, args))
}

#[cold]
#[inline(never)]
fn propagate(vm: &mut Vm, args: Args) -> Result {
    if let Value::Coroutine(failed) = args.upvalue(vm, 0)
        && failed.has_failed.get()
    {
        vm.transfer_one(Value::Coroutine(failed));
        // The error is then the coroutine's, or one from closing its variables.
        _ = coroutine::close(vm);
    }
    vm.transfer_one(error::take(vm));
    throw_from(vm, 1)
}

#[inline(always)]
fn suspend(vm: &mut Vm) -> Result {
    let realm = vm.realm();
    if realm.running.get() == realm.main {
        return Err(error::raise(vm, "attempt to yield from outside a coroutine").into());
    } else if realm.native_depth.get() > 1 {
        return Err(error::raise(vm, "attempt to yield across a C-call boundary").into());
    }
    vm.transfer_skip(1);
    vm.suspend();
    Ok(())
}

fn status(vm: &Vm, args: Args) -> Result {
    give(vm, text(vm, coroutine(vm, args)?.status(vm).name()))
}

fn running(vm: &Vm, _: Args) -> Result {
    let running = vm.realm().running.get();
    give_all(vm, [Value::Coroutine(running), Value::boolean(running == vm.realm().main)])
}

fn isyieldable(vm: &Vm, args: Args) -> Result {
    let (realm, running) = (vm.realm(), vm.realm().running.get());
    let subject = if args.count == 0 { running } else { coroutine(vm, args)? };
    give(
        vm,
        Value::boolean(
            subject != realm.main && (subject != running || realm.native_depth.get() == 1),
        ),
    )
}

fn close(vm: &mut Vm, args: Args) -> Result {
    if let status @ (Status::Running | Status::Normal) = coroutine(vm, args)?.status(vm) {
        return Err(failure(format!("cannot close a {} coroutine", status.name())));
    }
    vm.transfer_one(args.get(vm, 1));
    match coroutine::close(vm) {
        Ok(()) => give(vm, Value::True),
        Err(Thrown) => give_all(vm, [Value::False, error::take(vm)]),
    }
}
