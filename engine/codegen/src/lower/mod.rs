//! Lowers IR to Cranelift's, in one pass over the blocks in reverse postorder.
//!
//! Cranelift only selects instructions and allocates registers. Which values are in frame slots, and when they go
//! there and come back, is decided here: see `values` for one path and `edges` for where paths meet.

mod arithmetic;
mod branches;
mod calls;
mod division;
mod edges;
mod exits;
mod memory;
mod pressure;
mod sites;
mod slots;
mod values;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use gradal_ir::{Block, EntityMap, Function, Inst, Instruction, Type, Value};
use smallvec::SmallVec;

use crate::cpu::{CONTEXT_WORD, FIRST_SHIM_WORD, Veneer};
use crate::plan::{Plan, Point};
use crate::tables::Tables;
use crate::{CompileError, MAX_FRAME_BYTES, MAX_INSTRUCTIONS, RuntimeLayout};
use slots::Slots;
use values::{Parts, Place};

/// The most Cranelift instructions for one function, which keeps it well within Cranelift's own limits.
const MAX_LOWERED_INSTRUCTIONS: usize = 4 * MAX_INSTRUCTIONS;

pub(crate) struct Lowered {
    /// Complete but for the offsets, which only the machine code can give.
    pub tables: Tables,
    /// A call to veneer `i` names the user function with index `i`.
    pub veneers: Vec<Veneer>,
    pub references: Vec<u64>,
}

struct Lowering<'a> {
    function: &'a Function,
    plan: &'a Plan,
    layout: &'a RuntimeLayout,
    cursor: FuncCursor<'a>,
    /// The stack slot that holds the stubs' words and all of our own slots.
    area: clif::StackSlot,
    /// Its address, for stores only. They fold it, so it never takes a register.
    area_address: clif::Value,
    slots: Slots,

    block: Block,
    point: Point,
    /// Where each value is on the current path.
    places: EntityMap<Value, Place>,
    /// The values that may be live: those live into the block or defined in it, less some that have died.
    active: Vec<Value>,
    /// The values that may have registers. Some may have died, or appear twice.
    loaded: Vec<Value>,
    /// The last point in the current block at which each value is live, or an earlier one.
    live_until: EntityMap<Value, Point>,
    /// The last operation whose overflow was tested in this block; its result comes for free.
    checked: Option<arithmetic::Checked>,

    edges: edges::Edges,
    exits: exits::Exits,
    sites: sites::Sites,
    callees: calls::Callees,
    references: Vec<u64>,
}

pub(crate) fn lower(
    function: &Function,
    plan: &Plan,
    layout: &RuntimeLayout,
    cookie: u64,
    target: &mut clif::Function,
) -> Result<Lowered, CompileError> {
    let parameters = function.parameters(function.entry());
    target.signature = calls::signature(
        parameters.iter().map(|&value| function.type_of(value)),
        function.result_types(),
    )?;
    let area = target.create_sized_stack_slot(clif::StackSlotData::new(
        clif::StackSlotKind::ExplicitSlot,
        0,
        3,
    ));
    let entry = target.dfg.make_block();
    target.layout.append_block(entry);
    let mut cursor = FuncCursor::new(target).at_bottom(entry);
    let area_address = cursor.ins().stack_addr(types::I64, area, 0);
    let mut lowering = Lowering {
        function,
        plan,
        layout,
        cursor,
        area,
        area_address,
        slots: Slots::new(FIRST_SHIM_WORD + plan.usage.shim_words as u32),
        block: function.entry(),
        point: 0,
        places: EntityMap::new(function.value_count()),
        active: Vec::new(),
        loaded: Vec::new(),
        live_until: EntityMap::new(function.value_count()),
        checked: None,
        edges: edges::Edges::default(),
        exits: exits::Exits::default(),
        sites: sites::Sites::default(),
        callees: calls::Callees::default(),
        references: Vec::new(),
    };
    for &block in plan.flow.order() {
        lowering.lower_block(block)?;
    }
    lowering.finish_exits(cookie)?;
    lowering.cursor.func.sized_stack_slots[area].size = lowering.slots.words() * 8;
    let Lowering { sites, callees, mut references, .. } = lowering;
    references.sort_unstable();
    references.dedup();
    Ok(Lowered { tables: sites.tables, veneers: callees.veneers, references })
}

