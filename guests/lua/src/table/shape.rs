//! Shapes. Tables that got the same named fields in the same order, and that inherit from the same table, share one.
//! So a single comparison tells an inline cache where a field is, or which method a missing one means.

use gradal_framework::{Allocator, Assumption, Cache, Data, Field, Gc, Layout, Overhead, Tail};

use crate::Vm;
use crate::string::{self, Str, mix};

/// A constructor with more fields puts the rest in the overflow list.
pub const MAXIMUM_INLINE_FIELDS: usize = 24;
/// A table with more named fields becomes a dictionary.
const MAXIMUM_FIELDS: usize = 48;
const BUCKETS: usize = 64;
/// A successor is looked for in this many places. When all are taken the list doubles, up to its largest size; past
/// that, tables become dictionaries.
const SUCCESSOR_WINDOW: usize = 8;
const MAXIMUM_SUCCESSORS: usize = 1 << 13;

/// Its items are the keys of the named fields. It never moves, and refers to nothing that a program can see die.
pub type ShapeRef<'m> = Gc<'m, Tail<Shape<'m>, Str<'m>>>;
type Successors<'m> = Gc<'m, Tail<Overhead, Cache<Tail<Shape<'static>, Str<'static>>>>>;

/// Where a table keeps its string keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
pub enum Keys {
    Named,
    /// In the hash.
    Dictionary,
    /// In the hash, where a value may be in a [`super::Property`]. The shape belongs to this one table.
    Watched,
}

/// What a table's missing keys mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
pub enum Inheritance {
    /// It has no metatable.
    Nothing,
    /// As long as the prototype's shape is stable: the metatable's `__index` is that table, and it has no `__newindex`.
    Prototype,
    /// Only the metatable can tell.
    Unknown,
}

#[derive(Layout)]
pub struct Shape<'m> {
    #[untraced]
    pub keys: Keys,
    #[untraced]
    pub inheritance: Inheritance,
    /// How many fields the table has room for inline.
    pub inline: u8,
    /// For a watched table: every metatable that has named it as `__index` still does, and has no `__newindex`.
    pub is_stable: Assumption,
    pub prototype: Option<ShapeRef<'m>>,
    /// Keeps the way to this shape alive for as long as it is in use.
    predecessor: Option<ShapeRef<'m>>,
    /// The hash of what it adds to its predecessor.
    step: u32,
    successors: Field<Option<Successors<'m>>>,
    /// Positions of keys plus one, by open addressing.
    #[untraced]
    buckets: [u8; BUCKETS],
    _overhead: Overhead,
}

