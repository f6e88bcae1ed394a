//! Lua's operations in full, metamethods and errors included.
//!
//! They may run Lua code, and so collect. Each takes its operands from the transfer buffer, and leaves its result as
//! the first value there.

use gradal_framework::{Callee, MAXIMUM_TRANSFER, Outcome, boundary};

use crate::bytecode::BinaryOp;
use crate::error::{self, Operand};
use crate::native::Arguments;
use crate::number;
use crate::string::{self, Str};
use crate::table::{BadKey, Table, TableRef, flag};
use crate::text::number::{format_float, format_integer};
use crate::{Value, Vm, hooks};

/// A chain of `__index` or `__newindex` that is longer is taken for a loop.
const LONGEST_CHAIN: usize = 2000;
/// Likewise for `__call`, each link of which moves all the arguments.
const LONGEST_CALL_CHAIN: usize = 20_000;

macro_rules! events {
    ($($event:ident = $key:literal,)*) => {
        /// The keys of metatables. The binary operators come first, in the order of [`BinaryOp`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event { $($event,)* }

        impl Event {
            const ALL: [Event; Event::KEYS.len()] = [$(Event::$event,)*];
            pub const KEYS: [&'static str; [$($key,)*].len()] = [$($key,)*];
        }
    };
}

events! {
    Add = "__add", Subtract = "__sub", Multiply = "__mul", Modulo = "__mod", Power = "__pow", Divide = "__div",
    FloorDivide = "__idiv", BitAnd = "__band", BitOr = "__bor", BitXor = "__bxor", ShiftLeft = "__shl",
    ShiftRight = "__shr", Negate = "__unm", BitNot = "__bnot", Concat = "__concat", Length = "__len", Equal = "__eq",
    Less = "__lt", LessEqual = "__le", Index = "__index", NewIndex = "__newindex", Call = "__call", Close = "__close",
    Gc = "__gc", Name = "__name", Metatable = "__metatable", ToString = "__tostring", Pairs = "__pairs",
}

impl Event {
    #[inline]
    pub fn key(self, vm: &Vm) -> Str<'_> {
        vm.realm().events.items()[self as usize]
    }
}

impl From<BinaryOp> for Event {
    fn from(operator: BinaryOp) -> Event {
        Event::ALL[operator as usize]
    }
}

#[inline]
pub fn metatable<'m>(vm: &'m Vm, value: Value<'m>) -> Option<TableRef<'m>> {
    match value {
        Value::Table(table) => table.metatable(),
        Value::Userdata(userdata) => userdata.metatable.get(),
        _ => match vm.realm().metatables.items()[value.type_of() as usize].get() {
            Value::Table(shared) => Some(shared),
            _ => None,
        },
    }
}

/// Sets the metatable of a table or a userdata, or the one that all values of any other type share.
pub fn set_metatable<'m>(vm: &'m Vm, value: Value<'m>, new: Option<TableRef<'m>>) {
    match value {
        Value::Table(table) => Table::set_metatable(table, vm, new),
        Value::Userdata(userdata) => {
            new.inspect(|new| new.take_charge_of(vm, userdata.erase()));
            userdata.metatable.set(vm.heap(), new);
        }
        _ => {
            // Inline caches may have a cell of the old one.
            metatable(vm, value).inspect(|old| old.retire_properties(vm));
            vm.realm().metatables.items()[value.type_of() as usize]
                .set(vm.heap(), new.map_or(Value::Nil, Value::Table));
        }
    }
}

#[inline]
pub fn metamethod<'m>(vm: &'m Vm, value: Value<'m>, event: Event) -> Value<'m> {
    metatable(vm, value).map_or(Value::Nil, |metatable| metatable.metamethod(vm, event))
}

/// Puts `__call` handlers in front of the value to be called until that is a function.
#[boundary]
pub(crate) fn resolve_callee(vm: &mut Vm) -> Outcome {
    let mut hops = 0;
    while !matches!(vm.transfer_get(0), Value::Function(_)) {
        let callee = vm.transfer_get(0);
        let handler = metamethod(vm, callee, Event::Call);
        if handler.is_nil() {
            let name = error::type_name(vm, callee);
            return Err(error::type_error(vm, "call", name, Operand::Callee));
        }
        hops += 1;
        if hops > LONGEST_CALL_CHAIN || vm.transfer_len() > MAXIMUM_TRANSFER {
            return Err(error::raise(vm, "stack overflow"));
        }
        vm.transfer_prepend(handler);
    }
    Ok(())
}

