//! Finds, and where it can installs, the programs that Gradal is compared with.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// Names a Lua 5.4.8 executable. The tests of the `gradal` package read it too.
pub const REFERENCE_VARIABLE: &str = "GRADAL_REFERENCE_LUA";
const LUAJIT_VARIABLE: &str = "GRADAL_LUAJIT";

/// Earlier 5.4 releases report some errors on other lines, so no other will do.
const REFERENCE_VERSION: &str = "5.4.8";

fn has_version(program: &Path, banner: &str) -> bool {
    Command::new(program)
        .arg("-v")
        .output()
        .is_ok_and(|output| output.stdout.starts_with(banner.as_bytes()))
}

/// The program that `variable` names, in a form that works from any folder.
fn named_by(variable: &str, banner: &str) -> Result<Option<PathBuf>> {
    let Some(program) = env::var_os(variable).map(PathBuf::from) else { return Ok(None) };
    ensure!(
        has_version(&program, banner),
        "{variable} names {}, which is not {}",
        program.display(),
        banner.trim()
    );
    Ok(Some(if program.components().count() > 1 { std::path::absolute(program)? } else { program }))
}

/// The reference implementation of Lua, installed under `target/tools` on first use.
pub fn reference_lua() -> Result<PathBuf> {
    let banner = format!("Lua {REFERENCE_VERSION} ");
    if let Some(program) = named_by(REFERENCE_VARIABLE, &banner)? {
        return Ok(program);
    }
    let prefix = crate::root().join("target/tools/lua");
    let program = prefix.join("bin/lua");
    if has_version(&program, &banner) {
        return Ok(program);
    }

    let arguments = format!(
        "create --yes --quiet --override-channels --channel conda-forge lua={REFERENCE_VERSION}"
    );
    let advice = format!(
        "to install Lua {REFERENCE_VERSION}, run the line below (conda takes the same arguments), \
         or set {REFERENCE_VARIABLE}\n    micromamba {arguments} --prefix '{}'",
        prefix.display()
    );
    eprintln!("installing Lua {REFERENCE_VERSION} into {}", prefix.display());
    match Command::new("micromamba")
        .args(arguments.split(' '))
        .arg("--prefix")
        .arg(&prefix)
        .status()
    {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("micromamba is not on the path; {advice}")
        }
        status => ensure!(
            status.context("cannot start micromamba")?.success(),
            "micromamba failed; {advice}"
        ),
    }
    ensure!(has_version(&program, &banner), "{} does not run; {advice}", program.display());
    Ok(program)
}

/// LuaJIT, which only the benchmarks use.
pub fn luajit() -> Result<PathBuf> {
    let program = named_by(LUAJIT_VARIABLE, "LuaJIT ")?.unwrap_or_else(|| "luajit".into());
    ensure!(
        has_version(&program, "LuaJIT "),
        "no LuaJIT: run `sudo apt-get install luajit`, or set {LUAJIT_VARIABLE}"
    );
    Ok(program)
}
