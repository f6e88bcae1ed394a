//! The IR interpreter: the plain statement of what a function does, against which machine code is tested.

use std::ptr;

use crate::{
    Address, Call, Callee, Definition, EdgeId, Function, Inst, Instruction, PollKind, State, Type,
    Value, tag_is_reference,
};

/// A value of any type as it lies in memory: a scalar's canonical word, or a tag below its payload.
pub type Bits = u128;

pub fn tagged_bits(tag: u8, payload: u64) -> Bits {
    Bits::from(payload) << 64 | Bits::from(tag)
}

/// The runtime, as the interpreter sees it.
pub trait Host {
    /// Gives the address of `size` bytes, without collecting.
    fn allocate(&mut self, size: u64) -> u64;

    /// Follows each store of a reference that has a barrier. `slot` has bit 0 set if it holds a `Tagged`.
    fn barrier(&mut self, slot: u64, reference: u64);

    /// Gives the callee's results, or the exception that it throws. `waiting` is present at a safepoint.
    fn call(
        &mut self,
        callee: &Callee,
        target: u64,
        arguments: &[(Type, Bits)],
        waiting: Option<Waiting<'_, '_>>,
    ) -> Result<Vec<Bits>, u64>;

    /// Says whether to leave through the poll's exit.
    fn poll(&mut self, kind: PollKind, waiting: Waiting<'_, '_>) -> bool;
}

/// An activation that is stopped at a safepoint.
pub struct Waiting<'a, 'f> {
    pub activation: &'a mut Activation<'f>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned(Vec<Bits>),
    /// The activation still holds the state's values. A poll's exit has no reason.
    Deoptimized {
        state: State,
        reason: Option<u32>,
    },
    /// A callee threw, and the call was not an invoke.
    Threw(u64),
    /// The instruction is `Unreachable`, or a division that has no result.
    Undefined(Inst),
    OutOfSteps,
}

/// One execution of a function.
pub struct Activation<'f> {
    function: &'f Function,
    values: Vec<Bits>,
    stack_slots: Vec<(Inst, Vec<u128>)>,
}

/// The edge to follow, if the instruction is a terminator.
type Step = Result<Option<EdgeId>, Outcome>;

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// The bytes must be readable.
unsafe fn read(address: u64, ty: Type) -> Bits {
    let mut bytes = [0; 16];
    // SAFETY: the caller vouches for the source, and no type has more than 16 bytes.
    unsafe { pointer(address).copy_to_nonoverlapping(bytes.as_mut_ptr(), ty.bytes() as usize) };
    Bits::from_le_bytes(bytes)
}

/// # Safety
/// The bytes must be writable.
unsafe fn write(address: u64, ty: Type, bits: Bits) {
    // SAFETY: the caller vouches for the destination, and no type has more than 16 bytes.
    unsafe {
        pointer(address).copy_from_nonoverlapping(bits.to_le_bytes().as_ptr(), ty.bytes() as usize)
    };
}

/// The heap reference in a value, if it has one.
fn reference_in(ty: Type, bits: Bits) -> Option<u64> {
    match ty {
        Type::Ref => Some(bits as u64),
        Type::Tagged if tag_is_reference(bits as u8) => Some((bits >> 64) as u64),
        _ => None,
    }
}

impl<'f> Activation<'f> {
    pub fn new(function: &'f Function, arguments: &[Bits]) -> Self {
        let parameters = function.parameters(function.entry());
        assert_eq!(
            arguments.len(),
            parameters.len(),
            "the number of arguments to {}",
            function.name
        );
        let mut activation =
            Self { function, values: vec![0; function.value_count()], stack_slots: Vec::new() };
        activation.assign(parameters.iter().copied(), arguments);
        activation
    }

