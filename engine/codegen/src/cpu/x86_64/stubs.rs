//! The crossings from compiled code to Rust.

use std::arch::naked_asm;
use std::mem::offset_of;

use crate::cpu::{CONTEXT_WORD, FIRST_SHIM_WORD, SCRATCH_WORD, Stub};
use crate::{ContextPrefix, EntryHandler, ExitRecord};

const TOP_ACTIVATION: usize = offset_of!(ContextPrefix, top_activation);

/// Fills in the exit record at `rsp` and links it into the context in `rdi`. Takes the return address in `rax`.
macro_rules! link_record {
    () => {
        "mov [rsp + 24], rax
         mov [rsp + 16], rbp
         mov qword ptr [rsp + 8], {kind}
         mov rax, [rdi + {top_activation}]
         mov [rsp], rax
         mov [rdi + {top_activation}], rsp"
    };
}

/// Unlinks the exit record at `rsp` from the context in `rdi`.
macro_rules! unlink_record {
    () => {
        "mov rcx, [rsp]
         mov [rdi + {top_activation}], rcx"
    };
}

/// Runs `$integer` or `$vector` for each register that a C function may change, with `\register` naming it
/// and `.Lplace` its offset from `rsp`.
macro_rules! each_volatile_register {
    ($integer:literal, $vector:literal) => {
        concat!(
            ".set .Lplace, 32\n.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n",
            $integer,
            "\n.set .Lplace, .Lplace + 8\n.endr\n.set .Lplace, 112\n",
            ".irp register, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7, ",
            "xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15\n",
            $vector,
            "\n.set .Lplace, .Lplace + 16\n.endr",
        )
    };
}

pub(super) fn address(stub: Stub) -> u64 {
    let code: unsafe extern "C" fn() = match stub {
        Stub::Handler => call_out::<true, false, false>,
        Stub::SafepointHandler => call_out::<true, true, false>,
        Stub::ColdShim => call_out::<true, false, true>,
        Stub::ColdSafepointShim => call_out::<true, true, true>,
        Stub::SafepointShim => call_out::<false, true, true>,
    };
    code as usize as u64
}

/// Entered from a veneer, which has pushed the callee and so aligned the stack. From `rsp` upward:
///
/// ```text
/// exit record | saved registers | callee | return address | the caller's context, scratch and shim words
/// 0             32                frame    frame + 8        frame + 16
/// ```
#[unsafe(naked)]
unsafe extern "C" fn call_out<const PRESERVE: bool, const LINK: bool, const SHIM: bool>() {
    naked_asm!(
        "sub rsp, {frame}",
        ".if {preserve}",
        each_volatile_register!(r"mov [rsp + .Lplace], \register", r"movaps [rsp + .Lplace], \register"),
        ".endif",
        "mov rdi, [rsp + {frame} + {context}]",
        ".if {link}",
        "mov rax, [rsp + {frame} + 8]",
        link_record!(),
        ".endif",
        ".if {shim}",
        "lea rdi, [rsp + {frame} + {buffer}]",
        "call [rsp + {frame}]",
        ".else",
        "mov rsi, [rsp + {frame} + {scratch}]",
        "call [rsp + {frame}]",
        "mov [rsp + {frame} + {scratch}], rax",
        ".endif",
        ".if {link}",
        "mov rdi, [rsp + {frame} + {context}]",
        unlink_record!(),
        ".endif",
        ".if {preserve}",
        each_volatile_register!(r"mov \register, [rsp + .Lplace]", r"movaps \register, [rsp + .Lplace]"),
        ".endif",
        "add rsp, {frame} + 8",
        "ret",
        frame = const if PRESERVE { 112 + 16 * 16 } else { size_of::<ExitRecord>() },
        preserve = const PRESERVE as u8,
        link = const LINK as u8,
        shim = const SHIM as u8,
        context = const 16 + 8 * CONTEXT_WORD,
        scratch = const 16 + 8 * SCRATCH_WORD,
        buffer = const 16 + 8 * FIRST_SHIM_WORD,
        kind = const ExitRecord::KIND,
        top_activation = const TOP_ACTIVATION,
    )
}

/// An [`Entry`](crate::Entry) that runs `H::enter` under an exit record and then does what its
/// [`Continuation`](crate::Continuation) says. Going on to another target takes no stack.
///
/// # Safety
/// `context` must be valid throughout, the arguments must suit `H::enter`, and every `next_target` that it gives
/// must hold an entry that may be called with it.
#[unsafe(naked)]
pub unsafe extern "C" fn interpreter_entry<H: EntryHandler>(
    context: *mut ContextPrefix,
    target: usize,
) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        "mov rax, [rsp]",
        "sub rsp, 40",
        ".cfi_adjust_cfa_offset 40",
        "mov [rsp + 32], rdi",
        link_record!(),
        "call {enter}",
        "mov rdi, [rsp + 32]",
        unlink_record!(),
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        "test rdx, rdx",
        "jnz 2f",
        "ret",
        "2:",
        "mov rsi, rdx",
        "and rdx, -2",
        "jmp [rdx + 8]",
        ".cfi_endproc",
        enter = sym H::enter,
        kind = const ExitRecord::KIND,
        top_activation = const TOP_ACTIVATION,
    )
}

/// Abandons every frame below `stack_pointer` and continues at an invoke's exception edge.
///
/// # Safety
/// The three addresses must describe a frame that waits at that invoke.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn resume_at_handler(
    frame_pointer: usize,
    stack_pointer: usize,
    handler: usize,
    exception: u64,
) -> ! {
    naked_asm!("mov rbp, rdi", "mov rsp, rsi", "mov rax, rcx", "jmp rdx")
}
