//! Checks that a loaded function is safe to run without further checks.
//!
//! - Every register, constant, upvalue, child and target exists, and every constant has the type its user needs.
//! - Control cannot run off the end, and only loop instructions and `Jump` go backward.
//! - Open lists are paired, and `...` appears only in vararg functions.
//! - Locals form a stack, and in their scope their registers are initialized, and hold cells exactly when they say so.
//! - On every path, an instruction finds the kind of thing it expects in each register that it reads: a value, a cell,
//!   a table from `NewTable`, or the state that `ForPrepare` made at that base.
//! - Only cells declared as reassigned are assigned, and marks are made in order and closed before a frame ends.

use super::effects::Effects;
use super::{
    Capture, Constant, ConstantCompareOp, ConstantIndex, Instruction, Local, Pc, Prototype,
    RegisterSet,
};

type Result = std::result::Result<(), &'static str>;

fn require(condition: bool, complaint: &'static str) -> Result {
    if condition { Ok(()) } else { Err(complaint) }
}

/// Verifies one function, and how its children capture from it, but not the children's own code.
pub(super) fn verify(prototype: &Prototype) -> Result {
    let length = prototype.instructions.len();
    require(
        prototype.instructions.last().is_some_and(|last| !last.falls_through()),
        "code runs off its end",
    )?;
    require(
        prototype.lines.is_empty() || prototype.lines.len() == length,
        "wrong number of lines",
    )?;
    require(prototype.parameter_count <= prototype.register_count, "register out of range")?;
    require(prototype.upvalues.len() <= 255, "too many upvalues")?;
    for upvalue in prototype.children.iter().flat_map(|child| &child.upvalues) {
        if let Capture::Upvalue(index) = upvalue.capture {
            let outer = prototype.upvalues.get(usize::from(index));
            require(
                outer.is_some_and(|outer| outer.reassigned == upvalue.reassigned),
                "invalid capture",
            )?;
        }
    }
    verify_locals(prototype)?;
    (0..length).try_for_each(|pc| verify_operands(prototype, pc))?;
    verify_flow(prototype)
}

fn verify_locals(prototype: &Prototype) -> Result {
    let mut enclosing: Vec<&Local> = Vec::new();
    let mut previous_start = 0;
    for local in &prototype.locals {
        let depth = usize::from(local.register);
        let is_valid = (previous_start..=local.end).contains(&local.start)
            && local.end as usize <= prototype.instructions.len()
            && local.register < prototype.register_count
            && local.boxed.is_none_or(|boxing| (local.start..=local.end).contains(&boxing.from))
            && depth <= enclosing.len()
            && enclosing.drain(depth..).all(|ended| ended.end <= local.start)
            && enclosing.last().is_none_or(|outer| local.end <= outer.end);
        require(is_valid, "invalid local variable")?;
        previous_start = local.start;
        enclosing.push(local);
    }
    Ok(())
}

