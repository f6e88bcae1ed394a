//! Functions: closures over cells, and the call targets that they share.

use std::collections::HashMap;
use std::sync::Arc;

use gradal_framework::{
    Array, Data, Field, Gc, Layout, Overhead, Tail, Target, capture, is_constant,
};

use crate::bytecode::{Bytes, Constant, Prototype};
use crate::string::{self, Str};
use crate::value::List;
use crate::{Code, Value, Vm};

/// Its items are the cells of its upvalues, none of which is missing once it is built.
pub type FunctionRef<'m> = Gc<'m, Tail<Function<'m>, Field<Option<Gc<'m, Upvalue<'m>>>>>>;
pub type TargetRef<'m> = Gc<'m, Target<Code, Constants<'m>>>;

#[derive(Data, Layout)]
pub struct Function<'m> {
    pub target: TargetRef<'m>,
}

/// A variable that closures share.
#[derive(Data, Layout)]
pub struct Upvalue<'m> {
    pub value: Field<Value<'m>>,
}

/// The heap objects of a function's code.
#[derive(Layout)]
pub struct Constants<'m> {
    pub(crate) values: Gc<'m, Array<Value<'m>>>,
    pub(crate) children: Gc<'m, Array<TargetRef<'m>>>,
    /// A chain of what its inline caches should not lose to a collection.
    retained: Field<Option<Gc<'m, Retained<'m>>>>,
}

#[derive(Layout)]
struct Retained<'m> {
    object: gradal_framework::AnyGc<'m>,
    earlier: Option<Gc<'m, Retained<'m>>>,
    _overhead: Overhead,
}

impl<'m> Constants<'m> {
    pub(crate) fn new(
        vm: &'m Vm,
        values: &[Value<'m>],
        children: &[TargetRef<'m>],
    ) -> Constants<'m> {
        Constants {
            values: vm.heap().allocate_tail_with((), values.len(), |index| values[index]),
            // A closure's step needs its child as a constant, even if the collector is stopped and so promotes nothing.
            children: vm
                .heap()
                .allocate_fixed_tail_with((), children.len(), |index| children[index]),
            retained: Field::default(),
        }
    }

    pub(crate) fn retain(&self, vm: &'m Vm, object: gradal_framework::AnyGc<'m>) {
        let _overhead = Overhead::new(vm.heap(), size_of::<usize>() + size_of::<Retained>());
        let retained =
            vm.heap().allocate(Retained { object, earlier: self.retained.get(), _overhead });
        self.retained.set(vm.heap(), Some(retained));
    }
}

#[capture]
impl<'m> Upvalue<'m> {
    #[inline(always)]
    pub fn create(vm: &'m Vm, value: Value<'m>) -> Gc<'m, Upvalue<'m>> {
        vm.heap().allocate(Upvalue { value: Field::new(value) })
    }

    /// `is_assigned` says whether the program has an assignment to the variable.
    #[inline(always)]
    pub(crate) fn fetch(&self, vm: &'m Vm, is_assigned: bool) -> Value<'m> {
        if is_constant(self) && !is_assigned && vm.realm().cells_are_untouched.holds() {
            return self.value.get_constant();
        }
        self.value.get()
    }
}

#[capture]
impl<'m> Function<'m> {
    /// A closure whose cells are yet to be set.
    #[inline(always)]
    pub(crate) fn allocate(vm: &'m Vm, target: TargetRef<'m>, upvalues: usize) -> FunctionRef<'m> {
        if target.code.has_one_closure.holds() {
            return Function::allocate_early(vm, target, upvalues);
        }
        vm.heap().allocate_tail(Function { target }, upvalues)
    }

    /// Most functions only ever have one closure. Their code is specialized to it, which makes constants of their
    /// upvalues, of `_ENV` first of all.
    #[boundary]
    #[inline(never)]
    fn allocate_early(vm: &'m Vm, target: TargetRef<'m>, upvalues: usize) -> FunctionRef<'m> {
        let closure =
            vm.heap().allocate_fixed_tail_with(Function { target }, upvalues, |_| Field::default());
        if target.code.has_closure.replace(true) {
            target.code.has_one_closure.invalidate(vm);
        } else {
            target.code.only_closure.set(vm.heap(), closure);
        }
        closure
    }

    /// # Safety
    /// The function has this upvalue.
    #[inline(always)]
    pub(crate) unsafe fn cell_unchecked(
        vm: &'m Vm,
        function: FunctionRef<'m>,
        index: usize,
    ) -> Gc<'m, Upvalue<'m>> {
        // SAFETY: the caller vouches for the index, and a closure is never run before it has all its cells.
        unsafe {
            let place = &*function.items().as_ptr().add(index);
            let is_fixed = is_constant(function) && vm.realm().cells_are_untouched.holds();
            if is_fixed { place.get_constant().unwrap_unchecked() } else { place.get_present() }
        }
    }
}

impl<'m> Function<'m> {
    /// A closure with a fresh cell for each of `values`.
    pub(crate) fn with_values(
        vm: &'m Vm,
        target: TargetRef<'m>,
        values: &[Value<'m>],
    ) -> FunctionRef<'m> {
        let function = Function::allocate(vm, target, values.len());
        for (place, &value) in function.items().iter().zip(values) {
            place.set(vm.heap(), Some(Upvalue::create(vm, value)));
        }
        function
    }

    /// Makes a function of a chunk. Its first upvalue, if it has any, is `environment`.
    pub fn load(vm: &'m Vm, prototype: Arc<Prototype>, environment: Value<'m>) -> FunctionRef<'m> {
        let mut upvalues = vec![Value::Nil; prototype.upvalues.len()];
        upvalues.iter_mut().take(1).for_each(|first| *first = environment);
        Function::with_values(vm, instantiate(vm, prototype, &mut HashMap::new()), &upvalues)
    }

    /// To write a cell from outside the program, first invalidate the realm's `cells_are_untouched`.
    pub fn cell(function: FunctionRef<'m>, index: usize) -> Option<Gc<'m, Upvalue<'m>>> {
        function.items().get(index)?.get()
    }

    /// `None` for a native function.
    pub fn prototype(&self) -> Option<&'m Arc<Prototype>> {
        self.target.contents().code.prototype()
    }
}

/// `strings` has the strings made so far for this chunk, whose equal constants share their bytes.
fn instantiate<'m>(
    vm: &'m Vm,
    prototype: Arc<Prototype>,
    strings: &mut HashMap<*const u8, Str<'m>>,
) -> TargetRef<'m> {
    let mut string_of =
        |bytes: &Bytes| *strings.entry(bytes.as_ptr()).or_insert_with(|| string::new(vm, bytes));
    let constant = |constant: &Constant| match constant {
        Constant::Nil => Value::Nil,
        Constant::Bool(value) => Value::boolean(*value),
        Constant::Integer(value) => Value::Integer(*value),
        Constant::Float(value) => Value::Float(*value),
        Constant::String(bytes) => Value::String(string_of(bytes)),
    };
    let values: Vec<_> = prototype.constants.iter().map(constant).collect();
    let children: Vec<_> =
        prototype.children.iter().map(|child| instantiate(vm, child.clone(), strings)).collect();
    Code::lua_target(vm, prototype, Constants::new(vm, &values, &children))
}

/// A list of the values in the transfer buffer from `first` on.
#[gradal_framework::boundary]
pub(crate) fn list_from_transfer(vm: &Vm, first: usize) -> List<'_> {
    let count = vm.transfer_len().saturating_sub(first);
    vm.heap().allocate_tail_with((), count, |index| Field::new(vm.transfer_get(first + index)))
}
