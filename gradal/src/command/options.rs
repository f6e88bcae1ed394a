//! The engine's options, as the command sets and lists them.

use std::env;
use std::io::{self, Write};

use gradal_framework::Options;

use super::arguments::EngineFlags;

const VARIABLE: &str = "GRADAL_OPTIONS";

/// Later sources win: the environment, then each `--set`, then `--no-jit`.
pub fn resolve(flags: &EngineFlags) -> Result<Options, String> {
    let mut options = Options::default();
    let inherited = env::var_os(VARIABLE).unwrap_or_default();
    for setting in inherited.to_string_lossy().split_whitespace() {
        options.set(setting).map_err(|error| format!("in {VARIABLE}: {error}"))?;
    }
    for setting in &flags.settings {
        options
            .set(setting)
            .map_err(|error| format!("{error}\n`gradal options` lists every option."))?;
    }
    options.compilation &= !flags.no_jit;
    Ok(options)
}

pub fn list() -> Result<(), String> {
    let describe = |option: gradal_framework::OptionInfo| {
        format!("{}={}\n    {}\n", option.name, option.default, option.help)
    };
    let text: String = Options::list().into_iter().map(describe).collect();
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(|error| format!("cannot write the list: {error}"))
}
