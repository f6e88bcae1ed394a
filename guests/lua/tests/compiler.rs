//! The compiler, the binary format and the analyses, without running any code.

use gradal_lua::bytecode::{Instruction, Loop, Prototype, RegisterSet, dump, undump};
use gradal_lua::compiler::compile;

const SAMPLE: &str = "
    local count, limit <const> = 0, 10
    local function walk(tree, ...)
        local guard <close> = tree.guard
        for key, value in pairs(tree) do
            if value == nil or key >= limit then goto skip end
            local copy = { key, value, name = 'x' .. key, [key] = 1.5, ... }
            count = count + #copy
            tree.visit = function() return copy, walk(value) end
            ::skip::
        end
        for index = 1, limit do tree[index], tree.last = tree:next(index), index end
        repeat local done = tree() until done
        return count, ...
    end
    return walk(_G)";

fn compiled(source: &str) -> Prototype {
    compile(source.as_bytes(), b"=test")
        .unwrap_or_else(|error| panic!("{}", String::from_utf8_lossy(&error)))
}

fn error(source: &str) -> String {
    String::from_utf8(compile(source.as_bytes(), b"=test").unwrap_err()).unwrap()
}

#[test]
fn errors_use_the_reference_wording() {
    for (source, message) in [
        ("x = }", "1: unexpected symbol near '}'"),
        ("x = {1\n\n", "3: '}' expected (to close '{' at line 1) near <eof>"),
        ("(x) = 1", "1: syntax error near '='"),
        ("x = 'a\\q'", "1: invalid escape sequence near ''a\\q'"),
        ("x = 3x", "1: malformed number near '3x'"),
        ("break", "1: break outside loop at line 1"),
        ("goto a; do ::a:: end", "1: no visible label 'a' for <goto> at line 1"),
        ("goto a; local x; ::a:: x = 1", "1: <goto a> at line 1 jumps into the scope of local 'x'"),
        ("local a <const> = 1; function a() end", "1: attempt to assign to const variable 'a'"),
        (
            &format!("f(x{})", ",x".repeat(300)),
            "1: function or expression needs too many registers",
        ),
    ] {
        assert_eq!(error(source), format!("test:{message}"));
    }
}

#[test]
fn nesting_is_limited_but_chains_are_not() {
    for opener in ["(", "{", "-", "f(", "x^", "function() return "] {
        assert!(
            error(&format!("x = {}", format!("{opener} ").repeat(1000)))
                .contains("too many syntax levels")
        );
    }
    for link in [".x", "[1]", "()", ":m()", " + x", " and x", " or x", " == x"] {
        let chain = compiled(&format!("return x{}", link.repeat(20_000)));
        assert!(chain.instructions.len() > 20_000 && chain.register_count <= 3);
    }
}

#[test]
fn locals_are_used_in_place() {
    let function = compiled("local f, a, b; a = f(a, b); b = a * 2 ^ 3; return a, b");
    assert!(matches!(
        function.instructions[1..4],
        [
            Instruction::Call { function: 0, first: 1, count: 2, to: 1, .. },
            Instruction::BinaryConstant { to: 2, operand: 1, .. },
            Instruction::Return { first: 1, count: 2, .. }
        ]
    ));
}

#[test]
fn captured_variables_say_whether_they_change() {
    let main = compiled(SAMPLE);
    let upvalues = main.children[0]
        .upvalues
        .iter()
        .map(|upvalue| (upvalue.name.as_deref(), upvalue.reassigned));
    assert!(upvalues.eq([
        (Some(&b"_ENV"[..]), false),
        (Some(b"count"), true),
        (Some(b"walk"), false)
    ]));
}

#[test]
fn callees_are_named() {
    for (source, name) in [
        ("f()", Some("global 'f'")),
        ("local f; f()", Some("local 'f'")),
        ("local f; g = function() return f end; f()", Some("local 'f'")),
        ("local _ENV; f()", Some("global 'f'")),
        ("a._ENV.f()", Some("field 'f'")),
        ("a:f(b and c)", Some("method 'f'")),
        ("(f or g)()", None),
    ] {
        let main = compiled(source);
        let described = main.describe_callee(main.instructions.len() as u32 - 2);
        assert_eq!(described.map(|name| name.to_string()).as_deref(), name, "{source}");
    }
}

#[test]
fn locals_outlive_their_last_use_and_temporaries_do_not() {
    let main = compiled("local unused = 1; x = f() + g()");
    let live: Vec<_> = [0, 1, 2, 2, 3, 3, 2, 1].map(|count| RegisterSet::range(0, count)).into();
    assert_eq!(main.live_registers(), live);
}

#[test]
fn overlapping_loops_are_widened() {
    let main = compiled("::a:: f() ::b:: if x then goto a end if y then goto b end");
    let last = main.instructions.len() as u32 - 2;
    assert_eq!(main.loops(), [Loop { header: 0, last }, Loop { header: 2, last }]);
}

#[test]
fn dumps_round_trip() {
    let main = compiled(SAMPLE);
    assert_eq!(undump(&dump(&main, false), b"=test").as_ref(), Ok(&main));
    let stripped = undump(&dump(&main, true), b"=test").unwrap();
    assert_eq!(
        (&stripped.instructions, stripped.lines.len(), stripped.source),
        (&main.instructions, 0, None)
    );
}

#[test]
fn damaged_dumps_never_panic() {
    let chunk = dump(&compiled(SAMPLE), true);
    for position in 0..chunk.len() {
        assert_eq!(
            undump(&chunk[..position], b"=x"),
            Err(b"x: bad binary format (truncated chunk)".to_vec())
        );
        for change in [1, 2, 7, 0x80, 0xFF] {
            let mut damaged = chunk.clone();
            damaged[position] ^= change;
            if let Ok(main) = undump(&damaged, b"=x") {
                assert!(
                    main.children
                        .iter()
                        .all(|child| child.live_registers().len() == child.instructions.len())
                );
            }
        }
    }
}

#[test]
fn unsafe_code_is_refused() {
    for (instruction, complaint) in [
        (Instruction::Move { to: 9, from: 0 }, "register out of range"),
        (Instruction::Move { to: 0, from: 1 }, "register holds the wrong kind of value"),
        (Instruction::GetCell { to: 1, cell: 0 }, "register holds the wrong kind of value"),
        (Instruction::GetField { to: 1, table: 0, name: 0 }, "invalid operand"),
        (
            Instruction::Return { first: 0, count: 0, open: true, close: false },
            "unpaired open list",
        ),
        (Instruction::Test { operand: 0, expect: true, target: 0 }, "invalid jump"),
    ] {
        let mut main = compiled("local a = 1; local b = 2");
        main.instructions[1] = instruction;
        assert_eq!(
            undump(&dump(&main, false), b"=x"),
            Err(format!("x: bad binary format ({complaint})").into())
        );
    }
}
