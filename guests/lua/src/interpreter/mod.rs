//! The interpreter, which is also all there is of a compiler for Lua: the engine evaluates it on a function's steps.
//!
//! Each step first tries the cases that its profile has seen, in code that the partial evaluator sees through. Anything
//! else goes to [`slow`], which does the operation in full and teaches the profile, or in compiled code deoptimizes.

mod builtins;
mod calls;
mod code;
mod dispatch;
mod fields;
mod items;
mod learn;
mod loops;
mod lower;
mod operators;
mod protected;
mod slow;
mod step;

use gradal_framework::{
    Exit, Frame, Language, Loop, Outcome, Thrown, boundary, capture, in_compiled_code,
};

pub use code::Code;

use crate::function::Constants;
use crate::realm::Realm;
use crate::{Value, Vm, error, hooks, meta, native};
use code::Kind;

/// The language, as the engine knows it.
pub struct Lua;

#[capture]
impl Language for Lua {
    type Value<'m> = Value<'m>;
    type Code = Code;
    type Constants<'m> = Constants<'m>;
    type Realm<'m> = Realm<'m>;

    #[inline(always)]
    fn execute(vm: &mut Vm, code: &Code, frame: Frame<'_, Lua>) -> Exit {
        let outcome = if code.kind == Kind::Lua {
            enter(vm, code, frame)
        } else {
            enter_native(vm, code, frame)
        };
        match outcome {
            Ok(exit) => exit,
            Err(_) => Exit::Throw,
        }
    }

    #[native]
    fn stack_overflow(vm: &mut Vm, again: bool) -> Thrown {
        if again {
            error::throw_unhandled(vm, "error in error handling")
        } else {
            error::raise(vm, "stack overflow")
        }
    }

    #[native]
    fn at_safepoint(vm: &mut Vm) -> Outcome {
        hooks::review(vm);
        meta::run_finalizers(vm);
        if vm.take_interrupt() { Err(error::raise(vm, "interrupted!")) } else { Ok(()) }
    }

    #[native]
    fn name(code: &Code) -> String {
        code.name()
    }

    #[native]
    fn live_slots(code: &Code, position: usize) -> Option<&[u64]> {
        code.live_slots(position)
    }

    #[native]
    fn loop_end(code: &Code, position: usize) -> Option<usize> {
        code.loop_end(position)
    }

    #[native]
    fn line(code: &Code, position: usize) -> u32 {
        code.prototype().and_then(|prototype| prototype.line(code.pc(position))).unwrap_or(0)
    }
}

#[capture]
#[inline(always)]
fn enter(vm: &mut Vm, code: &Code, frame: Frame<'_, Lua>) -> Outcome<Exit> {
    calls::receive_arguments(vm, code, frame);
    let mut position = code.start;
    if !in_compiled_code() && vm.realm().is_hooked.get() {
        position = code.hooked_position(position);
        frame.set_position(position);
        hooks::on_call(vm)?;
    }
    code.run(vm, frame, position)
}

#[capture]
#[inline(never)]
fn enter_native(vm: &mut Vm, code: &Code, frame: Frame<'_, Lua>) -> Outcome<Exit> {
    frame.set(step::FUNCTION, vm.transfer_get(0));
    if code.kind == Kind::Native || !protected::call(vm, code, frame)? {
        run_native(vm, code)?;
    }
    Ok(Exit::Return)
}

#[boundary]
#[inline(always)]
fn run_native(vm: &mut Vm, code: &Code) -> Outcome {
    native::run(vm, code.native_function())
}
