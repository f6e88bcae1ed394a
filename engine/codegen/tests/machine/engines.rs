//! Runs a function of `(context, ref, i64) -> i64` in the IR interpreter and as machine code.

use std::arch::asm;
use std::cell::Cell;

use gradal_codegen::{
    Code, CodeInfo, CompiledFrames, Compiler, ContextPrefix, Continuation, Datum, EntryHandler,
    Location, Options, POLL_REASON, RuntimeLayout, Site, interpreter_entry,
};
use gradal_ir::{
    Activation, Bits, Callee, Function, Host, Outcome, PollKind, State, Type, Value, Waiting,
    tagged_bits,
};

use crate::world::{CURRENT, Service, World, forward_tagged, word_at};

pub const COOKIE: u64 = 0xc00c_1e00_0000_0001;

thread_local! {
    /// The running code.
    static ENTRY: Cell<usize> = const { Cell::new(0) };
}

/// The address of a service, by its name in test programs. `@throwing` is `@guest` for invokes.
pub fn symbol(name: &str) -> Option<u64> {
    let address = match name {
        "mix" => mix as *const (),
        "echo" => echo as *const (),
        "collect" => collect as *const (),
        "interrupt" => interrupt as *const (),
        "guest" => interpreter_entry::<Guest<false>> as *const (),
        "throwing" => interpreter_entry::<Guest<true>> as *const (),
        _ => return None,
    };
    Some(address as u64)
}

pub fn compiler(listing: bool) -> Compiler {
    let layout = RuntimeLayout {
        allocate: allocate as *const () as usize,
        remember: remember as *const () as usize,
        poll: poll as *const () as usize,
        deoptimize: deoptimize as *const () as usize,
        resume: resume as *const () as usize,
    };
    Compiler::new(layout, Options { verify: true, listing, ..Options::default() }).unwrap()
}

/// Checks that both engines do the same, and gives the log of what that is.
pub fn compare(world: &mut World, function: &Function, code: &Code, argument: i64) -> String {
    let (context, young) = (std::ptr::from_mut(world), world.reset());
    let mut activation =
        Activation::new(function, &[context as Bits, young.into(), (argument as u64).into()]);
    // SAFETY: test programs touch only the world's objects and their own stack slots.
    match unsafe { activation.run(world, 1_000_000) } {
        Outcome::Returned(results) => world.note(&format!("return {}", results[0] as i64)),
        Outcome::Deoptimized { state, reason } => {
            let frames = interpreted_frames(world, &activation, state);
            world.note(&format!(
                "exit {} {frames}\nreturn -2",
                reason.unwrap_or(POLL_REASON) as i32
            ));
        }
        other => panic!("{other:?} in\n{function}"),
    }
    let expected = (world.log.clone(), world.heap_text());

    let young = world.reset();
    let context = std::ptr::from_mut(world);
    CURRENT.set(context);
    ENTRY.set(code.entry());
    // SAFETY: the function has this signature, and the interpreter has shown that its run is sound.
    let result = unsafe {
        std::mem::transmute::<usize, extern "C" fn(*mut World, u64, i64) -> i64>(code.entry())(
            context, young, argument,
        )
    };
    world.note(&format!("return {result}"));
    assert!(world.prefix.top_activation.is_null());
    let actual = (world.log.clone(), world.heap_text());
    assert!(
        actual == expected,
        "with {argument}, machine code gave\n{actual:#?}\nand not\n{expected:#?}\n{function}"
    );
    expected.0
}

/// A value of a frame state, for either engine.
enum Shown<T> {
    Plain(Type, Bits),
    Object { tag: Option<u8>, identity: usize, header: u64, size: u32, fields: Vec<(u32, T)> },
}

