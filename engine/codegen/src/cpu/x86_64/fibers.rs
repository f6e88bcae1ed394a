//! Running on other stacks.

use std::arch::{asm, naked_asm};

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Suspends this stack, writing its stack pointer to `save`, and resumes the one whose stack pointer is `load`.
/// Returns when something switches back. All that a suspended stack needs lies from its saved pointer upward.
///
/// # Safety
/// `save` must be writable. `load` must come from this function or [`prepare_stack`], must not have been resumed
/// since, and its stack must hold the bytes that it held then.
#[unsafe(naked)]
pub unsafe extern "C" fn switch_stack(save: *mut usize, load: usize) {
    naked_asm!(
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        r"push \register",
        ".endr",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        r"pop \register",
        ".endr",
        "ret",
    )
}

/// Sets up the stack that ends at `top` so that switching to the returned pointer calls `start(argument)`.
///
/// # Safety
/// `top` must be 16-byte aligned, with writable memory below it for 56 bytes and whatever `start` needs.
pub unsafe fn prepare_stack(
    top: usize,
    start: unsafe extern "C" fn(usize) -> !,
    argument: usize,
) -> usize {
    // What `switch_stack` pops: r15, r14, r13, r12, rbx, rbp and the return address.
    let saved =
        [0, 0, 0, argument, start as usize, 0, first_frame as unsafe extern "C" fn() as usize];
    let pointer = top - size_of_val(&saved);
    // SAFETY: the caller provides these bytes.
    unsafe { std::ptr::with_exposed_provenance_mut::<[usize; 7]>(pointer).write(saved) };
    pointer
}

#[unsafe(naked)]
unsafe extern "C" fn first_frame() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "mov rdi, r12",
        "call rbx",
        "ud2",
        ".cfi_endproc"
    )
}

/// Calls `function(argument)` on the stack that ends at `top`, and gives its result.
///
/// # Safety
/// `top` must be 16-byte aligned with enough unused memory below it, and the call itself must be sound.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    top: usize,
    function: unsafe extern "C" fn(usize) -> usize,
    argument: usize,
) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdi",
        "mov rdi, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
