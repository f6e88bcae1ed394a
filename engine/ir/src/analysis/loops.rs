//! Natural loops: cycles entered through one block, their header, which names the loop.

use super::{ControlFlow, Dominators};
use crate::{Block, EntityMap};

pub struct Loop {
    pub header: Block,
    /// The header of the enclosing loop.
    pub parent: Option<Block>,
    /// An outermost loop has depth 1.
    pub depth: u32,
    /// All its blocks, those of inner loops included, in reverse postorder.
    pub blocks: Vec<Block>,
}

pub struct Loops {
    loops: Vec<Loop>,
    /// The index of each block's innermost loop.
    innermost: EntityMap<Block, Option<u32>>,
    irreducible: bool,
}

impl Loops {
    pub fn new(flow: &ControlFlow, dominators: &Dominators) -> Self {
        let mut irreducible = false;
        // The header of the innermost loop around a block; for a header, of the loop around its own.
        let mut enclosing = EntityMap::<Block, Option<Block>>::default();
        let mut is_header = EntityMap::<Block, bool>::default();
        let mut pending = Vec::new();
        for &header in flow.order().iter().rev() {
            for from in flow
                .predecessors(header)
                .iter()
                .filter(|from| flow.is_retreating(from.block, header))
            {
                if dominators.dominates(header, from.block) {
                    is_header[header] = true;
                    pending.push(from.block);
                } else {
                    irreducible = true;
                }
            }
            while let Some(mut block) = pending.pop() {
                while let Some(outer) = enclosing[block] {
                    block = outer;
                }
                if block != header {
                    enclosing[block] = Some(header);
                    pending.extend(flow.predecessors(block).iter().map(|from| from.block));
                }
            }
        }

        let mut result = Self { loops: Vec::new(), innermost: EntityMap::default(), irreducible };
        for &block in flow.order() {
            let parent = enclosing[block];
            if is_header[block] {
                let depth = parent.map_or(0, |parent| result.depth(parent)) + 1;
                result.innermost[block] = Some(result.loops.len() as u32);
                result.loops.push(Loop { header: block, parent, depth, blocks: Vec::new() });
            } else if let Some(parent) = parent {
                result.innermost[block] = result.innermost[parent];
            }
            let mut next = result.innermost[block];
            while let Some(index) = next {
                let around = &mut result.loops[index as usize];
                around.blocks.push(block);
                next = around.parent.and_then(|parent| result.innermost[parent]);
            }
        }
        result
    }

    /// Every loop, outer ones before those they contain.
    pub fn all(&self) -> &[Loop] {
        &self.loops
    }

    pub fn innermost(&self, block: Block) -> Option<&Loop> {
        self.innermost[block].map(|index| &self.loops[index as usize])
    }

    /// The loops around `block`, innermost first.
    pub fn around(&self, block: Block) -> impl Iterator<Item = &Loop> {
        std::iter::successors(self.innermost(block), |inner| self.innermost(inner.parent?))
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |found| found.depth)
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block).is_some_and(|found| found.header == block)
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.around(block).any(|found| found.header == header)
    }

    /// Whether some cycle has several entries. Such a cycle is not listed as a loop.
    pub fn has_irreducible_cycle(&self) -> bool {
        self.irreducible
    }
}
