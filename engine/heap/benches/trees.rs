//! Times creating a heap, building binary trees beside a long-lived one, and marking a scattered heap.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use gradal_heap::*;

const DEPTH: u32 = 18;

struct Tree<'m>(Option<Gc<'m, Tree<'m>>>, Option<Gc<'m, Tree<'m>>>);

// SAFETY: visits both children.
unsafe impl Trace for Tree<'_> {
    const TRACED: bool = true;

    fn trace(&self, tracer: &mut Tracer) {
        self.0.trace(tracer);
        self.1.trace(tracer);
    }
}

fn build(allocator: &Allocator, depth: u32) -> Gc<'_, Tree<'_>> {
    let child = || (depth > 0).then(|| build(allocator, depth - 1));
    allocator.allocate(Tree(child(), child()))
}

fn allocator() -> Box<Allocator> {
    // SAFETY: the allocator stays in its box, and heaps are not mixed.
    unsafe { Allocator::attached(Heap::new(Config::default())) }
}

fn main() {
    let start = Instant::now();
    (0..1000).for_each(|_| _ = black_box(allocator()));
    println!("create and drop a heap: {:?}", start.elapsed() / 1000);

    let mut allocator = allocator();
    let _long_lived = AnyRoot::new(&allocator, build(&allocator, DEPTH).erase());
    for depth in [4, 10, DEPTH] {
        let (start, mut _last) = (Instant::now(), None);
        for _ in 0..1 << (24 - depth) {
            let tree = black_box(build(&allocator, depth));
            if allocator.safepoint_requested() {
                _last = Some(AnyRoot::new(&allocator, tree.erase()));
                allocator.stack_limit.store(0, Relaxed);
                allocator.safepoint(&mut ());
            }
        }
        println!(
            "depth {depth}: {:.1} ns an object",
            start.elapsed().as_nanos() as f64 / f64::from(1 << 25)
        );
    }
    println!("{:#?}", allocator.heap().statistics());
    mark_scattered();
}

fn mark_scattered() {
    const COUNT: usize = 1 << 22;
    let mut allocator = allocator();
    let leaves: Vec<_> = (0..COUNT).map(|_| allocator.allocate_fixed(Tree(None, None))).collect();
    let shuffled =
        allocator.allocate_tail_with((), COUNT, |index| leaves[index * 1_000_003 % COUNT]);
    let _root = AnyRoot::new(&allocator, shuffled.erase());
    allocator.collect(CollectionKind::Major, &mut ());
    let start = Instant::now();
    allocator.collect(CollectionKind::Major, &mut ());
    println!(
        "marking a scattered heap: {:.1} ns an object",
        start.elapsed().as_nanos() as f64 / COUNT as f64
    );
}
