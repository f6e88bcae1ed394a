//! What memory is known to hold: forwards stores and loads to later loads, and removes idle stores and barriers.
//!
//! Mutable memory is a short list of known places, which flows along edges. Immutable loads are numbered like any other
//! computation, so nothing kills them.

use std::rc::Rc;

use gradal_ir::{
    Access, Address, AliasClass, BinaryOp, Block, ConvertOp, EdgeId, EntityMap, Function, Inst,
    Instruction, Ordering, Predecessor, Stamp, Type, Value,
};
use smallvec::SmallVec;

use super::Simplifier;
use crate::rewrite::is_zero;

/// The most places remembered at once, which bounds the cost of each access. The oldest go first.
const CAPACITY: usize = 96;
/// The most predecessors whose memory a merge compares.
const WIDEST_MERGE: usize = 16;

#[derive(Clone, Copy)]
struct Place {
    address: Address,
    ty: Type,
    class: AliasClass,
}

impl Place {
    fn is(&self, other: &Self) -> bool {
        self.address == other.address && self.ty == other.ty
    }

    /// A bit for each of an object's first 64 words that the access may touch.
    fn words(&self) -> u64 {
        let (Ok(start), None) = (u32::try_from(self.address.offset), self.address.index) else {
            return u64::MAX;
        };
        (start / 8..(start + self.ty.bytes()).div_ceil(8).min(64))
            .fold(0, |words, word| words | 1 << word)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Value(Value),
    /// An index into `Tracker::merges`.
    Merged(usize),
}

/// Contents that differ between a block's predecessors. They become a parameter only if a load asks.
struct Merge {
    block: Block,
    inputs: SmallVec<[(EdgeId, Content); 2]>,
    parameter: Option<Value>,
}

#[derive(Clone, Default)]
pub(super) struct Memory {
    known: Vec<(Place, Content)>,
    /// Allocations, and which of their first 64 words are still zero.
    zeroed: SmallVec<[(Value, u64); 4]>,
    /// The time of the latest safepoint on any path to here.
    last_safepoint: u32,
}

/// What the walk knows about objects, whichever path it is on.
pub(super) struct Tracker {
    clock: u32,
    /// When each value was defined. Of two values that are both available, the later was also computed later.
    births: EntityMap<Value, u32>,
    /// The last time a cycle was entered. An older allocation may have escaped in code not yet visited.
    last_cycle: u32,
    escaped: EntityMap<Value, bool>,
    merges: Vec<Merge>,
    /// Stores of the current block that nothing can have read yet, and those found to be overwritten.
    unread: Vec<(Place, Inst)>,
    overwritten: Vec<Inst>,
}

fn is_allocation(function: &Function, value: Value) -> bool {
    matches!(function.producer(value), Some(Instruction::Allocate { .. }))
}

impl Tracker {
    pub fn new(function: &Function) -> Self {
        let mut births = EntityMap::filled(function.value_count(), u32::MAX);
        function.parameters(function.entry()).iter().for_each(|&parameter| births[parameter] = 0);
        let (merges, unread, overwritten) = Default::default();
        Self {
            clock: 0,
            births,
            last_cycle: 0,
            escaped: EntityMap::default(),
            merges,
            unread,
            overwritten,
        }
    }

    fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    pub fn note_birth(&mut self, value: Value) {
        self.births[value] = self.tick();
    }

    /// Records that another name may now lead to the object that `value` is or holds.
    pub fn note_escape(&mut self, function: &Function, value: Value) {
        let object = function.as_box(value).and_then(|(_, payload)| payload).unwrap_or(value);
        if is_allocation(function, object) {
            self.escaped[object] = true;
        }
    }

