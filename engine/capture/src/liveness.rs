//! Which registers are live where.
//!
//! Cost: proportional to the total size of the answer, as each use is traced backwards only until it meets a block
//! that assigns the register or already has it live.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::generic::{BlockId, Function, Point, Register};

type Cached = OnceLock<Box<[Register]>>;

pub(crate) struct Liveness {
    live_in: Vec<Vec<Register>>,
    /// By block, then by instruction.
    live_before: Vec<OnceLock<Box<[Cached]>>>,
}

impl Liveness {
    pub fn new(function: &Function) -> Liveness {
        let block_count = function.blocks.len();
        let mut predecessors = vec![Vec::new(); block_count];
        // By register: the blocks that read it before assigning it, and those that assign it.
        let mut readers = vec![Vec::new(); function.registers.len()];
        let mut writers = vec![Vec::new(); function.registers.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            block.terminator.for_each_successor(|next| predecessors[next.index()].push(index));
            let mut read = |register: Register, writers: &[Vec<usize>]| {
                if writers[register.index()].last() != Some(&index) {
                    readers[register.index()].push(index);
                }
            };
            if function.dispatch_header == Some(BlockId(index as u32)) {
                function.parameters.iter().for_each(|&parameter| read(parameter, &writers));
            }
            for instruction in &block.instructions {
                instruction.operation.for_each_operand(|operand| read(operand, &writers));
                for result in instruction.operation.results() {
                    writers[result.index()].push(index);
                }
            }
            block.terminator.operands().iter().for_each(|&operand| read(operand, &writers));
        }

        let mut live_in = vec![Vec::new(); block_count];
        let mut assigned = vec![None; block_count];
        for ((register, mut pending), writers) in (0..).map(Register).zip(readers).zip(writers) {
            writers.into_iter().for_each(|block| assigned[block] = Some(register));
            while let Some(block) = pending.pop() {
                if live_in[block].last() != Some(&register) {
                    live_in[block].push(register);
                    let earlier = predecessors[block].iter();
                    pending.extend(earlier.filter(|&&other| assigned[other] != Some(register)));
                }
            }
        }
        Liveness { live_in, live_before: (0..block_count).map(|_| OnceLock::new()).collect() }
    }

    pub fn live_in(&self, block: BlockId) -> &[Register] {
        &self.live_in[block.index()]
    }

    pub fn live_before(&self, function: &Function, point: Point) -> &[Register] {
        if point.index == 0 {
            return self.live_in(point.block);
        }
        let block = function.block(point.block);
        let points = self.live_before[point.block.index()]
            .get_or_init(|| block.instructions.iter().map(|_| OnceLock::new()).collect());
        points[point.index as usize - 1].get_or_init(|| {
            let mut live: BTreeSet<Register> =
                block.terminator.operands().iter().copied().collect();
            block.terminator.for_each_successor(|next| live.extend(self.live_in(next)));
            for instruction in block.instructions[point.index as usize..].iter().rev() {
                for result in instruction.operation.results() {
                    live.remove(result);
                }
                instruction.operation.for_each_operand(|operand| {
                    live.insert(operand);
                });
            }
            live.into_iter().collect()
        })
    }
}
