//! Decides where each instruction's code goes: in place, at each use, or nowhere.
//!
//! A *deferred* value has no register or slot of its own; each use computes it from its operands. Deferred are boxes
//! and tags, comparisons that only decide branches, and small expressions that only exits need.

use gradal_ir::{
    BinaryOp, ControlFlow, Convention, Definition, EntityMap, Function, Inst, Instruction,
    OverflowOp, State, Type, Value,
};

use super::Temperature;

// The ways in which a value is used.
const PLAIN: u8 = 1;
const CONDITION: u8 = 2;
const EXIT: u8 = 4;
const UNBOXED_AS_FLOAT: u8 = 8;
const UNBOXED_OTHERWISE: u8 = 16;
/// In the state of a call in warm code.
const WAITING: u8 = 32;

/// How deep a deferred expression may be. Deferring keeps its operands alive, and is paid for at every use.
const MAX_DEPTH: u8 = 2;

#[derive(Clone, Copy, Default)]
struct Uses {
    kinds: u8,
    /// How many deferred instructions stand between this value and a real use.
    depth: u8,
    deferred: bool,
}

#[derive(Clone, Copy, Default)]
struct StateUses {
    kinds: u8,
    reason: Option<u32>,
    several_reasons: bool,
}

pub(crate) struct Usage {
    values: EntityMap<Value, Uses>,
    states: EntityMap<State, StateUses>,
    in_place: EntityMap<Inst, bool>,
    /// The length of the longest buffer that a shim needs.
    pub shim_words: usize,
}

/// The boolean that `instruction` is the opposite of, supposing that its own result is a boolean.
pub(crate) fn negated_operand(function: &Function, instruction: &Instruction) -> Option<Value> {
    match *instruction {
        Instruction::Binary { op: BinaryOp::Xor, left, right }
            if function.as_constant(right) == Some(1) =>
        {
            Some(left)
        }
        _ => None,
    }
}

impl Usage {
    pub fn new(function: &Function, flow: &ControlFlow, temperature: &Temperature) -> Self {
        let mut usage = Self {
            values: EntityMap::new(function.value_count()),
            states: EntityMap::new(function.state_count()),
            in_place: EntityMap::new(function.inst_count()),
            shim_words: 0,
        };
        // In this order every use is seen before its definition.
        for &block in flow.order().iter().rev() {
            for &argument in function.edges(block).flat_map(|edge| function.edge_arguments(edge)) {
                usage.values[argument].kinds |= PLAIN;
            }
            let waiting = if temperature.is_cold(block) { PLAIN } else { PLAIN | WAITING };
            function
                .instructions(block)
                .rev()
                .for_each(|inst| usage.visit(function, inst, waiting));
        }
        usage
    }

    /// `waiting` is how a call here uses the values of its state.
    fn visit(&mut self, function: &Function, inst: Inst, waiting: u8) {
        let instruction = &function[inst];
        let effects = function.effects(instruction);
        // An unused allocation that the optimizer has left is there to bring on the next collection.
        if effects.is_removable()
            && !matches!(instruction, Instruction::Allocate { .. })
            && function.results(inst).all(|result| self.values[result].kinds == 0)
        {
            return;
        }
        if effects.is_pure() && self.defer(function, inst) {
            return;
        }
        self.in_place[inst] = true;
        match *instruction {
            Instruction::Guard { condition, .. } | Instruction::Branch { condition, .. } => {
                self.values[condition].kinds |= CONDITION;
            }
            Instruction::Select { condition, if_true, if_false } => {
                self.values[condition].kinds |= CONDITION;
                self.values[if_true].kinds |= PLAIN;
                self.values[if_false].kinds |= PLAIN;
            }
            Instruction::Unbox { ty, operand } => {
                self.values[operand].kinds |=
                    PLAIN | if ty == Type::F64 { UNBOXED_AS_FLOAT } else { UNBOXED_OTHERWISE };
            }
            _ => function.for_each_operand(inst, |operand| self.values[operand].kinds |= PLAIN),
        }
        if let Instruction::Guard { state, reason, .. }
        | Instruction::Deoptimize { state, reason } = *instruction
        {
            let uses = &mut self.states[state];
            uses.several_reasons |= *uses.reason.get_or_insert(reason) != reason;
        }
        if let Some(state) = instruction.state() {
            self.visit_state(
                function,
                state,
                if instruction.call().is_some() { waiting } else { EXIT },
            );
        }
        if let Some(call) =
            instruction.call().filter(|call| function[call.callee].convention == Convention::Shim)
        {
            let arguments = function[call.arguments]
                .iter()
                .map(|&argument| function.type_of(argument).words())
                .sum();
            let results = function[call.callee].results.iter().map(|ty| ty.words()).sum();
            self.shim_words = self.shim_words.max(arguments).max(results);
        }
    }

