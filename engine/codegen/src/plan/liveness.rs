//! Where each value that has a register or a slot is live. Takes time in proportion to the lengths of the lives.

use gradal_ir::{Block, ControlFlow, EntityMap, Function, Instruction, Loops, State, Value};
use rustc_hash::FxHashMap;

use super::{Temperature, Usage};
use crate::tables::Span;
use crate::{CompileError, MAX_INSTRUCTIONS};

/// A place in the function laid out in reverse postorder. A block has a point for its start, one for each
/// instruction, and one for its end, where its edges' arguments are used.
pub(crate) type Point = u32;

/// The most pairs of a block and a value that is live into it.
const MAX_LIVE_PAIRS: usize = 32 * MAX_INSTRUCTIONS;

#[derive(Clone, Copy, Default)]
struct BlockLiveness {
    start: Point,
    end: Point,
    live_in: Span,
    last_uses: Span,
}

#[derive(Clone, Copy, Default)]
struct Life {
    end: Point,
    /// Its last use in a register, or the end of the loop around that use.
    register_end: Point,
    register_uses: Span,
}

#[derive(Default)]
pub(crate) struct Liveness {
    blocks: EntityMap<Block, BlockLiveness>,
    lives: EntityMap<Value, Life>,
    live_in: Vec<Value>,
    last_uses: Vec<(Value, Point)>,
    /// The points at which warm code needs each value in a register, sorted.
    register_uses: Vec<(Value, Point)>,
    /// For a loop's header and a value from outside, how often the loop's own warm blocks need it in a register.
    loop_uses: FxHashMap<(Block, Value), u32>,
}

impl Liveness {
    pub fn new(
        function: &Function,
        flow: &ControlFlow,
        loops: &Loops,
        temperature: &Temperature,
        usage: &Usage,
    ) -> Result<Self, CompileError> {
        let mut liveness = Self {
            blocks: EntityMap::new(function.block_count()),
            lives: EntityMap::new(function.value_count()),
            ..Self::default()
        };
        let mut next = 1;
        for &block in flow.order() {
            let end = next + function.body(block).len() as Point + 2;
            liveness.blocks[block] = BlockLiveness { start: next, end, ..BlockLiveness::default() };
            next = end + 1;
        }
        let exposed = liveness.collect_uses(function, flow, loops, temperature, usage)?;
        liveness.propagate(function, flow, exposed)?;
        liveness.register_uses.sort_unstable();
        let mut start = 0;
        for uses in liveness.register_uses.chunk_by(|left, right| left.0 == right.0) {
            liveness.lives[uses[0].0].register_uses = Span::new(start..start + uses.len());
            start += uses.len();
        }
        Ok(liveness)
    }

    /// Records each block's last uses, and gives the uses of values that other blocks define.
    fn collect_uses(
        &mut self,
        function: &Function,
        flow: &ControlFlow,
        loops: &Loops,
        temperature: &Temperature,
        usage: &Usage,
    ) -> Result<Vec<(Value, Block)>, CompileError> {
        let mut exposed = Vec::new();
        let mut value_seen_in = EntityMap::<Value, Option<Block>>::new(function.value_count());
        let mut state_seen_in = EntityMap::<State, Option<Block>>::new(function.state_count());
        let mut last_uses = Vec::new();
        for &block in flow.order() {
            let BlockLiveness { start, end, .. } = self.blocks[block];
            let warm = !temperature.is_cold(block);
            let around = loops
                .innermost(block)
                .map(|inner| (inner.header, inner.blocks[inner.blocks.len() - 1]));
            // Uses are noted backward, so the first to be noted is the last.
            let mut note = |value, point: Point, needs_register: bool| {
                usage.for_each_leaf(function, value, &mut |leaf| {
                    let owner = function.defining_block(leaf).unwrap_or(block);
                    let life = &mut self.lives[leaf];
                    if value_seen_in[leaf].replace(block) != Some(block) {
                        life.end = point;
                        last_uses.push((leaf, point));
                        exposed.extend((owner != block).then_some((leaf, block)));
                    }
                    if needs_register && warm {
                        life.register_end = life.register_end.max(point);
                        self.register_uses.push((leaf, point));
                        if let Some((header, last)) =
                            around.filter(|around| flow.rank(owner) < flow.rank(around.0))
                        {
                            life.register_end = life.register_end.max(self.blocks[last].end);
                            *self.loop_uses.entry((header, leaf)).or_default() += 1;
                        }
                    }
                });
            };
            for &argument in function.edges(block).flat_map(|edge| function.edge_arguments(edge)) {
                note(argument, end, true);
            }
            for (inst, point) in function.instructions(block).rev().zip((start..end).rev()) {
                if !usage.is_in_place(inst) {
                    continue;
                }
                function.for_each_operand(inst, |operand| note(operand, point, true));
                if reads_context(&function[inst]) {
                    note(function.context(), point, true);
                }
                if let Some(state) = function[inst].state()
                    && state_seen_in[state].replace(block) != Some(block)
                {
                    function.for_each_state_value(state, |value| note(value, point, false));
                }
            }
            self.blocks[block].last_uses = Span::append(&mut self.last_uses, last_uses.drain(..));
            check_size(exposed.len())?;
        }
        Ok(exposed)
    }

