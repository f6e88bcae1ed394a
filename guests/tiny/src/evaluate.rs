//! The interpreter, from which Gradal makes the compiler.
//!
//! A node puts its value in a slot of the frame, and uses the slots after that for its operands. It could not keep
//! them in Rust's variables: evaluating another node may collect, which ends the borrow that every value holds. In
//! compiled code the frame does not exist, so this costs nothing there.

use gradal_framework::{
    Data, Exit, Field, Frame, Gc, Language, Loop, Mutator, Outcome, Replacement, Slot, Thrown,
    capture,
};

use crate::builtins;
use crate::error::throw;
use crate::globals::Globals;
use crate::tree::{Call, Code, Constants, Node, While};
use crate::value::{Pair, Value};

pub struct Tiny;

/// Whether a function goes on after a node.
#[derive(Clone, Copy, Data)]
enum Next {
    Continue,
    /// A call has been prepared to take the function's place.
    Leave(Exit),
}

#[capture]
impl Language for Tiny {
    type Value<'m> = Value<'m>;
    type Code = Code;
    type Constants<'m> = Constants<'m>;
    type Realm<'m> = Globals;

    fn execute(mutator: &mut Mutator<Self>, code: &Code, frame: Frame<'_, Self>) -> Exit {
        frame.receive(mutator, Slot::new(0), code.parameters.into());
        let result = Slot::new(code.parameters);
        match code.body.evaluate(mutator, frame, result) {
            Ok(Next::Continue) => {
                mutator.transfer_one(frame.get(mutator, result));
                Exit::Return
            }
            Ok(Next::Leave(exit)) => exit,
            Err(Thrown) => Exit::Throw,
        }
    }

    #[native]
    fn stack_overflow(_: &mut Mutator<Self>, _again: bool) -> Thrown {
        throw(0, "stack overflow")
    }

    #[native]
    fn at_safepoint(mutator: &mut Mutator<Self>) -> Outcome {
        if mutator.take_interrupt() { Err(throw(0, "interrupted")) } else { Ok(()) }
    }

    #[native]
    fn name(code: &Code) -> String {
        code.name.clone()
    }

    /// A position is a line, and only a loop begins an instruction. It is that loop's only one.
    #[native]
    fn loop_end(_: &Code, position: usize) -> Option<usize> {
        Some(position)
    }

    #[native]
    fn line(_: &Code, position: usize) -> u32 {
        position as u32
    }
}

