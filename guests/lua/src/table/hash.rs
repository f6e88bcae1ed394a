//! The hash part: entries in order of insertion, chained from buckets that lie among them.
//!
//! Clearing an entry leaves its key, so that a traversal can go on from it. Its room comes back when a new key finds
//! the hash full.

use std::cell::Cell;

use gradal_framework::{Field, Gc, Layout, Tail, Zeroable};

use super::Table;
use super::trace::Untraced;
use crate::string::{self, Str, mix};
use crate::{Value, Vm};

pub type HashRef<'m> = Gc<'m, Tail<Hash<'m>, Untraced<Entry<'m>>>>;

/// It exists only as the head of a [`HashRef`], with a power of two of entries right behind it.
#[repr(C)]
pub struct Hash<'m> {
    mask: u32,
    used: Cell<u32>,
    /// No entry before this one has a value. It spares a loop that empties a table by `next` from starting over.
    first: Cell<u32>,
    has_positive_keys: Cell<bool>,
    entries: [Entry<'m>; 0],
}

#[derive(Layout)]
pub struct Entry<'m> {
    /// Nil once the entry is out of use.
    pub key: Field<Value<'m>>,
    pub value: Field<Value<'m>>,
    hash: Cell<u32>,
    /// These two are positions plus one, or zero for none: the next entry of this one's chain, and the first of the
    /// chain for the bucket with this entry's number.
    next: Cell<u32>,
    bucket: Cell<u32>,
}

// SAFETY: zeros are an entry out of use.
unsafe impl Zeroable for Entry<'_> {}

impl<'m> Entry<'m> {
    #[inline(always)]
    pub fn read(&self) -> Value<'m> {
        match self.value.get() {
            Value::Property(property) => property.value(),
            value => value,
        }
    }

    pub fn forget(&self) {
        // SAFETY: nil refers to nothing.
        unsafe {
            self.key.set_unchecked(Value::Nil);
            self.value.set_unchecked(Value::Nil);
        }
    }
}

#[inline(always)]
pub fn hash_of_integer(key: i64) -> u32 {
    // Neighbours stay neighbours, which suits the cache, while the higher bits still count.
    (key as u32).wrapping_add(mix(key as u64 >> 4) as u32)
}

/// `None` for an object that has never been a key.
#[inline(always)]
fn hash_of(key: Value<'_>) -> Option<u32> {
    Some(match key {
        Value::String(key) => string::hash(key),
        Value::Integer(key) => hash_of_integer(key),
        Value::Float(key) => mix(key.to_bits()) as u32,
        Value::LightUserdata(address) => mix(address as u64) as u32,
        Value::False | Value::True => u32::from(key.is_true()),
        _ => hash_of_integer(key.object()?.assigned_identity()?.into()),
    })
}