fn verify_operands(prototype: &Prototype, pc: usize) -> Result {
    use Instruction::*;
    let code = &prototype.instructions;
    let instruction = code[pc];
    let constant = |index: ConstantIndex| prototype.constants.get(index as usize);
    let is_string = |index| matches!(constant(index), Some(Constant::String(_)));
    let is_number =
        |index| matches!(constant(index), Some(Constant::Integer(_) | Constant::Float(_)));
    let upvalue = |index: u8| prototype.upvalues.get(usize::from(index));
    let is_valid = match instruction {
        LoadNil { count, .. } => count > 0,
        LoadConstant { constant: index, .. }
        | CompareConstant { op: ConstantCompareOp::Equal, constant: index, .. } => {
            constant(index).is_some()
        }
        BinaryConstant { constant, .. } | CompareConstant { constant, .. } => is_number(constant),
        GetUpvalue { upvalue: index, .. } => upvalue(index).is_some(),
        SetUpvalue { upvalue: index, .. } => {
            upvalue(index).is_some_and(|upvalue| upvalue.reassigned)
        }
        GetGlobal { upvalue: index, name, .. } | SetGlobal { upvalue: index, name, .. } => {
            upvalue(index).is_some() && is_string(name)
        }
        GetField { name, .. }
        | SetField { name, .. }
        | Method { name, .. }
        | InitializeField { name, .. } => is_string(name),
        // Sizes are trusted for allocation, and every item takes an instruction.
        NewTable { array_size, .. } => array_size as usize <= code.len(),
        SetList { index, .. } => (1..=code.len()).contains(&(index as usize)),
        Concat { count, .. } => count >= 2,
        Vararg { .. } => prototype.is_vararg,
        Closure { child, .. } => (child as usize) < prototype.children.len(),
        ForLoop { body, .. } | GenericForLoop { body, .. } => body as usize <= pc,
        GenericForPrepare { base, call } => {
            matches!(code.get(call as usize), Some(&GenericForCall { base: same, .. }) if same == base)
        }
        GenericForCall { base, count } => {
            count > 0
                && matches!(code.get(pc + 1), Some(&GenericForLoop { base: same, .. }) if same == base)
        }
        Close { from } => from < prototype.register_count,
        _ => true,
    };
    require(is_valid, "invalid operand")?;

    let effects = prototype.effects(instruction);
    let touched = effects.reads() | effects.writes | effects.writes_on_jump;
    require(
        touched.last().is_none_or(|last| last < prototype.register_count),
        "register out of range",
    )?;
    require(
        instruction.consumes_list() == (pc > 0 && code[pc - 1].opens_list()),
        "unpaired open list",
    )?;
    let Some(target) = instruction.target().map(|target| target as usize) else { return Ok(()) };
    let may_go_back = matches!(instruction, Jump { .. } | ForLoop { .. } | GenericForLoop { .. });
    require(
        code.get(target).is_some_and(|next| !next.consumes_list()) && (target > pc || may_go_back),
        "invalid jump",
    )
}

/// What is known of the registers at some point, whichever path led there.
#[derive(Clone, Copy, Default, PartialEq)]
struct Facts {
    values: RegisterSet,
    /// The values that come straight from `NewTable`.
    new_tables: RegisterSet,
    fixed_cells: RegisterSet,
    reassigned_cells: RegisterSet,
    /// The fixed cells that this function has not read or initialized, which are all that `InitializeCell` may write.
    blank_cells: RegisterSet,
    /// All registers of the state of numeric loops, and the first of each three.
    loop_state: RegisterSet,
    loop_bases: RegisterSet,
    /// The registers that may be marked to be closed, on any path.
    marked: RegisterSet,
}

impl Facts {
    fn cells(&self) -> RegisterSet {
        self.fixed_cells | self.reassigned_cells
    }

    /// Applies `narrow` to each set that says what registers hold, with its counterpart in `other`.
    fn narrowed(
        self,
        other: Self,
        narrow: impl Fn(RegisterSet, RegisterSet) -> RegisterSet,
    ) -> Self {
        Self {
            values: narrow(self.values, other.values),
            new_tables: narrow(self.new_tables, other.new_tables),
            fixed_cells: narrow(self.fixed_cells, other.fixed_cells),
            reassigned_cells: narrow(self.reassigned_cells, other.reassigned_cells),
            blank_cells: narrow(self.blank_cells, other.blank_cells),
            loop_state: narrow(self.loop_state, other.loop_state),
            loop_bases: narrow(self.loop_bases, other.loop_bases),
            marked: self.marked | other.marked,
        }
    }

    fn forget(&mut self, registers: RegisterSet) {
        *self = self.narrowed(*self, |set, _| set - registers);
    }

    fn write_values(&mut self, registers: RegisterSet) {
        self.forget(registers);
        self.values = self.values | registers;
    }

