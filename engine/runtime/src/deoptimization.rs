//! Leaving compiled code.
//!
//! An exit first has its frame read, and is then replaced on the stack by a call that rebuilds the guest frames and
//! finishes the interpreter's own frames in generic IR, innermost first. Each call that those make runs natively, and
//! a dispatch loop goes back to native code at its next iteration, so little is ever interpreted twice over.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault};
use std::rc::Rc;

use gradal_capture::Callee;
use gradal_capture::generic::{Function, Operation, Point};
use gradal_capture::interpreter::{self, Slot, Words};
use gradal_codegen::{
    ContextPrefix, Continuation, EntryHandler, ExitRecord, RuntimeLayout, Site, interpreter_entry,
};
use gradal_evaluator::{ActivationState, Descriptor, reason};
use gradal_heap::RawSlot;

use crate::Exit;
use crate::compiled::Compiled;
use crate::engine::lock;
use crate::frame::FrameHeader;
use crate::loops::ending;
use crate::mutator::Thread;
use crate::rebuild::{Reader, slots_of};
use crate::target::TargetCore;

/// Under `DeoptALot`, at most this many guards pass between two that fail.
const LONGEST_STRESS_PERIOD: u64 = 61;

pub fn handlers() -> RuntimeLayout {
    RuntimeLayout {
        allocate: gradal_heap::allocate_slow as *const () as usize,
        remember: gradal_heap::remember_slot_slow as *const () as usize,
        poll: poll as *const () as usize,
        deoptimize: read_frame as *const () as usize,
        resume: interpreter_entry::<Resume> as *const () as usize,
    }
}

/// What was read from a frame that takes an exit. Nothing is collected until it has been put to use.
struct Departure {
    compiled: *const Compiled,
    /// The descriptor and the values of each state, outermost first.
    states: Vec<(u32, Vec<Slot>)>,
    /// The slots of each guest frame, if a debugger has taken them out.
    detached: Option<Vec<Vec<RawSlot>>>,
}

/// The interpreter's frames that are yet to be finished.
pub struct Resumption {
    /// Outermost first.
    hosts: Vec<HostFrame>,
}

struct HostFrame {
    callee: &'static Callee,
    function: &'static Function,
    point: Point,
    registers: RefCell<Vec<Slot>>,
    /// If this is the outermost host frame of a guest function, that function's frame.
    guest_frame: Cell<Option<*mut FrameHeader>>,
    /// If this is a dispatch loop, its guest frame and its first argument.
    dispatches: Option<(*mut FrameHeader, u64)>,
}

/// Says whether the code must leave.
unsafe extern "C" fn poll(thread: &mut Thread) -> bool {
    // SAFETY: the stub has linked a record for the polling frame, which stays on the stack.
    let (compiled, is_entry) = unsafe {
        let record = &*(thread.allocator.top_activation.get() as *const ExitRecord);
        let frame = gradal_codegen::CompiledFrames::new(record, 0)
            .next()
            .expect("only compiled code polls here");
        let compiled = Compiled::of(frame.code);
        let outermost =
            frame.safepoint().and_then(|site| site.frames().next()).expect("a poll has a state");
        (compiled, matches!(compiled.descriptor(outermost.descriptor()), Descriptor::Entry))
    };
    // A collection would lose the arguments, so a call starts over by the interpreter's way in.
    is_entry || thread.pass_safepoint() || !compiled.is_valid()
}

unsafe extern "C" fn read_frame(
    thread: &mut Thread,
    cookie: u64,
    exit: usize,
    frame: usize,
) -> u64 {
    // SAFETY: the cookie is the address of the running code's owner.
    let compiled = unsafe { &*(cookie as *const Compiled) };
    let exit = compiled.code.get().expect("the code is running").exit(exit);
    // SAFETY: the frame is stopped at this exit, and `Resume` uses the values before anything is collected.
    let mut reader = unsafe { Reader::new(*exit, frame, &thread.allocator) };
    let states: Vec<(u32, Vec<Slot>)> = exit
        .frames()
        .map(|state| {
            (state.descriptor(), state.locations().map(|location| reader.read(location)).collect())
        })
        .collect();
    let detached = thread.fibers.current_stack().take_detached(frame);
    if !matches!(compiled.descriptor(states[0].0), Descriptor::Entry) {
        thread.account(compiled, exit.reason(), *exit, &states);
    }
    Box::into_raw(Box::new(Departure { compiled, states, detached })) as u64
}

struct Resume;

