//! Coroutines, and what each has of its own: a message handler and the values waiting to be closed.

use gradal_framework::{Fiber, Field, Gc, Layout, Outcome, Thrown};

use crate::meta::{self, Event};
use crate::{Lua, Value, Vm, error};

#[derive(Layout)]
pub struct Coroutine<'m> {
    /// The main coroutine has none.
    pub fiber: Option<Fiber<Lua>>,
    /// That of the innermost `xpcall`, or nil if a `pcall` is further in.
    pub handler: Field<Value<'m>>,
    /// The latest value to be closed. An error leaves them here for whoever catches it.
    pub closing: Field<Option<Gc<'m, Closing<'m>>>>,
}

/// A value to be closed.
#[derive(Layout)]
pub struct Closing<'m> {
    pub value: Value<'m>,
    pub register: u8,
    pub earlier: Option<Gc<'m, Closing<'m>>>,
    pub is_first_of_frame: bool,
}

impl<'m> Coroutine<'m> {
    pub fn main() -> Coroutine<'m> {
        Coroutine { fiber: None, handler: Field::default(), closing: Field::default() }
    }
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
/// Each gets the realm's error, which a failing one replaces.
pub fn close_after_error(vm: &mut Vm) {
    vm.scope_of_transfer(|vm, scope| {
        let error = scope.push(vm, error::take(vm));
        while let Some(latest) = vm.realm().running.get().closing.get()
            && !scope.get(vm, 0).is_identical(Value::Closing(latest))
        {
            vm.transfer_one(scope.get(vm, error));
            if let Err(Thrown) = close_latest(vm) {
                scope.set(error, error::take(vm));
            }
        }
        vm.realm().error.set(vm.heap(), scope.get(vm, error));
    });
}
