//! The behaviour of the `gradal` command, seen from outside.

mod engine_flags;
mod files;
mod lua_options;
mod prompt;
mod signals;
#[path = "../support/mod.rs"]
mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::Outcome;

/// An empty folder to run in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        let path = folder.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        folder
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = gradal(arguments);
        command.current_dir(self.0.path());
        command
    }

    fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Outcome {
        support::run(&mut self.command(arguments), "")
    }
}

/// The command, under the name it has once installed.
fn gradal(arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = support::gradal();
    std::os::unix::process::CommandExt::arg0(&mut command, "gradal").args(arguments);
    command
}

fn run(arguments: &[&str]) -> Outcome {
    run_with_input(arguments, "")
}

fn run_with_input(arguments: &[&str], input: &str) -> Outcome {
    support::run(&mut gradal(arguments), input)
}

impl Outcome {
    /// The report of a run that must have ended with this status.
    #[track_caller]
    fn failure(self, code: i32) -> String {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self.stderr
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
