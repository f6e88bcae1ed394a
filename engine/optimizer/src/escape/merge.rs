//! Tracked objects at merges and loops.
//!
//! A *slot* is a parameter, or a field of a virtual object. When a slot holds a different virtual object on each edge,
//! all of one type, they are absorbed into a new virtual object whose fields are slots in turn. Otherwise a slot that
//! differs becomes a parameter, and what it holds escapes.
//!
//! A loop's header is set up from its entry alone, and each back edge is checked against that. The guesses are that a
//! virtual object stays virtual, that its fields do not change, and that a slot's object can be absorbed.

use std::rc::Rc;

use gradal_ir::{AliasClass, Block, EdgeId, Predecessor, Value};
use smallvec::SmallVec;

use super::Analysis;
use super::lessons::{Shape, key};
use super::object::{Alias, Field, Key, Layout, ObjectId, Objects, Status};
use crate::rewrite::{Values, is_invoke_result, split_edge};

/// Away from merges, fewer objects than this are carried along whether or not they are dead.
const WORTH_PRUNING: usize = 16;

/// One incoming edge, and the arguments that it will pass.
struct Input {
    from: Predecessor,
    state: Objects,
    arguments: Values,
}

/// What a back edge must provide for a slot.
#[derive(Clone)]
enum Demand {
    /// The slot is not a loop's.
    Nothing,
    /// An argument for the parameter at this position.
    Argument(usize),
    /// A virtual object to absorb into this one.
    Object { guess: Key, alias: Alias, fields: Rc<[(Shape, Demand)]> },
}

pub(super) struct Header {
    /// For each original parameter.
    parameters: Vec<Demand>,
    outer: Vec<Outer>,
    /// The objects that slots hold at the header, and the guesses that made them.
    merged: Vec<(ObjectId, Key)>,
}

/// A virtual object from before the loop.
struct Outer {
    id: ObjectId,
    /// At the header.
    fields: Rc<Vec<Field>>,
    /// For the fields that change.
    demands: Vec<(Shape, Demand)>,
}

/// Objects that are absorbed together, one from each input.
struct Absorption {
    ids: SmallVec<[ObjectId; 4]>,
    /// The name of the merged object, once it is built.
    name: Option<Value>,
}

/// The state of one merge in progress.
struct Merger {
    block: Block,
    is_loop: bool,
    inputs: Vec<Input>,
    /// Whether parameters are being added. Until then, the merger only materializes what must escape.
    building: bool,
    /// Whether an object was materialized, which may have spoiled earlier decisions.
    unsettled: bool,
    absorbed: Vec<Absorption>,
    merged: Vec<(ObjectId, Key)>,
    state: Objects,
}

