//! Joins the narrow constant stores that initialize one word of an object.
//!
//! Requires: no loads are forwarded afterwards, since the joined store has none of the fields' types or classes.

use gradal_ir::{Access, Address, Function, Inst, Instruction, Ordering, Type};

use crate::pipeline::{Context, Wake};

pub(crate) fn run(function: &mut Function, context: &mut Context<'_>) -> Wake {
    for &block in context.flow(function).order() {
        if !function.body(block).iter().any(|&inst| narrow_store(function, inst).is_some()) {
            continue;
        }
        let body = function.take_body(block);
        let mut rest = &body[..];
        while let Some(&first) = rest.first() {
            let count = whole_word(function, rest).map_or(1, |(address, word, count)| {
                let value = function.constant(Type::I64, word);
                function[first] =
                    Instruction::Store { address, value, access: Access::ANY.initializing() };
                count
            });
            function.place(block, first);
            rest = &rest[count..];
        }
    }
    Wake::NONE
}

/// The address, constant and size of an initializing store of less than a word.
fn narrow_store(function: &Function, inst: Inst) -> Option<(Address, u64, u32)> {
    let Instruction::Store { address, value, access } = function[inst] else { return None };
    let bytes = function.type_of(value).bytes();
    let fits = access.initializing && access.ordering == Ordering::Plain && bytes < 8;
    Some((address, function.as_constant(value).filter(|_| fits)?, bytes))
}

/// If the first few of `insts` fill a word from front to back: its address, its content, and their number.
fn whole_word(function: &Function, insts: &[Inst]) -> Option<(Address, u64, usize)> {
    let (start, ..) =
        narrow_store(function, insts[0]).filter(|_| cfg!(target_endian = "little"))?;
    let (mut word, mut filled) = (0, 0);
    for (index, &inst) in insts.iter().enumerate() {
        let next = Address { offset: start.offset.checked_add_unsigned(filled)?, ..start };
        let (_, bits, bytes) = narrow_store(function, inst)
            .filter(|store| store.0 == next && filled + store.2 <= 8)?;
        word |= bits << (8 * filled);
        filled += bytes;
        if filled == 8 {
            return Some((start, word, index + 1));
        }
    }
    None
}
