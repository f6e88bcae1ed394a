//! Functions that exist for their signatures. They stand in a twin's dead code and never run.

use std::marker::PhantomData;

use super::Call;
use super::facts::*;
use crate::data::{Code, Data, Equality, List};
use crate::layout::Pointer;

/// A hole for a type.
pub struct Probe<T: ?Sized>(PhantomData<T>);

impl<T> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Probe<T> {}

#[inline(always)]
pub fn probe<T: ?Sized>() -> Probe<T> {
    Probe(PhantomData)
}

#[inline(always)]
pub fn table<T: Table>(_: Probe<T>) -> &'static [fn() -> Known] {
    T::FACTS
}

/// Stands for a value of any type.
pub fn any<T>() -> T {
    unreachable!("a twin's copy of the body never runs")
}

/// The type `!`, which stable Rust lets only a function's result name.
pub type Never = <fn() -> ! as Returns>::Output;

pub trait Returns {
    type Output;
}

impl<R> Returns for fn() -> R {
    type Output = R;
}

/// A type on which Rust's operators are built in.
#[diagnostic::on_unimplemented(
    message = "captured code cannot use this operator on `{Self}`",
    note = "operators are captured for numbers, `bool` and `char`; call a captured method instead"
)]
pub trait Primitive: Data {}

/// What `?` applies to, in a function that returns `Whole`.
#[diagnostic::on_unimplemented(
    message = "captured code cannot use `?` on `{Self}` in a function that returns `{Whole}`",
    note = "the error types must be the same"
)]
pub trait Fallible<Whole> {
    type Output;
}

impl<T, U> Fallible<Option<U>> for Option<T> {
    type Output = T;
}

impl<T, U, E> Fallible<Result<U, E>> for Result<T, E> {
    type Output = T;
}

/// A method call that does not take the address of its receiver as it stands.
#[diagnostic::on_unimplemented(
    message = "captured code cannot borrow a local variable or a temporary",
    label = "this method takes `&self`",
    note = "let the method take `self` by value"
)]
pub trait Unborrowed {}

impl<S, P, T: ?Sized, M> Unborrowed for Method<(S, P), T, M> {}
impl<T, O, M> Unborrowed for Method<(), T, Receiver<T, false, O, M>> {}
impl<T: ?Sized, O, M> Unborrowed for Method<(), &T, Receiver<T, true, O, M>> {}

/// What a call finds on a type that has no method of the name that it asks for.
pub struct NoMethodWithoutTwinComesFirst;

type Suspect<'a, M, T, Place> = &'a <<M as Accepts<T>>::Origin as Origin>::Suspect<Place>;

macro_rules! signatures {
    ($($(#[$doc:meta])* fn $name:ident[$($generics:tt)*]($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[allow(clippy::type_complexity)]
        pub fn $name<$($generics)*>($(_: $parameter),*) $(-> $result)? {
            any()
        }
    )*};
}

signatures! {
    fn tie[T](Probe<T>, T) -> T;
    fn same[T](T, T);
    /// Sequences statements after an expression without hiding the type that is expected of it.
    fn first[T](T, ()) -> T;
    fn value[T: Data](Probe<TypeOf<T>>, T) -> T;
    fn constant[T: Data, F: Fn() -> T](Probe<Constant<T, F>>, F) -> T;
    /// The example lets the expected type turn a function into a pointer.
    fn code_constant[T: Copy, F: Fn() -> T](Probe<CodeConstant<T, F>>, T, F) -> T;
    fn primitive[T: Primitive](T) -> T;
    fn equal[T: Equality](Probe<Equal<T>>, T) -> T;
    fn index[](usize) -> usize;
    fn reference[T: ?Sized](&T) -> &T;
    fn pointee[P: Pointer + ?Sized](Probe<Pointee<P>>, &P) -> &P::Target;
    fn question[Whole, T: Fallible<Whole>](Probe<Whole>, T) -> T::Output;
    fn call[R, T: Twin](Probe<Function<T>>, Call<R, T>) -> R;
    fn unborrowed[M: Unborrowed](Probe<M>);
    /// The types whose methods rustc tries before it comes to this one: two pointers, and a type to pass by value.
    fn suspects['a, S: Steps, T: ?Sized, M: Accepts<T>](Probe<Method<S, T, M>>)
        -> (Suspect<'a, M, T, S::First<Nowhere>>, Suspect<'a, M, T, S::Last>, Suspect<'a, M, T, M::Passed>);
    fn before[From, To, How](Probe<Coercion<From, To, How>>, &From) -> &From;
    fn after[From, To, How](Probe<Coercion<From, To, How>>, To) -> To;
    fn reborrow['a, T: ?Sized](&&'a mut T) -> &'a mut T;
    fn untie[T](Probe<T>) -> T;
    fn indirect[P: Copy, A: List, R: Data, F: Fn((Code<P>, A)) -> R]
        (Probe<Indirect<(Code<P>, A), R, F>>, P, R, A, F) -> R;
}

/// Implements tables of each size, from the longest down.
macro_rules! tables {
    () => {};
    ($name:ident $first:ident $($names:ident $members:ident)*) => {
        impl<$first: Fact, $($members: Fact),*> Table for ($first, $($members,)*) {
            const FACTS: &'static [fn() -> Known] = &[$first::GET, $($members::GET),*];
        }

        #[allow(clippy::type_complexity)]
        pub fn $name<$first, $($members),*>(
            _: Probe<($first, $($members,)*)>,
        ) -> (Probe<$first>, $(Probe<$members>,)*) {
            any()
        }

        tables!($($names $members)*);
    };
}

tables! {
    split32 T32 split31 T31 split30 T30 split29 T29 split28 T28 split27 T27 split26 T26 split25 T25
    split24 T24 split23 T23 split22 T22 split21 T21 split20 T20 split19 T19 split18 T18 split17 T17
    split16 T16 split15 T15 split14 T14 split13 T13 split12 T12 split11 T11 split10 T10 split9 T9
    split8 T8 split7 T7 split6 T6 split5 T5 split4 T4 split3 T3 split2 T2 split1 T1
}
