//! Which blocks and edges rarely run.

use gradal_ir::{
    Block, ControlFlow, EdgeId, EntityMap, Function, Inst, Instruction, Likelihood, Loops,
};

pub(crate) struct Temperature {
    cold_blocks: EntityMap<Block, bool>,
    cold_edges: EntityMap<EdgeId, bool>,
    calling_loops: EntityMap<Block, bool>,
}

impl Temperature {
    pub fn new(function: &Function, flow: &ControlFlow, loops: &Loops) -> Self {
        let mut cold_blocks = EntityMap::new(function.block_count());
        let mut cold_edges = EntityMap::new(function.edge_count());
        let mut calling_loops = EntityMap::default();
        let terminator = |block| {
            function.terminator(block).map_or(Instruction::Unreachable, |inst| function[inst])
        };

        // What can only lead to cold code is cold, unless it loops first.
        for &block in flow.order()[1..].iter().rev() {
            let finishes =
                matches!(terminator(block), Instruction::Return { .. } | Instruction::TailCall(_));
            let mut successors = function.successors(block);
            cold_blocks[block] = function.is_cold(block)
                || !finishes
                    && successors.all(|next| cold_blocks[next] && !flow.is_retreating(block, next));
        }
        // So is what only cold edges lead to. Leaving a loop is rare for one iteration but certain in the end,
        // so what follows a loop is as warm as the loop.
        for &block in flow.order() {
            let mut entries = flow
                .predecessors(block)
                .iter()
                .filter(|from| !flow.is_retreating(from.block, block));
            cold_blocks[block] |=
                block != function.entry() && entries.all(|from| cold_edges[from.edge]);
            let rare = match terminator(block) {
                Instruction::Branch { if_false: edge, likelihood: Likelihood::Likely, .. }
                | Instruction::Branch { if_true: edge, likelihood: Likelihood::Unlikely, .. }
                | Instruction::Invoke { exception: edge, .. } => Some(edge),
                _ => None,
            };
            for edge in function.edges(block) {
                let target = function[edge].target;
                let stays = || {
                    loops.innermost(block).is_none_or(|inner| loops.contains(inner.header, target))
                };
                cold_edges[edge] =
                    cold_blocks[block] || cold_blocks[target] || rare == Some(edge) && stays();
            }
            let waits = |inst: Inst| function[inst].call().is_some_and(|call| call.state.is_some());
            if !cold_blocks[block] && function.instructions(block).any(waits) {
                loops.around(block).for_each(|around| calling_loops[around.header] = true);
            }
        }
        Self { cold_blocks, cold_edges, calling_loops }
    }

    pub fn is_cold(&self, block: Block) -> bool {
        self.cold_blocks[block]
    }

    pub fn is_cold_edge(&self, edge: EdgeId) -> bool {
        self.cold_edges[edge]
    }

    /// Whether the loop has a safepoint call outside its cold blocks, so that registers do not last around it.
    pub fn loop_calls(&self, header: Block) -> bool {
        self.calling_loops[header]
    }
}
