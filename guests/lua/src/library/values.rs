//! Making results, and other small operations on values that several libraries share.

use std::hash::BuildHasher;
use std::ops::{Deref, DerefMut};

use gradal_framework::MAXIMUM_TRANSFER;

use super::arguments::{Result, failure};
use crate::meta::{self, Event};
use crate::table::TableRef;
use crate::text::number::{format_float, format_integer};
use crate::{Value, Vm, coroutine, error, number, string};

/// A string whose size a program does not control.
pub fn text(vm: &Vm, bytes: impl AsRef<[u8]>) -> Value<'_> {
    Value::String(string::new(vm, bytes.as_ref()))
}

/// A string of any size.
#[inline]
pub fn try_text<'m>(vm: &'m Vm, bytes: &[u8]) -> Result<Value<'m>> {
    Ok(Value::String(if let [byte] = *bytes {
        string::character(vm, byte)
    } else {
        string::try_join(vm, &[bytes])?
    }))
}

/// Returns one value from a library function.
#[inline(always)]
pub fn give(vm: &Vm, value: Value<'_>) -> Result {
    vm.transfer_one(value);
    Ok(())
}

#[inline(always)]
pub fn give_all<'m>(vm: &Vm, values: impl IntoIterator<Item = Value<'m>>) -> Result {
    vm.transfer_all(values);
    Ok(())
}

/// Checks that a function can return `count` values.
pub fn make_room(count: usize, complaint: &str) -> Result {
    if count < MAXIMUM_TRANSFER {
        Ok(())
    } else {
        Err(failure(format!("stack overflow ({complaint})")))
    }
}

pub fn field<'m>(vm: &'m Vm, table: TableRef<'m>, name: &str) -> Value<'m> {
    table.get_string(string::new(vm, name.as_bytes()))
}

pub fn set_field<'m>(vm: &'m Vm, table: TableRef<'m>, name: &str, value: Value<'m>) {
    table.set_field(vm, string::new(vm, name.as_bytes()), value);
}

/// The raw entries of a table.
pub fn entries<'m>(table: TableRef<'m>) -> impl Iterator<Item = (Value<'m>, Value<'m>)> {
    let all =
        std::iter::successors(table.entry_from(0), move |&(cursor, ..)| table.entry_from(cursor));
    all.map(|(_, key, value)| (key, value))
}

/// A number with an integer's value, or a string that spells one.
pub fn to_integer(value: Value<'_>) -> Option<i64> {
    number::as_integer(number::coerce(value)?)
}

/// A byte position as Lua counts it, from 1 or back from the end. It is 0 if that lies before the start.
#[inline]
pub fn position(index: i64, length: usize) -> usize {
    if index >= 0 {
        index as usize
    } else {
        (length + 1).saturating_sub(index.unsigned_abs() as usize)
    }
}

/// Bytes on their way to becoming a string. It has the realm's scratch space until [`Buffer::finish`], so that
/// building a string usually allocates nothing else.
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Larger scratch space is freed after use.
    const KEPT: usize = 1 << 16;

    #[inline]
    pub fn new(vm: &Vm) -> Self {
        Self(vm.realm().scratch.take())
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> Result {
        self.0.try_reserve(bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// Appends a string or a number, and says whether the value is one.
    #[inline]
    pub fn append_value(&mut self, value: Value<'_>) -> Result<bool> {
        match value {
            Value::String(string) => self.append(string.items())?,
            Value::Integer(integer) => format_integer(integer, self),
            Value::Float(float) => format_float(float, self),
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, vm: &Vm) -> Result<Value<'_>> {
        let string = try_text(vm, &self.0);
        self.release(vm);
        string
    }

    #[inline]
    pub fn release(mut self, vm: &Vm) {
        if self.0.capacity() <= Self::KEPT {
            self.0.clear();
            vm.realm().scratch.replace(self.0);
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

/// What stands for a value's address in `%p` and `tostring`. Objects move, so it is a number of their own.
pub fn address(vm: &Vm, value: Value<'_>) -> Option<u64> {
    /// The reference keeps one copy of strings up to this length, which programs can tell from their addresses.
    const SHORT: usize = 40;
    match value {
        Value::LightUserdata(address) => Some(address as u64),
        Value::String(short) if short.len() <= SHORT => {
            Some(rustc_hash::FxBuildHasher.hash_one(short.items()))
        }
        Value::String(long) => Some(long.identity(vm.heap()).into()),
        _ => value.object().map(|object| object.identity(vm.heap()).into()),
    }
}

pub fn format_address(address: u64) -> String {
    format!("{address:#014x}")
}

/// Replaces the value in the transfer buffer by its string, as `tostring` gives it.
pub fn to_string(vm: &mut Vm) -> Result {
    let value = vm.transfer_get(0);
    let handler = meta::metamethod(vm, value, Event::ToString);
    if !handler.is_nil() {
        vm.transfer_two(handler, value);
        coroutine::unwinding(vm, meta::call)?;
        let result = vm.transfer_get(0);
        let string = if let Value::String(string) = result {
            Some(string)
        } else {
            meta::join(vm, &[result])
        };
        return give(
            vm,
            Value::String(string.ok_or_else(|| failure("'__tostring' must return a string"))?),
        );
    }
    let string = match value {
        Value::String(_) => value,
        Value::Nil => text(vm, "nil"),
        Value::True => text(vm, "true"),
        Value::False => text(vm, "false"),
        Value::Integer(integer) => text(vm, itoa::Buffer::new().format(integer)),
        Value::Float(float) => {
            let mut buffer = Buffer::new(vm);
            format_float(float, &mut buffer);
            buffer.finish(vm)?
        }
        _ => {
            let address = format_address(address(vm, value).unwrap_or_default());
            text(vm, format!("{}: {address}", error::type_name(vm, value)))
        }
    };
    give(vm, string)
}
