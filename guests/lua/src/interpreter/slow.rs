//! What a step does when none of its fast cases applies. The operands are in the transfer buffer.

use gradal_framework::{Outcome, boundary, capture, deoptimize};

use super::fields::Answer;
use super::step::{Op, Registers, Step, case, comparison};
use super::{calls, learn};
use crate::meta::{self, Event};
use crate::table::TableRef;
use crate::value::Type;
use crate::{Value, Vm};

/// The metamethod that a step can lead to.
pub fn event_of(step: &Step) -> Event {
    match step.op {
        Op::GetGlobal | Op::GetField | Op::Method | Op::GetIndex | Op::GetItem => Event::Index,
        Op::SetGlobal | Op::SetField | Op::InitializeField | Op::SetIndex | Op::SetItem => {
            Event::NewIndex
        }
        Op::SetMetamethod | Op::SetGlobalMetamethod => Event::NewIndex,
        Op::Negate => Event::Negate,
        Op::BitNot => Event::BitNot,
        Op::Length => Event::Length,
        Op::Concat => Event::Concat,
        Op::Equal => Event::Equal,
        Op::Less | Op::LessEqual | Op::CompareInteger | Op::CompareFloat => {
            if step.small & comparison::OR_EQUAL != 0 { Event::LessEqual } else { Event::Less }
        }
        Op::Call | Op::TailCall | Op::Iterate => Event::Call,
        _ => step.operator.into(),
    }
}

/// The metatable whose metamethod decides the operation, if that is a table's and surely has the say.
#[capture]
#[inline(always)]
pub fn deciding_metatable<'m>(vm: &'m Vm, step: &Step) -> Option<TableRef<'m>> {
    let (left, right) = (vm.transfer_get(0), vm.transfer_get(1));
    let is_indexing = step.op as u8 >= Op::GetGlobal as u8 && step.op as u8 <= Op::SetItem as u8;
    let Value::Table(table) = left else {
        let is_binary = step.op as u8 >= Op::Add as u8 && step.op as u8 <= Op::FloatBinary as u8;
        if is_binary
            && left.is_number()
            && vm.realm().metatables.items()[Type::Number as usize].get().is_nil()
            && let Value::Table(table) = right
        {
            return table.metatable();
        }
        return None;
    };
    let has_say = match step.op {
        Op::Equal => matches!(right, Value::Table(other) if other != table),
        Op::Concat => step.small == 2,
        Op::InitializeField | Op::SetMetamethod | Op::SetGlobalMetamethod => false,
        _ => !is_indexing || table.get(right).is_nil(),
    };
    if has_say { table.metatable() } else { None }
}

/// Puts the metamethod in front of the operands, if the step's handler knows where to find it.
#[capture]
#[inline(always)]
fn find_metamethod(vm: &Vm, step: &Step) -> bool {
    if step.seen.has_seen(case::METAMETHOD)
        && let Some(handler) = step.handler.get(vm.heap())
        && let Some(metatable) = deciding_metatable(vm, step)
        && let Answer::Known(Value::Function(function)) =
            handler.lookup.fetch(vm, step, metatable, true)
    {
        vm.transfer_prepend(Value::Function(function));
        return true;
    }
    false
}

/// Does the step's operation, and leaves its result first in the transfer buffer.
#[capture]
#[inline(never)]
pub fn perform(vm: &mut Vm, step: &Step) -> Outcome {
    if find_metamethod(vm, step)
        && let Some(handler) = step.handler.get(vm.heap())
        && let Value::Function(function) = vm.transfer_get(0)
    {
        vm.prepare_call(handler.call.select(vm, function.target));
        calls::finish(vm, step)?;
        if let Some(handler) = step.handler.get(vm.heap()) {
            handler.results.apply(vm.transfer_len());
        }
        return Ok(());
    }
    if !step.seen.allows(case::GENERIC) {
        deoptimize();
    }
    gradal_framework::rarely();
    perform_in_full(vm, step)
}

#[capture]
#[inline(always)]
pub fn produce(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    perform(vm, step)?;
    registers.receive_one(vm, step.a);
    Ok(())
}

#[capture]
#[inline(always)]
pub fn decide(vm: &mut Vm, step: &Step) -> Outcome<bool> {
    perform(vm, step)?;
    let result = vm.transfer_get(0).is_true();
    vm.transfer_discard();
    Ok(result)
}

#[boundary]
#[inline(never)]
fn perform_in_full(vm: &mut Vm, step: &Step) -> Outcome {
    learn::from_operands(vm, step);
    let truth = match event_of(step) {
        Event::Index => return meta::index(vm),
        Event::NewIndex => {
            return meta::set_index(vm, !matches!(step.op, Op::SetIndex | Op::SetItem));
        }
        Event::Negate | Event::BitNot => return meta::negate(vm, step.op == Op::BitNot),
        Event::Length => return meta::length(vm),
        Event::Concat => return meta::concatenate(vm),
        Event::Equal => meta::equal(vm)?,
        event @ (Event::Less | Event::LessEqual) => meta::less(vm, event == Event::LessEqual)?,
        _ => return meta::arithmetic(vm, step.operator),
    };
    vm.transfer_one(Value::boolean(truth));
    Ok(())
}

/// Makes the list in the transfer buffer start with a function.
#[capture]
#[inline(never)]
pub fn resolve_callee(vm: &mut Vm, step: &Step) -> Outcome {
    if find_metamethod(vm, step) {
        return Ok(());
    }
    if !step.seen.allows(case::GENERIC) {
        deoptimize();
    }
    gradal_framework::rarely();
    resolve_in_full(vm, step)
}

#[boundary]
fn resolve_in_full(vm: &mut Vm, step: &Step) -> Outcome {
    learn::from_operands(vm, step);
    meta::resolve_callee(vm)
}
