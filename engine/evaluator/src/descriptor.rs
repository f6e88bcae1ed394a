//! What a frame state means: how to rebuild the interpreter's frames from the values that compiled code kept.
//!
//! Constants and known tags are recorded here, so that they take no room in the code.

use gradal_capture::Callee;
use gradal_capture::generic::{Point, Register};
use gradal_capture::interpreter::Slot;

pub enum Descriptor {
    /// The function has done nothing yet, and can simply be called again.
    Entry,
    /// One guest function. The state's parent is its caller.
    Activation(Box<ActivationState>),
    /// The results of the call that the parent state waits for.
    Results(Vec<Recipe>),
}

pub struct ActivationState {
    pub target: usize,
    /// Odd if the function was entered by a tail call. In a compiled loop's own function it is instead the address of
    /// the interpreter's frame.
    pub entry: Recipe,
    pub position: Recipe,
    /// The slots that are not empty, in ascending order.
    pub slots: Vec<(u32, Recipe)>,
    /// The interpreter's own frames, outermost first. All but the last wait for a call.
    pub hosts: Vec<HostState>,
    /// Whether the last one waits too.
    pub is_waiting: bool,
    /// The values in flight, unless the mutator's buffer has them.
    pub transfer: Option<Vec<Recipe>>,
    /// The target of a prepared call, and whether that is a tail call.
    pub pending: Option<(Recipe, bool)>,
}

pub struct HostState {
    pub callee: &'static Callee,
    /// The instruction to run next, or the call that the frame waits for.
    pub point: Point,
    pub registers: Vec<(Register, Recipe)>,
}

/// How to compute one value. Numbers of type `u16` are positions among the state's values.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    Word(u64),
    Value(u16),
    BoxedWord(u8, u64),
    BoxedValue(u8, u16),
    Object(usize),
    /// `constant + base + index * stride`.
    Address {
        constant: u64,
        base: Option<u16>,
        index: Option<u16>,
        stride: u32,
    },
    /// The address of the rebuilt guest frame.
    Frame,
}

impl Recipe {
    /// A scalar is in the first word; a tagged value is tag and payload. `value` reads one of the state's values.
    pub fn follow(self, value: impl Fn(usize) -> Slot, frame: usize) -> Slot {
        let word = |position: u16| value(position.into())[0];
        match self {
            Recipe::Word(word) => [word, 0],
            Recipe::Value(position) => value(position.into()),
            Recipe::BoxedWord(tag, word) => [tag.into(), word],
            Recipe::BoxedValue(tag, position) => [tag.into(), word(position)],
            Recipe::Object(address) => [address as u64, 0],
            Recipe::Address { constant, base, index, stride } => {
                let scaled = index.map_or(0, word).wrapping_mul(stride.into());
                [constant.wrapping_add(base.map_or(0, word)).wrapping_add(scaled), 0]
            }
            Recipe::Frame => [frame as u64, 0],
        }
    }

    /// The position of the state's value that this recipe reads whole or as a payload.
    pub fn operand(self) -> Option<usize> {
        match self {
            Recipe::Value(position) | Recipe::BoxedValue(_, position) => Some(position.into()),
            _ => None,
        }
    }

    fn object(self) -> Option<usize> {
        match self {
            Recipe::Object(address) => Some(address),
            Recipe::BoxedWord(tag, word) if gradal_ir::tag_is_reference(tag) => Some(word as usize),
            _ => None,
        }
    }
}

impl ActivationState {
    /// The heap objects that a frame waiting in this state holds as constants. Host registers hold none across a
    /// collection point, which the borrow checker sees to.
    pub fn constant_objects(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter_map(|(_, recipe)| recipe.object()).chain([self.target])
    }
}
