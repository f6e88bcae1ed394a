//! What is known of each value at the current point of the walk.
//!
//! A fact learned in a block holds in the blocks that it dominates. Each block keeps a log of its facts, and moving to
//! another block undoes and replays the logs along the path between the two in the dominator tree.

use std::ops::Range;

use gradal_ir::{Block, EntityMap, Function, Predecessor, Stamp, Value};
use smallvec::SmallVec;

/// How many blocks and facts a merge may look at in each predecessor.
const MERGE_BUDGET: usize = 64;

#[derive(Clone, Copy)]
struct Fact {
    stamp: Stamp,
    /// A better name for the value: a constant, a box, or the side that a select took.
    equivalent: Option<Value>,
}

/// Indices into `Facts::all`, where zero stands for none.
#[derive(Clone, Copy)]
struct Change {
    value: Value,
    before: u32,
    after: u32,
}

#[derive(Clone, Default)]
struct Scope {
    entered: bool,
    dominator: Option<Block>,
    depth: usize,
    changes: Range<usize>,
}

pub(super) struct Facts {
    all: Vec<Fact>,
    current: EntityMap<Value, u32>,
    log: Vec<Change>,
    scopes: EntityMap<Block, Scope>,
    /// The current block and its dominators, by depth.
    path: Vec<Block>,
}

impl Facts {
    pub fn new(function: &Function) -> Self {
        Self {
            all: vec![Fact { stamp: Stamp::Any, equivalent: None }],
            current: EntityMap::new(function.value_count()),
            log: Vec::new(),
            scopes: EntityMap::new(function.block_count()),
            path: Vec::new(),
        }
    }

    #[inline]
    pub fn stamp(&self, function: &Function, value: Value) -> Stamp {
        match (self.current[value], function.as_constant(value)) {
            (_, Some(word)) => Stamp::of_constant(function.type_of(value), word),
            (0, _) => Stamp::of_type(function.type_of(value)),
            (index, _) => self.all[index as usize].stamp,
        }
    }

    #[inline]
    pub fn equivalent(&self, mut value: Value) -> Value {
        while let Some(better) = self.all[self.current[value] as usize].equivalent {
            value = better;
        }
        value
    }

    /// Sets the stamp that `value` has wherever it is defined.
    pub fn define(&mut self, value: Value, stamp: Stamp) {
        self.current[value] = self.all.len() as u32;
        self.all.push(Fact { stamp, equivalent: None });
    }

    /// Sets what is known of `value` from here on, in the blocks that the current one dominates.
    pub fn refine(&mut self, value: Value, stamp: Stamp, equivalent: Option<Value>) {
        let (before, after) = (self.current[value], self.all.len() as u32);
        self.all
            .push(Fact { stamp, equivalent: equivalent.or(self.all[before as usize].equivalent) });
        self.current[value] = after;
        self.log.push(Change { value, before, after });
    }

    pub fn mark(&self) -> usize {
        self.log.len()
    }

    pub fn undo(&mut self, mark: usize) {
        self.log.drain(mark..).rev().for_each(|change| self.current[change.value] = change.before);
    }

    pub fn was_entered(&self, block: Block) -> bool {
        self.scopes[block].entered
    }

    /// Whether `block` dominates the current one.
    #[inline]
    pub fn dominates(&self, block: Block) -> bool {
        self.path.get(self.scopes[block].depth) == Some(&block)
    }

    pub fn common_dominator(&self, mut left: Block, mut right: Block) -> Block {
        while left != right {
            let deeper = if self.scopes[left].depth > self.scopes[right].depth {
                &mut left
            } else {
                &mut right
            };
            *deeper = self.scopes[*deeper].dominator.expect("the entry dominates both");
        }
        left
    }

    /// Starts `block` with the facts that hold at the end of its immediate dominator.
    pub fn enter(&mut self, block: Block, dominator: Option<Block>) {
        let ancestors =
            std::iter::successors(dominator, |&ancestor| self.scopes[ancestor].dominator);
        let missing: SmallVec<[Block; 8]> =
            ancestors.take_while(|&ancestor| !self.dominates(ancestor)).collect();
        let depth = dominator.map_or(0, |dominator| self.scopes[dominator].depth + 1);
        for left in self.path.drain(depth - missing.len()..).rev() {
            let changes = &self.log[self.scopes[left].changes.clone()];
            changes.iter().rev().for_each(|change| self.current[change.value] = change.before);
        }
        for &ancestor in missing.iter().rev() {
            let changes = &self.log[self.scopes[ancestor].changes.clone()];
            changes.iter().for_each(|change| self.current[change.value] = change.after);
            self.path.push(ancestor);
        }
        self.path.push(block);
        self.scopes[block] =
            Scope { entered: true, dominator, depth, changes: self.log.len()..self.log.len() };
    }

    pub fn leave(&mut self) {
        let block = *self.path.last().expect("a block was entered");
        self.scopes[block].changes.end = self.log.len();
    }

    /// Learns what every predecessor of the block just entered has learned since its dominator.
    pub fn merge(&mut self, predecessors: &[Predecessor]) {
        let mut common = SmallVec::<[(Value, Fact); 8]>::new();
        for change in self.recent_changes(predecessors[0].block) {
            if !common.iter().any(|&(value, _)| value == change.value) {
                common.push((change.value, self.all[change.after as usize]));
            }
        }
        for from in &predecessors[1..] {
            common.retain(|(value, fact)| {
                let Some(change) =
                    self.recent_changes(from.block).find(|change| change.value == *value)
                else {
                    return false;
                };
                let other = self.all[change.after as usize];
                fact.stamp = fact.stamp.union(other.stamp);
                // One value that is available in every predecessor is available here.
                fact.equivalent = fact.equivalent.filter(|_| fact.equivalent == other.equivalent);
                true
            });
        }
        common
            .into_iter()
            .for_each(|(value, fact)| self.refine(value, fact.stamp, fact.equivalent));
    }

    /// The changes between the current block's dominator and the end of `block`, latest first.
    fn recent_changes(&self, block: Block) -> impl Iterator<Item = &Change> {
        let ancestors =
            std::iter::successors(Some(block), |&ancestor| self.scopes[ancestor].dominator);
        let between =
            ancestors.take_while(|&ancestor| !self.dominates(ancestor)).take(MERGE_BUDGET);
        between
            .flat_map(|ancestor| self.log[self.scopes[ancestor].changes.clone()].iter().rev())
            .take(MERGE_BUDGET)
    }
}