/// Calls the first value on the rest, and leaves all its results.
#[inline]
pub fn call(vm: &mut Vm) -> Outcome {
    loop {
        if let Value::Function(function) = vm.transfer_get(0) {
            vm.prepare_call(Callee::unprofiled(function.target));
            return vm.call();
        }
        resolve_callee(vm)?;
    }
}

/// Where reading a key has led.
enum Lookup<'m> {
    Found(Value<'m>),
    /// A function to call on this value.
    Handler(Value<'m>, Value<'m>),
    NotIndexable(Value<'m>, Operand),
    Endless,
}

#[inline]
fn look_up<'m>(vm: &'m Vm, mut object: Value<'m>, key: Value<'m>) -> Lookup<'m> {
    for hop in 0..LONGEST_CHAIN {
        let own = if let Value::Table(table) = object { Some(table.get(key)) } else { None };
        if let Some(value) = own.filter(|value| !value.is_nil()) {
            return Lookup::Found(value);
        }
        match metamethod(vm, object, Event::Index) {
            Value::Nil if own.is_some() => return Lookup::Found(Value::Nil),
            Value::Nil => {
                return Lookup::NotIndexable(
                    object,
                    if hop == 0 { Operand::Left } else { Operand::Unnamed },
                );
            }
            handler @ Value::Function(_) => return Lookup::Handler(handler, object),
            next => object = next,
        }
    }
    Lookup::Endless
}

/// `object[key]`, unless that takes a call or fails.
#[boundary(read_only)]
pub fn try_index<'m>(vm: &'m Vm, object: Value<'m>, key: Value<'m>) -> Option<Value<'m>> {
    if let Lookup::Found(value) = look_up(vm, object, key) { Some(value) } else { None }
}

/// `object[key]`.
pub fn index(vm: &mut Vm) -> Outcome {
    let key = vm.transfer_get(1);
    match look_up(vm, vm.transfer_get(0), key) {
        Lookup::Found(value) => vm.transfer_one(value),
        Lookup::Handler(handler, object) => {
            vm.transfer_three(handler, object, key);
            return call(vm);
        }
        Lookup::NotIndexable(object, operand) => {
            let name = error::type_name(vm, object);
            return Err(error::type_error(vm, "index", name, operand));
        }
        Lookup::Endless => return Err(error::raise(vm, "'__index' chain too long; possible loop")),
    }
    Ok(())
}

/// `table[key] = value`, unless that takes a metamethod or fails. Says whether it is done.
#[boundary]
#[inline]
pub fn try_set_index<'m>(
    vm: &'m Vm,
    table: TableRef<'m>,
    key: Value<'m>,
    value: Value<'m>,
    is_named: bool,
) -> bool {
    (table.lacks_metamethod(flag::MAY_NEWINDEX) || !table.get(key).is_nil())
        && set_raw(vm, table, key, value, is_named).is_ok()
}

#[inline(always)]
fn set_raw<'m>(
    vm: &'m Vm,
    table: TableRef<'m>,
    key: Value<'m>,
    value: Value<'m>,
    is_named: bool,
) -> Result<(), BadKey> {
    match key {
        Value::String(key) if is_named => table.set_field(vm, key, value),
        _ => return table.set(vm, key, value),
    }
    Ok(())
}

impl BadKey {
    pub fn message(self) -> &'static str {
        match self {
            BadKey::Nil => "table index is nil",
            BadKey::NotANumber => "table index is NaN",
        }
    }
}

/// `object[key] = value`. `is_named` says that the key is a name in the program.
pub fn set_index(vm: &mut Vm, is_named: bool) -> Outcome {
    let (mut object, key, value) = (vm.transfer_get(0), vm.transfer_get(1), vm.transfer_get(2));
    for hop in 0..LONGEST_CHAIN {
        let handler = metamethod(vm, object, Event::NewIndex);
        match (object, handler) {
            (Value::Table(table), _) if handler.is_nil() || !table.get(key).is_nil() => {
                return set_raw(vm, table, key, value, is_named)
                    .map_err(|bad| error::raise(vm, bad.message()));
            }
            (_, Value::Nil) => {
                let name = error::type_name(vm, object);
                return Err(error::type_error(
                    vm,
                    "index",
                    name,
                    if hop == 0 { Operand::Left } else { Operand::Unnamed },
                ));
            }
            (_, Value::Function(_)) => {
                vm.transfer_all([handler, object, key, value]);
                return call(vm);
            }
            _ => object = handler,
        }
    }
    Err(error::raise(vm, "'__newindex' chain too long; possible loop"))
}

