//! What `io`, `os` and `package` need from the operating system, in terms of bytes. Nothing here touches the heap.

mod stream;

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

pub use stream::{BUFFER_SIZE, Buffering, Stream};

use crate::bytecode::SIGNATURE;

/// A file name, command or variable name as C would see it: up to its first zero.
pub fn os_text(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
}

/// An error in the C library's words.
pub fn describe(error: &io::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(" (os error").unwrap_or(text.len()));
    text
}

/// Opens a file with a mode of `fopen`, unless the mode is invalid.
pub fn open(path: &[u8], mode: &[u8]) -> Option<io::Result<Stream>> {
    let (&kind, rest) = mode.split_first().filter(|(kind, _)| b"rwa".contains(kind))?;
    let is_update = rest.starts_with(b"+");
    rest[usize::from(is_update)..].iter().all(|&byte| byte == b'b').then_some(())?;
    let is_writable = kind != b'r' || is_update;
    let mut options = OpenOptions::new();
    options.read(kind == b'r' || is_update).write(is_writable);
    options.create(kind != b'r').truncate(kind == b'w').append(kind == b'a');
    Some(options.open(os_text(path)).map(|file| {
        let mut stream = Stream::new(file, is_writable, None);
        if kind == b'a' && !is_update {
            // Only for `seek` to report; writes go to the end even where seeking fails.
            _ = stream.seek(io::SeekFrom::End(0));
        }
        stream
    }))
}

pub fn shell(command: &[u8]) -> Command {
    let mut shell = Command::new("/bin/sh");
    std::os::unix::process::CommandExt::arg0(&mut shell, "sh").arg("-c").arg(os_text(command));
    shell
}

/// Starts a command, and returns a stream to its input or from its output.
pub fn open_pipe(command: &[u8], is_writable: bool) -> io::Result<Stream> {
    let mut shell = shell(command);
    let mut child =
        if is_writable { shell.stdin(Stdio::piped()) } else { shell.stdout(Stdio::piped()) }
            .spawn()?;
    let pipe =
        child.stdin.take().map(OwnedFd::from).or_else(|| child.stdout.take().map(OwnedFd::from));
    Ok(Stream::new(pipe.expect("one end is piped").into(), is_writable, Some(child)))
}

/// Creates an empty file under a fresh name, and returns both.
pub fn create_temporary() -> io::Result<(File, Vec<u8>)> {
    let mut name = b"/tmp/lua_XXXXXX\0".to_vec();
    // SAFETY: the template is writable and ends with a zero.
    let descriptor = unsafe { libc::mkostemp(name.as_mut_ptr().cast(), libc::O_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    name.pop();
    // SAFETY: the descriptor was just opened, and nothing else owns it.
    Ok((unsafe { File::from_raw_fd(descriptor) }, name))
}

/// Removes a file or an empty directory.
pub fn remove(path: &[u8]) -> io::Result<()> {
    match std::fs::remove_file(os_text(path)) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
            std::fs::remove_dir(os_text(path))
        }
        result => result,
    }
}

/// The processor time that the process has used, in seconds.
pub fn processor_time() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer comes from a reference that outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + (time.tv_nsec / 1000) as f64 / 1e6
}

/// Reads a whole file. An error is the message for `loadfile`.
pub fn read_chunk(path: &[u8]) -> Result<Vec<u8>, Vec<u8>> {
    let complain =
        |verb: &str, error| [verb.as_bytes(), path, b": ", describe(&error).as_bytes()].concat();
    let mut contents = Vec::new();
    let mut file = File::open(os_text(path)).map_err(|error| complain("cannot open ", error))?;
    file.read_to_end(&mut contents).map_err(|error| complain("cannot read ", error))?;
    Ok(contents)
}

/// The contents of a file without its byte order mark and its `#` line. Text keeps that line's break.
pub fn skip_preamble(contents: &[u8]) -> &[u8] {
    let contents = contents.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(contents);
    if !contents.starts_with(b"#") {
        return contents;
    }
    let rest = &contents[memchr::memchr(b'\n', contents).unwrap_or(contents.len())..];
    if rest.get(1) == SIGNATURE.first() { &rest[1..] } else { rest }
}
