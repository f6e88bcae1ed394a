//! Tokens, and the table of the names and strings they carry.

use rustc_hash::FxHashMap;

/// An interned name or string literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);

impl Symbol {
    pub const ENV: Self = Self(0);
    pub const SELF: Self = Self(1);
    pub const FOR_STATE: Self = Self(2);
    pub const BREAK: Self = Self(3);
    const PREDEFINED: [&str; 4] = ["_ENV", "self", "(for state)", "break"];

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Symbols<'a> {
    texts: Vec<&'a [u8]>,
    by_text: FxHashMap<&'a [u8], Symbol>,
}

impl<'a> Symbols<'a> {
    pub fn new() -> Self {
        let by_text = FxHashMap::with_capacity_and_hasher(28, Default::default());
        let mut symbols = Self { texts: Vec::with_capacity(28), by_text };
        for text in Symbol::PREDEFINED {
            symbols.intern(text.as_bytes());
        }
        symbols
    }

    #[inline]
    pub fn intern(&mut self, text: &'a [u8]) -> Symbol {
        *self.by_text.entry(text).or_insert_with(|| {
            self.texts.push(text);
            Symbol(self.texts.len() as u32 - 1)
        })
    }

    pub fn text(&self, symbol: Symbol) -> &'a [u8] {
        self.texts[symbol.index()]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }
}

macro_rules! tokens {
    (keywords { $($keyword:ident $word:literal)* } punctuation { $($mark:ident $spelling:literal)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Token {
            $($keyword,)*
            $($mark,)*
            Name(Symbol),
            String(Symbol),
            Integer(i64),
            Float(f64),
            /// A byte that starts no token.
            Stray(u8),
            Eof,
        }

        impl Token {
            #[inline]
            pub fn keyword(word: &[u8]) -> Option<Self> {
                match word {
                    $($word => Some(Self::$keyword),)*
                    _ => None,
                }
            }

            /// How a message names this token when it was expected.
            pub fn describe(self) -> String {
                let spelling: &[u8] = match self {
                    $(Self::$keyword => $word,)*
                    $(Self::$mark => $spelling,)*
                    Self::Stray(byte @ b' '..=b'~') => &[byte],
                    Self::Stray(byte) => return format!("'<\\{byte}>'"),
                    Self::Name(_) => return "<name>".into(),
                    Self::String(_) => return "<string>".into(),
                    Self::Integer(_) | Self::Float(_) => return "<number>".into(),
                    Self::Eof => return "<eof>".into(),
                };
                format!("'{}'", String::from_utf8_lossy(spelling))
            }
        }
    };
}

tokens! {
    keywords {
        And b"and" Break b"break" Do b"do" Else b"else" Elseif b"elseif" End b"end" False b"false" For b"for"
        Function b"function" Goto b"goto" If b"if" In b"in" Local b"local" Nil b"nil" Not b"not" Or b"or"
        Repeat b"repeat" Return b"return" Then b"then" True b"true" Until b"until" While b"while"
    }
    punctuation {
        Plus b"+" Minus b"-" Star b"*" Slash b"/" DoubleSlash b"//" Percent b"%" Caret b"^" Hash b"#"
        Ampersand b"&" Tilde b"~" Bar b"|" ShiftLeft b"<<" ShiftRight b">>"
        Equal b"==" NotEqual b"~=" Less b"<" LessEqual b"<=" Greater b">" GreaterEqual b">=" Assign b"="
        OpenParen b"(" CloseParen b")" OpenBrace b"{" CloseBrace b"}" OpenBracket b"[" CloseBracket b"]"
        DoubleColon b"::" Semicolon b";" Colon b":" Comma b"," Dot b"." Concat b".." Ellipsis b"..."
    }
}
