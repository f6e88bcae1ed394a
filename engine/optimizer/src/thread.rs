//! Threads jumps: gives the predecessors that decide a small merge's branch a copy of it that does not branch.
//!
//! ```text
//! jump merge(1)                    jump yes
//! merge(flag):                →    merge(flag):
//!   branch flag, yes, no             branch flag, yes, no
//! ```
//!
//! A predecessor whose arguments fail one of the merge's guards gets a copy that deoptimizes.
//! Invariant: loop headers are never copied, so loops keep their single entry.

use gradal_ir::{
    Block, ControlFlow, Dominators, EdgeId, EntityMap, Function, Inst, Instruction, Loops,
    Predecessor, State, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::pipeline::{Context, Wake};
use crate::rewrite::{
    StateMapper, Substitution, Values, copy_parameters, is_cycle_entry, terminator_of,
};

/// How the merge ends for one predecessor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Takes(EdgeId),
    FailsGuard(Inst),
    /// Not decided, but the copy branches on the predecessor's comparison itself, with no boolean in between.
    Tests(EdgeId),
}

/// For each value that a copied block defines, its version in each copy.
type Versions = FxHashMap<(Value, Block), Value>;

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = context.flow(function);
    let limit = context.settings.tail_duplication_size as usize;
    let mut plans: Vec<(Block, EdgeId, Outcome)> = Vec::new();
    let mut planned = EntityMap::<Block, bool>::default();
    for &block in flow.order().iter().filter(|&&block| is_merge(&flow, block)) {
        // The edges of a block that is itself being copied would need their copies threaded too.
        for &from in flow.predecessors(block) {
            if let Some(outcome) =
                outcome(function, block, from, limit).filter(|_| !planned[from.block])
            {
                plans.push((block, from.edge, outcome));
                planned[block] = true;
            }
        }
    }
    if plans.is_empty() {
        return Wake::NONE;
    }
    let dominators = Dominators::new(&flow);
    if Loops::new(&flow, &dominators).has_irreducible_cycle() {
        return Wake::NONE;
    }

    let mut originals = EntityMap::<Block, Option<Block>>::default();
    let mut versions = Versions::default();
    for group in plans.chunk_by(|left, right| left.0 == right.0) {
        let mut copies = SmallVec::<[(Outcome, Block); 4]>::new();
        for &(block, edge, outcome) in group {
            let shared = copies.iter().find(|copy| copy.0 == outcome).map(|copy| copy.1);
            let copy =
                shared.unwrap_or_else(|| copy_block(function, block, outcome, &mut versions));
            copies.extend(shared.is_none().then_some((outcome, copy)));
            originals[copy] = Some(block);
            function[edge].target = copy;
        }
    }
    context.forget_flow();
    let flow = context.flow(function);
    let repair = Repair {
        dominators: Dominators::new(&flow),
        flow: &flow,
        old_dominators: dominators,
        copied: planned,
        originals,
        versions,
        entries: FxHashMap::default(),
        incomplete: Vec::new(),
    };
    repair.run(function);
    Wake::CLEAN_UP | Wake::THREAD | Wake::UNBOX | Wake::SIMPLIFY | Wake::DEAD_CODE
}

fn is_merge(flow: &ControlFlow, block: Block) -> bool {
    flow.predecessors(block).len() > 1 && !is_cycle_entry(flow, block)
}

/// Runs up to `limit` instructions of `block` on what is constant in the arguments that `from` passes.
fn outcome(
    function: &mut Function,
    block: Block,
    from: Predecessor,
    limit: usize,
) -> Option<Outcome> {
    let arguments = function.edge_arguments(from.edge);
    let is_telling = |&argument: &Value| {
        function.as_constant(argument).is_some()
            || matches!(
                function.producer(argument),
                Some(Instruction::Box { .. } | Instruction::Compare { .. })
            )
    };
    let pairs = function.parameters(block).iter().copied().zip(arguments.iter().copied());
    let mut known: SmallVec<[(Value, Value); 16]> =
        pairs.filter(|pair| is_telling(&pair.1)).collect();
    if known.is_empty() {
        return None;
    }
    let look_up = |known: &[(Value, Value)], value| {
        known.iter().find(|pair| pair.0 == value).map(|pair| pair.1)
    };
    for index in 0..function.body(block).len() {
        let inst = function.body(block)[index];
        let mut instruction = function[inst];
        // Each stack slot instruction stands for one piece of memory.
        if index == limit || matches!(instruction, Instruction::StackSlot { .. }) {
            return None;
        }
        instruction.visit_inline_operands(|operand| {
            *operand = look_up(&known, *operand).unwrap_or(*operand)
        });
        if let Instruction::Guard { condition, expected, .. } = instruction {
            if function.as_constant(condition) == Some(u64::from(!expected)) {
                return Some(Outcome::FailsGuard(inst));
            }
        } else if let Some(value) = function.fold(&instruction) {
            known.push((function.result(inst), value));
        }
    }
    match terminator_of(function, block) {
        Instruction::Branch { condition, if_true, if_false, .. } => {
            match function.as_constant(look_up(&known, condition)?) {
                Some(word) => Some(Outcome::Takes(if word == 0 { if_false } else { if_true })),
                None => function.body(block).is_empty().then_some(Outcome::Tests(from.edge)),
            }
        }
        Instruction::Switch { value, cases, default } => {
            let word = function.as_constant(look_up(&known, value)?)?;
            Some(Outcome::Takes(
                function[cases]
                    .iter()
                    .find(|case| case.value == word)
                    .map_or(default, |case| case.edge),
            ))
        }
        _ => None,
    }
}

