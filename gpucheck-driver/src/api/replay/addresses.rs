//! Turns a recorded process's addresses into ours.

use std::collections::BTreeMap;

/// A kernel's argument may point this far outside its buffer, as when a base is moved back for 1-based indices.
const MARGIN: u64 = 1 << 20;

/// The latest allocation at each address, live or freed: its end there, and its start here.
#[derive(Default)]
pub(super) struct Addresses(BTreeMap<u64, (u64, u64)>);

impl Addresses {
    pub(super) fn add(&mut self, start: u64, bytes: u64, ours: u64) {
        let end = start.saturating_add(bytes);
        while let Some((&old, _)) = self.0.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start) {
            self.0.remove(&old);
        }
        self.0.insert(start, (end, ours));
    }

    /// None if it is not in or near an allocation.
    pub(super) fn near(&self, address: u64) -> Option<u64> {
        self.within(address, MARGIN)
    }

    /// One parameter. In a packed structure a pointer may start at any byte, and there it must be in its allocation.
    pub(super) fn translate_argument(&self, bytes: &mut [u8]) {
        let mut at = 0;
        while let Some(word) = bytes[at..].first_chunk_mut() {
            let ours = self.within(u64::from_le_bytes(*word), if at % 8 == 0 { MARGIN } else { 0 });
            *word = ours.map_or(*word, u64::to_le_bytes);
            at += if ours.is_some() { 8 } else { 1 };
        }
    }

    /// Only a word that points into an allocation, or just past it, is taken for a pointer.
    pub(super) fn translate_contents(&self, bytes: &mut [u8], address: u64) {
        let aligned = bytes.get_mut((address.wrapping_neg() % 8) as usize..).unwrap_or_default();
        for word in aligned.as_chunks_mut().0 {
            *word = self.within(u64::from_le_bytes(*word), 0).map_or(*word, u64::to_le_bytes);
        }
    }

    fn within(&self, address: u64, margin: u64) -> Option<u64> {
        let below = self
            .0
            .range(..=address)
            .next_back()
            .map(|(start, (end, ours))| (address.saturating_sub(*end), start, ours));
        let above = self.0.range(address..).next().map(|(start, (_, ours))| (start - address, start, ours));
        let nearest = below.into_iter().chain(above).min_by_key(|(distance, ..)| *distance);
        nearest
            .filter(|(distance, ..)| *distance <= margin)
            .map(|(_, start, ours)| ours.wrapping_add(address.wrapping_sub(*start)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_neighbour_wins_its_first_byte_and_a_later_allocation_its_range() {
        let (mut addresses, base) = (super::Addresses::default(), 0x7f00_0000_0000);
        addresses.add(base, 512, 10_000);
        addresses.add(base + 512, 512, 20_000);
        let ours = [base - 4, base + 511, base + 512, base + 1024, 7]
            .map(|address| addresses.near(address).unwrap_or(address));
        assert_eq!(ours, [9996, 10_511, 20_000, 20_512, 7]);
        addresses.add(base + 256, 512, 30_000);
        assert_eq!(addresses.near(base + 600), Some(30_344));
    }
}
