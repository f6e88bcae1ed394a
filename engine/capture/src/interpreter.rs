//! Runs generic IR. Deoptimization uses it to finish the host frames that compiled code had inlined.

use gradal_ir::Type;
use smallvec::{SmallVec, smallvec};

use crate::generic::{BlockId, Function, Operation, Point, Register, Terminator, switch_target};
use crate::{Callee, Kind};

/// A register's value: a word and zero, or a tag and a payload.
pub type Slot = [u64; 2];

/// Scalars laid out as for a [`Shim`](crate::Shim).
pub type Words = SmallVec<[u64; 16]>;

#[derive(Debug, PartialEq, Eq)]
pub enum Exit {
    /// The function returned these results.
    Returned(Words),
    /// The function reached its dispatch loop's header. Calling it on these arguments finishes it.
    Dispatch(Words),
}

/// Runs `function` from `point`, making every call natively. `registers` has a slot for each of its registers.
///
/// # Panics
/// At a trap, as the native function would.
///
/// # Safety
/// The registers live at `point` hold values that an execution of the function could have there.
pub unsafe fn resume(function: &Function, point: Point, registers: &mut [Slot]) -> Exit {
    // SAFETY: the caller vouches for the state.
    unsafe { Frame { function, registers, descend: false }.run(point) }
}

/// Calls `callee`, interpreting it and every captured function that it calls.
///
/// # Panics
/// At a trap, and if a function cannot be recorded.
///
/// # Safety
/// `arguments` are valid for the callee, which takes ownership of them.
pub unsafe fn interpret(callee: &Callee, arguments: &[u64]) -> Words {
    match callee.kind {
        Kind::Captured(_) => {
            let function = callee.function().unwrap_or_else(|error| panic!("{error}"));
            let mut registers = vec![[0; 2]; function.registers.len()];
            write_registers(function, &mut registers, &function.parameters, arguments);
            let mut frame = Frame { function, registers: &mut registers, descend: true };
            // SAFETY: only the parameters are live at the entry.
            let (Exit::Returned(results) | Exit::Dispatch(results)) =
                unsafe { frame.run(BlockId::ENTRY.start()) };
            results
        }
        // SAFETY: the first two words are the receiver, and its method takes all but the second.
        Kind::Dynamic(resolve) => unsafe {
            interpret(
                resolve([arguments[0], arguments[1]]),
                &[&arguments[..1], &arguments[2..]].concat(),
            )
        },
        // SAFETY: as for this function.
        _ => unsafe { call_natively(callee, arguments) },
    }
}

/// Calls `callee` through its shim.
///
/// # Safety
/// `arguments` are valid for the callee, which takes ownership of them.
pub unsafe fn call_natively(callee: &Callee, arguments: &[u64]) -> Words {
    let mut words: Words = smallvec![0; callee.words];
    words[..arguments.len()].copy_from_slice(arguments);
    // SAFETY: the buffer has the size that the callee asks for, and the caller vouches for its contents.
    unsafe { (callee.shim)(words.as_mut_ptr()) };
    words.truncate(callee.results.iter().map(|scalar| scalar.ty.words()).sum());
    words
}

/// Spreads `words`, laid out as for a shim, over the `targets` among the `registers` of `function`.
pub fn write_registers(
    function: &Function,
    registers: &mut [Slot],
    targets: &[Register],
    mut words: &[u64],
) {
    for &target in targets {
        let (own, rest) = words.split_at(function.type_of(target).words());
        registers[target.index()] = [own[0], own.get(1).copied().unwrap_or(0)];
        words = rest;
    }
}

