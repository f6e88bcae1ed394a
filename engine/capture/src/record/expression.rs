//! Expressions: the table of all kinds, and those that build values and make calls.

use gradal_ir::{AliasClass, Type};

use super::place::Place;
use super::syntax::Node;
use super::value::{Registers, Value};
use super::{Flow, Recorder, Stop, mismatched_fact};
use crate::data::Form;
use crate::generic::{Operation, Terminator};
use crate::twin::{Known, Target};
use crate::{Callee, Kind};

impl Recorder<'_> {
    pub(super) fn expression(&mut self, node: &Node) -> Flow<Value> {
        self.at(node, |this| this.expression_here(node))
    }

    fn expression_here(&mut self, node: &Node) -> Flow<Value> {
        match node.head {
            "local" => Ok(self.local(&node[0])),
            "mutable" => Ok(self.duplicate(&self.local(&node[0]))),
            "bool" => Ok(Value::boolean(self.builder.constant(Type::BOOL, node[0].number()))),
            "number" => {
                let ty = self.type_fact(&node[0]);
                let scalar = ty.scalars[0].ty;
                Ok(Value::scalar(
                    ty,
                    self.builder.constant(scalar, literal(&node.items[1..], scalar)),
                ))
            }
            "constant" => {
                let Known::Constant(ty, words) = self.fact(&node[0]) else { mismatched_fact() };
                Ok(self.constant(ty, words))
            }
            "read" => {
                let place = self.place(&node[1])?;
                self.read(&place, self.type_fact(&node[0]))
            }
            "borrow" => {
                let place = self.place(&node[1])?;
                Ok(Value { ty: self.type_fact(&node[0]), registers: self.address(&place)? })
            }
            "coerce" => {
                let value = self.expression(&node[1])?;
                let Known::Reborrow(steps, ty) = self.fact(&node[0]) else { return Ok(value) };
                let place = self.follow(Place::Registers(value), steps)?;
                Ok(Value { ty, registers: self.address(&place)? })
            }
            "make" => self.make(node),
            "cast" => {
                let operand = self.expression(&node[1])?;
                self.cast(&operand, self.type_fact(&node[0]))
            }
            "negate" | "not" => {
                let operand = self.expression(&node[0])?;
                Ok(self.unary(node.head, &operand))
            }
            "binary" => {
                let (left, right) = (self.expression(&node[1])?, self.expression(&node[2])?);
                self.binary(node[0].head, &left, &right)
            }
            "equal" => {
                let (left, right) = (self.expression(&node[2])?, self.expression(&node[3])?);
                self.expect_type(&right, left.ty)?;
                if !matches!(self.fact(&node[0]), Known::Equality(true)) {
                    return self.fail(format!(
                        "cannot capture the hand-written `==` of `{}`",
                        left.ty.name
                    ));
                }
                Ok(Value::boolean(self.equal(
                    &left.registers,
                    &right.registers,
                    node[1].head == "==",
                )))
            }
            "assign" => {
                let value = self.expression(&node[1])?;
                if node[0].head != "field" && self.locals[node[0][0].position()].is_none() {
                    self.locals[node[0][0].position()] = Some(self.fresh(value.ty));
                }
                let target = self.assignable(&node[0])?;
                self.assign(&target, &value).map(|()| Value::unit())
            }
            "update" => {
                let right = self.expression(&node[2])?;
                let target = self.assignable(&node[1])?;
                let value = self.binary(node[0].head, &target, &right)?;
                self.assign(&target, &value).map(|()| Value::unit())
            }
            "call" | "method" | "indirect" => self.call(node),
            "standard" => {
                let arguments = self.arguments(None, &node.items[2..])?;
                self.standard_function(node[1].head, &arguments, self.type_fact(&node[0]))
            }
            "trap" => self.trap(node[0].head),
            _ => self.control(node),
        }
    }

    pub(super) fn trap<T>(&mut self, message: &'static str) -> Flow<T> {
        self.builder.terminate(Terminator::Trap(message));
        Err(Stop::Diverged)
    }

    /// `(make fact variant base [name value]..)`
    fn make(&mut self, node: &Node) -> Flow<Value> {
        let ty = self.type_fact(&node[0]);
        if ty.scalars.is_empty() && matches!(ty.form, Form::Opaque) {
            return Ok(Value { ty, registers: Registers::new() });
        }
        let index =
            self.variant_named(ty.variants().iter().map(|variant| variant.name), node[1].head)?;
        let variant = &ty.variants()[index];
        let mut given = vec![None; variant.fields.len()];
        for pair in node.items[3..].chunks(2) {
            let field =
                self.field_named(variant.fields.iter().map(|field| field.name), pair[0].head)?;
            let value = self.expression(&pair[1])?;
            self.expect_type(&value, variant.fields[field].ty)?;
            given[field] = Some(value);
        }
        let base = node[2].present().map(|base| self.expression(base)).transpose()?;
        let mut fields = Vec::new();
        for (field, value) in given.into_iter().enumerate() {
            fields.push(match (value, &base) {
                (Some(value), _) => value,
                (None, Some(base)) => self.extract(base, index, field),
                (None, None) => return self.fail("the name of a constant must be in capitals"),
            });
        }
        Ok(self.construct(ty, variant, &fields))
    }

    fn arguments(&mut self, receiver: Option<Value>, nodes: &[Node]) -> Flow<Vec<Value>> {
        receiver.map(Ok).into_iter().chain(nodes.iter().map(|node| self.expression(node))).collect()
    }

    /// `(call fact name argument..)`. A method or a `fn` pointer has a place before the arguments.
    fn call(&mut self, node: &Node) -> Flow<Value> {
        let (steps, borrows, target) = match self.fact(&node[0]) {
            Known::Call(target) => (&[][..], false, target),
            Known::Method(steps, borrows, target) => (&steps[..], *borrows, target),
            _ => mismatched_fact(),
        };
        let arguments = if node.head == "call" {
            self.arguments(None, &node.items[2..])?
        } else {
            let ty = match *target {
                Target::Callee(callee) => callee.parameter_types[0],
                Target::BuiltIn { receiver, .. } => receiver,
            };
            let place = self.place(&node[2])?;
            let place = self.follow(place, steps)?;
            let receiver = if borrows {
                Value { ty, registers: self.address(&place)? }
            } else {
                self.read(&place, ty)?
            };
            self.arguments(Some(receiver), &node.items[3..])?
        };
        match *target {
            Target::BuiltIn { result, element, .. } => {
                self.built_in(node[1].head, &arguments, result, element)
            }
            Target::Callee(callee) => {
                arguments
                    .iter()
                    .zip(&callee.parameter_types)
                    .try_for_each(|(value, ty)| self.expect_type(value, ty))?;
                self.call_on_registers(
                    callee,
                    arguments.into_iter().flat_map(|value| value.registers).collect(),
                )
            }
        }
    }

    pub(super) fn call_on_registers(
        &mut self,
        callee: &'static Callee,
        arguments: Registers,
    ) -> Flow<Value> {
        if let Kind::Intrinsic { name: "reinterpret", .. } = callee.kind {
            if !callee
                .arguments()
                .map(|scalar| scalar.ty)
                .eq(callee.results.iter().map(|scalar| scalar.ty))
            {
                return self.fail(format!(
                    "`{}` reinterprets a value as one with other scalars",
                    callee.name
                ));
            }
            return Ok(Value { ty: callee.result_type, registers: arguments });
        }
        if let Kind::Intrinsic { name: "project", constants } = &callee.kind {
            let address = self.builder.project(
                arguments[0],
                constants[0] as u32,
                AliasClass(constants[1] as u32),
            );
            return Ok(Value::scalar(callee.result_type, address));
        }
        let result = self.fresh(callee.result_type);
        if matches!(callee.kind, Kind::Captured(_)) && callee.location.file == Callee::BUILT_IN.file
        {
            let function = callee.function().map_err(Stop::Error)?;
            let returns = self.builder.inline(function, &arguments, &result.registers);
            return if returns { Ok(result) } else { Err(Stop::Diverged) };
        }
        self.builder.emit(Operation::Call {
            callee,
            arguments: arguments[..].into(),
            results: result.registers[..].into(),
        });
        if callee.diverges { self.trap("a function that returns `!` returned") } else { Ok(result) }
    }

    pub(super) fn leave<T>(&mut self, result: &Value) -> Flow<T> {
        self.expect_type(result, self.callee.result_type)?;
        self.builder.terminate(Terminator::Return(result.registers[..].into()));
        Err(Stop::Diverged)
    }
}

/// A number's word. A float has two forms, for `f64` and for `f32`, so that it is rounded only once.
pub(super) fn literal(forms: &[Node], ty: Type) -> u64 {
    ty.truncate(forms[usize::from(ty == Type::F32)].number())
}
