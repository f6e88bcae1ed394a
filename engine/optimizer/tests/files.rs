//! Runs the cases in `files/`. Each is a line `test PASS… [Option=value…]` and a function, with comments that say:
//!
//! - `; check: TEXT`, that the output has `TEXT` after the previous check's;
//! - `; not: TEXT`, that it has no `TEXT` between the checks on either side;
//! - `; unless: Option=value`, that with this setting the other comments do not all hold.
//!
//! The pass `all` is the whole pipeline.

use std::collections::BTreeSet;

use gradal_optimizer::{OPTIONS, OptionError, Settings, optimize, run_passes};

fn directives(case: &str) -> impl Iterator<Item = (&str, &str)> {
    case.lines().filter_map(|line| line.split_once("; ")?.1.split_once(": "))
}

fn run(case: &str, extra: Option<&str>) -> Result<(), String> {
    let (command, text) = case.split_once('\n').unwrap();
    let (options, passes): (Vec<_>, Vec<_>) =
        command.split(' ').chain(extra).partition(|word| word.contains('='));
    let mut settings = Settings { verify_phases: true, ..Settings::default() };
    for (name, value) in options.iter().filter_map(|option| option.split_once('=')) {
        settings.set(name, value).unwrap();
    }
    let mut function = gradal_ir::parse(text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    let outcome = if passes == ["all"] {
        optimize(&mut function, &settings)
    } else {
        run_passes(&mut function, &passes, &settings)
    };
    outcome.unwrap_or_else(|error| panic!("{error}"));

    let output = function.to_string();
    let (mut rest, mut forbidden) = (output.split_once('\n').unwrap().1, Vec::new());
    for (kind, text) in directives(case).chain([("check", "\n}")]) {
        if kind == "not" {
            forbidden.push(text);
        } else if kind == "check" {
            let (skipped, after) = rest
                .split_once(text)
                .ok_or_else(|| format!("`{text}` is missing from\n{output}"))?;
            if let Some(found) = forbidden.drain(..).find(|text| skipped.contains(text)) {
                return Err(format!("`{found}` is still in\n{output}"));
            }
            rest = after;
        }
    }
    Ok(())
}

const FILES: &[&str] = &[
    include_str!("files/clean-up.ir"),
    include_str!("files/conditions.ir"),
    include_str!("files/escape.ir"),
    include_str!("files/fold.ir"),
    include_str!("files/loops.ir"),
    include_str!("files/memory.ir"),
];

fn cases() -> impl Iterator<Item = &'static str> {
    FILES.iter().flat_map(|file| file.strip_prefix("test ").unwrap().split("\ntest "))
}

#[test]
fn every_case_holds() {
    let failures: Vec<_> = cases().filter_map(|case| run(case, None).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_option_changes_the_output() {
    let mut tested = BTreeSet::from(["VerifyPhases", "DumpPhases"]);
    for case in cases() {
        for (_, option) in directives(case).filter(|&(kind, _)| kind == "unless") {
            assert!(run(case, Some(option)).is_err(), "{option} changes nothing in\n{case}");
            tested.insert(option.split_once('=').unwrap().0);
        }
    }
    assert_eq!(tested, OPTIONS.iter().map(|option| option.name).collect());
}

#[test]
fn bad_options_are_refused() {
    let mut settings = Settings::default();
    assert_eq!(settings.set("Fast", "true"), Err(OptionError::Unknown { name: "Fast".into() }));
    let error = settings.set("VerifyPhases", "yes").unwrap_err();
    assert_eq!(error.to_string(), "`VerifyPhases` takes `true` or `false`, not `yes`");
}

#[test]
fn verification_reports_broken_input() {
    let mut function =
        gradal_ir::parse("func @f(context: i64) -> f64 {\n  return context\n}").unwrap();
    let error = optimize(&mut function, &Settings { verify_phases: true, ..Settings::default() })
        .unwrap_err();
    assert!(error.to_string().starts_with("the input is broken"), "{error}");
}
