//! Jumps, branches and switches.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use gradal_ir::{Case, EdgeId, Likelihood, Value};

use super::Lowering;

/// Up to this many cases are tested one by one.
const MAX_TESTED_CASES: usize = 3;
/// A jump table may have this many entries for each case.
const MAX_TABLE_SPARSITY: u64 = 4;

impl Lowering<'_> {
    pub(super) fn jump(&mut self, edge: EdgeId) {
        let block = self.current_block();
        let snapshot = self.snapshot();
        self.leave(edge, block, snapshot);
    }

    pub(super) fn branch(
        &mut self,
        condition: Value,
        if_true: EdgeId,
        if_false: EdgeId,
        likelihood: Likelihood,
    ) {
        let merit = |edge: EdgeId, likely: Likelihood| {
            let depth = self
                .plan
                .loops
                .depth(self.function[edge].target)
                .min(self.plan.loops.depth(self.block));
            (!self.plan.temperature.is_cold_edge(edge), depth, likelihood == likely)
        };
        let true_follows =
            merit(if_true, Likelihood::Likely) >= merit(if_false, Likelihood::Unlikely);
        let edges = if true_follows { [if_false, if_true] } else { [if_true, if_false] };
        let taken = self.condition(condition, !true_follows);
        let [away, next] = edges.map(|edge| self.edge_block(edge));
        self.divert(taken, away, next);
        let snapshot = self.snapshot();
        self.leave(edges[0], away, snapshot);
        self.leave(edges[1], next, snapshot);
    }

    pub(super) fn switch(&mut self, value: Value, cases: &[Case], default: EdgeId) {
        let key = self.scalar(value);
        let key = self.resize(key, types::I64, false);
        let mut targets: Vec<_> =
            cases.iter().map(|case| (case.value, self.edge_block(case.edge))).collect();
        let otherwise = self.edge_block(default);
        let snapshot = self.snapshot();
        let edges: Vec<_> =
            cases.iter().zip(&targets).map(|(case, target)| (case.edge, target.1)).collect();
        targets.sort_unstable_by_key(|target| target.0);
        self.dispatch(key, &targets, otherwise);
        for (edge, block) in edges.into_iter().chain([(default, otherwise)]) {
            self.leave(edge, block, snapshot);
        }
    }

    /// A binary search among sorted cases, down to runs that are short or dense.
    fn dispatch(&mut self, key: clif::Value, cases: &[(u64, clif::Block)], otherwise: clif::Block) {
        // Warm cases are tested first, so cold ones do not count against a chain of tests.
        let is_cold = |case: &&(u64, clif::Block)| self.cursor.func.layout.is_cold(case.1);
        let (cold, warm): (Vec<(u64, clif::Block)>, Vec<_>) = cases.iter().partition(is_cold);
        if warm.len() <= MAX_TESTED_CASES && (cases.len() <= MAX_TESTED_CASES || !warm.is_empty()) {
            return self.test_in_turn(key, &warm, &cold, otherwise);
        }
        let (first, last) = (cases[0].0, cases[cases.len() - 1].0);
        if last - first < cases.len() as u64 * MAX_TABLE_SPARSITY {
            return self.jump_through_table(key, cases, otherwise);
        }
        let (lower, upper) = cases.split_at(cases.len() / 2);
        let is_upper =
            self.cursor.ins().icmp_imm_s(IntCC::UnsignedGreaterThanOrEqual, key, upper[0].0 as i64);
        let (upper_block, lower_block) = (self.continuation(), self.continuation());
        self.divert(is_upper, upper_block, lower_block);
        self.dispatch(key, lower, otherwise);
        self.cursor.goto_bottom(upper_block);
        self.dispatch(key, upper, otherwise);
    }

    fn test_in_turn(
        &mut self,
        key: clif::Value,
        warm: &[(u64, clif::Block)],
        cold: &[(u64, clif::Block)],
        otherwise: clif::Block,
    ) {
        let (now, later) = if warm.is_empty() { (cold, warm) } else { (warm, cold) };
        for (index, &(value, target)) in now.iter().enumerate() {
            let layout = &self.cursor.func.layout;
            let next = self
                .new_block(self.is_cold() || layout.is_cold(otherwise) && index + 1 >= warm.len());
            let differs = self.cursor.ins().icmp_imm_s(IntCC::NotEqual, key, value as i64);
            self.cursor.ins().brif(differs, next, &[], target, &[]);
            self.cursor.goto_bottom(next);
        }
        if later.is_empty() {
            self.goto(otherwise, &[])
        } else {
            self.dispatch(key, later, otherwise)
        }
    }

    fn jump_through_table(
        &mut self,
        key: clif::Value,
        cases: &[(u64, clif::Block)],
        otherwise: clif::Block,
    ) {
        let (first, last) = (cases[0].0, cases[cases.len() - 1].0);
        // The table's own bounds check sees only 32 bits.
        let offset = if first == 0 {
            key
        } else {
            self.cursor.ins().iadd_imm_s(key, first.wrapping_neg() as i64)
        };
        let outside =
            self.cursor.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, offset, (last - first) as i64);
        let inside = self.continuation();
        self.divert(outside, otherwise, inside);
        let mut call = |block| self.cursor.func.dfg.block_call(block, &[]);
        let mut targets = vec![otherwise; (last - first) as usize + 1];
        cases.iter().for_each(|&(value, target)| targets[(value - first) as usize] = target);
        let entries: Vec<_> = targets.into_iter().map(&mut call).collect();
        let table = clif::JumpTableData::new(call(otherwise), &entries);
        let table = self.cursor.func.create_jump_table(table);
        let index = self.resize(offset, types::I32, false);
        self.cursor.ins().br_table(index, table);
    }
}
