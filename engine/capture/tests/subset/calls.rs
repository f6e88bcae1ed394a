//! Finding the callee: traits, generics, trait objects, `fn` pointers and the kinds of callee.

use std::cell::Cell;

use gradal_capture::generic::Operation;
use gradal_capture::interpreter::interpret;
use gradal_capture::{Callee, Data, Kind, Layout, Opaque, boundary, capture, intrinsic, twin};

use crate::values::Value;
use crate::{list, same, words};

struct Machine<L> {
    steps: u64,
    language: L,
}

// SAFETY: captured code reads none of its fields.
unsafe impl<L> Opaque for Machine<L> {}

#[capture]
impl<L: Language> Machine<L> {
    #[boundary]
    fn step(&mut self) {
        self.steps += 1;
    }

    #[boundary(read_only)]
    fn steps(&self) -> u64 {
        self.steps
    }

    #[boundary(pure)]
    fn language(&self) -> &L {
        &self.language
    }

    #[native]
    fn new(language: impl Into<L>) -> Self {
        Machine { steps: 0, language: language.into() }
    }
}

#[capture]
trait Language: Sized + 'static {
    type Value<'m>: Data + Copy;
    const BASE: i64;

    fn number<'m>(&self, number: i64) -> Self::Value<'m>;

    fn execute<'m, const TIMES: u64>(machine: &'m mut Machine<Self>) -> Self::Value<'m> {
        for _ in 0..TIMES {
            tick(machine);
            machine.step();
        }
        machine.language().number(Self::BASE + count(machine) as i64)
    }
}

#[capture]
fn tick<L: Language>(machine: &mut Machine<L>) {
    Machine::step(&mut *machine);
}

#[capture]
fn count<L: Language>(machine: &Machine<L>) -> u64 {
    machine.steps()
}

struct Tiny;

#[capture]
impl Language for Tiny {
    type Value<'m> = Value<'m>;
    const BASE: i64 = 100;

    fn number<'m>(&self, number: i64) -> Self::Value<'m> {
        Value::Integer(number)
    }
}

fn callees(callee: &Callee) -> Vec<&'static Callee> {
    let instructions =
        callee.function().unwrap().blocks.iter().flat_map(|block| &block.instructions);
    instructions
        .filter_map(|next| {
            if let Operation::Call { callee, .. } = next.operation { Some(callee) } else { None }
        })
        .collect()
}

#[test]
fn generic_code_reaches_each_instantiation() {
    fn entry<L: Language>() -> &'static Callee {
        twin!(L::execute::<3>)
    }
    let mut machine = Machine::<Tiny>::new(Tiny);
    // SAFETY: the argument and the result are those of `execute`.
    let result = unsafe {
        Value::from_words(interpret(entry::<Tiny>(), &words(list!(&mut machine))).as_ptr())
    };
    assert!(matches!(result, Value::Integer(106)));
    assert!(matches!(Tiny::execute::<3>(&mut machine), Value::Integer(112)));
    assert_ne!(entry::<Tiny>(), twin!(Tiny::execute::<4>));

    let called = callees(entry::<Tiny>());
    assert_eq!(called[0], twin!(tick::<Tiny>));
    assert_eq!(
        called.iter().map(|callee| callee.exclusive).collect::<Vec<_>>(),
        [true, true, false, false, false]
    );
    assert!(matches!((&called[1].kind, &called[2].kind), (Kind::Boundary, Kind::Pure)));
    assert!(matches!(twin!(Machine::<Tiny>::steps).kind, Kind::ReadOnly));
}

#[capture(dyn)]
trait Node {
    fn value(&self, input: i64) -> i64;

    fn twice(&self, input: i64) -> i64 {
        self.value(self.value(input))
    }
}

#[derive(Layout)]
struct Add(i64);

#[derive(Layout)]
struct Chain {
    #[untraced]
    first: Box<dyn Node>,
    second: Add,
}

#[capture]
impl Node for Add {
    fn value(&self, input: i64) -> i64 {
        input + self.0
    }
}

#[capture]
impl Node for Chain {
    fn value(&self, input: i64) -> i64 {
        self.second.twice(self.first.twice(input))
    }

    #[boundary]
    fn twice(&self, input: i64) -> i64 {
        -input
    }
}

#[capture]
fn run_node(node: &dyn Node) -> (i64, i64) {
    (node.value(1), node.twice(2))
}

#[test]
fn a_trait_object_resolves_to_its_types_method() {
    let chain = Chain { first: Box::new(Add(5)), second: Add(100) };
    same!(run_node, &chain as &dyn Node);
    let Kind::Dynamic(resolve) = callees(twin!(run_node))[0].kind else {
        panic!("a dynamic callee")
    };
    // SAFETY: the words are those of a live `&dyn Node`.
    let resolved = unsafe { resolve(words(list!(&*chain.first)).try_into().unwrap()) };
    assert_eq!(resolved.name, "Add::value");
}

#[derive(Clone, Copy, Data)]
struct Both(i64);

#[capture]
trait Named {
    fn name(self) -> i64;
    fn hidden(self) -> i64;
}

#[capture]
impl Both {
    fn name(self) -> i64 {
        self.0
    }
}

impl Both {
    fn hidden(self) -> i64 {
        0
    }
}

#[capture]
impl Named for Both {
    fn name(self) -> i64 {
        -self.0
    }

    fn hidden(self) -> i64 {
        1
    }
}

#[capture]
fn names<T: Named + Data>(both: Both, generic: T) -> (i64, i64, i64) {
    (both.name(), generic.name(), <Both as Named>::name(both))
}

#[test]
fn a_method_is_the_one_that_rustc_chose() {
    same!(names::<Both>, Both(1), Both(2));
    assert_ne!(Both(0).hidden(), Named::hidden(Both(0)));
    assert!(twin!(Both::hidden).function().unwrap_err().message.contains("has no twin hides"));
}

#[derive(Clone, Copy, Data)]
struct Native(fn(&Cell<i64>, u8) -> Option<i64>);

fn bump(cell: &Cell<i64>, amount: u8) -> Option<i64> {
    cell.get().checked_add(amount.into())
}

#[boundary]
fn fail(code: i64) -> ! {
    panic!("failed with {code}")
}

#[intrinsic("size", size_of::<T>() as u64, 7)]
fn size<T>(_: &T) -> usize {
    size_of::<T>()
}

#[capture]
fn pointers(native: Native, plain: fn(i64) -> i64, cell: &Cell<i64>) -> &Cell<i64> {
    let Some(sum) = (native.0)(cell, 1) else { fail(0) };
    let other = Native(bump);
    cell.set(plain(sum) + (other.0)(cell, size(cell) as u8).unwrap_or(0) - plain(sum) - 8);
    if sum > 0 { cell } else { fail(sum) }
}

#[test]
fn pointers_and_intrinsics_are_called_natively() {
    let cell = Cell::new(4i64);
    same!(pointers, Native(bump), i64::wrapping_neg as fn(i64) -> i64, &cell);
    assert!(twin!(fail).diverges);
    assert!(
        matches!(&twin!(size::<u32>).kind, Kind::Intrinsic { name: "size", constants } if constants == &[4, 7])
    );
}