/// Calls the metamethod of either operand, if one has it.
fn call_binary(vm: &mut Vm, event: Event) -> Option<Outcome> {
    let (left, right) = (vm.transfer_get(0), vm.transfer_get(1));
    let handler = [left, right]
        .into_iter()
        .map(|operand| metamethod(vm, operand, event))
        .find(|found| !found.is_nil())?;
    vm.transfer_three(handler, left, right);
    Some(call(vm))
}

fn operator_error(vm: &mut Vm, is_bitwise: bool) -> Outcome {
    let (left, right) = (vm.transfer_get(0), vm.transfer_get(1));
    if left.is_number() && right.is_number() {
        let operand =
            if number::as_integer(left).is_none() { Operand::Left } else { Operand::Right };
        let message =
            format!("number{} has no integer representation", error::variable(vm, operand));
        return Err(error::raise(vm, message));
    }
    let (culprit, operand) =
        if left.is_number() { (right, Operand::Right) } else { (left, Operand::Left) };
    let name = error::type_name(vm, culprit);
    Err(error::type_error(
        vm,
        if is_bitwise { "perform bitwise operation on" } else { "perform arithmetic on" },
        name,
        operand,
    ))
}

/// `left operator right`.
pub fn arithmetic(vm: &mut Vm, operator: BinaryOp) -> Outcome {
    let (left, right) = (vm.transfer_get(0), vm.transfer_get(1));
    match (operator.on_numbers(left, right), left, right) {
        (Some(result), ..) => vm.transfer_one(result),
        (None, Value::Integer(_), Value::Integer(_)) => {
            let is_modulo = operator == BinaryOp::Modulo;
            return Err(error::raise(
                vm,
                if is_modulo { "attempt to perform 'n%0'" } else { "attempt to divide by zero" },
            ));
        }
        _ => {
            return call_binary(vm, operator.into())
                .unwrap_or_else(|| operator_error(vm, operator.is_bitwise()));
        }
    }
    Ok(())
}

/// `-operand`, or `~operand` if `is_bitwise`.
pub fn negate(vm: &mut Vm, is_bitwise: bool) -> Outcome {
    let operand = vm.transfer_get(0);
    match (operand, number::as_integer(operand)) {
        (_, Some(integer)) if is_bitwise => vm.transfer_one(Value::Integer(!integer)),
        (Value::Integer(integer), _) => vm.transfer_one(Value::Integer(integer.wrapping_neg())),
        (Value::Float(float), _) if !is_bitwise => vm.transfer_one(Value::Float(-float)),
        _ => {
            vm.transfer_two(operand, operand);
            let event = if is_bitwise { Event::BitNot } else { Event::Negate };
            return call_binary(vm, event).unwrap_or_else(|| operator_error(vm, is_bitwise));
        }
    }
    Ok(())
}

/// `#operand`.
pub fn length(vm: &mut Vm) -> Outcome {
    let operand = vm.transfer_get(0);
    match (operand, metamethod(vm, operand, Event::Length)) {
        (Value::String(string), _) => vm.transfer_one(Value::Integer(string.len() as i64)),
        (Value::Table(table), Value::Nil) => vm.transfer_one(Value::Integer(table.border())),
        (_, Value::Nil) => {
            let name = error::type_name(vm, operand);
            return Err(error::type_error(vm, "get length of", name, Operand::Left));
        }
        (_, handler) => {
            vm.transfer_three(handler, operand, operand);
            return call(vm);
        }
    }
    Ok(())
}

/// `left == right`.
pub fn equal(vm: &mut Vm) -> Outcome<bool> {
    match (vm.transfer_get(0), vm.transfer_get(1)) {
        (left, right) if left.raw_equals(right) => Ok(true),
        (Value::Table(_), Value::Table(_)) | (Value::Userdata(_), Value::Userdata(_)) => {
            Ok(call_binary(vm, Event::Equal).transpose()?.is_some() && vm.transfer_get(0).is_true())
        }
        _ => Ok(false),
    }
}

/// `left < right`, or with `or_equal` `left <= right`.
pub fn less(vm: &mut Vm, or_equal: bool) -> Outcome<bool> {
    if let Some(result) = number::primitive_less(vm.transfer_get(0), vm.transfer_get(1), or_equal) {
        return Ok(result);
    }
    if let Some(outcome) = call_binary(vm, if or_equal { Event::LessEqual } else { Event::Less }) {
        return outcome.map(|()| vm.transfer_get(0).is_true());
    }
    let (left, right) = (vm.transfer_get(0), vm.transfer_get(1));
    let names = (error::type_name(vm, left), error::type_name(vm, right));
    // As in Lua 5.3, `not (right < left)` stands in for a missing `__le`.
    vm.transfer_two(right, left);
    if or_equal
        && [left, right].iter().any(|&operand| !metamethod(vm, operand, Event::Less).is_nil())
    {
        drop(names);
        return less(vm, false).map(|is_less| !is_less);
    }
    Err(match names {
        (left, right) if left == right => {
            error::raise(vm, format!("attempt to compare two {left} values"))
        }
        (left, right) => error::raise(vm, format!("attempt to compare {left} with {right}")),
    })
}