    pub fn function(&self) -> &'f Function {
        self.function
    }

    /// A virtual object reads as null.
    pub fn get(&self, value: Value) -> Bits {
        self.function.as_constant(value).map_or(self.values[value.index()], Bits::from)
    }

    /// Replaces every reference that the activation holds, live or not, as a moving collector does.
    pub fn move_references(&mut self, mut forward: impl FnMut(u64) -> u64) {
        for (index, bits) in self.values.iter_mut().enumerate() {
            let (value, ty) = (Value::new(index), self.function.type_of(Value::new(index)));
            if let Some(reference) = reference_in(ty, *bits)
                && !matches!(
                    self.function.definition(value),
                    Definition::Constant(_) | Definition::Virtual(_)
                )
            {
                let moved = forward(reference);
                *bits =
                    if ty == Type::Ref { moved.into() } else { tagged_bits(*bits as u8, moved) };
            }
        }
    }

    /// Runs the function from its entry, for at most `steps` instructions.
    ///
    /// # Safety
    /// The function must verify. Its memory accesses are made as written, so each must be valid, and no other thread
    /// may use the same memory meanwhile.
    pub unsafe fn run(&mut self, host: &mut dyn Host, mut steps: usize) -> Outcome {
        let function = self.function;
        let mut block = function.entry();
        loop {
            for inst in function.instructions(block) {
                let Some(remaining) = steps.checked_sub(1) else { return Outcome::OutOfSteps };
                steps = remaining;
                // SAFETY: the caller's promise covers each instruction.
                match unsafe { self.step(inst, host) } {
                    Ok(None) => {}
                    Ok(Some(edge)) => {
                        block = function[edge].target;
                        let arguments = self.get_all(function.edge_arguments(edge));
                        self.assign(function.parameters(block).iter().copied(), &arguments);
                    }
                    Err(outcome) => return outcome,
                }
            }
        }
    }

    fn word(&self, value: Value) -> u64 {
        self.get(value) as u64
    }

    fn get_all(&self, values: &[Value]) -> Vec<Bits> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn assign(&mut self, values: impl Iterator<Item = Value>, bits: &[Bits]) {
        values.zip(bits).for_each(|(value, &bits)| self.values[value.index()] = bits);
    }

    fn address(&self, address: Address) -> u64 {
        let scaled =
            address.index.map_or(0, |index| self.word(index).wrapping_mul(address.stride.into()));
        self.word(address.base).wrapping_add(scaled).wrapping_add_signed(address.offset.into())
    }

    fn call(&mut self, call: Call, host: &mut dyn Host) -> Result<Vec<Bits>, u64> {
        let function = self.function;
        let typed = |&value: &Value| (function.type_of(value), self.get(value));
        let arguments: Vec<_> = function[call.arguments].iter().map(typed).collect();
        let target = self.word(call.target);
        let waiting = call.state.map(|state| Waiting { activation: self, state });
        host.call(&function[call.callee], target, &arguments, waiting)
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn step(&mut self, inst: Inst, host: &mut dyn Host) -> Step {
        use Instruction::*;
        let function = self.function;
        match function[inst] {
            Store { address, value, access } => {
                let (slot, ty, bits) =
                    (self.address(address), function.type_of(value), self.get(value));
                // SAFETY: the caller vouches for the access.
                unsafe { write(slot, ty, bits) };
                if let Some(reference) = reference_in(ty, bits).filter(|_| access.barrier) {
                    host.barrier(slot | u64::from(ty == Type::Tagged), reference);
                }
            }
            Fence { .. } => {}
            Call(call) => {
                let results = self.call(call, host).map_err(Outcome::Threw)?;
                self.assign(function.results(inst), &results);
            }
            Guard { condition, expected, .. } if (self.word(condition) != 0) == expected => {}
            Guard { state, reason, .. } | Deoptimize { state, reason } => {
                return Err(Outcome::Deoptimized { state, reason: Some(reason) });
            }
            Poll { kind, state } => {
                if host.poll(kind, Waiting { activation: self, state }) {
                    return Err(Outcome::Deoptimized { state, reason: None });
                }
            }
            Jump { edge } => return Ok(Some(edge)),
            Branch { condition, if_true, if_false, .. } => {
                return Ok(Some(if self.word(condition) != 0 { if_true } else { if_false }));
            }
            Switch { value, cases, default } => {
                let found = function[cases].iter().find(|case| case.value == self.word(value));
                return Ok(Some(found.map_or(default, |case| case.edge)));
            }
            Return { values } => return Err(Outcome::Returned(self.get_all(&function[values]))),
            TailCall(call) => {
                return Err(self.call(call, host).map_or_else(Outcome::Threw, Outcome::Returned));
            }
            Invoke { call, normal, exception } => {
                let (skipped, results, edge) = match self.call(call, host) {
                    Ok(results) => (0, results, normal),
                    Err(thrown) => {
                        (function[call.callee].results.len(), vec![thrown.into()], exception)
                    }
                };
                self.assign(function.results(inst).skip(skipped), &results);
                return Ok(Some(edge));
            }
            // SAFETY: the caller vouches for the instruction.
            _ => match unsafe { self.evaluate(inst, host) } {
                Some(bits) => self.values[function.result(inst).index()] = bits,
                None => return Err(Outcome::Undefined(inst)),
            },
        }
        Ok(None)
    }

    /// The result of an instruction that has exactly one and is not a call.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn evaluate(&mut self, inst: Inst, host: &mut dyn Host) -> Option<Bits> {
        use Instruction::*;
        let function = self.function;
        let (ty, word) = (|value| function.type_of(value), |value| self.word(value));
        let update = |address, like, change: &dyn Fn(u64) -> u64| {
            // SAFETY: the caller vouches for the access.
            let old = unsafe { read(self.address(address), ty(like)) } as u64;
            // SAFETY: likewise.
            unsafe { write(self.address(address), ty(like), change(old).into()) };
            old
        };
        let result = match function[inst] {
            Unary { op, operand } => op.evaluate(ty(operand), word(operand)),
            Binary { op, left, right } => op.evaluate(ty(left), word(left), word(right))?,
            Compare { op, left, right } => op.evaluate(ty(left), word(left), word(right)).into(),
            Overflows { op, left, right } => op.evaluate(ty(left), word(left), word(right)).into(),
            Convert { op, to, operand } => op.evaluate(ty(operand), to, word(operand)),
            Select { condition, if_true, if_false } => {
                return Some(self.get(if word(condition) != 0 { if_true } else { if_false }));
            }
            Box { tag, payload } => return Some(tagged_bits(tag, payload.map_or(0, word))),
            TagOf { operand } | AddressOf { operand } | FromAddress { operand } => word(operand),
            Unbox { ty, operand } => ty.truncate((self.get(operand) >> 64) as u64),
            // SAFETY: the caller vouches for the access.
            Load { ty, address, .. } => return Some(unsafe { read(self.address(address), ty) }),
            AtomicUpdate { op, address, operand, .. } => {
                update(address, operand, &|old| op.evaluate(ty(operand), old, word(operand)))
            }
            CompareExchange { address, expected, replacement, .. } => {
                update(address, expected, &|old| {
                    if old == word(expected) { word(replacement) } else { old }
                })
            }
            Allocate { header, size, zero_from } => {
                let object = host.allocate(word(size));
                // SAFETY: the host gave `size` bytes, which is at least a word.
                let set =
                    |offset, word: u64| unsafe { write(object + offset, Type::I64, word.into()) };
                (u64::from(zero_from)..word(size)).step_by(8).for_each(|offset| set(offset, 0));
                set(0, header);
                object
            }
            StackSlot { size } => self.stack_slot(inst, size),
            _ => return None,
        };
        Some(result.into())
    }

    fn stack_slot(&mut self, inst: Inst, size: u32) -> u64 {
        let index = self.stack_slots.iter().position(|slot| slot.0 == inst).unwrap_or_else(|| {
            self.stack_slots.push((inst, vec![0; size.div_ceil(16) as usize]));
            self.stack_slots.len() - 1
        });
        self.stack_slots[index].1.as_mut_ptr().expose_provenance() as u64
    }
}
