//! `cargo xtask bench`: times Gradal and its peers side by side. `benchmarks/README.md` describes the measures.

mod awfy;
mod table;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use tempfile::NamedTempFile;

use self::table::Table;
use crate::process::{self, Run, Statistics};
use crate::tools;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to run: benchmarks by name, `programs`, `awfy`, `startup` or `coroutines` [default: everything]
    names: Vec<String>,
    /// Also run Are We Fast Yet, from a checkout of it.
    #[arg(long, value_name = "FOLDER")]
    awfy: Option<PathBuf>,
    /// The implementations to run, separated by commas [default: all that can be found]
    #[arg(long, value_delimiter = ',')]
    columns: Vec<Column>,
    /// Time this gradal instead of a fresh release build.
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// An engine option for gradal; may be repeated.
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// How often to run each program, and each AWFY benchmark on an interpreter; the best time counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Iterations of each AWFY benchmark on a JIT; the best counts.
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..))]
    iterations: u32,
    /// Multiplies the work of each program.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Gives up on a process after this long.
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
}

/// An implementation of Lua, in the order of the tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Column {
    Jit,
    NoJit,
    Lua,
    Luajit,
}

impl Column {
    fn name(self) -> &'static str {
        match self {
            Self::Jit => "jit",
            Self::NoJit => "no-jit",
            Self::Lua => "lua",
            Self::Luajit => "luajit",
        }
    }

    fn is_ours(self) -> bool {
        matches!(self, Self::Jit | Self::NoJit)
    }

    fn compiles(self) -> bool {
        matches!(self, Self::Jit | Self::Luajit)
    }
}

const STARTUP_RUNS: usize = 200;

/// Makes a process report its own peak memory. The figure that a parent gets from `wait4` is never below the
/// parent's own, which would hide the small ones.
const PRINT_PEAK_KILOBYTES: &str =
    r#"print(io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)"))"#;

pub fn run(arguments: &Arguments) -> Result<()> {
    let folder = crate::root().join("benchmarks/lua");
    let mut programs = program_names(&folder)?;
    let mut awfy = arguments.awfy.as_deref().map(awfy::benchmarks).transpose()?.unwrap_or_default();

    let mut known = vec!["programs", "startup", "coroutines"];
    known.extend(programs.iter().map(String::as_str));
    known.extend(arguments.awfy.is_some().then_some("awfy"));
    known.extend(awfy.iter().map(|benchmark| benchmark.name.as_str()));
    for name in &arguments.names {
        ensure!(
            known.contains(&name.as_str()),
            "no benchmark is called `{name}`; there are: {}",
            known.join(" ")
        );
    }
    let wanted = |name: &str| {
        arguments.names.is_empty() || arguments.names.iter().any(|wanted| wanted == name)
    };
    programs.retain(|name| wanted("programs") || wanted(name));
    awfy.retain(|benchmark| wanted("awfy") || wanted(&benchmark.name));

    let mut bench = Bench::new(arguments)?;
    bench.time_programs(&folder, &programs);
    bench.time_awfy(&awfy);
    let mut table = Table::new("footprint", &bench.columns());
    if wanted("startup") {
        table.row("print(1), ms", &bench.each_column("startup", Bench::startup_time));
        table.row(
            "print(1), MB",
            &bench.each_column("startup", |bench, column| bench.peak_memory(column, "print(1)")),
        );
    }
    if wanted("coroutines") {
        let code = "dofile('benchmarks/lua/probes/coroutines.lua')";
        table.row(
            "coroutines, MB",
            &bench.each_column("coroutines", |bench, column| bench.peak_memory(column, code)),
        );
    }
    table::print_compiler_work(&bench.compiler_work)?;
    ensure!(bench.failures == 0, "{} of Gradal's measurements failed", bench.failures);
    Ok(())
}

fn program_names(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".lua").map(String::from));
    }
    names.sort();
    Ok(names)
}

struct Bench<'a> {
    arguments: &'a Arguments,
    executables: Vec<(Column, PathBuf)>,
    /// For each benchmark, the statistics of its last run with our JIT.
    compiler_work: Vec<(String, Statistics)>,
    failures: usize,
}

impl<'a> Bench<'a> {
    fn new(arguments: &'a Arguments) -> Result<Self> {
        let chosen =
            |column: &Column| arguments.columns.is_empty() || arguments.columns.contains(column);
        let mut executables = Vec::new();
        for column in Column::value_variants().iter().copied().filter(chosen) {
            let found = match column {
                Column::Jit | Column::NoJit => Ok(process::gradal(arguments.binary.as_deref())?),
                Column::Lua => tools::reference_lua(),
                Column::Luajit => tools::luajit(),
            };
            match found {
                Err(error) if arguments.columns.is_empty() => {
                    eprintln!("skipping `{}`: {error:#}", column.name())
                }
                found => executables.push((column, found?)),
            }
        }
        Ok(Self { arguments, executables, compiler_work: Vec::new(), failures: 0 })
    }

    fn columns(&self) -> Vec<Column> {
        self.executables.iter().map(|(column, _)| *column).collect()
    }

