//! Partial escape analysis: an object is allocated only where it escapes, and lives in SSA values until then.
//!
//! One forward walk carries the state of each tracked object. Loads and stores of a *virtual* object become reads and
//! writes of that state, and frame states describe it. Any other use *materializes* it: the allocation and one store
//! for each field are emitted there.
//!
//! At loops, and where different objects meet in a parameter, the walk makes optimistic guesses (see `merge`). If one
//! proves wrong, it starts over on a copy of the input, with the lessons learned.

mod lessons;
mod lifetime;
mod merge;
mod object;

use gradal_ir::{
    Address, Block, CompareOp, ControlFlow, Dominators, EntityMap, Function, Inst, Instruction,
    Loops, Ordering, State, Type, Value, VirtualField,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::lessons::Lessons;
use self::merge::Header;
use self::object::{Alias, Field, Layout, Object, ObjectId, Objects, Status};
use crate::Settings;
use crate::pipeline::{Context, Wake};
use crate::rewrite::{
    Replacements, StateMapper, add_preheaders, copy_virtual, is_cycle_entry, is_zero,
};

/// The most objects tracked along one path, which bounds the cost of each block.
const MAXIMUM_TRACKED: usize = 128;

struct Analysis<'a> {
    function: &'a mut Function,
    settings: &'a Settings,
    flow: &'a ControlFlow,
    loops: &'a Loops,
    last_uses: &'a EntityMap<Value, usize>,
    lessons: &'a mut Lessons,
    /// Whether a guess proved wrong. The walk goes on, to learn all that it can, but its output is void.
    failed: bool,
    objects: Vec<Object>,
    aliases: EntityMap<Value, Option<Alias>>,
    replacements: Replacements,
    /// Where instructions are added, and the objects' states there.
    block: Block,
    state: Objects,
    state_after: EntityMap<Block, Objects>,
    headers: FxHashMap<Block, Header>,
    /// Frame states that mention no tracked object.
    plain_states: EntityMap<State, bool>,
    /// Translations for frame states, good until an object changes or the block ends.
    described_states: FxHashMap<State, State>,
    described_values: FxHashMap<Value, Value>,
    /// Whether a load or a test was answered, which makes work for other passes.
    answered: bool,
}

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let settings = context.settings;
    let flow = context.flow(function);
    let mut insts = flow.order().iter().flat_map(|&block| function.body(block));
    if !insts.any(|&inst| trackable_size(function, inst, settings).is_some()) {
        return Wake::NONE;
    }
    let flow = add_preheaders(function, context);
    let loops = Loops::new(&flow, &Dominators::new(&flow));
    if loops.has_irreducible_cycle() {
        return Wake::NONE;
    }
    let may_guess = flow.order().iter().any(|&block| flow.predecessors(block).len() > 1);
    let input = may_guess.then(|| function.clone());
    let last_uses = lifetime::last_uses(function, &flow);
    let blocks = function.block_count();
    let mut lessons = Lessons::foresee(function, &loops);
    for _ in 0..=settings.escape_analysis_loop_cutoff {
        let analysis = Analysis {
            settings,
            flow: &flow,
            loops: &loops,
            last_uses: &last_uses,
            lessons: &mut lessons,
            failed: false,
            objects: Vec::new(),
            aliases: EntityMap::new(function.value_count()),
            replacements: Replacements::new(function),
            block: function.entry(),
            state: Objects::default(),
            state_after: EntityMap::new(function.block_count()),
            headers: FxHashMap::default(),
            plain_states: EntityMap::new(function.state_count()),
            described_states: FxHashMap::default(),
            described_values: FxHashMap::default(),
            answered: false,
            function,
        };
        match analysis.walk() {
            Some(woken) => {
                if function.block_count() != blocks {
                    context.forget_flow();
                }
                return woken;
            }
            None => function.clone_from(input.as_ref().expect("only merges lead to guesses")),
        }
    }
    Wake::NONE
}

