//! Moves loop-invariant computations in front of their loop.
//!
//! A hoisted value holds a register throughout the loop, so a cheap one moves only if every iteration computes it and
//! the loop makes no call. Loads and guards stay: they are `peel`'s business.

use gradal_ir::{BinaryOp, Block, Dominators, Function, Inst, Instruction, Loops, UnaryOp, Value};

use crate::pipeline::{Context, Wake};
use crate::rewrite::{add_preheaders, is_cycle_entry};

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = context.flow(function);
    if !flow.order().iter().any(|&block| is_cycle_entry(&flow, block)) {
        return Wake::NONE;
    }
    let flow = add_preheaders(function, context);
    let dominators = Dominators::new(&flow);
    let loops = Loops::new(&flow, &dominators);
    let mut emptied = false;
    for current in loops.all().iter().rev() {
        let (preheader, latches) =
            flow.predecessors(current.header).split_first().expect("a loop is entered");
        let is_invariant = |function: &Function, value: Value| {
            function
                .defining_block(value)
                .is_none_or(|block| dominators.dominates(block, preheader.block))
        };
        let calls = |&block: &Block| {
            !function.is_cold(block)
                && function.instructions(block).any(|inst| function[inst].call().is_some())
        };
        let has_calls = current.blocks.iter().any(calls);
        for &block in current.blocks.iter().filter(|&&block| loops.depth(block) == current.depth) {
            if function.is_cold(block) {
                continue;
            }
            let always_runs = latches.iter().all(|latch| dominators.dominates(block, latch.block));
            let body = function.take_body(block);
            let had_any = !body.is_empty();
            for inst in body {
                let mut moves = match cost(function, inst) {
                    Cost::Pinned => false,
                    Cost::Cheap => always_runs && !has_calls,
                    Cost::Dear => true,
                };
                function.for_each_operand(inst, |operand| {
                    moves = moves && is_invariant(function, operand)
                });
                function.place(if moves { preheader.block } else { block }, inst);
            }
            emptied |= had_any && function.body(block).is_empty();
        }
    }
    Wake::CLEAN_UP.when(emptied)
}

enum Cost {
    Pinned,
    Cheap,
    Dear,
}

fn cost(function: &Function, inst: Inst) -> Cost {
    match function[inst] {
        ref impure if !function.effects(impure).is_pure() => Cost::Pinned,
        // A test is free beside its branch, and a box is free anywhere.
        Instruction::Compare { .. } | Instruction::Overflows { .. } | Instruction::Box { .. } => {
            Cost::Pinned
        }
        Instruction::Unary { op: UnaryOp::Sqrt, .. }
        | Instruction::Binary { op: BinaryOp::FloatDiv, .. } => Cost::Dear,
        Instruction::Binary { op, .. } if op.is_division() => Cost::Dear,
        _ => Cost::Cheap,
    }
}
