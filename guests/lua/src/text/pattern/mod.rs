//! Lua's patterns.
//!
//! A pattern is compiled once into a list of items over byte sets, and kept in a [`PatternCache`]. Compilation also
//! finds the bytes that can start the rest of the pattern at each point, so the matcher skips positions that cannot
//! match, and does not backtrack into a repetition that has nothing to give back, such as that of `%a+%s`.

mod compile;
mod set;

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use set::{ByteSet, Scanner};

/// How many items may be waiting to backtrack at once.
const MAX_DEPTH: usize = 200;

/// A compiled pattern. A leading `^` is not special here, since its meaning is up to each library function.
pub struct Pattern {
    items: Vec<Item>,
    /// The kinds of the captures.
    captures: Vec<Capture>,
    /// Finds the places where a match can start.
    first: Scanner,
}

enum Item {
    /// At least one byte.
    Literal(SmallVec<[u8; 16]>),
    One(ByteSet),
    Optional(ByteSet),
    /// `*` or `+`. `stop` finds the end of the run. Giving back bytes can help only if `follow` is present, and only
    /// at one of its bytes.
    Greedy {
        set: ByteSet,
        stop: Scanner,
        minimum: u8,
        follow: Option<ByteSet>,
    },
    /// `-`. `candidate` finds the next byte that either ends the run or can start the rest.
    Lazy {
        set: ByteSet,
        candidate: Scanner,
    },
    /// Starts a capture, or is the whole of a position capture.
    Open(u8),
    Close(u8),
    /// The text of an earlier capture.
    Repeat(u8),
    Balanced {
        open: u8,
        close: u8,
    },
    Frontier(ByteSet),
    End,
    Malformed(PatternError),
}

/// A part of the subject, or for `()` just the offset `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capture {
    pub start: usize,
    pub end: usize,
    pub is_position: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternError {
    EndsWithEscape,
    MissingBracket,
    MissingDelimiters,
    MissingFrontierSet,
    UnfinishedCapture,
    UnopenedCapture,
    InvalidCapture(u8),
    TooManyCaptures,
    TooComplex,
    InvalidReplacementEscape,
}

impl std::fmt::Display for PatternError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::EndsWithEscape => "malformed pattern (ends with '%')",
            Self::MissingBracket => "malformed pattern (missing ']')",
            Self::MissingDelimiters => "malformed pattern (missing arguments to '%b')",
            Self::MissingFrontierSet => "missing '[' after '%f' in pattern",
            Self::UnfinishedCapture => "unfinished capture",
            Self::UnopenedCapture => "invalid pattern capture",
            Self::TooManyCaptures => "too many captures",
            Self::TooComplex => "pattern too complex",
            Self::InvalidReplacementEscape => "invalid use of '%' in replacement string",
            Self::InvalidCapture(number) => {
                return write!(formatter, "invalid capture index %{number}");
            }
        })
    }
}

/// Whether `text` has no special bytes, so that searching for it is searching for a substring.
pub fn is_plain(text: &[u8]) -> bool {
    !text.iter().any(|byte| {
        matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-')
    })
}

/// The offset of the first occurrence of `needle`.
pub fn find_plain(text: &[u8], needle: &[u8]) -> Option<usize> {
    if let [byte] = needle {
        memchr::memchr(*byte, text)
    } else {
        memchr::memmem::find(text, needle)
    }
}

/// Runs a pattern and holds its latest match. It borrows no subject, so the subject may move between searches.
pub struct Matcher {
    pattern: Rc<Pattern>,
    whole: Range<usize>,
    captures: SmallVec<[Capture; 4]>,
}

impl Matcher {
    pub fn new(pattern: Rc<Pattern>) -> Self {
        Self { captures: SmallVec::from_slice(&pattern.captures), pattern, whole: 0..0 }
    }

    /// Looks for the first match at `from` or, unless `anchored`, after it. A match that ends at `last_end` is
    /// passed over, so that iteration yields no empty match right after another match.
    pub fn search(
        &mut self,
        subject: &[u8],
        from: usize,
        anchored: bool,
        last_end: Option<usize>,
    ) -> Result<bool, PatternError> {
        let mut attempt = Attempt { subject, captures: &mut self.captures, error: None };
        let mut start = from;
        while start <= subject.len() {
            if !anchored {
                start = self.pattern.first.find(subject, start);
            }
            let end = attempt.run(&self.pattern.items, start, 0);
            if let Some(error) = attempt.error {
                return Err(error);
            }
            match end {
                Some(end) if Some(end) != last_end => {
                    self.whole = start..end;
                    return Ok(true);
                }
                _ if anchored => break,
                _ => start += 1,
            }
        }
        Ok(false)
    }

