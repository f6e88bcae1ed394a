//! What a Lua isolate has once.

use std::cell::{Cell, RefCell};

use gradal_framework::{Allocator, Array, Assumption, Field, Gc, Layout};

use crate::coroutine::Coroutine;
use crate::library::Library;
use crate::meta::{self, Event};
use crate::native::new_function;
use crate::string::{self, Str};
use crate::table::{
    Governed, Keys, MAXIMUM_INLINE_FIELDS, Property, Shape, ShapeRef, Table, TableRef,
};
use crate::value::{List, Type};
use crate::{Value, Vm, hooks};

#[derive(Layout)]
pub struct Realm<'m> {
    /// The coroutine that runs, which may be the main one.
    pub running: Field<Gc<'m, Coroutine<'m>>>,
    pub main: Gc<'m, Coroutine<'m>>,
    /// What is being thrown.
    pub error: Field<Value<'m>>,
    /// Set by [`initialize`].
    globals: Field<Option<TableRef<'m>>>,
    registry: Field<Option<TableRef<'m>>>,
    /// The metatables of the types whose values share one, by [`Type`].
    pub(crate) metatables: List<'m>,
    /// The cell of `__index` in the strings' metatable.
    pub(crate) string_index: Field<Option<Gc<'m, Property<'m>>>>,
    /// The functions that `pairs` and `ipairs` give.
    pub next: Field<Value<'m>>,
    pub ipairs_step: Field<Value<'m>>,
    /// For each native function that has upvalues, a closure whose code later ones share.
    pub(crate) native_closures: Field<Option<TableRef<'m>>>,
    pub(crate) characters: Gc<'m, Array<Str<'m>>>,
    pub(crate) events: Gc<'m, Array<Str<'m>>>,
    pub(crate) type_names: Gc<'m, Array<Str<'m>>>,
    /// By the number of inline fields.
    pub(crate) root_shapes: Gc<'m, Array<ShapeRef<'m>>>,
    pub(crate) dictionary_shape: ShapeRef<'m>,
    pub(crate) governed: Governed<'m>,
    /// How many tables have been watched for being inherited from.
    pub(crate) prototypes: Cell<u32>,
    /// The `debug` library has changed no cell and no closure, so a variable that is never assigned is a constant.
    pub cells_are_untouched: Assumption,
    /// How many native functions, finalizers, hooks and message handlers the running coroutine is inside. It cannot
    /// yield across them.
    pub native_depth: Cell<u32>,
    /// The running coroutine has a hook.
    pub is_hooked: Cell<bool>,
    pub(crate) is_finalizing: Cell<bool>,
    /// For building a string without calling back into Lua meanwhile.
    #[untraced]
    pub scratch: RefCell<Vec<u8>>,
    /// How many coroutines are waiting for one that they have resumed.
    pub(crate) resume_depth: Cell<u32>,
    pub(crate) hook_functions: Field<Option<TableRef<'m>>>,
    /// Weakly, those of its keys that are not known to be dead.
    pub(crate) hooked_coroutines: Field<Option<TableRef<'m>>>,
    /// The native functions through which hooks and finalizers are called, so that the stack shows what they are.
    pub(crate) hook_caller: Field<Value<'m>>,
    pub(crate) finalizer_caller: Field<Value<'m>>,
    pub library: Library<'m>,
}

fn strings<'m>(heap: &'m Allocator, texts: &[&str]) -> Gc<'m, Array<Str<'m>>> {
    heap.allocate_tail_with((), texts.len(), |index| {
        string::allocate(heap, texts[index].as_bytes())
    })
}

impl<'m> Realm<'m> {
    /// It is ready for use after [`initialize`].
    pub fn new(heap: &'m Allocator) -> Realm<'m> {
        let main = heap.allocate(Coroutine::main());
        Realm {
            running: Field::new(main),
            main,
            error: Field::default(),
            globals: Field::default(),
            registry: Field::default(),
            metatables: heap.allocate_array(Type::NAMES.len()),
            string_index: Field::default(),
            next: Field::default(),
            ipairs_step: Field::default(),
            native_closures: Field::default(),
            characters: heap
                .allocate_tail_with((), 256, |byte| string::allocate(heap, &[byte as u8])),
            events: strings(heap, &Event::KEYS),
            type_names: strings(heap, &Type::NAMES),
            root_shapes: heap.allocate_tail_with((), MAXIMUM_INLINE_FIELDS + 1, |inline| {
                Shape::root(heap, Keys::Named, inline)
            }),
            dictionary_shape: Shape::root(heap, Keys::Dictionary, 0),
            governed: Governed::default(),
            prototypes: Cell::new(0),
            cells_are_untouched: Assumption::new(true),
            native_depth: Cell::new(0),
            is_hooked: Cell::new(false),
            is_finalizing: Cell::new(false),
            scratch: RefCell::default(),
            resume_depth: Cell::new(0),
            hook_functions: Field::default(),
            hooked_coroutines: Field::default(),
            hook_caller: Field::default(),
            finalizer_caller: Field::default(),
            library: Library::default(),
        }
    }

    pub fn globals(&self) -> TableRef<'m> {
        self.globals.get().expect("the realm is initialized")
    }

    pub fn registry(&self) -> TableRef<'m> {
        self.registry.get().expect("the realm is initialized")
    }
}

/// Makes the parts of the realm that need a mutator.
pub fn initialize(vm: &Vm) {
    let realm = vm.realm();
    for table in [&realm.globals, &realm.registry, &realm.native_closures] {
        table.set(vm.heap(), Some(Table::create(vm)));
    }
    realm.globals().watch(vm);
    realm
        .hook_caller
        .set(vm.heap(), Value::Function(new_function(vm, "hook caller", hooks::call_hook, &[])));
    let finalizer_caller = new_function(vm, "finalizer caller", meta::call_finalizer, &[]);
    realm.finalizer_caller.set(vm.heap(), Value::Function(finalizer_caller));
    realm.registry().set_integer(vm, 1, Value::Coroutine(realm.main));
    realm.registry().set_integer(vm, 2, Value::Table(realm.globals()));
}
