//! `table`. Its functions honour metamethods, and work directly on the array of a table that has none.

mod sort;

use gradal_framework::{Field, MAXIMUM_TRANSFER, Outcome};

use super::arguments::{Args, Result, failure, require};
use super::values::{Buffer, give, give_all, set_field, to_integer};
use super::{functions, new_library};
use crate::meta::{self, Event};
use crate::table::{Table, TableRef, flag};
use crate::{Value, Vm, coroutine};
use sort::sort;

pub fn open(vm: &Vm) -> TableRef<'_> {
    new_library(
        vm,
        functions!("table.": concat, insert, pack, remove, sort, unpack, "move" = |vm, args| move_range(vm, args),),
    )
}

/// An argument that is used as a list.
#[derive(Clone, Copy)]
struct Sequence<'s> {
    args: Args<'s>,
    index: usize,
}

impl<'s> Sequence<'s> {
    /// The argument must be a table, or have a metamethod for each of `uses`.
    #[inline]
    fn new(vm: &Vm, args: Args<'s>, index: usize, uses: &[Event]) -> Result<Self> {
        match args.get(vm, index) {
            Value::Table(_) => {}
            other if uses.iter().all(|&event| !meta::metamethod(vm, other, event).is_nil()) => {}
            _ => return Err(args.wrong_type(vm, index, "table")),
        }
        Ok(Self { args, index })
    }

    /// Argument 1, for reading and writing.
    #[inline]
    fn mutable(vm: &Vm, args: Args<'s>) -> Result<Self> {
        Self::new(vm, args, 1, &[Event::Index, Event::NewIndex, Event::Length])
    }

    #[inline(always)]
    fn value(self, vm: &Vm) -> Value<'_> {
        self.args.get(vm, self.index)
    }

    /// The table, if it has no metatable.
    #[inline]
    fn plain(self, vm: &Vm) -> Option<TableRef<'_>> {
        if let Value::Table(table) = self.value(vm) {
            table.metatable().is_none().then_some(table)
        } else {
            None
        }
    }

    #[inline]
    fn length(self, vm: &mut Vm) -> Result<i64> {
        match self.value(vm) {
            Value::Table(table) if table.lacks_metamethod(flag::MAY_LEN) => {
                return Ok(table.border());
            }
            other => vm.transfer_one(other),
        }
        meta::length(vm)?;
        to_integer(vm.transfer_get(0)).ok_or_else(|| failure("object length is not an integer"))
    }

    /// Leaves the item first in the transfer buffer.
    #[inline]
    fn fetch(self, vm: &mut Vm, key: i64) -> Outcome {
        if let Value::Table(table) = self.value(vm)
            && let item = table.get_integer(key)
            && !item.is_nil()
        {
            vm.transfer_one(item);
            return Ok(());
        }
        vm.transfer_two(self.value(vm), Value::Integer(key));
        coroutine::unwinding(vm, meta::index)
    }

    /// Stores the value that is first in the transfer buffer.
    #[inline]
    fn store(self, vm: &mut Vm, key: i64) -> Outcome {
        if let Value::Table(table) = self.value(vm)
            && table.lacks_metamethod(flag::MAY_NEWINDEX)
        {
            table.set_integer(vm, key, vm.transfer_get(0));
            return Ok(());
        }
        vm.transfer_three(self.value(vm), Value::Integer(key), vm.transfer_get(0));
        meta::set_index(vm, false)
    }

    /// Copies `count` items from the key `from` on to `target`, last first if `backward`. No key overflows.
    fn copy(
        self,
        vm: &mut Vm,
        from: i64,
        count: i64,
        target: Self,
        to: i64,
        backward: bool,
    ) -> Outcome {
        if let (Some(source), Some(target)) = (self.plain(vm), target.plain(vm))
            && copy_within_arrays(vm, source, from, count, target, to).is_some()
        {
            return Ok(());
        }
        for step in 0..count {
            let offset = if backward { count - 1 - step } else { step };
            self.fetch(vm, from + offset)?;
            target.store(vm, to + offset)?;
        }
        Ok(())
    }
}

/// Copies in bulk, if both ranges lie in arrays of one kind.
fn copy_within_arrays<'m>(
    vm: &'m Vm,
    source: TableRef<'m>,
    from: i64,
    count: i64,
    target: TableRef<'m>,
    to: i64,
) -> Option<()> {
    fn part<T>(items: Option<&[T]>, key: i64, count: i64) -> Option<&[T]> {
        items?.get((key as usize).checked_sub(1)?..)?.get(..count as usize)
    }
    fn copy<T: Copy>(source: &[std::cell::Cell<T>], target: &[std::cell::Cell<T>]) {
        let pairs = source.iter().zip(target);
        if target.as_ptr() > source.as_ptr() {
            pairs.rev().for_each(|(from, to)| to.set(from.get()));
        } else {
            pairs.for_each(|(from, to)| to.set(from.get()));
        }
    }
    if let Some(items) = part(source.boxed_items(), from, count) {
        Field::copy(vm.heap(), part(target.boxed_items(), to, count)?, items);
    } else if let Some(items) = part(source.integer_items(), from, count) {
        copy(items, part(target.integer_items(), to, count)?);
    } else {
        copy(part(source.float_items(), from, count)?, part(target.float_items(), to, count)?);
    }
    Some(())
}

