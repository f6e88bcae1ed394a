//! Finds the pointers that rustc follows implicitly, by having it follow them again.
//!
//! A `Site<T>` dereferences to the site of `T`'s target and notes the step in its type. So a method that exists only
//! for certain `T` is found at the first such place along the chain, and learns the way there.

use std::marker::PhantomData;
use std::ops::Deref;

use super::facts::*;
use super::{Call, Never, Probe, any};
use crate::data::Data;
use crate::layout::{ByData, Layout, Pointer};

/// A place of type `T`, reached by the steps `S`, with something `Extra` to remember.
pub struct Site<T: ?Sized, S, Extra>(PhantomData<(S, Extra, T)>);

impl<T: Pointer + ?Sized, S, Extra> Deref for Site<T, S, Extra> {
    type Target = Site<T::Target, (S, Via<T>), Extra>;

    fn deref(&self) -> &Self::Target {
        any()
    }
}

pub fn site<T: ?Sized>(_: &T) -> Site<T, (), ()> {
    any()
}

pub fn call_site<T: ?Sized, R, M>(_: &T, _: Call<R, M>) -> Site<T, (), Call<R, M>> {
    any()
}

pub fn coercion_site<From, To, How>(
    _: Probe<Coercion<From, To, How>>,
) -> Site<From, (), (To, How)> {
    any()
}

impl<T: Data + Layout<ByData>, S> Site<T, S, ()> {
    pub fn fields_in_captured_code<'a>(&self, _: Probe<DataParts<S, T>>) -> &'a T {
        any()
    }
}

/// Second choice, at each step, to the inherent method of the same name.
pub trait DeclaredSite<T, S> {
    fn fields_in_captured_code<'a>(&self, _: Probe<DeclaredParts<S, T>>) -> &'a T {
        any()
    }
}

impl<T: Layout, S> DeclaredSite<T, S> for Site<T, S, ()> {}

impl<E, S> Site<[E], S, ()> {
    pub fn elements_in_captured_code<'a>(&self, _: Probe<Elements<S, E>>) -> &'a [E] {
        any()
    }
}

impl<T: ?Sized, S, R, M: Accepts<T>> Site<T, S, Call<R, M>> {
    pub fn receiver_in_captured_code(&self, _: Probe<Method<S, T, M>>) -> R {
        any()
    }
}

/// A type that a coercion can make of the place `T` at the end of the steps `S`.
pub trait CoercedFrom<T: ?Sized, S> {
    type How;
}

impl<T> CoercedFrom<T, ()> for T {
    type How = Unchanged;
}

impl<T: ?Sized, S, P> CoercedFrom<T, (S, P)> for &T {
    type How = Reborrow<(S, P), Self>;
}

impl<T: ?Sized, S, P> CoercedFrom<T, (S, P)> for *const T {
    type How = Reborrow<(S, P), Self>;
}

impl<T: ?Sized, S, To: CoercedFrom<T, S, How = How>, How> Site<T, S, (To, How)> {
    pub fn coercion_in_captured_code(&self) {}
}

/// An expression that never yields can stand for any type.
pub trait DivergingSite {
    fn coercion_in_captured_code(&self) {}
}

impl<To> DivergingSite for Site<Never, (), (To, Unchanged)> {}
