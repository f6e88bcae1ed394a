//! An instruction in the form that the interpreter runs, with its profile.
//!
//! Steps are made only from verified bytecode, by [`super::lower`]. That is the safety argument for all the unchecked
//! accesses here: each operand names a slot of the frame, each jump leads to a step, and each site exists.

use gradal_framework::{
    Cache, CallSite, ConditionProfile, CountProfile, Data, Flags, Frame, Layout, LoopSite, Slot,
    capture,
};

use super::fields::FieldSite;
use crate::bytecode::BinaryOp;
use crate::function::{Function, Upvalue};
use crate::string::Str;
use crate::table::TableRef;
use crate::{Lua, Value, Vm};

/// The slot of the running closure. The registers come next, and then the slots that [`super::Code`] names.
pub const FUNCTION: Slot = Slot::FIRST;
pub const STEP_SIZE: usize = size_of::<Step>();

/// Unless noted, `a` is the result or the table that is written, and `b` and `c` are the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
#[repr(u8)]
pub enum Op {
    Move,
    /// `small` registers.
    LoadNil,
    LoadFalse,
    LoadTrue,
    /// The constant of each op that names a type of number is in `word`.
    LoadInteger,
    LoadFloat,
    /// The constant `word`.
    LoadString,
    NewCell,
    GetCell,
    SetCell,
    /// The upvalue `small`, here and for globals. `is_set` says that the program assigns it.
    GetUpvalue,
    SetUpvalue,
    /// The name is the constant `number`, and `word` a [`FieldSite`], here and down to `InitializeField`.
    GetGlobal,
    SetGlobal,
    GetField,
    SetField,
    Method,
    InitializeField,
    /// Like the three that write, for a name that a metatable's users may rely on. `is_set` says that it is raw.
    SetMetamethod,
    SetGlobalMetamethod,
    GetIndex,
    SetIndex,
    /// The key is `number`.
    GetItem,
    SetItem,
    /// With `small` inline fields.
    NewTable,
    /// `small` registers from `b`, then the open list if `is_set`, from the key `number`. `word` is the final length.
    SetList,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Binary,
    AddInteger,
    SubtractInteger,
    MultiplyInteger,
    ModuloInteger,
    BinaryInteger,
    MultiplyFloat,
    BinaryFloat,
    IntegerBinary,
    FloatBinary,
    Negate,
    BitNot,
    Not,
    Length,
    /// `small` registers from `b`.
    Concat,
    /// A jump goes `number` bytes. One with a condition is taken if that equals `is_set`.
    Jump,
    /// `word` is a [`LoopSite`], here and in `ForLoop`.
    JumpBack,
    Equal,
    Less,
    LessEqual,
    /// With nil or a boolean, whose tag is `word`.
    EqualTag,
    EqualInteger,
    EqualFloat,
    EqualString,
    /// `small` has the bits of [`comparison`].
    CompareInteger,
    CompareFloat,
    Test,
    /// `c` on `small` registers from `b`, then the open list if `is_set`. `number` results go to `a`, or if that is
    /// negative stay open. `word` is a [`CallInfo`].
    Call,
    TailCall,
    ReturnNothing,
    ReturnOne,
    /// `small` registers from `b`, then the open list if `is_set`. `number` says whether values may have to be closed.
    Return,
    /// `number` values, or if that is negative all. `word` is a [`CallInfo`], for its count.
    Vararg,
    /// Of the child `number`.
    Closure,
    ForPrepare,
    ForLoop,
    /// Both mark the value in `b`, which is register `small`, to be closed.
    IteratePrepare,
    MarkToClose,
    /// Calls the iterator for `small` values, and jumps back unless the first is nil. `word` is a [`CallInfo`].
    Iterate,
    /// From register `small` up.
    Close,
    /// Precedes each step in the copy that runs while there are hooks.
    Hook,
}

pub mod comparison {
    pub const OR_EQUAL: u8 = 1;
    pub const CONSTANT_FIRST: u8 = 2;
}

/// The cases that a step's profile tells apart. The first three are also the kinds of arrays.
pub mod case {
    use crate::table::kind;

    pub const INTEGERS: u16 = kind::INTEGERS as u16;
    pub const FLOATS: u16 = kind::FLOATS as u16;
    pub const VALUES: u16 = kind::VALUES as u16;
    pub const INTEGER_FLOAT: u16 = 1 << 3;
    pub const FLOAT_INTEGER: u16 = 1 << 4;
    /// A table has had a metatable. No step that tests for this mixes integers and floats, except a call.
    pub const METATABLE: u16 = FLOAT_INTEGER;
    pub const STRINGS: u16 = 1 << 5;
    pub const TABLES: u16 = 1 << 6;
    /// Operands of different types, or a key outside the array.
    pub const APART: u16 = 1 << 7;
    /// A nil was read or written.
    pub const NIL: u16 = 1 << 8;
    pub const APPEND: u16 = 1 << 9;
    /// It took a search, but no call.
    pub const LOOKUP: u16 = 1 << 10;
    pub const METAMETHOD: u16 = 1 << 11;
    pub const GENERIC: u16 = 1 << 12;
    /// How a generic loop has gone on, if not by a cursor.
    pub const IPAIRS: u16 = 1 << 13;
    pub const CALLS_ITERATOR: u16 = 1 << 14;
    pub const THREW: u16 = 1 << 15;
}

