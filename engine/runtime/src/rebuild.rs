//! Reading the values of a compiled frame through its side table, and making the objects that it only describes.

use gradal_capture::interpreter::Slot;
use gradal_codegen::{Datum, Location, Site};
use gradal_evaluator::ActivationState;
use gradal_heap::{Allocator, RawSlot};
use gradal_ir::Type;
use rustc_hash::FxHashMap;

pub struct Reader<'a> {
    site: Site<'a>,
    /// Where the frame's bytes are.
    frame: usize,
    allocator: &'a Allocator,
    /// The objects made so far, so that each keeps its identity.
    made: FxHashMap<u32, usize>,
    /// Those of them whose fields are yet to be written.
    unfilled: Vec<u32>,
}

impl<'a> Reader<'a> {
    /// # Safety
    /// The frame is stopped at `site`, and nothing is collected while the reader or its results are in use.
    pub unsafe fn new(site: Site<'a>, frame: usize, allocator: &'a Allocator) -> Self {
        Reader { site, frame, allocator, made: FxHashMap::default(), unfilled: Vec::new() }
    }

    pub fn read(&mut self, location: Location) -> Slot {
        let (_, slot) = self.read_shallowly(location);
        while let Some(index) = self.unfilled.pop() {
            let object = self.made[&index];
            for (offset, location) in self.site.virtual_object(index).fields() {
                let (ty, words) = self.read_shallowly(location);
                let field = (object + offset as usize) as *mut u8;
                // SAFETY: the field lies in the object. A narrow value is the low bytes of its word.
                unsafe {
                    field.copy_from_nonoverlapping(words.as_ptr().cast(), ty.bytes() as usize)
                };
            }
        }
        slot
    }

    fn read_shallowly(&mut self, location: Location) -> (Type, Slot) {
        // SAFETY: `new` was told that the frame is stopped here.
        match unsafe { location.read(self.frame) } {
            Datum::Scalar { ty, word } => (ty, [word, 0]),
            Datum::Tagged { tag, payload } => (Type::Tagged, [tag.into(), payload]),
            Datum::Virtual { tag: None, index } => (Type::Ref, [self.object(index), 0]),
            Datum::Virtual { tag: Some(tag), index } => {
                (Type::Tagged, [tag.into(), self.object(index)])
            }
        }
    }

    fn object(&mut self, index: u32) -> u64 {
        *self.made.entry(index).or_insert_with(|| {
            let layout = self.site.virtual_object(index);
            self.unfilled.push(index);
            // SAFETY: this is the allocation that the code left out, and `read` goes on to write its fields.
            unsafe {
                let object = gradal_heap::allocate_slow(self.allocator, layout.size() as usize);
                (object as *mut u8).write_bytes(0, layout.size() as usize);
                (object as *mut u64).write(layout.header());
                object
            }
        }) as u64
    }
}

/// The slots of the guest frame that `state` describes, given the state's values.
pub fn slots_of(state: &ActivationState, values: &[Slot], size: usize) -> Vec<RawSlot> {
    let mut slots = vec![RawSlot { tag: 0, payload: 0 }; size];
    for &(index, recipe) in &state.slots {
        let [tag, payload] = recipe.follow(|position| values[position], 0);
        slots[index as usize] = RawSlot { tag, payload };
    }
    slots
}
