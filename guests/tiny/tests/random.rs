//! Random programs give the same answer compiled as interpreted. `GRADAL_TINY_SEEDS=first..end` tries other seeds.

use gradal_framework::Options;
use gradal_tiny::{Error, new_isolate, run};

const EAGER: &str =
    "BackgroundCompilation=false CompileThreshold=4 LoopThreshold=6 VerifyPhases=true";
const MODES: [&str; 6] = [
    "",
    "CollectConstantly=true",
    "DeoptALot=true",
    "CompileImmediately=true",
    "CompileImmediately=true CollectConstantly=true",
    "Inline=false LoopPeeling=false",
];
const FUNCTIONS: u64 = 4;

/// Writes programs that end without an error. Each function has numbers `a` and `b`, and pairs of numbers `p` and
/// `q`, in that order of slots.
struct Generator {
    state: u64,
    /// The functions that may be called are those below this one.
    function: u64,
}

impl Generator {
    fn below(&mut self, limit: u64) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) % limit
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words[self.below(words.len() as u64) as usize]
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.below(4) {
            0 => format!("(= (% a {}) 5)", 6 + self.below(30)),
            1 => format!("(= {} {})", self.pair(depth), self.pair(depth)),
            _ => format!("(< {} {})", self.number(depth), self.number(depth)),
        }
    }

    fn number(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return self
                .pick(&[
                    "a",
                    "a",
                    "b",
                    "b",
                    "1",
                    "-3",
                    "(first p)",
                    "(rest q)",
                    "4611686018427387904",
                ])
                .into();
        };
        match self.below(12) {
            0..=3 => format!(
                "({} {} {})",
                self.pick(&["+", "-", "*"]),
                self.number(depth),
                self.number(depth)
            ),
            4 => format!(
                "({} {} {})",
                self.pick(&["/", "%"]),
                self.number(depth),
                self.pick(&["7", "-1", "8", "1000"])
            ),
            5 => format!(
                "(if {} {} {})",
                self.condition(depth),
                self.number(depth),
                self.number(depth)
            ),
            6 => format!("(if (= (% a 23) 22) 0.25 {})", self.number(depth)),
            7 => format!("({} {})", self.pick(&["first", "rest"]), self.pair(depth)),
            8 => format!("(do {} {})", self.statement(depth), self.number(depth)),
            9 | 10 if self.function > 0 => {
                let callee = self.below(self.function);
                format!(
                    "(f{callee} {} {} {})",
                    self.number(depth),
                    self.number(depth),
                    self.pair(depth)
                )
            }
            _ => self.number(0),
        }
    }

    fn pair(&mut self, depth: u32) -> String {
        match (depth, self.below(4)) {
            (1.., 0 | 1) => format!("(pair {} {})", self.number(depth - 1), self.number(depth - 1)),
            (1.., 2) => format!(
                "(if {} {} {})",
                self.condition(depth - 1),
                self.pair(depth - 1),
                self.pair(depth - 1)
            ),
            _ => self.pick(&["p", "q"]).into(),
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        match self.below(if depth == 0 { 5 } else { 10 }) {
            0 | 1 => format!("(set b {})", self.number(depth)),
            2 | 3 => format!("(set {} {})", self.pick(&["p", "q"]), self.pair(depth)),
            4 => format!("(set-first {} {})", self.pair(inner), self.number(inner)),
            5 => format!(
                "(if {} {} {})",
                self.condition(inner),
                self.statement(inner),
                self.statement(inner)
            ),
            6 | 7 => {
                let (count, first, second) =
                    (self.below(5), self.statement(inner), self.statement(inner));
                format!(
                    "(do (let i 0) (while (< i {count}) {first} (set b (+ b i)) {second} (set i (+ i 1))))"
                )
            }
            _ => {
                let disturbance = self.pick(&[
                    "(collect)",
                    "(do (yield nil) (set b (+ b 1)))",
                    "(set b (peek 1 1))",
                    "(poke 1 1 b)",
                    "(set-first (peek 1 3) b)",
                    "(define (f0 a b p) (- b (first p)))",
                ]);
                format!("(if (= (% a {}) 2) {disturbance} nil)", 3 + self.below(40))
            }
        }
    }

    fn program(&mut self) -> String {
        let mut text = String::new();
        for function in 0..FUNCTIONS {
            self.function = function;
            let (first, second, result) = (self.statement(3), self.statement(2), self.number(3));
            text += &format!(
                "(define (f{function} a b p) (let q (pair b a))\n {first}\n {second}\n {result})\n"
            );
        }
        self.function = FUNCTIONS;
        let (statement, number) = (self.statement(2), self.number(2));
        text + &format!(
            "(define (main a b p) (set b 0) (set p (pair 1 2)) (let q p) (let log nil)
               (while (< a 60) {statement} (set b (% (+ (f3 a b p) {number}) 1001))
                 (set log (pair b log)) (set a (+ a 1)))
               log)
             (define (start a b p q) (set b 0) (set q (pair 0 0)) (let log (main 0)) log)
             (let x (fiber start)) (let log nil)
             (while (= log nil) (set log (resume x)))
             log"
        )
    }
}

fn answer(mode: &str, program: &str) -> Result<String, Error> {
    let mut options = Options::default();
    EAGER
        .split_whitespace()
        .chain(mode.split_whitespace())
        .for_each(|setting| options.set(setting).unwrap());
    let mut isolate = new_isolate(options).unwrap();
    let answer = isolate.run(|mutator| run(mutator, program));
    let statistics = isolate.statistics().read();
    assert_eq!(statistics.bailouts, statistics.size_bailouts, "with `{mode}`:\n{program}");
    answer
}

#[test]
fn every_mode_agrees_with_the_interpreter() {
    let seeds = std::env::var("GRADAL_TINY_SEEDS").unwrap_or_else(|_| "0..4".into());
    let (first, end) = seeds.split_once("..").expect("a range of seeds");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let program = Generator { state: seed, function: 0 }.program();
        let expected = answer("Compilation=false", &program);
        assert!(expected.is_ok(), "seed {seed} gives {expected:?}:\n{program}");
        for mode in MODES {
            println!("seed {seed} with `{mode}`");
            assert_eq!(answer(mode, &program), expected, "\n{program}");
        }
    }
}
