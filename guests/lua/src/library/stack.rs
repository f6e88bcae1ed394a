//! The levels of a coroutine's stack as Lua sees them: their names, their variables, and tracebacks.

use gradal_framework::{CallStack, FrameView, Gc};

use super::values::entries;
use crate::bytecode::{Instruction, Name, NameKind, Pc, Prototype, Register};
use crate::coroutine::Coroutine;
use crate::hooks::{self, Transfer};
use crate::native::Arguments;
use crate::{Code, Lua, Value, Vm};

/// One active function.
#[derive(Clone, Copy)]
pub struct Level<'m> {
    vm: &'m Vm,
    frame: FrameView<'m, Lua>,
    caller: Option<FrameView<'m, Lua>>,
    /// What the function is receiving or returning, if a hook has interrupted it there.
    transfer: Option<Transfer<'m>>,
}

/// The levels of a coroutine, innermost first. The natives that call hooks and finalizers are not among them.
pub fn levels<'m>(
    calls: CallStack<'m, Lua>,
    coroutine: Gc<'m, Coroutine<'m>>,
) -> impl Iterator<Item = Level<'m>> {
    let vm = calls.mutator();
    let is_running = coroutine == vm.realm().running.get();
    let mut frames = if is_running {
        calls.frames()
    } else {
        calls.frames_of(coroutine.contents().fiber.as_ref())
    }
    .peekable();
    std::iter::from_fn(move || {
        let mut transfer = None;
        while let Some(hidden) = frames.next_if(|&frame| hidden_role(vm, frame).is_some()) {
            transfer = hooks::transfer_of(vm, hidden);
        }
        Some(Level { vm, frame: frames.next()?, caller: frames.peek().copied(), transfer })
    })
}

/// If a frame is not a level, the name that it gives to the function it calls.
fn hidden_role<'m>(vm: &'m Vm, frame: FrameView<'m, Lua>) -> Option<Name<'m>> {
    let runs = |function| matches!(function, Value::Function(function) if function.target == frame.target());
    if runs(vm.realm().hook_caller.get()) {
        return Some(Name { kind: NameKind::Hook, name: b"?" });
    }
    runs(vm.realm().finalizer_caller.get())
        .then_some(Name { kind: NameKind::Metamethod, name: b"__gc" })
}

/// A variable of an active function.
pub struct Variable<'m> {
    pub name: &'m [u8],
    place: Place<'m>,
}