fn show_frames<T>(
    world: &World,
    frames: Vec<(u32, Vec<T>)>,
    read: &dyn Fn(T) -> Shown<T>,
) -> String {
    fn show<T>(
        world: &World,
        value: T,
        read: &dyn Fn(T) -> Shown<T>,
        seen: &mut Vec<usize>,
    ) -> String {
        match read(value) {
            Shown::Plain(ty, bits) => world.show(ty, bits),
            Shown::Object { tag, identity, header, size, fields } => {
                let mut text = format!(
                    "#{}",
                    seen.iter().position(|&other| other == identity).unwrap_or(seen.len())
                );
                if !seen.contains(&identity) {
                    seen.push(identity);
                    let fields = fields
                        .into_iter()
                        .map(|(at, field)| format!(" {at}:{}", show(world, field, read, seen)));
                    text += &format!("{{{header}/{size}{}}}", fields.collect::<String>());
                }
                tag.map_or(text.clone(), |tag| format!("<{tag} {text}>"))
            }
        }
    }
    let mut seen = Vec::new();
    let frames = frames.into_iter().map(|(descriptor, values)| {
        let values: Vec<_> =
            values.into_iter().map(|value| show(world, value, read, &mut seen)).collect();
        format!("{descriptor}[{}]", values.join(", "))
    });
    frames.collect::<Vec<_>>().join(" ")
}

fn interpreted_frames(world: &World, activation: &Activation, state: State) -> String {
    let function = activation.function();
    let frame = |state: State| (function[state].descriptor, function.state_values(state).to_vec());
    let mut frames: Vec<_> = function.state_chain(state).map(frame).collect();
    frames.reverse();
    show_frames(world, frames, &|value: Value| match function.as_virtual(value) {
        None => Shown::Plain(function.type_of(value), activation.get(value)),
        Some(id) => Shown::Object {
            tag: function.as_box(value).map(|(tag, _)| tag),
            identity: id.index(),
            header: function[id].header,
            size: function[id].size,
            fields: function[function[id].fields]
                .iter()
                .map(|field| (field.offset, field.value))
                .collect(),
        },
    })
}

fn compiled_frames(world: &World, site: &Site, address: usize) -> String {
    let frames =
        site.frames().map(|frame| (frame.descriptor(), frame.locations().collect())).collect();
    // SAFETY: the frame at `address` is stopped at `site`.
    show_frames(world, frames, &|location: Location| match unsafe { location.read(address) } {
        Datum::Scalar { ty, word } => Shown::Plain(ty, word.into()),
        Datum::Tagged { tag, payload } => Shown::Plain(Type::Tagged, tagged_bits(tag, payload)),
        Datum::Virtual { tag, index } => {
            let object = site.virtual_object(index);
            let (header, size, fields) =
                (object.header(), object.size(), object.fields().collect());
            Shown::Object { tag, identity: index as usize, header, size, fields }
        }
    })
}

fn interpreted_safepoint(world: &mut World, waiting: Waiting) -> impl Fn(u64) -> u64 + use<> {
    let forward = world.collect();
    waiting.activation.move_references(forward);
    let frames = interpreted_frames(world, waiting.activation, waiting.state);
    world.note(&format!("safepoint {frames}"));
    forward
}

impl Host for World {
    fn allocate(&mut self, size: u64) -> u64 {
        World::allocate(self, size)
    }

    fn barrier(&mut self, slot: u64, reference: u64) {
        if self.is_young(reference) && !self.is_young(slot) {
            self.remember(slot);
        }
    }

    fn call(
        &mut self,
        _: &Callee,
        target: u64,
        arguments: &[(Type, Bits)],
        waiting: Option<Waiting>,
    ) -> Result<Vec<Bits>, u64> {
        let is = |name| symbol(name) == Some(target);
        let shims = [("mix", Service::Mix), ("echo", Service::Echo), ("collect", Service::Collect)];
        let found =
            shims.into_iter().chain([("interrupt", Service::Interrupt)]).find(|shim| is(shim.0));
        let service = found.map_or(Service::Guest, |shim| shim.1);
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.1).collect();
        if let Some(waiting) = waiting {
            let forward = interpreted_safepoint(self, waiting);
            arguments[0] = forward(arguments[0] as u64).into();
        }
        self.serve(service, &arguments, is("throwing"))
    }

    fn poll(&mut self, _: PollKind, waiting: Waiting) -> bool {
        self.prefix.stack_limit == usize::MAX && {
            let _ = interpreted_safepoint(self, waiting);
            self.stop()
        }
    }
}

