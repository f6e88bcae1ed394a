//! Kinds of objects, their headers, and the heap's controls.

use std::cell::Cell;
use std::rc::Rc;

use super::*;

#[test]
fn compiled_code_finds_its_words() {
    use Allocator as A;
    assert_eq!(
        [A::TOP_OFFSET, A::LIMIT_OFFSET, A::YOUNG_START_OFFSET, A::YOUNG_SIZE_OFFSET],
        [0, 8, 16, 24]
    );
    assert_eq!([A::STACK_LIMIT_OFFSET, A::TOP_ACTIVATION_OFFSET], [32, 40]);
}

#[test]
fn slow_paths_serve_compiled_code() {
    let mut allocator = strict_allocator();
    let old = Root::new(&allocator, node(&allocator, 1, None));
    minor(&mut allocator);
    // SAFETY: writes a whole node, and reports the store as compiled code would.
    unsafe {
        let address = allocate_slow(&allocator, size_of_object::<Node>());
        (address as *mut u64).write(header_of::<Node>());
        let value = Node {
            number: 2,
            first: None,
            next: Field::new(None),
            value: Field::new(Value::Integer(0)),
        };
        ((address + HEADER_SIZE) as *mut Node).write(value);
        let slot = &old.get(&allocator).contents().value;
        slot.set_unchecked(Value::Node(Gc::from_address(address)));
        remember_slot_slow(&allocator, slot.as_ptr() as usize | 1);
    }
    minor(&mut allocator);
    assert_eq!(number_of(old.get(&allocator).value.get()), Some(2));
}

#[test]
fn byte_strings_are_padded_and_copied_whole() {
    let mut allocator = strict_allocator();
    let text: Vec<u8> = (0..300_000).map(|index| index as u8 | 1).collect();
    for length in (0..300).chain([8100, 8105, 9000, 300_000]) {
        let (front, back) = text[..length].split_at(length / 3);
        let root = Root::new(&allocator, allocator.allocate_bytes(7u32, &[front, back]));
        major(&mut allocator);
        let string = root.get(&allocator);
        assert_eq!((*string.head(), string.items()), (7, &text[..length]));
        let padded: Vec<u8> = string.words().iter().flat_map(|word| word.to_ne_bytes()).collect();
        assert!(padded[length..].iter().all(|&byte| byte == 0));
    }
    assert_eq!(allocator.allocate_bytes_with((), 3, |writer| writer.push(9)).items(), [9, 0, 0]);
}

#[test]
fn arrays_are_zeroed_in_reused_memory() {
    let mut allocator = allocator_with(Config::default());
    for length in [0, 1, 100, 5000, 100_000].repeat(3) {
        let array = allocator.allocate_array::<Cell<u64>>(length);
        assert!(
            array.len() == length && array.items().iter().all(|item| item.replace(u64::MAX) == 0)
        );
        major(&mut allocator);
    }
}

#[test]
fn huge_allocations_fail_cleanly() {
    let allocator = allocator_with(Config::default());
    assert_eq!(allocator.try_allocate_array::<u64>(usize::MAX / 4).err(), Some(OutOfMemory));
    assert_eq!(allocator.try_allocate_bytes_with((), 1 << 47, |_| {}).err(), Some(OutOfMemory));
}

#[test]
fn the_limit_is_enforced_and_reported() {
    let mut allocator = allocator_with(Config { max_bytes: Some(1 << 20), ..Config::default() });
    assert_eq!(allocator.try_allocate_array::<u8>(2 << 20).err(), Some(OutOfMemory));
    let mut list = Root::new(&allocator, node(&allocator, 0, None));
    while !poll(&mut allocator).is_some_and(|collection| collection.over_limit) {
        list = Root::new(&allocator, node(&allocator, 0, Some(list.get(&allocator))));
    }
    assert!((1 << 20..3 << 19).contains(&allocator.bytes_in_use()));
}

