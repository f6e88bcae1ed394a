//! Coroutines, and what each has of its own: a message handler and the values waiting to be closed.

use std::cell::Cell;

use gradal_framework::{
    Fiber, FiberError, FiberStatus, Field, Gc, Layout, MAXIMUM_TRANSFER, Outcome, Thrown,
};

use crate::function::FunctionRef;
use crate::hooks::{self, Hook};
use crate::meta::{self, Event};
use crate::native::Arguments;
use crate::{Lua, Value, Vm, error};

/// How many coroutines may be waiting for one another.
const MAXIMUM_RESUME_DEPTH: u32 = 195;

#[derive(Default, Layout)]
pub struct Coroutine<'m> {
    /// The main coroutine has none.
    pub fiber: Option<Fiber<Lua>>,
    /// That of the innermost `xpcall`, or nil if a `pcall` is further in. False says that nothing catches an error,
    /// and that the coroutine is to stop where it fails, with its frames left for the debug library.
    pub handler: Field<Value<'m>>,
    /// The latest value to be closed. An error leaves them here for whoever catches it.
    pub closing: Field<Option<Gc<'m, Closing<'m>>>>,
    /// Its function until it starts, and its error from when it fails until it is closed.
    pending: Field<Value<'m>>,
    pub has_failed: Cell<bool>,
    /// How many calls of `pcall` and `xpcall` it is inside.
    pub(crate) protected_depth: Cell<u32>,
    #[untraced]
    pub(crate) hook: Hook,
}

/// A value to be closed.
#[derive(Layout)]
pub struct Closing<'m> {
    pub value: Value<'m>,
    pub register: u8,
    pub earlier: Option<Gc<'m, Closing<'m>>>,
    pub is_first_of_frame: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Suspended,
    Running,
    Normal,
    Dead,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Suspended => "suspended",
            Status::Running => "running",
            Status::Normal => "normal",
            Status::Dead => "dead",
        }
    }
}

impl<'m> Coroutine<'m> {
    pub fn main() -> Coroutine<'m> {
        Coroutine::default()
    }

    /// If it `keeps_frames`, its stack can be inspected after an error.
    pub fn new(vm: &'m Vm, function: FunctionRef<'m>, keeps_frames: bool) -> Gc<'m, Coroutine<'m>> {
        vm.heap().allocate(Coroutine {
            fiber: Some(Fiber::new(vm, start)),
            handler: Field::new(if keeps_frames { Value::False } else { Value::Nil }),
            pending: Field::new(Value::Function(function)),
            ..Coroutine::default()
        })
    }

    #[inline]
    pub fn status(&self, vm: &'m Vm) -> Status {
        match self.fiber.as_ref().map(Fiber::status) {
            _ if std::ptr::eq(self, vm.realm().running.get().contents()) => Status::Running,
            Some(FiberStatus::Unstarted | FiberStatus::Suspended) if !self.has_failed.get() => {
                Status::Suspended
            }
            None | Some(FiberStatus::Running | FiberStatus::Waiting) => Status::Normal,
            Some(_) => Status::Dead,
        }
    }
}

fn start(vm: &mut Vm) {
    let running = vm.realm().running.get();
    vm.transfer_prepend(running.pending.get());
    running.pending.set(vm.heap(), Value::Nil);
    if meta::call(vm).is_err() {
        note_failure(vm);
    }
}

fn note_failure(vm: &Vm) {
    let running = vm.realm().running.get();
    running.has_failed.set(true);
    running.pending.set(vm.heap(), vm.realm().error.get());
}

/// Ends the running coroutine with the realm's error, without unwinding it.
pub(crate) fn fail_in_place(vm: &mut Vm) -> ! {
    note_failure(vm);
    vm.suspend();
    unreachable!("nothing resumes a coroutine that has failed")
}

/// Runs `body` so that an error in it unwinds as far as the caller, which owns something that must be dropped.
#[inline]
pub fn unwinding(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> Outcome) -> Outcome {
    let Value::False = vm.realm().running.get().handler.get() else { return body(vm) };
    vm.realm().running.get().handler.set(vm.heap(), Value::Nil);
    let outcome = body(vm);
    vm.realm().running.get().handler.set(vm.heap(), Value::False);
    outcome
}

