//! x86-64 with the System V conventions.

mod fibers;
mod stubs;

use cranelift_codegen::binemit::Reloc;
use gradal_ir::Ordering;

pub use fibers::{call_on_stack, prepare_stack, stack_pointer, switch_stack};
pub use stubs::interpreter_entry;
pub(crate) use stubs::resume_at_handler;

use super::{SCRATCH_WORD, Veneer};

/// How many integer and float registers carry arguments, and how many results.
pub(crate) const ARGUMENT_REGISTERS: [usize; 2] = [6, 8];
pub(crate) const RESULT_REGISTERS: [usize; 2] = [2, 2];

/// How many integer and float registers values may hold between instructions; the rest are left for temporaries.
pub(crate) const REGISTERS: [usize; 2] = [12, 14];
/// How many may be held across a C call, and how many all the way around a loop.
pub(crate) const REGISTERS_ACROSS_CALLS: [usize; 2] = [5, 0];
pub(crate) const LOOP_REGISTERS: [usize; 2] = [9, 12];

/// `int3`, which fills freed code.
pub(crate) const TRAP_BYTE: u8 = 0xcc;

/// Where a frame pointer's frame keeps its caller's frame pointer and its return address.
pub(crate) const SAVED_FRAME_POINTER: usize = 0;
pub(crate) const SAVED_RETURN_ADDRESS: usize = 8;

/// Loads and stores are already ordered, except that a load may pass an earlier store.
pub(crate) fn needs_fence(ordering: Ordering) -> bool {
    ordering == Ordering::SequentiallyConsistent
}

pub(crate) fn append_veneer(code: &mut Vec<u8>, veneer: Veneer) {
    match veneer.callee {
        // push qword [rip + 14], which is the word after the stub's address
        Some(_) => code.extend([0xff, 0x35, 14, 0, 0, 0]),
        // push qword [rsp + the scratch word, above the return address]
        None => code.extend([0xff, 0x74, 0x24, 8 + 8 * SCRATCH_WORD as u8]),
    }
    // jmp [rip]
    code.extend([0xff, 0x25, 0, 0, 0, 0]);
    code.extend(stubs::address(veneer.stub).to_le_bytes());
    code.extend(veneer.callee.into_iter().flat_map(u64::to_le_bytes));
}

/// Points the call that has a relocation at `offset` to `target`, both within `code`. False for any other relocation.
pub(crate) fn link_call(code: &mut [u8], kind: Reloc, offset: usize, target: i64) -> bool {
    let known = kind == Reloc::X86CallPCRel4;
    if known {
        code[offset..offset + 4].copy_from_slice(&((target - offset as i64) as i32).to_le_bytes());
    }
    known
}
