//! Places: locals, fields, elements and the targets of pointers.

use gradal_ir::{AliasClass, BinaryOp, CompareOp, Type};

use super::syntax::Node;
use super::value::{Registers, Value};
use super::{Flow, Recorder, mismatched_fact};
use crate::data::{Description, Discriminant};
use crate::generic::Register;
use crate::layout::{Shape, Step, Way};
use crate::twin::{Element, Known};

#[derive(Clone)]
pub(super) enum Place {
    Registers(Value),
    Memory(Memory),
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub address: Register,
    /// The length of a slice, or the table of a trait object.
    pub extra: Option<Register>,
    /// Whether the place lies right behind a `*mut`, so that nothing says that it keeps its value.
    pub may_change: bool,
}

impl Memory {
    /// What a reference in these registers points to.
    fn behind(registers: &[Register]) -> Memory {
        Memory { address: registers[0], extra: registers.get(1).copied(), may_change: false }
    }

    fn part(self, address: Register) -> Memory {
        Memory { address, extra: None, ..self }
    }

    pub fn length(self) -> Register {
        self.extra.expect("a slice has a length")
    }
}

impl Recorder<'_> {
    pub(super) fn place(&mut self, node: &Node) -> Flow<Place> {
        self.at(node, |this| match node.head {
            "field" => {
                let Known::Parts(steps, shape) = this.fact(&node[0]) else { mismatched_fact() };
                let base = this.place(&node[1])?;
                let base = this.follow(base, steps)?;
                let names = shape.variants.first().map_or(&[][..], |variant| variant.1);
                let field = this.field_named(names.iter().copied(), node[2].head)?;
                this.field(&base, shape, 0, field)
            }
            "deref" => {
                let Known::Path(steps) = this.fact(&node[0]) else { mismatched_fact() };
                let pointer = this.place(&node[1])?;
                this.follow(pointer, steps)
            }
            "static" => Ok(Place::Memory(Memory::behind(&this.expression(&node[0])?.registers))),
            "index" => {
                let (slice, element) = this.slice(&node[0], &node[1])?;
                let index = this.expression(&node[2])?.first();
                let inside = this.builder.compare(CompareOp::UnsignedLess, index, slice.length());
                this.builder.check(inside, true, "index out of bounds");
                Ok(Place::Memory(slice.part(this.builder.element(slice.address, index, element))))
            }
            "subslice" => this.subslice(node),
            _ => this.expression(node).map(Place::Registers),
        })
    }

    /// `(subslice fact base start end inclusive)`
    fn subslice(&mut self, node: &Node) -> Flow<Place> {
        const MESSAGE: &str = "slice range out of bounds";
        let (slice, element) = self.slice(&node[0], &node[1])?;
        let start = match node[2].present() {
            Some(start) => self.expression(start)?.first(),
            None => self.builder.constant(Type::I64, 0),
        };
        let mut end = slice.length();
        if let Some(bound) = node[3].present() {
            let bound = self.expression(bound)?.first();
            let inclusive = node[4].number() == 1;
            let op = if inclusive { CompareOp::UnsignedLess } else { CompareOp::UnsignedLessEqual };
            let inside = self.builder.compare(op, bound, end);
            self.builder.check(inside, true, MESSAGE);
            end = if inclusive { self.builder.binary_with(BinaryOp::Add, bound, 1) } else { bound };
        }
        let ordered = self.builder.compare(CompareOp::UnsignedLessEqual, start, end);
        self.builder.check(ordered, true, MESSAGE);
        let address = self.builder.element(slice.address, start, element);
        Ok(Place::Memory(Memory {
            address,
            extra: Some(self.builder.binary(BinaryOp::Sub, end, start)),
            ..slice
        }))
    }

    /// The slice that `base` dereferences to.
    pub(super) fn slice(&mut self, fact: &Node, base: &Node) -> Flow<(Memory, Element)> {
        let Known::Elements(steps, element) = self.fact(fact) else { mismatched_fact() };
        let base = self.place(base)?;
        let slice = self.follow(base, steps)?;
        Ok((self.memory(&slice)?, *element))
    }

    pub(super) fn follow(&mut self, place: Place, steps: &[Step]) -> Flow<Place> {
        steps.iter().try_fold(place, |place, step| self.step(&place, step.0).map(Place::Memory))
    }

    pub(super) fn step(&mut self, pointer: &Place, way: Way) -> Flow<Memory> {
        Ok(match (way, pointer) {
            (Way::Words { may_change, .. }, Place::Registers(value)) => {
                Memory { may_change, ..Memory::behind(&value.registers) }
            }
            (Way::Words { address, extra, may_change }, Place::Memory(memory)) => {
                let base = self.readable(*memory)?;
                let mut load = |offset| self.builder.load(Type::I64, base, offset, AliasClass::ANY);
                Memory { address: load(address), extra: extra.map(load), may_change }
            }
            (Way::OfValue(callee), _) => {
                let pointer = self.read(pointer, callee.parameter_types[0])?;
                Memory::behind(&self.call_on_registers(callee, pointer.registers)?.registers)
            }
            (Way::OfAddress(callee), _) => {
                let address = self.address(pointer)?;
                Memory::behind(&self.call_on_registers(callee, address)?.registers)
            }
            (Way::Field { offset, alias }, _) => {
                let outer = self.memory(pointer)?;
                outer.part(self.builder.project(outer.address, offset, alias))
            }
            (Way::Array { length }, _) => Memory {
                extra: Some(self.builder.constant(Type::I64, length as u64)),
                ..self.memory(pointer)?
            },
        })
    }

    /// A field of `place`, which is known to hold the given variant.
    pub(super) fn field(
        &mut self,
        place: &Place,
        shape: &Shape,
        variant: usize,
        field: usize,
    ) -> Flow<Place> {
        let memory = match place {
            Place::Registers(value) if value.ty.variants().is_empty() => {
                return self
                    .fail(format!("captured code cannot look inside a `{}`", value.ty.name));
            }
            Place::Registers(value) => {
                return Ok(Place::Registers(self.extract(value, variant, field)));
            }
            Place::Memory(memory) => memory,
        };
        let known =
            shape.data.filter(|data| data.has_known_layout()).map(Description::discriminant);
        let (base, offset, alias) = match (shape.accessors, known) {
            (None, _) => (memory.address, shape.offsets[field] as u32, shape.alias(variant, field)),
            (_, Some(Discriminant::Tag)) => (memory.address, 8, AliasClass::ANY),
            (_, Some(Discriminant::Null)) => (memory.address, 0, AliasClass::ANY),
            (Some([_, accessor]), _) => {
                let index = self.builder.constant(Type::I32, field as u64);
                let address = self
                    .call_on_registers(accessor, Registers::from_slice(&[memory.address, index]))?;
                (address.first(), 0, shape.alias(variant, field))
            }
        };
        Ok(Place::Memory(memory.part(self.builder.project(base, offset, alias))))
    }

    pub(super) fn read(&mut self, place: &Place, ty: &'static Description) -> Flow<Value> {
        let address = match place {
            Place::Registers(value) => return self.expect_type(value, ty).map(|()| value.clone()),
            Place::Memory(memory) => self.readable(*memory)?,
        };
        if !ty.has_known_layout() {
            return self.call_on_registers(ty.reader(), Registers::from_slice(&[address]));
        }
        let load = |scalar: &crate::Scalar| {
            self.builder.load(scalar.ty, address, scalar.offset.unwrap_or(0), scalar.alias)
        };
        Ok(Value { ty, registers: ty.scalars.iter().map(load).collect() })
    }

    pub(super) fn readable(&self, memory: Memory) -> Flow<Register> {
        if memory.may_change {
            return self.fail("captured code cannot read plain data through `*mut`; point to a `Cell`, or use `*const`");
        }
        Ok(memory.address)
    }

    fn memory(&self, place: &Place) -> Flow<Memory> {
        match place {
            Place::Memory(memory) => Ok(*memory),
            Place::Registers(value) => self.fail(format!(
                "captured code cannot borrow a `{}` that is in a local variable",
                value.ty.name
            )),
        }
    }

    /// The registers of a reference to `place`.
    pub(super) fn address(&self, place: &Place) -> Flow<Registers> {
        self.memory(place).map(|memory| [memory.address].into_iter().chain(memory.extra).collect())
    }

    /// The registers of the local, or of the part of one, that an assignment writes.
    pub(super) fn assignable(&mut self, node: &Node) -> Flow<Value> {
        if node.head != "field" {
            return Ok(self.local(&node[0]));
        }
        let Known::Parts(steps, _) = self.fact(&node[0]) else { mismatched_fact() };
        let whole = self.assignable(&node[1])?;
        let ([], [variant]) = (&steps[..], whole.ty.variants()) else {
            return self.fail(
                "captured code assigns only to locals; keep what changes in memory in a cell",
            );
        };
        let field =
            self.field_named(variant.fields.iter().map(|field| field.name), node[2].head)?;
        Ok(self.extract(&whole, 0, field))
    }

    pub(super) fn local(&self, slot: &Node) -> Value {
        self.locals[slot.position()]
            .clone()
            .expect("rustc has checked that a local is assigned before it is read")
    }
}
