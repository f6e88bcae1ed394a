//! Where values are on the current path: in registers, in their slots, or both.
//!
//! A value is stored only when something needs it in the frame, and stays stored, since it never changes. After a
//! safepoint its registers are forgotten, and the next use loads it again.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Opcode, types};
use cranelift_codegen::packed_option::PackedOption;
use gradal_ir::{Definition, Type, Value};
use smallvec::SmallVec;

use super::{Lowering, part_types, scalar_type};

/// The one or two registers of a value. The payload of a `Tagged` may be an `F64` instead of an `I64`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Parts([PackedOption<clif::Value>; 2]);

impl Parts {
    pub fn one(only: clif::Value) -> Self {
        Self([only.into(), None.into()])
    }

    pub fn two(first: clif::Value, second: clif::Value) -> Self {
        Self([first.into(), second.into()])
    }

    pub fn first(self) -> clif::Value {
        self.0[0].unwrap()
    }

    pub fn last(self) -> clif::Value {
        self.0[1].expand().unwrap_or_else(|| self.first())
    }

    pub fn iter(self) -> impl Iterator<Item = clif::Value> {
        self.0.into_iter().filter_map(PackedOption::expand)
    }
}

impl FromIterator<clif::Value> for Parts {
    fn from_iter<I: IntoIterator<Item = clif::Value>>(parts: I) -> Self {
        let mut parts = parts.into_iter();
        Self([parts.next().into(), parts.next().into()])
    }
}

/// A live value has all its parts in registers, or is stored.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub registers: Parts,
    pub stored: bool,
}

impl Place {
    pub fn only_stored() -> Self {
        Self { registers: Parts::default(), stored: true }
    }

    pub fn has_registers(self) -> bool {
        self.registers != Parts::default()
    }
}

pub(super) type Registers = SmallVec<[clif::Value; 8]>;

