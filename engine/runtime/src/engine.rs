//! What an isolate's threads and its compiler share: options, the list of compiled code, and who relies on what.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use gradal_codegen::Code;
use gradal_heap::{AnyRoot, Liveness};
use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::compiled::Compiled;
use crate::target::TargetCore;
use crate::{Assumption, Options, Statistics};

/// A panic under one of the runtime's locks leaves nothing half done that a later holder could trip over.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The compiler thread may be the last to hold it, so it does not own the heap, whose objects need not be `Send`.
pub struct Engine {
    pub options: Options,
    pub realm: OnceLock<AnyRoot>,
    pub statistics: Arc<Mutex<Statistics>>,
    /// Nothing is compiled for now.
    pub is_paused: AtomicBool,
    /// Once the program can tell when collections happen, an allocation must count even if it is removed.
    pub allocation_is_unobserved: Assumption,
    /// A major collection has marked the code that is on a stack, and its sweep is yet to come.
    pub is_marked: AtomicBool,
    pub budget: Budget,
    registry: Mutex<Registry>,
}

/// Installing and invalidating both hold its lock, so that code is never installed after what it assumes has failed.
#[derive(Default)]
struct Registry {
    code: Vec<Arc<Compiled>>,
    /// By the address of an assumption. Each collection drops the invalid code from here.
    dependents: FxHashMap<usize, Vec<Arc<Compiled>>>,
}

impl Engine {
    pub fn new(options: Options) -> Arc<Engine> {
        Arc::new(Engine {
            options,
            realm: OnceLock::new(),
            statistics: Arc::default(),
            is_paused: AtomicBool::new(false),
            allocation_is_unobserved: Assumption::new(true),
            is_marked: AtomicBool::new(false),
            budget: Budget::new(),
            registry: Mutex::default(),
        })
    }

    /// Says whether the assumption holds, and if so ties `compiled` to it.
    pub fn depend(&self, compiled: &Arc<Compiled>, assumption: &Assumption) -> bool {
        let mut registry = lock(&self.registry);
        let holds = assumption.rely_on();
        if holds {
            let dependents =
                registry.dependents.entry(std::ptr::from_ref(assumption).addr()).or_default();
            if !dependents.last().is_some_and(|last| Arc::ptr_eq(last, compiled)) {
                dependents.push(compiled.clone());
            }
        }
        holds
    }

    pub fn register(&self, compiled: Arc<Compiled>) {
        lock(&self.registry).code.push(compiled);
    }

    pub fn install(&self, compiled: &Compiled, code: Code) {
        let _registry = lock(&self.registry);
        if compiled.is_valid() {
            let entry = compiled.code.get_or_init(|| code).entry();
            if !compiled.is_loop {
                // SAFETY: the target's death would have invalidated the code.
                unsafe { TargetCore::at(compiled.target) }.entry.store(entry, Release);
            }
        }
    }

    /// Says whether the code was valid until now.
    pub fn invalidate(&self, compiled: &Compiled, cause: &str) -> bool {
        self.retire(&lock(&self.registry), compiled, cause)
    }

    pub fn invalidate_dependents(&self, assumption: usize) {
        let mut registry = lock(&self.registry);
        for compiled in registry.dependents.remove(&assumption).unwrap_or_default() {
            self.retire(&registry, &compiled, "an assumption no longer holds");
        }
    }

    pub fn invalidate_all(&self, cause: &str) {
        let registry = lock(&self.registry);
        registry.code.iter().for_each(|compiled| _ = self.retire(&registry, compiled, cause));
    }

    /// Keeps compilations in progress away from the heap, which is about to go.
    pub fn shut_down(&self) {
        let mut registry = lock(&self.registry);
        std::mem::take(&mut *registry)
            .code
            .iter()
            .for_each(|compiled| compiled.is_invalid.store(true, SeqCst));
    }

    fn retire(&self, _locked: &Registry, compiled: &Compiled, cause: &str) -> bool {
        if compiled.is_invalid.swap(true, SeqCst) {
            return false;
        }
        // SAFETY: the target's death would have invalidated the code.
        unsafe { TargetCore::at(compiled.target) }.fall_back(compiled, &self.options);
        lock(&self.statistics).invalidations += 1;
        if self.options.trace_compilation {
            eprintln!("[gradal] invalidated {}: {cause}", compiled.name);
        }
        true
    }

    /// Invalidates the code that is specialized to dead objects, and frees the invalid code that no stack holds.
    pub fn sweep(&self, liveness: &Liveness) {
        if !self.is_marked.swap(false, Relaxed) {
            return;
        }
        let mut registry = lock(&self.registry);
        for compiled in registry.code.iter().filter(|compiled| compiled.is_valid()) {
            // SAFETY: the code has been valid throughout, so no earlier collection found any of them dead.
            let is_dead = |&object: &usize| unsafe { liveness.survivor(object) }.is_none();
            if compiled.objects().iter().any(is_dead) {
                self.retire(&registry, compiled, "an object that it was specialized to has died");
            }
        }
        registry.dependents.retain(|_, dependents| {
            dependents.retain(|compiled| compiled.is_valid());
            !dependents.is_empty()
        });
        let is_unused = |compiled: &mut Arc<Compiled>| {
            !compiled.is_on_stack.swap(false, Relaxed) && !compiled.is_valid()
        };
        let freed: usize =
            registry.code.extract_if(.., is_unused).map(|compiled| compiled.code_bytes()).sum();
        lock(&self.statistics).freed_code_bytes += freed as u64;
    }
}
