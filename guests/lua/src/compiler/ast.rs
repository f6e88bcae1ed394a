//! The resolved syntax tree. Nodes live in an arena and need no destructor.

use std::cell::Cell;

use super::token::Symbol;
use crate::bytecode::{BinaryOp, Capture, Register, UnaryOp, UpvalueIndex};

pub struct Function<'a> {
    pub parameters: &'a [&'a Variable],
    pub is_vararg: bool,
    pub upvalues: &'a [(&'a Variable, Capture)],
    pub body: Block<'a>,
    /// How many [`Label`]s the body defines.
    pub label_count: u32,
    /// Zero for the main function.
    pub first_line: u32,
    pub last_line: u32,
}

pub struct Variable {
    pub name: Symbol,
    pub kind: VariableKind,
    /// Meaningless for a `Folded` variable.
    pub register: Register,
    pub captured: Cell<bool>,
    pub reassigned: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum VariableKind {
    Plain,
    Const,
    Close,
    /// A `<const>` whose uses are replaced by its value.
    Folded(Literal),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Literal {
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(Symbol),
}

#[derive(Clone, Copy)]
pub struct Expression<'a> {
    pub kind: ExpressionKind<'a>,
    /// The line of the final load or test. Like the reference, it is that of the separator or operator that follows
    /// the expression, if any. Calls and operators have lines of their own.
    pub line: u32,
}

#[derive(Clone, Copy)]
pub enum ExpressionKind<'a> {
    Literal(Literal),
    Vararg,
    Local(&'a Variable),
    Upvalue(UpvalueIndex),
    /// A constant field of an upvalue.
    Global(UpvalueIndex, Symbol),
    Path(&'a Path<'a>),
    /// A call or `...` in parentheses.
    FirstValue(&'a Expression<'a>),
    Function(&'a Function<'a>),
    Table(&'a Table<'a>),
    /// With the operator's line.
    Unary(UnaryOp, u32, &'a Expression<'a>),
    Chain(&'a Chain<'a>),
    /// With the last operator's line.
    Concat(u32, &'a [Expression<'a>]),
    /// Yields the first operand whose truth is `stop_at`, or else the last: `or` stops at true, `and` at false.
    Logical {
        stop_at: bool,
        operands: &'a [Expression<'a>],
    },
}

/// An expression followed by at least one index or call.
pub struct Path<'a> {
    pub base: Expression<'a>,
    pub suffixes: &'a [Suffix<'a>],
}

#[derive(Clone, Copy)]
pub enum Suffix<'a> {
    Index(Expression<'a>),
    Call(Call<'a>),
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The method's name and its line.
    pub method: Option<(Symbol, u32)>,
    pub arguments: &'a [Expression<'a>],
    pub line: u32,
}

/// Arithmetic, bitwise and comparison operators, at least one, applied from left to right.
pub struct Chain<'a> {
    pub first: Expression<'a>,
    pub steps: &'a [Step<'a>],
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub operator: Operator,
    pub line: u32,
    pub operand: Expression<'a>,
}

#[derive(Clone, Copy)]
pub enum Operator {
    Binary(BinaryOp),
    Compare(Comparison),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

pub struct Table<'a> {
    pub entries: &'a [Entry<'a>],
    pub first_line: u32,
    pub last_line: u32,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// `None` for a positional item.
    pub key: Option<&'a Expression<'a>>,
    pub value: Expression<'a>,
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub statements: &'a [Statement<'a>],
    /// The label that ends the block, which is outside the scope of the block's locals.
    pub final_label: Option<Label>,
    /// The line of the block's last token.
    pub last_line: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Label {
    /// Numbered from zero in each function.
    pub id: u32,
    /// How many registers hold locals at the label.
    pub level: Register,
}

#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Call(&'a Path<'a>),
    Local { variables: &'a [&'a Variable], values: &'a [Expression<'a>], line: u32 },
    LocalFunction { variable: &'a Variable, function: &'a Function<'a>, is_recursive: bool },
    Assign { targets: &'a [Expression<'a>], values: &'a [Expression<'a>], line: u32 },
    Do(&'a Block<'a>),
    If { arms: &'a [Guarded<'a>], otherwise: Option<&'a Block<'a>> },
    While(&'a Guarded<'a>),
    Repeat(&'a Guarded<'a>),
    NumericFor(&'a For<'a>),
    GenericFor(&'a For<'a>),
    Return { values: &'a [Expression<'a>], line: u32 },
    Break { line: u32 },
    Goto { label: &'a Cell<Label>, line: u32 },
    Label(Label),
}

#[derive(Clone, Copy)]
pub struct Guarded<'a> {
    pub condition: Expression<'a>,
    pub body: Block<'a>,
}

pub struct For<'a> {
    /// The hidden state, then the visible variables.
    pub variables: &'a [&'a Variable],
    /// For a numeric loop, always three.
    pub values: &'a [Expression<'a>],
    pub body: Block<'a>,
    /// The line of the instructions that advance the loop.
    pub line: u32,
    pub do_line: u32,
    pub end_line: u32,
}

impl Literal {
    pub fn is_true(self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer(_) | Self::Float(_))
    }
}

impl<'a> Expression<'a> {
    pub fn at(self, line: u32) -> Self {
        Self { line, ..self }
    }

    pub fn literal(&self) -> Option<Literal> {
        if let ExpressionKind::Literal(literal) = self.kind { Some(literal) } else { None }
    }

    pub fn as_call(&self) -> Option<&'a Path<'a>> {
        match self.kind {
            ExpressionKind::Path(path @ Path { suffixes: [.., Suffix::Call(_)], .. }) => Some(path),
            _ => None,
        }
    }

    /// Whether this yields any number of values at the end of a list.
    pub fn is_multiple(&self) -> bool {
        matches!(self.kind, ExpressionKind::Vararg) || self.as_call().is_some()
    }
}
