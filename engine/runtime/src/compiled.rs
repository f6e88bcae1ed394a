//! One compilation, from the moment that evaluation starts until its code is freed.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gradal_codegen::{Code, CodeInfo};
use gradal_evaluator::Descriptor;
use gradal_heap::{ExternalBytes, Overhead};

pub struct Compiled {
    /// Compiled code reads this byte after each call that could have set it.
    pub is_invalid: AtomicBool,
    /// Set by a major collection that finds a frame of it.
    pub is_on_stack: AtomicBool,
    pub has_failed: AtomicBool,
    pub name: String,
    pub target: usize,
    pub is_loop: bool,
    /// Whether it includes the paths that no profile has seen.
    pub is_generic: bool,
    pub evaluated: OnceLock<Evaluated>,
    pub code: OnceLock<Code>,
}

/// What is kept of the evaluator's result.
pub struct Evaluated {
    pub descriptors: Vec<Descriptor>,
    pub objects: Vec<usize>,
    /// Makes the collector, which frees dead code, come round sooner.
    pub _weight: (ExternalBytes, Overhead),
}

impl Compiled {
    pub fn new(name: String, target: usize, is_loop: bool, is_generic: bool) -> Compiled {
        let (is_invalid, is_on_stack, has_failed, evaluated, code) = Default::default();
        Compiled {
            is_invalid,
            is_on_stack,
            has_failed,
            name,
            target,
            is_loop,
            is_generic,
            evaluated,
            code,
        }
    }

    /// # Safety
    /// The code was made by this runtime, and has a frame on some stack throughout `'a`.
    pub unsafe fn of<'a>(code: &CodeInfo) -> &'a Compiled {
        // SAFETY: the cookie is the address of the owner, which the engine keeps while a frame exists.
        unsafe { &*(code.cookie() as *const Compiled) }
    }

    pub fn is_valid(&self) -> bool {
        !self.is_invalid.load(SeqCst)
    }

    pub fn objects(&self) -> &[usize] {
        self.evaluated.get().map_or(&[], |evaluated| &evaluated.objects)
    }

    pub fn descriptor(&self, index: u32) -> &Descriptor {
        &self.evaluated.get().expect("code is generated after evaluation").descriptors
            [index as usize]
    }

    pub fn code_bytes(&self) -> usize {
        self.code.get().map_or(0, |code| code.bytes().len())
    }
}