impl Analysis<'_> {
    pub(super) fn refute(&mut self, guess: Key) {
        self.lessons.refuted.insert(guess);
        self.failed = true;
    }

    fn input(&self, from: Predecessor) -> Input {
        let arguments = self
            .function
            .edge_arguments(from.edge)
            .iter()
            .map(|&value| self.replacements.resolve(value));
        Input { from, state: self.state_after[from.block].clone(), arguments: arguments.collect() }
    }

    /// Runs `action`, which may add instructions, at the end of an incoming edge.
    fn on_edge<R>(&mut self, input: &mut Input, action: impl FnOnce(&mut Self) -> R) -> R {
        input.from = split_edge(self.function, input.from);
        self.block = input.from.block;
        std::mem::swap(&mut self.state, &mut input.state);
        let result = action(self);
        std::mem::swap(&mut self.state, &mut input.state);
        result
    }

    fn real_on_edge(&mut self, input: &mut Input, value: Value) -> Value {
        if self.aliases[value].is_none() {
            value
        } else {
            self.on_edge(input, |this| this.real(value))
        }
    }

    fn shape(&self, field: &Field) -> Shape {
        Shape { offset: field.offset, ty: self.function.type_of(field.value), class: field.class }
    }

    /// The content of a field that `shapes` found to fit.
    fn read_on_edge(&mut self, input: &mut Input, fields: &[Field], shape: Shape) -> Value {
        match self.locate(fields, shape.offset, shape.ty) {
            Some(Ok(position)) => fields[position].value,
            // A box is free, so it can stand before the branch.
            _ => {
                self.block = input.from.block;
                self.zero(shape.ty)
            }
        }
    }

    /// All the given fields, by offset, unless some overlap.
    fn shapes(&self, all: impl Iterator<Item = Shape>) -> Option<Vec<Shape>> {
        let mut shapes: Vec<_> = all.collect();
        shapes.sort_by_key(|shape| shape.offset);
        shapes.dedup_by(|next, first| {
            let same = (next.offset, next.ty) == (first.offset, first.ty);
            if same && next.class != first.class {
                first.class = AliasClass::ANY;
            }
            same
        });
        shapes
            .windows(2)
            .all(|pair| pair[0].offset + pair[0].ty.bytes() <= pair[1].offset)
            .then_some(shapes)
    }

    fn changing(&self, key: Key) -> impl Iterator<Item = Shape> {
        self.lessons.changing.get(&key).into_iter().flatten().copied()
    }

    pub(super) fn enter_block(&mut self, block: Block) {
        if let [only] = self.flow.predecessors(block)
            && self.function.parameters(block).is_empty()
            && self.state_after[only.block].len() < WORTH_PRUNING
        {
            self.state = self.state_after[only.block].clone();
            return;
        }
        let inputs: Vec<_> =
            self.flow.predecessors(block).iter().map(|&from| self.input(from)).collect();
        let is_plain = |input: &Input| {
            input.state.is_shared_with(&inputs[0].state)
                && input.arguments.iter().all(|&value| self.aliases[value].is_none())
        };
        if inputs.iter().all(is_plain) {
            let mut state = inputs[0].state.clone();
            self.forget_dead(&mut state, block);
            self.state = state;
        } else {
            self.merge(block, inputs, false);
        }
    }

    pub(super) fn enter_loop(&mut self, block: Block) {
        let header = self.merge(block, vec![self.input(self.flow.predecessors(block)[0])], true);
        self.headers.insert(block, header);
    }

    fn merge(&mut self, block: Block, mut inputs: Vec<Input>, is_loop: bool) -> Header {
        inputs.iter_mut().for_each(|input| self.forget_dead(&mut input.state, block));
        let parameters = Values::from_slice(self.function.parameters(block));
        let given: Vec<Values> = (0..parameters.len())
            .map(|at| inputs.iter().map(|input| input.arguments[at]).collect())
            .collect();
        let (absorbed, merged, state) = Default::default();
        let mut merger = Merger {
            block,
            is_loop,
            inputs,
            building: false,
            unsettled: false,
            absorbed,
            merged,
            state,
        };
        loop {
            merger.absorbed.clear();
            if merger.building {
                // Every parameter is made anew, which leaves the old ones free to name objects.
                self.function.retain_parameters(block, |_, _| false);
                merger.inputs.iter_mut().for_each(|input| input.arguments.clear());
            }
            let mut header =
                Header { parameters: Vec::new(), outer: Vec::new(), merged: Vec::new() };
            for (&parameter, values) in parameters.iter().zip(&given) {
                if let Some((value, demand)) =
                    self.merge_slot(&mut merger, key((block, parameter)), values)
                {
                    self.replace(parameter, value);
                    header.parameters.push(demand);
                }
            }
            for (id, _) in merger.inputs[0].state.clone().iter() {
                self.merge_object(&mut merger, *id, &mut header);
            }
            if merger.building {
                for input in &merger.inputs {
                    self.function.redirect_edge(input.from.edge, block, &input.arguments);
                }
                self.state = merger.state;
                return Header { merged: merger.merged, ..header };
            }
            merger.building = !std::mem::take(&mut merger.unsettled);
        }
    }

    /// Makes `value` real on one edge.
    fn escape(&mut self, merger: &mut Merger, input: usize, value: Value) {
        if self.aliases[value]
            .is_some_and(|alias| merger.inputs[input].state.fields(alias.object).is_some())
        {
            self.real_on_edge(&mut merger.inputs[input], value);
            merger.unsettled = true;
        }
    }

    /// Carries an object that exists on every edge into the block.
    fn merge_object(&mut self, merger: &mut Merger, id: ObjectId, header: &mut Header) {
        let statuses = merger.inputs.iter().map(|input| input.state.get(id).cloned());
        let Some(statuses) = statuses.collect::<Option<SmallVec<[Status; 4]>>>() else { return };
        // An object that was absorbed, here or on the way, is gone.
        let gone = statuses.iter().find(|status| matches!(status, Status::Absorbed(_)));
        if let Some(gone) = gone.or(merger.state.get(id)).cloned() {
            if merger.building {
                merger.state.set(id, gone);
            }
            return;
        }
        let (name, guess) = (self.objects[id].name, key((merger.block, self.objects[id].key)));
        let all_fields: Option<SmallVec<[_; 4]>> =
            merger.inputs.iter().map(|input| input.state.fields(id).cloned()).collect();
        let unchanged = statuses.iter().all(|status| *status == statuses[0]);
        if unchanged && !(merger.is_loop && all_fields.is_some()) {
            if merger.building {
                merger.state.set(id, statuses[0].clone());
            }
            return;
        }
        let all_fields = all_fields.filter(|_| !self.lessons.refuted.contains(&guess));
        let written = all_fields
            .iter()
            .flatten()
            .flat_map(|fields| fields.iter())
            .map(|field| self.shape(field));
        let (Some(shapes), Some(all_fields)) =
            (self.shapes(written.chain(self.changing(guess))), &all_fields)
        else {
            (0..merger.inputs.len()).for_each(|input| self.escape(merger, input, name));
            if merger.building {
                let (parameter, _) = self.add_parameter(merger, &vec![name; statuses.len()]);
                merger.state.set(id, Status::Real(parameter));
            }
            return;
        };
        let (mut fields, mut demands) = (Vec::new(), Vec::new());
        for shape in shapes {
            let inputs = merger.inputs.iter_mut().zip(all_fields);
            let values: Values =
                inputs.map(|(input, fields)| self.read_on_edge(input, fields, shape)).collect();
            let mut value = values[0];
            if !merger.is_loop || self.changing(guess).any(|other| other.offset == shape.offset) {
                let Some((merged, demand)) =
                    self.merge_slot(merger, key((guess, shape.offset)), &values)
                else {
                    continue;
                };
                value = merged;
                demands.push((shape, demand));
            }
            fields.push(Field { offset: shape.offset, value, class: shape.class });
        }
        // One of its own fields may have absorbed it.
        if merger.building && merger.state.get(id).is_none() {
            let fields = Rc::new(fields);
            merger.state.set(id, Status::Virtual(Rc::clone(&fields)));
            header.outer.push(Outer { id, fields, demands });
        }
    }

    fn add_parameter(&mut self, merger: &mut Merger, values: &[Value]) -> (Value, Demand) {
        for (input, &value) in merger.inputs.iter_mut().zip(values) {
            let argument = self.real_on_edge(input, value);
            input.arguments.push(argument);
        }
        let position = self.function.parameters(merger.block).len();
        (
            self.function.add_parameter(merger.block, self.function.type_of(values[0])),
            Demand::Argument(position),
        )
    }

    /// The value in the block of a slot that holds `values` on the edges. It is `None` until the merger builds.
    fn merge_slot(
        &mut self,
        merger: &mut Merger,
        guess: Key,
        values: &[Value],
    ) -> Option<(Value, Demand)> {
        let first = self.aliases[values[0]];
        let is_same =
            |&value: &Value| value == values[0] || first.is_some() && self.aliases[value] == first;

        if !merger.is_loop
            && values.iter().all(is_same)
            && !is_invoke_result(self.function, values[0])
        {
            return merger.building.then_some((values[0], Demand::Nothing));
        }
        if let Some(result) = self.absorb_objects(merger, guess, values) {
            return result;
        }
        values.iter().enumerate().for_each(|(input, &value)| self.escape(merger, input, value));
        merger.building.then(|| self.add_parameter(merger, values))
    }

    /// Merges a slot's virtual objects into one, unless that is impossible.
    fn absorb_objects(
        &mut self,
        merger: &mut Merger,
        guess: Key,
        values: &[Value],
    ) -> Option<Option<(Value, Demand)>> {
        let first = self.aliases[values[0]].filter(|_| !self.lessons.refuted.contains(&guess))?;
        let (mut ids, mut all_fields) =
            (SmallVec::<[ObjectId; 4]>::new(), SmallVec::<[_; 4]>::new());
        for (input, &value) in merger.inputs.iter().zip(values) {
            let alias = self.aliases[value].filter(|alias| {
                alias.tag == first.tag && self.same_type(alias.object, first.object)
            })?;
            ids.push(alias.object);
            all_fields.push(Rc::clone(input.state.fields(alias.object)?));
        }
        // Two slots that hold the same objects get the same result; any other sharing would lose an identity.
        if let Some(other) = merger
            .absorbed
            .iter()
            .find(|other| other.ids.iter().zip(&ids).any(|(left, right)| left == right))
        {
            let shared = other.ids == ids && !merger.is_loop;
            return shared.then(|| {
                other.name.map(|name| (self.boxed_alias(name, first.tag), Demand::Nothing))
            });
        }
        let written =
            all_fields.iter().flat_map(|fields| fields.iter()).map(|field| self.shape(field));
        let shapes = self.shapes(written.chain(self.changing(guess)))?;

        let id = merger.building.then(|| {
            let Layout { header, size, .. } = self.objects[first.object].layout;
            let zero_from =
                ids.iter().map(|&id| self.objects[id].layout.zero_from).min().unwrap_or(0);
            // Any fresh value will do as a name.
            let name = self.function.new_virtual(header, size);
            ids.iter().for_each(|&absorbed| merger.state.set(absorbed, Status::Absorbed(guess)));
            self.track(name, guess, merger.block, Layout { header, size, zero_from })
        });
        merger.absorbed.push(Absorption { ids, name: id.map(|id| self.objects[id].name) });
        let (mut fields, mut demands) = (Vec::new(), Vec::new());
        for shape in shapes {
            let inputs = merger.inputs.iter_mut().zip(&all_fields);
            let values: Values =
                inputs.map(|(input, fields)| self.read_on_edge(input, fields, shape)).collect();
            if let Some((value, demand)) =
                self.merge_slot(merger, key((guess, shape.offset)), &values)
            {
                fields.push(Field { offset: shape.offset, value, class: shape.class });
                demands.push((shape, demand));
            }
        }
        Some(id.map(|id| {
            self.answered = true;
            merger.state.set(id, Status::Virtual(Rc::new(fields)));
            merger.merged.push((id, guess));
            let demand = Demand::Object {
                guess,
                alias: Alias { object: id, tag: first.tag },
                fields: demands.into(),
            };
            (self.boxed_alias(self.objects[id].name, first.tag), demand)
        }))
    }

    fn same_type(&self, left: ObjectId, right: ObjectId) -> bool {
        let (left, right) = (self.objects[left].layout, self.objects[right].layout);
        (left.header, left.size) == (right.header, right.size)
    }

    /// A name for a box of the object called `name`.
    fn boxed_alias(&mut self, name: Value, tag: Option<u8>) -> Value {
        let Some(tag) = tag else { return name };
        let nowhere = self.function.new_block();
        let boxed = self.function.at(nowhere).box_value(tag, Some(name));
        self.aliases[boxed] = self.aliases[name].map(|alias| Alias { tag: Some(tag), ..alias });
        boxed
    }

    /// Gives the back edges that leave `block` their arguments, and checks their headers' guesses.
    pub(super) fn close_loops(&mut self, block: Block) {
        let retreats = |&edge: &EdgeId| self.headers.contains_key(&self.function[edge].target);
        let edges: SmallVec<[EdgeId; 2]> = self.function.edges(block).filter(retreats).collect();
        for edge in edges {
            let target = self.function[edge].target;
            let header = self.headers.remove(&target).expect("the filter found it");
            self.close_loop(target, &header, self.input(Predecessor { block, edge }));
            self.headers.insert(target, header);
        }
    }

    fn close_loop(&mut self, block: Block, header: &Header, input: Input) {
        let given = input.arguments.clone();
        let arguments = Values::from_slice(self.function.parameters(block));
        let mut back = BackEdge { input: Input { arguments, ..input }, supplied: Vec::new() };
        header
            .parameters
            .iter()
            .zip(given)
            .for_each(|(demand, value)| self.supply(&mut back, demand, value));
        for Outer { id, fields: before, demands } in &header.outer {
            let guess = key((block, self.objects[*id].key));
            back.supplied.push((*id, guess));
            if let Some(fields) = back.input.state.fields(*id).cloned() {
                self.supply_fields(&mut back, guess, &fields, before, demands);
            }
        }
        // Supplying one slot may have made another's object escape, and no object can be in two places.
        for (position, &(id, guess)) in back.supplied.iter().enumerate() {
            if back.input.state.fields(id).is_none()
                || back.supplied[position + 1..].iter().any(|other| other.0 == id)
            {
                self.refute(guess);
            }
        }
        // If each iteration's object escapes anyway, absorbing it only delays the allocation.
        for &(id, guess) in &header.merged {
            if matches!(back.input.state.get(id), Some(Status::Real(_))) {
                self.refute(guess);
            }
        }
        self.function.redirect_edge(back.input.from.edge, block, &back.input.arguments);
    }

    fn supply(&mut self, back: &mut BackEdge, demand: &Demand, value: Value) {
        match *demand {
            Demand::Nothing => {}
            Demand::Argument(position) => {
                back.input.arguments[position] = self.real_on_edge(&mut back.input, value)
            }
            Demand::Object { guess, alias: wanted, ref fields } => {
                let fits = |alias: &Alias| {
                    alias.tag == wanted.tag && self.same_type(alias.object, wanted.object)
                };
                let id = self.aliases[value].filter(fits).map(|alias| alias.object);
                let Some((id, held)) =
                    id.and_then(|id| Some((id, back.input.state.fields(id)?.clone())))
                else {
                    return self.refute(guess);
                };
                back.supplied.push((id, guess));
                self.supply_fields(back, guess, &held, &[], fields);
            }
        }
    }

    /// Supplies the demanded fields, and checks that the others are as they were `before`.
    fn supply_fields(
        &mut self,
        back: &mut BackEdge,
        guess: Key,
        held: &[Field],
        before: &[Field],
        demands: &[(Shape, Demand)],
    ) {
        for field in held {
            let shape = self.shape(field);
            let demanded = demands
                .iter()
                .any(|(other, _)| (other.offset, other.ty) == (shape.offset, shape.ty));
            if !demanded
                && !before
                    .iter()
                    .any(|other| (other.offset, other.value) == (field.offset, field.value))
            {
                self.lessons.changing.entry(guess).or_default().push(shape);
                self.failed = true;
            }
        }
        for (shape, demand) in demands {
            let value = self.read_on_edge(&mut back.input, held, *shape);
            self.supply(back, demand, value);
        }
    }
}

struct BackEdge {
    input: Input,
    /// The objects that go round the loop as virtual ones, and the guesses that depend on that.
    supplied: Vec<(ObjectId, Key)>,
}
