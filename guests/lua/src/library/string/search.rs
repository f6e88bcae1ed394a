//! `string.find`, `string.match`, `string.gmatch` and `string.gsub`.

use crate::library::arguments::{Args, Result, failure};
use crate::library::native;
use crate::library::values::{Buffer, give, give_all, position, try_text};
use crate::native::new_function;
use crate::text::pattern::{self, Capture, Matcher};
use crate::{Value, Vm, coroutine, meta};

#[inline]
fn matcher(vm: &Vm, pattern: &[u8]) -> Matcher {
    Matcher::new(vm.realm().library.patterns.borrow_mut().get(pattern))
}

/// The pattern without its anchor, and whether it has one.
fn split_anchor(pattern: &[u8]) -> (&[u8], bool) {
    pattern.strip_prefix(b"^").map_or((pattern, false), |rest| (rest, true))
}

/// The offset at which the optional argument 3 starts a search.
fn start_offset(vm: &Vm, args: Args, subject: &[u8]) -> Result<usize> {
    Ok(position(args.integer_or(vm, 3, 1)?, subject.len()).saturating_sub(1))
}

#[inline]
fn push_capture(vm: &Vm, subject: &[u8], capture: Capture) -> Result {
    let Capture { start, end, is_position } = capture;
    vm.transfer_push(if is_position {
        Value::Integer(start as i64 + 1)
    } else {
        try_text(vm, &subject[start..end])?
    });
    Ok(())
}

/// Appends the captures to the transfer buffer, or the whole match if there are none.
#[inline]
fn push_captures(vm: &Vm, subject: &[u8], matcher: &Matcher) -> Result {
    (0..)
        .map_while(|index| matcher.capture(index))
        .try_for_each(|capture| push_capture(vm, subject, capture))
}

/// `find` if `gives_extent`, and otherwise `match`.
#[inline]
pub fn find(vm: &Vm, args: Args, gives_extent: bool) -> Result {
    let (subject, pattern) = (args.bytes(vm, 1)?, args.bytes(vm, 2)?);
    let from = start_offset(vm, args, subject)?;
    let extent = |start: usize, end: usize| {
        give_all(vm, [Value::Integer(start as i64 + 1), Value::Integer(end as i64)])
    };
    if gives_extent && (args.get(vm, 4).is_true() || pattern::is_plain(pattern)) {
        return match subject.get(from..).and_then(|rest| pattern::find_plain(rest, pattern)) {
            Some(offset) => extent(from + offset, from + offset + pattern.len()),
            None => give(vm, Value::Nil),
        };
    }
    let (pattern, anchored) = split_anchor(pattern);
    let mut matcher = matcher(vm, pattern);
    if !matcher.search(subject, from, anchored, None)? {
        give(vm, Value::Nil)
    } else if gives_extent {
        extent(matcher.whole().start, matcher.whole().end)?;
        matcher
            .explicit_captures()
            .iter()
            .try_for_each(|&capture| push_capture(vm, subject, capture))
    } else {
        vm.transfer_none();
        push_captures(vm, subject, &matcher)
    }
}

pub fn gmatch(vm: &Vm, args: Args) -> Result {
    let subject = args.bytes(vm, 1)?;
    args.bytes(vm, 2)?;
    let from = Value::Integer(start_offset(vm, args, subject)? as i64);
    let state = [args.get(vm, 1), args.get(vm, 2), from, Value::False];
    give(vm, Value::Function(new_function(vm, "string.gmatch step", native!(gmatch_step), &state)))
}

/// Its upvalues are the subject, the pattern, the offset to go on from, and whether a match ends there.
fn gmatch_step(vm: &Vm, args: Args) -> Result {
    let (Value::String(subject), Value::String(pattern), Value::Integer(from)) =
        (args.upvalue(vm, 0), args.upvalue(vm, 1), args.upvalue(vm, 2))
    else {
        return Err(failure("invalid state of a 'gmatch' iterator"));
    };
    let (mut matcher, from) = (matcher(vm, pattern.items()), from as usize);
    vm.transfer_none();
    if matcher.search(
        subject.items(),
        from,
        false,
        args.upvalue(vm, 3).is_true().then_some(from),
    )? {
        args.set_upvalue(vm, 2, Value::Integer(matcher.whole().end as i64));
        args.set_upvalue(vm, 3, Value::True);
        push_captures(vm, subject.items(), &matcher)?;
    }
    Ok(())
}

pub fn gsub(vm: &mut Vm, args: Args) -> Result {
    args.bytes(vm, 1)?;
    let (pattern, anchored) = split_anchor(args.bytes(vm, 2)?);
    let limit = args.integer_or(vm, 4, i64::MAX)?.min(if anchored { 1 } else { i64::MAX });
    if !matches!(args.get(vm, 3), Value::Function(_) | Value::Table(_))
        && args.bytes(vm, 3).is_err()
    {
        return Err(args.wrong_type(vm, 3, "string/function/table"));
    }
    let (mut matcher, mut out) = (matcher(vm, pattern), Buffer::new(vm));
    // The subject is in `out` up to `copied`, which lags behind while matches are kept as they are.
    let (mut count, mut copied, mut last_end) = (0, 0, None);
    while count < limit
        && matcher.search(args.bytes(vm, 1)?, last_end.unwrap_or(0), anchored, last_end)?
    {
        let whole = matcher.whole();
        (count, last_end) = (count + 1, Some(whole.end));
        if let Value::String(template) = args.get(vm, 3) {
            let subject = args.bytes(vm, 1)?;
            out.try_reserve(whole.end - copied + template.len())?;
            out.extend_from_slice(&subject[copied..whole.start]);
            matcher.expand(subject, template.items(), &mut out)?;
        } else {
            look_up_replacement(vm, args, &matcher)?;
            let replacement = vm.transfer_get(0);
            if !replacement.is_true() {
                continue;
            }
            out.append(&args.bytes(vm, 1)?[copied..whole.start])?;
            if !out.append_value(replacement)? {
                return Err(failure(format!(
                    "invalid replacement value (a {})",
                    replacement.type_of().name()
                )));
            }
        }
        copied = whole.end;
    }
    let result = if copied == 0 && out.is_empty() {
        out.release(vm);
        args.get(vm, 1)
    } else {
        out.append(&args.bytes(vm, 1)?[copied..])?;
        out.finish(vm)?
    };
    give_all(vm, [result, Value::Integer(count)])
}

/// Calls the function or indexes the table that is argument 3.
fn look_up_replacement(vm: &mut Vm, args: Args, matcher: &Matcher) -> Result {
    let (subject, source) = (args.bytes(vm, 1)?, args.get(vm, 3));
    vm.transfer_one(source);
    push_captures(vm, subject, matcher)?;
    Ok(coroutine::unwinding(
        vm,
        if let Value::Table(_) = source { meta::index } else { meta::call },
    )?)
}
