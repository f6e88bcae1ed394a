//! Random changes to an object graph, checked against a model.

use super::*;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// For each node's number, the numbers of its `first`, `next` and `value`.
type Model = Vec<[Option<i64>; 3]>;

fn as_node(value: Value<'_>) -> Option<Gc<'_, Node<'_>>> {
    if let Value::Node(node) = value { Some(node) } else { None }
}

fn check(slots: &[Field<Value<'_>>], expected: &[Option<i64>], model: &Model) {
    assert!(slots.iter().map(|slot| number_of(slot.get())).eq(expected.iter().copied()));
    let mut addresses = vec![None; model.len()];
    let mut pending: Vec<_> = slots.iter().filter_map(|slot| as_node(slot.get())).collect();
    while let Some(node) = pending.pop() {
        if let Some(address) = addresses[node.number as usize].replace(node.address()) {
            assert_eq!(address, node.address(), "an object was copied twice");
            continue;
        }
        let children = [node.first, node.next.get(), as_node(node.value.get())];
        assert_eq!(
            children.map(|child| child.map(|child| child.number)),
            model[node.number as usize]
        );
        pending.extend(children.into_iter().flatten());
    }
}

fn churn(mut allocator: Box<Allocator>, seed: u64, width: usize, steps: usize) -> Statistics {
    let mut random = Random(seed);
    let root = Root::new(&allocator, allocator.allocate_array::<Field<Value>>(width));
    let (mut model, mut expected) = (Model::new(), vec![None; width]);
    for step in 0..steps {
        let slots = root.get(&allocator).items();
        let (from, to) = (random.below(width), random.below(width));
        let (source, target) = (slots[from].get(), as_node(slots[to].get()));
        match (random.below(8), target) {
            (0, Some(target)) => {
                target.next.set(&allocator, as_node(source));
                model[target.number as usize][1] = expected[from];
            }
            (1, Some(target)) => {
                target.value.set(&allocator, source);
                model[target.number as usize][2] = expected[from];
            }
            (2, _) => {
                let count = random.below(4).min(width - from.max(to));
                Field::copy(&allocator, &slots[to..to + count], &slots[from..from + count]);
                expected.copy_within(from..from + count, to);
            }
            (3, _) => {
                let end = width.min(to + 2);
                Field::fill(&allocator, &slots[to..end], source);
                let number = expected[from];
                expected[to..end].fill(number);
            }
            (4, _) => _ = allocator.allocate_array::<u8>(1 << random.below(15)),
            _ => {
                let first = as_node(source).filter(|_| random.below(3) == 0);
                slots[to].set(&allocator, Value::Node(node(&allocator, model.len() as i64, first)));
                expected[to] = Some(model.len() as i64);
                model.push([first.map(|first| first.number), None, None]);
            }
        }
        poll(&mut allocator);
        if step % (steps / 20) == 0 {
            check(root.get(&allocator).items(), &expected, &model);
        }
    }
    major(&mut allocator);
    check(root.get(&allocator).items(), &expected, &model);
    allocator.heap().statistics()
}

#[test]
fn graphs_survive_constant_collection() {
    for seed in 0..4 {
        assert!(churn(strict_allocator(), seed, 20 << seed, 4000).major_collections > 100);
    }
}

#[test]
fn graphs_survive_ordinary_pacing() {
    for (seed, width) in [(1, 100), (2, 3000), (3, 20_000)] {
        let config = Config { max_nursery_bytes: 128 << 10, ..Config::default() };
        assert!(churn(allocator_with(config), seed, width, 200_000).minor_collections > 100);
    }
}

#[test]
fn allocation_carries_on_past_the_nursery() {
    let mut allocator = allocator_with(Config { max_nursery_bytes: 64 << 10, ..Config::default() });
    let list =
        (0..400_000).fold(None, |rest, number| Some(node(&allocator, number, rest))).unwrap();
    assert!(!allocator.is_young(list.erase()) && allocator.safepoint_requested());
    let root = Root::new(&allocator, list);
    major(&mut allocator);
    let numbers = std::iter::successors(Some(root.get(&allocator)), |node| node.first)
        .map(|node| node.number);
    assert!(numbers.eq((0..400_000).rev()));

    let committed = allocator.heap().statistics().committed_bytes;
    drop(root);
    major(&mut allocator);
    assert_eq!(allocator.bytes_in_use(), 0);
    assert!(allocator.heap().statistics().committed_bytes < committed / 4);
}
