//! The usual cases of the hottest library functions, done at the call's step with no frame, and in sight of the partial
//! evaluator. Everything else, errors included, is left to the native function.

use gradal_framework::{Data, boundary, capture, deoptimize, in_compiled_code};

use super::fields::{Answer, POLYMORPHISM};
use super::step::{Step, case};
use super::{items, learn, loops};
use crate::string::{self, Str};
use crate::table::{TableRef, flag};
use crate::{Value, Vm, number};

/// A call's step has used its handler for `setmetatable`.
pub const SETS_METATABLE: u16 = case::TABLES;
/// A metatable with one of these takes more than a change of shape.
pub const UNUSUAL_METATABLE: u16 = flag::MAY_NEWINDEX | flag::MAY_GC | flag::MAY_MODE;

macro_rules! builtins {
    ($($builtin:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
        #[repr(u8)]
        pub enum Builtin { None, $($builtin,)* }

        impl Builtin {
            pub fn named(name: &str) -> Builtin {
                match name {
                    $($name => Builtin::$builtin,)*
                    _ => Builtin::None,
                }
            }
        }
    };
}

builtins! {
    Assert = "assert", GetMetatable = "getmetatable", Ipairs = "ipairs", IpairsStep = "ipairs.step", Next = "next",
    Pairs = "pairs", RawEqual = "rawequal", RawGet = "rawget", Select = "select", SetMetatable = "setmetatable",
    Type = "type",
    Abs = "math.abs", Ceil = "math.ceil", Cos = "math.cos", Exp = "math.exp", Floor = "math.floor", Max = "math.max",
    Min = "math.min", Sin = "math.sin", Sqrt = "math.sqrt",
    Byte = "string.byte", Char = "string.char", Len = "string.len", Sub = "string.sub",
    Insert = "table.insert", Remove = "table.remove",
}

/// Replaces the call in the transfer buffer by its results, and says whether it could.
#[capture]
#[inline(always)]
pub fn run(vm: &Vm, step: &Step, builtin: Builtin) -> bool {
    // A hook must see the call.
    (in_compiled_code() || !vm.realm().is_hooked.get()) && attempt(vm, step, builtin)
}

/// After [`run`] has declined. Says whether the call is done after all.
#[capture]
#[inline(always)]
pub fn decline(vm: &mut Vm, step: &Step, builtin: Builtin) -> bool {
    if step.seen.allows(case::GENERIC) {
        return false;
    }
    deoptimize();
    if builtin == Builtin::SetMetatable
        && !vm.realm().is_hooked.get()
        && learn::from_set_metatable(vm, step)
    {
        return true;
    }
    step.seen.add(case::GENERIC);
    false
}

#[capture]
#[inline(never)]
fn attempt(vm: &Vm, step: &Step, builtin: Builtin) -> bool {
    let (count, first, second) =
        (vm.transfer_len().wrapping_sub(1), vm.transfer_get(1), vm.transfer_get(2));
    let result = match builtin {
        Builtin::Assert if first.is_true() => {
            vm.transfer_skip(1);
            return true;
        }
        Builtin::Select => return select(vm, count, first),
        Builtin::Pairs | Builtin::Ipairs => {
            let Value::Table(table) = first else { return false };
            if builtin == Builtin::Ipairs {
                vm.transfer_three(vm.realm().ipairs_step.get_constant(), first, Value::Integer(0));
            } else if table.lacks_metamethod(flag::MAY_PAIRS) {
                vm.transfer_three(vm.realm().next.get_constant(), first, Value::Nil);
            } else {
                return false;
            }
            return true;
        }
        Builtin::Insert if count == 2 => return append(vm, step, first, second),
        Builtin::Remove if count == 1 => pop(vm, step, first),
        Builtin::Type if count > 0 => Some(Value::String(type_name(vm, first))),
        Builtin::GetMetatable => get_metatable(first),
        Builtin::SetMetatable => set_metatable(vm, step, first, second),
        Builtin::RawEqual if count >= 2 => Some(Value::boolean(first.raw_equals(second))),
        Builtin::RawGet if count >= 2 => {
            if let Value::Table(table) = first {
                Some(table.get(second))
            } else {
                None
            }
        }
        Builtin::Abs | Builtin::Ceil | Builtin::Floor => whole_or_float(step, builtin, first),
        Builtin::Cos | Builtin::Exp | Builtin::Sin | Builtin::Sqrt => {
            real_function(step, builtin, first)
        }
        Builtin::Max | Builtin::Min if count == 2 => {
            extreme(step, builtin == Builtin::Max, first, second)
        }
        Builtin::Len => {
            if let Value::String(string) = first {
                Some(Value::Integer(string.len() as i64))
            } else {
                None
            }
        }
        Builtin::Byte if count <= 3 => return byte(vm, step, count, first, second),
        Builtin::Char if count == 1 => match first {
            Value::Integer(code) if code as u64 <= 255 => {
                Some(Value::String(string::character(vm, code as u8)))
            }
            _ => None,
        },
        Builtin::Sub => substring(
            vm,
            step,
            first,
            second,
            if count > 2 { vm.transfer_get(3) } else { Value::Integer(-1) },
        ),
        _ => None,
    };
    let Some(result) = result else { return false };
    vm.transfer_one(result);
    true
}

#[capture]
#[inline(always)]
fn type_name<'m>(vm: &'m Vm, value: Value<'m>) -> Str<'m> {
    vm.realm().type_names.items()[value.type_of() as usize]
}

#[capture]
#[inline(always)]
fn select<'m>(vm: &'m Vm, count: usize, selector: Value<'m>) -> bool {
    match selector {
        Value::Integer(index) if index > 0 => {
            vm.transfer_skip((index as usize).min(count).wrapping_add(1))
        }
        Value::String(text) if text.len() == 1 && text.items()[0] == b'#' => {
            vm.transfer_one(Value::Integer((count as i64).wrapping_sub(1)));
        }
        _ => return false,
    }
    true
}

