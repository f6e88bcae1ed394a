//! Checking arguments, and the failures of library functions.
//!
//! Raising an error may run a message handler and so needs the mutator to itself. A library function therefore returns
//! a [`Failure`], which is plain data, and it is raised once the function's borrows have ended.

use gradal_framework::{OutOfMemory, Thrown};

use super::stack;
use crate::bytecode::NameKind;
use crate::function::{Function, FunctionRef};
use crate::native::Arguments;
use crate::string::Str;
use crate::table::TableRef;
use crate::text::pattern::PatternError;
use crate::{Value, Vm, error, meta, number};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a library function failed. It is empty if the error has already been thrown.
pub struct Failure(Option<Box<Fault>>);

enum Fault {
    Message(Vec<u8>),
    Argument(usize, Vec<u8>),
    OutOfMemory,
}

impl From<Thrown> for Failure {
    fn from(_: Thrown) -> Self {
        Self(None)
    }
}

impl From<OutOfMemory> for Failure {
    fn from(_: OutOfMemory) -> Self {
        out_of_memory()
    }
}

impl From<std::collections::TryReserveError> for Failure {
    fn from(_: std::collections::TryReserveError) -> Self {
        out_of_memory()
    }
}

impl From<PatternError> for Failure {
    fn from(error: PatternError) -> Self {
        failure(error.to_string())
    }
}

/// An error whose message gets the position of the calling function.
#[cold]
pub fn failure(message: impl Into<Vec<u8>>) -> Failure {
    Failure(Some(Box::new(Fault::Message(message.into()))))
}

#[cold]
pub fn bad_argument(index: usize, complaint: impl Into<Vec<u8>>) -> Failure {
    Failure(Some(Box::new(Fault::Argument(index, complaint.into()))))
}

#[cold]
pub fn out_of_memory() -> Failure {
    Failure(Some(Box::new(Fault::OutOfMemory)))
}

#[inline]
pub fn require(condition: bool, index: usize, complaint: &str) -> Result {
    if condition { Ok(()) } else { Err(bad_argument(index, complaint)) }
}

impl Failure {
    /// Throws the error from the native function that is running.
    #[cold]
    pub fn raise(self, vm: &mut Vm) -> Thrown {
        let message = match self.0.map(|fault| *fault) {
            None => return error::rethrow(vm),
            Some(Fault::OutOfMemory) => return error::throw_unhandled(vm, "not enough memory"),
            Some(Fault::Message(message)) => message,
            Some(Fault::Argument(index, complaint)) => argument_message(vm, index, complaint),
        };
        error::raise_at(vm, 1, message)
    }
}

fn argument_message(vm: &mut Vm, index: usize, complaint: Vec<u8>) -> Vec<u8> {
    let calls = vm.call_stack();
    let level = stack::levels(calls, calls.mutator().realm().running.get()).next();
    let name = level.and_then(stack::Level::name);
    let index = index - usize::from(name.is_some_and(|name| name.kind == NameKind::Method));
    let name = name
        .map(|name| name.name.to_vec())
        .or_else(|| level?.global_name())
        .unwrap_or_else(|| b"?".into());
    match index {
        0 => [b"calling '", &name[..], b"' on bad self"].concat(),
        _ => [format!("bad argument #{index} to '").as_bytes(), &name, b"' (", &complaint, b")"]
            .concat(),
    }
}

/// Typed access to a native function's arguments, which are numbered from 1.
#[derive(Clone, Copy)]
pub struct Args<'s> {
    pub scope: Arguments<'s>,
    /// How many were passed, whatever has been pushed on the scope since.
    pub count: usize,
}

impl<'s> Args<'s> {
    #[inline(always)]
    pub fn new(scope: Arguments<'s>) -> Self {
        Self { scope, count: scope.len() - 1 }
    }

