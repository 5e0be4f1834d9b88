//! Parts of one call that a GPU runs side by side, such as a batch's products. None may touch what another writes.
//!
//! We run them one after the other, so the driver sees no race between them.

use std::ops::Range;

#[derive(Default)]
pub(crate) struct Parts {
    /// Each with its part's number.
    reads: Vec<(Range<u64>, usize)>,
    writes: Vec<(Range<u64>, usize)>,
}

impl Parts {
    pub(crate) fn add(&mut self, part: usize, bytes: Range<u64>, is_written: bool) {
        if !bytes.is_empty() {
            if is_written { &mut self.writes } else { &mut self.reads }.push((bytes, part));
        }
    }

    /// A part that writes some bytes, and another that uses them.
    pub(crate) fn clash(mut self) -> Option<[usize; 2]> {
        self.writes.sort_by_key(|(bytes, _)| bytes.start);
        let writers_of = |bytes: &Range<u64>| {
            let (first, end) = (self.writes.partition_point(|(own, _)| own.end <= bytes.start), bytes.end);
            self.writes[first..].iter().take_while(move |(own, _)| own.start < end).map(|&(_, writer)| writer)
        };
        let both_write = self.writes.array_windows().find(|[(a, one), (b, other)]| b.start < a.end && one != other);
        both_write.map(|[a, b]| [a.1, b.1]).or_else(|| {
            self.reads.iter().find_map(|(bytes, reader)| Some([writers_of(bytes).find(|it| it != reader)?, *reader]))
        })
    }
}
