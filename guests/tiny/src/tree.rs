//! The tree of a function. Its plain fields are constants to the compiler, and so are its profiles.

use gradal_framework::{CallSite, ConditionProfile, Gc, Layout, LoopSite, TargetOf};

use crate::Tiny;
use crate::arithmetic::Arithmetic;
use crate::builtins::Builtin;
use crate::globals::Global;

pub type Function<'m> = Gc<'m, TargetOf<'m, Tiny>>;

#[derive(Layout)]
pub struct Code {
    pub name: String,
    /// They take the first slots of the frame.
    pub parameters: u16,
    pub slots: u16,
    pub body: Node,
}

/// The heap objects that a function's nodes refer to, by index.
#[derive(Default, Layout)]
pub struct Constants<'m> {
    pub globals: Vec<Gc<'m, Global<'m>>>,
    pub functions: Vec<Function<'m>>,
}

#[derive(Layout)]
pub enum Node {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Local(u16),
    Assign {
        local: u16,
        value: Box<Node>,
    },
    /// Each node with the slot that it is evaluated into. A `let` is a node whose slot the later ones leave alone.
    Sequence(Vec<(u16, Node)>),
    If {
        profile: ConditionProfile,
        parts: Box<[Node; 3]>,
    },
    While(Box<While>),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    Pair(Box<[Node; 2]>),
    First {
        line: u32,
        pair: Box<Node>,
    },
    Rest {
        line: u32,
        pair: Box<Node>,
    },
    SetFirst {
        line: u32,
        operands: Box<[Node; 2]>,
    },
    Define {
        global: usize,
        function: usize,
    },
    Call(Box<Call>),
    Fiber {
        line: u32,
        global: usize,
    },
    Builtin {
        line: u32,
        builtin: Builtin,
        arguments: Vec<Node>,
    },
}

#[derive(Layout)]
pub struct While {
    pub line: u32,
    pub site: LoopSite,
    /// The slots that the loop uses for itself, the first of which gets its value.
    pub first_slot: u16,
    pub end_slot: u16,
    pub condition: Node,
    pub body: Node,
}

#[derive(Layout)]
pub struct Call {
    pub line: u32,
    pub site: CallSite,
    pub global: usize,
    pub arguments: Vec<Node>,
    pub is_tail: bool,
}