enum Place<'m> {
    /// `is_internal` if the interpreter relies on what it holds.
    Slot {
        frame: FrameView<'m, Lua>,
        slot: usize,
        is_internal: bool,
    },
    Field(&'m gradal_framework::Field<Value<'m>>),
    /// Among the values that a hook preserves.
    Transferred(Arguments<'m>, usize),
    /// Among those of a native function, which relies on what it has checked.
    Native(Arguments<'m>, usize),
}

impl<'m> Variable<'m> {
    pub fn get(&self, vm: &'m Vm) -> Value<'m> {
        let value = match self.place {
            Place::Slot { frame, slot, .. } => frame.get(slot),
            Place::Field(field) => field.get(),
            Place::Transferred(scope, index) | Place::Native(scope, index) => scope.get(vm, index),
        };
        match value {
            Value::Cell(cell) => cell.value.get(),
            Value::List(_) | Value::Closing(_) | Value::Cursor(_) | Value::Property(_) => {
                Value::Nil
            }
            _ => value,
        }
    }

    /// Says whether the variable may be changed.
    pub fn set(&self, vm: &'m Vm, value: Value<'m>) -> bool {
        match self.place {
            Place::Slot { is_internal: true, .. } | Place::Native(..) => return false,
            Place::Slot { frame, slot, .. } => match frame.get(slot) {
                Value::Cell(cell) => {
                    vm.realm().cells_are_untouched.invalidate(vm);
                    cell.value.set(vm.heap(), value);
                }
                _ => frame.set(slot, value),
            },
            Place::Field(field) => field.set(vm.heap(), value),
            Place::Transferred(scope, index) => scope.set(index, value),
        }
        true
    }
}

fn instruction_of(frame: FrameView<'_, Lua>) -> Option<(&Prototype, Pc)> {
    let code = &frame.target().contents().code;
    Some((code.prototype()?, code.pc(frame.position())))
}

impl<'m> Level<'m> {
    pub fn function(self) -> Value<'m> {
        self.frame.get(Code::FUNCTION_SLOT)
    }

    pub fn is_tail_call(self) -> bool {
        self.frame.is_tail_call()
    }

    pub fn line(self) -> Option<u32> {
        instruction_of(self.frame).and_then(|(prototype, pc)| prototype.line(pc))
    }

    /// What the caller calls the function.
    pub fn name(self) -> Option<Name<'m>> {
        let caller = self.caller.filter(|_| !self.is_tail_call())?;
        hidden_role(self.vm, caller)
            .or_else(|| instruction_of(caller).and_then(|(code, pc)| code.describe_callee(pc)))
    }

    /// The function's name in a loaded module, as in `string.rep` or `print`.
    pub fn global_name(self) -> Option<Vec<u8>> {
        let function = self.function();
        let key_in = |table| {
            entries(table).find_map(|entry| match entry {
                (Value::String(key), value) if value.is_identical(function) => Some(key.items()),
                _ => None,
            })
        };
        let loaded = self.vm.realm().library.loaded();
        let qualified = entries(loaded).find_map(|entry| match entry {
            (Value::String(name), Value::Table(module)) if name.items() == b"_G" => {
                Some(key_in(module)?.to_vec())
            }
            (Value::String(name), Value::Table(module)) => {
                Some([name.items(), b".", key_in(module)?].concat())
            }
            _ => None,
        });
        qualified.or_else(|| Some(key_in(loaded)?.to_vec()))
    }

    /// The number of the first variable that is being received or returned, and how many there are.
    pub fn transferred(self) -> (usize, usize) {
        match (self.transfer, instruction_of(self.frame)) {
            (None, _) => (0, 0),
            (Some(Transfer { is_return: false, .. }), Some((prototype, _))) => {
                (1, prototype.parameter_count.into())
            }
            (Some(Transfer { is_return: false, count, .. }), None) => (1, count),
            (Some(Transfer { count, .. }), _) => (self.own_variables() + 1, count),
        }
    }

    /// How many locals and temporaries the function has now.
    fn own_variables(self) -> usize {
        let Some((prototype, pc)) = instruction_of(self.frame) else {
            return self.frame.scope().map_or(0, |scope| scope.len().saturating_sub(1));
        };
        let locals = prototype.locals_at(pc).count();
        match prototype.instructions[pc as usize] {
            // The temporaries that wait for a call lie below those that it takes and gives.
            Instruction::Call { function, first, to, .. } => [function, first, to]
                .into_iter()
                .map(usize::from)
                .filter(|&used| used >= locals)
                .min()
                .unwrap_or(locals),
            Instruction::TailCall { .. } | Instruction::Return { .. } => locals,
            _ => prototype.register_count.into(),
        }
    }

    /// A local or a temporary by its number from 1, or an extra argument by its number from -1.
    pub fn variable(self, number: i64) -> Option<Variable<'m>> {
        let index = number.unsigned_abs().checked_sub(1)? as usize;
        if number < 0 {
            let Value::List(extra) = self.frame.get(self.frame.target().code.varargs_slot()?)
            else {
                return None;
            };
            return Some(Variable {
                name: b"(vararg)",
                place: Place::Field(extra.items().get(index)?),
            });
        }
        let (running, own) = (instruction_of(self.frame), self.own_variables());
        let temporary: &[u8] = if running.is_some() { b"(temporary)" } else { b"(C temporary)" };
        if index >= own {
            let transfer = self
                .transfer
                .filter(|transfer| transfer.is_return || own == 0 && running.is_none())?;
            let place = Place::Transferred(transfer.values, transfer.first + index - own);
            return (index - own < transfer.count).then_some(Variable { name: temporary, place });
        }
        let Some((prototype, pc)) = running else {
            return Some(Variable {
                name: temporary,
                place: Place::Native(self.frame.scope()?, index + 1),
            });
        };
        let (local, slot) =
            (prototype.locals_at(pc).nth(index), Code::register_slot(index as Register));
        let is_internal = match local {
            Some(local) => is_loop_state(prototype, local.register, local.start),
            // A constructor's table.
            None => matches!(self.frame.get(slot), Value::Table(_)),
        };
        let name = local.and_then(|local| local.name.as_deref()).unwrap_or(temporary);
        Some(Variable { name, place: Place::Slot { frame: self.frame, slot, is_internal } })
    }

    fn describe(self, out: &mut Vec<u8>) {
        let prototype = instruction_of(self.frame).map(|(prototype, _)| prototype);
        let source = prototype.map_or(b"[C]".to_vec(), Prototype::short_source);
        let line = self.line().map_or(String::new(), |line| format!("{line}:"));
        let function = match (
            self.global_name(),
            self.name(),
            prototype.map(|prototype| prototype.line_defined),
        ) {
            (Some(name), ..) => [b"function '", &name[..], b"'"].concat(),
            (_, Some(name), _) => name.to_string().into(),
            (.., Some(0)) => b"main chunk".into(),
            (.., Some(line)) => {
                [b"function <", &source[..], format!(":{line}>").as_bytes()].concat()
            }
            _ => b"?".into(),
        };
        out.extend_from_slice(
            &[b"\n\t", &source[..], b":", line.as_bytes(), b" in ", &function].concat(),
        );
        if self.is_tail_call() {
            out.extend_from_slice(b"\n\t(...tail calls...)");
        }
    }
}

/// Whether the local in `register` whose scope starts at `start` is hidden state of a loop.
fn is_loop_state(prototype: &Prototype, register: Register, start: Pc) -> bool {
    matches!(
        prototype.instructions[start as usize],
        Instruction::ForPrepare { base, .. } | Instruction::GenericForPrepare { base, .. } if register >= base
    )
}

/// Appends a traceback of `levels`, without the middle of a long one.
pub fn traceback<'m>(mut levels: impl Iterator<Item = Level<'m>>, out: &mut Vec<u8>) {
    const FIRST: usize = 10;
    const LAST: usize = 11;
    out.extend_from_slice(b"stack traceback:");
    levels.by_ref().take(FIRST).for_each(|level| level.describe(out));
    let (mut last, mut count) = (std::collections::VecDeque::new(), 0);
    for level in levels {
        count += 1;
        last.push_back(level);
        if last.len() > LAST + 1 {
            last.pop_front();
        }
    }
    if count > LAST + 1 {
        last.pop_front();
        // The reference counts one level too few.
        out.extend_from_slice(
            format!("\n\t...\t(skipping {} levels)", count - LAST - 1).as_bytes(),
        );
    }
    last.into_iter().for_each(|level| level.describe(out));
}
