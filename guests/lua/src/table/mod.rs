//! Tables. Each has up to three parts:
//!
//! - *named fields*, whose string keys and places its [`Shape`] gives, inline and then in an overflow list;
//! - an *array* for the keys from 1 up, unboxed while it holds only integers or only floats;
//! - a *hash* for all other keys, and for the string keys too once the table is a dictionary.
//!
//! A traversal goes through the array, then the hash in order of insertion, then the named fields. Nothing but a new
//! key changes that order.

mod array;
mod governed;
mod hash;
mod inheritance;
mod property;
mod shape;
mod trace;

use std::cell::Cell;

use gradal_framework::{AnyGc, Data, Field, Gc, Tail, capture, is_constant};

pub use array::kind;
pub use governed::Governed;
pub use property::Property;
pub use shape::{Inheritance, Keys, MAXIMUM_INLINE_FIELDS, Shape, ShapeRef};

use crate::string::{self, Str};
use crate::value::List;
use crate::{Value, Vm, number};
use hash::HashRef;
use trace::Untraced;

pub type TableRef<'m> = Gc<'m, Tail<Table<'m>, Untraced<Field<Value<'m>>>>>;

/// It exists only as the head of a [`TableRef`], with its inline fields right behind it.
#[derive(Data)]
#[repr(C)]
pub struct Table<'m> {
    shape: Field<ShapeRef<'m>>,
    metatable: Field<Option<TableRef<'m>>>,
    overflow: Field<Option<List<'m>>>,
    /// Its type depends on `kind`.
    array: Field<Option<AnyGc<'m>>>,
    hash: Field<Option<HashRef<'m>>>,
    /// Every item of the array from here on is nil.
    length: Cell<u32>,
    flags: Cell<u16>,
    kind: Cell<u8>,
    /// How often it has been the `__index` of a metatable that was being set.
    heirs: Cell<u8>,
}

/// What a table says about itself as a metatable. Each `MAY_` flag is set when its key is first stored, and stays.
pub mod flag {
    pub const IS_METATABLE: u16 = 1 << 0;
    pub const MAY_NEWINDEX: u16 = 1 << 1;
    pub const MAY_GC: u16 = 1 << 2;
    pub const MAY_MODE: u16 = 1 << 3;
    pub const MAY_EQ: u16 = 1 << 4;
    pub const MAY_LEN: u16 = 1 << 5;
    pub const MAY_PAIRS: u16 = 1 << 6;
    pub const MAY_METATABLE: u16 = 1 << 7;
    pub const WEAK_KEYS: u16 = 1 << 8;
    pub const WEAK_VALUES: u16 = 1 << 9;
    /// These two are about a watched table itself: it has cells, and it makes no more for keys that it lacks.
    pub const HAS_CELLS: u16 = 1 << 10;
    pub const HAS_ENOUGH_ABSENT_CELLS: u16 = 1 << 11;
    /// It has been the metatable of a table with cells.
    pub const GOVERNS_CELLS: u16 = 1 << 12;

    /// The flag that storing this key sets.
    pub fn of_key(key: &[u8]) -> u16 {
        match key {
            b"__newindex" => MAY_NEWINDEX,
            b"__gc" => MAY_GC,
            b"__mode" => MAY_MODE,
            b"__eq" => MAY_EQ,
            b"__len" => MAY_LEN,
            b"__pairs" => MAY_PAIRS,
            b"__metatable" => MAY_METATABLE,
            _ => 0,
        }
    }
}

/// Why a value cannot be a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadKey {
    Nil,
    NotANumber,
}

