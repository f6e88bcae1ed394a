//! The binary chunks of `string.dump`.
//!
//! A chunk starts with the header of the reference's chunks, which programs inspect, followed by our own tag and
//! [`FORMAT_VERSION`], and then the main function. Numbers are in LEB128. A string is written once and afterwards
//! referred to by number, so a loaded chunk shares strings as the compiled one did. Loading verifies every function.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::verify::verify;
use super::{
    BinaryOp, Boxing, Bytes, Capture, CompareOp, Constant, ConstantCompareOp, Count, Instruction,
    Local, Prototype, Side, UnaryOp, Upvalue,
};

/// How every binary chunk starts. The first byte alone tells it from text.
pub const SIGNATURE: &[u8] = b"\x1bLua";
/// Changes whenever the encoding or the meaning of an instruction does.
pub const FORMAT_VERSION: u8 = 1;
/// More than the compiler can nest functions.
const MAX_DEPTH: usize = 220;

/// The parts of the header, each with the complaint if it differs.
const HEADER: [(&[u8], &str); 11] = [
    (SIGNATURE, "not a binary chunk"),
    (&[0x54], "version mismatch"),
    (&[0], "format mismatch"),
    (b"\x19\x93\r\n\x1a\n", "corrupted chunk"),
    (&[4], "Instruction size mismatch"),
    (&[8], "lua_Integer size mismatch"),
    (&[8], "lua_Number size mismatch"),
    (&0x5678i64.to_le_bytes(), "integer format mismatch"),
    (&370.5f64.to_le_bytes(), "float format mismatch"),
    (b"Gradal", "chunk was compiled by another implementation of Lua"),
    (&[FORMAT_VERSION], "chunk was compiled by another version of Gradal"),
];

/// Serializes a function. With `strip`, it leaves out lines and the names of the chunk and its variables.
pub fn dump(prototype: &Prototype, strip: bool) -> Vec<u8> {
    let mut writer = Writer { out: Vec::new(), strings: FxHashMap::default(), strip };
    HEADER.iter().for_each(|(part, _)| writer.out.extend_from_slice(part));
    prototype.write(&mut writer);
    writer.out
}

/// Loads and verifies a binary chunk. An error is the whole message.
pub fn undump(chunk: &[u8], chunk_name: &[u8]) -> std::result::Result<Prototype, Vec<u8>> {
    let mut reader = Reader { rest: chunk, strings: Vec::new(), depth: 0 };
    let header =
        HEADER.iter().try_for_each(|&(part, complaint)| match reader.take(part.len())? {
            found if found == part => Ok(()),
            _ => Err(complaint),
        });
    header.and_then(|()| reader.function()).map_err(|complaint| {
        let name = match chunk_name {
            [b'@' | b'=', name @ ..] => name,
            [0x1b, ..] => b"binary string",
            name => name,
        };
        [name, b": bad binary format (", complaint.as_bytes(), b")"].concat()
    })
}

type Result<T> = std::result::Result<T, &'static str>;

const CORRUPTED: &str = "corrupted chunk";

struct Writer<'a> {
    out: Vec<u8>,
    /// The number of each string written so far, from 1.
    strings: FxHashMap<&'a [u8], u64>,
    strip: bool,
}

impl Writer<'_> {
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    strings: Vec<Bytes>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or("truncated chunk")
    }

    fn function(&mut self) -> Result<Prototype> {
        let prototype = Prototype::read(self)?;
        verify(&prototype)?;
        Ok(prototype)
    }

    fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return value.try_into().map_err(|_| "integer overflow");
            }
        }
        Err("integer overflow")
    }
}

trait Encode: Sized {
    fn write<'a>(&'a self, writer: &mut Writer<'a>);
    fn read(reader: &mut Reader) -> Result<Self>;
}

/// Encodes a type as a number, given the conversions to and from `$number`.
macro_rules! encode_as_number {
    ($($type:ty as $number:ty: $to:expr, $from:expr;)*) => {$(
        impl Encode for $type {
            fn write(&self, writer: &mut Writer) {
                writer.number(u64::from($to(*self)));
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                reader.number::<$number>().map($from)
            }
        }
    )*};
}

encode_as_number! {
    u8 as u8: u8::from, u8::from;
    u16 as u16: u16::from, u16::from;
    u32 as u32: u32::from, u32::from;
    i32 as u32: i32::cast_unsigned, u32::cast_signed;
    i64 as u64: i64::cast_unsigned, u64::cast_signed;
    bool as u8: u8::from, |byte| byte != 0;
    // The low bytes of common floats are zero.
    f64 as u64: |float: f64| float.to_bits().swap_bytes(), |bits| f64::from_bits(bits.swap_bytes());
}

/// Encodes an enum as the number of its variant, followed by the fields.
macro_rules! encode_variants {
    ($($type:ident { $($tag:literal $variant:ident $(($item:ident))? $({ $($field:ident)* })?,)* })*) => {$(
        impl Encode for $type {
            fn write<'a>(&'a self, writer: &mut Writer<'a>) {
                match self {$(
                    Self::$variant $(($item))? $({ $($field),* })? => {
                        writer.number($tag);
                        $($item.write(writer);)?
                        $($($field.write(writer);)*)?
                    }
                )*}
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                match reader.number::<u8>()? {
                    $($tag => {
                        $(let $item = Encode::read(reader)?;)?
                        $($(let $field = Encode::read(reader)?;)*)?
                        Ok(Self::$variant $(($item))? $({ $($field),* })?)
                    })*
                    _ => Err(CORRUPTED),
                }
            }
        }
    )*};
}

