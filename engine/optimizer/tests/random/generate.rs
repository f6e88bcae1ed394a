//! Makes programs like a partial evaluator's: every merge passes every variable, and values are boxed and tested.

use gradal_ir::*;

/// An object has an immutable number, a reference that is never null, three numbers and two tagged values.
pub const OBJECT_WORDS: usize = 10;
const CONSTANT: i32 = 8;
pub const LINK: i32 = 16;
pub const NUMBERS: i32 = 24;
pub const VALUES: i32 = 48;

/// The last one is fuel, which every back edge uses up.
const VARIABLES: [Type; 12] = {
    use Type::*;
    [I64, I64, I64, I64, I8, F64, Ref, Ref, Ref, Tagged, Tagged, I64]
};
const FUEL: usize = VARIABLES.len() - 1;

pub struct Random(pub u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 ^ self.0 >> 29).wrapping_mul(0xbf58476d1ce4e5b9) >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn number(&mut self) -> u64 {
        let near = self.pick(&[0, 0, 0, 0, 0, 4, 8, 64, 256, 1 << 31, 1 << 53, 1 << 63]);
        (self.below(5) as u64).wrapping_add(near).wrapping_sub(2)
    }
}

struct Generator {
    function: Function,
    random: Random,
    globals: [u64; 2],
    block: Block,
    variables: [Value; VARIABLES.len()],
    /// Merges that can be jumped to: those around this point, or all so far, which makes irreducible cycles.
    targets: Vec<Block>,
    wild: bool,
    /// The kinds of statement in use. Leaving some out lets the others meet more often.
    statements: Vec<usize>,
    state: Option<State>,
}

pub fn generate(seed: u64, globals: [u64; 2]) -> Function {
    use Type::*;
    let mut function = Function::new("random", &[I64, I64, I64, Ref, Ref], &[I64, Ref, Tagged]);
    let block = function.entry();
    let &[_, x, y, p, q] = function.parameters(block) else { unreachable!() };
    let tagged = function.at(block).box_value(2, Some(x));
    let (zero, flag, half, fuel) =
        (function.i64(0), function.bool(false), function.f64(0.5), function.i64(30));
    let variables = [x, y, zero, y, flag, half, p, q, p, tagged, tagged, fuel];
    let mut random = Random(seed);
    let themes: [&[usize]; 4] = [
        &[0, 0, 1, 2, 17, 18, 24, 24],
        &[3, 3, 7, 7, 10, 13, 13, 13, 17, 18, 25],
        &[3, 3, 3, 7, 10, 13, 25],
        &[2, 3, 3, 5, 5, 10, 18, 19, 23, 23],
    ];
    let mut statements = random.pick(&themes).to_vec();
    statements.extend((0..random.below(16)).map(|_| random.below(26)));
    let wild = random.below(8) == 0;
    let mut generator = Generator {
        function,
        random,
        globals,
        block,
        variables,
        targets: vec![],
        wild,
        statements,
        state: None,
    };
    (0..3).for_each(|_| generator.sequence(0));
    let seen: Vec<_> =
        generator.variables.into_iter().filter(|_| generator.random.below(3) != 0).collect();
    let state = generator.function.new_state(None, 0, &seen);
    generator.at().poll(PollKind::Loop, state);
    let results = [I64, Ref, Tagged].map(|ty| generator.operand(ty));
    generator.at().return_values(&results);
    generator.function
}

