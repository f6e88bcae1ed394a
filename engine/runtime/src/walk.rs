//! Walking a stack: its interpreted frames, its scopes, and the compiled frames between them.

use std::sync::atomic::Ordering::Relaxed;

use gradal_codegen::{CompiledFrame, CompiledFrames, ExitRecord, Location, Site, Source};
use gradal_evaluator::Descriptor;
use gradal_heap::{CollectionKind, Tracer};
use gradal_ir::Type;

use crate::compiled::Compiled;
use crate::frame::FrameHeader;
use crate::stack::{Stack, View};
use crate::target::TargetCore;

#[derive(Clone, Copy)]
pub enum Record<'a> {
    Interpreted(*mut FrameHeader),
    Scope(*mut FrameHeader),
    Compiled(CompiledFrame<'a>),
}

/// Yields the innermost first.
pub struct Records<'a> {
    view: View,
    next: usize,
    compiled: Option<CompiledFrames<'a>>,
}

impl<'a> Records<'a> {
    /// # Safety
    /// `top` is the stack's innermost activation, no compiled frame is above that, and the stack stays as it is.
    pub unsafe fn new(stack: &'a Stack, top: usize) -> Self {
        Records { view: stack.view(), next: top, compiled: None }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        loop {
            if let Some(frame) = self.compiled.as_mut().and_then(Iterator::next) {
                return Some(Record::Compiled(frame));
            }
            self.compiled = None;
            if self.next == 0 {
                return None;
            }
            let (address, header) = (self.next, self.view.locate::<FrameHeader>(self.next));
            // SAFETY: the chain links live records, which all start with these two words.
            unsafe {
                self.next = (*header).previous;
                match (*header).kind {
                    FrameHeader::EXIT_RECORD => {
                        let displacement = header.addr().wrapping_sub(address) as isize;
                        self.compiled =
                            Some(CompiledFrames::new(&*header.cast::<ExitRecord>(), displacement));
                    }
                    FrameHeader::SCOPE => return Some(Record::Scope(header)),
                    kind if kind & FrameHeader::REPLACED != 0 => {}
                    _ => return Some(Record::Interpreted(header)),
                }
            }
        }
    }
}

/// # Safety
/// As for [`Records::new`], and every collection since the stack last ran has traced it.
pub unsafe fn trace_stack(stack: &Stack, top: usize, tracer: &mut Tracer) {
    let is_major = tracer.kind() == CollectionKind::Major;
    // SAFETY: all these slots hold values that were valid when this collection began.
    unsafe {
        let (mut saved, mut detached) = (stack.saved.borrow_mut(), stack.detached.borrow_mut());
        for slots in
            detached.iter_mut().flat_map(|frame| &mut frame.activations).chain([&mut *saved])
        {
            tracer.visit_raw_slots(slots.as_mut_ptr(), slots.len());
        }
        for record in Records::new(stack, top) {
            tracer.note_frame();
            match record {
                Record::Scope(header) => {
                    tracer.visit_raw_slots(FrameHeader::slots(header), (*header).size)
                }
                Record::Interpreted(header) => {
                    if is_major {
                        tracer.visit_address((*header).target());
                        clear_dead_slots(header);
                    }
                    tracer.visit_raw_slots(FrameHeader::slots(header), (*header).size);
                }
                Record::Compiled(frame) => trace_compiled(frame, is_major, tracer),
            }
        }
    }
}

/// Makes an interpreted frame hold no more than a compiled one would.
///
/// # Safety
/// `header` is that of a guest frame.
unsafe fn clear_dead_slots(header: *mut FrameHeader) {
    // SAFETY: the frame keeps its target alive, and has these slots.
    unsafe {
        let live = TargetCore::at((*header).kind).live_slots((*header).position);
        for index in (0..(*header).size).filter(|&index| !gradal_evaluator::is_live(live, index)) {
            (*FrameHeader::slots(header).add(index)).tag = 0;
        }
    }
}

/// # Safety
/// The frame waits at a safepoint.
unsafe fn trace_compiled(frame: CompiledFrame<'_>, is_major: bool, tracer: &mut Tracer) {
    let safepoint = frame.safepoint().expect("a compiled frame waits only at safepoints");
    let slot = |offset: i32| frame.address.wrapping_add_signed(offset as isize);
    // SAFETY: the side table says what these slots hold, and the constants have been kept alive as they are here.
    unsafe {
        safepoint.reference_slots().for_each(|offset| tracer.visit_raw(slot(offset) as *mut _));
        safepoint.tagged_slots().for_each(|offset| tracer.visit_raw_slot(slot(offset) as *mut _));
        if !is_major {
            return;
        }
        // The code holds its constants weakly, but this frame needs those that it would deoptimize with.
        let compiled = Compiled::of(frame.code);
        compiled.is_on_stack.store(true, Relaxed);
        tracer.visit_address(compiled.target);
        let mut objects = Vec::new();
        for state in safepoint.frames() {
            if let Descriptor::Activation(activation) = compiled.descriptor(state.descriptor()) {
                activation.constant_objects().for_each(|object| _ = tracer.visit_address(object));
            }
            state
                .locations()
                .for_each(|location| trace_constant(*safepoint, location, &mut objects, tracer));
        }
    }
}

/// # Safety
/// No earlier collection has found the constants of `site` dead.
unsafe fn trace_constant(
    site: Site<'_>,
    location: Location,
    seen: &mut Vec<u32>,
    tracer: &mut Tracer,
) {
    // SAFETY: as the caller says.
    unsafe {
        match location.source {
            Source::Constant { ty: Type::Ref, word } => _ = tracer.visit_address(word as usize),
            Source::Virtual(index) if !seen.contains(&index) => {
                seen.push(index);
                site.virtual_object(index)
                    .fields()
                    .for_each(|(_, field)| trace_constant(site, field, seen, tracer));
            }
            _ => {}
        }
    }
}
