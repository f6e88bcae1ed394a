//! The functions that the evaluator knows by name. The heap and the runtime declare them.

use gradal_capture::Callee;
use gradal_ir::{AliasClass, Instruction, PollKind, Type};

use crate::known::{Known, Place};
use crate::memory::WORD;
use crate::path::{Path, Transfer, Values};
use crate::walk::Called;
use crate::{Evaluator, Result};

impl Evaluator<'_> {
    pub(crate) fn intrinsic(
        &mut self,
        callee: &'static Callee,
        name: &str,
        constants: &[u64],
        arguments: &[Known],
        path: &mut Path,
    ) -> Result<Called> {
        self.results.clear();
        match name {
            "invoke" => return self.invoke(*path.take(), callee.results[0].ty).map(Called::Forked),
            "deoptimize" => {
                self.deoptimize(path);
                return Ok(Called::Forked(Vec::new()));
            }
            "poll" => self.results = self.poll(path, callee),
            _ if callee.results.is_empty() => self.act(path, callee, name, arguments)?,
            _ => {
                let result = self.answer(path, callee, name, constants, arguments)?;
                self.results.push(result);
            }
        }
        Ok(Called::Returned)
    }

    /// The intrinsics with one result.
    fn answer(
        &mut self,
        path: &mut Path,
        callee: &Callee,
        name: &str,
        constants: &[u64],
        arguments: &[Known],
    ) -> Result<Known> {
        let ty = callee.results[0].ty;
        Ok(match name {
            "in_compiled_code" => Known::boolean(true),
            "compiles_generically" => Known::boolean(self.settings.generic),
            "is_constant" => {
                Known::boolean(arguments.iter().all(|known| known.as_constant_words().is_some()))
            }
            // An assumption that is not a constant is only a flag, which the caller reads.
            "assume" => Known::boolean(
                arguments[0]
                    .as_constant()
                    .is_some_and(|address| self.host.assume(address as usize)),
            ),
            "tag_of" => self.tag_of(path, arguments[0])?,
            "realm" => Known::constant(Type::Ref, self.settings.realm as u64),

            "load" => self.load(path, ty, arguments[0])?,
            "load_constant" => self.load_constant(path, ty, arguments[0])?,
            "allocate" | "allocate_with_tail" => {
                self.allocate(path, callee, constants, arguments)?
            }
            "dereference" => {
                let object = Known::Place(Place::new(self.flatten(path, arguments[0])?));
                self.project(path, object, WORD.into(), AliasClass::ANY)?
            }
            "address_of" => {
                let operand = self.value(path, arguments[0])?;
                self.emit(path, Instruction::AddressOf { operand })
            }
            "from_address" => {
                match arguments[0].as_constant().and_then(|word| self.constant_from(ty, [word, 0]))
                {
                    Some(constant) => constant,
                    None => {
                        let operand = self.value(path, arguments[0])?;
                        self.emit(path, Instruction::FromAddress { operand })
                    }
                }
            }

            "frame_get" => self.read_slot(path, arguments[0], arguments[2])?,
            "frame_size" => Known::word(path.slots.len() as u64),
            "frame_target" => Known::constant(Type::Ref, self.activation.target as u64),

            "transfer_length" => self.transfer_length(path),
            "transfer_get" => self.transfer_get(path, arguments[1])?,
            _ => return self.bailout(format!("`{name}` is not an intrinsic with one result")),
        })
    }

    /// The intrinsics with no result.
    fn act(
        &mut self,
        path: &mut Path,
        callee: &Callee,
        name: &str,
        arguments: &[Known],
    ) -> Result<()> {
        let last = arguments.last().copied().unwrap_or(Known::EMPTY);
        match name {
            "store" | "store_with_barrier" => {
                self.store(path, arguments[0], last, name != "store")?
            }
            "expect" => {
                self.expectation =
                    arguments[0].origin().zip(last.as_constant().map(|word| word != 0))
            }
            "rarely" => self.graph.set_cold(path.block, true),

            "frame_set" => self.write_slot(path, arguments[0], arguments[1], last)?,
            "frame_set_position" => path.position = last,
            "frame_forget_dead" => {
                if let Some(position) = last.as_constant() {
                    self.forget_dead_slots(path, position);
                }
            }

            "transfer_start" => self.transfer_start(path, last)?,
            "transfer_set" => self.transfer_set(path, arguments[1], last)?,
            "transfer_shift" => self.transfer_shift(path, callee, arguments)?,
            "transfer_discard" => path.transfer = Transfer::Memory(None),
            "prepare_call" => self.prepare_call(path, arguments)?,
            _ => return self.bailout(format!("`{name}` is not an intrinsic with no result")),
        }
        Ok(())
    }

    /// Compiled code only lets the collector run. For anything else it leaves, and the interpreter polls again.
    fn poll(&mut self, path: &mut Path, callee: &Callee) -> Values {
        (path.transfer, path.pending, path.restart) = (Transfer::Memory(None), None, None);
        let state = self.state_of(&self.snapshot_here(path));
        self.at(path).poll(PollKind::Loop, state);
        callee.results.iter().map(|scalar| Known::constant(scalar.ty, 0)).collect()
    }
}
