//! Guest stacks. Guest code never runs on the host's stack, so its depth does not depend on that one's size.
//!
//! ```text
//! │ interpreted frames → │ spare │ guard │ spare │ ← native frames │
//! ```
//!
//! A few stacks serve any number of fibers. A fiber always runs at the same addresses, and when another needs them
//! the parts that it uses are copied out: a few hundred bytes, where a stack of its own would cost pages.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use gradal_heap::RawSlot;

use crate::deoptimization::Resumption;
use crate::inspect::Detached;
use crate::mapping::Mapping;

const MEGABYTE: usize = 1 << 20;
const FRAME_BYTES: usize = 64 * MEGABYTE;
/// Holds the largest frame and the largest list of arguments, past a limit that the reserve has already raised.
const FRAME_SPARE: usize = 24 * MEGABYTE;
const STAGGER: usize = 4096 + 11 * 64;
const GUARD_BYTES: usize = 64 << 10;
/// For native code, which does not check the limit.
const NATIVE_SPARE: usize = 8 * MEGABYTE;
/// Unoptimized Rust makes far larger frames.
const NATIVE_BYTES: usize = if cfg!(debug_assertions) { 400 } else { 96 } * MEGABYTE;
/// Compiled code is entered only in the first this many bytes, and deeper calls are interpreted. Its frames are so
/// small that a runaway recursion would otherwise pile up millions, each of which has to deoptimize on the way out.
const COMPILED_BYTES: usize = 16 * MEGABYTE;
/// The room in which a stack overflow is handled.
pub const RESERVE: usize = MEGABYTE / 2;

pub struct StackMemory {
    mapping: Mapping,
    /// Unused bytes at both ends, which keep the busy parts of different stacks in different sets of the caches.
    stagger: usize,
    /// The stack whose frames are in place here.
    pub occupant: Cell<*const Stack>,
}

impl StackMemory {
    pub fn new(number: usize) -> io::Result<Rc<StackMemory>> {
        let mut mapping =
            Mapping::new(FRAME_BYTES + FRAME_SPARE + GUARD_BYTES + NATIVE_SPARE + NATIVE_BYTES)?;
        mapping.protect(FRAME_BYTES + FRAME_SPARE, GUARD_BYTES);
        Ok(Rc::new(StackMemory {
            mapping,
            stagger: number * STAGGER,
            occupant: Cell::new(std::ptr::null()),
        }))
    }

    pub fn native_top(&self) -> usize {
        self.mapping.end() - self.stagger
    }

    /// The extent of a stack with nothing on it.
    pub fn empty(&self) -> Extent {
        let start = self.mapping.start() + self.stagger;
        Extent {
            frame_top: start,
            frame_limit: start + FRAME_BYTES,
            native_limit: self.native_top() - NATIVE_BYTES,
        }
    }

    /// The address past which no frame may reach.
    pub fn frame_end(&self) -> usize {
        self.mapping.start() + FRAME_BYTES + FRAME_SPARE
    }
}

/// How far a stack reaches and may reach.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub frame_top: usize,
    pub frame_limit: usize,
    pub native_limit: usize,
}

/// The allocator's `stack_limit` that goes with a native limit, while no safepoint is requested.
#[inline(always)]
pub fn compiled_limit(native_limit: usize) -> usize {
    native_limit + (NATIVE_BYTES - COMPILED_BYTES)
}

/// One chain of calls: a thread's own, or a fiber's.
#[derive(Default)]
pub struct Stack {
    pub home: RefCell<Option<Rc<StackMemory>>>,
    /// These three are valid while another stack runs.
    pub pointer: Cell<usize>,
    pub top_activation: Cell<usize>,
    pub extent: Cell<Extent>,
    /// The interpreted frames and then the native ones, while another stack has the home.
    copy: RefCell<Vec<u64>>,
    is_evicted: Cell<bool>,
    /// Values that the runtime keeps alive across a collection point.
    pub saved: RefCell<Vec<RawSlot>>,
    /// Compiled frames that a debugger has taken apart.
    pub detached: RefCell<Vec<Detached>>,
    /// Deoptimizations in progress. They are owned here, because a fiber may be dropped without unwinding.
    pub resumptions: RefCell<Vec<Rc<Resumption>>>,
}

/// Finds the frames of a stack, in place or in its copy.
#[derive(Clone, Copy, Default)]
pub struct View {
    native_start: usize,
    native_shift: usize,
    frame_shift: usize,
}

impl View {
    pub fn locate<T>(self, address: usize) -> *mut T {
        address.wrapping_add(if address >= self.native_start {
            self.native_shift
        } else {
            self.frame_shift
        }) as *mut T
    }

    /// Where a native frame that was found at `address` belongs.
    pub fn home_of(self, address: usize) -> usize {
        address.wrapping_sub(self.native_shift)
    }
}

impl Stack {
    /// The start and length of the used part of each half.
    fn used(&self, home: &StackMemory) -> [(usize, usize); 2] {
        let frames = home.empty().frame_top;
        [
            (frames, self.extent.get().frame_top - frames),
            (self.pointer.get(), home.native_top() - self.pointer.get()),
        ]
    }

    pub fn view(&self) -> View {
        let (true, Some(home)) = (self.is_evicted.get(), &*self.home.borrow()) else {
            return View::default();
        };
        let [(frames, frame_bytes), (native_start, _)] = self.used(home);
        let copy = self.copy.borrow_mut().as_mut_ptr().expose_provenance();
        let native_shift = (copy + frame_bytes).wrapping_sub(native_start);
        View { native_start, native_shift, frame_shift: copy.wrapping_sub(frames) }
    }

    /// Puts this stack's frames in place, after copying out those that are there.
    ///
    /// # Safety
    /// `home` is this stack's, and nothing is running on it.
    pub unsafe fn move_in(&self, home: &StackMemory) {
        // SAFETY: a stack stops being the occupant before it is dropped.
        if let Some(occupant) = unsafe { home.occupant.replace(self).as_ref() } {
            let (parts, mut copy) = (occupant.used(home), occupant.copy.borrow_mut());
            copy.clear();
            copy.reserve_exact((parts[0].1 + parts[1].1) / 8);
            for (start, bytes) in parts {
                // SAFETY: the part is mapped, there is room for it, and the copy is only ever read as raw memory.
                unsafe {
                    std::ptr::copy_nonoverlapping(
                        start as *const u64,
                        copy.as_mut_ptr().add(copy.len()),
                        bytes / 8,
                    );
                    let length = copy.len() + bytes / 8;
                    copy.set_len(length);
                }
            }
            occupant.is_evicted.set(true);
        }
        if self.is_evicted.replace(false) {
            let mut source = self.copy.borrow().as_ptr();
            for (start, bytes) in self.used(home) {
                // SAFETY: the copy holds these very parts, and their place is free now.
                unsafe {
                    std::ptr::copy_nonoverlapping(source, start as *mut u64, bytes / 8);
                    source = source.add(bytes / 8);
                }
            }
        }
    }

    /// Forgets all frames.
    pub fn vacate(&self) {
        if let Some(home) = self.home.take().filter(|home| std::ptr::eq(home.occupant.get(), self))
        {
            home.occupant.set(std::ptr::null());
        }
        self.top_activation.set(0);
        self.is_evicted.set(false);
        self.copy.take();
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.vacate();
    }
}
