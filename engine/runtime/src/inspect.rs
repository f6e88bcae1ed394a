//! Looking at waiting frames, for stack traces and debuggers. A frame looks the same in every tier.

use std::marker::PhantomData;

use gradal_capture::interpreter::Slot as Words;
use gradal_codegen::{CompiledFrame, Source};
use gradal_evaluator::{ActivationState, Descriptor, Recipe};
use gradal_heap::{Gc, RawSlot};

use crate::compiled::Compiled;
use crate::frame::{FrameHeader, read_slot, write_slot};
use crate::rebuild::{Reader, slots_of};
use crate::stack::Stack;
use crate::target::TargetCore;
use crate::walk::{Record, Records};
use crate::{Fiber, Language, Mutator, Scope, TargetOf};

/// The guest frames of a compiled frame, taken out so that they can be written and their objects seen. Its code is
/// invalid, so it deoptimizes as soon as its callee returns, and these then replace what it holds.
pub struct Detached {
    frame_pointer: usize,
    /// Outermost first.
    pub activations: Vec<Vec<RawSlot>>,
}

impl Stack {
    pub fn take_detached(&self, frame_pointer: usize) -> Option<Vec<Vec<RawSlot>>> {
        let mut detached = self.detached.borrow_mut();
        let index = detached.iter().position(|frame| frame.frame_pointer == frame_pointer)?;
        Some(detached.swap_remove(index).activations)
    }
}

/// Proof that every frame is at a point where it can be read.
pub struct CallStack<'m, L> {
    mutator: &'m Mutator<L>,
}

impl<L> Clone for CallStack<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for CallStack<'_, L> {}

impl<L: Language> Mutator<L> {
    /// It takes `&mut` because compiled code describes its frames only at collection points.
    pub fn call_stack(&mut self) -> CallStack<'_, L> {
        CallStack { mutator: self }
    }
}

impl<'m, L: Language> CallStack<'m, L> {
    pub fn mutator(self) -> &'m Mutator<L> {
        self.mutator
    }

    /// The frames of the running fiber, or of the thread if none runs, innermost first.
    pub fn frames(self) -> Frames<'m, L> {
        self.walk(self.mutator.thread.fibers.current_stack())
    }

    /// The frames of `fiber`, or without one those of the thread itself.
    pub fn frames_of(self, fiber: Option<&'m Fiber<L>>) -> Frames<'m, L> {
        let thread = &self.mutator.thread;
        let Some(fiber) = fiber else { return self.walk(thread.fibers.main_stack()) };
        match fiber.stack_in(thread) {
            Some(stack) => {
                // The caller may write young objects into them.
                self.mutator.touch(fiber);
                self.walk(stack)
            }
            None => Frames { records: None, ..self.frames() },
        }
    }

    fn walk(self, stack: &'m Stack) -> Frames<'m, L> {
        // SAFETY: the mutator was borrowed exclusively, so any compiled caller is at a safepoint, and now that it is
        // shared no frame can come or go.
        let records = Some(unsafe { Records::new(stack, self.mutator.thread.top_of(stack)) });
        Frames { mutator: self.mutator, stack, records, inlined: None }
    }
}

pub struct Frames<'m, L> {
    mutator: &'m Mutator<L>,
    stack: &'m Stack,
    records: Option<Records<'m>>,
    /// A compiled frame, and how many of its guest frames are yet to come.
    inlined: Option<(CompiledFrame<'m>, usize)>,
}

impl<'m, L: Language> Iterator for Frames<'m, L> {
    type Item = FrameView<'m, L>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut scope = None;
        let place = loop {
            if let Some((frame, left @ 1..)) = self.inlined {
                self.inlined = Some((frame, left - 1));
                break Place::Compiled(frame, left - 1);
            }
            match self.records.as_mut()?.next()? {
                Record::Scope(header) => scope = Some(header),
                Record::Interpreted(header) => break Place::Interpreted(header),
                Record::Compiled(frame) => {
                    self.inlined = Some((frame, frame.safepoint()?.frames().len()))
                }
            }
        };
        Some(FrameView {
            mutator: self.mutator,
            stack: self.stack,
            place,
            scope,
            language: PhantomData,
        })
    }
}

#[derive(Clone, Copy)]
enum Place<'m> {
    Interpreted(*mut FrameHeader),
    /// With the depth of inlining.
    Compiled(CompiledFrame<'m>, usize),
}

/// One guest function that is waiting.
pub struct FrameView<'m, L> {
    mutator: &'m Mutator<L>,
    stack: &'m Stack,
    place: Place<'m>,
    scope: Option<*mut FrameHeader>,
    language: PhantomData<L>,
}

impl<L> Clone for FrameView<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for FrameView<'_, L> {}

/// One guest frame within a compiled frame.
struct Inlined<'m> {
    frame: CompiledFrame<'m>,
    compiled: &'m Compiled,
    state: &'m ActivationState,
    values: gradal_codegen::Frame<'m>,
    reader: Reader<'m>,
}

impl Inlined<'_> {
    fn follow(&mut self, recipe: Recipe) -> Words {
        let value =
            recipe.operand().map(|position| self.reader.read(self.values.location(position)));
        recipe.follow(|_| value.unwrap_or_default(), 0)
    }
}

