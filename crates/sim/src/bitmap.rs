//! Ranges of bits in a slice of 64-bit words.

use std::ops::Range;

/// The words that hold a range of bits, each with the mask of the bits that are in the range.
#[inline(always)]
pub(crate) fn words(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let indices = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
    indices.map(move |index| {
        let (low, high) = (range.start.saturating_sub(index * 64), (range.end - index * 64).min(64));
        (index, u64::MAX >> (64 - (high - low)) << low)
    })
}

/// Sets the bits of a range, and says how many were clear.
#[inline(always)]
pub(crate) fn set(bits: &mut [u64], range: Range<usize>) -> usize {
    let (first, length) = (range.start % 64, range.end.wrapping_sub(range.start));
    if (1..=64 - first).contains(&length) {
        let (word, mask) = (&mut bits[range.start / 64], u64::MAX >> (64 - length) << first);
        return (mask & !std::mem::replace(word, *word | mask)).count_ones() as usize;
    }
    let Some(last) = range.clone().next_back() else { return 0 };
    let (mut mask, mut count) = (u64::MAX << (range.start % 64), 0);
    let mut fill = |word: &mut u64, mask: u64| {
        count += (mask & !*word).count_ones() as usize;
        *word |= mask;
    };
    let mut index = range.start / 64;
    while index < last / 64 {
        fill(&mut bits[index], std::mem::replace(&mut mask, u64::MAX));
        index += 1;
    }
    fill(&mut bits[index], mask & u64::MAX >> (63 - last % 64));
    count
}
