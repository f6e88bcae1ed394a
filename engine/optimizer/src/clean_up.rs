//! Tidies the control-flow graph.
//!
//! Ensures: no parameter always receives one value or its neighbour's, no branch is decided by a constant, a
//! branch whose one side only deoptimizes is a guard, and a block that is its predecessor's only successor is part of
//! it.
//! Cost: a few walks over the blocks, and one over the operands if a parameter went.

use gradal_ir::{
    Block, Case, CompareOp, ControlFlow, Definition, EdgeId, EntityMap, Function, Inst,
    Instruction, Likelihood, Predecessor, Type, Value,
};

use crate::Settings;
use crate::pipeline::{Context, Wake};
use crate::rewrite::{
    Replacements, StateMapper, Substitution, Values, is_cycle_entry, is_invoke_result, jump_along,
    retain_parameters, terminator_of,
};

/// Each round takes back one level of nesting; what is left after these is correct, merely untidy.
const MAXIMUM_ROUNDS: usize = 8;
/// The most boxes that an exit may make and still become a guard.
const MAXIMUM_EXIT_BOXES: usize = 256;
/// How far back a parameter looks for its twin.
const TWIN_DISTANCE: usize = 16;

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let mut woken = Wake::NONE;
    for _ in 0..MAXIMUM_ROUNDS {
        let flow = context.flow(function);
        woken = woken | remove_redundant_parameters(function, &flow);
        let blocks = join_blocks(function, &flow);
        let changed = simplify_terminators(function, &flow, &blocks, context.settings, &mut woken);
        if changed || blocks.len() < flow.order().len() {
            context.forget_flow();
        }
        if !changed {
            break;
        }
        woken = woken | Wake::DEAD_CODE;
    }
    woken
}

fn remove_redundant_parameters(function: &mut Function, flow: &ControlFlow) -> Wake {
    let mut replacements = Replacements::default();
    let mut merges: Vec<Block> = flow.order()[1..].to_vec();
    merges.retain(|&block| !function.parameters(block).is_empty());
    // Without cycles, one pass in order sees every argument in its final form.
    let has_cycle = merges.iter().any(|&block| is_cycle_entry(flow, block));
    let (mut changed, mut in_merge) = (true, false);
    while std::mem::take(&mut changed) {
        for &block in &merges {
            let predecessors = flow.predecessors(block);
            for (position, &parameter) in function.parameters(block).iter().enumerate() {
                if replacements.resolve(parameter) != parameter {
                    continue;
                }
                let arguments =
                    predecessors.iter().map(|from| function.edge_arguments(from.edge)[position]);
                let mut others = arguments
                    .map(|value| replacements.resolve(value))
                    .filter(|&value| value != parameter);
                if let Some(first) =
                    others.next().filter(|&first| others.all(|other| other == first))
                    && (predecessors.len() == 1 || !is_invoke_result(function, first))
                {
                    replacements.insert(parameter, first);
                    changed = has_cycle;
                    in_merge |= predecessors.len() > 1;
                }
            }
        }
    }
    for &block in merges.iter().filter(|&&block| flow.predecessors(block).len() > 1) {
        in_merge |= merge_twins(function, flow, block, &mut replacements);
    }
    for &block in &merges {
        retain_parameters(function, block, flow.predecessors(block), |value| {
            replacements.resolve(value) == value
        });
    }
    replacements.apply(function);
    (Wake::SIMPLIFY | Wake::UNBOX | Wake::THREAD).when(in_merge)
}

/// Replaces each parameter that always receives the same as an earlier one of its block. Says whether there was any.
fn merge_twins(
    function: &Function,
    flow: &ControlFlow,
    block: Block,
    replacements: &mut Replacements,
) -> bool {
    let (parameters, mut found) = (function.parameters(block), false);
    for (position, &parameter) in parameters.iter().enumerate() {
        let is_twin = |&earlier: &usize| {
            let agree = |from: &Predecessor| {
                let [left, right] = [earlier, position]
                    .map(|at| replacements.resolve(function.edge_arguments(from.edge)[at]));
                left == right || (left, right) == (parameters[earlier], parameter)
            };
            flow.predecessors(block).iter().all(agree)
                && replacements.resolve(parameter) == parameter
        };
        if let Some(earlier) = (position.saturating_sub(TWIN_DISTANCE)..position).find(is_twin) {
            replacements.insert(parameter, parameters[earlier]);
            found = true;
        }
    }
    found
}

