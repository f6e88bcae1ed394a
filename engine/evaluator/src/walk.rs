//! Running a host function's blocks.
//!
//! A branch on a run-time value forks the path. Each path then waits in its region's queue, which is served in
//! source order (and in a dispatch loop, in order of guest instruction), so all the paths that reach a place have
//! arrived before any goes on from it.

use std::rc::Rc;

use gradal_capture::generic::{
    BlockId, Function, Operation, Point, Register, Terminator, switch_target,
};
use gradal_capture::{Callee, Kind};
use gradal_ir::{Instruction, Likelihood, Type};
use smallvec::{SmallVec, smallvec};

use crate::known::Known;
use crate::path::{Edge, Key, Path, Values};
use crate::{Evaluator, Result};

/// The nesting of host calls, which a tree interpreter spends a few of on each level of its tree.
const MAXIMUM_HOST_DEPTH: usize = 600;
/// How many host blocks may be evaluated for each IR instruction that a compilation may have.
const STEPS_PER_INSTRUCTION: usize = 100;

/// The paths that come out of a call, each with its results.
pub type Outcomes = SmallVec<[(Path, Values); 1]>;

pub struct HostFrame {
    pub callee: &'static Callee,
    pub function: &'static Function,
    /// The index of its first register.
    pub base: usize,
    /// The instruction being evaluated.
    pub point: Point,
}

/// The paths in one function or one loop.
#[derive(Default)]
pub struct Region {
    pub bounds: Option<Bounds>,
    pub waiting: Vec<Edge>,
    /// Those that return, or leave the loop.
    pub leaving: Vec<Edge>,
    /// Those that go round the loop again.
    pub back: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    pub header: Key,
    pub first: Key,
    pub last: Key,
}

impl Region {
    fn contains(&self, key: Key) -> bool {
        key != Key::RETURN
            && self.bounds.is_none_or(|bounds| (bounds.first..=bounds.last).contains(&key))
    }

    /// Whether a path may go straight on at `key`, because no other could meet it there.
    fn is_next(&self, key: Key) -> bool {
        self.contains(key) && self.waiting.iter().all(|edge| edge.turn > key)
    }

    pub fn add(&mut self, edge: Edge) {
        if edge.loop_end.is_some() && self.bounds.is_some_and(|bounds| bounds.header == edge.key) {
            self.back.push(edge);
        } else if self.contains(edge.key) {
            self.waiting.push(edge);
        } else {
            self.leaving.push(edge);
        }
    }
}

