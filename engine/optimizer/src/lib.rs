//! Gradal's optimizer: a table of passes over [`gradal_ir::Function`]. `docs/optimizer.md` describes them.

mod clean_up;
mod combine;
mod dead_code;

mod escape;
mod hoist;
mod peel;
mod pipeline;
mod rewrite;
mod settings;
mod simplify;
mod thread;
mod unbox;

pub use pipeline::{Error, Report, optimize, run_passes};
pub use settings::{OPTIONS, OptionError, OptionInfo, Settings};
