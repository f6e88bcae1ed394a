//! The operations that run natively in every tier: fibers, looking at frames, and collection.

use gradal_framework::{
    Callee, Data, Fiber, FiberStatus, Field, FrameView, Layout, Mutator, Outcome, boundary,
};

use crate::Tiny;
use crate::error::{rethrow, throw};
use crate::tree::Function;
use crate::value::{Pair, Value};

#[derive(Clone, Copy, Data, Layout)]
pub enum Builtin {
    Resume,
    Yield,
    Trace,
    Peek,
    Poke,
    Collect,
}

impl Builtin {
    pub fn named(word: &str) -> Option<Builtin> {
        Some(match word {
            "resume" => Builtin::Resume,
            "yield" => Builtin::Yield,
            "trace" => Builtin::Trace,
            "peek" => Builtin::Peek,
            "poke" => Builtin::Poke,
            "collect" => Builtin::Collect,
            _ => return None,
        })
    }
}

#[derive(Layout)]
pub struct Coroutine<'m> {
    function: Function<'m>,
    fiber: Fiber<Tiny>,
}

#[boundary]
pub fn new_fiber<'m>(mutator: &'m Mutator<Tiny>, function: Function<'m>) -> Value<'m> {
    Value::Fiber(mutator.heap().allocate(Coroutine { function, fiber: Fiber::new(mutator, start) }))
}

/// Like every `resume`, the first passes the fiber and then a value.
fn start(mutator: &mut Mutator<Tiny>) {
    let Value::Fiber(coroutine) = mutator.transfer_get(0) else {
        unreachable!("only `resume` starts a fiber")
    };
    mutator.transfer_skip(1);
    mutator.prepare_call(Callee::unprofiled(coroutine.function));
    // An error stays where it was thrown to, and `resume` finds it there.
    let _ = mutator.call();
}

/// Replaces the arguments in the transfer buffer by the result.
#[boundary]
pub fn apply(mutator: &mut Mutator<Tiny>, builtin: Builtin, line: u32) -> Outcome {
    match builtin {
        Builtin::Resume => {
            let Value::Fiber(coroutine) = mutator.transfer_get(0) else {
                return Err(throw(line, "the value is not a fiber"));
            };
            let fiber = coroutine.fiber.clone();
            match mutator.resume(fiber) {
                Ok(FiberStatus::Finished) => rethrow()?,
                Ok(_) => {}
                Err(error) => return Err(throw(line, &error.to_string())),
            }
        }
        Builtin::Yield if !mutator.is_in_fiber() => {
            return Err(throw(line, "only a fiber can yield"));
        }
        Builtin::Yield => {
            mutator.suspend();
            mutator.transfer_skip(1);
        }
        Builtin::Trace => {
            let stack = mutator.call_stack();
            let lines: Vec<usize> = stack.frames().map(FrameView::position).collect();
            let prepend = |rest, line| {
                let first = Field::new(Value::Integer(line as i64));
                Value::Pair(stack.mutator().heap().allocate(Pair { first, rest }))
            };
            stack.mutator().transfer_one(lines.into_iter().rfold(Value::Nil, prepend));
        }
        Builtin::Peek | Builtin::Poke => {
            let stack = mutator.call_stack();
            let argument = |index| stack.mutator().transfer_get(index);
            let found = match (argument(0), argument(1)) {
                (Value::Integer(level), Value::Integer(slot)) => {
                    stack.frames().nth(level as usize).zip(Some(slot as usize))
                }
                _ => None,
            };
            let Some((frame, slot)) =
                found.filter(|(frame, slot)| *slot < frame.target().code.slots.into())
            else {
                return Err(throw(line, "there is no such slot"));
            };
            if let Builtin::Poke = builtin {
                frame.set(slot, argument(2));
            }
            stack.mutator().transfer_one(frame.get(slot));
        }
        Builtin::Collect => {
            mutator.collect_all();
            mutator.transfer_none();
        }
    }
    Ok(())
}
