//! How values split into scalars.

mod description;
mod standard;

use gradal_ir::Type;

pub use description::{Description, alias_class, description_of, element_class};
pub(crate) use description::{Discriminant, Form, Variant, intern_class};
pub use standard::{Code, Diverges, variants_are_distinct};

/// A type that captured code can hold in registers. Derive it.
///
/// # Safety
/// `into_words` fills exactly the words of `SCALARS`, each zero-extended, and `from_words` gives the value
/// back from them. `describe` agrees with both.
#[diagnostic::on_unimplemented(
    message = "captured code cannot hold a `{Self}`",
    note = "derive `Data` for it, or pass a reference"
)]
pub unsafe trait Data: Sized {
    const SCALARS: Scalars;

    /// Whether the value is one pointer that is never null, which leaves null to stand for `None`.
    const NEVER_NULL: bool = false;

    /// Use [`description_of`], which remembers the answer.
    fn describe() -> Description {
        Description::opaque::<Self>()
    }

    /// # Safety
    /// `words` hold what `into_words` gave, and the value is still valid.
    unsafe fn from_words(words: *const u64) -> Self;

    /// # Safety
    /// `words` has room for the scalars.
    unsafe fn into_words(self, words: *mut u64);
}

/// A type whose `==` captured code can use.
///
/// # Safety
/// If `is_structural`, two values are equal exactly when all their scalars are.
#[diagnostic::on_unimplemented(
    message = "captured code cannot use `==` on `{Self}`",
    note = "it compares primitives, raw pointers, heap references, fieldless enums and options of these"
)]
pub unsafe trait Equality: Data {
    fn is_structural() -> bool {
        true
    }
}

const MAX_SCALARS: usize = 32;
const MAX_WORDS: usize = 2 * MAX_SCALARS;

/// The types of a value's scalars, as a constant.
#[derive(Clone, Copy)]
pub struct Scalars {
    types: [Type; MAX_SCALARS],
    count: usize,
    words: usize,
}

impl Scalars {
    pub const NONE: Scalars = Scalars { types: [Type::I8; MAX_SCALARS], count: 0, words: 0 };
    pub const TAGGED: Scalars = Scalars::one(Type::Tagged);
    pub const REFERENCE: Scalars = Scalars::one(Type::Ref);

    pub const fn one(ty: Type) -> Scalars {
        Scalars::NONE.with(ty)
    }

    /// The discriminant of a fieldless enum of this size. That of a lone variant takes no memory, but may be large.
    pub const fn integer(bytes: usize) -> Scalars {
        Scalars::one(Type::integer(if bytes == 0 { 8 } else { bytes }).expect("at most 64 bits"))
    }

    pub const fn types(&self) -> &[Type] {
        self.types.split_at(self.count).0
    }

    pub const fn words(&self) -> usize {
        self.words
    }

    const fn with(mut self, ty: Type) -> Scalars {
        assert!(
            self.count < MAX_SCALARS,
            "a value that captured code holds has at most 32 scalars"
        );
        self.types[self.count] = ty;
        self.count += 1;
        self.words += ty.words();
        self
    }

    const fn then(mut self, other: &Scalars) -> Scalars {
        let mut index = 0;
        while index < other.count {
            self = self.with(other.types[index]);
            index += 1;
        }
        self
    }

    /// An enum: the variant's index, then as few scalars as can hold any one of the payloads.
    pub const fn variants(payloads: &[Scalars]) -> Scalars {
        let mut all = Scalars::one(if payloads.len() <= 256 { Type::I8 } else { Type::I32 });
        let mut index = 0;
        while index < payloads.len() {
            all.place(&payloads[index]);
            index += 1;
        }
        all
    }

    /// Gives each scalar of `payload` the first free one of its type after the discriminant, adding any that lack.
    const fn place(&mut self, payload: &Scalars) -> [usize; MAX_SCALARS] {
        let (mut slots, mut taken, mut index) = ([0; MAX_SCALARS], 1u64, 0);
        while index < payload.count {
            let ty = payload.types[index];
            let mut slot = 1;
            while slot < self.count
                && (taken >> slot & 1 == 1 || self.types[slot] as u8 != ty as u8)
            {
                slot += 1;
            }
            if slot == self.count {
                *self = self.with(ty);
            }
            taken |= 1 << slot;
            slots[index] = slot;
            index += 1;
        }
        slots
    }

    /// The word of the enum that holds each word of `payload`.
    const fn place_words(mut self, payload: &Scalars) -> [u8; MAX_WORDS] {
        let slots = self.place(payload);
        let (mut words, mut word, mut index) = ([0; MAX_WORDS], 0, 0);
        while index < payload.count {
            let (mut start, mut earlier) = (0, 0);
            while earlier < slots[index] {
                start += self.types[earlier].words() as u8;
                earlier += 1;
            }
            // The second entry stays only for a tagged scalar.
            (words[word], words[word + 1]) = (start, start + 1);
            word += payload.types[index].words();
            index += 1;
        }
        words
    }

