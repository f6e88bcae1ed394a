//! The non-moving space: pages of equal cells, and the large objects.
//!
//! A page starts with one mark bit for each 16 bytes. The marks of the last major collection double as the free list:
//! allocation bumps through each run of unmarked cells and never looks back. So sweeping reads only the bitmaps.

use std::ops::Range;

use crate::header::Object;
use crate::large::{self, LargeSpace};
use crate::memory::{self, HUGE_PAGE, Mapping};

const PAGE_SIZE: usize = 32 << 10;
pub(crate) const GRANULE: usize = 16;
const BITMAP_WORDS: usize = PAGE_SIZE / GRANULE / 64;
const FIRST_CELL: usize = BITMAP_WORDS * 8;
const SMALLEST_CHUNK: usize = 1 << 20;
const LARGEST_CHUNK: usize = 256 << 20;

/// Above 256, the sizes fit arrays of a power of two with their header and length, or divide a page with little waste.
const CELL_SIZES: [usize; 36] = [
    16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256, 288, 336, 400, 464,
    544, 656, 784, 928, 1072, 1296, 1536, 1792, 2160, 2704, 3248, 4064, 4640, 5408, 6496, 8128,
];
pub(crate) const LARGEST_CELL: usize = CELL_SIZES[CELL_SIZES.len() - 1];

/// The size class for each number of granules.
static CLASS_OF: [u8; LARGEST_CELL / GRANULE + 1] = {
    let mut table = [0; LARGEST_CELL / GRANULE + 1];
    let (mut granules, mut class) = (0, 0);
    while granules < table.len() {
        if granules * GRANULE > CELL_SIZES[class] {
            class += 1;
        }
        table[granules] = class as u8;
        granules += 1;
    }
    table
};

/// The word and bit that hold the mark of an old object.
#[inline(always)]
fn mark_of(object: Object) -> (*mut u64, u64) {
    if large::is_large(object) {
        return (large::mark_word(object), 1);
    }
    let granule = object.0 % PAGE_SIZE / GRANULE;
    (((object.0 & !(PAGE_SIZE - 1)) + granule / 64 * 8) as *mut u64, 1 << (granule % 64))
}

/// # Safety
/// `object` is a cell or a large object of a heap whose lock is held.
#[inline(always)]
pub(crate) unsafe fn is_marked(object: Object) -> bool {
    let (word, bit) = mark_of(object);
    // SAFETY: guaranteed by the caller.
    unsafe { *word & bit != 0 }
}

/// Marks `object`, and says whether it was unmarked.
///
/// # Safety
/// As for [`is_marked`].
#[inline(always)]
pub(crate) unsafe fn mark(object: Object) -> bool {
    let (word, bit) = mark_of(object);
    // SAFETY: guaranteed by the caller.
    unsafe { word.replace(*word | bit) & bit == 0 }
}

/// The address of a page in one of the space's chunks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Page(usize);

impl Page {
    fn bitmap(&self) -> &[u64; BITMAP_WORDS] {
        // SAFETY: a page starts with its bitmap, which only the holder of the heap's lock uses.
        unsafe { &*(self.0 as *const _) }
    }

    fn clear_marks(self) {
        // SAFETY: as in `bitmap`.
        unsafe { (self.0 as *mut [u64; BITMAP_WORDS]).write([0; BITMAP_WORDS]) };
    }

