//! Every program gives the same answer in every mode of the engine.

use std::sync::Barrier;

use gradal_framework::{Options, Statistics};
use gradal_tiny::{new_isolate, run};

const INTERPRETED: &str = "Compilation=false";
const DEFAULT: &str = "";
/// Profiles and thresholds as usual, but with nothing left to timing.
const FOREGROUND: &str = "BackgroundCompilation=false";
const MODES: [&str; 8] = [
    INTERPRETED,
    DEFAULT,
    FOREGROUND,
    "CompileImmediately=true",
    "DeoptALot=true",
    "CollectConstantly=true",
    "CollectConstantly=true CompileImmediately=true",
    "CollectConstantly=true CompileThreshold=5 LoopThreshold=5 BackgroundCompilation=false",
];

fn options(mode: &str) -> Options {
    let mut options = Options::default();
    for setting in mode.split_whitespace().chain(["VerifyPhases=true"]) {
        options.set(setting).unwrap();
    }
    options
}

#[track_caller]
fn check_in(mode: &str, program: &str, expected: &str) -> Statistics {
    let mut isolate = new_isolate(options(mode)).unwrap();
    let answer =
        isolate.run(|mutator| run(mutator, program)).unwrap_or_else(|error| error.to_string());
    let statistics = isolate.statistics().read();
    assert_eq!(answer, expected, "with `{mode}`");
    assert_eq!(statistics.bailouts, 0, "with `{mode}`");
    statistics
}

/// Gives the statistics of the run in the foreground.
#[track_caller]
fn check(program: &str, expected: &str) -> Statistics {
    let mut runs =
        MODES.iter().map(|mode| (*mode, check_in(mode, program, expected))).collect::<Vec<_>>();
    assert_eq!(runs[0].1.compilations, 0);
    runs.retain(|run| run.0 == FOREGROUND);
    runs.remove(0).1
}

#[test]
fn values_and_operators() {
    check("", "nil");
    check(
        "(pair (+ 1 2) (pair (/ 7 2) (pair (% -7 2) (pair (* 1.5 2) (- 0.5 2.0)))))",
        "(3 3 -1 3.0 . -1.5)",
    );
    check(
        "(pair (+ 9223372036854775807 1) (/ -9223372036854775808 -1))",
        "(-9223372036854775808 . -9223372036854775808)",
    );
    check(
        "(let p (pair 1 nil)) (pair (= p p) (pair (= p (pair 1 nil)) (pair (= 1 1.0) (= nil false))))",
        "(true false true . false)",
    );
    check("(let x 1) (+ (do (let x 10) (set x (+ x 1)) x) x) ; eleven and one", "12");
    check("(define (second a b) b) (pair (second 1) (second 1 2 3))", "(nil . 2)");
}

#[test]
fn recursion_is_compiled() {
    let statistics =
        check("(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))) (fib 22)", "17711");
    assert!(statistics.compilations > 0);
}

#[test]
fn tail_calls_take_no_stack() {
    let program = "
        (define (even n) (if (= n 0) true (odd (- n 1))))
        (define (odd n) (if (= n 0) false (even (- n 1))))
        (pair (even 1000001) nil)";
    check(program, "(false)");
}

#[test]
fn a_running_loop_is_replaced() {
    let program = "
        (let total 0) (let row 0)
        (while (< row 300)
          (let column 0)
          (while (< column 300) (set total (+ total (* row column))) (set column (+ column 1)))
          (set row (+ row 1)))
        total";
    assert!(check(program, "2011522500").osr_compilations > 0);
}

#[test]
fn a_new_type_leaves_compiled_code_in_the_middle_of_an_expression() {
    let program = "
        (define (step n) (if (< n 15000) 1 0.5))
        (let total 0) (let n 0)
        (while (< n 30000) (set total (+ total (* 2 (step n)))) (set n (+ n 1)))
        total";
    let statistics = check(program, "45000.0");
    assert!((1..10).contains(&statistics.deopts), "{statistics:?}");
}

