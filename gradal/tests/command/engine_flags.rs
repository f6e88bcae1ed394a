//! The flags that come before the file or the guest's name.

use crate::support::{self, statistic};
use crate::{Folder, assert_contains, gradal, run};

const LOOP: &str =
    "local function f(x) return x + 1 end local n = 0 for _ = 1, 1000 do n = f(n) end print(n)";

#[test]
fn help_and_version() {
    let help = run(&["--help"]).success();
    for word in ["--no-jit", "--set", "--stats", "lua", "options"] {
        assert_contains(&help, word);
    }
    assert_eq!(run(&["--version"]).success(), format!("gradal {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn there_must_be_something_to_run() {
    assert_contains(&run(&[]).failure(2), "Usage:");
    assert_contains(&run(&["--no-jit"]).failure(2), "nothing to run");
}

#[test]
fn a_misspelt_flag_gets_a_suggestion() {
    assert_contains(&run(&["--no-jti", "lua"]).failure(2), "--no-jit");
}

#[test]
fn a_misspelt_option_gets_a_suggestion() {
    let report = run(&["--set", "DeoptAlot=true", "lua", "-e", "print(1)"]).failure(2);
    assert_contains(&report, "DeoptAlot");
    assert_contains(&report, "DeoptALot");
}

#[test]
fn a_bad_value_is_named() {
    assert_contains(&run(&["--set", "DeoptALot=perhaps", "lua"]).failure(2), "perhaps");
}

#[test]
fn options_are_listed() {
    let list = run(&["options"]).success();
    for name in ["CompileImmediately", "DeoptALot", "CollectConstantly", "VerifyPhases"] {
        assert_contains(&list, name);
    }
    assert_contains(&run(&["options", "x"]).failure(2), "takes no arguments");
}

fn compilations(flags: &[&str], environment: &str) -> f64 {
    let folder = Folder::with("loop.lua", LOOP);
    let mut command = folder.command(flags);
    command.env("GRADAL_OPTIONS", environment).args(["--stats", "stats.json", "loop.lua"]);
    assert_eq!(support::run(&mut command, "").success(), "1000\n");
    statistic(&folder.path("stats.json"), "compilations")
}

#[test]
fn options_come_from_flags_and_from_the_environment() {
    assert!(compilations(&["--set", "CompileImmediately=true"], "") > 0.0);
    assert!(compilations(&[], " VerifyPhases=true  CompileImmediately=true") > 0.0);
    assert!(compilations(&["--set=CompileImmediately=true"], "CompileImmediately=false") > 0.0);
}

#[test]
fn no_jit_overrides_every_option() {
    assert_eq!(compilations(&["--no-jit", "--set", "CompileImmediately=true"], ""), 0.0);
}

#[test]
fn a_mistake_in_the_environment_names_the_variable() {
    let outcome = support::run(gradal(&["lua", "-v"]).env("GRADAL_OPTIONS", "Nonsense=1"), "");
    assert_contains(&outcome.failure(2), "GRADAL_OPTIONS");
}

#[test]
fn statistics_are_written_however_the_program_ends() {
    for (code, status) in
        [("", 0), ("error('x')", 1), ("x x", 1), ("os.exit(7)", 7), ("os.exit(false, true)", 1)]
    {
        let folder = Folder::with("end.lua", code);
        assert_eq!(
            folder.run(&["--stats", "stats.json", "end.lua"]).status.code(),
            Some(status),
            "{code}"
        );
        for name in
            ["compilations", "osr_compilations", "deopts", "bailouts", "compile_ms", "gc_ms"]
        {
            assert!(statistic(&folder.path("stats.json"), name) >= 0.0);
        }
    }
}

#[test]
fn an_unwritable_statistics_file_is_reported_before_the_program_runs() {
    let outcome = Folder::new().run(&["--stats", "missing/stats.json", "lua", "-e", "print(1)"]);
    assert_eq!(outcome.stdout, "");
    assert_contains(&outcome.failure(2), "missing/stats.json");
}

#[test]
fn flags_after_the_file_belong_to_the_program() {
    let folder = Folder::with("echo.lua", "print(...)");
    assert_eq!(
        folder.run(&["echo.lua", "--help", "--", "--no-jit", ""]).success(),
        "--help\t--\t--no-jit\t\n"
    );
}
