//! Names chunks and values for error messages and tracebacks, by looking at the code that produced them.

use super::{
    BinaryOp, CompareOp, Constant, ConstantCompareOp, ConstantIndex, Instruction, Pc, Prototype,
    Register, UnaryOp, UpvalueIndex,
};

/// What a value was called where it came from, as in `global 'x'`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    pub kind: NameKind,
    pub name: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Global,
    Local,
    Field,
    Upvalue,
    Method,
    Constant,
    Metamethod,
    ForIterator,
    Hook,
}

impl NameKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Local => "local",
            Self::Field => "field",
            Self::Upvalue => "upvalue",
            Self::Method => "method",
            Self::Constant => "constant",
            Self::Metamethod => "metamethod",
            Self::ForIterator => "for iterator",
            Self::Hook => "hook",
        }
    }
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} '{}'", self.kind.as_str(), String::from_utf8_lossy(self.name))
    }
}

impl BinaryOp {
    /// The name of the operator's metamethod, without its `__`.
    pub fn event(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "sub",
            Self::Multiply => "mul",
            Self::Modulo => "mod",
            Self::Power => "pow",
            Self::Divide => "div",
            Self::FloorDivide => "idiv",
            Self::BitAnd => "band",
            Self::BitOr => "bor",
            Self::BitXor => "bxor",
            Self::ShiftLeft => "shl",
            Self::ShiftRight => "shr",
        }
    }
}

/// Where the value in a register came from.
enum Origin<'a> {
    /// A variable or a constant.
    Named(Name<'a>),
    /// The result of the instruction at this pc.
    Computed(Pc),
}

impl Prototype {
    /// The chunk's name as messages show it.
    pub fn short_source(&self) -> Vec<u8> {
        short_source(self.source.as_deref().unwrap_or(b"=?"))
    }

