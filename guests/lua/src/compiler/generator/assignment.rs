//! Generates assignments: the targets' tables and keys, then the values, then the stores from right to left.

use smallvec::SmallVec;

use super::Generator;
use super::expression::{Key, Operand, plain_register};
use crate::bytecode::{Instruction, Register, UpvalueIndex};
use crate::compiler::ast::{Expression, ExpressionKind, Suffix};

/// An evaluated target.
#[derive(Clone, Copy)]
enum Place {
    Register(Register),
    Cell(Register),
    Upvalue(UpvalueIndex),
    Entry(Operand, Key),
}

/// Whether one of `targets` is the variable that `operand` reads.
fn overwrites(targets: &[Expression], operand: Operand) -> bool {
    targets.iter().any(|target| match (target.kind, operand) {
        (
            ExpressionKind::Local(variable),
            Operand::Register(register) | Operand::Cell(register),
        ) => variable.register == register,
        (ExpressionKind::Upvalue(assigned), Operand::Upvalue(read)) => assigned == read,
        _ => false,
    })
}

impl<'a> Generator<'a, '_, '_> {
    pub(super) fn assign(
        &mut self,
        targets: &[Expression<'a>],
        values: &[Expression<'a>],
        line: u32,
    ) {
        if let ([target], [value]) = (targets, values) {
            let place = self.place(target, &[]);
            return self.evaluate_into(place, value, line);
        }
        // The targets to the right of a place are stored before it.
        let mut places: SmallVec<[Place; 4]> = targets
            .iter()
            .enumerate()
            .map(|(index, target)| self.place(target, &targets[index + 1..]))
            .collect();
        let mut sources = SmallVec::<[Register; 4]>::new();
        match values {
            [others @ .., last] if values.len() == targets.len() => {
                for (index, value) in others.iter().enumerate() {
                    let in_place = plain_register(value).filter(|&register| {
                        !overwrites(&targets[index + 1..], Operand::Register(register))
                    });
                    sources.push(in_place.unwrap_or_else(|| self.push(value)));
                }
                let place = places.pop().expect("there are as many places as values");
                self.evaluate_into(place, last, line);
            }
            _ => {
                let first = self.free;
                self.push_adjusted(values, targets.len(), line);
                sources.extend(first..self.free);
            }
        }
        for (&place, &value) in places.iter().zip(&sources).rev() {
            self.store(place, value, line);
        }
    }

    /// Evaluates a target, copying the variables it needs that the `stored_earlier` targets would overwrite.
    fn place(&mut self, target: &Expression<'a>, stored_earlier: &[Expression<'a>]) -> Place {
        let (table, key) = match target.kind {
            ExpressionKind::Local(variable) if variable.captured.get() => {
                return Place::Cell(variable.register);
            }
            ExpressionKind::Local(variable) => return Place::Register(variable.register),
            ExpressionKind::Upvalue(upvalue) => return Place::Upvalue(upvalue),
            ExpressionKind::Global(upvalue, name) => {
                (Operand::Upvalue(upvalue), Key::Name(self.string_constant(name)))
            }
            ExpressionKind::Path(path) => {
                let (table, Suffix::Index(key)) = self.path_prefix(path) else {
                    unreachable!("a call is no target")
                };
                (table, self.key(key))
            }
            _ => unreachable!("the parser accepts no other target"),
        };
        let is_read_now =
            matches!((table, key), (Operand::Upvalue(_), Key::Item(_) | Key::Other(_)));
        let table =
            self.copy_if(is_read_now || overwrites(stored_earlier, table), table, target.line);
        let Key::Other(key) = key else { return Place::Entry(table, key) };
        Place::Entry(
            table,
            Key::Other(self.copy_if(overwrites(stored_earlier, key), key, target.line)),
        )
    }

    fn copy_if(&mut self, needed: bool, operand: Operand, line: u32) -> Operand {
        if !needed {
            return operand;
        }
        self.load(operand, self.free, line);
        Operand::Register(self.reserve(1))
    }

    fn evaluate_into(&mut self, place: Place, value: &Expression<'a>, line: u32) {
        if let Place::Register(to) = place {
            return self.evaluate(value, to);
        }
        let value = self.register(value);
        self.store(place, value, line);
    }

    fn store(&mut self, place: Place, value: Register, line: u32) {
        match place {
            Place::Register(to) => self.load(Operand::Register(value), to, line),
            Place::Cell(cell) => self.emit(Instruction::SetCell { cell, value }, line),
            Place::Upvalue(upvalue) => self.emit(Instruction::SetUpvalue { upvalue, value }, line),
            Place::Entry(table, key) => self.store_entry(table, key, value, line),
        }
    }

    pub(super) fn store_entry(&mut self, table: Operand, key: Key, value: Register, line: u32) {
        let mark = self.free;
        let instruction = match (table, key) {
            (Operand::Upvalue(upvalue), Key::Name(name)) => {
                Instruction::SetGlobal { upvalue, name, value }
            }
            (_, Key::Name(name)) => {
                Instruction::SetField { table: self.force(table, line), name, value }
            }
            (_, Key::Item(index)) => {
                Instruction::SetItem { table: self.force(table, line), index, value }
            }
            (_, Key::Other(key)) => Instruction::SetIndex {
                table: self.force(table, line),
                key: self.force(key, line),
                value,
            },
        };
        self.emit(instruction, line);
        self.free = mark;
    }
}
