//! Edits that several passes need.

use std::rc::Rc;

use gradal_ir::{
    Block, ControlFlow, Definition, EdgeId, EntityMap, Function, Inst, Instruction, Predecessor,
    State, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::pipeline::Context;

pub(crate) type Values = SmallVec<[Value; 8]>;

/// Values that give way to others everywhere. They are collected during a pass and applied once.
#[derive(Default)]
pub(crate) struct Replacements {
    map: EntityMap<Value, Option<Value>>,
    any: bool,
}

impl Replacements {
    pub fn new(function: &Function) -> Self {
        Self { map: EntityMap::new(function.value_count()), any: false }
    }

    #[inline]
    pub fn insert(&mut self, old: Value, new: Value) {
        debug_assert_ne!(old, self.resolve(new));
        self.map[old] = Some(new);
        self.any = true;
    }

    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(next) = self.map[value] {
            value = next;
        }
        value
    }

    /// Returns whether there were any.
    pub fn apply(&self, function: &mut Function) -> bool {
        if self.any {
            function.map_all_uses(|value| self.resolve(value));
        }
        self.any
    }
}

/// Removes the parameters of `block` that `keep` refuses, with their arguments. Returns whether there were any.
pub(crate) fn retain_parameters(
    function: &mut Function,
    block: Block,
    predecessors: &[Predecessor],
    keep: impl Fn(Value) -> bool,
) -> bool {
    if function.parameters(block).iter().all(|&parameter| keep(parameter)) {
        return false;
    }
    let kept: SmallVec<[bool; 32]> =
        function.parameters(block).iter().map(|&parameter| keep(parameter)).collect();
    function.retain_parameters(block, |position, _| kept[position]);
    predecessors
        .iter()
        .for_each(|from| function.retain_edge_arguments(from.edge, |position| kept[position]));
    true
}

/// Makes `edge` the only way out of `block`.
pub(crate) fn jump_along(function: &mut Function, block: Block, edge: EdgeId) {
    let terminator = function.terminator(block).expect("a reachable block has a terminator");
    function[terminator] = Instruction::Jump { edge };
}

pub(crate) fn terminator_of(function: &Function, block: Block) -> Instruction {
    function[function.terminator(block).expect("a reachable block has a terminator")]
}

/// An equivalent predecessor that ends in a jump, so that code can be added for this edge alone.
pub(crate) fn split_edge(function: &mut Function, from: Predecessor) -> Predecessor {
    if matches!(terminator_of(function, from.block), Instruction::Jump { .. }) {
        return from;
    }
    let (block, target) = (function.new_block(), function[from.edge].target);
    let arguments = Values::from_slice(function.edge_arguments(from.edge));
    let edge = function.new_edge(target, &arguments);
    function.append(block, Instruction::Jump { edge });
    function.set_cold(block, function.is_cold(from.block) || function.is_cold(target));
    function.redirect_edge(from.edge, block, &[]);
    Predecessor { block, edge }
}

pub(crate) fn is_zero(function: &Function, value: Value) -> bool {
    function.as_constant(value) == Some(0) || function.as_box(value) == Some((0, None))
}

/// Such a value is defined along an edge, so it cannot replace a parameter of a merge.
pub(crate) fn is_invoke_result(function: &Function, value: Value) -> bool {
    matches!(function.producer(value), Some(Instruction::Invoke { .. }))
}

/// Whether an edge that does not come from above leads to `block`.
pub(crate) fn is_cycle_entry(flow: &ControlFlow, block: Block) -> bool {
    flow.predecessors(block).last().is_some_and(|from| flow.is_retreating(from.block, block))
}

/// Gives every cycle entry a single edge from above, which is a jump, and returns the resulting control flow.
pub(crate) fn add_preheaders(
    function: &mut Function,
    context: &mut Context<'_>,
) -> Rc<ControlFlow> {
    let (flow, blocks) = (context.flow(function), function.block_count());
    for &header in flow.order().iter().filter(|&&block| is_cycle_entry(&flow, block)) {
        let predecessors = flow.predecessors(header);
        match predecessors
            [..predecessors.partition_point(|from| !flow.is_retreating(from.block, header))]
        {
            [only] => _ = split_edge(function, only),
            ref entries => {
                let preheader = function.new_block();
                let arguments = copy_parameters(function, header, preheader);
                function.at(preheader).jump(header, &arguments);
                entries.iter().for_each(|from| function[from.edge].target = preheader);
            }
        }
    }
    if function.block_count() != blocks {
        context.forget_flow();
    }
    context.flow(function)
}

