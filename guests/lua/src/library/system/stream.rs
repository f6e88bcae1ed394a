//! Buffered files and pipes with the behaviour of C's streams.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::process::{Child, ExitStatus};

use crate::text::is_space;
use crate::text::number::{self, Number};

pub const BUFFER_SIZE: usize = 16 * 1024;
/// The reference gives up on longer numerals.
const MAX_NUMERAL: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffering {
    None,
    Line,
    /// With the size at which the buffer is written.
    Full(usize),
    /// `Line` on a terminal and `Full` elsewhere, decided at the first write.
    Automatic,
}

/// An open file. Dropping it writes what is buffered. At most one of its two buffers holds anything.
pub struct Stream {
    handle: Handle,
    is_writable: bool,
    buffering: Buffering,
    /// Read ahead; the bytes from `consumed` on are still to be delivered.
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
    /// The process at the other end of a pipe.
    child: Option<Child>,
}

enum Handle {
    Owned(File),
    /// One of the process's standard streams, which is never closed.
    Standard(ManuallyDrop<File>),
    Closed,
}

impl Handle {
    fn file(&self) -> io::Result<&File> {
        match self {
            Self::Owned(file) => Ok(file),
            Self::Standard(file) => Ok(file),
            Self::Closed => Err(io::Error::from_raw_os_error(libc::EBADF)),
        }
    }
}

impl Stream {
    pub fn new(file: File, is_writable: bool, child: Option<Child>) -> Self {
        Self::with_handle(Handle::Owned(file), is_writable, child)
    }

    /// Standard input, output or error.
    pub fn standard(descriptor: RawFd) -> Self {
        assert!((libc::STDIN_FILENO..=libc::STDERR_FILENO).contains(&descriptor));
        // SAFETY: the standard descriptors stay open for the life of the process, and this `File` is never dropped.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let mut stream =
            Self::with_handle(Handle::Standard(file), descriptor != libc::STDIN_FILENO, None);
        if descriptor == libc::STDERR_FILENO {
            stream.buffering = Buffering::None;
        }
        stream
    }

    fn with_handle(handle: Handle, is_writable: bool, child: Option<Child>) -> Self {
        let buffering = Buffering::Automatic;
        Self {
            handle,
            is_writable,
            buffering,
            input: Vec::new(),
            consumed: 0,
            output: Vec::new(),
            child,
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.handle, Handle::Closed)
    }

    pub fn is_standard(&self) -> bool {
        matches!(self.handle, Handle::Standard(_))
    }

    pub fn is_pipe(&self) -> bool {
        self.child.is_some()
    }

    /// Whether a read can start without asking the system.
    pub fn has_input(&self) -> bool {
        self.consumed < self.input.len()
    }

    /// Closes the stream. For a pipe, waits for its process and returns how that ended.
    pub fn close(&mut self) -> io::Result<Option<ExitStatus>> {
        let flushed = self.flush();
        (self.handle, self.input, self.consumed, self.output) =
            (Handle::Closed, Vec::new(), 0, Vec::new());
        match self.child.take() {
            Some(mut child) => child.wait().map(Some),
            None => flushed.map(|()| None),
        }
    }

    pub fn set_buffering(&mut self, buffering: Buffering) -> io::Result<()> {
        self.buffering = buffering;
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let written = self.handle.file()?.write_all(&self.output);
        self.output.clear();
        written
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.buffering {
            Buffering::Full(size)
                if !self.output.is_empty() && self.output.len() + bytes.len() < size =>
            {
                self.output.extend_from_slice(bytes);
                Ok(())
            }
            _ => self.write_slowly(bytes),
        }
    }

    fn write_slowly(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.is_writable {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        if self.has_input() {
            // A terminal or a socket cannot seek, and need not: its two directions are independent.
            _ = self.seek(SeekFrom::Current(0));
        }
        let is_due = match self.buffering {
            Buffering::Automatic => {
                let is_terminal = self.handle.file()?.is_terminal();
                self.buffering =
                    if is_terminal { Buffering::Line } else { Buffering::Full(BUFFER_SIZE) };
                return self.write_slowly(bytes);
            }
            Buffering::None => true,
            Buffering::Line => {
                bytes.contains(&b'\n') || self.output.len() + bytes.len() >= BUFFER_SIZE
            }
            Buffering::Full(size) => self.output.len() + bytes.len() >= size,
        };
        if is_due && bytes.len() >= BUFFER_SIZE {
            self.flush()?;
            return self.handle.file()?.write_all(bytes);
        }
        self.output.extend_from_slice(bytes);
        if is_due { self.flush() } else { Ok(()) }
    }

    pub fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.flush()?;
        let unread = (self.input.len() - self.consumed) as i64;
        let offset = self.handle.file()?.seek(match position {
            SeekFrom::Current(offset) => SeekFrom::Current(offset.saturating_sub(unread)),
            absolute => absolute,
        })?;
        self.consumed = self.input.len();
        Ok(offset)
    }

