//! Turns forms into functions, and gives each local and temporary its slot.

use gradal_framework::{Mutator, TargetShape};

use crate::arithmetic::{Arithmetic, Operator};
use crate::builtins::Builtin;
use crate::reader::{Form, Kind};
use crate::tree::{Call, Code, Constants, Function, Node, While};
use crate::{Error, Tiny};

const MAXIMUM_SLOTS: usize = 1000;
/// The words that start a form which is not a call, beside the operators.
const KEYWORDS: [&str; 11] =
    ["define", "do", "fiber", "first", "if", "let", "pair", "rest", "set", "set-first", "while"];

/// The state of one function.
struct Parser<'s, 'm> {
    mutator: &'m Mutator<Tiny>,
    constants: Constants<'m>,
    /// Those in scope, with their slots.
    locals: Vec<(&'s str, u16)>,
    /// One past the highest slot used so far.
    end_slot: u16,
    nodes: u32,
}

pub fn parse<'m>(mutator: &'m Mutator<Tiny>, program: &[Form<'_>]) -> Result<Function<'m>, Error> {
    function(mutator, 1, "program", &[], program)
}

fn function<'s, 'm>(
    mutator: &'m Mutator<Tiny>,
    line: u32,
    name: &str,
    parameters: &[Form<'s>],
    body: &[Form<'s>],
) -> Result<Function<'m>, Error> {
    let mut parser = Parser {
        mutator,
        constants: Constants::default(),
        locals: Vec::new(),
        end_slot: 0,
        nodes: 0,
    };
    for (index, parameter) in parameters.iter().enumerate() {
        let slot = parser.slot(line, index)?;
        parser.locals.push((name_in(parameter)?, slot));
    }
    let body = parser.sequence(line, body, parameters.len(), true)?;
    let code = Code {
        name: name.into(),
        parameters: parameters.len() as u16,
        slots: parser.end_slot,
        body,
    };
    Ok(mutator.new_target(
        TargetShape { frame_slots: parser.end_slot, size: parser.nodes },
        code,
        parser.constants,
    ))
}

fn literal(word: &str) -> Option<Node> {
    match word {
        "nil" => Some(Node::Nil),
        "true" | "false" => Some(Node::Boolean(word == "true")),
        _ if !word.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit()) => {
            None
        }
        _ => word.parse().map(Node::Integer).ok().or_else(|| word.parse().map(Node::Float).ok()),
    }
}

fn operator(word: &str) -> Option<Operator> {
    Some(match word {
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "%" => Operator::Remainder,
        "<" => Operator::Less,
        "=" => Operator::Equal,
        _ => return None,
    })
}

fn is_reserved(word: &str) -> bool {
    KEYWORDS.contains(&word) || operator(word).is_some() || Builtin::named(word).is_some()
}

fn name_in<'s>(form: &Form<'s>) -> Result<&'s str, Error> {
    match form.kind {
        Kind::Word(word) if literal(word).is_none() && !is_reserved(word) => Ok(word),
        _ => Err(Error::new(form.line, "expected a name")),
    }
}