encode_variants! {
    Count { 0 Fixed(count), 1 Open, }
    Side { 0 Left, 1 Right, }
    Capture { 0 Register(register), 1 Upvalue(index), }
    Constant { 0 Nil, 1 Bool(value), 2 Integer(value), 3 Float(value), 4 String(value), }
    UnaryOp { 0 Negate, 1 BitNot, 2 Not, 3 Length, }
    CompareOp { 0 Equal, 1 Less, 2 LessEqual, }
    ConstantCompareOp { 0 Equal, 1 Less, 2 LessEqual, 3 Greater, 4 GreaterEqual, }
    BinaryOp {
        0 Add, 1 Subtract, 2 Multiply, 3 Modulo, 4 Power, 5 Divide, 6 FloorDivide,
        7 BitAnd, 8 BitOr, 9 BitXor, 10 ShiftLeft, 11 ShiftRight,
    }
    Instruction {
        0 Move { to from },
        1 LoadNil { to count },
        2 LoadBool { to value },
        3 LoadConstant { to constant },
        4 NewCell { register reassigned },
        5 GetCell { to cell },
        6 SetCell { cell value },
        7 InitializeCell { cell value },
        8 GetUpvalue { to upvalue },
        9 SetUpvalue { upvalue value },
        10 GetGlobal { to upvalue name },
        11 SetGlobal { upvalue name value },
        12 GetField { to table name },
        13 SetField { table name value },
        14 Method { to object name },
        15 GetIndex { to table key },
        16 SetIndex { table key value },
        17 GetItem { to table index },
        18 SetItem { table index value },
        19 NewTable { to array_size field_count other_count },
        20 InitializeField { table name value },
        21 SetList { table first count open index },
        22 Binary { op to left right },
        23 BinaryConstant { op to operand constant side },
        24 Unary { op to operand },
        25 Concat { to first count },
        26 Jump { target },
        27 Compare { op left right expect target },
        28 CompareConstant { op operand constant expect target },
        29 Test { operand expect target },
        30 Call { function first count open to results },
        31 TailCall { function first count open },
        32 Return { first count open close },
        33 Vararg { to count },
        34 Closure { to child },
        35 ForPrepare { base exit },
        36 ForLoop { base body },
        37 GenericForPrepare { base call },
        38 GenericForCall { base count },
        39 GenericForLoop { base body },
        40 MarkToClose { register },
        41 Close { from },
    }
}

/// Encodes a struct as its fields, then its debug information. A zero stands for any stripped field, since that is
/// how `None` and an empty list are encoded.
macro_rules! encode_fields {
    ($($type:ident { $($field:ident)* } debug { $($debug:ident)* })*) => {$(
        impl Encode for $type {
            fn write<'a>(&'a self, writer: &mut Writer<'a>) {
                $(self.$field.write(writer);)*
                $(if writer.strip { writer.number(0) } else { self.$debug.write(writer) })*
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                Ok(Self { $($field: Encode::read(reader)?,)* $($debug: Encode::read(reader)?,)* })
            }
        }
    )*};
}

encode_fields! {
    Boxing { from reassigned } debug {}
    Local { register start end boxed } debug { name }
    Upvalue { capture reassigned } debug { name }
    Prototype {
        parameter_count is_vararg register_count line_defined last_line_defined
        instructions constants upvalues locals children
    } debug { lines source }
}

impl Encode for Arc<Prototype> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        Prototype::write(self, writer);
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.depth += 1;
        if reader.depth > MAX_DEPTH {
            return Err("functions nested too deeply");
        }
        let prototype = reader.function()?;
        reader.depth -= 1;
        Ok(Arc::new(prototype))
    }
}

impl<T: Encode> Encode for Option<T> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(self.is_some().into());
        self.iter().for_each(|value| value.write(writer));
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        bool::read(reader)?.then(|| T::read(reader)).transpose()
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(self.len() as u64);
        self.iter().for_each(|item| item.write(writer));
    }

    /// Grows as items arrive, so a false length cannot ask for more memory than the chunk's size warrants.
    fn read(reader: &mut Reader) -> Result<Self> {
        (0..reader.number::<u32>()?).map(|_| T::read(reader)).collect()
    }
}

impl Encode for Bytes {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        if let Some(&number) = writer.strings.get(&**self) {
            return writer.number(number);
        }
        writer.strings.insert(self, writer.strings.len() as u64 + 1);
        writer.number(0);
        writer.number(self.len() as u64);
        writer.out.extend_from_slice(self);
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        if let Some(index) = reader.number::<usize>()?.checked_sub(1) {
            return reader.strings.get(index).cloned().ok_or(CORRUPTED);
        }
        let length = reader.number()?;
        let bytes = Bytes::from(reader.take(length)?);
        reader.strings.push(bytes.clone());
        Ok(bytes)
    }
}
