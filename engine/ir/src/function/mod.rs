//! A function: its arenas, and the ways to read and extend them.

mod edit;
mod rollback;

use std::ops::{Index, IndexMut, Range};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use rollback::Checkpoint;

use crate::text::Names;
use crate::{
    Block, Builder, Callee, CalleeId, Case, Edge, EdgeId, FrameState, Inst, Instruction, List,
    Position, SourcePosition, State, Type, Value, VirtualField, VirtualId, VirtualObject,
};

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// The canonical word of a scalar. A `Ref` constant is null or the address of an object that never moves.
    Constant(u64),
    /// A block's parameter, by position.
    Parameter(Block, u32),
    /// An instruction's result, by position.
    Result(Inst, u32),
    /// A `Ref` that only frame states may use.
    Virtual(VirtualId),
}

/// The results of one instruction, which are consecutive values.
#[derive(Clone, Debug)]
pub struct Results(Range<u32>);

impl Results {
    /// The result at `index`, which must exist.
    pub fn at(&self, index: usize) -> Value {
        assert!(index < self.0.len(), "the instruction has no result {index}");
        Value::new(self.0.start as usize + index)
    }
}

impl Iterator for Results {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        self.0.next().map(|index| Value::new(index as usize))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Results {}

#[derive(Clone, Copy)]
struct ValueData {
    definition: Definition,
    ty: Type,
}

#[derive(Clone, Copy)]
struct InstData {
    instruction: Instruction,
    block: Block,
    position: Position,
    first_result: u32,
    result_count: u32,
}

#[derive(Clone, Default)]
struct BlockData {
    parameters: SmallVec<[Value; 4]>,
    body: SmallVec<[Inst; 8]>,
    terminator: Option<Inst>,
    cold: bool,
}

/// A function in SSA form. Arenas only grow: what is removed from a block, or cannot be reached from the entry,
/// stays behind and means nothing.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub(crate) result_types: SmallVec<[Type; 8]>,
    pub(crate) names: Names,
    values: Vec<ValueData>,
    insts: Vec<InstData>,
    blocks: Vec<BlockData>,
    edges: Vec<Edge>,
    states: Vec<FrameState>,
    virtuals: Vec<VirtualObject>,
    value_pool: Vec<Value>,
    case_pool: Vec<Case>,
    field_pool: Vec<VirtualField>,
    callees: Vec<Callee>,
    positions: Vec<SourcePosition>,
    constant_index: FxHashMap<(Type, u64), Value>,
    callee_index: FxHashMap<Callee, CalleeId>,
    position_index: FxHashMap<SourcePosition, Position>,
    current_position: Position,
    /// The earlier contents of edges that were changed, for `rollback`.
    edge_journal: Vec<(EdgeId, Edge)>,
}

impl Position {
    pub const UNKNOWN: Position = Position::new(0);
}

impl Function {
    /// A function with an empty entry block that has the given parameters. The first is the context, an `I64`.
    pub fn new(name: impl Into<String>, parameters: &[Type], results: &[Type]) -> Self {
        let mut function = Self {
            name: name.into(),
            result_types: results.into(),
            names: Names::default(),
            values: Vec::new(),
            insts: Vec::new(),
            blocks: Vec::new(),
            edges: Vec::new(),
            states: Vec::new(),
            virtuals: Vec::new(),
            value_pool: Vec::new(),
            case_pool: Vec::new(),
            field_pool: Vec::new(),
            callees: Vec::new(),
            positions: Vec::new(),
            constant_index: FxHashMap::default(),
            callee_index: FxHashMap::default(),
            position_index: FxHashMap::default(),
            current_position: Position::UNKNOWN,
            edge_journal: Vec::new(),
        };
        function.intern_position(SourcePosition::default());
        let entry = function.new_block();
        for &ty in parameters {
            function.add_parameter(entry, ty);
        }
        function
    }

    /// The block where execution starts. No edge leads to it.
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// The mutator pointer: the function's first parameter.
    pub fn context(&self) -> Value {
        self.parameters(self.entry())[0]
    }

    pub fn result_types(&self) -> &[Type] {
        &self.result_types
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    pub fn state_count(&self) -> usize {
        self.states.len()
    }

    // Values.

    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        self.values[value.index()].definition
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.definition(value) {
            Definition::Constant(word) => Some(word),
            _ => None,
        }
    }

