//! What a guest language gives the engine.

use gradal_capture::{Data, capture};
use gradal_evaluator::status;
use gradal_heap::{Rebind, Tagged, Trace};

use crate::{Frame, Mutator};

/// A guest error is on its way up the stack. The language keeps what was thrown, for instance in its realm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
pub struct Thrown;

pub type Outcome<T = ()> = Result<T, Thrown>;

/// How a guest function ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Data)]
pub enum Exit {
    /// Its results are in the transfer buffer.
    Return,
    Throw,
    /// It has prepared a call that is to take its place; see [`Mutator::tail_call`].
    TailCall,
}

impl Exit {
    #[inline(always)]
    pub(crate) fn from_status(word: u64) -> Exit {
        match word {
            status::RETURN => Exit::Return,
            status::THROW => Exit::Throw,
            _ => Exit::TailCall,
        }
    }
}

const _: () = assert!(Exit::Return as u64 == status::RETURN && Exit::Throw as u64 == status::THROW);
const _: () = assert!(Exit::TailCall as u64 == status::TAIL_CALL);

/// A guest language. A *position* is a number of the language's choosing for a place in a function, which grows along
/// the function's instructions.
#[capture]
pub trait Language: Sized + 'static {
    /// What frames hold and calls pass: a `#[tagged]` enum.
    type Value<'m>: Tagged + Data + Rebind<Of<'m> = Self::Value<'m>>;
    /// A function's instructions or tree, with its profiles. The partial evaluator takes it as a constant.
    type Code: Trace + 'static;
    /// The heap objects that belong to a function.
    type Constants<'m>: Trace + Rebind<Of<'m> = Self::Constants<'m>>;
    /// What an isolate has once: its globals, say. Compiled code knows its address.
    type Realm<'m>: Trace + Rebind<Of<'m> = Self::Realm<'m>>;

    /// Runs a function on an empty frame. The arguments are in the transfer buffer until the next collection point.
    fn execute(mutator: &mut Mutator<Self>, code: &Self::Code, frame: Frame<'_, Self>) -> Exit;

    /// Throws the language's error for too deep a recursion. It runs with some room to spare; if that is used up too,
    /// it is called with `again`, and must then call no guest code.
    #[native]
    fn stack_overflow(mutator: &mut Mutator<Self>, again: bool) -> Thrown;

    /// Runs finalizers and answers [`Mutator::take_interrupt`]. A poll or a call comes here when there is such work,
    /// and after a collection has cleared weak references.
    #[native]
    fn at_safepoint(_mutator: &mut Mutator<Self>) -> Outcome {
        Ok(())
    }

    /// The function's name in traces.
    #[native]
    fn name(code: &Self::Code) -> String;

    /// The slots that matter from `position` on, as a bit set, or `None` for all. The others may be emptied.
    #[native]
    fn live_slots(_code: &Self::Code, _position: usize) -> Option<&[u64]> {
        None
    }

    /// If jumps lead back to `position`, the last position in that loop. Loops must nest.
    #[native]
    fn loop_end(_code: &Self::Code, _position: usize) -> Option<usize> {
        None
    }

    /// The source line, or zero.
    #[native]
    fn line(_code: &Self::Code, _position: usize) -> u32 {
        0
    }
}
