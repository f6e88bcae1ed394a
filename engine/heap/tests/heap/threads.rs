//! Several threads on one heap.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};
use std::thread;

use super::*;

struct Link<'m> {
    number: u64,
    next: SharedField<Option<Gc<'m, Link<'m>>>>,
}

traced!(Link: next);

fn join(heap: &Arc<Heap>) -> Box<Allocator> {
    // SAFETY: the allocator stays in its box, and the threads share only `Sync` objects.
    unsafe { Allocator::attached(Arc::clone(heap)) }
}

#[test]
fn threads_build_one_list_through_collections_and_handshakes() {
    for (collect_constantly, each) in [(true, 300), (false, 30_000)] {
        let mut allocator = allocator_with(Config { collect_constantly, ..Config::default() });
        let heap = Arc::clone(allocator.heap());
        let head = Root::new(
            &allocator,
            allocator.allocate(Link { number: 0, next: SharedField::default() }),
        );
        let work = || {
            let mut allocator = join(&heap);
            for number in 1..=each {
                let (link, head) =
                    (allocator.allocate(Link { number, next: SharedField::default() }), &head);
                let head = head.get(&allocator);
                link.next.set(&allocator, head.next.get());
                while !head.next.compare_and_set(&allocator, link.next.get(), Some(link)) {
                    link.next.set(&allocator, head.next.get());
                }
                if number % (each / 20) == 0 {
                    allocator.handshake();
                }
                poll(&mut allocator);
            }
        };
        allocator.blocking(&mut (), || {
            thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)))
        });
        major(&mut allocator);
        let links = std::iter::successors(Some(head.get(&allocator)), |link| link.next.get());
        assert_eq!(links.map(|link| link.number).sum::<u64>(), 3 * each * (each + 1) / 2);
    }
}

#[test]
fn a_handshake_waits_for_running_threads() {
    let allocator = allocator_with(Config::default());
    let (heap, attached) = (allocator.heap(), Barrier::new(2));
    let (safepoints, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut other = join(heap);
            attached.wait();
            while !done.load(SeqCst) {
                if other.safepoint_requested() {
                    safepoints.fetch_add(1, SeqCst);
                    poll(&mut other);
                }
                thread::yield_now();
            }
        });
        attached.wait();
        allocator.handshake();
        let seen = safepoints.load(SeqCst);
        done.store(true, SeqCst);
        assert_eq!(seen, 1);
    });
}
