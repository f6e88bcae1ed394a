//! Turns a twin's syntax and facts into generic IR.
//!
//! Every value carries its type's description, and types are compared wherever two values meet. So a conversion that
//! rustc made and the twin did not see is an error, not a wrong result.
//!
//! A value's registers keep their contents for as long as the value is in use: reading a `mut` local copies it.

mod builder;
mod built_in;
mod control;
mod expression;
mod operator;
mod pattern;
mod place;
mod syntax;
mod tidy;
mod value;

use std::sync::OnceLock;

use builder::{Builder, Label};
use syntax::Node;
use value::Value;

use crate::data::Description;
use crate::generic::{Function, Location};
use crate::twin::{Body, Known};
use crate::{Callee, CaptureError};

/// Why recording does not go on after an expression.
enum Stop {
    /// The expression never yields, and no block is open.
    Diverged,
    Error(CaptureError),
}

type Flow<T> = Result<T, Stop>;

struct Recorder<'a> {
    callee: &'a Callee,
    facts: &'a [Known],
    overflow_checks: bool,
    builder: Builder,
    /// By the number that the syntax gives each.
    locals: Vec<Option<Value>>,
    /// The enclosing loops and labelled blocks, outermost first.
    scopes: Vec<control::Scope>,
    /// The header of the first loop.
    first_header: Option<Label>,
}

pub(crate) fn record(callee: &Callee, body: &Body) -> Result<Function, CaptureError> {
    if body.hidden {
        let message = format!(
            "an inherent method that has no twin hides `{}`; capture it or rename it",
            callee.name
        );
        return Err(CaptureError { location: callee.location, message });
    }
    let facts: Vec<Known> = body.facts.iter().copied().flatten().map(|fact| fact()).collect();
    let syntax = Node::parse(body.syntax);
    let mut recorder = Recorder {
        callee,
        facts: &facts,
        overflow_checks: body.overflow_checks,
        builder: Builder::default(),
        locals: vec![None; syntax[0].position()],
        scopes: Vec::new(),
        first_header: None,
    };
    let mut parameters = Vec::new();
    for (index, ty) in callee.parameter_types.iter().enumerate() {
        let value = recorder.fresh(ty);
        parameters.extend(&value.registers);
        recorder.locals[index] = Some(value);
    }
    recorder.builder.line = syntax.line;
    let outcome: Flow<()> =
        recorder.expression(&syntax[1]).and_then(|result| recorder.leave(&result));
    if let Err(Stop::Error(error)) = outcome {
        return Err(error);
    }

    let Recorder { mut builder, first_header, .. } = recorder;
    let mut function = Function {
        name: callee.name,
        location: callee.location,
        parameters,
        results: callee.results.iter().map(|scalar| scalar.ty).collect(),
        blocks: builder.finish(),
        dispatch_header: first_header
            .filter(|_| callee.dispatch)
            .map(|header| builder.block_of(header)),
        registers: builder.registers,
        loops: builder.loops,
        liveness: OnceLock::new(),
    };
    tidy::tidy(&mut function);
    Ok(function)
}

/// Lets an error through, and says whether `flow` goes on.
fn reached<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Err(Stop::Diverged) => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Recorder<'a> {
    fn fail<T>(&self, message: impl Into<String>) -> Flow<T> {
        let location = Location { line: self.builder.line, ..self.callee.location };
        Err(Stop::Error(CaptureError { location, message: message.into() }))
    }

    fn fact(&self, index: &Node) -> &'a Known {
        &self.facts[index.position()]
    }

    fn type_fact(&self, index: &Node) -> &'static Description {
        let (Known::Type(ty) | Known::Constant(ty, _)) = self.fact(index) else {
            mismatched_fact()
        };
        ty
    }

    fn expect_type(&self, value: &Value, expected: &Description) -> Flow<()> {
        if value.ty.is_same_type(expected) {
            return Ok(());
        }
        self.fail(format!(
            "cannot capture the implicit conversion of `{}` to `{}`",
            value.ty.name, expected.name
        ))
    }

    fn start(&mut self, label: Label) -> Flow<()> {
        if self.builder.start(label) { Ok(()) } else { Err(Stop::Diverged) }
    }

    /// Attributes what `record` emits, outside its subexpressions, to the line of `node`.
    fn at<T>(&mut self, node: &Node, record: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.builder.line, node.line);
        let result = record(self);
        self.builder.line = outer;
        result
    }
}

#[track_caller]
fn mismatched_fact() -> ! {
    unreachable!("a twin's facts follow its syntax")
}
