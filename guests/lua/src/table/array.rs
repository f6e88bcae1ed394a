//! The array part. It holds every key from 1 to its capacity; the hash holds none of those.

use std::cell::Cell;

use gradal_framework::{AnyGc, Array, Field, Gc, capture};

use super::Table;
use crate::value::List;
use crate::{Value, Vm};

/// What the array's storage holds. The unboxed kinds have no holes below the length.
pub mod kind {
    /// There is no storage.
    pub const EMPTY: u8 = 0;
    pub const INTEGERS: u8 = 1;
    pub const FLOATS: u8 = 2;
    pub const VALUES: u8 = 4;
}

type Integers<'m> = Gc<'m, Array<Cell<i64>>>;
type Floats<'m> = Gc<'m, Array<Cell<f64>>>;

const FIRST_CAPACITY: usize = 4;
/// An array of up to this many items is kept however many of them are cleared.
const SMALL_CAPACITY: usize = 32;
/// Larger keys go to the hash.
const MAXIMUM_CAPACITY: usize = 1 << 31;

#[capture]
impl<'m> Table<'m> {
    #[inline(always)]
    pub fn array_kind(&self) -> u8 {
        self.kind.get()
    }

    #[inline(always)]
    pub fn array_length(&self) -> usize {
        self.length.get() as usize
    }

    #[inline(always)]
    pub fn array_covers(&self, key: i64) -> bool {
        (key as usize).wrapping_sub(1) < self.array_length()
    }

    #[inline(always)]
    pub fn has_hash(&self) -> bool {
        self.hash.get().is_some()
    }

    /// # Safety
    /// The kind is not [`kind::EMPTY`].
    #[inline(always)]
    unsafe fn storage(&self) -> AnyGc<'m> {
        // SAFETY: every other kind has storage.
        unsafe { self.array.get_present() }
    }

    /// Reads the item at the zero-based `index`.
    ///
    /// # Safety
    /// The array is of this kind, and `index` is below its length.
    #[inline(always)]
    pub(crate) unsafe fn item_of_kind(&self, of_kind: u8, index: usize) -> Value<'m> {
        // SAFETY: the kind gives the storage's type, and the length is within it.
        unsafe {
            if of_kind == kind::VALUES {
                let values: List<'m> = self.storage().downcast_unchecked();
                (*values.items().as_ptr().add(index)).get()
            } else if of_kind == kind::INTEGERS {
                let integers: Integers<'m> = self.storage().downcast_unchecked();
                Value::Integer((*integers.items().as_ptr().add(index)).get())
            } else {
                let floats: Floats<'m> = self.storage().downcast_unchecked();
                Value::Float((*floats.items().as_ptr().add(index)).get())
            }
        }
    }

    /// Writes the item at the zero-based `index`, if the kind can hold `value`, and says whether it can.
    ///
    /// # Safety
    /// The array is of this kind, and `index` is below its capacity. The caller sees to the length.
    #[inline(always)]
    pub(crate) unsafe fn set_item_of_kind(
        &self,
        vm: &'m Vm,
        of_kind: u8,
        index: usize,
        value: Value<'m>,
    ) -> bool {
        // SAFETY: the kind gives the storage's type, and the capacity is its size.
        unsafe {
            if of_kind == kind::VALUES {
                let values: List<'m> = self.storage().downcast_unchecked();
                (*values.items().as_ptr().add(index)).set(vm.heap(), value);
            } else if of_kind == kind::INTEGERS {
                let (Value::Integer(integer), storage) = (value, self.storage()) else {
                    return false;
                };
                let integers: Integers<'m> = storage.downcast_unchecked();
                (*integers.items().as_ptr().add(index)).set(integer);
            } else {
                let (Value::Float(float), storage) = (value, self.storage()) else { return false };
                let floats: Floats<'m> = storage.downcast_unchecked();
                (*floats.items().as_ptr().add(index)).set(float);
            }
        }
        true
    }

    /// # Safety
    /// The kind is not [`kind::EMPTY`].
    #[inline(always)]
    pub(crate) unsafe fn capacity_unchecked(&self) -> usize {
        // SAFETY: the length of storage is in the same place for every kind.
        let storage: Integers<'m> = unsafe { self.storage().downcast_unchecked() };
        storage.len()
    }

    /// # Safety
    /// `length` is within the capacity, and the items below it are set. In boxed storage those past it are nil.
    #[inline(always)]
    pub(crate) unsafe fn set_array_length(&self, length: usize) {
        self.length.set(length as u32);
    }

    /// Gives the array new storage, and drops its items.
    ///
    /// # Safety
    /// The hash has no key from 1 to `capacity`.
    #[inline(always)]
    pub(crate) unsafe fn start_array(&self, vm: &'m Vm, of_kind: u8, capacity: usize) {
        let storage = if of_kind == kind::VALUES {
            let values: List<'m> = vm.heap().allocate_array(capacity);
            values.erase()
        } else if of_kind == kind::INTEGERS {
            let integers: Integers<'m> = vm.heap().allocate_array(capacity);
            integers.erase()
        } else {
            let floats: Floats<'m> = vm.heap().allocate_array(capacity);
            floats.erase()
        };
        self.array.set(vm.heap(), Some(storage));
        self.kind.set(of_kind);
        self.length.set(0);
    }

    /// A border, as `#` gives it without a metamethod.
    #[boundary(read_only)]
    #[inline]
    pub fn border(&self) -> i64 {
        let length = self.array_length();
        if length > 0 && self.item(length - 1).is_nil() {
            return self.border_between(0, length as i64);
        }
        if !self.has_hash() || length < self.capacity() {
            return length as i64;
        }
        let mut present = length as i64;
        loop {
            let probe = present.saturating_mul(2).max(present.saturating_add(1));
            if present == i64::MAX
                || present == length as i64 && self.get_integer(present + 1).is_nil()
            {
                return present;
            }
            if self.get_integer(probe).is_nil() {
                return self.border_between(present, probe);
            }
            present = probe;
        }
    }
}