impl EntryHandler for Resume {
    unsafe extern "C" fn enter(context: *mut ContextPrefix, departure: usize) -> Continuation {
        // SAFETY: compiled code passes its thread and the result of `read_frame`. The code is not freed before the
        // next collection.
        unsafe {
            let (thread, departure) =
                (&mut *context.cast::<Thread>(), *Box::from_raw(departure as *mut Departure));
            let compiled = &*departure.compiled;
            if let Descriptor::Entry = compiled.descriptor(departure.states[0].0) {
                let word = departure.states[0].1[0][0] as usize;
                drop(departure);
                // That serves the safepoint and comes back, or if the stack is deep it interprets the call.
                let exit = (TargetCore::at(word).language.interpret)(thread, word);
                return thread.continuation(exit);
            }
            let is_loop = compiled.is_loop;
            let (resumption, results) = thread.rebuild(compiled, departure);
            thread.finish(resumption, results, is_loop)
        }
    }
}

impl Thread {
    /// Whether generic IR is finishing an iteration of the loop `body` in this frame.
    pub(crate) fn is_finishing_iteration(&self, header: *mut FrameHeader, body: usize) -> bool {
        let resumptions = self.fibers.current_stack().resumptions.borrow();
        let mut hosts = resumptions.last().into_iter().flat_map(|innermost| &innermost.hosts);
        hosts.any(|host| {
            host.dispatches == Some((header, body as u64)) && host.registers.try_borrow().is_err()
        })
    }

    fn account(&self, compiled: &Compiled, why: u32, site: Site<'_>, states: &[(u32, Vec<Slot>)]) {
        let engine = &self.engine;
        let count = {
            let mut statistics = lock(&engine.statistics);
            statistics.deopts += 1;
            statistics.deopts
        };
        let hasher = BuildHasherDefault::<std::hash::DefaultHasher>::default();
        if why == reason::STRESS {
            self.stress_countdown.set((hasher.hash_one(count) % LONGEST_STRESS_PERIOD) as i64);
        }
        if why != reason::SPECULATION || !engine.invalidate(compiled, "a speculation failed") {
            return;
        }
        let mut place = Vec::new();
        for (descriptor, values) in states {
            if let Descriptor::Activation(state) = compiled.descriptor(*descriptor) {
                place
                    .push((state.target, state.position.follow(|position| values[position], 0)[0]));
            }
        }
        let source = site.position();
        // SAFETY: the frame that is leaving has kept its targets alive.
        let (root, innermost) =
            unsafe { (TargetCore::at(compiled.target), TargetCore::at(place[place.len() - 1].0)) };
        let gives_up = root.note_failure(hasher.hash_one((&place, source)), &engine.options);
        if engine.options.trace_deoptimization {
            let (name, file, line, guest_line) =
                (innermost.name(), &source.file, source.line, source.guest_line);
            let sequel = if gives_up { "; it will no longer speculate" } else { "" };
            eprintln!(
                "[gradal] deoptimized {} in {name}, line {guest_line} ({file}:{line}){sequel}",
                compiled.name
            );
        }
    }

    /// Links the guest frames, and gives the host frames and the results that the innermost waits for.
    ///
    /// # Safety
    /// `departure` was read from a frame of `compiled` that has just left the stack.
    unsafe fn rebuild(
        &mut self,
        compiled: &Compiled,
        departure: Departure,
    ) -> (Resumption, Option<Vec<Slot>>) {
        let (mut hosts, mut results) = (Vec::new(), None);
        let mut detached = departure.detached.into_iter().flatten();
        for (descriptor, values) in &departure.states {
            let value = |position: usize| values[position];
            let state = match compiled.descriptor(*descriptor) {
                Descriptor::Activation(state) => state,
                Descriptor::Results(recipes) => {
                    results = Some(recipes.iter().map(|recipe| recipe.follow(value, 0)).collect());
                    continue;
                }
                Descriptor::Entry => unreachable!("an entry has no other state"),
            };
            // SAFETY: the state is that of a frame of this target. The entry's check left room for all inlined frames.
            let header = unsafe {
                self.rebuild_frame(
                    state,
                    values,
                    detached.next(),
                    compiled.is_loop && hosts.is_empty(),
                )
            };
            for (index, host) in state.hosts.iter().enumerate() {
                let function = host.callee.function().expect("it was evaluated");
                let mut registers = vec![[0; 2]; function.registers.len()];
                for &(register, recipe) in &host.registers {
                    registers[register.index()] = recipe.follow(value, header as usize);
                }
                let receiver = function.parameters.first().filter(|_| host.callee.dispatch);
                let dispatches = receiver.map(|receiver| (header, registers[receiver.index()][0]));
                let (registers, guest_frame) =
                    (RefCell::new(registers), Cell::new((index == 0).then_some(header)));
                hosts.push(HostFrame {
                    callee: host.callee,
                    function,
                    point: host.point,
                    registers,
                    guest_frame,
                    dispatches,
                });
            }
            if let Some(items) = &state.transfer {
                self.transfer_length.set(items.len());
                for (item, recipe) in self.transfer_items.iter().zip(items) {
                    let [tag, payload] = recipe.follow(value, 0);
                    item.set(RawSlot { tag, payload });
                }
            }
            if let Some((target, is_tail)) = state.pending {
                self.pending_target.set(target.follow(value, 0)[0] as usize | usize::from(is_tail));
            }
        }
        (Resumption { hosts }, results)
    }

