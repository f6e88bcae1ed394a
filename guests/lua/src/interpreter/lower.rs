//! From bytecode to steps, one for one: operands become slots, and each instruction gets its op and its sites.

use gradal_framework::{Cache, Flags, Layout, LoopSite, Slot, tag_of};

use super::code::slot_of;
use super::fields::FieldSite;
use super::step::{CallInfo, Op, STEP_SIZE, Step, comparison};
use crate::Value;
use crate::bytecode::{
    BinaryOp, CompareOp, Constant, ConstantCompareOp, ConstantIndex, Count, Instruction, Pc,
    Prototype, Register, Side, UnaryOp,
};
use crate::table::{MAXIMUM_INLINE_FIELDS, flag};

/// How far past a constructor to look for more fields of the same table.
const FIELD_LOOKAHEAD: usize = 80;

/// The steps, and the sites whose addresses they hold.
#[derive(Default, Layout)]
pub struct Program {
    pub steps: Box<[Step]>,
    pub fields: Box<[FieldSite]>,
    pub calls: Box<[CallInfo]>,
    pub loops: Box<[LoopSite]>,
    /// Whether the frame needs a slot for values to be closed.
    pub closes: bool,
}

impl Program {
    /// About what it and its prototype take.
    pub fn bytes(&self) -> usize {
        2 * size_of_val(&*self.steps) + size_of_val(&*self.fields) + size_of_val(&*self.calls)
    }
}

enum Site {
    Field,
    Call,
    Loop,
}

fn site_of(op: Op) -> Option<Site> {
    match op {
        Op::GetGlobal
        | Op::SetGlobal
        | Op::GetField
        | Op::SetField
        | Op::Method
        | Op::InitializeField => Some(Site::Field),
        Op::SetMetamethod => Some(Site::Field),
        Op::Call | Op::TailCall | Op::Vararg | Op::Iterate => Some(Site::Call),
        Op::JumpBack | Op::ForLoop => Some(Site::Loop),
        _ => None,
    }
}

pub fn lower(prototype: &Prototype) -> Program {
    let mut lowering = Lowering { prototype, list_sizes: [0; 256] };
    let mut steps: Box<[Step]> = (0..)
        .zip(&prototype.instructions)
        .map(|(pc, &instruction)| lowering.step(pc, instruction))
        .collect();
    fn sites<T: Default>(steps: &mut [Step], wants: impl Fn(Site) -> bool) -> Box<[T]> {
        let wanting = |step: &Step| site_of(step.op).is_some_and(&wants);
        let sites: Box<[T]> =
            steps.iter().filter(|step| wanting(step)).map(|_| T::default()).collect();
        for (step, site) in steps.iter_mut().filter(|step| wanting(step)).zip(&sites) {
            step.word = std::ptr::from_ref(site).expose_provenance() as u64;
        }
        sites
    }
    Program {
        fields: sites(&mut steps, |site| matches!(site, Site::Field)),
        calls: sites(&mut steps, |site| matches!(site, Site::Call)),
        loops: sites(&mut steps, |site| matches!(site, Site::Loop)),
        closes: steps.iter().any(|step| {
            matches!(step.op, Op::IteratePrepare | Op::MarkToClose | Op::Close)
                || step.op == Op::Return && step.number != 0
        }),
        steps,
    }
}

/// A copy of `steps` with [`Op::Hook`] before each. It shares their sites.
pub fn with_hooks(steps: &[Step]) -> Box<[Step]> {
    let copy = |step: &Step| {
        let jumps = (Op::Jump as u8..=Op::Test as u8).contains(&(step.op as u8))
            || matches!(step.op, Op::ForPrepare | Op::ForLoop | Op::IteratePrepare | Op::Iterate);
        let number = if jumps { step.number * 2 - STEP_SIZE as i32 } else { step.number };
        let op =
            if matches!(step.op, Op::ReturnNothing | Op::ReturnOne) { Op::Return } else { step.op };
        Step { op, number, ..plain_like(step) }
    };
    steps.iter().flat_map(|step| [plain(Op::Hook), copy(step)]).collect()
}

/// The same instruction, with nothing seen.
fn plain_like(step: &Step) -> Step {
    Step { seen: Flags::default(), outcomes: Default::default(), handler: Cache::new(), ..*step }
}