    /// Names the value that `register` holds just before the instruction at `pc`.
    pub fn describe_register(&self, pc: Pc, register: Register) -> Option<Name<'_>> {
        let pc = match self.origin(pc, register)? {
            Origin::Named(name) => return Some(name),
            Origin::Computed(pc) => pc,
        };
        let field_of = |table: Option<Name>, name| {
            let is_global = matches!(
                table,
                Some(Name { kind: NameKind::Local | NameKind::Upvalue, name: b"_ENV" })
            );
            Name { kind: if is_global { NameKind::Global } else { NameKind::Field }, name }
        };
        Some(match self.instructions[pc as usize] {
            Instruction::GetGlobal { upvalue, name, .. } => {
                field_of(self.describe_upvalue(upvalue), self.string(name)?)
            }
            Instruction::GetField { table, name, .. } => {
                field_of(self.simple_name(pc, table), self.string(name)?)
            }
            Instruction::GetItem { index: 0..=255, .. } => field_of(None, b"integer index"),
            Instruction::GetItem { table, .. } | Instruction::GetIndex { table, .. } => {
                field_of(self.simple_name(pc, table), b"?")
            }
            Instruction::Method { to, name, .. } if to == register => {
                Name { kind: NameKind::Method, name: self.string(name)? }
            }
            _ => return None,
        })
    }

    pub fn describe_upvalue(&self, upvalue: UpvalueIndex) -> Option<Name<'_>> {
        let name = self.upvalues.get(usize::from(upvalue))?.name.as_deref().unwrap_or(b"?");
        Some(Name { kind: NameKind::Upvalue, name })
    }

    /// Names the function that the instruction at `pc` calls, which may be an iterator or a metamethod.
    pub fn describe_callee(&self, pc: Pc) -> Option<Name<'_>> {
        use ConstantCompareOp::{Greater, Less};
        use Instruction::*;
        let event = match *self.instructions.get(pc as usize)? {
            Call { function, .. } | TailCall { function, .. } => {
                return self.describe_register(pc, function);
            }
            GenericForCall { .. } => {
                return Some(Name { kind: NameKind::ForIterator, name: b"for iterator" });
            }
            GetGlobal { .. }
            | GetField { .. }
            | GetIndex { .. }
            | GetItem { .. }
            | Method { .. } => "index",
            SetGlobal { .. } | SetField { .. } | SetIndex { .. } | SetItem { .. } => "newindex",
            Binary { op, .. } | BinaryConstant { op, .. } => op.event(),
            Unary { op: UnaryOp::Negate, .. } => "unm",
            Unary { op: UnaryOp::BitNot, .. } => "bnot",
            Unary { op: UnaryOp::Length, .. } => "len",
            Concat { .. } => "concat",
            Compare { op: CompareOp::Equal, .. } => "eq",
            Compare { op: CompareOp::Less, .. } | CompareConstant { op: Less | Greater, .. } => {
                "lt"
            }
            Compare { .. } | CompareConstant { .. } => "le",
            Close { .. } | Return { .. } => "close",
            _ => return None,
        };
        Some(Name { kind: NameKind::Metamethod, name: event.as_bytes() })
    }

    fn string(&self, constant: ConstantIndex) -> Option<&[u8]> {
        if let Constant::String(bytes) = &self.constants[constant as usize] {
            Some(bytes)
        } else {
            None
        }
    }

    fn simple_name(&self, pc: Pc, register: Register) -> Option<Name<'_>> {
        if let Origin::Named(name) = self.origin(pc, register)? { Some(name) } else { None }
    }

    /// Follows the value in `register` back through copies.
    fn origin(&self, mut pc: Pc, mut register: Register) -> Option<Origin<'_>> {
        loop {
            let local = self.locals_at(pc).nth(register.into());
            if let Some(name) = local.and_then(|local| local.name.as_deref()) {
                return Some(Origin::Named(Name { kind: NameKind::Local, name }));
            }
            pc = self.sole_writer(pc, register)?;
            register = match self.instructions[pc as usize] {
                Instruction::Move { from, .. } | Instruction::GetCell { cell: from, .. } => from,
                Instruction::GetUpvalue { upvalue, .. } => {
                    return self.describe_upvalue(upvalue).map(Origin::Named);
                }
                Instruction::LoadConstant { constant, .. } => {
                    return Some(Origin::Named(Name {
                        kind: NameKind::Constant,
                        name: self.string(constant)?,
                    }));
                }
                _ => return Some(Origin::Computed(pc)),
            };
        }
    }

    /// The last instruction before `pc` that writes `register`, unless a jump can bypass it.
    fn sole_writer(&self, pc: Pc, register: Register) -> Option<Pc> {
        let earlier = self.instructions.get(..pc as usize)?;
        let writer = earlier
            .iter()
            .rposition(|&instruction| self.effects(instruction).writes.contains(register))?;
        let mut targets = earlier[..writer].iter().filter_map(|instruction| instruction.target());
        (!targets.any(|target| writer < target as usize && target <= pc)).then_some(writer as Pc)
    }
}

/// A chunk's name as messages show it, in at most 59 bytes.
pub fn short_source(source: &[u8]) -> Vec<u8> {
    const ROOM: usize = 59;
    const ROOM_FOR_TEXT: usize = ROOM - br#"[string "..."]"#.len();
    match source {
        [b'=', name @ ..] => name[..name.len().min(ROOM)].to_vec(),
        [b'@', path @ ..] if path.len() <= ROOM => path.to_vec(),
        [b'@', path @ ..] => [b"...", &path[path.len() - (ROOM - 3)..]].concat(),
        text => {
            let shown = text
                .iter()
                .take(ROOM_FOR_TEXT)
                .take_while(|&&byte| byte != b'\n' && byte != 0)
                .count();
            let is_whole = shown < ROOM_FOR_TEXT && text.get(shown) != Some(&b'\n');
            [&br#"[string ""#[..], &text[..shown], if is_whole { b"" } else { b"..." }, br#""]"#]
                .concat()
        }
    }
}
