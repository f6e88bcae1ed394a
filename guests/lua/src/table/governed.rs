//! The watched tables that have both cells and a metatable.
//!
//! A cell holds its value strongly, so such a table must give up its cells if its metatable makes it weak later on.
//! A metatable does not know its tables, hence this list, which holds them weakly.

use std::cell::Cell;

use gradal_framework::{Array, Cache, Field, Gc, Layout, Overhead};

use super::{Table, TableRef, flag};
use crate::value::List;
use crate::{Value, Vm};

#[derive(Default, Layout)]
pub struct Governed<'m> {
    first: Field<Option<Gc<'m, Link<'m>>>>,
    /// How many more may be added before the dead are dropped.
    patience: Cell<usize>,
}

#[derive(Layout)]
struct Link<'m> {
    /// A table can move, so this names a list that cannot, which holds the table and which only the table holds.
    anchor: Cache<Array<Field<Value<'static>>>>,
    next: Field<Option<Gc<'m, Link<'m>>>>,
    _overhead: Overhead,
}

impl<'m> Governed<'m> {
    /// A watched table has no overflow list, so its anchor goes there.
    pub fn add(&self, vm: &'m Vm, table: TableRef<'m>) {
        if table.overflow.get().is_some() {
            return;
        }
        let heap = vm.heap();
        let anchor: List<'m> =
            heap.allocate_fixed_tail_with((), 1, |_| Field::new(Value::Table(table)));
        table.overflow.set(heap, Some(anchor));
        let _overhead = Overhead::new(heap, size_of::<Link>() + Array::<Value>::size_for(1));
        let link = heap.allocate_fixed(Link {
            anchor: Cache::new(),
            next: Field::new(self.first.get()),
            _overhead,
        });
        link.anchor.set(heap, anchor);
        self.first.set(heap, Some(link));
        match self.patience.get().checked_sub(1) {
            Some(patience) => self.patience.set(patience),
            None => self.patience.set(self.visit(vm, |_| {})),
        }
    }

    /// Call it when `metatable` has become one for weak tables.
    pub fn release_cells_under(&self, vm: &'m Vm, metatable: &Table<'m>) {
        if metatable.has_flag(flag::GOVERNS_CELLS) {
            self.visit(vm, |table| {
                if table.has_flag(flag::HAS_CELLS) && !table.lacks_metamethod(flag::MAY_MODE) {
                    table.retire_properties(vm);
                }
            });
        }
    }

    /// Visits and counts the living, and drops the dead.
    fn visit(&self, vm: &'m Vm, mut visit: impl FnMut(TableRef<'m>)) -> usize {
        let (mut place, mut count) = (&self.first, 0);
        while let Some(link) = place.get() {
            if let Some(Value::Table(table)) =
                link.anchor.get(vm.heap()).map(|anchor| anchor.items()[0].get())
            {
                visit(table);
                (place, count) = (&link.contents().next, count + 1);
            } else {
                place.set(vm.heap(), link.next.get());
            }
        }
        count
    }
}
