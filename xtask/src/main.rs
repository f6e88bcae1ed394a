//! Project chores, run as `cargo xtask <chore>`.

mod bench;
mod process;
mod test;
mod tools;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Gradal's project chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Times Gradal beside Lua 5.4.8 and LuaJIT, and prints the ratios.
    Bench(bench::Arguments),
    /// Installs missing test tools and runs every test.
    Test(test::Arguments),
    /// Installs missing test tools, and fails if it cannot.
    Tools,
}

/// The top folder of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

fn main() -> ExitCode {
    let result = match Chore::parse() {
        Chore::Bench(arguments) => bench::run(&arguments),
        Chore::Test(arguments) => test::run(&arguments),
        Chore::Tools => {
            tools::reference_lua().map(|lua| println!("the reference Lua is {}", lua.display()))
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
