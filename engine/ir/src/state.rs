//! What deoptimization and stack inspection need to know about a point in the code.

use std::borrow::Cow;

use crate::{List, State, Value};

/// One interpreter frame to rebuild. Its parent is the frame that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameState {
    pub parent: Option<State>,
    /// Tells the runtime which frame this is and what the values mean. The IR does not look into it.
    pub descriptor: u32,
    pub values: List<Value>,
}

/// An object whose allocation was removed. Within one chain of states, one virtual object is one heap object;
/// when a field changes, later states name a new virtual object. Bytes that no field covers are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualObject {
    pub header: u64,
    /// In bytes, header included.
    pub size: u32,
    pub fields: List<VirtualField>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualField {
    pub offset: u32,
    /// May be a virtual object, or a `Box` of one.
    pub value: Value,
}

/// Where an instruction came from. Zero stands for an unknown line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourcePosition {
    /// The interpreter's source file.
    pub file: Cow<'static, str>,
    pub line: u32,
    pub guest_line: u32,
}
