//! Keeps the number of values in registers within what the processor has.
//!
//! Cranelift would spill the excess to slots of its own, from which exits and safepoints would then copy it to ours.
//! Choosing here stores a value once, and spares the register allocator its slowest work.

use cranelift_codegen::ir as clif;
use gradal_ir::Value;
use smallvec::SmallVec;

use super::Lowering;
use super::values::Place;
use crate::cpu::{REGISTERS, REGISTERS_ACROSS_CALLS};
use crate::plan::Point;

impl Lowering<'_> {
    /// Follows each instruction.
    pub(super) fn relieve_pressure(&mut self) {
        self.evict(REGISTERS);
    }

    /// Precedes a call that is no safepoint but may change the volatile registers.
    pub(super) fn make_room_for_call(&mut self) {
        self.evict(REGISTERS_ACROSS_CALLS);
    }

    /// Evicts the values whose next use is furthest, until each class of registers is within its limit.
    fn evict(&mut self, limits: [usize; 2]) {
        self.loaded.retain(|&value| {
            self.live_until[value] > self.point && self.places[value].has_registers()
        });
        for (class, limit) in limits.into_iter().enumerate() {
            while self.loaded.len() * 2 > limit && self.registers_taken(class) > limit {
                let candidates = self
                    .loaded
                    .iter()
                    .filter(|&&value| self.registers_of(value, class).next().is_some());
                let Some(&victim) = candidates.max_by_key(|&&value| self.distance_to_use(value))
                else {
                    break;
                };
                if !self.places[victim].stored {
                    self.spill(victim);
                    // The exits so far read its registers, and sharing them would keep those taken.
                    self.exits.begin_epoch();
                }
                self.places[victim] = Place::only_stored();
                self.loaded.retain(|&value| value != victim);
            }
        }
    }

    fn registers_of(&self, value: Value, class: usize) -> impl Iterator<Item = clif::Value> {
        self.places[value]
            .registers
            .iter()
            .filter(move |&register| usize::from(!self.type_of(register).is_int()) == class)
    }

    /// A `Tagged` and its unboxed payload share a register.
    fn registers_taken(&self, class: usize) -> usize {
        let mut taken = SmallVec::<[clif::Value; 32]>::new();
        for register in self.loaded.iter().flat_map(|&value| self.registers_of(value, class)) {
            if !taken.contains(&register) {
                taken.push(register);
            }
        }
        taken.len()
    }

    /// A value that is already stored counts as twice as far, because evicting it costs half as much.
    fn distance_to_use(&self, value: Value) -> Point {
        let next = self.plan.liveness.next_register_use(value, self.point);
        next.map_or(Point::MAX, |next| (next - self.point) << u8::from(self.places[value].stored))
    }
}
