//! Runs the start of a loop's first iteration once more, in front of the loop, if that has invariant guards or loads.
//! `simplify` then finds the loop's own redundant.
//!
//! Only instructions without effects are copied, and all of them, variant ones too. So each copy stays behind every
//! test that its original was behind, and a copied guard fails exactly as the first iteration would have.

use gradal_ir::{AliasClass, Dominators, Function, Inst, Instruction, Loop, Loops, Value};
use smallvec::SmallVec;

use crate::pipeline::{Context, Wake};
use crate::rewrite::{Substitution, add_preheaders};

const MAXIMUM_COPIED: usize = 96;

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = add_preheaders(function, context);
    let dominators = Dominators::new(&flow);
    let mut woken = Wake::NONE;
    for current in Loops::new(&flow, &dominators).all() {
        let entry = flow.predecessors(current.header)[0];
        let is_outside = |value| function.defining_block(value) != Some(current.header);
        let prefix = worthwhile_prefix(function, current, is_outside);
        if prefix.is_empty() {
            continue;
        }
        let arguments = function.edge_arguments(entry.edge).iter().copied();
        let values = function.parameters(current.header).iter().copied().zip(arguments).collect();
        let mut substitution =
            Substitution::new(function, entry.block, |_: &mut Function, value| value);
        substitution.values = values;
        prefix.into_iter().for_each(|inst| substitution.copy(inst));
        woken = Wake::SIMPLIFY | Wake::DEAD_CODE;
    }
    woken
}

/// The header's instructions up to the last invariant guard or load that no effect precedes.
fn worthwhile_prefix(
    function: &Function,
    current: &Loop,
    is_outside: impl Fn(Value) -> bool,
) -> Vec<Inst> {
    let mut written = SmallVec::<[AliasClass; 16]>::new();
    for inst in current.blocks.iter().flat_map(|&block| function.instructions(block)) {
        let class =
            function.effects(&function[inst]).writes.filter(|class| !written.contains(class));
        written.extend(class);
        if class == Some(AliasClass::ANY) {
            break;
        }
    }
    let (mut prefix, mut length, mut invariant) = (Vec::new(), 0, SmallVec::<[Value; 32]>::new());
    for &inst in function.body(current.header).iter().take(MAXIMUM_COPIED) {
        let (effects, is_guard) = (
            function.effects(&function[inst]),
            matches!(function[inst], Instruction::Guard { .. }),
        );
        if !is_guard
            && (!effects.is_removable() || effects.allocates || function[inst].call().is_some())
        {
            break;
        }
        // A box of a virtual object is made anew with each state.
        if function.results(inst).any(|result| function.as_virtual(result).is_some()) {
            continue;
        }
        prefix.push(inst);
        let mut stays = !effects.uses_address
            && !written.iter().any(|&class| effects.reads.is_some_and(|read| read.overlaps(class)));
        function.for_each_operand(inst, |operand| {
            stays &= is_outside(operand) || invariant.contains(&operand)
        });
        if stays {
            invariant.extend(function.results(inst));
            if is_guard || matches!(function[inst], Instruction::Load { .. }) {
                length = prefix.len();
            }
        }
    }
    prefix.truncate(length);
    prefix
}
