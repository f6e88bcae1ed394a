//! The engine's options, each declared once with its name, type, default and help.

use std::fmt;
use std::str::FromStr;

/// Under `DeoptALot` code is compiled after this many calls or iterations, so that short tests reach it.
const STRESS_THRESHOLD: u32 = 3;
const EARLY_LOOP_THRESHOLD: u32 = 50;

/// An option as `gradal options` lists it.
#[derive(Clone, Debug)]
pub struct OptionInfo {
    pub name: &'static str,
    pub default: String,
    pub help: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OptionError {
    MissingValue(String),
    Unknown { name: String, suggestion: Option<&'static str> },
    BadValue { name: String, value: String, expected: &'static str },
}

impl fmt::Display for OptionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OptionError::MissingValue(text) => {
                write!(formatter, "`{text}` is not of the form Name=Value")
            }
            OptionError::Unknown { name, suggestion: Some(other) } => {
                write!(formatter, "there is no option `{name}`; did you mean `{other}`?")
            }
            OptionError::Unknown { name, suggestion: None } => {
                write!(formatter, "there is no option `{name}`")
            }
            OptionError::BadValue { name, value, expected } => {
                write!(formatter, "option `{name}` takes {expected}, not `{value}`")
            }
        }
    }
}

impl std::error::Error for OptionError {}

trait OptionValue: FromStr {
    const EXPECTED: &'static str;

    fn read(name: &str, value: &str) -> Result<Self, OptionError> {
        let error = || OptionError::BadValue {
            name: name.into(),
            value: value.into(),
            expected: Self::EXPECTED,
        };
        value.parse().map_err(|_| error())
    }
}

impl OptionValue for bool {
    const EXPECTED: &'static str = "`true` or `false`";
}

impl OptionValue for u32 {
    const EXPECTED: &'static str = "a whole number below 2^32";
}

impl OptionValue for String {
    const EXPECTED: &'static str = "any text";
}

