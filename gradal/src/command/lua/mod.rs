//! The standalone `lua`.

mod arguments;
mod host;
mod prompt;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use gradal_framework::{Options, Outcome};
use gradal_lua::native::{self, Arguments};
use gradal_lua::table::Table;
use gradal_lua::{State, Value, Vm, error, meta};

pub use self::arguments::Invocation;
use self::arguments::{Source, Step};
use self::host::Original;
use super::statistics::StatisticsFile;
use super::{report, signals};

/// A native function is a plain `fn`, so this is how [`standalone`] learns its task.
static INVOCATION: OnceLock<Invocation<'static>> = OnceLock::new();

/// Complains about the options.
pub fn refuse(words: &[OsString], message: &str) -> ExitCode {
    report(&[words[0].as_bytes(), b": ", message.as_bytes(), b"\n", arguments::USAGE.as_bytes()]);
    ExitCode::FAILURE
}

/// Does all that `invocation` asks. A process can do this once.
pub fn run(
    invocation: Invocation<'static>,
    options: Options,
    statistics: Option<StatisticsFile>,
) -> Result<ExitCode, String> {
    let invocation = INVOCATION.get_or_init(|| invocation);
    let mut state = State::new(options, invocation.ignore_environment)
        .map_err(|error| format!("cannot reserve memory for Lua: {error}"))?;
    signals::send_interrupts_to(state.isolate().interrupter());
    let statistics = statistics.map(|file| Arc::new((file, state.isolate().statistics())));
    if let Some(statistics) = statistics.clone() {
        state.before_exit(move || {
            let (file, counts) = &*statistics;
            file.write(&counts.read())
                .unwrap_or_else(|message| report(&[b"error: ", message.as_bytes()]));
        });
    }

    let succeeded = state.isolate().run(|vm| {
        host::prepare(vm);
        // Programs expect a native function at the bottom of the stack: some find out from it that they are the script.
        vm.transfer_one(Value::Function(native::new_function(vm, "standalone", standalone, &[])));
        error::protect(vm, meta::call).inspect_err(|_| report_error(vm, invocation)).is_ok()
    });
    drop(state);
    if let Some((file, counts)) = statistics.as_deref() {
        file.write(&counts.read())?;
    }
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report_error(vm: &Vm, invocation: &Invocation) {
    host::report(vm, &[invocation.words[0].as_bytes(), b": ", &host::take_message(vm)]);
}

fn standalone(vm: &mut Vm, _: Arguments<'_>) -> Outcome {
    let invocation = INVOCATION.get().expect("`run` has set it");
    if invocation.version {
        print_version(vm)?;
    }
    set_arg(vm, invocation)?;
    // As in the reference, whose own tests rely on it.
    host::call_original(vm, Original::CollectGarbage, &[b"generational"])?;
    if !invocation.ignore_environment {
        run_initialization(vm)?;
    }
    for step in &invocation.steps {
        run_step(vm, step)?;
    }
    if let Some(script) = invocation.script {
        run_script(vm, script)?;
    }

    if invocation.interactive {
        prompt::run(vm)?;
    } else if invocation.is_idle() && io::stdin().is_terminal() {
        print_version(vm)?;
        prompt::run(vm)?;
    } else if invocation.is_idle() && run_file(vm, Source::StandardInput).is_err() {
        // The reference leaves the exit status alone here.
        report_error(vm, invocation);
    }
    vm.transfer_none();
    Ok(())
}

fn print_version(vm: &mut Vm) -> Outcome {
    host::write(vm, concat!("Lua 5.4 (Gradal ", env!("CARGO_PKG_VERSION"), ")\n").as_bytes())
}

fn set_arg(vm: &mut Vm, invocation: &Invocation) -> Outcome {
    let table = Table::create(vm);
    for (index, word) in (-(invocation.origin as i64)..).zip(invocation.words) {
        table.set_integer(vm, index, host::text(vm, word.as_bytes()));
    }
    vm.transfer_one(Value::Table(table));
    host::set_global(vm, b"arg")
}

fn run_initialization(vm: &mut Vm) -> Outcome {
    let found =
        ["LUA_INIT_5_4", "LUA_INIT"].into_iter().find_map(|name| Some((name, env::var_os(name)?)));
    let Some((name, value)) = found else { return Ok(()) };
    match value.as_bytes() {
        [b'@', path @ ..] => run_file(vm, Source::File(path)),
        code => run_code(vm, code, &format!("={name}")),
    }
}

fn run_step(vm: &mut Vm, step: &Step) -> Outcome {
    match *step {
        Step::Execute(code) => run_code(vm, code, "=(command line)"),
        Step::Warn => host::call_original(vm, Original::Warn, &[b"@on"]),
        Step::Require { global, module } => {
            host::get_global(vm, b"require")?;
            vm.transfer_two(vm.transfer_get(0), host::text(vm, module));
            host::call(vm)?;
            host::set_global(vm, global)
        }
    }
}

fn run_code(vm: &mut Vm, code: &[u8], name: &str) -> Outcome {
    host::load(vm, code, name)?;
    host::call(vm)
}

fn run_file(vm: &mut Vm, source: Source) -> Outcome {
    host::load_file(vm, source)?;
    host::call(vm)
}

/// The arguments come from `arg`, which an earlier option may have changed.
fn run_script(vm: &mut Vm, source: Source) -> Outcome {
    host::load_file(vm, source)?;
    vm.scope_of_transfer(|vm, script| {
        host::get_global(vm, b"arg")?;
        let Value::Table(arg) = vm.transfer_get(0) else {
            return Err(error::throw_unhandled(vm, "'arg' is not a table"));
        };
        if arg.border() >= gradal_framework::MAXIMUM_TRANSFER as i64 {
            return Err(error::throw_unhandled(
                vm,
                "stack overflow (too many arguments to script)",
            ));
        }
        vm.transfer_all((1..=arg.border()).map(|index| arg.get_integer(index)));
        vm.transfer_prepend(script.get(vm, 0));
        host::call(vm)
    })
}
