//! The optimizer's options, under Graal's names where Graal has one.

use std::fmt;

/// An option as users see it.
#[derive(Clone, Copy, Debug)]
pub struct OptionInfo {
    pub name: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OptionError {
    Unknown { name: String },
    Invalid { name: String, value: String, expected: &'static str },
}

impl fmt::Display for OptionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { name } => write!(formatter, "the optimizer has no option `{name}`"),
            Self::Invalid { name, value, expected } => {
                write!(formatter, "`{name}` takes {expected}, not `{value}`")
            }
        }
    }
}

impl std::error::Error for OptionError {}

trait OptionValue: std::str::FromStr {
    const EXPECTED: &'static str;
}

impl OptionValue for bool {
    const EXPECTED: &'static str = "`true` or `false`";
}

impl OptionValue for u32 {
    const EXPECTED: &'static str = "a whole number";
}

fn parse<T: OptionValue>(name: &str, value: &str) -> Result<T, OptionError> {
    value.parse().map_err(|_| OptionError::Invalid {
        name: name.into(),
        value: value.into(),
        expected: T::EXPECTED,
    })
}

macro_rules! settings {
    ($(#[doc = $help:literal] $name:ident $field:ident: $type:ty = $default:literal;)*) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(#[doc = $help] pub $field: $type,)*
        }

        /// Every option that [`Settings::set`] takes.
        pub const OPTIONS: &[OptionInfo] =
            &[$(OptionInfo { name: stringify!($name), default: stringify!($default), help: $help.trim_ascii() }),*];

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        impl Settings {
            pub fn set(&mut self, name: &str, value: &str) -> Result<(), OptionError> {
                match name {
                    $(stringify!($name) => self.$field = parse(name, value)?,)*
                    _ => return Err(OptionError::Unknown { name: name.into() }),
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// Verify the IR before the first pass and after each one.
    VerifyPhases verify_phases: bool = false;
    /// Print the IR to standard error before the first pass and after each one.
    DumpPhases dump_phases: bool = false;
    /// Turn a branch to a deoptimization into a guard.
    OptConvertDeoptsToGuards convert_deopts_to_guards: bool = true;
    /// Copy a merge into the predecessors that decide its branch.
    OptThreadJumps thread_jumps: bool = true;
    /// The most instructions that are copied to thread one jump.
    TailDuplicationTrivialSize tail_duplication_size: u32 = 8;
    /// Pass the payload alone to a block parameter whose tag is always the same.
    OptUnboxParameters unbox_parameters: bool = true;
    /// Fold and number values, and run the conditional and read eliminations.
    OptCanonicalizer canonicalize: bool = true;
    /// Let each branch and guard decide the tests that it dominates.
    ConditionalElimination conditional_elimination: bool = true;
    /// Remove guards that cannot fail.
    OptEliminateGuards eliminate_guards: bool = true;
    /// Let an early guard do the work of a later, stronger one in its block, although it resumes elsewhere.
    OptEliminatePartiallyRedundantGuards strengthen_guards: bool = true;
    /// Replace a value by a constant where a test has shown them equal.
    ReplaceInputsWithConstantsBasedOnStamps replace_inputs_with_constants: bool = true;
    /// Forward stores and loads to later loads, and remove stores that change nothing or are overwritten.
    OptReadElimination read_elimination: bool = true;
    /// Remove write barriers that cannot have anything to record.
    OptEliminateBarriers eliminate_barriers: bool = true;
    /// Allocate an object only on the paths where it escapes.
    PartialEscapeAnalysis partial_escape_analysis: bool = true;
    /// How many times escape analysis may run.
    EscapeAnalysisIterations escape_analysis_iterations: u32 = 2;
    /// How many times escape analysis may start over with weaker assumptions before it gives up.
    EscapeAnalysisLoopCutoff escape_analysis_loop_cutoff: u32 = 10;
    /// The size of the largest object that escape analysis tracks, in 16-byte elements.
    MaximumEscapeAnalysisArrayLength maximum_escape_analysis_array_length: u32 = 32;
    /// Let a removed allocation still use up the nursery, for programs that can observe collections.
    ChargeRemovedAllocations charge_removed_allocations: bool = false;
    /// Initialize a word's narrow fields with one store.
    OptCombineStores combine_stores: bool = true;
    /// Run loop-invariant computations, loads and guards before the loop.
    OptScheduleOutOfLoops schedule_out_of_loops: bool = true;
}