macro_rules! options {
    ($(#[doc = $help:literal] $name:ident => $field:ident: $type:ty = $default:expr;)*) => {
        /// How an isolate compiles and collects.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Options {
            $(#[doc = $help] pub $field: $type,)*
            pub(crate) optimizer: gradal_optimizer::Settings,
        }

        impl Default for Options {
            fn default() -> Self {
                Options { $($field: $default,)* optimizer: Default::default() }
            }
        }

        impl Options {
            fn own() -> Vec<OptionInfo> {
                let defaults = Options::default();
                let info = |name, default, help: &'static str| OptionInfo { name, default, help: help.trim() };
                vec![$(info(stringify!($name), defaults.$field.to_string(), $help)),*]
            }

            /// Says whether the option is one of these.
            fn set_own(&mut self, name: &str, value: &str) -> Result<bool, OptionError> {
                match name {
                    $(stringify!($name) => self.$field = OptionValue::read(name, value)?,)*
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }
    };
}

options! {
    /// Compile hot code. `--no-jit` turns this off.
    Compilation => compilation: bool = true;
    /// Optimize and generate code on a background thread while the program goes on.
    BackgroundCompilation => background_compilation: bool = true;
    /// Put off background compilations while they have paused the program for this percentage of its time.
    MaximumCompilationPause => maximum_pause_percent: u32 = 15;
    /// Compile each function at its first call, in the foreground, with the paths that no profile has seen.
    CompileImmediately => compile_immediately: bool = false;
    /// Compile only the functions whose names contain this text.
    CompileOnly => compile_only: String = String::new();
    /// How many calls make a function hot. Iterations of its loops count for a part.
    CompileThreshold => compile_threshold: u32 = 3000;
    /// How many iterations make a loop hot enough to be replaced while it runs.
    LoopThreshold => loop_threshold: u32 = 16000;
    /// After this many failed speculations, a function is compiled with the paths that no profile has seen.
    DeoptsToDisableOptimisticOptimization => deopts_to_disable_speculation: u32 = 40;
    /// Abandon a compilation that grows past this many IR instructions.
    MaximumCompilationSize => maximum_compilation_size: u32 = 150_000;
    /// Inline calls whose targets are known or profiled.
    Inline => inline: bool = true;
    /// Inline functions of up to this many guest instructions, however rarely they are called.
    TrivialInliningSize => trivial_inlining_size: u32 = 10;
    /// Inline no function of more guest instructions than this, and less where calls are less frequent.
    MaximumInliningSize => maximum_inlining_size: u32 = 120;
    /// How many copies of a function may be inlined into each other.
    MaximumRecursiveInlining => maximum_recursive_inlining: u32 = 1;
    /// Stop inlining when a compilation has this many IR instructions.
    MaximumDesiredSize => maximum_desired_size: u32 = 4000;
    /// Compile the first iteration of a small inner loop apart from the rest.
    LoopPeeling => loop_peeling: bool = true;
    /// Compile early and in the foreground, and leave compiled code at random guards.
    DeoptALot => deopt_a_lot: bool = false;
    /// Collect at the first safepoint after every allocation, and poison dead memory.
    CollectConstantly => collect_constantly: bool = false;
    /// Print each compilation, bailout and invalidation.
    TraceCompilation => trace_compilation: bool = false;
    /// Print each failed speculation with its host and guest lines.
    TraceDeoptimization => trace_deoptimization: bool = false;
    /// Print each inlining decision with its reason.
    TraceInlining => trace_inlining: bool = false;
    /// Print the IR of each compilation after optimization.
    PrintIR => print_ir: bool = false;
    /// Print the machine code of each compilation.
    PrintCode => print_code: bool = false;
    /// Name compiled code in a map that Linux `perf` reads.
    PerfMap => perf_map: bool = false;
}

impl Options {
    pub fn list() -> Vec<OptionInfo> {
        let passes = gradal_optimizer::OPTIONS.iter();
        let passes = passes.map(|option| OptionInfo {
            name: option.name,
            default: option.default.into(),
            help: option.help,
        });
        Options::own().into_iter().chain(passes).collect()
    }

    /// Applies one `Name=Value`.
    pub fn set(&mut self, assignment: &str) -> Result<(), OptionError> {
        let (name, value) = assignment
            .split_once('=')
            .ok_or_else(|| OptionError::MissingValue(assignment.into()))?;
        if self.set_own(name, value)? {
            return Ok(());
        }
        match self.optimizer.set(name, value) {
            Ok(()) => return Ok(()),
            Err(gradal_optimizer::OptionError::Invalid { name, value, expected }) => {
                return Err(OptionError::BadValue { name, value, expected });
            }
            Err(gradal_optimizer::OptionError::Unknown { .. }) => {}
        }
        let likeness =
            |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        let names = Options::list().into_iter().map(|option| option.name);
        let best = names.max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
        Err(OptionError::Unknown {
            name: name.into(),
            suggestion: best.filter(|best| likeness(best) > 0.8),
        })
    }

    fn threshold(&self, usual: u32) -> u32 {
        match self {
            Options { compilation: false, .. } => u32::MAX,
            Options { compile_immediately: true, .. } => 0,
            Options { deopt_a_lot: true, .. } => usual.min(STRESS_THRESHOLD),
            _ => usual,
        }
    }

    pub(crate) fn first_threshold(&self) -> u32 {
        self.threshold(self.compile_threshold)
    }

    pub(crate) fn first_loop_threshold(&self) -> u32 {
        // A loop is only interpreted after an invalidation then. Its code covers the rest of the function, so compiling
        // each loop of a long function with all its unseen paths would take quadratic time.
        if self.compilation && self.compile_immediately {
            self.loop_threshold.min(EARLY_LOOP_THRESHOLD)
        } else {
            self.threshold(self.loop_threshold)
        }
    }

    pub(crate) fn compiles_in_background(&self) -> bool {
        self.background_compilation && !self.compile_immediately && !self.deopt_a_lot
    }
}
