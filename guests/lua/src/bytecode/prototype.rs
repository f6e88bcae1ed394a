//! A compiled function and its debug information.

use std::sync::Arc;

use super::{Instruction, Pc, Register, UpvalueIndex};

/// An immutable byte string. Within one chunk, equal strings share one allocation.
pub type Bytes = Arc<[u8]>;

/// The code of one function, shared by all its closures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prototype {
    /// Never empty, and control never runs off the end.
    pub instructions: Vec<Instruction>,
    /// The source line of each instruction. Empty if the function was stripped.
    pub lines: Vec<u32>,
    pub constants: Vec<Constant>,
    pub children: Vec<Arc<Prototype>>,
    /// At most 255. A main chunk compiled from text has exactly one, `_ENV`.
    pub upvalues: Vec<Upvalue>,
    /// Ordered by `start`. The locals in scope at any pc occupy registers 0, 1, 2... in this order.
    pub locals: Vec<Local>,
    /// Parameters arrive unboxed in the first registers. No other register is read before it is written.
    pub parameter_count: u8,
    pub is_vararg: bool,
    /// Every register that an instruction names or implies is below this.
    pub register_count: u8,
    /// The chunk's name as given to `load`: `@file`, `=name` or the source text. `None` if stripped.
    pub source: Option<Bytes>,
    /// Zero for a main chunk.
    pub line_defined: u32,
    pub last_line_defined: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(Bytes),
}

/// A variable of an enclosing function.
#[derive(Clone, Debug, PartialEq)]
pub struct Upvalue {
    /// `None` if stripped.
    pub name: Option<Bytes>,
    /// Meaningless in the outermost function of a chunk, whose cells the loader makes.
    pub capture: Capture,
    /// Whether any function of the chunk assigns the variable after its initialization.
    pub reassigned: bool,
}

/// Where [`Instruction::Closure`] finds the cell of an upvalue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// In a register of the enclosing function.
    Register(Register),
    /// Among the upvalues of the enclosing function.
    Upvalue(UpvalueIndex),
}

/// A local variable, in scope while `start <= pc < end`. The hidden state of a loop is named `(for state)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Local {
    /// `None` if stripped.
    pub name: Option<Bytes>,
    pub register: Register,
    pub start: Pc,
    pub end: Pc,
    /// Present if a closure captures the variable.
    pub boxed: Option<Boxing>,
}

/// How a captured local lives in its cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boxing {
    /// The register holds the cell from this pc on, and the plain value before it.
    pub from: Pc,
    /// Whether any function assigns the variable after its initialization.
    pub reassigned: bool,
}

impl Prototype {
    /// The source line of the instruction at `pc`, unless the function was stripped.
    pub fn line(&self, pc: Pc) -> Option<u32> {
        self.lines.get(pc as usize).copied()
    }

    /// The locals in scope just before the instruction at `pc`, in register order.
    pub fn locals_at(&self, pc: Pc) -> impl Iterator<Item = &Local> {
        self.locals
            .iter()
            .take_while(move |local| local.start <= pc)
            .filter(move |local| pc < local.end)
    }
}

impl Local {
    /// Whether the register holds a cell just before the instruction at `pc`.
    pub fn is_boxed_at(&self, pc: Pc) -> bool {
        self.boxed.is_some_and(|boxing| boxing.from <= pc)
    }
}
