//! `table.sort`.
//!
//! Arrays of numbers or strings in their natural order go to the standard library's sort. The rest are sorted in place
//! by quicksort with a median of three, which leaves ties in the same order as the reference does.

use std::cell::Cell;

use super::Sequence;
use crate::library::arguments::{Args, Result, failure, require};
use crate::library::math::entropy;
use crate::library::values::give_all;
use crate::table::TableRef;
use crate::{Value, Vm, meta, number};

/// A partition is lopsided if one side is this many times the other. Pivots are then chosen at random.
const LOPSIDED: i64 = 128;

pub fn sort(vm: &mut Vm, args: Args) -> Result {
    let list = Sequence::mutable(vm, args)?;
    let length = list.length(vm)?;
    if length > 1 {
        require(length < i32::MAX.into(), 1, "array too big")?;
        if !args.get(vm, 2).is_nil() {
            args.function(vm, 2)?;
        } else if list
            .plain(vm)
            .and_then(|table| sort_primitives(vm, table, length as usize))
            .is_some()
        {
            return give_all(vm, []);
        }
        let [pivot, left, right] = [(); 3].map(|()| args.scope.push(vm, Value::Nil));
        Sorter { list, pivot, left, right, is_random: false }.sort(vm, 1, length)?;
    }
    give_all(vm, [])
}

/// Sorts an array whose order needs no metamethod and whose ties cannot be told apart.
fn sort_primitives<'m>(vm: &'m Vm, table: TableRef<'m>, length: usize) -> Option<()> {
    fn sort_cells<T: Copy>(cells: &[Cell<T>], compare: impl Fn(&T, &T) -> std::cmp::Ordering) {
        let mut items: Vec<T> = cells.iter().map(Cell::get).collect();
        items.sort_unstable_by(compare);
        cells.iter().zip(items).for_each(|(cell, item)| cell.set(item));
    }
    if let Some(integers) = table.integer_items() {
        sort_cells(integers.get(..length)?, i64::cmp);
    } else if let Some(floats) = table.float_items() {
        sort_cells(
            floats
                .get(..length)
                .filter(|floats| floats.iter().all(|float| !float.get().is_nan()))?,
            f64::total_cmp,
        );
    } else {
        let fields = table.boxed_items()?.get(..length)?;
        let strings = fields
            .iter()
            .map(|field| if let Value::String(string) = field.get() { Some(string) } else { None });
        let mut strings: Vec<_> = strings.collect::<Option<_>>()?;
        strings.sort_unstable_by_key(|string| string.items());
        fields
            .iter()
            .zip(strings)
            .for_each(|(field, string)| field.set(vm.heap(), Value::String(string)));
    }
    Some(())
}

/// `pivot`, `left` and `right` are places in the scope, where items wait while the order function runs.
struct Sorter<'s> {
    list: Sequence<'s>,
    pivot: usize,
    left: usize,
    right: usize,
    is_random: bool,
}

impl Sorter<'_> {
    #[inline]
    fn load(&self, vm: &mut Vm, place: usize, key: i64) -> Result {
        self.list.fetch(vm, key)?;
        self.list.args.scope.set(place, vm.transfer_get(0));
        Ok(())
    }

    #[inline]
    fn store(&self, vm: &mut Vm, key: i64, place: usize) -> Result {
        vm.transfer_one(self.list.args.scope.get(vm, place));
        Ok(self.list.store(vm, key)?)
    }

    /// Whether the item in one place must come before that in the other.
    #[inline]
    fn precedes(&self, vm: &mut Vm, first: usize, second: usize) -> Result<bool> {
        let args = self.list.args;
        let (first, second) = (args.scope.get(vm, first), args.scope.get(vm, second));
        if let order @ Value::Function(_) = args.get(vm, 2) {
            vm.transfer_three(order, first, second);
            meta::call(vm)?;
            return Ok(vm.transfer_get(0).is_true());
        }
        if let Some(is_less) = number::primitive_less(first, second, false) {
            return Ok(is_less);
        }
        vm.transfer_two(first, second);
        Ok(meta::less(vm, false)?)
    }

    /// Exchanges the items at two keys if they are out of order, and says whether they were.
    fn order(&self, vm: &mut Vm, low: i64, high: i64) -> Result<bool> {
        self.load(vm, self.left, low)?;
        self.load(vm, self.right, high)?;
        let is_reversed = self.precedes(vm, self.right, self.left)?;
        if is_reversed {
            self.store(vm, low, self.right)?;
            self.store(vm, high, self.left)?;
        }
        Ok(is_reversed)
    }

    /// Recurses only into the smaller side.
    fn sort(&mut self, vm: &mut Vm, mut low: i64, mut high: i64) -> Result {
        while low < high {
            self.order(vm, low, high)?;
            let span = high - low;
            if span == 1 {
                break;
            }
            let middle = low
                + if self.is_random && span > LOPSIDED {
                    1 + (entropy() % (span as u64 - 1)) as i64
                } else {
                    span / 2
                };
            if !self.order(vm, low, middle)? {
                self.order(vm, middle, high)?;
            }
            if span == 2 {
                break;
            }
            let split = self.partition(vm, low, middle, high)?;
            let (below, above) = (split - low, high - split);
            self.is_random |= below.max(above) / LOPSIDED > below.min(above);
            if below < above {
                self.sort(vm, low, split - 1)?;
                low = split + 1;
            } else {
                self.sort(vm, split + 1, high)?;
                high = split - 1;
            }
        }
        Ok(())
    }

    /// Partitions around the item at `middle`, and returns where that ends up. The items at `low` and `high` are on
    /// their sides already, and stop the scans unless the order is inconsistent.
    fn partition(&self, vm: &mut Vm, low: i64, middle: i64, high: i64) -> Result<i64> {
        let parked = high - 1;
        self.load(vm, self.pivot, middle)?;
        self.load(vm, self.right, parked)?;
        self.store(vm, middle, self.right)?;
        self.store(vm, parked, self.pivot)?;
        let (mut up, mut down) = (low, parked);
        let inconsistent = || Err(failure("invalid order function for sorting"));
        loop {
            loop {
                up += 1;
                self.load(vm, self.left, up)?;
                match self.precedes(vm, self.left, self.pivot)? {
                    true if up >= parked => return inconsistent(),
                    true => {}
                    false => break,
                }
            }
            loop {
                down -= 1;
                self.load(vm, self.right, down)?;
                match self.precedes(vm, self.pivot, self.right)? {
                    true if down < up => return inconsistent(),
                    true => {}
                    false => break,
                }
            }
            if down < up {
                self.store(vm, parked, self.left)?;
                self.store(vm, up, self.pivot)?;
                return Ok(up);
            }
            self.store(vm, up, self.right)?;
            self.store(vm, down, self.left)?;
        }
    }
}
