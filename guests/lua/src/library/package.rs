//! `package` and `require`.

use std::os::unix::ffi::OsStrExt;

use memchr::memmem;

use super::arguments::{Args, Result, failure};
use super::load::load_file;
use super::system::os_text;
use super::values::{give, give_all, set_field, text};
use super::{functions, native, new_library};
use crate::native::{NativeFunction, new_function};
use crate::table::{Table, TableRef};
use crate::{Value, Vm, meta};

/// The reference's default, with the folders that Debian, Fedora and Arch add.
const DEFAULT_PATH: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;./?.lua;./?/init.lua";
const DEFAULT_C_PATH: &str =
    "/usr/local/lib/lua/5.4/?.so;/usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so";
const NO_C_MODULES: &str = "Gradal cannot load C modules";

pub fn open(vm: &Vm, ignores_environment: bool) -> TableRef<'_> {
    let library = new_library(vm, functions!("package.": loadlib, searchpath,));
    let (loaded, preload) =
        (Value::Table(vm.realm().library.loaded()), Value::Table(Table::create(vm)));
    set_field(vm, library, "loaded", loaded);
    set_field(vm, library, "preload", preload);
    set_field(vm, vm.realm().registry(), "_PRELOAD", preload);
    set_field(vm, library, "config", text(vm, "/\n;\n?\n!\n-\n"));
    for (field, variable, default) in
        [("path", "LUA_PATH", DEFAULT_PATH), ("cpath", "LUA_CPATH", DEFAULT_C_PATH)]
    {
        let setting =
            std::env::var_os(format!("{variable}_5_4")).or_else(|| std::env::var_os(variable));
        let setting = setting
            .as_deref()
            .filter(|_| !ignores_environment)
            .map_or(&b";;"[..], OsStrExt::as_bytes);
        set_field(vm, library, field, text(vm, insert_default(setting, default.as_bytes())));
    }

    let closure = |name, function: NativeFunction, other| {
        Value::Function(new_function(vm, name, function, &[Value::Table(library), other]))
    };
    let searchers = Table::create(vm);
    searchers.set_integer(
        vm,
        1,
        closure("package preload searcher", native!(search_preload), preload),
    );
    searchers.set_integer(vm, 2, closure("package Lua searcher", native!(search_lua), Value::Nil));
    searchers.set_integer(vm, 3, closure("package C searcher", native!(search_c), Value::False));
    searchers.set_integer(
        vm,
        4,
        closure("package C root searcher", native!(search_c), Value::True),
    );
    set_field(vm, library, "searchers", Value::Table(searchers));
    set_field(vm, vm.realm().globals(), "require", closure("require", native!(require), loaded));
    library
}

/// Puts the default path in place of the first `;;`.
fn insert_default(setting: &[u8], default: &[u8]) -> Vec<u8> {
    let Some(mark) = memmem::find(setting, b";;") else { return setting.to_vec() };
    let parts = [&setting[..mark], default, &setting[mark + 2..]];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b';')
}

fn replace_all(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old).take_while(|_| !old.is_empty()) {
        replaced.extend_from_slice(&text[copied..start]);
        replaced.extend_from_slice(new);
        copied = start + old.len();
    }
    replaced.extend_from_slice(&text[copied..]);
    replaced
}

/// The first readable file among the templates of `path`, or the list of those that were tried.
fn search_path(name: &[u8], path: &[u8]) -> std::result::Result<Vec<u8>, Vec<u8>> {
    let candidates = replace_all(path, b"?", name);
    let found = candidates
        .split(|&byte| byte == b';')
        .find(|file| std::fs::File::open(os_text(file)).is_ok());
    let tried =
        || [b"no file '", &replace_all(&candidates, b";", b"'\n\tno file '")[..], b"'"].concat();
    found.map(<[u8]>::to_vec).ok_or_else(tried)
}

fn searchpath(vm: &Vm, args: Args) -> Result {
    let (name, path) = (args.bytes(vm, 1)?, args.bytes(vm, 2)?);
    let (separator, replacement) = (args.optional_bytes(vm, 3)?, args.optional_bytes(vm, 4)?);
    match search_path(
        &replace_all(name, separator.unwrap_or(b"."), replacement.unwrap_or(b"/")),
        path,
    ) {
        Ok(file) => give(vm, text(vm, file)),
        Err(tried) => give_all(vm, [Value::Nil, text(vm, tried)]),
    }
}

fn loadlib(vm: &Vm, args: Args) -> Result {
    args.bytes(vm, 1)?;
    args.bytes(vm, 2)?;
    give_all(vm, [Value::Nil, text(vm, NO_C_MODULES), text(vm, "absent")])
}

