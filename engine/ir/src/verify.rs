//! Checks the reachable part of a function:
//!
//! - the first parameter is the context, and no edge leads to the entry;
//! - every block has a terminator and no other, and each instruction and edge is in one place only;
//! - every use, in states and virtual objects too, is dominated by its definition;
//! - operands, results, edge arguments and returned values have the right types;
//! - a box's tag is odd exactly when its payload is a `Ref`;
//! - virtual objects appear only in states, and their fields lie inside them;
//! - a call has a state exactly when it is a safepoint, and a switch's cases are distinct.

use std::fmt;

use rustc_hash::FxHashSet;

use crate::{
    Address, Block, Call, CallKind, ControlFlow, Convention, Definition, Dominators, EdgeId,
    EntityMap, Function, Inst, Instruction, State, Type, Value, tag_is_reference,
};

/// The first broken rule, with the block and instruction that break it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError(String);

impl fmt::Display for VerifyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for VerifyError {}

type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

pub fn verify(function: &Function) -> Result<(), VerifyError> {
    let flow = ControlFlow::new(function);
    let mut verifier = Verifier {
        function,
        dominators: Dominators::new(&flow),
        flow: &flow,
        placed: EntityMap::new(function.inst_count()),
        edges: EntityMap::new(function.edge_count()),
    };
    // Dominators come first in the order, so a definition that has not been seen yet does not dominate.
    for &block in flow.order() {
        let place = || format!("{}, {}", function.name, function.block_name(block));
        verifier.block(block).map_err(|message| VerifyError(format!("{}: {message}", place())))?;
        for inst in function.instructions(block) {
            let explain = |message| {
                VerifyError(format!("{}, `{}`: {message}", place(), function.inst_text(inst)))
            };
            verifier.inst(block, inst).map_err(explain)?;
        }
    }
    Ok(())
}

struct Verifier<'a> {
    function: &'a Function,
    flow: &'a ControlFlow,
    dominators: Dominators,
    placed: EntityMap<Inst, bool>,
    edges: EntityMap<EdgeId, bool>,
}

