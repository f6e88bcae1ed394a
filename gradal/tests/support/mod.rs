//! Runs the `gradal` command and the reference Lua for the tests.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use wait_timeout::ChildExt;

/// Only turns a hang into a failure; no test depends on speed.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// A command that the user's own settings do not reach.
pub fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    for (name, _) in std::env::vars_os() {
        if name == "GRADAL_OPTIONS" || name.as_encoded_bytes().starts_with(b"LUA_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn gradal() -> Command {
    isolated(env!("CARGO_BIN_EXE_gradal"))
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// What a run that must have succeeded printed.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "{}\n--- stdout\n{}--- stderr\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

pub fn run(command: &mut Command, input: &str) -> Outcome {
    // Files, unlike pipes, cannot fill up while we wait.
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let status = wait(command.spawn().unwrap());
    Outcome { status, stdout: read_back(stdout), stderr: read_back(stderr) }
}

pub fn wait(mut child: Child) -> ExitStatus {
    child.wait_timeout(TIME_LIMIT).unwrap().unwrap_or_else(|| {
        child.kill().unwrap();
        child.wait().unwrap();
        panic!("still running after {TIME_LIMIT:?}")
    })
}

fn read_back(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// One number from a file that `--stats` wrote.
pub fn statistic(file: &Path, name: &str) -> f64 {
    let statistics: serde_json::Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    statistics[name].as_f64().unwrap_or_else(|| panic!("no number called `{name}` in {statistics}"))
}
