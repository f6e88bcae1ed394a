//! Turning what is known into SSA values, and evaluating the operations that touch no memory.

use gradal_ir::{
    Address, BinaryOp, Builder, CompareOp, ConvertOp, Instruction, OverflowOp, SourcePosition,
    Type, UnaryOp, Value, tag_is_reference,
};

use crate::known::{Boxed, Known, Payload, Place, Scalar};
use crate::path::{Edge, Path};
use crate::{Evaluator, Result};

impl Evaluator<'_> {
    /// A builder for the end of `path`, whose instructions get the current source position.
    pub(crate) fn at(&mut self, path: &Path) -> Builder<'_> {
        if let Some(frame) = self.hosts.last() {
            let (location, guest) =
                (frame.function.location_of(frame.point), path.position.as_constant().unwrap_or(0));
            if (self.activation.target, guest) != (self.guest_line.0, self.guest_line.1) {
                self.guest_line = (
                    self.activation.target,
                    guest,
                    self.host.guest_line(self.activation.target, guest),
                );
            }
            let (line, guest_line) = (location.line, self.guest_line.2);
            let source = || SourcePosition { file: location.file.into(), line, guest_line };
            let place = self.positions.entry((location.file.as_ptr().addr(), line, guest_line));
            let position = *place.or_insert_with(|| self.graph.intern_position(source()));
            self.graph.set_current_position(position);
        }
        self.graph.at(path.block)
    }

    pub(crate) fn emit(&mut self, path: &Path, instruction: Instruction) -> Known {
        let value = self.at(path).value(instruction);
        Known::Scalar(self.scalar_of(value))
    }

    pub(crate) fn scalar_of(&self, value: Value) -> Scalar {
        match self.graph.as_constant(value) {
            Some(word) => Scalar::Constant(self.graph.type_of(value), word),
            None => Scalar::Value(value),
        }
    }

    pub(crate) fn type_of(&self, known: &Known) -> Type {
        match *known {
            Known::Scalar(Scalar::Constant(ty, _)) => ty,
            Known::Scalar(Scalar::Value(value)) => self.graph.type_of(value),
            Known::Boxed(_) => Type::Tagged,
            Known::Place(_) | Known::Frame => Type::I64,
        }
    }

    pub(crate) fn scalar_value(&mut self, scalar: Scalar) -> Value {
        match scalar {
            Scalar::Constant(ty, word) => self.graph.constant(ty, word),
            Scalar::Value(value) => value,
        }
    }

    /// Computes `known` at the end of `path`.
    pub(crate) fn value(&mut self, path: &Path, known: Known) -> Result<Value> {
        Ok(match known {
            Known::Scalar(scalar) => self.scalar_value(scalar),
            Known::Boxed(Boxed { payload: None, origin: Some(origin), .. }) => origin,
            Known::Boxed(Boxed { tag, payload, .. }) => {
                let payload = payload.map(|payload| self.scalar_value(payload));
                self.at(path).box_value(tag, payload)
            }
            Known::Place(place) => self.address_value(path, place),
            Known::Frame => {
                return self.bailout(
                    "a frame escapes here; pass its values through the transfer buffer instead",
                );
            }
        })
    }

    fn address_value(&mut self, path: &Path, place: Place) -> Value {
        let Address { base, index, stride, offset } = self.address(place);
        let mut builder = self.at(path);
        let mut sum =
            if builder.type_of(base) == Type::Ref { builder.address_of(base) } else { base };
        if let Some(index) = index {
            let stride = builder.i64(stride.into());
            let scaled = builder.binary(BinaryOp::Mul, index, stride);
            sum = builder.binary(BinaryOp::Add, sum, scaled);
        }
        if offset != 0 {
            let offset = builder.i64(offset.into());
            sum = builder.binary(BinaryOp::Add, sum, offset);
        }
        sum
    }

    pub(crate) fn address(&mut self, place: Place) -> Address {
        let base = self.scalar_value(place.base);
        match place.index {
            Some((index, stride)) => Address::indexed(base, index, stride, place.offset),
            None => Address::new(base, place.offset),
        }
    }

    pub(crate) fn unary(&mut self, path: &Path, op: UnaryOp, operand: Known) -> Result<Known> {
        let operand = self.value(path, operand)?;
        Ok(self.emit(path, Instruction::Unary { op, operand }))
    }

    pub(crate) fn overflows(
        &mut self,
        path: &Path,
        op: OverflowOp,
        left: Known,
        right: Known,
    ) -> Result<Known> {
        if let (Some(left_word), Some(right_word)) = (left.as_constant(), right.as_constant()) {
            return Ok(Known::boolean(op.evaluate(self.type_of(&left), left_word, right_word)));
        }
        let (left, right) = (self.value(path, left)?, self.value(path, right)?);
        Ok(self.emit(path, Instruction::Overflows { op, left, right }))
    }

    pub(crate) fn binary(
        &mut self,
        path: &Path,
        op: BinaryOp,
        left: Known,
        right: Known,
    ) -> Result<Known> {
        let ty = self.type_of(&left);
        if let (Some(left), Some(right)) = (left.as_constant(), right.as_constant())
            && let Some(word) = op.evaluate(ty, left, right)
        {
            return Ok(Known::constant(ty, word));
        }
        let (left, right) = (self.value(path, left)?, self.value(path, right)?);
        Ok(self.emit(path, Instruction::Binary { op, left, right }))
    }

    pub(crate) fn compare(
        &mut self,
        path: &Path,
        op: CompareOp,
        left: Known,
        right: Known,
    ) -> Result<Known> {
        if let (Some(left_word), Some(right_word)) = (left.as_constant(), right.as_constant()) {
            return Ok(Known::boolean(op.evaluate(self.type_of(&left), left_word, right_word)));
        }
        if let CompareOp::Equal | CompareOp::NotEqual = op {
            let fresh_and_constant =
                |a: &Known, b: &Known| self.is_allocation(a) && b.as_constant().is_some();
            if left == right
                || fresh_and_constant(&left, &right)
                || fresh_and_constant(&right, &left)
            {
                return Ok(Known::boolean((left == right) == (op == CompareOp::Equal)));
            }
        }
        let (left, right) = (self.value(path, left)?, self.value(path, right)?);
        Ok(self.emit(path, Instruction::Compare { op, left, right }))
    }

    pub(crate) fn convert(
        &mut self,
        path: &Path,
        op: ConvertOp,
        to: Type,
        operand: Known,
    ) -> Result<Known> {
        if let Some(word) = operand.as_constant() {
            return Ok(Known::constant(to, op.evaluate(self.type_of(&operand), to, word)));
        }
        let operand = self.value(path, operand)?;
        Ok(self.emit(path, Instruction::Convert { op, to, operand }))
    }

    pub(crate) fn make_box(
        &mut self,
        path: &Path,
        tag: u8,
        payload: Option<Known>,
    ) -> Result<Known> {
        self.payloads[usize::from(tag)] =
            payload.map_or(Payload::Nothing, |known| Payload::Of(self.type_of(&known)));
        let payload = payload.map(|known| self.flatten(path, known)).transpose()?;
        Ok(Known::Boxed(Boxed { tag, payload, origin: None }))
    }

    pub(crate) fn flatten(&mut self, path: &Path, known: Known) -> Result<Scalar> {
        match known {
            Known::Scalar(scalar) => Ok(scalar),
            _ => self.value(path, known).map(|value| self.scalar_of(value)),
        }
    }

    pub(crate) fn tag_of(&mut self, path: &Path, tagged: Known) -> Result<Known> {
        if let Some(tag) = tagged.tag() {
            return Ok(Known::word(tag.into()));
        }
        let operand = self.value(path, tagged)?;
        Ok(self.emit(path, Instruction::TagOf { operand }))
    }

    pub(crate) fn unbox(&mut self, path: &Path, ty: Type, tagged: Known) -> Result<Known> {
        if let Known::Boxed(Boxed { tag, payload, .. }) = tagged {
            self.payloads[usize::from(tag)] = Payload::Of(ty);
            match payload {
                // A constant read from memory has a whole word for its payload, whatever the type.
                Some(Scalar::Constant(_, word)) => {
                    return Ok(Known::constant(ty, ty.truncate(word)));
                }
                Some(payload) => return Ok(Known::Scalar(payload)),
                None => {}
            }
        }
        let operand = self.value(path, tagged)?;
        Ok(self.emit(path, Instruction::Unbox { ty, operand }))
    }

    pub(crate) fn payload_of(&self, tag: u8) -> Payload {
        if tag_is_reference(tag) { Payload::Of(Type::Ref) } else { self.payloads[usize::from(tag)] }
    }

    /// Records along `edge` that `value` is `word`, and what follows from that.
    pub(crate) fn learn(&mut self, edge: &mut Edge, value: Value, word: u64) {
        match self.graph.producer(value).copied() {
            Some(Instruction::TagOf { operand }) => self.learn_tag(edge, operand, word as u8),
            Some(Instruction::Compare {
                op: op @ (CompareOp::Equal | CompareOp::NotEqual),
                left,
                right,
            }) if (op == CompareOp::Equal) == (word != 0) => {
                match (self.graph.as_constant(left), self.graph.as_constant(right)) {
                    (None, Some(constant)) => self.learn(edge, left, constant),
                    (Some(constant), None) => self.learn(edge, right, constant),
                    _ => {}
                }
            }
            Some(Instruction::Binary { op: BinaryOp::Xor, left, right }) => {
                if let Some(mask) = self.graph.as_constant(right) {
                    self.learn(edge, left, word ^ mask);
                }
            }
            _ => {}
        }
        // Guest slots keep the value: a constant there would only turn into a needless parameter at the next merge.
        let (old, new) = (Known::value(value), Known::constant(self.graph.type_of(value), word));
        let length = match &mut edge.path.transfer {
            crate::path::Transfer::Memory(length) => length.as_mut(),
            crate::path::Transfer::Virtual(_) => None,
        };
        edge.values
            .iter_mut()
            .chain(length)
            .filter(|known| **known == old)
            .for_each(|known| *known = new);
    }

    fn learn_tag(&mut self, edge: &mut Edge, tagged: Value, tag: u8) {
        let old = Known::value(tagged);
        if !edge.components().any(|known| *known == old) {
            return;
        }
        let payload = match self.payload_of(tag) {
            Payload::Of(ty) => Some(Scalar::Value(self.at(&edge.path).unbox(ty, tagged))),
            Payload::Unknown | Payload::Nothing => None,
        };
        let new = Known::Boxed(Boxed { tag, payload, origin: Some(tagged) });
        edge.components_mut().filter(|known| **known == old).for_each(|known| *known = new);
    }
}
