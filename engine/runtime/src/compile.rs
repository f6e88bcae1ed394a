//! Running a compilation: partial evaluation on the mutator, and the rest on the process's one compiler thread.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Instant;

use gradal_codegen::{Code, CompileError, Compiler};
use gradal_evaluator::{
    Host, LoopEntry, Settings, TargetInfo, Unit, evaluate_function, evaluate_loop,
};
use gradal_heap::{Allocator, AnyGc, CollectionKind, ExternalBytes, Overhead};
use gradal_ir::Function;

use crate::compiled::{Compiled, Evaluated};
use crate::engine::{Engine, lock};
use crate::mutator::{LAYOUT, Thread};
use crate::target::TargetCore;
use crate::{Assumption, Options};

/// About what an IR instruction comes to in code, tables and descriptors.
const BYTES_PER_INSTRUCTION: usize = 16;
/// The passes recurse along dominator trees.
const COMPILER_STACK_BYTES: usize = 64 << 20;

struct Failure {
    message: String,
    too_large: bool,
}

impl Failure {
    fn of_panic(payload: Box<dyn Any + Send>) -> Failure {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Failure {
            message: format!("the compiler panicked: {}", text.unwrap_or("no message")),
            too_large: false,
        }
    }
}

/// Answers the evaluator's questions. Every address that it asks about was read from the heap since the last
/// collection, which is the safety argument for all the blocks below.
struct Questions<'a> {
    engine: &'a Engine,
    allocator: &'a Allocator,
    compiled: &'a Arc<Compiled>,
}

impl Questions<'_> {
    fn core(&self, target: usize) -> &TargetCore {
        // SAFETY: see the type.
        unsafe { TargetCore::at(target) }
    }
}

impl Host for Questions<'_> {
    fn target(&self, target: usize) -> TargetInfo {
        let core = self.core(target);
        TargetInfo {
            execute: (core.language.execute)(),
            code: core.code(),
            frame_size: core.frame_slots as usize,
            size: core.size as usize,
            calls: core.calls.load(Relaxed),
        }
    }

    fn live_slots(&self, target: usize, position: u64) -> Option<&[u64]> {
        self.core(target).live_slots(position as usize)
    }

    fn loop_end(&self, target: usize, position: u64) -> Option<u64> {
        self.core(target).loop_end(position as usize).map(|last| last as u64)
    }

    fn guest_line(&self, target: usize, position: u64) -> u32 {
        self.core(target).line(position as usize)
    }

    fn assume(&self, assumption: usize) -> bool {
        // SAFETY: see the type.
        self.engine.depend(self.compiled, unsafe { &*(assumption as *const Assumption) })
    }

    fn is_fixed(&self, object: usize) -> bool {
        // SAFETY: see the type.
        !self.allocator.is_young(unsafe { AnyGc::from_address(object) })
    }

    fn note_inlining(&self, target: usize, depth: usize, inlined: bool, why: &str) {
        if self.engine.options.trace_inlining {
            let (verb, indent) = (if inlined { "inlines" } else { "calls" }, depth * 2);
            eprintln!(
                "[gradal] {} {:indent$}{verb} {}: {why}",
                self.compiled.name,
                "",
                self.core(target).name()
            );
        }
    }
}

impl Thread {
    /// Starts compiling a function or, given `entry`, one of its loops. This is a collection point.
    pub(crate) fn compile(
        &mut self,
        core: &TargetCore,
        entry: Option<LoopEntry>,
        compiled: &Arc<Compiled>,
    ) {
        // Only objects that no longer move can become constants.
        if self.allocator.heap().is_running() {
            self.collect(CollectionKind::Minor);
        }
        let (engine, started) = (&self.engine, Instant::now());
        engine.register(compiled.clone());

        let host = Questions { engine, allocator: &self.allocator, compiled };
        let settings = self.settings(compiled);
        let evaluate = || match &entry {
            Some(entry) => {
                evaluate_loop(compiled.name.clone(), core.address(), entry, &host, &settings)
            }
            None => evaluate_function(compiled.name.clone(), core.address(), &host, &settings),
        };
        let result = catch_unwind(AssertUnwindSafe(evaluate)).map_err(Failure::of_panic).and_then(
            |result| {
                result.map_err(|bailout| Failure {
                    message: bailout.to_string(),
                    too_large: bailout.too_large,
                })
            },
        );
        lock(&engine.statistics).evaluation_time += started.elapsed();

        match result {
            Err(failure) => fail(engine, compiled, failure),
            Ok(Unit { function, descriptors, objects, guest_instructions }) => {
                let bytes = function.inst_count() * BYTES_PER_INSTRUCTION;
                let _weight = (
                    ExternalBytes::new(&self.allocator, bytes),
                    Overhead::new(&self.allocator, bytes),
                );
                compiled.evaluated.get_or_init(|| Evaluated { descriptors, objects, _weight });
                let job = Job {
                    engine: Arc::downgrade(engine),
                    compiled: compiled.clone(),
                    function,
                    guest_instructions,
                    charge_allocations: !engine.depend(compiled, &engine.allocation_is_unobserved),
                };
                engine.budget.queued.fetch_add(1, Relaxed);
                submit(job, &engine.options);
            }
        }
    }

