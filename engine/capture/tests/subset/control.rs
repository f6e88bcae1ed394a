//! Branches, loops and the order of evaluation.

use gradal_capture::capture;

use crate::same;

#[capture]
fn search(limit: i32) -> (i32, i32) {
    let mut steps = 0;
    let found = 'outer: loop {
        let mut inner = 0;
        while inner < 5 {
            inner += 1;
            steps += 1;
            if inner == 2 {
                continue;
            } else if steps > limit && (inner == 3 || limit < 0) {
                break 'outer inner;
            } else if steps % 7 == 0 {
                continue 'outer;
            }
        }
    };
    let sign = 'sign: {
        if limit < 0 {
            break 'sign -1;
        }
        1
    };
    (found * sign, steps)
}

#[capture]
fn ranges(start: u8, end: u8) -> u64 {
    let mut hash = 0u64;
    for value in start..end {
        hash = mix(hash, value as usize);
    }
    for value in start..=end {
        if value == 3 {
            continue;
        }
        hash = mix(hash, value as usize);
    }
    for (index, value) in (start..end).rev().enumerate() {
        hash = mix(mix(hash, index), value as usize);
    }
    for (index, value) in (start..end).enumerate().rev() {
        hash = mix(mix(hash, index), value as usize);
    }
    for (index, mut value) in (start..=end).rev().enumerate() {
        value ^= 1;
        hash = mix(mix(hash, index), value.into());
    }
    hash
}

#[capture]
pub fn mix(hash: u64, value: usize) -> u64 {
    hash.wrapping_mul(31).wrapping_add(value as u64)
}

#[capture]
fn slices(values: &[u16]) -> u64 {
    let mut hash = 0;
    for value in values {
        hash = mix(hash, *value as usize);
    }
    for (index, &value) in values.iter().enumerate().rev() {
        hash = mix(hash, index + value as usize);
    }
    for (index, value) in values[1..].iter().rev().copied().enumerate() {
        hash = mix(hash, index * value as usize);
    }
    for &value in &values[..=1] {
        hash = mix(hash, usize::from(value));
    }
    hash
}

#[capture]
fn order(mut a: i32, mut b: i32) -> (i32, i32, i32) {
    let before = a;
    let sum = a + {
        a = 100;
        a
    };
    let mut pair = (a, b);
    pair = (pair.1, pair.0);
    pair.0 -= {
        b = 3;
        b
    };
    let late;
    if before > 0 {
        late = pair.0;
        a += 1;
    } else {
        late = pair.1;
    }
    (before, sum + a, late * b)
}

#[capture]
fn chains(left: Option<i32>, right: Result<i32, u8>) -> Option<i32> {
    if let Some(a) = left
        && a > 0
        && let Ok(b @ 1..=5) = right
    {
        return Some(a + b);
    }
    let Err(code) = right else { return Some(left? * 2) };
    let mut rest = Some(code);
    while let Some(1..) = rest {
        rest = rest?.checked_sub(2);
    }
    (!matches!(rest, Some(value) if value == 0)).then_some(7)
}

#[capture]
fn fallible(input: Result<f64, (u8, i64)>) -> Result<bool, (u8, i64)> {
    let value = input?;
    assert!(value != 2.0, "two is {}", "excluded");
    debug_assert_ne!(value, 3.0);
    if value < 0.0 { unreachable!() } else { Ok(value > 0.5) }
}

macro_rules! hygienic {
    ($outer:ident) => {
        #[capture]
        fn hygienic($outer: i32) -> i32 {
            let value = 10;
            $outer - value
        }
    };
}
hygienic!(value);

#[test]
fn loops_and_labels() {
    for limit in [-1, 0, 4, 20] {
        same!(search, limit);
    }
    for (start, end) in [(0u8, 0u8), (0, 6), (5, 2), (250, 255)] {
        same!(ranges, start, end);
    }
    for values in [&[][..], &[4u16], &[9, 8, 7, 500]] {
        same!(slices, values);
    }
}

#[test]
fn operands_keep_the_values_they_were_read_with() {
    same!(order, 1, 2);
    same!(order, -1, 2);
}

#[test]
fn conditions_bind_and_errors_propagate() {
    for left in [None, Some(-1), Some(4)] {
        for right in [Ok(3), Ok(9), Err(4u8), Err(5)] {
            same!(chains, left, right);
        }
    }
    for input in [Ok(0.0), Ok(1.0), Ok(2.0), Ok(3.0), Ok(-1.0), Err((1u8, -2i64))] {
        same!(fallible, input);
    }
}

#[test]
fn names_from_different_macro_contexts_stay_apart() {
    same!(hygienic, 3);
}
