//! The hooks of `debug.sethook`.
//!
//! While any live coroutine has a hook, nothing is compiled. While the running one has, the realm `is_hooked`, and Lua
//! functions run a second copy of their steps that comes here before each instruction. The interpreter's three calls
//! leave the transfer buffer as they find it.

use std::cell::Cell;

use gradal_framework::{FrameView, Gc, Outcome, boundary};

use crate::bytecode::Pc;
use crate::coroutine::{Coroutine, Status};
use crate::native::Arguments;
use crate::table::{Table, TableRef};
use crate::{Lua, Value, Vm, meta, string};

/// The events that a hook wants.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mask {
    pub calls: bool,
    pub returns: bool,
    pub lines: bool,
    /// How many instructions lie between count events, or zero for none.
    pub count: u32,
}

/// A coroutine's hook, apart from its function.
#[derive(Default)]
pub struct Hook {
    mask: Cell<Mask>,
    until_count: Cell<u32>,
    /// The last instruction that the innermost Lua function ran, if it has run one.
    last_pc: Cell<Option<Pc>>,
    /// The hook or a finalizer is running, and has no events.
    pub is_suppressed: Cell<bool>,
}

impl Hook {
    #[inline]
    pub fn is_set(&self) -> bool {
        self.mask.get() != Mask::default()
    }
}

/// The hook functions by coroutine: a weak table in the registry, made by the first [`set`].
fn functions(vm: &Vm) -> TableRef<'_> {
    let realm = vm.realm();
    realm.hook_functions.get().unwrap_or_else(|| {
        let (functions, name) = (Table::create(vm), |text: &str| string::new(vm, text.as_bytes()));
        let metatable = Table::create(vm);
        metatable.set_field(vm, name("__mode"), Value::String(name("k")));
        meta::set_metatable(vm, Value::Table(functions), Some(metatable));
        realm.registry().set_field(vm, name("_HOOKKEY"), Value::Table(functions));
        realm.hook_functions.set(vm.heap(), Some(functions));
        let hooked = Table::create(vm);
        meta::set_metatable(vm, Value::Table(hooked), Some(metatable));
        realm.hooked_coroutines.set(vm.heap(), Some(hooked));
        functions
    })
}

pub fn set<'m>(vm: &'m Vm, coroutine: Gc<'m, Coroutine<'m>>, function: Value<'m>, mask: Mask) {
    coroutine.hook.mask.set(mask);
    coroutine.hook.until_count.set(mask.count);
    let function = if coroutine.hook.is_set() { function } else { Value::Nil };
    for table in [functions(vm)].into_iter().chain(vm.realm().hooked_coroutines.get()) {
        table.set(vm, Value::Coroutine(coroutine), function).expect("a coroutine is a valid key");
    }
    vm.realm().is_hooked.set(vm.realm().running.get().hook.is_set());
    review(vm);
}

pub fn get<'m>(vm: &'m Vm, coroutine: Gc<'m, Coroutine<'m>>) -> Option<(Value<'m>, Mask)> {
    coroutine
        .hook
        .is_set()
        .then(|| (functions(vm).get(Value::Coroutine(coroutine)), coroutine.hook.mask.get()))
}

/// Pauses compilation if a live coroutine has a hook, and otherwise lets it go on.
pub fn review(vm: &Vm) {
    let Some(hooked) = vm.realm().hooked_coroutines.get() else { return };
    // Each dead one is met once, so all reviews together take linear time.
    while let Some((_, key @ Value::Coroutine(coroutine), _)) = hooked.entry_from(0) {
        if coroutine.status(vm) != Status::Dead {
            return vm.pause_compilation(true);
        }
        hooked.set(vm, key, Value::Nil).expect("a coroutine is a valid key");
    }
    vm.pause_compilation(false);
}

/// Where the arguments of [`call_hook`] have the values that were in the transfer buffer.
const SAVED: usize = 3;

/// A native function that stands between a hook and the function it interrupts. Its arguments are the event, the line
/// and the values to preserve, which it returns.
pub fn call_hook(vm: &mut Vm, arguments: Arguments<'_>) -> Outcome {
    if let Some((function @ Value::Function(_), _)) = get(vm, vm.realm().running.get()) {
        vm.transfer_three(function, arguments.get(vm, 1), arguments.get(vm, 2));
        meta::call(vm)?;
    }
    vm.transfer_all((SAVED..arguments.len()).map(|index| arguments.get(vm, index)));
    Ok(())
}