    /// Walks back from each use to the definition, one value at a time.
    fn propagate(
        &mut self,
        function: &Function,
        flow: &ControlFlow,
        mut exposed: Vec<(Value, Block)>,
    ) -> Result<(), CompileError> {
        exposed.sort_unstable_by_key(|&(value, _)| value);
        let mut newest = EntityMap::<Block, Option<Value>>::new(function.block_count());
        let mut counts = EntityMap::<Block, usize>::new(function.block_count());
        let mut pairs = Vec::new();
        let mut pending = Vec::new();
        for (value, user) in exposed {
            let owner = function.defining_block(value);
            pending.push(user);
            while let Some(block) = pending.pop() {
                if Some(block) != owner && newest[block].replace(value) != Some(value) {
                    pairs.push((block, value));
                    counts[block] += 1;
                    for from in flow.predecessors(block) {
                        self.lives[value].end =
                            self.lives[value].end.max(self.blocks[from.block].end);
                        pending.push(from.block);
                    }
                }
            }
            check_size(pairs.len())?;
        }
        // Group the pairs by block. From here on `counts` says where each block's next value goes.
        for &block in flow.order() {
            let span = Span::append(
                &mut self.live_in,
                std::iter::repeat_n(function.context(), counts[block]),
            );
            self.blocks[block].live_in = span;
            counts[block] = span.range().start;
        }
        for (block, value) in pairs {
            self.live_in[counts[block]] = value;
            counts[block] += 1;
        }
        Ok(())
    }

    pub fn start(&self, block: Block) -> Point {
        self.blocks[block].start
    }

    pub fn end(&self, block: Block) -> Point {
        self.blocks[block].end
    }

    /// Not counting the block's parameters.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[self.blocks[block].live_in.range()]
    }

    /// Each value that the block uses, and where it last does.
    pub fn last_uses(&self, block: Block) -> &[(Value, Point)] {
        &self.last_uses[self.blocks[block].last_uses.range()]
    }

    /// The last point at which the value is live.
    pub fn life_end(&self, value: Value) -> Point {
        self.lives[value].end
    }

    /// A guess at whether warm code will need the value in a register after `point`.
    pub fn wants_register_after(&self, value: Value, point: Point) -> bool {
        self.lives[value].register_end > point
    }

    /// A guess at where that will be.
    pub fn next_register_use(&self, value: Value, point: Point) -> Option<Point> {
        let life = self.lives[value];
        let uses = &self.register_uses[life.register_uses.range()];
        let next = uses
            .get(uses.partition_point(|&(_, at)| at <= point))
            .map_or(life.register_end, |&(_, at)| at);
        (next > point).then_some(next)
    }

    pub fn uses_in_loop(&self, header: Block, value: Value) -> u32 {
        self.loop_uses.get(&(header, value)).copied().unwrap_or(0)
    }
}

fn check_size(pairs: usize) -> Result<(), CompileError> {
    if pairs > MAX_LIVE_PAIRS {
        Err(CompileError::TooLarge("its number of live values"))
    } else {
        Ok(())
    }
}

fn reads_context(instruction: &Instruction) -> bool {
    match instruction {
        Instruction::Store { access, .. } => access.barrier,
        _ => matches!(instruction, Instruction::Allocate { .. } | Instruction::Poll { .. }),
    }
}