/// Leaves a field of `package`, which is the running function's first upvalue, in the transfer buffer.
fn fetch_setting(vm: &mut Vm, args: Args, name: &str) -> Result {
    vm.transfer_two(args.upvalue(vm, 0), text(vm, name));
    Ok(meta::index(vm)?)
}

/// Leaves the entry of the module that argument 1 names, in the running function's second upvalue, in the buffer.
fn fetch_entry(vm: &mut Vm, args: Args) -> Result {
    vm.transfer_two(args.upvalue(vm, 1), args.get(vm, 1));
    Ok(meta::index(vm)?)
}

fn search_preload(vm: &mut Vm, args: Args) -> Result {
    args.bytes(vm, 1)?;
    fetch_entry(vm, args)?;
    match vm.transfer_get(0) {
        Value::Nil => {
            give(vm, text(vm, [b"no field package.preload['", args.bytes(vm, 1)?, b"']"].concat()))
        }
        loader => give_all(vm, [loader, text(vm, ":preload:")]),
    }
}

/// Looks for the first `length` bytes of the module's name in `package[setting]`, and loads what it finds.
fn search_files(
    vm: &mut Vm,
    args: Args,
    setting: &str,
    length: usize,
    load: impl for<'m> Fn(&'m Vm, &[u8]) -> super::load::Loaded<'m>,
) -> Result {
    fetch_setting(vm, args, setting)?;
    let path = meta::join(vm, &[vm.transfer_get(0)]);
    let path = path.ok_or_else(|| failure(format!("'package.{setting}' must be a string")))?;
    let name = args.bytes(vm, 1)?;
    let file = match search_path(
        &replace_all(&name[..length.min(name.len())], b".", b"/"),
        path.items(),
    ) {
        Ok(file) => file,
        Err(tried) => return give(vm, text(vm, tried)),
    };
    match load(vm, &file) {
        Ok(loader) => give_all(vm, [loader, text(vm, file)]),
        Err(why) => Err(failure(
            [b"error loading module '", name, b"' from file '", &file, b"':\n\t", &why].concat(),
        )),
    }
}

fn search_lua(vm: &mut Vm, args: Args) -> Result {
    let length = args.bytes(vm, 1)?.len();
    search_files(vm, args, "path", length, |vm, file| {
        load_file(vm, Some(file), b"bt", Value::Table(vm.realm().globals()))
    })
}

/// Its second upvalue says whether it looks for the root of a dotted name. Finding a C module is an error.
fn search_c(vm: &mut Vm, args: Args) -> Result {
    let name = args.bytes(vm, 1)?;
    match if args.upvalue(vm, 1).is_true() { memchr::memchr(b'.', name) } else { Some(name.len()) }
    {
        Some(length) => search_files(vm, args, "cpath", length, |_, _| Err(NO_C_MODULES.into())),
        None => give_all(vm, []),
    }
}

/// Its upvalues are `package` and the table of loaded modules.
fn require(vm: &mut Vm, args: Args) -> Result {
    args.bytes(vm, 1)?;
    fetch_entry(vm, args)?;
    if vm.transfer_get(0).is_true() {
        return give(vm, vm.transfer_get(0));
    }
    find_loader(vm, args)?;
    let origin = args.scope.push(vm, vm.transfer_get(1));
    vm.transfer_three(vm.transfer_get(0), args.get(vm, 1), vm.transfer_get(1));
    meta::call(vm)?;
    if vm.transfer_get(0).is_nil() {
        fetch_entry(vm, args)?;
    }
    let module = args.scope.push(
        vm,
        Some(vm.transfer_get(0)).filter(|module| !module.is_nil()).unwrap_or(Value::True),
    );
    vm.transfer_three(args.upvalue(vm, 1), args.get(vm, 1), args.scope.get(vm, module));
    meta::set_index(vm, false)?;
    give_all(vm, [args.scope.get(vm, module), args.scope.get(vm, origin)])
}

/// Leaves the first loader that a searcher offers, and its data, in the transfer buffer.
fn find_loader(vm: &mut Vm, args: Args) -> Result {
    fetch_setting(vm, args, "searchers")?;
    let searchers = args.scope.push(vm, vm.transfer_get(0));
    let mut message = [b"module '", args.bytes(vm, 1)?, b"' not found:"].concat();
    for key in 1.. {
        let Value::Table(list) = args.scope.get(vm, searchers) else {
            return Err(failure("'package.searchers' must be a table"));
        };
        if list.get_integer(key).is_nil() {
            break;
        }
        vm.transfer_two(list.get_integer(key), args.get(vm, 1));
        crate::coroutine::unwinding(vm, meta::call)?;
        if let Value::Function(_) = vm.transfer_get(0) {
            return Ok(());
        } else if let Some(reason) = meta::join(vm, &[vm.transfer_get(0)]) {
            message.extend_from_slice(b"\n\t");
            message.extend_from_slice(reason.items());
        }
    }
    Err(failure(message))
}
