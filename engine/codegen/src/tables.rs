//! Side tables: where the values of a frame are at each safepoint and exit.
//!
//! Offsets are in bytes from the frame's address: its frame pointer, or the same place in a copy of the stack.

use std::ops::{Deref, Range};
use std::ptr;

use gradal_ir::{SourcePosition, Type};
use smallvec::SmallVec;

/// Where one value of a frame state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// If present, the value is a `Tagged` with this tag, and `source` is its payload.
    pub tag: Option<u8>,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Constant {
        ty: Type,
        word: u64,
    },
    /// The value takes only as many bytes as its type has.
    Slot {
        ty: Type,
        offset: i32,
    },
    /// An index for [`Site::virtual_object`]. At one site, equal indices mean the same object.
    Virtual(u32),
}

/// A value read from a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datum {
    /// A canonical word.
    Scalar {
        ty: Type,
        word: u64,
    },
    Tagged {
        tag: u8,
        payload: u64,
    },
    /// A `Ref`, or with `tag` a `Tagged`, whose object the reader must make from [`Site::virtual_object`].
    Virtual {
        tag: Option<u8>,
        index: u32,
    },
}

fn slot(frame: usize, offset: i32) -> *mut u64 {
    ptr::with_exposed_provenance_mut(frame.wrapping_add_signed(offset as isize))
}

impl Location {
    /// # Safety
    /// `frame` must be the address of a frame that is stopped at the site this location came from.
    #[inline]
    pub unsafe fn read(self, frame: usize) -> Datum {
        let (ty, word) = match self.source {
            Source::Virtual(index) => return Datum::Virtual { tag: self.tag, index },
            Source::Constant { ty, word } => (ty, word),
            Source::Slot { ty: Type::Tagged, offset } => {
                // SAFETY: the code stored both words before it reached the site.
                let [tag, payload] = unsafe { slot(frame, offset).cast::<[u64; 2]>().read() };
                return Datum::Tagged { tag: tag as u8, payload };
            }
            // SAFETY: a slot is a whole aligned word of the frame, whose low bytes the code has stored.
            Source::Slot { ty, offset } => (ty, ty.truncate(unsafe { slot(frame, offset).read() })),
        };
        self.tag.map_or(Datum::Scalar { ty, word }, |tag| Datum::Tagged { tag, payload: word })
    }

    /// Overwrites the slot, if the value has one that can hold `datum`, and says whether it did. Every location of
    /// the same SSA value changes with it. The code may have relied on the old value, so it should then deoptimize.
    ///
    /// # Safety
    /// As for [`Self::read`], and a reference in `datum` must be valid.
    pub unsafe fn write(self, frame: usize, datum: Datum) -> bool {
        let Source::Slot { ty, offset } = self.source else { return false };
        let words: &[u64] = match datum {
            Datum::Tagged { tag, payload } if ty == Type::Tagged => &[tag.into(), payload],
            Datum::Tagged { tag, payload }
                if self.tag == Some(tag) && ty.truncate(payload) == payload =>
            {
                &[payload]
            }
            Datum::Scalar { ty: given, word }
                if self.tag.is_none() && given == ty && ty.is_scalar() =>
            {
                &[word]
            }
            _ => return false,
        };
        // SAFETY: the slot has two words if its type is `Tagged`, and otherwise one.
        unsafe { slot(frame, offset).copy_from_nonoverlapping(words.as_ptr(), words.len()) };
        true
    }
}

/// The frame state at a safepoint or an exit.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    tables: &'a Tables,
    record: SiteRecord,
}

impl<'a> Site<'a> {
    /// The state and its ancestors, outermost first.
    pub fn frames(
        &self,
    ) -> impl DoubleEndedIterator<Item = Frame<'a>> + ExactSizeIterator + use<'a> {
        let tables = self.tables;
        let parent = |record: &&FrameRecord| tables.frames.get(record.parent as usize);
        let chain: SmallVec<[_; 8]> =
            std::iter::successors(tables.frames.get(self.record.frame as usize), parent).collect();
        chain.into_iter().rev().map(move |record| Frame { tables, record })
    }

    pub fn virtual_object(&self, index: u32) -> VirtualLayout<'a> {
        VirtualLayout { tables: self.tables, record: &self.tables.objects[index as usize] }
    }

    pub fn position(&self) -> &'a SourcePosition {
        &self.tables.positions[self.record.position as usize]
    }
}

/// One frame of a site's chain of states.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    tables: &'a Tables,
    record: &'a FrameRecord,
}

impl<'a> Frame<'a> {
    pub fn descriptor(&self) -> u32 {
        self.record.descriptor
    }

    /// A location for each of the state's values, in order.
    pub fn locations(&self) -> impl ExactSizeIterator<Item = Location> + use<'a> {
        let tables = self.tables;
        tables.locations[self.record.locations.range()].iter().map(|&packed| tables.unpack(packed))
    }

    pub fn location(&self, index: usize) -> Location {
        self.tables.unpack(self.tables.locations[self.record.locations.range()][index])
    }
}

/// How to make an object whose allocation was removed. Bytes that no field covers are zero.
#[derive(Clone, Copy)]
pub struct VirtualLayout<'a> {
    tables: &'a Tables,
    record: &'a ObjectRecord,
}

