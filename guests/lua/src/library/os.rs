//! `os`.

use std::os::unix::ffi::OsStrExt;

use super::arguments::{Args, Result, bad_argument, failure};
use super::io::{give_error, give_exit_status, give_outcome};
use super::system::{self, os_text};
use super::values::{Buffer, give, text, to_integer};
use super::{functions, new_library};
use crate::table::{Table, TableRef};
use crate::text::date::{self, Date, DateError};
use crate::{Value, Vm, meta};

pub fn open(vm: &Vm) -> TableRef<'_> {
    new_library(
        vm,
        functions!("os.": clock, date, difftime, execute, exit, getenv, remove, rename, setlocale, time, tmpname,),
    )
}

fn clock(vm: &Vm, _: Args) -> Result {
    give(vm, Value::Float(system::processor_time()))
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() as i64)
}

fn date(vm: &mut Vm, args: Args) -> Result {
    let format = args.optional_bytes(vm, 1)?.unwrap_or(b"%c");
    let time = args.integer_or(vm, 2, now())?;
    let (format, is_utc) = format.strip_prefix(b"!").map_or((format, false), |rest| (rest, true));
    let unrepresentable = || failure("date result cannot be represented in this installation");
    if format == b"*t" {
        let date = Date::at(time, is_utc).ok_or_else(unrepresentable)?;
        let table = args.scope.push(vm, Value::Table(Table::with_fields(vm, 9)));
        write_fields(vm, args, table, &date)?;
        return give(vm, args.scope.get(vm, table));
    }
    let mut out = Buffer::new(vm);
    date::format(format, time, is_utc, &mut out).map_err(|error| match error {
        DateError::Unrepresentable => unrepresentable(),
        DateError::InvalidConversion(rest) => {
            bad_argument(1, [b"invalid conversion specifier '", rest, b"'"].concat())
        }
    })?;
    give(vm, out.finish(vm)?)
}

/// Stores a date in the table at `place` in the scope.
fn write_fields(vm: &mut Vm, args: Args, place: usize, Date(date): &Date) -> Result {
    let number = |value: i32, origin: i64| Value::Integer(i64::from(value) + origin);
    for index in 0..8 + usize::from(date.tm_isdst >= 0) {
        let (name, value) = [
            ("year", number(date.tm_year, 1900)),
            ("month", number(date.tm_mon, 1)),
            ("day", number(date.tm_mday, 0)),
            ("hour", number(date.tm_hour, 0)),
            ("min", number(date.tm_min, 0)),
            ("sec", number(date.tm_sec, 0)),
            ("yday", number(date.tm_yday, 1)),
            ("wday", number(date.tm_wday, 1)),
            ("isdst", Value::boolean(date.tm_isdst > 0)),
        ][index];
        vm.transfer_three(args.scope.get(vm, place), text(vm, name), value);
        meta::set_index(vm, true)?;
    }
    Ok(())
}

fn read_field<'m>(vm: &'m mut Vm, args: Args, name: &str) -> Result<Value<'m>> {
    vm.transfer_two(args.get(vm, 1), text(vm, name));
    meta::index(vm)?;
    Ok(vm.transfer_get(0))
}

fn read_number(
    vm: &mut Vm,
    args: Args,
    name: &str,
    default: Option<i32>,
    origin: i64,
) -> Result<i32> {
    let value = read_field(vm, args, name)?;
    let (number, complaint) = match to_integer(value) {
        Some(integer) => (integer.saturating_sub(origin).try_into().ok(), "is out-of-bound"),
        None if value.is_nil() => (default, "missing in date table"),
        None => (None, "is not an integer"),
    };
    number.ok_or_else(|| failure(format!("field '{name}' {complaint}")))
}

fn time(vm: &mut Vm, args: Args) -> Result {
    if args.get(vm, 1).is_nil() {
        return give(vm, Value::Integer(now()));
    }
    args.table(vm, 1)?;
    let mut date = Date::default();
    date.0.tm_year = read_number(vm, args, "year", None, 1900)?;
    date.0.tm_mon = read_number(vm, args, "month", None, 1)?;
    date.0.tm_mday = read_number(vm, args, "day", None, 0)?;
    date.0.tm_hour = read_number(vm, args, "hour", Some(12), 0)?;
    date.0.tm_min = read_number(vm, args, "min", Some(0), 0)?;
    date.0.tm_sec = read_number(vm, args, "sec", Some(0), 0)?;
    date.0.tm_isdst = match read_field(vm, args, "isdst")? {
        Value::Nil => -1,
        flag => flag.is_true().into(),
    };
    let time = date.normalize();
    write_fields(vm, args, 1, &date)?;
    give(
        vm,
        Value::Integer(
            time.ok_or_else(|| failure("time result cannot be represented in this installation"))?,
        ),
    )
}

fn difftime(vm: &Vm, args: Args) -> Result {
    give(
        vm,
        Value::Float((i128::from(args.integer(vm, 1)?) - i128::from(args.integer(vm, 2)?)) as f64),
    )
}

fn execute(vm: &Vm, args: Args) -> Result {
    let Some(command) = args.optional_bytes(vm, 1)? else {
        return give(
            vm,
            Value::boolean(system::shell(b"exit 0").status().is_ok_and(|status| status.success())),
        );
    };
    vm.realm().library.files.flush_output();
    match system::shell(command).status() {
        Ok(status) => give_exit_status(vm, status),
        Err(error) => give_error(vm, &error, None),
    }
}

fn exit(vm: &mut Vm, args: Args) -> Result {
    let code = match args.get(vm, 1) {
        Value::True => 0,
        Value::False => 1,
        _ => args.integer_or(vm, 1, 0)? as i32,
    };
    if args.get(vm, 2).is_true() {
        super::close(vm);
    }
    let library = &vm.realm().contents().library;
    library.files.flush_all();
    if let Some(before_exit) = library.before_exit.take() {
        before_exit();
    }
    std::process::exit(code)
}

fn getenv(vm: &Vm, args: Args) -> Result {
    let value = std::env::var_os(os_text(args.bytes(vm, 1)?));
    give(vm, value.map_or(Value::Nil, |value| text(vm, value.as_bytes())))
}

fn remove(vm: &Vm, args: Args) -> Result {
    let path = args.bytes(vm, 1)?;
    give_outcome(vm, system::remove(path).map(|()| Value::True), Some(path))
}

fn rename(vm: &Vm, args: Args) -> Result {
    let renamed = std::fs::rename(os_text(args.bytes(vm, 1)?), os_text(args.bytes(vm, 2)?));
    give_outcome(vm, renamed.map(|()| Value::True), None)
}

/// The C locale is the only one.
fn setlocale(vm: &Vm, args: Args) -> Result {
    let is_known = matches!(args.optional_bytes(vm, 1)?, None | Some(b"" | b"C" | b"POSIX"));
    args.choice(vm, 2, Some("all"), &["all", "collate", "ctype", "monetary", "numeric", "time"])?;
    give(vm, if is_known { text(vm, "C") } else { Value::Nil })
}

fn tmpname(vm: &Vm, _: Args) -> Result {
    let (_, name) =
        system::create_temporary().map_err(|_| failure("unable to generate a unique filename"))?;
    give(vm, text(vm, name))
}