/// Appends each block that has one predecessor, a jump, to it. Returns the blocks that remain, in order.
fn join_blocks(function: &mut Function, flow: &ControlFlow) -> Vec<Block> {
    let mut remaining = Vec::with_capacity(flow.order().len());
    for &block in flow.order() {
        if function.terminator(block).is_none() {
            continue;
        }
        remaining.push(block);
        while let Instruction::Jump { edge } = terminator_of(function, block)
            && let next = function[edge].target
            && flow.predecessors(next).len() == 1
        {
            for inst in function.take_body(next).into_iter().chain(function.take_terminator(next)) {
                function.place(block, inst);
            }
            function.set_cold(
                block,
                block != function.entry() && function.is_cold(block) | function.is_cold(next),
            );
        }
    }
    remaining
}

/// Returns whether any edge changed. Successors come first, so that chains of empty blocks take one step each.
fn simplify_terminators(
    function: &mut Function,
    flow: &ControlFlow,
    blocks: &[Block],
    settings: &Settings,
    woken: &mut Wake,
) -> bool {
    let mut changed = false;
    let mut skippable = EntityMap::<Block, Option<EdgeId>>::new(function.block_count());
    let mut edges = Vec::new();
    for &block in blocks.iter().rev() {
        if let Instruction::Jump { edge } = terminator_of(function, block)
            && function.body(block).is_empty()
            && !is_cycle_entry(flow, block)
        {
            // The target has other predecessors, so this block dominates it only as a loop's preheader. Otherwise
            // nothing but the jump can use its parameters.
            let target = function[edge].target;
            let enters_cycle = is_cycle_entry(flow, target) && !flow.is_retreating(block, target);
            let keeps_coldness = !function.is_cold(block) || function.is_cold(target);
            skippable[block] = (keeps_coldness && !enters_cycle).then_some(edge);
        }
        edges.clear();
        edges.extend(function.edges(block));
        for &edge in &edges {
            if let Some(onward) = skippable[function[edge].target] {
                skip_block(function, edge, onward);
                changed = true;
            }
        }
        *woken = *woken | Wake::DEAD_CODE.when(trim_exit(function, block));
        changed |= simplify_switch(function, block);
        changed |= simplify_branch(function, block, settings);
    }
    changed
}

/// Before a deoptimization, drops the guards that lead to the same place, and what they guard.
fn trim_exit(function: &mut Function, block: Block) -> bool {
    let Instruction::Deoptimize { state, reason } = terminator_of(function, block) else {
        return false;
    };
    let same_exit = |inst: Inst| match function[inst] {
        Instruction::Guard { state: other, reason: why, .. } => (other, why) == (state, reason),
        _ => false,
    };
    let idle = |&&inst: &&Inst| same_exit(inst) || function.effects(&function[inst]).is_removable();
    let Some(&first) =
        function.body(block).iter().rev().take_while(idle).filter(|&&inst| same_exit(inst)).last()
    else {
        return false;
    };
    let mut reached = false;
    function.retain_body(block, |_, inst| {
        reached |= inst == first;
        !reached
    });
    true
}

/// Leads `edge` straight to where `onward`, the only way out of its empty target, goes.
fn skip_block(function: &mut Function, edge: EdgeId, onward: EdgeId) {
    let substitute = |&value: &Value| match function.definition(value) {
        Definition::Parameter(block, position) if block == function[edge].target => {
            function.edge_arguments(edge)[position as usize]
        }
        _ => value,
    };
    let arguments: Values = function.edge_arguments(onward).iter().map(substitute).collect();
    function.redirect_edge(edge, function[onward].target, &arguments);
}

fn same_edge(function: &Function, left: EdgeId, right: EdgeId) -> bool {
    function[left].target == function[right].target
        && function.edge_arguments(left) == function.edge_arguments(right)
}

fn is_impossible(function: &Function, edge: EdgeId) -> bool {
    let target = function[edge].target;
    function.body(target).is_empty() && terminator_of(function, target) == Instruction::Unreachable
}

