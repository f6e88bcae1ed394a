//! Generates bytecode from the tree. This file has the state of one function: registers, constants and labels.
//!
//! Registers form a stack: the locals in scope, then temporaries, then from `free` on the unused ones. Until a
//! function is finished, its jumps hold label numbers in place of targets.

mod assignment;
mod condition;
mod expression;
mod statement;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::ast::{Function, Label, Literal, Variable, VariableKind};
use super::token::{Symbol, Symbols};
use super::{Result, SyntaxError};
use crate::bytecode::{
    Boxing, Bytes, Constant, ConstantIndex, Instruction, Local, Pc, Prototype, Register, Upvalue,
};

/// The line of an instruction that only prepares for the next one, and so must not be seen by a line hook.
const LINE_OF_NEXT: u32 = 0;

pub fn generate(main: &Function, symbols: &Symbols, chunk_name: &[u8]) -> Result<Prototype> {
    let strings = vec![SharedString::default(); symbols.count()];
    Chunk { symbols, strings, source: chunk_name.into(), function_count: 0 }.generate(main)
}

/// What the functions of a chunk share.
struct Chunk<'a> {
    symbols: &'a Symbols<'a>,
    /// By symbol.
    strings: Vec<SharedString>,
    source: Bytes,
    /// Also identifies the function being generated, since a function is finished before its children start.
    function_count: u32,
}

#[derive(Clone, Default)]
struct SharedString {
    bytes: Option<Bytes>,
    /// The latest function to use this string as a constant, and its index there.
    constant: (u32, ConstantIndex),
}

impl Chunk<'_> {
    fn bytes(&mut self, symbol: Symbol) -> Bytes {
        self.strings[symbol.index()]
            .bytes
            .get_or_insert_with(|| self.symbols.text(symbol).into())
            .clone()
    }

    fn generate(&mut self, function: &Function) -> Result<Prototype> {
        self.function_count += 1;
        let upvalues = function.upvalues.iter().map(|&(variable, capture)| Upvalue {
            name: Some(self.bytes(variable.name)),
            capture,
            reassigned: variable.reassigned.get(),
        });
        let prototype = Prototype {
            upvalues: upvalues.collect(),
            parameter_count: function.parameters.len() as u8,
            is_vararg: function.is_vararg,
            source: Some(self.source.clone()),
            line_defined: function.first_line,
            last_line_defined: if function.first_line == 0 { 0 } else { function.last_line },
            ..Prototype::default()
        };
        let mut generator = Generator {
            chunk: self,
            prototype,
            children: Vec::new(),
            scalar_constants: FxHashMap::default(),
            labels: vec![0; function.label_count as usize],
            active: Vec::new(),
            marked: Vec::new(),
            loop_exit: Label::default(),
            free: 0,
            overflow_line: None,
        };
        generator.function_body(function);
        let (mut prototype, children) = generator.finish()?;
        prototype.children.reserve_exact(children.len());
        for child in children {
            prototype.children.push(Arc::new(self.generate(child)?));
        }
        Ok(prototype)
    }
}

struct Generator<'a, 'c, 's> {
    chunk: &'c mut Chunk<'s>,
    prototype: Prototype,
    children: Vec<&'a Function<'a>>,
    /// The constants other than strings, by type and bits.
    scalar_constants: FxHashMap<(u8, u64), ConstantIndex>,
    /// The pc of each label. The program's own labels come first.
    labels: Vec<Pc>,
    /// For each register that holds a local, that local's index in the prototype.
    active: Vec<usize>,
    /// The registers that are marked to be closed.
    marked: Vec<Register>,
    /// Where `break` goes.
    loop_exit: Label,
    free: Register,
    /// Where the function ran out of registers. Generation goes on harmlessly, and its result is dropped.
    overflow_line: Option<u32>,
}

impl<'a> Generator<'a, '_, '_> {
    fn pc(&self) -> Pc {
        self.prototype.instructions.len() as Pc
    }

    #[inline]
    fn emit(&mut self, instruction: Instruction, line: u32) {
        self.prototype.instructions.push(instruction);
        self.prototype.lines.push(line);
    }

    /// Takes `count` registers and returns the first.
    #[inline]
    fn reserve(&mut self, count: usize) -> Register {
        let first = self.free;
        match Register::try_from(usize::from(first) + count) {
            Ok(free) => self.free = free,
            Err(_) => {
                self.overflow_line =
                    self.overflow_line.or(self.prototype.lines.last().copied()).or(Some(1))
            }
        }
        self.prototype.register_count = self.prototype.register_count.max(self.free);
        first
    }