fn copy_block(
    function: &mut Function,
    block: Block,
    outcome: Outcome,
    versions: &mut Versions,
) -> Block {
    let copy = function.new_block();
    function.set_cold(copy, function.is_cold(block));
    let parameters = copy_parameters(function, block, copy);
    let mut defined = Values::from_slice(function.parameters(block));
    let mut substitution = Substitution::new(function, copy, |_: &mut Function, value| value);
    substitution.values.extend(defined.iter().copied().zip(parameters));
    let mut last = substitution.function.terminator(block).expect("the block is reachable");
    for inst in substitution.function.body(block).to_vec() {
        if outcome == Outcome::FailsGuard(inst) {
            last = inst;
            break;
        }
        substitution.copy(inst);
        defined.extend(substitution.function.results(inst));
    }
    let copy_edge = |substitution: &mut Substitution<'_, _>, edge: EdgeId| {
        let arguments = substitution.map_list(substitution.function[edge].arguments);
        substitution.function.new_edge(substitution.function[edge].target, &arguments)
    };
    let terminator = match (outcome, substitution.function[last]) {
        (Outcome::Takes(edge), _) => Instruction::Jump { edge: copy_edge(&mut substitution, edge) },
        (_, Instruction::Guard { state, reason, .. }) => {
            Instruction::Deoptimize { state: substitution.map_state(state), reason }
        }
        (_, Instruction::Branch { condition, if_true, if_false, likelihood }) => {
            Instruction::Branch {
                condition: substitution.map_value(condition),
                if_true: copy_edge(&mut substitution, if_true),
                if_false: copy_edge(&mut substitution, if_false),
                likelihood,
            }
        }
        _ => unreachable!("`outcome` looks only at guards and branches"),
    };
    versions.extend(defined.into_iter().map(|value| ((value, copy), substitution.values[&value])));
    let terminator = function.append(copy, terminator);
    function.set_position(terminator, function.position_of(last));
    copy
}

/// Restores SSA form. The *region* of a copied block is what it used to dominate, copies included. Each part of the
/// dominator tree that lies in the region starts at the block, at a copy, or at a merge that needs a new parameter.
struct Repair<'a> {
    flow: &'a ControlFlow,
    dominators: Dominators,
    old_dominators: Dominators,
    copied: EntityMap<Block, bool>,
    originals: EntityMap<Block, Option<Block>>,
    versions: Versions,
    /// For each copied block, the starts of parts found so far.
    entries: FxHashMap<Block, SmallVec<[Block; 4]>>,
    /// New parameters that have no arguments yet, in order of creation: the value that each stands for, and its block.
    incomplete: Vec<(Value, Block)>,
}

impl Repair<'_> {
    fn run(mut self, function: &mut Function) {
        let mut unaffected = EntityMap::<State, bool>::new(function.state_count());
        for &block in self.flow.order() {
            let insts = function.take_body(block).into_iter().chain(function.terminator(block));
            let edges: SmallVec<[EdgeId; 4]> = function.edges(block).collect();
            let mut states = FxHashMap::<State, State>::default();
            for inst in insts {
                let mut instruction = function[inst];
                instruction.visit_inline_operands(|operand| {
                    *operand = self.version(function, *operand, block)
                });
                self.update_list(function, instruction.operand_list(), block);
                if let Some(state) = instruction.state_mut().filter(|state| !unaffected[**state]) {
                    let mut affected = false;
                    function.for_each_state_value(*state, |value| {
                        affected |= self.home(function, value).is_some()
                    });
                    unaffected[*state] = !affected;
                    if affected {
                        *state = *states.entry(*state).or_insert_with(|| {
                            let version = |function: &mut Function, value| {
                                self.version(function, value, block)
                            };
                            Substitution::new(function, block, version).map_state(*state)
                        });
                    }
                }
                function[inst] = instruction;
                function.place(block, inst);
            }
            edges
                .into_iter()
                .for_each(|edge| self.update_list(function, function[edge].arguments, block));
        }
        let mut next = 0;
        while let Some(&(value, block)) = self.incomplete.get(next) {
            for from in self.flow.predecessors(block) {
                let argument = self.version(function, value, from.block);
                function.extend_edge(from.edge, &[argument]);
            }
            next += 1;
        }
    }

    fn update_list(&mut self, function: &mut Function, list: gradal_ir::List<Value>, block: Block) {
        for position in 0..list.len() {
            function[list][position] = self.version(function, function[list][position], block);
        }
    }

    /// The copied block that defines `value`.
    fn home(&self, function: &Function, value: Value) -> Option<Block> {
        function.defining_block(value).filter(|&block| self.copied[block])
    }

    /// What stands for `value` in `user`.
    fn version(&mut self, function: &mut Function, value: Value, user: Block) -> Value {
        // A box of a virtual object is in states only, where `Substitution` makes it anew.
        let Some(home) = self.home(function, value) else { return value };
        let entry = self.entry(home, user);
        if entry == home {
            return value;
        }
        *self.versions.entry((value, entry)).or_insert_with(|| {
            self.incomplete.push((value, entry));
            function.add_parameter(entry, function.type_of(value))
        })
    }

    /// The start of the part of `home`'s region that contains `user`.
    fn entry(&mut self, home: Block, mut user: Block) -> Block {
        let entries = self.entries.entry(home).or_default();
        if let Some(&entry) = entries.iter().find(|&&entry| self.dominators.dominates(entry, user))
        {
            return entry;
        }
        let in_region = |&block: &Block| {
            self.old_dominators.dominates(home, self.originals[block].unwrap_or(block))
        };
        while let Some(parent) = self.dominators.parent(user).filter(in_region) {
            user = parent;
        }
        entries.push(user);
        user
    }
}