#[capture]
#[inline(always)]
fn get_metatable(object: Value<'_>) -> Option<Value<'_>> {
    let Value::Table(table) = object else { return None };
    match table.metatable() {
        None => Some(Value::Nil),
        Some(metatable) if !metatable.has_flag(flag::MAY_METATABLE) => {
            Some(Value::Table(metatable))
        }
        Some(_) => None,
    }
}

#[capture]
#[inline(always)]
fn set_metatable<'m>(
    vm: &'m Vm,
    step: &Step,
    object: Value<'m>,
    metatable: Value<'m>,
) -> Option<Value<'m>> {
    if !step.seen.has_seen(SETS_METATABLE) {
        return None;
    }
    let (Value::Table(table), Value::Table(metatable)) = (object, metatable) else { return None };
    let handler = step.handler.get(vm.heap())?;
    let Answer::Known(index) = handler.lookup.fetch(vm, step, metatable, true) else { return None };
    let prototype =
        if let Value::Table(prototype) = index { Some(prototype.shape()) } else { None };
    if metatable.has_flag(UNUSUAL_METATABLE) {
        return None;
    }
    #[explode]
    for index in 0..POLYMORPHISM {
        let transition = &handler.transitions.cases[index];
        let shape = transition.successor.get(vm.heap())?;
        if (shape.prototype.is_none() || shape.is_plain())
            && transition.shape.holds(table.shape())
            && shape.prototype == prototype
        {
            // SAFETY: a table of this shape has no metatable, and has become that shape for this very prototype.
            unsafe { table.adopt_metatable(vm, metatable, shape) };
            return Some(object);
        }
    }
    None
}

#[capture]
#[inline(always)]
fn plain_list<'m>(step: &Step, object: Value<'m>) -> Option<TableRef<'m>> {
    match object {
        Value::Table(table)
            if step.finds_no_metamethod(table, flag::MAY_LEN | flag::MAY_NEWINDEX) =>
        {
            Some(table)
        }
        _ => None,
    }
}

#[capture]
#[inline(always)]
fn append<'m>(vm: &'m Vm, step: &Step, list: Value<'m>, value: Value<'m>) -> bool {
    let Some(table) = plain_list(step, list) else { return false };
    let key = items::border(step, table).wrapping_add(1);
    if !items::write_item(vm, step, table, key, value) {
        gradal_framework::rarely();
        items::write_slowly(vm, step, table, Value::Integer(key), value);
    }
    vm.transfer_none();
    true
}

#[capture]
#[inline(always)]
fn pop<'m>(vm: &'m Vm, step: &Step, list: Value<'m>) -> Option<Value<'m>> {
    let table = plain_list(step, list)?;
    let key = items::border(step, table);
    let item = loops::filled_item(step, table, key)?;
    if !items::write_item(vm, step, table, key, Value::Nil) {
        gradal_framework::rarely();
        items::write_slowly(vm, step, table, Value::Integer(key), Value::Nil);
    }
    Some(item)
}

