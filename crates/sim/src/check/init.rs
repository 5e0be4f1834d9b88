//! initcheck's shadow of memory: which bytes have been written.
//!
//! It is kept whether or not initcheck is on, because it also decides where garbage goes. Unwritten memory gets its
//! garbage a page at a time, when something first reads it, so that untouched memory costs nothing.
//!
//! The host writes pinned and managed memory without telling us. There a byte counts as unwritten only while its whole
//! aligned 4-byte word still holds our garbage, so a word that is partly written passes as written.

use std::cell::Cell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::race::{Offsets, Spread};
use super::undefined::Undefined;
use crate::Cells;
use crate::bitmap::{self, words};
use crate::lanes::{Lanes, Simd};
use crate::seed::Seed;

const PAGE: usize = 4096;

#[derive(Default)]
pub(crate) struct Written {
    length: usize,
    /// How many bytes are unwritten.
    missing: usize,
    /// One bit for each byte. Empty while every byte is alike, which `missing` then tells.
    bits: Vec<u64>,
    /// The pages whose unwritten bytes hold garbage. Empty if none does.
    garbled: Vec<bool>,
    is_shared_with_host: bool,
    seed: Seed,
    /// For the 4-byte words to which undefined values were copied: which bits those are, and where they came from.
    copied: FxHashMap<usize, Undefined>,
    /// Whether a byte that counts as unwritten may hold some bits that matter, as of a bit field.
    pub(crate) has_partly_defined_bytes: bool,
}

impl Written {
    pub(crate) fn nothing(length: usize, seed: Seed) -> Self {
        Self { length, missing: length, seed, ..Self::default() }
    }

    pub(crate) fn share_with_host(&mut self, bytes: &[Cell<u8>]) {
        self.prepare(bytes, 0..self.length);
        self.is_shared_with_host = true;
    }

    #[inline(always)]
    pub(crate) fn is_complete(&self) -> bool {
        self.missing == 0
    }

    /// Where a byte's bit is, if it has one.
    #[inline(always)]
    pub(crate) fn word_at(&self, offset: usize) -> *const u64 {
        self.bits.as_ptr().wrapping_add(offset / 64)
    }

    /// For a helper, which reads no unwritten byte.
    pub(crate) fn for_helper(&self) -> Self {
        let mut bits = vec![0; if self.missing == 0 { 0 } else { self.bits.len() }];
        self.used_words().take_while(|_| self.missing != 0).for_each(|(index, word)| bits[index] = word);
        Self { missing: self.missing, bits, ..Self::nothing(self.length, self.seed) }
    }

    /// Takes in what a helper has written.
    pub(crate) fn absorb(&mut self, other: &Self) {
        if other.is_complete() {
            self.mark_written(0..self.length);
        } else if !self.is_complete() && !other.bits.is_empty() {
            self.make_bits();
            for (index, theirs) in other.used_words() {
                self.missing -= (theirs & !self.bits[index]).count_ones() as usize;
                self.bits[index] |= theirs;
            }
        }
    }

    /// Those of the bitmap that have a bit, by index. It looks no further than the last.
    fn used_words(&self) -> impl Iterator<Item = (usize, u64)> {
        let (mut left, mut words) = (self.length - self.missing, self.bits.iter().copied().enumerate());
        std::iter::from_fn(move || {
            let (index, word) = (left > 0).then(|| words.find(|&(_, word)| word != 0))??;
            left = left.saturating_sub(word.count_ones() as usize);
            Some((index, word))
        })
    }

    /// The runs of pages that hold anything written, or garbage.
    pub(crate) fn used_pages(&self) -> Vec<Range<usize>> {
        let mut is_used = self.garbled.clone();
        is_used.resize(self.length.div_ceil(PAGE), false);
        self.used_words().take_while(|_| !self.is_complete()).for_each(|(index, _)| is_used[index * 64 / PAGE] = true);
        let is_used = |&page: &usize| self.is_complete() || is_used[page];
        let pages: Vec<_> = (0..self.length.div_ceil(PAGE)).filter(is_used).collect();
        let bytes = |run: &[usize]| run[0] * PAGE..self.length.min((run[run.len() - 1] + 1) * PAGE);
        pages.chunk_by(|a, b| a + 1 == *b).map(bytes).collect()
    }

