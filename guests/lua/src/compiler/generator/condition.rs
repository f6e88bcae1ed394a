//! Generates expressions for their truth, and the operators whose values come from branching.

use super::Generator;
use super::expression::{Operand, plain_register};
use crate::bytecode::{CompareOp, ConstantCompareOp, Instruction, Register, UnaryOp};
use crate::compiler::ast::{Chain, Comparison, Expression, ExpressionKind, Label, Operator, Step};

/// The comparison that an expression ends with, if its value is that comparison's.
fn final_comparison<'a>(expression: &Expression<'a>) -> Option<(&'a Chain<'a>, Comparison)> {
    let ExpressionKind::Chain(chain) = expression.kind else { return None };
    let Operator::Compare(comparison) = chain.steps.last()?.operator else { return None };
    Some((chain, comparison))
}

fn is_boolean(expression: &Expression) -> bool {
    matches!(expression.kind, ExpressionKind::Unary(UnaryOp::Not, ..))
        || final_comparison(expression).is_some()
}

impl<'a> Generator<'a, '_, '_> {
    /// Jumps to `label` if the truth of the expression equals `expect`, and otherwise falls through.
    pub(super) fn branch(&mut self, expression: &Expression<'a>, expect: bool, label: Label) {
        let mark = self.free;
        match expression.kind {
            ExpressionKind::Literal(literal) if literal.is_true() == expect => {
                self.jump(label, expression.line)
            }
            ExpressionKind::Literal(_) => {}
            ExpressionKind::Unary(UnaryOp::Not, _, operand) => self.branch(operand, !expect, label),
            ExpressionKind::Logical { stop_at, operands: [others @ .., last] } => {
                let skip = self.new_label();
                for operand in others {
                    self.branch(operand, stop_at, if stop_at == expect { label } else { skip });
                }
                self.branch(last, expect, label);
                self.bind(skip);
            }
            _ => match final_comparison(expression) {
                Some((chain, comparison)) => {
                    let (left, step) = self.chain_prefix(&chain.first, chain.steps);
                    self.compare(left, comparison, step, expect, label);
                }
                None => {
                    let operand = self.register(expression);
                    self.emit(
                        Instruction::Test { operand, expect, target: label.id },
                        expression.line,
                    );
                }
            },
        }
        self.free = mark;
    }

    fn compare(
        &mut self,
        left: Operand,
        comparison: Comparison,
        step: &Step<'a>,
        expect: bool,
        label: Label,
    ) {
        let (line, target) = (step.line, label.id);
        let right = self.operand(&step.operand);
        let expect = expect != (comparison == Comparison::NotEqual);
        let (op, left, right) = match comparison {
            Comparison::Equal | Comparison::NotEqual => (CompareOp::Equal, left, right),
            Comparison::Less => (CompareOp::Less, left, right),
            Comparison::LessEqual => (CompareOp::LessEqual, left, right),
            Comparison::Greater => (CompareOp::Less, right, left),
            Comparison::GreaterEqual => (CompareOp::LessEqual, right, left),
        };
        let (constant_on_right, constant_on_left) = match op {
            CompareOp::Equal => (ConstantCompareOp::Equal, ConstantCompareOp::Equal),
            CompareOp::Less => (ConstantCompareOp::Less, ConstantCompareOp::Greater),
            CompareOp::LessEqual => (ConstantCompareOp::LessEqual, ConstantCompareOp::GreaterEqual),
        };
        let (op, other, literal) = match (left, right) {
            (_, Operand::Literal(literal)) if op == CompareOp::Equal || literal.is_number() => {
                (constant_on_right, left, literal)
            }
            (Operand::Literal(literal), _) if op == CompareOp::Equal || literal.is_number() => {
                (constant_on_left, right, literal)
            }
            _ => {
                let (left, right) = (self.force(left, line), self.force(right, line));
                return self.emit(Instruction::Compare { op, left, right, expect, target }, line);
            }
        };
        let (operand, constant) = (self.force(other, line), self.constant(literal));
        self.emit(Instruction::CompareConstant { op, operand, constant, expect, target }, line);
    }

    pub(super) fn comparison_value(
        &mut self,
        left: Operand,
        comparison: Comparison,
        step: &Step<'a>,
        to: Register,
    ) {
        let (holds, done) = (self.new_label(), self.new_label());
        self.compare(left, comparison, step, true, holds);
        self.emit(Instruction::LoadBool { to, value: false }, step.line);
        self.jump(done, step.line);
        self.bind(holds);
        self.emit(Instruction::LoadBool { to, value: true }, step.line);
        self.bind(done);
    }

    pub(super) fn logical(&mut self, stop_at: bool, operands: &[Expression<'a>], to: Register) {
        let done = self.new_label();
        let (last, others) = operands.split_last().expect("an operator has operands");
        for operand in others {
            self.deliver_if(operand, stop_at, to, done);
        }
        self.evaluate(last, to);
        self.bind(done);
    }

    /// If the truth of the expression equals `expect`, puts its value in `to` and jumps to `done`. Otherwise falls
    /// through, with `to` intact if it is a local.
    fn deliver_if(&mut self, expression: &Expression<'a>, expect: bool, to: Register, done: Label) {
        let (mark, line, skip) = (self.free, expression.line, self.new_label());
        match expression.kind {
            ExpressionKind::Literal(literal) if literal.is_true() != expect => {}
            ExpressionKind::Literal(_) => {
                self.evaluate(expression, to);
                self.jump(done, line);
            }
            ExpressionKind::Logical { stop_at, operands: [others @ .., last] } => {
                for operand in others {
                    if stop_at == expect {
                        self.deliver_if(operand, expect, to, done);
                    } else {
                        self.branch(operand, stop_at, skip);
                    }
                }
                self.deliver_if(last, expect, to, done);
            }
            _ if is_boolean(expression) => {
                self.branch(expression, !expect, skip);
                self.emit(Instruction::LoadBool { to, value: expect }, line);
                self.jump(done, line);
            }
            _ if to >= self.free || plain_register(expression) == Some(to) => {
                self.evaluate(expression, to);
                self.emit(Instruction::Test { operand: to, expect, target: done.id }, line);
            }
            _ => {
                let from = self.register(expression);
                self.emit(
                    Instruction::Test { operand: from, expect: !expect, target: skip.id },
                    line,
                );
                self.emit(Instruction::Move { to, from }, line);
                self.jump(done, line);
            }
        }
        self.bind(skip);
        self.free = mark;
    }
}
