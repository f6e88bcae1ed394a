//! Tracked objects, their fields, and their materialization.

use std::rc::Rc;

use gradal_ir::{Access, Address, AliasClass, Block, Inst, Type, Value};

use super::Analysis;
use crate::rewrite::is_zero;

pub(super) type ObjectId = usize;
/// Names an object or a guess in the same way on every walk.
pub(super) type Key = u64;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub header: u64,
    pub size: u32,
    pub zero_from: u32,
}

pub(super) struct Object {
    /// The value that stands for the object in fields and operands. It is defined nowhere in the output.
    pub name: Value,
    pub key: Key,
    pub layout: Layout,
    /// The block that allocates or merges it.
    pub home: Block,
    /// The greatest rank of a block that uses one of its names so far.
    pub last_use: usize,
    /// The allocation that stands in for it under `ChargeRemovedAllocations`.
    pub charge: Option<Inst>,
    /// Whether it is materialized in the loop that allocated it.
    pub paid: bool,
}

/// Says that a value is a tracked object, or a box of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Alias {
    pub object: ObjectId,
    pub tag: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Field {
    pub offset: u32,
    pub value: Value,
    pub class: AliasClass,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Status {
    /// The fields that were written, by offset. They do not overlap, and the other bytes are zero.
    Virtual(Rc<Vec<Field>>),
    Real(Value),
    /// It lives on as part of a merged object, on the guess that its own name is not used again.
    Absorbed(Key),
}

/// The tracked objects at some point, by id.
#[derive(Clone, Default)]
pub(super) struct Objects(Rc<Vec<(ObjectId, Status)>>);

impl Objects {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(ObjectId, Status)> {
        self.0.iter()
    }

    pub fn is_shared_with(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0.is_empty() && other.0.is_empty()
    }

    pub fn get(&self, id: ObjectId) -> Option<&Status> {
        self.0.binary_search_by_key(&id, |entry| entry.0).ok().map(|position| &self.0[position].1)
    }

    pub fn fields(&self, id: ObjectId) -> Option<&Rc<Vec<Field>>> {
        match self.get(id)? {
            Status::Virtual(fields) => Some(fields),
            _ => None,
        }
    }

    /// The fields of a virtual object, no longer shared with any other state.
    fn fields_mut(&mut self, id: ObjectId) -> &mut Vec<Field> {
        let entries = Rc::make_mut(&mut self.0);
        match entries
            .binary_search_by_key(&id, |entry| entry.0)
            .map(|position| &mut entries[position].1)
        {
            Ok(Status::Virtual(fields)) => Rc::make_mut(fields),
            _ => unreachable!("the object is virtual"),
        }
    }

    pub fn retain(&mut self, keep: impl Fn(ObjectId) -> bool) {
        Rc::make_mut(&mut self.0).retain(|entry| keep(entry.0));
    }

    pub fn set(&mut self, id: ObjectId, status: Status) {
        let entries = Rc::make_mut(&mut self.0);
        match entries.binary_search_by_key(&id, |entry| entry.0) {
            Ok(position) => entries[position].1 = status,
            Err(position) => entries.insert(position, (id, status)),
        }
    }
}

impl Analysis<'_> {
    pub(super) fn track(&mut self, name: Value, key: Key, home: Block, layout: Layout) -> ObjectId {
        let id = self.objects.len();
        self.aliases[name] = Some(Alias { object: id, tag: None });
        self.objects.push(Object {
            name,
            key,
            layout,
            home,
            last_use: self.last_uses[name],
            charge: None,
            paid: false,
        });
        id
    }

    pub(super) fn is_virtual(&self, value: Value) -> bool {
        self.aliases[value].is_some_and(|alias| self.state.fields(alias.object).is_some())
    }

    /// The tracked object that `value` names, for a use that depends on its identity.
    pub(super) fn used_object(&mut self, value: Value) -> Option<ObjectId> {
        let id = self.aliases[value]?.object;
        if let Some(&Status::Absorbed(guess)) = self.state.get(id) {
            self.refute(guess);
        }
        Some(id)
    }

    /// Finds the field of this type at `offset`, or where it would go. `None` if another field overlaps it.
    pub(super) fn locate(
        &self,
        fields: &[Field],
        offset: u32,
        ty: Type,
    ) -> Option<Result<usize, usize>> {
        let position = fields.partition_point(|field| {
            field.offset + self.function.type_of(field.value).bytes() <= offset
        });
        match fields.get(position) {
            Some(field) if field.offset == offset && self.function.type_of(field.value) == ty => {
                Some(Ok(position))
            }
            Some(field) if field.offset < offset + ty.bytes() => None,
            _ => Some(Err(position)),
        }
    }

    pub(super) fn zero(&mut self, ty: Type) -> Value {
        match ty {
            Type::Tagged => self.function.at(self.block).box_value(0, None),
            _ => self.function.constant(ty, 0),
        }
    }

    pub(super) fn read(&mut self, id: ObjectId, offset: u32, ty: Type) -> Option<Value> {
        let fields = self.state.fields(id)?;
        Some(match self.locate(fields, offset, ty)? {
            Ok(position) => fields[position].value,
            Err(_) => self.zero(ty),
        })
    }

    /// Returns false if the store covers only part of a field, or several.
    pub(super) fn write(&mut self, id: ObjectId, field: Field) -> bool {
        let ty = self.function.type_of(field.value);
        let Some(place) =
            self.state.fields(id).and_then(|fields| self.locate(fields, field.offset, ty))
        else {
            return false;
        };
        let fields = self.state.fields_mut(id);
        match place {
            Ok(position) => fields[position] = field,
            Err(position) => fields.insert(position, field),
        }
        true
    }

    /// What an ordinary instruction can use in place of `value`. Materializes the object that it names, if need be.
    pub(super) fn real(&mut self, value: Value) -> Value {
        let Some(id) = self.used_object(value) else { return value };
        let object = match self.state.get(id) {
            Some(Status::Virtual(_)) => self.materialize(id),
            Some(&Status::Real(object)) => object,
            _ => {
                assert!(self.failed, "{value} is used where its object is not tracked");
                self.function.null()
            }
        };
        match self.aliases[value].and_then(|alias| alias.tag) {
            Some(tag) => self.function.at(self.block).box_value(tag, Some(object)),
            None => object,
        }
    }

    fn materialize(&mut self, id: ObjectId) -> Value {
        self.note_change(id);
        let fields = Rc::clone(self.state.fields(id).expect("the object is virtual"));
        let Object { layout: Layout { header, size, mut zero_from }, home, .. } = self.objects[id];
        // Whole words that are about to be stored need no zeroing.
        for field in fields.iter() {
            let bytes = self.function.type_of(field.value).bytes();
            if field.offset == zero_from.max(8) && bytes >= 8 {
                zero_from = field.offset + bytes;
            }
        }
        let size = self.function.i64(size.into());
        let object = self.function.at(self.block).allocate(header, size, zero_from);
        self.state.set(id, Status::Real(object));
        self.objects[id].paid |= self.loops.depth(self.block) >= self.loops.depth(home);
        for field in fields.iter() {
            let value = self.real(field.value);

            if !is_zero(self.function, value) || field.offset < zero_from {
                let address = Address::new(object, field.offset as i32);
                self.function.at(self.block).store(
                    address,
                    value,
                    Access::new(field.class).initializing(),
                );
            }
        }
        object
    }
}