    /// Marks the state's values, unless an instruction seen earlier has marked them in the same way.
    fn visit_state(&mut self, function: &Function, state: State, kind: u8) {
        if self.states[state].kinds & kind != kind {
            self.states[state].kinds |= kind;
            function.for_each_state_value(state, |value| self.values[value].kinds |= kind);
        }
    }

    /// Defers a pure instruction if that is better, and passes its uses on to its operands.
    fn defer(&mut self, function: &Function, inst: Inst) -> bool {
        let (instruction, result) = (&function[inst], function.result(inst));
        let Uses { kinds, depth, .. } = self.values[result];
        let only_exits = kinds == EXIT;
        let only_decides = kinds & PLAIN == 0 && kinds & CONDITION != 0;
        let inherited = kinds & (EXIT | WAITING) | if only_exits { 0 } else { PLAIN };
        let (operand_kinds, operand_depth) = match *instruction {
            Instruction::Box { .. } => (inherited, depth),
            Instruction::TagOf { operand } if function.as_box(operand).is_none() => {
                (inherited, depth)
            }
            _ if depth >= MAX_DEPTH => return false,
            _ if only_decides && negated_operand(function, instruction).is_some() => {
                (kinds, depth + 1)
            }
            Instruction::Compare { .. }
            | Instruction::Overflows { op: OverflowOp::UnsignedSub, .. }
                if only_decides =>
            {
                (inherited, depth + 1)
            }
            Instruction::Binary { op: BinaryOp::FloatRem, .. } | Instruction::TagOf { .. } => {
                return false;
            }
            _ if only_exits && !function.type_of(result).is_traced() => (EXIT, depth + 1),
            _ => return false,
        };
        self.values[result].deferred = true;
        function.for_each_operand(inst, |operand| {
            let uses = &mut self.values[operand];
            uses.kinds |= operand_kinds;
            uses.depth = uses.depth.max(operand_depth);
        });
        true
    }

    /// Whether code is generated where the instruction stands.
    pub fn is_in_place(&self, inst: Inst) -> bool {
        self.in_place[inst]
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.values[value].kinds != 0
    }

    pub fn is_deferred(&self, value: Value) -> bool {
        self.values[value].deferred
    }

    /// Whether a call in warm code will need the value in its slot.
    pub fn waits_for_call(&self, value: Value) -> bool {
        self.values[value].kinds & WAITING != 0
    }

    /// Whether the payload of this `Tagged` is best kept in a float register.
    pub fn has_float_payload(&self, value: Value) -> bool {
        self.values[value].kinds & (UNBOXED_AS_FLOAT | UNBOXED_OTHERWISE) == UNBOXED_AS_FLOAT
    }

    pub fn has_several_reasons(&self, state: State) -> bool {
        self.states[state].several_reasons
    }

    /// Visits the values in registers or slots that a use of `value` reads.
    pub fn for_each_leaf(&self, function: &Function, value: Value, visit: &mut impl FnMut(Value)) {
        match function.definition(value) {
            Definition::Constant(_) | Definition::Virtual(_) => {}
            Definition::Result(inst, _) if self.is_deferred(value) => {
                function
                    .for_each_operand(inst, |operand| self.for_each_leaf(function, operand, visit));
            }
            Definition::Parameter(..) | Definition::Result(..) => visit(value),
        }
    }
}
