//! The interactive prompt, fed from a file and typed at on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::{assert_contains, gradal, run_with_input, support};

/// What the prompt prints after the version, and its error reports.
fn session(input: &str) -> (String, String) {
    let mut outcome = run_with_input(&["lua", "-i"], input);
    let reports = std::mem::take(&mut outcome.stderr);
    (outcome.success().split_once('\n').unwrap().1.to_owned(), reports)
}

#[test]
fn expressions_print_their_values() {
    assert_eq!(
        session("1 + 1\nx = 3\nx, nil\nprint('once')\n=x\n").0,
        "> 2\n> > 3\tnil\n> once\n> 3\n> \n"
    );
}

#[test]
fn unfinished_statements_continue() {
    assert_eq!(
        session("for i = 1, 2 do\nprint(i)\nend\nreturn [[a\nb]]").0,
        "> >> >> 1\n2\n> >> a\nb\n> \n"
    );
}

#[test]
fn errors_do_not_end_the_session() {
    let (output, reports) = session("error('first')\nx x\n7\nif x then\n");
    assert_eq!(output, "> > > 7\n> >> > \n");
    assert!(reports.starts_with("stdin:1: first\nstack traceback:"), "{reports}");
    assert!(
        reports.ends_with("stdin:1: syntax error near 'x'\nstdin:1: 'end' expected near <eof>\n"),
        "{reports}"
    );
}

#[test]
fn the_prompts_are_globals() {
    assert_eq!(session("_PROMPT, _PROMPT2 = '$', 2\ndo\nend\n").0, "> $2$\n");
}

#[test]
fn a_broken_print_is_reported() {
    assert_eq!(
        session("print = nil\n1\n").1,
        "error calling 'print' (attempt to call a nil value)\n"
    );
}

#[test]
fn code_and_the_prompt_share_standard_input() {
    assert_eq!(session("io.read()\nnot code\n2\n").0, "> not code\n> 2\n> \n");
}

/// Our end of a pseudo-terminal.
struct Terminal(File);

impl Terminal {
    /// Also returns the program's end.
    fn open() -> (Self, File) {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: both descriptors are writable, and the name, settings and size may be null.
        assert_eq!(unsafe { libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()) }, 0);
        // SAFETY: `openpty` has just opened them, and nothing else owns them.
        let [ours, theirs] =
            [ours, theirs].map(|descriptor| unsafe { File::from_raw_fd(descriptor) });
        // Unlike the originals, the copies are not inherited by the processes that later tests start.
        (Self(ours.try_clone().unwrap()), theirs.try_clone().unwrap())
    }

    fn read_until(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            let mut byte = [0];
            let result = self.0.read_exact(&mut byte);
            result
                .unwrap_or_else(|_| panic!("no {end:?} in {:?}", String::from_utf8_lossy(&bytes)));
            bytes.extend(byte);
        }
        String::from_utf8(bytes).unwrap()
    }

    /// Waits for a prompt, types, and waits for the line to be taken.
    fn enter(&mut self, keys: &str) {
        self.read_until("> ");
        self.0.write_all(keys.as_bytes()).unwrap();
        self.read_until("\n");
    }
}

#[test]
fn a_terminal_gets_line_editing_and_history() {
    const LEFT: &str = "\x1b[D";
    const UP: &str = "\x1b[A";
    let (mut terminal, theirs) = Terminal::open();
    let [stdin, stdout] = [(); 2].map(|()| theirs.try_clone().unwrap());
    let child = gradal(&["lua"])
        .env("TERM", "xterm")
        .stdin(stdin)
        .stdout(stdout)
        .stderr(theirs)
        .spawn()
        .unwrap();
    let typist = std::thread::spawn(move || {
        assert_contains(&terminal.read_until("\n"), "Lua 5.4");
        terminal.enter(&format!("67{LEFT}*\r"));
        assert_eq!(terminal.read_until("\n"), "42\r\n");
        terminal.enter("if cancelled then\r");
        terminal.enter("\x03");
        terminal.enter(&format!("{UP}+1\r"));
        assert_eq!(terminal.read_until("\n"), "43\r\n");
        terminal.enter("\x04");
        terminal
    });
    let status = support::wait(child);
    typist.join().unwrap();
    assert!(status.success());
}
