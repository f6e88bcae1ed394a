//! Calls of every kind.

use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::CallConv;
use gradal_ir::{Call, Convention, EdgeId, Inst, Type};
use rustc_hash::FxHashMap;

use super::values::{Parts, Registers};
use super::{Lowering, part_types, register_counts};
use crate::CompileError;
use crate::cpu::{
    ARGUMENT_REGISTERS, FIRST_SHIM_WORD, RESULT_REGISTERS, SCRATCH_WORD, Stub, Veneer,
};

#[derive(Default)]
pub(super) struct Callees {
    pub veneers: Vec<Veneer>,
    veneer_names: FxHashMap<Veneer, clif::FuncRef>,
    signatures: FxHashMap<Signature, clif::SigRef>,
}

/// A signature that is also that of an `extern "C"` function. Cranelift's `tail` convention agrees with C's as long as
/// everything is in registers and at most one result is an integer.
pub(super) fn signature(
    parameters: impl Iterator<Item = Type> + Clone,
    results: &[Type],
) -> Result<Signature, CompileError> {
    let exceeds =
        |counts: [usize; 2], limits: [usize; 2]| counts[0] > limits[0] || counts[1] > limits[1];
    let result_counts = register_counts(results.iter().copied());
    if exceeds(register_counts(parameters.clone()), ARGUMENT_REGISTERS)
        || exceeds(result_counts, RESULT_REGISTERS)
    {
        return Err(CompileError::Unsupported("arguments or results that do not fit in registers"));
    }
    let describe =
        |&ty: &clif::Type| if ty.is_int() { AbiParam::new(ty).uext() } else { AbiParam::new(ty) };
    Ok(Signature {
        params: parameters.flat_map(part_types).map(describe).collect(),
        returns: results.iter().copied().flat_map(part_types).map(describe).collect(),
        call_conv: if result_counts[0] <= 1 { CallConv::Tail } else { CallConv::SystemV },
    })
}

