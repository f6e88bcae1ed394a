//! Appends blocks and instructions. A block gets its number when it starts, so that numbers follow the source.

use gradal_ir::{AliasClass, BinaryOp, CompareOp, ConvertOp, OverflowOp, Type, UnaryOp};

use crate::generic::{
    Block, BlockId, Function, Instruction, Loop, Operation, Register, Terminator,
};
use crate::twin::Element;

/// A block that may not have started yet. Until [`Builder::finish`], terminators hold labels in place of blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Label(pub BlockId);

#[derive(Default)]
struct LabelState {
    block: Option<BlockId>,
    uses: u32,
}

#[derive(Default)]
pub(super) struct Builder {
    pub registers: Vec<Type>,
    pub loops: Vec<Loop>,
    pub line: u32,
    blocks: Vec<Block>,
    labels: Vec<LabelState>,
    /// The instructions of the block that is being built.
    open: Vec<Instruction>,
}

impl Builder {
    pub fn register(&mut self, ty: Type) -> Register {
        self.registers.push(ty);
        Register(self.registers.len() as u32 - 1)
    }

    pub fn type_of(&self, register: Register) -> Type {
        self.registers[register.index()]
    }

    pub fn emit(&mut self, operation: Operation) {
        self.open.push(Instruction { operation, line: self.line });
    }

    pub fn define(&mut self, ty: Type, operation: impl FnOnce(Register) -> Operation) -> Register {
        let result = self.register(ty);
        self.emit(operation(result));
        result
    }

    pub fn constant(&mut self, ty: Type, word: u64) -> Register {
        match ty {
            Type::Tagged => {
                self.define(ty, |result| Operation::Box { result, tag: 0, payload: None })
            }
            _ => self.define(ty, |result| Operation::Constant { result, word: ty.truncate(word) }),
        }
    }

    /// A constant of the same type as `other`.
    pub fn constant_like(&mut self, other: Register, word: u64) -> Register {
        self.constant(self.type_of(other), word)
    }

    pub fn copy(&mut self, targets: &[Register], sources: &[Register]) {
        for (&result, &source) in targets.iter().zip(sources) {
            self.emit(Operation::Copy { result, source });
        }
    }

    pub fn duplicate(&mut self, source: Register) -> Register {
        self.define(self.type_of(source), |result| Operation::Copy { result, source })
    }

    pub fn unary(&mut self, op: UnaryOp, operand: Register) -> Register {
        self.define(self.type_of(operand), |result| Operation::Unary { result, op, operand })
    }

    pub fn binary(&mut self, op: BinaryOp, left: Register, right: Register) -> Register {
        self.define(self.type_of(left), |result| Operation::Binary { result, op, left, right })
    }

    pub fn binary_with(&mut self, op: BinaryOp, left: Register, word: u64) -> Register {
        let right = self.constant_like(left, word);
        self.binary(op, left, right)
    }

    pub fn compare(&mut self, op: CompareOp, left: Register, right: Register) -> Register {
        self.define(Type::BOOL, |result| Operation::Compare { result, op, left, right })
    }

    pub fn compare_with(&mut self, op: CompareOp, left: Register, word: u64) -> Register {
        let right = self.constant_like(left, word);
        self.compare(op, left, right)
    }

    pub fn overflows(&mut self, op: OverflowOp, left: Register, right: Register) -> Register {
        self.define(Type::BOOL, |result| Operation::Overflows { result, op, left, right })
    }

    /// Rust's `as`.
    pub fn cast(
        &mut self,
        operand: Register,
        from_signed: bool,
        to: Type,
        to_signed: bool,
    ) -> Register {
        match ConvertOp::for_cast(self.type_of(operand), from_signed, to, to_signed) {
            Some(op) => self.define(to, |result| Operation::Convert { result, op, operand }),
            None => operand,
        }
    }

    pub fn project(&mut self, base: Register, offset: u32, alias: AliasClass) -> Register {
        if offset == 0 && alias == AliasClass::ANY {
            return base;
        }
        self.define(Type::I64, |result| Operation::Project { result, base, offset, alias })
    }

    pub fn element(
        &mut self,
        base: Register,
        index: Register,
        Element { stride, alias }: Element,
    ) -> Register {
        self.define(Type::I64, |result| Operation::Element { result, base, index, stride, alias })
    }