    /// Whether two bases cannot lead into the same object.
    pub fn are_distinct(&self, function: &Function, left: Value, right: Value) -> bool {
        let is_new_to = |fresh: Value, other: Value| {
            is_allocation(function, fresh)
                && (function.as_constant(other).is_some()
                    || is_allocation(function, other)
                    || self.births[other] < self.births[fresh]
                    || self.births[fresh] > self.last_cycle && !self.escaped[fresh])
        };
        let is_object = |value| function.type_of(value) == Type::Ref;
        let is_fixed_object = |value| is_object(value) && function.as_constant(value).is_some();
        let is_stack =
            |value| matches!(function.producer(value), Some(Instruction::StackSlot { .. }));
        left != right
            && (is_new_to(left, right)
                || is_new_to(right, left)
                || is_fixed_object(left) && is_fixed_object(right)
                || is_stack(left) && (is_stack(right) || is_object(right))
                || is_stack(right) && is_object(left))
    }

    fn may_overlap(&self, function: &Function, left: &Place, right: &Place) -> bool {
        if !left.class.overlaps(right.class) {
            return false;
        }
        let (first, second) = (left.address, right.address);
        // References point at the starts of objects, so different offsets differ even if the objects are the same.
        let both_objects =
            function.type_of(first.base) == Type::Ref && function.type_of(second.base) == Type::Ref;
        let comparable = (first.base == second.base || both_objects)
            && (first.index, first.stride) == (second.index, second.stride);
        let ends_before = |place: &Place, offset: i32| {
            i64::from(place.address.offset) + i64::from(place.ty.bytes()) <= offset.into()
        };
        !(comparable && (ends_before(left, second.offset) || ends_before(right, first.offset))
            || self.are_distinct(function, first.base, second.base))
    }
}

/// The key under which an immutable place's content is numbered.
fn immutable_key(place: &Place) -> Instruction {
    Instruction::Load { ty: place.ty, address: place.address, access: Access::ANY }
}

impl Simplifier<'_> {
    /// Moves constants into the offset and objects into the base, so that equal addresses look equal and neighbours can
    /// be told apart.
    fn normalize(&mut self, mut address: Address) -> Address {
        let shifted = |address: Address, count: u64, stride: u32| {
            let offset =
                (count as i64).checked_mul(stride.into())?.checked_add(address.offset.into())?;
            Some(Address { offset: offset.try_into().ok()?, ..address })
        };
        if let Some((base, count)) = self.split_constant(address.base, BinaryOp::Add) {
            address = shifted(Address { base, ..address }, count, 1).unwrap_or(address);
        }
        if let Some(&Instruction::AddressOf { operand }) = self.function.producer(address.base) {
            address.base = operand;
        }
        let Some(index) = address.index else { return address };
        self.freed_objects |= self.function.as_constant(index).is_some();
        let moved =
            match (self.function.as_constant(index), self.split_constant(index, BinaryOp::Add)) {
                (Some(count), _) => {
                    shifted(Address::new(address.base, address.offset), count, address.stride)
                }
                (_, Some((index, count))) => {
                    shifted(Address { index: Some(index), ..address }, count, address.stride)
                }
                _ => None,
            };
        moved.unwrap_or(address)
    }

    pub(super) fn visit_load(&mut self, inst: Inst, ty: Type, address: Address, access: Access) {
        let place = Place { address: self.normalize(address), ty, class: access.alias };
        self.function[inst] = Instruction::Load { ty, address: place.address, access };
        if access.ordering != Ordering::Plain || !self.settings.read_elimination {
            return self.keep(inst);
        }
        let result = self.function.result(inst);
        let numbered = access.immutable.then(|| self.look_up(&immutable_key(&place))).flatten();
        let found = numbered.or_else(|| self.read(&place));
        if let Some(value) = found {
            self.replacements.insert(result, value);
        } else {
            self.function.place(self.block, inst);
            self.tracker.note_birth(result);
            let mut unread = std::mem::take(&mut self.tracker.unread);
            unread.retain(|(stored, _)| !self.tracker.may_overlap(self.function, stored, &place));
            self.tracker.unread = unread;
        }
        if access.immutable && numbered.is_none() {
            self.numbers.insert(immutable_key(&place), (found.unwrap_or(result), self.block));
        } else if found.is_none() {
            self.record(place, result);
        }
    }

