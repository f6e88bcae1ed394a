//! Makes random programs that terminate and touch only valid memory. A `Ref` is never null.

use fastrand::Rng;
use gradal_ir::{
    Access, Address, AtomicOp, BinaryOp, Block, Builder, Call, CallKind, Callee, CompareOp,
    ConvertOp, Function, Instruction, Likelihood, OverflowOp, PollKind, State, Type, UnaryOp,
    Value, VirtualField,
};

use crate::engines::symbol;
use crate::operators::interesting_word;
use crate::world::{DATA_FIELD, OBJECT_SIZE, REFERENCE_FIELD, TAGGED_FIELD};

const INTEGERS: [Type; 5] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::I64];
const STATE_TYPES: [Type; 9] = [
    Type::I8,
    Type::I32,
    Type::I64,
    Type::F32,
    Type::F64,
    Type::Ref,
    Type::Ref,
    Type::Tagged,
    Type::Tagged,
];

pub fn generate(seed: u64, old_object: u64) -> Function {
    let function =
        Function::new(format!("seed{seed}"), &[Type::I64, Type::Ref, Type::I64], &[Type::I64]);
    let (block, mut rng) = (function.entry(), Rng::with_seed(seed));
    let scope = Scope { values: function.parameters(block)[1..].to_vec(), ..Scope::default() };
    let call_rarity = rng.u32(1..6);
    let mut generator =
        Generator { function, rng, block, scope, old_object, call_rarity, budget: 150 };
    while generator.budget > 0 {
        generator.statements(0);
    }
    generator.finish();
    generator.function
}

/// What dominates the current point.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Value>,
    conditions: Vec<Value>,
    states: Vec<State>,
}

struct Generator {
    function: Function,
    rng: Rng,
    block: Block,
    scope: Scope,
    old_object: u64,
    call_rarity: u32,
    budget: i32,
}

impl Generator {
    fn here(&mut self) -> Builder<'_> {
        self.function.at(self.block)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    /// Appends without folding, so that constants reach the code generator in every position.
    fn emit(&mut self, instruction: Instruction) -> Value {
        let inst = self.here().push(instruction);
        self.function.result(inst)
    }

    fn binary_with(&mut self, op: BinaryOp, left: Value, word: u64) -> Value {
        let right = self.function.constant(self.function.type_of(left), word);
        self.emit(Instruction::Binary { op, left, right })
    }

    fn compare_with(&mut self, op: CompareOp, left: Value, word: u64) -> Value {
        let right = self.function.constant(self.function.type_of(left), word);
        self.emit(Instruction::Compare { op, left, right })
    }

    fn value(&mut self, ty: Type) -> Value {
        let known: Vec<_> = self
            .scope
            .values
            .iter()
            .copied()
            .filter(|&value| self.function.type_of(value) == ty)
            .collect();
        if !known.is_empty() && !self.one_in(8) {
            let recent = if self.rng.bool() { known.len().saturating_sub(3) } else { 0 };
            return self.choose(&known[recent..]);
        }
        match ty {
            Type::Tagged => self.boxed(),
            Type::Ref => self.function.constant(ty, self.old_object),
            _ if ty.is_float() => self
                .function
                .constant(ty, ConvertOp::SignedToFloat.evaluate(Type::I8, ty, self.rng.u64(..256))),
            _ => self.function.constant(ty, interesting_word(&mut self.rng, ty)),
        }
    }

    fn boxed(&mut self) -> Value {
        let (tag, ty) = self.choose(&[
            (1, Type::Ref),
            (3, Type::Ref),
            (2, Type::I64),
            (4, Type::F64),
            (6, Type::I8),
            (8, Type::F32),
        ]);
        let (tag, payload) = if self.one_in(8) { (0, None) } else { (tag, Some(self.value(ty))) };
        self.emit(Instruction::Box { tag, payload })
    }