#[derive(Layout)]
#[repr(C)]
pub struct Step {
    #[untraced]
    pub op: Op,
    #[untraced]
    pub operator: BinaryOp,
    pub small: u8,
    pub is_set: bool,
    pub seen: Flags,
    pub outcomes: ConditionProfile,
    #[untraced]
    pub a: Slot,
    #[untraced]
    pub b: Slot,
    #[untraced]
    pub c: Slot,
    pub number: i32,
    pub word: u64,
    pub handler: Cache<Handler>,
}

#[derive(Default, Layout)]
pub struct CallInfo {
    pub site: CallSite,
    pub results: CountProfile,
    pub iterations: LoopSite,
}

/// What a step needs once it meets metatables. Few do, so it is made only then.
#[derive(Default, Layout)]
pub struct Handler {
    /// Where metatables keep the metamethod.
    pub lookup: FieldSite,
    pub call: CallSite,
    pub results: CountProfile,
    /// For `setmetatable`: the shapes that it has turned into others.
    pub transitions: FieldSite,
    pub overhead: gradal_framework::Overhead,
}

#[capture]
impl Step {
    /// # Safety
    /// `position` is that of a step of a running function.
    #[inline(always)]
    pub unsafe fn at<'s>(position: usize) -> &'s Step {
        // SAFETY: a position is a step's address.
        unsafe { &*(position as *const Step) }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self as *const Step as usize
    }

    #[inline(always)]
    pub fn next(&self) -> usize {
        self.position().wrapping_add(STEP_SIZE)
    }

    #[inline(always)]
    pub fn target(&self) -> usize {
        self.position().wrapping_add(self.number as usize)
    }

    /// Whether `table` surely has none of these metamethods. Where no table has had a metatable, that is all it tests.
    #[inline(always)]
    pub fn finds_no_metamethod(&self, table: TableRef<'_>, flags: u16) -> bool {
        let Some(metatable) = table.metatable() else { return true };
        self.seen.enter(case::METATABLE);
        !metatable.has_flag(flags)
    }

    /// Where a conditional jump goes.
    #[inline(always)]
    pub fn branch(&self, condition: bool) -> usize {
        if self.outcomes.test(condition) == self.is_set { self.target() } else { self.next() }
    }

    #[inline(always)]
    pub fn integer<'m>(&self) -> Value<'m> {
        Value::Integer(self.word as i64)
    }

    #[inline(always)]
    pub fn float<'m>(&self) -> Value<'m> {
        Value::Float(f64::from_bits(self.word))
    }

    #[inline(always)]
    pub fn field_site(&self) -> &FieldSite {
        // SAFETY: see the module.
        unsafe { &*(self.word as usize as *const FieldSite) }
    }

    #[inline(always)]
    pub fn call_info(&self) -> &CallInfo {
        // SAFETY: see the module.
        unsafe { &*(self.word as usize as *const CallInfo) }
    }

    #[inline(always)]
    pub fn loop_site(&self) -> &LoopSite {
        // SAFETY: see the module.
        unsafe { &*(self.word as usize as *const LoopSite) }
    }
}

/// The frame of a Lua function.
#[derive(Clone, Copy, Data)]
pub struct Registers<'f> {
    pub frame: Frame<'f, Lua>,
}

#[capture]
impl Registers<'_> {
    #[inline(always)]
    pub fn get(self, vm: &Vm, slot: Slot) -> Value<'_> {
        // SAFETY: see the module.
        unsafe { self.frame.get_unchecked(vm, slot) }
    }

    #[inline(always)]
    pub fn set(self, slot: Slot, value: Value<'_>) {
        // SAFETY: see the module.
        unsafe { self.frame.set_unchecked(slot, value) }
    }

    /// Takes the one result of an operation that went the slow way.
    #[inline(always)]
    pub fn receive_one(self, vm: &Vm, slot: Slot) {
        self.set(slot, vm.transfer_get(0));
        vm.transfer_discard();
    }

    #[inline(always)]
    pub fn cell(self, vm: &Vm, slot: Slot) -> gradal_framework::Gc<'_, Upvalue<'_>> {
        let Value::Cell(cell) = self.get(vm, slot) else { unreachable!() };
        cell
    }

    #[inline(always)]
    pub fn upvalue(self, vm: &Vm, index: u8) -> gradal_framework::Gc<'_, Upvalue<'_>> {
        let Value::Function(function) = self.get(vm, FUNCTION) else { unreachable!() };
        // SAFETY: see the module.
        unsafe { Function::cell_unchecked(vm, function, index as usize) }
    }

    #[inline(always)]
    pub fn constant(self, vm: &Vm, index: usize) -> Value<'_> {
        // SAFETY: see the module.
        unsafe { *self.frame.target(vm).constants.values.items().as_ptr().add(index) }
    }

    #[inline(always)]
    pub fn string(self, vm: &Vm, index: usize) -> Str<'_> {
        let Value::String(string) = self.constant(vm, index) else { unreachable!() };
        string
    }

    /// The key of a step that accesses a field.
    #[inline(always)]
    pub fn name<'m>(self, vm: &'m Vm, step: &Step) -> Value<'m> {
        self.constant(vm, step.number as usize)
    }
}
