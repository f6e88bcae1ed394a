//! Prints measurements as Markdown tables, a row at a time, so that a long run shows its progress.

use anyhow::Result;

use super::Column;
use crate::process::Statistics;

/// Each ratio divides the first column by the second.
const RATIOS: [(Column, Column); 3] =
    [(Column::Jit, Column::Lua), (Column::Jit, Column::Luajit), (Column::NoJit, Column::Lua)];

pub struct Table {
    title: &'static str,
    headings: Vec<String>,
    /// The ratios whose columns are both present, as positions in a row.
    ratios: Vec<(usize, usize)>,
    rows: Vec<Vec<Option<f64>>>,
}

impl Table {
    /// Prints nothing until there is a row.
    pub fn new(title: &'static str, columns: &[Column]) -> Self {
        let position = |wanted| columns.iter().position(|&column| column == wanted);
        let ratios: Vec<_> =
            RATIOS.iter().filter_map(|&(ours, peer)| position(ours).zip(position(peer))).collect();
        let mut headings: Vec<_> = columns.iter().map(|column| column.name().to_owned()).collect();
        headings.extend(
            ratios
                .iter()
                .map(|&(ours, peer)| format!("{}/{}", columns[ours].name(), columns[peer].name())),
        );
        Self { title, headings, ratios, rows: Vec::new() }
    }

    /// `None` stands for a measurement that failed.
    pub fn row(&mut self, name: &str, values: &[Option<f64>]) {
        if self.rows.is_empty() {
            print_headings(self.title, &self.headings);
        }
        let ratios = self.ratios.iter().map(|&(ours, peer)| Some(values[ours]? / values[peer]?));
        let cells = values
            .iter()
            .copied()
            .chain(ratios)
            .map(|value| value.map_or("-".into(), three_digits));
        print_line(name, cells);
        self.rows.push(values.to_vec());
    }

    pub fn geometric_mean(mut self) {
        if let [first, _, ..] = &self.rows[..] {
            let mean = |column| geometric_mean(self.rows.iter().map(|row| row[column]));
            let means: Vec<_> = (0..first.len()).map(mean).collect();
            self.row("geometric mean", &means);
        }
    }
}

/// A column with a gap has no mean: leaving out a failure would flatter it.
fn geometric_mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    values.map(|value| value.map(f64::ln)).sum::<Option<f64>>().map(|sum| (sum / count).exp())
}

/// Prints what the engine did during each benchmark, and what compiling cost for each guest bytecode.
pub fn print_compiler_work(work: &[(String, Statistics)]) -> Result<()> {
    const FIELDS: [&str; 6] =
        ["compile_ms", "guest_instructions", "compilations", "deopts", "bailouts", "gc_ms"];
    if work.is_empty() {
        return Ok(());
    }
    print_headings(
        "compiler",
        &["µs/bytecode", "compile ms", "bytecodes", "units", "deopts", "bailouts", "gc ms"],
    );
    let print = |name: &str, values: [f64; 6]| {
        let [compile_ms, bytecodes, ..] = values;
        let cost = if bytecodes > 0.0 {
            three_digits(compile_ms * 1000.0 / bytecodes)
        } else {
            "-".into()
        };
        print_line(name, [cost].into_iter().chain(values.map(|value| format!("{value:.0}"))));
    };
    let mut totals = [0.0; 6];
    for (name, statistics) in work {
        let mut values = [0.0; 6];
        for (index, field) in FIELDS.iter().enumerate() {
            values[index] = statistics.get(field)?;
            totals[index] += values[index];
        }
        print(name, values);
    }
    print("total", totals);
    Ok(())
}

fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

fn print_headings(title: &str, headings: &[impl ToString]) {
    println!();
    print_line(title, headings.iter().map(ToString::to_string));
    print_line(&"-".repeat(15), headings.iter().map(|_| "----------:".to_owned()));
}

fn print_line(name: &str, cells: impl Iterator<Item = String>) {
    println!("| {name:15} |{}", cells.map(|cell| format!(" {cell:>11} |")).collect::<String>());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_no_mean() {
        assert_eq!(
            geometric_mean([Some(2.0), Some(8.0)].into_iter()).map(three_digits).as_deref(),
            Some("4.00")
        );
        assert_eq!(geometric_mean([Some(2.0), None].into_iter()), None);
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [1234.4, 56.78, 1.234, 0.1234].map(three_digits),
            ["1234", "56.8", "1.23", "0.123"]
        );
    }
}
