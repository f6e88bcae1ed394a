//! On random graphs, dominators and loops agree with their definitions.

use gradal_ir::{Block, ControlFlow, Dominators, Function, Loops, Type};

fn random_graph(rng: &mut fastrand::Rng) -> Function {
    let mut function = Function::new("graph", &[Type::I64], &[]);
    let targets: Vec<_> = (0..rng.usize(1..10)).map(|_| function.new_block()).collect();
    for block in function.blocks() {
        let mut target = || targets[rng.usize(..targets.len())];
        let (cases, default, key) = ([(0, target()), (1, target())], target(), function.context());
        match rng.usize(..8) {
            0 => function.at(block).return_values(&[]),
            choice => function.at(block).switch(key, &cases[..choice / 3], default),
        };
    }
    function
}

fn reaches(function: &Function, from: Block, to: Block, avoiding: Option<Block>) -> bool {
    let (mut pending, mut seen) = (vec![from], Vec::from_iter(avoiding));
    while let Some(block) = pending.pop() {
        if !seen.contains(&block) {
            if block == to {
                return true;
            }
            seen.push(block);
            pending.extend(function.successors(block));
        }
    }
    false
}

#[test]
fn analyses_match_their_definitions() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let function = random_graph(&mut rng);
        let (entry, flow) = (function.entry(), ControlFlow::new(&function));
        let dominators = Dominators::new(&flow);
        let loops = Loops::new(&flow, &dominators);
        assert!(
            function
                .blocks()
                .all(|block| flow.is_reachable(block) == reaches(&function, entry, block, None))
        );
        let mut irreducible = false;
        for &header in flow.order() {
            let sources = flow.predecessors(header).iter().map(|from| from.block);
            let (latches, others): (Vec<_>, Vec<_>) =
                sources.partition(|&from| dominators.dominates(header, from));
            irreducible |= others.iter().any(|&from| flow.is_retreating(from, header));
            assert_eq!(loops.is_header(header), !latches.is_empty(), "{function}");
            let children = flow
                .order()
                .iter()
                .copied()
                .filter(|&child| dominators.parent(child) == Some(header));
            assert!(dominators.children(header).eq(children), "{function}");
            for &block in flow.order() {
                assert_eq!(
                    dominators.dominates(header, block),
                    !reaches(&function, entry, block, Some(header))
                );
                let inside = latches.iter().any(|&latch| {
                    block == header || reaches(&function, block, latch, Some(header))
                });
                assert_eq!(loops.contains(header, block), inside, "{function}");
                assert_eq!(
                    loops
                        .all()
                        .iter()
                        .any(|found| found.header == header && found.blocks.contains(&block)),
                    inside
                );
            }
        }
        assert_eq!(loops.has_irreducible_cycle(), irreducible);
    }
}
