//! Indexing with computed keys, lengths and the lists of constructors.

use gradal_framework::{Outcome, boundary, capture, deoptimize, rarely};

use super::step::{Registers, Step, case};
use super::{calls, slow};
use crate::table::{TableRef, flag, kind};
use crate::{Value, Vm, meta};

/// The array's kind, if the step has seen it. In compiled code the path forks, and on each the kind is a constant.
#[capture]
#[inline(always)]
pub fn seen_kind(step: &Step, table: TableRef<'_>) -> Option<u8> {
    let actual = table.array_kind();
    if step.seen.allows(case::VALUES) && actual == kind::VALUES {
        Some(kind::VALUES)
    } else if step.seen.allows(case::INTEGERS) && actual == kind::INTEGERS {
        Some(kind::INTEGERS)
    } else if step.seen.has_seen(case::FLOATS) && actual == kind::FLOATS {
        Some(kind::FLOATS)
    } else {
        None
    }
}

/// The item of the array at `key`, which may be nil, if the array covers that and is of a kind that the step has seen.
#[capture]
#[inline(always)]
pub fn covered_item<'m>(step: &Step, table: TableRef<'m>, key: i64) -> Option<Value<'m>> {
    if !table.array_covers(key) {
        return None;
    }
    // SAFETY: the array is of that kind, and covers the key.
    Some(unsafe { table.item_of_kind(seen_kind(step, table)?, (key as usize).wrapping_sub(1)) })
}

#[capture]
#[inline(always)]
fn read<'m>(vm: &'m Vm, step: &Step, table: TableRef<'m>, key: Value<'m>) -> Option<Value<'m>> {
    let seen = &step.seen;
    if seen.allows(case::VALUES | case::INTEGERS | case::FLOATS | case::APART)
        && let Value::Integer(key) = key
    {
        if table.array_covers(key) {
            let item = covered_item(step, table, key)?;
            if !item.is_nil() || seen.has_seen(case::NIL) && table.metatable().is_none() {
                return Some(item);
            }
        } else if seen.has_seen(case::APART) && !table.has_hash() && table.metatable().is_none() {
            return Some(Value::Nil);
        }
    }
    if seen.allows(case::LOOKUP) { meta::try_index(vm, Value::Table(table), key) } else { None }
}

/// Sets the result, or else leaves the object and the key in the transfer buffer. Says which.
#[capture]
#[inline(always)]
pub fn get<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, key: Value<'m>) -> bool {
    let object = registers.get(vm, step.b);
    if let Value::Table(table) = object
        && let Some(value) = read(vm, step, table, key)
    {
        registers.set(step.a, value);
        return true;
    }
    vm.transfer_two(object, key);
    false
}

/// A raw write within the array or just past its length, by the cases that the step has seen. Says whether it is done.
#[capture]
#[inline(always)]
pub fn write_item<'m>(
    vm: &'m Vm,
    step: &Step,
    table: TableRef<'m>,
    key: i64,
    value: Value<'m>,
) -> bool {
    let (index, length) = ((key as usize).wrapping_sub(1), table.array_length());
    let Some(of_kind) = seen_kind(step, table) else { return false };
    // SAFETY: the array is of that kind, each index is within its capacity, and the length leaves out only nils.
    unsafe {
        if index < length {
            if step.seen.has_seen(case::NIL) && value.is_nil() && index.wrapping_add(1) == length {
                table.set_item_of_kind(vm, of_kind, index, value);
                table.set_array_length(index);
                return true;
            }
            // A nil at the end is right without the above, but would make each later `#` search.
            return (step.seen.has_seen(case::NIL) || !value.is_nil())
                && table.set_item_of_kind(vm, of_kind, index, value);
        }
        if step.seen.has_seen(case::APPEND)
            && index == length
            && index < table.capacity_unchecked()
            && !value.is_nil()
            && table.set_item_of_kind(vm, of_kind, index, value)
        {
            table.set_array_length(index.wrapping_add(1));
            return true;
        }
    }
    false
}

/// The cases by which [`write_item`] would do this write.
pub fn cases_of_write<'m>(table: TableRef<'m>, key: i64, value: Value<'m>) -> Option<u16> {
    let (index, length, of_kind) =
        ((key as usize).wrapping_sub(1), table.array_length(), table.array_kind());
    let fits = match value {
        Value::Nil => index < length && (of_kind == kind::VALUES || index + 1 == length),
        Value::Integer(_) if of_kind == kind::INTEGERS => true,
        Value::Float(_) if of_kind == kind::FLOATS => true,
        _ => of_kind == kind::VALUES,
    };
    let extra = if value.is_nil() {
        case::NIL
    } else if index == length {
        case::APPEND
    } else {
        0
    };
    (fits && index <= length && index < table.capacity()).then_some(u16::from(of_kind) | extra)
}

/// A write that [`write_item`] has declined. It goes on learning, since a step that grows arrays comes here at first.
#[boundary]
#[inline(never)]
pub fn write_slowly<'m>(
    vm: &'m Vm,
    step: &Step,
    table: TableRef<'m>,
    key: Value<'m>,
    value: Value<'m>,
) -> bool {
    if let Value::Integer(key) = key
        && let Some(cases) = cases_of_write(table, key, value)
        && !step.seen.has_seen_all(cases)
    {
        step.seen.add(cases);
    }
    meta::try_set_index(vm, table, key, value, false)
}

