//! Splits source text into tokens.

use bumpalo::Bump;

use super::token::{Symbols, Token};
use super::{Result, SyntaxError};
use crate::text::number::{self, Number};
use crate::text::{is_space, utf8};

pub struct Lexer<'a> {
    source: &'a [u8],
    arena: &'a Bump,
    pub symbols: Symbols<'a>,
    /// Where the latest token starts.
    start: usize,
    position: usize,
    /// The line at `position`.
    pub line: u32,
    /// The decoded part of the string being read.
    decoded: Vec<u8>,
}

const NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128u8 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(source: &'a [u8], arena: &'a Bump) -> Self {
        Self {
            source,
            arena,
            symbols: Symbols::new(),
            start: 0,
            position: 0,
            line: 1,
            decoded: Vec::new(),
        }
    }

    pub fn next_token(&mut self) -> Result<Token> {
        self.skip_blanks()?;
        self.start = self.position;
        let (token, length) = match self.source[self.position..] {
            [] => (Token::Eof, 0),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => return Ok(self.word()),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => return self.numeral(),
            [quote @ (b'"' | b'\''), ..] => return self.short_string(quote),
            [b'[', b'[' | b'=', ..] => return self.long_string(),
            [b'.', b'.', b'.', ..] => (Token::Ellipsis, 3),
            [b'.', b'.', ..] => (Token::Concat, 2),
            [b'=', b'=', ..] => (Token::Equal, 2),
            [b'~', b'=', ..] => (Token::NotEqual, 2),
            [b'<', b'=', ..] => (Token::LessEqual, 2),
            [b'>', b'=', ..] => (Token::GreaterEqual, 2),
            [b'<', b'<', ..] => (Token::ShiftLeft, 2),
            [b'>', b'>', ..] => (Token::ShiftRight, 2),
            [b'/', b'/', ..] => (Token::DoubleSlash, 2),
            [b':', b':', ..] => (Token::DoubleColon, 2),
            [byte, ..] => (single_byte_token(byte), 1),
        };
        self.position += length;
        Ok(token)
    }

    /// Whether the next token is `=`, which is all the lookahead that the grammar needs.
    pub fn assignment_follows(&mut self) -> Result<bool> {
        let saved = (self.position, self.line);
        self.skip_blanks()?;
        let follows =
            self.peek() == Some(b'=') && self.source.get(self.position + 1) != Some(&b'=');
        (self.position, self.line) = saved;
        Ok(follows)
    }

    /// An error that quotes `token`, the latest one.
    #[cold]
    pub fn error_near(&self, message: &str, token: Token) -> Box<SyntaxError> {
        let text = &self.source[self.start..self.position];
        match (token, text) {
            (Token::String(symbol), &[quote @ (b'"' | b'\''), ..]) => self
                .error_quoting(message, &[&[quote], self.symbols.text(symbol), &[quote]].concat()),
            (Token::Name(_) | Token::String(_) | Token::Integer(_) | Token::Float(_), _) => {
                self.error_quoting(message, text)
            }
            _ => SyntaxError::new(self.line, format!("{message} near {}", token.describe())),
        }
    }

    fn error_quoting(&self, message: &str, text: &[u8]) -> Box<SyntaxError> {
        SyntaxError::new(self.line, [message.as_bytes(), b" near '", text, b"'"].concat())
    }

    fn peek(&self) -> Option<u8> {
        self.source.get(self.position).copied()
    }

    fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        let rest = &self.source[self.position..];
        self.position += rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
    }

    /// Skips a line break, which is `\n`, `\r`, or one of each in either order.
    fn skip_line_break(&mut self) {
        let is_pair =
            matches!(self.source[self.position..], [b'\n', b'\r', ..] | [b'\r', b'\n', ..]);
        self.position += 1 + usize::from(is_pair);
        self.line = self.line.saturating_add(1);
    }

    #[inline(always)]
    fn skip_spaces(&mut self) {
        loop {
            match self.peek() {
                Some(b'\n' | b'\r') => self.skip_line_break(),
                Some(byte) if is_space(byte) => self.position += 1,
                _ => return,
            }
        }
    }

    /// Skips white space and comments.
    #[inline(always)]
    fn skip_blanks(&mut self) -> Result<()> {
        self.skip_spaces();
        while self.source[self.position..].starts_with(b"--") {
            self.skip_comment()?;
            self.skip_spaces();
        }
        Ok(())
    }

    fn skip_comment(&mut self) -> Result<()> {
        self.position += 2;
        if let Some(level) = self.opening_bracket() {
            self.long_text(level, "comment")?;
        } else {
            let rest = &self.source[self.position..];
            self.position += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        }
        Ok(())
    }

    fn word(&mut self) -> Token {
        self.skip_while(|byte| NAME_BYTES[usize::from(byte)]);
        let word = &self.source[self.start..self.position];
        Token::keyword(word).unwrap_or_else(|| Token::Name(self.symbols.intern(word)))
    }

    /// Takes everything that could belong to a numeral, and one letter that touches it, so that `3x` is an error.
    fn numeral(&mut self) -> Result<Token> {
        let is_hexadecimal = matches!(self.source[self.position..], [b'0', b'x' | b'X', ..]);
        let exponent_marker = if is_hexadecimal { b'p' } else { b'e' };
        self.position += 1 + usize::from(is_hexadecimal);
        while let Some(byte) = self.peek() {
            if byte.to_ascii_lowercase() == exponent_marker {
                self.position += 1;
                self.position += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            } else if byte.is_ascii_hexdigit() || byte == b'.' {
                self.position += 1;
            } else {
                self.position += usize::from(NAME_BYTES[usize::from(byte)]);
                break;
            }
        }
        let text = &self.source[self.start..self.position];
        match number::parse(text) {
            Some(Number::Integer(value)) => Ok(Token::Integer(value)),
            Some(Number::Float(value)) => Ok(Token::Float(value)),
            None => Err(self.error_quoting("malformed number", text)),
        }
    }

    /// Skips `[`, any `=`s and a second `[`, as far as they go. Returns the level if they make a whole bracket.
    fn opening_bracket(&mut self) -> Option<usize> {
        let start = self.position;
        self.peek().filter(|&byte| byte == b'[')?;
        self.position += 1;
        self.skip_while(|byte| byte == b'=');
        self.peek().filter(|&byte| byte == b'[')?;
        self.position += 1;
        Some(self.position - start - 2)
    }

    fn long_string(&mut self) -> Result<Token> {
        let Some(level) = self.opening_bracket() else {
            return Err(self.error_quoting(
                "invalid long string delimiter",
                &self.source[self.start..self.position],
            ));
        };
        let mut text = self.long_text(level, "string")?;
        if text.contains(&b'\r') {
            self.decoded.clear();
            while let [byte, rest @ ..] = text {
                self.decoded.push(if *byte == b'\r' { b'\n' } else { *byte });
                text = if let [b'\n', b'\r', rest @ ..] | [b'\r', b'\n', rest @ ..] = text {
                    rest
                } else {
                    rest
                };
            }
            text = self.arena.alloc_slice_copy(&self.decoded);
        }
        Ok(Token::String(self.symbols.intern(text)))
    }

    /// Reads through the closing bracket of `level`, and returns the text before it without a leading line break.
    fn long_text(&mut self, level: usize, what: &str) -> Result<&'a [u8]> {
        let first_line = self.line;
        if let Some(b'\n' | b'\r') = self.peek() {
            self.skip_line_break();
        }
        let start = self.position;
        while let Some(offset) = memchr::memchr3(b']', b'\n', b'\r', &self.source[self.position..])
        {
            self.position += offset;
            let end = self.position;
            if self.source[end] != b']' {
                self.skip_line_break();
                continue;
            }
            self.position += 1;
            self.skip_while(|byte| byte == b'=');
            if self.position - end - 1 == level && self.peek() == Some(b']') {
                self.position += 1;
                return Ok(&self.source[start..end]);
            }
        }
        Err(self.error_near(
            &format!("unfinished long {what} (starting at line {first_line})"),
            Token::Eof,
        ))
    }

    fn short_string(&mut self, quote: u8) -> Result<Token> {
        self.position += 1;
        self.decoded.clear();
        loop {
            let run_start = self.position;
            self.skip_while(|byte| byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r'));
            let run = &self.source[run_start..self.position];
            match self.peek() {
                None => return Err(self.error_near("unfinished string", Token::Eof)),
                Some(b'\n' | b'\r') => return Err(self.string_error("unfinished string", run)),
                Some(b'\\') => {
                    self.decoded.extend_from_slice(run);
                    let escape_start = self.position;
                    if let Err(message) = self.escape() {
                        let end = self.source.len().min(self.position + 1);
                        return Err(self.string_error(message, &self.source[escape_start..end]));
                    }
                }
                Some(_) => {
                    self.position += 1;
                    let text = if self.decoded.is_empty() {
                        run
                    } else {
                        self.decoded.extend_from_slice(run);
                        self.arena.alloc_slice_copy(&self.decoded)
                    };
                    return Ok(Token::String(self.symbols.intern(text)));
                }
            }
        }
    }

    fn string_error(&self, message: &str, undecoded: &[u8]) -> Box<SyntaxError> {
        self.error_quoting(
            message,
            &[&[self.source[self.start]], &self.decoded[..], undecoded].concat(),
        )
    }

    /// Decodes one escape sequence. On an error, `position` is at the offending byte.
    fn escape(&mut self) -> std::result::Result<(), &'static str> {
        self.position += 1;
        let Some(letter) = self.peek() else { return Ok(()) };
        let byte = match letter {
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0C,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0B,
            b'\\' | b'"' | b'\'' => letter,
            b'x' => (self.next_hexadecimal_digit()? * 16 + self.next_hexadecimal_digit()?) as u8,
            b'u' => return self.unicode_escape(),
            b'0'..=b'9' => return self.decimal_escape(),
            b'\n' | b'\r' => {
                self.skip_line_break();
                self.decoded.push(b'\n');
                return Ok(());
            }
            b'z' => {
                self.position += 1;
                self.skip_spaces();
                return Ok(());
            }
            _ => return Err("invalid escape sequence"),
        };
        self.position += 1;
        self.decoded.push(byte);
        Ok(())
    }

    fn digit(&self, base: u32) -> Option<u32> {
        char::from(self.peek()?).to_digit(base)
    }

    fn next_hexadecimal_digit(&mut self) -> std::result::Result<u32, &'static str> {
        self.position += 1;
        self.digit(16).ok_or("hexadecimal digit expected")
    }

    fn decimal_escape(&mut self) -> std::result::Result<(), &'static str> {
        let mut value = 0;
        for _ in 0..3 {
            let Some(digit) = self.digit(10) else { break };
            value = value * 10 + digit;
            self.position += 1;
        }
        self.decoded.push(u8::try_from(value).map_err(|_| "decimal escape too large")?);
        Ok(())
    }

    fn unicode_escape(&mut self) -> std::result::Result<(), &'static str> {
        self.position += 1;
        if self.peek() != Some(b'{') {
            return Err("missing '{'");
        }
        let mut code = self.next_hexadecimal_digit()?;
        while let Ok(digit) = self.next_hexadecimal_digit() {
            if code > utf8::MAX_CODE >> 4 {
                return Err("UTF-8 value too large");
            }
            code = code * 16 + digit;
        }
        if self.peek() != Some(b'}') {
            return Err("missing '}'");
        }
        self.position += 1;
        utf8::encode(code, &mut self.decoded);
        Ok(())
    }
}

fn single_byte_token(byte: u8) -> Token {
    match byte {
        b'+' => Token::Plus,
        b'-' => Token::Minus,
        b'*' => Token::Star,
        b'/' => Token::Slash,
        b'%' => Token::Percent,
        b'^' => Token::Caret,
        b'#' => Token::Hash,
        b'&' => Token::Ampersand,
        b'~' => Token::Tilde,
        b'|' => Token::Bar,
        b'<' => Token::Less,
        b'>' => Token::Greater,
        b'=' => Token::Assign,
        b'(' => Token::OpenParen,
        b')' => Token::CloseParen,
        b'{' => Token::OpenBrace,
        b'}' => Token::CloseBrace,
        b'[' => Token::OpenBracket,
        b']' => Token::CloseBracket,
        b';' => Token::Semicolon,
        b':' => Token::Colon,
        b',' => Token::Comma,
        b'.' => Token::Dot,
        _ => Token::Stray(byte),
    }
}