    /// Nil if the argument is missing.
    #[inline(always)]
    pub fn get(self, vm: &Vm, index: usize) -> Value<'_> {
        if index <= self.count { self.scope.get(vm, index) } else { Value::Nil }
    }

    /// The arguments from `first` on.
    pub fn from(self, vm: &Vm, first: usize) -> impl Iterator<Item = Value<'_>> {
        (first..=self.count).map(move |index| self.scope.get(vm, index))
    }

    /// An upvalue of the running function, numbered from 0. The debug library may have put anything there.
    #[inline]
    pub fn upvalue(self, vm: &Vm, index: usize) -> Value<'_> {
        let Value::Function(function) = self.scope.get(vm, 0) else { return Value::Nil };
        Function::cell(function, index).map_or(Value::Nil, |cell| cell.value.get())
    }

    #[inline]
    pub fn set_upvalue<'m>(self, vm: &'m Vm, index: usize, value: Value<'m>) {
        if let Value::Function(function) = self.scope.get(vm, 0)
            && let Some(cell) = Function::cell(function, index)
        {
            cell.value.set(vm.heap(), value);
        }
    }

    #[cold]
    pub fn wrong_type(self, vm: &Vm, index: usize, expected: &str) -> Failure {
        let found = match self.get(vm, index) {
            _ if index > self.count => "no value".into(),
            Value::LightUserdata(_) => "light userdata".into(),
            value => error::type_name(vm, value),
        };
        bad_argument(index, format!("{expected} expected, got {found}"))
    }

    #[inline]
    pub fn any(self, vm: &Vm, index: usize) -> Result<Value<'_>> {
        require(index <= self.count, index, "value expected").map(|()| self.get(vm, index))
    }

    /// A number, which may have been passed as a string.
    #[inline]
    pub fn number(self, vm: &Vm, index: usize) -> Result<Value<'_>> {
        number::coerce(self.get(vm, index)).ok_or_else(|| self.wrong_type(vm, index, "number"))
    }

    #[inline]
    pub fn float(self, vm: &Vm, index: usize) -> Result<f64> {
        Ok(number::as_float(self.number(vm, index)?).unwrap_or_default())
    }

    #[inline(always)]
    pub fn integer(self, vm: &Vm, index: usize) -> Result<i64> {
        if let Value::Integer(integer) = self.get(vm, index) {
            Ok(integer)
        } else {
            self.convert_integer(vm, index)
        }
    }

    fn convert_integer(self, vm: &Vm, index: usize) -> Result<i64> {
        let integer = number::as_integer(self.number(vm, index)?);
        integer.ok_or_else(|| bad_argument(index, "number has no integer representation"))
    }

    #[inline]
    pub fn integer_or(self, vm: &Vm, index: usize, default: i64) -> Result<i64> {
        if self.get(vm, index).is_nil() { Ok(default) } else { self.integer(vm, index) }
    }

    /// A string. One that was passed as a number is converted in place.
    #[inline(always)]
    pub fn string(self, vm: &Vm, index: usize) -> Result<Str<'_>> {
        if let Value::String(text) = self.get(vm, index) {
            Ok(text)
        } else {
            self.convert_string(vm, index)
        }
    }

    #[inline(always)]
    pub fn bytes(self, vm: &Vm, index: usize) -> Result<&[u8]> {
        self.string(vm, index).map(|text| text.items())
    }

    fn convert_string(self, vm: &Vm, index: usize) -> Result<Str<'_>> {
        let text = meta::join(vm, &[self.get(vm, index)])
            .ok_or_else(|| self.wrong_type(vm, index, "string"))?;
        self.scope.set(index, Value::String(text));
        Ok(text)
    }

    #[inline]
    pub fn optional_bytes(self, vm: &Vm, index: usize) -> Result<Option<&[u8]>> {
        if self.get(vm, index).is_nil() { Ok(None) } else { self.bytes(vm, index).map(Some) }
    }

    /// One of `choices`.
    pub fn choice(
        self,
        vm: &Vm,
        index: usize,
        default: Option<&str>,
        choices: &[&'static str],
    ) -> Result<&'static str> {
        let name = match default {
            Some(default) if self.get(vm, index).is_nil() => default.as_bytes(),
            _ => self.bytes(vm, index)?,
        };
        let found = choices.iter().find(|choice| choice.as_bytes() == name);
        found
            .copied()
            .ok_or_else(|| bad_argument(index, [b"invalid option '", name, b"'"].concat()))
    }

    #[inline]
    pub fn table(self, vm: &Vm, index: usize) -> Result<TableRef<'_>> {
        if let Value::Table(table) = self.get(vm, index) {
            Ok(table)
        } else {
            Err(self.wrong_type(vm, index, "table"))
        }
    }

    /// A table, or an explicit nil.
    pub fn metatable(self, vm: &Vm, index: usize) -> Result<Option<TableRef<'_>>> {
        match self.get(vm, index) {
            Value::Table(table) => Ok(Some(table)),
            Value::Nil if index <= self.count => Ok(None),
            _ => Err(self.wrong_type(vm, index, "nil or table")),
        }
    }

    #[inline]
    pub fn function(self, vm: &Vm, index: usize) -> Result<FunctionRef<'_>> {
        let Value::Function(function) = self.get(vm, index) else {
            return Err(self.wrong_type(vm, index, "function"));
        };
        Ok(function)
    }
}