impl<'s> Parser<'s, '_> {
    /// Makes sure that the frame has the slot at `index`.
    fn slot(&mut self, line: u32, index: usize) -> Result<u16, Error> {
        if index >= MAXIMUM_SLOTS {
            return Err(Error::new(
                line,
                format!("the function needs more than {MAXIMUM_SLOTS} slots"),
            ));
        }
        self.end_slot = self.end_slot.max(index as u16 + 1);
        Ok(index as u16)
    }

    fn local(&self, form: &Form<'s>) -> Result<u16, Error> {
        let name = name_in(form)?;
        let found = self.locals.iter().rfind(|local| local.0 == name);
        found
            .map(|local| local.1)
            .ok_or_else(|| Error::new(form.line, format!("there is no local `{name}`")))
    }

    fn global(&mut self, name: &str) -> usize {
        self.constants.globals.push(self.mutator.realm().find(self.mutator.heap(), name));
        self.constants.globals.len() - 1
    }

    fn sequence(
        &mut self,
        line: u32,
        forms: &[Form<'s>],
        mut to: usize,
        is_tail: bool,
    ) -> Result<Node, Error> {
        self.slot(line, to)?;
        let (outer, mut steps) = (self.locals.len(), Vec::new());
        for (index, form) in forms.iter().enumerate() {
            let slot = self.slot(form.line, to)?;
            if let Kind::List(list) = &form.kind
                && let [Form { kind: Kind::Word("let"), .. }, name, value] = &list[..]
            {
                steps.push((slot, self.node(value, to, false)?));
                self.locals.push((name_in(name)?, slot));
                to += 1;
            } else {
                steps.push((slot, self.node(form, to, is_tail && index + 1 == forms.len())?));
            }
        }
        self.locals.truncate(outer);
        Ok(if steps.is_empty() { Node::Nil } else { Node::Sequence(steps) })
    }

    /// A node that is evaluated into the slot `to`.
    fn node(&mut self, form: &Form<'s>, to: usize, is_tail: bool) -> Result<Node, Error> {
        let line = form.line;
        let first_slot = self.slot(line, to)?;
        self.nodes += 1;
        let (head, arguments) = match &form.kind {
            Kind::Word(word) => {
                return literal(word).map_or_else(|| self.local(form).map(Node::Local), Ok);
            }
            Kind::List(list) => match &list[..] {
                [Form { kind: Kind::Word(head), .. }, arguments @ ..] => (*head, arguments),
                _ => {
                    return Err(Error::new(
                        line,
                        "a list starts with a keyword or the name of a function",
                    ));
                }
            },
        };
        Ok(match (head, arguments) {
            (_, [left, right]) if let Some(operator) = operator(head) => {
                Node::Arithmetic(Arithmetic::new(line, operator), self.operands(left, right, to)?)
            }
            ("pair", [first, rest]) => Node::Pair(self.operands(first, rest, to)?),
            ("first", [pair]) => Node::First { line, pair: Box::new(self.node(pair, to, false)?) },
            ("rest", [pair]) => Node::Rest { line, pair: Box::new(self.node(pair, to, false)?) },
            ("set-first", [pair, value]) => {
                Node::SetFirst { line, operands: self.operands(pair, value, to)? }
            }
            ("set", [name, value]) => Node::Assign {
                local: self.local(name)?,
                value: Box::new(self.node(value, to, false)?),
            },
            ("do", _) => self.sequence(line, arguments, to, is_tail)?,
            ("if", [condition, then, otherwise]) => {
                let condition = self.node(condition, to, false)?;
                let parts =
                    [condition, self.node(then, to, is_tail)?, self.node(otherwise, to, is_tail)?];
                Node::If { profile: Default::default(), parts: Box::new(parts) }
            }
            ("while", [condition, body @ ..]) => {
                let outer_end = std::mem::take(&mut self.end_slot);
                let (condition, body) =
                    (self.node(condition, to, false)?, self.sequence(line, body, to, false)?);
                let end_slot = self.end_slot;
                self.end_slot = end_slot.max(outer_end);
                Node::While(Box::new(While {
                    line,
                    site: Default::default(),
                    first_slot,
                    end_slot,
                    condition,
                    body,
                }))
            }
            ("define", [Form { kind: Kind::List(header), .. }, body @ ..])
                if !header.is_empty() =>
            {
                let name = name_in(&header[0])?;
                self.constants.functions.push(function(
                    self.mutator,
                    line,
                    name,
                    &header[1..],
                    body,
                )?);
                Node::Define {
                    global: self.global(name),
                    function: self.constants.functions.len() - 1,
                }
            }
            ("fiber", [name]) => Node::Fiber { line, global: self.global(name_in(name)?) },
            _ if let Some(builtin) = Builtin::named(head) => {
                Node::Builtin { line, builtin, arguments: self.arguments(arguments, to)? }
            }
            ("let", [_, _]) => {
                return Err(Error::new(line, "`let` belongs directly in a sequence"));
            }
            _ if is_reserved(head) => {
                return Err(Error::new(line, format!("`{head}` has the wrong parts")));
            }
            _ => {
                let global = self.global(name_in(&Form { line, kind: Kind::Word(head) })?);
                let arguments = self.arguments(arguments, to)?;
                Node::Call(Box::new(Call {
                    line,
                    site: Default::default(),
                    global,
                    arguments,
                    is_tail,
                }))
            }
        })
    }

    fn arguments(&mut self, forms: &[Form<'s>], to: usize) -> Result<Vec<Node>, Error> {
        (to..).zip(forms).map(|(slot, form)| self.node(form, slot, false)).collect()
    }

    fn operands(
        &mut self,
        left: &Form<'s>,
        right: &Form<'s>,
        to: usize,
    ) -> Result<Box<[Node; 2]>, Error> {
        Ok(Box::new([self.node(left, to, false)?, self.node(right, to + 1, false)?]))
    }
}
