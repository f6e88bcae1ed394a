//! Undoing construction, so that a producer can try a loop again with weaker assumptions.

use super::{Definition, Function};

/// The sizes of a function's arenas at some moment.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    values: usize,
    insts: usize,
    blocks: usize,
    edges: usize,
    states: usize,
    virtuals: usize,
    value_pool: usize,
    case_pool: usize,
    field_pool: usize,
    edge_journal: usize,
}

impl Function {
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            values: self.values.len(),
            insts: self.insts.len(),
            blocks: self.blocks.len(),
            edges: self.edges.len(),
            states: self.states.len(),
            virtuals: self.virtuals.len(),
            value_pool: self.value_pool.len(),
            case_pool: self.case_pool.len(),
            field_pool: self.field_pool.len(),
            edge_journal: self.edge_journal.len(),
        }
    }

    /// Removes everything made since `checkpoint`, in time proportional to that: blocks, states, values (constants
    /// too), and the parameters, instructions and terminators added to older blocks. Callees and positions stay
    /// valid. Of the edits to older things, only `redirect_edge` and `extend_edge` are undone.
    pub fn rollback(&mut self, checkpoint: Checkpoint) {
        for (edge, contents) in self.edge_journal.drain(checkpoint.edge_journal..).rev() {
            self.edges[edge.index()] = contents;
        }
        self.blocks.truncate(checkpoint.blocks);
        for data in self.insts.drain(checkpoint.insts..) {
            if let Some(block) = self.blocks.get_mut(data.block.index()) {
                block.terminator.take_if(|inst| inst.index() >= checkpoint.insts);
                while block.body.last().is_some_and(|inst| inst.index() >= checkpoint.insts) {
                    block.body.pop();
                }
            }
        }
        for data in self.values.drain(checkpoint.values..) {
            match data.definition {
                Definition::Constant(word) => {
                    self.constant_index.remove(&(data.ty, word));
                }
                Definition::Parameter(block, position) if block.index() < checkpoint.blocks => {
                    self.blocks[block.index()].parameters.truncate(position as usize);
                }
                _ => {}
            }
        }
        self.edges.truncate(checkpoint.edges);
        self.states.truncate(checkpoint.states);
        self.virtuals.truncate(checkpoint.virtuals);
        self.value_pool.truncate(checkpoint.value_pool);
        self.case_pool.truncate(checkpoint.case_pool);
        self.field_pool.truncate(checkpoint.field_pool);
    }
}
