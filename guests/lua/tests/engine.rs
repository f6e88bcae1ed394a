//! What the engine does with Lua, as its statistics show. `programs/` checks the results in every mode.

use gradal_framework::{Language, Options, Statistics, twin};
use gradal_lua::function::Function;
use gradal_lua::{Lua, State, Value, compiler, error, meta};

/// Runs `source` with compilations in the foreground, and panics with its error if it has one.
fn run(settings: &[&str], source: &str) -> Statistics {
    let mut options = Options::default();
    for setting in ["BackgroundCompilation=false", "VerifyPhases=true"].iter().chain(settings) {
        options.set(setting).unwrap();
    }
    let mut state = State::new(options, true).unwrap();
    state.isolate().run(|vm| {
        let prototype =
            compiler::compile(source.as_bytes(), b"=test").expect("the source is valid");
        let globals = Value::Table(vm.realm().globals());
        vm.transfer_one(Value::Function(Function::load(vm, prototype.into(), globals)));
        if meta::call(vm).is_err() {
            let Value::String(message) = error::take(vm) else { panic!("the error is no string") };
            panic!("{}", String::from_utf8_lossy(message.items()));
        }
    });
    let statistics = state.isolate().statistics().read();
    assert_eq!(statistics.bailouts, 0);
    statistics
}

#[test]
fn the_whole_interpreter_is_in_the_subset() {
    assert_eq!(twin!(<Lua as Language>::execute).check(), []);
}

#[test]
fn a_hot_loop_is_replaced_and_a_hot_function_compiled() {
    let statistics = run(
        &[],
        "local function square(x) return x * x end
         local sum = 0
         for i = 1, 100000 do sum = sum + square(i) end
         assert(sum == 333338333350000)",
    );
    assert_eq!(statistics.osr_compilations, 1);
    assert_eq!(statistics.compilations, 2);
}

#[test]
fn nothing_is_compiled_with_the_jit_off() {
    let statistics = run(&["Compilation=false"], "for i = 1, 100000 do math.abs(i) end");
    assert_eq!(statistics.compilations, 0);
}

#[test]
fn recursion_does_not_depend_on_the_host_stack() {
    const SOURCE: &str = "
        local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end
        assert(depth(190000) == 190000)
        assert(coroutine.wrap(depth)(190000) == 190000)
        local ok, message = pcall(depth, math.maxinteger)
        assert(not ok and message:find('stack overflow'))";
    for mode in ["Compilation=false", "Compilation=true", "CompileImmediately=true"] {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        thread.spawn(move || run(&[mode], SOURCE)).unwrap().join().unwrap();
    }
}

#[test]
fn tail_calls_take_no_stack_in_or_between_tiers() {
    const SOURCE: &str = "
        local even, odd
        function even(n) if n == 0 then return true end return odd(n - 1) end
        function odd(n) if n == 0 then return false end return even(n - 1) end
        assert(even(10000000))";
    for mode in ["CompileOnly=test:3", "Compilation=true", "Inline=false"] {
        assert!(run(&[mode], SOURCE).compilations > 0);
    }
}

#[test]
fn redefining_a_global_invalidates_the_loop_that_is_running() {
    let statistics = run(
        &[],
        "function step() return 1 end
         local function redefine() rawset(_G, 'step', function() return 2 end) end
         local sum = 0
         for i = 1, 200000 do
           sum = sum + step()
           if i % 50000 == 0 then redefine() end
         end
         assert(sum == 350000)",
    );
    assert!(statistics.invalidations > 0 && statistics.compilations < 20, "{statistics:?}");
}

#[test]
fn a_site_that_keeps_changing_stops_deoptimizing() {
    let statistics = run(
        &[],
        "local function read(object) return object.value end
         for round = 1, 100 do
           local object = load('return { field' .. round .. ' = 0, value = 1 }')()
           local sum = 0
           for i = 1, 20000 do sum = sum + read(object) end
           assert(sum == 20000)
         end",
    );
    assert!(statistics.deopts < 40, "{statistics:?}");
}

#[test]
fn the_code_of_dead_functions_is_freed() {
    let statistics = run(
        &[],
        "for round = 1, 20 do
           load('local sum = 0 for i = 1, 50000 do sum = sum + i end')()
         end
         collectgarbage()",
    );
    assert_eq!(statistics.osr_compilations, 20);
    assert_eq!(statistics.freed_code_bytes, statistics.code_bytes);
}

#[test]
fn objects_that_do_not_escape_are_not_allocated() {
    const SOURCE: &str = "
        local Vector = {}
        Vector.__index = Vector
        local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
        function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
        function Vector:dot(other) return self.x * other.x + self.y * other.y end
        local sum = 0
        for i = 1, COUNT do sum = sum + (vector(i, 1) + vector(1, i)):dot(vector(1, -1)) end
        assert(sum == 0)
        collectgarbage()";
    let allocated =
        |settings, count| run(settings, &SOURCE.replace("COUNT", count)).heap.allocated_bytes;
    assert_eq!(allocated(&[], "900000"), allocated(&[], "100000"));
    assert!(allocated(&["PartialEscapeAnalysis=false"], "900000") > 10 * allocated(&[], "900000"));
}