    /// Makes everything unwritten again, for the next block.
    pub(crate) fn forget(&mut self) {
        self.missing = self.length;
        self.bits.fill(0);
        self.garbled.fill(false);
        self.copied.clear();
    }

    /// Adds unwritten pages at the end. Returns the new length, which is at least the one asked for.
    pub(crate) fn grow(&mut self, length: usize) -> usize {
        let length = length.next_multiple_of(PAGE);
        self.make_bits();
        self.missing += length - self.length;
        self.length = length;
        self.bits.resize(length.div_ceil(64), 0);
        length
    }

    #[inline(always)]
    fn make_bits(&mut self) {
        if self.bits.is_empty() {
            self.bits = if self.missing == 0 {
                vec![u64::MAX; self.length.div_ceil(64)]
            } else {
                vec![0; self.length.div_ceil(64)]
            };
        }
    }

    #[inline(always)]
    pub(crate) fn mark_written(&mut self, range: Range<usize>) {
        if self.missing == 0 || range.len() == self.length {
            if self.missing != 0 {
                self.bits.fill(u64::MAX);
                self.missing = 0;
            }
            return;
        }
        self.make_bits();
        self.missing -= bitmap::set(&mut self.bits, range);
    }

    pub(crate) fn mark_unwritten(&mut self, range: Range<usize>) {
        if !self.copied.is_empty() {
            for byte in range.clone() {
                self.copied.entry(byte / 4).and_modify(|word| word.bits |= 0xff << (byte % 4 * 8));
            }
        }
        self.clear_bits(range);
    }