    /// The content of `place`, if it can be had without a load.
    fn read(&mut self, place: &Place) -> Option<Value> {
        let known = self
            .memory
            .known
            .iter()
            .rev()
            .find(|(known, _)| known.address == place.address)
            .copied();
        match known {
            Some((known, content)) if known.ty == place.ty => {
                Some(self.materialize(content, known.ty))
            }
            Some((Place { ty: Type::Tagged, .. }, Content::Value(operand)))
                if place.ty == Type::I64 =>
            {
                Some(self.emit(Instruction::TagOf { operand }))
            }
            Some((known, Content::Value(value)))
                if ConvertOp::Bitcast.accepts(known.ty, place.ty) =>
            {
                Some(self.convert(ConvertOp::Bitcast, place.ty, value))
            }
            _ if !self.is_zeroed(place) => None,
            _ if place.ty == Type::Tagged => {
                Some(self.emit(Instruction::Box { tag: 0, payload: None }))
            }
            _ => place.ty.is_scalar().then(|| self.function.constant(place.ty, 0)),
        }
    }

    fn is_zeroed(&self, place: &Place) -> bool {
        let tracked =
            place.address.index.is_none() && (0..64 * 8 - 16).contains(&place.address.offset);
        tracked
            && self
                .memory
                .zeroed
                .iter()
                .any(|&(base, zero)| base == place.address.base && place.words() & !zero == 0)
    }

    fn materialize(&mut self, content: Content, ty: Type) -> Value {
        let root = match content {
            Content::Value(value) => return value,
            Content::Merged(index) => index,
        };
        // A merge's inputs are older merges. They are finished first, with no recursion: chains can be long.
        let mut pending = vec![root];
        while let Some(&index) = pending.last() {
            let merges = &self.tracker.merges;
            let value_of = |content| match content {
                Content::Value(value) => Ok(value),
                Content::Merged(input) => merges[input].parameter.ok_or(input),
            };
            let arguments: Result<SmallVec<[_; 2]>, usize> = merges[index]
                .inputs
                .iter()
                .map(|&(edge, input)| Ok((edge, value_of(input)?)))
                .collect();
            match arguments {
                _ if merges[index].parameter.is_some() => _ = pending.pop(),
                Err(unfinished) => pending.push(unfinished),
                Ok(arguments) => {
                    let parameter = self.function.add_parameter(merges[index].block, ty);
                    arguments
                        .iter()
                        .for_each(|&(edge, argument)| self.function.extend_edge(edge, &[argument]));
                    self.tracker.merges[index].parameter = Some(parameter);
                    self.changed_control = true;
                }
            }
        }
        self.tracker.merges[root].parameter.expect("the loop finished it")
    }

    fn record(&mut self, place: Place, value: Value) {
        let known = &mut Rc::make_mut(&mut self.memory).known;
        if known.len() == CAPACITY {
            known.drain(..CAPACITY / 4);
        }
        known.push((place, Content::Value(value)));
    }

    pub(super) fn visit_store(
        &mut self,
        inst: Inst,
        address: Address,
        value: Value,
        mut access: Access,
    ) {
        let place = Place {
            address: self.normalize(address),
            ty: self.function.type_of(value),
            class: access.alias,
        };
        access.barrier &=
            !self.settings.eliminate_barriers || self.needs_barrier(place.address.base, value);
        self.function[inst] = Instruction::Store { address: place.address, value, access };
        if access.ordering != Ordering::Plain || !self.settings.read_elimination {
            return self.keep(inst);
        }
        self.tracker.note_escape(self.function, value);
        if access.initializing || access.immutable {
            self.numbers.insert(immutable_key(&place), (value, self.block));
        } else if is_allocation(self.function, place.address.base) {
            self.numbers.remove(&immutable_key(&place));
        }
        let holds_value = |&(known, content): &(Place, Content)| {
            known.is(&place)
                && matches!(content, Content::Value(held) if self.facts.equivalent(held) == value)
        };

        if self.memory.known.iter().any(holds_value)
            || is_zero(self.function, value) && self.is_zeroed(&place)
        {
            return;
        }
        self.function.place(self.block, inst);
        if !self.settings.strengthen_guards {
            self.guards.forget_exclusions();
        }
        let unread = &mut self.tracker.unread;
        if let Some(position) = unread.iter().position(|(earlier, _)| earlier.is(&place)) {
            self.tracker.overwritten.push(unread.remove(position).1);
        } else if unread.len() == CAPACITY {
            unread.clear();
        }
        unread.push((place, inst));
        self.overwrite(&place);
        self.record(place, value);
    }