impl Evaluator<'_> {
    /// Inlines a captured function.
    pub(crate) fn evaluate(
        &mut self,
        callee: &'static Callee,
        arguments: &[Known],
        path: Path,
    ) -> Result<Outcomes> {
        let function = match callee.function() {
            Ok(function) => function,
            Err(error) => return self.bailout(error.to_string()),
        };
        if self.hosts.len() == MAXIMUM_HOST_DEPTH {
            return self.too_large("the interpreter's calls nest too deeply");
        }
        let base = self.hosts.last().map_or(0, |frame| frame.base + frame.function.registers.len());
        if self.registers.len() < base + function.registers.len() {
            self.registers.resize(base + function.registers.len(), Known::EMPTY);
        }
        let point = BlockId::ENTRY.start();
        self.hosts.push(HostFrame { callee, function, base, point });
        self.write_all(&function.parameters, arguments);
        let mut region = Region::default();
        self.run(Key { instruction: None, point }, path, &mut region)?;
        self.drain(&mut region)?;
        let mut outcomes = Outcomes::new();
        while !region.leaving.is_empty() {
            let edge = self.merge_next(&mut region.leaving)?;
            outcomes.push((edge.path, edge.values));
        }
        self.hosts.pop();
        Ok(outcomes)
    }

    /// Serves the region's queue until it is empty.
    pub(crate) fn drain(&mut self, region: &mut Region) -> Result<()> {
        while !region.waiting.is_empty() {
            let edge = self.merge_next(&mut region.waiting)?;
            if edge.loop_end.is_some() {
                self.run_loop(edge)?.into_iter().for_each(|exit| region.add(exit));
            } else {
                self.resume(edge, region)?;
            }
        }
        Ok(())
    }

    pub(crate) fn resume(&mut self, edge: Edge, region: &mut Region) -> Result<()> {
        let Edge { key, values, mut path, starts_instruction, .. } = edge;
        self.write_all(self.frame().function.live_before(key.point), &values);
        if starts_instruction {
            self.frame_mut().point = key.point;
            self.start_instruction(&mut path);
        }
        self.run(key, path, region)
    }

    pub(crate) fn frame(&self) -> &HostFrame {
        self.hosts.last().expect("a host function is being evaluated")
    }

    fn frame_mut(&mut self) -> &mut HostFrame {
        self.hosts.last_mut().expect("a host function is being evaluated")
    }

    fn read_all(&self, registers: &[Register]) -> Values {
        let base = self.frame().base;
        registers.iter().map(|register| self.registers[base + register.index()]).collect()
    }

    fn write_all(&mut self, registers: &[Register], values: &[Known]) {
        let base = self.frame().base;
        for (register, &value) in registers.iter().zip(values) {
            self.registers[base + register.index()] = value;
        }
    }

    fn suspend(&self, key: Key, path: Path) -> Edge {
        Edge::new(key, self.read_all(self.frame().function.live_before(key.point)), path)
    }

    /// Evaluates one path until it ends or has to wait.
    fn run(&mut self, mut key: Key, mut path: Path, region: &mut Region) -> Result<()> {
        let &HostFrame { function, base, .. } = self.frame();
        loop {
            self.check_limits()?;
            let block = function.block(key.point.block);
            while let Some(instruction) = block.instructions.get(key.point.index as usize) {
                self.frame_mut().point = key.point;
                key.point = key.point.next();
                let Operation::Call { callee, arguments, results } = &instruction.operation else {
                    let result = instruction.operation.results()[0];
                    let known = self.operate(
                        &path,
                        &instruction.operation,
                        base,
                        function.type_of(result),
                    )?;
                    self.registers[base + result.index()] = known;
                    continue;
                };
                let arguments: SmallVec<[Known; 8]> = arguments
                    .iter()
                    .map(|register| self.registers[base + register.index()])
                    .collect();
                let next = if let Kind::Intrinsic { name: "begin_instruction", .. } = callee.kind {
                    self.dispatch(&mut key, arguments[1], path, region)?
                } else {
                    let outcomes = self.call(callee, &arguments, path)?;
                    self.receive(key, outcomes, results, region)
                };
                let Some(next) = next else { return Ok(()) };
                path = next;
            }
            self.frame_mut().point = key.point;
            let Some((target, next)) = self.terminate(key, &block.terminator, path, region)? else {
                return Ok(());
            };
            let arrival = Key { point: target.start(), ..key };
            let is_plain = function.loop_at(target).is_none() && region.is_next(arrival);
            if !is_plain && function.dispatch_header != Some(target) {
                region.add(self.edge_to(key, target, next));
                return Ok(());
            }
            (key, path) = (arrival, next);
        }
    }

    fn check_limits(&mut self) -> Result<()> {
        self.steps += 1;
        let limit = self.settings.maximum_size;
        if self.graph.inst_count() > limit {
            return self.too_large(&format!("it has more than {limit} instructions"));
        }
        if self.steps > limit * STEPS_PER_INSTRUCTION {
            return self
                .too_large("evaluation does not end; is the bound of an exploded loop constant?");
        }
        Ok(())
    }

    /// Takes the results of a call. Gives back the path if there is just one.
    fn receive(
        &mut self,
        key: Key,
        mut outcomes: Outcomes,
        results: &[Register],
        region: &mut Region,
    ) -> Option<Path> {
        if outcomes.len() == 1 {
            let (path, values) = outcomes.pop()?;
            self.write_all(results, &values);
            return Some(path);
        }
        for (path, values) in outcomes {
            self.write_all(results, &values);
            region.add(self.suspend(key, path));
        }
        None
    }

    /// Moves on to the guest instruction at `position`. Gives back the path unless it has to wait there.
    fn dispatch(
        &mut self,
        key: &mut Key,
        position: Known,
        mut path: Path,
        region: &mut Region,
    ) -> Result<Option<Path>> {
        if self.frame().function.dispatch_header.is_none() {
            return self
                .bailout("`begin_instruction` belongs directly in a `#[dispatch]` function");
        }
        let Some(position) = position.as_constant() else {
            return self.bailout("the position of the next instruction is not a constant");
        };
        let is_backward = key.instruction >= Some(position);
        key.instruction = Some(position);
        path.position = Known::word(position);
        self.forget_dead_slots(&mut path, position);
        let loop_end = self.host.loop_end(self.activation.target, position);
        let loop_end = loop_end.map(|last| Key { instruction: Some(last), point: Key::LAST_POINT });
        if loop_end.is_none() && is_backward {
            return self
                .bailout("a jump leads back to a position for which `loop_end` gives nothing");
        }
        if loop_end.is_none() && region.is_next(*key) {
            self.frame_mut().point = key.point;
            self.start_instruction(&mut path);
            return Ok(Some(path));
        }
        let turn = loop_end.filter(|_| is_backward).unwrap_or(*key);
        region.add(Edge { turn, loop_end, starts_instruction: true, ..self.suspend(*key, path) });
        Ok(None)
    }

    /// The edge from the block at `from` to the start of `target`.
    fn edge_to(&self, from: Key, target: BlockId, path: Path) -> Edge {
        let function = self.frame().function;
        let mut edge = self.suspend(Key { point: target.start(), ..from }, path);
        if let Some(found) =
            function.loop_at(target).filter(|_| function.dispatch_header != Some(target))
        {
            let last = Key { point: Point { block: found.latch, index: u32::MAX }, ..from };
            edge.loop_end = Some(last).filter(|_| !found.explode);
            if target <= from.point.block {
                edge.turn = last;
            }
        }
        edge
    }

    /// Gives the block to go on with if the path neither forks nor ends.
    fn terminate(
        &mut self,
        key: Key,
        terminator: &Terminator,
        mut path: Path,
        region: &mut Region,
    ) -> Result<Option<(BlockId, Path)>> {
        let operands = self.read_all(terminator.operands());
        match *terminator {
            Terminator::Jump(target) => return Ok(Some((target, path))),
            Terminator::Branch { then, otherwise, .. } => match operands[0].as_constant() {
                Some(word) => return Ok(Some((if word != 0 { then } else { otherwise }, path))),
                None => {
                    let condition = self.value(&path, operands[0])?;
                    let blocks = [self.graph.new_block(), self.graph.new_block()];
                    self.at(&path).branch(
                        condition,
                        (blocks[0], &[]),
                        (blocks[1], &[]),
                        Likelihood::Even,
                    );
                    for (block, target, word) in [(blocks[0], then, 1), (blocks[1], otherwise, 0)] {
                        let mut edge = self.edge_to(key, target, Path { block, ..path.clone() });
                        self.learn(&mut edge, condition, word);
                        region.add(edge);
                    }
                }
            },
            Terminator::Switch { ref cases, default, .. } => match operands[0].as_constant() {
                Some(word) => return Ok(Some((switch_target(cases, default, word), path))),
                None => self.fork_on_cases(key, operands[0], cases, default, path, region)?,
            },
            Terminator::Return(_) => {
                if self.hosts.len() == self.activation.first_host + 1
                    && !self.activation.keeps_frame
                {
                    (path.slots, path.position) = (Rc::default(), Known::word(0));
                }
                region.add(Edge::new(Key::RETURN, operands, path));
            }
            // The interpreter runs into the same trap, and panics as the native function does.
            Terminator::Trap(_) => self.deoptimize(&mut path),
        }
        Ok(None)
    }

    fn fork_on_cases(
        &mut self,
        key: Key,
        selector: Known,
        cases: &[(u64, BlockId)],
        default: BlockId,
        path: Path,
        region: &mut Region,
    ) -> Result<()> {
        let value = self.value(&path, selector)?;
        let mut blocks = SmallVec::<[_; 8]>::new();
        for &(word, target) in cases {
            let block = self.graph.new_block();
            blocks.push((word, block));
            let mut edge = self.edge_to(key, target, Path { block, ..path.clone() });
            self.learn(&mut edge, value, word);
            region.add(edge);
        }
        let mut block = path.block;
        if cases.len() > 3 {
            block = self.graph.new_block();
            self.at(&path).switch(value, &blocks, block);
        } else {
            for (word, then) in blocks {
                let (expected, otherwise) =
                    (self.graph.constant(self.type_of(&selector), word), self.graph.new_block());
                let mut builder = self.at(&path);
                builder.block = block;
                let matches = builder.compare(gradal_ir::CompareOp::Equal, value, expected);
                builder.branch(matches, (then, &[]), (otherwise, &[]), Likelihood::Even);
                block = otherwise;
            }
        }
        region.add(self.edge_to(key, default, Path { block, ..path }));
        Ok(())
    }

    /// Evaluates anything but a call.
    #[inline]
    fn operate(
        &mut self,
        path: &Path,
        operation: &Operation,
        base: usize,
        ty: Type,
    ) -> Result<Known> {
        let read = |register: Register| self.registers[base + register.index()];
        Ok(match *operation {
            Operation::Constant { word, .. } => Known::constant(ty, word),
            Operation::Copy { source, .. } => read(source),
            Operation::Unary { op, operand, .. } => match read(operand).as_constant() {
                Some(word) => Known::constant(ty, op.evaluate(ty, word)),
                None => {
                    let operand = self.value(path, read(operand))?;
                    self.emit(path, Instruction::Unary { op, operand })
                }
            },
            Operation::Binary { op, left, right, .. } => {
                self.binary(path, op, read(left), read(right))?
            }
            Operation::Compare { op, left, right, .. } => {
                self.compare(path, op, read(left), read(right))?
            }
            Operation::Convert { op, operand, .. } => self.convert(path, op, ty, read(operand))?,
            Operation::Overflows { op, left, right, .. } => {
                let (left, right) = (read(left), read(right));
                let (left, right) = (self.value(path, left)?, self.value(path, right)?);
                self.emit(path, Instruction::Overflows { op, left, right })
            }
            Operation::Box { tag, payload, .. } => self.make_box(path, tag, payload.map(read))?,
            Operation::TagOf { value, .. } => self.tag_of(path, read(value))?,
            Operation::Unbox { value, .. } => self.unbox(path, ty, read(value))?,
            Operation::Project { base, offset, alias, .. } => {
                self.project(path, read(base), offset.into(), alias)?
            }
            Operation::Element { base, index, stride, alias, .. } => {
                self.element(path, read(base), read(index), stride, alias)?
            }
            Operation::Load { address, .. } => self.load_immutable(path, ty, read(address))?,
            Operation::Call { .. } => unreachable!("a call may fork the path"),
        })
    }

    pub(crate) fn call(
        &mut self,
        callee: &'static Callee,
        arguments: &[Known],
        mut path: Path,
    ) -> Result<Outcomes> {
        let values = match &callee.kind {
            Kind::Captured(_) => return self.evaluate(callee, arguments, path),
            Kind::Intrinsic { name, constants } => {
                return self.intrinsic(callee, name, constants, arguments, path);
            }
            Kind::Dynamic(resolve) => {
                match (arguments[0].as_constant(), arguments[1].as_constant()) {
                    (Some(object), Some(table)) => {
                        // SAFETY: these are the words of a trait object that the interpreter is about to call.
                        let method = unsafe { resolve([object, table]) };
                        let arguments: Values =
                            arguments[..1].iter().chain(&arguments[2..]).copied().collect();
                        return self.call(method, &arguments, path);
                    }
                    _ => self.call_natively(callee, arguments, &mut path)?,
                }
            }
            _ => self.call_natively(callee, arguments, &mut path)?,
        };
        Ok(smallvec![(path, values)])
    }
}