fn plain(op: Op) -> Step {
    let (seen, handler, none) = (Flags::default(), Cache::new(), Slot::FIRST);
    Step {
        op,
        operator: BinaryOp::Add,
        small: 0,
        is_set: false,
        seen,
        outcomes: Default::default(),
        a: none,
        b: none,
        c: none,
        number: 0,
        word: 0,
        handler,
    }
}

fn with(op: Op, a: Register, b: Register, c: Register) -> Step {
    Step { a: slot_of(a), b: slot_of(b), c: slot_of(c), ..plain(op) }
}

fn count_of(count: Count) -> i32 {
    match count {
        Count::Fixed(count) => count.into(),
        Count::Open => -1,
    }
}

struct Lowering<'p> {
    prototype: &'p Prototype,
    /// For each register, how many positional items the last constructor there has.
    list_sizes: [u32; 256],
}

impl Lowering<'_> {
    fn constant(&self, index: ConstantIndex) -> &Constant {
        &self.prototype.constants[index as usize]
    }

    /// Gives the first op for an integer and the second for a float.
    fn numeric(&self, index: ConstantIndex, [for_integer, for_float]: [Op; 2], step: Step) -> Step {
        match *self.constant(index) {
            Constant::Integer(integer) => Step { op: for_integer, word: integer as u64, ..step },
            Constant::Float(float) => Step { op: for_float, word: float.to_bits(), ..step },
            _ => unreachable!("the verifier has seen a number"),
        }
    }

    /// Whether storing this name may change what others rely on. A constructor's table is nobody's metatable yet.
    fn is_metamethod(&self, name: ConstantIndex, in_constructor: bool) -> bool {
        let Constant::String(name) = self.constant(name) else { return false };
        flag::of_key(name) != 0 || !in_constructor && **name == *b"__index"
    }

    /// Counts the names that the code after a constructor goes on to assign, in the table or in the result of a call on
    /// it, as in `local self = setmetatable({}, Class); self.x = x`.
    fn later_fields(&self, pc: Pc, mut table: Register) -> usize {
        let mut names = Vec::new();
        for &instruction in
            self.prototype.instructions.iter().skip(pc as usize + 1).take(FIELD_LOOKAHEAD)
        {
            match instruction {
                Instruction::SetField { table: other, name, .. }
                    if other == table && !names.contains(&name) =>
                {
                    names.push(name)
                }
                Instruction::InitializeField { table: other, name, .. } if other == table => {
                    names.push(name)
                }
                Instruction::Call { first, count: 2, to, results: Count::Fixed(1), .. }
                    if first == table =>
                {
                    table = to
                }
                Instruction::NewTable { to, .. } if to == table => break,
                Instruction::Return { .. } | Instruction::TailCall { .. } => break,
                _ => {}
            }
        }
        names.len()
    }

    fn binary_constant(
        &self,
        op: BinaryOp,
        constant: ConstantIndex,
        side: Side,
        step: Step,
    ) -> Step {
        let ops = match (side, op) {
            (Side::Left, _) => [Op::IntegerBinary, Op::FloatBinary],
            (_, BinaryOp::Add) => [Op::AddInteger, Op::BinaryFloat],
            (_, BinaryOp::Subtract) => [Op::SubtractInteger, Op::BinaryFloat],
            (_, BinaryOp::Multiply) => [Op::MultiplyInteger, Op::MultiplyFloat],
            (_, BinaryOp::Modulo) => [Op::ModuloInteger, Op::BinaryFloat],
            _ => [Op::BinaryInteger, Op::BinaryFloat],
        };
        self.numeric(constant, ops, Step { operator: op, ..step })
    }

    fn compare_constant(&self, op: ConstantCompareOp, constant: ConstantIndex, step: Step) -> Step {
        let small = match (op, self.constant(constant)) {
            (ConstantCompareOp::Equal, Constant::Nil) => {
                return Step { op: Op::EqualTag, word: tag_of(Value::Nil), ..step };
            }
            (ConstantCompareOp::Equal, &Constant::Bool(value)) => {
                return Step { op: Op::EqualTag, word: tag_of(Value::boolean(value)), ..step };
            }
            (ConstantCompareOp::Equal, Constant::String(_)) => {
                return Step { op: Op::EqualString, word: constant.into(), ..step };
            }
            (ConstantCompareOp::Equal, _) => {
                return self.numeric(constant, [Op::EqualInteger, Op::EqualFloat], step);
            }
            (ConstantCompareOp::Less, _) => 0,
            (ConstantCompareOp::LessEqual, _) => comparison::OR_EQUAL,
            (ConstantCompareOp::Greater, _) => comparison::CONSTANT_FIRST,
            (ConstantCompareOp::GreaterEqual, _) => {
                comparison::CONSTANT_FIRST | comparison::OR_EQUAL
            }
        };
        self.numeric(constant, [Op::CompareInteger, Op::CompareFloat], Step { small, ..step })
    }

    fn step(&mut self, pc: Pc, instruction: Instruction) -> Step {
        use Instruction as I;
        let jump = |target: Pc, step: Step| Step {
            number: (target as i32 - pc as i32) * STEP_SIZE as i32,
            ..step
        };
        let test = |op, expect, target, left, right| {
            jump(target, Step { is_set: expect, ..with(op, 0, left, right) })
        };
        let upvalue = |index: u8, step: Step| Step {
            small: index,
            is_set: self.prototype.upvalues[usize::from(index)].reassigned,
            ..step
        };
        let named = |name: ConstantIndex, step: Step| Step { number: name as i32, ..step };
        let list = |count, open, step: Step| Step { small: count, is_set: open, ..step };
        match instruction {
            I::Move { to, from } => with(Op::Move, to, from, 0),
            I::LoadNil { to, count } => Step { small: count, ..with(Op::LoadNil, to, 0, 0) },
            I::LoadBool { to, value } => {
                with(if value { Op::LoadTrue } else { Op::LoadFalse }, to, 0, 0)
            }
            I::LoadConstant { to, constant } => match *self.constant(constant) {
                Constant::Nil => self.step(pc, I::LoadNil { to, count: 1 }),
                Constant::Bool(value) => self.step(pc, I::LoadBool { to, value }),
                Constant::String(_) => {
                    Step { word: constant.into(), ..with(Op::LoadString, to, 0, 0) }
                }
                _ => self.numeric(
                    constant,
                    [Op::LoadInteger, Op::LoadFloat],
                    with(Op::Move, to, 0, 0),
                ),
            },
            I::NewCell { register, .. } => with(Op::NewCell, register, 0, 0),
            I::GetCell { to, cell } => with(Op::GetCell, to, cell, 0),
            I::SetCell { cell, value } | I::InitializeCell { cell, value } => {
                with(Op::SetCell, cell, 0, value)
            }
            I::GetUpvalue { to, upvalue: index } => upvalue(index, with(Op::GetUpvalue, to, 0, 0)),
            I::SetUpvalue { upvalue: index, value } => {
                upvalue(index, with(Op::SetUpvalue, 0, 0, value))
            }
            I::GetGlobal { to, upvalue: index, name } => {
                upvalue(index, named(name, with(Op::GetGlobal, to, 0, 0)))
            }
            I::SetGlobal { upvalue: index, name, value } => {
                let op = if self.is_metamethod(name, false) {
                    Op::SetGlobalMetamethod
                } else {
                    Op::SetGlobal
                };
                upvalue(index, named(name, with(op, 0, 0, value)))
            }
            I::GetField { to, table, name } => named(name, with(Op::GetField, to, table, 0)),
            I::SetField { table, name, value } => named(
                name,
                with(
                    if self.is_metamethod(name, false) { Op::SetMetamethod } else { Op::SetField },
                    table,
                    0,
                    value,
                ),
            ),
            I::InitializeField { table, name, value } => {
                let op = if self.is_metamethod(name, true) {
                    Op::SetMetamethod
                } else {
                    Op::InitializeField
                };
                Step { is_set: true, ..named(name, with(op, table, 0, value)) }
            }
            I::Method { to, object, name } => named(name, with(Op::Method, to, object, 0)),
            I::GetIndex { to, table, key } => with(Op::GetIndex, to, table, key),
            I::SetIndex { table, key, value } => with(Op::SetIndex, table, key, value),
            I::GetItem { to, table, index } => {
                Step { number: index, ..with(Op::GetItem, to, table, 0) }
            }
            I::SetItem { table, index, value } => {
                Step { number: index, ..with(Op::SetItem, table, 0, value) }
            }
            I::NewTable { to, array_size, field_count, .. } => {
                // The hint is unverified, and no constructor has more items than the function has instructions.
                self.list_sizes[usize::from(to)] =
                    array_size.min(self.prototype.instructions.len() as u32);
                let fields =
                    self.later_fields(pc, to).max(field_count.into()).min(MAXIMUM_INLINE_FIELDS);
                Step { small: fields as u8, ..with(Op::NewTable, to, 0, 0) }
            }
            I::SetList { table, first, count, open, index } => {
                let word = self.list_sizes[usize::from(table)].max(count.into()).into();
                list(
                    count,
                    open,
                    Step { number: index as i32, word, ..with(Op::SetList, table, first, 0) },
                )
            }
            I::Binary { op, to, left, right } => {
                let special = match op {
                    BinaryOp::Add => Op::Add,
                    BinaryOp::Subtract => Op::Subtract,
                    BinaryOp::Multiply => Op::Multiply,
                    BinaryOp::Divide => Op::Divide,
                    BinaryOp::Modulo => Op::Modulo,
                    _ => Op::Binary,
                };
                Step { operator: op, ..with(special, to, left, right) }
            }
            I::BinaryConstant { op, to, operand, constant, side } => {
                self.binary_constant(op, constant, side, with(Op::Binary, to, operand, 0))
            }
            I::Unary { op: UnaryOp::Negate, to, operand } => with(Op::Negate, to, operand, 0),
            I::Unary { op: UnaryOp::BitNot, to, operand } => with(Op::BitNot, to, operand, 0),
            I::Unary { op: UnaryOp::Not, to, operand } => with(Op::Not, to, operand, 0),
            I::Unary { op: UnaryOp::Length, to, operand } => with(Op::Length, to, operand, 0),
            I::Concat { to, first, count } => {
                Step { small: count, ..with(Op::Concat, to, first, 0) }
            }
            I::Jump { target } => {
                jump(target, plain(if target <= pc { Op::JumpBack } else { Op::Jump }))
            }
            I::Compare { op: CompareOp::Equal, left, right, expect, target } => {
                test(Op::Equal, expect, target, left, right)
            }
            I::Compare { op: CompareOp::Less, left, right, expect, target } => {
                test(Op::Less, expect, target, left, right)
            }
            I::Compare { op: CompareOp::LessEqual, left, right, expect, target } => Step {
                small: comparison::OR_EQUAL,
                ..test(Op::LessEqual, expect, target, left, right)
            },
            I::CompareConstant { op, operand, constant, expect, target } => {
                self.compare_constant(op, constant, test(Op::Test, expect, target, operand, 0))
            }
            I::Test { operand, expect, target } => test(Op::Test, expect, target, operand, 0),
            I::Call { function, first, count, open, to, results } => list(
                count,
                open,
                Step { number: count_of(results), ..with(Op::Call, to, first, function) },
            ),
            I::TailCall { function, first, count, open } => {
                list(count, open, with(Op::TailCall, 0, first, function))
            }
            I::Return { first, count, open, close } => {
                let op = match (count, open || close) {
                    (0, false) => Op::ReturnNothing,
                    (1, false) => Op::ReturnOne,
                    _ => Op::Return,
                };
                list(count, open, Step { number: close.into(), ..with(op, 0, first, 0) })
            }
            I::Vararg { to, count } => {
                Step { number: count_of(count), ..with(Op::Vararg, to, 0, 0) }
            }
            I::Closure { to, child } => {
                Step { number: child as i32, ..with(Op::Closure, to, 0, 0) }
            }
            I::ForPrepare { base, exit } => jump(exit, with(Op::ForPrepare, base, 0, 0)),
            I::ForLoop { base, body } => jump(body, with(Op::ForLoop, base, 0, 0)),
            I::GenericForPrepare { base, call } => {
                jump(call, Step { small: base + 3, ..with(Op::IteratePrepare, base, base + 3, 0) })
            }
            // The call's step does the work of both, and the loop's own only runs when the loop has ended.
            I::GenericForCall { base, count } => {
                let body = self.prototype.instructions[pc as usize + 1]
                    .target()
                    .expect("the verifier has seen the loop");
                jump(body, Step { small: count, ..with(Op::Iterate, base, 0, 0) })
            }
            I::GenericForLoop { .. } => jump(pc + 1, plain(Op::Jump)),
            I::MarkToClose { register } => {
                Step { small: register, ..with(Op::MarkToClose, 0, register, 0) }
            }
            I::Close { from } => Step { small: from, ..plain(Op::Close) },
        }
    }
}
