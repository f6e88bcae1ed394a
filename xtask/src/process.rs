//! Runs other programs: Cargo, and the Lua implementations under test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use wait_timeout::ChildExt;

/// Cargo, at the top of the workspace.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(crate::root());
    command
}

/// The `gradal` command to use: the `given` one, or else a fresh release build.
pub fn gradal(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    }
    let output = cargo()
        .args([
            "build",
            "--release",
            "--package",
            "gradal",
            "--message-format=json-render-diagnostics",
        ])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "the release build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from))
        .context("cargo built no executable")
}

/// A Lua implementation, shielded from the user's Lua settings.
pub fn lua(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LUA_"))
    {
        command.env_remove(name);
    }
    command
}

/// A run that succeeded.
pub struct Run {
    pub stdout: String,
    pub elapsed: Duration,
}

/// Runs `command` for at most `limit`. A failure quotes the end of its standard error.
pub fn capture(command: &mut Command, limit: Duration) -> Result<Run> {
    // Files, unlike pipes, never make the child wait for us.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let started = Instant::now();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let status = child.wait_timeout(limit)?;
    let elapsed = started.elapsed();
    let Some(status) = status else {
        child.kill()?;
        child.wait()?;
        bail!("still running after {} s{}", limit.as_secs(), last_lines(&read_back(stdout)?));
    };
    ensure!(status.success(), "ended with {status}{}", last_lines(&read_back(stderr)?));
    Ok(Run { stdout: read_back(stdout)?, elapsed })
}

fn read_back(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of `text`, indented to follow a message.
pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(15)..].iter().flat_map(|line| ["\n    ", line]).collect()
}

/// What `gradal --stats` wrote.
pub struct Statistics(Value);

impl Statistics {
    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_slice(&fs::read(path)?).map(Self).context("--stats did not write JSON")
    }

    pub fn get(&self, name: &str) -> Result<f64> {
        self.0[name].as_f64().with_context(|| format!("--stats wrote no number called `{name}`"))
    }
}
