//! The two kinds of compilation: a whole function, and the rest of a running loop.

use std::rc::Rc;

use gradal_capture::Callee;
use gradal_ir::{Access, Address, ConvertOp, Function, PollKind, Type};

use crate::calls::Activation;
use crate::frames::{SLOT_SIZE, is_live};
use crate::known::{Known, Payload};
use crate::memory::{WORD, alias, untraced_store};
use crate::path::Path;
use crate::walk::Outcomes;
use crate::{Bailout, Descriptor, Evaluator, Host, Result, Settings, Unit, status};

/// Where the interpreter is in a loop that has become hot.
pub struct LoopEntry {
    /// The language's `run(body, mutator, frame, position)`.
    pub run: &'static Callee,
    pub body: usize,
    pub position: usize,
}

/// Compiles `fn(mutator, target word) -> status`, which takes its arguments from the transfer buffer.
pub fn evaluate_function(
    name: String,
    target: usize,
    host: &dyn Host,
    settings: &Settings,
) -> std::result::Result<Unit, Bailout> {
    Evaluator::new(name, target, host, settings).finish(Evaluator::function_root)
}

/// Compiles `fn(mutator, frame) -> 0`, which takes over an interpreted frame. If the loop ends, the frame is written
/// back and the loop's results are left in the mutator.
pub fn evaluate_loop(
    name: String,
    target: usize,
    entry: &LoopEntry,
    host: &dyn Host,
    settings: &Settings,
) -> std::result::Result<Unit, Bailout> {
    Evaluator::new(name, target, host, settings).finish(|evaluator| evaluator.loop_root(entry))
}

impl<'a> Evaluator<'a> {
    fn new(name: String, target: usize, host: &'a dyn Host, settings: &'a Settings) -> Self {
        let graph = Function::new(name, &[Type::I64, Type::I64], &[Type::I64]);
        let mut payloads = [Payload::Unknown; 256];
        payloads[0] = Payload::Nothing;
        Evaluator {
            activation: Activation::root(target, Known::value(graph.parameters(graph.entry())[1])),
            host,
            settings,
            graph,
            descriptors: Vec::new(),
            objects: [target].into_iter().collect(),
            hosts: Vec::new(),
            registers: Vec::new(),
            results: Vec::new(),
            arguments: Vec::new(),
            callers: Vec::new(),
            payloads,
            allocations: Vec::new(),
            loop_plans: Default::default(),
            progress: Default::default(),
            expectation: None,
            peeling_limit: None,
            generation: 0,
            steps: 0,
            positions: Default::default(),
            guest_line: (0, 0, 0),
        }
    }

    fn finish(
        mut self,
        root: impl FnOnce(&mut Self) -> Result<()>,
    ) -> std::result::Result<Unit, Bailout> {
        root(&mut self).map_err(|bailout| *bailout)?;
        Ok(Unit {
            function: self.graph,
            descriptors: self.descriptors,
            objects: self.objects.into_iter().collect(),
            guest_instructions: self.progress.guest_instructions,
        })
    }

    fn function_root(&mut self) -> Result<()> {
        let path = Path::new(self.graph.entry());
        let word = self.value(&path, self.activation.entry)?;
        let state = self.new_state(None, Descriptor::Entry, &[word]);
        self.at(&path).poll(PollKind::Entry, state);
        let mut outcomes = self.execute(path, &self.host.target(self.activation.target))?;
        while let Some((mut path, results)) = outcomes.pop() {
            match results[0].as_constant() {
                Some(status::TAIL_CALL) => outcomes.extend(self.tail_call(*path)?),
                Some(status) => {
                    self.flush_transfer(&mut path)?;
                    let status = self.graph.i64(status as i64);
                    self.at(&path).return_values(&[status]);
                }
                None => outcomes.extend(self.split_by_status(*path, results[0])?),
            }
        }
        Ok(())
    }

    /// Gives a path for each way in which the function may have ended.
    fn split_by_status(&mut self, path: Path, status: Known) -> Result<Outcomes> {
        let cases = [status::RETURN, status::THROW, status::TAIL_CALL]
            .map(|word| (word, self.graph.new_block()));
        let status = self.value(&path, status)?;
        self.at(&path).switch(status, &cases[..2], cases[2].1);
        let outcome =
            |(word, block)| (Box::new(Path { block, ..path.clone() }), vec![Known::word(word)]);
        Ok(cases.into_iter().map(outcome).collect())
    }

    /// The root's frame is gone, so a callee either takes its place here or is jumped to.
    fn tail_call(&mut self, mut path: Path) -> Result<Outcomes> {
        if let Some((pending, target, info)) = self.choose_to_inline(&path) {
            return self.inline(path, pending, target, &info, None);
        }
        let ((entry, arguments), callee) = (self.leave_for_entry(&mut path)?, self.guest_callee());
        self.at(&path).tail_call(callee, entry, &arguments);
        Ok(Default::default())
    }

    /// Native code reads whole words.
    fn widen_to_word(&mut self, path: &Path, mut known: Known) -> Result<Known> {
        if self.type_of(&known) == Type::F32 {
            known = self.convert(path, ConvertOp::Bitcast, Type::I32, known)?;
        }
        if self.type_of(&known).bytes() < Type::I64.bytes() {
            known = self.convert(path, ConvertOp::ZeroExtend, Type::I64, known)?;
        }
        Ok(known)
    }

    fn loop_root(&mut self, entry: &LoopEntry) -> Result<()> {
        let mut path = Path::new(self.graph.entry());
        let (layout, target) = (self.settings.layout, self.activation.target);
        let frame = self.value(&path, self.activation.entry)?;
        let slot = |index: usize| {
            Address::new(frame, layout.frame_slots + (index as u64 * SLOT_SIZE) as i32)
        };
        let (position, access) =
            (Address::new(frame, layout.frame_position), Access::new(alias::FRAME));

        let live = self.host.live_slots(target, entry.position as u64);
        let mut load = |index| match is_live(live, index) {
            true => Known::value(self.graph.at(path.block).load(Type::Tagged, slot(index), access)),
            false => Known::EMPTY,
        };
        path.slots = Rc::new((0..self.host.target(target).frame_size).map(&mut load).collect());
        path.position = Known::value(self.at(&path).load(Type::I64, position, access));
        self.activation.keeps_frame = true;

        let (body, start) = (Known::word(entry.body as u64), Known::word(entry.position as u64));
        let arguments = [body, Known::value(self.graph.context()), Known::Frame, start];
        for (mut path, results) in self.evaluate(entry.run, &arguments, path)? {
            self.flush_call(&mut path)?;
            let frame_contents =
                path.slots.iter().enumerate().map(|(index, &known)| (slot(index), known));
            for (address, known) in frame_contents.chain([(position, path.position)]) {
                let value = self.value(&path, known)?;
                self.at(&path).store(address, value, untraced_store(alias::FRAME));
            }
            let mut address = self.in_mutator(layout.loop_results);
            for known in results {
                let word = self.widen_to_word(&path, known)?;
                let value = self.value(&path, word)?;
                self.at(&path).store(address, value, Access::new(alias::LOOP_RESULTS));
                address.offset += self.type_of(&known).words() as i32 * WORD;
            }
            let finished = self.graph.i64(0);
            self.at(&path).return_values(&[finished]);
        }
        Ok(())
    }
}