fn trackable_size(function: &Function, inst: Inst, settings: &Settings) -> Option<u32> {
    let Instruction::Allocate { size, .. } = function[inst] else { return None };
    // A header and a length come on top of the elements.
    let largest = (u64::from(settings.maximum_escape_analysis_array_length) + 1) * 16;
    function.as_constant(size).filter(|&size| size <= largest)?.try_into().ok()
}

impl Analysis<'_> {
    /// Returns `None` if a guess proved wrong.
    fn walk(mut self) -> Option<Wake> {
        let mut previous = None;
        for &block in self.flow.order() {
            if is_cycle_entry(self.flow, block) {
                self.enter_loop(block);
            } else if block != self.function.entry() {
                self.enter_block(block);
            }
            self.block = block;
            // A description may need boxes, which must dominate its uses.
            if !matches!(self.flow.predecessors(block), [only] if Some(only.block) == previous) {
                self.forget_descriptions();
            }
            previous = Some(block);
            for inst in
                self.function.take_body(block).into_iter().chain(self.function.terminator(block))
            {
                self.function.set_current_position(self.function.position_of(inst));
                self.function.map_operands(inst, |operand| self.replacements.resolve(operand));
                if !self.absorb(inst) {
                    self.keep(inst);
                }
            }
            self.state_after[block] = std::mem::take(&mut self.state);
            self.close_loops(block);
        }
        if self.failed {
            return None;
        }
        self.replacements.apply(self.function);
        self.remove_charges();
        let simplify = Wake::SIMPLIFY | Wake::UNBOX | Wake::THREAD;
        Some(Wake::CLEAN_UP | Wake::DEAD_CODE | simplify.when(self.answered))
    }

    /// Applies `inst` to the tracked objects, and says whether that has taken its place.
    fn absorb(&mut self, inst: Inst) -> bool {
        let answer = match self.function[inst] {
            Instruction::Allocate { header, zero_from, size } => {
                let trackable = trackable_size(self.function, inst, self.settings);
                let Some(bytes) = trackable.filter(|_| self.state.len() < MAXIMUM_TRACKED) else {
                    return false;
                };
                let name = self.function.result(inst);
                let id = self.track(
                    name,
                    name.index() as u64,
                    self.block,
                    Layout { header, size: bytes, zero_from },
                );
                self.state
                    .set(id, Status::Virtual(Vec::with_capacity(bytes as usize / 8 + 4).into()));
                if self.settings.charge_removed_allocations {
                    let charge = self
                        .function
                        .append(self.block, Instruction::Allocate { header, size, zero_from: 8 });
                    self.objects[id].charge = Some(charge);
                }
                return true;
            }
            Instruction::Box { tag, payload: Some(payload) }
                if let Some(alias) = self.aliases[payload] =>
            {
                self.aliases[self.function.result(inst)] = Some(Alias { tag: Some(tag), ..alias });
                self.note_name(payload, self.function.result(inst));
                return true;
            }
            Instruction::TagOf { operand } => self.aliases[operand]
                .and_then(|alias| alias.tag)
                .map(|tag| self.function.i64(tag.into())),
            Instruction::Unbox { ty: Type::Ref, operand } => {
                self.aliases[operand].map(|alias| self.objects[alias.object].name)
            }
            // Nothing else can be an object that has not escaped.
            Instruction::Compare { op, left, right }
                if self.is_virtual(left) || self.is_virtual(right) =>
            {
                let [left, right] = [left, right].map(|side| self.used_object(side));
                Some(self.function.bool((left == right) == (op == CompareOp::Equal)))
            }
            Instruction::Load { ty, address, access } if access.ordering == Ordering::Plain => {
                self.field_at(address, ty).and_then(|(id, offset)| self.read(id, offset, ty))
            }
            Instruction::Store { address, value, access } if access.ordering == Ordering::Plain => {
                let Some((id, offset)) = self.field_at(address, self.function.type_of(value))
                else {
                    return false;
                };
                self.note_change(id);
                return self.write(id, Field { offset, value, class: access.alias });
            }
            _ => None,
        };
        let Some(answer) = answer else { return false };
        self.replace(self.function.result(inst), answer);
        self.answered = true;
        true
    }

    /// The virtual object and offset that `address` certainly names.
    fn field_at(&self, address: Address, ty: Type) -> Option<(ObjectId, u32)> {
        let id = self.aliases[address.base].filter(|_| self.is_virtual(address.base))?.object;
        let index = address.index.map_or(Some(0), |index| self.function.as_constant(index))?;
        let offset = (index as i64)
            .checked_mul(address.stride.into())?
            .checked_add(address.offset.into())?;
        let inside = offset >= 8
            && offset <= i64::from(self.objects[id].layout.size) - i64::from(ty.bytes());
        // Frame states cannot describe wider fields.
        (inside && (ty.is_scalar() || ty == Type::Tagged)).then_some((id, offset as u32))
    }

    /// Places an instruction that stays. Its operands escape.
    fn keep(&mut self, inst: Inst) {
        let mut instruction = self.function[inst];
        instruction.visit_inline_operands(|operand| *operand = self.real(*operand));
        let list = instruction.operand_list();
        for position in 0..list.len() {
            self.function[list][position] = self.real(self.function[list][position]);
        }
        if let Some(state) = instruction.state_mut() {
            *state = self.map_state(*state);
        }
        self.function[inst] = instruction;
        self.function.place(self.block, inst);
    }

    fn note_change(&mut self, id: ObjectId) {
        if self.described_values.contains_key(&self.objects[id].name) {
            self.forget_descriptions();
        }
    }

    fn forget_descriptions(&mut self) {
        self.described_states.clear();
        self.described_values.clear();
    }

    /// Drops the stand-in allocation of each object that is really allocated about as often.
    fn remove_charges(&mut self) {
        let mut charges: Vec<_> = self
            .objects
            .iter()
            .filter(|object| object.paid)
            .filter_map(|object| object.charge)
            .collect();
        charges.sort_unstable();
        let mut blocks: Vec<_> =
            charges.iter().map(|&charge| self.function.block_of(charge)).collect();
        blocks.dedup();
        for block in blocks {
            self.function.retain_body(block, |_, inst| charges.binary_search(&inst).is_err());
        }
    }
}

