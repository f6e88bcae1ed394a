//! The arguments of the standalone `lua`, as section 7 of the Lua manual gives them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

pub const USAGE: &str = "\
usage: gradal lua [options] [script [args]]
  -e code        run a piece of code
  -l name        require a module into the global of that name
  -l global=name require a module into another global
  -i             start a prompt after the script
  -v             print the version
  -E             ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W             turn warnings on
  --             end the options
  -              end the options, and read the script from standard input";

/// An option that takes effect in the order given, before the script.
pub enum Step<'a> {
    Execute(&'a [u8]),
    Require { global: &'a [u8], module: &'a [u8] },
    Warn,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    File(&'a [u8]),
    StandardInput,
}

#[derive(Default)]
pub struct Invocation<'a> {
    /// The whole command line.
    pub words: &'a [OsString],
    pub steps: Vec<Step<'a>>,
    pub script: Option<Source<'a>>,
    /// The position of the word that becomes `arg[0]`: the script if there is one, or else `lua` itself.
    pub origin: usize,
    pub interactive: bool,
    pub version: bool,
    pub ignore_environment: bool,
}

impl<'a> Invocation<'a> {
    /// Runs the script at `position`, with no options.
    pub fn of_script(words: &'a [OsString], position: usize) -> Self {
        let mut invocation = Self { words, ..Self::default() };
        invocation.set_script(position);
        invocation
    }

    /// Reads the words after `position`.
    pub fn parse(words: &'a [OsString], position: usize) -> Result<Self, String> {
        let mut invocation = Self { words, origin: position, ..Self::default() };
        let mut rest = words.iter().map(|word| word.as_bytes()).enumerate().skip(position + 1);
        while let Some((position, word)) = rest.next() {
            let mut operand = |attached: &'a [u8]| match attached {
                [] => (rest.next().map(|(_, word)| word).filter(|word| !word.starts_with(b"-")))
                    .ok_or_else(|| format!("'{}' needs argument", words[position].display())),
                _ => Ok(attached),
            };
            match word {
                [b'-', b'e', attached @ ..] => {
                    invocation.steps.push(Step::Execute(operand(attached)?))
                }
                [b'-', b'l', attached @ ..] => invocation.steps.push(require(operand(attached)?)),
                b"-W" => invocation.steps.push(Step::Warn),
                b"-i" => (invocation.interactive, invocation.version) = (true, true),
                b"-v" => invocation.version = true,
                b"-E" => invocation.ignore_environment = true,
                b"--" => {
                    if let Some((position, _)) = rest.next() {
                        invocation.set_script(position);
                    }
                    break;
                }
                [b'-', _, ..] => {
                    return Err(format!("unrecognized option '{}'", words[position].display()));
                }
                _ => {
                    invocation.set_script(position);
                    break;
                }
            }
        }
        Ok(invocation)
    }

    fn set_script(&mut self, position: usize) {
        let words = self.words;
        let is_standard_input = words[position] == "-" && words[position - 1] != "--";
        self.script = Some(if is_standard_input {
            Source::StandardInput
        } else {
            Source::File(words[position].as_bytes())
        });
        self.origin = position;
    }

    /// Whether nothing was asked for, so that the program is to come from standard input.
    pub fn is_idle(&self) -> bool {
        self.script.is_none()
            && !self.version
            && !self.steps.iter().any(|step| matches!(step, Step::Execute(_)))
    }
}

/// `global=module` names the global; otherwise it is the module's name without a version suffix such as `-v2`.
fn require(operand: &[u8]) -> Step<'_> {
    let find = |wanted| operand.iter().position(|&byte| byte == wanted);
    match find(b'=') {
        Some(equals) => {
            Step::Require { global: &operand[..equals], module: &operand[equals + 1..] }
        }
        None => Step::Require {
            global: &operand[..find(b'-').unwrap_or(operand.len())],
            module: operand,
        },
    }
}
