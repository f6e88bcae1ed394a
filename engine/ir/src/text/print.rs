//! Prints the reachable part of a function.

use std::fmt::{self, Write};

use rustc_hash::FxHashSet;

use super::lexer::{is_word_byte, quote};
use crate::{
    Access, Address, AliasClass, Block, Call, ControlFlow, Definition, EdgeId, Function, Inst,
    Instruction, Likelihood, Ordering, Position, State, Type, Value,
};

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn result_clause(types: &[Type]) -> String {
    if types.is_empty() { String::new() } else { format!(" -> {}", join(types)) }
}

fn function_name(name: &str) -> String {
    if name.bytes().all(is_word_byte) { format!("@{name}") } else { quote(name) }
}

fn constant(ty: Type, word: u64) -> String {
    let (signed, single, double) =
        (ty.sign_extend(word), f32::from_bits(word as u32), f64::from_bits(word));
    match ty {
        Type::Ref if word == 0 => "null".into(),
        Type::I64 if signed.unsigned_abs() < 1 << 32 => signed.to_string(),
        Type::I64 => format!("{word:#x}"),
        Type::F64 if double.is_finite() => format!("{double:?}"),
        Type::F32 if single.is_finite() => format!("{single:?}:f32"),
        _ if ty.is_integer() => format!("{signed}:{ty}"),
        _ => format!("{word:#x}:{ty}"),
    }
}

fn access(access: Access) -> String {
    let mut text = String::new();
    if access.alias != AliasClass::ANY {
        text = format!(" alias {}", access.alias.0);
    }
    let flags = [
        (access.immutable, "immutable"),
        (access.initializing, "initializing"),
        (access.barrier, "barrier"),
        (access.ordering != Ordering::Plain, access.ordering.name()),
    ];
    flags.into_iter().filter(|flag| flag.0).fold(text, |text, (_, name)| text + " " + name)
}

impl Function {
    /// The value as it appears in the text form.
    pub fn value_name(&self, value: Value) -> String {
        match (self.definition(value), self.names.values.get(&value)) {
            (Definition::Constant(word), _) => constant(self.type_of(value), word),
            (_, Some(name)) => name.clone(),
            _ => format!("v{}", value.index() + self.names.first_free_number),
        }
    }

    pub fn block_name(&self, block: Block) -> String {
        let unnamed = || format!("block{}", block.index() + self.names.first_free_number);
        self.names.blocks.get(&block).cloned().unwrap_or_else(unnamed)
    }

    pub fn state_name(&self, state: State) -> String {
        let unnamed = || format!("state{}", state.index() + self.names.first_free_number);
        self.names.states.get(&state).cloned().unwrap_or_else(unnamed)
    }

    /// The instruction's line in the text form.
    pub fn inst_text(&self, inst: Inst) -> String {
        let mut text = join(self.results(inst).map(|result| self.value_name(result)));
        if !text.is_empty() {
            text += " = ";
        }
        text += &self.instruction_text(self[inst]);
        if self.position_of(inst) != Position::UNKNOWN {
            let position = &self[self.position_of(inst)];
            text +=
                &format!(" at {}:{}:{}", quote(&position.file), position.line, position.guest_line);
        }
        text
    }

    fn list_text(&self, values: &[Value]) -> String {
        join(values.iter().map(|&value| self.value_name(value)))
    }

    fn parameters_text(&self, block: Block) -> String {
        join(
            self.parameters(block)
                .iter()
                .map(|&value| format!("{}: {}", self.value_name(value), self.type_of(value))),
        )
    }

    fn edge_text(&self, edge: EdgeId) -> String {
        match self.edge_arguments(edge) {
            [] => self.block_name(self[edge].target),
            arguments => {
                format!("{}({})", self.block_name(self[edge].target), self.list_text(arguments))
            }
        }
    }

    fn address_text(&self, address: Address) -> String {
        let index = address
            .index
            .map(|index| format!(" + {} * {}", self.value_name(index), address.stride));
        let offset = (address.offset != 0).then(|| format!(" + {}", address.offset));
        format!(
            "[{}{}{}]",
            self.value_name(address.base),
            index.unwrap_or_default(),
            offset.unwrap_or_default()
        )
    }

    fn call_text(&self, call: Call) -> String {
        let callee = &self[call.callee];
        format!(
            "{} {} {} {}({}){}{}",
            callee.convention,
            callee.kind,
            function_name(&callee.name),
            self.value_name(call.target),
            self.list_text(&self[call.arguments]),
            result_clause(&callee.results),
            call.state.map(|state| format!(" with {}", self.state_name(state))).unwrap_or_default(),
        )
    }