/// Resumes the coroutine that is first in the transfer buffer with the values after it, and leaves there what it yields
/// or returns. An error has met no message handler. `scope` is the innermost one.
#[inline(always)]
pub fn resume(vm: &mut Vm, scope: Arguments<'_>) -> Outcome {
    let (realm, Value::Coroutine(coroutine)) = (vm.realm(), vm.transfer_get(0)) else {
        return Err(error::throw_unhandled(vm, "cannot resume dead coroutine"));
    };
    let fiber = match (coroutine.status(vm), &coroutine.fiber) {
        (Status::Suspended, _) if realm.resume_depth.get() >= MAXIMUM_RESUME_DEPTH => {
            Err("C stack overflow")
        }
        (Status::Suspended, Some(fiber)) => Ok(fiber.clone()),
        (Status::Dead, _) => Err("cannot resume dead coroutine"),
        _ => Err("cannot resume non-suspended coroutine"),
    };
    let fiber = fiber.map_err(|message| error::throw_unhandled(vm, message))?;
    let resumer = scope.push(vm, Value::Coroutine(realm.running.get()));
    let native_depth =
        realm.native_depth.replace(u32::from(fiber.status() == FiberStatus::Suspended));
    realm.resume_depth.set(realm.resume_depth.get() + 1);
    switch_to(vm, Value::Coroutine(coroutine));
    vm.transfer_skip(1);

    let outcome = vm.resume(fiber);

    let (realm, coroutine) = (vm.realm(), switch_to(vm, scope.get(vm, resumer)));
    realm.resume_depth.set(realm.resume_depth.get() - 1);
    realm.native_depth.set(native_depth);
    match outcome {
        Ok(FiberStatus::Suspended)
            if !coroutine.has_failed.get() && vm.transfer_len() < MAXIMUM_TRANSFER =>
        {
            Ok(())
        }
        _ => finish_resuming(vm, coroutine, outcome),
    }
}

/// Makes a coroutine the running one, and gives the one that was.
#[inline(always)]
fn switch_to<'m>(vm: &'m Vm, coroutine: Value<'m>) -> Gc<'m, Coroutine<'m>> {
    let (realm, previous) = (vm.realm(), vm.realm().running.get());
    let Value::Coroutine(coroutine) = coroutine else { unreachable!("only a coroutine can run") };
    realm.running.set(vm.heap(), coroutine);
    realm.is_hooked.set(coroutine.hook.is_set());
    previous
}

#[inline(never)]
fn finish_resuming<'m>(
    vm: &'m Vm,
    coroutine: Gc<'m, Coroutine<'m>>,
    outcome: Result<FiberStatus, FiberError>,
) -> Outcome {
    if coroutine.hook.is_set() {
        hooks::review(vm);
    }
    match outcome {
        Err(error) => Err(error::throw_unhandled(vm, &format!("cannot resume coroutine: {error}"))),
        Ok(_) if coroutine.has_failed.get() => Err(Thrown),
        Ok(_) if vm.transfer_len() >= MAXIMUM_TRANSFER => {
            Err(error::throw_unhandled(vm, "too many results to resume"))
        }
        Ok(_) => Ok(()),
    }
}

/// Ends the suspended or dead coroutine in the transfer buffer, and does [`close_variables`].
pub fn close(vm: &mut Vm) -> Outcome {
    if let Value::Coroutine(coroutine) = vm.transfer_get(0) {
        coroutine.fiber.iter().for_each(Fiber::abandon);
        hooks::review(vm);
    }
    close_variables(vm)
}

/// Closes the pending values of the coroutine in the transfer buffer, on the current stack. It fails if the coroutine
/// had failed or a closing method does, and the error has met no message handler.
pub fn close_variables(vm: &mut Vm) -> Outcome {
    vm.scope(|vm, scope| {
        let closer = scope.push(vm, Value::Coroutine(switch_to(vm, vm.transfer_get(0))));
        let running = vm.realm().running.get();
        let had_failed = running.has_failed.replace(false);
        vm.realm()
            .error
            .set(vm.heap(), if had_failed { running.pending.get() } else { Value::Nil });
        running.pending.set(vm.heap(), Value::Nil);
        running.handler.set(vm.heap(), Value::Nil);
        vm.transfer_one(Value::Nil);
        let has_failed = close_after_error(vm);
        switch_to(vm, scope.get(vm, closer));
        if had_failed || has_failed { Err(Thrown) } else { Ok(()) }
    })
}

/// Takes the running coroutine's latest value off its list and closes it, with the error in the transfer buffer.
pub fn close_latest(vm: &mut Vm) -> Outcome {
    let running = vm.realm().running.get();
    let latest = running.closing.get().expect("a value is waiting to be closed");
    running.closing.set(vm.heap(), latest.earlier);
    vm.transfer_three(
        meta::metamethod(vm, latest.value, Event::Close),
        latest.value,
        vm.transfer_get(0),
    );
    meta::call(vm)
}

/// After catching an error: closes the values that were marked after the one in the transfer buffer (nil for none).
/// Each gets the realm's error, which a failing one replaces. Says whether one has failed.
pub fn close_after_error(vm: &mut Vm) -> bool {
    vm.scope_of_transfer(|vm, scope| {
        let (error, mut has_failed) = (scope.push(vm, error::take(vm)), false);
        while let Some(latest) = vm.realm().running.get().closing.get()
            && !scope.get(vm, 0).is_identical(Value::Closing(latest))
        {
            vm.transfer_one(scope.get(vm, error));
            if let Err(Thrown) = close_latest(vm) {
                scope.set(error, error::take(vm));
                has_failed = true;
            }
        }
        vm.realm().error.set(vm.heap(), scope.get(vm, error));
        has_failed
    })
}
