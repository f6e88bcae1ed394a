//! How the collector sees tables: weak ones, and the keys of cleared entries, which must keep nothing alive.

use gradal_framework::{
    Clearing, CollectionKind, Field, Liveness, Rebind, Trace, Tracer, WeakHolder, Zeroable,
};

use super::hash::{Entry, Hash};
use super::{Table, flag};
use crate::Value;

/// A program can make an equal string and go on traversing from it, so cleared entries keep the keys that are this
/// short. Longer ones may differ in the reference too.
const SHORT_STRING: usize = 40;

/// An inline item that the head of its object traces, since only that knows how.
#[repr(transparent)]
pub struct Untraced<T>(T);

// SAFETY: the two heads that have such items trace them.
unsafe impl<T> Trace for Untraced<T> {
    const TRACED: bool = false;

    fn trace(&self, _: &mut Tracer) {}
}

// SAFETY: each of these changes only the lifetime.
unsafe impl<T: Rebind> Rebind for Untraced<T> {
    type Of<'m> = Untraced<T::Of<'m>>;
}

// SAFETY: as above.
unsafe impl Rebind for Table<'_> {
    type Of<'m> = Table<'m>;
}

// SAFETY: as above.
unsafe impl Rebind for Hash<'_> {
    type Of<'m> = Hash<'m>;
}

// SAFETY: it is transparent.
unsafe impl<T: Zeroable> Zeroable for Untraced<T> {}

impl<'m> Table<'m> {
    fn inline_fields(&self) -> &[Field<Value<'m>>] {
        let head = std::ptr::from_ref(self).expose_provenance();
        // SAFETY: a table is the head of a tail, whose length precedes it and whose items follow it.
        unsafe {
            std::slice::from_raw_parts(
                (head + size_of::<Self>()) as *const _,
                *(head as *const usize).sub(1),
            )
        }
    }

    /// The places that have no key of their own.
    fn plain_places(&self) -> impl Iterator<Item = &Field<Value<'m>>> {
        let overflow = self.overflow.get().map(|list| list.items());
        self.inline_fields().iter().chain(overflow.into_iter().chain(self.boxed_items()).flatten())
    }

    fn entries(&self) -> &'m [Entry<'m>] {
        self.hash.get().map_or(&[], |hash| hash.as_entries())
    }

    fn is_weak(&self, flags: u16) -> bool {
        !self.lacks_metamethod(flags)
    }

    #[cold]
    fn trace_weakly(&self, tracer: &mut Tracer) {
        let storage = [
            self.overflow.get().map(|list| list.erase()),
            self.array.get(),
            self.hash.get().map(|hash| hash.erase()),
        ];
        storage.into_iter().flatten().for_each(|object| tracer.keep_untraced(object));
        let (weak_keys, weak_values) =
            (self.is_weak(flag::WEAK_KEYS), self.is_weak(flag::WEAK_VALUES));
        let is_strong =
            |place: &Field<Value<'m>>, is_weak: bool| !is_weak || place.get().object().is_none();
        self.plain_places()
            .filter(|place| is_strong(place, weak_values))
            .for_each(|place| place.trace(tracer));
        for entry in self.entries().iter().filter(|entry| !is_abandoned(entry)) {
            if !is_strong(&entry.value, weak_values) && is_long_string(entry.key.get()) {
                // The key goes in the same collection as its value.
                tracer.visit_ephemeron(entry.value.get(), entry.key.get());
                continue;
            }
            let has_strong_key = is_strong(&entry.key, weak_keys);
            if has_strong_key {
                entry.key.trace(tracer);
            }
            if has_strong_key && is_strong(&entry.value, weak_values) {
                entry.value.trace(tracer);
            } else if is_strong(&entry.value, weak_values) {
                tracer.visit_ephemeron(entry.key.get(), entry.value.get());
            }
        }
    }
}

/// Whether the entry has no value, and a key that must not be kept alive for its sake.
fn is_abandoned(entry: &Entry<'_>) -> bool {
    let key = entry.key.get();
    entry.value.get().is_nil() && (is_long_string(key) || key.object().is_some())
}

fn is_long_string(value: Value<'_>) -> bool {
    matches!(value, Value::String(string) if string.len() > SHORT_STRING)
}

// SAFETY: visits everything in place, or defers and then clears what has died.
unsafe impl Trace for Table<'_> {
    const TRACED: bool = true;

    #[inline]
    fn trace(&self, tracer: &mut Tracer) {
        self.metatable.trace(tracer);
        if tracer.kind() == CollectionKind::Major {
            self.shape.trace(tracer);
            if self.is_weak(flag::WEAK_KEYS | flag::WEAK_VALUES) && tracer.defer(self) {
                return self.trace_weakly(tracer);
            }
        }
        self.overflow.trace(tracer);
        self.array.trace(tracer);
        self.hash.trace(tracer);
        self.inline_fields().iter().for_each(|field| field.trace(tracer));
    }
}

impl WeakHolder for Table<'_> {
    fn clear_dead(&self, phase: Clearing, liveness: &Liveness) -> bool {
        let mut has_cleared = false;
        // Before resurrection a value that is an ephemeron's may yet come back with its key.
        if self.is_weak(flag::WEAK_VALUES) {
            let values = self.plain_places().chain(self.entries().iter().map(|entry| &entry.value));
            for place in values
                .filter(|place| place.get().object().is_some() && !liveness.is_live(place.get()))
            {
                // SAFETY: nil refers to nothing.
                unsafe { place.set_unchecked(Value::Nil) };
                has_cleared = true;
            }
        }
        if phase == Clearing::AfterResurrection {
            for entry in self.entries().iter().filter(|entry| !liveness.is_live(entry.key.get())) {
                has_cleared |= !entry.value.get().is_nil();
                entry.forget();
            }
        }
        has_cleared
    }
}

// SAFETY: visits every entry in use, or defers and then forgets the keys that have died.
unsafe impl Trace for Hash<'_> {
    const TRACED: bool = true;

    fn trace(&self, tracer: &mut Tracer) {
        let (is_major, mut is_deferred) = (tracer.kind() == CollectionKind::Major, false);
        for entry in self.as_entries() {
            if is_major && is_abandoned(entry) {
                is_deferred = is_deferred || tracer.defer(self);
            } else {
                entry.trace(tracer);
            }
        }
    }
}

impl WeakHolder for Hash<'_> {
    fn clear_dead(&self, phase: Clearing, liveness: &Liveness) -> bool {
        if phase == Clearing::AfterResurrection {
            self.as_entries()
                .iter()
                .filter(|entry| !liveness.is_live(entry.key.get()))
                .for_each(Entry::forget);
        }
        false
    }
}
