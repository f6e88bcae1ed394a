//! The instruction set: a register machine.
//!
//! Notation: `R[r]` is a register, `K[k]` a constant and `U[u]` the value in an upvalue's cell.
//!
//! - **Cells.** A local that a closure captures lives in a heap cell, which its register holds. Only `GetCell`,
//!   `SetCell`, `InitializeCell` and `Closure` read such a register, and they read no other kind.
//! - **Aliasing.** An instruction reads all its operands before it writes a result, so any of them may coincide.
//! - **Calls.** Frames do not overlap. A call copies its arguments and changes only its result registers.
//! - **Open lists.** A `Call` or `Vararg` with [`Count::Open`] leaves its values in a side buffer. The very next
//!   instruction has `open` set, is no jump's target, and consumes them after its own fixed registers.
//! - **Jumps.** Targets are absolute. Only `Jump`, `ForLoop` and `GenericForLoop` can have a target at or before
//!   themselves.

use super::{ConstantIndex, Pc, Register, UpvalueIndex};

/// How many values a call or `...` delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Exactly this many go to consecutive registers, truncated or padded with nil.
    Fixed(u8),
    /// All of them go to the side buffer, and no register is written.
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, gradal_framework::Data)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Modulo,
    Power,
    Divide,
    FloorDivide,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    BitNot,
    Not,
    Length,
}

/// `a > b` is compiled as `b < a`, and `a ~= b` as `a == b` with the opposite expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Equal,
    Less,
    LessEqual,
}

/// A comparison of a register (on the left) with a constant. `Greater` means `K < R` and `GreaterEqual` means
/// `K <= R`, which is the order that metamethods and error messages see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstantCompareOp {
    Equal,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

