//! Addresses, loads, stores and allocation.

use gradal_capture::Callee;
use gradal_capture::interpreter::{self, Slot};
use gradal_ir::{
    Access, Address, AliasClass, BinaryOp, CompareOp, Instruction, Ordering, Type, tag_is_reference,
};

use crate::known::{Boxed, Known, Payload, Place, Scalar};
use crate::path::Path;
use crate::snapshot::Snapshot;
use crate::{Evaluator, Result, reason};

/// The classes of the runtime's own memory.
pub mod alias {
    use gradal_ir::AliasClass;

    pub const TRANSFER_LENGTH: AliasClass = AliasClass(1);
    pub const TRANSFER_ITEMS: AliasClass = AliasClass(2);
    pub const PENDING: AliasClass = AliasClass(3);
    pub const STRESS: AliasClass = AliasClass(4);
    pub const INVALID_FLAG: AliasClass = AliasClass(5);
    pub const TARGET_ENTRY: AliasClass = AliasClass(6);
    pub const FRAME: AliasClass = AliasClass(7);
    pub const LOOP_RESULTS: AliasClass = AliasClass(8);
    pub const TAIL_LENGTH: AliasClass = AliasClass(9);
}

/// The size of an object's header, and of the length that follows it in an object with a tail.
pub const WORD: i32 = 8;
/// Longer tails are left to the interpreter, so that computing a size cannot overflow.
const MAXIMUM_TAIL_LENGTH: u64 = 1 << 32;
/// Nothing is mapped below this address.
const NULL_PAGE: u64 = 4096;

/// A store to the transfer buffer, the prepared call or a replaced frame. A collection resets these or leaves them
/// stale, so the optimizer must not drop the store on finding the same value there before a poll.
pub(crate) fn untraced_store(alias: AliasClass) -> Access {
    Access::new(alias).ordered(Ordering::Volatile)
}

