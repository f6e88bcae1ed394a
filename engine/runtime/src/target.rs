//! Call targets: a guest function's code, and the way in to its best tier.

use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use gradal_capture::{Callee, Layout, capture, twin};
use gradal_heap::{Gc, HEADER_SIZE};

use crate::mutator::Thread;
use crate::tiers::Tiers;
use crate::{Exit, Language, Mutator, Outcome, Thrown};

/// A guest function. It never moves, and is collected like any object, together with its compiled code.
#[derive(Layout)]
#[repr(C)]
pub struct Target<Code, Constants> {
    pub(crate) core: TargetCore,
    pub code: Code,
    pub constants: Constants,
}

pub type TargetOf<'m, L> = Target<<L as Language>::Code, <L as Language>::Constants<'m>>;

/// The sizes of a function.
#[derive(Clone, Copy, Debug)]
pub struct TargetShape {
    pub frame_slots: u16,
    /// In instructions or nodes. It decides whether the function is inlined.
    pub size: u32,
}

/// The part of a target that is the same for every language.
#[derive(Layout)]
#[repr(C)]
pub struct TargetCore {
    /// The machine code to call: compiled code, or the interpreter's entry.
    pub(crate) entry: AtomicUsize,
    /// How often the interpreter has run the function, and at which count it asks for compilation. Threads may lose
    /// each other's updates, which does no harm.
    pub(crate) calls: AtomicU32,
    pub(crate) threshold: AtomicU32,
    pub(crate) frame_slots: u32,
    pub(crate) size: u32,
    #[untraced]
    pub(crate) language: &'static LanguageTable,
    #[untraced]
    pub(crate) tiers: Mutex<Tiers>,
}

/// A [`Language`] with its types erased. Each `usize` that comes first is the address of a function's code.
pub struct LanguageTable {
    code_offset: usize,
    pub execute: fn() -> &'static Callee,
    pub interpret: unsafe fn(&mut Thread, usize) -> Exit,
    pub stack_overflow: unsafe fn(&mut Thread, bool) -> Thrown,
    pub at_safepoint: unsafe fn(&mut Thread) -> Outcome,
    name: unsafe fn(usize) -> String,
    live_slots: unsafe fn(usize, usize) -> Option<&'static [u64]>,
    loop_end: unsafe fn(usize, usize) -> Option<usize>,
    line: unsafe fn(usize, usize) -> u32,
}

impl LanguageTable {
    pub fn of<L: Language>() -> &'static LanguageTable {
        const {
            // SAFETY: each entry is given a thread that runs `L`, or the address of a live `L::Code`.
            unsafe {
                &LanguageTable {
                    code_offset: offset_of!(TargetOf<'static, L>, code),
                    execute: || twin!(L::execute),
                    interpret: |thread, word| Mutator::<L>::from_thread(thread).interpret(word),
                    stack_overflow: |thread, again| {
                        L::stack_overflow(Mutator::from_thread(thread), again)
                    },
                    at_safepoint: |thread| L::at_safepoint(Mutator::from_thread(thread)),
                    name: |code| L::name(&*(code as *const L::Code)),
                    live_slots: |code, position| {
                        L::live_slots(&*(code as *const L::Code), position)
                    },
                    loop_end: |code, position| L::loop_end(&*(code as *const L::Code), position),
                    line: |code, position| L::line(&*(code as *const L::Code), position),
                }
            }
        }
    }
}

impl TargetCore {
    /// # Safety
    /// `word` is the address of a target that stays alive for `'a`, perhaps with marks in its two low bits.
    #[inline(always)]
    pub(crate) unsafe fn at<'a>(word: usize) -> &'a TargetCore {
        // SAFETY: a target starts with its core.
        unsafe { &*(((word & !3) + HEADER_SIZE) as *const TargetCore) }
    }

    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance() - HEADER_SIZE
    }

    pub(crate) fn code(&self) -> usize {
        self.address() + HEADER_SIZE + self.language.code_offset
    }

    pub(crate) fn name(&self) -> String {
        // SAFETY: the table and the code belong to the same target.
        unsafe { (self.language.name)(self.code()) }
    }

    pub(crate) fn live_slots(&self, position: usize) -> Option<&[u64]> {
        // SAFETY: the table and the code belong to the same target, which outlives the result.
        unsafe { (self.language.live_slots)(self.code(), position) }
    }

    pub(crate) fn loop_end(&self, position: usize) -> Option<usize> {
        // SAFETY: the table and the code belong to the same target.
        unsafe { (self.language.loop_end)(self.code(), position) }
    }

    pub(crate) fn line(&self, position: usize) -> u32 {
        // SAFETY: the table and the code belong to the same target.
        unsafe { (self.language.line)(self.code(), position) }
    }
}

#[capture]
impl<L: Language> Mutator<L> {
    /// Makes a guest function, and with that makes the caches in its code usable.
    #[native]
    pub fn new_target<'m>(
        &'m self,
        shape: TargetShape,
        code: L::Code,
        constants: L::Constants<'m>,
    ) -> Gc<'m, TargetOf<'m, L>> {
        let core = TargetCore {
            entry: AtomicUsize::new(crate::call::INTERPRETER_ENTRY as usize),
            calls: AtomicU32::new(0),
            threshold: AtomicU32::new(self.options().first_threshold()),
            frame_slots: shape.frame_slots.into(),
            size: shape.size,
            language: LanguageTable::of::<L>(),
            tiers: Mutex::default(),
        };
        self.heap().allocate_fixed(Target { core, code, constants })
    }

    #[intrinsic("reinterpret")]
    #[inline(always)]
    pub(crate) fn core_of<'m>(target: Gc<'m, TargetOf<'m, L>>) -> Gc<'m, TargetCore> {
        // SAFETY: a target starts with its core.
        unsafe { Gc::from_address(target.address()) }
    }

    /// # Safety
    /// `core` is that of a target of this language.
    #[intrinsic("reinterpret")]
    #[inline(always)]
    pub(crate) unsafe fn target_of<'m>(core: Gc<'m, TargetCore>) -> Gc<'m, TargetOf<'m, L>> {
        // SAFETY: the caller vouches for the type.
        unsafe { Gc::from_address(core.address()) }
    }
}
