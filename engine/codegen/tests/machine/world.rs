//! A small runtime that both engines run on. It logs all that it can see, and moves every object at every safepoint.

use std::cell::Cell;
use std::fmt::Write;

use gradal_codegen::ContextPrefix;
use gradal_ir::{Bits, Type, tag_is_reference, tagged_bits};

/// Every object starts with a header, a `Ref`, a `Tagged` and plain data.
pub const REFERENCE_FIELD: i32 = 8;
pub const TAGGED_FIELD: i32 = 16;
pub const DATA_FIELD: i32 = 32;
pub const OBJECT_SIZE: u64 = 64;

const SPACE_WORDS: usize = 8 << 10;
/// Objects move through the spaces in turn, so that a stale reference stays wrong for several moves.
const SPACES: usize = 7;
/// Small, so that allocation often takes its slow path.
const BUFFER_BYTES: usize = 200;
const POISON: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// The functions that test programs call, by their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// `(i64, f64) -> i64, i8`
    Mix,
    /// `(tagged, i32) -> tagged, f32`, logged.
    Echo,
    /// `(ref) -> ref`, a safepoint.
    Collect,
    /// `(context, i64) -> i64`, a safepoint that may throw.
    Guest,
    /// Asks polls to stop.
    Interrupt,
}

#[repr(C)]
pub struct World {
    pub prefix: ContextPrefix,
    spaces: Vec<u64>,
    space: usize,
    /// Two objects that are not young and never move.
    old: Vec<u64>,
    pub log: String,
    stops: u32,
}

thread_local! {
    /// Shims are not given the context.
    pub static CURRENT: Cell<*mut World> = const { Cell::new(std::ptr::null_mut()) };
}

pub fn word_at(address: u64) -> &'static Cell<u64> {
    // SAFETY: tests pass only addresses in a world or in a waiting frame, and use the cell at once.
    unsafe { &*std::ptr::with_exposed_provenance(address as usize) }
}

impl World {
    pub fn new() -> Box<Self> {
        let prefix = ContextPrefix {
            top: 0,
            limit: 0,
            young_start: 0,
            young_size: SPACE_WORDS * 8,
            stack_limit: 0,
            top_activation: std::ptr::null_mut(),
        };
        let (spaces, old) =
            (vec![POISON; SPACES * SPACE_WORDS], vec![0; 2 * OBJECT_SIZE as usize / 8]);
        Box::new(Self { prefix, spaces, space: 0, old, log: String::new(), stops: 0 })
    }

    /// Empties the world, and gives a young object. The two old objects and that one form a cycle.
    pub fn reset(&mut self) -> u64 {
        self.spaces.fill(POISON);
        self.old.fill(0);
        self.log.clear();
        (self.space, self.stops, self.prefix.stack_limit) = (0, 0, 0);
        self.prefix.young_start = self.spaces.as_mut_ptr().expose_provenance();
        self.prefix.top = self.prefix.young_start;
        let young = self.allocate(OBJECT_SIZE);
        (0..OBJECT_SIZE).step_by(8).for_each(|offset| word_at(young + offset).set(0));
        word_at(young).set(OBJECT_SIZE);
        let old = self.old_object();
        for (from, to) in [(young, old), (old, old + OBJECT_SIZE), (old + OBJECT_SIZE, young)] {
            word_at(from + REFERENCE_FIELD as u64).set(to);
        }
        young
    }

    pub fn old_object(&mut self) -> u64 {
        self.old.as_mut_ptr().expose_provenance() as u64
    }

    pub fn allocate(&mut self, size: u64) -> u64 {
        let object = self.prefix.top;
        self.prefix.top += size as usize;
        self.prefix.limit = self.prefix.top + BUFFER_BYTES;
        assert!(self.is_young(self.prefix.limit as u64), "the test allocates too much");
        object as u64
    }

    pub fn is_young(&self, address: u64) -> bool {
        (address as usize).wrapping_sub(self.prefix.young_start) < self.prefix.young_size
    }

    /// An object's header is its size.
    fn objects(&mut self) -> Vec<u64> {
        let top = self.prefix.top as u64;
        let next = |&object: &u64| Some(object + word_at(object).get()).filter(|&next| next < top);
        let young = std::iter::successors(Some(self.prefix.young_start as u64), next);
        [self.old_object(), self.old_object() + OBJECT_SIZE].into_iter().chain(young).collect()
    }