    fn constant(&mut self, literal: Literal) -> ConstantIndex {
        let (key, constant) = match literal {
            Literal::String(symbol) => return self.string_constant(symbol),
            Literal::Nil => ((0, 0), Constant::Nil),
            Literal::Bool(value) => ((1, value.into()), Constant::Bool(value)),
            Literal::Integer(value) => ((2, value as u64), Constant::Integer(value)),
            Literal::Float(value) => ((3, value.to_bits()), Constant::Float(value)),
        };
        let constants = &mut self.prototype.constants;
        *self.scalar_constants.entry(key).or_insert_with(|| {
            constants.push(constant);
            constants.len() as ConstantIndex - 1
        })
    }

    fn string_constant(&mut self, symbol: Symbol) -> ConstantIndex {
        let (user, index) = self.chunk.strings[symbol.index()].constant;
        if user == self.chunk.function_count {
            return index;
        }
        let index = self.prototype.constants.len() as ConstantIndex;
        self.prototype.constants.push(Constant::String(self.chunk.bytes(symbol)));
        self.chunk.strings[symbol.index()].constant = (self.chunk.function_count, index);
        index
    }

    /// A label for a place where the same locals are in scope as here.
    fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label { id: self.labels.len() as u32 - 1, level: self.level() }
    }

    fn bind(&mut self, label: Label) {
        self.labels[label.id as usize] = self.pc();
    }

    fn jump(&mut self, label: Label, line: u32) {
        self.emit(Instruction::Jump { target: label.id }, line);
    }

    /// How many registers hold locals.
    fn level(&self) -> Register {
        self.active.len() as Register
    }

    /// Starts the scope of a variable whose register already holds its value, or its cell if `is_boxed`.
    fn activate(&mut self, variable: &Variable, is_boxed: bool) {
        let start = self.pc();
        let boxed = is_boxed.then(|| Boxing { from: start, reassigned: variable.reassigned.get() });
        let name = Some(self.chunk.bytes(variable.name));
        self.active.push(self.prototype.locals.len());
        self.prototype.locals.push(Local {
            name,
            register: variable.register,
            start,
            end: start,
            boxed,
        });
    }

    /// Starts the scope of variables whose registers hold their values, then marks and boxes those that need it.
    fn declare(&mut self, variables: &[&Variable], line: u32) {
        let first = self.prototype.locals.len();
        variables.iter().for_each(|variable| self.activate(variable, false));
        for (index, variable) in variables.iter().enumerate() {
            let (register, reassigned) = (variable.register, variable.reassigned.get());
            if variable.kind == VariableKind::Close {
                self.emit(Instruction::MarkToClose { register }, line);
                self.marked.push(register);
            }
            if variable.captured.get() {
                self.emit(Instruction::NewCell { register, reassigned }, line);
                self.prototype.locals[first + index].boxed =
                    Some(Boxing { from: self.pc(), reassigned });
            }
        }
    }

    /// Whether a jump to where only `level` locals remain must close something.
    fn must_close(&self, level: Register) -> bool {
        self.marked.last().is_some_and(|&register| register >= level)
    }

    fn close_down_to(&mut self, level: Register, line: u32) {
        if self.must_close(level) {
            self.emit(Instruction::Close { from: level }, line);
        }
    }

    /// Ends the scope of all but `level` locals, without closing them.
    fn forget_down_to(&mut self, level: Register) {
        let end = self.pc();
        for index in self.active.drain(usize::from(level)..) {
            self.prototype.locals[index].end = end;
        }
        self.marked.retain(|&register| register < level);
        self.free = level;
    }

    fn finish(self) -> Result<(Prototype, Vec<&'a Function<'a>>)> {
        if let Some(line) = self.overflow_line {
            return Err(SyntaxError::new(line, "function or expression needs too many registers"));
        }
        let mut prototype = self.prototype;
        for pc in (0..prototype.instructions.len()).rev() {
            if prototype.lines[pc] == LINE_OF_NEXT {
                prototype.lines[pc] = prototype.lines[pc + 1];
            }
            resolve_target(&mut prototype.instructions, pc, &self.labels);
        }
        prototype.instructions.shrink_to_fit();
        prototype.lines.shrink_to_fit();
        Ok((prototype, self.children))
    }
}

/// Replaces the label of the instruction at `pc` by its target, skipping over a later `Jump` that it would land on.
/// Later instructions are already resolved, so one step skips a whole series.
fn resolve_target(instructions: &mut [Instruction], pc: usize, labels: &[Pc]) {
    let mut instruction = instructions[pc];
    let is_jump = matches!(instruction, Instruction::Jump { .. });
    let Some(target) = instruction.target_mut() else { return };
    *target = labels[*target as usize];
    if *target as usize > pc
        && let Instruction::Jump { target: onward } = instructions[*target as usize]
        && (is_jump || onward as usize > pc)
    {
        *target = onward;
    }
    instructions[pc] = instruction;
}
