//! Puts the values of frame states, and the collector's roots, into slots, and records where they are.

use cranelift_codegen::ir as clif;
use gradal_ir::{Definition, EntityMap, Inst, Position, State, Type, Value, VirtualId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowering;
use super::values::Place;
use crate::tables::{
    FrameRecord, ObjectRecord, PackedLocation, SafepointRecord, SiteRecord, SourceKind, Span,
    Tables,
};

#[derive(Default)]
pub(super) struct Sites {
    pub tables: Tables,
    /// The newest record of each state, which the next site shares if nothing has moved.
    frames: EntityMap<State, Option<u32>>,
    constants: EntityMap<Value, Option<u32>>,
    positions: EntityMap<Position, Option<u32>>,
    /// For the site being described: its objects, those whose fields are still to do, and its deferred values' slots.
    objects: FxHashMap<VirtualId, u32>,
    unfinished_objects: Vec<(VirtualId, u32)>,
    computed: FxHashMap<Value, u32>,
    /// For the site being described: the values that it has in slots.
    stored: Vec<Value>,
}

impl Lowering<'_> {
    /// Prepares for a call during which the collector may run, and gives the index of its record. Untraced values
    /// may stay in registers if the call preserves them. [`Self::after_call`] must follow the call.
    pub(super) fn safepoint(
        &mut self,
        inst: Inst,
        state: State,
        preserves_registers: bool,
    ) -> usize {
        let site = SiteRecord { frame: self.describe(state), position: self.position(inst) };
        self.prune_active();
        let mut roots = std::mem::take(&mut self.sites.stored);
        roots.extend(self.active.iter().filter(|&&value| self.outlives_instruction(value)));
        let (mut references, mut tagged) =
            (SmallVec::<[u16; 16]>::new(), SmallVec::<[u16; 16]>::new());
        roots.retain(|&value| self.function.type_of(value).is_traced() || !preserves_registers);
        for &value in &roots {
            match self.function.type_of(value) {
                Type::Ref => references.push(self.spill(value) as u16),
                Type::Tagged => tagged.push(self.spill(value) as u16),
                _ => drop(self.spill(value)),
            }
        }
        self.sites.stored = roots;

        let tables = &mut self.sites.tables;
        let [references, tagged] = [references, tagged].map(|mut words| {
            words.sort_unstable();
            words.dedup();
            Span::append(&mut tables.roots, words)
        });
        tables.safepoints.push(SafepointRecord { return_offset: 0, site, references, tagged });
        tables.safepoints.len() - 1
    }

    /// If the call is a safepoint, ties it to its record, for when the return address is known, and from here on trusts
    /// only the slots of the values that the safepoint stored.
    pub(super) fn after_call(&mut self, call: clif::Inst, safepoint: Option<usize>) {
        if let Some(index) = safepoint {
            self.cursor.func.set_srcloc(call, clif::SourceLoc::new(index as u32));
            self.sites.stored.iter().for_each(|&value| self.places[value] = Place::only_stored());
            self.exits.begin_epoch();
        }
    }

    /// Runs `emit` for a side path: what it stores, loads and computes does not count on the main path.
    pub(super) fn on_side_path<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        self.prune_active();
        let places: SmallVec<[Place; 32]> =
            self.active.iter().map(|&value| self.places[value]).collect();
        let checked = self.checked;
        let result = emit(self);
        self.checked = checked;
        self.active.iter().zip(places).for_each(|(&value, place)| self.places[value] = place);
        result
    }

    pub(super) fn position(&mut self, inst: Inst) -> u32 {
        let position = self.function.position_of(inst);
        let positions = &mut self.sites.tables.positions;
        *self.sites.positions[position].get_or_insert_with(|| {
            positions.push(self.function[position].clone());
            positions.len() as u32 - 1
        })
    }

    /// Stores what the state needs, and gives the index of its innermost frame's record.
    pub(super) fn describe(&mut self, state: State) -> u32 {
        let function = self.function;
        self.sites.objects.clear();
        self.sites.computed.clear();
        self.sites.stored.clear();
        let chain: SmallVec<[State; 8]> = function.state_chain(state).collect();
        let frame = chain
            .into_iter()
            .rev()
            .fold(FrameRecord::NO_PARENT, |parent, frame| self.describe_frame(frame, parent));
        while let Some((id, index)) = self.sites.unfinished_objects.pop() {
            let fields = function[function[id].fields]
                .iter()
                .map(|field| (field.offset, self.locate(field.value)));
            let fields: SmallVec<[_; 8]> = fields.collect();
            self.sites.tables.objects[index as usize].fields =
                Span::append(&mut self.sites.tables.fields, fields);
        }
        frame
    }

    fn describe_frame(&mut self, state: State, parent: u32) -> u32 {
        let values = self.function.state_values(state);
        let locations: SmallVec<[PackedLocation; 32]> =
            values.iter().map(|&value| self.locate(value)).collect();
        let Sites { tables, frames, .. } = &mut self.sites;
        let mut shared = None;
        if let Some(index) = frames[state] {
            let record = &tables.frames[index as usize];
            shared =
                Some(record.locations).filter(|span| tables.locations[span.range()] == *locations);
            if shared.is_some() && record.parent == parent {
                return index;
            }
        }
        let locations = shared.unwrap_or_else(|| Span::append(&mut tables.locations, locations));
        tables.frames.push(FrameRecord {
            parent,
            descriptor: self.function[state].descriptor,
            locations,
        });
        *frames[state].insert(tables.frames.len() as u32 - 1)
    }

    fn locate(&mut self, value: Value) -> PackedLocation {
        let ty = self.function.type_of(value);
        let (kind, index) = match (self.function.definition(value), self.function.as_box(value)) {
            (_, Some((tag, Some(payload)))) => {
                return PackedLocation { tag: Some(tag), ..self.locate(payload) };
            }
            (_, Some((tag, None))) => {
                let index = self.pool_constant(value, 0);
                return PackedLocation {
                    kind: SourceKind::Constant,
                    ty: Type::I64,
                    tag: Some(tag),
                    index,
                };
            }
            (Definition::Constant(word), _) => {
                (SourceKind::Constant, self.pool_constant(value, word))
            }
            (Definition::Virtual(id), _) => (SourceKind::Virtual, self.object_index(id)),
            _ if self.plan.usage.is_deferred(value) => {
                (SourceKind::Slot, self.compute_into_slot(value))
            }
            _ => {
                self.sites.stored.push(value);
                (SourceKind::Slot, self.spill(value))
            }
        };
        PackedLocation { kind, ty, tag: None, index }
    }

    fn pool_constant(&mut self, value: Value, word: u64) -> u32 {
        self.sites.constants[value].unwrap_or_else(|| {
            self.note_constant(self.function.type_of(value), word);
            self.sites.tables.constants.push(word);
            *self.sites.constants[value].insert(self.sites.tables.constants.len() as u32 - 1)
        })
    }

    fn object_index(&mut self, id: VirtualId) -> u32 {
        let Sites { tables, objects, unfinished_objects, .. } = &mut self.sites;
        *objects.entry(id).or_insert_with(|| {
            let (object, index) = (self.function[id], tables.objects.len() as u32);
            tables.objects.push(ObjectRecord {
                header: object.header,
                size: object.size,
                fields: Span::default(),
            });
            unfinished_objects.push((id, index));
            index
        })
    }

    fn compute_into_slot(&mut self, value: Value) -> u32 {
        self.sites.computed.get(&value).copied().unwrap_or_else(|| {
            let (register, word) = (self.scalar(value), self.slots.take(1, self.point, self.point));
            self.store_word(register, word);
            self.sites.computed.insert(value, word);
            word
        })
    }
}
