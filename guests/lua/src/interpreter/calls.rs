//! Calls, returns, extra arguments and closures. A call's list starts with the function itself.

use gradal_framework::{
    Exit, Field, Frame, MAXIMUM_TRANSFER, Outcome, Thrown, boundary, capture, in_compiled_code,
    is_constant,
};

use super::builtins::{self, Builtin};
use super::code::{DURING_CALL, Kind};
use super::step::{FUNCTION, Registers, Step, case};
use super::{Code, Lua, loops, slow};
use crate::function::{self, Function};
use crate::value::List;
use crate::{Value, Vm, error, hooks};

#[capture]
#[inline(always)]
pub fn receive_arguments(vm: &Vm, code: &Code, frame: Frame<'_, Lua>) {
    let (registers, count) = (Registers { frame }, code.arguments.apply(vm.transfer_len()));
    let fixed = code.parameters as usize + 1;
    #[explode]
    for index in 0..fixed {
        registers.set(FUNCTION.plus(index), vm.transfer_get(index));
    }
    if in_compiled_code()
        && code.has_one_closure.holds()
        && let Some(closure) = code.only_closure.get(vm.heap())
    {
        registers.set(FUNCTION, Value::Function(closure));
    }
    if code.is_vararg && count > fixed {
        registers.set(code.varargs_slot, Value::List(extra_arguments(vm, fixed, count)));
    }
    vm.transfer_discard();
}

#[capture]
#[inline(always)]
fn extra_arguments(vm: &Vm, first: usize, count: usize) -> List<'_> {
    if !is_constant(count) {
        return function::list_from_transfer(vm, first);
    }
    let list: List<'_> = vm.heap().allocate_array(count - first);
    #[explode]
    for index in first..count {
        list.items()[index - first].set(vm.heap(), vm.transfer_get(index));
    }
    list
}

#[boundary]
fn transfer_list<'m>(vm: &'m Vm, list: List<'m>) {
    vm.transfer_all(list.items().iter().map(Field::get));
}

#[capture]
#[inline(never)]
pub fn vararg(vm: &Vm, code: &Code, registers: Registers<'_>, step: &Step) {
    let extra = if let Value::List(list) = registers.get(vm, code.varargs_slot) {
        Some(list)
    } else {
        None
    };
    if step.number >= 0 {
        #[explode]
        for index in 0..step.number as usize {
            let value = match extra {
                Some(list) if index < list.len() => list.items()[index].get(),
                _ => Value::Nil,
            };
            registers.set(step.a.plus(index), value);
        }
        return;
    }
    let Some(list) = extra else { return vm.transfer_none() };
    let count = step.call_info().results.apply(list.len());
    if !is_constant(count) {
        return transfer_list(vm, list);
    }
    // SAFETY: the list was in the buffer before, and each value is set.
    unsafe {
        vm.transfer_start(count);
        #[explode]
        for index in 0..count {
            vm.transfer_set(index, list.items()[index].get());
        }
    }
}

#[boundary]
#[cold]
fn too_many_values(vm: &mut Vm) -> Thrown {
    error::raise(vm, "stack overflow")
}

/// Puts the step's registers, and then the open list if it has one, in the transfer buffer. With a `gap` of 1, its
/// function goes first.
#[capture]
#[inline(always)]
pub fn gather(vm: &mut Vm, registers: Registers<'_>, step: &Step, gap: usize) -> Outcome {
    let count = step.small as usize;
    // SAFETY: the length stays within the limit, and each new place is set.
    unsafe {
        if !step.is_set {
            vm.transfer_start(gap + count);
        } else if gap + count > 0 {
            if vm.transfer_len() > MAXIMUM_TRANSFER {
                step.seen.enter(case::THREW);
                return Err(too_many_values(vm));
            }
            vm.transfer_shift((gap + count) as isize);
        }
        if gap > 0 {
            vm.transfer_set(0, registers.get(vm, step.c));
        }
        #[explode]
        for index in 0..count {
            vm.transfer_set(gap + index, registers.get(vm, step.b.plus(index)));
        }
    }
    Ok(())
}

/// What is left to do of a call.
#[derive(Clone, Copy, PartialEq, Eq, gradal_framework::Data)]
enum Prepared {
    Done,
    Call,
    TailCall,
}

