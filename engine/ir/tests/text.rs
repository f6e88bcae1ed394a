//! The text form prints what it parses, and refuses the rest by line.

use gradal_ir::{parse, verify};

const EVERY_INSTRUCTION: &str = r#"func @everything(context: i64, object: ref, value: tagged, x: f64) -> i64, tagged {
  pair = virtual 0x12, 32 [8: other, 16: value]
  other = virtual 0x13, 16 [8: pair]
  outer = frame 1 [object, 7, null]
  poll entry outer
  tag = tag_of value at "interpreter.rs":12:3
  is_number = eq tag, 2
  boxed = box 1, pair
  inner = frame 2 [boxed, x, -1.5, 0x7ff8000000000000:f64, 0.25:f32] in outer
  guard is_number, inner reason 4
  n = unbox i64 value
  too_big = sadd_overflows n, 0x100000000
  guard_not too_big, inner
  narrow = truncate i32 n
  shifted = shl narrow, -3:i8
  root = sqrt x
  chosen = select is_number, root, 1e-7
  nil = box 0
  new = allocate 0x20, 48, 16
  store [new + 8], object alias 3 initializing
  store [object + n * 16 + -8], nil barrier
  field = load f32 [object] alias 2 immutable
  slot = stack_slot 24
  old = atomic add [slot], 1 seq_cst
  seen = compare_exchange [slot + 8], old, n acq_rel
  fence release
  address = address_of new
  again = from_address address
  first, second = call shim safepoint "Table::get \"raw\"" 4096(again, nil) -> tagged, i8 with outer
  branch second, head(0), rare likely
head(i: i64):
  poll loop outer
  switch i, [0: head(1), 5: call], done(i)
call:
  status, thrown = invoke registers leaf @callee address(context) -> i64 to done(status) catch done(thrown)
done(result: i64):
  return result, first
rare cold:
  branch is_number, leave, never
leave:
  tail_call registers safepoint @next 8192(context) -> i64, tagged
never:
  branch too_big, exit, dead
exit:
  deoptimize inner reason 9
dead:
  unreachable
}
"#;

#[test]
fn every_instruction_prints_as_written() {
    let function = parse(EVERY_INSTRUCTION).unwrap();
    verify(&function).unwrap();
    assert_eq!(function.to_string(), EVERY_INSTRUCTION);
}

#[test]
fn damaged_text_never_panics() {
    for cut in 0..EVERY_INSTRUCTION.len() {
        let without_one = format!("{}{}", &EVERY_INSTRUCTION[..cut], &EVERY_INSTRUCTION[cut + 1..]);
        if let Ok(function) = parse(&without_one)
            && verify(&function).is_ok()
        {
            assert_eq!(parse(&function.to_string()).unwrap().to_string(), function.to_string());
        }
        assert_eq!(parse(&EVERY_INSTRUCTION[..cut]).is_ok(), cut == EVERY_INSTRUCTION.len() - 1);
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (body, expected) in [
        ("x = add y, 1", "line 2: `y` is not defined above"),
        ("x = plus 1, 2", "line 2: there is no instruction `plus`"),
        ("x = neg 300:i8", "line 2: `300` is not a constant of type i8"),
        ("jump nowhere", "line 2: there is no block `nowhere`"),
        ("neg 1", "line 2: `neg` has 1 results here, not 0"),
        ("context = neg 1", "line 2: `context` is defined twice"),
        ("return\nreturn", "line 3: an instruction follows its block's terminator"),
        ("x = load i64 [context", "line 2: expected `]`, found the end of the line"),
    ] {
        let error = parse(&format!("func @f(context: i64) {{\n{body}\n}}")).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}