    #[inline]
    pub fn defining_inst(&self, value: Value) -> Option<Inst> {
        match self.definition(value) {
            Definition::Result(inst, _) => Some(inst),
            _ => None,
        }
    }

    /// The instruction whose result `value` is.
    #[inline]
    pub fn producer(&self, value: Value) -> Option<&Instruction> {
        self.defining_inst(value).map(|inst| &self[inst])
    }

    /// Constants and virtual objects belong to no block.
    #[inline]
    pub fn defining_block(&self, value: Value) -> Option<Block> {
        match self.definition(value) {
            Definition::Parameter(block, _) => Some(block),
            Definition::Result(inst, _) => Some(self.block_of(inst)),
            Definition::Constant(_) | Definition::Virtual(_) => None,
        }
    }

    /// The one value that stands for this scalar. The word is truncated to the type.
    pub fn constant(&mut self, ty: Type, word: u64) -> Value {
        debug_assert!(ty.is_scalar(), "a constant of type {ty}");
        let word = ty.truncate(word);
        *self.constant_index.entry((ty, word)).or_insert_with(|| {
            self.values.push(ValueData { definition: Definition::Constant(word), ty });
            Value::new(self.values.len() - 1)
        })
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Type::BOOL, value.into())
    }

    pub fn i64(&mut self, value: i64) -> Value {
        self.constant(Type::I64, value as u64)
    }

    pub fn f64(&mut self, value: f64) -> Value {
        self.constant(Type::F64, value.to_bits())
    }

    pub fn null(&mut self) -> Value {
        self.constant(Type::Ref, 0)
    }

    /// Every constant ever made, whether or not it is still used.
    pub fn constants(&self) -> impl Iterator<Item = (Type, u64)> {
        self.values.iter().filter_map(|data| match data.definition {
            Definition::Constant(word) => Some((data.ty, word)),
            _ => None,
        })
    }

    fn new_value(&mut self, definition: Definition, ty: Type) -> Value {
        self.values.push(ValueData { definition, ty });
        Value::new(self.values.len() - 1)
    }

    pub fn value_list(&mut self, values: &[Value]) -> List<Value> {
        List::append(&mut self.value_pool, values.iter().copied())
    }

    // Blocks.

    pub fn new_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block::new(self.blocks.len() - 1)
    }

    /// Every block in order of creation, reachable or not.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (0..self.blocks.len()).map(Block::new)
    }

    pub fn add_parameter(&mut self, block: Block, ty: Type) -> Value {
        let value =
            self.new_value(Definition::Parameter(block, self.parameters(block).len() as u32), ty);
        self.blocks[block.index()].parameters.push(value);
        value
    }

    #[inline]
    pub fn parameters(&self, block: Block) -> &[Value] {
        &self.blocks[block.index()].parameters
    }

    /// The instructions before the terminator.
    #[inline]
    pub fn body(&self, block: Block) -> &[Inst] {
        &self.blocks[block.index()].body
    }

    /// Every reachable block of a finished function has one.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Inst> {
        self.blocks[block.index()].terminator
    }

    /// The body and then the terminator.
    #[inline]
    pub fn instructions(&self, block: Block) -> impl DoubleEndedIterator<Item = Inst> {
        self.body(block).iter().copied().chain(self.terminator(block))
    }

    /// Whether the block was marked as rarely run.
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }

    pub fn set_cold(&mut self, block: Block, cold: bool) {
        self.blocks[block.index()].cold = cold;
    }

    // Edges.

    pub fn new_edge(&mut self, target: Block, arguments: &[Value]) -> EdgeId {
        let arguments = self.value_list(arguments);
        self.edges.push(Edge { target, arguments });
        EdgeId::new(self.edges.len() - 1)
    }

    pub fn case_list(&mut self, cases: &[Case]) -> List<Case> {
        List::append(&mut self.case_pool, cases.iter().copied())
    }

    /// The edges that leave `block`: true before false, cases before the default, normal before exceptional.
    #[inline]
    pub fn edges(&self, block: Block) -> impl DoubleEndedIterator<Item = EdgeId> {
        let (cases, first, second) = match self.terminator(block).map(|inst| &self[inst]) {
            Some(&Instruction::Jump { edge }) => (List::EMPTY, Some(edge), None),
            Some(&Instruction::Branch { if_true, if_false, .. }) => {
                (List::EMPTY, Some(if_true), Some(if_false))
            }
            Some(&Instruction::Invoke { normal, exception, .. }) => {
                (List::EMPTY, Some(normal), Some(exception))
            }
            Some(&Instruction::Switch { cases, default, .. }) => (cases, Some(default), None),
            _ => (List::EMPTY, None, None),
        };
        self[cases].iter().map(|case| case.edge).chain(first).chain(second)
    }

    /// The target of each edge that leaves `block`.
    #[inline]
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> {
        self.edges(block).map(|edge| self[edge].target)
    }

    #[inline]
    pub fn edge_arguments(&self, edge: EdgeId) -> &[Value] {
        &self[self[edge].arguments]
    }

    // Instructions.

    /// A builder that appends to `block`.
    pub fn at(&mut self, block: Block) -> Builder<'_> {
        Builder { function: self, block }
    }

    /// Adds an instruction, as it is, to the end of the block's body, even if the block is terminated.
    /// A terminator becomes the block's terminator, replacing any that it had.
    pub fn append(&mut self, block: Block, instruction: Instruction) -> Inst {
        let inst = Inst::new(self.insts.len());
        let first_result = self.values.len() as u32;
        for (index, ty) in self.types_of_results(&instruction).into_iter().enumerate() {
            self.new_value(Definition::Result(inst, index as u32), ty);
        }
        let result_count = self.values.len() as u32 - first_result;
        self.insts.push(InstData {
            instruction,
            block,
            position: self.current_position,
            first_result,
            result_count,
        });
        self.place(block, inst);
        inst
    }

    /// The types of the results that `instruction` has.
    pub fn types_of_results(&self, instruction: &Instruction) -> SmallVec<[Type; 8]> {
        use Instruction::*;
        let ty = match *instruction {
            Unary { operand: like, .. }
            | Binary { left: like, .. }
            | Select { if_true: like, .. }
            | AtomicUpdate { operand: like, .. }
            | CompareExchange { expected: like, .. } => self.type_of(like),
            Compare { .. } | Overflows { .. } => Type::BOOL,
            Convert { to: ty, .. } | Unbox { ty, .. } | Load { ty, .. } => ty,
            Box { .. } => Type::Tagged,
            TagOf { .. } | AddressOf { .. } | StackSlot { .. } => Type::I64,
            FromAddress { .. } | Allocate { .. } => Type::Ref,
            Call(call) => return SmallVec::from_slice(&self[call.callee].results),
            Invoke { call, .. } => {
                return self[call.callee].results.iter().copied().chain([Type::I64]).collect();
            }
            Store { .. }
            | Fence { .. }
            | Guard { .. }
            | Poll { .. }
            | Jump { .. }
            | Branch { .. }
            | Switch { .. } => {
                return SmallVec::new();
            }
            Return { .. } | TailCall(_) | Deoptimize { .. } | Unreachable => {
                return SmallVec::new();
            }
        };
        SmallVec::from_slice(&[ty])
    }

    #[inline]
    pub fn results(&self, inst: Inst) -> Results {
        let data = &self.insts[inst.index()];
        Results(data.first_result..data.first_result + data.result_count)
    }

    /// The first result, which must exist.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        self.results(inst).at(0)
    }

    /// The block that the instruction was last placed in.
    #[inline]
    pub fn block_of(&self, inst: Inst) -> Block {
        self.insts[inst.index()].block
    }

    /// Visits the values that the instruction itself uses: not its edges' arguments, nor its state's values.
    #[inline]
    pub fn for_each_operand(&self, inst: Inst, mut visit: impl FnMut(Value)) {
        let mut instruction = self[inst];
        instruction.visit_inline_operands(|operand| visit(*operand));
        self[instruction.operand_list()].iter().copied().for_each(visit);
    }

    pub fn intern_callee(&mut self, callee: Callee) -> CalleeId {
        *self.callee_index.entry(callee).or_insert_with_key(|callee| {
            self.callees.push(callee.clone());
            CalleeId::new(self.callees.len() - 1)
        })
    }

    // Source positions.

    pub fn intern_position(&mut self, position: SourcePosition) -> Position {
        *self.position_index.entry(position).or_insert_with_key(|position| {
            self.positions.push(position.clone());
            Position::new(self.positions.len() - 1)
        })
    }

    /// Sets the position of the instructions that are appended from now on.
    pub fn set_current_position(&mut self, position: Position) {
        self.current_position = position;
    }

    pub fn set_position(&mut self, inst: Inst, position: Position) {
        self.insts[inst.index()].position = position;
    }

    pub fn position_of(&self, inst: Inst) -> Position {
        self.insts[inst.index()].position
    }

    // Frame states.

    pub fn new_state(&mut self, parent: Option<State>, descriptor: u32, values: &[Value]) -> State {
        let values = self.value_list(values);
        self.states.push(FrameState { parent, descriptor, values });
        State::new(self.states.len() - 1)
    }

    pub fn state_values(&self, state: State) -> &[Value] {
        &self[self[state].values]
    }

    /// The state and its ancestors, innermost first.
    pub fn state_chain(&self, state: State) -> impl Iterator<Item = State> {
        std::iter::successors(Some(state), |&state| self[state].parent)
    }

    /// A virtual object with no fields yet, so that objects can refer to each other.
    pub fn new_virtual(&mut self, header: u64, size: u32) -> Value {
        self.virtuals.push(VirtualObject { header, size, fields: List::EMPTY });
        self.new_value(Definition::Virtual(VirtualId::new(self.virtuals.len() - 1)), Type::Ref)
    }

    /// Sets the fields of `object`, which came from [`Self::new_virtual`].
    pub fn set_virtual_fields(&mut self, object: Value, fields: &[VirtualField]) {
        let Definition::Virtual(id) = self.definition(object) else {
            panic!("{object} is not a virtual object")
        };
        self.virtuals[id.index()].fields =
            List::append(&mut self.field_pool, fields.iter().copied());
    }

    /// The virtual object that `value` is, or is a box of.
    pub fn as_virtual(&self, value: Value) -> Option<VirtualId> {
        let inner = match self.producer(value) {
            Some(&Instruction::Box { payload: Some(payload), .. }) => payload,
            _ => value,
        };
        match self.definition(inner) {
            Definition::Virtual(id) => Some(id),
            _ => None,
        }
    }

    /// Visits the values of a state and its ancestors, and once each the fields of the virtual objects they reach.
    pub fn for_each_state_value(&self, state: State, mut visit: impl FnMut(Value)) {
        let mut objects = SmallVec::<[VirtualId; 8]>::new();
        let mut seen = rustc_hash::FxHashSet::default();
        let mut step = |value, objects: &mut SmallVec<[VirtualId; 8]>| {
            visit(value);
            if !self.virtuals.is_empty() {
                objects.extend(self.as_virtual(value).filter(|&id| seen.insert(id)));
            }
        };
        for frame in self.state_chain(state) {
            self.state_values(frame).iter().for_each(|&value| step(value, &mut objects));
        }
        while let Some(id) = objects.pop() {
            self[self[id].fields].iter().for_each(|field| step(field.value, &mut objects));
        }
    }
}

