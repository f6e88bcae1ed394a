//! Building, rolling back and summarizing functions.

use gradal_ir::{BinaryOp, Instruction, Type, parse, verify};

#[test]
fn rollback_restores_older_blocks_and_edges() {
    let mut function =
        parse("func @f(n: i64) -> i64 {\njump head(n)\nhead(i: i64):\nx = neg i\n}").unwrap();
    let (entry, before) = (function.entry(), function.to_string());
    let (edge, head) =
        (function.edges(entry).next().unwrap(), function.successors(entry).next().unwrap());
    let (checkpoint, values) = (function.checkpoint(), function.value_count());
    for _ in 0..2 {
        let (added, seven, exit) =
            (function.add_parameter(head, Type::I64), function.i64(7), function.new_block());
        function.extend_edge(edge, &[seven]);
        function.append(entry, Instruction::StackSlot { size: 8 });
        let sum = function.at(head).binary(BinaryOp::Add, added, seven);
        function.at(head).jump(exit, &[]);
        function.at(exit).return_values(&[sum]);
        verify(&function).unwrap();
        assert_eq!(function.as_constant(seven), Some(7));
        function.rollback(checkpoint);
        assert_eq!((function.to_string(), function.value_count()), (before.clone(), values));
    }
}

#[test]
fn the_builder_folds_constants_and_boxes() {
    let mut function = parse("func @f(n: i64) {\n}").unwrap();
    let mut builder = function.at(function.entry());
    let (n, big, zero) =
        (builder.context(), builder.constant(Type::I8, 200), builder.constant(Type::I8, 0));
    let sum = builder.binary(BinaryOp::Add, big, big);
    assert_eq!(sum, builder.constant(Type::I8, 144));
    let undefined = builder.binary(BinaryOp::UnsignedDiv, big, zero);
    assert_eq!(builder.as_constant(undefined), None);
    let boxed = builder.box_value(2, Some(n));
    assert_eq!(builder.unbox(Type::I64, boxed), n);
    assert_eq!(builder.has_tag(boxed, 2), builder.bool(true));
}

#[test]
fn effects_say_what_must_stay_in_order() {
    let interferes = |first: &str, second: &str| {
        let text =
            format!("func @f(p: i64, r: ref, t: tagged) {{\ns = frame 0 []\n{first}\n{second}\n}}");
        let function = parse(&text).unwrap();
        let effects =
            |index: usize| function.effects(&function[function.body(function.entry())[index]]);
        assert_eq!(effects(0).interferes(&effects(1)), effects(1).interferes(&effects(0)));
        effects(0).interferes(&effects(1))
    };
    for (first, second, expected) in [
        ("store [p], 1 alias 1", "x = load i64 [p] alias 1", true),
        ("store [p], 1 alias 1", "x = load i64 [p]", true),
        ("store [p], 1 alias 1", "x = load i64 [p] alias 2", false),
        ("call shim leaf @g()", "x = load i64 [p] immutable", false),
        ("call shim read_only @g()", "x = load i64 [p]", false),
        ("call shim read_only @g()", "store [p], 1 alias 1", true),
        ("y = load i64 [p] alias 1 acquire", "x = load i64 [p] alias 2", true),
        ("y = load i64 [p] alias 1 volatile", "x = load i64 [p] alias 2 volatile", true),
        ("guard true, s", "x = unbox ref t", true),
        ("guard true, s", "x = sdiv p, -1", true),
        ("guard true, s", "x = sdiv p, 3", false),
        ("guard true, s", "store [p], 1 alias 1", true),
        ("poll loop s", "x = address_of r", true),
        ("poll loop s", "x = tag_of t", false),
    ] {
        assert_eq!(interferes(first, second), expected, "{first}; {second}");
    }
}