impl Verifier<'_> {
    fn block(&self, block: Block) -> Check {
        let function = self.function;
        if block == function.entry() {
            let first = function.parameters(block).first().map(|&value| function.type_of(value));
            ensure!(first == Some(Type::I64), "the first parameter must be the context, an i64");
            ensure!(self.flow.predecessors(block).is_empty(), "an edge leads to the entry");
        }
        let terminates = |&inst: &Inst| function[inst].is_terminator();
        ensure!(
            function.terminator(block).as_ref().is_some_and(terminates),
            "the block has no terminator"
        );
        ensure!(
            !function.body(block).iter().any(terminates),
            "a terminator is in the block's body"
        );
        Ok(())
    }

    fn inst(&mut self, block: Block, inst: Inst) -> Check {
        let function = self.function;
        let instruction = function[inst];
        ensure!(
            !self.placed[inst] && function.block_of(inst) == block,
            "the instruction is in two places"
        );
        let mut outcome = Ok(());
        function.for_each_operand(inst, |value| {
            let may_be_virtual = matches!(instruction, Instruction::Box { .. });
            outcome = outcome.clone().and_then(|()| self.operand(value, block, may_be_virtual));
        });
        outcome?;
        if let Some(state) = instruction.state() {
            self.state(state, block)?;
        }
        self.types(instruction)?;
        let results = function.results(inst).map(|result| function.type_of(result));
        ensure!(
            results.eq(function.types_of_results(&instruction)),
            "the results' types do not fit the instruction"
        );
        self.placed[inst] = true;
        if instruction.is_terminator() {
            function.edges(block).try_for_each(|edge| self.edge(block, edge))?;
        }
        Ok(())
    }

    fn operand(&self, value: Value, block: Block, may_be_virtual: bool) -> Check {
        let function = self.function;
        let name = || function.value_name(value);
        ensure!(
            may_be_virtual || function.as_virtual(value).is_none(),
            "only states may use the virtual {}",
            name()
        );
        let available = match function.definition(value) {
            Definition::Constant(_) | Definition::Virtual(_) => true,
            Definition::Parameter(owner, position) => {
                function.parameters(owner).get(position as usize) == Some(&value)
                    && self.dominators.dominates(owner, block)
            }
            Definition::Result(inst, _) => {
                let start = match self.defining_edge(value) {
                    Some(edge) => Some(function[edge].target)
                        .filter(|&to| self.flow.predecessors(to).len() == 1),
                    None => Some(function.block_of(inst)),
                };
                self.placed[inst]
                    && start.is_some_and(|start| self.dominators.dominates(start, block))
            }
        };
        ensure!(available, "the definition of {} does not dominate this use", name());
        Ok(())
    }

    /// The edge along which the result of an invoke is defined.
    fn defining_edge(&self, value: Value) -> Option<EdgeId> {
        let inst = self.function.defining_inst(value)?;
        let Instruction::Invoke { normal, exception, .. } = self.function[inst] else {
            return None;
        };
        Some(if self.function.results(inst).last() == Some(value) { exception } else { normal })
    }

    fn state(&self, state: State, block: Block) -> Check {
        let function = self.function;
        ensure!(
            function.state_chain(state).nth(function.state_count()).is_none(),
            "a state is its own ancestor"
        );
        let mut values = Vec::new();
        function.for_each_state_value(state, |value| values.push(value));
        for value in values {
            self.operand(value, block, true)?;
            self.expect(value, "a scalar or tagged", |ty| ty.is_scalar() || ty == Type::Tagged)?;
            let Some(id) = function.as_virtual(value) else { continue };
            for field in &function[function[id].fields] {
                let end = field.offset.saturating_add(function.type_of(field.value).bytes());
                ensure!(
                    end <= function[id].size,
                    "the field at {} lies outside its virtual object",
                    field.offset
                );
            }
        }
        Ok(())
    }

    fn edge(&mut self, block: Block, edge: EdgeId) -> Check {
        let function = self.function;
        ensure!(!std::mem::replace(&mut self.edges[edge], true), "an edge is in two places");
        let (target, arguments) = (function[edge].target, function.edge_arguments(edge));
        let parameters = function.parameters(target);
        let (name, count) = (|| function.block_name(target), parameters.len());
        ensure!(
            arguments.len() == count,
            "{} takes {count} arguments, not {}",
            name(),
            arguments.len()
        );
        for (&argument, &parameter) in arguments.iter().zip(parameters) {
            if self.defining_edge(argument) != Some(edge) {
                self.operand(argument, block, false)?;
            }
            self.exactly(argument, function.type_of(parameter))?;
        }
        Ok(())
    }

    fn expect(&self, value: Value, what: &str, accepts: impl FnOnce(Type) -> bool) -> Check {
        let ty = self.function.type_of(value);
        ensure!(
            accepts(ty),
            "{} has type {ty}, but must be {what}",
            self.function.value_name(value)
        );
        Ok(())
    }

    fn exactly(&self, value: Value, expected: Type) -> Check {
        self.expect(value, expected.name(), |ty| ty == expected)
    }

    fn integer(&self, value: Value) -> Check {
        self.expect(value, "an integer", Type::is_integer)
    }

    fn address(&self, address: Address) -> Check {
        self.expect(address.base, "ref or i64", |ty| ty == Type::Ref || ty == Type::I64)?;
        address.index.map_or(Ok(()), |index| self.exactly(index, Type::I64))
    }

    fn call(&self, call: Call, is_tail: bool) -> Check {
        let callee = &self.function[call.callee];
        let needs_state = callee.kind == CallKind::Safepoint && !is_tail;
        ensure!(
            call.state.is_some() == needs_state,
            "a call has a state exactly when it waits at a safepoint"
        );
        let arguments =
            self.function[call.arguments].iter().map(|&value| self.function.type_of(value));
        let mut types = arguments.chain(callee.results.iter().copied());
        ensure!(
            types.all(|ty| ty.is_scalar() || ty == Type::Tagged),
            "calls pass only scalars and tagged values"
        );
        self.exactly(call.target, Type::I64)
    }

    fn types(&self, instruction: Instruction) -> Check {
        use Instruction::*;
        const SUITABLE: &str = "of a type that the operator accepts";
        let function = self.function;
        let same = |left, right| self.exactly(right, function.type_of(left));
        match instruction {
            Unary { op, operand } => self.expect(operand, SUITABLE, |ty| op.accepts(ty)),
            Binary { op, left, right } if op.is_shift() => {
                self.integer(left).and(self.integer(right))
            }
            Binary { op, left, right } => {
                self.expect(left, SUITABLE, |ty| op.accepts(ty)).and(same(left, right))
            }
            Compare { op, left, right } => {
                self.expect(left, SUITABLE, |ty| op.accepts(ty)).and(same(left, right))
            }
            Overflows { left, right, .. } => self.integer(left).and(same(left, right)),
            Convert { op, to, operand } => self.expect(operand, SUITABLE, |ty| op.accepts(ty, to)),
            Select { condition, if_true, if_false } => {
                self.exactly(condition, Type::BOOL).and(same(if_true, if_false))
            }
            Box { tag, payload } => {
                let is_reference =
                    payload.is_some_and(|payload| function.type_of(payload) == Type::Ref);
                ensure!(
                    tag_is_reference(tag) == is_reference,
                    "a tag is odd exactly when the payload is a ref"
                );
                payload.map_or(Ok(()), |payload| self.expect(payload, "a scalar", Type::is_scalar))
            }
            TagOf { operand } => self.exactly(operand, Type::Tagged),
            Unbox { ty, operand } => {
                ensure!(ty.is_scalar(), "a payload is a scalar");
                self.exactly(operand, Type::Tagged)
            }
            AddressOf { operand } => self.exactly(operand, Type::Ref),
            FromAddress { operand } => self.exactly(operand, Type::I64),
            Load { address, .. } | Store { address, .. } => self.address(address),
            AtomicUpdate { address, operand, .. } => {
                self.address(address).and(self.integer(operand))
            }
            CompareExchange { address, expected, replacement, .. } => {
                self.address(address).and(self.integer(expected)).and(same(expected, replacement))
            }
            Allocate { size, zero_from, .. } => {
                let whole_words = function
                    .as_constant(size)
                    .is_none_or(|size| size >= 8 && size.is_multiple_of(8));
                ensure!(
                    whole_words && zero_from.is_multiple_of(8),
                    "an allocation is made of whole words"
                );
                self.exactly(size, Type::I64)
            }
            Call(call) => self.call(call, false),
            TailCall(call) | Invoke { call, .. } => {
                let (callee, is_tail) =
                    (&function[call.callee], matches!(instruction, TailCall(_)));
                ensure!(
                    callee.convention == Convention::Registers,
                    "a shim can only be called plainly"
                );
                ensure!(
                    !is_tail || *callee.results == *function.result_types(),
                    "the callee has other result types"
                );
                self.call(call, is_tail)
            }
            Guard { condition, .. } | Branch { condition, .. } => {
                self.exactly(condition, Type::BOOL)
            }
            Switch { value, cases, .. } => {
                let mut seen = FxHashSet::default();
                for case in &function[cases] {
                    ensure!(
                        case.value <= function.type_of(value).mask(),
                        "case {} is out of range",
                        case.value
                    );
                    ensure!(seen.insert(case.value), "case {} appears twice", case.value);
                }
                self.integer(value)
            }
            Return { values } => {
                let types = function.result_types();
                ensure!(values.len() == types.len(), "the function returns {} values", types.len());
                function[values]
                    .iter()
                    .zip(types)
                    .try_for_each(|(&value, &ty)| self.exactly(value, ty))
            }
            StackSlot { .. }
            | Fence { .. }
            | Poll { .. }
            | Jump { .. }
            | Deoptimize { .. }
            | Unreachable => Ok(()),
        }
    }
}
