//! Runs the Lua version of the Are We Fast Yet benchmarks through their own harness.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub struct Benchmark {
    pub name: String,
    /// The harness's inner iteration count. Several benchmarks can verify their result only at certain sizes.
    size: u32,
    folder: PathBuf,
}

impl Benchmark {
    /// Adds the arguments that make a Lua command run this benchmark.
    pub fn prepare(&self, command: &mut Command, iterations: u32) {
        command.current_dir(&self.folder).args(["harness.lua", &self.name]);
        command.args([iterations, self.size].map(|number| number.to_string()));
        // The harness prefers LuaSocket's clock if it finds it; every column must read the same one.
        command.env("LUA_PATH", "./?.lua").env("LUA_CPATH", "");
    }
}

/// The benchmarks of the checkout that `folder` is, or is inside.
pub fn benchmarks(folder: &Path) -> Result<Vec<Benchmark>> {
    let folder =
        folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
    let checkout = folder
        .ancestors()
        .find(|top| {
            top.join("rebench.conf").is_file() && top.join("benchmarks/Lua/harness.lua").is_file()
        })
        .with_context(|| {
            format!("{} lacks rebench.conf or benchmarks/Lua/harness.lua", folder.display())
        })?;
    let configuration = fs::read_to_string(checkout.join("rebench.conf"))?;
    let sizes = sizes(&configuration);
    ensure!(!sizes.is_empty(), "rebench.conf lists no benchmarks with `extra_args`");
    let benchmark = |(name, size): (&str, u32)| Benchmark {
        name: name.into(),
        size,
        folder: checkout.join("benchmarks/Lua"),
    };
    Ok(sizes.into_iter().map(benchmark).collect())
}

/// Reads the first list of benchmarks in `rebench.conf`, which the steady-state suites share.
fn sizes(configuration: &str) -> Vec<(&str, u32)> {
    let lines = configuration.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut lines = lines.skip_while(|line| !line.starts_with("benchmarks:")).skip(1);
    std::iter::from_fn(|| {
        let name = lines.next()?.strip_prefix("- ")?.strip_suffix(':')?;
        Some((name, lines.next()?.strip_prefix("extra_args:")?.trim().parse().ok()?))
    })
    .collect()
}

/// The shortest iteration in the harness's output, in milliseconds.
pub fn best_iteration(output: &str) -> Result<f64> {
    let microseconds =
        |line: &str| line.split_once("iterations=1 runtime: ")?.1.strip_suffix("us")?.parse().ok();
    let best = output.lines().filter_map(microseconds).reduce(f64::min);
    Ok(best.context("the harness reported no iteration")? / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_come_from_the_first_list_only() {
        let configuration = "
            steady:
                benchmarks: &ALL
                    - First:
                        extra_args: 12

                    - Second:
                        extra_args: 300
            test:
                benchmarks:
                    - First:
                        extra_args: 1";
        assert_eq!(sizes(configuration), [("First", 12), ("Second", 300)]);
    }

    #[test]
    fn the_best_iteration_ignores_summaries() {
        let output = "A: iterations=1 runtime: 9000us\nA: iterations=1 runtime: 2500us\nTotal Runtime: 1us\n";
        assert_eq!(best_iteration(output).unwrap(), 2.5);
        assert!(best_iteration("Total Runtime: 1us\n").is_err());
    }
}