/// Which operand of a binary operator is the constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// One instruction. Every `name` is the index of a string constant. Indexing and operators honour metamethods unless
/// they are called raw. Where a count is zero, the register that starts its range means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// `R[to] = R[from]`
    Move { to: Register, from: Register },
    /// Sets `count` registers, at least one, to nil, starting at `to`.
    LoadNil { to: Register, count: u8 },
    /// `R[to] = value`
    LoadBool { to: Register, value: bool },
    /// `R[to] = K[constant]`
    LoadConstant { to: Register, constant: ConstantIndex },

    /// Replaces the value in `register` by a fresh cell that holds it. Unless `reassigned`, no `SetCell` or
    /// `SetUpvalue` of this chunk writes that cell.
    NewCell { register: Register, reassigned: bool },
    /// `R[to]` = the value in the cell `R[cell]`.
    GetCell { to: Register, cell: Register },
    /// Stores `R[value]` in the cell `R[cell]`.
    SetCell { cell: Register, value: Register },
    /// Gives a recursive `local function` its value: `LoadNil`, `NewCell`, `Closure`, then this. It stores like
    /// `SetCell`, but nothing has read the cell yet, so it does not count as a reassignment.
    InitializeCell { cell: Register, value: Register },
    /// `R[to] = U[upvalue]`
    GetUpvalue { to: Register, upvalue: UpvalueIndex },
    /// `U[upvalue] = R[value]`
    SetUpvalue { upvalue: UpvalueIndex, value: Register },

    /// `R[to] = U[upvalue][K[name]]`, for any upvalue, not just `_ENV`.
    GetGlobal { to: Register, upvalue: UpvalueIndex, name: ConstantIndex },
    /// `U[upvalue][K[name]] = R[value]`
    SetGlobal { upvalue: UpvalueIndex, name: ConstantIndex, value: Register },
    /// `R[to] = R[table][K[name]]`
    GetField { to: Register, table: Register, name: ConstantIndex },
    /// `R[table][K[name]] = R[value]`
    SetField { table: Register, name: ConstantIndex, value: Register },
    /// `R[to], R[to + 1] = R[object][K[name]], R[object]`
    Method { to: Register, object: Register, name: ConstantIndex },
    /// `R[to] = R[table][R[key]]`
    GetIndex { to: Register, table: Register, key: Register },
    /// `R[table][R[key]] = R[value]`
    SetIndex { table: Register, key: Register, value: Register },
    /// `R[to] = R[table][index]`
    GetItem { to: Register, table: Register, index: i32 },
    /// `R[table][index] = R[value]`
    SetItem { table: Register, index: i32, value: Register },

    /// `R[to] = {}`. The counts are hints, and saturate: the constructor's positional items (without a final open
    /// list), its entries with a constant string key, and its other keyed entries.
    NewTable { to: Register, array_size: u32, field_count: u16, other_count: u16 },
    /// A constructor's `name = value`, as a raw store. The value may be nil and a name may repeat. `R[table]` was
    /// written by `NewTable`.
    InitializeField { table: Register, name: ConstantIndex, value: Register },
    /// Raw stores of `count` registers starting at `first`, and then of the open list if `open`, at the keys `index`,
    /// `index + 1`... `R[table]` was written by `NewTable`, and `index` is at least 1.
    SetList { table: Register, first: Register, count: u8, open: bool, index: u32 },

    /// `R[to] = R[left] op R[right]`
    Binary { op: BinaryOp, to: Register, left: Register, right: Register },
    /// `R[to] = R[operand] op K[constant]`, or `K[constant] op R[operand]` if `side` is `Left`. The constant is an
    /// integer or a float of any value, whatever the operator.
    BinaryConstant {
        op: BinaryOp,
        to: Register,
        operand: Register,
        constant: ConstantIndex,
        side: Side,
    },
    /// `R[to] = op R[operand]`
    Unary { op: UnaryOp, to: Register, operand: Register },
    /// `R[to] = R[first] .. R[first + 1] .. ` over `count` registers, at least two, from right to left. The operands
    /// are temporaries, which the instruction may overwrite with partial results.
    Concat { to: Register, first: Register, count: u8 },

    /// Continues at `target`.
    Jump { target: Pc },
    /// Jumps if `(R[left] op R[right]) == expect`.
    Compare { op: CompareOp, left: Register, right: Register, expect: bool, target: Pc },
    /// Jumps if `(R[operand] op K[constant]) == expect`. `Equal` takes any constant, and the others a number.
    CompareConstant {
        op: ConstantCompareOp,
        operand: Register,
        constant: ConstantIndex,
        expect: bool,
        target: Pc,
    },
    /// Jumps if the truth of `R[operand]` equals `expect`.
    Test { operand: Register, expect: bool, target: Pc },

    /// Calls `R[function]` with `count` registers starting at `first`, and then the open list if `open`. The results
    /// go to the registers starting at `to`. The three places are independent: each may be a local variable.
    Call {
        function: Register,
        first: Register,
        count: u8,
        open: bool,
        to: Register,
        results: Count,
    },
    /// Replaces this frame by a call, with operands as in `Call`. Nothing is waiting to be closed, and control never
    /// reaches the next instruction.
    TailCall { function: Register, first: Register, count: u8, open: bool },
    /// Returns `count` registers starting at `first`, and then the open list if `open`. If `close`, it first closes
    /// all of the frame's marked values; otherwise there are none.
    Return { first: Register, count: u8, open: bool, close: bool },
    /// Delivers the extra arguments of a vararg function to the registers starting at `to`.
    Vararg { to: Register, count: Count },
    /// `R[to]` = a new closure of `children[child]`, with the cells that the child's upvalues describe.
    Closure { to: Register, child: u32 },

    /// Starts a numeric loop whose initial value, limit and step are in `R[base]`, `R[base + 1]` and `R[base + 2]`.
    /// Jumps to `exit` if there is no iteration. Otherwise it replaces the three by state that only `ForLoop` reads,
    /// and sets the visible variable `R[base + 3]`.
    ForPrepare { base: Register, exit: Pc },
    /// Advances the state. If there is another iteration, sets `R[base + 3]` and jumps to `body`. It never reads
    /// `R[base + 3]`, which the body may have assigned or boxed.
    ForLoop { base: Register, body: Pc },
    /// Starts a generic loop whose iterator, state, control value and closing value are in the four registers from
    /// `base`: does `MarkToClose` on `base + 3`, then jumps forward to `call`, the loop's `GenericForCall`.
    GenericForPrepare { base: Register, call: Pc },
    /// Sets `count` registers, at least one, starting at `base + 4` to the results of
    /// `R[base](R[base + 1], R[base + 2])`. The next instruction is the loop's `GenericForLoop`.
    GenericForCall { base: Register, count: u8 },
    /// If `R[base + 4]` is not nil, copies it to `R[base + 2]` and jumps to `body`. It closes nothing.
    GenericForLoop { base: Register, body: Pc },

    /// Unless `R[register]` is nil or false, checks that it has a `__close` metamethod and marks that *value* to be
    /// closed, under this register's number. A `NewCell` may box the register afterwards. Marks are made in
    /// increasing order of register.
    MarkToClose { register: Register },
    /// Closes and unmarks, last first, the frame's values marked under `from` or a higher register. There may be none.
    Close { from: Register },
}