fn insert(vm: &mut Vm, args: Args) -> Result {
    let list = Sequence::mutable(vm, args)?;
    let end = list.length(vm)?.wrapping_add(1);
    let key = match args.count {
        2 => end,
        3 => args.integer(vm, 2)?,
        _ => return Err(failure("wrong number of arguments to 'insert'")),
    };
    require(
        args.count == 2 || (key as u64).wrapping_sub(1) < end as u64,
        2,
        "position out of bounds",
    )?;
    if key < end {
        // The last item goes first and alone, which makes the array long enough for the others to go in bulk.
        list.fetch(vm, end.wrapping_sub(1))?;
        list.store(vm, end)?;
        list.copy(vm, key, (end - 1).saturating_sub(key), list, key + 1, true)?;
    }
    vm.transfer_one(args.get(vm, args.count));
    list.store(vm, key)?;
    give_all(vm, [])
}

fn remove(vm: &mut Vm, args: Args) -> Result {
    let list = Sequence::mutable(vm, args)?;
    let length = list.length(vm)?;
    let key = args.integer_or(vm, 2, length)?;
    require(
        key == length || (key as u64).wrapping_sub(1) <= length as u64,
        2,
        "position out of bounds",
    )?;
    list.fetch(vm, key)?;
    let removed = args.scope.push(vm, vm.transfer_get(0));
    if key < length {
        list.copy(vm, key + 1, length.saturating_sub(key), list, key, false)?;
    }
    vm.transfer_one(Value::Nil);
    list.store(vm, key.max(length))?;
    give(vm, args.scope.get(vm, removed))
}

fn move_range(vm: &mut Vm, args: Args) -> Result {
    let (first, last, to) = (args.integer(vm, 2)?, args.integer(vm, 3)?, args.integer(vm, 4)?);
    let source = Sequence::new(vm, args, 1, &[Event::Index])?;
    let target =
        Sequence::new(vm, args, if args.get(vm, 5).is_nil() { 1 } else { 5 }, &[Event::NewIndex])?;
    if first <= last {
        require(last.abs_diff(first) < i64::MAX as u64, 3, "too many elements to move")?;
        require(to.checked_add(last - first).is_some(), 4, "destination wrap around")?;
        vm.transfer_two(source.value(vm), target.value(vm));
        let overlaps = first < to && to <= last && meta::equal(vm)?;
        source.copy(vm, first, last - first + 1, target, to, overlaps)?;
    }
    give(vm, target.value(vm))
}

fn concat(vm: &mut Vm, args: Args) -> Result {
    let list = Sequence::new(vm, args, 1, &[Event::Index, Event::Length])?;
    let length = list.length(vm)?;
    args.optional_bytes(vm, 2)?;
    let (mut first, last) = (args.integer_or(vm, 3, 1)?, args.integer_or(vm, 4, length)?);
    let mut out = Buffer::new(vm);
    // The leading strings of an array need no lookups.
    if let (Some(items), 1) = (list.plain(vm).and_then(|table| table.boxed_items()), first) {
        let separator = args.optional_bytes(vm, 2)?.unwrap_or_default();
        for item in items.iter().take(last.saturating_sub(1).max(0) as usize) {
            let Value::String(string) = item.get() else { break };
            out.append(string.items())?;
            match *separator {
                [] => {}
                [byte] => out.push(byte),
                _ => out.append(separator)?,
            }
            first += 1;
        }
    }
    for key in first..=last {
        list.fetch(vm, key)?;
        if !out.append_value(vm.transfer_get(0))? {
            let found = vm.transfer_get(0).type_of().name();
            return Err(failure(format!(
                "invalid value ({found}) at index {key} in table for 'concat'"
            )));
        }
        if key < last {
            out.append_value(args.get(vm, 2))?;
        }
    }
    give(vm, out.finish(vm)?)
}

fn pack(vm: &Vm, args: Args) -> Result {
    let table = Table::with_fields(vm, 1);
    if args.count > 0 {
        table.reserve_items(vm, args.count, crate::table::kind::VALUES);
    }
    args.from(vm, 1).zip(1..).for_each(|(value, key)| table.set_integer(vm, key, value));
    set_field(vm, table, "n", Value::Integer(args.count as i64));
    give(vm, Value::Table(table))
}

fn unpack(vm: &mut Vm, args: Args) -> Result {
    let (list, first) = (Sequence { args, index: 1 }, args.integer_or(vm, 2, 1)?);
    let last = if args.get(vm, 3).is_nil() { list.length(vm)? } else { args.integer(vm, 3)? };
    if first <= last && last.abs_diff(first) >= MAXIMUM_TRANSFER as u64 - 1 {
        return Err(failure("too many results to unpack"));
    }
    if let Some(table) = list.plain(vm) {
        return give_all(vm, (first..=last).map(|key| table.get_integer(key)));
    }
    let items = args.scope.push(vm, Value::Table(Table::create(vm)));
    let collected = Sequence { args: Args::new(args.scope), index: items };
    let count = if first <= last { last - first + 1 } else { 0 };
    list.copy(vm, first, count, collected, 1, false)?;
    let table = collected.args.table(vm, items)?;
    give_all(vm, (1..=count).map(|key| table.get_integer(key)))
}
