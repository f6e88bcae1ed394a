//! Parses expressions, by precedence climbing.

use smallvec::SmallVec;

use super::{Parser, finish_list};
use crate::bytecode::{BinaryOp, UnaryOp};
use crate::compiler::ast::{
    Call, Chain, Comparison, Entry, Expression, ExpressionKind, Function, Literal, Operator, Path,
    Step, Suffix, Table, Variable, VariableKind,
};
use crate::compiler::token::{Symbol, Token};
use crate::compiler::{Result, fold};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Any,
    Or,
    And,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Concat,
    Sum,
    Product,
    Unary,
    Power,
}

#[derive(Clone, Copy)]
enum Infix {
    Logical { stop_at: bool },
    Concat,
    Step(Operator),
}

fn infix(token: Token) -> Option<(Infix, Precedence)> {
    let binary = |op, precedence| (Infix::Step(Operator::Binary(op)), precedence);
    let compare = |comparison| (Infix::Step(Operator::Compare(comparison)), Precedence::Comparison);
    Some(match token {
        Token::Or => (Infix::Logical { stop_at: true }, Precedence::Or),
        Token::And => (Infix::Logical { stop_at: false }, Precedence::And),
        Token::Equal => compare(Comparison::Equal),
        Token::NotEqual => compare(Comparison::NotEqual),
        Token::Less => compare(Comparison::Less),
        Token::LessEqual => compare(Comparison::LessEqual),
        Token::Greater => compare(Comparison::Greater),
        Token::GreaterEqual => compare(Comparison::GreaterEqual),
        Token::Bar => binary(BinaryOp::BitOr, Precedence::BitOr),
        Token::Tilde => binary(BinaryOp::BitXor, Precedence::BitXor),
        Token::Ampersand => binary(BinaryOp::BitAnd, Precedence::BitAnd),
        Token::ShiftLeft => binary(BinaryOp::ShiftLeft, Precedence::Shift),
        Token::ShiftRight => binary(BinaryOp::ShiftRight, Precedence::Shift),
        Token::Concat => (Infix::Concat, Precedence::Concat),
        Token::Plus => binary(BinaryOp::Add, Precedence::Sum),
        Token::Minus => binary(BinaryOp::Subtract, Precedence::Sum),
        Token::Star => binary(BinaryOp::Multiply, Precedence::Product),
        Token::Slash => binary(BinaryOp::Divide, Precedence::Product),
        Token::DoubleSlash => binary(BinaryOp::FloorDivide, Precedence::Product),
        Token::Percent => binary(BinaryOp::Modulo, Precedence::Product),
        Token::Caret => binary(BinaryOp::Power, Precedence::Power),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn expression(&mut self) -> Result<Expression<'a>> {
        self.expression_above(Precedence::Any)
    }

    /// One or more expressions separated by commas.
    pub(super) fn expression_list(&mut self) -> Result<&'a [Expression<'a>]> {
        let start = self.push_expressions()?;
        Ok(finish_list(self.arena, &mut self.lists.expressions, start))
    }

    /// Leaves a list unfinished on its stack, and returns where it starts.
    fn push_expressions(&mut self) -> Result<usize> {
        let start = self.lists.expressions.len();
        loop {
            let expression = self.expression()?;
            let more = self.accept(Token::Comma)?;
            self.lists.expressions.push(expression.at(self.last_line));
            if !more {
                return Ok(start);
            }
        }
    }

    #[inline]
    pub(super) fn ending_here(&self, kind: ExpressionKind<'a>) -> Expression<'a> {
        Expression { kind, line: self.last_line }
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn expression_above(&mut self, floor: Precedence) -> Result<Expression<'a>> {
        self.descend()?;
        let mut left = self.operand()?;
        while let Some((infix, precedence)) =
            infix(self.token).filter(|&(_, precedence)| precedence > floor)
        {
            left = match infix {
                Infix::Step(_) => self.chain(left, floor)?,
                Infix::Concat => {
                    let (line, operands) = self.operands(left, precedence)?;
                    self.ending_here(ExpressionKind::Concat(line, operands))
                }
                Infix::Logical { stop_at } => {
                    let (_, operands) = self.operands(left, precedence)?;
                    self.ending_here(ExpressionKind::Logical { stop_at, operands })
                }
            };
        }
        self.depth -= 1;
        Ok(left)
    }

    /// The operands of a run of the next operator, and the line of its last occurrence.
    fn operands(
        &mut self,
        first: Expression<'a>,
        precedence: Precedence,
    ) -> Result<(u32, &'a [Expression<'a>])> {
        let (operator, start, depth) = (self.token, self.lists.expressions.len(), self.depth);
        let (mut operand, mut line) = (first, self.line());
        while self.accept(operator)? {
            line = self.last_line;
            self.lists.expressions.push(operand.at(line));
            if precedence == Precedence::Concat {
                // It associates to the right, so as in the reference each operand is a level deeper.
                self.descend()?;
            }
            operand = self.expression_above(precedence)?;
        }
        self.depth = depth;
        self.lists.expressions.push(operand);
        Ok((line, finish_list(self.arena, &mut self.lists.expressions, start)))
    }

    fn chain(&mut self, first: Expression<'a>, floor: Precedence) -> Result<Expression<'a>> {
        let start = self.lists.steps.len();
        let mut first = first.at(self.line());
        while let Some((Infix::Step(operator), precedence)) = infix(self.token)
            && precedence > floor
        {
            self.advance()?;
            let operator_line = self.last_line;
            // `^` associates to the right.
            let operand = self.expression_above(if precedence == Precedence::Power {
                Precedence::Unary
            } else {
                precedence
            })?;
            if self.lists.steps.len() == start
                && let (Operator::Binary(op), Some(left), Some(right)) =
                    (operator, first.literal(), operand.literal())
                && let Some(folded) = fold::binary(op, left, right)
            {
                first = self.ending_here(ExpressionKind::Literal(folded));
                continue;
            }
            let line =
                if let Operator::Binary(_) = operator { operator_line } else { self.last_line };
            self.lists.steps.push(Step { operator, line, operand });
        }
        Ok(match finish_list(self.arena, &mut self.lists.steps, start) {
            [] => first,
            steps => {
                self.ending_here(ExpressionKind::Chain(self.arena.alloc(Chain { first, steps })))
            }
        })
    }

    fn operand(&mut self) -> Result<Expression<'a>> {
        let kind = match self.token {
            Token::Nil => ExpressionKind::Literal(Literal::Nil),
            Token::True => ExpressionKind::Literal(Literal::Bool(true)),
            Token::False => ExpressionKind::Literal(Literal::Bool(false)),
            Token::Integer(value) => ExpressionKind::Literal(Literal::Integer(value)),
            Token::Float(value) => ExpressionKind::Literal(Literal::Float(value)),
            Token::String(value) => ExpressionKind::Literal(Literal::String(value)),
            Token::Ellipsis if self.scopes.function().is_vararg => ExpressionKind::Vararg,
            Token::Ellipsis => return Err(self.error("cannot use '...' outside a vararg function")),
            Token::Not => return self.unary(UnaryOp::Not),
            Token::Minus => return self.unary(UnaryOp::Negate),
            Token::Tilde => return self.unary(UnaryOp::BitNot),
            Token::Hash => return self.unary(UnaryOp::Length),
            Token::OpenBrace => return self.table(),
            Token::Function => {
                self.advance()?;
                let function = self.function_body(self.line(), false)?;
                return Ok(self.ending_here(ExpressionKind::Function(function)));
            }
            _ => {
                let primary = self.primary()?;
                return self.suffixes(primary);
            }
        };
        self.advance()?;
        Ok(self.ending_here(kind))
    }

    fn unary(&mut self, op: UnaryOp) -> Result<Expression<'a>> {
        let line = self.line();
        self.advance()?;
        let operand = self.expression_above(Precedence::Unary)?;
        Ok(self.ending_here(match operand.literal().and_then(|literal| fold::unary(op, literal)) {
            Some(folded) => ExpressionKind::Literal(folded),
            None => ExpressionKind::Unary(op, line, self.arena.alloc(operand)),
        }))
    }

    /// A name, or an expression in parentheses.
    #[inline]
    pub(super) fn primary(&mut self) -> Result<Expression<'a>> {
        let line = self.line();
        if let Token::Name(name) = self.token {
            self.advance()?;
            return self.resolve(name);
        }
        if !self.accept(Token::OpenParen)? {
            return Err(self.error("unexpected symbol"));
        }
        let inner = self.expression()?;
        self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
        let kind = if inner.is_multiple() {
            ExpressionKind::FirstValue(self.arena.alloc(inner))
        } else {
            inner.kind
        };
        Ok(self.ending_here(kind))
    }

    pub(super) fn suffix_follows(&self) -> bool {
        use Token::*;
        matches!(self.token, Dot | OpenBracket | Colon | OpenParen | OpenBrace | String(_))
    }

    /// Applies any indexing and calls that follow to `base`.
    #[inline]
    pub(super) fn suffixes(&mut self, base: Expression<'a>) -> Result<Expression<'a>> {
        if self.suffix_follows() { self.path(base) } else { Ok(base) }
    }

    fn path(&mut self, base: Expression<'a>) -> Result<Expression<'a>> {
        let start = self.lists.suffixes.len();
        while self.suffix_follows() {
            let suffix = match self.token {
                Token::Dot => Suffix::Index(self.field_key()?),
                Token::OpenBracket => Suffix::Index(self.bracketed_key()?),
                _ => Suffix::Call(self.call()?),
            };
            self.lists.suffixes.push(suffix);
        }
        Ok(self.finish_path(base, start))
    }

    /// Applies the suffixes on their stack from `start` on, of which there is at least one, to `base`.
    pub(super) fn finish_path(&mut self, base: Expression<'a>, start: usize) -> Expression<'a> {
        let suffixes = finish_list(self.arena, &mut self.lists.suffixes, start);
        self.ending_here(ExpressionKind::Path(self.arena.alloc(Path { base, suffixes })))
    }

    #[inline]
    pub(super) fn index(&mut self, table: Expression<'a>, key: Expression<'a>) -> Expression<'a> {
        if let (ExpressionKind::Upvalue(upvalue), Some(Literal::String(name))) =
            (table.kind, key.literal())
        {
            return self.ending_here(ExpressionKind::Global(upvalue, name));
        }
        self.lists.suffixes.push(Suffix::Index(key));
        self.finish_path(table, self.lists.suffixes.len() - 1)
    }

    /// Skips a `.` or `:` and returns the name after it as a string.
    pub(super) fn field_key(&mut self) -> Result<Expression<'a>> {
        self.advance()?;
        self.name_as_string()
    }

    fn name_as_string(&mut self) -> Result<Expression<'a>> {
        let name = self.name()?;
        Ok(self.ending_here(ExpressionKind::Literal(Literal::String(name))))
    }

    fn bracketed_key(&mut self) -> Result<Expression<'a>> {
        self.advance()?;
        let key = self.expression()?;
        self.expect(Token::CloseBracket)?;
        Ok(key)
    }

    fn call(&mut self) -> Result<Call<'a>> {
        let method =
            if self.accept(Token::Colon)? { Some((self.name()?, self.last_line)) } else { None };
        let line = self.line();
        let arguments = match self.token {
            Token::OpenBrace | Token::String(_) => {
                std::slice::from_ref(&*self.arena.alloc(self.operand()?))
            }
            Token::OpenParen => {
                self.advance()?;
                let start = if self.is_at(Token::CloseParen) {
                    self.lists.expressions.len()
                } else {
                    self.push_expressions()?
                };
                self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
                if let Some(last) = self.lists.expressions[start..].last_mut() {
                    last.line = self.last_line;
                }
                finish_list(self.arena, &mut self.lists.expressions, start)
            }
            _ => return Err(self.error("function arguments expected")),
        };
        Ok(Call { method, arguments, line })
    }

    fn table(&mut self) -> Result<Expression<'a>> {
        let (first_line, start) = (self.line(), self.lists.entries.len());
        self.advance()?;
        while !self.is_at(Token::CloseBrace) {
            let key = match self.token {
                Token::Name(_) if self.lexer.assignment_follows()? => Some(self.name_as_string()?),
                Token::OpenBracket => Some(self.bracketed_key()?),
                _ => None,
            };
            if key.is_some() {
                self.expect(Token::Assign)?;
            }
            let entry =
                Entry { key: key.map(|key| &*self.arena.alloc(key)), value: self.expression()? };
            self.lists.entries.push(entry);
            if !self.accept(Token::Comma)? && !self.accept(Token::Semicolon)? {
                break;
            }
        }
        self.expect_closing(Token::CloseBrace, Token::OpenBrace, first_line)?;
        let entries = finish_list(self.arena, &mut self.lists.entries, start);
        let table = self.arena.alloc(Table { entries, first_line, last_line: self.last_line });
        Ok(self.ending_here(ExpressionKind::Table(table)))
    }

    /// The parameters and body of a function defined at `line`.
    pub(super) fn function_body(&mut self, line: u32, is_method: bool) -> Result<&'a Function<'a>> {
        self.scopes.enter_function(line);
        let parameters = self.parameters(is_method)?;
        let body = self.statements()?;
        self.expect_closing(Token::End, Token::Function, line)?;
        self.leave_function(parameters, body)
    }

    fn parameters(&mut self, is_method: bool) -> Result<&'a [&'a Variable]> {
        let mut parameters = SmallVec::<[_; 8]>::new();
        if is_method {
            parameters.push(self.declare(Symbol::SELF, VariableKind::Plain)?);
        }
        self.expect(Token::OpenParen)?;
        let mut more = !self.is_at(Token::CloseParen);
        while more {
            if self.accept(Token::Ellipsis)? {
                self.scopes.function().is_vararg = true;
                break;
            }
            let Token::Name(name) = self.token else {
                return Err(self.error("<name> or '...' expected"));
            };
            self.advance()?;
            parameters.push(self.declare(name, VariableKind::Plain)?);
            more = self.accept(Token::Comma)?;
        }
        self.expect(Token::CloseParen)?;
        Ok(self.arena.alloc_slice_copy(&parameters))
    }
}
