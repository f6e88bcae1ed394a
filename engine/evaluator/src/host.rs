//! What the evaluator needs from the runtime.

use gradal_capture::Callee;

/// Answers questions about the running program. Targets and assumptions are named by their addresses.
pub trait Host {
    fn target(&self, target: usize) -> TargetInfo;

    /// The slots of a frame that matter from `position` on, as a bit set, or `None` for all of them.
    fn live_slots(&self, target: usize, position: u64) -> Option<&[u64]>;

    /// If jumps lead back to `position`, the last position of that loop.
    fn loop_end(&self, target: usize, position: u64) -> Option<u64>;

    /// The guest's source line, or zero.
    fn guest_line(&self, target: usize, position: u64) -> u32;

    /// Whether the assumption still holds. If so, the code now depends on it.
    fn assume(&self, assumption: usize) -> bool;

    /// Whether the object will never move, so that code may embed its address.
    fn is_fixed(&self, object: usize) -> bool;

    /// Reports whether a call to a known target was inlined, and why.
    fn note_inlining(&self, target: usize, depth: usize, inlined: bool, why: &str);
}

#[derive(Clone, Copy)]
pub struct TargetInfo {
    /// The language's `execute(mutator, code, frame)`.
    pub execute: &'static Callee,
    /// The address to pass as `code`.
    pub code: usize,
    pub frame_size: usize,
    /// In guest instructions or nodes.
    pub size: usize,
    /// How often the interpreter has run it.
    pub calls: u32,
}

/// Where compiled code finds the runtime's data, in bytes.
#[derive(Clone, Copy)]
pub struct Layout {
    /// From the mutator.
    pub transfer_length: i32,
    pub transfer_items: i32,
    pub pending_target: i32,
    pub stress_countdown: i32,
    pub loop_results: i32,
    /// From a target.
    pub target_entry: i32,
    /// From a frame.
    pub frame_position: i32,
    pub frame_slots: i32,
}

pub struct Settings {
    pub layout: Layout,
    /// The address of the language's realm.
    pub realm: usize,
    /// The address of a byte that becomes 1 when the code is invalidated.
    pub invalid_flag: usize,
    /// Compile the paths that no profile has seen, too.
    pub generic: bool,
    /// Add guards that fail now and then for no reason.
    pub stress: bool,
    pub peel_loops: bool,
    pub inline: bool,
    /// Callees up to this size are inlined however rarely they are called.
    pub trivial_inlining_size: usize,
    pub maximum_inlining_size: usize,
    /// How many copies of one function may be nested inside its outermost.
    pub maximum_recursive_inlining: usize,
    /// Inlining stops at this many IR instructions.
    pub maximum_desired_size: usize,
    /// Evaluation is abandoned at this many.
    pub maximum_size: usize,
}
