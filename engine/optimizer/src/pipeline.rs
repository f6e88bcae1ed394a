//! The pass table and its driver.
//!
//! A row runs only if its pass is *awake*. Most are at first; a pass falls asleep by running, and wakes those for which
//! it may have made work. So repeated rows cost nothing on a function that does not need them.

use std::fmt;
use std::ops::BitOr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gradal_ir::{ControlFlow, Function, VerifyError, verify};

use crate::simplify::LoopFacts;
use crate::{Settings, clean_up, combine, dead_code, escape, hoist, peel, simplify, thread, unbox};

/// A set of passes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Wake(u16);

impl Wake {
    pub const NONE: Self = Self(0);
    pub const CLEAN_UP: Self = Self(1);
    pub const THREAD: Self = Self(1 << 1);
    pub const UNBOX: Self = Self(1 << 2);
    pub const SIMPLIFY: Self = Self(1 << 3);
    pub const DEAD_CODE: Self = Self(1 << 4);
    pub const ESCAPE: Self = Self(1 << 5);
    const HOIST: Self = Self(1 << 6);

    const COMBINE: Self = Self(1 << 7);
    pub const PEEL: Self = Self(1 << 8);
    /// Peeling waits until `simplify` has shown what is invariant.
    const INITIALLY: Self = Self(!Self::PEEL.0);

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Wake {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What passes share besides the function.
pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub loop_facts: LoopFacts,
    flow: Option<Rc<ControlFlow>>,
}

impl Context<'_> {
    pub fn flow(&mut self, function: &Function) -> Rc<ControlFlow> {
        Rc::clone(self.flow.get_or_insert_with(|| Rc::new(ControlFlow::new(function))))
    }

    /// A pass calls this when it adds, removes, moves or redirects an edge.
    pub fn forget_flow(&mut self) {
        self.flow = None;
    }
}

struct Pass {
    name: &'static str,
    id: Wake,
    enabled: fn(&Settings) -> bool,
    run: fn(&mut Function, &mut Context<'_>) -> Wake,
}

const CLEAN_UP: Pass =
    Pass { name: "clean-up", id: Wake::CLEAN_UP, enabled: |_| true, run: clean_up::run };
const THREAD: Pass =
    Pass { name: "thread", id: Wake::THREAD, enabled: |on| on.thread_jumps, run: thread::run };
const UNBOX: Pass =
    Pass { name: "unbox", id: Wake::UNBOX, enabled: |on| on.unbox_parameters, run: unbox::run };
const SIMPLIFY: Pass = Pass {
    name: "simplify",
    id: Wake::SIMPLIFY,
    enabled: |on| on.canonicalize,
    run: simplify::run,
};
const DEAD_CODE: Pass =
    Pass { name: "dead-code", id: Wake::DEAD_CODE, enabled: |_| true, run: dead_code::run };
const ESCAPE: Pass = Pass {
    name: "escape",
    id: Wake::ESCAPE,
    enabled: |on| on.partial_escape_analysis,
    run: escape::run,
};
const HOIST: Pass = Pass {
    name: "hoist",
    id: Wake::HOIST,
    enabled: |on| on.schedule_out_of_loops,
    run: hoist::run,
};

const PEEL: Pass =
    Pass { name: "peel", id: Wake::PEEL, enabled: |on| on.schedule_out_of_loops, run: peel::run };
const COMBINE: Pass =
    Pass { name: "combine", id: Wake::COMBINE, enabled: |on| on.combine_stores, run: combine::run };

/// Rows that repeat, up to a number of rounds.
struct Stage {
    rounds: fn(&Settings) -> u32,
    passes: &'static [Pass],
}

const PIPELINE: &[Stage] = &[
    // Threading and unboxing come first because they turn what merges hide into plain dataflow.
    Stage {
        rounds: |_| 1,
        passes: &[CLEAN_UP, THREAD, CLEAN_UP, UNBOX, SIMPLIFY, CLEAN_UP, THREAD, CLEAN_UP, UNBOX],
    },
    // A dead use would make an object escape. Fields become parameters, which may in turn be unboxed.
    Stage {
        rounds: |settings| settings.escape_analysis_iterations,
        passes: &[DEAD_CODE, ESCAPE, CLEAN_UP, UNBOX, PEEL, SIMPLIFY, CLEAN_UP, THREAD, CLEAN_UP],
    },
    // Hoisting comes late because it takes values away from the facts that hold where they were.
    Stage {
        rounds: |_| 1,
        passes: &[UNBOX, PEEL, SIMPLIFY, CLEAN_UP, DEAD_CODE, HOIST, COMBINE, CLEAN_UP],
    },
];

/// What the optimizer did.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The passes that ran, in order.
    pub times: Vec<(&'static str, Duration)>,
}

#[derive(Clone, Debug)]
pub enum Error {
    /// Found only under `VerifyPhases`. Without a pass, the input itself was broken.
    Broken {
        pass: Option<&'static str>,
        cause: VerifyError,
        before: String,
    },
    UnknownPass(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broken { pass: None, cause, before } => {
                write!(formatter, "the input is broken: {cause}\n{before}")
            }
            Self::Broken { pass: Some(pass), cause, before } => {
                write!(
                    formatter,
                    "the pass `{pass}` broke the IR: {cause}\nbefore that pass:\n{before}"
                )
            }
            Self::UnknownPass(name) => write!(formatter, "there is no pass `{name}`"),
        }
    }
}

