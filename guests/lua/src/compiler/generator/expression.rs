//! Generates expressions for their values.
//!
//! A destination is either a local, which the expression may also read and so is written last, or the first free
//! register, which the expression may use as a temporary on the way.

use super::Generator;
use crate::bytecode::{ConstantIndex, Count, Instruction, Register, Side, UpvalueIndex};
use crate::compiler::ast::{
    Call, Entry, Expression, ExpressionKind, Function, Literal, Operator, Path, Step, Suffix, Table,
};

/// How many positional items of a constructor wait in registers for one `SetList`.
const ITEMS_PER_BATCH: u8 = 50;

/// A value that is ready to use. A variable is read only when an instruction needs it, after the other operands have
/// been evaluated; programs can observe that order, and it is the reference's.
#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Cell(Register),
    Upvalue(UpvalueIndex),
    Literal(Literal),
}

/// An evaluated key.
#[derive(Clone, Copy)]
pub enum Key {
    Name(ConstantIndex),
    Item(i32),
    Other(Operand),
}

/// Values in consecutive registers, perhaps followed by an open list that the next instruction must consume.
pub struct List {
    pub first: Register,
    pub count: u8,
    pub open: bool,
}

/// What becomes of a call's results.
#[derive(Clone, Copy)]
pub enum Results {
    To(Register, Count),
    Tail,
}

/// The register of an expression that is a local without a cell.
pub fn plain_register(expression: &Expression) -> Option<Register> {
    match expression.kind {
        ExpressionKind::Local(variable) if !variable.captured.get() => Some(variable.register),
        _ => None,
    }
}

impl<'a> Generator<'a, '_, '_> {
    /// Evaluates an expression into a new temporary.
    pub(super) fn push(&mut self, expression: &Expression<'a>) -> Register {
        self.evaluate(expression, self.free);
        self.reserve(1)
    }

    /// Evaluates an expression into any register.
    pub(super) fn register(&mut self, expression: &Expression<'a>) -> Register {
        plain_register(expression).unwrap_or_else(|| self.push(expression))
    }

    /// Evaluates an expression, except for reading a local or loading a literal.
    pub(super) fn operand(&mut self, expression: &Expression<'a>) -> Operand {
        match expression.kind {
            ExpressionKind::Literal(literal) => Operand::Literal(literal),
            ExpressionKind::Local(variable) if variable.captured.get() => {
                Operand::Cell(variable.register)
            }
            _ => Operand::Register(self.register(expression)),
        }
    }

    /// Puts an operand in any register.
    pub(super) fn force(&mut self, operand: Operand, line: u32) -> Register {
        if let Operand::Register(register) = operand {
            return register;
        }
        self.load(operand, self.free, line);
        self.reserve(1)
    }

    pub(super) fn load(&mut self, operand: Operand, to: Register, line: u32) {
        let instruction = match operand {
            Operand::Register(from) if from == to => return,
            Operand::Register(from) => Instruction::Move { to, from },
            Operand::Cell(cell) => Instruction::GetCell { to, cell },
            Operand::Upvalue(upvalue) => Instruction::GetUpvalue { to, upvalue },
            Operand::Literal(Literal::Nil) => Instruction::LoadNil { to, count: 1 },
            Operand::Literal(Literal::Bool(value)) => Instruction::LoadBool { to, value },
            Operand::Literal(literal) => {
                Instruction::LoadConstant { to, constant: self.constant(literal) }
            }
        };
        self.emit(instruction, line);
    }

    /// Evaluates an expression into `to`, and leaves `free` as it was.
    pub(super) fn evaluate(&mut self, expression: &Expression<'a>, to: Register) {
        let (mark, line) = (self.free, expression.line);
        match expression.kind {
            ExpressionKind::Literal(_) | ExpressionKind::Local(_) => {
                let operand = self.operand(expression);
                self.load(operand, to, line);
            }
            ExpressionKind::Upvalue(upvalue) => self.load(Operand::Upvalue(upvalue), to, line),
            ExpressionKind::Vararg => {
                self.emit(Instruction::Vararg { to, count: Count::Fixed(1) }, line)
            }
            ExpressionKind::Global(upvalue, name) => {
                let name = self.string_constant(name);
                self.emit(Instruction::GetGlobal { to, upvalue, name }, line);
            }
            ExpressionKind::Path(path) => {
                let (object, last) = self.path_prefix(path);
                self.apply_suffix(object, last, mark, to, line);
            }
            ExpressionKind::FirstValue(inner) => self.evaluate(inner, to),
            ExpressionKind::Function(function) => self.closure(function, to),
            ExpressionKind::Table(table) => self.table(table, to),
            ExpressionKind::Unary(op, line, operand) => {
                let operand = self.register(operand);
                self.emit(Instruction::Unary { op, to, operand }, line);
            }
            ExpressionKind::Chain(chain) => {
                let (left, last) = self.chain_prefix(&chain.first, chain.steps);
                self.apply_step(left, last, to);
            }
            ExpressionKind::Concat(line, operands) => {
                operands.iter().for_each(|operand| _ = self.push(operand));
                self.emit(Instruction::Concat { to, first: mark, count: self.free - mark }, line);
            }
            ExpressionKind::Logical { stop_at, operands } => self.logical(stop_at, operands, to),
        }
        self.free = mark;
    }