    /// # Safety
    /// There is room for the frame, unless it `is_replaced`: then the state's entry is the interpreter's own frame.
    unsafe fn rebuild_frame(
        &self,
        state: &ActivationState,
        values: &[Slot],
        detached: Option<Vec<RawSlot>>,
        is_replaced: bool,
    ) -> *mut FrameHeader {
        let word = |recipe: gradal_evaluator::Recipe| {
            recipe.follow(|position| values[position], 0)[0] as usize
        };
        // SAFETY: the caller vouches for the memory, and a frame of this target has this many slots.
        unsafe {
            let size = TargetCore::at(state.target).frame_slots as usize;
            let header = match is_replaced {
                true => word(state.entry) as *mut FrameHeader,
                false => {
                    self.link_frame(state.target | word(state.entry) & FrameHeader::TAIL_CALL, size)
                }
            };
            (*header).kind &= !FrameHeader::REPLACED;
            (*header).position = word(state.position);
            let slots = detached.unwrap_or_else(|| slots_of(state, values, size));
            FrameHeader::slots(header).copy_from_nonoverlapping(slots.as_ptr(), size);
            header
        }
    }

    /// # Safety
    /// The arguments come from [`Self::rebuild`], and nothing was collected since.
    unsafe fn finish(
        &mut self,
        resumption: Resumption,
        results: Option<Vec<Slot>>,
        is_loop: bool,
    ) -> Continuation {
        let resumption = Rc::new(resumption);
        let hosts: *const [HostFrame] = resumption.hosts.as_slice();
        self.fibers.current_stack().resumptions.borrow_mut().push(resumption);
        // SAFETY: the stack owns them until they are popped below.
        let hosts = unsafe { &*hosts };

        let mut results = results.map(|slots| hosts[hosts.len() - 1].pack(slots));
        let mut status = ending::FINISHED;
        for (index, host) in hosts.iter().enumerate().rev() {
            let is_replaced = is_loop && index == 0;
            // SAFETY: the registers hold what they would in the interpreter, and so do the frames and the mutator.
            let words = unsafe {
                match host.resume(results.take()) {
                    interpreter::Exit::Returned(words) => words,
                    interpreter::Exit::Dispatch(arguments) if is_replaced => {
                        status = ending::RESUME;
                        Words::from_slice(&arguments[arguments.len() - 1..])
                    }
                    interpreter::Exit::Dispatch(arguments) => {
                        interpreter::call_natively(host.callee, &arguments)
                    }
                }
            };
            if let Some(header) = host.guest_frame.take().filter(|_| !is_replaced) {
                // SAFETY: the function that the frame belongs to has returned.
                unsafe { self.pop_frame(header) };
            }
            results = Some(words);
        }
        self.fibers.current_stack().resumptions.borrow_mut().pop();

        let words = results.expect("there is a host frame");
        if !is_loop {
            return self.continuation(Exit::from_status(words[0]));
        }
        self.loop_results.get_mut()[..words.len()].copy_from_slice(&words);
        Continuation { status, next_target: 0 }
    }
}

impl HostFrame {
    fn awaited(&self) -> &'static [gradal_capture::generic::Register] {
        let call: &Operation = &self.function.block(self.point.block).instructions
            [self.point.index as usize]
            .operation;
        call.results()
    }

    /// Lays out the results of the awaited call as a shim would.
    fn pack(&self, results: Vec<Slot>) -> Words {
        let words = |(&register, slot): (_, Slot)| {
            slot.into_iter().take(self.function.type_of(register).words())
        };
        self.awaited().iter().zip(results).flat_map(words).collect()
    }

    /// # Safety
    /// As for [`interpreter::resume`]. `results` are given exactly if the frame waits for a call.
    unsafe fn resume(&self, results: Option<Words>) -> interpreter::Exit {
        let (mut registers, mut point) = (self.registers.borrow_mut(), self.point);
        if let Some(results) = results {
            interpreter::write_registers(self.function, &mut registers, self.awaited(), &results);
            point = point.next();
        }
        // SAFETY: the caller vouches for the state.
        unsafe { interpreter::resume(self.function, point, &mut registers) }
    }
}
