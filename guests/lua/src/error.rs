//! Throwing and catching errors, and the wording of those that the interpreter raises.

use gradal_framework::{Outcome, Thrown};

use crate::bytecode::{Instruction, Name, Pc, Prototype, Side};
use crate::meta::{self, Event};
use crate::{Value, Vm, coroutine, native, string};

/// A message handler that keeps failing is given up at this depth of native calls.
const HOPELESS_DEPTH: u32 = native::MAXIMUM_NATIVE_DEPTH + 25;

/// Throws the first value in the transfer buffer. The message handler sees it first, with the stack as it is.
#[cold]
pub fn throw(vm: &mut Vm) -> Thrown {
    let (realm, value) = (vm.realm(), vm.transfer_get(0));
    let handler = realm.running.get().handler.get();
    if handler.is_nil() {
        realm.error.set(vm.heap(), value);
    } else if let Value::False = handler {
        realm.error.set(vm.heap(), value);
        coroutine::fail_in_place(vm);
    } else if realm.native_depth.get() >= HOPELESS_DEPTH {
        return throw_unhandled(vm, "error in error handling");
    } else {
        vm.transfer_two(handler, value);
        if native::without_yielding(vm, meta::call).is_ok() {
            vm.realm().error.set(vm.heap(), vm.transfer_get(0));
        }
    }
    Thrown
}

/// Passes on an error that was thrown inside [`coroutine::unwinding`].
pub fn rethrow(vm: &mut Vm) -> Thrown {
    if let Value::False = vm.realm().running.get().handler.get() {
        coroutine::fail_in_place(vm);
    }
    Thrown
}

/// Throws a message past the message handler.
pub fn throw_unhandled(vm: &Vm, message: &str) -> Thrown {
    vm.realm().error.set(vm.heap(), Value::String(string::new(vm, message.as_bytes())));
    Thrown
}

/// Takes what was thrown.
pub fn take(vm: &Vm) -> Value<'_> {
    let error = vm.realm().error.get();
    vm.realm().error.set(vm.heap(), Value::Nil);
    error
}

/// Throws a message that starts with the position of the function at `level`, if that is a Lua function. The innermost
/// is at level 0.
#[cold]
pub fn raise_at(vm: &mut Vm, level: usize, message: impl AsRef<[u8]>) -> Thrown {
    let mut text = position(vm, level);
    text.extend_from_slice(message.as_ref());
    vm.transfer_one(Value::String(string::new(vm, &text)));
    drop((text, message));
    throw(vm)
}

/// Throws a message about what the innermost function is doing.
#[cold]
pub fn raise(vm: &mut Vm, message: impl AsRef<[u8]>) -> Thrown {
    raise_at(vm, 0, message)
}

/// As in `file.lua:3: `, or nothing for a native function.
pub fn position(vm: &mut Vm, level: usize) -> Vec<u8> {
    let text = |prototype: &Prototype, pc| match prototype.line(pc) {
        Some(line) => [prototype.short_source(), format!(":{line}: ").into_bytes()].concat(),
        None => b"?:-1: ".to_vec(),
    };
    at_level(vm, level, text).unwrap_or_default()
}

fn at_level<R>(vm: &mut Vm, level: usize, inspect: impl FnOnce(&Prototype, Pc) -> R) -> Option<R> {
    let frame = vm.call_stack().frames().nth(level)?;
    let code = &frame.target().contents().code;
    Some(inspect(code.prototype()?, code.pc(frame.position())))
}

/// Calls what is in the transfer buffer with the handler nil. After an error, [`take`] gives it.
pub fn protect(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> Outcome) -> Outcome {
    vm.scope(|vm, scope| {
        let running = vm.realm().running.get();
        let handler = scope.push(vm, running.handler.get());
        let closing = scope.push(vm, running.closing.get().map_or(Value::Nil, Value::Closing));
        running.handler.set(vm.heap(), Value::Nil);
        let outcome = body(vm);
        if outcome.is_err() {
            vm.transfer_one(scope.get(vm, closing));
            coroutine::close_after_error(vm);
        }
        vm.realm().running.get().handler.set(vm.heap(), scope.get(vm, handler));
        outcome
    })
}

/// The name of a value's type in messages, which its metatable's `__name` can give.
pub fn type_name<'m>(vm: &'m Vm, value: Value<'m>) -> String {
    match (value, meta::metamethod(vm, value, Event::Name)) {
        (Value::Table(_) | Value::Userdata(_), Value::String(name)) => {
            String::from_utf8_lossy(name.items()).into_owned()
        }
        _ => value.type_of().name().into(),
    }
}

/// Which value of the running instruction an error is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    /// The left operand, or the value that is indexed.
    Left,
    Right,
    Callee,
    /// By its place among the operands of a concatenation.
    Nth(usize),
    /// One that a metamethod led to.
    Unnamed,
}

fn name_of(prototype: &Prototype, pc: Pc, operand: Operand) -> Option<Name<'_>> {
    use Instruction::*;
    let register = match (prototype.instructions[pc as usize], operand) {
        (_, Operand::Callee) => return prototype.describe_callee(pc),
        (GetGlobal { upvalue, .. } | SetGlobal { upvalue, .. }, Operand::Left) => {
            return prototype.describe_upvalue(upvalue);
        }
        (
            GetField { table, .. } | SetField { table, .. } | Method { object: table, .. },
            Operand::Left,
        ) => table,
        (GetIndex { table, .. } | SetIndex { table, .. }, Operand::Left) => table,
        (GetItem { table, .. } | SetItem { table, .. }, Operand::Left) => table,
        (Binary { left: register, .. }, Operand::Left)
        | (Binary { right: register, .. }, Operand::Right) => register,
        (BinaryConstant { operand, side: Side::Right, .. }, Operand::Left) => operand,
        (BinaryConstant { operand, side: Side::Left, .. }, Operand::Right) => operand,
        (Unary { operand, .. }, Operand::Left | Operand::Right) => operand,
        (Concat { first, .. }, Operand::Nth(index)) => first + index as u8,
        _ => return None,
    };
    prototype.describe_register(pc, register)
}

/// As in ` (local 'x')`, or nothing.
pub(crate) fn variable(vm: &mut Vm, operand: Operand) -> String {
    let describe = |prototype: &Prototype, pc| {
        name_of(prototype, pc, operand).map(|name| format!(" ({name})"))
    };
    at_level(vm, 0, describe).flatten().unwrap_or_default()
}

/// The name of the local variable that the running instruction marks to be closed.
pub(crate) fn local_name(vm: &mut Vm, register: u8) -> String {
    let name = |prototype: &Prototype, pc| {
        let local = [pc, pc + 1]
            .into_iter()
            .find_map(|pc| prototype.locals_at(pc).find(|local| local.register == register))?;
        Some(String::from_utf8_lossy(local.name.as_ref()?).into_owned())
    };
    at_level(vm, 0, name).flatten().unwrap_or_else(|| "?".into())
}

/// As in `attempt to index a nil value (local 'x')`.
#[cold]
pub(crate) fn type_error(vm: &mut Vm, action: &str, type_name: String, operand: Operand) -> Thrown {
    let message = format!("attempt to {action} a {type_name} value{}", variable(vm, operand));
    drop(type_name);
    raise(vm, message)
}