macro_rules! index_by {
    ($($key:ty => $output:ty, |$function:ident, $index:ident| $place:expr $(, $mutable:ident)?;)*) => {$(
        impl Index<$key> for Function {
            type Output = $output;

            #[inline]
            fn index(&self, $index: $key) -> &$output {
                let $function = self;
                &$place
            }
        }

        $(impl $mutable<$key> for Function {
            #[inline]
            fn index_mut(&mut self, $index: $key) -> &mut $output {
                let $function = self;
                &mut $place
            }
        })?
    )*};
}

index_by! {
    Inst => Instruction, |function, inst| function.insts[inst.index()].instruction, IndexMut;
    State => FrameState, |function, state| function.states[state.index()], IndexMut;
    EdgeId => Edge, |function, edge| function.edges[edge.index()], IndexMut;
    VirtualId => VirtualObject, |function, id| function.virtuals[id.index()];
    CalleeId => Callee, |function, callee| function.callees[callee.index()];
    Position => SourcePosition, |function, position| function.positions[position.index()];
    List<Value> => [Value], |function, list| function.value_pool[list.range()], IndexMut;
    List<Case> => [Case], |function, list| function.case_pool[list.range()];
    List<VirtualField> => [VirtualField], |function, list| function.field_pool[list.range()], IndexMut;
}
