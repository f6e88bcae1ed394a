//! The state of one path through the program.

use std::rc::Rc;

use gradal_capture::generic::{BlockId, Point};
use gradal_ir::Block;

use crate::known::Known;
use crate::snapshot::Snapshot;

pub type Values = Vec<Known>;

/// Everything that differs between two paths, but for the registers of the innermost host frame. The frames further
/// out cannot change while it runs.
#[derive(Clone)]
pub struct Path {
    /// Where emitted instructions go.
    pub block: Block,
    /// The slots of the innermost guest frame, shared with other paths and snapshots until written.
    pub slots: Rc<Vec<Known>>,
    /// The guest position of that frame.
    pub position: Known,
    pub transfer: Transfer,
    pub pending: Option<Pending>,
    /// A state since which nothing observable has happened, so that a failed guard may start again from it.
    pub restart: Option<Rc<Snapshot>>,
}

/// The arguments or results in flight.
#[derive(Clone)]
pub enum Transfer {
    /// They are here, and the mutator's buffer is out of date.
    Virtual(Vec<Known>),
    /// The buffer is right. Its length may have been read already.
    Memory(Option<Known>),
}

/// A call that was prepared and is yet to be made.
#[derive(Clone, Copy)]
pub struct Pending {
    pub target: Known,
    pub is_tail: bool,
    /// How often it is made for each run of the compilation's root.
    pub frequency: f32,
    /// How many inlined frames it and the tail calls before it have replaced.
    pub replaced: u8,
}

/// A place in a host function. The derived order is the order of evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// In a dispatch loop, the guest instruction being evaluated.
    pub instruction: Option<u64>,
    pub point: Point,
}

impl Key {
    pub const LAST_POINT: Point = Point { block: BlockId(u32::MAX), index: 0 };
    /// Where paths that return wait.
    pub const RETURN: Key = Key { instruction: Some(u64::MAX), point: Key::LAST_POINT };
}

/// A path that waits for its turn, so that it can merge with others that arrive at the same place.
#[derive(Clone)]
pub struct Edge {
    pub key: Key,
    /// Its place in the queue. An edge that goes backward waits for the rest of its loop.
    pub turn: Key,
    /// If a loop starts here, its last key.
    pub loop_end: Option<Key>,
    pub starts_instruction: bool,
    /// The live registers in ascending order, or the results.
    pub values: Values,
    pub path: Box<Path>,
}

impl Edge {
    pub fn new(key: Key, values: Values, path: Box<Path>) -> Edge {
        Edge { key, turn: key, loop_end: None, starts_instruction: false, values, path }
    }

    /// Every value that a merge must reconcile, in a fixed order.
    pub fn components(&self) -> impl Iterator<Item = &Known> {
        let Path { slots, position, transfer, pending, .. } = &*self.path;
        let transfer = match transfer {
            Transfer::Virtual(items) => items,
            Transfer::Memory(length) => length.as_slice(),
        };
        let pending = pending.iter().map(|pending| &pending.target);
        self.values.iter().chain(slots.iter()).chain([position]).chain(transfer).chain(pending)
    }

    /// Whether the two, which have the same kind of call in flight, agree in every component.
    pub fn is_like(&self, other: &Edge) -> bool {
        let (left, right) = (&self.path, &other.path);
        let rest = self.values.len() + left.slots.len();
        self.values == other.values
            && (Rc::ptr_eq(&left.slots, &right.slots) || left.slots == right.slots)
            && self.components().skip(rest).eq(other.components().skip(rest))
    }

    pub fn components_mut(&mut self) -> impl Iterator<Item = &mut Known> {
        let Path { slots, position, transfer, pending, .. } = &mut *self.path;
        let transfer = match transfer {
            Transfer::Virtual(items) => items,
            Transfer::Memory(length) => length.as_mut_slice(),
        };
        let pending = pending.iter_mut().map(|pending| &mut pending.target);
        self.values
            .iter_mut()
            .chain(Rc::make_mut(slots))
            .chain([position])
            .chain(transfer)
            .chain(pending)
    }
}

impl Path {
    pub fn new(block: Block) -> Path {
        let (slots, position) = (Rc::default(), Known::word(0));
        Path {
            block,
            slots,
            position,
            transfer: Transfer::Memory(None),
            pending: None,
            restart: None,
        }
    }

    /// Moves the path to where it can wait. What is left must not be used.
    pub fn take(&mut self) -> Box<Path> {
        let (transfer, restart) =
            (std::mem::replace(&mut self.transfer, Transfer::Memory(None)), self.restart.take());
        Box::new(Path { transfer, restart, slots: self.slots.clone(), ..*self })
    }

    pub fn restarts_at(&self, snapshot: &Rc<Snapshot>) -> bool {
        self.restart.as_ref().is_some_and(|own| Rc::ptr_eq(own, snapshot))
    }

    /// Whether both paths have the same kind of call in flight, so that it can stay virtual when they merge.
    pub fn has_same_call(&self, other: &Path) -> bool {
        let steering = |length: &Option<Known>| length.map(|length| length.steering());
        let call =
            |path: &Path| path.pending.map(|pending| (pending.target.steering(), pending.is_tail));
        call(self) == call(other)
            && match (&self.transfer, &other.transfer) {
                (Transfer::Virtual(left), Transfer::Virtual(right)) => left.len() == right.len(),
                (Transfer::Memory(left), Transfer::Memory(right)) => {
                    steering(left) == steering(right)
                }
                _ => false,
            }
    }
}