/// Finds the function for the list in the transfer buffer. If it has a fast path that applies, that is all.
#[capture]
#[inline(always)]
fn prepare(vm: &mut Vm, step: &Step, is_tail: bool) -> Outcome<Prepared> {
    if !matches!(vm.transfer_get(0), Value::Function(_)) {
        slow::resolve_callee(vm, step)?;
    }
    let Value::Function(function) = vm.transfer_get(0) else { unreachable!() };
    let callee = step.call_info().site.select(vm, function.target);
    let code = &callee.target.contents().code;
    let builtin = if !in_compiled_code() || is_constant(callee.target) {
        code.builtin
    } else {
        Builtin::None
    };
    if builtin != Builtin::None {
        if builtins::run(vm, step, builtin) || builtins::decline(vm, step, builtin) {
            return Ok(Prepared::Done);
        }
        let Value::Function(function) = vm.transfer_get(0) else { unreachable!() };
        vm.prepare_call(step.call_info().site.select(vm, function.target));
        return Ok(Prepared::Call);
    }
    // A native function sees its caller, even one that would have made a tail call.
    if is_tail && code.kind == Kind::Lua {
        let _ = vm.tail_call(callee);
        return Ok(Prepared::TailCall);
    }
    vm.prepare_call(callee);
    Ok(Prepared::Call)
}

#[capture]
#[inline(always)]
pub fn finish(vm: &mut Vm, step: &Step) -> Outcome {
    if vm.call().is_ok() {
        return Ok(());
    }
    step.seen.enter(case::THREW);
    Err(Thrown)
}

/// Calls the list in the transfer buffer, and takes `wanted` results.
#[capture]
#[inline(always)]
pub fn call_gathered(vm: &mut Vm, step: &Step, wanted: i32) -> Outcome {
    if prepare(vm, step, false)? == Prepared::Call {
        finish(vm, step)?;
        if wanted != 0 {
            step.call_info().results.apply(vm.transfer_len());
        }
    }
    Ok(())
}

#[capture]
#[inline(always)]
pub fn receive(vm: &Vm, registers: Registers<'_>, first: gradal_framework::Slot, count: usize) {
    if count == 1 {
        return registers.receive_one(vm, first);
    }
    #[explode]
    for index in 0..count {
        registers.set(first.plus(index), vm.transfer_get(index));
    }
    vm.transfer_discard();
}

#[capture]
#[inline(always)]
pub fn call(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    gather(vm, registers, step, 1)?;
    let position = step.position().wrapping_add(DURING_CALL);
    registers.frame.set_position(position);
    registers.frame.forget_dead(position);
    call_gathered(vm, step, step.number)?;
    if step.number >= 0 {
        receive(vm, registers, step.a, step.number as usize);
    }
    Ok(())
}

#[capture]
#[inline(always)]
pub fn tail_call(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome<Exit> {
    gather(vm, registers, step, 1)?;
    match prepare(vm, step, true)? {
        Prepared::TailCall => return Ok(Exit::TailCall),
        Prepared::Call => finish(vm, step)?,
        Prepared::Done => {}
    }
    leave(vm)
}

#[capture]
#[inline(always)]
fn leave(vm: &mut Vm) -> Outcome<Exit> {
    if !in_compiled_code() && vm.realm().is_hooked.get() {
        hooks::on_return(vm)?;
    }
    Ok(Exit::Return)
}

#[capture]
#[inline(always)]
pub fn return_values(
    vm: &mut Vm,
    code: &Code,
    registers: Registers<'_>,
    step: &Step,
) -> Outcome<Exit> {
    gather(vm, registers, step, 0)?;
    if step.number != 0 {
        loops::close_all(vm, code, registers, step)?;
    }
    leave(vm)
}

#[capture]
#[inline(never)]
pub fn closure(vm: &Vm, registers: Registers<'_>, step: &Step) {
    let target = registers.frame.target(vm).constants.children.items()[step.number as usize];
    let sources = &target.contents().code.sources;
    let function = Function::allocate(vm, target, sources.len());
    #[explode]
    for index in 0..sources.len() {
        let source = &sources[index];
        let cell = if source.is_register {
            registers.cell(vm, source.register)
        } else {
            registers.upvalue(vm, source.upvalue)
        };
        function.items()[index].set(vm.heap(), Some(cell));
    }
    registers.set(step.a, Value::Function(function));
}
