//! Reads lines for a guest's prompt, with editing and history when a person is typing.

use std::io::{self, IsTerminal};

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

pub enum Input {
    /// Without its line break.
    Line(Vec<u8>),
    /// Ctrl-C: forget what was typed.
    Cancelled,
    End,
}

pub struct Editor(DefaultEditor);

impl Editor {
    /// `None` if input or output is redirected, or the terminal cannot be set up.
    pub fn open() -> Option<Self> {
        let interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
        interactive.then(|| DefaultEditor::new().ok().map(Self))?
    }

    pub fn read(&mut self, prompt: &[u8]) -> io::Result<Input> {
        match self.0.readline(&*String::from_utf8_lossy(prompt)) {
            Ok(line) => Ok(Input::Line(line.into_bytes())),
            Err(ReadlineError::Interrupted) => Ok(Input::Cancelled),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    pub fn remember(&mut self, entry: &[u8]) {
        // History is kept in memory, where adding to it cannot fail.
        let _ = self.0.add_history_entry(String::from_utf8_lossy(entry));
    }
}
