//! The shape of the IR: its invariants, loops, switches, liveness, and resuming in the middle.

use gradal_capture::generic::{BlockId, Function, Operation, Point, Terminator};
use gradal_capture::interpreter::{Exit, resume, write_registers};
use gradal_capture::{Data, boundary, capture, dispatch, twin};
use gradal_ir::Type;

use crate::same;

/// Checks the invariants that `generic` states, and that operands have the types that operators need.
pub fn verify(function: &Function) {
    let ty = |register| function.type_of(register);
    let mut reached = vec![false; function.blocks.len()];
    for (id, block) in (0..).map(BlockId).zip(&function.blocks) {
        assert!(id == BlockId::ENTRY || reached[id.index()], "{id:?} is unreachable in {function}");
        block.terminator.for_each_successor(|next| {
            reached[next.index()] = true;
            assert!(
                next > id || function.loop_at(next).is_some_and(|found| found.latch == id),
                "{function}"
            );
            let entered =
                function.loops.iter().filter(|found| found.contains(next) && !found.contains(id));
            entered.for_each(|found| assert_eq!(found.header, next, "{function}"));
        });
        for instruction in &block.instructions {
            let well_typed = match instruction.operation {
                Operation::Copy { result, source } => ty(result) == ty(source),
                Operation::Unary { op, operand, .. } => op.accepts(ty(operand)),
                Operation::Binary { op, left, right, .. } => {
                    op.accepts(ty(left)) && (op.is_shift() || ty(left) == ty(right))
                }
                Operation::Compare { op, left, right, .. } => {
                    op.accepts(ty(left)) && ty(left) == ty(right)
                }
                Operation::Convert { result, op, operand } => op.accepts(ty(operand), ty(result)),
                Operation::Element { base, index, .. } => [ty(base), ty(index)] == [Type::I64; 2],
                Operation::Call { callee, ref arguments, .. } => arguments
                    .iter()
                    .map(|&argument| ty(argument))
                    .eq(callee.arguments().map(|scalar| scalar.ty)),
                _ => true,
            };
            assert!(well_typed, "{:?} in {function}", instruction.operation);
        }
    }
    assert!(
        function.live_in(BlockId::ENTRY).iter().all(|live| function.parameters.contains(live)),
        "{function}"
    );
}

#[derive(Clone, Copy, Data)]
enum Step {
    Add(i64),
    Double,
    SkipIfOdd { count: u8 },
    Halve,
    Stop,
}

#[boundary]
fn halve(value: i64) -> i64 {
    value / 2
}

#[dispatch]
fn run(code: &[Step], _unused: u8, mut position: usize, mut value: i64) -> i64 {
    loop {
        let step = code[position];
        position += 1;
        match step {
            Step::Add(amount) => value += amount,
            Step::Double => value *= 2,
            Step::SkipIfOdd { count } => position += (value & 1) as usize * count as usize,
            Step::Halve => value = halve(value) + 1,
            Step::Stop => return value,
        }
    }
}

const CODE: &[Step] =
    &[Step::Add(3), Step::SkipIfOdd { count: 1 }, Step::Double, Step::Halve, Step::Stop];

#[test]
fn a_dispatch_loop_is_one_switch_whose_state_is_the_parameters() {
    same!(run, CODE, 0u8, 0usize, 4i64);
    same!(run, CODE, 0u8, 0usize, 5i64);
    same!(run, CODE, 0u8, 9usize, 5i64);
    let function = twin!(run).function().unwrap();
    let switches = function.blocks.iter().filter_map(|block| match &block.terminator {
        Terminator::Switch { cases, .. } => Some(cases.len() + 1),
        _ => None,
    });
    assert_eq!(switches.collect::<Vec<_>>(), [5]);
    assert!(twin!(run).dispatch);
    assert_eq!(function.dispatch_header, Some(function.loops[0].header));
    assert_eq!(function.live_in(function.loops[0].header), function.parameters);
}

#[test]
fn resuming_after_a_call_stops_at_the_dispatch_header() {
    let function = twin!(run).function().unwrap();
    let mut points = (0..).map(BlockId).zip(&function.blocks).flat_map(|(block, contents)| {
        (0..)
            .zip(&contents.instructions)
            .map(move |(index, instruction)| (Point { block, index }, &instruction.operation))
    });
    let is_halve = |next: &Operation| matches!(next, Operation::Call { callee, .. } if *callee == twin!(halve));
    let (point, call) = points.find(|(_, operation)| is_halve(operation)).unwrap();
    let source = include_str!("structure.rs")
        .lines()
        .nth(function.location_of(point).line as usize - 1)
        .unwrap();
    assert!(source.contains("halve(value)") && function.location.file.ends_with("structure.rs"));
    assert_eq!(
        function.live_before(point.next()),
        [&function.parameters[..4], call.results()].concat()
    );

    let mut registers = vec![[0; 2]; function.registers.len()];
    write_registers(function, &mut registers, &function.parameters, &[8, 0, 7, 4, 0]);
    write_registers(function, &mut registers, call.results(), &[20]);
    // SAFETY: the rest of the iteration reads no memory.
    let exit = unsafe { resume(function, point.next(), &mut registers) };
    assert_eq!(exit, Exit::Dispatch([8, 0, 7, 4, 21][..].into()));
}

#[capture]
fn nested(count: u32) -> u32 {
    let mut total = 0;
    for outer in 0..count {
        #[explode]
        for inner in 0..3 {
            total += outer * inner;
        }
    }
    total
}

#[test]
fn loops_nest_as_intervals() {
    same!(nested, 5u32);
    let [outer, inner] = twin!(nested).function().unwrap().loops[..] else { panic!("two loops") };
    assert!(outer.header < inner.header && inner.latch < outer.latch);
    assert_eq!((outer.explode, inner.explode), (false, true));
}
