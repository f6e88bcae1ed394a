//! Each test runs captured functions natively and as generic IR, and expects the same outcome.

extern crate self as gradal_framework;

mod calls;
mod control;
mod heap;
mod memory;
mod numbers;
mod structure;
mod values;

use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};

use gradal_capture::__private::List;
use gradal_capture::interpreter::interpret;
use gradal_capture::{Callee, Data};
use gradal_heap::__private;

fn words<A: List>(arguments: A) -> Vec<u64> {
    let mut words = vec![0; A::WORDS];
    // SAFETY: the buffer has the list's size.
    unsafe { arguments.into_words(words.as_mut_ptr()) };
    words
}

/// The result's text, or `None` after a panic.
fn outcome<R: Debug>(run: impl FnOnce() -> R) -> Option<String> {
    panic::catch_unwind(AssertUnwindSafe(run)).ok().map(|result| format!("{result:?}"))
}

#[track_caller]
fn compare<R: Data + Debug>(
    callee: &'static Callee,
    native: impl FnOnce() -> R,
    arguments: &[u64],
) {
    assert_eq!(callee.check(), []);
    structure::verify(callee.function().unwrap());
    // SAFETY: `same!` passes the arguments that rustc accepts for the function, whose result is an `R`.
    let interpreted = outcome(|| unsafe { R::from_words(interpret(callee, arguments).as_ptr()) });
    assert_eq!(interpreted, outcome(native), "on {arguments:x?}\n{}", callee.function().unwrap());
}

/// `same!(function, argument..)` compares the two ways to run a call.
macro_rules! same {
    ($function:expr $(, $argument:expr)*) => {
        $crate::compare(
            gradal_capture::twin!($function),
            || $function($($argument),*),
            &$crate::words($crate::list!($($argument),*)),
        )
    };
}
use same;

macro_rules! list {
    () => { () };
    ($first:expr $(, $rest:expr)*) => { ($first, $crate::list!($($rest),*)) };
}
use list;

fn allocator() -> Box<gradal_heap::Allocator> {
    // SAFETY: the allocator stays in its box.
    unsafe {
        gradal_heap::Allocator::attached(gradal_heap::Heap::new(gradal_heap::Config::default()))
    }
}
