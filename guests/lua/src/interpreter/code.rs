//! What the engine runs for a function, and what it may ask about that.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use gradal_framework::{
    Assumption, Cache, CountProfile, Data, ExternalBytes, Field, Flags, Gc, Layout, Slot, Tail,
    TargetShape, capture,
};

use super::builtins::Builtin;
use super::lower::{self, Program};
use super::step::{CallInfo, STEP_SIZE, Step};
use crate::Vm;
use crate::bytecode::{Capture, Count, Instruction, Loop, Pc, Prototype, Register, RegisterSet};
use crate::function::{Constants, Function, TargetRef, Upvalue};
use crate::native::NativeFunction;

/// One bit for the function, one for each register, and two for the slots after them.
type SlotSet = [u64; 5];

/// Added to the position of a call's step, it stands for the time when the callee has taken the arguments.
pub const DURING_CALL: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
#[repr(u8)]
pub enum Kind {
    Lua,
    Native,
    /// These two are written for the partial evaluator, and have a native function only for bad arguments.
    Pcall,
    Xpcall,
}

/// Where a new closure finds one of its cells.
#[derive(Layout)]
pub struct Source {
    pub is_register: bool,
    pub upvalue: u8,
    #[untraced]
    pub register: Slot,
}

#[derive(Layout)]
pub struct Code {
    #[untraced]
    pub(super) kind: Kind,
    #[untraced]
    pub(super) builtin: Builtin,
    pub(super) is_vararg: bool,
    pub(super) parameters: u8,
    /// Including the function itself.
    pub(super) arguments: CountProfile,
    /// The position of the first step.
    pub(super) start: usize,
    #[untraced]
    pub(super) varargs_slot: Slot,
    #[untraced]
    pub(super) closing_slot: Slot,
    pub(super) sources: Box<[Source]>,
    pub(crate) has_one_closure: Assumption,
    pub(crate) has_closure: Cell<bool>,
    pub(crate) only_closure:
        Cache<Tail<Function<'static>, Field<Option<Gc<'static, Upvalue<'static>>>>>>,
    /// The profile of `pcall` and `xpcall`, whose one call is the program's only site.
    pub(super) seen: Flags,
    pub(super) program: Program,
    #[untraced]
    origin: Origin,
    #[untraced]
    hooked: OnceCell<Box<[Step]>>,
    #[untraced]
    analysis: OnceCell<Analysis>,
}

enum Origin {
    Lua { prototype: Arc<Prototype>, _weight: ExternalBytes },
    Native { name: &'static str, function: NativeFunction },
}

struct Analysis {
    /// Before each instruction, and during its call.
    live: Vec<[SlotSet; 2]>,
    loops: Vec<Loop>,
}

pub fn slot_of(register: Register) -> Slot {
    Slot::new(u16::from(register) + 1)
}

#[capture]
impl Code {
    /// The same instruction in the copy of the steps that has hooks.
    #[boundary]
    #[cold]
    pub(super) fn hooked_position(&self, position: usize) -> usize {
        self.hooked.get_or_init(|| lower::with_hooks(&self.program.steps))
            [2 * self.pc(position) as usize]
            .position()
    }

    #[boundary]
    pub(super) fn plain_position(&self, position: usize) -> usize {
        self.start + self.pc(position) as usize * STEP_SIZE
    }
}

impl Code {
    fn new(kind: Kind, origin: Origin, program: Program) -> Code {
        Code {
            kind,
            builtin: Builtin::None,
            is_vararg: false,
            parameters: 0,
            arguments: CountProfile::default(),
            start: program.steps.as_ptr().expose_provenance(),
            varargs_slot: Slot::FIRST,
            closing_slot: Slot::FIRST,
            sources: Box::default(),
            has_one_closure: Assumption::new(kind == Kind::Lua),
            has_closure: Cell::new(false),
            only_closure: Cache::new(),
            seen: Flags::default(),
            program,
            origin,
            hooked: OnceCell::new(),
            analysis: OnceCell::new(),
        }
    }