impl<'a> VirtualLayout<'a> {
    pub fn header(&self) -> u64 {
        self.record.header
    }

    pub fn size(&self) -> u32 {
        self.record.size
    }

    /// Each field's offset in the object, and its value.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (u32, Location)> + use<'a> {
        let tables = self.tables;
        tables.fields[self.record.fields.range()]
            .iter()
            .map(|&(offset, packed)| (offset, tables.unpack(packed)))
    }
}

/// A call during which the collector may run. The two kinds of slots are all of the frame's roots, each once.
#[derive(Clone, Copy)]
pub struct Safepoint<'a> {
    site: Site<'a>,
    record: &'a SafepointRecord,
}

impl<'a> Safepoint<'a> {
    /// The offsets of the words that hold a `Ref`, which may be null.
    pub fn reference_slots(&self) -> impl ExactSizeIterator<Item = i32> + use<'a> {
        self.slots(self.record.references)
    }

    /// The offsets of the pairs of words that hold a `Tagged`.
    pub fn tagged_slots(&self) -> impl ExactSizeIterator<Item = i32> + use<'a> {
        self.slots(self.record.tagged)
    }

    fn slots(&self, span: Span) -> impl ExactSizeIterator<Item = i32> + use<'a> {
        let tables = self.site.tables;
        tables.roots[span.range()].iter().map(|&word| tables.offset_of(word.into()))
    }
}

/// A way out of compiled code.
#[derive(Clone, Copy)]
pub struct Exit<'a> {
    site: Site<'a>,
    reason: u32,
}

impl Exit<'_> {
    pub fn reason(&self) -> u32 {
        self.reason
    }
}

impl<'a> Deref for Safepoint<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

impl<'a> Deref for Exit<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

/// A run of items in one of the tables.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn append<T>(table: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = table.len();
        table.extend(items);
        Self::new(start..table.len())
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Constant,
    Slot,
    Virtual,
}

/// A [`Location`] in eight bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PackedLocation {
    pub kind: SourceKind,
    pub ty: Type,
    pub tag: Option<u8>,
    /// Of a constant, a word of the slot area or an object.
    pub index: u32,
}

pub(crate) struct FrameRecord {
    /// [`FrameRecord::NO_PARENT`] in an outermost frame.
    pub parent: u32,
    pub descriptor: u32,
    pub locations: Span,
}

impl FrameRecord {
    pub const NO_PARENT: u32 = u32::MAX;
}

pub(crate) struct ObjectRecord {
    pub header: u64,
    pub size: u32,
    pub fields: Span,
}

#[derive(Clone, Copy)]
pub(crate) struct SiteRecord {
    /// The innermost frame.
    pub frame: u32,
    pub position: u32,
}

pub(crate) struct SafepointRecord {
    pub return_offset: u32,
    pub site: SiteRecord,
    pub references: Span,
    pub tagged: Span,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// Where the slot area starts, from the frame pointer.
    pub area_offset: i32,
    /// Sorted by return offset.
    pub safepoints: Vec<SafepointRecord>,
    /// Each with its reason.
    pub exits: Vec<(SiteRecord, u32)>,
    pub frames: Vec<FrameRecord>,
    pub locations: Vec<PackedLocation>,
    pub objects: Vec<ObjectRecord>,
    pub fields: Vec<(u32, PackedLocation)>,
    pub constants: Vec<u64>,
    /// Words of the slot area, which the limit on frames keeps within 16 bits.
    pub roots: Vec<u16>,
    pub positions: Vec<SourcePosition>,
}

/// Gives an array of `$body` for each of the tables.
macro_rules! each_table {
    ($tables:expr, |$table:ident| $body:expr) => {
        each_table!($tables, $table, $body; safepoints exits frames locations objects fields constants roots positions)
    };
    ($tables:expr, $table:ident, $body:expr; $($name:ident)*) => {{
        let Tables { area_offset: _, $($name),* } = $tables;
        [$({ let $table = $name; $body }),*]
    }};
}

impl Tables {
    pub fn safepoint(&self, return_offset: u32) -> Option<Safepoint<'_>> {
        let index = self
            .safepoints
            .binary_search_by_key(&return_offset, |record| record.return_offset)
            .ok()?;
        let record = &self.safepoints[index];
        Some(Safepoint { site: Site { tables: self, record: record.site }, record })
    }

    pub fn exit(&self, index: usize) -> Exit<'_> {
        let (record, reason) = self.exits[index];
        Exit { site: Site { tables: self, record }, reason }
    }

    pub fn shrink_to_fit(&mut self) {
        each_table!(self, |table| table.shrink_to_fit());
    }

    pub fn bytes(&self) -> usize {
        each_table!(self, |table| size_of_val(table.as_slice())).iter().sum()
    }

    fn offset_of(&self, word: u32) -> i32 {
        self.area_offset + 8 * word as i32
    }

    fn unpack(&self, PackedLocation { kind, ty, tag, index }: PackedLocation) -> Location {
        let source = match kind {
            SourceKind::Constant => Source::Constant { ty, word: self.constants[index as usize] },
            SourceKind::Slot => Source::Slot { ty, offset: self.offset_of(index) },
            SourceKind::Virtual => Source::Virtual(index),
        };
        Location { tag, source }
    }
}
