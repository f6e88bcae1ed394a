//! Appending instructions to a block.

use std::ops::{Deref, DerefMut};

use crate::{
    Access, Address, BinaryOp, Block, Call, CalleeId, Case, CompareOp, ConvertOp, Function, Inst,
    Instruction, Likelihood, OverflowOp, PollKind, Results, State, Type, UnaryOp, Value,
};

/// Appends to one block; [`Function::at`] makes one for free. A pure operation that [`Function::fold`] can answer
/// is not appended.
pub struct Builder<'a> {
    pub function: &'a mut Function,
    pub block: Block,
}

impl Deref for Builder<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}

impl Function {
    /// The result of a pure instruction whose operands are constants, or that takes apart a `Box`.
    pub fn fold(&mut self, instruction: &Instruction) -> Option<Value> {
        let (ty, word) = match *instruction {
            Instruction::Unary { op, operand } => {
                let ty = self.type_of(operand);
                (ty, op.evaluate(ty, self.as_constant(operand)?))
            }
            Instruction::Binary { op, left, right } => {
                let ty = self.type_of(left);
                (ty, op.evaluate(ty, self.as_constant(left)?, self.as_constant(right)?)?)
            }
            Instruction::Compare { op, left, right } => (
                Type::BOOL,
                op.evaluate(self.type_of(left), self.as_constant(left)?, self.as_constant(right)?)
                    .into(),
            ),
            Instruction::Overflows { op, left, right } => (
                Type::BOOL,
                op.evaluate(self.type_of(left), self.as_constant(left)?, self.as_constant(right)?)
                    .into(),
            ),
            Instruction::Convert { op, to, operand } => {
                (to, op.evaluate(self.type_of(operand), to, self.as_constant(operand)?))
            }
            Instruction::Select { if_true, if_false, .. } if if_true == if_false => {
                return Some(if_true);
            }
            Instruction::Select { condition, if_true, if_false } => {
                return Some(if self.as_constant(condition)? != 0 { if_true } else { if_false });
            }
            Instruction::TagOf { operand } => (Type::I64, self.as_box(operand)?.0.into()),
            Instruction::Unbox { ty, operand } => {
                return self.as_box(operand)?.1.filter(|&payload| self.type_of(payload) == ty);
            }
            Instruction::AddressOf { operand } => (Type::I64, self.as_constant(operand)?),
            _ => return None,
        };
        Some(self.constant(ty, word))
    }

    /// The tag and payload of a value that a `Box` made.
    #[inline]
    pub fn as_box(&self, value: Value) -> Option<(u8, Option<Value>)> {
        match *self.producer(value)? {
            Instruction::Box { tag, payload } => Some((tag, payload)),
            _ => None,
        }
    }
}

impl Builder<'_> {
    /// Appends any instruction as it is.
    pub fn push(&mut self, instruction: Instruction) -> Inst {
        self.function.append(self.block, instruction)
    }

    /// Folds or appends an instruction that has one result.
    pub fn value(&mut self, instruction: Instruction) -> Value {
        self.function.fold(&instruction).unwrap_or_else(|| {
            let inst = self.push(instruction);
            self.result(inst)
        })
    }

    pub fn unary(&mut self, op: UnaryOp, operand: Value) -> Value {
        self.value(Instruction::Unary { op, operand })
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.value(Instruction::Binary { op, left, right })
    }

    pub fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.value(Instruction::Compare { op, left, right })
    }

    pub fn overflows(&mut self, op: OverflowOp, left: Value, right: Value) -> Value {
        self.value(Instruction::Overflows { op, left, right })
    }

    pub fn convert(&mut self, op: ConvertOp, to: Type, operand: Value) -> Value {
        self.value(Instruction::Convert { op, to, operand })
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Instruction::Select { condition, if_true, if_false })
    }

    /// The opposite of a boolean.
    pub fn negate(&mut self, condition: Value) -> Value {
        let one = self.bool(true);
        self.binary(BinaryOp::Xor, condition, one)
    }

    pub fn box_value(&mut self, tag: u8, payload: Option<Value>) -> Value {
        self.value(Instruction::Box { tag, payload })
    }

    pub fn tag_of(&mut self, operand: Value) -> Value {
        self.value(Instruction::TagOf { operand })
    }

    pub fn has_tag(&mut self, operand: Value, tag: u8) -> Value {
        let (actual, expected) = (self.tag_of(operand), self.i64(tag.into()));
        self.compare(CompareOp::Equal, actual, expected)
    }

    pub fn unbox(&mut self, ty: Type, operand: Value) -> Value {
        self.value(Instruction::Unbox { ty, operand })
    }

    pub fn address_of(&mut self, operand: Value) -> Value {
        self.value(Instruction::AddressOf { operand })
    }

    pub fn load(&mut self, ty: Type, address: Address, access: Access) -> Value {
        self.value(Instruction::Load { ty, address, access })
    }

    pub fn store(&mut self, address: Address, value: Value, access: Access) -> Inst {
        self.push(Instruction::Store { address, value, access })
    }

    pub fn allocate(&mut self, header: u64, size: Value, zero_from: u32) -> Value {
        self.value(Instruction::Allocate { header, size, zero_from })
    }

    pub fn call(
        &mut self,
        callee: CalleeId,
        target: Value,
        arguments: &[Value],
        state: Option<State>,
    ) -> Results {
        let arguments = self.value_list(arguments);
        let inst = self.push(Instruction::Call(Call { callee, target, arguments, state }));
        self.results(inst)
    }

    pub fn guard(&mut self, condition: Value, expected: bool, state: State, reason: u32) -> Inst {
        self.push(Instruction::Guard { condition, expected, state, reason })
    }

    pub fn poll(&mut self, kind: PollKind, state: State) -> Inst {
        self.push(Instruction::Poll { kind, state })
    }

    pub fn jump(&mut self, target: Block, arguments: &[Value]) -> Inst {
        let edge = self.new_edge(target, arguments);
        self.push(Instruction::Jump { edge })
    }

    pub fn branch(
        &mut self,
        condition: Value,
        if_true: (Block, &[Value]),
        if_false: (Block, &[Value]),
        likelihood: Likelihood,
    ) -> Inst {
        let if_true = self.new_edge(if_true.0, if_true.1);
        let if_false = self.new_edge(if_false.0, if_false.1);
        self.push(Instruction::Branch { condition, if_true, if_false, likelihood })
    }

    /// A switch whose targets take no arguments.
    pub fn switch(&mut self, value: Value, cases: &[(u64, Block)], default: Block) -> Inst {
        let cases: Vec<_> =
            cases.iter().map(|&(value, to)| Case { value, edge: self.new_edge(to, &[]) }).collect();
        let (cases, default) = (self.case_list(&cases), self.new_edge(default, &[]));
        self.push(Instruction::Switch { value, cases, default })
    }

    pub fn return_values(&mut self, values: &[Value]) -> Inst {
        let values = self.value_list(values);
        self.push(Instruction::Return { values })
    }

    pub fn tail_call(&mut self, callee: CalleeId, target: Value, arguments: &[Value]) -> Inst {
        let arguments = self.value_list(arguments);
        self.push(Instruction::TailCall(Call { callee, target, arguments, state: None }))
    }

    pub fn deoptimize(&mut self, state: State, reason: u32) -> Inst {
        self.push(Instruction::Deoptimize { state, reason })
    }

    pub fn unreachable(&mut self) -> Inst {
        self.push(Instruction::Unreachable)
    }
}
