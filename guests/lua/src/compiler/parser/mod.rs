//! A recursive-descent parser. This file has its state and its handling of tokens.

mod expression;
mod scope;
mod statement;

use bumpalo::Bump;

use super::ast::{Entry, Expression, Function, Guarded, Statement, Step, Suffix};
use super::lexer::Lexer;
use super::token::{Symbol, Symbols, Token};
use super::{Result, SyntaxError};
use scope::Scopes;

/// How deeply statements and expressions may nest. It bounds the recursion of the parser and of the generator.
const MAX_DEPTH: usize = 200;

pub fn parse<'a>(source: &'a [u8], arena: &'a Bump) -> Result<(&'a Function<'a>, Symbols<'a>)> {
    let mut parser = Parser {
        arena,
        lexer: Lexer::new(source, arena),
        token: Token::Eof,
        last_line: 1,
        depth: 0,
        scopes: Scopes::new(arena),
        lists: Lists::default(),
    };
    parser.advance()?;
    let body = parser.statements()?;
    parser.check(Token::Eof)?;
    let main = parser.leave_function(&[], body)?;
    Ok((main, parser.lexer.symbols))
}

struct Parser<'a> {
    arena: &'a Bump,
    lexer: Lexer<'a>,
    /// The next token to consume. It ends on the lexer's line.
    token: Token,
    /// The line of the last token consumed.
    last_line: u32,
    depth: usize,
    scopes: Scopes<'a>,
    lists: Lists<'a>,
}

/// Stacks on which unfinished lists grow, so that the arena gets each list once, at its final size.
#[derive(Default)]
struct Lists<'a> {
    expressions: Vec<Expression<'a>>,
    suffixes: Vec<Suffix<'a>>,
    steps: Vec<Step<'a>>,
    entries: Vec<Entry<'a>>,
    statements: Vec<Statement<'a>>,
    arms: Vec<Guarded<'a>>,
}

/// Moves the items from `start` on into the arena.
fn finish_list<'a, T: Copy>(arena: &'a Bump, stack: &mut Vec<T>, start: usize) -> &'a [T] {
    let list = arena.alloc_slice_copy(&stack[start..]);
    stack.truncate(start);
    list
}

impl Parser<'_> {
    fn line(&self) -> u32 {
        self.lexer.line
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.last_line = self.lexer.line;
        self.token = self.lexer.next_token()?;
        Ok(())
    }

    /// Whether the next token is `token`, which carries no value.
    #[inline]
    fn is_at(&self, token: Token) -> bool {
        std::mem::discriminant(&self.token) == std::mem::discriminant(&token)
    }

    #[inline]
    fn accept(&mut self, token: Token) -> Result<bool> {
        let found = self.is_at(token);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    #[inline]
    fn check(&self, token: Token) -> Result<()> {
        if self.is_at(token) {
            Ok(())
        } else {
            Err(self.error(&format!("{} expected", token.describe())))
        }
    }

    #[inline]
    fn expect(&mut self, token: Token) -> Result<()> {
        self.check(token)?;
        self.advance()
    }

    fn expect_closing(&mut self, closing: Token, opening: Token, opening_line: u32) -> Result<()> {
        if self.is_at(closing) || opening_line == self.line() {
            return self.expect(closing);
        }
        let (closing, opening) = (closing.describe(), opening.describe());
        Err(self.error(&format!("{closing} expected (to close {opening} at line {opening_line})")))
    }

    fn name(&mut self) -> Result<Symbol> {
        let Token::Name(name) = self.token else { return Err(self.error("<name> expected")) };
        self.advance()?;
        Ok(name)
    }

    fn spelling(&self, name: Symbol) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.lexer.symbols.text(name))
    }

    /// An error about the next token.
    fn error(&self, message: &str) -> Box<SyntaxError> {
        self.lexer.error_near(message, self.token)
    }

    /// An error about the program's meaning, which quotes no token.
    fn semantic_error(&self, message: String) -> Box<SyntaxError> {
        SyntaxError::new(self.line(), message)
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error(&format!(
                "C stack overflow: too many syntax levels (limit is {MAX_DEPTH})"
            )));
        }
        Ok(())
    }
}
