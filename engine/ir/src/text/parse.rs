//! Parses the text form. A value is defined above its uses, except in the fields of virtual objects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ParseError;
use super::lexer::{Token, tokenize, unquote};
use crate::{
    Access, Address, AliasClass, AtomicOp, BinaryOp, Block, Call, CallKind, Callee, Case,
    CompareOp, Convention, ConvertOp, EdgeId, Function, Instruction, Likelihood, Ordering,
    OverflowOp, PollKind, Position, SourcePosition, State, Type, UnaryOp, Value, VirtualField,
};

type Result<T> = std::result::Result<T, ParseError>;

/// Parses one function, without verifying it. A callee without an address gets a made-up one.
pub fn parse(text: &str) -> Result<Function> {
    let made_up = |name: &str| {
        Some(name.bytes().fold(0x1000, |hash, byte| (hash * 33 + u64::from(byte)) & 0xff_ffff))
    };
    let mut functions = parse_all(text, &made_up)?;
    match functions.pop() {
        Some(function) if functions.is_empty() => Ok(function),
        _ => Err(ParseError { line: 1, message: "expected exactly one function".into() }),
    }
}

/// Parses any number of functions. `symbols` gives the address that each `@name` stands for.
pub fn parse_all(text: &str, symbols: &dyn Fn(&str) -> Option<u64>) -> Result<Vec<Function>> {
    let tokens = tokenize(text)?;
    let mut functions = Vec::new();
    let mut next = 0;
    while tokens[next].0 != Token::EndOfText {
        let mut parser = Parser {
            tokens: &tokens,
            next,
            symbols,
            function: Function::new("", &[], &[]),
            values: FxHashMap::default(),
            states: FxHashMap::default(),
            blocks: FxHashMap::default(),
            labelled: FxHashSet::default(),
            virtuals: Vec::new(),
        };
        parser.whole_function()?;
        next = parser.next;
        functions.push(parser.function);
    }
    Ok(functions)
}

struct Parser<'a> {
    tokens: &'a [(Token<'a>, usize)],
    next: usize,
    symbols: &'a dyn Fn(&str) -> Option<u64>,
    function: Function,
    values: FxHashMap<&'a str, Value>,
    states: FxHashMap<&'a str, State>,
    /// Each block with the line that first mentions it.
    blocks: FxHashMap<&'a str, (Block, usize)>,
    labelled: FxHashSet<Block>,
    /// Each virtual object with the token at which its fields start.
    virtuals: Vec<(Value, usize)>,
}

/// Tokens.
impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn error<T>(&self, message: String) -> Result<T> {
        Err(ParseError { line: self.tokens[self.next].1, message })
    }

    /// Takes the next token if `read` accepts it.
    fn attempt<T>(&mut self, read: impl FnOnce(Token<'a>) -> Option<T>) -> Option<T> {
        read(self.peek()).inspect(|_| self.next += 1)
    }

    fn require<T>(&mut self, what: &str, read: impl FnOnce(Token<'a>) -> Option<T>) -> Result<T> {
        self.attempt(read)
            .map_or_else(|| self.error(format!("expected {what}, found {}", self.peek())), Ok)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.attempt(|token| {
            (token == Token::Word(text) || token == Token::Punctuation(text)).then_some(())
        })
        .is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            self.error(format!("expected `{text}`, found {}", self.peek()))
        }
    }

    fn end_of_line(&mut self) -> Result<()> {
        self.require("the end of the line", |token| (token == Token::EndOfLine).then_some(()))
    }

    fn keyword<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.require(what, |token| if let Token::Word(word) = token { read(word) } else { None })
    }

    fn optional_keyword<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        self.attempt(|token| if let Token::Word(word) = token { read(word) } else { None })
    }

    fn name(&mut self) -> Result<&'a str> {
        self.keyword("a name", Some)
    }

    fn ty(&mut self) -> Result<Type> {
        self.keyword("a type", Type::from_name)
    }

    fn number<T: TryFrom<i128>>(&mut self) -> Result<T> {
        self.require("a number in range", |token| match token {
            Token::Number(text) => T::try_from(integer(text)?).ok(),
            _ => None,
        })
    }

    fn text(&mut self) -> Result<String> {
        self.require("`@name` or a string", |token| match token {
            Token::Symbol(name) => Some(name.into()),
            Token::Quoted(text) => Some(unquote(text)),
            _ => None,
        })
    }

    /// One or more items between commas.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn enclosed<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.separated(item)?;
        self.expect(close)?;
        Ok(items)
    }

    fn after_comma<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(",")?;
        item(self)
    }
}

fn integer(text: &str) -> Option<i128> {
    text.strip_prefix("0x")
        .map_or_else(|| text.parse().ok(), |digits| i128::from_str_radix(digits, 16).ok())
}