impl Generator {
    fn at(&mut self) -> Builder<'_> {
        self.function.at(self.block)
    }

    fn variable(&mut self, ty: Type) -> usize {
        let fitting: Vec<_> = (0..FUEL).filter(|&index| VARIABLES[index] == ty).collect();
        self.random.pick(&fitting)
    }

    fn assign(&mut self, value: Value) {
        let index = self.variable(self.function.type_of(value));
        self.variables[index] = value;
    }

    fn operand(&mut self, ty: Type) -> Value {
        let word = match ty {
            Type::I64 if self.random.below(3) == 0 => self.random.number(),
            Type::I8 if self.random.below(6) == 0 => self.random.below(2) as u64,
            Type::F64 if self.random.below(3) == 0 => {
                self.random.pick(&[0.0, -0.0, 1.0, 2.0, 0.25, 3.0f64]).to_bits()
            }
            Type::Ref if self.random.below(12) == 0 => self.random.pick(&self.globals),
            _ => {
                let index = self.variable(ty);
                return self.variables[index];
            }
        };
        self.function.constant(ty, word)
    }

    fn state(&mut self) -> State {
        let count = self.random.below(4);
        let values: Vec<_> = (0..count).map(|_| self.random.pick(&self.variables)).collect();
        let state = match (self.random.below(4), self.state) {
            (0, Some(shared)) => shared,
            (choice, parent) => {
                self.function.new_state(parent.filter(|_| choice == 1), count as u32, &values)
            }
        };
        self.state = Some(state);
        state
    }

    fn integer(&mut self, depth: usize) -> Value {
        if depth == 0 {
            return self.operand(Type::I64);
        }
        let [left, right] = [depth - 1, self.random.below(depth)].map(|depth| self.integer(depth));
        let integer_ops = &BinaryOp::ALL[..BinaryOp::FloatAdd as usize];
        let op = match self.random.below(10) {
            0..4 => self.random.pick(&[BinaryOp::Add, BinaryOp::Add, BinaryOp::Sub, BinaryOp::And]),
            4..7 => self.random.pick(integer_ops),
            7 => {
                let op = self.random.pick(&UnaryOp::ALL[..UnaryOp::FloatNeg as usize]);
                return self.at().unary(op, left);
            }
            8 => {
                let (ty, extend) = (
                    self.random.pick(&[Type::I8, Type::I32]),
                    self.random.pick(&[ConvertOp::ZeroExtend, ConvertOp::SignExtend]),
                );
                let [left, right] =
                    [left, right].map(|wide| self.at().convert(ConvertOp::Truncate, ty, wide));
                let op = Some(self.random.pick(integer_ops)).filter(|op| !op.is_division());
                let narrow = op
                    .filter(|_| self.random.below(2) == 0)
                    .map_or(left, |op| self.at().binary(op, left, right));
                return self.at().convert(extend, Type::I64, narrow);
            }
            _ => {
                let condition = self.condition(depth - 1);
                return self.at().select(condition, left, right);
            }
        };
        let right = if op.is_division() {
            self.function.i64(self.random.pick(&[1, 2, 3, 8, -4, i64::MIN]))
        } else {
            right
        };
        self.at().binary(op, left, right)
    }

    fn float(&mut self) -> Value {
        if self.random.below(2) == 0 {
            return self.operand(Type::F64);
        }
        let (op, integer) = (
            self.random.pick(&[ConvertOp::SignedToFloat, ConvertOp::UnsignedToFloat]),
            self.integer(1),
        );
        self.at().convert(op, Type::F64, integer)
    }

    fn condition(&mut self, depth: usize) -> Value {
        let (op, operands) = match self.random.below(16) {
            // The same few values, so that tests imply each other.
            12.. => {
                let (left, offset) = (
                    self.variables[self.random.below(2)],
                    self.function.i64(self.random.pick(&[-1, 0, 0, 1])),
                );
                let left = self.at().binary(BinaryOp::Add, left, offset);
                let right = if self.random.below(3) == 0 {
                    offset
                } else {
                    self.variables[self.random.below(2)]
                };
                (
                    self.random.pick(&CompareOp::ALL[..6]),
                    if self.random.below(2) == 0 { [left, right] } else { [right, left] },
                )
            }
            0 | 1 => return self.operand(Type::BOOL),
            2 => {
                let (tagged, tag) = (self.operand(Type::Tagged), self.random.pick(&[0, 1, 2, 4]));
                let (mask, word) = (
                    self.function.i64(self.random.pick(&[-1, -1, -3, -5, 1])),
                    self.function.i64(tag),
                );
                let tag = self.at().tag_of(tagged);
                let masked = self.at().binary(BinaryOp::And, tag, mask);
                return self.at().compare(CompareOp::Equal, masked, word);
            }
            3 if depth > 0 => {
                let op = self.random.pick(&[BinaryOp::And, BinaryOp::Or, BinaryOp::Xor]);
                let [left, right] = [(); 2].map(|()| self.condition(depth - 1));
                return self.at().binary(op, left, right);
            }
            4 => {
                let (op, left, right) =
                    (self.random.pick(OverflowOp::ALL), self.integer(0), self.integer(0));
                return self.at().overflows(op, left, right);
            }
            5 => {
                (self.random.pick(&CompareOp::ALL[..2]), [(); 2].map(|()| self.operand(Type::Ref)))
            }
            6 => (self.random.pick(&CompareOp::ALL[6..]), [(); 2].map(|()| self.float())),
            _ => (
                self.random.pick(&CompareOp::ALL[..6]),
                [self.random.below(depth + 1), 0].map(|depth| self.integer(depth)),
            ),
        };
        self.at().compare(op, operands[0], operands[1])
    }

    fn place(&mut self, ty: Type) -> (Address, Access) {
        let base = self.operand(Type::Ref);
        let (offset, class) = match ty {
            Type::Ref => return (Address::new(base, LINK), Access::new(AliasClass(2))),
            Type::Tagged => (VALUES, 3),
            _ => (NUMBERS, 4),
        };
        let access =
            if self.random.below(10) == 0 { Access::ANY } else { Access::new(AliasClass(class)) };
        let (mut index, one) = (self.integer(0), self.function.i64(1));
        if self.random.below(6) != 0 {
            index = self.function.i64(self.random.below(2) as i64);
        }
        index = self.at().binary(BinaryOp::And, index, one);
        if ty == Type::I64 && self.random.below(3) == 0 {
            index = self.at().binary(BinaryOp::Add, index, one);
        }
        (Address::indexed(base, index, ty.bytes(), offset), access)
    }

    fn merge(&mut self) -> Block {
        let block = self.function.new_block();
        VARIABLES.iter().for_each(|&ty| _ = self.function.add_parameter(block, ty));
        block
    }

    fn jump(&mut self, target: Block) {
        self.function.at(self.block).jump(target, &self.variables);
    }

    fn enter(&mut self, merge: Block) {
        (self.block, self.state) = (merge, None);
        self.variables.copy_from_slice(self.function.parameters(merge));
    }

    /// Ends the block with a branch, and goes on where the condition holds. Returns the other side.
    fn branch(&mut self, condition: Value) -> Block {
        let blocks = [(); 2].map(|()| self.function.new_block());
        let [if_true, if_false] = blocks.map(|block| self.function.new_edge(block, &[]));
        self.at().push(Instruction::Branch {
            condition,
            if_true,
            if_false,
            likelihood: Likelihood::Even,
        });
        self.block = blocks[0];
        blocks[1]
    }

    /// Fills each arm with `start` and some statements, and joins them.
    fn arms(&mut self, depth: usize, arms: &[Block], start: impl Fn(&mut Self, usize)) {
        let (merge, before) = (self.merge(), (self.variables, self.state));
        self.targets.push(merge);
        for (index, &arm) in arms.iter().enumerate() {
            (self.block, (self.variables, self.state)) = (arm, before);
            start(self, index);
            self.sequence(depth + 1);
            self.jump(merge);
        }
        self.leave(merge);
        self.enter(merge);
    }

    fn leave(&mut self, target: Block) {
        self.targets.retain(|&other| self.wild || other != target);
    }

    fn jump_if(&mut self, condition: Value, target: Block) {
        let (zero, one, fuel) = (self.function.i64(0), self.function.i64(1), self.variables[FUEL]);
        let has_fuel = self.at().compare(CompareOp::SignedLess, zero, fuel);
        self.variables[FUEL] = self.at().binary(BinaryOp::Sub, fuel, one);
        let both = self.at().binary(BinaryOp::And, condition, has_fuel);
        let onward = self.branch(both);
        self.jump(target);
        self.block = onward;
    }

    /// False for one fuel value in four, so that a loop leaves some for the next.
    fn every_few_turns(&mut self) -> Value {
        let (fuel, three, zero) =
            (self.variables[FUEL], self.function.i64(3), self.function.i64(0));
        let low_bits = self.at().binary(BinaryOp::And, fuel, three);
        self.at().compare(CompareOp::NotEqual, low_bits, zero)
    }

    fn sequence(&mut self, depth: usize) {
        for _ in 0..self.random.below([8, 6, 3, 2, 2][depth]) {
            let kind = self.random.pick(&self.statements);
            if kind < 18 {
                self.simple_statement(kind)
            } else if depth < 4 {
                self.compound_statement(kind, depth)
            }
        }
    }

    fn simple_statement(&mut self, kind: usize) {
        let ty = self.random.pick(&[Type::I64, Type::Ref, Type::Ref, Type::Tagged]);
        let value = match kind {
            0 | 1 => self.integer(1 + kind),
            2 => self.condition(1),
            3 if self.random.below(4) == 0 => {
                let (condition, if_true, if_false) =
                    (self.condition(0), self.operand(ty), self.operand(ty));
                self.at().select(condition, if_true, if_false)
            }
            3 => self.operand(ty),
            4 => {
                let (op, left, right) = (
                    self.random.pick(&[BinaryOp::FloatMul, BinaryOp::FloatDiv, BinaryOp::FloatSub]),
                    self.float(),
                    self.float(),
                );
                let (result, zero) = (self.at().binary(op, left, right), self.function.f64(0.0));
                // Which NaN results is unspecified.
                let is_number = self.at().compare(CompareOp::FloatEqual, result, result);
                let number = self.at().select(is_number, result, zero);
                self.assign(number);
                self.at().convert(ConvertOp::FloatToSigned, Type::I64, left)
            }
            5 | 6 => {
                let kinds = [
                    (0, None),
                    (1, Some(Type::Ref)),
                    (1, Some(Type::Ref)),
                    (2, Some(Type::I64)),
                    (4, Some(Type::F64)),
                ];
                let (tag, ty) = self.random.pick(&kinds);
                let payload = ty.map(|ty| self.operand(ty));
                self.at().box_value(tag, payload)
            }
            7..10 => {
                let (header, size) = (
                    self.random.pick(&[0x40, 0x40, 0x40, 0x80]),
                    self.function.i64(OBJECT_WORDS as i64 * 8),
                );
                let (number, link) = (self.integer(0), self.operand(Type::Ref));
                let object = self.at().allocate(header, size, NUMBERS as u32);
                self.at().store(
                    Address::new(object, CONSTANT),
                    number,
                    Access::new(AliasClass(1)).initializing(),
                );
                self.at().store(
                    Address::new(object, LINK),
                    link,
                    Access::new(AliasClass(2)).initializing(),
                );
                object
            }
            10 | 11 => {
                let (address, access) = self.place(ty);
                self.at().load(ty, address, access)
            }
            12 => {
                let address = Address::new(self.operand(Type::Ref), CONSTANT);
                self.at().load(Type::I64, address, Access::new(AliasClass(1)).immutable())
            }
            13..16 => {
                let ((address, access), value) = (self.place(ty), self.operand(ty));
                self.at().store(address, value, access.with_barrier());
                return;
            }
            16 => {
                let kind = self.random.pick(&CallKind::ALL[1..]);
                let call = self.call("plain", kind);
                let inst = self.at().push(Instruction::Call(call));
                self.function.result(inst)
            }
            _ => {
                let state = self.state();
                self.at().poll(PollKind::Loop, state);
                return;
            }
        };
        self.assign(value);
    }

    fn call(&mut self, name: &'static str, kind: CallKind) -> Call {
        let callee = self.function.intern_callee(Callee::registers(name, kind, &[Type::I64]));
        let arguments = [self.operand(Type::Ref), self.integer(0)];
        let (target, arguments) = (self.function.i64(64), self.function.value_list(&arguments));
        Call {
            callee,
            target,
            arguments,
            state: (kind == CallKind::Safepoint).then(|| self.state()),
        }
    }

    fn compound_statement(&mut self, kind: usize, depth: usize) {
        let condition = self.condition(1);
        match kind {
            18 => {
                let other = self.branch(condition);
                self.arms(depth, &[self.block, other], |_, _| {});
            }
            19 => {
                let (tagged, (tag, ty)) = (
                    self.operand(Type::Tagged),
                    self.random.pick(&[(1, Type::Ref), (2, Type::I64), (4, Type::F64)]),
                );
                let matches = self.at().has_tag(tagged, tag);
                let other = self.branch(matches);
                self.arms(depth, &[self.block, other], |this, arm| {
                    if arm == 0 {
                        let payload = this.at().unbox(ty, tagged);
                        this.assign(payload);
                    }
                });
            }
            20 => {
                let arms = [(); 3].map(|()| self.function.new_block());
                let (tagged, integer) = (self.operand(Type::Tagged), self.integer(1));
                let value =
                    if self.random.below(2) == 0 { integer } else { self.at().tag_of(tagged) };
                self.at().switch(value, &[(1, arms[0]), (2, arms[1]), (4, arms[0])], arms[2]);
                self.arms(depth, &arms, |_, _| {});
            }
            21 => {
                let (call, arms) = (
                    self.call("throwing", CallKind::Safepoint),
                    [(); 2].map(|()| self.function.new_block()),
                );
                let [normal, exception] = arms.map(|arm| self.function.new_edge(arm, &[]));
                let invoke = self.at().push(Instruction::Invoke { call, normal, exception });
                self.arms(depth, &arms, |this, arm| {
                    this.assign(this.function.results(invoke).at(arm))
                });
            }
            22 if !self.targets.is_empty() => {
                let target = self.random.pick(&self.targets);
                self.jump_if(condition, target);
            }
            23 => {
                let (tagged, tag) = (self.operand(Type::Tagged), self.random.pick(&[1, 2]));
                let has_tag = self.at().has_tag(tagged, tag);
                let fails =
                    if self.random.below(2) == 0 { self.at().negate(has_tag) } else { condition };
                let (onward, before) = (self.branch(fails), (self.variables, self.state));
                self.simple_statement(5);
                let (state, reason) = (self.state(), self.random.below(100) as u32);
                self.at().deoptimize(state, reason);
                (self.block, (self.variables, self.state)) = (onward, before);
            }
            _ => {
                let (header, counter, step) =
                    (self.merge(), self.variable(Type::I64), self.random.pick(&[1, 1, 2, -1]));
                if self.random.below(2) == 0 {
                    self.variables[counter] =
                        self.function.constant(Type::I64, self.random.number());
                }
                self.jump(header);
                self.enter(header);
                self.targets.push(header);
                // A test of the counter, which its range may decide.
                let (count, bound) = (self.variables[counter], self.integer(0));
                let (op, offset) = (
                    self.random.pick(&CompareOp::ALL[2..6]),
                    self.function.i64(self.random.pick(&[-1, 0, 1])),
                );
                let index = self.at().binary(BinaryOp::Add, count, offset);
                let test = self.at().compare(op, index, bound);
                self.assign(test);
                (0..2).for_each(|_| self.sequence(depth + 1));
                let (count, limit, step_value) =
                    (self.variables[counter], self.integer(0), self.function.i64(step));
                let (low, high) = if step > 0 { (count, limit) } else { (limit, count) };
                let op = self.random.pick(&[CompareOp::SignedLess, CompareOp::SignedLessEqual]);
                let more = if kind == 24 {
                    self.at().compare(op, low, high)
                } else {
                    self.function.bool(true)
                };
                let onward = self.branch(more);
                let (exit, variables) = (self.merge(), self.variables);
                self.function.at(onward).jump(exit, &variables);
                self.variables[counter] = self.at().binary(BinaryOp::Add, count, step_value);
                let again =
                    if kind == 24 { self.function.bool(true) } else { self.every_few_turns() };
                self.jump_if(again, header);
                self.jump(exit);
                self.leave(header);
                self.enter(exit);
            }
        }
    }
}