    pub(crate) fn lua_target<'m>(
        vm: &'m Vm,
        prototype: Arc<Prototype>,
        constants: Constants<'m>,
    ) -> TargetRef<'m> {
        let program = lower::lower(&prototype);
        let varargs = u16::from(prototype.register_count) + 1;
        let closing = varargs + u16::from(prototype.is_vararg);
        let shape = TargetShape {
            frame_slots: closing + u16::from(program.closes),
            size: program.steps.len() as u32,
        };
        let source = |upvalue: &crate::bytecode::Upvalue| match upvalue.capture {
            Capture::Register(register) => {
                Source { is_register: true, upvalue: 0, register: slot_of(register) }
            }
            Capture::Upvalue(upvalue) => {
                Source { is_register: false, upvalue, register: Slot::FIRST }
            }
        };
        let code = Code {
            is_vararg: prototype.is_vararg,
            parameters: prototype.parameter_count,
            varargs_slot: Slot::new(varargs),
            closing_slot: Slot::new(closing),
            sources: prototype.upvalues.iter().map(source).collect(),
            ..Code::new(
                Kind::Lua,
                Origin::Lua { _weight: ExternalBytes::new(vm.heap(), program.bytes()), prototype },
                program,
            )
        };
        vm.new_target(shape, code, constants)
    }

    pub(crate) fn native_target<'m>(
        vm: &'m Vm,
        name: &'static str,
        function: NativeFunction,
    ) -> TargetRef<'m> {
        let kind = match name {
            "pcall" => Kind::Pcall,
            "xpcall" => Kind::Xpcall,
            _ => Kind::Native,
        };
        let (frame_slots, calls) =
            if kind == Kind::Native { (1, 0) } else { (super::protected::FRAME_SLOTS, 1) };
        let program = Program {
            calls: (0..calls).map(|_| CallInfo::default()).collect(),
            ..Program::default()
        };
        let code = Code {
            builtin: Builtin::named(name),
            ..Code::new(kind, Origin::Native { name, function }, program)
        };
        let target =
            vm.new_target(TargetShape { frame_slots, size: 1 }, code, Constants::new(vm, &[], &[]));
        vm.compile_only_inlined(target);
        target
    }

    /// `None` for a native function.
    pub fn prototype(&self) -> Option<&Arc<Prototype>> {
        match &self.origin {
            Origin::Lua { prototype, .. } => Some(prototype),
            Origin::Native { .. } => None,
        }
    }

    #[inline(always)]
    pub(super) fn native_function(&self) -> NativeFunction {
        match self.origin {
            Origin::Native { function, .. } => function,
            Origin::Lua { .. } => unreachable!("a Lua function has no native one"),
        }
    }

    /// The name that a native function was made with, or where a Lua function is defined.
    pub fn name(&self) -> String {
        match &self.origin {
            Origin::Native { name, .. } => (*name).into(),
            Origin::Lua { prototype, .. } => {
                format!(
                    "{}:{}",
                    String::from_utf8_lossy(&prototype.short_source()),
                    prototype.line_defined
                )
            }
        }
    }

    /// The instruction at a frame's position. A frame that has not started is at the first.
    pub fn pc(&self, position: usize) -> Pc {
        let index = |steps: &[Step]| {
            Some(position.wrapping_sub(steps.as_ptr().addr()) / STEP_SIZE)
                .filter(|&index| index < steps.len())
        };
        index(&self.program.steps).or_else(|| Some(index(self.hooked.get()?)? / 2)).unwrap_or(0)
            as Pc
    }

    /// The slot of a frame that holds the running closure, or the native function.
    pub const FUNCTION_SLOT: usize = 0;

    pub fn register_slot(register: Register) -> usize {
        slot_of(register).index()
    }

    /// The slot with the extra arguments: a [`crate::Value::List`], or nil if there are none.
    pub fn varargs_slot(&self) -> Option<usize> {
        self.is_vararg.then_some(self.varargs_slot.index())
    }

    fn analysis(&self) -> Option<&Analysis> {
        let prototype = self.prototype()?;
        Some(self.analysis.get_or_init(|| {
            let slots = |registers: RegisterSet| {
                let [first, second, third, fourth] = registers.0;
                let mut set = [
                    first << 1 | 1,
                    second << 1 | first >> 63,
                    third << 1 | second >> 63,
                    fourth << 1 | third >> 63,
                    0,
                ];
                for slot in [self.varargs_slot.index(), self.closing_slot.index()] {
                    set[slot / 64] |= 1 << (slot % 64);
                }
                set
            };
            let mut loops = prototype.loops();
            loops.sort_by_key(|found| found.header);
            let live = prototype.live_registers();
            let sets = prototype.instructions.iter().zip(prototype.scope_sizes()).enumerate().map(
                |(pc, (instruction, locals))| {
                    let during = match *instruction {
                        Instruction::Call { to, results, .. } => {
                            let written = if let Count::Fixed(count) = results { count } else { 0 };
                            (live[pc + 1] - RegisterSet::range(to, written))
                                | RegisterSet::range(0, locals)
                        }
                        _ => live[pc],
                    };
                    [slots(live[pc]), slots(during)]
                },
            );
            Analysis { live: sets.collect(), loops }
        }))
    }

    pub(super) fn live_slots(&self, position: usize) -> Option<&[u64]> {
        Some(&self.analysis()?.live[self.pc(position) as usize][position & DURING_CALL])
    }

    pub(super) fn loop_end(&self, position: usize) -> Option<usize> {
        let loops = &self.analysis()?.loops;
        let found = loops.binary_search_by_key(&self.pc(position), |found| found.header).ok()?;
        Some(self.start + loops[found].last as usize * STEP_SIZE)
    }
}
