//! Removes what recording leaves behind, once, so that the partial evaluator does not step over it for every guest
//! instruction: empty blocks, copies, unused values and unused registers.

use rustc_hash::FxHashMap;

use crate::generic::{BlockId, Function, Operation, Register, Terminator};

pub(super) fn tidy(function: &mut Function) {
    bypass_empty_blocks(function);
    remove_unreachable_blocks(function);
    propagate_copies(function);
    remove_unused_values(function);
    renumber_registers(function);
}

/// Also gives each jump to a bare `return` its own, so that results are not merged only to be returned.
fn bypass_empty_blocks(function: &mut Function) {
    let count = function.blocks.len();
    let mut pinned = vec![false; count];
    let ends = function.loops.iter().flat_map(|found| [found.header, found.latch]);
    ends.chain(function.dispatch_header).for_each(|block| pinned[block.index()] = true);
    let mut destinations: Vec<BlockId> = (0..count as u32).map(BlockId).collect();
    for index in (0..count).rev() {
        function.blocks[index].terminator.retarget(|target| destinations[target.index()]);
        let Terminator::Jump(target) = function.blocks[index].terminator else { continue };
        let next = function.block(target);
        if next.instructions.is_empty()
            && !pinned[target.index()]
            && matches!(next.terminator, Terminator::Return(_))
        {
            function.blocks[index].terminator = next.terminator.clone();
        } else if function.blocks[index].instructions.is_empty() && !pinned[index] {
            destinations[index] = target;
        }
    }
}

fn remove_unreachable_blocks(function: &mut Function) {
    let mut reachable = vec![false; function.blocks.len()];
    reachable[0] = true;
    let (mut numbers, mut kept) = (Vec::new(), 0);
    for (index, block) in function.blocks.iter().enumerate() {
        numbers.push(BlockId(kept));
        if reachable[index] {
            kept += 1;
            block.terminator.for_each_successor(|next| reachable[next.index()] = true);
        }
    }
    let mut reachable = reachable.into_iter();
    function.blocks.retain(|_| reachable.next() == Some(true));
    let renumber = |block: BlockId| numbers[block.index()];
    function.blocks.iter_mut().for_each(|block| block.terminator.retarget(renumber));
    for found in &mut function.loops {
        (found.header, found.latch) = (renumber(found.header), renumber(found.latch));
    }
    function.dispatch_header = function.dispatch_header.map(renumber);
}

/// Within a block, reads a copy's source while neither has been assigned since.
fn propagate_copies(function: &mut Function) {
    let mut versions = vec![0u32; function.registers.len()];
    let mut copies: FxHashMap<Register, (Register, u32)> = FxHashMap::default();
    for block in &mut function.blocks {
        copies.clear();
        let original =
            |copies: &FxHashMap<Register, (Register, u32)>, versions: &[u32], register| {
                let current = copies
                    .get(&register)
                    .filter(|(source, version)| versions[source.index()] == *version);
                current.map_or(register, |&(source, _)| source)
            };
        for instruction in &mut block.instructions {
            instruction.operation.rename_operands(|operand| original(&copies, &versions, operand));
            for result in instruction.operation.results() {
                versions[result.index()] += 1;
                copies.remove(result);
            }
            if let Operation::Copy { result, source } = instruction.operation {
                copies.insert(result, (source, versions[source.index()]));
            }
        }
        for operand in block.terminator.operands_mut() {
            *operand = original(&copies, &versions, *operand);
        }
    }
}

/// Uses come after definitions except around a loop, so one backward walk finds nearly all.
fn remove_unused_values(function: &mut Function) {
    let mut uses = vec![0u32; function.registers.len()];
    function.parameters.iter().for_each(|parameter| uses[parameter.index()] += 1);
    for block in &function.blocks {
        block.terminator.operands().iter().for_each(|operand| uses[operand.index()] += 1);
        for instruction in &block.instructions {
            instruction.operation.for_each_operand(|operand| uses[operand.index()] += 1);
        }
    }
    for block in function.blocks.iter_mut().rev() {
        block.instructions.reverse();
        block.instructions.retain(|instruction| {
            let operation = &instruction.operation;
            let needed = matches!(operation, Operation::Call { .. })
                || uses[operation.results()[0].index()] > 0;
            if !needed {
                operation.for_each_operand(|operand| uses[operand.index()] -= 1);
            }
            needed
        });
        block.instructions.reverse();
        block.instructions.shrink_to_fit();
    }
}

fn renumber_registers(function: &mut Function) {
    let old_types = std::mem::take(&mut function.registers);
    let mut numbers = vec![None; old_types.len()];
    let mut renumber = |register: Register| {
        *numbers[register.index()].get_or_insert_with(|| {
            function.registers.push(old_types[register.index()]);
            Register(function.registers.len() as u32 - 1)
        })
    };
    function.parameters.iter_mut().for_each(|parameter| *parameter = renumber(*parameter));
    for block in &mut function.blocks {
        for instruction in &mut block.instructions {
            instruction.operation.rename_operands(&mut renumber);
            instruction
                .operation
                .results_mut()
                .iter_mut()
                .for_each(|result| *result = renumber(*result));
        }
        block
            .terminator
            .operands_mut()
            .iter_mut()
            .for_each(|operand| *operand = renumber(*operand));
    }
}
