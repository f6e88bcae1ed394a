//! Which blocks and edges rarely run.

use gradal_ir::{
    Block, ControlFlow, EdgeId, EntityMap, Function, Inst, Instruction, Likelihood, Loops,
};

pub(crate) struct Temperature {
    cold_blocks: EntityMap<Block, bool>,
    cold_edges: EntityMap<EdgeId, bool>,
    calling_loops: EntityMap<Block, bool>,
}

fn terminator(function: &Function, block: Block) -> Instruction {
    function.terminator(block).map_or(Instruction::Unreachable, |inst| function[inst])
}

impl Temperature {
    pub fn new(function: &Function, flow: &ControlFlow, loops: &Loops) -> Self {
        let mut temperature = Self {
            cold_blocks: EntityMap::new(function.block_count()),
            cold_edges: EntityMap::new(function.edge_count()),
            calling_loops: EntityMap::default(),
        };
        temperature.spread_backward(function, flow);
        // An unlikely way out of a loop is still certain in the end, unless the loop has a likelier one.
        let ordinary_exits =
            temperature.spread_forward(function, flow, loops, &EntityMap::default());
        if !loops.all().is_empty() {
            temperature.spread_forward(function, flow, loops, &ordinary_exits);
        }
        let waits = |inst: Inst| function[inst].call().is_some_and(|call| call.state.is_some());
        for &block in flow.order() {
            if !temperature.is_cold(block) && function.instructions(block).any(waits) {
                loops
                    .around(block)
                    .for_each(|around| temperature.calling_loops[around.header] = true);
            }
        }
        temperature
    }

    /// What can only lead to cold code is cold, unless it loops first.
    fn spread_backward(&mut self, function: &Function, flow: &ControlFlow) {
        for &block in flow.order()[1..].iter().rev() {
            let finishes = matches!(
                terminator(function, block),
                Instruction::Return { .. } | Instruction::TailCall(_)
            );
            let is_cold = |next| self.cold_blocks[next] && !flow.is_retreating(block, next);
            self.cold_blocks[block] =
                function.is_cold(block) || !finishes && function.successors(block).all(is_cold);
        }
    }

    /// What only cold edges lead to is cold. Takes and gives, by header, the loops that have an exit which is neither
    /// cold nor unlikely.
    fn spread_forward(
        &mut self,
        function: &Function,
        flow: &ControlFlow,
        loops: &Loops,
        ordinary_exits: &EntityMap<Block, bool>,
    ) -> EntityMap<Block, bool> {
        let mut found = EntityMap::default();
        for &block in flow.order() {
            let mut entries = flow
                .predecessors(block)
                .iter()
                .filter(|from| !flow.is_retreating(from.block, block));
            self.cold_blocks[block] |=
                block != function.entry() && entries.all(|from| self.cold_edges[from.edge]);
            let unlikely = match terminator(function, block) {
                Instruction::Branch { if_false: edge, likelihood: Likelihood::Likely, .. }
                | Instruction::Branch { if_true: edge, likelihood: Likelihood::Unlikely, .. }
                | Instruction::Invoke { exception: edge, .. } => Some(edge),
                _ => None,
            };
            let header = loops.innermost(block).map(|inner| inner.header);
            for edge in function.edges(block) {
                let target = function[edge].target;
                let left = header.filter(|&header| !loops.contains(header, target));
                let is_rare =
                    unlikely == Some(edge) && left.is_none_or(|header| ordinary_exits[header]);
                self.cold_edges[edge] =
                    self.cold_blocks[block] || self.cold_blocks[target] || is_rare;
                if let Some(header) =
                    left.filter(|_| !self.cold_edges[edge] && unlikely != Some(edge))
                {
                    found[header] = true;
                }
            }
        }
        found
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
