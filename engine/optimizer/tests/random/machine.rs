//! Runs a function and records all that the world could see of it: its calls, polls and exit, each with the object
//! graph then reachable. Virtual and real objects look alike. It also checks that no needed barrier is missing.

use std::collections::{BTreeMap, BTreeSet};

use gradal_ir::{
    Activation, Bits, CallKind, Callee, Function, Host, Outcome, PollKind, State, Type, Value,
    VirtualId, Waiting,
};

use crate::generate::{LINK, NUMBERS, OBJECT_WORDS, VALUES};

type Words = [u64; OBJECT_WORDS];

const CAPACITY: usize = 4096;
const GLOBALS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Word(u64),
    Real(u64),
    Virtual(VirtualId),
}

pub struct Machine {
    /// Never reallocated, so that its addresses stay good.
    objects: Vec<Words>,
    /// How many objects existed at the last safepoint.
    old: usize,
    remembered: BTreeSet<u64>,
    events: Vec<String>,
}

/// The positions of the words that hold references.
fn reference_words(object: &Words) -> impl Iterator<Item = usize> {
    let tags = [VALUES as usize / 8, VALUES as usize / 8 + 2];
    tags.into_iter()
        .filter(|&tag| object[tag] & 1 == 1)
        .map(|tag| tag + 1)
        .chain([LINK as usize / 8])
}

fn items_of(ty: Type, bits: Bits) -> Vec<Item> {
    let (low, high) = (bits as u64, (bits >> 64) as u64);
    match ty {
        Type::Ref => vec![Item::Real(low)],
        Type::Tagged => {
            vec![Item::Word(low), if low & 1 == 1 { Item::Real(high) } else { Item::Word(high) }]
        }
        _ => vec![Item::Word(low)],
    }
}

fn items_in(activation: &Activation<'_>, value: Value) -> Vec<Item> {
    let function = activation.function();
    let mut items = items_of(function.type_of(value), activation.get(value));
    if let Some(id) = function.as_virtual(value) {
        *items.last_mut().unwrap() = Item::Virtual(id);
    }
    items
}

impl Machine {
    pub fn new() -> Self {
        Self {
            objects: Vec::with_capacity(CAPACITY),
            old: 0,
            remembered: BTreeSet::new(),
            events: Vec::new(),
        }
    }

    fn address(&self, index: usize) -> u64 {
        (self.objects.as_ptr().expose_provenance() + index * size_of::<Words>()) as u64
    }

    fn index(&self, address: u64) -> usize {
        (address - self.address(0)) as usize / size_of::<Words>()
    }

    pub fn globals(&self) -> [u64; GLOBALS] {
        std::array::from_fn(|index| self.address(index))
    }

    pub fn run(&mut self, function: &Function, numbers: [u64; 3]) -> Vec<String> {
        let [first, second] = self.globals();
        self.objects.clear();
        self.objects.push([0x40, 1, second, 0, 1, 2, 2, numbers[0], 0, 0]);
        self.objects.push([0x40, 2, second, 3, 4, 5, 1, first, 4, 0]);
        self.objects.push([0x80, 3, first, numbers[1], 7, 8, 2, 9, 1, second]);
        self.old = self.objects.len();
        self.remembered.clear();
        let arguments =
            [0, numbers[0], numbers[1], self.address(numbers[2] as usize % 3), self.address(2)];
        let mut activation = Activation::new(function, &arguments.map(Bits::from));
        // SAFETY: generated programs access only the fields of objects.
        match unsafe { activation.run(self, 1_000_000) } {
            Outcome::Returned(results) => {
                let items = function
                    .result_types()
                    .iter()
                    .zip(results)
                    .flat_map(|(&ty, bits)| items_of(ty, bits));
                self.observe("return".into(), items.collect(), None);
            }
            Outcome::Deoptimized { state, reason } => {
                self.observe(format!("exit {reason:?}"), vec![], Some((&activation, state)))
            }
            other => panic!("{other:?} in\n{function}"),
        }
        self.safepoint();
        std::mem::take(&mut self.events)
    }

