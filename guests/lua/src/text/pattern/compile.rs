//! Turns the text of a pattern into items, and works out where each repetition can usefully stop.

use super::set::{ByteSet, Scanner};
use super::{Capture, Item, Pattern, PatternError};

const MAX_CAPTURES: usize = 32;

pub fn compile(text: &[u8]) -> Pattern {
    let mut compiler =
        Compiler { rest: text, items: Vec::new(), captures: Vec::new(), open: Vec::new() };
    // As in the reference, a fault is reported only if matching gets as far as it.
    if let Err(error) = compiler.items() {
        compiler.items.push(Item::Malformed(error));
    }
    let first = plan(&mut compiler.items);
    Pattern { items: compiler.items, captures: compiler.captures, first: Scanner::new(first) }
}

struct Compiler<'a> {
    rest: &'a [u8],
    items: Vec<Item>,
    captures: Vec<Capture>,
    /// The captures whose `)` is still to come.
    open: Vec<u8>,
}

impl Compiler<'_> {
    fn items(&mut self) -> Result<(), PatternError> {
        loop {
            let (item, length) = match *self.rest {
                [] if self.open.is_empty() => return Ok(()),
                [] => return Err(PatternError::UnfinishedCapture),
                [b'$'] => (Item::End, 1),
                [b'(', b')', ..] => (Item::Open(self.new_capture(true)?), 2),
                [b'(', ..] => (Item::Open(self.new_capture(false)?), 1),
                [b')', ..] => {
                    (Item::Close(self.open.pop().ok_or(PatternError::UnopenedCapture)?), 1)
                }
                [b'%', b'b', open, close, ..] => (Item::Balanced { open, close }, 4),
                [b'%', b'b', ..] => return Err(PatternError::MissingDelimiters),
                [b'%', b'f', b'[', ..] => {
                    self.rest = &self.rest[2..];
                    (Item::Frontier(self.set()?), 0)
                }
                [b'%', b'f', ..] => return Err(PatternError::MissingFrontierSet),
                [b'%', digit @ b'0'..=b'9', ..] => {
                    let index = digit.wrapping_sub(b'1');
                    if usize::from(index) >= self.captures.len() || self.open.contains(&index) {
                        return Err(PatternError::InvalidCapture(digit - b'0'));
                    }
                    (Item::Repeat(index), 2)
                }
                _ => {
                    self.quantified()?;
                    continue;
                }
            };
            self.items.push(item);
            self.rest = &self.rest[length..];
        }
    }

    fn new_capture(&mut self, is_position: bool) -> Result<u8, PatternError> {
        let index = self.captures.len();
        if index == MAX_CAPTURES {
            return Err(PatternError::TooManyCaptures);
        }
        self.captures.push(Capture { start: 0, end: 0, is_position });
        if !is_position {
            self.open.push(index as u8);
        }
        Ok(index as u8)
    }

    /// Compiles something that matches one byte, with its quantifier if any.
    fn quantified(&mut self) -> Result<(), PatternError> {
        let set = self.set()?;
        let (stop, follow) = (Scanner::new(set.complement()), ByteSet::ALL);
        let item = match self.rest.first() {
            Some(b'*') => Item::Greedy { stop, set, minimum: 0, follow: Some(follow) },
            Some(b'+') => Item::Greedy { stop, set, minimum: 1, follow: Some(follow) },
            Some(b'-') => Item::Lazy { set, candidate: Scanner::Never },
            Some(b'?') => Item::Optional(set),
            _ => {
                match (set.sole_member(), self.items.last_mut()) {
                    (Some(byte), Some(Item::Literal(bytes))) => bytes.push(byte),
                    (Some(byte), _) => self.items.push(Item::Literal(smallvec::smallvec![byte])),
                    (None, _) => self.items.push(Item::One(set)),
                }
                return Ok(());
            }
        };
        self.rest = &self.rest[1..];
        self.items.push(item);
        Ok(())
    }

    fn set(&mut self) -> Result<ByteSet, PatternError> {
        let (set, length) = match *self.rest {
            [b'.', ..] => (ByteSet::ALL, 1),
            [b'%', letter, ..] => (ByteSet::escaped(letter), 2),
            [] | [b'%'] => return Err(PatternError::EndsWithEscape),
            [b'[', b'^', ref body @ ..] => {
                bracketed(body).map(|(set, length)| (set.complement(), length + 2))?
            }
            [b'[', ref body @ ..] => bracketed(body).map(|(set, length)| (set, length + 1))?,
            [byte, ..] => (ByteSet::of(byte), 1),
        };
        self.rest = &self.rest[length..];
        Ok(set)
    }
}

/// The set that `text` lists, and its length with the closing bracket. A `]` in first place is a member.
fn bracketed(text: &[u8]) -> Result<(ByteSet, usize), PatternError> {
    let mut end = 0;
    while end == 0 || text.get(end) != Some(&b']') {
        end += 1 + usize::from(*text.get(end).ok_or(PatternError::MissingBracket)? == b'%');
    }
    let (mut set, mut members) = (ByteSet::EMPTY, &text[..end]);
    loop {
        members = match *members {
            [] => return Ok((set, end + 1)),
            [b'%', letter, ref rest @ ..] => {
                set = set.union(ByteSet::escaped(letter));
                rest
            }
            [low, b'-', high, ref rest @ ..] => {
                (low..=high).for_each(|byte| set.insert(byte));
                rest
            }
            [byte, ref rest @ ..] => {
                set.insert(byte);
                rest
            }
        };
    }
}

/// Tells each repetition which bytes the items after it can start with, and returns those of the whole pattern. The
/// end of the subject is always a candidate.
fn plan(items: &mut [Item]) -> ByteSet {
    // `certain`: the items after this one match anywhere.
    let (mut first, mut certain) = (ByteSet::ALL, true);
    for item in items.iter_mut().rev() {
        (first, certain) = match item {
            Item::Open(_) | Item::Close(_) => continue,
            Item::Literal(bytes) => (ByteSet::of(bytes[0]), false),
            Item::Balanced { open, .. } => (ByteSet::of(*open), false),
            Item::One(set) | Item::Frontier(set) => (*set, false),
            Item::End => (ByteSet::EMPTY, false),
            Item::Repeat(_) | Item::Malformed(_) => (ByteSet::ALL, false),
            Item::Optional(set) => (first.union(*set), certain),
            Item::Lazy { set, candidate } => {
                *candidate = Scanner::new(first.union(set.complement()));
                (first.union(*set), certain)
            }
            Item::Greedy { set, minimum, follow, .. } => {
                *follow = (!certain && !set.is_disjoint(first)).then_some(first);
                if *minimum == 0 { (first.union(*set), certain) } else { (*set, false) }
            }
        };
    }
    first
}
