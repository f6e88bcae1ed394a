//! Reads the command line and hands over to a guest.
//!
//! Short scripts spend most of their time starting, so nothing here is set up before it is needed.

mod arguments;
mod lua;
mod options;
mod signals;
mod statistics;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use self::arguments::Action;
use self::lua::Invocation;
use self::statistics::StatisticsFile;

/// The status for a mistake of the command's own user, as opposed to the program's. clap uses the same.
const MISUSE: u8 = 2;

pub fn main() -> ExitCode {
    signals::end_on_closed_pipe();
    let words = env::args_os().collect::<Vec<_>>().leak();
    run(words).unwrap_or_else(|message| {
        report(&[b"error: ", message.as_bytes()]);
        ExitCode::from(MISUSE)
    })
}

fn run(words: &'static [OsString]) -> Result<ExitCode, String> {
    let (flags, action) = arguments::parse(words).unwrap_or_else(|error| error.exit());
    let options = options::resolve(&flags)?;
    let invocation = match action {
        Action::ListOptions => return options::list().map(|()| ExitCode::SUCCESS),
        Action::File(position) => Invocation::of_script(words, position),
        Action::Lua(position) => match Invocation::parse(words, position) {
            Ok(invocation) => invocation,
            Err(message) => return Ok(lua::refuse(words, &message)),
        },
    };
    lua::run(invocation, options, flags.statistics.map(StatisticsFile::create).transpose()?)
}

/// Writes a line to standard error, in one piece.
fn report(parts: &[&[u8]]) {
    let mut line = parts.concat();
    line.push(b'\n');
    // If this fails, there is nowhere left to say so.
    let _ = io::stderr().write_all(&line);
}
