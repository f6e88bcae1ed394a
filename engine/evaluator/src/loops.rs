//! Loops, of the guest and of the interpreter alike.
//!
//! A loop is evaluated on the hope that nothing changes from one iteration to the next. What the back edges show to
//! change becomes a parameter of the header, and the body is evaluated again. Each round widens a [`Join`], so the
//! rounds end. A small inner loop starts with an exact first iteration, which is kept: that settles the tags of
//! the values that go round, and lets value numbering take invariant loads and guards out of the loop. Any other starts
//! from a guess at what changes.

use gradal_capture::generic::{BlockId, Function};
use gradal_ir::{Checkpoint, Type};

use crate::known::{Boxed, Known, Scalar};
use crate::merge::Join;
use crate::path::{Edge, Key, Path};
use crate::walk::{Bounds, Region};
use crate::{Evaluator, Progress, Result};

/// In IR instructions before optimization.
const MAXIMUM_PEELED_SIZE: usize = 350;

/// A loop of one guest function, whichever copy of it is being evaluated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LoopName {
    function: *const Function,
    target: usize,
    header: Key,
    /// Tells apart the nodes of a tree interpreter, which share their host function.
    receiver: Option<u64>,
}

/// What an earlier evaluation of a loop found. Without it, the rounds of nested loops would multiply.
#[derive(Clone)]
pub struct Plan {
    peel: bool,
    joins: Vec<Join>,
}

struct Mark {
    graph: Checkpoint,
    size: usize,
    descriptors: usize,
    allocations: usize,
    progress: Progress,
}

impl Evaluator<'_> {
    /// Evaluates the loop that `entry` enters, and gives the edges that leave it.
    pub(crate) fn run_loop(&mut self, mut entry: Edge) -> Result<Vec<Edge>> {
        if self.peeling_limit.is_some() {
            return self.abandon_peeling();
        }
        self.flush_call(&mut entry.path)?;
        let name = LoopName {
            function: self.frame().function,
            target: self.activation.target,
            header: entry.key,
            receiver: entry.values.first().and_then(|known| known.as_constant()),
        };
        let count = entry.components().count();
        let remembered =
            self.loop_plans.get(&name).filter(|plan| plan.joins.len() == count).cloned();
        let mut plan = remembered.unwrap_or_else(|| Plan {
            peel: self.settings.peel_loops,
            joins: vec![Join::Nothing; count],
        });
        let mut exits = Vec::new();

        let mark = self.mark();
        match if plan.peel { self.peel(&entry, &mark)? } else { None } {
            Some(first) if first.back.is_empty() => return Ok(first.leaving),
            Some(first) => {
                // The second iteration starts with the tags that the first one left, so those may well stay.
                let mut changes = vec![Join::Nothing; count];
                widen(&mut changes, &entry, &first.back);
                for (join, change) in plan.joins.iter_mut().zip(changes) {
                    *join = change.min(Join::Payload).max(*join);
                }
                let peeled_size = mark.progress.peeled_size + self.graph.inst_count() - mark.size;
                self.progress = Progress { peeled_size, ..mark.progress };
                (exits, entry) = (first.leaving, self.merge(first.back)?);
            }
            None => {
                plan.peel = false;
                for (join, slot) in
                    plan.joins[entry.values.len()..].iter_mut().zip(entry.path.slots.iter())
                {
                    if self.is_likely_to_change(slot) {
                        *join = Join::Payload.max(*join);
                    }
                }
            }
        }

        loop {
            let mark = self.mark();
            let (mut header, mut joins) = (entry.clone(), plan.joins.clone());
            header.path.restart = None;
            self.open_block(&mut header, &mut joins);
            let body = self.run_body(header.clone())?;
            if !widen_header(&mut plan.joins, &joins, &header, &body.back) {
                for edge in body.back.iter().chain([&entry]) {
                    self.jump(edge, header.path.block, &joins)?;
                }
                self.loop_plans.insert(name, plan);
                exits.extend(body.leaving);
                return Ok(exits);
            }
            self.roll_back(&mark);
        }
    }

    /// Evaluates the first iteration, unless it turns out to be large, or to have a call or a loop of its own.
    fn peel(&mut self, entry: &Edge, mark: &Mark) -> Result<Option<Region>> {
        let depth = self.hosts.len();
        self.peeling_limit = Some(mark.size + MAXIMUM_PEELED_SIZE);
        let first = self.run_body(entry.clone());
        if self.peeling_limit.take().is_some() {
            return first.map(Some);
        }
        self.hosts.truncate(depth);
        self.roll_back(mark);
        Ok(None)
    }

    /// No load is carried past a call that may do anything, so a loop that makes one gains little from peeling.
    pub(crate) fn note_waiting_call(&mut self, path: &Path) -> Result<()> {
        if self.peeling_limit.is_some() && !self.graph.is_cold(path.block) {
            return self.abandon_peeling();
        }
        Ok(())
    }

    /// Unwinds to [`Self::peel`], which tells this from a real bailout by the limit's being gone.
    pub(crate) fn abandon_peeling<T>(&mut self) -> Result<T> {
        self.peeling_limit = None;
        self.bailout("")
    }

    /// A wrong yes costs a parameter that the optimizer removes, and a wrong no another round. What the evaluator
    /// itself can use, constant and fresh objects, is hoped to stay.
    fn is_likely_to_change(&self, slot: &Known) -> bool {
        match *slot {
            Known::Boxed(Boxed { payload: Some(Scalar::Constant(ty, _)), .. }) => ty != Type::Ref,
            Known::Boxed(Boxed { payload: Some(payload), .. }) => {
                !self.is_allocation(&Known::Scalar(payload))
            }
            _ => slot.origin().is_some(),
        }
    }

    fn run_body(&mut self, header: Edge) -> Result<Region> {
        let last = header.loop_end.expect("the edge enters a loop");
        // Between two guest instructions a path runs through the top of the dispatch loop.
        let first = if header.starts_instruction {
            Key { point: BlockId::ENTRY.start(), ..header.key }
        } else {
            header.key
        };
        let mut region = Region {
            bounds: Some(Bounds { header: header.key, first, last }),
            ..Region::default()
        };
        self.resume(header, &mut region)?;
        self.drain(&mut region)?;
        for edge in &mut region.back {
            self.flush_call(&mut edge.path)?;
        }
        Ok(region)
    }

    fn mark(&self) -> Mark {
        Mark {
            graph: self.graph.checkpoint(),
            size: self.graph.inst_count(),
            descriptors: self.descriptors.len(),
            allocations: self.allocations.len(),
            progress: self.progress,
        }
    }

    fn roll_back(&mut self, mark: &Mark) {
        self.graph.rollback(mark.graph);
        self.descriptors.truncate(mark.descriptors);
        self.allocations.truncate(mark.allocations);
        self.progress = mark.progress;
        self.generation += 1;
    }
}

fn widen(joins: &mut [Join], entry: &Edge, back: &[Edge]) {
    for edge in back {
        for (join, (template, other)) in
            joins.iter_mut().zip(entry.components().zip(edge.components()))
        {
            *join = Join::between(template, other).max(*join);
        }
    }
}

/// Widens `plan` where the parameters that `header` was given cannot carry what comes back. Says whether it did.
fn widen_header(plan: &mut [Join], given: &[Join], header: &Edge, back: &[Edge]) -> bool {
    let mut needed = given.to_vec();
    widen(&mut needed, header, back);
    for ((join, &needed), &given) in plan.iter_mut().zip(&needed).zip(given) {
        if needed > given {
            *join = needed;
        }
    }
    needed != given
}
