//! One summary of what an instruction does besides computing its results.

use crate::{Access, AliasClass, CallKind, Function, Instruction, Ordering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// The mutable memory that the results depend on. A load of immutable memory reads nothing.
    pub reads: Option<AliasClass>,
    pub writes: Option<AliasClass>,
    /// Volatile or atomic: stays in order with other such instructions, and is never removed or repeated.
    pub ordered: bool,
    /// May leave compiled code, after which the interpreter may read any memory.
    pub exits: bool,
    /// Objects may move.
    pub safepoint: bool,
    /// Its result is valid only until the next safepoint, or its operand only since the last.
    pub uses_address: bool,
    /// Each execution gives a distinct object or piece of memory.
    pub allocates: bool,
    /// May be undefined unless the guards and branches above it have passed.
    pub control_dependent: bool,
    pub terminates: bool,
}

impl Effects {
    /// Whether the instruction may be computed anywhere its operands are available.
    pub fn is_pure(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the instruction can go when its results are unused.
    pub fn is_removable(&self) -> bool {
        self.writes.is_none() && !(self.ordered || self.exits || self.safepoint || self.terminates)
    }

    /// Whether an equal instruction that dominates this one always has the same results.
    pub fn is_numberable(&self) -> bool {
        self.is_removable() && self.reads.is_none() && !self.allocates && !self.uses_address
    }

    /// Whether the instruction may change mutable memory of this class.
    pub fn kills(&self, class: AliasClass) -> bool {
        self.writes.is_some_and(|written| written.overlaps(class))
    }

    /// Whether two adjacent instructions, neither of which uses the other's results, must keep their order.
    /// One more order is not captured here: a load of immutable memory follows the store that initializes it.
    pub fn interferes(&self, other: &Self) -> bool {
        let blocks = |first: &Self, second: &Self| {
            first.terminates
                || second.reads.or(second.writes).is_some_and(|class| first.kills(class))
                || first.exits
                    && (second.writes.is_some() || second.control_dependent || second.ordered)
                || first.safepoint && (second.uses_address || second.allocates)
                || first.ordered && second.ordered
        };
        blocks(self, other) || blocks(other, self)
    }

    fn of_access(access: Access, reads: bool, writes: bool) -> Self {
        // An access that synchronizes lets other threads' writes show, and publishes this thread's.
        let synchronizes = access.ordering > Ordering::Relaxed;
        let class = if synchronizes { AliasClass::ANY } else { access.alias };
        Self {
            reads: (reads && !access.immutable || synchronizes).then_some(class),
            writes: (writes || synchronizes).then_some(class),
            ordered: access.ordering != Ordering::Plain,
            control_dependent: true,
            ..Self::default()
        }
    }
}

impl Function {
    pub fn effects(&self, instruction: &Instruction) -> Effects {
        use Instruction::*;
        let none = Effects { terminates: instruction.is_terminator(), ..Effects::default() };
        let dependent = Effects { control_dependent: true, ..none };
        match *instruction {
            Binary { op, right, .. } if op.is_division() => {
                let safe = self
                    .as_constant(right)
                    .is_some_and(|word| word != 0 && word != self.type_of(right).mask());
                if safe { none } else { dependent }
            }
            Unary { .. }
            | Binary { .. }
            | Compare { .. }
            | Overflows { .. }
            | Convert { .. }
            | Select { .. } => none,
            Box { .. } | TagOf { .. } => none,
            Unbox { .. } => dependent,
            AddressOf { .. } => Effects { uses_address: true, ..none },
            FromAddress { .. } => Effects { uses_address: true, ..dependent },
            StackSlot { .. } | Allocate { .. } => Effects { allocates: true, ..dependent },
            Load { access, .. } => Effects::of_access(access, true, false),
            Store { access, .. } => Effects::of_access(access, false, true),
            AtomicUpdate { access, .. } | CompareExchange { access, .. } => {
                Effects { ordered: true, ..Effects::of_access(access, true, true) }
            }
            Fence { .. } => Effects::of_access(
                Access::ANY.ordered(Ordering::SequentiallyConsistent),
                true,
                true,
            ),
            Call(call) | TailCall(call) | Invoke { call, .. } => {
                let kind = self[call.callee].kind;
                Effects {
                    reads: (kind >= CallKind::ReadOnly).then_some(AliasClass::ANY),
                    writes: (kind >= CallKind::Leaf).then_some(AliasClass::ANY),
                    ordered: kind >= CallKind::Leaf,
                    exits: kind == CallKind::Safepoint,
                    safepoint: kind == CallKind::Safepoint,
                    ..dependent
                }
            }
            Guard { .. } | Deoptimize { .. } => Effects { exits: true, ..none },
            Poll { .. } => Effects { exits: true, safepoint: true, ..none },
            Jump { .. } | Branch { .. } | Switch { .. } | Return { .. } | Unreachable => none,
        }
    }
}
