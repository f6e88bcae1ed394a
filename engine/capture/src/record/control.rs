//! Blocks, conditions, loops and the ways out of them.

use gradal_ir::{BinaryOp, CompareOp, Type};

use super::builder::Label;
use super::operator::ordering_op;
use super::place::{Memory, Place};
use super::syntax::Node;
use super::value::{Registers, Value};
use super::{Flow, Recorder, Stop, reached};
use crate::data::{Form, description_of};
use crate::generic::Register;
use crate::twin::Known;

/// Where paths meet, each bringing a value.
pub(super) struct Join {
    label: Label,
    /// Made by the first path to arrive.
    value: Option<Value>,
}

impl Join {
    pub fn new(recorder: &mut Recorder<'_>) -> Join {
        Join { label: recorder.builder.label(), value: None }
    }
}

/// A loop or a labelled block.
pub(super) struct Scope {
    exit: Join,
    latch: Label,
}

impl Recorder<'_> {
    pub(super) fn control(&mut self, node: &Node) -> Flow<Value> {
        match node.head {
            "block" => {
                let Some((tail, statements)) = node.items.split_last() else {
                    return Ok(Value::unit());
                };
                statements.iter().try_for_each(|statement| self.expression(statement).map(drop))?;
                self.expression_or_unit(tail)
            }
            "declare" => {
                self.locals[node[0].position()] = None;
                Ok(Value::unit())
            }
            "define" => {
                let value = self.expression(&node[2])?;
                self.define(node, &value);
                Ok(Value::unit())
            }
            "let" => {
                let failed = self.builder.label();
                let matched = self.builder.label();
                reached(self.test_pattern(&node[0], &node[1], matched, failed))?;
                if self.builder.start(failed) {
                    let otherwise =
                        node[2].present().map(|otherwise| reached(self.expression(otherwise)));
                    if !matches!(otherwise.transpose()?, Some(None)) {
                        reached(self.trap::<()>("an irrefutable pattern did not match"))?;
                    }
                }
                self.start(matched).map(|()| Value::unit())
            }
            "if" => self.either(&node[0], |this, taken| {
                this.expression_or_unit(&node[if taken { 1 } else { 2 }])
            }),
            "and" | "or" | "matches" => self.either(node, |this, taken| {
                Ok(Value::boolean(this.builder.constant(Type::BOOL, taken.into())))
            }),
            "match" => self.match_expression(node),
            "labelled" => {
                self.enter_scope();
                let value = self.expression(&node[0]);
                let mut exit = self.leave_scope().exit;
                self.deliver(&mut exit, value)?;
                self.merge(exit)
            }
            "loop" => self.repeat(node, |_, _| Ok(()), |_, _| {}),
            "while" => self.repeat(node, |this, done| this.require(&node[2], done), |_, _| {}),
            "range" => self.range_loop(node),
            "each" => self.slice_loop(node),
            "break" => {
                let value = self.expression_or_unit(&node[1])?;
                let exit = &mut self.scopes[node[0].position()].exit;
                let mut join = Join { label: exit.label, value: exit.value.take() };
                self.deliver(&mut join, Ok(value))?;
                self.scopes[node[0].position()].exit = join;
                Err(Stop::Diverged)
            }
            "continue" => {
                self.builder.jump(self.scopes[node[0].position()].latch);
                Err(Stop::Diverged)
            }
            "return" => {
                let value = self.expression_or_unit(&node[0])?;
                self.leave(&value)
            }
            "try" => self.question_mark(&node[0]),
            other => unreachable!("the macros write no `{other}`"),
        }
    }

    fn expression_or_unit(&mut self, node: &Node) -> Flow<Value> {
        node.present().map_or_else(|| Ok(Value::unit()), |node| self.expression(node))
    }

    /// Gives a value to the local that `(_ slot mutable ..)` names.
    pub(super) fn define(&mut self, binding: &Node, value: &Value) {
        let own = if binding[1].number() == 1 { self.duplicate(value) } else { value.clone() };
        self.locals[binding[0].position()] = Some(own);
    }

    /// Ends a path at `join`, unless it has ended already.
    pub(super) fn deliver(&mut self, join: &mut Join, value: Flow<Value>) -> Flow<()> {
        if let Some(value) = reached(value)? {
            let target = join.value.get_or_insert_with(|| self.fresh(value.ty));
            self.assign(target, &value)?;
            self.builder.jump(join.label);
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, join: Join) -> Flow<Value> {
        self.start(join.label).map(|()| join.value.unwrap_or_else(Value::unit))
    }

    fn either(
        &mut self,
        condition: &Node,
        mut arm: impl FnMut(&mut Self, bool) -> Flow<Value>,
    ) -> Flow<Value> {
        let (mut join, then, otherwise) =
            (Join::new(self), self.builder.label(), self.builder.label());
        reached(self.condition(condition, then, otherwise))?;
        for (label, taken) in [(then, true), (otherwise, false)] {
            let value = self.start(label).and_then(|()| arm(self, taken));
            self.deliver(&mut join, value)?;
        }
        self.merge(join)
    }

    /// Ends the block, and any that it adds, by going to one of the labels.
    fn condition(&mut self, node: &Node, then: Label, otherwise: Label) -> Flow<()> {
        self.at(node, |this| match node.head {
            "and" => {
                this.require(&node[0], otherwise)?;
                this.condition(&node[1], then, otherwise)
            }
            "or" => {
                let second = this.builder.label();
                reached(this.condition(&node[0], then, second))?;
                this.start(second)?;
                this.condition(&node[1], then, otherwise)
            }
            "not" => this.condition(&node[0], otherwise, then),
            "matches" => this.test_pattern(&node[0], &node[1], then, otherwise),
            "bool" | "constant" => {
                let holds = match node.head {
                    "bool" => node[0].number() == 1,
                    _ => matches!(this.fact(&node[0]), Known::Constant(_, words) if words[0] == 1),
                };
                this.builder.jump(if holds { then } else { otherwise });
                Ok(())
            }
            _ => this
                .expression(node)
                .map(|value| this.builder.branch(value.first(), then, otherwise)),
        })
    }

    /// Goes on only if the condition holds.
    pub(super) fn require(&mut self, condition: &Node, otherwise: Label) -> Flow<()> {
        let holds = self.builder.label();
        reached(self.condition(condition, holds, otherwise))?;
        self.start(holds)
    }

    fn question_mark(&mut self, operand: &Node) -> Flow<Value> {
        let value = self.expression(operand)?;
        let success = usize::from(value.ty.variants()[1].name == "Some");
        let (failure, failed, succeeded) =
            (1 - success, self.builder.label(), self.builder.label());
        self.switch_on_variant(&value, &[(success, succeeded)], failed);
        self.start(failed)?;
        let ty = self.callee.result_type;
        let variant = &ty.variants()[failure];
        let error: Vec<Value> =
            (0..variant.fields.len()).map(|field| self.extract(&value, failure, field)).collect();
        let result = self.construct(ty, variant, &error);
        reached(self.leave::<()>(&result))?;
        self.start(succeeded)?;
        Ok(self.extract(&value, success, 0))
    }

    fn enter_scope(&mut self) -> Label {
        let scope = Scope { exit: Join::new(self), latch: self.builder.label() };
        let exit = scope.exit.label;
        self.scopes.push(scope);
        exit
    }

    fn leave_scope(&mut self) -> Scope {
        self.scopes.pop().expect("scopes nest")
    }

    /// `(_ explode body ..)`. `begin` runs in the header and `advance` in the latch; each may leave by the label.
    fn repeat(
        &mut self,
        node: &Node,
        begin: impl FnOnce(&mut Self, Label) -> Flow<()>,
        advance: impl FnOnce(&mut Self, Label),
    ) -> Flow<Value> {
        let header = self.builder.enter_loop();
        self.first_header.get_or_insert(header);
        let done = self.enter_scope();
        let body = begin(self, done).and_then(|()| self.expression(&node[1]));
        let Scope { exit, latch } = self.leave_scope();
        if reached(body)?.is_some() {
            self.builder.jump(latch);
        }
        if self.builder.start(latch) {
            advance(self, done);
            self.builder.close_loop(header, node[0].number() == 1);
        }
        self.merge(exit)
    }

    /// `(range explode body slot fact adapters start end inclusive)`
    fn range_loop(&mut self, node: &Node) -> Flow<Value> {
        let (start, end) = (self.expression(&node[5])?, self.expression(&node[6])?);
        if !matches!(start.ty.form, Form::Integer { .. }) || start.ty.name == "char" {
            return self.fail("captured code counts only through integers");
        }
        let ty = start.ty;
        self.counted_loop(node, &start, end.first(), node[7].number() == 1, |_, position| {
            Ok(Value::scalar(ty, position))
        })
    }

    /// `(each explode body slot fact adapters fact base)`
    fn slice_loop(&mut self, node: &Node) -> Flow<Value> {
        let (slice, element) = self.slice(&node[5], &node[6])?;
        let has = |adapter| node[4].items.iter().any(|other| other.head == adapter);
        let mut ty = self.type_fact(&node[3]);
        if has("enumerate") {
            ty = ty.variants()[0].fields[1].ty;
        }
        let start = Value::scalar(description_of::<usize>(), self.builder.constant(Type::I64, 0));
        self.counted_loop(node, &start, slice.length(), false, |this, position| {
            let address = this.builder.element(slice.address, position, element);
            if has("copied") {
                return this.read(&Place::Memory(Memory { address, extra: None, ..slice }), ty);
            }
            Ok(Value::scalar(ty, address))
        })
    }

    /// Visits the positions from `start` to `end`, in the direction and with the numbering that the adapters ask for.
    fn counted_loop(
        &mut self,
        node: &Node,
        start: &Value,
        end: Register,
        inclusive: bool,
        item_at: impl FnOnce(&mut Self, Register) -> Flow<Value>,
    ) -> Flow<Value> {
        let adapter = |name| node[4].items.iter().position(|other| other.head == name);
        let (reversed, numbered) = (adapter("rev"), adapter("enumerate"));
        let (ty, start) = (start.ty, start.first());
        let (first, last, step) = if reversed.is_some() {
            (end, start, BinaryOp::Sub)
        } else {
            (start, end, BinaryOp::Add)
        };
        let counter = self.builder.duplicate(first);
        // A half-open range is stepped through from its open end, before the body; that keeps the counter in range.
        let steps_early = reversed.is_some() && !inclusive;

        let begin = |this: &mut Self, done| {
            let (lower, upper) = if reversed.is_some() { (last, counter) } else { (counter, last) };
            let inside = this.builder.compare(ordering_op(ty, inclusive), lower, upper);
            this.builder.require(inside, true, done);
            let position = if steps_early {
                this.builder.binary_with(step, counter, 1)
            } else {
                this.builder.duplicate(counter)
            };
            let mut item = item_at(this, position)?;
            if numbered.is_some() {
                let (lower, upper) = if reversed.is_some() && reversed < numbered {
                    (counter, end)
                } else {
                    (start, position)
                };
                let distance = this.builder.binary(BinaryOp::Sub, upper, lower);
                let mut registers =
                    Registers::from_slice(&[this.builder.cast(distance, false, Type::I64, false)]);
                registers.extend(item.registers);
                item = Value { ty: this.type_fact(&node[3]), registers };
            }
            this.locals[node[2].position()] = Some(item);
            Ok(())
        };
        let advance = |this: &mut Self, done| {
            if inclusive {
                let finished = this.builder.compare(CompareOp::Equal, counter, last);
                this.builder.require(finished, false, done);
            }
            let next = this.builder.binary_with(step, counter, 1);
            this.builder.copy(&[counter], &[next]);
        };
        self.repeat(node, begin, advance)
    }
}
