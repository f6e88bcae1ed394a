//! Parses statements and blocks.

use smallvec::{SmallVec, smallvec};

use super::{Parser, finish_list};
use crate::compiler::Result;
use crate::compiler::ast::{
    Block, Expression, ExpressionKind, For, Guarded, Label, Literal, Statement, Suffix, Variable,
    VariableKind,
};
use crate::compiler::token::{Symbol, Token};

type Declarations = SmallVec<[(Symbol, VariableKind); 6]>;

const FOR_STATE: (Symbol, VariableKind) = (Symbol::FOR_STATE, VariableKind::Plain);

impl<'a> Parser<'a> {
    fn block(&mut self) -> Result<Block<'a>> {
        let enclosing = self.scopes.enter_block();
        let block = self.statements()?;
        self.scopes.leave_block(enclosing);
        Ok(block)
    }

    fn block_ends(&self) -> bool {
        matches!(self.token, Token::End | Token::Else | Token::Elseif | Token::Until | Token::Eof)
    }

    /// The statements of a block whose scope the caller manages.
    pub(super) fn statements(&mut self) -> Result<Block<'a>> {
        let start = self.lists.statements.len();
        let mut final_label = None;
        self.descend()?;
        while !self.block_ends() {
            let statement = match self.token {
                Token::Semicolon => {
                    self.advance()?;
                    continue;
                }
                Token::DoubleColon => match self.labels()? {
                    (label, false) => Statement::Label(label),
                    (label, true) => {
                        final_label = Some(label);
                        break;
                    }
                },
                _ => self.statement()?,
            };
            self.lists.statements.push(statement);
            if let Statement::Return { .. } = statement {
                break;
            }
        }
        self.depth -= 1;
        let statements = finish_list(self.arena, &mut self.lists.statements, start);
        Ok(Block { statements, final_label, last_line: self.last_line })
    }

    /// A run of labels and empty statements, and whether it ends the scope of the block's locals.
    fn labels(&mut self) -> Result<(Label, bool)> {
        let mut names = SmallVec::<[_; 2]>::new();
        loop {
            let line = self.line();
            if self.accept(Token::DoubleColon)? {
                names.push((self.name()?, line));
                self.expect(Token::DoubleColon)?;
            } else if !self.accept(Token::Semicolon)? {
                break;
            }
        }
        // The condition of a `repeat` still sees the locals.
        let ends_block = self.block_ends() && !self.is_at(Token::Until);
        Ok((self.define_label(&names, ends_block)?, ends_block))
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        let parse = match self.token {
            Token::If => Self::if_statement,
            Token::While => Self::while_statement,
            Token::Do => Self::do_statement,
            Token::For => Self::for_statement,
            Token::Repeat => Self::repeat_statement,
            Token::Function => Self::function_statement,
            Token::Local => Self::local_statement,
            Token::Return => Self::return_statement,
            Token::Break => Self::break_statement,
            Token::Goto => Self::goto_statement,
            _ => return self.call_or_assignment(),
        };
        self.advance()?;
        parse(self, self.last_line)
    }

    fn if_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let start = self.lists.arms.len();
        loop {
            let condition = self.expression()?;
            self.expect(Token::Then)?;
            let arm = Guarded { condition: condition.at(self.last_line), body: self.block()? };
            self.lists.arms.push(arm);
            if !self.accept(Token::Elseif)? {
                break;
            }
        }
        let otherwise =
            if self.accept(Token::Else)? { Some(&*self.arena.alloc(self.block()?)) } else { None };
        self.expect_closing(Token::End, Token::If, line)?;
        Ok(Statement::If { arms: finish_list(self.arena, &mut self.lists.arms, start), otherwise })
    }

    fn do_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let block = self.block()?;
        self.expect_closing(Token::End, Token::Do, line)?;
        Ok(Statement::Do(self.arena.alloc(block)))
    }

    /// The statements of a loop, whose scope the caller manages.
    fn loop_body(&mut self) -> Result<Block<'a>> {
        self.scopes.function().loop_depth += 1;
        let body = self.statements()?;
        self.scopes.function().loop_depth -= 1;
        Ok(body)
    }

    fn while_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let condition = self.expression()?;
        self.expect(Token::Do)?;
        let enclosing = self.scopes.enter_block();
        let body = self.loop_body()?;
        self.scopes.leave_block(enclosing);
        self.expect_closing(Token::End, Token::While, line)?;
        Ok(Statement::While(self.arena.alloc(Guarded { condition, body })))
    }

    fn repeat_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let enclosing = self.scopes.enter_block();
        let body = self.loop_body()?;
        self.expect_closing(Token::Until, Token::Repeat, line)?;
        let condition = self.expression()?;
        self.scopes.leave_block(enclosing);
        Ok(Statement::Repeat(self.arena.alloc(Guarded { condition, body })))
    }

    fn for_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let first = (self.name()?, VariableKind::Plain);
        match self.token {
            Token::Assign => {
                let values = self.numeric_for_values()?;
                Ok(Statement::NumericFor(self.for_body(
                    &[FOR_STATE; 3],
                    &[first],
                    values,
                    line,
                    line,
                )?))
            }
            Token::Comma | Token::In => {
                let mut visible: Declarations = smallvec![first];
                while self.accept(Token::Comma)? {
                    visible.push((self.name()?, VariableKind::Plain));
                    self.check_local_limit(4 + visible.len())?;
                }
                self.expect(Token::In)?;
                let values_line = self.line();
                let values = self.expression_list()?;
                Ok(Statement::GenericFor(self.for_body(
                    &[FOR_STATE; 4],
                    &visible,
                    values,
                    line,
                    values_line,
                )?))
            }
            _ => Err(self.error("'=' or 'in' expected")),
        }
    }

    fn numeric_for_values(&mut self) -> Result<&'a [Expression<'a>]> {
        self.advance()?;
        let initial = self.expression()?;
        self.expect(Token::Comma)?;
        let limit = self.expression()?;
        let one = self.ending_here(ExpressionKind::Literal(Literal::Integer(1)));
        let step = if self.accept(Token::Comma)? { self.expression()? } else { one };
        Ok(self.arena.alloc([initial, limit, step]))
    }

    fn for_body(
        &mut self,
        hidden: &[(Symbol, VariableKind)],
        visible: &[(Symbol, VariableKind)],
        values: &'a [Expression<'a>],
        for_line: u32,
        line: u32,
    ) -> Result<&'a For<'a>> {
        let outside = self.scopes.enter_block();
        let mut variables = self.declare_all(hidden)?;
        self.expect(Token::Do)?;
        let do_line = self.last_line;
        let header = self.scopes.enter_block();
        variables.extend(self.declare_all(visible)?);
        let body = self.loop_body()?;
        self.scopes.leave_block(header);
        self.scopes.leave_block(outside);
        self.expect_closing(Token::End, Token::For, for_line)?;
        let variables = self.arena.alloc_slice_copy(&variables);
        Ok(self.arena.alloc(For {
            variables,
            values,
            body,
            line,
            do_line,
            end_line: self.last_line,
        }))
    }

    fn declare_all(
        &mut self,
        declarations: &[(Symbol, VariableKind)],
    ) -> Result<SmallVec<[&'a Variable; 6]>> {
        declarations.iter().map(|&(name, kind)| self.declare(name, kind)).collect()
    }

    fn function_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        let name = self.name()?;
        let mut target = self.resolve(name)?;
        let (start, mut is_method) = (self.lists.suffixes.len(), false);
        while !is_method && matches!(self.token, Token::Dot | Token::Colon) {
            is_method = self.is_at(Token::Colon);
            let key = self.field_key()?;
            self.lists.suffixes.push(Suffix::Index(key));
        }
        let is_plain_name = self.lists.suffixes.len() == start;
        if !is_plain_name {
            target = self.finish_path(target, start);
        }
        let function = self.function_body(line, is_method)?;
        if is_plain_name {
            self.note_assignment(name)?;
        }
        let value = self.ending_here(ExpressionKind::Function(function));
        Ok(Statement::Assign {
            targets: self.arena.alloc([target]),
            values: self.arena.alloc([value]),
            line,
        })
    }

    fn local_statement(&mut self, _line: u32) -> Result<Statement<'a>> {
        if self.accept(Token::Function)? {
            let name = self.name()?;
            let variable = self.declare(name, VariableKind::Plain)?;
            let function = self.function_body(self.line(), false)?;
            return Ok(Statement::LocalFunction {
                variable,
                function,
                is_recursive: variable.captured.get(),
            });
        }
        let mut declarations = self.local_names()?;
        let mut values = if self.accept(Token::Assign)? { self.expression_list()? } else { &[] };
        let mut stored = declarations.len();
        if let ([.., (_, kind @ VariableKind::Const)], [others @ .., last]) =
            (&mut declarations[..], values)
            && values.len() == stored
            && let Some(literal) = last.literal()
        {
            *kind = VariableKind::Folded(literal);
            // A call that has become the last value is cut to one result, since it has one variable to fill.
            (values, stored) = (others, stored - 1);
        }
        let variables = self.arena.alloc_slice_copy(&self.declare_all(&declarations)?[..stored]);
        Ok(Statement::Local { variables, values, line: self.last_line })
    }

    fn local_names(&mut self) -> Result<Declarations> {
        let mut declarations = Declarations::new();
        loop {
            let name = self.name()?;
            self.check_local_limit(declarations.len() + 1)?;
            let kind = self.attribute()?;
            if kind == VariableKind::Close && declarations.iter().any(|&(_, other)| other == kind) {
                return Err(
                    self.semantic_error("multiple to-be-closed variables in local list".into())
                );
            }
            declarations.push((name, kind));
            if !self.accept(Token::Comma)? {
                return Ok(declarations);
            }
        }
    }

    fn attribute(&mut self) -> Result<VariableKind> {
        if !self.accept(Token::Less)? {
            return Ok(VariableKind::Plain);
        }
        let name = self.name()?;
        self.expect(Token::Greater)?;
        match self.lexer.symbols.text(name) {
            b"const" => Ok(VariableKind::Const),
            b"close" => Ok(VariableKind::Close),
            _ => Err(self.semantic_error(format!("unknown attribute '{}'", self.spelling(name)))),
        }
    }

    fn return_statement(&mut self, _line: u32) -> Result<Statement<'a>> {
        let values = if self.block_ends() || self.is_at(Token::Semicolon) {
            &[]
        } else {
            self.expression_list()?
        };
        let line = self.last_line;
        self.accept(Token::Semicolon)?;
        Ok(Statement::Return { values, line })
    }

    fn break_statement(&mut self, line: u32) -> Result<Statement<'a>> {
        if self.scopes.function().loop_depth == 0 {
            // No label has this name, so the end of the function reports it.
            self.refer_to_label(Symbol::BREAK, line);
        }
        Ok(Statement::Break { line })
    }

    fn goto_statement(&mut self, _line: u32) -> Result<Statement<'a>> {
        let line = self.line();
        let name = self.name()?;
        Ok(Statement::Goto { label: self.refer_to_label(name, line), line })
    }

    fn call_or_assignment(&mut self) -> Result<Statement<'a>> {
        let (start, depth) = (self.lists.expressions.len(), self.depth);
        loop {
            let first_token = self.token;
            let primary = self.primary()?;
            let has_suffix = self.suffix_follows();
            let target = self.suffixes(primary)?;
            if self.lists.expressions.len() == start
                && !matches!(self.token, Token::Assign | Token::Comma)
            {
                return target
                    .as_call()
                    .map(Statement::Call)
                    .ok_or_else(|| self.error("syntax error"));
            }
            match first_token {
                _ if has_suffix && target.as_call().is_none() => {}
                Token::Name(name) if !has_suffix => self.note_assignment(name)?,
                _ => return Err(self.error("syntax error")),
            }
            self.lists.expressions.push(target);
            if !self.accept(Token::Comma)? {
                break;
            }
            // As in the reference, each further target counts as a level.
            self.descend()?;
        }
        self.depth = depth;
        let targets = finish_list(self.arena, &mut self.lists.expressions, start);
        self.expect(Token::Assign)?;
        Ok(Statement::Assign { targets, values: self.expression_list()?, line: self.last_line })
    }
}
