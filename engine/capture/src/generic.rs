//! Generic IR: a captured function as a control-flow graph over mutable scalar registers.
//!
//! Invariants:
//! - Block 0 is the entry and nothing jumps to it. Every block is reachable.
//! - Every edge leads to a later block, except the one from a loop's latch to its header.
//! - A loop is the interval `header..=latch` and is entered only at its header. The interval also holds the blocks
//!   that the source has inside the loop but that leave it.
//! - A register is assigned on every path to each of its uses.

use std::fmt;
use std::sync::OnceLock;

use gradal_ir::{AliasClass, BinaryOp, CompareOp, ConvertOp, OverflowOp, Type, UnaryOp};

use crate::Callee;
use crate::liveness::Liveness;

/// An index into [`Function::registers`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(pub u32);

/// An index into [`Function::blocks`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

/// The place just before an instruction. The terminator's index is the number of instructions in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub block: BlockId,
    pub index: u32,
}

/// A line of the host program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: &'static str,
    pub line: u32,
}

/// One instantiation of a captured function.
pub struct Function {
    pub name: &'static str,
    pub location: Location,
    /// The type of each register.
    pub registers: Vec<Type>,
    /// The registers that receive the arguments' scalars, in order. A `mut` parameter is assigned in place.
    pub parameters: Vec<Register>,
    pub results: Vec<Type>,
    pub blocks: Vec<Block>,
    /// Sorted by header, so a loop comes before those that it contains.
    pub loops: Vec<Loop>,
    /// In a `#[dispatch]` function, the block at which to be is to call the function afresh on `parameters`.
    /// All parameters are live there, and nothing else.
    pub dispatch_header: Option<BlockId>,
    pub(crate) liveness: OnceLock<Liveness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub header: BlockId,
    /// The last block of the loop, and the only one that jumps back.
    pub latch: BlockId,
    /// Whether the loop is marked `#[explode]`.
    pub explode: bool,
}

pub struct Block {
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    pub terminator_line: u32,
}

#[derive(Clone)]
pub struct Instruction {
    pub operation: Operation,
    /// In the function's file.
    pub line: u32,
}

/// Types are those of the registers. Constants are zero-extended words.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Never `Tagged`. The only constant `Ref` is null.
    Constant {
        result: Register,
        word: u64,
    },
    Copy {
        result: Register,
        source: Register,
    },
    Unary {
        result: Register,
        op: UnaryOp,
        operand: Register,
    },
    /// A division comes after the branches that exclude its undefined cases.
    Binary {
        result: Register,
        op: BinaryOp,
        left: Register,
        right: Register,
    },
    /// `Equal` and `NotEqual` also compare references.
    Compare {
        result: Register,
        op: CompareOp,
        left: Register,
        right: Register,
    },
    Convert {
        result: Register,
        op: ConvertOp,
        operand: Register,
    },
    Overflows {
        result: Register,
        op: OverflowOp,
        left: Register,
        right: Register,
    },
    /// Makes a tagged value. A narrow payload is zero-extended, and a missing one is zero.
    Box {
        result: Register,
        tag: u8,
        payload: Option<Register>,
    },
    /// The tag, as an `I64`.
    TagOf {
        result: Register,
        value: Register,
    },
    /// The low bits of the payload, as the result's type. The tag has been tested.
    Unbox {
        result: Register,
        value: Register,
    },
    /// The address of a field. With `AliasClass::ANY` it is part of whatever `base` addresses.
    Project {
        result: Register,
        base: Register,
        offset: u32,
        alias: AliasClass,
    },
    /// The address `base + index * stride`. The index is an `I64`, which only `offset` on a pointer makes negative.
    Element {
        result: Register,
        base: Register,
        index: Register,
        stride: u32,
        alias: AliasClass,
    },
    /// Reads memory that does not change.
    Load {
        result: Register,
        address: Register,
    },
    Call {
        callee: &'static Callee,
        arguments: Box<[Register]>,
        results: Box<[Register]>,
    },
}

#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(BlockId),
    Branch {
        condition: Register,
        then: BlockId,
        otherwise: BlockId,
    },
    /// The cases are distinct zero-extended words, in ascending order.
    Switch {
        value: Register,
        cases: Box<[(u64, BlockId)]>,
        default: BlockId,
    },
    Return(Box<[Register]>),
    /// The native function panics here.
    Trap(&'static str),
}

impl Register {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn start(self) -> Point {
        Point { block: self, index: 0 }
    }
}

impl Point {
    /// The point after this one's instruction.
    #[inline]
    pub fn next(self) -> Point {
        Point { index: self.index + 1, ..self }
    }
}

impl Loop {
    pub fn contains(&self, block: BlockId) -> bool {
        (self.header..=self.latch).contains(&block)
    }
}

impl Function {
    #[inline]
    pub fn block(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }

    #[inline]
    pub fn type_of(&self, register: Register) -> Type {
        self.registers[register.index()]
    }

    /// The loop that starts at `header`.
    #[inline]
    pub fn loop_at(&self, header: BlockId) -> Option<&Loop> {
        let found = self.loops.binary_search_by_key(&header, |candidate| candidate.header);
        found.ok().map(|index| &self.loops[index])
    }

    /// The source of the instruction or terminator that follows `point`.
    #[inline]
    pub fn location_of(&self, point: Point) -> Location {
        let block = self.block(point.block);
        let instruction = block.instructions.get(point.index as usize);
        Location {
            line: instruction.map_or(block.terminator_line, |next| next.line),
            ..self.location
        }
    }