/// A number as a float, by the types that the step has seen.
#[capture]
#[inline(always)]
fn profiled_float(step: &Step, value: Value<'_>) -> Option<f64> {
    if let Value::Float(float) = value {
        step.seen.enter(case::FLOAT_INTEGER);
        Some(float)
    } else if let Value::Integer(integer) = value {
        step.seen.enter(case::INTEGER_FLOAT);
        Some(integer as f64)
    } else {
        None
    }
}

#[capture]
#[inline(always)]
fn whole_or_float<'m>(step: &Step, builtin: Builtin, value: Value<'m>) -> Option<Value<'m>> {
    if let Value::Integer(integer) = value {
        step.seen.enter(case::INTEGER_FLOAT);
        return Some(Value::Integer(if builtin == Builtin::Abs {
            integer.wrapping_abs()
        } else {
            integer
        }));
    }
    let float = profiled_float(step, value)?;
    if builtin == Builtin::Abs {
        return Some(Value::Float(float.abs()));
    }
    Some(Value::Integer(number::to_exact_integer(if builtin == Builtin::Floor {
        float.floor()
    } else {
        float.ceil()
    })?))
}

#[boundary(pure)]
#[inline(always)]
fn transcendental(builtin: Builtin, argument: f64) -> f64 {
    match builtin {
        Builtin::Cos => argument.cos(),
        Builtin::Sin => argument.sin(),
        _ => argument.exp(),
    }
}

#[capture]
#[inline(always)]
fn real_function<'m>(step: &Step, builtin: Builtin, value: Value<'m>) -> Option<Value<'m>> {
    let argument = profiled_float(step, value)?;
    Some(Value::Float(if builtin == Builtin::Sqrt {
        argument.sqrt()
    } else {
        transcendental(builtin, argument)
    }))
}

#[capture]
#[inline(always)]
fn extreme<'m>(
    step: &Step,
    is_maximum: bool,
    first: Value<'m>,
    second: Value<'m>,
) -> Option<Value<'m>> {
    let (lower, upper) = if is_maximum { (first, second) } else { (second, first) };
    let takes_second = match (lower, upper) {
        (Value::Integer(lower), Value::Integer(upper)) => {
            step.seen.enter(case::INTEGERS);
            return Some(Value::Integer(if is_maximum {
                lower.max(upper)
            } else {
                lower.min(upper)
            }));
        }
        (Value::Float(lower), Value::Float(upper)) => {
            step.seen.enter(case::FLOATS);
            lower < upper
        }
        (Value::Integer(lower), Value::Float(upper)) => {
            step.seen.enter(case::INTEGER_FLOAT);
            number::mixed_less(lower, upper, true, false)
        }
        (Value::Float(lower), Value::Integer(upper)) => {
            step.seen.enter(case::FLOAT_INTEGER);
            number::mixed_less(upper, lower, false, false)
        }
        _ => return None,
    };
    Some(if takes_second { second } else { first })
}

/// One byte, or none past the end.
#[capture]
#[inline(always)]
fn byte<'m>(vm: &'m Vm, step: &Step, count: usize, text: Value<'m>, position: Value<'m>) -> bool {
    let (Value::String(text), Value::Integer(position)) =
        (text, if count == 1 { Value::Integer(1) } else { position })
    else {
        return false;
    };
    if count == 3 && !matches!(vm.transfer_get(3), Value::Integer(last) if last == position) {
        return false;
    }
    let index = (position as usize).wrapping_sub(1);
    if index < text.len() {
        vm.transfer_one(Value::Integer(text.items()[index] as i64));
    } else if position > 0 {
        step.seen.enter(case::NIL);
        vm.transfer_none();
    } else {
        return false;
    }
    true
}

#[boundary(read_only)]
#[inline(always)]
fn slice<'m>(vm: &'m Vm, text: Str<'m>, first: i64, last: i64) -> Str<'m> {
    string::slice(vm, text, first, last)
}

#[capture]
#[inline(always)]
fn substring<'m>(
    vm: &'m Vm,
    step: &Step,
    text: Value<'m>,
    first: Value<'m>,
    last: Value<'m>,
) -> Option<Value<'m>> {
    let (Value::String(text), Value::Integer(first), Value::Integer(last)) = (text, first, last)
    else {
        return None;
    };
    let index = (first as usize).wrapping_sub(1);
    if (!in_compiled_code() || step.seen.has_seen(case::STRINGS))
        && first == last
        && index < text.len()
    {
        step.seen.enter(case::STRINGS);
        return Some(Value::String(string::character(vm, text.items()[index])));
    }
    step.seen.enter(case::LOOKUP);
    Some(Value::String(slice(vm, text, first, last)))
}
