//! Walking the compiled frames that wait below an exit record.

use std::marker::PhantomData;

use crate::{CodeInfo, ExitRecord, Safepoint, cpu};

/// A compiled function that waits for a call to return.
#[derive(Clone, Copy)]
pub struct CompiledFrame<'a> {
    pub code: &'a CodeInfo,
    /// Where the frame's bytes are now: its frame pointer, plus the displacement of a copied stack.
    pub address: usize,
    pub return_address: usize,
}

impl<'a> CompiledFrame<'a> {
    /// `None` only if the frame waits for a callee that promised not to look at the stack.
    pub fn safepoint(&self) -> Option<Safepoint<'a>> {
        self.code.safepoint(self.return_address)
    }

    /// If the frame waits at an invoke, continues along its exception edge. Otherwise returns.
    ///
    /// # Safety
    /// The frame must be on the current stack. The frames that it called vanish without running destructors, and the
    /// caller must already have unlinked their records from the context.
    pub unsafe fn throw(&self, exception: u64) {
        if let Some(handler) = self.code.handler(self.return_address) {
            // SAFETY: the frame waits at this handler's invoke, across which it keeps nothing in registers.
            unsafe {
                cpu::resume_at_handler(
                    self.address,
                    self.address - self.code.frame_size,
                    handler,
                    exception,
                )
            }
        }
    }
}

/// Iterates from the innermost frame outward, until a caller is not compiled code.
pub struct CompiledFrames<'a> {
    frame_pointer: usize,
    return_address: usize,
    displacement: isize,
    code: PhantomData<&'a CodeInfo>,
}

impl CompiledFrames<'_> {
    /// The frames that wait for the call that linked `record`. To walk a byte copy of a stack, give the copy's
    /// address minus the original's as `displacement`; otherwise give zero.
    ///
    /// # Safety
    /// That call must not have returned, and neither the stack (or its copy) nor the code may go away during the walk.
    pub unsafe fn new(record: &ExitRecord, displacement: isize) -> Self {
        let ExitRecord { frame_pointer, return_address, .. } = *record;
        Self { frame_pointer, return_address, displacement, code: PhantomData }
    }
}

impl<'a> Iterator for CompiledFrames<'a> {
    type Item = CompiledFrame<'a>;

    #[inline]
    fn next(&mut self) -> Option<CompiledFrame<'a>> {
        // SAFETY: the caller of `new` keeps the code of waiting frames alive.
        let code = unsafe { CodeInfo::at(self.return_address) }?;
        let address = self.frame_pointer.wrapping_add_signed(self.displacement);
        let frame = CompiledFrame { code, address, return_address: self.return_address };
        // SAFETY: compiled code keeps frame pointers, so `address` is that of a frame's two linkage words.
        let saved =
            |offset| unsafe { std::ptr::with_exposed_provenance::<usize>(address + offset).read() };
        self.frame_pointer = saved(cpu::SAVED_FRAME_POINTER);
        self.return_address = saved(cpu::SAVED_RETURN_ADDRESS);
        Some(frame)
    }
}
