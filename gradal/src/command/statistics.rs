//! Writes the file that `--stats` asks for.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gradal_framework::Statistics;

/// Opened before the program runs, so that a bad path is reported before a long run and not after it.
pub struct StatisticsFile {
    path: PathBuf,
    file: File,
}

impl StatisticsFile {
    pub fn create(path: PathBuf) -> Result<Self, String> {
        Ok(Self { file: File::create(&path).map_err(|error| failure(&path, &error))?, path })
    }

    pub fn write(&self, statistics: &Statistics) -> Result<(), String> {
        // The names are identifiers and the numbers finite, so both are JSON as they stand.
        let members: Vec<_> = statistics
            .named()
            .iter()
            .map(|(name, value)| format!("  \"{name}\": {value}"))
            .collect();
        let text = format!("{{\n{}\n}}\n", members.join(",\n"));
        (&self.file).write_all(text.as_bytes()).map_err(|error| failure(&self.path, &error))
    }
}

fn failure(path: &Path, error: &io::Error) -> String {
    format!("cannot write statistics to {}: {error}", path.display())
}
