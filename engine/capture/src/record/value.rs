//! Values in registers: building and taking apart structs and enums.

use gradal_ir::{CompareOp, Type};
use smallvec::{SmallVec, smallvec};

use super::builder::Label;
use super::{Flow, Recorder};
use crate::data::{Description, Discriminant, Variant, description_of};
use crate::generic::{Operation, Register, Terminator};

pub(super) type Registers = SmallVec<[Register; 4]>;

#[derive(Clone)]
pub(super) struct Value {
    pub ty: &'static Description,
    pub registers: Registers,
}

impl Value {
    pub fn scalar(ty: &'static Description, register: Register) -> Value {
        Value { ty, registers: smallvec![register] }
    }

    pub fn boolean(register: Register) -> Value {
        Value::scalar(description_of::<bool>(), register)
    }

    pub fn unit() -> Value {
        Value { ty: description_of::<()>(), registers: Registers::new() }
    }

    pub fn first(&self) -> Register {
        self.registers[0]
    }
}

impl Recorder<'_> {
    /// Registers for a value, not yet assigned.
    pub(super) fn fresh(&mut self, ty: &'static Description) -> Value {
        Value {
            ty,
            registers: ty.scalars.iter().map(|scalar| self.builder.register(scalar.ty)).collect(),
        }
    }

    pub(super) fn duplicate(&mut self, value: &Value) -> Value {
        Value {
            ty: value.ty,
            registers: value
                .registers
                .iter()
                .map(|&source| self.builder.duplicate(source))
                .collect(),
        }
    }

    pub(super) fn assign(&mut self, target: &Value, source: &Value) -> Flow<()> {
        self.expect_type(source, target.ty)?;
        self.builder.copy(&target.registers, &source.registers);
        Ok(())
    }

    /// The value that `Data::into_words` gave as `words`.
    pub(super) fn constant(&mut self, ty: &'static Description, words: &[u64]) -> Value {
        let variant = match ty.discriminant() {
            Discriminant::None => ty.variants().first(),
            Discriminant::Null => None,
            _ => ty.variants().iter().find(|variant| variant.discriminant == words[0]),
        };
        let mut rest = words;
        let split = |scalar: &crate::Scalar| {
            rest.split_off(..scalar.ty.words()).expect("a word for each scalar")
        };
        let scalars: Vec<&[u64]> = ty.scalars.iter().map(split).collect();
        // Going by fields gives the payload of each tagged scalar its own type.
        let Some(variant) = variant else {
            let registers = ty.scalars.iter().zip(scalars).map(|(scalar, words)| match *words {
                [tag, payload] => {
                    let payload = Some(self.builder.constant(Type::I64, payload));
                    self.builder.define(scalar.ty, |result| Operation::Box {
                        result,
                        tag: tag as u8,
                        payload,
                    })
                }
                _ => self.builder.constant(scalar.ty, words[0]),
            });
            return Value { ty, registers: registers.collect() };
        };
        let mut fields = Vec::new();
        for field in &variant.fields {
            let own: Vec<u64> = match ty.discriminant() {
                Discriminant::Tag => words[1..].to_vec(),
                _ => field.slots.iter().flat_map(|&slot| scalars[slot]).copied().collect(),
            };
            fields.push(self.constant(field.ty, &own));
        }
        self.construct(ty, variant, &fields)
    }

    /// `fields` are in the order of their declaration. Scalars that the variant does not use are zero.
    pub(super) fn construct(
        &mut self,
        ty: &'static Description,
        variant: &Variant,
        fields: &[Value],
    ) -> Value {
        if ty.discriminant() == Discriminant::Tag {
            let payload = fields.first().and_then(|field| field.registers.first().copied());
            let tag = variant.discriminant as u8;
            return Value::scalar(
                ty,
                self.builder.define(Type::Tagged, |result| Operation::Box { result, tag, payload }),
            );
        }
        let mut slots = vec![None; ty.scalars.len()];
        for (field, value) in variant.fields.iter().zip(fields) {
            field
                .slots
                .iter()
                .zip(&value.registers)
                .for_each(|(&slot, &register)| slots[slot] = Some(register));
        }
        if let Discriminant::First { .. } = ty.discriminant() {
            slots[0] = Some(self.builder.constant(ty.scalars[0].ty, variant.discriminant));
        }
        let fill = |(slot, scalar): (Option<Register>, &crate::Scalar)| {
            slot.unwrap_or_else(|| self.builder.constant(scalar.ty, 0))
        };
        Value { ty, registers: slots.into_iter().zip(&ty.scalars).map(fill).collect() }
    }

    /// A field of `value`, which is of the given variant.
    pub(super) fn extract(&mut self, value: &Value, variant: usize, field: usize) -> Value {
        let field = &value.ty.variants()[variant].fields[field];
        let registers = if value.ty.discriminant() == Discriminant::Tag {
            let value = value.first();
            let unbox = |scalar: &crate::Scalar| {
                self.builder.define(scalar.ty, |result| Operation::Unbox { result, value })
            };
            field.ty.scalars.iter().map(unbox).collect()
        } else {
            field.slots.iter().map(|&slot| value.registers[slot]).collect()
        };
        Value { ty: field.ty, registers }
    }

    /// Ends the block by going to the label of `value`'s variant, or to `other` if `cases` lacks it.
    pub(super) fn switch_on_variant(
        &mut self,
        value: &Value,
        cases: &[(usize, Label)],
        other: Label,
    ) {
        let variants = value.ty.variants();
        let target =
            |variant| cases.iter().find(|case| case.0 == variant).map_or(other, |case| case.1);
        let selector = match value.ty.discriminant() {
            Discriminant::None => return self.builder.jump(target(0)),
            Discriminant::Null => {
                let is_null = self.builder.compare_with(CompareOp::Equal, value.first(), 0);
                return self.builder.branch(is_null, target(0), target(1));
            }
            Discriminant::First { .. } => value.first(),
            Discriminant::Tag => self
                .builder
                .define(Type::I64, |result| Operation::TagOf { result, value: value.first() }),
        };
        let is_boolean = self.builder.type_of(selector) == Type::BOOL
            && variants.iter().map(|variant| variant.discriminant).eq([0, 1]);
        if is_boolean {
            return self.builder.branch(selector, target(1), target(0));
        }
        let cases: Vec<_> =
            cases.iter().map(|&(variant, label)| (variants[variant].discriminant, label)).collect();
        self.switch(selector, &cases, variants.len(), other);
    }

    /// Ends the block with a switch on `value`, which is one of as many words as there are `possibilities`.
    pub(super) fn switch(
        &mut self,
        value: Register,
        mut cases: &[(u64, Label)],
        possibilities: usize,
        mut other: Label,
    ) {
        if cases.len() == possibilities {
            other = cases.split_off_last().map_or(other, |last| last.1);
        }
        let mut cases: Box<[_]> = cases.iter().map(|&(word, label)| (word, label.0)).collect();
        cases.sort_unstable();
        if cases.is_empty() {
            self.builder.jump(other);
        } else {
            self.builder.terminate(Terminator::Switch { value, cases, default: other.0 });
        }
    }

    /// The index of the variant called `name`. A struct's only one goes by any name.
    pub(super) fn variant_named<'n>(
        &self,
        mut names: impl ExactSizeIterator<Item = &'n str>,
        name: &str,
    ) -> Flow<usize> {
        let found = if names.len() == 1 { Some(0) } else { names.position(|other| other == name) };
        found.map_or_else(
            || self.fail(format!("`{name}` is not the declared name of a variant of this type")),
            Ok,
        )
    }

    /// The index of the field called `name`. After `..` in a tuple pattern, `-1` is the last.
    pub(super) fn field_named<'n>(
        &self,
        mut names: impl ExactSizeIterator<Item = &'n str>,
        name: &str,
    ) -> Flow<usize> {
        let found = match name.strip_prefix('-') {
            Some(back) => back.parse().ok().and_then(|back| names.len().checked_sub(back)),
            None => names.position(|other| other == name),
        };
        found
            .map_or_else(|| self.fail(format!("captured code cannot reach the field `{name}`")), Ok)
    }
}