/// Operands.
impl<'a> Parser<'a> {
    fn value(&mut self) -> Result<Value> {
        let token = self.peek();
        self.require("a value", |token| {
            matches!(token, Token::Word(_) | Token::Number(_) | Token::Symbol(_)).then_some(())
        })?;
        match token {
            Token::Word("null") => Ok(self.function.null()),
            Token::Word(word @ ("true" | "false")) => Ok(self.function.bool(word == "true")),
            Token::Word(name) if self.values.contains_key(name) => Ok(self.values[name]),
            Token::Number(text) => self.constant(text),
            Token::Symbol(name) => self.symbol(name),
            _ => self.error(format!("{token} is not defined above")),
        }
    }

    fn symbol(&mut self, name: &str) -> Result<Value> {
        match (self.symbols)(name) {
            Some(address) => Ok(self.function.constant(Type::I64, address)),
            None => self.error(format!("`@{name}` has no address")),
        }
    }

    fn constant(&mut self, text: &str) -> Result<Value> {
        let default = if integer(text).is_some() { Type::I64 } else { Type::F64 };
        let ty = if self.eat(":") { self.ty()? } else { default };
        let word = match ty {
            Type::F32 if !text.starts_with("0x") => {
                text.parse().ok().map(|number: f32| number.to_bits().into())
            }
            Type::F64 if !text.starts_with("0x") => text.parse().ok().map(f64::to_bits),
            _ if ty.is_scalar() => integer(text)
                .filter(|number| (ty.signed_min().into()..=ty.mask().into()).contains(number))
                .map(|number| number as u64),
            _ => None,
        };
        match word {
            Some(word) => Ok(self.function.constant(ty, word)),
            None => self.error(format!("`{text}` is not a constant of type {ty}")),
        }
    }

    fn next_value(&mut self) -> Result<Value> {
        self.after_comma(Self::value)
    }

    fn state(&mut self) -> Result<State> {
        let name = self.name()?;
        self.states
            .get(name)
            .copied()
            .map_or_else(|| self.error(format!("`{name}` is not a state defined above")), Ok)
    }

    fn reason(&mut self) -> Result<u32> {
        if self.eat("reason") { self.number() } else { Ok(0) }
    }

    fn block(&mut self) -> Result<Block> {
        let (name, line) = (self.name()?, self.tokens[self.next].1);
        let block = self.blocks.entry(name).or_insert_with(|| (self.function.new_block(), line)).0;
        self.function.names.blocks.insert(block, name.into());
        Ok(block)
    }

    fn edge(&mut self) -> Result<EdgeId> {
        let target = self.block()?;
        let has_arguments = self.peek() == Token::Punctuation("(");
        let arguments =
            if has_arguments { self.enclosed("(", ")", Self::value)? } else { Vec::new() };
        Ok(self.function.new_edge(target, &arguments))
    }

    fn address(&mut self) -> Result<Address> {
        self.expect("[")?;
        let mut address = Address::new(self.value()?, 0);
        while self.eat("+") {
            if self
                .tokens
                .get(self.next + 1)
                .is_some_and(|after| after.0 == Token::Punctuation("*"))
            {
                address.index = Some(self.value()?);
                self.expect("*")?;
                address.stride = self.number()?;
            } else {
                address.offset = self.number()?;
            }
        }
        self.expect("]")?;
        Ok(address)
    }

    fn access(&mut self) -> Result<Access> {
        Ok(Access {
            alias: if self.eat("alias") { AliasClass(self.number()?) } else { AliasClass::ANY },
            immutable: self.eat("immutable"),
            initializing: self.eat("initializing"),
            barrier: self.eat("barrier"),
            ordering: self.optional_keyword(Ordering::from_name).unwrap_or(Ordering::Plain),
        })
    }

    fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.eat("->") { self.separated(Self::ty) } else { Ok(Vec::new()) }
    }

    fn call(&mut self) -> Result<Call> {
        let convention = self.keyword("`shim` or `registers`", Convention::from_name)?;
        let kind =
            self.keyword("`pure`, `read_only`, `leaf` or `safepoint`", CallKind::from_name)?;
        let name = self.text()?;
        let target = if self.peek() == Token::Punctuation("(") {
            self.symbol(&name)?
        } else {
            self.value()?
        };
        let arguments = self.enclosed("(", ")", Self::value)?;
        let callee =
            Callee { name: name.into(), convention, kind, results: self.result_types()?.into() };
        Ok(Call {
            callee: self.function.intern_callee(callee),
            target,
            arguments: self.function.value_list(&arguments),
            state: if self.eat("with") { Some(self.state()?) } else { None },
        })
    }

    fn position(&mut self) -> Result<Position> {
        if !self.eat("at") {
            return Ok(Position::UNKNOWN);
        }
        let file = self.text()?.into();
        let mut number = || self.expect(":").and_then(|()| self.number());
        let position = SourcePosition { file, line: number()?, guest_line: number()? };
        Ok(self.function.intern_position(position))
    }
}

