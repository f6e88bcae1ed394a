//! Runs every Lua program in the repository in every mode of the engine.
//!
//! A program must succeed, print what it prints with the JIT off, and cause no bailout. What it prints with the JIT
//! off must in turn be what the reference Lua prints, if there is one to ask.

mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};

struct Mode {
    name: &'static str,
    settings: &'static [&'static str],
    size: Size,
}

#[derive(Clone, Copy)]
enum Size {
    /// Enough work for functions and loops to get hot.
    Small,
    /// For modes that make every step slow.
    Tiny,
}

const MODES: [Mode; 4] = [
    Mode { name: "default", settings: &["VerifyPhases=true"], size: Size::Small },
    Mode {
        name: "compile_immediately",
        settings: &["CompileImmediately=true", "VerifyPhases=true"],
        size: Size::Tiny,
    },
    Mode { name: "deopt_a_lot", settings: &["DeoptALot=true"], size: Size::Small },
    Mode { name: "collect_constantly", settings: &["CollectConstantly=true"], size: Size::Tiny },
];

const FOLDERS: [(&str, &str); 3] = [
    ("lua", "guests/lua/tests/programs"),
    ("examples", "examples"),
    ("benchmarks", "benchmarks/lua"),
];

/// The argument that gives a program each size.
fn size_arguments(group: &str, name: &str) -> Option<[&'static str; 2]> {
    match (group, name) {
        ("benchmarks", _) => Some(["0.03", "0.001"]),
        ("examples", "mandelbrot") => Some(["2", "1"]),
        ("examples", "orbits") => Some(["10000", "100"]),
        ("examples", "queens") => Some(["10", "6"]),
        _ => None,
    }
}

struct Program {
    path: PathBuf,
    sizes: Option<[&'static str; 2]>,
    interpreted: [OnceLock<String>; 2],
}

impl Program {
    fn run(&self, command: &mut Command, size: Size) -> String {
        command.current_dir(self.path.parent().unwrap()).arg(self.path.file_name().unwrap());
        support::run(command.args(self.sizes.map(|sizes| sizes[size as usize])), "").success()
    }

    fn interpreted(&self, size: Size) -> &str {
        let slot = if self.sizes.is_some() { size as usize } else { 0 };
        self.interpreted[slot].get_or_init(|| self.run(support::gradal().arg("--no-jit"), size))
    }

    fn check(&self, mode: &Mode) {
        let statistics = tempfile::NamedTempFile::new().unwrap();
        let mut command = support::gradal();
        command
            .args(mode.settings.iter().flat_map(|setting| ["--set", setting]))
            .arg("--stats")
            .arg(statistics.path());
        assert_eq!(
            self.run(&mut command, mode.size),
            self.interpreted(mode.size),
            "differs from --no-jit"
        );
        assert_eq!(
            support::statistic(statistics.path(), "bailouts"),
            0.0,
            "the compiler bailed out"
        );
        if mode.settings.contains(&"CompileImmediately=true") {
            assert!(
                support::statistic(statistics.path(), "compilations") > 0.0,
                "nothing was compiled"
            );
        }
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The Lua 5.4.8 that the environment names, or else the one that `cargo xtask tools` installs.
fn reference_lua() -> Option<PathBuf> {
    let installed = || Some(root().join("target/tools/lua/bin/lua")).filter(|path| path.is_file());
    std::env::var_os("GRADAL_REFERENCE_LUA").map(PathBuf::from).or_else(installed)
}

fn trials(name: &str, program: Program) -> Vec<Trial> {
    let program = Arc::new(program);
    let trial = |mode: &str, check: Box<dyn FnOnce(&Program) + Send>| {
        let program = Arc::clone(&program);
        Trial::test(format!("{name}::{mode}"), move || {
            check(&program);
            Ok(())
        })
    };
    let interpret = |program: &Program| {
        program.interpreted(Size::Small);
    };
    let compare = |program: &Program| {
        let expected = program
            .run(&mut support::isolated(reference_lua().expect("no reference Lua")), Size::Small);
        assert_eq!(program.interpreted(Size::Small), expected, "differs from the reference");
    };
    let mut trials = vec![
        trial("no_jit", Box::new(interpret)),
        trial("reference", Box::new(compare)).with_ignored_flag(reference_lua().is_none()),
    ];
    trials
        .extend(MODES.iter().map(|mode| trial(mode.name, Box::new(|program| program.check(mode)))));
    trials
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let mut all = Vec::new();
    for (group, folder) in FOLDERS {
        let entries = root()
            .join(folder)
            .read_dir()
            .unwrap_or_else(|error| panic!("cannot list {folder}: {error}"));
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "lua"));
        paths.sort();
        for path in paths {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            let program = Program {
                path,
                sizes: size_arguments(group, &name),
                interpreted: Default::default(),
            };
            all.extend(trials(&format!("{group}::{name}"), program));
        }
    }
    if reference_lua().is_none() && !arguments.list {
        println!(
            "skipping comparisons with Lua 5.4.8: run `cargo xtask test`, or set GRADAL_REFERENCE_LUA"
        );
    }
    libtest_mimic::run(&arguments, all).exit_code()
}
