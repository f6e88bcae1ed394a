//! Virtual guest frames.

use std::rc::Rc;

use gradal_ir::Type;

use crate::known::Known;
use crate::path::Path;
use crate::{Evaluator, Result};

pub const SLOT_SIZE: u64 = Type::Tagged.bytes() as u64;

/// Whether a bit set from [`crate::Host::live_slots`] has `slot`.
pub fn is_live(live: Option<&[u64]>, slot: usize) -> bool {
    live.is_none_or(|words| words.get(slot / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1))
}

impl Evaluator<'_> {
    fn slot_index(&self, path: &Path, frame: Known, offset: Known) -> Result<usize> {
        if frame != Known::Frame {
            return self.bailout("this is not the frame of the running function");
        }
        match offset.as_constant().map(|offset| (offset / SLOT_SIZE) as usize) {
            Some(index) if index < path.slots.len() => Ok(index),
            Some(index) => self.bailout(format!("the frame has no slot {index}")),
            None => self.bailout("the slot is not a constant"),
        }
    }

    pub(crate) fn read_slot(&self, path: &Path, frame: Known, offset: Known) -> Result<Known> {
        Ok(path.slots[self.slot_index(path, frame, offset)?])
    }

    pub(crate) fn write_slot(
        &self,
        path: &mut Path,
        frame: Known,
        offset: Known,
        value: Known,
    ) -> Result<()> {
        let index = self.slot_index(path, frame, offset)?;
        Rc::make_mut(&mut path.slots)[index] = value;
        Ok(())
    }

    /// Empties the slots that nothing reads from `position` on, so that no merge or frame state carries them.
    pub(crate) fn forget_dead_slots(&self, path: &mut Path, position: u64) {
        let live = self.host.live_slots(self.activation.target, position);
        for index in 0..path.slots.len() {
            if path.slots[index] != Known::EMPTY && !is_live(live, index) {
                Rc::make_mut(&mut path.slots)[index] = Known::EMPTY;
            }
        }
    }
}
