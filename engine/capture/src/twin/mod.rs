//! What the macros' output calls.
//!
//! A twin has two halves. The *syntax* is the function's tree, as text, with locals resolved and no types. The *facts*
//! are what only rustc knows: the type of a literal, the callee of a call, the pointers that a field access goes
//! through. To learn them, the twin holds a copy of the body behind `loop {}`, where it is type-checked but neither
//! borrow-checked nor compiled, and ties each point of interest to a [`Probe`]. Inference fills the probes' types with
//! facts, which [`Table::FACTS`] turns into constants. So a twin costs no machine code of its own.

mod facts;
mod probe;
mod site;

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::OnceLock;

pub use facts::*;
pub use probe::*;
pub use site::*;

use crate::callee::Registry;
use crate::data::{Data, Description, List, description_of};
use crate::generic::Location;
use crate::{Callee, Kind, Recording, Resolver, Shim};

/// What the source says of a function.
pub struct Declaration {
    pub name: &'static str,
    pub location: Location,
    pub dispatch: bool,
}

pub enum Meaning {
    Captured(fn() -> Body),
    Dynamic(Resolver),
    Boundary,
    ReadOnly,
    Pure,
    Intrinsic(&'static str, fn() -> Vec<u64>),
}

pub struct Body {
    pub syntax: &'static str,
    pub facts: Vec<&'static [fn() -> Known]>,
    pub overflow_checks: bool,
    /// Whether this is a trait's method that a method without a twin hides.
    pub hidden: bool,
}

/// The callee whose native form is the closure `F`, whose type is distinct for each instantiation.
#[inline]
pub fn declare<A: List, R: Data, F: Fn(A) -> R>(
    declaration: &'static Declaration,
    _native: F,
    meaning: Meaning,
) -> &'static Callee {
    intern(
        typeid::of::<F>(),
        declaration,
        &meaning,
        shim::<A, R, F>,
        A::describe,
        description_of::<R>,
    )
}

/// A pure function that the recorder calls of its own accord.
pub(crate) fn accessor<A: List, R: Data, F: Fn(A) -> R>(
    name: &'static str,
    _native: F,
) -> &'static Callee {
    let declaration = Declaration { name, location: Callee::BUILT_IN, dispatch: false };
    intern(
        typeid::of::<F>(),
        &declaration,
        &Meaning::Pure,
        shim::<A, R, F>,
        A::describe,
        description_of::<R>,
    )
}

fn intern(
    id: TypeId,
    declaration: &Declaration,
    meaning: &Meaning,
    shim: Shim,
    describe_parameters: fn(&mut Vec<&'static Description>),
    describe_result: fn() -> &'static Description,
) -> &'static Callee {
    static CALLEES: Registry<Callee> = Registry::new();
    CALLEES.get(id, &|| {
        let mut parameters = Vec::new();
        describe_parameters(&mut parameters);
        let is_one_scalar = |ty: &Description| ty.scalars.len() == 1 && ty.has_known_layout();
        let kind = match *meaning {
            // A cell of anything wider is left to native code.
            Meaning::Intrinsic("load", _) if !is_one_scalar(describe_result()) => Kind::ReadOnly,
            Meaning::Intrinsic("store", _)
                if !parameters.last().is_some_and(|ty| is_one_scalar(ty)) =>
            {
                Kind::Boundary
            }
            Meaning::Captured(body) => {
                Kind::Captured(Recording { body, function: OnceLock::new() })
            }
            Meaning::Dynamic(resolver) => Kind::Dynamic(resolver),
            Meaning::Boundary => Kind::Boundary,
            Meaning::ReadOnly => Kind::ReadOnly,
            Meaning::Pure => Kind::Pure,
            Meaning::Intrinsic(name, constants) => Kind::Intrinsic { name, constants: constants() },
        };
        Callee::new(declaration, kind, shim, parameters, describe_result())
    })
}

unsafe extern "C" fn shim<A: List, R: Data, F: Fn(A) -> R>(words: *mut u64) {
    // SAFETY: the buffer holds the arguments and has room for the result.
    unsafe { closure::<F>()(A::from_words(words)).into_words(words) }
}

/// The only value of a closure that captures nothing.
#[inline(always)]
fn closure<F>() -> F {
    const { assert!(size_of::<F>() == 0, "a name in capitals must be a constant, not a local variable") };
    // SAFETY: the type has no bytes, and the macros pass only closures, which have no invariants.
    unsafe { std::mem::zeroed() }
}

/// What a twin returns in place of the function's result `R`: `T` says what to call.
pub struct Call<R: ?Sized, T>(PhantomData<(*const R, T)>);

/// The target that the closure `F` names.
struct Named<F>(PhantomData<F>);

impl<F: Fn() -> &'static Callee> Twin for Named<F> {
    fn target() -> Target {
        Target::Callee(closure::<F>()())
    }
}

/// The body of a twin without a receiver. The closure's type carries the function's generic arguments.
pub fn function_twin<R: ?Sized, F: Fn() -> &'static Callee>(
    _: F,
) -> Call<R, impl Twin + use<R, F>> {
    Call::<R, Named<F>>(PhantomData)
}

/// The body of a twin with a receiver.
pub fn method_twin<R: ?Sized, S: ?Sized, const BORROWS: bool, O, F: Fn() -> &'static Callee>(
    _: F,
) -> Call<R, Receiver<S, BORROWS, O, impl Twin + use<R, S, BORROWS, O, F>>> {
    Call::<R, Receiver<S, BORROWS, O, Named<F>>>(PhantomData)
}

/// Whether two paths name the same function.
pub fn is_same_item<A, B>(_: A, _: B) -> bool {
    typeid::of::<A>() == typeid::of::<B>()
}

/// Compiles only for a type that borrows nothing, and so holds no heap reference.
#[inline(always)]
pub fn untraced<T: ?Sized + 'static>() {}

/// What the twin of a `#[native]` method returns, so that the error names the cause.
pub struct NativeMethod;