    /// Makes a range as if it had never been written, garbage included.
    pub(crate) fn erase(&mut self, bytes: &[Cell<u8>], range: Range<usize>) {
        let words = range.start.div_ceil(4)..range.end / 4;
        if words.len() < self.copied.len() {
            words.for_each(|word| _ = self.copied.remove(&word));
        } else {
            self.copied.retain(|word, _| !words.contains(word));
        }
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let part = range.start.max(page * PAGE)..range.end.min((page + 1) * PAGE);
            if self.is_shared_with_host || self.gaps(part.clone()).first() != Some(&part) {
                self.garble(bytes, part.clone());
                self.mark_unwritten(part);
            }
        }
    }

    fn garble(&self, bytes: &[Cell<u8>], range: Range<usize>) {
        for word in range.start / 8..range.end.div_ceil(8) {
            let (start, end) = (range.start.max(word * 8), range.end.min(word * 8 + 8));
            bytes[start..].put(&self.seed.garbage(word as u64)[start % 8..][..end - start]);
        }
    }

    fn clear_bits(&mut self, range: Range<usize>) {
        self.make_bits();
        for (index, mask) in words(range) {
            self.missing += (mask & self.bits[index]).count_ones() as usize;
            self.bits[index] &= !mask;
        }
    }

    /// False may only mean that [`Self::prepare`] has not looked for the host's writes yet.
    #[inline(always)]
    pub(crate) fn is_written(&self, range: Range<usize>) -> bool {
        self.missing == 0
            || (!self.bits.is_empty() && words(range).all(|(index, mask)| self.bits[index] & mask == mask))
    }

    /// One bit for each unwritten byte of an aligned element of at most 16 bytes.
    #[inline(always)]
    pub(crate) fn holes(&self, offset: usize, size: usize) -> u32 {
        let word = self.bits.get(offset / 64).copied().unwrap_or(if self.missing == 0 { u64::MAX } else { 0 });
        (!word >> (offset % 64)) as u32 & ((1 << size) - 1)
    }

    #[inline(always)]
    pub(crate) fn is_element_written(&self, offset: usize, size: usize) -> bool {
        self.holes(offset, size) == 0
    }

    /// For an element of each lane.
    #[inline(always)]
    pub(crate) fn are_all_written(&self, offsets: &Offsets<'_>, lanes: Lanes, size: usize) -> bool {
        let (bits, mut all) = (&self.bits[..], u64::MAX);
        offsets.for_each(
            lanes,
            0,
            #[inline(always)]
            |_, start| all &= bits.get(start / 64).map_or(0, |word| word >> (start % 64)),
        );
        self.missing == 0 || !all & ((1 << size) - 1) == 0
    }

    /// For an element of each lane.
    #[inline(always)]
    pub(crate) fn mark_all_written(&mut self, offsets: &Offsets<'_>, lanes: Lanes, size: usize) {
        match offsets.runs() {
            _ if self.is_complete() => {}
            Some([first, second]) if lanes == Lanes::ALL => {
                self.mark_written(first);
                self.mark_written(second);
            }
            _ => {
                self.make_bits();
                let (bits, mut count) = (&mut self.bits[..], 0);
                offsets.for_each(
                    lanes,
                    0,
                    #[inline(always)]
                    |_, start| count += set_element(bits, start, size),
                );
                self.missing -= count;
            }
        }
    }

    /// The same for a gang.
    #[inline(always)]
    pub(crate) fn mark_spread_written(&mut self, simd: Simd, spread: &Spread, size: usize) {
        if !self.is_complete() {
            self.make_bits();
            let mut state = (&mut self.bits[..], 0);
            spread.visit(
                simd,
                &mut state,
                size,
                #[inline(always)]
                |(bits, count), run| *count += bitmap::set(bits, run),
                #[inline(always)]
                |(bits, count), start| *count += set_element(bits, start, size),
            );
            self.missing -= state.1;
        }
    }

    #[inline(always)]
    pub(crate) fn mark_element_written(&mut self, offset: usize, size: usize) {
        let holes = self.holes(offset, size);
        if holes != 0 {
            self.make_bits();
            self.bits[offset / 64] |= u64::from(holes) << (offset % 64);
            self.missing -= holes.count_ones() as usize;
        }
    }

    /// For one element in each of 32 units of 16 bytes, as local memory has them. `first` is in an aligned first unit.
    #[inline(always)]
    pub(crate) fn are_units_written(&self, first: usize, size: usize) -> bool {
        let mask = unit_mask(first, size);
        self.bits[first / 64..][..8].iter().fold(mask, |all, word| all & word) == mask
    }

    #[inline(always)]
    pub(crate) fn mark_units_written(&mut self, first: usize, size: usize) {
        if !self.are_units_written(first, size) {
            for word in &mut self.bits[first / 64..][..8] {
                self.missing -= (unit_mask(first, size) & !*word).count_ones() as usize;
                *word |= unit_mask(first, size);
            }
        }
    }

    /// Gets a range ready to be read: puts garbage in what is unwritten, and notices what the host has written.
    pub(crate) fn prepare(&mut self, bytes: &[Cell<u8>], range: Range<usize>) {
        if self.is_shared_with_host {
            return self.notice_host_writes(bytes, range);
        }
        self.garbled.resize(self.length.div_ceil(PAGE), false);
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            if !std::mem::replace(&mut self.garbled[page], true) {
                for gap in self.gaps(page * PAGE..((page + 1) * PAGE).min(self.length)) {
                    self.garble(bytes, gap);
                }
            }
        }
    }

    fn notice_host_writes(&mut self, bytes: &[Cell<u8>], range: Range<usize>) {
        /// In a larger buffer, random data has one word in four billion that equals its garbage. A bug leaves more than one.
        const MOST_WITH_LONE_GAPS: usize = 64 << 10;
        const NEIGHBOURS: usize = 256;
        let (length, seed) = (self.length, self.seed);
        let span = |word: usize| word * 4..(word * 4 + 4).min(length);
        let holds_garbage = |word: usize| {
            let garbage = &seed.garbage(word as u64 / 2)[word % 2 * 4..];
            // One byte is too likely to equal its garbage by chance.
            word * 4 < length
                && span(word).len() > 1
                && bytes[span(word)].iter().zip(garbage).all(|(byte, &garbage)| byte.get() == garbage)
        };
        for word in range.start / 4..range.end.div_ceil(4) {
            let first = word / NEIGHBOURS * NEIGHBOURS;
            let mut others = (first..(first + NEIGHBOURS).min(length.div_ceil(4))).filter(|&other| other != word);
            let is_sure = length <= MOST_WITH_LONE_GAPS && span(word).len() == 4;
            if !(holds_garbage(word) && (is_sure || holds_garbage(word ^ 1) || others.any(holds_garbage))) {
                self.mark_written(span(word));
            }
        }
    }

    /// The runs of bytes that hold nothing, not even a bit field.
    pub(crate) fn blanks(&self, gap: Range<usize>) -> Vec<Range<usize>> {
        if !self.has_partly_defined_bytes {
            return vec![gap];
        }
        let blank: Vec<usize> = gap.filter(|&byte| self.undefined(byte, 1).bits == 0xff).collect();
        blank.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[run.len() - 1] + 1).collect()
    }

    /// The runs of unwritten bytes.
    pub(crate) fn gaps(&self, range: Range<usize>) -> Vec<Range<usize>> {
        if self.bits.is_empty() {
            return (self.missing != 0 && !range.is_empty()).then_some(range).into_iter().collect();
        }
        let mut gaps: Vec<Range<usize>> = Vec::new();
        for (index, mask) in words(range) {
            let mut unwritten = mask & !self.bits[index];
            while unwritten != 0 {
                let low = unwritten.trailing_zeros();
                let high = low + (unwritten >> low).trailing_ones();
                unwritten &= u64::MAX.checked_shl(high).unwrap_or(0);
                let gap = index * 64 + low as usize..index * 64 + high as usize;
                match gaps.last_mut() {
                    Some(last) if last.end == gap.start => last.end = gap.end,
                    _ => gaps.push(gap),
                }
            }
        }
        gaps
    }

    /// The undefined bits of an aligned element of at most 4 bytes, with their origin if they were copied here.
    pub(crate) fn undefined(&self, offset: usize, size: usize) -> Undefined {
        let is_unwritten = |byte: usize| !self.is_written(offset + byte..offset + byte + 1);
        let bits = (0..size).filter(|&byte| is_unwritten(byte)).fold(0, |bits, byte| bits | 0xff << (8 * byte));
        match self.copied.get(&(offset / 4)) {
            Some(word) if bits != 0 => Undefined { bits: bits & word.bits >> (offset % 4 * 8), origin: word.origin },
            _ => Undefined { bits, ..Undefined::NONE },
        }
    }

    /// Follows the store of an aligned element of at most 4 bytes, which has been marked as written.
    pub(crate) fn copy_undefined(&mut self, offset: usize, size: usize, value: Undefined) {
        let shift = offset % 4 * 8;
        let mask = u32::MAX >> (32 - 8 * size) << shift;
        let word = self.copied.entry(offset / 4).or_insert(Undefined { bits: u32::MAX, ..value });
        *word = Undefined { bits: word.bits & !mask | value.bits << shift & mask, ..value };
        for byte in (0..size).filter(|byte| value.bits >> (8 * byte) & 0xff != 0) {
            self.has_partly_defined_bytes |= value.bits >> (8 * byte) & 0xff != 0xff;
            self.clear_bits(offset + byte..offset + byte + 1);
        }
    }
}

