//! Times the optimizer on long chains of typical pieces. The cost of an instruction should not grow with their number.

use std::time::Instant;

use gradal_optimizer::{Settings, optimize};

/// In each piece `#` is its number and `$` the next one's. It starts at `piece#`, with one parameter.
const PIECES: &[(&str, &str)] = &[
    (
        "fields",
        "shape# = load ref [p + 8] alias 1
         same# = eq shape#, 0x1000:ref
         branch same#, hit#, miss#
         hit#:
         value# = load tagged [p + x# * 16 + 16] alias 2
         tag# = tag_of value#
         number# = eq tag#, 2
         branch number#, add#, miss#
         add#:
         n# = unbox i64 value#
         sum# = add n#, x#
         boxed# = box 2, sum#
         store [p + #0], boxed# alias 3 barrier
         jump piece$(sum#)
         miss#:
         state# = frame # [p, x#]
         deoptimize state#",
    ),
    (
        "flags",
        "low# = slt x#, #
         branch low#, merge#(1:i8, x#), slow#
         slow#:
         loaded# = load i64 [x#] volatile
         high# = slt loaded#, 7
         jump merge#(high#, loaded#)
         merge#(flag#: i8, y#: i64):
         branch flag#, write#, piece$(y#)
         write#:
         store [p + 8], y# alias 1
         jump piece$(y#)",
    ),
    (
        "loops",
        "jump head#(0, x#)
         head#(i#: i64, same#: i64):
         new# = allocate 0x40, 32, 8
         store [new# + 8], i# alias 1
         state# = frame # [new#, same#]
         poll loop state#
         again# = load i64 [new# + 8] alias 1
         next# = add again#, 1
         more# = slt next#, same#
         branch more#, head#(next#, same#), piece$(next#)",
    ),
    (
        "early exits",
        "next# = load i64 [x#] alias 1
         store [p + 8], next# alias 2
         found# = eq next#, #
         branch found#, done(next#), piece$(next#)",
    ),
];

fn main() {
    for (name, piece) in PIECES {
        for count in [100, 1000, 10_000] {
            let mut text =
                "func @chain(context: i64, p: ref) -> i64 {\njump piece0(context)\n".to_owned();
            for index in 0..count {
                let piece = format!("piece#(x#: i64):\n{piece}\n");
                text +=
                    &piece.replace('#', &index.to_string()).replace('$', &(index + 1).to_string());
            }
            text += &format!(
                "piece{count}(last: i64):\njump done(last)\ndone(result: i64):\nreturn result\n}}"
            );
            let mut function = gradal_ir::parse(&text).unwrap();
            let (instructions, start) = (function.inst_count(), Instant::now());
            let report = optimize(&mut function, &Settings::default()).unwrap();
            let each = start.elapsed().as_nanos() / instructions as u128;
            let (slowest, _) = report.times.iter().max_by_key(|(_, time)| time).unwrap();
            println!(
                "{name:12} {instructions:7} instructions, {each:5} ns each, most in {slowest}"
            );
        }
    }
}