    /// The registers that are live on entry to `block`, in ascending order.
    pub fn live_in(&self, block: BlockId) -> &[Register] {
        self.liveness.get_or_init(|| Liveness::new(self)).live_in(block)
    }

    /// The registers that are live at `point`, in ascending order.
    #[inline]
    pub fn live_before(&self, point: Point) -> &[Register] {
        self.liveness.get_or_init(|| Liveness::new(self)).live_before(self, point)
    }
}

/// Applies `$visit` to each operand of `$operation`, by shared or exclusive reference as that is given.
macro_rules! visit_operands {
    ($operation:expr, $visit:ident) => {
        match $operation {
            Operation::Constant { .. } | Operation::Box { payload: None, .. } => {}
            Operation::Copy { source: operand, .. }
            | Operation::Unary { operand, .. }
            | Operation::Convert { operand, .. }
            | Operation::Box { payload: Some(operand), .. }
            | Operation::TagOf { value: operand, .. }
            | Operation::Unbox { value: operand, .. }
            | Operation::Project { base: operand, .. }
            | Operation::Load { address: operand, .. } => $visit(operand),
            Operation::Binary { left, right, .. }
            | Operation::Compare { left, right, .. }
            | Operation::Overflows { left, right, .. }
            | Operation::Element { base: left, index: right, .. } => {
                $visit(left);
                $visit(right);
            }
            Operation::Call { arguments, .. } => {
                for argument in arguments {
                    $visit(argument);
                }
            }
        }
    };
}

/// The results of `$operation` as a slice, which `$from` makes of a single one.
macro_rules! results_of {
    ($operation:expr, $from:path) => {
        match $operation {
            Operation::Constant { result, .. }
            | Operation::Copy { result, .. }
            | Operation::Unary { result, .. }
            | Operation::Binary { result, .. }
            | Operation::Compare { result, .. }
            | Operation::Convert { result, .. }
            | Operation::Overflows { result, .. }
            | Operation::Box { result, .. }
            | Operation::TagOf { result, .. }
            | Operation::Unbox { result, .. }
            | Operation::Project { result, .. }
            | Operation::Element { result, .. }
            | Operation::Load { result, .. } => $from(result),
            Operation::Call { results, .. } => results,
        }
    };
}

impl Operation {
    #[inline]
    pub fn results(&self) -> &[Register] {
        results_of!(self, std::slice::from_ref)
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Register)) {
        let mut visit = |operand: &Register| visit(*operand);
        visit_operands!(self, visit);
    }

    pub(crate) fn results_mut(&mut self) -> &mut [Register] {
        results_of!(self, std::slice::from_mut)
    }

    pub(crate) fn rename_operands(&mut self, mut rename: impl FnMut(Register) -> Register) {
        let mut visit = |operand: &mut Register| *operand = rename(*operand);
        visit_operands!(self, visit);
    }
}

impl Terminator {
    #[inline]
    pub fn operands(&self) -> &[Register] {
        match self {
            Terminator::Jump(_) | Terminator::Trap(_) => &[],
            Terminator::Branch { condition: operand, .. }
            | Terminator::Switch { value: operand, .. } => std::slice::from_ref(operand),
            Terminator::Return(results) => results,
        }
    }

    pub(crate) fn operands_mut(&mut self) -> &mut [Register] {
        match self {
            Terminator::Jump(_) | Terminator::Trap(_) => &mut [],
            Terminator::Branch { condition: operand, .. }
            | Terminator::Switch { value: operand, .. } => std::slice::from_mut(operand),
            Terminator::Return(results) => results,
        }
    }

    pub(crate) fn retarget(&mut self, mut map: impl FnMut(BlockId) -> BlockId) {
        match self {
            Terminator::Jump(target) => *target = map(*target),
            Terminator::Branch { then, otherwise, .. } => {
                (*then, *otherwise) = (map(*then), map(*otherwise))
            }
            Terminator::Switch { cases, default, .. } => {
                cases.iter_mut().for_each(|(_, target)| *target = map(*target));
                *default = map(*default);
            }
            Terminator::Return(_) | Terminator::Trap(_) => {}
        }
    }

    /// A block is visited once for each edge that leads to it.
    pub fn for_each_successor(&self, mut visit: impl FnMut(BlockId)) {
        match self {
            Terminator::Jump(target) => visit(*target),
            Terminator::Branch { then, otherwise, .. } => {
                visit(*then);
                visit(*otherwise);
            }
            Terminator::Switch { cases, default, .. } => {
                cases.iter().for_each(|&(_, target)| visit(target));
                visit(*default);
            }
            Terminator::Return(_) | Terminator::Trap(_) => {}
        }
    }
}

/// Where a switch with these cases goes on `word`.
pub fn switch_target(cases: &[(u64, BlockId)], default: BlockId, word: u64) -> BlockId {
    cases.binary_search_by_key(&word, |case| case.0).map_or(default, |index| cases[index].1)
}

impl fmt::Debug for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "r{}", self.0)
    }
}

impl fmt::Debug for BlockId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "b{}", self.0)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// A listing, for people.
impl fmt::Display for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}{:?} -> {:?}", self.name, self.parameters, self.results)?;
        for (id, block) in (0..).map(BlockId).zip(&self.blocks) {
            match self.loop_at(id) {
                Some(found) => writeln!(formatter, "{id:?}: {found:?}")?,
                None => writeln!(formatter, "{id:?}:")?,
            }
            for Instruction { operation, line } in &block.instructions {
                writeln!(formatter, "  {line:4} {operation:?}")?;
            }
            writeln!(formatter, "  {:4} {:?}", block.terminator_line, block.terminator)?;
        }
        Ok(())
    }
}