    /// The extent of the latest match.
    pub fn whole(&self) -> Range<usize> {
        self.whole.clone()
    }

    /// The captures that the pattern spells out.
    pub fn explicit_captures(&self) -> &[Capture] {
        &self.captures
    }

    /// The capture at `index`, where a pattern without captures has the whole match as its only one.
    pub fn capture(&self, index: usize) -> Option<Capture> {
        let whole = Capture { start: self.whole.start, end: self.whole.end, is_position: false };
        self.captures.get(index).copied().or((index == 0).then_some(whole))
    }

    /// Appends the replacement string of `gsub`, with its `%` sequences expanded from the latest match.
    pub fn expand(
        &self,
        subject: &[u8],
        mut template: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), PatternError> {
        while let Some(escape) = template.iter().position(|&byte| byte == b'%') {
            out.extend_from_slice(&template[..escape]);
            match template.get(escape + 1) {
                Some(b'%') => out.push(b'%'),
                Some(b'0') => out.extend_from_slice(&subject[self.whole()]),
                Some(digit @ b'1'..=b'9') => match self.capture(usize::from(digit - b'1')) {
                    Some(Capture { start, is_position: true, .. }) => {
                        super::number::format_integer(start as i64 + 1, out)
                    }
                    Some(Capture { start, end, .. }) => out.extend_from_slice(&subject[start..end]),
                    None => return Err(PatternError::InvalidCapture(digit - b'0')),
                },
                _ => return Err(PatternError::InvalidReplacementEscape),
            }
            template = &template[escape + 2..];
        }
        out.extend_from_slice(template);
        Ok(())
    }
}

struct Attempt<'a> {
    subject: &'a [u8],
    /// Never restored on backtracking: a successful path rewrites every one.
    captures: &'a mut [Capture],
    error: Option<PatternError>,
}

impl Attempt<'_> {
    /// Records an error, and pretends to have matched so that all backtracking stops.
    #[cold]
    fn fail(&mut self, error: PatternError) -> Option<usize> {
        self.error = Some(error);
        Some(0)
    }

    /// Where a match of `items` at `position` ends.
    fn run(&mut self, mut items: &[Item], mut position: usize, depth: usize) -> Option<usize> {
        if depth >= MAX_DEPTH {
            return self.fail(PatternError::TooComplex);
        }
        let subject = self.subject;
        let is_in = |set: &ByteSet, position: usize| {
            subject.get(position).is_some_and(|&byte| set.contains(byte))
        };
        while let [item, rest @ ..] = items {
            items = rest;
            match item {
                Item::Literal(bytes) => {
                    let candidate = subject.get(position..position + bytes.len())?;
                    candidate.iter().zip(bytes).all(|(left, right)| left == right).then_some(())?;
                    position += bytes.len();
                }
                Item::One(set) => position = is_in(set, position).then_some(position + 1)?,
                Item::Optional(set) => {
                    if is_in(set, position)
                        && let Some(end) = self.run(rest, position + 1, depth + 1)
                    {
                        return Some(end);
                    }
                }
                Item::Greedy { stop, minimum, follow, .. } => {
                    let (shortest, longest) =
                        (position + usize::from(*minimum), stop.find(subject, position));
                    position = (longest >= shortest).then_some(longest)?;
                    let Some(follow) = follow else { continue };
                    while position > shortest {
                        if subject.get(position).is_none_or(|&byte| follow.contains(byte))
                            && let Some(end) = self.run(rest, position, depth + 1)
                        {
                            return Some(end);
                        }
                        position -= 1;
                    }
                }
                Item::Lazy { set, candidate } => loop {
                    position = candidate.find(subject, position);
                    if !is_in(set, position) {
                        break;
                    }
                    if let Some(end) = self.run(rest, position, depth + 1) {
                        return Some(end);
                    }
                    position += 1;
                },
                Item::Open(index) => self.captures[usize::from(*index)].start = position,
                Item::Close(index) => self.captures[usize::from(*index)].end = position,
                Item::Repeat(index) => {
                    let Capture { start, end, is_position } = self.captures[usize::from(*index)];
                    (!is_position && subject[position..].starts_with(&subject[start..end]))
                        .then_some(())?;
                    position += end - start;
                }
                Item::Balanced { open, close } => {
                    position += balanced_length(&subject[position..], *open, *close)?
                }
                Item::Frontier(set) => {
                    let byte_at = |position: usize| subject.get(position).copied().unwrap_or(0);
                    (!set.contains(byte_at(position.wrapping_sub(1)))
                        && set.contains(byte_at(position)))
                    .then_some(())?;
                }
                Item::End => (position == subject.len()).then_some(())?,
                Item::Malformed(error) => return self.fail(*error),
            }
        }
        Some(position)
    }
}

