//! Weak references, ephemerons, finalizers and caches.

use super::*;

/// Entries are consecutive keys and values in a separate array.
struct WeakTable<'m> {
    weak_keys: bool,
    storage: Gc<'m, Array<Field<Value<'m>>>>,
}

// SAFETY: visits the storage strongly, or defers and clears every dead entry.
unsafe impl Trace for WeakTable<'_> {
    const TRACED: bool = true;

    fn trace(&self, tracer: &mut Tracer) {
        if !tracer.defer(self) {
            return self.storage.trace(tracer);
        }
        tracer.keep_untraced(self.storage.erase());
        for entry in self.storage.items().chunks(2) {
            if self.weak_keys {
                tracer.visit_ephemeron(entry[0].get(), entry[1].get())
            } else {
                entry[0].trace(tracer)
            }
        }
    }
}

impl WeakHolder for WeakTable<'_> {
    fn clear_dead(&self, phase: Clearing, liveness: &Liveness) -> bool {
        let is_dead = |entry: &&[Field<Value>]| match phase {
            Clearing::BeforeResurrection => !self.weak_keys && !liveness.is_live(entry[1].get()),
            Clearing::AfterResurrection => !liveness.is_live(entry[0].get()),
        };
        let dead = self.storage.items().chunks(2).filter(is_dead).flatten();
        // SAFETY: nil refers to nothing.
        dead.map(|field| unsafe { field.set_unchecked(Value::Nil) }).count() != 0
    }
}

// SAFETY: changes only the lifetime.
unsafe impl Rebind for WeakTable<'_> {
    type Of<'m> = WeakTable<'m>;
}

fn weak_table<'m>(
    allocator: &'m Allocator,
    weak_keys: bool,
    entries: &[Value<'m>],
) -> Root<WeakTable<'static>> {
    let storage =
        allocator.allocate_tail_with((), entries.len(), |index| Field::new(entries[index]));
    Root::new(allocator, allocator.allocate(WeakTable { weak_keys, storage }))
}

fn numbers(allocator: &Allocator, table: &Root<WeakTable<'static>>) -> Vec<i64> {
    table.get(allocator).storage.items().iter().filter_map(|field| number_of(field.get())).collect()
}

fn finalized(allocator: &Allocator) -> Vec<i64> {
    std::iter::from_fn(|| allocator.next_finalizable()?.downcast::<Node>())
        .map(|node| node.number)
        .collect()
}

#[test]
fn a_long_ephemeron_chain_lives_and_dies_with_its_first_key() {
    let mut allocator = allocator_with(Config::default());
    let nodes: Vec<_> = (0..=100_000).map(|number| node(&allocator, number, None)).collect();
    let entries: Vec<_> = nodes.windows(2).rev().flatten().map(|&node| Value::Node(node)).collect();
    let (table, first) = (weak_table(&allocator, true, &entries), Root::new(&allocator, nodes[0]));
    assert!(!major(&mut allocator).cleared_weak);
    assert_eq!(numbers(&allocator, &table).len(), 200_000);
    drop(first);
    assert!(major(&mut allocator).cleared_weak);
    assert_eq!(numbers(&allocator, &table), []);
}

#[test]
fn resurrection_comes_between_weak_values_and_weak_keys() {
    let mut allocator = strict_allocator();
    let object = node(&allocator, 1, None);
    allocator.register_finalizer(object.erase());
    let values = weak_table(&allocator, false, &[Value::Integer(0), Value::Node(object)]);
    let keys = weak_table(
        &allocator,
        true,
        &[Value::Node(object), Value::Node(node(&allocator, 2, Some(object)))],
    );
    assert!(major(&mut allocator).finalizers_pending);
    assert_eq!((numbers(&allocator, &values), numbers(&allocator, &keys)), (vec![], vec![1, 2]));
    major(&mut allocator);
    assert_eq!(finalized(&allocator), [1]);
    assert!(!major(&mut allocator).finalizers_pending);
    assert_eq!(numbers(&allocator, &keys), []);
}

