//! The interpreter entry, stack walks, the stack check and the fiber primitives.

use std::cell::{Cell, RefCell};

use gradal_codegen::{
    Code, CompiledFrames, Compiler, ContextPrefix, Continuation, Datum, Entry, EntryHandler,
    ExitRecord, Options, RuntimeLayout, call_on_stack, interpreter_entry, prepare_stack,
    stack_pointer, switch_stack,
};
use gradal_ir::{Type, parse_all};

use crate::world::World;

/// Laid out as entries expect: the entry pointer is at offset 8.
#[repr(C)]
struct Target {
    remaining: Cell<u64>,
    entry: usize,
}

/// Code whose handlers, but for `poll`, are never called.
fn compile(text: &str, callee: usize, poll: usize) -> Code {
    let layout = RuntimeLayout { allocate: 0, remember: 0, poll, deoptimize: 0, resume: 0 };
    let function = parse_all(text, &|_| Some(callee as u64)).unwrap().remove(0);
    Compiler::new(layout, Options { verify: true, ..Options::default() })
        .unwrap()
        .compile(&function, 9)
        .unwrap()
}

/// # Safety
/// The code must be an entry that is sound for these arguments.
unsafe fn run(code: &Code, world: &mut World, target: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<usize, Entry>(code.entry())(&raw mut world.prefix, target) }
}

struct Countdown;

impl EntryHandler for Countdown {
    unsafe extern "C" fn enter(_: *mut ContextPrefix, target: usize) -> Continuation {
        // SAFETY: the test passes a `Target`, perhaps with bit 0 set.
        let remaining =
            unsafe { &(*std::ptr::with_exposed_provenance::<Target>(target & !1)).remaining };
        remaining.update(|count| count - 1);
        let next_target = if remaining.get() == 0 { 0 } else { target | 1 };
        Continuation { status: (stack_pointer() | target & 1) as u64, next_target }
    }
}

#[test]
fn tail_calls_between_the_tiers_take_no_stack() {
    let text = "func @f(context: i64, target: i64) -> i64 {
        tail_call registers safepoint @interpreter(context, target) -> i64
    }";
    let code = compile(text, interpreter_entry::<Countdown> as *const () as usize, 0);
    let mut world = World::new();
    let [direct, bounced] = [1, 1_000_000].map(|count| {
        let target = Target { remaining: Cell::new(count), entry: code.entry() };
        // SAFETY: the code passes its arguments on to the handler, which expects a `Target`.
        unsafe { run(&code, &mut world, std::ptr::from_ref(&target).expose_provenance()) }
    });
    assert_eq!(
        bounced,
        direct | 1,
        "the handler runs at the same depth, and sees the mark on its target"
    );
    assert!(world.prefix.top_activation.is_null());
}

/// Calls itself through the word in `context.top` until its argument is zero, and sums the arguments.
const RECURSION: &str = "func @f(context: i64, depth: i64) -> i64 {
    state = frame 3 [depth]
    poll entry state
    last = eq depth, 0
    branch last, bottom, deeper
bottom:
    call shim safepoint @inspect(context) with state at \"f.rs\":5:6
    return 0
deeper:
    myself = load i64 [context]
    less = sub depth, 1
    rest = call registers safepoint @f myself(context, less) -> i64 with state
    sum = add rest, depth
    return sum
}";