/// Lines.
impl<'a> Parser<'a> {
    fn whole_function(&mut self) -> Result<()> {
        self.expect("func")?;
        self.function.name = self.text()?;
        let mut block = self.function.entry();
        self.parameters(block)?;
        self.function.result_types = self.result_types()?.into();
        self.expect("{")?;
        self.end_of_line()?;
        while !self.eat("}") {
            let length =
                self.tokens[self.next..].iter().position(|token| token.0 == Token::EndOfLine);
            let Some(length) = length else {
                return self.error("the function has no closing `}`".into());
            };
            let line = &self.tokens[self.next..self.next + length];
            if line.last().is_some_and(|token| token.0 == Token::Punctuation(":")) {
                block = self.label()?;
            } else {
                self.statement(block, line.iter().any(|token| token.0 == Token::Punctuation("=")))?;
            }
            self.end_of_line()?;
        }
        self.end_of_line()?;
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        let missing = self.blocks.iter().filter(|(_, (block, _))| !self.labelled.contains(block));
        if let Some((name, &(_, line))) = missing.min_by_key(|(_, (block, _))| *block) {
            return Err(ParseError { line, message: format!("there is no block `{name}`") });
        }
        let end = self.next;
        for (object, start) in std::mem::take(&mut self.virtuals) {
            self.next = start;
            let fields = self.enclosed("[", "]", |parser| {
                let offset = parser.number()?;
                parser.expect(":")?;
                Ok(VirtualField { offset, value: parser.value()? })
            })?;
            self.end_of_line()?;
            self.function.set_virtual_fields(object, &fields);
        }
        self.next = end;
        let names = self.values.keys().chain(self.states.keys()).chain(self.blocks.keys());
        let numbers = names
            .filter_map(|name| name.trim_start_matches(char::is_alphabetic).parse::<u32>().ok());
        self.function.names.first_free_number =
            numbers.max().map_or(0, |number| number as usize + 1);
        Ok(())
    }

    fn define(&mut self, name: &'a str, value: Value) -> Result<()> {
        if self.values.insert(name, value).is_some() {
            return self.error(format!("`{name}` is defined twice"));
        }
        self.function.names.values.insert(value, name.into());
        Ok(())
    }

