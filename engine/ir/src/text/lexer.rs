//! Splits the text form into tokens.

use std::fmt;

use super::ParseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    /// Anything that starts like a number.
    Number(&'a str),
    /// What stands between quotes, escapes included.
    Quoted(&'a str),
    /// `@name`, without the sign.
    Symbol(&'a str),
    Punctuation(&'a str),
    EndOfLine,
    EndOfText,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Number(text) | Self::Punctuation(text) => {
                write!(formatter, "`{text}`")
            }
            Self::Quoted(text) => write!(formatter, "\"{text}\""),
            Self::Symbol(text) => write!(formatter, "`@{text}`"),
            Self::EndOfLine => formatter.write_str("the end of the line"),
            Self::EndOfText => formatter.write_str("the end of the text"),
        }
    }
}

/// Gives each token with its line. Comments and empty lines leave no trace.
pub(super) fn tokenize(text: &str) -> Result<Vec<(Token<'_>, usize)>, ParseError> {
    let mut tokens = Vec::new();
    for (text, line) in text.lines().zip(1..) {
        let count = tokens.len();
        let mut rest = text.trim_start();
        while !rest.is_empty() && !rest.starts_with(';') {
            let (token, length) =
                first_token(rest).map_err(|message| ParseError { line, message })?;
            tokens.push((token, line));
            rest = rest[length..].trim_start();
        }
        if tokens.len() > count {
            tokens.push((Token::EndOfLine, line));
        }
    }
    tokens.push((Token::EndOfText, text.lines().count()));
    Ok(tokens)
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.'
}

fn first_token(text: &str) -> Result<(Token<'_>, usize), String> {
    let bytes = text.as_bytes();
    let end_of = |continues: &dyn Fn(usize) -> bool| {
        (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
    };
    let word_end = end_of(&|at| is_word_byte(bytes[at]));
    Ok(match bytes[0] {
        b'-' if text.starts_with("->") => (Token::Punctuation("->"), 2),
        b'-' | b'0'..=b'9' => {
            let end =
                end_of(&|at| is_word_byte(bytes[at]) || bytes[at] == b'-' && bytes[at - 1] == b'e');
            (Token::Number(&text[..end]), end)
        }
        b'@' => (Token::Symbol(&text[1..word_end]), word_end),
        b'"' => {
            let mut at = 1;
            while *bytes.get(at).ok_or("a string has no closing quote")? != b'"' {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            (Token::Quoted(&text[1..at]), at + 1)
        }
        byte if is_word_byte(byte) => (Token::Word(&text[..word_end]), word_end),
        byte if b"()[]{},:=+*".contains(&byte) => (Token::Punctuation(&text[..1]), 1),
        _ => {
            return Err(format!(
                "unexpected character `{}`",
                text.chars().next().unwrap_or_default()
            ));
        }
    })
}

pub(super) fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub(super) fn unquote(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
        plain => Some(plain),
    })
    .collect()
}