    fn needs_barrier(&self, base: Value, value: Value) -> bool {
        let referent =
            self.function.as_box(value).and_then(|(_, payload)| payload).unwrap_or(value);
        let may_be_young = match self.stamp(value) {
            // A constant never moves, so it is old.
            _ if self.function.as_constant(referent).is_some() => false,
            Stamp::Tags(tags) => tags.may_be_reference(),
            stamp => stamp != Stamp::Null && self.function.type_of(value).is_traced(),
        };
        // Until the next safepoint a new object is young, or else remembered whole.
        may_be_young
            && !(is_allocation(self.function, base)
                && self.tracker.births[base] > self.memory.last_safepoint)
    }

    /// Forgets whatever a store to `place` may change.
    fn overwrite(&mut self, place: &Place) {
        let (function, tracker, memory) =
            (&*self.function, &self.tracker, Rc::make_mut(&mut self.memory));
        memory.known.retain(|(known, _)| !tracker.may_overlap(function, known, place));
        let words = if function.type_of(place.address.base) == Type::Ref {
            place.words()
        } else {
            u64::MAX
        };
        memory.zeroed.retain(|(base, zero)| {
            if !tracker.are_distinct(function, *base, place.address.base) {
                *zero &= !words;
            }
            *zero != 0
        });
    }

    fn overwrite_class(&mut self, class: AliasClass) {
        let memory = Rc::make_mut(&mut self.memory);
        memory.known.retain(|(known, _)| !known.class.overlaps(class));
        memory.zeroed.clear();
    }

    /// Accounts for an instruction other than a plain access or a computation.
    pub(super) fn apply_effects(&mut self, inst: Inst) {
        let instruction = self.function[inst];
        let effects = self.function.effects(&instruction);
        self.function
            .for_each_operand(inst, |operand| self.tracker.note_escape(self.function, operand));
        if effects.writes.is_some() || effects.safepoint || instruction.call().is_some() {
            self.guards.forget_exclusions();
        }
        if effects.reads.is_some() || effects.exits || effects.ordered {
            self.tracker.unread.clear();
        }
        if let Some(class) = effects.writes {
            self.overwrite_class(class);
        }
        if effects.safepoint {
            Rc::make_mut(&mut self.memory).last_safepoint = self.tracker.tick();
            // The callee can find objects by inspecting this frame.
            if effects.writes.is_some() {
                self.tracker.last_cycle = self.tracker.clock;
            }
        }
        self.function.results(inst).for_each(|result| self.tracker.note_birth(result));
        if let Instruction::Allocate { zero_from, .. } = instruction {
            let object = self.function.result(inst);
            self.facts.define(object, Stamp::NonNull);
            let zeroed = &mut Rc::make_mut(&mut self.memory).zeroed;
            if zeroed.len() == CAPACITY / 8 {
                zeroed.remove(0);
            }
            zeroed
                .extend(u64::MAX.checked_shl((zero_from / 8).max(1)).map(|words| (object, words)));
        }
    }

    pub(super) fn finish_memory(&mut self) {
        self.tracker.unread.clear();
        if !self.tracker.overwritten.is_empty() {
            let mut overwritten = std::mem::take(&mut self.tracker.overwritten);
            overwritten.sort_unstable();
            self.function
                .retain_body(self.block, |_, inst| overwritten.binary_search(&inst).is_err());
        }
        self.memory_after[self.block] =
            (self.memory.clone().into(), self.function.edges(self.block).count());
    }

