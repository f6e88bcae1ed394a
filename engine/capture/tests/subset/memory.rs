//! Fields, elements and cells in memory.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use gradal_capture::generic::Operation;
use gradal_capture::{Data, Kind, Layout, alias_class, capture, description_of, twin};

use crate::control::mix;
use crate::same;
use crate::values::Value;

#[derive(Layout)]
enum Tree {
    Leaf,
    Number(i64),
    Sum(Box<Tree>, Box<Tree>),
    List { items: Vec<Tree>, last: Option<Box<Tree>> },
    Counted(Counter),
}

#[derive(Layout)]
struct Counter {
    step: u8,
    count: Cell<i64>,
    seen: AtomicU32,
}

#[capture]
impl Counter {
    fn next(&self) -> i64 {
        self.seen.store(self.seen.load(Ordering::Relaxed) | 1, Ordering::Release);
        self.count.set(i64::from(self.step));
        self.count.replace(self.count.get() + 1) + self.count.get()
    }
}

#[capture]
fn evaluate(tree: &Tree) -> i64 {
    match tree {
        Tree::Leaf => 0,
        Tree::Number(0..10) => 1,
        Tree::Number(number) => *number,
        Tree::Sum(left, right) => evaluate(left) + right.doubled(),
        Tree::List { items, last: None } if items.is_empty() => -1,
        Tree::List { items, last } => {
            let mut total = items.len() as i64;
            for item in items {
                total += evaluate(item);
            }
            if last.is_some() { total + last.as_deref().unwrap().doubled() } else { total }
        }
        Tree::Counted(counter) => counter.next(),
    }
}

#[capture]
impl Tree {
    fn doubled(&self) -> i64 {
        if let Self::Number(number) = *self { number * 2 } else { evaluate(self) * 2 }
    }
}

#[test]
fn a_tree_is_walked_through_boxes_and_vectors() {
    let counter = Tree::Counted(Counter { step: 3, count: Cell::new(0), seen: AtomicU32::new(0) });
    let sum = Tree::Sum(Box::new(Tree::Number(40)), Box::new(counter));
    let empty = Tree::List { items: Vec::new(), last: None };
    let tree = Tree::List {
        items: vec![Tree::Leaf, Tree::Number(5), sum, empty],
        last: Some(Box::new(Tree::Number(7))),
    };
    same!(evaluate, &tree);
}

#[derive(Clone, Copy, Debug, Data, Layout)]
struct Span {
    start: u8,
    length: Option<u32>,
}

#[derive(Layout)]
struct Table<'m> {
    values: Box<[Value<'m>]>,
    spans: [Span; 2],
    shared: Rc<(u8, Counter)>,
    name: String,
    #[untraced]
    _opaque: std::time::Duration,
}

static SQUARES: [u32; 4] = [0, 1, 4, 9];
const PRIMES: [u8; 3] = [2, 3, 5];

#[capture]
fn look_up<'m>(table: &Table<'m>, index: usize) -> (Value<'m>, Span, u64, Option<u8>) {
    let span = &table.spans[index % 2];
    let hash = mix(
        SQUARES[index].into(),
        span.start as usize + table.name.len() + table.shared.1.step as usize,
    );
    (table.values[index], *span, hash, PRIMES.get(index + "a".len()).copied())
}

#[capture]
unsafe fn walk(start: *const Span, count: usize) -> (u32, isize, bool) {
    // SAFETY: the caller passes `count` spans.
    unsafe {
        let last = (start.add(count) as usize as *const Span).offset(-1);
        let all = std::slice::from_raw_parts(start, count);
        let length = (*last).length.unwrap_or(all[0].start.into());
        (length, last.offset_from(start), std::ptr::eq(&*last, all.last().unwrap()))
    }
}

#[test]
fn places_are_read_with_bounds_checks() {
    let table = Table {
        values: Box::new([Value::Nil, Value::Boolean(true), Value::Float(1.5)]),
        spans: [Span { start: 1, length: None }, Span { start: 2, length: Some(9) }],
        shared: Rc::new((0, Counter { step: 5, count: Cell::new(0), seen: AtomicU32::new(0) })),
        name: "table".into(),
        _opaque: std::time::Duration::ZERO,
    };
    for index in 0..5usize {
        same!(look_up, &table, index);
    }
    for count in 1..3usize {
        // SAFETY: there are two spans.
        unsafe { same!(walk, table.spans.as_ptr(), count) };
    }
}

#[test]
fn a_cell_is_loaded_through_its_fields_class() {
    let function = twin!(Counter::next).function().unwrap();
    let operations =
        || function.blocks.iter().flat_map(|block| &block.instructions).map(|next| &next.operation);
    let count = (std::mem::offset_of!(Counter, count) as u32, alias_class::<Counter>(1));
    assert!(operations().any(
        |next| matches!(*next, Operation::Project { offset, alias, .. } if (offset, alias) == count)
    ));
    let is_load = |next: &&Operation| match next {
        Operation::Call { callee, .. } => {
            matches!(callee.kind, Kind::Intrinsic { name: "load", .. })
        }
        _ => false,
    };
    assert_eq!(operations().filter(is_load).count(), 4);
}

#[test]
fn a_values_scalars_have_the_offsets_and_classes_of_its_innermost_fields() {
    #[derive(Data)]
    struct Outer(u8, (Cell<i64>, Value<'static>));
    let scalars = &description_of::<Outer>().scalars;
    assert_eq!(scalars[0].alias, alias_class::<Outer>(0));
    assert_eq!(scalars[1].alias, alias_class::<(Cell<i64>, Value)>(0));
    assert_eq!(scalars[2].offset, Some(std::mem::offset_of!(Outer, 1.1) as u32));
}

#[capture]
unsafe fn through_mutable_pointer(pointer: *mut i64) -> i64 {
    // SAFETY: the function never runs.
    unsafe { *pointer }
}

#[capture]
fn borrow_part_of_local(span: Span) -> u8 {
    first(&span.start)
}

#[capture]
fn first(value: &u8) -> u8 {
    *value
}

#[test]
fn what_only_types_reveal_is_an_error_with_a_line() {
    assert!(twin!(through_mutable_pointer).function().unwrap_err().message.contains("`*mut`"));
    let error = twin!(borrow_part_of_local).function().unwrap_err();
    assert!(error.message.contains("cannot borrow"), "{error}");
    assert!(
        include_str!("memory.rs")
            .lines()
            .nth(error.location.line as usize - 1)
            .unwrap()
            .contains("&span.start")
    );
}
