//! Runs the functions in `files/`. A comment line in a function is a directive:
//!
//! - `; run 5: first event | second event` compares the engines with that argument, and checks the log,
//!   which may go on in a line that starts with `;   |`;
//! - `; hot 2: text` checks how many lines before the first `ret` in the listing contain the text.

use std::path::Path;

use crate::engines::{COOKIE, compare, compiler, symbol};
use crate::world::World;

#[test]
fn files() {
    let (mut world, mut compiler) = (World::new(), compiler(true));
    for entry in
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/machine/files").read_dir().unwrap()
    {
        let path = entry.unwrap().path();
        for text in std::fs::read_to_string(&path).unwrap().split_inclusive("\n}\n") {
            let function = gradal_ir::parse_all(text, &symbol)
                .unwrap_or_else(|error| panic!("{path:?}, {error}"))
                .remove(0);
            let code = compiler
                .compile(&function, COOKIE)
                .unwrap_or_else(|error| panic!("{path:?}: {error}"));
            let listing = code.listing().unwrap();
            println!("{function}{listing}");
            let text = text.replace("\n  ;   |", " |");
            let directives =
                text.lines().filter_map(|line| line.strip_prefix("  ; ")?.split_once(": "));
            let mut count = 0;
            for (command, expected) in directives {
                count += 1;
                match command.split_once(' ') {
                    Some(("run", argument)) => {
                        let log = compare(&mut world, &function, &code, argument.parse().unwrap());
                        assert_eq!(
                            log.trim_end().replace('\n', " | "),
                            expected,
                            "{}",
                            function.name
                        );
                    }
                    Some(("hot", times)) => {
                        let hot = listing
                            .lines()
                            .take_while(|line| !line.trim_start().starts_with("ret"));
                        let found = hot.filter(|line| line.contains(expected)).count();
                        assert_eq!(found.to_string(), times, "`{expected}` in {}", function.name);
                    }
                    _ => panic!("{path:?}: unknown directive `{command}`"),
                }
            }
            assert!(count > 0, "{} checks nothing", function.name);
        }
    }
}