fn balanced_length(text: &[u8], open: u8, close: u8) -> Option<usize> {
    let inside = text.strip_prefix(&[open])?;
    let mut unclosed = 1usize;
    let last = memchr::memchr2_iter(open, close, inside).find(|&position| {
        unclosed = if inside[position] == close { unclosed - 1 } else { unclosed + 1 };
        unclosed == 0
    });
    Some(last? + 2)
}

/// Recently used patterns, by their text.
#[derive(Default)]
pub struct PatternCache {
    /// Two entries for each hash, the newer first. Empty until first used.
    buckets: Vec<[Option<CachedPattern>; 2]>,
}

type CachedPattern = (Box<[u8]>, Rc<Pattern>);

impl PatternCache {
    const BUCKETS: usize = 128;
    /// Longer patterns are compiled on each use, which bounds the cache's memory.
    const MAX_LENGTH: usize = 512;

    pub fn get(&mut self, text: &[u8]) -> Rc<Pattern> {
        if text.len() > Self::MAX_LENGTH {
            return Rc::new(compile::compile(text));
        }
        if self.buckets.is_empty() {
            self.buckets.resize(Self::BUCKETS, [None, None]);
        }
        let bucket =
            &mut self.buckets[rustc_hash::FxBuildHasher.hash_one(text) as usize % Self::BUCKETS];
        if let Some((_, pattern)) = bucket.iter().flatten().find(|(known, _)| **known == *text) {
            return pattern.clone();
        }
        let pattern = Rc::new(compile::compile(text));
        bucket[1] = bucket[0].replace((text.into(), pattern.clone()));
        pattern
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_capture(
        subject: &'static str,
        pattern: &str,
    ) -> Result<Option<&'static str>, PatternError> {
        let mut matcher = Matcher::new(PatternCache::default().get(pattern.as_bytes()));
        let found = matcher.search(subject.as_bytes(), 0, false, None)?;
        Ok(matcher.capture(0).filter(|_| found).map(|capture| &subject[capture.start..capture.end]))
    }

    #[test]
    fn patterns_match() {
        for (subject, pattern, expected) in [
            ("  key = value ", "(%w+)%s*=", Some("key")),
            ("  padded text  ", "%s*(.-)%s*$", Some("padded text")),
            ("a/b/c", ".*/", Some("a/b/")),
            ("aaab", "a*ab", Some("aaab")),
            ("ab", "a?ab", Some("ab")),
            ("aaa", "a+b", None),
            ("f(a(b)c)d", "%b()", Some("(a(b)c)")),
            ("THE (quick) fox", "%f[%l]%a+%f[%z]", Some("fox")),
            ("say 'it\"s'", "((['\"]).-%2)", Some("'it\"s'")),
            ("a]-b", "[]-]+", Some("]-")),
            ("a$b", "a$b", Some("a$b")),
        ] {
            assert_eq!(first_capture(subject, pattern), Ok(expected), "{pattern}");
        }
    }

    #[test]
    fn faults_are_reported_when_reached() {
        assert_eq!(first_capture("a", "b["), Ok(None));
        assert_eq!(first_capture("b", "b["), Err(PatternError::MissingBracket));
        assert_eq!(first_capture("b", "(b%1)"), Err(PatternError::InvalidCapture(1)));
        assert_eq!(first_capture("b", "(b"), Err(PatternError::UnfinishedCapture));
    }
}