    /// Moves all young objects, and gives the function that forwards a reference.
    pub fn collect(&mut self) -> impl Fn(u64) -> u64 + Copy + use<> {
        let (start, used) =
            (self.prefix.young_start as u64, (self.prefix.top - self.prefix.young_start) as u64);
        self.space = (self.space + 1) % SPACES;
        let new_start =
            (self.spaces.as_mut_ptr().expose_provenance() + self.space * SPACE_WORDS * 8) as u64;
        let forward = move |old: u64| {
            if old.wrapping_sub(start) < used { old - start + new_start } else { old }
        };
        for object in self.objects() {
            word_at(object + REFERENCE_FIELD as u64).update(forward);
            forward_tagged(object + TAGGED_FIELD as u64, forward);
        }
        for offset in (0..used).step_by(8) {
            word_at(new_start + offset).set(word_at(start + offset).replace(POISON));
        }
        self.prefix.young_start = new_start as usize;
        self.prefix.top = (new_start + used) as usize;
        self.prefix.limit = self.prefix.top + BUFFER_BYTES;
        forward
    }

    /// Answers a poll's request. The third one makes the code leave.
    pub fn stop(&mut self) -> bool {
        self.prefix.stack_limit = 0;
        self.stops += 1;
        self.stops == 3
    }

    /// What a service does, apart from collecting. `Guest` throws one more than a multiple of 3, if it may.
    pub fn serve(
        &mut self,
        service: Service,
        arguments: &[Bits],
        may_throw: bool,
    ) -> Result<Vec<Bits>, u64> {
        Ok(match (service, arguments) {
            (Service::Mix, &[integer, float]) => {
                let mixed =
                    (integer as u64).rotate_left(9) ^ f64::from_bits(float as u64) as i64 as u64;
                vec![mixed.into(), (mixed & 1).into()]
            }
            (Service::Echo, &[tagged, narrow]) => {
                let text = format!("echo {} {narrow}", self.show(Type::Tagged, tagged));
                self.note(&text);
                vec![tagged, (narrow as f32).to_bits().into()]
            }
            (Service::Collect, &[object]) => vec![object],
            (Service::Guest, &[_, number]) if may_throw && number % 3 == 0 => {
                return Err((number as u64).wrapping_add(1));
            }
            (Service::Guest, &[_, number]) => vec![(number as u64).wrapping_mul(3).into()],
            (Service::Interrupt, []) => {
                self.prefix.stack_limit = usize::MAX;
                Vec::new()
            }
            _ => panic!("{service:?} was given {arguments:?}"),
        })
    }

    pub fn note(&mut self, line: &str) {
        writeln!(self.log, "{line}").unwrap();
    }

    pub fn remember(&mut self, slot: u64) {
        let offset = slot.wrapping_sub(self.old.as_ptr().addr() as u64);
        self.note(&format!("remember old+{offset}"));
    }

    /// Describes a value in a way that does not depend on where objects are. Tag 0 has no payload.
    pub fn show(&self, ty: Type, bits: Bits) -> String {
        let word = bits as u64;
        let old_offset = word.wrapping_sub(self.old.as_ptr().addr() as u64);
        match ty {
            Type::Ref if word == 0 => "null".into(),
            Type::Ref if self.is_young(word) => {
                format!("young+{}", word as usize - self.prefix.young_start)
            }
            Type::Ref if old_offset < 2 * OBJECT_SIZE => format!("old+{old_offset}"),
            Type::Ref => format!("stale:{word:#x}"),
            Type::Tagged if word == 0 => "<0>".into(),
            Type::Tagged if tag_is_reference(bits as u8) => {
                format!("<{word} {}>", self.show(Type::Ref, bits >> 64))
            }
            Type::Tagged => format!("<{word} {}>", (bits >> 64) as i64),
            Type::F32 => format!("{:?}", f32::from_bits(word as u32)),
            Type::F64 => format!("{:?}", f64::from_bits(word)),
            _ => ty.sign_extend(word).to_string(),
        }
    }

    pub fn heap_text(&mut self) -> String {
        let mut text = String::new();
        for object in self.objects() {
            let word = |offset: i32| word_at(object + offset as u64).get();
            let reference = self.show(Type::Ref, word(REFERENCE_FIELD).into());
            let tagged = self
                .show(Type::Tagged, tagged_bits(word(TAGGED_FIELD) as u8, word(TAGGED_FIELD + 8)));
            let data: Vec<_> =
                (DATA_FIELD..word(0).max(OBJECT_SIZE) as i32).step_by(8).map(word).collect();
            writeln!(text, "{reference} {tagged} {data:x?}").unwrap();
        }
        text
    }
}

pub fn forward_tagged(address: u64, forward: impl Fn(u64) -> u64) {
    if tag_is_reference(word_at(address).get() as u8) {
        word_at(address + 8).update(forward);
    }
}
