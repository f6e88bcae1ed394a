//! Random programs do the same as machine code and in the IR interpreter, while every object keeps moving.

use crate::engines::{COOKIE, compare, compiler};
use crate::generator::generate;
use crate::world::World;

#[test]
fn random_programs_match_the_interpreter() {
    let count = std::env::var("GRADAL_SEEDS")
        .map_or(300, |count| count.parse().expect("GRADAL_SEEDS is a number"));
    let (mut world, mut compiler) = (World::new(), compiler(false));
    let mut log = String::new();
    for seed in 0..count {
        let function = generate(seed, world.old_object());
        let code = compiler
            .compile(&function, COOKIE)
            .unwrap_or_else(|error| panic!("{error}\n{function}"));
        for argument in [0, 1, -7, 12345, i64::MAX, 0x1234_5678_9abc_def0] {
            let events = compare(&mut world, &function, &code, argument);
            log += if seed < 300 { &events } else { "" };
        }
    }
    for event in [
        "safepoint",
        "remember",
        "echo",
        "exit 0",
        "exit 1",
        "exit 7",
        "exit -1",
        "#0{",
        "young+64",
    ] {
        assert!(log.matches(event).count() > 20, "the programs hardly ever reach `{event}`");
    }
    assert!(!log.contains("stale"));
}
