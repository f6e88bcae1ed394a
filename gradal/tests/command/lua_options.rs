//! What `gradal lua` takes, on the command line and from the environment.

use crate::{Folder, assert_contains, gradal, run, run_with_input, support};

#[test]
fn options_run_in_order_before_the_script() {
    let folder = Folder::with("last.lua", "print(x)");
    assert_eq!(
        folder.run(&["lua", "-e", "x = 'a'", "-ex = x .. 'b'", "last.lua"]).success(),
        "ab\n"
    );
}

#[test]
fn a_failed_option_stops_the_rest() {
    let outcome = run(&["lua", "-e", "error()", "-e", "print(1)", "-i"]);
    assert_eq!(
        (outcome.status.code(), outcome.stdout.lines().count()),
        (Some(1), 1),
        "only the version is printed"
    );
}

#[test]
fn modules_are_required_into_globals() {
    let folder = Folder::with("shapes-v2.lua", "return {name = ...}");
    let arguments =
        ["lua", "-l", "shapes-v2", "-ls=string", "-e", "print(shapes.name, s == string)"];
    assert_eq!(folder.run(&arguments).success(), "shapes-v2\ttrue\n");
    assert_contains(
        &folder.run(&["lua", "-l", "absent"]).failure(1),
        "gradal: module 'absent' not found:",
    );
}

#[test]
fn warnings_start_where_the_option_stands() {
    let outcome = run(&["lua", "-e", "warn('early')", "-W", "-e", "warn('late')"]);
    assert_eq!(outcome.stderr, "Lua warning: late\n");
}

#[test]
fn the_version_alone_reads_no_input() {
    let expected = format!("Lua 5.4 (Gradal {})\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run_with_input(&["lua", "-v"], "print(1)").success(), expected);
}

#[test]
fn the_program_may_come_from_standard_input() {
    for arguments in
        [&["lua"][..], &["lua", "-W"], &["lua", "-lstring"], &["lua", "--"], &["lua", "-"], &["-"]]
    {
        assert_eq!(
            run_with_input(arguments, "print(select('#', ...))").success(),
            "0\n",
            "{arguments:?}"
        );
    }
    assert_eq!(
        run_with_input(&["lua", "-", "a", "-e"], "print(arg[0], ...)").success(),
        "-\ta\t-e\n"
    );
    assert_contains(&run_with_input(&["lua", "-"], "error('x')").failure(1), "gradal: stdin:1: x");
    assert_eq!(run_with_input(&["lua", "-e", "print(io.read())"], "data").success(), "data\n");
}

#[test]
fn after_two_dashes_a_dash_is_a_file() {
    assert_eq!(Folder::with("-", "print('file')").run(&["lua", "--", "-"]).success(), "file\n");
    assert_eq!(Folder::with("-x", "print('file')").run(&["--", "-x"]).success(), "file\n");
}

#[test]
fn arg_holds_the_whole_command_line() {
    let folder = Folder::with("s.lua", "print(table.concat(arg, ' ', -4, #arg), #arg, arg[-5])");
    assert_eq!(
        folder.run(&["--no-jit", "lua", "-W", "s.lua", "a"]).success(),
        "gradal --no-jit lua -W s.lua a\t1\tnil\n"
    );
    assert_eq!(run(&["lua", "-eprint(arg[-1], arg[0], #arg)"]).success(), "gradal\tlua\t1\n");
}

#[test]
fn the_script_gets_its_arguments_from_arg() {
    let folder = Folder::with("echo.lua", "print(...)");
    assert_eq!(
        folder.run(&["lua", "-e", "arg[2] = 'added'", "echo.lua", "given"]).success(),
        "given\tadded\n"
    );
    assert_eq!(
        folder.run(&["lua", "-e", "arg = nil", "echo.lua"]).failure(1),
        "gradal: 'arg' is not a table\n"
    );
}

#[test]
fn bad_options_print_the_usage() {
    for option in ["-h", "---", "-Ex", "-vv", "--no-jit"] {
        assert_contains(
            &run(&["lua", option]).failure(1),
            &format!("gradal: unrecognized option '{option}'\nusage:"),
        );
    }
    assert_contains(&run(&["lua", "-e"]).failure(1), "'-e' needs argument");
    assert_contains(&run(&["lua", "-l", "-v"]).failure(1), "'-l' needs argument");
}

#[test]
fn lua_init_runs_first() {
    let folder = Folder::with("init.lua", "x = 'file'");
    let print_x = |variables: &[(&str, &str)], option| {
        support::run(
            folder.command(&["lua", option, "-e", "print(x)"]).envs(variables.iter().copied()),
            "",
        )
    };
    assert_eq!(print_x(&[("LUA_INIT", "x = #arg")], "-W").success(), "3\n");
    assert_eq!(print_x(&[("LUA_INIT", "@init.lua")], "-W").success(), "file\n");
    assert_eq!(print_x(&[("LUA_INIT", "x = 1"), ("LUA_INIT_5_4", "x = 2")], "-W").success(), "2\n");
    assert_eq!(print_x(&[("LUA_INIT", "x = 1")], "-E").success(), "nil\n");
    assert_contains(
        &print_x(&[("LUA_INIT_5_4", "error('no')")], "-W").failure(1),
        "LUA_INIT_5_4:1: no",
    );
}

#[test]
fn lua_path_sets_the_search_path() {
    let path = |variables: &[(&str, &str)], option| {
        let mut command = gradal(&["lua", option, "-e", "io.write(package.path)"]);
        support::run(command.envs(variables.iter().copied()), "").success()
    };
    let default = path(&[], "-W");
    assert_contains(&default, "/usr/share/lua/5.4/?.lua");
    assert_eq!(path(&[("LUA_PATH", "a/?")], "-W"), "a/?");
    assert_eq!(
        path(&[("LUA_PATH", "a/?"), ("LUA_PATH_5_4", "b/?;;")], "-W"),
        format!("b/?;{default}")
    );
    assert_eq!(path(&[("LUA_PATH", "a/?")], "-E"), default);
}
