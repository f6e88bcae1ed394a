//! Errors. One always ends the program, so it waits beside the thread while the stack unwinds.

use std::cell::Cell;
use std::fmt;

use gradal_framework::{Outcome, Thrown, boundary};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Zero if no line is to blame.
    pub line: u32,
    pub message: String,
}

impl Error {
    pub(crate) fn new(line: u32, message: impl Into<String>) -> Error {
        Error { line, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line != 0 {
            write!(formatter, "line {}: ", self.line)?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

thread_local! {
    static THROWN: Cell<Option<Error>> = const { Cell::new(None) };
}

#[boundary]
#[cold]
pub(crate) fn throw(line: u32, message: &str) -> Thrown {
    THROWN.set(Some(Error::new(line, message)));
    Thrown
}

/// Goes on with an error that has ended a fiber, if there is one.
pub(crate) fn rethrow() -> Outcome {
    THROWN.take().map_or(Ok(()), |error| Err(throw(error.line, &error.message)))
}

pub(crate) fn catch(_: Thrown) -> Error {
    THROWN.take().expect("only `throw` makes a `Thrown`")
}