    /// The tag of the last of a tagged enum's first `payloads`: they count up, odd for references and else even.
    pub const fn tag(payloads: &[Scalars]) -> u64 {
        let (mut next, mut tag, mut index) = ([0, 1], 0, 0);
        while index < payloads.len() {
            let parity = matches!(payloads[index].types(), [Type::Ref]) as usize;
            tag = next[parity];
            next[parity] += 2;
            index += 1;
        }
        assert!(tag < 64, "a tagged enum has at most 32 variants with references and 32 without");
        tag
    }
}

/// Fails unless `T` can be the payload of a tagged variant, which lies in memory as it does in a word.
pub const fn check_payload<T: Data>() {
    match T::SCALARS.types() {
        [] => {}
        [Type::Ref] => assert!(T::NEVER_NULL, "a reference in a tagged variant cannot be optional"),
        [ty] if ty.is_scalar() && ty.bytes() as usize == size_of::<T>() => {}
        _ => panic!("the payload of a tagged variant is one scalar of at most a word"),
    }
}

/// Values in a row, as nested pairs `(A, (B, ()))`: the arguments of a call, or the fields of a struct or variant.
pub trait List: Sized {
    const SCALARS: Scalars;
    const WORDS: usize;
    const NEVER_NULL: bool;

    fn describe(descriptions: &mut Vec<&'static Description>);

    /// # Safety
    /// As for [`Data::from_words`].
    unsafe fn from_words(words: *const u64) -> Self;

    /// # Safety
    /// As for [`Data::into_words`].
    unsafe fn into_words(self, words: *mut u64);
}

impl List for () {
    const SCALARS: Scalars = Scalars::NONE;
    const WORDS: usize = 0;
    const NEVER_NULL: bool = false;

    #[inline]
    fn describe(_: &mut Vec<&'static Description>) {}

    #[inline(always)]
    unsafe fn from_words(_: *const u64) {}

    #[inline(always)]
    unsafe fn into_words(self, _: *mut u64) {}
}

impl<First: Data, Rest: List> List for (First, Rest) {
    const SCALARS: Scalars = First::SCALARS.then(&Rest::SCALARS);
    const WORDS: usize = First::SCALARS.words + Rest::WORDS;
    const NEVER_NULL: bool = Self::WORDS == 1 && (First::NEVER_NULL || Rest::NEVER_NULL);

    #[inline]
    fn describe(descriptions: &mut Vec<&'static Description>) {
        descriptions.push(description_of::<First>());
        Rest::describe(descriptions);
    }

    #[inline(always)]
    unsafe fn from_words(words: *const u64) -> Self {
        // SAFETY: the rest follows the first, as `into_words` leaves them.
        unsafe {
            (First::from_words(words), Rest::from_words(words.add(const { First::SCALARS.words })))
        }
    }

    #[inline(always)]
    unsafe fn into_words(self, words: *mut u64) {
        // SAFETY: there is room for both.
        unsafe {
            self.0.into_words(words);
            self.1.into_words(words.add(const { First::SCALARS.words }));
        }
    }
}

/// # Safety
/// `words` hold a variant of `Enum` with this payload, as [`write_variant`] left it.
#[inline(always)]
pub unsafe fn read_variant<Enum: Data, Payload: List>(words: *const u64) -> Payload {
    let places = const { Enum::SCALARS.place_words(&Payload::SCALARS) };
    let mut own = [0; MAX_WORDS];
    // SAFETY: each place is one of the enum's words, and gathering them undoes the scattering.
    unsafe {
        for index in 0..Payload::WORDS {
            own[index] = words.add(places[index].into()).read();
        }
        Payload::from_words(own.as_ptr())
    }
}

/// Writes a variant. The scalars that it does not use are zero, so that the collector can read them.
///
/// # Safety
/// `words` has room for an `Enum`, whose scalars are [`Scalars::variants`] of a list that has this payload.
#[inline(always)]
pub unsafe fn write_variant<Enum: Data, Payload: List>(
    index: u64,
    payload: Payload,
    words: *mut u64,
) {
    let places = const { Enum::SCALARS.place_words(&Payload::SCALARS) };
    let mut own = [0; MAX_WORDS];
    // SAFETY: no value has more than `MAX_WORDS`, and each place is one of the enum's words.
    unsafe {
        payload.into_words(own.as_mut_ptr());
        words.write_bytes(0, const { Enum::SCALARS.words });
        words.write(index);
        for index in 0..Payload::WORDS {
            words.add(places[index].into()).write(own[index]);
        }
    }
}
