//! `collectgarbage`. There is one collector, which is generational and not incremental; the modes and the step
//! multiplier decide only when `step` runs it.

use std::cell::Cell;

use super::arguments::{Args, Result};
use super::values::{give, text};
use crate::{Value, Vm, hooks, meta};

/// How many bytes of marking a step of one kilobyte pays for, at a multiplier of 100.
const WORK_PER_KILOBYTE: u64 = 16 * 1024;
/// The size of `step` without an argument, in kilobytes.
const BASIC_STEP: u64 = 8;
/// A generational step should find what has just died, which only a major collection does for finalizers and weak
/// tables. On a heap this small that is cheap enough to do each time.
const SMALL_HEAP: u64 = 1 << 20;

pub struct Settings {
    is_generational: Cell<bool>,
    step_multiplier: Cell<u32>,
    /// What the steps since the last requested collection have paid for.
    credit: Cell<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_generational: Cell::new(false),
            step_multiplier: Cell::new(100),
            credit: Cell::new(0),
        }
    }
}

pub fn collectgarbage(vm: &mut Vm, args: Args) -> Result {
    let options = [
        "collect",
        "stop",
        "restart",
        "count",
        "step",
        "setpause",
        "setstepmul",
        "isrunning",
        "generational",
        "incremental",
    ];
    let option = args.choice(vm, 1, Some("collect"), &options)?;
    let parameter = |vm: &Vm, index| {
        args.integer_or(vm, index, 0).map(|value| value.clamp(0, i32::MAX.into()) as u32)
    };
    if vm.realm().is_finalizing.get() {
        return give(vm, Value::Nil);
    }
    let (heap, settings) = (vm.heap().heap(), &vm.realm().contents().library.collector);
    match option {
        "collect" => collect(vm),
        "stop" | "restart" => heap.set_running(option == "restart"),
        "isrunning" => return give(vm, Value::boolean(heap.is_running())),
        "count" => {
            vm.observe_allocation();
            return give(vm, Value::Float(vm.heap().program_bytes() as f64 / 1024.0));
        }
        "step" => {
            vm.observe_allocation();
            let kilobytes =
                Some(parameter(vm, 2)?.into()).filter(|&size| size > 0).unwrap_or(BASIC_STEP);
            let work = (kilobytes * WORK_PER_KILOBYTE / 100)
                .saturating_mul(settings.step_multiplier.get().max(1).into());
            settings.credit.set(settings.credit.get().saturating_add(work));
            let is_generational = settings.is_generational.get();
            let allowance = if is_generational { SMALL_HEAP } else { 0 };
            let is_due =
                settings.credit.get().saturating_add(allowance) >= vm.heap().program_bytes() as u64;
            if is_due {
                collect(vm);
            } else if is_generational {
                vm.collect_young();
            }
            let is_due = is_due || is_generational;
            return give(vm, Value::boolean(is_due));
        }
        "setpause" => {
            return give(
                vm,
                Value::Integer(heap.set_pause_percent(parameter(vm, 2)? as usize) as i64),
            );
        }
        "setstepmul" => {
            return give(
                vm,
                Value::Integer(settings.step_multiplier.replace(parameter(vm, 2)?).into()),
            );
        }
        mode => {
            let (first, second) = (parameter(vm, 2)?, parameter(vm, 3)?);
            let is_generational = mode == "generational";
            // A major collection is due when the heap has grown by the major multiplier, or to the pause.
            match (is_generational, first, second) {
                (true, _, 1..) => _ = heap.set_pause_percent(100 + second as usize),
                (false, 1.., _) => _ = heap.set_pause_percent(first as usize),
                _ => {}
            }
            if !is_generational && second > 0 {
                settings.step_multiplier.set(second);
            }
            let was_generational = settings.is_generational.replace(is_generational);
            return give(
                vm,
                text(vm, if was_generational { "generational" } else { "incremental" }),
            );
        }
    }
    give(vm, Value::Integer(0))
}

fn collect(vm: &mut Vm) {
    vm.realm().library.collector.credit.set(0);
    vm.collect_all();
    hooks::review(vm);
    meta::run_finalizers(vm);
}