    /// Checks what an instruction reads, and accounts for what it does on all its ways out.
    fn consume(
        &mut self,
        prototype: &Prototype,
        instruction: Instruction,
        effects: &Effects,
    ) -> Result {
        use Instruction::*;
        let is_valid = match instruction {
            InitializeField { table, .. } | SetList { table, .. } => self.new_tables.contains(table),
            SetCell { cell, .. } => self.reassigned_cells.contains(cell),
            InitializeCell { cell, .. } => (self.blank_cells | self.reassigned_cells).contains(cell),
            ForLoop { base, .. } => {
                let state = effects.loop_state;
                state.is_subset(self.loop_state) && state & self.loop_bases == RegisterSet::of(base)
            }
            Closure { child, .. } => prototype.children[child as usize].upvalues.iter().all(|upvalue| {
                let cells = if upvalue.reassigned { self.reassigned_cells } else { self.fixed_cells };
                !matches!(upvalue.capture, Capture::Register(register) if !cells.contains(register))
            }),
            _ => true,
        };
        let reads_are_valid =
            effects.values.is_subset(self.values) && effects.cells.is_subset(self.cells());
        require(is_valid && reads_are_valid, "register holds the wrong kind of value")?;
        match instruction {
            GetCell { .. } | InitializeCell { .. } => {
                self.blank_cells = self.blank_cells - effects.cells
            }
            Concat { .. } => self.forget(effects.values),
            MarkToClose { .. } | GenericForPrepare { .. } => {
                require(self.marked.last() < effects.values.last(), "values marked out of order")?;
                self.marked = self.marked | effects.values;
            }
            Close { from } => self.marked = self.marked & RegisterSet::range(0, from),
            TailCall { .. } | Return { close: false, .. } => {
                require(self.marked == RegisterSet::EMPTY, "value left unclosed")?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Accounts for what an instruction has written when control goes on to the next.
    fn produce(&mut self, instruction: Instruction, writes: RegisterSet) {
        self.write_values(writes);
        let (kind, registers) = match instruction {
            Instruction::NewTable { .. } => return self.new_tables = self.new_tables | writes,
            Instruction::NewCell { reassigned: true, .. } => (&mut self.reassigned_cells, writes),
            Instruction::NewCell { reassigned: false, .. } => {
                self.blank_cells = self.blank_cells | writes;
                (&mut self.fixed_cells, writes)
            }
            Instruction::ForPrepare { base, .. } => {
                self.loop_bases = self.loop_bases | RegisterSet::of(base);
                (&mut self.loop_state, RegisterSet::range(base, 3))
            }
            _ => return,
        };
        *kind = *kind | registers;
        self.values = self.values - registers;
    }
}

/// The facts at each jump target, and which targets must be visited again.
struct Flow {
    entries: rustc_hash::FxHashMap<Pc, Option<Facts>>,
    stale: std::collections::BTreeSet<Pc>,
}

impl Flow {
    fn arrive(&mut self, pc: Pc, facts: Facts) {
        let entry = self.entries.entry(pc).or_default();
        let merged = entry.map_or(facts, |known| known.narrowed(facts, |left, right| left & right));
        if entry.replace(merged) != Some(merged) {
            self.stale.insert(pc);
        }
    }
}

fn verify_flow(prototype: &Prototype) -> Result {
    let targets = prototype.instructions.iter().filter_map(|instruction| instruction.target());
    let mut flow =
        Flow { entries: targets.map(|target| (target, None)).collect(), stale: Default::default() };
    let scopes = scopes(prototype);
    flow.arrive(
        0,
        Facts { values: RegisterSet::range(0, prototype.parameter_count), ..Facts::default() },
    );
    while let Some(mut pc) = flow.stale.pop_first() {
        let mut facts = flow.entries[&pc].expect("control has arrived at a stale target");
        loop {
            let (size, boxed) = scopes[pc as usize];
            let unboxed = RegisterSet::range(0, size) - boxed;
            let locals_are_valid = boxed.is_subset(facts.cells())
                && unboxed.is_subset(facts.values | facts.loop_state);
            require(locals_are_valid, "local variable holds the wrong kind of value")?;

            let instruction = prototype.instructions[pc as usize];
            let effects = prototype.effects(instruction);
            facts.consume(prototype, instruction, &effects)?;
            if let Some(target) = instruction.target() {
                let mut taken = facts;
                // A loop that does not run may still have converted its operands.
                taken.forget(effects.writes);
                taken.write_values(effects.writes_on_jump);
                flow.arrive(target, taken);
            }
            if !instruction.falls_through() {
                break;
            }
            facts.produce(instruction, effects.writes);
            pc += 1;
            if flow.entries.contains_key(&pc) {
                flow.arrive(pc, facts);
                break;
            }
        }
    }
    Ok(())
}

/// For each instruction, how many locals are in scope and which of them are boxed.
fn scopes(prototype: &Prototype) -> Vec<(u8, RegisterSet)> {
    let mut scopes: Vec<_> =
        prototype.scope_sizes().map(|size| (size, RegisterSet::EMPTY)).collect();
    for local in &prototype.locals {
        let Some(boxing) = local.boxed else { continue };
        for (_, boxed) in &mut scopes[boxing.from as usize..local.end as usize] {
            *boxed = *boxed | RegisterSet::of(local.register);
        }
    }
    scopes
}
