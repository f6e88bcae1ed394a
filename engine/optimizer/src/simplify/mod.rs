//! One forward walk that folds, numbers values, decides tests and forwards memory, so that each feeds the others.
//!
//! Blocks are visited in reverse postorder, and only if a live edge leads to them. A block's dominator is computed from
//! its *live* predecessors, so pruning a branch pays off within the same walk.
//!
//! Invariant: nothing moves, so every frame state stays valid.

mod conditions;
mod facts;
mod fold;
mod guards;
mod loops;
mod memory;

use std::rc::Rc;

use gradal_ir::{
    Block, CallKind, CalleeId, Case, ControlFlow, Dominators, EdgeId, EntityMap, Function, Inst,
    Instruction, Likelihood, Loops, Predecessor, Stamp, State, Type, Value, VirtualId,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::guards::{Exit, Guards, SPLIT_DEPTH};
pub(crate) use self::loops::LoopFacts;
use self::{facts::Facts, memory::Memory, memory::Tracker};
use crate::Settings;
use crate::pipeline::{Context, Wake};
use crate::rewrite::{
    Replacements, StateMapper, Values, is_cycle_entry, is_invoke_result, terminator_of,
};

struct Simplifier<'a> {
    function: &'a mut Function,
    settings: &'a Settings,
    flow: &'a ControlFlow,
    loop_facts: &'a mut LoopFacts,
    block: Block,
    replacements: Replacements,
    facts: Facts,
    /// For each computation, its result and the block from which that is available.
    numbers: FxHashMap<Instruction, (Value, Block)>,
    pure_calls: FxHashMap<(CalleeId, Value, Values), Inst>,
    states: EntityMap<State, Option<(State, Block)>>,
    prepared_objects: EntityMap<VirtualId, bool>,
    guards: Guards,
    live_edges: EntityMap<EdgeId, bool>,
    /// Blocks whose parameters have the stamps of at least one edge.
    reached: EntityMap<Block, bool>,
    /// The type that the payload of each tag was last seen to have.
    payload_types: [Option<Type>; 256],
    memory: Rc<Memory>,
    /// With the number of edges that have yet to ask for it.
    memory_after: EntityMap<Block, (Option<Rc<Memory>>, usize)>,
    tracker: Tracker,
    /// Whether an edge was removed or an argument changed.
    changed_control: bool,
    /// Whether a reason for an object to escape has gone: a branch, or an index that was not constant.
    freed_objects: bool,
}

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = context.flow(function);
    let cycles = flow.order().iter().any(|&block| is_cycle_entry(&flow, block)).then(|| {
        let dominators = Dominators::new(&flow);
        (Loops::new(&flow, &dominators), dominators)
    });
    let mut simplifier = Simplifier {
        settings: context.settings,
        flow: &flow,
        loop_facts: &mut context.loop_facts,
        block: function.entry(),
        replacements: Replacements::new(function),
        facts: Facts::new(function),
        numbers: FxHashMap::with_capacity_and_hasher(function.inst_count() / 4, Default::default()),
        pure_calls: FxHashMap::default(),
        states: EntityMap::new(function.state_count()),
        prepared_objects: EntityMap::default(),
        guards: Guards::default(),
        live_edges: EntityMap::new(function.edge_count()),
        reached: EntityMap::new(function.block_count()),
        payload_types: [None; 256],
        memory: Rc::default(),
        memory_after: EntityMap::new(function.block_count()),
        tracker: Tracker::new(function),
        changed_control: false,
        freed_objects: false,
        function,
    };
    for &block in flow.order() {
        if simplifier.enter(block, cycles.as_ref()) {
            simplifier.visit_block();
        }
    }
    let Simplifier { changed_control, freed_objects, .. } = simplifier;
    if changed_control {
        context.forget_flow();
    }
    // The first walk meets each loop knowing nothing of its back edges.
    let natural = cycles.is_some_and(|(loops, _)| !loops.has_irreducible_cycle());
    let again = context.loop_facts.finish_walk(natural);
    Wake::DEAD_CODE
        | Wake::ESCAPE.when(freed_objects)
        | (Wake::SIMPLIFY | Wake::PEEL).when(again)
        | (Wake::CLEAN_UP | Wake::THREAD | Wake::UNBOX).when(changed_control)
}