    /// A command that takes what `lua` takes.
    fn command(&self, column: Column, statistics: Option<&Path>) -> Command {
        let (_, executable) =
            self.executables.iter().find(|(found, _)| *found == column).expect("a chosen column");
        let mut command = process::lua(executable);
        command.current_dir(crate::root());
        if column.is_ours() {
            command.args((column == Column::NoJit).then_some("--no-jit"));
            command.args(self.arguments.set.iter().flat_map(|option| ["--set", option]));
            command.args(statistics.into_iter().flat_map(|path| [Path::new("--stats"), path]));
            command.arg("lua");
        }
        command
    }

    fn capture(&self, command: &mut Command) -> Result<Run> {
        process::capture(command, Duration::from_secs(self.arguments.timeout))
    }

    /// Runs a benchmark once, and keeps the statistics if our JIT ran it.
    fn run_once(
        &mut self,
        name: &str,
        column: Column,
        prepare: impl Fn(&mut Command),
    ) -> Result<Run> {
        let statistics = (column == Column::Jit).then(NamedTempFile::new).transpose()?;
        let mut command = self.command(column, statistics.as_ref().map(NamedTempFile::path));
        prepare(&mut command);
        let run = self.capture(&mut command)?;
        if let Some(file) = statistics {
            self.compiler_work.retain(|(earlier, _)| earlier != name);
            self.compiler_work.push((name.to_owned(), Statistics::read(file.path())?));
        }
        Ok(run)
    }

    /// Reports a failed measurement and goes on. A peer's failure is not ours, so it only leaves a gap.
    fn accept<T>(&mut self, name: &str, column: Column, result: Result<T>) -> Option<T> {
        self.failures += usize::from(result.is_err() && column.is_ours());
        result.inspect_err(|error| eprintln!("{name} on {}: {error:#}", column.name())).ok()
    }

    fn each_column(
        &mut self,
        name: &str,
        measure: impl Fn(&mut Self, Column) -> Result<f64>,
    ) -> Vec<Option<f64>> {
        let columns = self.columns();
        let measure_column = |column| {
            let result = measure(self, column);
            self.accept(name, column, result)
        };
        columns.into_iter().map(measure_column).collect()
    }

    fn time_programs(&mut self, folder: &Path, names: &[String]) {
        let mut table = Table::new("programs, ms", &self.columns());
        for name in names {
            table.row(name, &self.time_program(name, &folder.join(format!("{name}.lua"))));
        }
        table.geometric_mean();
    }

    fn time_program(&mut self, name: &str, file: &Path) -> Vec<Option<f64>> {
        let (columns, scale) = (self.columns(), self.arguments.scale.to_string());
        // The first output is the one to match, so the most trusted column goes first: the reference, if it is there.
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_by_key(|&index| (columns[index].compiles(), std::cmp::Reverse(columns[index])));

        // Columns take turns, so that a busy moment on the machine does not fall on just one of them.
        let mut best = vec![Some(f64::INFINITY); columns.len()];
        let mut expected: Option<(Column, String)> = None;
        for _ in 0..self.arguments.runs {
            for &index in &order {
                let (column, Some(so_far)) = (columns[index], best[index]) else { continue };
                let run = self.run_once(name, column, |command| {
                    command.arg(file).arg(&scale);
                });
                let time = run.and_then(|Run { stdout, elapsed }| {
                    let (oracle, output) = expected.get_or_insert_with(|| (column, stdout.clone()));
                    ensure!(
                        stdout == *output,
                        "printed {stdout:?}, but {} printed {output:?}",
                        oracle.name()
                    );
                    Ok(so_far.min(milliseconds(elapsed)))
                });
                best[index] = self.accept(name, column, time);
            }
        }
        best
    }

    fn time_awfy(&mut self, benchmarks: &[awfy::Benchmark]) {
        let mut table = Table::new("AWFY, steady ms", &self.columns());
        for benchmark in benchmarks {
            let times = self.each_column(&benchmark.name, |bench, column| {
                let iterations = if column.compiles() {
                    bench.arguments.iterations
                } else {
                    bench.arguments.runs
                };
                let run = bench.run_once(&benchmark.name, column, |command| {
                    benchmark.prepare(command, iterations)
                })?;
                awfy::best_iteration(&run.stdout)
            });
            table.row(&benchmark.name, &times);
        }
        table.geometric_mean();
    }

    fn startup_time(&mut self, column: Column) -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..STARTUP_RUNS {
            let run = self.capture(self.command(column, None).args(["-e", "print(1)"]))?;
            ensure!(run.stdout == "1\n", "printed {:?}", run.stdout);
            times.push(run.elapsed);
        }
        times.sort();
        Ok(milliseconds(times[STARTUP_RUNS / 2]))
    }

    fn peak_memory(&self, column: Column, code: &str) -> Result<f64> {
        let run = self.capture(self.command(column, None).args([
            "-e",
            code,
            "-e",
            PRINT_PEAK_KILOBYTES,
        ]))?;
        let line = run.stdout.lines().last().context("printed nothing")?;
        line.parse()
            .map(|kilobytes: f64| kilobytes / 1024.0)
            .map_err(|_| anyhow!("printed {line:?} as its peak"))
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
