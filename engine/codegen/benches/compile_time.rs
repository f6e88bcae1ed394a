//! Times the back end on functions shaped like the partial evaluator's output, at several sizes.
//! Run it with `cargo bench -p gradal-codegen`.

use std::time::{Duration, Instant};

use gradal_codegen::{Compiler, Options, RuntimeLayout};
use gradal_ir::{
    Access, Address, BinaryOp, Builder, CallKind, Callee, CompareOp, Function, Likelihood,
    PollKind, State, Type, Value,
};

/// A guest frame of tables and numbers, in an inlined call.
struct Guest<'a> {
    builder: Builder<'a>,
    rng: fastrand::Rng,
    caller: State,
    tables: [Value; 4],
    numbers: [Value; 4],
}

impl Guest<'_> {
    fn state(&mut self) -> State {
        self.builder.new_state(Some(self.caller), 1, &[self.tables, self.numbers].concat())
    }

    fn bytecodes(&mut self, count: usize) {
        let mut left = count;
        while left > 0 {
            let inner = self.rng.usize(1..8).min(left - 1);
            left -= 1 + match self.rng.u32(..40) {
                0..=3 => self.conditional(inner),
                4 => self.repeat(inner),
                kind => self.simple(kind),
            };
        }
    }

    fn simple(&mut self, kind: u32) -> usize {
        let (state, target) = (self.state(), self.rng.usize(..4));
        let (table, number) = (self.tables[self.rng.usize(..4)], self.numbers[self.rng.usize(..4)]);
        let builder = &mut self.builder;
        if kind < 9 {
            let callee = builder.intern_callee(Callee::registers(
                "guest",
                CallKind::Safepoint,
                &[Type::I64],
            ));
            let (entry, context) =
                (builder.load(Type::I64, Address::new(table, 8), Access::ANY), builder.context());
            self.numbers[target] =
                builder.call(callee, entry, &[context, table], Some(state)).at(0);
        } else if kind < 18 {
            self.numbers[target] = builder.binary(BinaryOp::Add, self.numbers[target], number);
        } else {
            let (shape, expected) = (
                builder.load(Type::Ref, Address::new(table, 8), Access::ANY),
                builder.constant(Type::Ref, 1 << 40),
            );
            let matches = builder.compare(CompareOp::Equal, shape, expected);
            builder.guard(matches, true, state, 0);
            let field =
                Address::new(builder.load(Type::Ref, Address::new(table, 16), Access::ANY), 24);
            if kind < 25 {
                let (tag, payload) = if kind < 21 { (1, self.tables[target]) } else { (2, number) };
                let boxed = builder.box_value(tag, Some(payload));
                builder.store(field, boxed, Access::ANY.with_barrier());
            } else {
                let (tag, ty, registers) = if kind < 32 {
                    (1, Type::Ref, &mut self.tables)
                } else {
                    (2, Type::I64, &mut self.numbers)
                };
                let value = builder.load(Type::Tagged, field, Access::ANY);
                let fits = builder.has_tag(value, tag);
                builder.guard(fits, true, state, 1);
                registers[target] = builder.unbox(ty, value);
            }
        }
        0
    }

    fn conditional(&mut self, count: usize) -> usize {
        let (arm, join, skip) =
            (self.builder.new_block(), self.builder.new_block(), self.builder.new_block());
        let less = self.builder.compare(CompareOp::SignedLess, self.numbers[0], self.numbers[1]);
        self.builder.branch(less, (arm, &[]), (skip, &[]), Likelihood::Even);
        let before = [self.tables, self.numbers].concat();
        self.builder.block = arm;
        self.bytecodes(count);
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (register, earlier) in self.tables.iter_mut().chain(&mut self.numbers).zip(before) {
            if *register != earlier {
                let ty = self.builder.type_of(earlier);
                old.push(earlier);
                new.push(std::mem::replace(register, self.builder.add_parameter(join, ty)));
            }
        }
        self.builder.jump(join, &new);
        self.builder.at(skip).jump(join, &old);
        self.builder.block = join;
        count
    }

    fn repeat(&mut self, count: usize) -> usize {
        let (head, after) = (self.builder.new_block(), self.builder.new_block());
        self.builder.jump(head, &self.numbers);
        self.builder.block = head;
        self.numbers = self.numbers.map(|_| self.builder.add_parameter(head, Type::I64));
        let state = self.state();
        self.builder.poll(PollKind::Loop, state);
        self.bytecodes(count);
        let less = self.builder.compare(CompareOp::SignedLess, self.numbers[2], self.numbers[3]);
        self.builder.branch(less, (head, &self.numbers), (after, &[]), Likelihood::Even);
        self.builder.block = after;
        count
    }
}

fn function(bytecodes: usize) -> Function {
    let mut function = Function::new("guest", &[Type::I64, Type::Ref], &[Type::I64]);
    let target = function.parameters(function.entry())[1];
    let mut builder = function.at(function.entry());
    let mut load = |ty| {
        [8, 16, 24, 32].map(|offset| builder.load(ty, Address::new(target, offset), Access::ANY))
    };
    let (tables, numbers, outer) = (load(Type::Ref), load(Type::I64), load(Type::Tagged));
    let caller = builder.new_state(None, 0, &outer);
    let mut guest = Guest { builder, rng: fastrand::Rng::with_seed(1), caller, tables, numbers };
    guest.bytecodes(bytecodes);
    guest.builder.return_values(&guest.numbers[..1]);
    function
}

/// The processor time of this thread, which other processes disturb less than they do the clock.
fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn main() {
    // The code is never run.
    let layout = RuntimeLayout { allocate: 0, remember: 0, poll: 0, deoptimize: 0, resume: 0 };
    let mut compiler = Compiler::new(layout, Options::default()).unwrap();
    println!(
        "bytecodes  instructions   µs/bytecode   code bytes/bytecode   table bytes/bytecode   frame bytes"
    );
    for bytecodes in [20, 100, 500, 2_500, 12_500] {
        let function = function(bytecodes);
        let (mut best, begun) = (Duration::MAX, Instant::now());
        let code = loop {
            let start = thread_time();
            let code = compiler.compile(&function, 0).unwrap();
            best = best.min(thread_time() - start);
            if begun.elapsed() > Duration::from_millis(500) {
                break code;
            }
        };
        println!(
            "{bytecodes:9} {:13} {:13.1} {:21} {:22} {:13}",
            function.inst_count(),
            best.as_secs_f64() * 1e6 / bytecodes as f64,
            code.bytes().len() / bytecodes,
            code.table_bytes() / bytecodes,
            code.frame_size(),
        );
    }
}
