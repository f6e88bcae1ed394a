//! The buffer in which calls pass arguments and results. It stays virtual until something outside must see it.

use gradal_capture::Callee;
use gradal_ir::{Access, Address, BinaryOp, CompareOp, Instruction, Type, Value};

use crate::known::Known;
use crate::memory::{alias, untraced_store};
use crate::path::{Path, Pending, Transfer};
use crate::{Evaluator, Result};

const ITEM_SIZE: u32 = Type::Tagged.bytes();
/// Longer lists stay in memory.
const MAXIMUM_VIRTUAL_LENGTH: u64 = 256;

fn short(length: Known) -> Option<usize> {
    length
        .as_constant()
        .filter(|&length| length <= MAXIMUM_VIRTUAL_LENGTH)
        .map(|length| length as usize)
}

impl Evaluator<'_> {
    fn item_address(&mut self, path: &Path, index: Known) -> Result<Address> {
        let first = self.in_mutator(self.settings.layout.transfer_items);
        Ok(match short(index) {
            Some(index) => Address::new(first.base, first.offset + index as i32 * ITEM_SIZE as i32),
            None => Address::indexed(first.base, self.value(path, index)?, ITEM_SIZE, first.offset),
        })
    }

    fn load_item(&mut self, path: &Path, index: Known) -> Result<Known> {
        let (address, access) =
            (self.item_address(path, index)?, Access::new(alias::TRANSFER_ITEMS));
        Ok(self.emit(path, Instruction::Load { ty: Type::Tagged, address, access }))
    }

    fn store_item(&mut self, path: &mut Path, index: Known, item: Known) -> Result<()> {
        let (address, value) = (self.item_address(path, index)?, self.value(path, item)?);
        self.at(path).store(address, value, untraced_store(alias::TRANSFER_ITEMS));
        path.restart = None;
        Ok(())
    }

    fn store_length(&mut self, path: &mut Path, length: Known) -> Result<()> {
        let (address, value) =
            (self.in_mutator(self.settings.layout.transfer_length), self.value(path, length)?);
        self.at(path).store(address, value, untraced_store(alias::TRANSFER_LENGTH));
        (path.transfer, path.restart) = (Transfer::Memory(Some(length)), None);
        Ok(())
    }

    /// Makes the mutator's buffer right, and forgets what it holds.
    pub(crate) fn flush_transfer(&mut self, path: &mut Path) -> Result<()> {
        if let Transfer::Virtual(items) =
            std::mem::replace(&mut path.transfer, Transfer::Memory(None))
        {
            for (index, &item) in (0..).zip(&items) {
                self.store_item(path, Known::word(index), item)?;
            }
            self.store_length(path, Known::word(items.len() as u64))?;
            path.transfer = Transfer::Memory(None);
        }
        Ok(())
    }

    /// Writes all that is in flight to the mutator.
    pub(crate) fn flush_call(&mut self, path: &mut Path) -> Result<()> {
        if let Some(pending) = path.pending.take() {
            let (address, word) = (
                self.in_mutator(self.settings.layout.pending_target),
                self.target_word(path, pending)?,
            );
            self.at(path).store(address, word, untraced_store(alias::PENDING));
            path.restart = None;
        }
        self.flush_transfer(path)
    }

    /// The target's address, plus one for a tail call.
    pub(crate) fn target_word(&mut self, path: &Path, pending: Pending) -> Result<Value> {
        let target = self.value(path, pending.target)?;
        let mut builder = self.at(path);
        let (address, mark) = (builder.address_of(target), builder.i64(1));
        Ok(if pending.is_tail { builder.binary(BinaryOp::Or, address, mark) } else { address })
    }

    pub(crate) fn transfer_length(&mut self, path: &mut Path) -> Known {
        match path.transfer {
            Transfer::Virtual(ref items) => Known::word(items.len() as u64),
            Transfer::Memory(Some(length)) => length,
            Transfer::Memory(None) => {
                let address = self.in_mutator(self.settings.layout.transfer_length);
                let length =
                    self.at(path).load(Type::I64, address, Access::new(alias::TRANSFER_LENGTH));
                path.transfer = Transfer::Memory(Some(Known::value(length)));
                Known::value(length)
            }
        }
    }

    pub(crate) fn transfer_start(&mut self, path: &mut Path, length: Known) -> Result<()> {
        match short(length) {
            Some(length) => path.transfer = Transfer::Virtual(vec![Known::EMPTY; length]),
            None => self.store_length(path, length)?,
        }
        Ok(())
    }

    pub(crate) fn transfer_set(
        &mut self,
        path: &mut Path,
        index: Known,
        item: Known,
    ) -> Result<()> {
        if let (Transfer::Virtual(items), Some(index)) = (&mut path.transfer, short(index))
            && let Some(place) = items.get_mut(index)
        {
            *place = item;
            return Ok(());
        }
        if matches!(path.transfer, Transfer::Virtual(_)) {
            self.flush_transfer(path)?;
        }
        self.store_item(path, index, item)
    }

    /// An item, or the empty value past the end.
    pub(crate) fn transfer_get(&mut self, path: &mut Path, index: Known) -> Result<Known> {
        if let Transfer::Virtual(items) = &path.transfer {
            if let Some(index) = index.as_constant() {
                return Ok(items.get(index as usize).copied().unwrap_or(Known::EMPTY));
            }
            self.flush_transfer(path)?;
        }
        let length = self.transfer_length(path);
        let is_present = self.compare(path, CompareOp::UnsignedLess, index, length)?;
        if let Some(is_present) = is_present.as_constant() {
            return if is_present != 0 { self.load_item(path, index) } else { Ok(Known::EMPTY) };
        }
        // The read comes before the choice, so it must stay inside the buffer, which has room for one more item.
        let index = if short(index).is_some() {
            index
        } else {
            self.binary(path, BinaryOp::UnsignedMin, index, length)?
        };
        let item = self.load_item(path, index)?;
        let (condition, if_true) = (self.value(path, is_present)?, self.value(path, item)?);
        let if_false = self.value(path, Known::EMPTY)?;
        Ok(self.emit(path, Instruction::Select { condition, if_true, if_false }))
    }

    /// `shift(mutator, by)`: makes room for `by` items at the front, or if that is negative removes as many.
    pub(crate) fn transfer_shift(
        &mut self,
        path: &mut Path,
        callee: &Callee,
        arguments: &[Known],
    ) -> Result<()> {
        let (length, by) =
            (self.transfer_length(path), arguments[1].as_constant().map(|by| by as i64));
        let (Some(length), Some(by)) =
            (short(length), by.filter(|&by| by <= MAXIMUM_VIRTUAL_LENGTH as i64))
        else {
            return self.call_natively(callee, arguments, path).map(drop);
        };
        let mut items = vec![Known::EMPTY; by.max(0) as usize];
        for index in by.min(0).unsigned_abs()..length as u64 {
            items.push(self.transfer_get(path, Known::word(index))?);
        }
        path.transfer = Transfer::Virtual(items);
        Ok(())
    }
}