/// Joins strings and numbers. Gives `None` if one is neither, or if there is no memory for the result.
#[inline]
pub fn join<'m>(vm: &'m Vm, values: &[Value<'m>]) -> Option<Str<'m>> {
    /// Longer strings are worth not copying twice.
    const SHORT: usize = 256;
    let mut length = 0usize;
    let mut has_numbers = false;
    for value in values {
        match value {
            Value::String(string) => length += string.len(),
            Value::Integer(_) | Value::Float(_) => has_numbers = true,
            _ => return None,
        }
    }
    if !has_numbers {
        let fill = |writer: &mut gradal_framework::ByteWriter<'_>| {
            values.iter().for_each(|value| {
                if let Value::String(string) = value {
                    writer.write(string.items())
                }
            });
        };
        return vm.heap().try_allocate_bytes_with(Default::default(), length, fill).ok();
    }
    let mut text = vm.realm().contents().scratch.borrow_mut();
    text.clear();
    text.try_reserve(length).ok()?;
    for &value in values {
        match value {
            Value::String(string) => text.extend_from_slice(string.items()),
            Value::Integer(integer) => format_integer(integer, &mut text),
            Value::Float(float) => format_float(float, &mut text),
            _ => {}
        }
    }
    let joined = string::try_join(vm, &[&text]).ok();
    text.clear();
    text.shrink_to(SHORT * SHORT);
    joined
}

/// Concatenates all the values in the transfer buffer, from right to left.
pub fn concatenate(vm: &mut Vm) -> Outcome {
    let is_text = |value: Value<'_>| value.is_number() || matches!(value, Value::String(_));
    vm.scope_of_transfer(|vm, operands| {
        let mut count = operands.len();
        while count > 1 {
            let run =
                (0..count).rev().take_while(|&index| is_text(operands.get(vm, index))).count();
            if run >= 2 {
                let values: Vec<_> =
                    (count - run..count).map(|index| operands.get(vm, index)).collect();
                let joined = join(vm, &values)
                    .ok_or_else(|| error::throw_unhandled(vm, "not enough memory"))?;
                count -= run - 1;
                operands.set(count - 1, Value::String(joined));
                continue;
            }
            vm.transfer_two(operands.get(vm, count - 2), operands.get(vm, count - 1));
            call_binary(vm, Event::Concat).unwrap_or_else(|| {
                let culprit =
                    if is_text(operands.get(vm, count - 2)) { count - 1 } else { count - 2 };
                let name = error::type_name(vm, operands.get(vm, culprit));
                Err(error::type_error(vm, "concatenate", name, Operand::Nth(culprit)))
            })?;
            count -= 1;
            operands.set(count - 1, vm.transfer_get(0));
        }
        vm.transfer_one(operands.get(vm, 0));
        Ok(())
    })
}

/// Runs the finalizers that are due. An error in one becomes a warning.
pub fn run_finalizers(vm: &mut Vm) {
    if vm.realm().is_finalizing.replace(true) {
        return;
    }
    while let Some(object) = vm.heap().next_finalizable() {
        let value = object
            .downcast()
            .map(Value::Table)
            .or_else(|| object.downcast().map(Value::Userdata))
            .unwrap_or_default();
        let finalizer = metamethod(vm, value, Event::Gc);
        if !finalizer.is_nil() {
            vm.transfer_three(vm.realm().finalizer_caller.get(), finalizer, value);
            if hooks::suppressed(vm, |vm| error::protect(vm, call)).is_err() {
                let message = match error::take(vm) {
                    Value::String(message) => message.items(),
                    _ => b"error object is not a string",
                };
                vm.realm().library.warn(&[b"error in __gc (", message, b")"].concat());
            }
        }
    }
    vm.realm().is_finalizing.set(false);
}

/// A native function that calls its first argument on its second.
pub(crate) fn call_finalizer(vm: &mut Vm, arguments: Arguments<'_>) -> Outcome {
    vm.transfer_two(arguments.get(vm, 1), arguments.get(vm, 2));
    call(vm)
}
