//! Liveness and loop structure, computed on demand for the JIT and for the debug library.

use super::{Pc, Prototype, RegisterSet};

/// The instructions `header..=last`, which include every jump back to `header`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub header: Pc,
    pub last: Pc,
}

impl Prototype {
    /// For each instruction, the registers that are live just before it. A local is live throughout its scope, since
    /// the debug library can read it and the collector must keep it.
    pub fn live_registers(&self) -> Vec<RegisterSet> {
        let mut live: Vec<_> = self.scope_sizes().map(|size| RegisterSet::range(0, size)).collect();
        let mut is_header = vec![false; live.len()];
        // In compiled code only locals live around loops, so the second sweep, if any, finds nothing new.
        let mut stale = true;
        while std::mem::take(&mut stale) {
            for (pc, &instruction) in self.instructions.iter().enumerate().rev() {
                let effects = self.effects(instruction);
                let mut needed = live[pc] | effects.reads();
                if instruction.falls_through() {
                    needed = needed | (live[pc + 1] - effects.writes);
                }
                if let Some(target) = instruction.target().map(|target| target as usize) {
                    needed = needed | (live[target] - effects.writes_on_jump);
                    is_header[target] |= target <= pc;
                }
                stale |= is_header[pc] && needed != live[pc];
                live[pc] = needed;
            }
        }
        live
    }

    /// For each instruction, how many locals are in scope.
    pub fn scope_sizes(&self) -> impl Iterator<Item = u8> {
        let mut changes = vec![0u8; self.instructions.len() + 1];
        for local in &self.locals {
            changes[local.start as usize] = changes[local.start as usize].wrapping_add(1);
            changes[local.end as usize] = changes[local.end as usize].wrapping_sub(1);
        }
        changes.into_iter().take(self.instructions.len()).scan(0u8, |size, change| {
            *size = size.wrapping_add(change);
            Some(*size)
        })
    }

    /// One loop for each target of a backward jump, ordered by header. Loops that `goto` makes overlap are widened,
    /// so any two are disjoint or nested.
    pub fn loops(&self) -> Vec<Loop> {
        let jumps = self.instructions.iter().zip(0..).filter_map(|(instruction, pc)| {
            instruction
                .target()
                .filter(|&target| target <= pc)
                .map(|header| Loop { header, last: pc })
        });
        let mut loops: Vec<Loop> = jumps.collect();
        loops.sort_unstable_by_key(|found| (found.header, std::cmp::Reverse(found.last)));
        loops.dedup_by_key(|found| found.header);
        // The outermost of the loops that start later, nearest on top.
        let mut later: Vec<Loop> = Vec::new();
        for current in loops.iter_mut().rev() {
            while let Some(inner) = later.pop_if(|inner| inner.header <= current.last) {
                current.last = current.last.max(inner.last);
            }
            later.push(*current);
        }
        loops
    }
}