impl StateMapper for Analysis<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn map_value(&mut self, original: Value) -> Value {
        let value = self.replacements.resolve(original);
        let alias = self.aliases[value];
        if alias.is_none() && self.function.as_virtual(value).is_none() {
            return original;
        }
        // All names of an object share one description.
        let value = alias
            .filter(|alias| alias.tag.is_none())
            .map_or(value, |alias| self.objects[alias.object].name);
        if let Some(&described) = self.described_values.get(&value) {
            return described;
        }
        let described = match alias.map(|alias| (alias, self.state.get(alias.object).cloned())) {
            None => {
                return copy_virtual(self, self.block, value, |this, copy| {
                    _ = this.described_values.insert(value, copy)
                });
            }
            Some((Alias { object, tag: Some(tag) }, _)) => {
                let payload = self.map_value(self.objects[object].name);
                self.function.at(self.block).box_value(tag, Some(payload))
            }
            Some((Alias { object, .. }, Some(Status::Virtual(fields)))) => {
                let Layout { header, size, .. } = self.objects[object].layout;
                let described = self.function.new_virtual(header, size);
                self.described_values.insert(value, described);
                let written: SmallVec<[_; 16]> =
                    fields.iter().filter(|field| !is_zero(self.function, field.value)).collect();
                let describe = |field: &Field| VirtualField {
                    offset: field.offset,
                    value: self.map_value(field.value),
                };
                let fields: SmallVec<[_; 16]> = written.into_iter().map(describe).collect();
                self.function.set_virtual_fields(described, &fields);
                described
            }
            Some(_) => self.real(value),
        };
        self.described_values.insert(value, described);
        described
    }

    fn recall(&self, state: State) -> Option<State> {
        if self.plain_states[state] {
            Some(state)
        } else {
            self.described_states.get(&state).copied()
        }
    }

    fn remember(&mut self, state: State, mapped: State) {
        if state == mapped {
            self.plain_states[state] = true;
        } else {
            self.described_states.insert(state, mapped);
        }
    }
}