/// The arguments or results that a call or return event is about: `count` of `values` from `first` on.
#[derive(Clone, Copy)]
pub struct Transfer<'m> {
    pub is_return: bool,
    pub values: Arguments<'m>,
    pub first: usize,
    pub count: usize,
}

/// What is being transferred, if `frame` is that of [`call_hook`] for a call or a return.
pub fn transfer_of<'m>(vm: &'m Vm, frame: FrameView<'m, Lua>) -> Option<Transfer<'m>> {
    let values = frame.scope()?;
    let Value::String(event) = values.get(vm, 1) else { return None };
    let (is_return, first) = match event.items() {
        b"return" => (true, SAVED),
        // The function itself comes before its arguments.
        b"call" | b"tail call" => (false, SAVED + 1),
        _ => return None,
    };
    Some(Transfer { is_return, values, first, count: values.len().saturating_sub(first) })
}

fn report(vm: &mut Vm, event: &str, line: Option<u32>) -> Outcome {
    vm.transfer_prepend(line.map_or(Value::Nil, |line| Value::Integer(line.into())));
    vm.transfer_prepend(Value::String(string::new(vm, event.as_bytes())));
    vm.transfer_prepend(vm.realm().hook_caller.get());
    suppressed(vm, meta::call)
}

/// Runs `body` without events.
pub fn suppressed<R>(vm: &mut Vm, body: impl FnOnce(&mut Vm) -> R) -> R {
    let was_suppressed = vm.realm().running.get().hook.is_suppressed.replace(true);
    let result = body(vm);
    vm.realm().running.get().hook.is_suppressed.set(was_suppressed);
    result
}

/// The running coroutine's hook, unless it is to see nothing now.
fn active(vm: &Vm) -> Option<&Hook> {
    Some(&vm.realm().running.get().contents().hook)
        .filter(|hook| hook.is_set() && !hook.is_suppressed.get())
}

/// The innermost frame has just received its arguments.
#[boundary]
pub fn on_call(vm: &mut Vm) -> Outcome {
    let Some(hook) = active(vm) else { return Ok(()) };
    hook.last_pc.set(None);
    if !hook.mask.get().calls {
        return Ok(());
    }
    let is_tail_call = vm.call_stack().frames().next().is_some_and(FrameView::is_tail_call);
    report(vm, if is_tail_call { "tail call" } else { "call" }, None)
}

/// The innermost frame is about to return what is in the transfer buffer.
#[boundary]
pub fn on_return(vm: &mut Vm) -> Outcome {
    let Some(hook) = active(vm) else { return Ok(()) };
    if hook.mask.get().returns {
        report(vm, "return", None)?;
    }
    let caller =
        vm.call_stack().frames().nth(1).map(|frame| frame.target().code.pc(frame.position()));
    vm.realm().running.get().hook.last_pc.set(caller);
    Ok(())
}

/// The innermost frame is about to run the instruction at its position.
#[boundary]
pub fn on_instruction(vm: &mut Vm) -> Outcome {
    let Some(hook) = active(vm) else { return Ok(()) };
    let mask = hook.mask.get();
    if mask.count > 0 && hook.until_count.replace(hook.until_count.get() - 1) == 1 {
        hook.until_count.set(mask.count);
        report(vm, "count", None)?;
    }
    let calls = vm.call_stack();
    let (Some(hook), Some(frame)) = (active(calls.mutator()), calls.frames().next()) else {
        return Ok(());
    };
    let (code, position) = (&frame.target().contents().code, frame.position());
    let line_at = |pc| code.prototype().and_then(|prototype| prototype.line(pc));
    let (pc, line) = (code.pc(position), line_at(code.pc(position)));
    let is_new_line =
        hook.last_pc.replace(Some(pc)).is_none_or(|last| pc <= last || line_at(last) != line);
    if is_new_line && hook.mask.get().lines { report(vm, "line", line) } else { Ok(()) }
}