    fn settings(&self, compiled: &Compiled) -> Settings {
        let options = &self.engine.options;
        Settings {
            layout: LAYOUT,
            realm: self.realm,
            invalid_flag: compiled.is_invalid.as_ptr().expose_provenance(),
            generic: compiled.is_generic || options.compile_immediately && !compiled.is_loop,
            stress: options.deopt_a_lot,
            peel_loops: options.loop_peeling,
            inline: options.inline,
            trivial_inlining_size: options.trivial_inlining_size as usize,
            maximum_inlining_size: options.maximum_inlining_size as usize,
            maximum_recursive_inlining: options.maximum_recursive_inlining as usize,
            maximum_desired_size: options.maximum_desired_size as usize,
            maximum_size: options.maximum_compilation_size as usize,
        }
    }
}

/// Counts and reports a failed compilation. The function stays in the interpreter.
fn fail(engine: &Engine, compiled: &Compiled, failure: Failure) {
    compiled.has_failed.store(true, Relaxed);
    engine.invalidate(compiled, "its compilation failed");
    let mut statistics = lock(&engine.statistics);
    statistics.bailouts += 1;
    statistics.size_bailouts += u64::from(failure.too_large);
    if engine.options.trace_compilation || !failure.too_large {
        eprintln!("[gradal] cannot compile {}: {}", compiled.name, failure.message);
    }
}

struct Job {
    engine: Weak<Engine>,
    compiled: Arc<Compiled>,
    function: Function,
    guest_instructions: usize,
    charge_allocations: bool,
}

fn submit(job: Job, options: &Options) {
    static QUEUE: LazyLock<Sender<Job>> = LazyLock::new(|| {
        let (sender, receiver) = channel::<Job>();
        let thread = std::thread::Builder::new()
            .name("gradal-compiler".into())
            .stack_size(COMPILER_STACK_BYTES);
        // Without the thread the receiver is dropped, and each job comes back to its sender.
        drop(thread.spawn(move || receiver.into_iter().for_each(Job::run)));
        sender
    });
    if !options.compiles_in_background() {
        job.run();
    } else if let Err(refused) = QUEUE.send(job) {
        refused.0.run();
    }
}

impl Job {
    fn run(mut self) {
        let Some(engine) = self.engine.upgrade() else { return };
        if self.compiled.is_valid() {
            self.finish(&engine);
        }
        engine.budget.queued.fetch_sub(1, Relaxed);
    }

    fn finish(&mut self, shared: &Engine) {
        let result =
            catch_unwind(AssertUnwindSafe(|| self.generate(shared))).map_err(Failure::of_panic);
        match result.flatten() {
            Ok(code) => {
                let mut statistics = lock(&shared.statistics);
                statistics.compilations += 1;
                statistics.osr_compilations += u64::from(self.compiled.is_loop);
                statistics.guest_instructions += self.guest_instructions as u64;
                statistics.code_bytes += code.bytes().len() as u64;
                drop(statistics);
                shared.install(&self.compiled, code);
            }
            Err(failure) => fail(shared, &self.compiled, failure),
        }
    }

    fn generate(&mut self, engine: &Engine) -> Result<Code, Failure> {
        let (options, name, started) = (&engine.options, &self.compiled.name, Instant::now());
        let mut settings = options.optimizer.clone();
        settings.charge_removed_allocations |= self.charge_allocations;
        gradal_optimizer::optimize(&mut self.function, &settings)
            .map_err(|error| Failure { message: error.to_string(), too_large: false })?;
        if options.print_ir {
            eprintln!("{}", self.function);
        }
        let optimized = Instant::now();
        let code = with_compiler(options, |compiler| {
            compiler.compile(&self.function, Arc::as_ptr(&self.compiled) as u64)
        })
        .map_err(|error| Failure {
            too_large: matches!(error, CompileError::TooLarge(_)),
            message: error.to_string(),
        })?;
        let mut statistics = lock(&engine.statistics);
        statistics.optimization_time += optimized - started;
        statistics.generation_time += optimized.elapsed();
        if let Some(listing) = code.listing() {
            eprintln!("{name}:\n{listing}");
        }
        if options.trace_compilation {
            let (size, bytes, time) =
                (self.guest_instructions, code.bytes().len(), started.elapsed());
            eprintln!(
                "[gradal] compiled {name}: {size} guest instructions, {bytes} bytes, {time:.1?}"
            );
        }
        Ok(code)
    }
}

/// Lends this thread's code generator, which is made anew when the options differ from the last job's.
fn with_compiler(
    options: &Options,
    generate: impl FnOnce(&mut Compiler) -> Result<Code, CompileError>,
) -> Result<Code, CompileError> {
    thread_local!(static COMPILER: RefCell<Option<([bool; 3], Compiler)>> = const { RefCell::new(None) });
    let wanted @ [verify, listing, perf_map] =
        [options.optimizer.verify_phases, options.print_code, options.perf_map];
    let mut compiler = match COMPILER.take() {
        Some((had, compiler)) if had == wanted => compiler,
        _ => Compiler::new(
            crate::deoptimization::handlers(),
            gradal_codegen::Options { verify, listing, perf_map },
        )?,
    };
    let code = generate(&mut compiler);
    COMPILER.set(Some((wanted, compiler)));
    code
}
