//! Whatever stamps claim about an operation holds for the values that they contain.

use fastrand::Rng;
use gradal_ir::{
    BinaryOp, CompareOp, ConvertOp, IntegerStamp, OverflowOp, Stamp, TagSet, Type, UnaryOp,
};

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

/// A word and a stamp that contains it.
fn sample(rng: &mut Rng, ty: Type) -> (u64, IntegerStamp) {
    let word = |rng: &mut Rng| {
        let base = [0, 0, ty.signed_min() as u64, rng.u64(..) >> rng.u32(..64)][rng.usize(..4)];
        ty.truncate(base.wrapping_add_signed(rng.i64(-3..9)))
    };
    let member = word(rng);
    let others = (0..rng.usize(..3)).map(|_| IntegerStamp::constant(ty, word(rng)));
    (member, others.fold(IntegerStamp::constant(ty, member), IntegerStamp::union))
}

#[test]
fn transfer_functions_are_sound() {
    let mut rng = Rng::with_seed(1);
    for ty in INTEGERS.into_iter().cycle().take(40_000) {
        let ((x, left), (y, right)) = (sample(&mut rng, ty), sample(&mut rng, ty));
        let check = |holds: bool, op: &str| {
            assert!(holds, "{op} of {x:#x} in {left:?} and {y:#x} in {right:?}")
        };
        check(
            left.contains(x) && (!right.contains(x) || left.intersect(right).unwrap().contains(x)),
            "intersect",
        );
        for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
            check(left.unary(op).contains(op.evaluate(ty, x)), op.name());
        }
        for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
            check(
                op.evaluate(ty, x, y).is_none_or(|result| left.binary(op, right).contains(result)),
                op.name(),
            );
        }
        for &op in OverflowOp::ALL {
            check(
                left.overflows(op, right).is_none_or(|known| known == op.evaluate(ty, x, y)),
                op.name(),
            );
        }
        for &op in CompareOp::ALL.iter().filter(|op| op.accepts(ty)) {
            let outcome = op.evaluate(ty, x, y);
            check(left.compare(op, right).is_none_or(|known| known == outcome), op.name());
            check(
                left.assume(op, right, outcome)
                    .is_some_and(|(l, r)| l.contains(x) && r.contains(y)),
                op.name(),
            );
        }
        for (&op, to) in ConvertOp::ALL.iter().flat_map(|op| INTEGERS.map(|to| (op, to))) {
            check(
                !op.accepts(ty, to) || left.convert(op, to).contains(op.evaluate(ty, to, x)),
                op.name(),
            );
        }
    }
}

#[test]
fn a_bounds_check_tells_what_it_should() {
    let (any, length) =
        (IntegerStamp::any(Type::I64), IntegerStamp::range(Type::I64, 0, 100).unwrap());
    let (index, length) = any.assume(CompareOp::UnsignedLess, length, true).unwrap();
    assert_eq!((index.min(), index.max(), index.may_set(), length.min()), (0, 99, 127, 1));
    assert_eq!(index.overflows(OverflowOp::SignedAdd, length), Some(false));
    assert_eq!(
        index.compare(CompareOp::SignedLess, IntegerStamp::constant(Type::I64, 100)),
        Some(true)
    );
}

#[test]
fn references_and_tags() {
    assert_eq!(Stamp::Any.assume(CompareOp::Equal, Stamp::Null, false).0, Stamp::NonNull);
    assert_eq!(Stamp::NonNull.assume(CompareOp::NotEqual, Stamp::Null, false).0, Stamp::Empty);
    assert_eq!(Stamp::NonNull.union(Stamp::Null), Stamp::Any);
    let tags = TagSet::only(2).union(TagSet::only(201));
    assert_eq!(
        (tags.bounds(), tags.single(), tags.without(2).single()),
        (Some((2, 201)), None, Some(201))
    );
    assert!(tags.may_be_reference() && !tags.without(201).may_be_reference());
    assert_eq!(Stamp::Tags(tags).intersect(Stamp::Tags(TagSet::only(4))), Stamp::Empty);
}
