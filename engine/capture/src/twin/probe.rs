//! Functions that exist for their signatures. They stand in a twin's dead code and never run.

use std::marker::PhantomData;

use super::Call;
use super::facts::*;
use crate::data::{Code, Data, Equality, List};
use crate::layout::Pointer;

/// A hole for a type.
pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Probe<T> {}

#[inline(always)]
pub fn probe<T>() -> Probe<T> {
    Probe(PhantomData)
}

#[inline(always)]
pub fn table<T: Fact>(_: Probe<T>) -> &'static Entry {
    T::ENTRY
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
impl<T, M> Unborrowed for Method<(), T, Receiver<T, false, M>> {}

macro_rules! signatures {
    ($($(#[$doc:meta])* fn $name:ident[$($generics:tt)*]($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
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
    fn before[From, To, How](Probe<Coercion<From, To, How>>, &From) -> &From;
    fn after[From, To, How](Probe<Coercion<From, To, How>>, To) -> To;
    fn reborrow['a, T: ?Sized](&&'a mut T) -> &'a mut T;
    fn untie[T](Probe<T>) -> T;
    fn indirect[P: Copy, A: List, R: Data, F: Fn((Code<P>, A)) -> R](Probe<Indirect<(Code<P>, A), R, F>>, P, R, A, F) -> R;
}

macro_rules! groups {
    ($($name:ident($($member:ident)*))*) => {$(
        impl<$($member: Fact),*> Fact for ($($member,)*) {
            const ENTRY: &'static Entry = &Entry::Group(&[$($member::ENTRY),*]);
        }

        #[allow(clippy::type_complexity, clippy::unused_unit)]
        pub fn $name<$($member),*>(_: Probe<($($member,)*)>) -> ($(Probe<$member>,)*) {
            any()
        }
    )*};
}

groups! {
    split0()
    split1(A)
    split2(A B)
    split3(A B C)
    split4(A B C D)
    split5(A B C D E)
    split6(A B C D E F)
    split7(A B C D E F G)
    split8(A B C D E F G H)
}
