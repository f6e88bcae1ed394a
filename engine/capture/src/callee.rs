//! What captured code can call: each instantiation of a function, with its native entry and its meaning.

use std::fmt;
use std::sync::OnceLock;

use gradal_ir::{AliasClass, Type};

use crate::generic::{Function, Location};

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
}

pub enum Kind {
    Captured(Recording),
    /// A method of a trait object, whose first two arguments are the object's address and its table.
    Dynamic(Resolver),
    Boundary,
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
    pub(crate) record: fn(&Callee) -> Result<Function, CaptureError>,
    pub(crate) function: OnceLock<Result<Function, CaptureError>>,
}

/// A departure from the subset that shows only once types are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaptureError {
    pub location: Location,
    pub message: String,
}

impl Callee {
    /// The generic IR of a captured function.
    pub fn function(&self) -> Result<&Function, CaptureError> {
        let Kind::Captured(recording) = &self.kind else {
            let message = format!("`{}` is not a captured function", self.name);
            return Err(CaptureError { location: self.location, message });
        };
        recording.function.get_or_init(|| (recording.record)(self)).as_ref().map_err(Clone::clone)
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
