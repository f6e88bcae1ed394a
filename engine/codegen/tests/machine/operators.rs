//! Every operator, at every type, computes what `evaluate` says, with each operand in a register or constant.

use fastrand::Rng;
use gradal_codegen::Compiler;
use gradal_ir::{
    Access, Address, BinaryOp, CompareOp, ConvertOp, Function, Instruction, Likelihood, OverflowOp,
    Type, UnaryOp, Value,
};

use crate::engines::compiler;

const NUMBERS: [Type; 6] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

/// A word that is likely to be at an edge of something.
pub fn interesting_word(rng: &mut Rng, ty: Type) -> u64 {
    let near_power = (1u64 << rng.u32(..ty.bits())).wrapping_add_signed(rng.i64(-1..=1));
    let magnitude = [rng.u64(..12), near_power, rng.u64(..) >> rng.u32(..64), 1 << (ty.bits() - 1)]
        [rng.usize(..4)];
    let sign = if rng.bool() { 1 } else { -1 };
    if ty.is_integer() {
        return ty.truncate(magnitude.wrapping_mul(sign as u64));
    }
    let power = 2f64.powi(rng.i32(0..66));
    let special = [f64::NAN, f64::INFINITY, 0.0, f64::MIN_POSITIVE, f64::MAX][rng.usize(..5)];
    let number =
        [special, power, power - 1.0, magnitude as f64 / 2.0][rng.usize(..4)] * f64::from(sign);
    if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

struct Check {
    compiler: Compiler,
    rng: Rng,
}

impl Check {
    fn new() -> Self {
        Self { compiler: compiler(false), rng: Rng::with_seed(1) }
    }

    /// Compiles `make` with operands from memory or the given constants, and compares it with `expected`.
    /// With `branch`, the result decides a branch of that likelihood and is not used as a value.
    fn run(
        &mut self,
        (types, constants): ([Type; 2], [Option<u64>; 2]),
        branch: Option<Likelihood>,
        make: impl Fn(Value, Value) -> Instruction,
        expected: impl Fn(u64, u64) -> Option<u64>,
    ) {
        let mut function = Function::new("operator", &[Type::I64], &[]);
        let words = function.context();
        let mut builder = function.at(function.entry());
        let [left, right] = [0, 1].map(|index| match constants[index] {
            Some(word) => builder.constant(types[index], word),
            None => builder.load(types[index], Address::new(words, 8 * index as i32), Access::ANY),
        });
        let inst = builder.push(make(left, right));
        let mut result = builder.result(inst);
        let ty = builder.type_of(result);
        if let Some(likelihood) = branch {
            let (join, yes, no) = (builder.new_block(), builder.bool(true), builder.bool(false));
            builder.branch(result, (join, &[yes]), (join, &[no]), likelihood);
            (builder.block, result) = (join, builder.add_parameter(join, ty));
        }
        builder.store(Address::new(words, 16), result, Access::ANY);
        builder.return_values(&[]);
        let code = self
            .compiler
            .compile(&function, 0)
            .unwrap_or_else(|error| panic!("{error}\n{function}"));

        for _ in 0..200 {
            let [left, right] = [0, 1].map(|index| {
                constants[index].unwrap_or(interesting_word(&mut self.rng, types[index]))
            });
            let Some(expected) = expected(left, right) else { continue };
            let mut words = [left | !types[0].mask(), right | !types[1].mask(), 0];
            // SAFETY: the function has this signature, touches only these words, and is defined for these operands.
            unsafe {
                std::mem::transmute::<usize, extern "C" fn(&mut [u64; 3])>(code.entry())(&mut words)
            };
            let is_nan = |word| ty.is_float() && CompareOp::FloatNotEqual.evaluate(ty, word, word);
            let same = words[2] == expected || is_nan(words[2]) && is_nan(expected);
            assert!(
                same,
                "{left:#x}, {right:#x} gave {:#x} and not {expected:#x} in\n{function}",
                words[2]
            );
        }
    }

    /// No constant, then `count` constants on the right and two on the left.
    fn operands(&mut self, types: [Type; 2], count: usize) -> Vec<([Type; 2], [Option<u64>; 2])> {
        let sides = std::iter::repeat_n(1, count).chain([0, 0]);
        let constants = sides.map(|side| {
            [0, 1].map(|at| (at == side).then(|| interesting_word(&mut self.rng, types[at])))
        });
        constants.chain([[None, None]]).map(|constants| (types, constants)).collect()
    }
}

fn pairs<T: Copy>(ops: &[T]) -> impl Iterator<Item = (T, Type)> {
    ops.iter().flat_map(|&op| NUMBERS.map(|ty| (op, ty)))
}

#[test]
fn unary_operators_and_conversions() {
    let mut check = Check::new();
    for (op, ty) in pairs(UnaryOp::ALL).filter(|&(op, ty)| op.accepts(ty)) {
        let make = |operand, _| Instruction::Unary { op, operand };
        check.run(([ty; 2], [None; 2]), None, make, |word, _| Some(op.evaluate(ty, word)));
    }
    for (op, from) in pairs(ConvertOp::ALL) {
        for to in NUMBERS.into_iter().filter(|&to| op.accepts(from, to)) {
            let make = |operand, _| Instruction::Convert { op, to, operand };
            check.run(([from; 2], [None; 2]), None, make, |word, _| {
                Some(op.evaluate(from, to, word))
            });
        }
    }
}

#[test]
fn binary_operators() {
    let mut check = Check::new();
    for (op, ty) in pairs(BinaryOp::ALL).filter(|&(op, ty)| op.accepts(ty)) {
        let mut operands =
            check.operands([ty; 2], if op.is_division() || op == BinaryOp::Mul { 150 } else { 8 });
        if op.is_shift() {
            operands.extend(
                [Type::I8, Type::I32, Type::I64]
                    .into_iter()
                    .flat_map(|count| check.operands([ty, count], 3)),
            );
        }
        for operands in operands {
            let make = |left, right| Instruction::Binary { op, left, right };
            check.run(operands, None, make, |left, right| op.evaluate(ty, left, right));
        }
    }
}

#[test]
fn tests_as_values_and_as_conditions() {
    let mut check = Check::new();
    for branch in [None, Some(Likelihood::Likely), Some(Likelihood::Unlikely)] {
        for (op, ty) in pairs(CompareOp::ALL).filter(|&(op, ty)| op.accepts(ty)) {
            for operands in check.operands([ty; 2], 5) {
                let make = |left, right| Instruction::Compare { op, left, right };
                check.run(operands, branch, make, |left, right| {
                    Some(op.evaluate(ty, left, right).into())
                });
            }
        }
        for (op, ty) in pairs(OverflowOp::ALL).filter(|(_, ty)| ty.is_integer()) {
            for operands in check.operands([ty; 2], 10) {
                let make = |left, right| Instruction::Overflows { op, left, right };
                check.run(operands, branch, make, |left, right| {
                    Some(op.evaluate(ty, left, right).into())
                });
            }
        }
    }
}