/// Does what [`Operation::Load`] does. A tagged value's payload may have arbitrary bits beyond those of its variant.
///
/// # Safety
/// `address` holds a scalar of type `ty`.
#[inline]
pub unsafe fn load(ty: Type, address: u64) -> Slot {
    let address = std::ptr::with_exposed_provenance::<u8>(address as usize);
    // SAFETY: the caller vouches for the address. A volatile read fixes the bits of a payload's padding.
    unsafe {
        match ty.bytes() {
            1 => [address.read().into(), 0],
            2 => [address.cast::<u16>().read_unaligned().into(), 0],
            4 => [address.cast::<u32>().read_unaligned().into(), 0],
            8 => [address.cast::<u64>().read_unaligned(), 0],
            _ => address.cast::<Slot>().read_volatile(),
        }
    }
}

struct Frame<'a> {
    function: &'a Function,
    registers: &'a mut [Slot],
    /// Whether to interpret callees and dispatch loops too.
    descend: bool,
}

impl Frame<'_> {
    fn word(&self, register: Register) -> u64 {
        self.registers[register.index()][0]
    }

    fn words(&self, sources: &[Register]) -> Words {
        let of = |&source: &Register| {
            &self.registers[source.index()][..self.function.type_of(source).words()]
        };
        sources.iter().flat_map(of).copied().collect()
    }

    unsafe fn run(&mut self, mut point: Point) -> Exit {
        let function = self.function;
        loop {
            if !self.descend && function.dispatch_header.map(BlockId::start) == Some(point) {
                return Exit::Dispatch(self.words(&function.parameters));
            }
            let block = function.block(point.block);
            for instruction in &block.instructions[point.index as usize..] {
                // SAFETY: the state is one that the native function could be in, and each step keeps it so.
                unsafe { self.execute(&instruction.operation) };
            }
            let next = match block.terminator {
                Terminator::Jump(target) => target,
                Terminator::Branch { condition, then, .. } if self.word(condition) != 0 => then,
                Terminator::Branch { otherwise, .. } => otherwise,
                Terminator::Switch { value, ref cases, default } => {
                    switch_target(cases, default, self.word(value))
                }
                Terminator::Return(ref results) => return Exit::Returned(self.words(results)),
                Terminator::Trap(message) => {
                    panic!("{}:{}: {message}", function.location.file, block.terminator_line)
                }
            };
            point = next.start();
        }
    }

    unsafe fn execute(&mut self, operation: &Operation) {
        let ty = |register| self.function.type_of(register);
        let word = |register| self.word(register);
        let slot = match *operation {
            Operation::Constant { word, .. } => [word, 0],
            Operation::Copy { source, .. } => self.registers[source.index()],
            Operation::Unary { op, operand, .. } => [op.evaluate(ty(operand), word(operand)), 0],
            Operation::Binary { op, left, right, .. } => {
                [op.evaluate(ty(left), word(left), word(right)).expect("divisions are guarded"), 0]
            }
            Operation::Compare { op, left, right, .. } => {
                [op.evaluate(ty(left), word(left), word(right)).into(), 0]
            }
            Operation::Convert { result, op, operand } => {
                [op.evaluate(ty(operand), ty(result), word(operand)), 0]
            }
            Operation::Overflows { op, left, right, .. } => {
                [op.evaluate(ty(left), word(left), word(right)).into(), 0]
            }
            Operation::Box { tag, payload, .. } => [tag.into(), payload.map_or(0, word)],
            Operation::TagOf { value, .. } => [word(value), 0],
            Operation::Unbox { result, value } => {
                [ty(result).truncate(self.registers[value.index()][1]), 0]
            }
            Operation::Project { base, offset, .. } => [word(base).wrapping_add(offset.into()), 0],
            Operation::Element { base, index, stride, .. } => {
                [word(base).wrapping_add(word(index).wrapping_mul(stride.into())), 0]
            }
            // SAFETY: the native function reads the same place.
            Operation::Load { result, address } => unsafe { load(ty(result), word(address)) },
            Operation::Call { callee, ref arguments, ref results } => {
                let call = if self.descend { interpret } else { call_natively };
                // SAFETY: the native function makes the same call.
                let words = unsafe { call(callee, &self.words(arguments)) };
                return write_registers(self.function, self.registers, results, &words);
            }
        };
        self.registers[operation.results()[0].index()] = slot;
    }
}
