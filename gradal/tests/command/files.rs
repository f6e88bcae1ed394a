//! Finding and reading a program, and how it ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::{Folder, assert_contains, run, support};

#[test]
fn paths_may_hold_spaces_and_accents() {
    let folder = Folder::with("mes données/été 1.lua", "print(arg[0], ...) error('là')");
    let outcome = folder.run(&["mes données/été 1.lua", "ñ ü"]);
    assert_eq!(outcome.stdout, "mes données/été 1.lua\tñ ü\n");
    assert_contains(&outcome.failure(1), "gradal: mes données/été 1.lua:1: là\n");
}

#[test]
fn paths_and_arguments_need_not_be_unicode() {
    let [name, argument] = [&b"caf\xe9.lua"[..], b"\xff"].map(OsStr::from_bytes);
    let folder = Folder::with(name, "print(arg[0]:byte(4), (...):byte())");
    assert_eq!(folder.run(&[name, argument]).success(), "233\t255\n");
}

#[test]
fn a_byte_order_mark_and_a_first_comment_line_are_skipped() {
    for start in ["\u{feff}\n", "#!/usr/bin/env gradal\n", "\u{feff}# comment\r\n"] {
        let folder = Folder::with("script", format!("{start}print(debug.getinfo(1).currentline)"));
        assert_eq!(folder.run(&["script"]).success(), "2\n", "{start:?}");
    }
}

#[test]
fn windows_line_ends_count_as_one() {
    let folder = Folder::with(
        "crlf.lua",
        "local text = [[\r\na\r\nb]]\r\nprint(#text)\r\nerror('here')\r\n",
    );
    let outcome = folder.run(&["crlf.lua"]);
    assert_eq!(outcome.stdout, "3\n");
    assert_contains(&outcome.failure(1), "crlf.lua:5: here");
}

#[test]
fn a_precompiled_chunk_runs() {
    let folder = Folder::new();
    folder
        .run(&["lua", "-e", "io.open('chunk', 'wb'):write(string.dump(load('print(6 * ...)')))"])
        .success();
    assert_eq!(folder.run(&["chunk", "7"]).success(), "42\n");
}

#[test]
fn unreadable_files_are_named() {
    let folder = Folder::with("folder/file", "");
    assert_eq!(
        folder.run(&["no.lua"]).failure(1),
        "gradal: cannot open no.lua: No such file or directory\n"
    );
    assert_eq!(folder.run(&["folder"]).failure(1), "gradal: cannot read folder: Is a directory\n");
}

#[test]
fn an_error_prints_a_traceback() {
    let folder = Folder::with("fail.lua", "local function fail() error('boom') end\nfail()");
    let expected = "gradal: fail.lua:1: boom\nstack traceback:\n\t[C]: in function 'error'\n\
                    \tfail.lua:1: in local 'fail'\n\tfail.lua:2: in main chunk\n\t[C]: in ?\n";
    assert_eq!(folder.run(&["fail.lua"]).failure(1), expected);
}

#[test]
fn a_syntax_error_prints_no_traceback() {
    assert_eq!(
        run(&["lua", "-e", "x=="]).failure(1),
        "gradal: (command line):1: syntax error near '=='\n"
    );
}

#[test]
fn error_values_need_not_be_strings() {
    let report = |value: &str| run(&["lua", "-e", &format!("error({value})")]).failure(1);
    assert_contains(&report("{}"), "gradal: (error object is a table value)\nstack traceback:");
    assert_contains(&report("nil"), "gradal: (error object is a nil value)\nstack traceback:");
    assert_contains(&report("12"), "gradal: 12\nstack traceback:");
    assert_eq!(
        report("setmetatable({}, {__tostring = function() return 'mine' end})"),
        "gradal: mine\n"
    );
}

#[test]
fn reports_do_not_depend_on_the_globals() {
    let report =
        run(&["lua", "-e", "local e = error; for k in pairs(_G) do _ENV[k] = nil end e('bare')"])
            .failure(1);
    assert_contains(&report, "bare\nstack traceback:");
}

#[test]
fn endless_recursion_is_an_error() {
    assert_contains(
        &run(&["lua", "-e", "local function f() return 1 + f() end f()"]).failure(1),
        "stack overflow",
    );
}

#[test]
fn output_survives_every_ending() {
    for (ending, status) in [("", 0), ("error()", 1), ("os.exit(3)", 3), ("os.exit(true, true)", 0)]
    {
        let folder = Folder::new();
        let outcome = folder.run(&[
            "lua",
            "-e",
            &format!("io.write('out') io.open('log', 'w'):write('file') {ending}"),
        ]);
        assert_eq!(
            (outcome.status.code(), outcome.stdout.as_str()),
            (Some(status), "out"),
            "{ending}"
        );
        assert_eq!(std::fs::read_to_string(folder.path("log")).unwrap(), "file", "{ending}");
    }
}

#[test]
fn finalizers_run_at_the_end() {
    let code = "kept = setmetatable({}, {__gc = function() print('finalized') end})";
    assert_eq!(run(&["lua", "-e", code]).success(), "finalized\n");
    assert_eq!(run(&["lua", "-e", code, "-e", "error()"]).stdout, "finalized\n");
    assert_eq!(run(&["lua", "-e", code, "-e", "os.exit(0)"]).success(), "");
}

#[test]
fn a_link_called_lua_acts_as_lua() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_gradal"), folder.path("lua")).unwrap();
    let outcome = support::run(
        support::isolated(folder.path("lua")).args(["-e", "print(#arg, arg[-1])"]),
        "",
    );
    assert_eq!(outcome.success(), "2\tnil\n");
}