    fn parameters(&mut self, block: Block) -> Result<()> {
        let parameter = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect(":")?;
            let ty = parser.ty()?;
            let value = parser.function.add_parameter(block, ty);
            parser.define(name, value)
        };
        self.enclosed("(", ")", parameter).map(drop)
    }

    fn label(&mut self) -> Result<Block> {
        let block = self.block()?;
        if !self.labelled.insert(block) {
            return self.error(format!("`{}` is defined twice", self.function.block_name(block)));
        }
        if self.peek() == Token::Punctuation("(") {
            self.parameters(block)?;
        }
        let cold = self.eat("cold");
        self.function.set_cold(block, cold);
        self.expect(":")?;
        Ok(block)
    }

    fn statement(&mut self, block: Block, has_results: bool) -> Result<()> {
        let mut names = Vec::new();
        if has_results {
            names = self.separated(Self::name)?;
            self.expect("=")?;
        }
        let mnemonic = self.keyword("an instruction", Some)?;
        match (mnemonic, &names[..]) {
            ("frame", &[name]) => return self.frame(name),
            ("virtual", &[name]) => return self.virtual_object(name),
            _ if self.function.terminator(block).is_some() => {
                return self.error("an instruction follows its block's terminator".into());
            }
            _ => {}
        }
        // An invoke's edges may use its results, so it is completed once those exist.
        let instruction = self.instruction(mnemonic)?;
        let inst = self.function.append(block, instruction);
        let results = self.function.results(inst);
        if results.len() != names.len() {
            return self.error(format!(
                "`{mnemonic}` has {} results here, not {}",
                results.len(),
                names.len()
            ));
        }
        names.into_iter().zip(results).try_for_each(|(name, value)| self.define(name, value))?;
        if let Instruction::Invoke { call, .. } = instruction {
            let mut edge = |keyword| self.expect(keyword).and_then(|()| self.edge());
            let invoke =
                Instruction::Invoke { call, normal: edge("to")?, exception: edge("catch")? };
            self.function[inst] = invoke;
        }
        let position = self.position()?;
        self.function.set_position(inst, position);
        Ok(())
    }

    fn frame(&mut self, name: &'a str) -> Result<()> {
        let (descriptor, values) = (self.number()?, self.enclosed("[", "]", Self::value)?);
        let parent = if self.eat("in") { Some(self.state()?) } else { None };
        let state = self.function.new_state(parent, descriptor, &values);
        self.function.names.states.insert(state, name.into());
        self.states
            .insert(name, state)
            .map_or(Ok(()), |_| self.error(format!("`{name}` is defined twice")))
    }

    fn virtual_object(&mut self, name: &'a str) -> Result<()> {
        let (header, size) = (self.number()?, self.after_comma(Self::number)?);
        let object = self.function.new_virtual(header, size);
        self.virtuals.push((object, self.next));
        while self.peek() != Token::EndOfLine {
            self.next += 1;
        }
        self.define(name, object)
    }

    fn instruction(&mut self, mnemonic: &str) -> Result<Instruction> {
        use Instruction::*;
        Ok(match mnemonic {
            "select" => Select {
                condition: self.value()?,
                if_true: self.next_value()?,
                if_false: self.next_value()?,
            },
            "box" => Box {
                tag: self.number()?,
                payload: self.eat(",").then(|| self.value()).transpose()?,
            },
            "tag_of" => TagOf { operand: self.value()? },
            "unbox" => Unbox { ty: self.ty()?, operand: self.value()? },
            "address_of" => AddressOf { operand: self.value()? },
            "from_address" => FromAddress { operand: self.value()? },
            "stack_slot" => StackSlot { size: self.number()? },
            "load" => Load { ty: self.ty()?, address: self.address()?, access: self.access()? },
            "store" => Store {
                address: self.address()?,
                value: self.next_value()?,
                access: self.access()?,
            },
            "atomic" => AtomicUpdate {
                op: self.keyword("an atomic operation", AtomicOp::from_name)?,
                address: self.address()?,
                operand: self.next_value()?,
                access: self.access()?,
            },
            "compare_exchange" => CompareExchange {
                address: self.address()?,
                expected: self.next_value()?,
                replacement: self.next_value()?,
                access: self.access()?,
            },
            "fence" => Fence { ordering: self.keyword("an ordering", Ordering::from_name)? },
            "allocate" => Allocate {
                header: self.number()?,
                size: self.next_value()?,
                zero_from: self.after_comma(Self::number)?,
            },
            "call" => Call(self.call()?),
            "guard" | "guard_not" => Guard {
                condition: self.value()?,
                expected: mnemonic == "guard",
                state: self.after_comma(Self::state)?,
                reason: self.reason()?,
            },
            "poll" => Poll {
                kind: self.keyword("`entry` or `loop`", PollKind::from_name)?,
                state: self.state()?,
            },
            "jump" => Jump { edge: self.edge()? },
            "branch" => Branch {
                condition: self.value()?,
                if_true: self.after_comma(Self::edge)?,
                if_false: self.after_comma(Self::edge)?,
                likelihood: self
                    .optional_keyword(Likelihood::from_name)
                    .unwrap_or(Likelihood::Even),
            },
            "switch" => {
                let value = self.value()?;
                self.expect(",")?;
                let cases = self.enclosed("[", "]", |parser| {
                    let value = parser.number()?;
                    parser.expect(":")?;
                    Ok(Case { value, edge: parser.edge()? })
                })?;
                Switch {
                    value,
                    cases: self.function.case_list(&cases),
                    default: self.after_comma(Self::edge)?,
                }
            }
            "return" => {
                let bare = matches!(self.peek(), Token::EndOfLine | Token::Word("at"));
                let values = if bare { Vec::new() } else { self.separated(Self::value)? };
                Return { values: self.function.value_list(&values) }
            }
            "tail_call" => TailCall(self.call()?),
            "invoke" => {
                Invoke { call: self.call()?, normal: EdgeId::new(0), exception: EdgeId::new(0) }
            }
            "deoptimize" => Deoptimize { state: self.state()?, reason: self.reason()? },
            "unreachable" => Unreachable,
            _ => return self.operator(mnemonic),
        })
    }

    fn operator(&mut self, mnemonic: &str) -> Result<Instruction> {
        if let Some(op) = UnaryOp::from_name(mnemonic) {
            Ok(Instruction::Unary { op, operand: self.value()? })
        } else if let Some(op) = BinaryOp::from_name(mnemonic) {
            Ok(Instruction::Binary { op, left: self.value()?, right: self.next_value()? })
        } else if let Some(op) = CompareOp::from_name(mnemonic) {
            Ok(Instruction::Compare { op, left: self.value()?, right: self.next_value()? })
        } else if let Some(op) = OverflowOp::from_name(mnemonic) {
            Ok(Instruction::Overflows { op, left: self.value()?, right: self.next_value()? })
        } else if let Some(op) = ConvertOp::from_name(mnemonic) {
            Ok(Instruction::Convert { op, to: self.ty()?, operand: self.value()? })
        } else {
            self.error(format!("there is no instruction `{mnemonic}`"))
        }
    }
}