#[test]
fn pairs_survive_collections() {
    let program = "
        (define (tree depth) (if (= depth 0) nil (pair (tree (- depth 1)) (tree (- depth 1)))))
        (define (size tree) (if tree (+ 1 (+ (size (first tree)) (size (rest tree)))) 0))
        (let old (pair nil (tree 8))) (let total 0) (let n 0)
        (while (< n 100)
          (set-first old (tree 5))
          (tree 4)
          (set total (+ total (size old)))
          (set n (+ n 1)))
        total";
    check(program, "28700");
}

/// Compiled code stores the pair where it loaded it from, and a collection has moved it in between.
#[test]
fn an_object_that_moves_during_a_loop_is_passed_on() {
    let program = "
        (define (keep p) (let n 0) (while (< n 30000) (set-first p (pair n nil)) (set n (+ n 1))) p)
        (let total 0) (let round 0)
        (while (< round 8)
          (set total (+ total (rest (keep (pair nil round)))))
          (set round (+ round 1)))
        total";
    for mode in [FOREGROUND, "CompileImmediately=true"] {
        check_in(mode, program, "28");
    }
}

#[test]
fn a_pair_that_does_not_escape_is_not_allocated() {
    let program = "
        (define (split n) (pair (/ n 10) (% n 10)))
        (let total 0) (let n 0)
        (while (< n 200000) (let parts (split n)) (set total (+ total (- (first parts) (rest parts)))) (set n (+ n 1)))
        total";
    let [interpreted, compiled] =
        [INTERPRETED, FOREGROUND].map(|mode| check_in(mode, program, "1999000000"));
    assert!(compiled.heap.allocated_bytes < interpreted.heap.allocated_bytes / 4, "{compiled:?}");
}

#[test]
fn a_removed_pair_is_rebuilt_when_compiled_code_is_left() {
    let program = "
        (let kept nil) (let n 0)
        (while (< n 12000) (let p (pair n (pair 0.5 nil))) (if (= n 11000) (set kept p) nil) (set n (+ n 1)))
        kept";
    check(program, "(11000 0.5)");
}

#[test]
fn redefining_a_function_stops_the_code_that_inlined_it() {
    let program = "
        (define (weight) 1)
        (define (change n) (if (= (% n 5000) 4999) (if (< n 12000) (define (weight) 1) (define (weight) 100)) nil))
        (let total 0) (let n 0)
        (while (< n 40000) (change n) (set total (+ total (weight))) (set n (+ n 1)))
        total";
    assert!(check(program, "2515099").invalidations > 0);
}

#[test]
fn errors_name_their_line() {
    check(
        "(define (f n)\n (/ 100000 n))\n(let n 20000) (while true (f n) (set n (- n 1)))",
        "line 2: division by zero",
    );
    check("(+ 1\n nil)", "line 1: an operand is not a number");
    check("\n(rest 1)", "line 2: the value is not a pair");
    check("(missing 1)", "line 1: `missing` is not defined");
    check("(yield 1)", "line 1: only a fiber can yield");
    check("(define (f)\n (first 1))\n(resume (fiber f))", "line 2: the value is not a pair");
    check(
        "(define (f) 1) (let x (fiber f)) (resume x) (resume x)",
        "line 1: the fiber is not suspended",
    );
    check("(peek 0 -1)", "line 1: there is no such slot");
}

#[test]
fn endless_recursion_is_an_error_that_leaves_the_isolate_usable() {
    for mode in [INTERPRETED, FOREGROUND] {
        new_isolate(options(mode)).unwrap().run(|mutator| {
            let error =
                run(mutator, "(define (deep n) (if (= n 0) 0 (+ 1 (deep (- n 1))))) (deep -1)")
                    .unwrap_err();
            assert_eq!(error.message, "stack overflow");
            assert_eq!(run(mutator, "(deep 190000)").unwrap(), "190000");
        });
    }
}

#[test]
fn a_speculation_that_keeps_failing_is_given_up() {
    let program = "
        (define (apply n) (target n))
        (let total 0) (let n 0)
        (while (< n 300000)
          (if (= (% n 2000) 0) (define (target n) 1) nil)
          (set total (+ total (apply n)))
          (set n (+ n 1)))
        total";
    let statistics = check(program, "300000");
    assert!(statistics.compilations < 30 && statistics.deopts < 30, "{statistics:?}");
}