impl Lowering<'_> {
    pub(super) fn define(&mut self, value: Value, registers: Parts) {
        self.places[value] = Place { registers, stored: false };
        self.active.push(value);
        self.loaded.push(value);
    }

    /// Leaves in `active` only the values that the current instruction or a later one may use.
    pub(super) fn prune_active(&mut self) {
        self.active.retain(|&value| self.live_until[value] >= self.point);
    }

    pub(super) fn outlives_instruction(&self, value: Value) -> bool {
        self.live_until[value] > self.point
    }

    /// One register of a value, which is loaded or computed here if need be.
    pub(super) fn part(&mut self, value: Value, index: usize) -> clif::Value {
        if let Some(register) = self.places[value].registers.0[index].expand() {
            return register;
        }
        match (self.function.definition(value), self.function.as_box(value)) {
            (Definition::Constant(word), _) => self.constant(self.function.type_of(value), word),
            (_, Some((tag, _))) if index == 0 => self.word(tag.into()),
            (_, Some((_, None))) => self.word(0),
            (_, Some((_, Some(payload)))) => self.whole_word(payload),
            (Definition::Result(inst, _), _) if self.plan.usage.is_deferred(value) => {
                self.compute(inst).0[index].unwrap()
            }
            _ => {
                let home = self.slots.home(value).filter(|_| self.places[value].stored);
                let home =
                    home.unwrap_or_else(|| panic!("{value} is used where it is not available"));
                let register = self.load_word(self.part_type(value, index), home + index as u32);
                self.places[value].registers.0[index] = register.into();
                self.loaded.push(value);
                register
            }
        }
    }

    /// The type in which to load a part from memory.
    pub(super) fn part_type(&self, value: Value, index: usize) -> clif::Type {
        let float = index == 1 && self.plan.usage.has_float_payload(value);
        if float { types::F64 } else { part_types(self.function.type_of(value))[index] }
    }

    pub(super) fn scalar(&mut self, value: Value) -> clif::Value {
        self.part(value, 0)
    }

    /// A register that holds a scalar's canonical word, as an `I64` or an `F64`.
    pub(super) fn whole_word(&mut self, value: Value) -> clif::Value {
        let ty = self.function.type_of(value);
        match self.function.as_constant(value) {
            Some(word) if ty != Type::Ref => self.word(word),
            _ => {
                let register = self.scalar(value);
                if ty == Type::F64 { register } else { self.reinterpret(register, types::I64) }
            }
        }
    }

    /// All the registers of a value, with exactly the types that `part_types` gives.
    pub(super) fn parts(&mut self, value: Value) -> Parts {
        let types = part_types(self.function.type_of(value)).iter().enumerate();
        types
            .map(|(index, &ty)| {
                let part = self.part(value, index);
                self.reinterpret(part, ty)
            })
            .collect()
    }

    pub(super) fn flatten(&mut self, values: &[Value]) -> Registers {
        values.iter().flat_map(|&value| self.parts(value).iter()).collect()
    }

    /// Makes sure that the value is in its slot, and gives the slot's first word.
    pub(super) fn spill(&mut self, value: Value) -> u32 {
        let home = self.slots.home(value).unwrap_or_else(|| {
            let length = self.function.type_of(value).words();
            let home = self.slots.take(length, self.point, self.plan.liveness.life_end(value));
            self.slots.fix(value, home);
            home
        });
        if !std::mem::replace(&mut self.places[value].stored, true) {
            for (register, word) in self.places[value].registers.iter().zip(home..) {
                self.store_word(register, word);
            }
        }
        home
    }

    pub(super) fn load_word(&mut self, ty: clif::Type, word: u32) -> clif::Value {
        let (address, flags) = (self.word_address(word), MemFlagsData::new().with_notrap());
        // The same instruction either way, but Cranelift would fold a plain load into its user and then need a
        // register for the slot's address.
        if ty.is_int() {
            self.cursor.ins().atomic_load(ty, flags, address)
        } else {
            self.cursor.ins().load(ty, flags, address, 0)
        }
    }

    pub(super) fn store_word(&mut self, register: clif::Value, word: u32) {
        self.cursor.ins().store(
            MemFlagsData::new().with_notrap(),
            register,
            self.area_address,
            word as i32 * 8,
        );
    }

    pub(super) fn word_address(&mut self, word: u32) -> clif::Value {
        self.cursor.ins().stack_addr(types::I64, self.area, word as i32 * 8)
    }

    pub(super) fn word(&mut self, word: u64) -> clif::Value {
        self.cursor.ins().iconst(types::I64, word as i64)
    }

    /// Constants are made again at every use, so that they never tie up a register.
    pub(super) fn constant(&mut self, ty: Type, word: u64) -> clif::Value {
        self.note_constant(ty, word);
        match ty {
            Type::F32 => self.cursor.ins().f32const(Ieee32::with_bits(word as u32)),
            Type::F64 if word == 0 => self.cursor.ins().f64const(Ieee64::with_bits(word)),
            // One load from the constant pool; `f64const` would go through an integer register.
            Type::F64 => {
                let vector = self.vector(types::F64X2, word);
                self.cursor.ins().extractlane(vector, 0)
            }
            Type::V128 => self.vector(types::I64X2, word),
            _ => self.cursor.ins().iconst(scalar_type(ty), word as i64),
        }
    }

    fn vector(&mut self, ty: clif::Type, low_word: u64) -> clif::Value {
        let bytes = u128::from(low_word).to_le_bytes();
        let pooled = self.cursor.func.dfg.constants.insert(bytes.as_slice().into());
        self.cursor.ins().vconst(ty, pooled)
    }

    pub(super) fn note_constant(&mut self, ty: Type, word: u64) {
        if ty == Type::Ref && word != 0 {
            self.references.push(word);
        }
    }

    pub(super) fn type_of(&self, register: clif::Value) -> clif::Type {
        self.cursor.func.dfg.value_type(register)
    }

    /// The register's bits, cut or extended with zeros, as another scalar type.
    pub(super) fn reinterpret(&mut self, register: clif::Value, to: clif::Type) -> clif::Value {
        if self.type_of(register) == to {
            return register;
        }
        let bits = self.bitcast(register, self.type_of(register).as_int());
        let resized = self.resize(bits, to.as_int(), false);
        self.bitcast(resized, to)
    }

    fn bitcast(&mut self, register: clif::Value, to: clif::Type) -> clif::Value {
        if self.type_of(register) == to {
            register
        } else {
            self.cursor.ins().bitcast(to, MemFlagsData::new(), register)
        }
    }

    pub(super) fn resize(
        &mut self,
        integer: clif::Value,
        to: clif::Type,
        signed: bool,
    ) -> clif::Value {
        match self.type_of(integer).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => integer,
            std::cmp::Ordering::Greater => self.cursor.ins().ireduce(to, integer),
            std::cmp::Ordering::Less if signed => self.cursor.ins().sextend(to, integer),
            std::cmp::Ordering::Less => match self.extended_load(integer) {
                Some(extended) => self.resize(extended, to, false),
                None => self.cursor.ins().uextend(to, integer),
            },
        }
    }

    /// The zero-extending load whose low bits are all of `narrow`.
    fn extended_load(&self, narrow: clif::Value) -> Option<clif::Value> {
        let dfg = &self.cursor.func.dfg;
        let producer = |register| dfg.value_def(register).inst().map(|inst| dfg.insts[inst]);
        let clif::InstructionData::Unary { opcode: Opcode::Ireduce, arg } = producer(narrow)?
        else {
            return None;
        };
        let load = (producer(arg)?.opcode(), self.type_of(narrow));
        matches!(
            load,
            (Opcode::Uload8, types::I8)
                | (Opcode::Uload16, types::I16)
                | (Opcode::Uload32, types::I32)
        )
        .then_some(arg)
    }
}
