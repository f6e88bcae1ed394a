//! The heap's types in captured code, and the tracing that the derives generate.
#![forbid(unsafe_code)]

use std::cell::Cell;

use gradal_capture::generic::Operation;
use gradal_capture::{Data, Kind, Layout, capture, tagged, twin};
use gradal_heap::{Allocator, Array, Cache, CollectionKind, Field, Gc, Root, Tail};

use crate::{allocator, same, words};

#[tagged]
#[derive(Clone, Copy)]
enum Value<'m> {
    Nil,
    Pair(Gc<'m, Pair<'m>>),
    Integer(i64),
    Vector(Gc<'m, Array<Field<Value<'m>>>>),
    Flag(bool),
}

#[derive(Data, Layout)]
struct Pair<'m> {
    first: Value<'m>,
    rest: Field<Option<Gc<'m, Pair<'m>>>>,
    visits: Cell<u32>,
}

#[derive(Layout)]
enum Tree<'m, T> {
    Leaf(T, Value<'m>),
    Branch(Vec<Tree<'m, T>>),
}

#[derive(Layout)]
struct Site {
    cache: Cache<Site>,
}

#[capture]
fn build(allocator: &Allocator, length: usize) -> Gc<'_, Pair<'_>> {
    let vector = allocator.allocate_array::<Field<Value<'_>>>(length);
    let mut list = allocator.allocate(Pair {
        first: Value::Vector(vector),
        rest: Field::new(None),
        visits: Cell::new(0),
    });
    for (index, item) in vector.items().iter().enumerate() {
        item.set(allocator, Value::Integer(index as i64));
        let next = allocator.allocate(Pair {
            first: item.get(),
            rest: Field::new(None),
            visits: Cell::new(1),
        });
        next.rest.set(allocator, Some(list));
        list = next;
    }
    list
}

#[capture]
fn sum(value: Value<'_>) -> i64 {
    match value {
        Value::Pair(mut pair) => {
            let mut total = 0;
            loop {
                total += sum(pair.first) + i64::from(pair.visits.get());
                let Some(rest) = pair.rest.get() else { return total };
                assert!(rest != pair);
                pair = rest;
            }
        }
        Value::Vector(vector) if !vector.is_empty() => {
            sum(vector.items()[vector.len() - 1].get_constant())
        }
        Value::Integer(number) => number,
        _ => -1,
    }
}

#[capture]
fn round_trip(allocator: &Allocator, length: usize) -> (i64, u8, bool) {
    let list = build(allocator, length);
    let text: Gc<'_, Tail<(u8, u8), u8>> = allocator.allocate_tail((1, 2), length);
    (
        sum(Value::Pair(list)),
        text.1 + text.head().0 + text.words().len() as u8,
        list.erase().downcast() == Some(list),
    )
}

#[capture]
fn probe<'m>(allocator: &'m Allocator, site: Gc<'m, Site>) -> (bool, bool, bool) {
    (site.cache.is_empty(), site.cache.holds(site), site.cache.get(allocator).is_some())
}

#[test]
fn objects_are_allocated_read_and_written() {
    let allocator = allocator();
    for length in [0, 1, 9usize] {
        same!(round_trip, &*allocator, length);
    }
    let site = allocator.allocate_fixed(Site { cache: Cache::new() });
    same!(probe, &*allocator, site);
    assert!(site.cache.set(&allocator, site));
    same!(probe, &*allocator, site);
}

#[test]
fn an_allocation_carries_its_size() {
    let instructions =
        twin!(build).function().unwrap().blocks.iter().flat_map(|block| &block.instructions);
    let mut callees = instructions.filter_map(|next| match next.operation {
        Operation::Call { callee, .. } => Some(&callee.kind),
        _ => None,
    });
    let size = callees.find_map(|kind| match kind {
        Kind::Intrinsic { name: "allocate", constants } => Some(constants[1]),
        _ => None,
    });
    assert_eq!(size, Some(40));
}

#[test]
fn tags_are_odd_exactly_for_references() {
    let allocator = allocator();
    let values = [
        Value::Nil,
        Value::Pair(build(&allocator, 0)),
        Value::Integer(1),
        Value::Vector(allocator.allocate_array(0)),
        Value::Flag(true),
    ];
    assert_eq!(values.map(|value| words((value, ()))[0]), [0, 1, 2, 3, 4]);
}

#[test]
fn derived_tracing_keeps_objects_alive() {
    let mut allocator = allocator();
    let tree = Tree::Branch(vec![Tree::Leaf(0u8, Value::Pair(build(&allocator, 5)))]);
    let root = Root::new(&allocator, allocator.allocate(tree));
    for kind in [CollectionKind::Minor, CollectionKind::Major] {
        allocator.collect(kind, &mut ());
        build(&allocator, 50);
    }
    let Tree::Branch(children) = root.get(&allocator).contents() else { panic!("a branch") };
    assert!(matches!(children[0], Tree::Leaf(_, value) if sum(value) == 19));
}