    pub fn load(&mut self, ty: Type, base: Register, offset: u32, alias: AliasClass) -> Register {
        let address = self.project(base, offset, alias);
        self.define(ty, |result| Operation::Load { result, address })
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(LabelState::default());
        Label(BlockId(self.labels.len() as u32 - 1))
    }

    fn current(&self) -> BlockId {
        BlockId(self.blocks.len() as u32)
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        terminator.for_each_successor(|label| self.labels[label.index()].uses += 1);
        let instructions = std::mem::take(&mut self.open);
        self.blocks.push(Block { instructions, terminator, terminator_line: self.line });
    }

    pub fn jump(&mut self, target: Label) {
        self.terminate(Terminator::Jump(target.0));
    }

    pub fn branch(&mut self, condition: Register, then: Label, otherwise: Label) {
        self.terminate(Terminator::Branch { condition, then: then.0, otherwise: otherwise.0 });
    }

    /// Goes on at `label`, all of whose predecessors have ended. False if it has none.
    pub fn start(&mut self, label: Label) -> bool {
        let uses = self.labels[label.0.index()].uses;
        let follows = |last: &mut Block| matches!(last.terminator, Terminator::Jump(target) if target == label.0);
        if uses == 1
            && let Some(last) = self.blocks.pop_if(follows)
        {
            self.open = last.instructions;
        } else {
            self.labels[label.0.index()].block = Some(self.current());
        }
        uses > 0
    }

    /// Goes on only if `condition` is `expected`, and otherwise leaves for `other`.
    pub fn require(&mut self, condition: Register, expected: bool, other: Label) {
        let next = self.label();
        if expected {
            self.branch(condition, next, other)
        } else {
            self.branch(condition, other, next)
        }
        self.start(next);
    }

    /// Traps unless `condition` is `expected`.
    pub fn check(&mut self, condition: Register, expected: bool, message: &'static str) {
        let (failed, next) = (self.label(), self.label());
        if expected {
            self.branch(condition, next, failed)
        } else {
            self.branch(condition, failed, next)
        }
        self.start(failed);
        self.terminate(Terminator::Trap(message));
        self.start(next);
    }

    /// Falls into the header of a new loop.
    pub fn enter_loop(&mut self) -> Label {
        let header = self.label();
        self.jump(header);
        self.labels[header.0.index()].block = Some(self.current());
        header
    }

    /// Ends the current block as the latch of a loop.
    pub fn close_loop(&mut self, header: Label, explode: bool) {
        self.loops.push(Loop { header: self.block_of(header), latch: self.current(), explode });
        self.jump(header);
    }

    pub fn block_of(&self, label: Label) -> BlockId {
        self.labels[label.0.index()].block.expect("a label that is used has started")
    }

    /// Copies in `function`, which has no loops, and goes on after its returns. False if it has none.
    pub fn inline(
        &mut self,
        function: &Function,
        arguments: &[Register],
        results: &[Register],
    ) -> bool {
        let base = self.registers.len() as u32;
        let own = |register: Register| Register(base + register.0);
        self.registers.extend(&function.registers);
        self.copy(&function.parameters.iter().copied().map(own).collect::<Vec<_>>(), arguments);
        let labels: Vec<Label> = function.blocks.iter().map(|_| self.label()).collect();
        let done = self.label();
        self.jump(labels[0]);
        for (block, &label) in function.blocks.iter().zip(&labels) {
            self.start(label);
            for instruction in &block.instructions {
                let mut operation = instruction.operation.clone();
                operation.rename_operands(own);
                operation.results_mut().iter_mut().for_each(|result| *result = own(*result));
                self.emit(operation);
            }
            let mut terminator = block.terminator.clone();
            terminator.operands_mut().iter_mut().for_each(|operand| *operand = own(*operand));
            terminator.retarget(|target| labels[target.index()].0);
            if let Terminator::Return(values) = &terminator {
                self.copy(results, values);
                terminator = Terminator::Jump(done.0);
            }
            self.terminate(terminator);
        }
        self.start(done)
    }

    pub fn finish(&mut self) -> Vec<Block> {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks
            .iter_mut()
            .for_each(|block| block.terminator.retarget(|label| self.block_of(Label(label))));
        self.loops.sort_by_key(|found| found.header);
        blocks
    }
}