    /// Starts the block with what all its live predecessors know. `complete` says that it will get no others.
    pub(super) fn merge_memory(&mut self, predecessors: &[Predecessor], complete: bool) {
        self.intersect_memory(predecessors, complete);
        // The last successor then owns its memory, and need not copy it.
        for from in predecessors {
            let (memory, askers) = &mut self.memory_after[from.block];
            *askers -= 1;
            memory.take_if(|_| *askers == 0);
        }
    }

    fn intersect_memory(&mut self, predecessors: &[Predecessor], complete: bool) {
        let after = |from: &Predecessor| {
            self.memory_after[from.block].0.as_ref().expect("a live edge's source was visited")
        };
        if predecessors.iter().all(|from| Rc::ptr_eq(after(from), after(&predecessors[0]))) {
            self.memory = Rc::clone(after(&predecessors[0]));
            return;
        }
        let last_safepoint =
            predecessors.iter().map(|from| after(from).last_safepoint).max().unwrap_or(0);
        let mut merged = Memory { last_safepoint, ..Memory::default() };
        let first = Some(after(&predecessors[0])).filter(|_| predecessors.len() <= WIDEST_MERGE);
        for (position, &(place, content)) in first.iter().flat_map(|first| &first.known).enumerate()
        {
            let content_in = |from: &Predecessor| {
                let known = &after(from).known;
                // Paths that split recently still agree on most positions.
                let found = known
                    .get(position)
                    .into_iter()
                    .chain(known)
                    .find(|(other, _)| other.is(&place))?;
                Some((from.edge, found.1))
            };
            let Some(inputs) =
                predecessors.iter().map(content_in).collect::<Option<SmallVec<[_; 2]>>>()
            else {
                continue;
            };
            if inputs.iter().all(|&(_, other)| other == content) {
                merged.known.push((place, content));
            } else if complete {
                merged.known.push((place, Content::Merged(self.tracker.merges.len())));
                self.tracker.merges.push(Merge { block: self.block, inputs, parameter: None });
            }
        }
        for &(base, _) in first.iter().flat_map(|first| &first.zeroed) {
            let zero_in = |from| {
                after(from).zeroed.iter().find(|other| other.0 == base).map_or(0, |other| other.1)
            };
            let zero = predecessors.iter().map(zero_in).fold(u64::MAX, |all, zero| all & zero);
            merged.zeroed.extend((zero != 0).then_some((base, zero)));
        }
        self.memory = Rc::new(merged);
    }

    pub(super) fn forget_memory(&mut self) {
        self.tracker.last_cycle = self.tracker.tick();
        self.memory = Rc::new(Memory { last_safepoint: self.tracker.clock, ..Memory::default() });
    }

    /// Forgets whatever an iteration of the loop made of `blocks` may change.
    pub(super) fn forget_writes_of(&mut self, blocks: &[Block]) {
        self.tracker.last_cycle = self.tracker.tick();
        Rc::make_mut(&mut self.memory).last_safepoint = self.tracker.clock;
        for &block in blocks {
            for index in 0..=self.function.body(block).len() {
                if self.memory.known.is_empty() && self.memory.zeroed.is_empty() {
                    return;
                }
                let Some(inst) = self
                    .function
                    .body(block)
                    .get(index)
                    .copied()
                    .or(self.function.terminator(block))
                else {
                    continue;
                };
                match self.function[inst] {
                    Instruction::Store { mut address, value, access }
                        if access.ordering == Ordering::Plain =>
                    {
                        address.base = self.resolve(address.base);
                        address.index = address.index.map(|index| self.resolve(index));
                        // What an iteration allocates did not exist when the loop was entered.
                        let unborn = self.tracker.births[address.base] == u32::MAX;
                        if !(unborn && is_allocation(self.function, address.base)) {
                            self.overwrite(&Place {
                                address,
                                ty: self.function.type_of(value),
                                class: access.alias,
                            });
                        }
                    }
                    ref other => self
                        .function
                        .effects(other)
                        .writes
                        .into_iter()
                        .for_each(|class| self.overwrite_class(class)),
                }
            }
        }
    }
}
