//! The facts of a twin, as types that inference fills in and as the values that the recorder reads.

use std::marker::PhantomData;

use gradal_ir::AliasClass;

use super::{Declaration, Meaning, closure, declare};
use crate::Callee;
use crate::data::{Code, Data, Description, Equality, List, description_of, element_class};
use crate::layout::{ByData, Declared, Layout, Pointer, Shape, Step, data_shape};

pub trait Fact {
    const GET: fn() -> Known;
}

/// A tuple of facts.
pub trait Table {
    const FACTS: &'static [fn() -> Known];
}

pub enum Known {
    Type(&'static Description),
    Constant(&'static Description, Vec<u64>),
    /// Whether `==` compares scalars.
    Equality(bool),
    /// The steps to a place.
    Path(Vec<Step>),
    /// The steps to a place that has fields or variants.
    Parts(Vec<Step>, Shape),
    /// The steps to a slice.
    Elements(Vec<Step>, Element),
    /// The steps to the place whose address, as the given type, a reference is coerced to.
    Reborrow(Vec<Step>, &'static Description),
    Unchanged,
    Call(Target),
    /// The steps to the receiver, and whether it is passed by address.
    Method(Vec<Step>, bool, Target),
}

#[derive(Clone, Copy)]
pub struct Element {
    pub(crate) stride: u32,
    pub(crate) alias: AliasClass,
}

impl Element {
    fn of<T>() -> Element {
        Element { stride: size_of::<T>() as u32, alias: element_class::<T>() }
    }
}

pub enum Target {
    Callee(&'static Callee),
    /// A method of the standard library that the recorder knows by name.
    BuiltIn {
        receiver: &'static Description,
        result: &'static Description,
        element: Element,
    },
}

/// The pointers that were followed, as `(((), Via<First>), Via<Second>)`.
pub trait Steps {
    /// The first pointer, or `Otherwise` if there is none.
    type First<Otherwise: ?Sized>: ?Sized;
    type Last: ?Sized;

    fn steps() -> Vec<Step>;
}

pub struct Via<P: ?Sized>(PhantomData<P>);

impl Steps for () {
    type First<Otherwise: ?Sized> = Otherwise;
    type Last = Nowhere;

    #[inline]
    fn steps() -> Vec<Step> {
        Vec::new()
    }
}

impl<S: Steps, P: Pointer + ?Sized> Steps for (S, Via<P>) {
    type First<Otherwise: ?Sized> = S::First<P>;
    type Last = P;

    fn steps() -> Vec<Step> {
        let mut steps = S::steps();
        steps.push(P::step());
        steps
    }
}

/// Names what a call calls.
pub trait Twin {
    fn target() -> Target;
}

/// A method that takes an `S`, or its address if it `BORROWS`.
pub struct Receiver<S: ?Sized, const BORROWS: bool, O, T>(PhantomData<(O, T, S)>);

impl<S: ?Sized, const BORROWS: bool, O, T: Twin> Twin for Receiver<S, BORROWS, O, T> {
    fn target() -> Target {
        T::target()
    }
}

/// Who wrote a method, which decides whether a call makes sure that no method without a twin hides it.
pub trait Origin {
    /// The type on which to look for such a method in place of `T`.
    type Suspect<T: ?Sized>: ?Sized;
}

pub struct Author;
/// A standard method's twin need not be found at the same step as the method.
pub struct Library;
/// A type with no methods.
pub struct Nowhere;

impl Origin for Author {
    type Suspect<T: ?Sized> = T;
}

impl Origin for Library {
    type Suspect<T: ?Sized> = Nowhere;
}

/// A method that the recorder knows by name. It takes a `First`, gives an `R`, and may step over elements `E`.
pub struct BuiltIn<First, R, E = ()>(PhantomData<(First, R, E)>);

impl<First: Data, R: Data, E> Twin for BuiltIn<First, R, E> {
    fn target() -> Target {
        Target::BuiltIn {
            receiver: description_of::<First>(),
            result: description_of::<R>(),
            element: Element::of::<E>(),
        }
    }
}

/// A method of the trait whose object type is `Object`. Its twin cannot mention `Self`, so the call site finds that.
pub struct Virtual<Object: ?Sized, const INDEX: u32>(PhantomData<Object>);

/// Implemented by a trait's object type, for each type `S` that has the trait.
pub trait Implements<S: ?Sized, const INDEX: u32> {
    fn callee() -> &'static Callee;
}

/// A method that can be called on a place of type `S`.
pub trait Accepts<S: ?Sized> {
    /// Whether the call takes the place's address.
    const BORROWS: bool;
    type Origin: Origin;
    /// `S` if the call takes its address, as then a method that takes it by value would come first.
    type Passed: ?Sized;

    fn target() -> Target;
}

macro_rules! accepts {
    ($([$($generics:tt)*] $method:ty: $place:ty, $borrows:literal, $origin:ty, $passed:ty, $target:expr;)*) => {$(
        impl<$($generics)*> Accepts<$place> for $method {
            const BORROWS: bool = $borrows;
            type Origin = $origin;
            type Passed = $passed;

            fn target() -> Target {
                $target
            }
        }
    )*};
}

accepts! {
    [S, O: Origin, T: Twin] Receiver<S, false, O, T>: S, false, O, Nowhere, T::target();
    [S: ?Sized, O: Origin, T: Twin] Receiver<S, true, O, T>: &S, false, O, Nowhere, T::target();
    [S: ?Sized, O: Origin, T: Twin] Receiver<S, true, O, T>: S, true, O, S, T::target();
    [S: ?Sized, Object: Implements<S, INDEX> + ?Sized, const INDEX: u32]
        Virtual<Object, INDEX>: S, true, Library, Nowhere, Target::Callee(Object::callee());
}

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident<$($parameter:ident),*> where [$($bounds:tt)*] = $known:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name<$($parameter: ?Sized),*>(PhantomData<($(*const $parameter,)*)>);

        impl<$($bounds)*> Fact for $name<$($parameter),*> {
            const GET: fn() -> Known = || $known;
        }
    )*};
}

facts! {
    TypeOf<T> where [T: Data] = Known::Type(description_of::<T>());
    /// The value of the closure `F`.
    Constant<T, F> where [T: Data, F: Fn() -> T] = constant(closure::<F>()());
    CodeConstant<T, F> where [T: Copy, F: Fn() -> T] = constant(Code(closure::<F>()()));
    Equal<T> where [T: Equality] = Known::Equality(T::is_structural());
    Pointee<P> where [P: Pointer + ?Sized] = Known::Path(<((), Via<P>)>::steps());
    DataParts<S, T> where [S: Steps, T: Data + Layout<ByData>] = Known::Parts(S::steps(), data_shape::<T>());
    DeclaredParts<S, T> where [S: Steps, T: Layout] = Known::Parts(S::steps(), Shape::of::<T, Declared>(None));
    Elements<S, E> where [S: Steps, E] = Known::Elements(S::steps(), Element::of::<E>());
    Reborrow<S, To> where [S: Steps, To: Data] = Known::Reborrow(S::steps(), description_of::<To>());
    Unchanged<> where [] = Known::Unchanged;
    Function<T> where [T: Twin] = Known::Call(T::target());
    Method<S, T, M> where [S: Steps, T: ?Sized, M: Accepts<T>] = Known::Method(S::steps(), M::BORROWS, M::target());
    /// A call of a `fn` pointer, which the closure `F` makes natively.
    Indirect<A, R, F> where [A: List, R: Data, F: Fn(A) -> R] = {
        let declaration = &Declaration { name: "fn pointer", location: Callee::BUILT_IN, dispatch: false };
        Known::Call(Target::Callee(declare(declaration, closure::<F>(), Meaning::Boundary)))
    };
}

fn constant<T: Data>(value: T) -> Known {
    let mut words = vec![0; const { T::SCALARS.words() }];
    // SAFETY: the buffer has the value's size.
    unsafe { value.into_words(words.as_mut_ptr()) };
    Known::Constant(description_of::<T>(), words)
}

/// An implicit conversion, which the fact `How` describes once both types are known.
pub struct Coercion<From, To, How>(PhantomData<(From, To, How)>);

impl<From, To, How: Fact> Fact for Coercion<From, To, How> {
    const GET: fn() -> Known = How::GET;
}
