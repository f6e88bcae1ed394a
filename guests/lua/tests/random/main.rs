//! Random Lua programs get hot and then change what compiled code relies on. Every mode must agree with the
//! interpreter, and that with the reference if `GRADAL_REFERENCE_LUA` names it.
//!
//! `GRADAL_SEEDS=first..end` tries other seeds. A program that fails stays on disk; run it with `-e TRACE=true`.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use gradal_framework::Options;
use gradal_lua::function::Function;
use gradal_lua::{State, Value, compiler, meta};

const EAGER: &str = "BackgroundCompilation=false CompileThreshold=8 LoopThreshold=12";
const MODES: [&str; 4] =
    ["", "CollectConstantly=true", "DeoptALot=true", "CompileImmediately=true"];
const KERNELS: usize = 3;
const PHASES: usize = 4;

struct Generator {
    /// For each rule its alternatives, and whether each may end an expansion.
    rules: HashMap<String, Vec<(bool, String)>>,
    state: u64,
    labels: u32,
}

impl Generator {
    fn new(seed: u64) -> Generator {
        let (mut rules, mut name) = (HashMap::<String, Vec<_>>::new(), "");
        let grammar = include_str!("grammar.txt").replace("\\\n", "");
        for line in grammar.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.split_at_checked(2) {
                Some((mark @ (". " | "  "), text)) => {
                    rules.entry(name.into()).or_default().push((mark == ". ", text.into()))
                }
                _ => name = line,
            }
        }
        Generator { rules, state: seed, labels: 0 }
    }

    fn expand(&mut self, mut template: &str, depth: u32) -> String {
        let (mut text, mut label) = (String::new(), 0);
        while let Some((before, after)) = template.split_once('<') {
            text += before;
            let (name, rest) = after.split_once('>').unwrap_or_default();
            template = rest;
            if name == "label" {
                self.labels += 1;
                label = self.labels;
            }
            if let "label" | "same" = name {
                text += &format!("label{label}");
            } else if let Some(alternatives) = self.rules.get(name) {
                let choices: Vec<_> =
                    alternatives.iter().filter(|(is_leaf, _)| *is_leaf || depth > 0).collect();
                self.state =
                    self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let choice = choices[(self.state >> 33) as usize % choices.len()].1.clone();
                text += &self.expand(&choice, depth.saturating_sub(1));
            } else {
                // It is Lua's own `<`.
                text.push('<');
                template = after;
            }
        }
        text + template
    }

    fn program(&mut self) -> String {
        let mut text = format!("{}local kernel = helper\n", include_str!("prelude.lua"));
        for _ in 0..KERNELS {
            text += "do local earlier = kernel\nkernel = function(a, b, t, o, l, ...)\n";
            text += &self.expand(&"  <statement>\n".repeat(5), 4);
            text += &self.expand("  return <number>, <many>\nend end\n", 2);
            for _ in 0..PHASES {
                text += &self.expand("<phase>\ndigests[#digests + 1] = digest\n", 1);
                text +=
                    &self.expand("pcall(function(a, b, t, o, l, ...) <change> <change> end,\n", 1);
                text += &self.expand("  1, 2, <receiver>, <receiver>, lists[<digit>])\n", 1);
            }
            text += "clock = 0\n";
        }
        text + "return table.concat(digests, ' ')\n"
    }
}

fn digests(settings: &str, is_exact: bool, program: &str) -> String {
    let mut options = Options::default();
    settings.split_whitespace().for_each(|setting| options.set(setting).unwrap());
    let mut state = State::new(options, true).unwrap();
    let digests = state.isolate().run(|vm| {
        let prototype =
            compiler::compile(format!("EXACT = {is_exact} {program}").as_bytes(), b"=random")
                .unwrap();
        vm.transfer_one(Value::Function(Function::load(
            vm,
            prototype.into(),
            Value::Table(vm.realm().globals()),
        )));
        meta::call(vm).expect("the program catches its errors");
        let Value::String(digests) = vm.transfer_get(0) else {
            panic!("the program returns a string")
        };
        String::from_utf8_lossy(digests.items()).into_owned()
    });
    let statistics = state.isolate().statistics().read();
    assert_eq!(statistics.bailouts, statistics.size_bailouts, "with `{settings}`");
    digests
}

#[test]
fn every_mode_agrees_with_the_interpreter() {
    let seeds = std::env::var("GRADAL_SEEDS").unwrap_or_else(|_| "0..2".into());
    let (first, end) = seeds.split_once("..").expect("a range of seeds");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random{seed}.lua"));
        let program = Generator::new(seed).program();
        std::fs::write(&path, &program).unwrap();
        let expected = digests("Compilation=false", true, &program);
        for mode in MODES {
            assert_eq!(
                digests(&format!("{EAGER} {mode}"), true, &program),
                expected,
                "{path:?} with `{mode}`"
            );
        }
        if let Some(reference) = std::env::var_os("GRADAL_REFERENCE_LUA") {
            let script = format!("io.write(dofile({path:?}))");
            let output = Command::new(reference).args(["-e", &script]).output().unwrap().stdout;
            assert_eq!(
                digests("Compilation=false", false, &program),
                String::from_utf8_lossy(&output),
                "{path:?}"
            );
        }
        std::fs::remove_file(path).unwrap();
    }
}
