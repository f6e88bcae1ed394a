//! Generates statements and blocks. No temporary lives from one statement to the next.

use super::expression::{List, Results};
use super::{Generator, LINE_OF_NEXT};
use crate::bytecode::{Count, Instruction, Register};
use crate::compiler::ast::{Block, Expression, For, Function, Guarded, Label, Statement, Variable};

impl<'a> Generator<'a, '_, '_> {
    pub(super) fn function_body(&mut self, function: &Function<'a>) {
        self.reserve(function.parameters.len());
        self.declare(function.parameters, LINE_OF_NEXT);
        self.statements(&function.body);
        if function.body.final_label.is_some() {
            self.end_block(&function.body, 0);
        }
        self.return_statement(&[], function.last_line);
        self.forget_down_to(0);
    }

    fn block(&mut self, block: &Block<'a>) {
        let level = self.level();
        self.statements(block);
        self.end_block(block, level);
    }

    fn end_block(&mut self, block: &Block, level: Register) {
        self.close_down_to(level, block.last_line);
        self.forget_down_to(level);
        if let Some(label) = block.final_label {
            self.bind(label);
        }
    }

    fn statements(&mut self, block: &Block<'a>) {
        for statement in block.statements {
            self.statement(statement);
            self.free = self.level();
        }
    }

    fn statement(&mut self, statement: &Statement<'a>) {
        match *statement {
            Statement::Call(path) => self.call_path(path, Results::To(self.free, Count::Fixed(0))),
            Statement::Local { variables, values, line } => {
                self.push_adjusted(values, variables.len(), line);
                self.declare(variables, line);
            }
            Statement::LocalFunction { variable, function, is_recursive } => {
                self.local_function(variable, function, is_recursive);
            }
            Statement::Assign { targets, values, line } => self.assign(targets, values, line),
            Statement::Do(block) => self.block(block),
            Statement::If { arms, otherwise } => self.if_statement(arms, otherwise),
            Statement::While(guarded) => self.while_loop(guarded),
            Statement::Repeat(guarded) => self.repeat_loop(guarded),
            Statement::NumericFor(header) => self.numeric_for(header),
            Statement::GenericFor(header) => self.generic_for(header),
            Statement::Return { values, line } => self.return_statement(values, line),
            Statement::Break { line } => self.leave_for(self.loop_exit, line),
            Statement::Goto { label, line } => self.leave_for(label.get(), line),
            Statement::Label(label) => self.bind(label),
        }
    }

    /// Jumps to a label, closing the variables whose scope that leaves.
    fn leave_for(&mut self, label: Label, line: u32) {
        self.close_down_to(label.level, line);
        self.jump(label, line);
    }

    fn local_function(
        &mut self,
        variable: &Variable,
        function: &'a Function<'a>,
        is_recursive: bool,
    ) {
        let (register, line) = (self.reserve(1), function.last_line);
        if !is_recursive {
            self.closure(function, register);
            return self.declare(&[variable], line);
        }
        self.emit(Instruction::LoadNil { to: register, count: 1 }, line);
        self.emit(Instruction::NewCell { register, reassigned: variable.reassigned.get() }, line);
        let value = self.reserve(1);
        self.closure(function, value);
        self.emit(Instruction::InitializeCell { cell: register, value }, line);
        self.activate(variable, true);
    }

    fn if_statement(&mut self, arms: &[Guarded<'a>], otherwise: Option<&Block<'a>>) {
        let done = self.new_label();
        for (index, Guarded { condition, body }) in arms.iter().enumerate() {
            if let Block { statements: [Statement::Break { .. }], final_label: None, .. } = body
                && !self.must_close(self.loop_exit.level)
            {
                self.branch(condition, true, self.loop_exit);
                continue;
            }
            let next = self.new_label();
            self.branch(condition, false, next);
            self.block(body);
            if index + 1 < arms.len() || otherwise.is_some() {
                self.jump(done, body.last_line);
            }
            self.bind(next);
        }
        if let Some(block) = otherwise {
            self.block(block);
        }
        self.bind(done);
    }

    /// Generates the statements of a loop from which `break` goes to `exit`.
    fn loop_statements(&mut self, body: &Block<'a>, exit: Label) {
        let enclosing = std::mem::replace(&mut self.loop_exit, exit);
        self.statements(body);
        self.loop_exit = enclosing;
    }

    fn while_loop(&mut self, Guarded { condition, body }: &Guarded<'a>) {
        let (top, exit) = (self.new_label(), self.new_label());
        self.bind(top);
        self.branch(condition, false, exit);
        self.loop_statements(body, exit);
        self.end_block(body, top.level);
        self.jump(top, body.last_line);
        self.bind(exit);
    }

    fn repeat_loop(&mut self, Guarded { condition, body }: &Guarded<'a>) {
        let (top, finished, exit) = (self.new_label(), self.new_label(), self.new_label());
        self.bind(top);
        self.loop_statements(body, exit);
        self.branch(condition, true, finished);
        self.leave_for(top, condition.line);
        self.bind(finished);
        self.close_down_to(top.level, condition.line);
        self.forget_down_to(top.level);
        self.bind(exit);
    }

    /// Generates the body of a `for` loop, whose variables have their values, and returns the label of its start.
    fn for_body(&mut self, variables: &[&Variable], body: &Block<'a>, exit: Label) -> Label {
        let start = self.new_label();
        self.bind(start);
        self.reserve(variables.len());
        self.declare(variables, LINE_OF_NEXT);
        self.loop_statements(body, exit);
        self.end_block(body, start.level);
        start
    }

    fn numeric_for(&mut self, header: &For<'a>) {
        let (base, exit) = (self.free, self.new_label());
        let (hidden, visible) = header.variables.split_at(3);
        header.values.iter().for_each(|value| _ = self.push(value));
        self.declare(hidden, header.do_line);
        self.emit(Instruction::ForPrepare { base, exit: exit.id }, header.do_line);
        let body = self.for_body(visible, &header.body, exit);
        self.emit(Instruction::ForLoop { base, body: body.id }, header.line);
        self.forget_down_to(base);
        self.bind(exit);
    }

    fn generic_for(&mut self, header: &For<'a>) {
        let base = self.free;
        let (hidden, visible) = header.variables.split_at(4);
        self.push_adjusted(
            header.values,
            hidden.len(),
            header.values.last().map_or(header.line, |last| last.line),
        );
        self.declare(hidden, header.do_line);
        let (call, exit) = (self.new_label(), self.new_label());
        self.emit(Instruction::GenericForPrepare { base, call: call.id }, header.do_line);
        self.marked.push(base + 3);
        let body = self.for_body(visible, &header.body, exit);
        self.bind(call);
        self.emit(Instruction::GenericForCall { base, count: visible.len() as u8 }, header.line);
        self.emit(Instruction::GenericForLoop { base, body: body.id }, header.line);
        self.bind(exit);
        self.close_down_to(base, header.end_line);
        self.forget_down_to(base);
    }

    fn return_statement(&mut self, values: &[Expression<'a>], line: u32) {
        let close = self.must_close(0);
        if let ([value], false) = (values, close)
            && let Some(path) = value.as_call()
        {
            return self.call_path(path, Results::Tail);
        }
        let List { first, count, open } = self.list(values);
        self.emit(Instruction::Return { first, count, open, close }, line);
    }
}
