//! Instructions and their operands.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::operators::named_enum;
use crate::{
    BinaryOp, Block, CalleeId, CompareOp, ConvertOp, EdgeId, List, OverflowOp, State, Type,
    UnaryOp, Value,
};

/// Conditions are booleans: `I8` values that are 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    Unary {
        op: UnaryOp,
        operand: Value,
    },
    Binary {
        op: BinaryOp,
        left: Value,
        right: Value,
    },
    Compare {
        op: CompareOp,
        left: Value,
        right: Value,
    },
    Overflows {
        op: OverflowOp,
        left: Value,
        right: Value,
    },
    Convert {
        op: ConvertOp,
        to: Type,
        operand: Value,
    },
    Select {
        condition: Value,
        if_true: Value,
        if_false: Value,
    },

    /// Makes a `Tagged` whose payload is the word of any scalar. It costs nothing: no code is generated here, and
    /// each use takes the tag and the payload directly. A box of a virtual object is for states only.
    ///
    /// Without a payload it has padding, as a Rust variant without fields does: zero, or once it has been stored,
    /// possibly what the memory held before.
    Box {
        tag: u8,
        payload: Option<Value>,
    },
    /// The tag, as an `I64`.
    TagOf {
        operand: Value,
    },
    /// The low bits of the payload. Valid only under a test of the tag, so it never moves above one.
    Unbox {
        ty: Type,
        operand: Value,
    },
    /// The current address of a `Ref`, as an `I64`. It goes stale at the next safepoint.
    AddressOf {
        operand: Value,
    },
    /// The `Ref` at an `I64` address that was obtained since the last safepoint, or that never moves.
    FromAddress {
        operand: Value,
    },
    /// The address of untraced, 16-byte aligned memory in the native frame; each such instruction has its own.
    StackSlot {
        size: u32,
    },

    Load {
        ty: Type,
        address: Address,
        access: Access,
    },
    Store {
        address: Address,
        value: Value,
        access: Access,
    },
    /// Updates an integer in memory and gives the old one.
    AtomicUpdate {
        op: AtomicOp,
        address: Address,
        operand: Value,
        access: Access,
    },
    /// Stores the integer `replacement` if memory holds `expected`, and gives what it held.
    CompareExchange {
        address: Address,
        expected: Value,
        replacement: Value,
        access: Access,
    },
    Fence {
        ordering: Ordering,
    },
    /// Gives a `Ref` to `size` bytes (an `I64`, a multiple of 8) whose first word is `header`. The bytes from
    /// `zero_from` (a multiple of 8) on are zero, and the rest must be stored before the next safepoint or exit.
    /// It never collects.
    Allocate {
        header: u64,
        size: Value,
        zero_from: u32,
    },

    Call(Call),
    /// Deoptimizes to `state` unless `condition` is `expected`.
    Guard {
        condition: Value,
        expected: bool,
        state: State,
        reason: u32,
    },
    /// A safepoint if the runtime has asked for one. The runtime may then deoptimize to `state`.
    Poll {
        kind: PollKind,
        state: State,
    },

    Jump {
        edge: EdgeId,
    },
    Branch {
        condition: Value,
        if_true: EdgeId,
        if_false: EdgeId,
        likelihood: Likelihood,
    },
    Switch {
        value: Value,
        cases: List<Case>,
        default: EdgeId,
    },
    Return {
        values: List<Value>,
    },
    /// A register call that replaces this frame. It has no state.
    TailCall(Call),
    /// A register call that may throw. Its results are the callee's, defined along `normal`, and then one `I64`,
    /// the exception, defined along `exception`.
    Invoke {
        call: Call,
        normal: EdgeId,
        exception: EdgeId,
    },
    Deoptimize {
        state: State,
        reason: u32,
    },
    Unreachable,
}

/// `base + index * stride + offset`. The base is a `Ref` or an `I64`, the index an `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Value,
    pub index: Option<Value>,
    /// Zero when there is no index.
    pub stride: u32,
    pub offset: i32,
}

impl Address {
    pub fn new(base: Value, offset: i32) -> Self {
        Self { base, index: None, stride: 0, offset }
    }

    pub fn indexed(base: Value, index: Value, stride: u32, offset: i32) -> Self {
        Self { base, index: Some(index), stride, offset }
    }
}

/// Accesses in different classes never overlap, unless one of the classes is [`AliasClass::ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AliasClass(pub u32);

impl AliasClass {
    pub const ANY: Self = Self(0);

    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::ANY || other == Self::ANY
    }
}

/// What the producer knows about a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub alias: AliasClass,
    /// Once initialized the location never changes, so no store or call kills a load from it.
    pub immutable: bool,
    /// The first store to this part of a new object, which no earlier load can have read.
    pub initializing: bool,
    /// The store is into the heap, and must tell the collector if it makes an old object point to a young one.
    pub barrier: bool,
    pub ordering: Ordering,
}

impl Access {
    /// A plain access that may overlap any other.
    pub const ANY: Self = Self::new(AliasClass::ANY);

    pub const fn new(alias: AliasClass) -> Self {
        Self {
            alias,
            immutable: false,
            initializing: false,
            barrier: false,
            ordering: Ordering::Plain,
        }
    }

    pub const fn immutable(self) -> Self {
        Self { immutable: true, ..self }
    }

    pub const fn initializing(self) -> Self {
        Self { initializing: true, ..self }
    }

    pub const fn with_barrier(self) -> Self {
        Self { barrier: true, ..self }
    }

    pub const fn ordered(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }
}

named_enum! {
    /// An access that is not `Plain` is never removed, merged or repeated. From `Relaxed` on it is also atomic.
    pub enum Ordering {
        Plain = "plain",
        Volatile = "volatile",
        Relaxed = "relaxed",
        Acquire = "acquire",
        Release = "release",
        AcquireRelease = "acq_rel",
        SequentiallyConsistent = "seq_cst",
    }
}

