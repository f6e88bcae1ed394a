//! The reachable blocks in reverse postorder, and their predecessors.

use crate::{Block, EdgeId, Function};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub block: Block,
    pub edge: EdgeId,
}

pub struct ControlFlow {
    order: Vec<Block>,
    ranks: Vec<u32>,
    /// Where each block's run in `predecessors` starts; the next block's start ends it.
    starts: Vec<u32>,
    predecessors: Vec<Predecessor>,
}

const UNREACHABLE: u32 = u32::MAX;

impl ControlFlow {
    pub fn new(function: &Function) -> Self {
        let count = function.block_count();
        let mut ranks = vec![UNREACHABLE; count];
        let mut order = Vec::with_capacity(count);
        // The last successor is explored first, which puts the first successor first in the order.
        let mut stack = vec![(function.entry(), false)];
        while let Some((block, finished)) = stack.pop() {
            if finished {
                order.push(block);
            } else if ranks[block.index()] == UNREACHABLE {
                ranks[block.index()] = 0;
                stack.push((block, true));
                stack.extend(function.successors(block).map(|successor| (successor, false)));
            }
        }
        order.reverse();

        let mut starts = vec![0u32; count + 1];
        for (rank, &block) in order.iter().enumerate() {
            ranks[block.index()] = rank as u32;
            function.successors(block).for_each(|successor| starts[successor.index()] += 1);
        }
        for index in 0..count {
            starts[index + 1] += starts[index];
        }
        // Each run is filled from its end, which leaves `starts` at the beginnings.
        let placeholder = Predecessor { block: function.entry(), edge: EdgeId::new(0) };
        let mut predecessors = vec![placeholder; starts[count] as usize];
        for &block in order.iter().rev() {
            for edge in function.edges(block).rev() {
                let start = &mut starts[function[edge].target.index()];
                *start -= 1;
                predecessors[*start as usize] = Predecessor { block, edge };
            }
        }
        Self { order, ranks, starts, predecessors }
    }

    /// The reachable blocks in reverse postorder: a block comes after all its dominators.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.ranks.get(block.index()).is_some_and(|&rank| rank != UNREACHABLE)
    }

    /// A reachable block's position in [`Self::order`].
    #[inline]
    pub fn rank(&self, block: Block) -> usize {
        self.ranks[block.index()] as usize
    }

    /// The edges into `block` from reachable blocks, by rank of their source.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        &self.predecessors
            [self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// Whether an edge goes backward in the order. Every cycle, reducible or not, has such an edge.
    pub fn is_retreating(&self, from: Block, to: Block) -> bool {
        self.rank(to) <= self.rank(from)
    }
}
