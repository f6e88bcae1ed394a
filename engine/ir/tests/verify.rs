//! The verifier names each kind of fault.

use gradal_ir::{parse, verify};

#[test]
fn each_rule_is_enforced() {
    for (body, expected) in [
        ("x = neg n", "the block has no terminator"),
        (
            "branch c, a, b\na:\nx = neg n\njump b\nb:\nreturn x",
            "the definition of x does not dominate this use",
        ),
        (
            "branch c, a, b\na:\nx = neg n\ns = frame 0 [x]\njump b\nb:\nt = frame 0 [] in s\ndeoptimize t",
            "the definition of x does not dominate this use",
        ),
        (
            "o = virtual 0, 16 [8: x]\ns = frame 0 [o]\nguard c, s\nx = neg n\nreturn x",
            "the definition of x does not dominate this use",
        ),
        (
            "x, e = invoke registers leaf @g() -> i64 to a catch b\na:\nreturn x\nb:\nreturn x",
            "the definition of x does not dominate this use",
        ),
        ("jump a\na(x: i64):\nreturn x", "a takes 1 arguments, not 0"),
        ("jump a(c)\na(x: i64):\nreturn x", "c has type i8, but must be i64"),
        ("x = add n, c\nreturn x", "c has type i8, but must be i64"),
        (
            "x = fadd n, n\nreturn n",
            "n has type i64, but must be of a type that the operator accepts",
        ),
        (
            "x = zext i8 n\nreturn n",
            "n has type i64, but must be of a type that the operator accepts",
        ),
        ("x = box 1, n\nreturn n", "a tag is odd exactly when the payload is a ref"),
        ("x = box 2, null\nreturn n", "a tag is odd exactly when the payload is a ref"),
        (
            "o = virtual 0, 8 []\nx = box 1, o\nstore [n], x\nreturn n",
            "only states may use the virtual x",
        ),
        (
            "o = virtual 0, 8 [8: n]\ns = frame 0 [o]\ndeoptimize s",
            "the field at 8 lies outside its virtual object",
        ),
        (
            "call shim safepoint @g()\nreturn n",
            "a call has a state exactly when it waits at a safepoint",
        ),
        ("tail_call registers leaf @g() -> f64", "the callee has other result types"),
        ("switch n, [1: a, 1: a], a\na:\nreturn n", "case 1 appears twice"),
        ("x = allocate 0, 12, 8\nreturn n", "an allocation is made of whole words"),
        ("return", "the function returns 1 values"),
    ] {
        let function = parse(&format!("func @f(n: i64, c: i8) -> i64 {{\n{body}\n}}")).unwrap();
        let message = verify(&function).expect_err(body).to_string();
        assert!(message.ends_with(expected), "`{message}` for\n{body}");
    }
}
