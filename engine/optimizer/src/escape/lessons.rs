//! What is known to be wrong to guess: from earlier walks, and from a glance at the loops before the first.

use std::hash::{BuildHasher, Hash};

use gradal_ir::{AliasClass, Definition, Function, Instruction, Loops, Type, Value};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::object::Key;

/// A field without its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub offset: u32,
    pub ty: Type,
    pub class: AliasClass,
}

#[derive(Default)]
pub(super) struct Lessons {
    /// Objects that must be real on entering a loop, and slots whose objects cannot be absorbed.
    pub refuted: FxHashSet<Key>,
    /// The fields of each object that a loop changes.
    pub changing: FxHashMap<Key, Vec<Shape>>,
}

/// Two things with one key only make each other's guesses weaker.
pub(super) fn key(parts: impl Hash) -> Key {
    FxBuildHasher.hash_one(parts)
}

/// The value that `value` is a box or a payload of.
fn origin(function: &Function, mut value: Value) -> Value {
    while let Some(
        &(Instruction::Box { payload: Some(inner), .. }
        | Instruction::Unbox { operand: inner, .. }),
    ) = function.producer(value)
    {
        value = inner;
    }
    value
}

impl Lessons {
    /// Refutes the guesses about objects that plainly escape inside a loop, which saves most second walks.
    pub fn foresee(function: &Function, loops: &Loops) -> Self {
        let mut lessons = Self::default();
        let is_allocation = |value| {
            matches!(function.producer(origin(function, value)), Some(Instruction::Allocate { .. }))
        };
        for &block in loops
            .all()
            .iter()
            .filter(|found| found.parent.is_none())
            .flat_map(|found| &found.blocks)
        {
            let mut escapes = |value| {
                let value = origin(function, value);
                match function.definition(value) {
                    Definition::Parameter(header, _) if loops.contains(header, block) => {
                        lessons.refuted.insert(key((header, value)));
                    }
                    Definition::Result(inst, _) if is_allocation(value) => {
                        let entered = loops.around(block).take_while(|found| {
                            !loops.contains(found.header, function.block_of(inst))
                        });
                        lessons
                            .refuted
                            .extend(entered.map(|found| key((found.header, value.index() as Key))));
                    }
                    _ => {}
                }
            };
            for inst in function.instructions(block) {
                match function[inst] {
                    Instruction::Load { address, .. } | Instruction::Store { address, .. }
                        if address.index.is_some() =>
                    {
                        escapes(address.base)
                    }
                    Instruction::AddressOf { operand } => escapes(operand),
                    ref other => {
                        function[other.operand_list()].iter().copied().for_each(&mut escapes)
                    }
                }
                // Few bases other than allocations turn out to be virtual, and a wrong lesson only costs an allocation.
                if let Instruction::Store { address, value, .. } = function[inst]
                    && !is_allocation(address.base)
                {
                    escapes(value);
                }
            }
        }
        lessons
    }
}
