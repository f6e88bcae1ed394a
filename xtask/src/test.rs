//! `cargo xtask test`: every test of the workspace, and Lua's own suite if the user has it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{self, Statistics};
use crate::tools;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also run Lua 5.4.8's own test suite, from the folder that holds its all.lua.
    #[arg(long, value_name = "FOLDER")]
    lua_suite: Option<PathBuf>,
    /// Run Lua's suite and nothing else.
    #[arg(long, requires = "lua_suite")]
    suite_only: bool,
    /// Run Lua's suite on this gradal instead of a fresh release build.
    #[arg(long, value_name = "FILE", requires = "lua_suite")]
    binary: Option<PathBuf>,
}

const SUITE_MODES: [&[&str]; 3] = [&[], &["--no-jit"], &["--set", "CompileImmediately=true"]];
const SUITE_TIME_LIMIT: Duration = Duration::from_secs(20 * 60);

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some(folder) = &arguments.lua_suite {
        ensure!(folder.join("all.lua").is_file(), "{} has no all.lua", folder.display());
    }
    if !arguments.suite_only {
        test_workspace()?;
    }
    match &arguments.lua_suite {
        Some(folder) => run_lua_suite(&process::gradal(arguments.binary.as_deref())?, folder)?,
        None => println!("skipped: Lua's own test suite (pass --lua-suite FOLDER)"),
    }
    Ok(())
}

fn test_workspace() -> Result<()> {
    let mut cargo = process::cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast"]);
    let reference = tools::reference_lua();
    match &reference {
        Ok(lua) => cargo.env(tools::REFERENCE_VARIABLE, lua),
        Err(_) => cargo.env_remove(tools::REFERENCE_VARIABLE),
    };
    let status = cargo.status().context("cannot start cargo")?;
    if let Err(error) = reference {
        println!("skipped: comparisons with the reference Lua: {error:#}");
    }
    ensure!(status.success(), "some tests failed");
    Ok(())
}

fn run_lua_suite(gradal: &Path, folder: &Path) -> Result<()> {
    let mut failures = 0;
    for flags in SUITE_MODES {
        let outcome = run_lua_suite_with(gradal, folder, flags).unwrap_or_else(|error| {
            failures += 1;
            format!("FAILED: {error:#}")
        });
        println!(
            "Lua's suite, {}: {outcome}",
            if flags.is_empty() { "by default".into() } else { flags.join(" ") }
        );
    }
    ensure!(failures == 0, "Lua's suite failed in {failures} of {} modes", SUITE_MODES.len());
    Ok(())
}

fn run_lua_suite_with(gradal: &Path, folder: &Path, flags: &[&str]) -> Result<String> {
    let statistics = tempfile::NamedTempFile::new()?;
    let mut command = process::lua(gradal);
    command.current_dir(folder).args(flags).arg("--stats").arg(statistics.path());
    let run =
        process::capture(command.args(["lua", "-e", "_U=true", "all.lua"]), SUITE_TIME_LIMIT)?;
    ensure!(
        run.stdout.contains("final OK"),
        "it did not print `final OK`{}",
        process::last_lines(&run.stdout)
    );
    let statistics = Statistics::read(statistics.path())?;
    Ok(format!(
        "final OK in {:.1} s ({} compilations, {} bailouts)",
        run.elapsed.as_secs_f64(),
        statistics.get("compilations")?,
        statistics.get("bailouts")?
    ))
}
