//! Typed indices into a function's arenas, and side tables keyed by them.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut, Range};

/// A dense index into one of a function's arenas.
pub trait Entity: Copy + Eq {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        // The index plus one, so that an `Option` takes no more room.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline]
            pub const fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl Entity for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self::new(index)
            }

            #[inline]
            fn index(self) -> usize {
                self.index()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, concat!($prefix, "{}"), self.index())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }
    )*};
}

entities! {
    /// An SSA value: a constant, a block parameter, an instruction's result or a virtual object.
    Value "v";
    /// An instruction.
    Inst "inst";
    /// A basic block.
    Block "block";
    /// A control-flow edge. It belongs to exactly one terminator.
    EdgeId "edge";
    /// A frame state. Instructions and child states may share it.
    State "state";
    /// An allocation that exists only in frame states.
    VirtualId "virtual";
    /// The description of a called function.
    CalleeId "callee";
    /// A source position.
    Position "position";
}

/// A run of items in one of a function's pools; `function[list]` is the slice. A list has one owner.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct List<T> {
    start: u32,
    length: u32,
    item: PhantomData<T>,
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<T> {}

impl<T> List<T> {
    pub const EMPTY: Self = Self { start: 0, length: 0, item: PhantomData };

    /// Everything in `pool` from `start` on.
    pub(crate) fn tail(pool: &[T], start: usize) -> Self {
        if start == pool.len() {
            return Self::EMPTY;
        }
        Self { start: start as u32, length: (pool.len() - start) as u32, item: PhantomData }
    }

    pub(crate) fn append(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(items);
        Self::tail(pool, start)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..(self.start + self.length) as usize
    }

    pub fn len(self) -> usize {
        self.length as usize
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

/// A side table with an item for every entity. Entities never written read as the default; writing grows the table.
#[derive(Clone, Debug)]
pub struct EntityMap<K, V> {
    items: Vec<V>,
    default: V,
    key: PhantomData<K>,
}

impl<K: Entity, V: Clone> EntityMap<K, V> {
    /// A table with room for `count` entities, all mapped to `default`.
    pub fn filled(count: usize, default: V) -> Self {
        Self { items: vec![default.clone(); count], default, key: PhantomData }
    }

    /// Maps every entity to the default again, keeping the memory.
    pub fn clear(&mut self) {
        self.items.clear();
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        self.items.resize(count, self.default.clone());
    }
}

impl<K: Entity, V: Clone + Default> EntityMap<K, V> {
    pub fn new(count: usize) -> Self {
        Self::filled(count, V::default())
    }
}

impl<K: Entity, V: Clone + Default> Default for EntityMap<K, V> {
    fn default() -> Self {
        Self::new(0)
    }
}

impl<K: Entity, V> Index<K> for EntityMap<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        self.items.get(key.index()).unwrap_or(&self.default)
    }
}

impl<K: Entity, V: Clone> IndexMut<K> for EntityMap<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        if key.index() >= self.items.len() {
            self.grow(key.index() + 1);
        }
        &mut self.items[key.index()]
    }
}