    pub(super) fn closure(&mut self, function: &'a Function<'a>, to: Register) {
        self.emit(
            Instruction::Closure { to, child: self.children.len() as u32 },
            function.last_line,
        );
        self.children.push(function);
    }

    /// Evaluates all of a chain but its last step, which it returns.
    pub(super) fn chain_prefix(
        &mut self,
        first: &Expression<'a>,
        steps: &'a [Step<'a>],
    ) -> (Operand, &'a Step<'a>) {
        let mark = self.free;
        let (last, others) = steps.split_last().expect("a chain has a step");
        let mut left = self.operand(first);
        for step in others {
            self.apply_step(left, step, mark);
            self.free = mark;
            left = Operand::Register(self.reserve(1));
        }
        (left, last)
    }

    fn apply_step(&mut self, left: Operand, step: &Step<'a>, to: Register) {
        let line = step.line;
        let op = match step.operator {
            Operator::Binary(op) => op,
            Operator::Compare(comparison) => {
                return self.comparison_value(left, comparison, step, to);
            }
        };
        let instruction = match (left, self.operand(&step.operand)) {
            (other, Operand::Literal(number)) if number.is_number() => {
                let (operand, constant) = (self.force(other, line), self.constant(number));
                Instruction::BinaryConstant { op, to, operand, constant, side: Side::Right }
            }
            (Operand::Literal(number), other) if number.is_number() => {
                let (operand, constant) = (self.force(other, line), self.constant(number));
                Instruction::BinaryConstant { op, to, operand, constant, side: Side::Left }
            }
            (left, right) => Instruction::Binary {
                op,
                to,
                left: self.force(left, line),
                right: self.force(right, line),
            },
        };
        self.emit(instruction, line);
    }

    /// Evaluates all of a path but its last suffix, which it returns.
    pub(super) fn path_prefix(&mut self, path: &Path<'a>) -> (Operand, &'a Suffix<'a>) {
        let mark = self.free;
        let (last, others) = path.suffixes.split_last().expect("a path has a suffix");
        let mut object = match path.base.kind {
            ExpressionKind::Upvalue(upvalue) => Operand::Upvalue(upvalue),
            _ => self.operand(&path.base),
        };
        for suffix in others {
            let (Suffix::Index(Expression { line, .. }) | Suffix::Call(Call { line, .. })) =
                *suffix;
            self.apply_suffix(object, suffix, mark, mark, line);
            self.free = mark;
            object = Operand::Register(self.reserve(1));
        }
        (object, last)
    }

    /// `mark` is where the temporaries of `object` start.
    fn apply_suffix(
        &mut self,
        object: Operand,
        suffix: &Suffix<'a>,
        mark: Register,
        to: Register,
        line: u32,
    ) {
        let key = match suffix {
            Suffix::Call(call) => {
                return self.call(object, call, mark, Results::To(to, Count::Fixed(1)));
            }
            Suffix::Index(key) => self.key(key),
        };
        let instruction = match (object, key) {
            (Operand::Upvalue(upvalue), Key::Name(name)) => {
                Instruction::GetGlobal { to, upvalue, name }
            }
            (_, Key::Name(name)) => {
                Instruction::GetField { to, table: self.force(object, line), name }
            }
            (_, Key::Item(index)) => {
                Instruction::GetItem { to, table: self.force(object, line), index }
            }
            (_, Key::Other(key)) => Instruction::GetIndex {
                to,
                table: self.force(object, line),
                key: self.force(key, line),
            },
        };
        self.emit(instruction, line);
    }

    pub(super) fn key(&mut self, key: &Expression<'a>) -> Key {
        match key.literal() {
            Some(Literal::String(name)) => Key::Name(self.string_constant(name)),
            Some(Literal::Integer(index)) if i32::try_from(index).is_ok() => {
                Key::Item(index as i32)
            }
            _ => Key::Other(self.operand(key)),
        }
    }

    /// Generates a path that ends in a call, and leaves `free` as it was.
    pub(super) fn call_path(&mut self, path: &Path<'a>, results: Results) {
        let mark = self.free;
        let (callee, Suffix::Call(call)) = self.path_prefix(path) else {
            unreachable!("the path ends in a call")
        };
        self.call(callee, call, mark, results);
        self.free = mark;
    }

    fn call(&mut self, callee: Operand, call: &Call<'a>, mark: Register, results: Results) {
        let (function, List { first, count, open }) = match call.method {
            None => (self.force(callee, call.line), self.list(call.arguments)),
            Some((name, line)) => {
                let (object, name) = (self.force(callee, line), self.string_constant(name));
                self.free = mark;
                let to = self.reserve(1);
                let receiver = self.reserve(1);
                self.emit(Instruction::Method { to, object, name }, line);
                (to, self.extend_list(receiver, call.arguments))
            }
        };
        let instruction = match results {
            Results::To(to, results) => {
                Instruction::Call { function, first, count, open, to, results }
            }
            Results::Tail => Instruction::TailCall { function, first, count, open },
        };
        self.emit(instruction, call.line);
    }

    /// Evaluates arguments or results. Locals that already stand in the right order are used in place.
    pub(super) fn list(&mut self, expressions: &[Expression<'a>]) -> List {
        let Some(first) = expressions.first().and_then(plain_register) else {
            return self.extend_list(self.free, expressions);
        };
        let in_order = expressions.iter().zip(first..self.free);
        let count = in_order
            .take_while(|&(expression, register)| plain_register(expression) == Some(register))
            .count();
        match &expressions[count..] {
            [] => List { first, count: count as u8, open: false },
            [last] if last.is_multiple() => {
                self.multiple(last, Count::Open);
                List { first, count: count as u8, open: true }
            }
            rest if first + count as u8 == self.free => self.extend_list(first, rest),
            _ => self.extend_list(self.free, expressions),
        }
    }

    /// Appends values to the list that occupies the registers from `first` up to `free`.
    fn extend_list(&mut self, first: Register, expressions: &[Expression<'a>]) -> List {
        let tail = expressions.last().filter(|last| last.is_multiple());
        for expression in &expressions[..expressions.len() - usize::from(tail.is_some())] {
            self.push(expression);
        }
        if let Some(tail) = tail {
            self.multiple(tail, Count::Open);
        }
        List { first, count: self.free - first, open: tail.is_some() }
    }

    /// Delivers the values of a call or `...` to the free registers, without reserving them.
    fn multiple(&mut self, expression: &Expression<'a>, count: Count) {
        match expression.as_call() {
            Some(path) => self.call_path(path, Results::To(self.free, count)),
            None => self.emit(Instruction::Vararg { to: self.free, count }, expression.line),
        }
    }

    /// Pushes exactly `wanted` values, dropping extra ones and padding with nil.
    pub(super) fn push_adjusted(
        &mut self,
        expressions: &[Expression<'a>],
        wanted: usize,
        line: u32,
    ) {
        let mut missing = wanted;
        for (index, expression) in expressions.iter().enumerate() {
            if index + 1 == expressions.len() && expression.is_multiple() {
                self.multiple(expression, Count::Fixed(missing as u8));
                self.reserve(missing);
                return;
            }
            let register = self.push(expression);
            match missing {
                0 => self.free = register,
                _ => missing -= 1,
            }
        }
        if missing > 0 {
            let to = self.reserve(missing);
            self.emit(Instruction::LoadNil { to, count: missing as u8 }, line);
        }
    }

    fn table(&mut self, constructor: &Table<'a>, to: Register) {
        let (entries, tail) = match constructor.entries {
            [] => return self.emit(new_table(&[], to), constructor.first_line),
            [others @ .., Entry { key: None, value }] if value.is_multiple() => {
                (others, Some(value))
            }
            entries => (entries, None),
        };
        let table = self.reserve(1);
        self.emit(new_table(entries, table), constructor.first_line);
        let (first, mut index) = (self.free, 1);
        for Entry { key, value } in entries {
            if let Some(key) = key {
                self.keyed_entry(table, key, value);
                continue;
            }
            self.push(value);
            let count = self.free - first;
            if count == ITEMS_PER_BATCH {
                self.emit(
                    Instruction::SetList { table, first, count, open: false, index },
                    value.line,
                );
                index += u32::from(count);
                self.free = first;
            }
        }
        let (count, open) = (self.free - first, tail.is_some());
        if let Some(tail) = tail {
            self.multiple(tail, Count::Open);
        }
        if count > 0 || open {
            self.emit(
                Instruction::SetList { table, first, count, open, index },
                constructor.last_line,
            );
        }
        self.load(Operand::Register(table), to, constructor.last_line);
    }

    fn keyed_entry(&mut self, table: Register, key: &Expression<'a>, value: &Expression<'a>) {
        let (mark, line) = (self.free, value.line);
        let (key, value) = (self.key(key), self.register(value));
        match key {
            Key::Name(name) => self.emit(Instruction::InitializeField { table, name, value }, line),
            _ => self.store_entry(Operand::Register(table), key, value, line),
        }
        self.free = mark;
    }
}

fn new_table(entries: &[Entry], to: Register) -> Instruction {
    let (mut array_size, mut field_count, mut other_count) = (0u32, 0u16, 0u16);
    for entry in entries {
        match entry.key.map(Expression::literal) {
            None => array_size = array_size.saturating_add(1),
            Some(Some(Literal::String(_))) => field_count = field_count.saturating_add(1),
            Some(_) => other_count = other_count.saturating_add(1),
        }
    }
    Instruction::NewTable { to, array_size, field_count, other_count }
}
