//! The code cache, and the limits on what goes into it.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use gradal_codegen::{Code, CodeInfo, CompileError, MAX_FRAME_BYTES, MAX_INSTRUCTIONS};
use gradal_ir::{BinaryOp, Function, Type, parse};

use crate::engines::compiler;

fn adder(amount: u64, times: usize) -> Function {
    let mut function = Function::new("adder", &[Type::I64], &[Type::I64]);
    let (mut sum, amount) = (function.context(), function.constant(Type::I64, amount));
    let mut builder = function.at(function.entry());
    for _ in 0..times {
        sum = builder.binary(BinaryOp::Add, sum, amount);
    }
    builder.return_values(&[sum]);
    function
}

fn run_adder(code: &Code, argument: u64) -> u64 {
    // SAFETY: an adder has this signature and no effects.
    unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(code.entry())(argument) }
}

#[test]
fn code_runs_while_its_neighbours_come_and_go() {
    let steady = compiler(false).compile(&adder(5, 1), 77).unwrap();
    let finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !finished.load(Ordering::Relaxed) {
                assert_eq!(run_adder(&steady, 1), 6);
            }
        });
        let installer = scope.spawn(|| {
            let mut compiler = compiler(false);
            let mut entries: Vec<_> = (0..300)
                .map(|amount| {
                    let code = compiler.compile(&adder(amount, 40), 0).unwrap();
                    assert_eq!(run_adder(&code, 1), 1 + 40 * amount);
                    code.entry()
                })
                .collect();
            entries.sort_unstable();
            entries.dedup();
            assert!(entries.len() < 100, "freed space is not reused");
        });
        let outcome = installer.join();
        finished.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    // SAFETY: `steady` is alive, and the other address is not code.
    let cookie_at = |address| unsafe { CodeInfo::at(address) }.map(CodeInfo::cookie);
    assert_eq!(cookie_at(steady.entry() + steady.bytes().len()), Some(77));
    assert_eq!(cookie_at(run_adder as *const () as usize), None);
}

#[test]
fn no_mapping_is_writable_and_executable() {
    let code = compiler(false).compile(&adder(1, 1), 0).unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.contains(" rwx"));
    let contains_code = |line: &&str| {
        let mut bounds =
            line.split(['-', ' ']).map(|bound| usize::from_str_radix(bound, 16).unwrap());
        (bounds.next().unwrap()..bounds.next().unwrap()).contains(&code.entry())
    };
    // `perf` takes this name for anonymous memory, whose functions it looks up in the perf map.
    let line = maps.lines().find(contains_code).unwrap();
    assert!(line.contains(" r-xs ") && line.contains("/dev/zero"), "{line}");
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let mut compiler = compiler(false);
    let mut error = |function: &Function| compiler.compile(function, 0).err();
    assert_eq!(
        error(&adder(1, MAX_INSTRUCTIONS)),
        Some(CompileError::TooLarge("its number of instructions"))
    );

    let (mut loads, mut names) = (String::new(), String::from("context"));
    for index in 0..MAX_FRAME_BYTES / 8 {
        writeln!(loads, "v{index} = load i64 [context]").unwrap();
        write!(names, ", v{index}").unwrap();
    }
    let wide = format!(
        "func @f(context: i64) -> i64 {{\n{loads}all = frame 0 [{names}]\ndeoptimize all\n}}"
    );
    assert_eq!(error(&parse(&wide).unwrap()), Some(CompileError::TooLarge("its frame")));

    let crowded =
        parse("func @f(context: i64, a: tagged, b: tagged, c: tagged) {\nreturn\n}").unwrap();
    assert_eq!(
        error(&crowded),
        Some(CompileError::Unsupported("arguments or results that do not fit in registers"))
    );
    assert!(matches!(
        error(&parse("func @f(context: i64) {\nreturn 1\n}").unwrap()),
        Some(CompileError::Invalid(_))
    ));
    assert_eq!(error(&adder(1, 1)), None);
}

#[test]
fn values_that_are_never_live_together_share_a_slot() {
    let frame_size = |calls: usize| {
        let mut text = String::from("func @f(context: i64) {\n");
        for index in 0..calls {
            writeln!(
                text,
                "v{index} = load tagged [context]\ns{index} = frame 0 [v{index}, 0x1000:ref]"
            )
            .unwrap();
            writeln!(text, "call shim safepoint @g() with s{index}").unwrap();
        }
        let code = compiler(false).compile(&parse(&(text + "return\n}")).unwrap(), 0).unwrap();
        assert_eq!(code.references(), [0x1000]);
        code.frame_size()
    };
    assert_eq!(frame_size(50), frame_size(1));
}