    fn condition(&mut self) -> Value {
        if !self.scope.conditions.is_empty() && self.one_in(4) {
            let known = self.choose(&self.scope.conditions.clone());
            return if self.rng.bool() { self.binary_with(BinaryOp::Xor, known, 1) } else { known };
        }
        let (op, ty) = loop {
            let (op, ty) = (self.choose(CompareOp::ALL), self.choose(&STATE_TYPES));
            if op.accepts(ty) {
                break (op, ty);
            }
        };
        let (left, right, overflow) =
            (self.value(ty), self.value(ty), self.choose(OverflowOp::ALL));
        let condition = if ty.is_integer() && self.one_in(4) {
            let overflows = self.emit(Instruction::Overflows { op: overflow, left, right });
            let result = self.emit(Instruction::Binary { op: overflow.operation(), left, right });
            self.scope.values.push(result);
            overflows
        } else {
            self.emit(Instruction::Compare { op, left, right })
        };
        self.scope.conditions.push(condition);
        if self.one_in(4) {
            self.scope.values.push(condition);
        }
        condition
    }

    fn state_values(&mut self, most: usize) -> Vec<Value> {
        let types = self.types(most);
        self.values(&types)
    }

    fn types(&mut self, most: usize) -> Vec<Type> {
        (0..self.rng.usize(..=most)).map(|_| self.choose(&STATE_TYPES)).collect()
    }

