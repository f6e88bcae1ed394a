//! Loads, stores, the write barrier and allocation.

use std::mem::offset_of;
use std::ops::Range;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use gradal_ir::{
    Access, Address, AtomicOp, Inst, Instruction, Ordering, Type, Value, tag_is_reference,
};

use super::values::Parts;
use super::{Lowering, part_types};
use crate::ContextPrefix;
use crate::cpu::{self, SCRATCH_WORD, Stub};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Up to this many bytes of a new object are zeroed without a loop.
const MAX_UNROLLED_ZEROING: u64 = 256;

/// One of the conditions under which a store must be remembered.
#[derive(Clone, Copy)]
enum BarrierTest {
    TagIsOdd,
    ValueIsYoung,
    SlotIsOld,
}

impl Lowering<'_> {
    /// A register and an offset, in a shape that Cranelift folds into one addressing mode.
    fn address(&mut self, address: Address) -> (clif::Value, i32) {
        let mut base = self.scalar(address.base);
        let mut offset = i64::from(address.offset);
        match address.index.map(|index| (index, self.function.as_constant(index))) {
            None => {}
            Some((_, Some(index))) => {
                offset = offset.wrapping_add(index.wrapping_mul(address.stride.into()) as i64)
            }
            Some((index, None)) => {
                let shift = address.stride.trailing_zeros().min(3);
                let index = self.scalar(index);
                let index = self.multiply_by(index, (address.stride >> shift).into());
                let scaled = self.cursor.ins().ishl_imm_u(index, i64::from(shift));
                base = self.cursor.ins().iadd(base, scaled);
            }
        }
        // Leave room for the offset of a second word.
        match i32::try_from(offset) {
            Ok(offset) if offset < i32::MAX - 8 => (base, offset),
            _ => (self.cursor.ins().iadd_imm_s(base, offset), 0),
        }
    }

    fn address_register(&mut self, address: Address) -> clif::Value {
        let (base, offset) = self.address(address);
        self.displace(base, offset)
    }

    fn displace(&mut self, base: clif::Value, offset: i32) -> clif::Value {
        if offset == 0 { base } else { self.cursor.ins().iadd_imm_s(base, i64::from(offset)) }
    }

    pub(super) fn load(&mut self, result: Value, address: Address) -> Parts {
        let (base, offset) = self.address(address);
        let types = part_types(self.function.type_of(result));
        let mut load = |index: usize| {
            let ty = self.part_type(result, index);
            // The processor extends a narrow load anyway, and `resize` can use that if it is spelled out.
            let extended = match ty {
                types::I8 => self.cursor.ins().uload8(types::I64, FLAGS, base, offset),
                types::I16 => self.cursor.ins().uload16(types::I64, FLAGS, base, offset),
                types::I32 => self.cursor.ins().uload32(FLAGS, base, offset),
                _ => return self.cursor.ins().load(ty, FLAGS, base, offset + 8 * index as i32),
            };
            self.cursor.ins().ireduce(ty, extended)
        };
        match types {
            [_] => Parts::one(load(0)),
            // The tag comes last, so that a test of it can read memory directly.
            _ => {
                let payload = load(1);
                Parts::two(load(0), payload)
            }
        }
    }

    pub(super) fn store(&mut self, address: Address, value: Value, access: Access) {
        let (base, offset) = self.address(address);
        let ty = self.function.type_of(value);
        let parts: Parts = match self.function.as_constant(value) {
            Some(_) if ty == Type::F64 => Parts::one(self.whole_word(value)),
            _ if matches!(self.function.as_box(value), Some((_, None))) => {
                Parts::one(self.part(value, 0))
            }
            _ => (0..part_types(ty).len()).map(|index| self.part(value, index)).collect(),
        };
        for (part, offset) in parts.iter().zip([offset, offset + 8]) {
            self.cursor.ins().store(FLAGS, part, base, offset);
        }
        if access.barrier && ty.is_traced() {
            self.barrier(value, parts, (base, offset), access.initializing);
        }
        self.fence(access.ordering);
    }

    pub(super) fn fence(&mut self, ordering: Ordering) {
        if cpu::needs_fence(ordering) {
            self.cursor.ins().fence();
        }
    }

    pub(super) fn atomic_update(
        &mut self,
        op: AtomicOp,
        address: Address,
        operand: Value,
    ) -> clif::Value {
        let op = match op {
            AtomicOp::Add => AtomicRmwOp::Add,
            AtomicOp::Sub => AtomicRmwOp::Sub,
            AtomicOp::And => AtomicRmwOp::And,
            AtomicOp::Or => AtomicRmwOp::Or,
            AtomicOp::Xor => AtomicRmwOp::Xor,
            AtomicOp::Exchange => AtomicRmwOp::Xchg,
        };
        let (address, operand) = (self.address_register(address), self.scalar(operand));
        let ty = self.type_of(operand);
        self.cursor.ins().atomic_rmw(ty, FLAGS, op, address, operand)
    }

    pub(super) fn compare_exchange(
        &mut self,
        address: Address,
        expected: Value,
        replacement: Value,
    ) -> clif::Value {
        let (expected, replacement) = (self.scalar(expected), self.scalar(replacement));
        let address = self.address_register(address);
        self.cursor.ins().atomic_cas(FLAGS, address, expected, replacement)
    }

    pub(super) fn context_field(&mut self, offset: usize) -> clif::Value {
        let context = self.scalar(self.function.context());
        self.cursor.ins().load(types::I64, FLAGS, context, offset as i32)
    }

    /// Compares the address's offset into the young generation with that generation's size.
    fn compare_with_young(&mut self, code: IntCC, address: clif::Value) -> clif::Value {
        let start = self.context_field(offset_of!(ContextPrefix, young_start));
        let offset = self.cursor.ins().isub(address, start);
        let size = self.context_field(offset_of!(ContextPrefix, young_size));
        self.cursor.ins().icmp(code, offset, size)
    }

    fn barrier(
        &mut self,
        value: Value,
        parts: Parts,
        (base, offset): (clif::Value, i32),
        initializing: bool,
    ) {
        use BarrierTest::*;
        let is_tagged = self.function.type_of(value) == Type::Tagged;
        let (tag_is_known, reference) = match self.function.as_box(value) {
            Some((tag, Some(payload))) if tag_is_reference(tag) => (true, payload),
            Some(_) => return,
            None => (!is_tagged, value),
        };
        if self.function.as_constant(reference).is_some() {
            return;
        }
        // A new object is nearly always young, which settles the matter in one test.
        let tests: &[BarrierTest] = match (initializing, tag_is_known) {
            (true, true) => &[SlotIsOld, ValueIsYoung],
            (true, false) => &[SlotIsOld, TagIsOdd, ValueIsYoung],
            (false, true) => &[ValueIsYoung, SlotIsOld],
            (false, false) => &[TagIsOdd, ValueIsYoung, SlotIsOld],
        };
        // Loaded before the paths part, so that it is at hand on all of them.
        self.scalar(self.function.context());
        let done = self.continuation();
        // Cold tests rejoin through a cold block, or their edges would be laid out among the warm code.
        let rejoin = self.new_block(true);
        self.in_block(rejoin, |this| this.goto(done, &[]));
        let mut cold = self.is_cold();
        for &test in tests {
            let skip = if cold { rejoin } else { done };
            let passes = match test {
                TagIsOdd => self.cursor.ins().band_imm_u(parts.first(), 1),
                ValueIsYoung => {
                    let address = self.reinterpret(parts.last(), types::I64);
                    self.compare_with_young(IntCC::UnsignedLessThan, address)
                }
                SlotIsOld => {
                    cold = true;
                    let slot = self.displace(base, offset);
                    self.compare_with_young(IntCC::UnsignedGreaterThanOrEqual, slot)
                }
            };
            let next = self.new_block(cold);
            self.cursor.ins().brif(passes, next, &[], skip, &[]);
            self.cursor.goto_bottom(next);
        }
        let slot = self.displace(base, offset + i32::from(is_tagged));
        self.store_word(slot, SCRATCH_WORD);
        self.call_stub(Stub::Handler, Some(self.layout.remember as u64));
        self.goto(rejoin, &[]);
        self.cursor.goto_bottom(done);
    }

    pub(super) fn allocate(&mut self, header: u64, size: Value, zero_from: u32) -> clif::Value {
        let (context, bytes) = (self.scalar(self.function.context()), self.scalar(size));
        let top = self.context_field(offset_of!(ContextPrefix, top));
        let new_top = self.cursor.ins().iadd(top, bytes);
        let limit = self.context_field(offset_of!(ContextPrefix, limit));
        let is_full = self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, new_top, limit);
        let (slow, fast, done) = (self.new_block(true), self.continuation(), self.continuation());
        self.divert(is_full, slow, fast);
        self.cursor.ins().store(FLAGS, new_top, context, offset_of!(ContextPrefix, top) as i32);
        self.goto(done, &[top]);

        self.cursor.goto_bottom(slow);
        self.store_word(bytes, SCRATCH_WORD);
        self.call_stub(Stub::Handler, Some(self.layout.allocate as u64));
        let elsewhere = self.load_word(types::I64, SCRATCH_WORD);
        self.goto(done, &[elsewhere]);

        self.cursor.goto_bottom(done);
        let object = self.add_parameters(done, Type::Ref).first();
        let header = self.word(header);
        self.cursor.ins().store(FLAGS, header, object, 0);
        let start = u64::from(zero_from.max(8));
        match self.function.as_constant(size) {
            Some(end) if end <= start => {}
            Some(end) if end <= MAX_UNROLLED_ZEROING => {
                self.zero_unrolled(object, start as i32..end as i32)
            }
            _ => self.zero_in_loop(object, start, bytes),
        }
        object
    }

    /// The base and the bytes of a plain store of zero.
    fn zero_store(&self, inst: Inst) -> Option<(Value, Range<i32>)> {
        let Instruction::Store {
            address: Address { base, index: None, offset, .. },
            value,
            access,
        } = self.function[inst]
        else {
            return None;
        };
        let end = offset.checked_add(self.function.type_of(value).bytes() as i32)?;
        (self.function.as_constant(value) == Some(0) && access.ordering == Ordering::Plain)
            .then_some((base, offset..end))
    }

    /// If `insts` starts with several stores that zero adjacent bytes, as a constructor does, makes them in as few
    /// stores as possible and says how many instructions that covered.
    pub(super) fn merge_zero_stores(&mut self, insts: &[Inst]) -> Option<usize> {
        let (base, mut bytes) = self.zero_store(*insts.first()?)?;
        let mut count = 1;
        while let Some((next_base, next)) = insts.get(count).and_then(|&inst| self.zero_store(inst))
            && (next_base, next.start) == (base, bytes.end)
        {
            (bytes.end, count) = (next.end, count + 1);
        }
        (count > 1).then(|| {
            let base = self.scalar(base);
            self.zero_unrolled(base, bytes);
            count
        })
    }

    fn zero_unrolled(&mut self, base: clif::Value, mut bytes: Range<i32>) {
        for ty in [Type::V128, Type::I64, Type::I32, Type::I16, Type::I8] {
            let mut zero = None;
            while bytes.len() >= ty.bytes() as usize {
                let zero = *zero.get_or_insert_with(|| self.constant(ty, 0));
                self.cursor.ins().store(FLAGS, zero, base, bytes.start);
                bytes.start += ty.bytes() as i32;
            }
        }
    }

    fn zero_in_loop(&mut self, object: clif::Value, start: u64, end: clif::Value) {
        let (test, body, done) = (self.continuation(), self.continuation(), self.continuation());
        let start = self.word(start);
        self.goto(test, &[start]);
        self.cursor.goto_bottom(test);
        let offset = self.add_parameters(test, Type::I64).first();
        let finished = self.cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, offset, end);
        self.divert(finished, done, body);
        let (zero, address) = (self.word(0), self.cursor.ins().iadd(object, offset));
        self.cursor.ins().store(FLAGS, zero, address, 0);
        let next = self.displace(offset, 8);
        self.goto(test, &[next]);
        self.cursor.goto_bottom(done);
    }
}
