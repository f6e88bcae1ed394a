//! Ctrl-C, and readers that go away.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use crate::support::{self, Outcome};
use crate::{assert_contains, gradal};

const READY: &str = "print('ready') io.stdout:flush()";

struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    fn start(arguments: &[&str]) -> Self {
        let mut child = gradal(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn interrupt_when_ready(&mut self) {
        assert!(
            self.stdout.by_ref().lines().any(|line| line.unwrap().ends_with("ready")),
            "it never got ready"
        );
        // Gives a loop time to be compiled. The outcome must be the same if it has not been.
        std::thread::sleep(Duration::from_millis(200));
        // SAFETY: `kill` touches no memory, and the id stays our child's until we wait for it.
        assert_eq!(unsafe { libc::kill(self.child.id().cast_signed(), libc::SIGINT) }, 0);
    }

    fn finish(mut self) -> Outcome {
        let stderr = self.child.stderr.take().unwrap();
        drop(self.child.stdin.take());
        let status = support::wait(self.child);
        let stdout = std::io::read_to_string(self.stdout).unwrap();
        Outcome { status, stdout, stderr: std::io::read_to_string(stderr).unwrap() }
    }
}

#[test]
fn ctrl_c_stops_every_kind_of_loop_in_every_tier() {
    let loops = [
        "while true do end",
        "local x = 0.5 for i = 1, math.maxinteger do x = x * x end",
        "::again:: goto again",
        "local function spin(n) return spin(n + 1) end spin(0)",
        "coroutine.wrap(function() repeat until false end)()",
    ];
    for flag in ["--no-jit", "--set=CompileImmediately=false", "--set=CompileImmediately=true"] {
        for code in loops {
            let mut running = Running::start(&[flag, "lua", "-e", &format!("{READY} {code}")]);
            running.interrupt_when_ready();
            assert_contains(&running.finish().failure(1), "interrupted!\nstack traceback:");
        }
    }
}

#[test]
fn an_interruption_is_an_ordinary_error() {
    let code = format!("print(pcall(function() {READY} while true do end end))");
    let mut running = Running::start(&["lua", "-e", &code]);
    running.interrupt_when_ready();
    let output = running.finish().success();
    assert!(output.starts_with("false\t") && output.ends_with("interrupted!\n"), "{output}");
}

#[test]
fn a_second_ctrl_c_ends_a_program_that_caught_the_first() {
    let code = format!("while true do pcall(function() {READY} while true do end end) end");
    let mut running = Running::start(&["lua", "-e", &code]);
    running.interrupt_when_ready();
    running.interrupt_when_ready();
    assert_eq!(running.finish().status.signal(), Some(libc::SIGINT));
}

#[test]
fn the_prompt_survives_interruptions() {
    let mut running = Running::start(&["lua", "-i"]);
    let input = format!("{READY} while true do end\n").repeat(2) + "6 * 7\n";
    running.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    running.interrupt_when_ready();
    running.interrupt_when_ready();
    assert_contains(&running.finish().success(), "42");
}

#[test]
fn a_closed_pipe_ends_the_process_quietly() {
    for arguments in [&["lua", "-e", "while true do print(1) end"][..], &["options"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut child = gradal(arguments).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = child.stderr.take().unwrap();
        let status = support::wait(child);
        assert_eq!(std::io::read_to_string(stderr).unwrap(), "", "{arguments:?}");
        // A short output may reach the pipe while another test, starting its own process, still holds the reader.
        assert!(
            status.signal() == Some(libc::SIGPIPE) || status.success() && arguments.len() == 1,
            "{status}"
        );
    }
}