    fn values(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.value(ty)).collect()
    }

    fn state(&mut self) -> State {
        let known = self.scope.states.last().copied();
        if let Some(state) = known.filter(|_| self.one_in(3)) {
            return state;
        }
        let mut values = self.state_values(7);
        if self.one_in(6) {
            let objects = [self.function.new_virtual(5, 128), self.function.new_virtual(6, 128)];
            for (object, other) in objects.into_iter().zip(objects.into_iter().rev()) {
                let fields =
                    self.state_values(3).into_iter().chain([other]).zip((16..).step_by(16));
                let fields: Vec<_> =
                    fields.map(|(value, offset)| VirtualField { offset, value }).collect();
                self.function.set_virtual_fields(object, &fields);
            }
            values.extend([
                self.emit(Instruction::Box { tag: 1, payload: Some(objects[0]) }),
                objects[1],
            ]);
        }
        let parent = known.filter(|_| self.one_in(3));
        let state = self.function.new_state(parent, self.rng.u32(..100), &values);
        self.scope.states.push(state);
        state
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.u32(..10) {
            self.budget -= 1;
            let may_nest = depth < 3 && self.budget > 0;
            match self.rng.u32(..26) {
                0..=7 => self.arithmetic(),
                8..=12 => self.memory(),
                13..=14 => self.guard(),
                15..=18 if self.one_in(self.call_rarity) => self.call(),
                19 => self.poll(),
                20..=21 if may_nest => self.diamond(depth + 1),
                22 if may_nest => self.unbox(depth + 1),
                23 if may_nest && self.rng.bool() => self.switch(depth + 1),
                23 if may_nest && self.one_in(self.call_rarity) => self.invoke(depth + 1),
                24..=25 if may_nest => self.repeat(depth + 1),
                _ => {}
            }
        }
    }

    /// No NaN arises, because which NaN an operation gives is unspecified.
    fn arithmetic(&mut self) {
        let (ty, any, float) = (
            self.choose(&INTEGERS),
            self.choose(&STATE_TYPES),
            self.choose(&[Type::F32, Type::F64]),
        );
        let (left, right) = (self.value(ty), self.value(ty));
        let result = match self.rng.u32(..9) {
            0..=2 => match self.choose(BinaryOp::ALL) {
                op if op.is_float() => {
                    self.emit(Instruction::Binary { op: BinaryOp::Add, left, right })
                }
                op if op.is_division() => {
                    let small = self.binary_with(BinaryOp::And, right, 0x3f);
                    let right = self.binary_with(BinaryOp::Or, small, 1);
                    self.emit(Instruction::Binary { op, left, right })
                }
                op => self.emit(Instruction::Binary { op, left, right }),
            },
            3 => {
                let op = self.choose(&[
                    UnaryOp::Neg,
                    UnaryOp::Not,
                    UnaryOp::CountOnes,
                    UnaryOp::SwapBytes,
                ]);
                self.emit(Instruction::Unary { op, operand: left })
            }
            4 => {
                let (from, to) = (
                    self.choose(&[ty, float]),
                    self.choose(&[Type::I8, Type::I32, Type::I64, float]),
                );
                let (operand, signed) = (self.value(from), self.rng.bool());
                let op = ConvertOp::for_cast(from, signed, to, signed);
                op.map_or(operand, |op| self.emit(Instruction::Convert { op, to, operand }))
            }
            5..=6 => {
                let op = self.choose(&[
                    BinaryOp::FloatAdd,
                    BinaryOp::FloatSub,
                    BinaryOp::FloatMin,
                    BinaryOp::CopySign,
                ]);
                let (left, right) = (self.value(float), self.value(float));
                self.emit(Instruction::Binary { op, left, right })
            }
            7 => {
                let (condition, if_true, if_false) =
                    (self.condition(), self.value(any), self.value(any));
                self.emit(Instruction::Select { condition, if_true, if_false })
            }
            _ => self.boxed(),
        };
        self.scope.values.push(result);
    }

    fn memory(&mut self) {
        let (object, integer) = (self.value(Type::Ref), self.choose(&INTEGERS));
        let (ty, offset) = self.choose(&[
            (Type::Ref, REFERENCE_FIELD),
            (Type::Tagged, TAGGED_FIELD),
            (integer, DATA_FIELD),
        ]);
        let mut address = Address::new(object, offset);
        if ty == integer && self.rng.bool() {
            let index = self.value(Type::I64);
            let index = self.binary_with(BinaryOp::And, index, 1);
            address = Address::indexed(object, index, self.choose(&[8, 16, 24]), offset);
        }
        let (value, access) = (self.value(ty), Access::ANY.with_barrier());
        let result = match self.rng.u32(..10) {
            0..=2 => {
                self.here().store(address, value, access);
                return;
            }
            3 if ty == integer => {
                let op = self.choose(AtomicOp::ALL);
                self.emit(Instruction::AtomicUpdate { op, address, operand: value, access })
            }
            4 if ty == integer => {
                let expected = self.value(ty);
                self.emit(Instruction::CompareExchange {
                    address,
                    expected,
                    replacement: value,
                    access,
                })
            }
            5 => {
                let header = OBJECT_SIZE + self.choose(&[0, 8, 16, 400]);
                let size = self.function.i64(header as i64);
                let size =
                    if self.one_in(4) { self.binary_with(BinaryOp::Or, size, 0) } else { size };
                let new = self.here().allocate(header, size, TAGGED_FIELD as u32);
                self.here().store(
                    Address::new(new, REFERENCE_FIELD),
                    object,
                    access.initializing(),
                );
                new
            }
            6 if ty == Type::Tagged => {
                let (from, to, wide) =
                    (self.value(Type::Ref), object, self.choose(&[Type::I128, Type::V128]));
                let copied = self.here().load(wide, Address::new(from, DATA_FIELD), Access::ANY);
                self.poll();
                self.here().store(Address::new(to, DATA_FIELD + 16), copied, Access::ANY);
                return;
            }
            _ => self.here().load(ty, address, Access::ANY),
        };
        self.scope.values.push(result);
    }

    /// Most guards fail rarely, so that most runs get far.
    fn guard(&mut self) {
        for _ in 0..self.rng.u32(1..3) {
            let number = self.value(Type::I64);
            let mixed = self.binary_with(BinaryOp::Mul, number, 0x9e37_79b9_7f4a_7c15);
            let salt = self.rng.u64(..);
            let salted = self.binary_with(BinaryOp::Add, mixed, salt);
            let rare = self.compare_with(CompareOp::UnsignedLess, salted, u64::MAX / 40);
            let (condition, expected) = match self.rng.u32(..20) {
                0 => (self.condition(), self.rng.bool()),
                1..=8 => (self.binary_with(BinaryOp::Xor, rare, 1), true),
                _ => (rare, false),
            };
            let (state, reason) = (self.state(), self.rng.u32(..2));
            self.here().guard(condition, expected, state, reason);
        }
    }

    fn poll(&mut self) {
        if self.one_in(4) {
            self.call_service("interrupt", CallKind::Leaf, &[], &[]);
        }
        let (kind, state) = (self.choose(PollKind::ALL), self.state());
        self.here().poll(kind, state);
    }

    fn call(&mut self) {
        match self.rng.u32(..4) {
            0 => self.call_service(
                "mix",
                CallKind::Pure,
                &[Type::I64, Type::F64],
                &[Type::I64, Type::I8],
            ),
            1 => self.call_service(
                "echo",
                CallKind::Leaf,
                &[Type::Tagged, Type::I32],
                &[Type::Tagged, Type::F32],
            ),
            2 => self.call_service("collect", CallKind::Safepoint, &[Type::Ref], &[Type::Ref]),
            _ => {
                let call = self.guest_call("guest", true);
                let result = self.emit(Instruction::Call(call));
                self.scope.values.push(result);
            }
        }
    }

    fn target(&mut self, name: &str) -> Value {
        let target = self.function.constant(Type::I64, symbol(name).unwrap());
        if self.one_in(4) { self.binary_with(BinaryOp::Or, target, 0) } else { target }
    }

    fn call_service(
        &mut self,
        name: &'static str,
        kind: CallKind,
        parameters: &[Type],
        results: &[Type],
    ) {
        let callee = self.function.intern_callee(Callee::shim(name, kind, results));
        let (target, arguments) = (self.target(name), self.values(parameters));
        let state = (kind == CallKind::Safepoint).then(|| self.state());
        let results = self.here().call(callee, target, &arguments, state);
        self.scope.values.extend(results);
    }

    fn guest_call(&mut self, name: &'static str, waits: bool) -> Call {
        let callee =
            self.function.intern_callee(Callee::registers(name, CallKind::Safepoint, &[Type::I64]));
        let arguments = [self.function.context(), self.value(Type::I64)];
        let (target, state) = (self.target(name), waits.then(|| self.state()));
        Call { callee, target, arguments: self.function.value_list(&arguments), state }
    }

    fn block_with(&mut self, types: &[Type]) -> Block {
        let block = self.function.new_block();
        for &ty in types {
            self.function.add_parameter(block, ty);
        }
        block
    }

    fn enter(&mut self, block: Block, scope: &Scope) {
        (self.block, self.scope) = (block, scope.clone());
        self.scope.values.extend(self.function.parameters(block));
    }

    /// Fills each arm, starting with what `start` adds, and joins them.
    fn join_arms(&mut self, arms: &[Block], depth: u32, start: impl Fn(&mut Self, usize)) {
        let (scope, types) = (self.scope.clone(), self.types(3));
        let join = self.block_with(&types);
        for (index, &arm) in arms.iter().enumerate() {
            self.enter(arm, &scope);
            let cold = self.one_in(8);
            self.function.set_cold(arm, cold);
            start(self, index);
            self.statements(depth);
            if index > 0 && self.one_in(25) {
                self.finish();
            } else {
                let arguments = self.values(&types);
                self.here().jump(join, &arguments);
            }
        }
        self.enter(join, &scope);
    }

    fn branch_on(&mut self, condition: Value) -> [Block; 2] {
        let types = self.types(1);
        let (arms, arguments) =
            ([self.block_with(&types), self.block_with(&[])], self.values(&types));
        let likelihood = self.choose(Likelihood::ALL);
        self.here().branch(condition, (arms[0], &arguments), (arms[1], &[]), likelihood);
        arms
    }

    fn diamond(&mut self, depth: u32) {
        let condition = self.condition();
        let arms = self.branch_on(condition);
        self.join_arms(&arms, depth, |_, _| {});
    }

    fn unbox(&mut self, depth: u32) {
        let (tag, ty) = self.choose(&[
            (1, Type::Ref),
            (2, Type::I64),
            (4, Type::F64),
            (6, Type::I8),
            (8, Type::F32),
        ]);
        let operand = self.value(Type::Tagged);
        let actual = self.emit(Instruction::TagOf { operand });
        let condition = self.compare_with(CompareOp::Equal, actual, tag);
        let arms = self.branch_on(condition);
        self.join_arms(&arms, depth, |this, arm| {
            let payload = (arm == 0).then(|| this.emit(Instruction::Unbox { ty, operand }));
            this.scope.values.extend(payload);
        });
    }

    fn switch(&mut self, depth: u32) {
        let ty = self.choose(&INTEGERS);
        let (value, step) = (self.value(ty), self.choose(&[1, 1, 16]));
        let key = self.binary_with(BinaryOp::And, value, 7 * step);
        let arms: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.block_with(&[])).collect();
        let values: Vec<u64> = (0..8).filter(|_| self.rng.bool()).collect();
        let cases: Vec<_> =
            values.into_iter().rev().map(|value| (value * step, self.choose(&arms))).collect();
        self.here().switch(key, &cases, arms[0]);
        self.join_arms(&arms, depth, |_, _| {});
    }

    fn invoke(&mut self, depth: u32) {
        let call = self.guest_call("throwing", true);
        let arms = [self.block_with(&[]), self.block_with(&[Type::I64])];
        let [normal, exception] = arms.map(|arm| self.function.new_edge(arm, &[]));
        let inst = self.here().push(Instruction::Invoke { call, normal, exception });
        let results = self.function.results(inst);
        self.function.extend_edge(exception, &[results.at(1)]);
        self.join_arms(&arms, depth, |this, arm| {
            this.scope.values.extend((arm == 0).then(|| results.at(0)))
        });
    }

    /// A cycle of two parts, each of which takes a counter. Entering at either makes it irreducible.
    fn repeat(&mut self, depth: u32) {
        let types = self.types(3);
        let with_counter: Vec<_> = [Type::I32].into_iter().chain(types.iter().copied()).collect();
        let (parts, after) = (
            [self.block_with(&with_counter), self.block_with(&with_counter)],
            self.block_with(&types),
        );
        let mut arguments = vec![self.function.constant(Type::I32, self.rng.u64(1..4))];
        arguments.extend(self.values(&types));
        let irreducible = self.one_in(4);
        if irreducible {
            let condition = self.condition();
            self.here().branch(
                condition,
                (parts[0], &arguments),
                (parts[1], &arguments),
                Likelihood::Even,
            );
        } else {
            self.here().jump(parts[0], &arguments);
        }
        let outside = self.scope.clone();
        self.enter(parts[0], &outside);
        self.statements(depth);
        let mut arguments = vec![self.function.parameters(parts[0])[0]];
        arguments.extend(self.values(&types));
        self.here().jump(parts[1], &arguments);

        let scope = if irreducible { outside } else { self.scope.clone() };
        self.enter(parts[1], &scope);
        self.statements(depth);
        let remaining = self.binary_with(BinaryOp::Sub, self.function.parameters(parts[1])[0], 1);
        let (again, likelihood) =
            (self.compare_with(CompareOp::NotEqual, remaining, 0), self.choose(Likelihood::ALL));
        let arguments: Vec<_> = [remaining].into_iter().chain(self.values(&types)).collect();
        self.here().branch(again, (parts[0], &arguments), (after, &arguments[1..]), likelihood);
        self.enter(after, &self.scope.clone());
    }

    fn finish(&mut self) {
        let instruction = match self.rng.u32(..4) {
            0 => Instruction::TailCall(self.guest_call("guest", false)),
            1 => {
                let result = self.value(Type::I64);
                Instruction::Return { values: self.function.value_list(&[result]) }
            }
            _ => Instruction::Deoptimize { state: self.state(), reason: 7 },
        };
        self.here().push(instruction);
    }
}
