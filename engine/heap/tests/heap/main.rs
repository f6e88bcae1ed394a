//! The heap, through its public interface.

mod graphs;
mod objects;
mod threads;
mod weak;

use std::sync::atomic::Ordering::SeqCst;

use gradal_heap::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
enum Value<'m> {
    Nil = 0,
    Integer(i64) = 2,
    Node(Gc<'m, Node<'m>>) = 1,
}

// SAFETY: a `repr(u64)` enum whose only odd variant holds a reference, and whose zero variant holds nothing.
unsafe impl Tagged for Value<'_> {}

struct Node<'m> {
    number: i64,
    first: Option<Gc<'m, Node<'m>>>,
    next: Field<Option<Gc<'m, Node<'m>>>>,
    value: Field<Value<'m>>,
}

/// Implements the heap's traits for a struct with one lifetime, given its fields that hold references.
macro_rules! traced {
    ($name:ident: $($field:ident),*) => {
        // SAFETY: visits every field that holds references.
        unsafe impl Trace for $name<'_> {
            const TRACED: bool = true;

            fn trace(&self, tracer: &mut Tracer) {
                $(self.$field.trace(tracer);)*
            }
        }

        // SAFETY: changes only the lifetime.
        unsafe impl Rebind for $name<'_> {
            type Of<'m> = $name<'m>;
        }
    };
}
use traced;

traced!(Node: first, next, value);

// SAFETY: changes only the lifetime.
unsafe impl Rebind for Value<'_> {
    type Of<'m> = Value<'m>;
}

fn node<'m>(
    allocator: &'m Allocator,
    number: i64,
    first: Option<Gc<'m, Node<'m>>>,
) -> Gc<'m, Node<'m>> {
    allocator.allocate(Node {
        number,
        first,
        next: Field::new(None),
        value: Field::new(Value::Nil),
    })
}

fn number_of(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Nil => None,
        Value::Integer(number) => Some(number),
        Value::Node(node) => Some(node.number),
    }
}

fn allocator_with(config: Config) -> Box<Allocator> {
    // SAFETY: no test moves an allocator out of its box or mixes heaps.
    unsafe { Allocator::attached(Heap::new(config)) }
}

/// An allocator that poisons dead memory, so that a missed reference shows.
fn strict_allocator() -> Box<Allocator> {
    allocator_with(Config { collect_constantly: true, ..Config::default() })
}

fn poll(allocator: &mut Allocator) -> Option<Collection> {
    let requested = allocator.stack_limit.swap(0, SeqCst) == usize::MAX;
    requested.then(|| allocator.safepoint(&mut ())).flatten()
}

fn minor(allocator: &mut Allocator) -> Collection {
    allocator.collect(CollectionKind::Minor, &mut ())
}

fn major(allocator: &mut Allocator) -> Collection {
    allocator.collect(CollectionKind::Major, &mut ())
}
