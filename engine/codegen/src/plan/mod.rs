//! What the lowering needs to know about a function before it starts.

mod liveness;
mod temperature;
mod usage;

use gradal_ir::{ControlFlow, Dominators, Function, Loops};

pub(crate) use liveness::{Liveness, Point};
pub(crate) use temperature::Temperature;
pub(crate) use usage::{Usage, negated_operand};

use crate::{CompileError, MAX_INSTRUCTIONS};

pub(crate) struct Plan {
    pub flow: ControlFlow,
    pub dominators: Dominators,
    pub loops: Loops,
    pub temperature: Temperature,
    pub usage: Usage,
    pub liveness: Liveness,
}

impl Plan {
    pub fn new(function: &Function) -> Result<Self, CompileError> {
        let flow = ControlFlow::new(function);
        if flow.order().iter().map(|&block| function.body(block).len() + 1).sum::<usize>()
            > MAX_INSTRUCTIONS
        {
            return Err(CompileError::TooLarge("its number of instructions"));
        }
        let dominators = Dominators::new(&flow);
        let loops = Loops::new(&flow, &dominators);
        let temperature = Temperature::new(function, &flow, &loops);
        let usage = Usage::new(function, &flow, &temperature);
        let liveness = Liveness::new(function, &flow, &loops, &temperature, &usage)?;
        Ok(Self { flow, dominators, loops, temperature, usage, liveness })
    }
}
