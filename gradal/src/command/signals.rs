//! What signals do to the command.

use std::ffi::c_int;
use std::sync::OnceLock;

use gradal_framework::Interrupter;

static INTERRUPTER: OnceLock<Interrupter> = OnceLock::new();

/// Rust starts with `SIGPIPE` ignored. Programs seldom check what `print` returns, so `gradal endless.lua | head`
/// would never end.
pub fn end_on_closed_pipe() {
    handle(libc::SIGPIPE, None);
}

/// Names the isolate that Ctrl-C interrupts. The command has only one.
pub fn send_interrupts_to(interrupter: Interrupter) {
    INTERRUPTER.get_or_init(|| interrupter);
}

/// While `body` runs, the first Ctrl-C interrupts the isolate. Any other ends the process, so that there is a way
/// out of a program that catches the interruption, or never reaches a safepoint.
pub fn interruptibly<R>(body: impl FnOnce() -> R) -> R {
    extern "C" fn interrupt(_: c_int) {
        if let Some(interrupter) = INTERRUPTER.get() {
            interrupter.interrupt();
        }
    }
    handle(libc::SIGINT, Some(interrupt));
    let result = body();
    handle(libc::SIGINT, None);
    result
}

/// Handles the next `signal`, or restores its default action. A system call that it interrupts is not restarted.
fn handle(signal: c_int, handler: Option<extern "C" fn(c_int)>) {
    // SAFETY: zeros are a valid `sigaction` with an empty mask. This module's only handler does nothing but load and
    // store atomics, which is safe at any point of any thread.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction =
            handler.map_or(libc::SIG_DFL, |handler| handler as libc::sighandler_t);
        action.sa_flags = libc::SA_RESETHAND | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}
