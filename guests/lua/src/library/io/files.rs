//! The open files of a realm, and when their buffers are written.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use crate::library::system::Stream;

/// What a file's userdata holds.
pub type SharedStream = Rc<RefCell<Stream>>;

/// `print` writes its line out at once, unless it has been doing so more often than this...
const PRINT_INTERVAL: Duration = Duration::from_millis(1);
/// ...for more than this many lines.
const PRINT_BURST: u32 = 200;

pub struct Files {
    pub input: SharedStream,
    pub output: SharedStream,
    pub error: SharedStream,
    others: RefCell<Vec<Weak<RefCell<Stream>>>>,
    /// When `print` will have paid off the writes that it has made so far.
    print_debt: Cell<Option<Instant>>,
}

impl Default for Files {
    fn default() -> Self {
        let descriptors = [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];
        let [input, output, error] =
            descriptors.map(|descriptor| Rc::new(RefCell::new(Stream::standard(descriptor))));
        Self { input, output, error, others: RefCell::default(), print_debt: Cell::new(None) }
    }
}

impl Files {
    pub fn adopt(&self, stream: Stream) -> SharedStream {
        let (stream, mut others) = (Rc::new(RefCell::new(stream)), self.others.borrow_mut());
        if others.len() == others.capacity() {
            others.retain(|other| other.strong_count() > 0);
            let live = others.len();
            others.reserve(live);
        }
        others.push(Rc::downgrade(&stream));
        stream
    }

    /// Call this before anything that could overtake standard output, or wait for a reaction to it.
    pub fn flush_output(&self) {
        // As with `print`, there is nobody to tell of a failure.
        _ = self.output.borrow_mut().flush();
    }

    pub fn flush_all(&self) {
        let others: Vec<_> = self.others.borrow().iter().filter_map(Weak::upgrade).collect();
        for stream in [&self.output, &self.error].into_iter().chain(&others) {
            _ = stream.borrow_mut().flush();
        }
    }

    pub fn write(&self, stream: &SharedStream, bytes: &[u8]) -> io::Result<()> {
        if Rc::ptr_eq(stream, &self.error) {
            self.flush_output();
        }
        stream.borrow_mut().write(bytes)
    }

    /// Ends a line of `print`. Occasional lines appear at once, even in a pipe, and a flood of them is batched.
    pub fn end_printed_line(&self) {
        _ = self.write(&self.output, b"\n");
        let now = Instant::now();
        let debt = self.print_debt.get().map_or(now, |debt| debt.max(now));
        if debt - now < PRINT_INTERVAL * PRINT_BURST {
            self.print_debt.set(Some(debt + PRINT_INTERVAL));
            self.flush_output();
        }
    }
}