fn simplify_switch(function: &mut Function, block: Block) -> bool {
    let Instruction::Switch { value, cases, mut default } = terminator_of(function, block) else {
        return false;
    };
    let mut kept: Vec<Case> = function[cases].to_vec();
    if let Some(word) = function.as_constant(value) {
        default = kept.drain(..).find(|case| case.value == word).map_or(default, |case| case.edge);
    }
    kept.retain(|case| !is_impossible(function, case.edge));
    if is_impossible(function, default) {
        default = kept.pop().map_or(default, |case| case.edge);
    }
    kept.retain(|case| !same_edge(function, case.edge, default));
    let terminator = function.terminator(block).expect("the switch is there");
    function[terminator] = match kept[..] {
        [] => Instruction::Jump { edge: default },
        [only] => {
            let expected = function.constant(function.type_of(value), only.value);
            function.set_current_position(function.position_of(terminator));
            let condition = function.at(block).compare(CompareOp::Equal, value, expected);
            Instruction::Branch {
                condition,
                if_true: only.edge,
                if_false: default,
                likelihood: Likelihood::Even,
            }
        }
        _ if kept.len() == cases.len() => return false,
        _ => Instruction::Switch { value, cases: function.case_list(&kept), default },
    };
    true
}

fn simplify_branch(function: &mut Function, block: Block, settings: &Settings) -> bool {
    let Instruction::Branch { condition, if_true, if_false, .. } = terminator_of(function, block)
    else {
        return false;
    };
    let taken = match function.as_constant(condition) {
        Some(0) => if_false,
        Some(_) => if_true,
        None if is_impossible(function, if_true) => if_false,
        None if is_impossible(function, if_false) || same_edge(function, if_true, if_false) => {
            if_true
        }
        None if settings.convert_deopts_to_guards
            && add_guard(function, block, condition, true, if_false) =>
        {
            if_true
        }
        None if settings.convert_deopts_to_guards
            && add_guard(function, block, condition, false, if_true) =>
        {
            if_false
        }
        None if pass_condition(function, block, condition, if_true, if_false) => if_true,
        None => return false,
    };
    jump_along(function, block, taken);
    true
}

/// If `exit` leads to nothing but a deoptimization, adds a guard that does the same.
fn add_guard(
    function: &mut Function,
    block: Block,
    condition: Value,
    expected: bool,
    exit: EdgeId,
) -> bool {
    let target = function[exit].target;
    let Instruction::Deoptimize { mut state, reason } = terminator_of(function, target) else {
        return false;
    };
    let body = function.body(target);
    // Boxes cost nothing where they stand, so they can move in front of the guard.
    if body.len() > MAXIMUM_EXIT_BOXES
        || !body.iter().all(|&inst| matches!(function[inst], Instruction::Box { .. }))
    {
        return false;
    }
    if !body.is_empty() || !function.parameters(target).is_empty() {
        // A box of a virtual object is made anew with the state.
        let body: Vec<_> = body
            .iter()
            .copied()
            .filter(|&inst| function.as_virtual(function.result(inst)).is_none())
            .collect();
        let given = function
            .parameters(target)
            .iter()
            .copied()
            .zip(function.edge_arguments(exit).iter().copied());
        let values = given.collect();
        let mut substitution = Substitution::new(function, block, |_: &mut Function, value| value);
        substitution.values = values;
        body.into_iter().for_each(|inst| substitution.copy(inst));
        state = substitution.map_state(state);
    }
    let guard = function.at(block).guard(condition, expected, state, reason);
    function.set_position(
        guard,
        function.position_of(function.terminator(target).expect("the exit is there")),
    );
    true
}

/// If the edges differ only in passing true and false, makes `if_true` pass the condition or its opposite.
fn pass_condition(
    function: &mut Function,
    block: Block,
    condition: Value,
    if_true: EdgeId,
    if_false: EdgeId,
) -> bool {
    let is_boolean = |value| {
        function.type_of(value) == Type::BOOL
            && function.as_constant(value).is_some_and(|word| word < 2)
    };
    let pairs = function
        .edge_arguments(if_true)
        .iter()
        .copied()
        .zip(function.edge_arguments(if_false).iter().copied());
    let pairs: Vec<_> = if function[if_true].target == function[if_false].target {
        pairs.collect()
    } else {
        return false;
    };
    if !pairs.iter().all(|&(left, right)| left == right || is_boolean(left) && is_boolean(right)) {
        return false;
    }
    let arguments = function[if_true].arguments;
    for (position, (left, _)) in
        pairs.into_iter().enumerate().filter(|(_, (left, right))| left != right)
    {
        let direct = function.as_constant(left) == Some(1);
        function[arguments][position] =
            if direct { condition } else { function.at(block).negate(condition) };
    }
    true
}
