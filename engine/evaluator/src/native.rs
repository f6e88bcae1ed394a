//! Calls of functions that stay native.

use std::rc::Rc;

use gradal_capture::interpreter::{self, Words};
use gradal_capture::{Callee, Kind};
use gradal_ir::{Access, Address, CallKind, Type, Value};
use smallvec::SmallVec;

use crate::known::{Known, Place, Scalar};
use crate::memory::alias;
use crate::path::{Path, Values};
use crate::snapshot::Snapshot;
use crate::{Evaluator, Result, reason};

impl Evaluator<'_> {
    pub(crate) fn call_natively(
        &mut self,
        callee: &Callee,
        arguments: &[Known],
        path: &mut Path,
    ) -> Result<Values> {
        let kind = match callee.kind {
            _ if callee.exclusive => CallKind::Safepoint,
            Kind::Pure => {
                if let Some(results) = self.call_now(callee, arguments) {
                    return Ok(results);
                }
                // A result may point into an argument, and must then not be reused after that has moved.
                let may_move = |known: &Known| {
                    matches!(known, Known::Place(_)) || self.type_of(known).is_traced()
                };
                if arguments.iter().any(may_move) { CallKind::ReadOnly } else { CallKind::Pure }
            }
            Kind::ReadOnly => CallKind::ReadOnly,
            _ => CallKind::Leaf,
        };
        if kind == CallKind::Safepoint {
            self.note_waiting_call(path)?;
        }
        let has_effects = matches!(kind, CallKind::Leaf | CallKind::Safepoint);
        // Only through the mutator can a callee see the values in flight, or invalidate this code.
        let has_mutator = kind == CallKind::Safepoint
            || has_effects && arguments.iter().any(|known| self.is_mutator(known));
        if has_mutator {
            self.flush_call(path)?;
        }
        let mut values = SmallVec::<[Value; 8]>::new();
        for &argument in arguments {
            values.push(self.value(path, argument)?);
        }
        let waiting = has_mutator.then(|| self.snapshot_waiting(path));
        let state = waiting
            .as_ref()
            .filter(|_| kind == CallKind::Safepoint)
            .map(|waiting| self.state_of(waiting));
        let types: SmallVec<[Type; 8]> = callee.results.iter().map(|scalar| scalar.ty).collect();
        let id = self.graph.intern_callee(gradal_ir::Callee::shim(callee.name, kind, &types));
        let shim = self.graph.i64(callee.shim as usize as i64);
        let results: Values =
            self.at(path).call(id, shim, &values, state).map(Known::value).collect();
        if has_effects {
            path.restart = None;
        }
        if let Some(waiting) = waiting {
            let invalid = self.load_invalid_flag(path);
            self.leave_if_invalid(path, invalid, self.snapshot_returned(waiting, &results));
        }
        Ok(results)
    }

    fn is_mutator(&self, known: &Known) -> bool {
        let mutator = Scalar::Value(self.graph.context());
        matches!(*known, Known::Scalar(base) | Known::Place(Place { base, .. }) if base == mutator)
    }

    fn call_now(&mut self, callee: &Callee, arguments: &[Known]) -> Option<Values> {
        let mut words = Words::new();
        for argument in arguments {
            let (first, second) = argument.as_constant_words()?;
            words.extend([first].into_iter().chain(second));
        }
        // SAFETY: the interpreter would make this very call, which has no effect.
        let mut words = unsafe { interpreter::call_natively(callee, &words) }.into_iter();
        let mut result = |ty: Type| {
            let slot = [words.next()?, if ty.is_scalar() { 0 } else { words.next()? }];
            self.constant_from(ty, slot)
        };
        callee.results.iter().map(|scalar| result(scalar.ty)).collect()
    }

    pub(crate) fn load_invalid_flag(&mut self, path: &Path) -> Value {
        let flag = self.graph.i64(self.settings.invalid_flag as i64);
        self.at(path).load(Type::BOOL, Address::new(flag, 0), Access::new(alias::INVALID_FLAG))
    }

    /// This is how invalidation reaches code that is on the stack: it notices when its callee returns.
    pub(crate) fn leave_if_invalid(
        &mut self,
        path: &mut Path,
        invalid: Value,
        returned: Rc<Snapshot>,
    ) {
        let state = self.state_of(&returned);
        self.at(path).guard(invalid, false, state, reason::INVALIDATED);
        path.restart = Some(returned);
    }
}