#[test]
fn the_code_of_dead_functions_is_freed() {
    let mut isolate = new_isolate(options(FOREGROUND)).unwrap();
    isolate.run(|mutator| {
        for round in 0..20 {
            let program = format!(
                "(define (f n) (+ n {round})) (let n 0) (while (< n 50000) (f n) (set n (+ n 1)))"
            );
            run(mutator, &program).unwrap();
        }
        run(mutator, "(define (f) nil) (collect) (collect)").unwrap();
    });
    let statistics = isolate.statistics().read();
    assert!(statistics.compilations >= 40, "{statistics:?}");
    assert_eq!(statistics.freed_code_bytes, statistics.code_bytes);
}

/// There are more fibers than stacks, and each waits in compiled code with young objects in its frames.
#[test]
fn many_fibers_take_turns_across_collections() {
    let program = "
        (define (pass p) (+ (yield (first p)) (rest p)))
        (define (count n) (while true (set n (+ n (pass (pair n 1))))))
        (let fibers nil) (let n 0)
        (while (< n 50) (let new (fiber count)) (resume new n) (set fibers (pair new fibers)) (set n (+ n 1)))
        (let total 0) (let round 0)
        (while (< round 300)
          (let list fibers)
          (while list (set total (+ total (resume (first list) 1))) (set list (rest list)))
          (if (= (% round 100) 50) (collect) nil)
          (set round (+ round 1)))
        total";
    assert!(check(program, "4882500").compilations > 0);
}

#[test]
fn fibers_nest_deeper_than_there_are_stacks() {
    let program = "
        (define (relay depth)
          (let inner (if (= depth 0) nil (fiber relay))) (let kept (pair depth nil)) (let n 0)
          (while true
            (yield (+ (first kept) (if inner (resume inner (- depth 1)) (do (if (= n 200) (collect) nil) n))))
            (set kept (pair (first kept) nil))
            (set n (+ n 1))))
        (let outer (fiber relay)) (let total 0) (let n 0)
        (while (< n 400) (set total (+ total (resume outer 40))) (set n (+ n 1)))
        total";
    check(program, "407800");
}

#[test]
fn a_suspended_fiber_sees_a_redefinition() {
    let program = "
        (define (weight) 1)
        (define (weigh) (while true (yield (weight))))
        (let x (fiber weigh)) (let total 0) (let n 0)
        (while (< n 30000)
          (if (= n 20000) (do (define (weight) 1000) (collect)) nil)
          (set total (+ total (resume x)))
          (set n (+ n 1)))
        total";
    check(program, "10020000");
}

#[test]
fn inlined_frames_can_be_read() {
    let program = "(define (inner x) (if (< x 0) (pair (trace) (pair (peek 1 0) (peek 2 1))) x))
        (define (middle p) (let seen (inner (first p))) seen)
        (define (outer n) (let half (* n 0.5))
          (let seen (middle (pair n half))) seen)
        (let n 20000) (let last nil)
        (while (< -2000 n) (set last (outer (if (= (% n 7) 0) -8 n))) (set n (- n 1)))
        last";
    check(program, "((1 2 4 6) (-1999 . -999.5) . -999.5)");
}

#[test]
fn inlined_frames_can_be_written() {
    let program = "
        (define (inner n) (if (= (% n 3000) 0) (do (poke 1 1 (pair 100 nil)) (set-first (peek 1 2) 7) (collect)) nil))
        (define (middle n) (let replaced (pair 1 nil)) (let changed (pair 0 nil)) (let alias changed)
          (inner n)
          (+ (first replaced) (first alias)))
        (let total 0) (let n 0)
        (while (< n 30000) (set total (+ total (middle n))) (set n (+ n 1)))
        total";
    check(program, "31060");
}

