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
use gradal_ir::{CompareOp, Likelihood};
use smallvec::SmallVec;

use crate::known::Known;
use crate::path::{Edge, Key, Path, Values};
use crate::{Evaluator, Result};

/// The nesting of host calls, which a tree interpreter spends a few of on each level of its tree.
const MAXIMUM_HOST_DEPTH: usize = 600;
/// How many forks and iterations may be evaluated for each IR instruction that a compilation may have.
const STEPS_PER_INSTRUCTION: usize = 20;
/// A `match` with more cases stays a switch.
const LONGEST_CHAIN_OF_TESTS: usize = 3;

/// The paths that come out of a call, each with its results.
pub type Outcomes = Vec<(Box<Path>, Values)>;

/// How a call ends. Most have one path, which is worth not moving about.
pub enum Called {
    /// The caller's path goes on, and the evaluator's `results` are the call's.
    Returned,
    /// These paths, of which there may be none, replace the caller's.
    Forked(Outcomes),
}

/// Why a path has stopped being evaluated.
#[derive(PartialEq, Eq)]
enum Stop {
    /// It is the only one of its function, and has set the evaluator's `results`.
    Returned,
    /// It has ended or forked, or it waits in the region.
    Handed,
}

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
    /// Inlines a captured function, and gives each path that returns from it.
    pub(crate) fn evaluate(
        &mut self,
        callee: &'static Callee,
        arguments: &[Known],
        mut path: Path,
    ) -> Result<Outcomes> {
        Ok(match self.call(callee, arguments, &mut path)? {
            Called::Returned => vec![(Box::new(path), self.results.clone())],
            Called::Forked(outcomes) => outcomes,
        })
    }

    /// Makes room for a call of a captured function, whose parameters the caller then sets.
    #[inline]
    fn push_host(&mut self, callee: &'static Callee) -> Result<(&'static Function, usize)> {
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
        self.hosts.push(HostFrame { callee, function, base, point: BlockId::ENTRY.start() });
        Ok((function, base))
    }

    /// Evaluates the function that was just pushed, and pops it.
    fn run_host(&mut self, path: &mut Path) -> Result<Called> {
        let mut region = Region::default();
        let start = Key { instruction: None, point: BlockId::ENTRY.start() };
        if self.run(start, path, &mut region)? == Stop::Returned {
            self.hosts.pop();
            return Ok(Called::Returned);
        }
        self.drain(&mut region)?;
        let mut outcomes = Outcomes::new();
        while !region.leaving.is_empty() {
            let edge = self.merge_next(&mut region.leaving)?;
            if outcomes.is_empty() && region.leaving.is_empty() {
                (*path, self.results) = (*edge.path, edge.values);
                self.hosts.pop();
                return Ok(Called::Returned);
            }
            outcomes.push((edge.path, edge.values));
        }
        self.hosts.pop();
        Ok(Called::Forked(outcomes))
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
        if self.run(key, &mut path, region)? == Stop::Returned {
            region.add(Edge::new(Key::RETURN, self.results.clone(), path));
        }
        Ok(())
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

    fn suspend(&self, key: Key, path: Box<Path>) -> Edge {
        Edge::new(key, self.read_all(self.frame().function.live_before(key.point)), path)
    }

    /// Evaluates one path until it ends or has to wait.
    fn run(&mut self, mut key: Key, path: &mut Path, region: &mut Region) -> Result<Stop> {
        let &HostFrame { function, base, .. } = self.frame();
        let depth = self.hosts.len() - 1;
        loop {
            let block = &function.blocks[key.point.block.0 as usize];
            while let Some(instruction) = block.instructions.get(key.point.index as usize) {
                self.hosts[depth].point = key.point;
                key.point.index += 1;
                let Operation::Call { callee, arguments, results } = &instruction.operation else {
                    self.operate(path, &instruction.operation, function, base)?;
                    continue;
                };
                let called = match callee.kind {
                    Kind::Captured(_) => {
                        let (inner, inner_base) = self.push_host(callee)?;
                        for (parameter, argument) in inner.parameters.iter().zip(arguments) {
                            self.registers[inner_base + parameter.0 as usize] =
                                self.registers[base + argument.0 as usize];
                        }
                        self.run_host(path)?
                    }
                    Kind::Intrinsic { name: "begin_instruction", .. } => {
                        if !self.dispatch(
                            &mut key,
                            self.registers[base + arguments[1].index()],
                            path,
                            region,
                        )? {
                            return Ok(Stop::Handed);
                        }
                        continue;
                    }
                    _ => {
                        let mut values = std::mem::take(&mut self.arguments);
                        values.clear();
                        values.extend(
                            arguments
                                .iter()
                                .map(|register| self.registers[base + register.0 as usize]),
                        );
                        let called = self.call(callee, &values, path)?;
                        self.arguments = values;
                        called
                    }
                };
                let Called::Forked(outcomes) = called else {
                    for (register, &result) in results.iter().zip(&self.results) {
                        self.registers[base + register.0 as usize] = result;
                    }
                    continue;
                };
                for (path, values) in outcomes {
                    self.write_all(results, &values);
                    region.add(self.suspend(key, path));
                }
                return Ok(Stop::Handed);
            }
            self.hosts[depth].point = key.point;
            let read = |register: Register| self.registers[base + register.0 as usize];
            let target = match block.terminator {
                Terminator::Jump(target) => Some(target),
                Terminator::Branch { condition, then, otherwise } => read(condition)
                    .as_constant()
                    .map(|word| if word != 0 { then } else { otherwise }),
                Terminator::Switch { value, ref cases, default } => {
                    read(value).as_constant().map(|word| switch_target(cases, default, word))
                }
                Terminator::Return(ref results) => return Ok(self.leave(results, path, region)),
                Terminator::Trap(_) => None,
            };
            let Some(target) = target else {
                self.fork(key, &block.terminator, path, region)?;
                return Ok(Stop::Handed);
            };
            let arrival = Key { point: Point { block: target, index: 0 }, ..key };
            let is_plain = (function.loops.is_empty() || function.loop_at(target).is_none())
                && region.is_next(arrival);
            if !is_plain {
                self.check_limits()?;
                if function.dispatch_header != Some(target)
                    && !self.goes_straight_round(key, arrival, region)
                {
                    region.add(self.edge_to(key, target, path.take()));
                    return Ok(Stop::Handed);
                }
            }
            key = arrival;
        }
    }

    /// Whether this starts an iteration of an exploded loop that no other path is in.
    fn goes_straight_round(&self, from: Key, header: Key, region: &Region) -> bool {
        let found = self.frame().function.loop_at(header.point.block).filter(|found| found.explode);
        found.is_some_and(|_| region.contains(header) && region.is_next(header.max(from)))
    }

    fn leave(&mut self, results: &[Register], path: &mut Path, region: &mut Region) -> Stop {
        if self.hosts.len() == self.activation.first_host + 1 && !self.activation.keeps_frame {
            (path.slots, path.position) = (Rc::default(), Known::word(0));
        }
        if region.bounds.is_some() || !region.waiting.is_empty() || !region.leaving.is_empty() {
            region.add(Edge::new(Key::RETURN, self.read_all(results), path.take()));
            return Stop::Handed;
        }
        let base = self.frame().base;
        self.results.clear();
        self.results
            .extend(results.iter().map(|register| self.registers[base + register.0 as usize]));
        Stop::Returned
    }

    fn check_limits(&mut self) -> Result<()> {
        if self.peeling_limit.is_some_and(|limit| self.graph.inst_count() > limit) {
            return self.abandon_peeling();
        }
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

    /// Moves on to the guest instruction at `position`. Says whether the path goes on, or has to wait there.
    fn dispatch(
        &mut self,
        key: &mut Key,
        position: Known,
        path: &mut Path,
        region: &mut Region,
    ) -> Result<bool> {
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
        self.forget_dead_slots(path, position);
        let loop_end = self.host.loop_end(self.activation.target, position);
        let loop_end = loop_end.map(|last| Key { instruction: Some(last), point: Key::LAST_POINT });
        if loop_end.is_none() && is_backward {
            return self
                .bailout("a jump leads back to a position for which `loop_end` gives nothing");
        }
        if loop_end.is_none() && region.is_next(*key) {
            self.frame_mut().point = key.point;
            self.start_instruction(path);
            return Ok(true);
        }
        let turn = loop_end.filter(|_| is_backward).unwrap_or(*key);
        region.add(Edge {
            turn,
            loop_end,
            starts_instruction: true,
            ..self.suspend(*key, path.take())
        });
        Ok(false)
    }

    /// The edge from the block at `from` to the start of `target`.
    fn edge_to(&self, from: Key, target: BlockId, path: Box<Path>) -> Edge {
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

    /// Evaluates a terminator that constants do not decide.
    fn fork(
        &mut self,
        key: Key,
        terminator: &Terminator,
        path: &mut Path,
        region: &mut Region,
    ) -> Result<()> {
        self.check_limits()?;
        let base = self.frame().base;
        let (selector, cases, default) = match *terminator {
            Terminator::Branch { condition, then, otherwise } => {
                (condition, &[(1, then)][..], otherwise)
            }
            Terminator::Switch { value, ref cases, default } => (value, &cases[..], default),
            // The interpreter runs into the same trap, and panics as the native function does.
            _ => {
                self.deoptimize(path);
                return Ok(());
            }
        };
        let value = self.value(path, self.registers[base + selector.index()])?;
        let is_branch = matches!(terminator, Terminator::Branch { .. });
        let blocks: SmallVec<[_; 4]> =
            cases.iter().map(|&(word, _)| (word, self.graph.new_block())).collect();
        let likelihood =
            match self.expectation.take().filter(|&(tested, _)| is_branch && tested == value) {
                Some((_, true)) => Likelihood::Likely,
                Some((_, false)) => Likelihood::Unlikely,
                None => Likelihood::Even,
            };
        let mut rest = path.block;
        if cases.len() > LONGEST_CHAIN_OF_TESTS {
            rest = self.graph.new_block();
            self.at(path).switch(value, &blocks, rest);
        } else {
            for &(word, then) in &blocks {
                let otherwise = self.graph.new_block();
                let mut builder = self.at(path);
                builder.block = rest;
                let expected = (!is_branch)
                    .then(|| builder.function.constant(builder.function.type_of(value), word));
                let matches = expected
                    .map_or(value, |expected| builder.compare(CompareOp::Equal, value, expected));
                builder.branch(matches, (then, &[]), (otherwise, &[]), likelihood);
                rest = otherwise;
            }
        }
        for (&(word, target), &(_, block)) in cases.iter().zip(&blocks) {
            let mut edge = self.edge_to(key, target, Box::new(Path { block, ..path.clone() }));
            self.learn(&mut edge, value, word);
            region.add(edge);
        }
        path.block = rest;
        let mut edge = self.edge_to(key, default, path.take());
        if is_branch {
            self.learn(&mut edge, value, 0);
        }
        region.add(edge);
        Ok(())
    }

    /// Evaluates anything but a call.
    #[inline(always)]
    fn operate(
        &mut self,
        path: &Path,
        operation: &Operation,
        function: &Function,
        base: usize,
    ) -> Result<()> {
        let read = |register: Register| self.registers[base + register.0 as usize];
        let type_of = |register: Register| function.registers[register.0 as usize];
        let (result, known) = match *operation {
            Operation::Constant { result, word } => {
                (result, Known::constant(type_of(result), word))
            }
            Operation::Copy { result, source } => (result, read(source)),
            Operation::Unary { result, op, operand } => {
                (result, self.unary(path, op, read(operand))?)
            }
            Operation::Binary { result, op, left, right } => {
                (result, self.binary(path, op, read(left), read(right))?)
            }
            Operation::Compare { result, op, left, right } => {
                (result, self.compare(path, op, read(left), read(right))?)
            }
            Operation::Convert { result, op, operand } => {
                (result, self.convert(path, op, type_of(result), read(operand))?)
            }
            Operation::Overflows { result, op, left, right } => {
                (result, self.overflows(path, op, read(left), read(right))?)
            }
            Operation::Box { result, tag, payload } => {
                (result, self.make_box(path, tag, payload.map(read))?)
            }
            Operation::TagOf { result, value } => (result, self.tag_of(path, read(value))?),
            Operation::Unbox { result, value } => {
                (result, self.unbox(path, type_of(result), read(value))?)
            }
            Operation::Project { result, base, offset, alias } => {
                (result, self.project(path, read(base), offset.into(), alias)?)
            }
            Operation::Element { result, base, index, stride, alias } => {
                (result, self.element(path, read(base), read(index), stride, alias)?)
            }
            Operation::Load { result, address } => {
                (result, self.load_immutable(path, type_of(result), read(address))?)
            }
            Operation::Call { .. } => unreachable!("a call may fork the path"),
        };
        self.registers[base + result.0 as usize] = known;
        Ok(())
    }

    fn call(
        &mut self,
        callee: &'static Callee,
        arguments: &[Known],
        path: &mut Path,
    ) -> Result<Called> {
        match &callee.kind {
            Kind::Captured(_) => {
                let (function, _) = self.push_host(callee)?;
                self.write_all(&function.parameters, arguments);
                return self.run_host(path);
            }
            Kind::Intrinsic { name, constants } => {
                return self.intrinsic(callee, name, constants, arguments, path);
            }
            Kind::Dynamic(resolve) => {
                if let (Some(object), Some(table)) =
                    (arguments[0].as_constant(), arguments[1].as_constant())
                {
                    // SAFETY: these are the words of a trait object that the interpreter is about to call.
                    let method = unsafe { resolve([object, table]) };
                    let arguments: Values =
                        arguments[..1].iter().chain(&arguments[2..]).copied().collect();
                    return self.call(method, &arguments, path);
                }
            }
            _ => {}
        }
        self.results = self.call_natively(callee, arguments, path)?;
        Ok(Called::Returned)
    }
}
