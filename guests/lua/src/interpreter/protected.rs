//! `pcall` and `xpcall`. They are no native functions, so that a coroutine can yield across them and compiled code can
//! inline them with their callee.

use gradal_framework::{Frame, Outcome, Slot, boundary, capture, in_compiled_code};

use super::code::Kind;
use super::step::case;
use super::{Code, Lua};
use crate::{Value, Vm, coroutine, error, hooks, meta};

pub const FRAME_SLOTS: u16 = 3;
/// As in the reference. Rethrowing a message through each level takes time quadratic in the depth.
const MAXIMUM_DEPTH: u32 = 200;

/// Says whether the arguments were good and the depth allowed, and the call is made.
#[capture]
#[inline(always)]
pub fn call(vm: &mut Vm, code: &Code, frame: Frame<'_, Lua>) -> Outcome<bool> {
    let (outer_handler, outer_closing) = (Slot::new(1), Slot::new(2));
    let has_handler = code.kind == Kind::Xpcall;
    let count = code.arguments.apply(vm.transfer_len());
    let depth = vm.realm().running.get().protected_depth.get();
    if count < 2
        || depth >= MAXIMUM_DEPTH
        || has_handler && !matches!(vm.transfer_get(2), Value::Function(_))
    {
        code.seen.enter(case::GENERIC);
        return Ok(false);
    }
    if !in_compiled_code() && vm.realm().is_hooked.get() {
        hooks::on_call(vm)?;
    }
    let running = vm.realm().running.get();
    running.protected_depth.set(depth.wrapping_add(1));
    frame.set(outer_handler, running.handler.get());
    if let Some(closing) = running.closing.get() {
        code.seen.enter(case::METAMETHOD);
        frame.set(outer_closing, Value::Closing(closing));
    }
    if has_handler {
        let callee = vm.transfer_get(1);
        running.handler.set(vm.heap(), vm.transfer_get(2));
        vm.transfer_skip(2);
        // SAFETY: the handler's place is left.
        unsafe { vm.transfer_set(0, callee) };
    } else {
        running.handler.set(vm.heap(), Value::Nil);
        vm.transfer_skip(1);
    }

    if call_callee(vm, code).is_ok() {
        code.program.calls[0].results.apply(vm.transfer_len());
        vm.transfer_prepend(Value::True);
    } else {
        code.seen.enter(case::THREW);
        vm.transfer_one(frame.get(vm, outer_closing));
        recover(vm);
    }
    let running = vm.realm().running.get();
    running.protected_depth.set(running.protected_depth.get().wrapping_sub(1));
    running.handler.set(vm.heap(), frame.get(vm, outer_handler));
    if !in_compiled_code() && vm.realm().is_hooked.get() {
        hooks::on_return(vm)?;
    }
    Ok(true)
}

#[capture]
#[inline(always)]
fn call_callee(vm: &mut Vm, code: &Code) -> Outcome {
    if !matches!(vm.transfer_get(0), Value::Function(_)) {
        code.seen.enter(case::APART);
        meta::resolve_callee(vm)?;
    }
    let Value::Function(function) = vm.transfer_get(0) else { unreachable!() };
    vm.prepare_call(code.program.calls[0].site.select(vm, function.target));
    vm.call()
}

#[boundary]
fn recover(vm: &mut Vm) {
    coroutine::close_after_error(vm);
    vm.transfer_two(Value::False, error::take(vm));
}