/// The results of one compiled loop pass through the same words as those of the next.
#[test]
fn a_compiled_loop_ends_cleanly_after_another_was_left() {
    let loops = "(let n 0) (while (< n 20000) (set n (+ n (if (< n 15000) 1 1.0))))";
    check(&format!("{}{loops} n", "\n".repeat(300)), "20000.0");
}

#[test]
fn malformed_programs_are_refused() {
    for (program, message) in [
        ("(do\n(do)", "line 1: this `(` is never closed"),
        ("1\n)", "line 2: this `)` closes nothing"),
        ("(do (let x 1)) x", "line 1: there is no local `x`"),
        ("(if 1 2)", "line 1: `if` has the wrong parts"),
        ("(+ (let x 1) 2)", "line 1: `let` belongs directly in a sequence"),
        ("(define (f 1) 2)", "line 1: expected a name"),
        ("((f))", "line 1: a list starts with a keyword or the name of a function"),
        (&"(".repeat(100_000), "line 1: lists nest more than 100 deep"),
        (&"(let x 1)".repeat(2000), "line 1: the function needs more than 1000 slots"),
    ] {
        check_in(INTERPRETED, program, message);
    }
}

#[test]
fn the_deepest_expression_is_compiled() {
    check(&format!("{}0{}", "(+ 1 ".repeat(100), ")".repeat(100)), "100");
}

#[test]
fn a_cycle_is_printed_in_part() {
    check_in(
        INTERPRETED,
        "(let p (pair 1 2)) (set-first p p)",
        &format!("{}...){}", "(".repeat(51), " . 2)".repeat(50)),
    );
}

#[test]
fn an_interrupt_ends_an_endless_loop() {
    for mode in MODES {
        let mut isolate = new_isolate(options(mode)).unwrap();
        let (interrupter, statistics) = (isolate.interrupter(), isolate.statistics());
        let error = std::thread::scope(|scope| {
            scope.spawn(|| {
                while mode != INTERPRETED
                    && statistics.read().compilations + statistics.read().bailouts == 0
                {
                    std::thread::yield_now();
                }
                interrupter.interrupt();
            });
            isolate.run(|mutator| run(mutator, "(while true)")).unwrap_err()
        });
        assert_eq!(error.message, "interrupted", "with `{mode}`");
    }
}

/// The threads take turns. Each spins in compiled code, making garbage, until the other redefines what it waits on.
#[test]
fn two_threads_collect_and_invalidate_each_others_code() {
    const PRELUDE: &str = "
        (define (list n) (if (= n 0) nil (pair n (list (- n 1)))))
        (define (sum list) (if list (+ (first list) (sum (rest list))) 0))
        (define (turn) 0)
        (define (await wanted)
          (let kept (list 100)) (let wrong 0) (let rounds 0)
          (while (if (< rounds 1500) true (< (turn) wanted))
            (set-first kept (sum (list 10)))
            (if (= (sum kept) 5005) nil (set wrong (+ wrong 1)))
            (set rounds (+ rounds (+ 1 (* 0 (turn))))))
          wrong)";
    for mode in MODES {
        // Each wait must get its loop compiled, however soon the other thread ends it.
        let mut isolate = new_isolate(options(&format!("LoopThreshold=100 {mode}"))).unwrap();
        let start = Barrier::new(2);
        let answers = isolate.run(|mutator| {
            run(mutator, PRELUDE).unwrap();
            mutator.run_threads(2, |thread, mutator| {
                mutator.blocking(|| start.wait());
                let take_turn = |turn| {
                    let wrong = run(
                        mutator,
                        &format!("(let wrong (await {turn})) (define (turn) {}) wrong", turn + 1),
                    );
                    mutator.collect_all();
                    wrong.unwrap()
                };
                (thread..6).step_by(2).map(take_turn).collect::<Vec<_>>()
            })
        });
        assert_eq!(answers.unwrap(), [["0"; 3]; 2], "with `{mode}`");
        let statistics = isolate.statistics().read();
        assert!(
            statistics.heap.major_collections > 0 && statistics.bailouts == 0,
            "with `{mode}`: {statistics:?}"
        );
        assert!(mode != FOREGROUND || statistics.invalidations > 0, "{statistics:?}");
    }
}