/// Counting in a type of their own tells the compiler that no write to an array changes a named field.
///
/// # Safety
/// The field exists for `'f`.
#[capture]
#[inline(always)]
unsafe fn named_field<'f, 'm>(
    first: *const Field<Value<'m>>,
    index: usize,
) -> &'f Field<Value<'m>> {
    // SAFETY: the wrapper is transparent.
    unsafe {
        &*((first as *const Untraced<Field<Value<'m>>>).add(index) as *const Field<Value<'m>>)
    }
}

/// Cursors below this are positions in the array.
const PAST_ARRAY: u64 = 1 << 32;

#[capture]
impl<'m> Table<'m> {
    /// An empty table of a root shape.
    #[inline(always)]
    pub fn with_shape(vm: &'m Vm, shape: ShapeRef<'m>) -> TableRef<'m> {
        let table = Table {
            shape: Field::new(shape),
            metatable: Field::new(None),
            overflow: Field::new(None),
            array: Field::new(None),
            hash: Field::new(None),
            length: Cell::new(0),
            flags: Cell::new(0),
            kind: Cell::new(kind::EMPTY),
            heirs: Cell::new(0),
        };
        vm.heap().allocate_tail(table, shape.inline as usize)
    }

    /// An empty table with room inline for about `fields` named fields.
    #[inline(always)]
    pub fn with_fields(vm: &'m Vm, fields: usize) -> TableRef<'m> {
        Table::with_shape(vm, vm.realm().root_shapes.items()[fields.min(MAXIMUM_INLINE_FIELDS)])
    }

    #[inline(always)]
    pub fn create(vm: &'m Vm) -> TableRef<'m> {
        Table::with_fields(vm, 0)
    }

    #[inline(always)]
    pub fn shape(&self) -> ShapeRef<'m> {
        // A watched table keeps its shape for life.
        if is_constant(self) && self.shape.get_constant().keys == Keys::Watched {
            return self.shape.get_constant();
        }
        self.shape.get()
    }

    /// # Safety
    /// The table has storage for each field of `shape`, with the value that it is to have.
    #[inline(always)]
    pub(crate) unsafe fn set_shape(&self, shape: ShapeRef<'m>) {
        // SAFETY: shapes are never young.
        unsafe { self.shape.set_unchecked(shape) }
    }

    #[inline(always)]
    pub fn metatable(&self) -> Option<TableRef<'m>> {
        self.metatable.get()
    }

    #[inline(always)]
    pub fn has_flag(&self, flags: u16) -> bool {
        self.flags.get() & flags != 0
    }

    #[inline(always)]
    pub(crate) fn add_flag(&self, flags: u16) {
        self.flags.set(self.flags.get() | flags);
    }

    /// Whether the metatable surely has none of the metamethods that `flags` stand for.
    #[inline(always)]
    pub fn lacks_metamethod(&self, flags: u16) -> bool {
        match self.metatable.get() {
            None => true,
            Some(metatable) => !metatable.has_flag(flags),
        }
    }

    /// # Safety
    /// The shape has room inline for `index`.
    #[inline(always)]
    pub(crate) unsafe fn inline_field(&self, index: usize) -> &Field<Value<'m>> {
        // SAFETY: the fields follow the head.
        unsafe { named_field((self as *const Table<'m>).add(1) as *const Field<Value<'m>>, index) }
    }

    /// # Safety
    /// The overflow list has room for `index`.
    #[inline(always)]
    pub(crate) unsafe fn overflow_field(&self, index: usize) -> &'m Field<Value<'m>> {
        // SAFETY: so there is a list.
        unsafe { named_field(self.overflow.get_present().items().as_ptr(), index) }
    }

    /// Makes room for the overflow field `index`, which follows the last one in use.
    #[inline(always)]
    pub(crate) fn extend_overflow(&self, vm: &'m Vm, index: usize) {
        // The list's sizes are fixed, so the index tells whether it is full.
        if index == 0 {
            self.overflow.set(vm.heap(), Some(vm.heap().allocate_array(4)));
        } else if index >= 4 && index & (index - 1) == 0 {
            self.double_overflow(vm);
        }
    }

    #[boundary]
    #[inline(never)]
    fn double_overflow(&self, vm: &'m Vm) {
        let old = self.overflow.get().map_or(&[][..], |list| list.items());
        let new: List<'m> = vm.heap().allocate_array(old.len() * 2);
        Field::copy(vm.heap(), &new.items()[..old.len()], old);
        self.overflow.set(vm.heap(), Some(new));
    }

    /// A raw read.
    #[boundary(read_only)]
    #[inline]
    pub fn get(&self, key: Value<'m>) -> Value<'m> {
        match key {
            Value::String(key) => self.get_string(key),
            Value::Integer(key) => self.get_integer(key),
            _ => self.get_other(key),
        }
    }

    #[boundary(read_only)]
    #[inline]
    pub fn get_integer(&self, key: i64) -> Value<'m> {
        if self.array_covers(key) {
            return self.item(key as usize - 1);
        }
        self.hash
            .get()
            .and_then(|hash| hash.find_integer(key))
            .map_or(Value::Nil, |entry| entry.value.get())
    }

    #[boundary(read_only)]
    #[inline]
    pub fn get_string(&self, key: Str<'m>) -> Value<'m> {
        match self.string_place(key).map(Field::get) {
            Some(Value::Property(property)) => property.value(),
            value => value.unwrap_or_default(),
        }
    }

    /// The first entry at or after `cursor`, as the cursor past it, its key and its value. A traversal starts at zero.
    #[boundary(read_only)]
    pub fn entry_from(&self, cursor: u64) -> Option<(u64, Value<'m>, Value<'m>)> {
        for index in cursor..u64::from(self.length.get()) {
            let value = self.item(index as usize);
            if !value.is_nil() {
                return Some((index + 1, Value::Integer(index as i64 + 1), value));
            }
        }
        let (entries, shape) =
            (self.hash.get().map_or(&[][..], |hash| hash.as_entries()), self.shape.get());
        let first = self.hash.get().map_or(0, |hash| hash.first_filled());
        (first.max(cursor.saturating_sub(PAST_ARRAY) as usize)..entries.len() + shape.len())
            .find_map(|index| {
                let (key, value) = match entries.get(index) {
                    Some(entry) => (entry.key.get(), entry.read()),
                    None => (
                        Value::String(shape.items()[index - entries.len()]),
                        self.field(index - entries.len()).get(),
                    ),
                };
                (!value.is_nil()).then_some((PAST_ARRAY + index as u64 + 1, key, value))
            })
    }
}

impl<'m> Table<'m> {
    /// The object that this is the head of.
    fn as_reference(&self) -> TableRef<'m> {
        const HEAD_OFFSET: usize =
            Tail::<Table<'static>, Untraced<Field<Value<'static>>>>::HEAD_OFFSET;
        // SAFETY: a table exists only as such a head, and is borrowed, so nothing is collected.
        unsafe { Gc::from_address(std::ptr::from_ref(self).expose_provenance() - HEAD_OFFSET) }
    }

    /// An empty table with room for `items` values from the key 1 on, and for `others` further entries.
    pub fn with_capacity(vm: &'m Vm, items: usize, others: usize) -> TableRef<'m> {
        let table = Table::create(vm);
        if items > 0 {
            table.reserve_items(vm, items, kind::VALUES);
        }
        if others > 0 {
            table.hash.set(vm.heap(), Some(hash::Hash::allocate(vm, others)));
        }
        table
    }

    fn field(&self, index: usize) -> &Field<Value<'m>> {
        let shape = self.shape.get();
        assert!(index < shape.len());
        // SAFETY: the table has storage for each field of its shape.
        unsafe {
            match index.checked_sub(shape.inline as usize) {
                None => self.inline_field(index),
                Some(index) => self.overflow_field(index),
            }
        }
    }

    #[inline]
    fn string_place(&self, key: Str<'m>) -> Option<&Field<Value<'m>>> {
        let shape = self.shape.get();
        match shape.keys {
            Keys::Named => Some(self.field(Shape::find(shape, key)?)),
            Keys::Dictionary | Keys::Watched => Some(&self.hash.get()?.find_string(key)?.value),
        }
    }

    fn get_other(&self, key: Value<'m>) -> Value<'m> {
        match normalize(key) {
            Ok(Value::Integer(key)) => self.get_integer(key),
            Ok(key) => self
                .hash
                .get()
                .and_then(|hash| hash.find(key))
                .map_or(Value::Nil, |entry| entry.value.get()),
            Err(_) => Value::Nil,
        }
    }

    /// A raw write.
    #[inline]
    pub fn set(&self, vm: &'m Vm, key: Value<'m>, value: Value<'m>) -> Result<(), BadKey> {
        match normalize(key)? {
            Value::String(key) => self.set_string(vm, key, value, false),
            Value::Integer(key) => self.set_integer(vm, key, value),
            key => self.set_in_hash(vm, key, value),
        }
        Ok(())
    }

    /// A raw write of a field that the program names, and that may therefore extend the shape.
    pub fn set_field(&self, vm: &'m Vm, key: Str<'m>, value: Value<'m>) {
        self.set_string(vm, key, value, true);
    }

    fn set_string(&self, vm: &'m Vm, key: Str<'m>, value: Value<'m>, is_named: bool) {
        if key.items().starts_with(b"__") {
            self.before_metamethod_change(vm, key, value);
        }
        if let Some(place) = self.string_place(key) {
            return match place.get() {
                Value::Property(property) => Property::write(property, vm, place, value),
                old => {
                    self.hash
                        .get()
                        .filter(|_| old.is_nil())
                        .inspect(|hash| hash.note_refill(place));
                    place.set(vm.heap(), value)
                }
            };
        }
        let shape = self.shape.get();
        if shape.keys == Keys::Named {
            // A named field takes its place even for nil, so that objects built alike end up alike.
            if let Some(next) =
                Shape::with_key(shape, vm, key, is_named).filter(|_| is_named || !value.is_nil())
            {
                if let Some(index) = shape.len().checked_sub(shape.inline as usize) {
                    self.extend_overflow(vm, index);
                }
                // SAFETY: there is room for the new field, which is set at once.
                unsafe { self.set_shape(next) };
                return self.field(shape.len()).set(vm.heap(), value);
            }
            if value.is_nil() {
                return;
            }
            self.become_dictionary(vm, vm.realm().dictionary_shape);
        }
        if !value.is_nil() {
            self.insert(vm, Value::String(key), value);
        }
    }

    /// Moves the named fields to the end of the hash, nil ones too, so that a traversal can go on.
    fn become_dictionary(&self, vm: &'m Vm, dictionary: ShapeRef<'m>) {
        let keys = self.shape.get().items();
        if !keys.is_empty() {
            let hash = self.hash_with_room(vm, keys.len());
            for (index, &key) in keys.iter().enumerate() {
                hash.append(vm, Value::String(key), string::hash(key), self.field(index).get());
                self.field(index).set(vm.heap(), Value::Nil);
            }
        }
        self.overflow.set(vm.heap(), None);
        // SAFETY: a dictionary's shape has no fields.
        unsafe { self.set_shape(dictionary) };
    }

    /// The cursor just past `key`, unless the table has never had that key.
    pub fn cursor_after(&self, key: Value<'m>) -> Option<u64> {
        let (hash, shape) = (self.hash.get(), self.shape.get());
        let index = match normalize(key) {
            Err(BadKey::Nil) => return Some(0),
            Err(BadKey::NotANumber) => return None,
            Ok(Value::Integer(key)) if (key as u64).wrapping_sub(1) < self.capacity() as u64 => {
                return Some(key as u64);
            }
            Ok(Value::String(key)) if shape.keys == Keys::Named => {
                hash.map_or(0, |hash| hash.as_entries().len()) + Shape::find(shape, key)?
            }
            Ok(key) => hash?.position(key)?,
        };
        Some(PAST_ARRAY + index as u64 + 1)
    }
}

/// A float with an integer's value is that integer.
#[inline(always)]
fn normalize(key: Value<'_>) -> Result<Value<'_>, BadKey> {
    match key {
        Value::Nil => Err(BadKey::Nil),
        Value::Float(float) if float.is_nan() => Err(BadKey::NotANumber),
        Value::Float(float) => Ok(number::to_exact_integer(float).map_or(key, Value::Integer)),
        _ => Ok(key),
    }
}
