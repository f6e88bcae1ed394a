//! The dominator tree.

use super::ControlFlow;
use crate::{Block, EntityMap};

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<Block>,
    depth: u32,
    /// The subtree is `preorder[position..position + size]`.
    position: u32,
    size: u32,
}

pub struct Dominators {
    nodes: EntityMap<Block, Node>,
    preorder: Vec<Block>,
}

impl Dominators {
    pub fn new(flow: &ControlFlow) -> Self {
        let order = flow.order();
        let parents = parents_by_rank(flow);
        let mut sizes = vec![1u32; order.len()];
        for rank in (1..order.len()).rev() {
            sizes[parents[rank]] += sizes[rank];
        }
        let mut nodes = EntityMap::<Block, Node>::new(order.len());
        let mut preorder = order.to_vec();
        let mut next_child_position = vec![1u32; order.len()];
        nodes[order[0]].size = sizes[0];
        for (rank, &block) in order.iter().enumerate().skip(1) {
            let parent = order[parents[rank]];
            let position = next_child_position[parents[rank]];
            next_child_position[parents[rank]] += sizes[rank];
            next_child_position[rank] = position + 1;
            nodes[block] = Node {
                parent: Some(parent),
                depth: nodes[parent].depth + 1,
                position,
                size: sizes[rank],
            };
            preorder[position as usize] = block;
        }
        Self { nodes, preorder }
    }

    /// The immediate dominator. The entry and unreachable blocks have none.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent
    }

    /// The entry's depth is zero.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// Whether every path to the reachable `block` passes `dominator`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let node = self.nodes[dominator];
        self.nodes[block].position.wrapping_sub(node.position) < node.size
    }

    /// A depth-first walk of the tree, with siblings in reverse postorder. In a reducible graph, a block therefore
    /// comes after all its predecessors except those that close a loop.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> {
        let node = self.nodes[block];
        let at = move |position| {
            (position < node.position + node.size).then(|| self.preorder[position as usize])
        };
        std::iter::successors(at(node.position + 1), move |&child| {
            at(self.nodes[child].position + self.nodes[child].size)
        })
    }

    /// The deepest block that dominates both.
    pub fn common(&self, mut left: Block, right: Block) -> Block {
        while !self.dominates(left, right)
            && let Some(parent) = self.parent(left)
        {
            left = parent;
        }
        left
    }
}

/// Iterates to the fixed point of "a block's parent is the common ancestor of its predecessors".
fn parents_by_rank(flow: &ControlFlow) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut parents = vec![UNKNOWN; flow.order().len()];
    parents[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (rank, &block) in flow.order().iter().enumerate().skip(1) {
            // Deepest first: many predecessors along one chain then cost one walk up the chain, not one each.
            let known = flow.predecessors(block).iter().rev().map(|from| flow.rank(from.block));
            let parent =
                known.filter(|&from| parents[from] != UNKNOWN).reduce(|mut left, mut right| {
                    while left != right {
                        if left > right { left = parents[left] } else { right = parents[right] }
                    }
                    left
                });
            let parent = parent.expect("a block follows one of its predecessors");
            changed |= std::mem::replace(&mut parents[rank], parent) != parent;
        }
    }
    parents
}
