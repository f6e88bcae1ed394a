//! The driver: plan, lower, run Cranelift, link and install.

use std::fmt;
use std::io::Write;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{
    CodegenError, CompiledCode, FinalizedMachExceptionHandler, FinalizedRelocTarget,
};
use gradal_ir::{Function, VerifyError};

use crate::cache::Allocation;
use crate::cpu::{self, Veneer};
use crate::lower::{self, Lowered};
use crate::plan::Plan;
use crate::tables::Tables;
use crate::{Code, CodeInfo, RuntimeLayout};

/// The most reachable instructions that a function may have. The code that they expand to, and the total length of
/// their values' lives, are limited in proportion.
pub const MAX_INSTRUCTIONS: usize = 250_000;

/// The largest frame. An entry poll runs once the frame exists, so this much must be usable below the stack limit,
/// besides what the handlers need.
pub const MAX_FRAME_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Run the IR's verifier and Cranelift's.
    pub verify: bool,
    /// Keep a [listing](CodeInfo::listing) of the machine instructions.
    pub listing: bool,
    /// Name each function in `/tmp/perf-PID.map`, for `perf`.
    pub perf_map: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileError {
    /// The named aspect of the function is past its limit.
    TooLarge(&'static str),
    Unsupported(&'static str),
    Invalid(VerifyError),
    CacheFull,
    /// The system refused memory for the code cache.
    NoMemory(String),
    PerfMap(String),
    /// A fault in the back end.
    Internal(String),
}

impl fmt::Display for CompileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(what) => write!(formatter, "the function is too large: {what}"),
            Self::Unsupported(what) => {
                write!(formatter, "the code generator does not support {what}")
            }
            Self::Invalid(error) => write!(formatter, "invalid IR: {error}"),
            Self::CacheFull => formatter.write_str("the code cache is full"),
            Self::NoMemory(cause) => write!(formatter, "cannot map the code cache: {cause}"),
            Self::PerfMap(cause) => write!(formatter, "cannot write the perf map: {cause}"),
            Self::Internal(message) => write!(formatter, "code generation failed: {message}"),
        }
    }
}

impl std::error::Error for CompileError {}

fn internal(error: impl fmt::Display) -> CompileError {
    CompileError::Internal(error.to_string())
}

/// Compiles for the processor that it runs on. Keep one for each compiling thread: it reuses its memory.
pub struct Compiler {
    isa: OwnedTargetIsa,
    context: cranelift_codegen::Context,
    layout: RuntimeLayout,
    options: Options,
}

impl Compiler {
    pub fn new(layout: RuntimeLayout, options: Options) -> Result<Self, CompileError> {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("regalloc_algorithm", "backtracking"),
            ("preserve_frame_pointers", "true"),
            ("unwind_info", "false"),
            ("enable_verifier", if options.verify { "true" } else { "false" }),
        ] {
            flags.set(name, value).map_err(internal)?;
        }
        let isa = cranelift_native::builder()
            .map_err(internal)?
            .finish(settings::Flags::new(flags))
            .map_err(internal)?;
        Ok(Self { isa, context: cranelift_codegen::Context::new(), layout, options })
    }

    /// Compiles and installs a function that [`gradal_ir::verify`] accepts. Its exits pass `cookie` to the
    /// deoptimization handler.
    pub fn compile(&mut self, function: &Function, cookie: u64) -> Result<Code, CompileError> {
        if self.options.verify {
            gradal_ir::verify(function).map_err(CompileError::Invalid)?;
        }
        let plan = Plan::new(function)?;
        self.context.clear();
        self.context.set_disasm(self.options.listing);
        let Lowered { mut tables, veneers, references } =
            lower::lower(function, &plan, &self.layout, cookie, &mut self.context.func)?;
        self.context.compile(&*self.isa, &mut ControlPlane::default()).map_err(
            |error| match error.inner {
                CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => {
                    CompileError::TooLarge("its code")
                }
                _ => internal(format_args!("{error:?}")),
            },
        )?;
        let compiled = self.context.take_compiled_code().ok_or_else(|| internal("no code"))?;

        let frame_size = frame_size(&compiled)?;
        tables.area_offset = -(frame_size as i32);
        locate_safepoints(&compiled, &mut tables);
        tables.shrink_to_fit();
        let bytes = self.link(&compiled, &veneers)?;
        let allocation = Allocation::new(&bytes)?;
        let (entry, size, handlers) = (allocation.address(), bytes.len(), handlers(&compiled));
        if self.options.perf_map {
            add_to_perf_map(entry, size, &function.name)
                .map_err(|error| CompileError::PerfMap(error.to_string()))?;
        }
        let info = CodeInfo {
            entry,
            size,
            frame_size,
            cookie,
            tables,
            handlers,
            references,
            listing: compiled.vcode,
        };
        Ok(Code::new(allocation, info))
    }

    /// Appends the veneers and points the calls at them, which leaves code that runs at any address.
    fn link(&self, compiled: &CompiledCode, veneers: &[Veneer]) -> Result<Vec<u8>, CompileError> {
        let mut bytes = compiled.code_buffer().to_vec();
        let mut starts = Vec::with_capacity(veneers.len());
        for &veneer in veneers {
            starts.push(bytes.len() as i64);
            cpu::append_veneer(&mut bytes, veneer);
        }
        for relocation in compiled.buffer.relocs() {
            let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = relocation.target
            else {
                return Err(CompileError::Unsupported("rounding floats on this processor"));
            };
            let target = starts[self.context.func.params.user_named_funcs()[name].index as usize]
                + relocation.addend;
            if !cpu::link_call(&mut bytes, relocation.kind, relocation.offset as usize, target) {
                return Err(internal(format_args!("unexpected relocation {}", relocation.kind)));
            }
        }
        Ok(bytes)
    }
}

/// Also checks that the slot area is at the bottom of the frame, where the stubs look for it.
fn frame_size(compiled: &CompiledCode) -> Result<usize, CompileError> {
    let layout = compiled.buffer.frame_layout().ok_or_else(|| internal("no frame layout"))?;
    if layout.stackslots.values().next().is_some_and(|area| area.offset != 0) {
        return Err(internal("the slot area is not at the bottom of the frame"));
    }
    Some(layout.frame_to_fp_offset as usize)
        .filter(|&size| size <= MAX_FRAME_BYTES)
        .ok_or(CompileError::TooLarge("its frame"))
}

/// The lowering gave each safepoint's call, and nothing else, the safepoint's index as its source location.
fn locate_safepoints(compiled: &CompiledCode, tables: &mut Tables) {
    let ranges = compiled.buffer.get_srclocs_sorted();
    for call in compiled.buffer.call_sites() {
        let range = ranges.get(ranges.partition_point(|range| range.end < call.ret_addr));
        if let Some(range) =
            range.filter(|range| range.start < call.ret_addr && !range.loc.is_default())
        {
            tables.safepoints[range.loc.bits() as usize].return_offset = call.ret_addr;
        }
    }
    tables.safepoints.sort_unstable_by_key(|record| record.return_offset);
}

fn handlers(compiled: &CompiledCode) -> Vec<(u32, u32)> {
    let calls = compiled.buffer.call_sites();
    calls
        .filter_map(|call| match call.exception_handlers {
            [FinalizedMachExceptionHandler::Default(handler)] => Some((call.ret_addr, *handler)),
            _ => None,
        })
        .collect()
}

fn add_to_perf_map(address: usize, size: usize, name: &str) -> std::io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)?;
    file.write_all(format!("{address:x} {size:x} {}\n", name.replace('\n', " ")).as_bytes())
}
