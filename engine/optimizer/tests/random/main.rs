//! Random programs must do the same before and after optimization. `GRADAL_SEEDS=FROM..TO` runs other seeds.

mod generate;
mod machine;

use gradal_optimizer::{Settings, optimize, run_passes};

use crate::generate::{Random, generate};
use crate::machine::Machine;

const PASSES: &[&str] =
    &["clean-up", "thread", "unbox", "simplify", "dead-code", "escape", "hoist", "peel"];

fn check(seed: u64) {
    let mut machine = Machine::new();
    let original = generate(seed, machine.globals());
    let mut random = Random(!seed);
    let settings = Settings {
        verify_phases: true,
        // It makes a doomed run exit earlier.
        strengthen_guards: false,
        charge_removed_allocations: seed % 16 == 1,
        ..Settings::default()
    };
    let mut optimized = original.clone();
    // Any pass must cope with whatever any other leaves.
    let passes: Vec<_> =
        (0..if seed.is_multiple_of(4) { 8 } else { 0 }).map(|_| random.pick(PASSES)).collect();
    let outcome = if passes.is_empty() {
        optimize(&mut optimized, &settings)
    } else {
        run_passes(&mut optimized, &passes, &settings)
    };
    outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    for _ in 0..6 {
        let numbers = [random.number(), random.number(), random.number()];
        let (expected, actual) =
            (machine.run(&original, numbers), machine.run(&optimized, numbers));
        let difference = expected.iter().zip(&actual).find(|(expected, actual)| expected != actual);
        assert!(
            expected == actual,
            "seed {seed} on {numbers:?} after {passes:?}: {difference:#?}\n{original}\n{optimized}"
        );
    }
}

#[test]
fn optimized_programs_behave_as_before() {
    let seeds = std::env::var("GRADAL_SEEDS").unwrap_or("0..1500".into());
    let (from, to) = seeds.split_once("..").expect("GRADAL_SEEDS is FROM..TO");
    (from.parse().unwrap()..to.parse().unwrap()).for_each(check);
}