impl Evaluator<'_> {
    pub(crate) fn in_mutator(&self, offset: i32) -> Address {
        Address::new(self.graph.context(), offset)
    }

    fn place(&mut self, path: &Path, address: Known) -> Result<Place> {
        match address {
            Known::Place(place) => Ok(place),
            _ => self.flatten(path, address).map(Place::new),
        }
    }

    pub(crate) fn project(
        &mut self,
        path: &Path,
        base: Known,
        bytes: i64,
        alias: AliasClass,
    ) -> Result<Known> {
        let whole = self.place(path, base)?;
        let part = match whole.displaced(bytes) {
            Some(part) => part,
            None => {
                let sum = self.binary(
                    path,
                    BinaryOp::Add,
                    Known::Place(whole),
                    Known::word(bytes as u64),
                )?;
                self.place(path, sum)?
            }
        };
        Ok(Known::Place(Place {
            alias: if alias == AliasClass::ANY { whole.alias } else { alias },
            ..part
        }))
    }

    pub(crate) fn element(
        &mut self,
        path: &Path,
        base: Known,
        index: Known,
        stride: u32,
        alias: AliasClass,
    ) -> Result<Known> {
        if let Some(index) = index.as_constant() {
            return self.project(path, base, (index as i64).wrapping_mul(stride.into()), alias);
        }
        let mut place = self.place(path, base)?;
        if place.index.is_some() {
            place = Place::new(self.flatten(path, base)?);
        }
        Ok(Known::Place(Place { index: Some((self.value(path, index)?, stride)), alias, ..place }))
    }

    /// The constant with these words, unless it refers to an object that may still move.
    pub(crate) fn constant_from(&mut self, ty: Type, [first, second]: Slot) -> Option<Known> {
        let tag = first as u8;
        let (known, object) = match ty {
            Type::Tagged => {
                let payload = match self.payload_of(tag) {
                    Payload::Of(ty) => Some(Scalar::Constant(ty, ty.truncate(second))),
                    Payload::Unknown => Some(Scalar::Constant(Type::I64, second)),
                    Payload::Nothing => None,
                };
                (
                    Known::Boxed(Boxed { tag, payload, origin: None }),
                    if tag_is_reference(tag) { second } else { 0 },
                )
            }
            _ => (Known::constant(ty, ty.truncate(first)), if ty == Type::Ref { first } else { 0 }),
        };
        if object != 0 {
            if !self.host.is_fixed(object as usize) {
                return None;
            }
            self.objects.insert(object as usize);
        }
        Some(known)
    }

    fn read_now(&mut self, ty: Type, address: Known) -> Option<Known> {
        let address = address.as_constant().filter(|&address| address >= NULL_PAGE)?;
        // SAFETY: every test on constants that guards this read in the interpreter has been passed, and nothing has
        // been collected since the address was read.
        self.constant_from(ty, unsafe { interpreter::load(ty, address) })
    }

    pub(crate) fn load_immutable(
        &mut self,
        path: &Path,
        ty: Type,
        address: Known,
    ) -> Result<Known> {
        if let Some(constant) = self.read_now(ty, address) {
            return Ok(constant);
        }
        let place = self.place(path, address)?;
        if let Some(fields) = self.initial_fields(place.base).filter(|_| place.index.is_none())
            && let Some(&(.., known)) =
                fields.iter().find(|field| (field.0, field.1) == (place.offset, ty))
        {
            return Ok(known);
        }
        let address = self.address(place);
        Ok(self.emit(
            path,
            Instruction::Load { ty, address, access: Access::new(place.alias).immutable() },
        ))
    }

    pub(crate) fn load(&mut self, path: &Path, ty: Type, address: Known) -> Result<Known> {
        let place = self.place(path, address)?;
        let address = self.address(place);
        Ok(self.emit(path, Instruction::Load { ty, address, access: Access::new(place.alias) }))
    }

    /// Reads a mutable cell now if its address is constant, and at run time if not.
    pub(crate) fn load_constant(&mut self, path: &Path, ty: Type, address: Known) -> Result<Known> {
        self.read_now(ty, address).map_or_else(|| self.load(path, ty, address), Ok)
    }

    pub(crate) fn store(
        &mut self,
        path: &mut Path,
        address: Known,
        value: Known,
        barrier: bool,
    ) -> Result<()> {
        self.stress(path);
        let place = self.place(path, address)?;
        // Starting again would make a new object, so nobody could tell that this one was written.
        let is_newer = |restart: &Snapshot| match place.base {
            Scalar::Value(base) => base.index() >= restart.watermark,
            Scalar::Constant(..) => false,
        };
        let is_private = self.initial_fields(place.base).is_some()
            && path.restart.as_deref().is_some_and(is_newer);
        if !is_private {
            path.restart = None;
        }
        let (address, value) = (self.address(place), self.value(path, value)?);
        self.at(path).store(address, value, Access { barrier, ..Access::new(place.alias) });
        Ok(())
    }

    fn initial_fields(&self, object: Scalar) -> Option<&[(i32, Type, Known)]> {
        let Scalar::Value(object) = object else { return None };
        let index =
            self.allocations.binary_search_by_key(&object, |allocation| allocation.0).ok()?;
        Some(&self.allocations[index].1)
    }

    pub(crate) fn is_allocation(&self, known: &Known) -> bool {
        matches!(*known, Known::Scalar(scalar) if self.initial_fields(scalar).is_some())
    }

    /// `allocate(allocator, value)`, or `allocate_tail(allocator, head, length)` if `constants` has a stride.
    pub(crate) fn allocate(
        &mut self,
        path: &mut Path,
        callee: &Callee,
        constants: &[u64],
        arguments: &[Known],
    ) -> Result<Known> {
        let (header, fixed_size, scalars) = (constants[0], constants[1], callee.parameters[1]);
        let mut fields = Vec::new();
        let (mut size, mut start) = (Known::word(fixed_size), WORD);
        if let Some(&stride) = constants.get(2) {
            let length = arguments[1 + scalars.len()];
            let fits = self.compare(
                path,
                CompareOp::UnsignedLess,
                length,
                Known::word(MAXIMUM_TAIL_LENGTH),
            )?;
            if fits.as_constant() != Some(1) {
                let (fits, state) = (self.value(path, fits)?, self.restart_state(path));
                self.at(path).guard(fits, true, state, reason::SPECULATION);
            }
            size = self.binary(path, BinaryOp::Mul, length, Known::word(stride))?;
            size = self.binary(path, BinaryOp::Add, size, Known::word(fixed_size + 7))?;
            size = self.binary(path, BinaryOp::And, size, Known::word(!7))?;
            fields.push((WORD, alias::TAIL_LENGTH, length));
            start += WORD;
        }
        for (scalar, &known) in scalars.iter().zip(&arguments[1..]) {
            let Some(offset) = scalar.offset else {
                return self
                    .bailout("compiled code cannot allocate a type whose layout only rustc knows");
            };
            fields.push((start + offset as i32, scalar.alias, known));
        }
        let size = self.value(path, size)?;
        let object = self.at(path).allocate(header, size, fixed_size as u32);
        for &(offset, alias, known) in &fields {
            let value = self.value(path, known)?;
            self.at(path).store(
                Address::new(object, offset),
                value,
                Access::new(alias).initializing(),
            );
        }
        let fields = fields
            .into_iter()
            .map(|(offset, _, known)| (offset, self.type_of(&known), known))
            .collect();
        self.allocations.push((object, fields));
        Ok(Known::value(object))
    }
}