impl<'m, L: Language> FrameView<'m, L> {
    fn inlined(self, frame: CompiledFrame<'m>, depth: usize) -> Inlined<'m> {
        let site = frame.safepoint().expect("the walk has seen it");
        let values = site.frames().nth(depth).expect("the walk has counted them");
        // SAFETY: the frame waits here for as long as the mutator is borrowed.
        let (compiled, reader) = unsafe {
            (Compiled::of(frame.code), Reader::new(*site, frame.address, self.mutator.heap()))
        };
        let Descriptor::Activation(state) = compiled.descriptor(values.descriptor()) else {
            unreachable!("a waiting frame's states are all activations")
        };
        Inlined { frame, compiled, state, values, reader }
    }

    /// The frame's header, as the interpreter would have it.
    fn header(self) -> FrameHeader {
        // SAFETY: the frame waits for as long as the mutator is borrowed, and keeps its target alive.
        unsafe {
            let (frame, depth) = match self.place {
                Place::Interpreted(header) => return header.read(),
                Place::Compiled(frame, depth) => (frame, depth),
            };
            let mut inlined = self.inlined(frame, depth);
            let (state, is_replaced) = (inlined.state, inlined.compiled.is_loop && depth == 0);
            let entry = inlined.follow(state.entry)[0] as usize;
            let entry = if is_replaced {
                (*self.stack.view().locate::<FrameHeader>(entry)).kind
            } else {
                entry
            };
            FrameHeader {
                previous: 0,
                kind: state.target | entry & FrameHeader::TAIL_CALL,
                position: inlined.follow(state.position)[0] as usize,
                size: TargetCore::at(state.target).frame_slots as usize,
            }
        }
    }

    pub fn target(self) -> Gc<'m, TargetOf<'m, L>> {
        // SAFETY: the frame keeps it alive.
        unsafe { Gc::from_address(self.header().target()) }
    }

    /// What the function last set; see [`crate::Frame::set_position`].
    pub fn position(self) -> usize {
        self.header().position
    }

    /// Whether the function took the place of the one that called it.
    pub fn is_tail_call(self) -> bool {
        self.header().kind & FrameHeader::TAIL_CALL != 0
    }

    pub fn is_compiled(self) -> bool {
        matches!(self.place, Place::Compiled(..))
    }

    /// The outermost scope that native code has opened on top of this frame. It cannot be resized from here.
    pub fn scope(self) -> Option<Scope<'m, L>> {
        // SAFETY: the scope waits for as long as the mutator is borrowed.
        self.scope.map(|header| unsafe { Scope::new(header) })
    }

    /// A slot that the language does not call live may read as empty.
    ///
    /// # Panics
    /// If the frame has no such slot.
    pub fn get(self, index: usize) -> L::Value<'m> {
        if let Place::Compiled(frame, depth) = self.place
            && self.detached_slot(frame, depth, index).is_none()
        {
            let mut inlined = self.inlined(frame, depth);
            let found = inlined.state.slots.binary_search_by_key(&index, |slot| slot.0 as usize);
            let recipe = found.map_or(Recipe::Word(0), |position| inlined.state.slots[position].1);
            let source = recipe.operand().map(|position| inlined.values.location(position).source);
            if !matches!(source, Some(Source::Virtual(_))) {
                let [tag, payload] = inlined.follow(recipe);
                // SAFETY: that is the slot's value.
                return unsafe { read_slot(&RawSlot { tag, payload }) };
            }
        }
        // SAFETY: the slot holds one of the language's values.
        unsafe { read_slot(self.slot(index)) }
    }

    /// A compiled frame deoptimizes when control returns to it.
    ///
    /// # Panics
    /// If the frame has no such slot.
    pub fn set(self, index: usize, value: L::Value<'m>) {
        // SAFETY: the slot exists.
        unsafe { write_slot(self.slot(index), value) }
    }

    fn slot(self, index: usize) -> *mut RawSlot {
        assert!(index < self.header().size, "the frame has no slot {index}");
        match self.place {
            Place::Interpreted(header) => FrameHeader::slots(header).wrapping_add(index),
            Place::Compiled(frame, depth) => {
                self.detached_slot(frame, depth, index).unwrap_or_else(|| {
                    self.detach(self.inlined(frame, 0));
                    self.detached_slot(frame, depth, index)
                        .expect("the frame has just been detached")
                })
            }
        }
    }

    fn detached_slot(
        self,
        frame: CompiledFrame<'m>,
        depth: usize,
        index: usize,
    ) -> Option<*mut RawSlot> {
        let (mut detached, frame_pointer) =
            (self.stack.detached.borrow_mut(), self.stack.view().home_of(frame.address));
        let found = detached.iter_mut().find(|detached| detached.frame_pointer == frame_pointer)?;
        Some(&raw mut found.activations[depth][index])
    }

    fn detach(self, Inlined { frame, compiled, mut reader, .. }: Inlined<'m>) {
        let site = frame.safepoint().expect("the walk has seen it");
        let slots = |(depth, values): (usize, gradal_codegen::Frame<'_>)| {
            let values: Vec<Words> =
                values.locations().map(|location| reader.read(location)).collect();
            let size = FrameView { place: Place::Compiled(frame, depth), ..self }.header().size;
            slots_of(self.inlined(frame, depth).state, &values, size)
        };
        let activations = site.frames().enumerate().map(slots).collect();
        let frame_pointer = self.stack.view().home_of(frame.address);
        self.stack.detached.borrow_mut().push(Detached { frame_pointer, activations });
        self.mutator
            .thread
            .engine
            .invalidate(compiled, "a debugger has reached into one of its frames");
    }
}