impl std::error::Error for Error {}

pub fn optimize(function: &mut Function, settings: &Settings) -> Result<Report, Error> {
    let mut driver = Driver::new(function, settings)?;
    let mut awake = Wake::INITIALLY;
    for stage in PIPELINE {
        for pass in (0..(stage.rounds)(settings)).flat_map(|_| stage.passes) {
            if awake.0 & pass.id.0 != 0 {
                awake = Wake(awake.0 & !pass.id.0) | driver.run(pass)?;
            }
        }
    }
    Ok(driver.report)
}

/// Runs the named passes alone, for tests and for bisecting.
pub fn run_passes(
    function: &mut Function,
    names: &[&str],
    settings: &Settings,
) -> Result<Report, Error> {
    let mut driver = Driver::new(function, settings)?;
    for &name in names {
        let found = PIPELINE.iter().flat_map(|stage| stage.passes).find(|pass| pass.name == name);
        driver.run(found.ok_or_else(|| Error::UnknownPass(name.into()))?)?;
    }
    Ok(driver.report)
}

struct Driver<'a> {
    function: &'a mut Function,
    context: Context<'a>,
    report: Report,
}

impl<'a> Driver<'a> {
    fn new(function: &'a mut Function, settings: &'a Settings) -> Result<Self, Error> {
        let context = Context { settings, loop_facts: LoopFacts::default(), flow: None };
        let driver = Self { function, context, report: Report::default() };
        driver.check(None, None)?;
        Ok(driver)
    }

    fn run(&mut self, pass: &Pass) -> Result<Wake, Error> {
        let settings = self.context.settings;
        if !(pass.enabled)(settings) {
            return Ok(Wake::NONE);
        }
        let before = settings.verify_phases.then(|| self.function.clone());
        let start = Instant::now();
        let woken = (pass.run)(self.function, &mut self.context);
        self.report.times.push((pass.name, start.elapsed()));
        self.check(Some(pass.name), before.as_ref())?;
        Ok(woken)
    }

    fn check(&self, pass: Option<&'static str>, before: Option<&Function>) -> Result<(), Error> {
        let settings = self.context.settings;
        if settings.dump_phases {
            eprintln!(
                "; {}\n{}",
                pass.map_or("input".into(), |pass| format!("after {pass}")),
                self.function
            );
        }
        if !settings.verify_phases {
            return Ok(());
        }
        verify(self.function).map_err(|cause| Error::Broken {
            pass,
            cause,
            before: before.unwrap_or(self.function).to_string(),
        })
    }
}
