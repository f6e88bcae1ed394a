//! The interactive prompt.

use gradal_framework::Outcome;
use gradal_lua::{Vm, error, meta};

use super::host::{self, Original};
use crate::command::terminal::{Editor, Input};

const CHUNK_NAME: &str = "=stdin";

/// Reads, runs and prints until the input ends.
pub fn run(vm: &mut Vm) -> Outcome {
    let mut prompt = Prompt { editor: Editor::open() };
    loop {
        match prompt.read_line(vm, b"_PROMPT", b"> ")? {
            Input::Line(line) => {
                if prompt.evaluate(vm, line).is_err() {
                    host::report(vm, &[&host::take_message(vm)]);
                }
            }
            Input::Cancelled => {}
            // The editor ends its own line.
            Input::End if prompt.editor.is_some() => return Ok(()),
            Input::End => return host::write(vm, b"\n"),
        }
    }
}

struct Prompt {
    editor: Option<Editor>,
}

impl Prompt {
    /// Shows the global `variable` as the prompt, or `default` if that is nil.
    fn read_line(&mut self, vm: &mut Vm, variable: &[u8], default: &[u8]) -> Outcome<Input> {
        // Raw access, because modules that forbid undeclared globals would make the prompt unusable.
        let custom = vm.realm().globals().get(host::text(vm, variable));
        let mut prompt = default.to_vec();
        if !custom.is_nil() {
            vm.transfer_two(Original::ToString.get(vm), custom);
            meta::call(vm)?;
            prompt = host::result_bytes(vm).unwrap_or(prompt);
        }
        if let Some(editor) = &mut self.editor {
            vm.realm().library.flush();
            return editor
                .read(&prompt)
                .map_err(|error| error::raise(vm, format!("cannot read the terminal: {error}")));
        }
        // Through Lua's own buffer, so that the program and the prompt can take turns reading.
        host::write(vm, &prompt)?;
        host::call_method(vm, Original::Input, b"read", b"l")?;
        Ok(host::result_bytes(vm).map_or(Input::End, Input::Line))
    }

    fn evaluate(&mut self, vm: &mut Vm, mut entry: Vec<u8>) -> Outcome {
        let is_loaded = self.load(vm, &mut entry);
        if let Some(editor) = self.editor.as_mut().filter(|_| !matches!(is_loaded, Ok(false))) {
            editor.remember(&entry);
        }
        if is_loaded? {
            host::call(vm)?;
            print_results(vm);
        }
        Ok(())
    }

    /// Loads `entry` as an expression if it is one, and otherwise as statements, adding lines to it until they are
    /// complete. False if the user gave up.
    fn load(&mut self, vm: &mut Vm, entry: &mut Vec<u8>) -> Outcome<bool> {
        if entry.starts_with(b"=") {
            entry.splice(..1, *b"return ");
        }
        if host::load(vm, &[b"return ", &entry[..], b";"].concat(), CHUNK_NAME).is_ok() {
            return Ok(true);
        }
        while host::load(vm, entry, CHUNK_NAME).is_err() {
            let message = host::take_message(vm);
            let is_unfinished = message.ends_with(b"<eof>");
            match if is_unfinished { self.read_line(vm, b"_PROMPT2", b">> ")? } else { Input::End }
            {
                Input::Line(line) => entry.extend([b"\n", &line[..]].concat()),
                Input::Cancelled => return Ok(false),
                Input::End => return Err(error::raise(vm, message)),
            }
        }
        Ok(true)
    }
}

fn print_results(vm: &mut Vm) {
    if vm.transfer_len() > 0 {
        vm.transfer_prepend(vm.realm().globals().get(host::text(vm, b"print")));
        if error::protect(vm, meta::call).is_err() {
            host::report(vm, &[b"error calling 'print' (", &host::take_message(vm), b")"]);
        }
    }
}
