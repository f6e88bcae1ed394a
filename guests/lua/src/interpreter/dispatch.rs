//! The dispatch loop.

use gradal_framework::{
    Exit, Frame, Loop, Outcome, Replacement, capture, in_compiled_code, tag_of,
};

use super::step::{Op, Registers, Step};
use super::{Code, Lua, calls, fields, items, loops, operators, slow};
use crate::bytecode::BinaryOp;
use crate::function::Upvalue;
use crate::table::Table;
use crate::{Value, Vm, hooks};

#[capture]
impl Loop<Lua> for Code {
    type Outcome = Outcome<Exit>;

    #[dispatch]
    #[inline(never)]
    fn run(&self, vm: &mut Vm, frame: Frame<'_, Lua>, mut position: usize) -> Outcome<Exit> {
        'next: loop {
            frame.begin_instruction(position);
            // SAFETY: this is the function's start, or where one of its steps has led.
            let step = unsafe { Step::at(position) };
            let registers = Registers { frame };
            position = step.next();
            // Only the steps that go round a loop come out of this with a site.
            let site = 'back: {
                match step.op {
                    Op::Move => registers.set(step.a, registers.get(vm, step.b)),
                    Op::LoadNil =>
                    {
                        #[explode]
                        for index in 0..step.small as usize {
                            registers.set(step.a.plus(index), Value::Nil);
                        }
                    }
                    Op::LoadFalse => registers.set(step.a, Value::False),
                    Op::LoadTrue => registers.set(step.a, Value::True),
                    Op::LoadInteger => registers.set(step.a, step.integer()),
                    Op::LoadFloat => registers.set(step.a, step.float()),
                    Op::LoadString => {
                        registers.set(step.a, registers.constant(vm, step.word as usize))
                    }

                    Op::NewCell => registers
                        .set(step.a, Value::Cell(Upvalue::create(vm, registers.get(vm, step.a)))),
                    Op::GetCell => registers.set(step.a, registers.cell(vm, step.b).value.get()),
                    Op::SetCell => {
                        registers.cell(vm, step.a).value.set(vm.heap(), registers.get(vm, step.c))
                    }
                    Op::GetUpvalue => registers
                        .set(step.a, registers.upvalue(vm, step.small).fetch(vm, step.is_set)),
                    Op::SetUpvalue => registers
                        .upvalue(vm, step.small)
                        .value
                        .set(vm.heap(), registers.get(vm, step.c)),

                    Op::GetGlobal => {
                        if !fields::get(
                            vm,
                            registers,
                            step,
                            registers.upvalue(vm, step.small).fetch(vm, step.is_set),
                        ) {
                            slow::produce(vm, registers, step)?;
                        }
                    }
                    Op::GetField => {
                        if !fields::get(vm, registers, step, registers.get(vm, step.b)) {
                            slow::produce(vm, registers, step)?;
                        }
                    }
                    Op::Method => fields::get_method(vm, registers, step)?,
                    Op::SetGlobal => {
                        if !fields::set(
                            vm,
                            registers,
                            step,
                            registers.upvalue(vm, step.small).fetch(vm, step.is_set),
                        ) {
                            slow::perform(vm, step)?;
                        }
                    }
                    Op::SetField | Op::InitializeField => {
                        if !fields::set(vm, registers, step, registers.get(vm, step.a)) {
                            slow::perform(vm, step)?;
                        }
                    }
                    Op::SetMetamethod | Op::SetGlobalMetamethod => {
                        fields::set_metamethod(vm, registers, step)?
                    }
                    Op::GetIndex => {
                        if !items::get(vm, registers, step, registers.get(vm, step.c)) {
                            slow::produce(vm, registers, step)?;
                        }
                    }
                    Op::GetItem => {
                        if !items::get(vm, registers, step, Value::Integer(step.number as i64)) {
                            slow::produce(vm, registers, step)?;
                        }
                    }
                    Op::SetIndex => {
                        if !items::set(vm, registers, step, registers.get(vm, step.b)) {
                            slow::perform(vm, step)?;
                        }
                    }
                    Op::SetItem => {
                        if !items::set(vm, registers, step, Value::Integer(step.number as i64)) {
                            slow::perform(vm, step)?;
                        }
                    }
                    Op::NewTable => registers
                        .set(step.a, Value::Table(Table::with_fields(vm, step.small as usize))),
                    Op::SetList => items::set_list(vm, registers, step)?,

                    Op::Add => operators::on_registers(vm, registers, step, BinaryOp::Add)?,
                    Op::Subtract => {
                        operators::on_registers(vm, registers, step, BinaryOp::Subtract)?
                    }
                    Op::Multiply => {
                        operators::on_registers(vm, registers, step, BinaryOp::Multiply)?
                    }
                    Op::Divide => operators::on_registers(vm, registers, step, BinaryOp::Divide)?,
                    Op::Modulo => operators::on_registers(vm, registers, step, BinaryOp::Modulo)?,
                    Op::Binary => operators::on_registers(vm, registers, step, step.operator)?,
                    Op::AddInteger => {
                        operators::with_constant(vm, registers, step, BinaryOp::Add, true)?
                    }
                    Op::SubtractInteger => {
                        operators::with_constant(vm, registers, step, BinaryOp::Subtract, true)?
                    }
                    Op::MultiplyInteger => {
                        operators::with_constant(vm, registers, step, BinaryOp::Multiply, true)?
                    }
                    Op::ModuloInteger => {
                        operators::with_constant(vm, registers, step, BinaryOp::Modulo, true)?
                    }
                    Op::BinaryInteger => {
                        operators::with_constant(vm, registers, step, step.operator, true)?
                    }
                    Op::MultiplyFloat => {
                        operators::with_constant(vm, registers, step, BinaryOp::Multiply, false)?
                    }
                    Op::BinaryFloat => {
                        operators::with_constant(vm, registers, step, step.operator, false)?
                    }
                    Op::IntegerBinary => operators::constant_first(vm, registers, step, true)?,
                    Op::FloatBinary => operators::constant_first(vm, registers, step, false)?,
                    Op::Negate => operators::negate(vm, registers, step, false)?,
                    Op::BitNot => operators::negate(vm, registers, step, true)?,
                    Op::Not => {
                        registers.set(step.a, Value::boolean(!registers.get(vm, step.b).is_true()))
                    }
                    Op::Length => items::length(vm, registers, step)?,
                    Op::Concat => operators::concatenate(vm, registers, step)?,

                    Op::Jump => position = step.target(),
                    Op::JumpBack => break 'back step.loop_site(),
                    Op::Equal => position = step.branch(operators::equal(vm, registers, step)?),
                    Op::Less => {
                        position = step.branch(operators::less(vm, registers, step, false)?)
                    }
                    Op::LessEqual => {
                        position = step.branch(operators::less(vm, registers, step, true)?)
                    }
                    Op::EqualTag => {
                        position = step.branch(tag_of(registers.get(vm, step.b)) == step.word)
                    }
                    Op::EqualInteger => {
                        position = step.branch(operators::equals_number(
                            step,
                            registers.get(vm, step.b),
                            step.integer(),
                        ));
                    }
                    Op::EqualFloat => {
                        position = step.branch(operators::equals_number(
                            step,
                            registers.get(vm, step.b),
                            step.float(),
                        ));
                    }
                    Op::EqualString => {
                        position = step.branch(operators::equals_string(vm, registers, step))
                    }
                    Op::CompareInteger => {
                        position = step.branch(operators::compare(vm, registers, step, true)?)
                    }
                    Op::CompareFloat => {
                        position = step.branch(operators::compare(vm, registers, step, false)?)
                    }
                    Op::Test => position = step.branch(registers.get(vm, step.b).is_true()),

                    Op::Call => {
                        calls::call(vm, registers, step)?;
                        // A hook can only have been set by a call, and setting one discards all compiled code.
                        if !in_compiled_code() && vm.realm().is_hooked.get() {
                            position = self.hooked_position(position);
                        }
                    }
                    Op::TailCall => return calls::tail_call(vm, registers, step),
                    Op::ReturnNothing => {
                        vm.transfer_none();
                        return Ok(Exit::Return);
                    }
                    Op::ReturnOne => {
                        vm.transfer_one(registers.get(vm, step.b));
                        return Ok(Exit::Return);
                    }
                    Op::Return => return calls::return_values(vm, self, registers, step),
                    Op::Vararg => calls::vararg(vm, self, registers, step),
                    Op::Closure => calls::closure(vm, registers, step),

                    Op::ForPrepare => position = loops::prepare(vm, registers, step)?,
                    Op::ForLoop => {
                        if loops::advance(vm, registers, step) {
                            break 'back step.loop_site();
                        }
                    }
                    Op::IteratePrepare => {
                        loops::prepare_iteration(vm, self, registers, step)?;
                        position = step.target();
                    }
                    Op::Iterate => {
                        if loops::iterate(vm, registers, step)? {
                            break 'back &step.call_info().iterations;
                        }
                    }
                    Op::MarkToClose => loops::mark_to_close(vm, self, registers, step)?,
                    Op::Close => loops::close(vm, self, registers, step)?,
                    Op::Hook => {
                        hooks::on_instruction(vm)?;
                        if !vm.realm().is_hooked.get() {
                            position = self.plain_position(position);
                        }
                    }
                }
                continue 'next;
            };

            position = step.target();
            frame.set_position(position);
            frame.forget_dead(position);
            vm.poll()?;
            if site.is_due() {
                // A finalizer, a metamethod or an iterator may have set a hook or removed the last.
                if vm.realm().is_hooked.get() {
                    position = self.hooked_position(position);
                    continue;
                }
                match vm.replace_on_stack(site, self, frame, self.plain_position(position)) {
                    Replacement::Resume(resumed) => position = resumed,
                    Replacement::Finished(outcome) => return outcome,
                }
            }
        }
    }
}
