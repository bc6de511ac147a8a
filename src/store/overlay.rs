//! A cache's changes since its last flush. Records are only appended, so the same bytes serve as the log's content,
//! and undoing a change is cutting it off.

use std::ops::{Bound, RangeBounds};

use super::keys::{Key, Seed};
use crate::disk::record::{self, Entry};
use crate::disk::sort::{Order, PIECE_BYTES, Unsorted, sort_addresses};
use crate::disk::{prefetch, reserve_within, zeros};
use crate::error::Result;

/// The most bytes of records, since an address has 32 bits.
pub(super) const CAPACITY: usize = 3 << 30;

/// The high half of a key's hash, then the address of its newest record plus one. 0 is free.
type Slot = u64;

#[derive(Default)]
pub(super) struct Overlay {
    pub records: Vec<u8>,
    /// How many bytes of them the log has.
    pub logged: usize,
    /// Open addressing with linear probing; a power of two.
    slots: Vec<Slot>,
    /// A byte for each slot. A key sets one bit of that at its home, so most absent keys are known without a search.
    filter: Vec<u8>,
    keys: usize,
}

#[inline(always)]
fn address_in(slot: Slot) -> u32 {
    (slot as u32).wrapping_sub(1)
}

/// It takes the lowest of the bits that a slot keeps, which have no say in the home.
#[inline(always)]
fn filter_bit(hash: u64) -> u8 {
    1 << (hash >> 32 & 7)
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// What it holds, and what its next growth or its flush will take besides.
    pub fn memory(&self) -> usize {
        /// The writer looks at this figure only between batches of changes, which may add so many keys.
        const UNSEEN_KEYS: usize = 32 << 10;
        /// A flush takes the address of each key, and up to two bytes to sort it.
        const FLUSH_BYTES_PER_KEY: usize = 6;
        let slots = self.slots.len() * (size_of::<Slot>() + 1);
        // The old slots are freed only when the new ones are filled.
        let next_slots = if self.keys + UNSEEN_KEYS >= self.max_keys() { 2 * slots } else { 0 };
        let records = self.records.capacity().max(self.next_capacity());
        records + slots + next_slots.max(self.keys * FLUSH_BYTES_PER_KEY)
    }

    /// How many keys the slots take before they double.
    #[inline(always)]
    fn max_keys(&self) -> usize {
        self.slots.len() / 8 * 5
    }

    /// What the room for the records grows to if it is full now.
    #[inline(always)]
    fn next_capacity(&self) -> usize {
        self.records.len() + self.records.len() / 4
    }

    /// Where a hash, or a slot made of it, belongs.
    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn may_have(&self, hash: u64) -> bool {
        self.filter.get(self.home(hash)).is_some_and(|bits| bits & filter_bit(hash) != 0)
    }

    #[inline(always)]
    fn after(&self, index: usize) -> usize {
        (index + 1) & (self.slots.len() - 1)
    }

    /// The slot that has the key, or else the free one where it would go. There must be slots.
    #[inline(always)]
    fn find(&self, key: Key<'_>) -> (usize, Option<Entry<'_>>) {
        let mut index = self.home(key.hash);
        loop {
            let slot = self.slots[index];
            if slot == 0 {
                return (index, None);
            }
            if slot >> 32 == key.hash >> 32 {
                let entry = record::at(&self.records, address_in(slot));
                if record::same(entry.0, key.bytes) {
                    return (index, Some(entry));
                }
            }
            index = self.after(index);
        }
    }

    /// The key's value, or `Some(None)` if it was deleted.
    #[inline]
    pub fn get(&self, key: Key<'_>) -> Option<Option<&[u8]>> {
        if self.may_have(key.hash) { self.find(key).1.map(|(_, value)| value) } else { None }
    }

    #[inline]
    pub fn prefetch_slot(&self, hash: u64) {
        prefetch(&self.filter, self.home(hash));
        prefetch(&self.slots, self.home(hash));
    }

    #[inline]
    pub fn prefetch_record(&self, hash: u64) {
        if !self.may_have(hash) {
            return;
        }
        let near = self.slots.get(self.home(hash)..).unwrap_or_default().iter();
        if let Some(&slot) = near.take_while(|&&slot| slot != 0).find(|&&slot| slot >> 32 == hash >> 32) {
            prefetch(&self.records, address_in(slot) as usize);
            prefetch(&self.records, address_in(slot) as usize + 48);
        }
    }

    /// Returns what [`Overlay::undo`] needs.
    #[inline]
    pub fn write(&mut self, key: Key<'_>, value: Option<&[u8]>) -> Undo {
        let address = self.records.len();
        let len = record::MAX_HEAD + key.bytes.len() + value.map_or(0, <[u8]>::len);
        let most = self.next_capacity().max(address + 4096);
        reserve_within(&mut self.records, len, most);
        let previous = self.point(key, address as u32);
        record::write(key.bytes, value, &mut self.records);
        Undo { address: address as u32, previous }
    }

    /// Makes `address` that of the key's newest record, and returns the low half of its slot as it was.
    #[inline]
    fn point(&mut self, key: Key<'_>, address: u32) -> u32 {
        if self.keys >= self.max_keys() {
            self.grow();
        }
        let (index, home) = (self.find(key).0, self.home(key.hash));
        self.filter[home] |= filter_bit(key.hash);
        let previous = std::mem::replace(&mut self.slots[index], key.hash >> 32 << 32 | u64::from(address + 1));
        self.keys += usize::from(previous == 0);
        previous as u32
    }

    #[cold]
    fn grow(&mut self) {
        let len = (self.slots.len() * 2).max(16);
        self.filter = zeros(len);
        for slot in std::mem::replace(&mut self.slots, zeros(len)).into_iter().filter(|&slot| slot != 0) {
            self.place(slot);
        }
    }

    #[inline]
    fn place(&mut self, slot: Slot) {
        let mut index = self.home(slot);
        self.filter[index] |= filter_bit(slot);
        while self.slots[index] != 0 {
            index = self.after(index);
        }
        self.slots[index] = slot;
    }

    /// Takes back the last write.
    pub fn undo(&mut self, Undo { address, previous }: Undo, seed: Seed) {
        let mut index = self.find(Key::new(record::at(&self.records, address).0, seed)).0;
        self.records.truncate(address as usize);
        if previous != 0 {
            self.slots[index] = self.slots[index] >> 32 << 32 | u64::from(previous);
            return;
        }
        (self.slots[index], self.keys) = (0, self.keys - 1);
        // The keys behind it may have passed over its slot.
        loop {
            index = self.after(index);
            match std::mem::take(&mut self.slots[index]) {
                0 => return,
                slot => self.place(slot),
            }
        }
    }

    /// Takes up the records that were appended from the log. False if they are not whole.
    pub fn index_replayed(&mut self, seed: Seed) -> bool {
        let mut key = Vec::new();
        while let Some(((stored, _), len)) = record::read(&self.records[self.logged..]) {
            stored.clone_into(&mut key);
            self.point(Key::new(&key, seed), self.logged as u32);
            self.logged += len;
        }
        self.logged == self.records.len()
    }

    /// The address of the newest record of each key, in no order.
    pub fn addresses(&self) -> Vec<u32> {
        let (mut addresses, mut count) = (vec![0; self.keys + 1], 0);
        // Whether a slot is free cannot be predicted, so every slot is written and only a taken one is kept.
        for &slot in &self.slots {
            addresses[count] = address_in(slot);
            count += usize::from(slot != 0);
        }
        addresses.truncate(count);
        addresses
    }

    /// The newest entry of each key in a range, in order.
    pub fn sorted(&self, range: (Bound<&[u8]>, Bound<&[u8]>)) -> Result<Vec<Entry<'_>>> {
        let records = &self.records[..];
        let (mut all, mut addresses) = (Order::new(self.addresses()), Vec::new());
        while let Some(address) = all.next(records) {
            addresses.extend(RangeBounds::<[u8]>::contains(&range, record::at(records, address).0).then_some(address));
        }
        sort_addresses(Unsorted { records, addresses: &mut addresses }, PIECE_BYTES, &|| Ok(()))?;
        let mut order = Order::new(addresses);
        Ok(std::iter::from_fn(|| order.next(records).map(|address| record::at(records, address))).collect())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Undo {
    address: u32,
    previous: u32,
}