impl<'m> Hash<'m> {
    pub fn allocate(vm: &'m Vm, count: usize) -> HashRef<'m> {
        let capacity = count.max(2).next_power_of_two();
        let mask = u32::try_from(capacity - 1).expect("a hash of that size cannot be allocated");
        let (used, first, has_positive_keys) = Default::default();
        vm.heap()
            .allocate_tail(Hash { mask, used, first, has_positive_keys, entries: [] }, capacity)
    }

    #[inline(always)]
    fn entry(&self, position: u32) -> &'m Entry<'m> {
        debug_assert!(position <= self.mask);
        // SAFETY: every position that is stored or masked is that of an entry, which lives as long as the head.
        unsafe {
            &*(self.entries.as_ptr().expose_provenance() as *const Entry<'m>).add(position as usize)
        }
    }

    /// The entries that have been used.
    #[inline(always)]
    pub fn as_entries(&self) -> &'m [Entry<'m>] {
        // SAFETY: there are at least as many.
        unsafe {
            std::slice::from_raw_parts(
                self.entries.as_ptr().expose_provenance() as *const _,
                self.used.get() as usize,
            )
        }
    }

    pub fn has_positive_keys(&self) -> bool {
        self.has_positive_keys.get()
    }

    pub fn first_filled(&self) -> usize {
        let (entries, mut first) = (self.as_entries(), self.first.get() as usize);
        while entries.get(first).is_some_and(|entry| entry.value.get().is_nil()) {
            first += 1;
        }
        self.first.set(first as u32);
        first
    }

    /// Call it before giving a value to `place`, which has none and may be that of an entry.
    #[inline(always)]
    pub fn note_refill(&self, place: &Field<Value<'m>>) {
        let offset = std::ptr::from_ref(place).addr().wrapping_sub(self.entries.as_ptr().addr());
        self.first.set((offset / size_of::<Entry>()).min(self.first.get() as usize) as u32);
    }

    #[inline(always)]
    fn search(&self, hash: u32, is_key: impl Fn(Value<'m>) -> bool) -> Option<u32> {
        let mut link = self.entry(hash & self.mask).bucket.get();
        loop {
            let position = link.checked_sub(1)?;
            let entry = self.entry(position);
            if entry.hash.get() == hash && is_key(entry.key.get()) {
                return Some(position);
            }
            link = entry.next.get();
        }
    }

    #[inline(always)]
    pub fn find_string(&self, key: Str<'m>) -> Option<&'m Entry<'m>> {
        let is_key = |other| matches!(other, Value::String(other) if string::equal(other, key));
        Some(self.entry(self.search(string::hash(key), is_key)?))
    }

    #[inline(always)]
    pub fn find_integer(&self, key: i64) -> Option<&'m Entry<'m>> {
        Some(self.entry(self.search(
            hash_of_integer(key),
            |other| matches!(other, Value::Integer(other) if other == key),
        )?))
    }

    #[inline]
    pub fn position(&self, key: Value<'m>) -> Option<usize> {
        Some(self.search(hash_of(key)?, |other| other.raw_equals(key))? as usize)
    }

    #[inline]
    pub fn find(&self, key: Value<'m>) -> Option<&'m Entry<'m>> {
        Some(self.entry(self.position(key)? as u32))
    }

    pub fn room(&self) -> usize {
        self.mask as usize + 1 - self.used.get() as usize
    }

    /// # Panics
    /// If there is no room.
    #[inline]
    pub fn append(&self, vm: &'m Vm, key: Value<'m>, hash: u32, value: Value<'m>) -> &'m Entry<'m> {
        assert!(self.room() > 0);
        let position = self.used.replace(self.used.get() + 1);
        let entry = self.entry(position);
        entry.key.set(vm.heap(), key);
        entry.value.set(vm.heap(), value);
        entry.hash.set(hash);
        entry.next.set(self.entry(hash & self.mask).bucket.replace(position + 1));
        if let Value::Integer(1..) = key {
            self.has_positive_keys.set(true);
        }
        entry
    }
}

impl<'m> Table<'m> {
    /// For a key that is no string, and that does not belong in the array.
    pub(super) fn set_in_hash(&self, vm: &'m Vm, key: Value<'m>, value: Value<'m>) {
        if let Some(hash) = self.hash.get()
            && let Some(entry) = hash.find(key)
        {
            if entry.value.get().is_nil() {
                hash.note_refill(&entry.value);
            }
            entry.value.set(vm.heap(), value);
        } else if !value.is_nil() {
            self.insert(vm, key, value);
        }
    }

    /// Adds a key that the table does not have.
    pub(super) fn insert(&self, vm: &'m Vm, key: Value<'m>, value: Value<'m>) {
        let hash = match self.hash.get() {
            Some(hash) if hash.room() > 0 => hash,
            old => {
                if let Some(old) = old.filter(|old| old.has_positive_keys()) {
                    let filled =
                        old.as_entries().iter().filter(|entry| !entry.value.get().is_nil());
                    let keys = filled.map(|entry| entry.key.get()).chain([key]);
                    self.adopt_dense_keys(
                        vm,
                        keys.filter_map(|key| {
                            if let Value::Integer(key) = key { Some(key) } else { None }
                        }),
                    );
                }
                let hash = self.rebuild_hash(
                    vm,
                    |entry| !entry.value.get().is_nil(),
                    |kept| (kept + kept / 4 + 1).max(4),
                );
                if let Value::Integer(key) = key
                    && (1..=self.capacity() as i64).contains(&key)
                {
                    return self.set_integer(vm, key, value);
                }
                hash
            }
        };
        key.object().inspect(|object| _ = object.identity(vm.heap()));
        hash.append(vm, key, hash_of(key).expect("the key has an identity"), value);
    }

    /// The hash, with room for `count` more entries and the old ones all in their places.
    pub(super) fn hash_with_room(&self, vm: &'m Vm, count: usize) -> HashRef<'m> {
        let roomy = self.hash.get().filter(|hash| hash.room() >= count);
        roomy.unwrap_or_else(|| self.rebuild_hash(vm, |_| true, |kept| kept + count))
    }

    fn rebuild_hash(
        &self,
        vm: &'m Vm,
        keep: impl Fn(&&Entry<'m>) -> bool,
        size: impl Fn(usize) -> usize,
    ) -> HashRef<'m> {
        let entries = self.hash.get().map_or(&[][..], |hash| hash.as_entries());
        let hash = Hash::allocate(vm, size(entries.iter().filter(&keep).count()));
        for entry in entries.iter().filter(&keep) {
            hash.append(vm, entry.key.get(), entry.hash.get(), entry.value.get());
        }
        self.hash.set(vm.heap(), Some(hash));
        hash
    }
}
