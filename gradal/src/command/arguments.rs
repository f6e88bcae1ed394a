//! Splits the command line into the engine's flags and the words that belong to a guest.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, value_parser};

#[derive(Default)]
pub struct EngineFlags {
    pub no_jit: bool,
    /// Each `Name=Value`, in order.
    pub settings: Vec<String>,
    pub statistics: Option<PathBuf>,
}

/// Positions count the words of the whole command line, which guests show to their programs.
pub enum Action {
    ListOptions,
    /// Run the file at this position, with the words after it.
    File(usize),
    /// Act as `lua` would if it were the word at this position.
    Lua(usize),
}

const USAGE: &str = "\
gradal [FLAGS] FILE [ARGS]...     Run a program
       gradal [FLAGS] lua [ARGS]...      Act as `lua`: -e, -l, -i, -v, -E, -W, a script, or a prompt
       gradal options                    List the options that --set takes";

fn grammar() -> Command {
    let no_jit =
        Arg::new("no-jit").long("no-jit").action(ArgAction::SetTrue).help("Only interpret");
    let set = Arg::new("set").long("set").value_name("Name=Value").action(ArgAction::Append);
    let stats =
        Arg::new("stats").long("stats").value_name("FILE").value_parser(value_parser!(PathBuf));
    Command::new("gradal")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Runs Lua 5.4 on an optimizing JIT compiler derived from its interpreter.")
        .override_usage(USAGE)
        .help_template("{about}\n\n{usage-heading} {usage}\n\nFlags:\n{options}")
        .args([
            no_jit,
            set.help("Set an engine option; may be repeated, and overrides GRADAL_OPTIONS"),
            stats.help("Write the engine's statistics to FILE, as JSON, when the program ends"),
        ])
        .args_override_self(true)
        .arg_required_else_help(true)
        // From the first word that is not a flag, clap hands over everything untouched, `--` included.
        .arg(
            Arg::new("rest")
                .num_args(1..)
                .trailing_var_arg(true)
                .value_parser(value_parser!(OsString)),
        )
}

/// Asking for help or for the version counts as an error, as usual with clap.
pub fn parse(words: &[OsString]) -> Result<(EngineFlags, Action), clap::Error> {
    if words
        .first()
        .is_some_and(|name| Path::new(name).file_name().is_some_and(|name| name == "lua"))
    {
        return Ok((EngineFlags::default(), Action::Lua(0)));
    }
    let mut matches = grammar().try_get_matches_from(words)?;
    let flags = EngineFlags {
        no_jit: matches.get_flag("no-jit"),
        settings: matches.remove_many("set").into_iter().flatten().collect(),
        statistics: matches.remove_one("stats"),
    };
    let Some(rest) = matches.get_raw("rest") else {
        return Err(grammar()
            .error(ErrorKind::MissingRequiredArgument, "nothing to run: name a file, or `lua`"));
    };
    let position = words.len() - rest.len();
    let action = match words[position].to_str() {
        Some("lua") => Action::Lua(position),
        Some("options") if rest.len() == 1 => Action::ListOptions,
        Some("options") => {
            return Err(grammar().error(ErrorKind::TooManyValues, "`options` takes no arguments"));
        }
        _ => Action::File(position),
    };
    Ok((flags, action))
}