/// The running world. Also overwrites every register that a C function may change, so that no caller gets lucky.
fn current<'a>() -> &'a mut World {
    // SAFETY: the assembly changes only registers that it declares. `compare` set the pointer, and is now waiting.
    unsafe {
        asm!(
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
            r"mov \register, -1",
            ".endr",
            ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            r"pcmpeqd xmm\number, xmm\number",
            ".endr",
            clobber_abi("C"),
        );
        &mut *CURRENT.get()
    }
}

fn waiting_frames<'a>(world: &World) -> CompiledFrames<'a> {
    // SAFETY: only handlers and safepoint services ask, and they run under an exit record.
    unsafe { CompiledFrames::new(&*world.prefix.top_activation, 0) }
}

fn compiled_safepoint(world: &mut World) -> impl Fn(u64) -> u64 + use<> {
    let frames: Vec<_> = waiting_frames(world).collect();
    // A tail call leaves no frame, and the interpreter sees no safepoint there.
    let forward = (!frames.is_empty()).then(|| world.collect());
    let forward = move |reference| forward.map_or(reference, |forward| forward(reference));
    for frame in frames {
        let (safepoint, at) = (frame.safepoint().unwrap(), |offset: i32| {
            (frame.address as i64 + i64::from(offset)) as u64
        });
        safepoint.reference_slots().for_each(|offset| word_at(at(offset)).update(forward));
        safepoint.tagged_slots().for_each(|offset| forward_tagged(at(offset), forward));
        let frames = compiled_frames(world, &safepoint, frame.address);
        world.note(&format!("safepoint {frames}"));
    }
    forward
}

extern "C" fn mix(words: &mut [u64; 2]) {
    let results = current().serve(Service::Mix, &words.map(Bits::from), false).unwrap();
    // Only the low bits of a narrow result count.
    *words = [results[0] as u64, results[1] as u64 | 0xdead_0000];
}

extern "C" fn echo(words: &mut [u64; 3]) {
    let arguments = [Bits::from(words[1]) << 64 | Bits::from(words[0]), words[2].into()];
    words[2] = current().serve(Service::Echo, &arguments, false).unwrap()[1] as u64;
}

extern "C" fn collect(words: &mut [u64; 1]) {
    words[0] = compiled_safepoint(current())(words[0]);
}

extern "C" fn interrupt(_: *mut u64) {
    current().serve(Service::Interrupt, &[], false).unwrap();
}

struct Guest<const MAY_THROW: bool>;

impl<const MAY_THROW: bool> EntryHandler for Guest<MAY_THROW> {
    unsafe extern "C" fn enter(context: *mut ContextPrefix, number: usize) -> Continuation {
        assert_eq!(context.cast(), CURRENT.get());
        let world = current();
        let _ = compiled_safepoint(world);
        match world.serve(Service::Guest, &[0, number as Bits], MAY_THROW) {
            Ok(results) => Continuation { status: results[0] as u64, next_target: 0 },
            Err(exception) => {
                let frame = waiting_frames(world).next().unwrap();
                world.prefix.top_activation = std::ptr::null_mut();
                // SAFETY: the frame is the caller's, the only record is unlinked, and nothing here needs dropping.
                unsafe { frame.throw(exception) };
                panic!("the caller does not catch");
            }
        }
    }
}

extern "C" fn allocate(context: *mut World, size: u64) -> u64 {
    assert_eq!(context, CURRENT.get());
    current().allocate(size)
}

extern "C" fn remember(context: *mut World, slot: u64) {
    assert_eq!(context, CURRENT.get());
    current().remember(slot);
}

extern "C" fn poll(context: *mut World) -> bool {
    assert_eq!(context, CURRENT.get());
    let _ = compiled_safepoint(current());
    current().stop()
}

extern "C" fn deoptimize(context: *mut World, cookie: u64, index: usize, frame: usize) -> i64 {
    assert_eq!((context, cookie), (CURRENT.get(), COOKIE));
    // SAFETY: the code is running.
    let exit = unsafe { CodeInfo::at(ENTRY.get()) }.unwrap().exit(index);
    let frames = compiled_frames(current(), &exit, frame);
    current().note(&format!("exit {} {frames}", exit.reason() as i32));
    -1
}

extern "C" fn resume(context: *mut World, captured: i64) -> i64 {
    assert_eq!(context, CURRENT.get());
    captured * 2
}