    fn marked_cells(self) -> usize {
        self.bitmap().iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The first run of unmarked cells that starts at or after the cell `from`.
    fn free_run(self, mut from: usize, cell_size: usize) -> Option<Range<usize>> {
        let end = self.0 + PAGE_SIZE;
        // SAFETY: `from` is a cell of this page.
        while from + cell_size <= end && unsafe { is_marked(Object(from)) } {
            from += cell_size;
        }
        if from + cell_size > end {
            return None;
        }
        let granule = (from - self.0) / GRANULE;
        let mut mask = u64::MAX << (granule % 64);
        for (index, word) in self.bitmap().iter().enumerate().skip(granule / 64) {
            if word & mask != 0 {
                return Some(
                    from..self.0 + (index * 64 + (word & mask).trailing_zeros() as usize) * GRANULE,
                );
            }
            mask = u64::MAX;
        }
        Some(from..end - (end - from) % cell_size)
    }

    fn poison_free_cells(self, cell_size: usize) {
        let mut from = self.0 + FIRST_CELL;
        while let Some(run) = self.free_run(from, cell_size) {
            from = run.end;
            // SAFETY: unmarked cells are dead.
            unsafe { memory::poison(run) };
        }
    }
}

/// The free cells that a size class is handing out; `0..0` if it has no page yet.
#[derive(Clone, Copy)]
struct Run {
    next: usize,
    end: usize,
    cell_size: usize,
}

#[derive(Default)]
struct ClassPages {
    all: Vec<Page>,
    /// Pages with unmarked cells that allocation has not reached yet.
    available: Vec<Page>,
}

pub(crate) struct OldSpace {
    runs: [Run; CELL_SIZES.len()],
    classes: [ClassPages; CELL_SIZES.len()],
    /// Empty pages that still have memory behind them, and those that were given back.
    empty: Vec<Page>,
    released: Vec<Page>,
    chunks: Vec<Mapping>,
    /// How many chunks existed at the end of the last minor collection.
    settled_chunks: usize,
    /// The part of the last chunk that has never been used.
    untouched: Range<usize>,
    /// The marked cells, and every run taken since, in full.
    cell_bytes: usize,
    large: LargeSpace,
}

impl OldSpace {
    pub fn new() -> Self {
        Self {
            runs: CELL_SIZES.map(|cell_size| Run { next: 0, end: 0, cell_size }),
            classes: std::array::from_fn(|_| ClassPages::default()),
            empty: Vec::new(),
            released: Vec::new(),
            chunks: Vec::new(),
            settled_chunks: 0,
            untouched: 0..0,
            cell_bytes: 0,
            large: LargeSpace::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.cell_bytes - self.runs.iter().map(|run| run.end - run.next).sum::<usize>()
            + self.large.bytes
    }

    pub fn committed_bytes(&self) -> usize {
        let pages =
            self.classes.iter().map(|class| class.all.len()).sum::<usize>() + self.empty.len();
        pages * PAGE_SIZE + self.large.bytes
    }

    pub fn allocate(&mut self, size: usize, zeroed: bool) -> Option<Object> {
        if size > LARGEST_CELL {
            return self.large.allocate(size, zeroed);
        }
        let cell = self.allocate_cell(size)?;
        if zeroed {
            // SAFETY: the cell is free and at least this large.
            unsafe { (cell.0 as *mut u8).write_bytes(0, size) };
        }
        Some(cell)
    }

    /// A cell of at least `size` bytes rounded up to a granule. `size` is at most [`LARGEST_CELL`].
    #[inline(always)]
    pub fn allocate_cell(&mut self, size: usize) -> Option<Object> {
        let class = usize::from(CLASS_OF[size.div_ceil(GRANULE)]);
        if self.runs[class].next == self.runs[class].end {
            self.take_run(class)?;
        }
        let run = &mut self.runs[class];
        let cell = run.next;
        run.next += run.cell_size;
        Some(Object(cell))
    }

    #[cold]
    fn take_run(&mut self, class: usize) -> Option<()> {
        let Run { end, cell_size, .. } = self.runs[class];
        let mut found = if end == 0 {
            None
        } else {
            Page((end - 1) & !(PAGE_SIZE - 1)).free_run(end, cell_size)
        };
        if found.is_none() {
            let page = self.classes[class].available.pop().or_else(|| self.add_page(class))?;
            found = page.free_run(page.0 + FIRST_CELL, cell_size);
        }
        let run = found?;
        self.cell_bytes += run.len();
        self.runs[class] = Run { next: run.start, end: run.end, cell_size };
        Some(())
    }

    /// Every source of pages gives one with a clear bitmap.
    fn add_page(&mut self, class: usize) -> Option<Page> {
        let page =
            self.empty.pop().or_else(|| self.released.pop()).or_else(|| self.untouched_page())?;
        self.classes[class].all.push(page);
        Some(page)
    }

    fn untouched_page(&mut self) -> Option<Page> {
        if self.untouched.len() < PAGE_SIZE {
            let size = self
                .chunks
                .last()
                .map_or(SMALLEST_CHUNK, |last| (last.range().len() * 4).min(LARGEST_CHUNK));
            let chunk = Mapping::new(size)?;
            if size > HUGE_PAGE {
                chunk.prefer_huge_pages();
            }
            self.untouched = chunk.range().start.next_multiple_of(PAGE_SIZE)..chunk.range().end;
            self.chunks.push(chunk);
        }
        self.untouched.start += PAGE_SIZE;
        Some(Page(self.untouched.start - PAGE_SIZE))
    }

    /// Ends a minor collection: see [`Self::settled_extent`].
    pub fn settle(&mut self) {
        self.settled_chunks = self.chunks.len();
        self.large.settle();
    }

    /// The chunk or large object around `address`, if it has been ours since the last minor collection. Newer memory
    /// does not count: a slot remembered in it may date from its previous owner, and its objects are traced whole.
    pub fn settled_extent(&self, address: usize) -> Option<Range<usize>> {
        let mut chunks = self.chunks[..self.settled_chunks].iter().rev().map(Mapping::range);
        chunks.find(|chunk| chunk.contains(&address)).or_else(|| self.large.find(address))
    }

    pub fn clear_marks(&mut self) {
        self.classes.iter().flat_map(|class| &class.all).for_each(|page| page.clear_marks());
    }

    /// The bytes of the objects marked so far. It takes a look at every page.
    pub fn marked_bytes(&self) -> usize {
        let cells = self.classes.iter().zip(&self.runs).flat_map(|(class, run)| {
            class.all.iter().map(|page| page.marked_cells() * run.cell_size)
        });
        cells.sum::<usize>() + self.large.marked_bytes()
    }

    /// Makes everything unmarked available again.
    pub fn sweep(&mut self, poison: bool) {
        self.cell_bytes = 0;
        for (class, run) in self.classes.iter_mut().zip(&mut self.runs) {
            (run.next, run.end) = (0, 0);
            class.available.clear();
            let capacity = (PAGE_SIZE - FIRST_CELL) / run.cell_size;
            class.all.retain(|&page| {
                if poison {
                    page.poison_free_cells(run.cell_size);
                }
                let marked = page.marked_cells();
                self.cell_bytes += marked * run.cell_size;
                if marked == 0 {
                    self.empty.push(page);
                } else if marked < capacity {
                    class.available.push(page);
                }
                marked != 0
            });
        }
        self.large.sweep(poison);
    }

    /// Gives empty pages back to the system, beyond the `wanted` bytes that will soon be filled again.
    pub fn trim(&mut self, wanted: usize) {
        let surplus = self.empty.len().saturating_sub(wanted / PAGE_SIZE);
        self.empty.sort_unstable_by(|left, right| right.cmp(left));
        for neighbours in self.empty[..surplus].chunk_by(|high, low| high.0 == low.0 + PAGE_SIZE) {
            // SAFETY: the pages are adjacent and empty.
            unsafe {
                memory::release(neighbours[neighbours.len() - 1].0..neighbours[0].0 + PAGE_SIZE)
            };
        }
        self.released.extend(self.empty.drain(..surplus));
    }
}
