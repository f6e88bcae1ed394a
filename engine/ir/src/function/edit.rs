//! Changing what a function already holds.
//!
//! `function[inst] = instruction` also works, provided the result types stay the same.

use smallvec::SmallVec;

use super::{Definition, Function};
use crate::{Block, EdgeId, Inst, List, Value};

impl Function {
    /// Puts an instruction that is in no block at the end of `block`'s body, or makes it the terminator.
    #[inline]
    pub fn place(&mut self, block: Block, inst: Inst) {
        let data = &mut self.insts[inst.index()];
        data.block = block;
        if data.instruction.is_terminator() {
            self.blocks[block.index()].terminator = Some(inst);
        } else {
            self.blocks[block.index()].body.push(inst);
        }
    }

    /// Empties the block's body. A pass rewrites a block by taking its body, then placing what it keeps and
    /// appending what it adds.
    pub fn take_body(&mut self, block: Block) -> SmallVec<[Inst; 8]> {
        std::mem::take(&mut self.blocks[block.index()].body)
    }

    pub fn take_terminator(&mut self, block: Block) -> Option<Inst> {
        self.blocks[block.index()].terminator.take()
    }

    pub fn retain_body(&mut self, block: Block, mut keep: impl FnMut(&Function, Inst) -> bool) {
        let mut body = self.take_body(block);
        body.retain(|inst| keep(self, *inst));
        self.blocks[block.index()].body = body;
    }

    /// Drops the parameters for which `keep(position, parameter)` is false. The caller updates the edges.
    pub fn retain_parameters(&mut self, block: Block, mut keep: impl FnMut(usize, Value) -> bool) {
        let (mut old_position, mut new_position) = (0, 0);
        self.blocks[block.index()].parameters.retain(|parameter| {
            let kept = keep(old_position, *parameter);
            old_position += 1;
            if kept {
                self.values[parameter.index()].definition =
                    Definition::Parameter(block, new_position);
                new_position += 1;
            }
            kept
        });
    }

    /// Drops the arguments at the positions for which `keep` is false.
    pub fn retain_edge_arguments(&mut self, edge: EdgeId, mut keep: impl FnMut(usize) -> bool) {
        let start = self.value_pool.len();
        for (position, index) in self[edge].arguments.range().enumerate() {
            if keep(position) {
                self.value_pool.push(self.value_pool[index]);
            }
        }
        self[edge].arguments = List::tail(&self.value_pool, start);
    }

    /// Gives an edge a new target and arguments. A rollback undoes this.
    pub fn redirect_edge(&mut self, edge: EdgeId, target: Block, arguments: &[Value]) {
        self.edge_journal.push((edge, self[edge]));
        self[edge].target = target;
        self[edge].arguments = self.value_list(arguments);
    }

    /// Adds arguments for parameters that the edge's target has gained. A rollback undoes this.
    pub fn extend_edge(&mut self, edge: EdgeId, arguments: &[Value]) {
        self.edge_journal.push((edge, self[edge]));
        let start = self.value_pool.len();
        self.value_pool.extend_from_within(self[edge].arguments.range());
        self.value_pool.extend_from_slice(arguments);
        self[edge].arguments = List::tail(&self.value_pool, start);
    }

    /// Replaces the values that [`Self::for_each_operand`] visits.
    #[inline]
    pub fn map_operands(&mut self, inst: Inst, mut map: impl FnMut(Value) -> Value) {
        self[inst].visit_inline_operands(|operand| *operand = map(*operand));
        let list = self[inst].operand_list();
        self[list].iter_mut().for_each(|operand| *operand = map(*operand));
    }

    /// Replaces every use of every value: in instructions, edges, states and virtual objects, dead ones included.
    pub fn map_all_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        for data in &mut self.insts {
            data.instruction.visit_inline_operands(|operand| *operand = map(*operand));
        }
        let fields = self.field_pool.iter_mut().map(|field| &mut field.value);
        self.value_pool.iter_mut().chain(fields).for_each(|value| *value = map(*value));
    }
}