impl Simplifier<'_> {
    /// Sets up what is known at the start of `block`, and says whether it can be reached.
    fn enter(&mut self, block: Block, cycles: Option<&(Loops, Dominators)>) -> bool {
        self.block = block;
        if block == self.function.entry() {
            self.facts.enter(block, None);
            return true;
        }
        let predecessors = self.flow.predecessors(block).iter().copied();
        let live: SmallVec<[Predecessor; 4]> =
            predecessors.filter(|from| self.live_edges[from.edge]).collect();
        let cycle = cycles.filter(|_| is_cycle_entry(self.flow, block));
        let dominator = match cycles.filter(|(loops, _)| loops.has_irreducible_cycle()) {
            // A cycle with several entries can be reached along an edge that has not been visited yet.
            Some((_, dominators)) => dominators.parent(block).filter(|&parent| {
                self.facts.was_entered(parent) && (cycle.is_some() || !live.is_empty())
            }),
            None => live
                .iter()
                .rev()
                .map(|from| from.block)
                .reduce(|left, right| self.facts.common_dominator(left, right)),
        };
        if dominator.is_none() {
            return false;
        }
        self.facts.enter(block, dominator);
        if let Some((loops, _)) = cycle {
            self.enter_cycle(&live, loops);
            return true;
        }
        match live[..] {
            [only] => self.learn_edge(only),
            _ => self.facts.merge(&live),
        }
        self.merge_memory(&live, true);
        for position in 0..self.function.parameters(block).len() {
            let parameter = self.function.parameters(block)[position];
            let mut arguments =
                live.iter().map(|from| self.function.edge_arguments(from.edge)[position]);
            match arguments.next().filter(|&first| arguments.all(|other| other == first)) {
                Some(only) if !is_invoke_result(self.function, only) => {
                    self.replacements.insert(parameter, only)
                }
                _ => self.tracker.note_birth(parameter),
            }
        }
        true
    }

    fn visit_block(&mut self) {
        let block = self.block;
        let terminator =
            self.function.terminator(block).expect("a reachable block has a terminator");
        for inst in self.function.take_body(block).into_iter().chain([terminator]) {
            self.visit(inst);
            if self.function.terminator(block) != Some(terminator) {
                break;
            }
        }
        self.finish_memory();
        self.finish_guards();
        let edges: SmallVec<[EdgeId; 4]> = self.function.edges(block).collect();
        edges.into_iter().for_each(|edge| self.leave_along(edge));
        self.facts.leave();
    }

    #[inline]
    fn resolve(&self, value: Value) -> Value {
        self.facts.equivalent(self.replacements.resolve(value))
    }

    #[inline]
    fn stamp(&self, value: Value) -> Stamp {
        self.facts.stamp(self.function, value)
    }

    fn visit(&mut self, inst: Inst) {
        let (replacements, facts) = (&self.replacements, &self.facts);
        self.function.map_operands(inst, |operand| facts.equivalent(replacements.resolve(operand)));
        self.function.set_current_position(self.function.position_of(inst));
        match self.function[inst] {
            Instruction::Load { ty, address, access } => self.visit_load(inst, ty, address, access),
            Instruction::Store { address, value, access } => {
                self.visit_store(inst, address, value, access)
            }
            Instruction::Guard { condition, expected, state, reason } => {
                self.require(condition, expected, Exit { state, reason }, SPLIT_DEPTH);
            }
            Instruction::Branch { condition, if_true, if_false, likelihood } => {
                self.function[inst] =
                    self.simplify_branch(condition, if_true, if_false, likelihood);
            }
            Instruction::Switch { value, cases, default } => {
                let possible: Vec<Case> = self.function[cases]
                    .iter()
                    .copied()
                    .filter(|case| self.may_equal(value, case.value))
                    .collect();
                self.changed_control |=
                    possible.len() < cases.len() || self.stamp(value).as_constant().is_some();
                self.function[inst] = match possible[..] {
                    [] => Instruction::Jump { edge: default },
                    [only] if self.stamp(value).as_constant().is_some() => {
                        Instruction::Jump { edge: only.edge }
                    }
                    _ if possible.len() == cases.len() => return,
                    _ => Instruction::Switch {
                        value,
                        cases: self.function.case_list(&possible),
                        default,
                    },
                };
            }
            Instruction::Call(call) if self.function[call.callee].kind == CallKind::Pure => {
                let key =
                    (call.callee, call.target, Values::from_slice(&self.function[call.arguments]));
                match self.pure_calls.get(&key) {
                    Some(&earlier) if self.facts.dominates(self.function.block_of(earlier)) => {
                        let results =
                            self.function.results(inst).zip(self.function.results(earlier));
                        results.for_each(|(result, known)| self.replacements.insert(result, known));
                    }
                    _ => {
                        self.pure_calls.insert(key, inst);
                        self.keep(inst);
                    }
                }
            }
            Instruction::FromAddress { operand }
                if let Some(&Instruction::AddressOf { operand }) =
                    self.function.producer(operand) =>
            {
                self.replacements.insert(self.function.result(inst), operand);
            }
            computation @ (Instruction::Unary { .. }
            | Instruction::Binary { .. }
            | Instruction::Compare { .. }
            | Instruction::Overflows { .. }
            | Instruction::Convert { .. }
            | Instruction::Select { .. }
            | Instruction::Box { .. }
            | Instruction::TagOf { .. }
            | Instruction::Unbox { .. }) => {
                let (result, value) =
                    (self.function.result(inst), self.compute(computation, Some(inst)));
                if value != result {
                    self.replacements.insert(result, value);
                }
            }
            _ => self.keep(inst),
        }
    }

    /// Places an instruction that stays, and accounts for its effects.
    fn keep(&mut self, inst: Inst) {
        let mut instruction = self.function[inst];
        if let Some(state) = instruction.state_mut() {
            *state = self.map_state(*state);
            self.function[inst] = instruction;
        }
        self.function.place(self.block, inst);
        self.apply_effects(inst);
    }

    /// The value of a computation without effects, which is appended unless it can be had otherwise.
    fn emit(&mut self, instruction: Instruction) -> Value {
        self.compute(instruction, None)
    }

    fn compute(&mut self, mut instruction: Instruction, existing: Option<Inst>) -> Value {
        self.order_operands(&mut instruction);
        if let Some(value) = self.function.fold(&instruction).or_else(|| self.rewrite(instruction))
        {
            return self.facts.equivalent(value);
        }
        let known = self.look_up(&instruction);
        let inst = match (known.and_then(|value| self.function.defining_inst(value)), existing) {
            (Some(inst), _) => inst,
            (None, Some(inst)) => {
                self.function[inst] = instruction;
                self.function.place(self.block, inst);
                inst
            }
            (None, None) => self.function.append(self.block, instruction),
        };
        let value = self.function.result(inst);
        let stamp = self.infer(value);
        if known.is_some() {
            // More may be known of the operands by now.
            self.refine(value, stamp);
        } else {
            self.facts.define(value, stamp);
            self.numbers.insert(instruction, (value, self.block));
            self.note_computation(inst, value);
        }
        match self.stamp(value).as_constant() {
            Some(word) => self.function.constant(self.function.type_of(value), word),
            None => self.facts.equivalent(value),
        }
    }

    fn look_up(&self, instruction: &Instruction) -> Option<Value> {
        self.numbers
            .get(instruction)
            .filter(|(_, block)| self.facts.dominates(*block))
            .map(|&(value, _)| value)
    }

    fn note_computation(&mut self, inst: Inst, value: Value) {
        self.tracker.note_birth(value);
        match self.function[inst] {
            Instruction::Box { tag, payload: Some(payload) } => {
                self.payload_types[usize::from(tag)] = Some(self.function.type_of(payload));
            }
            // From here on the tag is a constant and the payload has its type, which frees registers.
            Instruction::Unbox { ty, operand } => {
                if let Some(tag) =
                    self.stamp(operand).tags().single().filter(|&tag| is_whole_payload(tag, ty))
                {
                    let boxed = self.emit(Instruction::Box { tag, payload: Some(value) });
                    if self.function.as_box(operand).is_none() {
                        self.facts.refine(operand, self.stamp(operand), Some(boxed));
                    }
                }
            }
            Instruction::Select { if_true, if_false, .. } => {
                [if_true, if_false]
                    .into_iter()
                    .for_each(|operand| self.tracker.note_escape(self.function, operand));
            }
            _ => {}
        }
    }

    fn simplify_branch(
        &mut self,
        condition: Value,
        if_true: EdgeId,
        if_false: EdgeId,
        likelihood: Likelihood,
    ) -> Instruction {
        let (condition, negated) = self.strip_negation(condition);
        let (if_true, if_false, likelihood) = match (negated, likelihood) {
            (false, _) => (if_true, if_false, likelihood),
            (true, Likelihood::Even) => (if_false, if_true, Likelihood::Even),
            (true, Likelihood::Likely) => (if_false, if_true, Likelihood::Unlikely),
            (true, Likelihood::Unlikely) => (if_false, if_true, Likelihood::Likely),
        };
        let outcome = self.decide(condition);
        self.changed_control |= outcome.is_some();
        self.freed_objects |= outcome.is_some();
        match outcome {
            Some(outcome) => Instruction::Jump { edge: if outcome { if_true } else { if_false } },
            None => Instruction::Branch { condition, if_true, if_false, likelihood },
        }
    }

    /// Updates the edge's arguments, and tells its target what is known of them.
    fn leave_along(&mut self, edge: EdgeId) {
        self.live_edges[edge] = true;
        let (target, arguments) = (self.function[edge].target, self.function[edge].arguments);
        if arguments.is_empty() {
            return;
        }
        let original = Values::from_slice(&self.function[arguments]);
        for position in 0..arguments.len() {
            self.function[arguments][position] = self.rebox(self.resolve(original[position]));
        }
        // What the branch shows holds along this edge only.
        let mark = self.facts.mark();
        self.learn_edge(Predecessor { block: self.block, edge });
        let retreats = self.flow.is_retreating(self.block, target);
        let first = !retreats && !std::mem::replace(&mut self.reached[target], true);
        for position in 0..arguments.len() {
            let (parameter, mut argument) =
                (self.function.parameters(target)[position], self.function[arguments][position]);
            self.tracker.note_escape(self.function, argument);
            if retreats {
                self.note_back_edge(parameter, argument);
                continue;
            }
            let stamp = self.stamp(argument);
            self.facts
                .define(parameter, if first { stamp } else { stamp.union(self.stamp(parameter)) });
            // A constant flag can be threaded. Any other constant would only hide that the arguments are the same.
            if self.function.type_of(argument) == Type::BOOL {
                argument = self.facts.equivalent(argument);
                self.function[arguments][position] = argument;
            }
        }
        self.facts.undo(mark);
        self.changed_control |= *original != self.function[arguments];
    }

    /// `value` as a box if its tag is known, so that `unbox` can pass the payload alone.
    fn rebox(&mut self, value: Value) -> Value {
        if self.function.type_of(value) != Type::Tagged || self.function.as_box(value).is_some() {
            return value;
        }
        let Some(tag) = self.stamp(value).tags().single() else { return value };
        let ty = if gradal_ir::tag_is_reference(tag) {
            Some(Type::Ref)
        } else {
            self.payload_types[usize::from(tag)]
        };
        let Some(ty) = ty.filter(|&ty| is_whole_payload(tag, ty)) else { return value };
        let payload = self.emit(Instruction::Unbox { ty, operand: value });
        self.emit(Instruction::Box { tag, payload: Some(payload) })
    }

    fn learn_edge(&mut self, from: Predecessor) {
        match terminator_of(self.function, from.block) {
            Instruction::Branch { condition, if_true, .. } => {
                self.learn(condition, from.edge == if_true)
            }
            Instruction::Switch { value, cases, .. } => self.learn_case(value, cases, from.edge),
            _ => {}
        }
    }
}

