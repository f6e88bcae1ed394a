//! Joining paths, with a block parameter for each value in which they differ.

use std::cmp::Reverse;

use gradal_ir::{Block, Type, Value};
use smallvec::SmallVec;

use crate::known::{Boxed, Known, Payload, Scalar};
use crate::path::Edge;
use crate::{Evaluator, Result};

/// Past this many paths at one place they all merge, even those that differ in constants.
const MAXIMUM_SEPARATE_PATHS: usize = 48;

/// How much of a value a block parameter has to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Join {
    Nothing,
    /// All but the tag, if that is known.
    Payload,
    Whole,
}

impl Join {
    /// What it takes for `template` to stand for `other` too.
    pub fn between(template: &Known, other: &Known) -> Join {
        match (template, other) {
            _ if template.is_same(other) => Join::Nothing,
            (Known::Scalar(Scalar::Value(value)), _) if other.origin() == Some(*value) => {
                Join::Nothing
            }
            (Known::Boxed(left), Known::Boxed(right)) if left.tag == right.tag => Join::Payload,
            _ => Join::Whole,
        }
    }
}

fn belong_together(left: &Edge, right: &Edge) -> bool {
    // An instruction is evaluated once, whatever calls came before it.
    (left.starts_instruction || left.path.has_same_call(&right.path))
        && left.values.iter().zip(&right.values).all(|(left, right)| {
            left.steering() == right.steering() && left.field() == right.field()
        })
}

impl Evaluator<'_> {
    /// Removes the edge whose turn it is, merged with those that should go on with it.
    pub(crate) fn merge_next(&mut self, queue: &mut Vec<Edge>) -> Result<Edge> {
        let first =
            (0..queue.len()).min_by_key(|&index| (queue[index].turn, Reverse(queue[index].key)));
        let first = queue.remove(first.expect("the queue is not empty"));
        let arrived = queue.iter().filter(|edge| edge.key == first.key).count();
        if arrived == 0 {
            return Ok(first);
        }
        // In a dispatch loop, paths that differ in the next position must stay apart however many they are.
        let others =
            queue.iter().filter(|edge| edge.key == first.key && !belong_together(&first, edge));
        let is_crowded = arrived >= MAXIMUM_SEPARATE_PATHS
            && self.frame().function.dispatch_header.is_none()
            && others.count() >= MAXIMUM_SEPARATE_PATHS;
        let joins = |edge: &mut Edge| {
            edge.key == first.key && (is_crowded || belong_together(&first, edge))
        };
        let mut group: Vec<Edge> = queue.extract_if(.., joins).collect();
        if group.is_empty() {
            return Ok(first);
        }
        group.insert(0, first);
        self.merge(group)
    }

    pub(crate) fn merge(&mut self, mut edges: Vec<Edge>) -> Result<Edge> {
        if edges.len() == 1 {
            return Ok(edges.remove(0));
        }
        if !edges.iter().all(|edge| edge.path.has_same_call(&edges[0].path)) {
            for edge in &mut edges {
                self.flush_call(&mut edge.path)?;
            }
        }
        if edges[1..].iter().all(|edge| edge.is_like(&edges[0])) {
            let block = self.graph.new_block();
            edges.iter().for_each(|edge| _ = self.graph.at(edge.path.block).jump(block, &[]));
            let mut merged = edges.swap_remove(0);
            merged.path.block = block;
            merged.path.restart.take_if(|own| !edges.iter().all(|edge| edge.path.restarts_at(own)));
            return Ok(merged);
        }
        let mut merged = edges[0].clone();
        let mut joins = vec![Join::Nothing; merged.components().count()];
        let mut share_origin = vec![true; joins.len()];
        for edge in &edges[1..] {
            for (index, (template, other)) in merged.components().zip(edge.components()).enumerate()
            {
                if template != other {
                    joins[index] = joins[index].max(Join::between(template, other));
                    share_origin[index] &=
                        template.origin().is_some() && template.origin() == other.origin();
                }
            }
            merged.path.restart.take_if(|own| !edge.path.restarts_at(own));
        }
        // Where tests of one value's tag meet again, that value serves for all.
        for ((known, join), shared) in merged.components_mut().zip(&mut joins).zip(share_origin) {
            if let Some(origin) = known.origin().filter(|_| shared && *join == Join::Whole) {
                (*known, *join) = (Known::value(origin), Join::Nothing);
            }
        }
        self.open_block(&mut merged, &mut joins);
        for edge in &edges {
            self.jump(edge, merged.path.block, &joins)?;
        }
        Ok(merged)
    }

    /// Moves `edge` to a new block that has the parameters which `joins` asks for. Afterwards a join is `Payload`
    /// only where the parameter is just a payload.
    pub(crate) fn open_block(&mut self, edge: &mut Edge, joins: &mut [Join]) {
        let block = self.graph.new_block();
        edge.path.block = block;
        for (known, join) in
            edge.components_mut().zip(joins).filter(|(_, join)| **join != Join::Nothing)
        {
            let tag = known.tag().filter(|_| *join == Join::Payload);
            *known = match tag.map(|tag| (tag, self.payload_of(tag))) {
                Some((tag, Payload::Of(ty))) => {
                    let payload = Some(Scalar::Value(self.graph.add_parameter(block, ty)));
                    Known::Boxed(Boxed { tag, payload, origin: None })
                }
                _ => {
                    *join = Join::Whole;
                    Known::value(self.graph.add_parameter(block, self.type_of(known)))
                }
            };
        }
    }

    /// Ends `edge` with a jump to a block that [`Self::open_block`] made.
    pub(crate) fn jump(&mut self, edge: &Edge, block: Block, joins: &[Join]) -> Result<()> {
        let mut arguments = SmallVec::<[Value; 8]>::new();
        for (&known, &join) in
            edge.components().zip(joins).filter(|(_, join)| **join != Join::Nothing)
        {
            let ty: Type = self.graph.type_of(self.graph.parameters(block)[arguments.len()]);
            let argument =
                if join == Join::Payload { self.unbox(&edge.path, ty, known)? } else { known };
            arguments.push(self.value(&edge.path, argument)?);
        }
        self.graph.at(edge.path.block).jump(block, &arguments);
        Ok(())
    }
}