#[test]
fn finalizers_come_in_reverse_order_and_all_at_shutdown() {
    let mut allocator = strict_allocator();
    let nodes = [1, 2, 3, 4].map(|number| node(&allocator, number, None));
    [0, 1, 2, 0, 3]
        .into_iter()
        .for_each(|index| allocator.register_finalizer(nodes[index].erase()));
    let _kept = Root::new(&allocator, nodes[1]);
    major(&mut allocator);
    assert_eq!(finalized(&allocator), [4, 3, 1]);
    allocator.register_finalizer(node(&allocator, 5, None).erase());
    allocator.queue_all_finalizers();
    minor(&mut allocator);
    assert_eq!(finalized(&allocator), [5, 2]);
}

#[test]
fn short_lived_garbage_alone_brings_a_finalizer() {
    let mut allocator = allocator_with(Config::default());
    allocator.register_finalizer(node(&allocator, 1, None).erase());
    let done = (0..100_000).any(|_| {
        node(&allocator, 0, None);
        poll(&mut allocator).is_some_and(|collection| collection.finalizers_pending)
    });
    assert!(done);
}

#[test]
fn caches_hold_fixed_objects_weakly() {
    let mut allocator = strict_allocator();
    let caches: Box<[Cache<Node<'static>>]> = Box::new([Cache::new(), Cache::new()]);
    let holder = Root::new(&allocator, allocator.allocate_fixed(caches));
    let tail =
        Root::new(&allocator, allocator.allocate_fixed_tail_with((), 1, |_| Cache::<Node>::new()));
    let [kept, lost] = [1, 2].map(|number| Root::new(&allocator, node(&allocator, number, None)));
    assert!(!holder.get(&allocator)[0].set(&allocator, kept.get(&allocator)), "young objects move");
    minor(&mut allocator);
    assert!(
        !Cache::<Node>::new().set(&allocator, kept.get(&allocator)),
        "nothing would clear this cache"
    );
    assert!(holder.get(&allocator)[0].set(&allocator, kept.get(&allocator)));
    assert!(holder.get(&allocator)[1].set(&allocator, lost.get(&allocator)));
    assert!(tail.get(&allocator).items()[0].set(&allocator, lost.get(&allocator)));
    drop(lost);
    major(&mut allocator);
    assert!(holder.get(&allocator)[0].holds(kept.get(&allocator)));
    assert_eq!(holder.get(&allocator)[1].get(&allocator), None);
    assert!(tail.get(&allocator).items()[0].is_empty());
}

struct Frame {
    slot: RawSlot,
    weak: Vec<usize>,
}

// SAFETY: visits the one strong slot, and forgets dead weak addresses.
unsafe impl Roots for Frame {
    fn trace(&mut self, tracer: &mut Tracer) {
        // SAFETY: the slot is kept current.
        unsafe { tracer.visit_raw_slot(&raw mut self.slot) };
    }

    fn sweep(&mut self, liveness: &Liveness) {
        // SAFETY: the addresses are kept current.
        self.weak =
            self.weak.iter().filter_map(|&address| unsafe { liveness.survivor(address) }).collect();
    }
}

#[test]
fn roots_learn_where_survivors_went() {
    let mut allocator = strict_allocator();
    let weak = [1, 2].map(|number| node(&allocator, number, None).address()).to_vec();
    let mut frame = Frame { slot: RawSlot { tag: 1, payload: weak[1] as u64 }, weak };
    allocator.collect(CollectionKind::Major, &mut frame);
    assert_eq!(frame.weak, [frame.slot.payload as usize]);
    // SAFETY: the frame kept the node alive.
    assert_eq!(unsafe { Gc::<Node>::from_address(frame.weak[0]) }.number, 2);
    frame.slot.tag = 2;
    allocator.collect(CollectionKind::Major, &mut frame);
    assert_eq!(frame.weak, []);
}