/// The types of the registers that hold a value.
fn part_types(ty: Type) -> &'static [clif::Type] {
    match ty {
        Type::I8 => &[types::I8],
        Type::I16 => &[types::I16],
        Type::I32 => &[types::I32],
        Type::I64 | Type::Ref => &[types::I64],
        Type::F32 => &[types::F32],
        Type::F64 => &[types::F64],
        Type::Tagged | Type::I128 => &[types::I64, types::I64],
        Type::V128 => &[types::I64X2],
    }
}

fn scalar_type(ty: Type) -> clif::Type {
    part_types(ty)[0]
}

/// How many integer and how many float registers values of these types take.
fn register_counts(types: impl IntoIterator<Item = Type>) -> [usize; 2] {
    let mut counts = [0, 0];
    types
        .into_iter()
        .flat_map(part_types)
        .for_each(|part| counts[usize::from(!part.is_int())] += 1);
    counts
}

impl Lowering<'_> {
    fn lower_block(&mut self, block: Block) -> Result<(), CompileError> {
        let (function, liveness) = (self.function, &self.plan.liveness);
        self.block = block;
        self.point = liveness.start(block);
        self.checked = None;
        if block == function.entry() {
            self.enter_function();
        } else {
            self.enter_block();
        }
        self.loaded.clone_from(&self.active);
        for &(value, point) in liveness.last_uses(block) {
            self.live_until[value] = point;
        }
        for &value in function.successors(block).flat_map(|successor| liveness.live_in(successor)) {
            self.live_until[value] = liveness.end(block);
        }
        let mut merged_until = 0;
        for (index, inst) in function.instructions(block).enumerate() {
            self.point += 1;
            if index < merged_until {
                continue;
            }
            if let Some(count) = self.merge_zero_stores(&function.body(block)[index..]) {
                merged_until = index + count;
            } else if self.plan.usage.is_in_place(inst) {
                self.lower_inst(inst)?;
                if !function[inst].is_terminator() {
                    self.relieve_pressure();
                }
                self.check_size()?;
            }
        }
        Ok(())
    }

    fn check_size(&self) -> Result<(), CompileError> {
        if self.cursor.func.dfg.num_insts() + self.sites.tables.locations.len() / 8
            > MAX_LOWERED_INSTRUCTIONS
        {
            Err(CompileError::TooLarge("its code"))
        } else if self.slots.words() as usize * 8 > MAX_FRAME_BYTES {
            Err(CompileError::TooLarge("its frame"))
        } else {
            Ok(())
        }
    }

    fn enter_function(&mut self) {
        let entry = self.current_block();
        for &parameter in self.function.parameters(self.block) {
            let parts = self.add_parameters(entry, self.function.type_of(parameter));
            self.define(parameter, parts);
        }
        // Stubs and exits find the context in the frame, so it need not stay in a register for them.
        self.slots.fix(self.function.context(), CONTEXT_WORD);
        self.spill(self.function.context());
    }

    fn lower_inst(&mut self, inst: Inst) -> Result<(), CompileError> {
        use Instruction::*;
        match self.function[inst] {
            Store { address, value, access } => self.store(address, value, access),
            Fence { ordering } => self.fence(ordering),
            Call(call) => self.call(inst, call)?,
            Guard { condition, expected, state, reason } => {
                self.guard(inst, condition, expected, state, reason)
            }
            Poll { kind, state } => self.poll(inst, kind, state),
            Jump { edge } => self.jump(edge),
            Branch { condition, if_true, if_false, likelihood } => {
                self.branch(condition, if_true, if_false, likelihood)
            }
            Switch { value, cases, default } => self.switch(value, &self.function[cases], default),
            Return { values } => {
                let parts = self.flatten(&self.function[values]);
                self.cursor.ins().return_(&parts);
            }
            TailCall(call) => self.tail_call(call)?,
            Invoke { call, normal, exception } => self.invoke(inst, call, normal, exception)?,
            Deoptimize { state, reason } => self.deoptimize(inst, state, reason),
            Unreachable => {
                self.cursor.ins().trap(clif::TrapCode::unwrap_user(1));
            }
            StackSlot { size } if size as usize > MAX_FRAME_BYTES => {
                return Err(CompileError::TooLarge("its frame"));
            }
            _ => {
                let parts = self.compute(inst);
                self.define(self.function.result(inst), parts);
            }
        }
        Ok(())
    }

    /// Emits, at the cursor, an instruction that has one result and is not a call.
    fn compute(&mut self, inst: Inst) -> Parts {
        use Instruction::*;
        let result = self.function.result(inst);
        Parts::one(match self.function[inst] {
            Unary { op, operand } => self.unary(op, operand),
            Binary { op, left, right } => self.binary(op, left, right),
            Compare { op, left, right } => self.compare(op, left, right, true),
            Overflows { op, left, right } => self.overflows(op, left, right),
            Convert { op, to, operand } => self.convert(op, to, operand),
            Select { condition, if_true, if_false } => {
                return self.select(condition, if_true, if_false);
            }
            Box { .. } => return Parts::two(self.part(result, 0), self.part(result, 1)),
            TagOf { operand } | AddressOf { operand } | FromAddress { operand } => {
                self.part(operand, 0)
            }
            Unbox { ty, operand } => {
                let payload = self.part(operand, 1);
                self.reinterpret(payload, scalar_type(ty))
            }
            StackSlot { size } => {
                let slot = clif::StackSlotData::new(clif::StackSlotKind::ExplicitSlot, size, 4);
                let slot = self.cursor.func.create_sized_stack_slot(slot);
                self.cursor.ins().stack_addr(types::I64, slot, 0)
            }
            Load { address, .. } => return self.load(result, address),
            AtomicUpdate { op, address, operand, .. } => self.atomic_update(op, address, operand),
            CompareExchange { address, expected, replacement, .. } => {
                self.compare_exchange(address, expected, replacement)
            }
            Allocate { header, size, zero_from } => self.allocate(header, size, zero_from),
            other => unreachable!("{other:?} is lowered as a statement"),
        })
    }

    fn new_block(&mut self, cold: bool) -> clif::Block {
        let block = self.cursor.func.dfg.make_block();
        self.cursor.func.layout.append_block(block);
        if cold {
            self.cursor.func.layout.set_cold(block);
        }
        block
    }

    /// A block that continues the current IR block.
    fn continuation(&mut self) -> clif::Block {
        self.new_block(self.is_cold())
    }

    fn current_block(&self) -> clif::Block {
        self.cursor.current_block().expect("the cursor is in a block")
    }

    fn is_cold(&self) -> bool {
        self.plan.temperature.is_cold(self.block)
    }

    fn add_parameters(&mut self, block: clif::Block, ty: Type) -> Parts {
        part_types(ty)
            .iter()
            .map(|&part| self.cursor.func.dfg.append_block_param(block, part))
            .collect()
    }

    fn goto(&mut self, target: clif::Block, arguments: &[clif::Value]) {
        let arguments: SmallVec<[clif::BlockArg; 8]> =
            arguments.iter().map(|&value| value.into()).collect();
        self.cursor.ins().jump(target, &arguments);
    }

    /// Branches away if `condition` holds, and goes on in `next`. Cranelift lays the second target out first.
    fn divert(&mut self, condition: clif::Value, away: clif::Block, next: clif::Block) {
        self.cursor.ins().brif(condition, away, &[], next, &[]);
        self.cursor.goto_bottom(next);
    }

    /// Emits code elsewhere, on a path of its own that leaves the cursor where it was.
    fn in_block<T>(&mut self, block: clif::Block, emit: impl FnOnce(&mut Self) -> T) -> T {
        let position = self.cursor.position();
        self.cursor.goto_bottom(block);
        let result = emit(self);
        self.cursor.set_position(position);
        result
    }
}
