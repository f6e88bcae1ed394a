//! Global functions. Compiled code takes each for a constant, until any thread redefines it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use gradal_framework::{
    Allocator, Assumption, Gc, Layout, Mutator, Outcome, Root, SharedField, Thrown, capture,
};

use crate::Tiny;
use crate::error::throw;
use crate::tree::Function;

/// A function that has been defined this often is likely to change again, so compiled code looks it up.
const STABLE_DEFINITIONS: u32 = 4;

#[derive(Default, Layout)]
pub struct Globals {
    by_name: Mutex<HashMap<String, Root<Global<'static>>>>,
}

#[derive(Layout)]
pub struct Global<'m> {
    name: String,
    definition: SharedField<Option<Gc<'m, Definition<'m>>>>,
}

/// Immutable, so that the compiler sees a function and its assumption together.
#[derive(Layout)]
struct Definition<'m> {
    function: Function<'m>,
    is_current: Assumption,
    earlier: u32,
}

impl Globals {
    pub fn find<'m>(&self, heap: &'m Allocator, name: &str) -> Gc<'m, Global<'m>> {
        // Only an object that never moves can be a constant.
        let new = || {
            heap.allocate_fixed(Global { name: name.into(), definition: SharedField::default() })
        };
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        by_name.entry(name.into()).or_insert_with(|| Root::new(heap, new())).get(heap)
    }
}

#[capture]
impl<'m> Global<'m> {
    pub fn function(&self, line: u32) -> Outcome<Function<'m>> {
        if let Some(definition) = self.definition.get_constant()
            && definition.is_current.holds()
        {
            return Ok(definition.function);
        }
        match self.definition.get() {
            Some(definition) => Ok(definition.function),
            None => Err(self.throw_undefined(line)),
        }
    }

    #[boundary]
    #[cold]
    fn throw_undefined(&self, line: u32) -> Thrown {
        throw(line, &format!("`{}` is not defined", self.name))
    }

    #[boundary]
    pub fn define(&self, mutator: &'m Mutator<Tiny>, function: Function<'m>) {
        let heap = mutator.heap();
        loop {
            let old = self.definition.get();
            let earlier = old.map_or(0, |old| {
                old.is_current.invalidate(mutator);
                old.earlier.saturating_add(1)
            });
            let is_current = Assumption::new(earlier < STABLE_DEFINITIONS);
            let new = heap.allocate_fixed(Definition { function, is_current, earlier });
            // If another thread came first, its definition must be invalidated in turn.
            if self.definition.compare_and_set(heap, old, Some(new)) {
                return;
            }
        }
    }
}