#[test]
fn headers_keep_type_identity_and_lock() {
    let mut allocator = strict_allocator();
    let objects: Vec<_> = (0..600).map(|number| node(&allocator, number, None).erase()).collect();
    assert_eq!(objects[0].assigned_identity(), None);
    assert!(objects.iter().map(|object| object.identity(&allocator)).eq(1..=600));
    assert!(objects[599].change_lock_state(LockState::Unlocked, LockState::Inflated));
    assert!(!objects[599].change_lock_state(LockState::Unlocked, LockState::Locked));
    let root = AnyRoot::new(&allocator, objects[599]);
    major(&mut allocator);
    let object = root.get(&allocator);
    assert_eq!((object.identity(&allocator), object.lock_state()), (600, LockState::Inflated));
    assert_eq!(object.downcast::<Node>().map(|node| node.number), Some(599));
    assert_eq!(object.downcast::<Array<u8>>(), None);
}

#[test]
fn values_are_dropped_once_wherever_they_die() {
    let token = Rc::new(());
    let mut allocator = strict_allocator();
    let mut roots: Vec<_> =
        (0..3).map(|_| Root::new(&allocator, allocator.allocate(token.clone()))).collect();
    allocator.allocate_fixed(token.clone());
    roots.pop();
    minor(&mut allocator);
    assert_eq!(Rc::strong_count(&token), 4);
    roots.pop();
    major(&mut allocator);
    assert_eq!(Rc::strong_count(&token), 2);
    allocator.allocate_tail::<_, u8>(token.clone(), 3);
    drop(allocator);
    assert_eq!(Rc::strong_count(&token), 1);
}

struct Boxed<'m> {
    fields: Box<[Field<Value<'m>>]>,
}

traced!(Boxed: fields);

#[test]
fn fields_outside_the_heap_are_safe() {
    let mut allocator = strict_allocator();
    let root = Root::new(
        &allocator,
        allocator.allocate(Boxed { fields: Box::new([Field::new(Value::Nil)]) }),
    );
    minor(&mut allocator);
    root.get(&allocator).fields[0].set(&allocator, Value::Node(node(&allocator, 5, None)));
    let temporary = Box::new(Field::new(Value::Nil));
    temporary.set(&allocator, Value::Node(node(&allocator, 6, None)));
    drop(temporary);
    minor(&mut allocator);
    assert_eq!(number_of(root.get(&allocator).fields[0].get()), Some(5));
}

#[test]
fn a_remembered_object_needs_no_barrier() {
    let mut allocator = strict_allocator();
    let root = Root::new(&allocator, node(&allocator, 0, None));
    for number in 1..4 {
        minor(&mut allocator);
        allocator.remember_object(root.get(&allocator).erase());
        // SAFETY: the owner is remembered whole.
        unsafe { root.get(&allocator).next.set_unchecked(Some(node(&allocator, number, None))) };
        minor(&mut allocator);
        assert_eq!(root.get(&allocator).next.get().map(|node| node.number), Some(number));
    }
}

#[test]
fn a_full_remembered_set_asks_for_a_collection() {
    let mut allocator = allocator_with(Config::default());
    let root = Root::new(&allocator, allocator.allocate_array::<Field<Value>>(200_000));
    assert!(poll(&mut allocator).is_some());
    Field::fill(&allocator, root.get(&allocator).items(), Value::Node(node(&allocator, 3, None)));
    assert!(poll(&mut allocator).is_some());
    assert!(root.get(&allocator).items().iter().all(|field| number_of(field.get()) == Some(3)));
}

#[test]
fn bytes_in_use_follow_every_allocation() {
    let mut allocator = allocator_with(Config::default());
    allocator.heap().set_running(false);
    for count in 1..=10_000 {
        node(&allocator, 0, None);
        assert_eq!(allocator.bytes_in_use(), count * size_of_object::<Node>());
    }
    assert_eq!(poll(&mut allocator), None);
    allocator.heap().set_running(true);
    minor(&mut allocator);
    assert_eq!(allocator.bytes_in_use(), 0);

    allocator.charge(1 << 20);
    assert_eq!(allocator.bytes_in_use(), 1 << 20);
    assert!(poll(&mut allocator).is_some());
    allocator.allocate(ExternalBytes::new(&allocator, 8 << 20));
    assert!(allocator.bytes_in_use() > 8 << 20 && poll(&mut allocator).is_some());
    assert_eq!(allocator.bytes_in_use(), 0);
}