    /// The bytes that are ready, which are none only at the end of the file. A signal ends the wait with an error.
    #[inline]
    fn available(&mut self) -> io::Result<&[u8]> {
        if !self.has_input() {
            self.refill()?;
        }
        Ok(&self.input[self.consumed..])
    }

    fn refill(&mut self) -> io::Result<()> {
        self.flush()?;
        let mut file = self.handle.file()?;
        self.input.resize(BUFFER_SIZE, 0);
        let count = file.read(&mut self.input);
        self.input.truncate(*count.as_ref().unwrap_or(&0));
        self.consumed = 0;
        count.map(drop)
    }

    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.available()?.is_empty())
    }

    /// Appends a line with its line break, or what is left of the file.
    pub fn read_line(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let available = self.available()?;
            let end = memchr::memchr(b'\n', available).map(|position| position + 1);
            let count = end.unwrap_or(available.len());
            append(out, &available[..count])?;
            self.consumed += count;
            if end.is_some() || count == 0 {
                return Ok(());
            }
        }
    }

    /// Appends `wanted` bytes, or what is left of the file.
    pub fn read_bytes(&mut self, mut wanted: usize, out: &mut Vec<u8>) -> io::Result<()> {
        while wanted > 0 {
            let available = self.available()?;
            let count = available.len().min(wanted);
            if count == 0 {
                break;
            }
            append(out, &available[..count])?;
            self.consumed += count;
            wanted -= count;
        }
        Ok(())
    }

    /// Skips white space, then consumes the longest prefix of a numeral, which may turn out not to be one.
    pub fn read_number(&mut self, text: &mut Vec<u8>) -> io::Result<Option<Number>> {
        while self.available()?.first().is_some_and(|&byte| is_space(byte)) {
            self.consumed += 1;
        }
        let is_sign = |byte: &u8| matches!(byte, b'+' | b'-');
        self.take(text, 1, is_sign)?;
        let mut digits = self.take(text, 1, |&byte| byte == b'0')?;
        let is_hexadecimal =
            digits == 1 && self.take(text, 1, |byte| matches!(byte, b'x' | b'X'))? == 1;
        let is_digit = |byte: &u8| {
            if is_hexadecimal { byte.is_ascii_hexdigit() } else { byte.is_ascii_digit() }
        };
        digits = self.take(text, MAX_NUMERAL, is_digit)? + if is_hexadecimal { 0 } else { digits };
        if self.take(text, 1, |&byte| byte == b'.')? == 1 {
            digits += self.take(text, MAX_NUMERAL, is_digit)?;
        }
        let marker = if is_hexadecimal { b'p' } else { b'e' };
        if digits > 0 && self.take(text, 1, |byte| byte.to_ascii_lowercase() == marker)? == 1 {
            self.take(text, 1, is_sign)?;
            self.take(text, MAX_NUMERAL, u8::is_ascii_digit)?;
        }
        Ok(number::parse(text).filter(|_| text.len() < MAX_NUMERAL))
    }

    /// Moves up to `limit` acceptable bytes to `out`, and returns how many.
    fn take(
        &mut self,
        out: &mut Vec<u8>,
        limit: usize,
        accept: impl Fn(&u8) -> bool,
    ) -> io::Result<usize> {
        for count in 0..limit {
            let Some(&byte) = self.available()?.first().filter(|byte| accept(byte)) else {
                return Ok(count);
            };
            out.push(byte);
            self.consumed += 1;
        }
        Ok(limit)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Nobody is left to tell of a failure.
        _ = self.close();
    }
}

fn append(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    out.try_reserve(bytes.len()).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
    out.extend_from_slice(bytes);
    Ok(())
}