named_enum! {
    pub enum AtomicOp {
        Add = "add",
        Sub = "sub",
        And = "and",
        Or = "or",
        Xor = "xor",
        Exchange = "exchange",
    }
}

named_enum! {
    pub enum PollKind {
        /// Also checks for stack overflow.
        Entry = "entry",
        Loop = "loop",
    }
}

named_enum! {
    /// How likely a branch's condition is to hold. The code on the rare side is laid out last.
    pub enum Likelihood {
        Even = "even",
        Likely = "likely",
        Unlikely = "unlikely",
    }
}

named_enum! {
    pub enum Convention {
        /// `extern "C" fn(words: *mut u64)`. The arguments are in the buffer from word 0, one word for a scalar and
        /// two (tag, payload) for a `Tagged`; the results replace them, also from word 0. Arguments are canonical
        /// words. Of a narrow result only the low bits count.
        Shim = "shim",
        /// Arguments and results in registers, as for `extern "C"`; a `Tagged` takes two.
        Registers = "registers",
    }
}

named_enum! {
    /// What a callee may do.
    pub enum CallKind {
        /// Its results depend on its arguments alone and it has no effect, so calls may be merged or removed.
        Pure = "pure",
        /// May read any memory, and writes none.
        ReadOnly = "read_only",
        /// May read and write any memory, but neither collects nor looks at the stack.
        Leaf = "leaf",
        /// May do anything. The call carries a frame state.
        Safepoint = "safepoint",
    }
}

/// What a caller must know about a function. The parameters' types are those of the call's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Callee {
    /// For listings and reports.
    pub name: Cow<'static, str>,
    pub convention: Convention,
    pub kind: CallKind,
    pub results: SmallVec<[Type; 8]>,
}

impl Callee {
    pub fn shim(name: impl Into<Cow<'static, str>>, kind: CallKind, results: &[Type]) -> Self {
        Self { name: name.into(), convention: Convention::Shim, kind, results: results.into() }
    }

    pub fn registers(name: impl Into<Cow<'static, str>>, kind: CallKind, results: &[Type]) -> Self {
        Self { name: name.into(), convention: Convention::Registers, kind, results: results.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub callee: CalleeId,
    /// The `I64` address of the code: a constant for a direct call.
    pub target: Value,
    pub arguments: List<Value>,
    /// The frames that wait for the call. Present exactly when the callee is a safepoint, except in a tail call.
    pub state: Option<State>,
}

/// A transfer of control, with a value for each of the target's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub arguments: List<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    /// A canonical word.
    pub value: u64,
    pub edge: EdgeId,
}

impl Instruction {
    pub fn is_terminator(&self) -> bool {
        use Instruction::*;
        matches!(self, Jump { .. } | Branch { .. } | Switch { .. } | Invoke { .. })
            || matches!(self, Return { .. } | TailCall(_) | Deoptimize { .. } | Unreachable)
    }

    pub fn call(&self) -> Option<Call> {
        match *self {
            Self::Call(call) | Self::TailCall(call) | Self::Invoke { call, .. } => Some(call),
            _ => None,
        }
    }

    /// Whether the collector may run, and so move objects, during this instruction.
    pub fn is_safepoint(&self) -> bool {
        matches!(self, Self::Poll { .. }) || self.call().is_some_and(|call| call.state.is_some())
    }

    pub fn state(&self) -> Option<State> {
        let mut copy = *self;
        copy.state_mut().copied()
    }

    pub fn state_mut(&mut self) -> Option<&mut State> {
        match self {
            Self::Guard { state, .. }
            | Self::Poll { state, .. }
            | Self::Deoptimize { state, .. } => Some(state),
            Self::Call(call) | Self::Invoke { call, .. } => call.state.as_mut(),
            _ => None,
        }
    }

    /// The operands that are kept in the function's pool: a call's arguments, or the values returned.
    pub fn operand_list(&self) -> List<Value> {
        match *self {
            Self::Return { values } => values,
            _ => self.call().map_or(List::EMPTY, |call| call.arguments),
        }
    }

    /// Visits the operands that are stored in the instruction itself: not lists, edge arguments or state values.
    #[inline]
    pub fn visit_inline_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        use Instruction::*;
        if let Load { address, .. }
        | Store { address, .. }
        | AtomicUpdate { address, .. }
        | CompareExchange { address, .. } = self
        {
            visit(&mut address.base);
            address.index.iter_mut().for_each(&mut visit);
        }
        match self {
            Unary { operand, .. }
            | Convert { operand, .. }
            | Box { payload: Some(operand), .. }
            | TagOf { operand }
            | Unbox { operand, .. }
            | AddressOf { operand }
            | FromAddress { operand }
            | Store { value: operand, .. }
            | AtomicUpdate { operand, .. }
            | Allocate { size: operand, .. }
            | Guard { condition: operand, .. }
            | Branch { condition: operand, .. }
            | Switch { value: operand, .. } => visit(operand),
            Binary { left, right, .. }
            | Compare { left, right, .. }
            | Overflows { left, right, .. }
            | CompareExchange { expected: left, replacement: right, .. } => {
                visit(left);
                visit(right);
            }
            Select { condition, if_true, if_false } => {
                visit(condition);
                visit(if_true);
                visit(if_false);
            }
            Call(call) | TailCall(call) | Invoke { call, .. } => visit(&mut call.target),
            Box { payload: None, .. }
            | StackSlot { .. }
            | Load { .. }
            | Fence { .. }
            | Poll { .. } => {}
            Jump { .. } | Return { .. } | Deoptimize { .. } | Unreachable => {}
        }
    }
}
