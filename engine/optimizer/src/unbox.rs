//! Replaces a `Tagged` parameter that always receives boxes of one kind by their payload.
//!
//! ```text
//! jump head(box 2, 0)           jump head(0)
//! head(sum: tagged):       →    head(n: i64):
//!                                 sum = box 2, n
//! ```
//!
//! Parameters that feed each other are assumed to agree until an argument shows otherwise, so loops work.

use gradal_ir::{Block, ControlFlow, Definition, EntityMap, Function, Type, Value};

use crate::pipeline::{Context, Wake};
use crate::rewrite::{Replacements, Values, retain_parameters};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Unseen,
    Boxed(u8, Option<Type>),
    Mixed,
}

impl Kind {
    fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, kind) | (kind, Self::Unseen) => kind,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    let flow = context.flow(function);
    let mut candidates: Vec<(Block, usize, Value)> = Vec::new();
    for &block in &flow.order()[1..] {
        let parameters = function.parameters(block).iter().enumerate();
        let tagged =
            parameters.filter(|&(_, &parameter)| function.type_of(parameter) == Type::Tagged);
        candidates.extend(tagged.map(|(position, &parameter)| (block, position, parameter)));
    }
    let kinds = infer_kinds(function, &flow, &mut candidates);
    if candidates.is_empty() {
        return Wake::NONE;
    }

    let mut replacements = Replacements::new(function);
    for group in candidates.chunk_by(|left, right| left.0 == right.0) {
        let block = group[0].0;
        let body = function.take_body(block);
        for &(_, _, parameter) in group {
            let Kind::Boxed(tag, ty) = kinds[parameter] else {
                unreachable!("the others were dropped")
            };
            let payload = ty.map(|ty| function.add_parameter(block, ty));
            replacements.insert(parameter, function.at(block).box_value(tag, payload));
        }
        body.into_iter().for_each(|inst| function.place(block, inst));
    }
    for group in candidates.chunk_by(|left, right| left.0 == right.0) {
        let block = group[0].0;
        for from in flow.predecessors(block) {
            let arguments = function.edge_arguments(from.edge);
            let payload =
                |position: usize| function.as_box(replacements.resolve(arguments[position]))?.1;
            let payloads: Values =
                group.iter().filter_map(|&(_, position, _)| payload(position)).collect();
            function.extend_edge(from.edge, &payloads);
        }
        retain_parameters(function, block, flow.predecessors(block), |value| {
            replacements.resolve(value) == value
        });
    }
    replacements.apply(function);
    Wake::SIMPLIFY | Wake::CLEAN_UP | Wake::DEAD_CODE
}

/// Leaves in `candidates` those of one kind.
fn infer_kinds(
    function: &Function,
    flow: &ControlFlow,
    candidates: &mut Vec<(Block, usize, Value)>,
) -> EntityMap<Value, Kind> {
    let mut kinds = EntityMap::filled(0, Kind::Unseen);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        candidates.retain(|&(block, position, parameter)| {
            let kind_of =
                |argument| match (function.as_box(argument), function.definition(argument)) {
                    (Some((tag, payload)), _) => {
                        Kind::Boxed(tag, payload.map(|payload| function.type_of(payload)))
                    }
                    (_, Definition::Parameter(owner, _)) if owner != function.entry() => {
                        kinds[argument]
                    }
                    _ => Kind::Mixed,
                };
            let arguments = flow
                .predecessors(block)
                .iter()
                .map(|from| function.edge_arguments(from.edge)[position]);
            let kind = arguments.map(kind_of).fold(Kind::Unseen, Kind::union);
            changed |= std::mem::replace(&mut kinds[parameter], kind) != kind;
            kind != Kind::Mixed
        });
    }
    kinds
}
