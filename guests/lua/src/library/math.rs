//! `math`, with the functions that Lua 5.4 keeps for compatibility with 5.3.

use std::hash::{BuildHasher, RandomState};

use super::arguments::{Args, Result, bad_argument, failure, require};
use super::values::{give, give_all, set_field, text, to_integer};
use super::{functions, new_library};
use crate::table::TableRef;
use crate::text::random::Random;
use crate::{Value, Vm, meta, number};

// Rust's standard library has no counterpart of these.
unsafe extern "C" {
    safe fn ldexp(value: f64, exponent: i32) -> f64;
    safe fn frexp(value: f64, exponent: &mut i32) -> f64;
}

pub fn open(vm: &Vm) -> TableRef<'_> {
    let library = new_library(
        vm,
        functions!("math.":
            abs, atan, fmod, log, modf, random, randomseed, tointeger, ult,
            "type" = |vm, args| number_type(vm, args),
            "atan2" = |vm, args| atan(vm, args),
            "frexp" = |vm, args| split_exponent(vm, args),
            "ldexp" = |vm, args| apply_exponent(vm, args),
            "pow" = |vm, args| give(vm, Value::Float(args.float(vm, 1)?.powf(args.float(vm, 2)?))),
            "floor" = |vm, args| round(vm, args, f64::floor),
            "ceil" = |vm, args| round(vm, args, f64::ceil),
            "max" = |vm, args| extreme(vm, args, true),
            "min" = |vm, args| extreme(vm, args, false),
            "sqrt" = |vm, args| unary(vm, args, f64::sqrt),
            "exp" = |vm, args| unary(vm, args, f64::exp),
            "log10" = |vm, args| unary(vm, args, f64::log10),
            "sin" = |vm, args| unary(vm, args, f64::sin),
            "cos" = |vm, args| unary(vm, args, f64::cos),
            "tan" = |vm, args| unary(vm, args, f64::tan),
            "asin" = |vm, args| unary(vm, args, f64::asin),
            "acos" = |vm, args| unary(vm, args, f64::acos),
            "sinh" = |vm, args| unary(vm, args, f64::sinh),
            "cosh" = |vm, args| unary(vm, args, f64::cosh),
            "tanh" = |vm, args| unary(vm, args, f64::tanh),
            "deg" = |vm, args| unary(vm, args, f64::to_degrees),
            "rad" = |vm, args| unary(vm, args, f64::to_radians),
        ),
    );
    set_field(vm, library, "pi", Value::Float(std::f64::consts::PI));
    set_field(vm, library, "huge", Value::Float(f64::INFINITY));
    set_field(vm, library, "maxinteger", Value::Integer(i64::MAX));
    set_field(vm, library, "mininteger", Value::Integer(i64::MIN));
    library
}

#[inline]
fn unary(vm: &Vm, args: Args, function: impl Fn(f64) -> f64) -> Result {
    give(vm, Value::Float(function(args.float(vm, 1)?)))
}

/// A whole float as an integer, if it fits in one.
fn narrow<'m>(whole: f64) -> Value<'m> {
    number::to_exact_integer(whole).map_or(Value::Float(whole), Value::Integer)
}

#[inline]
fn round(vm: &Vm, args: Args, function: impl Fn(f64) -> f64) -> Result {
    match args.get(vm, 1) {
        integer @ Value::Integer(_) => give(vm, integer),
        _ => give(vm, narrow(function(args.float(vm, 1)?))),
    }
}

fn abs(vm: &Vm, args: Args) -> Result {
    match args.get(vm, 1) {
        Value::Integer(integer) => give(vm, Value::Integer(integer.wrapping_abs())),
        _ => unary(vm, args, f64::abs),
    }
}

fn atan(vm: &Vm, args: Args) -> Result {
    let y = args.float(vm, 1)?;
    give(vm, Value::Float(y.atan2(if args.get(vm, 2).is_nil() { 1.0 } else { args.float(vm, 2)? })))
}