/// Writes the item, or else leaves the object, the key and the value in the transfer buffer. Says which.
#[capture]
#[inline(always)]
pub fn set<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, key: Value<'m>) -> bool {
    let (object, value) = (registers.get(vm, step.a), registers.get(vm, step.c));
    if let Value::Table(table) = object {
        if step.seen.allows(case::VALUES | case::INTEGERS | case::FLOATS)
            && let Value::Integer(key) = key
        {
            if step.finds_no_metamethod(table, flag::MAY_NEWINDEX)
                && write_item(vm, step, table, key, value)
            {
                return true;
            }
            rarely();
        }
        if step.seen.allows(case::LOOKUP) && write_slowly(vm, step, table, key, value) {
            return true;
        }
    }
    vm.transfer_three(object, key, value);
    false
}

/// `#table` without a metamethod.
#[capture]
#[inline(always)]
pub fn border(step: &Step, table: TableRef<'_>) -> i64 {
    let length = table.array_length();
    // SAFETY: the array is of that kind, and has a last item.
    let is_filled = length == 0
        || table.array_kind() != kind::VALUES
        || !unsafe { table.item_of_kind(kind::VALUES, length.wrapping_sub(1)) }.is_nil();
    if is_filled && !table.has_hash() {
        return length as i64;
    }
    step.seen.enter(case::APART);
    table.border()
}

#[capture]
#[inline(always)]
pub fn length(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    let operand = registers.get(vm, step.b);
    if step.seen.allows(case::TABLES)
        && let Value::Table(table) = operand
        && step.finds_no_metamethod(table, flag::MAY_LEN)
    {
        registers.set(step.a, Value::Integer(border(step, table)));
    } else if step.seen.allows(case::STRINGS)
        && let Value::String(string) = operand
    {
        registers.set(step.a, Value::Integer(string.len() as i64));
    } else {
        vm.transfer_two(operand, operand);
        return slow::produce(vm, registers, step);
    }
    Ok(())
}

/// Fills a new array with the kind of storage that has always done at this step.
#[capture]
#[inline(always)]
fn start_list<'m>(vm: &'m Vm, registers: Registers<'_>, step: &Step, table: TableRef<'m>) -> bool {
    let of_kind = if step.seen.allows(case::VALUES) {
        kind::VALUES
    } else if step.seen.has_seen(case::FLOATS) {
        kind::FLOATS
    } else if step.seen.has_seen(case::INTEGERS) {
        kind::INTEGERS
    } else {
        return false;
    };
    // The length must leave out nils at the end, as it does on the slow way.
    let ends_in_nil =
        step.small == 0 || registers.get(vm, step.b.plus(step.small as usize - 1)).is_nil();
    if ends_in_nil || table.has_hash() || table.array_kind() != kind::EMPTY {
        return false;
    }
    // SAFETY: there is no hash, the capacity is at least the count, and the length is set once all items are.
    unsafe {
        table.start_array(vm, of_kind, step.word as usize);
        #[explode]
        for index in 0..step.small as usize {
            if !table.set_item_of_kind(vm, of_kind, index, registers.get(vm, step.b.plus(index))) {
                return false;
            }
        }
        table.set_array_length(step.small as usize);
    }
    true
}

#[capture]
#[inline(never)]
pub fn set_list(vm: &mut Vm, registers: Registers<'_>, step: &Step) -> Outcome {
    if step.number == 1 && !step.is_set {
        let Value::Table(table) = registers.get(vm, step.a) else { unreachable!() };
        if start_list(vm, registers, step, table) {
            return Ok(());
        }
        if !step.seen.allows(case::GENERIC) {
            deoptimize();
        }
    }
    calls::gather(vm, registers, step, 0)?;
    let Value::Table(table) = registers.get(vm, step.a) else { unreachable!() };
    store_list(vm, step, table);
    vm.transfer_discard();
    Ok(())
}

/// Stores what is in the transfer buffer.
#[boundary]
fn store_list<'m>(vm: &'m Vm, step: &Step, table: TableRef<'m>) {
    let (first, count) = (step.number as u32 as usize, vm.transfer_len());
    let items = || (0..count).map(|index| vm.transfer_get(index));
    let of_kind = if items().all(|item| matches!(item, Value::Integer(_))) {
        kind::INTEGERS
    } else if items().all(|item| matches!(item, Value::Float(_))) {
        kind::FLOATS
    } else {
        kind::VALUES
    };
    if first == 1 && !step.is_set {
        let other_kinds = (case::INTEGERS | case::FLOATS) & !u16::from(of_kind);
        let is_declined = table.has_hash() || step.seen.has_seen(case::VALUES);
        step.seen.add(if is_declined {
            case::GENERIC
        } else if step.seen.has_seen(other_kinds) {
            case::VALUES
        } else {
            of_kind.into()
        });
    }
    // A crafted chunk could start far past the end.
    if count > 0 && first - 1 <= table.capacity() {
        table.reserve_items(vm, (first - 1 + count).max(step.word as usize), of_kind);
    }
    (first as i64..).zip(items()).for_each(|(key, item)| table.set_integer(vm, key, item));
}