impl<'m> Shape<'m> {
    pub fn root(heap: &'m Allocator, keys: Keys, inline: usize) -> ShapeRef<'m> {
        let shape = Shape {
            keys,
            inheritance: if keys == Keys::Named {
                Inheritance::Nothing
            } else {
                Inheritance::Unknown
            },
            inline: inline as u8,
            is_stable: Assumption::new(true),
            prototype: None,
            predecessor: None,
            step: 0,
            successors: Field::new(None),
            buckets: [0; BUCKETS],
            _overhead: Overhead::default(),
        };
        heap.allocate_fixed_tail_with(shape, 0, |_| unreachable!("a root has no keys"))
    }

    /// The position of a named field.
    #[inline]
    pub fn find(shape: ShapeRef<'m>, key: Str<'m>) -> Option<usize> {
        let hash = string::hash(key);
        let mut bucket = hash as usize;
        loop {
            let position = usize::from(shape.buckets[bucket % BUCKETS].checked_sub(1)?);
            let other = shape.items()[position];
            if other == key || string::hash(other) == hash && string::equal(other, key) {
                return Some(position);
            }
            bucket += 1;
        }
    }

    /// The shape with one more field. Unless `may_create`, only if some table has already had it.
    pub fn with_key(
        shape: ShapeRef<'m>,
        vm: &'m Vm,
        key: Str<'m>,
        may_create: bool,
    ) -> Option<ShapeRef<'m>> {
        let (step, count) = (string::hash(key), shape.len());
        let adds_key = |next: ShapeRef<'m>| {
            next.items().get(count).is_some_and(|&added| string::equal(added, key))
        };
        shape.successor(vm, step, adds_key).or_else(|| {
            let place =
                (may_create && count < MAXIMUM_FIELDS).then(|| shape.free_place(vm, step))??;
            let mut head = Shape::after(shape, vm, step);
            let free = (step as usize..)
                .map(|bucket| bucket % BUCKETS)
                .find(|&bucket| head.buckets[bucket] == 0)?;
            head.buckets[free] = count as u8 + 1;
            let keys = |position| shape.items().get(position).copied().unwrap_or(key);
            let next = vm.heap().allocate_fixed_tail_with(head, count + 1, keys);
            place.set(vm.heap(), next);
            Some(next)
        })
    }

    /// The shape with the same fields that inherits in another way.
    pub fn inheriting(
        shape: ShapeRef<'m>,
        vm: &'m Vm,
        inheritance: Inheritance,
        prototype: Option<ShapeRef<'m>>,
    ) -> Option<ShapeRef<'m>> {
        let fits = |other: ShapeRef<'m>| {
            other.len() == shape.len()
                && (other.inheritance, other.prototype) == (inheritance, prototype)
        };
        // All such changes start from one shape, so a table whose metatable keeps changing makes no endless chain.
        let base =
            shape.predecessor.filter(|earlier| earlier.len() == shape.len()).unwrap_or(shape);
        if fits(base) {
            return Some(base);
        }
        let step = mix(prototype.map_or(inheritance as usize, Gc::address) as u64) as u32;
        base.successor(vm, step, fits).or_else(|| {
            let place = base.free_place(vm, step)?;
            let head = Shape { inheritance, prototype, ..Shape::after(base, vm, step) };
            let next = vm
                .heap()
                .allocate_fixed_tail_with(head, base.len(), |position| base.items()[position]);
            place.set(vm.heap(), next);
            Some(next)
        })
    }

    fn after(shape: ShapeRef<'m>, vm: &'m Vm, step: u32) -> Shape<'m> {
        let (is_stable, successors) = (Assumption::new(true), Field::new(None));
        let _overhead = Overhead::new(vm.heap(), Tail::<Shape, Str>::size_for(shape.len()));
        Shape { is_stable, predecessor: Some(shape), step, successors, _overhead, ..*shape.head() }
    }

    fn successor(
        &self,
        vm: &'m Vm,
        step: u32,
        fits: impl Fn(ShapeRef<'m>) -> bool,
    ) -> Option<ShapeRef<'m>> {
        let mut found =
            window(self.successors.get()?, step).filter_map(|place| place.get(vm.heap()));
        found.find(|&next| next.step == step && fits(next))
    }

    fn free_place(
        &self,
        vm: &'m Vm,
        step: u32,
    ) -> Option<&'m Cache<Tail<Shape<'static>, Str<'static>>>> {
        loop {
            let old = self.successors.get();
            if let Some(free) = old.and_then(|old| window(old, step).find(|place| place.is_empty()))
            {
                return Some(free);
            }
            let size = old.map_or(1, |old| old.len() * 4);
            if size > MAXIMUM_SUCCESSORS {
                return None;
            }
            let overhead = Overhead::new(vm.heap(), size * size_of::<usize>());
            let new: Successors<'m> =
                vm.heap().allocate_fixed_tail_with(overhead, size, |_| Cache::new());
            for next in old.into_iter().flat_map(Gc::items).filter_map(|place| place.get(vm.heap()))
            {
                // One that finds no place is only made a second time when it is next needed.
                window(new, next.step)
                    .find(|place| place.is_empty())
                    .inspect(|place| _ = place.set(vm.heap(), next));
            }
            self.successors.set(vm.heap(), Some(new));
        }
    }
}

fn window<'m>(
    successors: Successors<'m>,
    step: u32,
) -> impl Iterator<Item = &'m Cache<Tail<Shape<'static>, Str<'static>>>> {
    let places = successors.items();
    (0..SUCCESSOR_WINDOW.min(places.len()))
        .map(move |offset| &places[(step as usize + offset) & (places.len() - 1)])
}
