//! The standard library.

mod arguments;
mod base;
mod collector;
mod coroutine;
mod debug;
mod io;
mod load;
mod math;
mod os;
mod package;
mod stack;
mod string;
mod system;
mod table;
mod utf8;
mod values;

use std::cell::{Cell, RefCell};

use gradal_framework::{Field, Layout};

use crate::native::{NativeFunction, new_function};
use crate::table::{Table, TableRef};
use crate::text::pattern::PatternCache;
use crate::text::random::Random;
use crate::{Value, Vm, error, meta};
use values::set_field;

/// What the library keeps for each realm.
#[derive(Default, Layout)]
pub struct Library<'m> {
    loaded: Field<Option<TableRef<'m>>>,
    file_metatable: Field<Option<TableRef<'m>>>,
    default_input: Field<Value<'m>>,
    default_output: Field<Value<'m>>,
    is_closing: std::cell::Cell<bool>,
    #[untraced]
    files: io::Files,
    #[untraced]
    patterns: RefCell<PatternCache>,
    /// Seeded when it is first used.
    #[untraced]
    random: RefCell<Option<Random>>,
    #[untraced]
    collector: collector::Settings,
    shows_warnings: Cell<bool>,
    #[untraced]
    pub(crate) before_exit: Cell<Option<Box<dyn FnOnce() + Send>>>,
}

impl<'m> Library<'m> {
    /// The original `package.loaded`.
    fn loaded(&self) -> TableRef<'m> {
        self.loaded.get().expect("the library is open")
    }

    /// Writes a warning, if warnings are on.
    pub(crate) fn warn(&self, message: &[u8]) {
        if self.shows_warnings.get() {
            _ = self.files.write(&self.files.error, &[b"Lua warning: ", message, b"\n"].concat());
        }
    }

    /// Writes out what every file has buffered.
    pub fn flush(&self) {
        self.files.flush_all();
    }
}

/// Makes a [`NativeFunction`] of one that takes [`arguments::Args`] and returns [`arguments::Result`].
macro_rules! native {
    (|$vm:ident, $args:ident| $body:expr) => {{
        #[inline(always)]
        fn function(
            $vm: &mut $crate::Vm,
            $args: $crate::library::arguments::Args,
        ) -> $crate::library::arguments::Result {
            $body
        }
        $crate::library::native!(function)
    }};
    ($function:path) => {
        |vm, scope| {
            $function(vm, $crate::library::arguments::Args::new(scope))
                .map_err(|failure| failure.raise(vm))
        }
    };
}

/// Lists library functions, each as its key, its qualified name and its code: first those that have the same name in
/// Rust, and then `"key" = |vm, args| body`.
macro_rules! functions {
    ($prefix:literal: $($name:ident,)* $($key:literal = |$vm:ident, $args:ident| $body:expr,)*) => {
        &[
            $((stringify!($name), concat!($prefix, stringify!($name)), $crate::library::native!($name)),)*
            $(($key, concat!($prefix, $key), $crate::library::native!(|$vm, $args| $body)),)*
        ]
    };
}

use {functions, native};

type Functions<'a> = &'a [(&'static str, &'static str, NativeFunction)];

fn add_functions<'m>(vm: &'m Vm, table: TableRef<'m>, functions: Functions) -> TableRef<'m> {
    for &(key, name, function) in functions {
        set_field(vm, table, key, Value::Function(new_function(vm, name, function, &[])));
    }
    table
}

fn new_table_of<'m>(vm: &'m Vm, functions: Functions) -> TableRef<'m> {
    add_functions(vm, Table::create(vm), functions)
}

/// A table whose entries compiled code takes for constants until they change.
fn new_library<'m>(vm: &'m Vm, functions: Functions) -> TableRef<'m> {
    let table = Table::create(vm);
    table.watch(vm);
    add_functions(vm, table, functions)
}

/// Opens every library. `ignores_environment` keeps `LUA_PATH` and `LUA_CPATH` from being read.
pub fn open(vm: &Vm, ignores_environment: bool) {
    let (realm, loaded) = (vm.realm().contents(), Table::create(vm));
    realm.library.loaded.set(vm.heap(), Some(loaded));
    set_field(vm, realm.registry(), "_LOADED", Value::Table(loaded));
    for (name, library) in [
        ("_G", base::open(vm)),
        ("package", package::open(vm, ignores_environment)),
        ("coroutine", coroutine::open(vm)),
        ("table", table::open(vm)),
        ("io", io::open(vm)),
        ("os", os::open(vm)),
        ("string", string::open(vm)),
        ("math", math::open(vm)),
        ("utf8", utf8::open(vm)),
        ("debug", debug::open(vm)),
    ] {
        set_field(vm, loaded, name, Value::Table(library));
        set_field(vm, realm.globals(), name, Value::Table(library));
    }
}

/// Closes the main coroutine's pending variables, runs every finalizer, and writes out the files.
pub fn close(vm: &mut Vm) {
    vm.transfer_one(Value::Coroutine(vm.realm().main));
    if crate::coroutine::close_variables(vm).is_err() {
        error::take(vm);
    }
    vm.realm().is_finalizing.set(false);
    // A finalizer that exits closes the state again, and what it has made meanwhile is too late to be finalized.
    if !vm.realm().library.is_closing.replace(true) {
        vm.heap().queue_all_finalizers();
    }
    meta::run_finalizers(vm);
    vm.realm().library.flush();
}