    fn observe(
        &mut self,
        mut event: String,
        mut items: Vec<Item>,
        frame: Option<(&Activation<'_>, State)>,
    ) {
        items.extend(self.globals().map(Item::Real));
        if let Some((activation, state)) = frame {
            let function = activation.function();
            for state in function.state_chain(state) {
                items.push(Item::Word(function[state].descriptor.into()));
                items.extend(
                    function
                        .state_values(state)
                        .iter()
                        .flat_map(|&value| items_in(activation, value)),
                );
            }
        }
        let (mut numbers, mut next) = (BTreeMap::new(), 0);
        while let Some(&item) = items.get(next) {
            next += 1;
            if let Item::Word(word) = item {
                event += &format!(" {word:x}");
                continue;
            }
            let count = numbers.len();
            let number = *numbers.entry(item).or_insert(count);
            event += &format!(" #{number}");
            if number == count {
                items.extend(self.contents(item, frame.map(|frame| frame.0)));
            }
        }
        self.events.push(event);
    }

    fn contents(&self, object: Item, activation: Option<&Activation<'_>>) -> [Item; OBJECT_WORDS] {
        let mut contents = [Item::Word(0); OBJECT_WORDS];
        match (object, activation) {
            (Item::Real(address), _) => {
                let words = &self.objects[self.index(address)];
                contents = words.map(Item::Word);
                reference_words(words).for_each(|at| contents[at] = Item::Real(words[at]));
            }
            (Item::Virtual(id), Some(activation)) => {
                let function = activation.function();
                contents[0] = Item::Word(function[id].header);
                for field in &function[function[id].fields] {
                    let items = items_in(activation, field.value);
                    contents[field.offset as usize / 8..][..items.len()].copy_from_slice(&items);
                }
            }
            _ => unreachable!("only states hold virtual objects"),
        }
        contents
    }

    fn safepoint(&mut self) {
        for (index, object) in self.objects[..self.old].iter().enumerate() {
            let young = reference_words(object).filter(|&at| object[at] >= self.address(self.old));
            if young
                .map(|at| self.address(index) + 8 * at as u64)
                .any(|slot| !self.remembered.contains(&slot))
            {
                self.events.push("a barrier is missing".into());
            }
        }
        self.old = self.objects.len();
        self.remembered.clear();
    }
}

impl Host for Machine {
    fn allocate(&mut self, _: u64) -> u64 {
        assert!(self.objects.len() < CAPACITY);
        self.objects.push([0xdada; OBJECT_WORDS]);
        self.address(self.objects.len() - 1)
    }

    fn barrier(&mut self, slot: u64, _: u64) {
        self.remembered.insert(if slot & 1 == 1 { slot + 7 } else { slot });
    }

    fn call(
        &mut self,
        callee: &Callee,
        _: u64,
        arguments: &[(Type, Bits)],
        waiting: Option<Waiting<'_, '_>>,
    ) -> Result<Vec<Bits>, u64> {
        let object = self.index(arguments[0].1 as u64);
        let number = self.objects[object][NUMBERS as usize / 8];
        if callee.kind > CallKind::ReadOnly {
            let items = arguments.iter().flat_map(|&(ty, bits)| items_of(ty, bits)).collect();
            self.observe(
                "call".into(),
                items,
                waiting.as_ref().map(|waiting| (&*waiting.activation, waiting.state)),
            );
            self.objects[object][NUMBERS as usize / 8] = number.wrapping_add(1);
            self.objects[0][NUMBERS as usize / 8 + 1] ^= 1;
        }
        if waiting.is_some() {
            self.safepoint();
        }
        if callee.name == "throwing" && number & 1 == 1 { Err(7) } else { Ok(vec![number.into()]) }
    }

    fn poll(&mut self, _: PollKind, waiting: Waiting<'_, '_>) -> bool {
        self.observe("poll".into(), vec![], Some((waiting.activation, waiting.state)));
        self.safepoint();
        false
    }
}