    fn instruction_text(&self, instruction: Instruction) -> String {
        use Instruction::*;
        let name = |value| self.value_name(value);
        let list = |values: &[Value]| self.list_text(values);
        let edge = |edge| self.edge_text(edge);
        let at = |address| self.address_text(address);
        let exit = |state, reason| match reason {
            0 => self.state_name(state),
            _ => format!("{} reason {reason}", self.state_name(state)),
        };
        match instruction {
            Unary { op, operand } => format!("{op} {}", name(operand)),
            Binary { op, left, right } => format!("{op} {}", list(&[left, right])),
            Compare { op, left, right } => format!("{op} {}", list(&[left, right])),
            Overflows { op, left, right } => format!("{op} {}", list(&[left, right])),
            Convert { op, to, operand } => format!("{op} {to} {}", name(operand)),
            Select { condition, if_true, if_false } => {
                format!("select {}", list(&[condition, if_true, if_false]))
            }
            Box { tag, payload: None } => format!("box {tag}"),
            Box { tag, payload: Some(payload) } => format!("box {tag}, {}", name(payload)),
            TagOf { operand } => format!("tag_of {}", name(operand)),
            Unbox { ty, operand } => format!("unbox {ty} {}", name(operand)),
            AddressOf { operand } => format!("address_of {}", name(operand)),
            FromAddress { operand } => format!("from_address {}", name(operand)),
            StackSlot { size } => format!("stack_slot {size}"),
            Load { ty, address, access: how } => {
                format!("load {ty} {}{}", at(address), access(how))
            }
            Store { address, value, access: how } => {
                format!("store {}, {}{}", at(address), name(value), access(how))
            }
            AtomicUpdate { op, address, operand, access: how } => {
                format!("atomic {op} {}, {}{}", at(address), name(operand), access(how))
            }
            CompareExchange { address, expected, replacement, access: how } => {
                format!(
                    "compare_exchange {}, {}{}",
                    at(address),
                    list(&[expected, replacement]),
                    access(how)
                )
            }
            Fence { ordering } => format!("fence {ordering}"),
            Allocate { header, size, zero_from } => {
                format!("allocate {header:#x}, {}, {zero_from}", name(size))
            }
            Call(call) => format!("call {}", self.call_text(call)),
            Guard { condition, expected, state, reason } => {
                format!(
                    "{} {}, {}",
                    if expected { "guard" } else { "guard_not" },
                    name(condition),
                    exit(state, reason)
                )
            }
            Poll { kind, state } => format!("poll {kind} {}", self.state_name(state)),
            Jump { edge: only } => format!("jump {}", edge(only)),
            Branch { condition, if_true, if_false, likelihood } => {
                let hint = if likelihood == Likelihood::Even {
                    String::new()
                } else {
                    format!(" {likelihood}")
                };
                format!("branch {}, {}, {}{hint}", name(condition), edge(if_true), edge(if_false))
            }
            Switch { value, cases, default } => {
                let cases = join(
                    self[cases].iter().map(|case| format!("{}: {}", case.value, edge(case.edge))),
                );
                format!("switch {}, [{cases}], {}", name(value), edge(default))
            }
            Return { values } => format!("return {}", list(&self[values])).trim_end().into(),
            TailCall(call) => format!("tail_call {}", self.call_text(call)),
            Invoke { call, normal, exception } => {
                format!(
                    "invoke {} to {} catch {}",
                    self.call_text(call),
                    edge(normal),
                    edge(exception)
                )
            }
            Deoptimize { state, reason } => format!("deoptimize {}", exit(state, reason)),
            Unreachable => "unreachable".into(),
        }
    }

    /// Declares the virtual objects that reachable code mentions.
    fn write_virtuals(&self, out: &mut impl Write, flow: &ControlFlow) -> fmt::Result {
        let mut pending = Vec::new();
        for inst in flow.order().iter().flat_map(|&block| self.instructions(block)) {
            let mut note = |value| pending.extend(self.as_virtual(value).map(|_| value));
            self.for_each_operand(inst, &mut note);
            let frames = self[inst].state().into_iter().flat_map(|state| self.state_chain(state));
            frames.flat_map(|frame| self.state_values(frame)).copied().for_each(note);
        }
        pending.reverse();
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if let Definition::Virtual(id) = self.definition(value)
                && seen.insert(id)
            {
                let object = self[id];
                let fields = &self[object.fields];
                let text =
                    join(fields.iter().map(|field| {
                        format!("{}: {}", field.offset, self.value_name(field.value))
                    }));
                writeln!(
                    out,
                    "  {} = virtual {:#x}, {} [{text}]",
                    self.value_name(value),
                    object.header,
                    object.size
                )?;
                pending.extend(fields.iter().map(|field| field.value));
            }
        }
        Ok(())
    }

    /// Declares those frames of `state` that are not yet declared, outermost first.
    fn write_state(
        &self,
        out: &mut impl Write,
        state: State,
        declared: &mut FxHashSet<State>,
    ) -> fmt::Result {
        let missing: Vec<State> =
            self.state_chain(state).take_while(|&frame| declared.insert(frame)).collect();
        for &frame in missing.iter().rev() {
            let values = self.list_text(self.state_values(frame));
            write!(
                out,
                "  {} = frame {} [{values}]",
                self.state_name(frame),
                self[frame].descriptor
            )?;
            match self[frame].parent {
                Some(parent) => writeln!(out, " in {}", self.state_name(parent))?,
                None => writeln!(out)?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flow = ControlFlow::new(self);
        let (name, parameters) = (function_name(&self.name), self.parameters_text(self.entry()));
        writeln!(out, "func {name}({parameters}){} {{", result_clause(self.result_types()))?;
        self.write_virtuals(out, &flow)?;
        let mut declared = FxHashSet::default();
        for &block in flow.order() {
            if block != self.entry() {
                write!(out, "{}", self.block_name(block))?;
                if !self.parameters(block).is_empty() {
                    write!(out, "({})", self.parameters_text(block))?;
                }
                writeln!(out, "{}:", if self.is_cold(block) { " cold" } else { "" })?;
            }
            for inst in self.instructions(block) {
                if let Some(state) = self[inst].state() {
                    self.write_state(out, state, &mut declared)?;
                }
                writeln!(out, "  {}", self.inst_text(inst))?;
            }
        }
        writeln!(out, "}}")
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
