//! The `gradal` command. `docs/command.md` is its manual.

mod command;

fn main() -> std::process::ExitCode {
    command::main()
}