/// Whether boxing a payload of this type gives back all of the original.
fn is_whole_payload(tag: u8, ty: Type) -> bool {
    ty.bytes() == 8 && gradal_ir::tag_is_reference(tag) == (ty == Type::Ref)
}

impl StateMapper for Simplifier<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn map_value(&mut self, value: Value) -> Value {
        self.facts.equivalent(value)
    }

    /// A replacement holds everywhere, so it needs no copy of the state.
    fn prepare(&mut self, state: State) {
        let mut objects = SmallVec::<[VirtualId; 8]>::new();
        let values = self.function[state].values;
        for position in 0..values.len() {
            let value = self.replacements.resolve(self.function[values][position]);
            self.function[values][position] = value;
            objects.extend(self.function.as_virtual(value));
        }
        while let Some(id) = objects.pop() {
            if std::mem::replace(&mut self.prepared_objects[id], true) {
                continue;
            }
            let fields = self.function[id].fields;
            for position in 0..fields.len() {
                let value = self.replacements.resolve(self.function[fields][position].value);
                self.function[fields][position].value = value;
                objects.extend(self.function.as_virtual(value));
            }
        }
    }

    fn recall(&self, state: State) -> Option<State> {
        self.states[state]
            .filter(|&(_, block)| self.facts.dominates(block))
            .map(|(mapped, _)| mapped)
    }

    fn remember(&mut self, state: State, mapped: State) {
        self.states[state] = Some((mapped, self.block));
    }
}