fn fmod(vm: &Vm, args: Args) -> Result {
    match (args.get(vm, 1), args.get(vm, 2)) {
        (Value::Integer(_), Value::Integer(0)) => Err(bad_argument(2, "zero")),
        (Value::Integer(left), Value::Integer(right)) => {
            give(vm, Value::Integer(left.wrapping_rem(right)))
        }
        _ => give(vm, Value::Float(args.float(vm, 1)? % args.float(vm, 2)?)),
    }
}

fn log(vm: &Vm, args: Args) -> Result {
    let value = args.float(vm, 1)?;
    let base = (!args.get(vm, 2).is_nil()).then(|| args.float(vm, 2)).transpose()?;
    let logarithm = match base {
        None => value.ln(),
        Some(2.0) => value.log2(),
        Some(10.0) => value.log10(),
        Some(base) => value.log(base),
    };
    give(vm, Value::Float(logarithm))
}

fn modf(vm: &Vm, args: Args) -> Result {
    if let integer @ Value::Integer(_) = args.get(vm, 1) {
        return give_all(vm, [integer, Value::Float(0.0)]);
    }
    let value = args.float(vm, 1)?;
    give_all(
        vm,
        [
            narrow(value.trunc()),
            Value::Float(if value.is_infinite() { 0.0 } else { value.fract() }),
        ],
    )
}

fn split_exponent(vm: &Vm, args: Args) -> Result {
    let mut exponent = 0;
    let fraction = frexp(args.float(vm, 1)?, &mut exponent);
    give_all(vm, [Value::Float(fraction), Value::Integer(exponent.into())])
}

fn apply_exponent(vm: &Vm, args: Args) -> Result {
    give(vm, Value::Float(ldexp(args.float(vm, 1)?, args.integer(vm, 2)? as i32)))
}

fn extreme(vm: &mut Vm, args: Args, is_maximum: bool) -> Result {
    args.any(vm, 1)?;
    let mut best = 1;
    for index in 2..=args.count {
        let (lesser, greater) = if is_maximum { (best, index) } else { (index, best) };
        vm.transfer_two(args.get(vm, lesser), args.get(vm, greater));
        if meta::less(vm, false)? {
            best = index;
        }
    }
    give(vm, args.get(vm, best))
}

fn tointeger(vm: &Vm, args: Args) -> Result {
    give(vm, to_integer(args.any(vm, 1)?).map_or(Value::Nil, Value::Integer))
}

fn number_type(vm: &Vm, args: Args) -> Result {
    match args.any(vm, 1)? {
        Value::Integer(_) => give(vm, text(vm, "integer")),
        Value::Float(_) => give(vm, text(vm, "float")),
        _ => give(vm, Value::Nil),
    }
}

fn ult(vm: &Vm, args: Args) -> Result {
    give(vm, Value::boolean((args.integer(vm, 1)? as u64) < args.integer(vm, 2)? as u64))
}

/// A number that differs from call to call and from run to run.
pub fn entropy() -> u64 {
    RandomState::new().hash_one(())
}

fn random(vm: &Vm, args: Args) -> Result {
    let mut generator = vm.realm().contents().library.random.borrow_mut();
    let generator = generator.get_or_insert_with(|| Random::new(entropy(), entropy()));
    let (low, high) = match args.count {
        0 => return give(vm, Value::Float(generator.next_float())),
        1 => match args.integer(vm, 1)? {
            0 => return give(vm, Value::Integer(generator.next_bits() as i64)),
            high => (1, high),
        },
        2 => (args.integer(vm, 1)?, args.integer(vm, 2)?),
        _ => return Err(failure("wrong number of arguments")),
    };
    require(low <= high, 1, "interval is empty")?;
    give(vm, Value::Integer(low.wrapping_add_unsigned(generator.up_to(high.abs_diff(low)))))
}

fn randomseed(vm: &Vm, args: Args) -> Result {
    let seeds = match args.count {
        0 => [entropy() as i64, entropy() as i64],
        _ => [args.integer(vm, 1)?, args.integer_or(vm, 2, 0)?],
    };
    vm.realm().library.random.replace(Some(Random::new(seeds[0] as u64, seeds[1] as u64)));
    give_all(vm, seeds.map(Value::Integer))
}