impl Lowering<'_> {
    pub(super) fn import(&mut self, signature: Signature) -> clif::SigRef {
        let entry = self.callees.signatures.entry(signature);
        *entry.or_insert_with_key(|signature| self.cursor.func.import_signature(signature.clone()))
    }

    /// Calls a C function whose one result has the type of its first argument.
    pub(super) fn call_helper(&mut self, address: usize, arguments: &[clif::Value]) -> clif::Value {
        let params: Vec<_> =
            arguments.iter().map(|&argument| AbiParam::new(self.type_of(argument))).collect();
        let signature = self.import(Signature {
            returns: vec![params[0]],
            params,
            call_conv: CallConv::SystemV,
        });
        let target = self.word(address as u64);
        let call = self.cursor.ins().call_indirect(signature, target, arguments);
        self.cursor.func.dfg.first_result(call)
    }

    pub(super) fn call_stub(&mut self, stub: Stub, callee: Option<u64>) -> clif::Inst {
        let veneer = Veneer { stub, callee };
        let name = self.callees.veneer_names.get(&veneer).copied().unwrap_or_else(|| {
            let convention =
                if stub == Stub::SafepointShim { CallConv::SystemV } else { CallConv::PreserveAll };
            let signature = self.import(Signature::new(convention));
            let name = clif::UserExternalName::new(0, self.callees.veneers.len() as u32);
            let name =
                clif::ExternalName::User(self.cursor.func.declare_imported_user_function(name));
            let data = clif::ExtFuncData { name, signature, colocated: true, patchable: false };
            let name = self.cursor.func.import_function(data);
            self.callees.veneers.push(veneer);
            self.callees.veneer_names.insert(veneer, name);
            name
        });
        self.cursor.ins().call(name, &[])
    }

    pub(super) fn call(&mut self, inst: Inst, call: Call) -> Result<(), CompileError> {
        if self.function[call.callee].convention == Convention::Shim {
            self.call_shim(inst, call);
            return Ok(());
        }
        let safepoint = call.state.map(|state| self.safepoint(inst, state, false));
        let (signature, target, arguments) = self.prepare_register_call(call, false)?;
        if safepoint.is_none() {
            self.make_room_for_call();
        }
        let made = self.cursor.ins().call_indirect(signature, target, &arguments);
        self.after_call(made, safepoint);
        let registers = Registers::from_slice(self.cursor.func.dfg.inst_results(made));
        self.define_results(inst, &registers);
        Ok(())
    }

    /// A call in cold code saves registers in the stub, so that the warm code around it can use them all.
    fn call_shim(&mut self, inst: Inst, call: Call) {
        let function = self.function;
        let mut words = FIRST_SHIM_WORD..;
        for &argument in &function[call.arguments] {
            let parts = match function.type_of(argument) {
                Type::Tagged => Parts::two(self.part(argument, 0), self.part(argument, 1)),
                _ => Parts::one(self.whole_word(argument)),
            };
            parts.iter().zip(&mut words).for_each(|(part, word)| self.store_word(part, word));
        }
        let stub = match (self.is_cold(), call.state) {
            (false, None) => None,
            (false, Some(_)) => Some(Stub::SafepointShim),
            (true, None) => Some(Stub::ColdShim),
            (true, Some(_)) => Some(Stub::ColdSafepointShim),
        };
        if let Some(stub) = stub {
            let callee = function.as_constant(call.target);
            if callee.is_none() {
                let target = self.scalar(call.target);
                self.store_word(target, SCRATCH_WORD);
            }
            let safepoint = call.state.map(|state| self.safepoint(inst, state, self.is_cold()));
            let made = self.call_stub(stub, callee);
            self.after_call(made, safepoint);
        } else {
            let params = vec![AbiParam::new(types::I64)];
            let signature = self.import(Signature {
                params,
                returns: Vec::new(),
                call_conv: CallConv::SystemV,
            });
            let (target, buffer) = (self.scalar(call.target), self.word_address(FIRST_SHIM_WORD));
            self.make_room_for_call();
            self.cursor.ins().call_indirect(signature, target, &[buffer]);
        }
        let mut word = FIRST_SHIM_WORD;
        for result in function.results(inst) {
            let length = function.type_of(result).words();
            if self.plan.usage.is_used(result) {
                let load =
                    |index| self.load_word(self.part_type(result, index), word + index as u32);
                let parts = (0..length).map(load).collect();
                self.define(result, parts);
            }
            word += length as u32;
        }
    }

    fn prepare_register_call(
        &mut self,
        call: Call,
        needs_tail_convention: bool,
    ) -> Result<(clif::SigRef, clif::Value, Registers), CompileError> {
        let (function, arguments) = (self.function, &self.function[call.arguments]);
        let signature = signature(
            arguments.iter().map(|&value| function.type_of(value)),
            &function[call.callee].results,
        )?;
        if needs_tail_convention && signature.call_conv != CallConv::Tail {
            return Err(CompileError::Unsupported(
                "a tail call or an invoke with two integer results",
            ));
        }
        Ok((self.import(signature), self.scalar(call.target), self.flatten(arguments)))
    }

    /// Defines the instruction's first results from the registers of their parts.
    fn define_results(&mut self, inst: Inst, mut registers: &[clif::Value]) {
        for result in self.function.results(inst) {
            if let Some(parts) =
                registers.split_off(..part_types(self.function.type_of(result)).len())
            {
                self.define(result, parts.iter().copied().collect());
            }
        }
    }

    pub(super) fn tail_call(&mut self, call: Call) -> Result<(), CompileError> {
        let (signature, target, arguments) = self.prepare_register_call(call, true)?;
        self.cursor.ins().return_call_indirect(signature, target, &arguments);
        Ok(())
    }

    pub(super) fn invoke(
        &mut self,
        inst: Inst,
        call: Call,
        normal: EdgeId,
        exception: EdgeId,
    ) -> Result<(), CompileError> {
        let safepoint = call.state.map(|state| self.safepoint(inst, state, false));
        let (signature, target, arguments) = self.prepare_register_call(call, true)?;
        let (returned, caught) = (self.edge_block(normal), self.edge_block(exception));
        let results = &self.function[call.callee].results;
        let registers: Registers =
            results.iter().flat_map(|&ty| self.add_parameters(returned, ty).iter()).collect();
        let thrown = self.add_parameters(caught, Type::I64);

        let dfg = &mut self.cursor.func.dfg;
        let returns: Vec<_> = (0..registers.len() as u32).map(clif::BlockArg::TryCallRet).collect();
        let on_return = dfg.block_call(returned, &returns);
        let on_throw = clif::ExceptionTableItem::Default(
            dfg.block_call(caught, &[clif::BlockArg::TryCallExn(0)]),
        );
        let table = dfg.exception_tables.push(clif::ExceptionTableData::new(
            signature,
            on_return,
            [on_throw],
        ));
        let made = self.cursor.ins().try_call_indirect(target, &arguments, table);
        self.after_call(made, safepoint);

        // One snapshot serves both edges, since neither uses the results of the other.
        self.define_results(inst, &registers);
        self.define(self.function.results(inst).at(results.len()), thrown);
        let snapshot = self.snapshot();
        self.leave(normal, returned, snapshot);
        self.leave(exception, caught, snapshot);
        Ok(())
    }
}
