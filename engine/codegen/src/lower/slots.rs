//! Gives values their words in the frame, by a linear scan that runs along with the lowering.
//!
//! A value gets its slot when it is first stored, and keeps it to the last point where it is live. That is enough
//! even in loops: code at an earlier point counts on the slot only if a store came before that point too.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gradal_ir::{EntityMap, Value};

use crate::plan::Point;

pub(super) struct Slots {
    homes: EntityMap<Value, Option<u32>>,
    /// The free slots of one word, and of two.
    free: [Vec<u32>; 2],
    /// The end of its use, first word and length of each slot that is taken.
    taken: BinaryHeap<Reverse<(Point, u32, usize)>>,
    words: u32,
}

impl Slots {
    pub fn new(reserved_words: u32) -> Self {
        Self {
            homes: EntityMap::default(),
            free: Default::default(),
            taken: BinaryHeap::new(),
            words: reserved_words,
        }
    }

    /// The size of the slot area.
    pub fn words(&self) -> u32 {
        self.words
    }

    /// The first word of the value's slot.
    pub fn home(&self, value: Value) -> Option<u32> {
        self.homes[value]
    }

    pub fn fix(&mut self, value: Value, word: u32) {
        self.homes[value] = Some(word);
    }

    /// Finds `length` words that are free from `now` to `end`.
    pub fn take(&mut self, length: usize, now: Point, end: Point) -> u32 {
        while let Some(&Reverse((expiry, word, length))) = self.taken.peek()
            && expiry < now
        {
            self.taken.pop();
            self.free[length - 1].push(word);
        }
        let word = self.free[length - 1].pop().or_else(|| self.split_pair()).unwrap_or_else(|| {
            self.words += length as u32;
            self.words - length as u32
        });
        self.taken.push(Reverse((end, word, length)));
        word
    }

    fn split_pair(&mut self) -> Option<u32> {
        self.free[1].pop().inspect(|&word| self.free[0].push(word + 1))
    }
}
