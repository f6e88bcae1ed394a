//! What each instruction does to registers and to control. The verifier, the analyses and the naming of variables
//! all work from this one description.

use std::ops::{BitAnd, BitOr, Sub};

use super::{Capture, Count, Instruction, Pc, Prototype, Register};

/// A set of registers: register `r` is bit `r % 64` of word `r / 64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(pub [u64; 4]);

impl RegisterSet {
    pub const EMPTY: Self = Self([0; 4]);

    pub fn of(register: Register) -> Self {
        let mut words = [0; 4];
        words[usize::from(register / 64)] = 1 << (register % 64);
        Self(words)
    }

    /// `count` registers starting at `first`. A range that would pass register 255, which no frame has, ends there.
    pub fn range(first: Register, count: u8) -> Self {
        let below = |end: u32| {
            Self([0, 64, 128, 192].map(|start| !u64::MAX.unbounded_shl(end.saturating_sub(start))))
        };
        below(u32::from(first) + u32::from(count)) - below(first.into())
    }

    pub fn contains(self, register: Register) -> bool {
        self.0[usize::from(register / 64)] >> (register % 64) & 1 == 1
    }

    pub fn is_subset(self, other: Self) -> bool {
        self - other == Self::EMPTY
    }

    /// The highest register in the set.
    pub fn last(self) -> Option<Register> {
        let word = self.0.iter().rposition(|&word| word != 0)?;
        Some((word as u32 * 64 + self.0[word].ilog2()) as Register)
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])))
    }
}

impl BitOr for RegisterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |left, right| left | right)
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |left, right| left & right)
    }
}

impl Sub for RegisterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |left, right| left & !right)
    }
}

/// The registers that an instruction touches.
#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    /// Read as Lua values.
    pub values: RegisterSet,
    /// Read as cells.
    pub cells: RegisterSet,
    /// Read as the state of a numeric loop.
    pub loop_state: RegisterSet,
    /// Written when control goes on to the next instruction.
    pub writes: RegisterSet,
    /// Written when control goes to the target.
    pub writes_on_jump: RegisterSet,
}

impl Effects {
    pub fn reads(&self) -> RegisterSet {
        self.values | self.cells | self.loop_state
    }
}

impl Instruction {
    /// Where the instruction may jump.
    pub fn target(mut self) -> Option<Pc> {
        self.target_mut().copied()
    }

    pub(crate) fn target_mut(&mut self) -> Option<&mut Pc> {
        match self {
            Self::Jump { target }
            | Self::Compare { target, .. }
            | Self::CompareConstant { target, .. }
            | Self::Test { target, .. }
            | Self::ForPrepare { exit: target, .. }
            | Self::ForLoop { body: target, .. }
            | Self::GenericForPrepare { call: target, .. }
            | Self::GenericForLoop { body: target, .. } => Some(target),
            _ => None,
        }
    }

    /// Whether control may go on to the next instruction.
    pub fn falls_through(self) -> bool {
        !matches!(
            self,
            Self::Jump { .. }
                | Self::GenericForPrepare { .. }
                | Self::TailCall { .. }
                | Self::Return { .. }
        )
    }

    /// Whether the instruction leaves an open list for the next one.
    pub fn opens_list(self) -> bool {
        matches!(
            self,
            Self::Call { results: Count::Open, .. } | Self::Vararg { count: Count::Open, .. }
        )
    }

    /// Whether the instruction consumes the open list of the previous one.
    pub fn consumes_list(self) -> bool {
        use Instruction::*;
        matches!(self, Call { open, .. } | TailCall { open, .. } | Return { open, .. } | SetList { open, .. } if open)
    }
}

impl Prototype {
    pub(super) fn effects(&self, instruction: Instruction) -> Effects {
        use Instruction::*;
        let (one, range, none) = (RegisterSet::of, RegisterSet::range, RegisterSet::EMPTY);
        let after = |base: Register, offset| one(base.saturating_add(offset));
        let results =
            |to, count| if let Count::Fixed(count) = count { range(to, count) } else { none };
        let plain = |values, writes| Effects { values, writes, ..Effects::default() };
        match instruction {
            LoadNil { to, count } => plain(none, range(to, count)),
            LoadBool { to, .. }
            | LoadConstant { to, .. }
            | GetUpvalue { to, .. }
            | GetGlobal { to, .. }
            | NewTable { to, .. } => plain(none, one(to)),
            Move { to, from: operand }
            | GetField { to, table: operand, .. }
            | GetItem { to, table: operand, .. }
            | BinaryConstant { to, operand, .. }
            | Unary { to, operand, .. } => plain(one(operand), one(to)),
            GetIndex { to, table: left, key: right } | Binary { to, left, right, .. } => {
                plain(one(left) | one(right), one(to))
            }
            SetUpvalue { value: operand, .. }
            | SetGlobal { value: operand, .. }
            | CompareConstant { operand, .. }
            | Test { operand, .. }
            | MarkToClose { register: operand } => plain(one(operand), none),
            SetField { table: left, value: right, .. }
            | SetItem { table: left, value: right, .. }
            | InitializeField { table: left, value: right, .. }
            | Compare { left, right, .. } => plain(one(left) | one(right), none),
            SetIndex { table, key, value } => plain(one(table) | one(key) | one(value), none),
            NewCell { register, .. } => plain(one(register), one(register)),
            GetCell { to, cell } => Effects { cells: one(cell), ..plain(none, one(to)) },
            SetCell { cell, value } | InitializeCell { cell, value } => {
                Effects { cells: one(cell), ..plain(one(value), none) }
            }
            Method { to, object, .. } => plain(one(object), range(to, 2)),
            Concat { to, first, count } => plain(range(first, count), one(to)),
            Jump { .. } | Close { .. } => Effects::default(),
            Call { function, first, count, to, results: wanted, .. } => {
                plain(one(function) | range(first, count), results(to, wanted))
            }
            TailCall { function: subject, first, count, .. }
            | SetList { table: subject, first, count, .. } => {
                plain(one(subject) | range(first, count), none)
            }
            Return { first, count, .. } => plain(range(first, count), none),
            Vararg { to, count } => plain(none, results(to, count)),
            Closure { to, child } => {
                let upvalues = self.children[child as usize].upvalues.iter();
                let cells = upvalues.fold(none, |cells, upvalue| match upvalue.capture {
                    Capture::Register(register) => cells | one(register),
                    Capture::Upvalue(_) => cells,
                });
                Effects { cells, ..plain(none, one(to)) }
            }
            ForPrepare { base, .. } => plain(range(base, 3), range(base, 4)),
            ForLoop { base, .. } => Effects {
                loop_state: range(base, 3),
                writes_on_jump: after(base, 3),
                ..Effects::default()
            },
            GenericForPrepare { base, .. } => plain(after(base, 3), none),
            GenericForCall { base, count } => {
                plain(range(base, 3), range(base.saturating_add(4), count))
            }
            GenericForLoop { base, .. } => {
                Effects { writes_on_jump: after(base, 2), ..plain(after(base, 4), none) }
            }
        }
    }
}