fn kind_for(value: Value<'_>) -> u8 {
    match value {
        Value::Integer(_) => kind::INTEGERS,
        Value::Float(_) => kind::FLOATS,
        _ => kind::VALUES,
    }
}

impl<'m> Table<'m> {
    pub fn capacity(&self) -> usize {
        // SAFETY: tested here.
        if self.kind.get() == kind::EMPTY { 0 } else { unsafe { self.capacity_unchecked() } }
    }

    /// # Panics
    /// If the zero-based `index` is not below the length.
    #[inline(always)]
    pub fn item(&self, index: usize) -> Value<'m> {
        assert!(index < self.array_length());
        // SAFETY: just checked; an array with a length is not of the empty kind.
        unsafe { self.item_of_kind(self.kind.get(), index) }
    }

    /// The items below the length, if they are boxed.
    pub fn boxed_items(&self) -> Option<&'m [Field<Value<'m>>]> {
        // SAFETY: the kind gives the storage's type.
        let values = || unsafe { self.storage().downcast_unchecked::<Array<Field<Value<'m>>>>() };
        (self.kind.get() == kind::VALUES).then(|| &values().items()[..self.array_length()])
    }

    /// The items, if they are unboxed integers.
    pub fn integer_items(&self) -> Option<&'m [Cell<i64>]> {
        // SAFETY: the kind gives the storage's type.
        let integers = || unsafe { self.storage().downcast_unchecked::<Array<Cell<i64>>>() };
        (self.kind.get() == kind::INTEGERS).then(|| &integers().items()[..self.array_length()])
    }

    /// The items, if they are unboxed floats.
    pub fn float_items(&self) -> Option<&'m [Cell<f64>]> {
        // SAFETY: the kind gives the storage's type.
        let floats = || unsafe { self.storage().downcast_unchecked::<Array<Cell<f64>>>() };
        (self.kind.get() == kind::FLOATS).then(|| &floats().items()[..self.array_length()])
    }

    /// `present` is zero or a key with a value, and `absent` a later key without one.
    fn border_between(&self, mut present: i64, mut absent: i64) -> i64 {
        while absent - present > 1 {
            let middle = present + (absent - present) / 2;
            *if self.get_integer(middle).is_nil() { &mut absent } else { &mut present } = middle;
        }
        present
    }

    /// A raw write.
    #[inline]
    pub fn set_integer(&self, vm: &'m Vm, key: i64, value: Value<'m>) {
        let (index, length) = ((key as usize).wrapping_sub(1), self.array_length());
        if index <= length
            && index < self.capacity()
            && !value.is_nil()
            // SAFETY: the index is within the capacity, and leaves no gap.
            && unsafe { self.set_item_of_kind(vm, self.kind.get(), index, value) }
        {
            return self.length.set(length.max(index + 1) as u32);
        }
        self.set_integer_slowly(vm, key, value);
    }

    fn set_integer_slowly(&self, vm: &'m Vm, key: i64, value: Value<'m>) {
        let (index, length, capacity) =
            ((key as usize).wrapping_sub(1), self.array_length(), self.capacity());
        if index >= capacity {
            let is_new = || {
                self.hash.get().is_none_or(|hash| {
                    hash.find_integer(key).is_none_or(|entry| entry.read().is_nil())
                })
            };
            let wanted = (capacity * 2).max(FIRST_CAPACITY);
            // Only an append grows the array, so that `#` of a sparse table is what programs expect of it.
            if value.is_nil() || index != capacity || wanted > MAXIMUM_CAPACITY || !is_new() {
                return self.set_in_hash(vm, Value::Integer(key), value);
            }
            if capacity > SMALL_CAPACITY && self.count_items() < capacity / 4 {
                // A queue leaves nothing but holes behind it.
                self.dissolve_array(vm);
                return self.set_in_hash(vm, Value::Integer(key), value);
            }
            self.reserve_items(
                vm,
                wanted,
                if index == length { kind_for(value) } else { kind::VALUES },
            );
            return self.set_integer(vm, key, value);
        }
        if value.is_nil() && index + 1 >= length {
            if index + 1 == length {
                self.boxed_items().inspect(|items| items[index].set(vm.heap(), Value::Nil));
                self.length.set(index as u32);
            }
            return;
        }
        self.reserve_items(
            vm,
            capacity,
            if length == 0 && index == 0 { kind_for(value) } else { kind::VALUES },
        );
        // SAFETY: the storage now suits the value, and if this leaves a gap it is boxed.
        unsafe { self.set_item_of_kind(vm, self.kind.get(), index, value) };
        self.length.set(length.max(index + 1) as u32);
    }

    pub(super) fn count_items(&self) -> usize {
        self.boxed_items().map_or(self.array_length(), |items| {
            items.iter().filter(|item| !item.get().is_nil()).count()
        })
    }

    /// Makes the array hold at least `capacity` items, and be able to take one of the kind `wanted`.
    pub fn reserve_items(&self, vm: &'m Vm, capacity: usize, wanted: u8) {
        let (old_kind, old_capacity, length) =
            (self.kind.get(), self.capacity(), self.array_length());
        let new_kind =
            if old_kind == wanted || old_kind == kind::EMPTY { wanted } else { kind::VALUES };
        let capacity = capacity.min(MAXIMUM_CAPACITY).max(old_capacity);
        if (new_kind, capacity) == (old_kind, old_capacity) {
            return;
        }
        let (boxed, integers, floats) =
            (self.boxed_items(), self.integer_items(), self.float_items());
        // SAFETY: the hash gives up its share below. The new kind holds every old item, and there is room for them.
        unsafe {
            self.start_array(vm, new_kind, capacity);
            self.set_array_length(length);
            if let (Some(old), Some(new)) = (boxed, self.boxed_items()) {
                Field::copy(vm.heap(), new, old);
            }
            let unboxed = integers.into_iter().flatten().map(|item| Value::Integer(item.get()));
            let unboxed =
                unboxed.chain(floats.into_iter().flatten().map(|item| Value::Float(item.get())));
            unboxed
                .enumerate()
                .for_each(|(index, item)| _ = self.set_item_of_kind(vm, new_kind, index, item));
        }
        if let Some(hash) =
            self.hash.get().filter(|hash| capacity > old_capacity && hash.has_positive_keys())
        {
            for entry in hash.as_entries() {
                if let (Value::Integer(key), value) = (entry.key.get(), entry.value.get())
                    && (1..=capacity as i64).contains(&key)
                {
                    entry.forget();
                    self.set_integer(vm, key, value);
                }
            }
        }
    }

    fn dissolve_array(&self, vm: &'m Vm) {
        let (items, hash) =
            (self.boxed_items().unwrap_or_default(), self.hash_with_room(vm, self.count_items()));
        for (key, item) in (1..).zip(items).filter(|(_, item)| !item.get().is_nil()) {
            hash.append(vm, Value::Integer(key), super::hash::hash_of_integer(key), item.get());
        }
        self.array.set(vm.heap(), None);
        self.kind.set(kind::EMPTY);
        self.length.set(0);
    }

    /// Moves integer keys from the hash to the array, as far as that would leave the array more than half full.
    pub(super) fn adopt_dense_keys(&self, vm: &'m Vm, keys: impl Iterator<Item = i64>) {
        let mut by_magnitude = [0usize; MAXIMUM_CAPACITY.ilog2() as usize + 1];
        for key in keys.filter(|key| (1..=MAXIMUM_CAPACITY as i64).contains(key)) {
            by_magnitude[(key as usize).next_power_of_two().ilog2() as usize] += 1;
        }
        // Counting the array's own items takes time, so first see whether it could help at best.
        let best = |own: usize| {
            let totals = by_magnitude
                .iter()
                .scan(own, |total, count| Some((*count, *total += count, *total)));
            let dense = totals
                .enumerate()
                .filter(|&(magnitude, (count, (), total))| count > 0 && total * 2 > 1 << magnitude);
            dense.last().map(|(magnitude, _)| 1 << magnitude)
        };
        if let Some(capacity) = best(self.array_length()).and_then(|_| best(self.count_items())) {
            self.reserve_items(vm, capacity, kind::VALUES);
        }
    }
}
