//! How captured code finds its way through memory: the parts of a type, and what a pointer points to.

use std::any::TypeId;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use gradal_ir::AliasClass;

use crate::Callee;
use crate::data::{Data, Description, description_of, intern_class};
use crate::twin::accessor;

/// A variant's name and those of its fields.
pub type VariantNames = (&'static str, &'static [&'static str]);

/// Tells the [`Layout`] that `#[derive(Layout)]` gives from that of `#[derive(Data)]`, so that a type can have both.
pub struct Declared;
pub struct ByData;

/// A type whose fields captured code can reach in memory. Derive it.
///
/// # Safety
/// The constants and methods tell the truth about the type.
pub unsafe trait Layout<Source = Declared> {
    /// A struct has one.
    const VARIANTS: &[VariantNames] = &[];
    const IS_ENUM: bool = false;
    /// Of a struct's fields.
    const OFFSETS: &[usize] = &[];

    /// The index of an enum's variant.
    fn variant(&self) -> u32 {
        0
    }

    /// The address of a field of an enum's current variant.
    fn field(&self, _index: u32) -> *const () {
        std::ptr::null()
    }
}

/// A [`Layout`] as a value.
pub struct Shape {
    id: TypeId,
    pub(crate) variants: &'static [VariantNames],
    pub(crate) offsets: &'static [usize],
    /// For an enum, the pure functions `variant` and `field`.
    pub(crate) accessors: Option<[&'static Callee; 2]>,
    pub(crate) data: Option<&'static Description>,
}

impl Shape {
    pub(crate) fn of<T: Layout<Source>, Source>(data: Option<&'static Description>) -> Shape {
        let accessors = if T::IS_ENUM {
            Some([
                accessor("variant", |(value, ()): (&T, ())| value.variant()),
                accessor("field", |(value, (index, ())): (&T, _)| value.field(index)),
            ])
        } else {
            None
        };
        Shape { id: typeid::of::<T>(), variants: T::VARIANTS, offsets: T::OFFSETS, accessors, data }
    }

    pub(crate) fn alias(&self, variant: usize, field: usize) -> AliasClass {
        let earlier: usize = self.variants[..variant].iter().map(|(_, fields)| fields.len()).sum();
        intern_class(self.id, earlier + field)
    }
}

/// A type that captured code can dereference.
///
/// # Safety
/// The step leads to the place that `*` does, whose plain fields do not change.
#[diagnostic::on_unimplemented(message = "captured code cannot dereference a `{Self}`")]
pub unsafe trait Pointer {
    type Target: ?Sized;

    fn step() -> Step;
}

/// A type whose `&mut` captured code may reborrow as `&`.
///
/// # Safety
/// Captured code reads none of the plain fields that the `&mut` can change.
#[diagnostic::on_unimplemented(
    message = "captured code cannot look inside a `&mut {Self}`",
    note = "it takes plain fields to be final; keep what changes in cells, behind `&`"
)]
pub unsafe trait Opaque {}

/// How to get from a pointer to its target.
#[derive(Clone, Copy)]
pub struct Step(pub(crate) Way);

#[derive(Clone, Copy)]
pub(crate) enum Way {
    /// The address, and any length or table, are words at these offsets.
    Words { address: u32, extra: Option<u32>, may_change: bool },
    /// A function maps the pointer to a reference.
    OfValue(&'static Callee),
    /// A function maps the pointer's address to a reference.
    OfAddress(&'static Callee),
    /// The target is inside the pointer.
    Field { offset: u32, alias: AliasClass },
    /// The target is the slice of this array.
    Array { length: usize },
}

impl Step {
    /// Calls `callee`, which takes the pointer by value and returns a reference.
    pub fn call(callee: &'static Callee) -> Step {
        Step(Way::OfValue(callee))
    }

    /// The target is a field of the pointer.
    pub fn field(offset: usize, alias: AliasClass) -> Step {
        Step(Way::Field { offset: offset as u32, alias })
    }

    /// Calls `deref` natively, as a pure function.
    pub fn native<P: Deref>() -> Step {
        Step(Way::OfAddress(accessor("deref", |(pointer, ()): (&P, ())| &**pointer)))
    }

    fn words<P>(may_change: bool) -> Step {
        Step(Way::Words { address: 0, extra: (size_of::<P>() > 8).then_some(8), may_change })
    }
}

macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty => $target:ty, $step:expr;)*) => {$(
        // SAFETY: a pointer is its address and then any length or table, and the other steps ask the type itself.
        unsafe impl<$($generics)*> Pointer for $type {
            type Target = $target;

            fn step() -> Step {
                $step
            }
        }
    )*};
}

pointers! {
    [T: ?Sized] &T => T, Step::words::<Self>(false);
    [T: ?Sized + Opaque] &mut T => T, Step::words::<Self>(false);
    [T: ?Sized] *const T => T, Step::words::<Self>(false);
    [T: ?Sized] *mut T => T, Step::words::<Self>(true);
    [T: ?Sized] Box<T> => T, Step::words::<Self>(false);
    [T, const N: usize] [T; N] => [T], Step(Way::Array { length: N });
    [T] Vec<T> => [T], vector_step::<T>();
    [] String => str, Step::native::<Self>();
    [T: ?Sized] Rc<T> => T, Step::native::<Self>();
    [T: ?Sized] Arc<T> => T, Step::native::<Self>();
}

/// The order of a vector's words is unspecified, so it is found from one whose three words all differ.
fn vector_step<T>() -> Step {
    if size_of::<T>() == 0 || size_of::<Vec<T>>() != 24 {
        return Step::native::<Vec<T>>();
    }
    let sample = Vec::<T>::with_capacity(1);
    // SAFETY: the three words are an address and two numbers.
    let words: [usize; 3] = unsafe { std::mem::transmute_copy(&sample) };
    let offset = |word| words.iter().position(|&other| other == word).map(|index| 8 * index as u32);
    match (offset(sample.as_ptr().addr()), offset(0)) {
        (Some(address), extra @ Some(_)) => Step(Way::Words { address, extra, may_change: false }),
        _ => Step::native::<Vec<T>>(),
    }
}

pub(crate) fn data_shape<T: Data + Layout<ByData>>() -> Shape {
    Shape::of::<T, ByData>(Some(description_of::<T>()))
}