/// Gives `target` parameters of the types that `model` has.
pub(crate) fn copy_parameters(function: &mut Function, model: Block, target: Block) -> Values {
    let parameters = Values::from_slice(function.parameters(model));
    parameters
        .iter()
        .map(|&parameter| function.add_parameter(target, function.type_of(parameter)))
        .collect()
}

/// Substitutes values in frame states. States are shared, so it copies what changes.
pub(crate) trait StateMapper {
    fn function(&mut self) -> &mut Function;

    fn map_value(&mut self, value: Value) -> Value;

    /// An earlier result for `state` that still applies.
    fn recall(&self, state: State) -> Option<State>;

    fn remember(&mut self, state: State, mapped: State);

    /// Comes before the mapping of each frame.
    fn prepare(&mut self, _state: State) {}

    fn map_state(&mut self, state: State) -> State {
        if let Some(mapped) = self.recall(state) {
            return mapped;
        }
        self.prepare(state);
        let frame = self.function()[state];
        let parent = frame.parent.map(|parent| self.map_state(parent));
        let mut values = SmallVec::<[Value; 32]>::from_slice(&self.function()[frame.values]);
        values.iter_mut().for_each(|value| *value = self.map_value(*value));
        let function = self.function();
        let same = parent == frame.parent && *values == function[frame.values];
        let mapped =
            if same { state } else { function.new_state(parent, frame.descriptor, &values) };
        self.remember(state, mapped);
        mapped
    }
}

/// Maps values for code that is being added to one block, looking through virtual objects.
pub(crate) struct Substitution<'a, F> {
    pub function: &'a mut Function,
    block: Block,
    /// Takes precedence over `fallback`.
    pub values: FxHashMap<Value, Value>,
    states: FxHashMap<State, State>,
    fallback: F,
}

impl<'a, F: FnMut(&mut Function, Value) -> Value> Substitution<'a, F> {
    pub fn new(function: &'a mut Function, block: Block, fallback: F) -> Self {
        Self {
            function,
            block,
            values: FxHashMap::default(),
            states: FxHashMap::default(),
            fallback,
        }
    }

    pub fn map_list(&mut self, values: gradal_ir::List<Value>) -> Values {
        Values::from_slice(&self.function[values])
            .into_iter()
            .map(|value| self.map_value(value))
            .collect()
    }

    /// Appends a copy of an instruction without edges, and maps its results to the copy's.
    pub fn copy(&mut self, inst: Inst) {
        let mut instruction = self.function[inst];
        instruction.visit_inline_operands(|operand| *operand = self.map_value(*operand));
        if let Instruction::Call(call) = &mut instruction {
            let arguments = self.map_list(call.arguments);
            call.arguments = self.function.value_list(&arguments);
        }
        if let Some(state) = instruction.state_mut() {
            *state = self.map_state(*state);
        }
        let copy = self.function.append(self.block, instruction);
        self.function.set_position(copy, self.function.position_of(inst));
        self.values.extend(self.function.results(inst).zip(self.function.results(copy)));
    }
}

impl<F: FnMut(&mut Function, Value) -> Value> StateMapper for Substitution<'_, F> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn map_value(&mut self, value: Value) -> Value {
        if let Some(&mapped) = self.values.get(&value) {
            return mapped;
        }
        if self.function.as_virtual(value).is_none() {
            return (self.fallback)(self.function, value);
        }
        let block = self.block;
        copy_virtual(self, block, value, |this, copy| _ = this.values.insert(value, copy))
    }

    fn recall(&self, state: State) -> Option<State> {
        self.states.get(&state).copied()
    }

    fn remember(&mut self, state: State, mapped: State) {
        self.states.insert(state, mapped);
    }
}

/// Copies a virtual object with its fields mapped, or a box of one into `block`. `record` gets the copy before the
/// fields are mapped, which is what ends cycles.
pub(crate) fn copy_virtual<M: StateMapper>(
    mapper: &mut M,
    block: Block,
    value: Value,
    record: impl FnOnce(&mut M, Value),
) -> Value {
    let function = mapper.function();
    let Definition::Virtual(id) = function.definition(value) else {
        let Some((tag, Some(object))) = function.as_box(value) else {
            unreachable!("{value} is not virtual")
        };
        let object = mapper.map_value(object);
        let copy = mapper.function().at(block).box_value(tag, Some(object));
        record(mapper, copy);
        return copy;
    };
    let object = function[id];
    let (copy, mut fields) =
        (function.new_virtual(object.header, object.size), function[object.fields].to_vec());
    record(mapper, copy);
    fields.iter_mut().for_each(|field| field.value = mapper.map_value(field.value));
    mapper.function().set_virtual_fields(copy, &fields);
    copy
}
