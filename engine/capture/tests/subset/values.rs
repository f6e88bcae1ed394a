//! Structs, enums and tagged values in registers, and patterns over them.

use std::marker::PhantomData;

use gradal_capture::{Data, capture, description_of, tagged, twin};
use gradal_ir::Type;

use crate::same;

#[tagged]
#[derive(Clone, Copy, Debug)]
pub enum Value<'m> {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Name(&'m u32),
    Operator { op: Op },
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
pub enum Op {
    Add = -3,
    Negate = 4,
    Other = 100,
}

#[derive(Clone, Copy, Debug, Data)]
struct Wrapper<'m, T, const N: usize> {
    first: T,
    value: Value<'m>,
    marker: PhantomData<&'m T>,
}

#[derive(Clone, Copy, Debug, Data)]
enum Shape<T> {
    Empty,
    Line(u8, T, u8),
    Area { width: f64, depth: T, op: Option<Op> },
}

const HALF: Value<'static> = Value::Float(0.5);
const FAVOURITE: Op = Op::Negate;
const LIMIT: i64 = 10;
const SHAPE: (Shape<Value<'static>>, u8) = (Shape::Line(1, HALF, 2), 3);

const VALUES: [Value<'static>; 9] = [
    Value::Nil,
    Value::Boolean(true),
    Value::Boolean(false),
    Value::Integer(0),
    Value::Integer(LIMIT),
    Value::Integer(-4),
    HALF,
    Value::Name(&7),
    Value::Operator { op: Op::Add },
];

#[capture]
fn combine<'m>(left: Value<'m>, right: Value<'m>) -> Option<Value<'m>> {
    use Value::{Float, Integer};
    Some(match (left, right) {
        (Integer(LIMIT), _) | (_, Integer(LIMIT)) => HALF,
        (Integer(a), Integer(b)) if a < b => Integer(a - b),
        (Integer(a @ (0 | 1)), Integer(_)) => Integer(a + 100),
        (Integer(a), Float(b)) | (Float(b), Integer(a)) if a != 0 => Float(a as f64 + b),
        (Value::Nil | Value::Boolean(false), other) => other,
        (Value::Name(&name), Value::Boolean(flag)) => Value::Boolean(flag && name > 3),
        (Value::Name(7), ..) => Value::Operator { op: FAVOURITE },
        (.., Value::Operator { op }) if op == Op::Add => Integer(op as i64),
        _ => return None,
    })
}

#[capture]
impl<'m, T: Data + Copy, const N: usize> Wrapper<'m, T, N> {
    fn new(first: T) -> Self {
        Self { value: Value::Integer(N as i64), first, marker: PhantomData }
    }

    fn with(mut self, Wrapper { value, .. }: Self, first: T) -> Self {
        self.first = first;
        Wrapper { value, ..self }
    }
}

#[capture]
fn wrap(a: u16, value: Value<'_>) -> Wrapper<'_, u16, 3> {
    Wrapper::new(a)
        .with(Wrapper { value, first: 0, marker: PhantomData }, a + size_of::<Op>() as u16)
}

#[capture]
fn reshape(shape: Shape<Value<'_>>) -> Shape<Value<'_>> {
    match shape {
        Shape::Empty => SHAPE.0,
        Shape::Line(.., 0) => Shape::Empty,
        Shape::Line(a, depth, b) => {
            Shape::Area { width: f64::from(a + b), depth, op: Some(Op::Other) }
        }
        Shape::Area { op: Some(FAVOURITE), depth, .. } => Shape::Line(9, depth, 8),
        Shape::Area { width, op, .. } => {
            Shape::Line(width as u8, Value::Boolean(op == Some(Op::Other)), 1)
        }
    }
}

#[capture]
fn by_reference(value: &Value<'_>, shape: &Shape<u32>) -> i64 {
    match (value, shape) {
        (Value::Integer(a), Shape::Line(_, b, _)) => *a + *b as i64,
        (Value::Boolean(true), Shape::Area { op: Some(op), .. }) => *op as i64,
        (&Value::Float(a), &Shape::Area { depth, .. }) => a as i64 + depth as i64,
        _ => -1,
    }
}

#[test]
fn tagged_values_match_in_pairs() {
    for left in VALUES {
        for right in VALUES {
            same!(combine, left, right);
        }
    }
}

#[test]
fn structs_and_enums_are_built_and_taken_apart() {
    for value in VALUES {
        same!(wrap, 4u16, value);
        same!(reshape, Shape::<Value>::Empty);
        same!(reshape, Shape::Line(1, value, 0));
        same!(reshape, Shape::Line(1, value, 2));
        for op in [None, Some(Op::Negate), Some(Op::Other)] {
            same!(reshape, Shape::Area { width: 2.5, depth: value, op });
            same!(by_reference, &value, &Shape::Area { width: 2.5, depth: 6u32, op });
        }
        same!(by_reference, &value, &Shape::Line(1, 5u32, 0));
    }
}

#[test]
fn variants_share_scalars_and_pointers_stand_for_options() {
    fn types<T: Data>() -> Vec<Type> {
        description_of::<T>().scalars.iter().map(|scalar| scalar.ty).collect()
    }
    assert_eq!(types::<Result<(Value, i64), (u64, Value)>>(), [Type::I8, Type::Tagged, Type::I64]);
    assert_eq!(types::<Option<&u8>>(), [Type::I64]);
    assert_eq!(types::<Option<&[u8]>>(), [Type::I8, Type::I64, Type::I64]);
    assert_eq!(types::<Wrapper<f32, 0>>(), [Type::F32, Type::Tagged]);
}

#[derive(Clone, Copy, Data)]
enum Lenient {
    One,
    Other,
}

impl PartialEq for Lenient {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[capture]
fn lenient(value: Lenient) -> bool {
    value == Lenient::One
}

#[test]
fn a_hand_written_equality_is_refused() {
    assert!(lenient(Lenient::Other));
    let error = twin!(lenient).function().unwrap_err();
    assert!(error.message.contains("hand-written `==`"), "{error}");
}

#[derive(Clone, Copy, Data)]
enum Lone {
    Only = 1000,
}

#[capture]
fn lone(value: &Lone) -> i64 {
    *value as i64
}

#[test]
fn a_lone_variant_keeps_its_discriminant() {
    same!(lone, &Lone::Only);
}