thread_local! {
    static SEEN: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Reads each waiting frame's value in a copy of the stack, and multiplies it by ten in the stack itself.
extern "C" fn inspect(context: &&ContextPrefix) {
    // SAFETY: this is a safepoint shim, so a record is linked and the frames above it wait.
    unsafe {
        let record: &ExitRecord = &*context.top_activation;
        let frames: Vec<_> = CompiledFrames::new(record, 0).collect();
        assert_eq!(frames[0].safepoint().unwrap().position().guest_line, 6);
        let (start, end) =
            (context.top_activation.cast::<u64>(), frames[frames.len() - 1].address + 16);
        let mut copy = vec![0u64; (end - start.addr()) / 8];
        start.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len());
        let displacement =
            copy.as_mut_ptr().expose_provenance().wrapping_sub(start.addr()) as isize;
        for (frame, copied) in frames.iter().zip(CompiledFrames::new(record, displacement)) {
            assert_eq!(copied.code.cookie(), 9);
            let location = copied.safepoint().unwrap().frames().next().unwrap().location(0);
            let Datum::Scalar { ty, word } = location.read(copied.address) else {
                panic!("not a scalar")
            };
            SEEN.with_borrow_mut(|seen| seen.push(word));
            assert!(!location.write(frame.address, Datum::Scalar { ty: Type::F64, word }));
            assert!(location.write(frame.address, Datum::Scalar { ty, word: word * 10 }));
        }
    }
}

extern "C" fn lift_limit(context: &mut ContextPrefix) -> bool {
    // SAFETY: the poll handler runs under a record.
    let innermost = unsafe { CompiledFrames::new(&*context.top_activation, 0) }.next().unwrap();
    let overshoot = context.stack_limit - (innermost.address - innermost.code.frame_size());
    SEEN.with_borrow_mut(|seen| seen.push((overshoot <= innermost.code.frame_size() + 16).into()));
    context.stack_limit = 0;
    false
}

#[test]
fn waiting_frames_can_be_read_in_a_copy_and_written_in_place() {
    let (code, mut world) = (compile(RECURSION, inspect as *const () as usize, 0), World::new());
    world.prefix.top = code.entry();
    // SAFETY: the context holds the code's address, as it expects.
    assert_eq!(unsafe { run(&code, &mut world, 4) }, 100);
    assert_eq!(SEEN.take(), [0, 1, 2, 3, 4]);
}

#[test]
fn an_entry_poll_stops_the_first_frame_below_the_limit() {
    let code = compile(RECURSION, inspect as *const () as usize, lift_limit as *const () as usize);
    let mut world = World::new();
    (world.prefix.top, world.prefix.stack_limit) = (code.entry(), stack_pointer() - 4096);
    // SAFETY: the context holds the code's address, as it expects.
    assert_eq!(unsafe { run(&code, &mut world, 500) }, 10 * 500 * 501 / 2);
    assert_eq!(SEEN.take()[..3], [1, 0, 1]);
}

#[derive(Default)]
struct Fiber {
    own: Cell<usize>,
    caller: Cell<usize>,
    yielded: Cell<u64>,
}

unsafe extern "C" fn squares(fiber: usize) -> ! {
    // SAFETY: the test passes a `Fiber` that outlives every switch to this stack.
    let fiber = unsafe { &*std::ptr::with_exposed_provenance::<Fiber>(fiber) };
    let mut number = 0;
    loop {
        number += 1;
        fiber.yielded.set(number * number);
        // SAFETY: the caller has just switched here.
        unsafe { switch_stack(fiber.own.as_ptr(), fiber.caller.get()) };
    }
}

extern "C" fn stack_pointer_plus(amount: usize) -> usize {
    stack_pointer() + amount
}

#[test]
fn code_runs_on_other_stacks() {
    let mut stack = vec![0u128; 4096];
    let top = stack.as_mut_ptr_range().end.expose_provenance();
    // SAFETY: the stack is aligned, unused and ample.
    let inside = unsafe { call_on_stack(top, stack_pointer_plus, 1) };
    assert!((top - 256..top).contains(&inside) && inside % 2 == 1);

    let fiber = Fiber::default();
    // SAFETY: likewise.
    fiber.own.set(unsafe {
        prepare_stack(top, squares, std::ptr::from_ref(&fiber).expose_provenance())
    });
    let yielded = [(); 4].map(|()| {
        // SAFETY: the fiber is fresh or suspended.
        unsafe { switch_stack(fiber.caller.as_ptr(), fiber.own.get()) };
        fiber.yielded.get()
    });
    assert_eq!(yielded, [1, 4, 9, 16]);
}