/// Sets the bits of an aligned element of at most 32 bytes, and says how many were clear.
#[inline(always)]
fn set_element(bits: &mut [u64], offset: usize, size: usize) -> usize {
    let (word, mask) = (&mut bits[offset / 64], ((1 << size) - 1) << (offset % 64));
    (mask & !std::mem::replace(word, *word | mask)).count_ones() as usize
}

#[inline(always)]
fn unit_mask(offset: usize, size: usize) -> u64 {
    (((1 << size) - 1) << (offset % 16)) * 0x0001_0001_0001_0001
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_exact_across_bitmap_words() {
        let mut written = Written::nothing(200, Seed(0));
        written.mark_written(3..130);
        written.mark_unwritten(60..70);
        assert_eq!(written.gaps(0..200), [0..3, 60..70, 130..200]);
        assert_eq!(written.gaps(61..131), [61..70, 130..131]);
        for gap in written.gaps(0..200) {
            written.mark_written(gap);
        }
        assert!(written.is_complete());
    }

    #[test]
    fn garbage_goes_only_where_nothing_was_written() {
        let (mut written, bytes) = (Written::nothing(20, Seed(1)), vec![Cell::new(0); 20]);
        written.mark_written(5..9);
        written.prepare(&bytes, 0..1);
        assert_eq!((0..20).filter(|&at| bytes[at].get() == 0).collect::<Vec<_>>(), [5, 6, 7, 8]);
    }

    #[test]
    fn a_host_write_counts_for_its_whole_word() {
        let (mut written, bytes) = (Written::nothing(20, Seed(1)), vec![Cell::new(0); 20]);
        written.share_with_host(&bytes);
        bytes[9].set(0);
        written.prepare(&bytes, 0..20);
        assert_eq!(written.gaps(0..20), [0..8, 12..20]);
    }
}