#[capture]
impl Node {
    /// The partial evaluator knows `self`, so it keeps one arm, and inlines the children in their turn.
    fn evaluate(
        &self,
        mutator: &mut Mutator<Tiny>,
        frame: Frame<'_, Tiny>,
        to: Slot,
    ) -> Outcome<Next> {
        let value = match self {
            Node::Nil => Value::Nil,
            Node::Boolean(value) => Value::Boolean(*value),
            Node::Integer(number) => Value::Integer(*number),
            Node::Float(number) => Value::Float(*number),
            Node::Local(local) => frame.get(mutator, Slot::new(*local)),
            Node::Assign { local, value } => {
                value.evaluate(mutator, frame, to)?;
                frame.set(Slot::new(*local), frame.get(mutator, to));
                return Ok(Next::Continue);
            }
            Node::Sequence(steps) => {
                let mut last = to;
                #[explode]
                for (slot, step) in steps {
                    last = Slot::new(*slot);
                    if let Next::Leave(exit) = step.evaluate(mutator, frame, last)? {
                        return Ok(Next::Leave(exit));
                    }
                }
                frame.get(mutator, last)
            }
            Node::If { profile, parts } => {
                parts[0].evaluate(mutator, frame, to)?;
                // Choosing a child first, for one call to evaluate, would merge two constants into a variable.
                return if profile.test(frame.get(mutator, to).is_true()) {
                    parts[1].evaluate(mutator, frame, to)
                } else {
                    parts[2].evaluate(mutator, frame, to)
                };
            }
            Node::While(repetition) => {
                repetition.run(mutator, frame, repetition.line as usize)?;
                Value::Nil
            }
            Node::Arithmetic(arithmetic, operands) => {
                evaluate_all(&**operands, mutator, frame, to)?;
                arithmetic.apply(frame.get(mutator, to), frame.get(mutator, to.plus(1)))?
            }
            Node::Pair(operands) => {
                evaluate_all(&**operands, mutator, frame, to)?;
                let (first, rest) =
                    (Field::new(frame.get(mutator, to)), frame.get(mutator, to.plus(1)));
                Value::Pair(mutator.heap().allocate(Pair { first, rest }))
            }
            Node::First { line, pair } => {
                pair.evaluate(mutator, frame, to)?;
                expect_pair(*line, frame.get(mutator, to))?.first.get()
            }
            Node::Rest { line, pair } => {
                pair.evaluate(mutator, frame, to)?;
                expect_pair(*line, frame.get(mutator, to))?.rest
            }
            Node::SetFirst { line, operands } => {
                evaluate_all(&**operands, mutator, frame, to)?;
                let value = frame.get(mutator, to.plus(1));
                expect_pair(*line, frame.get(mutator, to))?.first.set(mutator.heap(), value);
                value
            }
            Node::Define { global, function } => {
                let constants = &frame.target(mutator).contents().constants;
                constants.globals[*global].define(mutator, constants.functions[*function]);
                Value::Nil
            }
            Node::Fiber { line, global } => builtins::new_fiber(
                mutator,
                frame.target(mutator).constants.globals[*global].function(*line)?,
            ),
            Node::Builtin { line, builtin, arguments } => {
                evaluate_all(arguments, mutator, frame, to)?;
                frame.set_position(*line as usize);
                frame.send(mutator, to, arguments.len());
                builtins::apply(mutator, *builtin, *line)?;
                mutator.transfer_get(0)
            }
            Node::Call(call) => return call.evaluate(mutator, frame, to),
        };
        frame.set(to, value);
        Ok(Next::Continue)
    }
}

/// Evaluates `nodes` into consecutive slots.
#[capture]
fn evaluate_all(
    nodes: &[Node],
    mutator: &mut Mutator<Tiny>,
    frame: Frame<'_, Tiny>,
    first: Slot,
) -> Outcome {
    #[explode]
    for (index, node) in nodes.iter().enumerate() {
        node.evaluate(mutator, frame, first.plus(index))?;
    }
    Ok(())
}

#[capture]
fn expect_pair(line: u32, value: Value<'_>) -> Outcome<Gc<'_, Pair<'_>>> {
    let Value::Pair(pair) = value else { return Err(throw(line, "the value is not a pair")) };
    Ok(pair)
}

#[capture]
impl Call {
    fn evaluate(
        &self,
        mutator: &mut Mutator<Tiny>,
        frame: Frame<'_, Tiny>,
        to: Slot,
    ) -> Outcome<Next> {
        evaluate_all(&self.arguments, mutator, frame, to)?;
        let function = frame.target(mutator).constants.globals[self.global].function(self.line)?;
        let callee = self.site.select(mutator, function);
        frame.set_position(self.line as usize);
        frame.send(mutator, to, self.arguments.len());
        if self.is_tail {
            return Ok(Next::Leave(mutator.tail_call(callee)));
        }
        mutator.prepare_call(callee);
        mutator.call()?;
        frame.receive(mutator, to, 1);
        Ok(Next::Continue)
    }
}

#[capture]
impl Loop<Tiny> for While {
    type Outcome = Outcome;

    #[dispatch]
    fn run(&self, mutator: &mut Mutator<Tiny>, frame: Frame<'_, Tiny>, position: usize) -> Outcome {
        loop {
            // Otherwise compiled code would carry the last iteration's temporaries into the next.
            #[explode]
            for slot in self.first_slot..self.end_slot {
                frame.set(Slot::new(slot), Value::Nil);
            }
            frame.begin_instruction(position);
            mutator.poll()?;
            let to = Slot::new(self.first_slot);
            self.condition.evaluate(mutator, frame, to)?;
            if !frame.get(mutator, to).is_true() {
                return Ok(());
            }
            self.body.evaluate(mutator, frame, to)?;
            if self.site.is_due()
                && let Replacement::Finished(outcome) =
                    mutator.replace_on_stack(&self.site, self, frame, position)
            {
                return outcome;
            }
        }
    }
}
