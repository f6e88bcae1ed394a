//! What captured code can call: each instantiation of a function, with its native entry and its meaning.

use std::any::TypeId;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use gradal_ir::{AliasClass, Type};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::data::{Description, Diverges};
use crate::generic::{Function, Location, Operation};
use crate::twin::{Body, Declaration};

/// Calls a function natively. It reads the arguments from `words` and writes the results over them: a word for each
/// scalar, or tag and payload for a tagged one. The buffer holds [`Callee::words`] words. A panic aborts the process.
pub type Shim = unsafe extern "C" fn(words: *mut u64);

/// One instantiation of a function. Two are the same function exactly when they have the same address.
pub struct Callee {
    /// For people: it need not be unique.
    pub name: &'static str,
    pub location: Location,
    pub kind: Kind,
    pub shim: Shim,
    /// The scalars of each parameter.
    pub parameters: Vec<&'static [Scalar]>,
    /// The scalars of the result.
    pub results: &'static [Scalar],
    /// The size of the shim's buffer.
    pub words: usize,
    /// Whether an argument is or holds a `&mut`, which makes the call a collection point.
    pub exclusive: bool,
    /// Whether the function is marked `#[dispatch]`.
    pub dispatch: bool,
    /// Whether the function returns `!`. A trap follows each call.
    pub diverges: bool,
    pub(crate) parameter_types: Vec<&'static Description>,
    pub(crate) result_type: &'static Description,
}

pub enum Kind {
    Captured(Recording),
    /// A method of a trait object, whose first two arguments are the object's address and its table.
    Dynamic(Resolver),
    Boundary,
    /// A boundary that may read any memory and allocate, but changes nothing that exists.
    ReadOnly,
    /// A boundary whose result depends only on its arguments and on unchanging memory, and that has no effect.
    Pure,
    /// The partial evaluator knows the function by `name`.
    Intrinsic {
        name: &'static str,
        constants: Vec<u64>,
    },
}

/// Maps the two words of a live trait object to its method. That callee takes the same arguments but for the table.
pub type Resolver = unsafe fn(receiver: [u64; 2]) -> &'static Callee;

/// One scalar of a value, and where it lies when the value is in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub ty: Type,
    /// `None` if only rustc knows the layout.
    pub offset: Option<u32>,
    /// That of the innermost field that holds the scalar, or `ANY` if the value has no fields.
    pub alias: AliasClass,
}

/// A function's generic IR, made on first use.
pub struct Recording {
    pub(crate) body: fn() -> Body,
    pub(crate) function: OnceLock<Result<Function, CaptureError>>,
}

/// A departure from the subset that shows only once types are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaptureError {
    pub location: Location,
    pub message: String,
}

impl Callee {
    pub(crate) const BUILT_IN: Location = Location { file: "<built in>", line: 0 };

    pub(crate) fn new(
        declaration: &Declaration,
        kind: Kind,
        shim: Shim,
        parameter_types: Vec<&'static Description>,
        result_type: &'static Description,
    ) -> Callee {
        Callee {
            name: declaration.name,
            location: declaration.location,
            kind,
            shim,
            parameters: parameter_types.iter().map(|ty| &*ty.scalars).collect(),
            results: &result_type.scalars,
            words: parameter_types
                .iter()
                .map(|ty| ty.words())
                .sum::<usize>()
                .max(result_type.words()),
            exclusive: parameter_types.iter().any(|ty| ty.exclusive),
            dispatch: declaration.dispatch,
            diverges: result_type.id == TypeId::of::<Diverges>(),
            parameter_types,
            result_type,
        }
    }

    pub(crate) fn accessor(
        name: &'static str,
        shim: Shim,
        parameters: Vec<&'static Description>,
        result: &'static Description,
    ) -> Callee {
        let declaration = Declaration { name, location: Callee::BUILT_IN, dispatch: false };
        Callee::new(&declaration, Kind::Pure, shim, parameters, result)
    }

    /// Records this function and all that it calls statically, and gives every error found. It suits a test.
    pub fn check(&'static self) -> Vec<CaptureError> {
        let (mut errors, mut pending, mut seen) = (Vec::new(), vec![self], FxHashSet::default());
        while let Some(callee) = pending.pop() {
            if !matches!(callee.kind, Kind::Captured(_)) || !seen.insert(std::ptr::from_ref(callee))
            {
                continue;
            }
            match callee.function() {
                Err(error) => errors.push(error),
                Ok(function) => {
                    for instruction in function.blocks.iter().flat_map(|block| &block.instructions)
                    {
                        if let Operation::Call { callee, .. } = instruction.operation {
                            pending.push(callee);
                        }
                    }
                }
            }
        }
        errors
    }

    /// The generic IR of a captured function.
    #[inline]
    pub fn function(&self) -> Result<&Function, CaptureError> {
        let Kind::Captured(recording) = &self.kind else {
            let message = format!("`{}` is not a captured function", self.name);
            return Err(CaptureError { location: self.location, message });
        };
        recording
            .function
            .get_or_init(|| crate::record::record(self, &(recording.body)()))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The scalars of all the arguments, in order.
    pub fn arguments(&self) -> impl Iterator<Item = &'static Scalar> {
        self.parameters.iter().copied().flatten()
    }
}

impl PartialEq for Callee {
    fn eq(&self, other: &Callee) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Callee {}

impl std::hash::Hash for Callee {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Callee {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl fmt::Display for CaptureError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.location, self.message)
    }
}

impl std::error::Error for CaptureError {}

/// One value for each type: the generic `static` that Rust lacks.
pub(crate) struct Registry<T: 'static>(Mutex<FxHashMap<TypeId, &'static T>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Registry(Mutex::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn get(&self, id: TypeId, make: &dyn Fn() -> T) -> &'static T {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = entries().get(&id) {
            return known;
        }
        // `make` may use the registry too, so it runs outside the lock.
        let made = make();
        entries().entry(id).or_insert_with(|| Box::leak(Box::new(made)))
    }
}
