//! How the records of a buffer's cells are stored: 16 cells to a line, in the least room that each line allows.
//!
//! A cell has three records: a write and two others. Most kernels touch memory a half-warp at a time, so a *plain* line holds just
//! one write and one read, of a whole half-warp each. Any other use *opens* it, which gives each cell records of its own. Once many
//! are open the oldest is *packed*, if its records repeat another line's but for a constant, as those of any regular kernel do.
//!
//! In the same way a *band* of eight lines has just one write and one read, until it is used by less than four warps at once.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::record::Record;
use crate::lanes::{HALF, Lanes, Row, Simd};

pub(super) const LINE: usize = HALF;
pub(super) const BAND: usize = 8 * LINE;

/// Lines are packed once so many wait for that, and the open ones take twice the buffer's bytes or this many.
const MOST_RECENT: usize = 1 << 12;
const MOST_OPEN_BYTES: usize = 8 << 20;
/// These bound the patterns, and the digests of lines that may become one.
const MOST_PATTERNS: usize = 1 << 14;
const MOST_DIGESTS: usize = 1 << 16;

/// For a plain line: the write and the read of its first cell, where each later cell has those of the next lane. For any other the
/// first word is a tag and an index, which as a record is ordered before nothing. The second is a packed line's constant.
pub(super) type Head = [u64; 2];
const OPEN: u64 = u64::MAX << 31;
const PACKED: u64 = u64::MAX << 32;
/// Of a band whose lines have heads of their own.
const PARTED: Head = [u64::MAX; 2];

/// One of the three records of each cell.
pub(super) type Plane = [u64; LINE];

#[derive(Default)]
pub(super) struct Lines {
    count: usize,
    most_open_bytes: usize,
    /// Both are empty until the first record.
    bands: Vec<Head>,
    heads: Vec<Head>,
    /// By an open line's slot. Each ends after the last slot that has needed it.
    planes: [Vec<Plane>; 3],
    slots: usize,
    free_slots: Vec<usize>,
    recent: VecDeque<usize>,
    /// Counts the lines that are opened.
    pub(super) openings: u64,
    /// Each record less the constant.
    patterns: Vec<[Plane; 3]>,
    /// The pattern with a digest, once a second line has had that.
    digests: FxHashMap<u64, Option<u32>>,
}

#[inline(always)]
pub(super) fn is_plain(head: Head) -> bool {
    head[0] < PACKED
}

#[inline(always)]
fn index(head: Head) -> usize {
    (head[0] & !OPEN) as usize
}

#[inline(always)]
fn line_of(band: Head, line: usize) -> Head {
    let distance = (line * LINE % BAND) as u64;
    [plus(band[0], distance), plus(band[1], distance)]
}

#[inline(always)]
fn plus(record: u64, constant: u64) -> u64 {
    if record == 0 { 0 } else { record.wrapping_add(constant) }
}

impl Lines {
    pub(super) fn new(cells: usize, length: usize) -> Self {
        Self {
            count: cells.div_ceil(LINE),
            most_open_bytes: length.saturating_mul(2).min(MOST_OPEN_BYTES),
            ..Self::default()
        }
    }

    /// The first cell of each line that has any record.
    pub(super) fn used(&self) -> impl Iterator<Item = (usize, Head)> {
        self.used_bands().flat_map(|(first, _)| self.used_in(first))
    }

    /// The same within the band that starts at a cell.
    #[inline(always)]
    pub(super) fn used_in(&self, first: usize) -> impl Iterator<Item = (usize, Head)> {
        let lines = (first / LINE..(first + BAND) / LINE).map(|line| (line * LINE, self.peek(line)));
        lines.filter(|(_, head)| head[0] | head[1] != 0)
    }

    /// The same for bands. One that is not whole has a head that is not plain.
    pub(super) fn used_bands(&self) -> impl Iterator<Item = (usize, Head)> {
        self.bands
            .iter()
            .enumerate()
            .filter(|(_, head)| head[0] | head[1] != 0)
            .map(|(band, &head)| (band * BAND, head))
    }

    #[inline(always)]
    fn peek(&self, line: usize) -> Head {
        match self.bands.get(line * LINE / BAND) {
            Some(&[u64::MAX, _]) => self.heads[line],
            band => line_of(band.copied().unwrap_or_default(), line),
        }
    }

    #[inline(always)]
    pub(super) fn head(&mut self, cell: usize) -> &mut Head {
        if self.bands.get(cell / BAND).is_none_or(|band| band[0] != PARTED[0]) {
            self.part(cell / BAND);
        }
        &mut self.heads[cell / LINE]
    }

    #[inline(never)]
    fn part(&mut self, band: usize) {
        let whole = std::mem::replace(&mut self.bands(band * BAND..(band + 1) * BAND)[0], PARTED);
        for line in band * BAND / LINE..(band + 1) * BAND / LINE {
            self.heads[line] = line_of(whole, line);
        }
    }

    /// Of the bands that these cells fill.
    #[inline(always)]
    pub(super) fn bands(&mut self, cells: Range<usize>) -> &mut [Head] {
        if self.bands.is_empty() {
            let count = self.count.div_ceil(BAND / LINE);
            (self.bands, self.heads) = (vec![[0; 2]; count], vec![[0; 2]; count * BAND / LINE]);
        }
        &mut self.bands[cells.start / BAND..cells.end / BAND]
    }

    /// Of the lines that these cells fill.
    #[inline(always)]
    pub(super) fn heads(&mut self, cells: Range<usize>) -> &mut [Head] {
        for band in cells.start / BAND..cells.end.div_ceil(BAND) {
            self.head(band * BAND);
        }
        &mut self.heads[cells.start / LINE..cells.end / LINE]
    }

    #[inline(always)]
    pub(super) fn get(&self, cell: usize) -> [Record; 3] {
        let (head, at) = (self.peek(cell / LINE), cell % LINE);
        let record = |plane: usize| match head[0] {
            OPEN.. => self.plane(plane, index(head))[at],
            PACKED.. => plus(self.patterns[index(head)][plane][at], head[1]),
            _ => head.get(plane).map_or(0, |&first| plus(first, at as u64)),
        };
        [Record(record(0)), Record(record(1)), Record(record(2))]
    }

    #[inline(always)]
    pub(super) fn set(&mut self, cell: usize, records: [Record; 3]) {
        let slot = self.open(cell);
        for (plane, Record(record)) in records.into_iter().enumerate() {
            if record != 0 || slot < self.planes[plane].len() {
                self.plane_mut(plane, slot)[cell % LINE] = record;
            }
        }
    }

    /// Gives the slot of a cell's line, which holds until another is opened.
    #[inline(always)]
    pub(super) fn open(&mut self, cell: usize) -> usize {
        match self.heads.get(cell / LINE) {
            Some(&head) if head[0] >= OPEN => index(head),
            _ => self.spread(cell),
        }
    }

    #[inline(always)]
    pub(super) fn plane(&self, plane: usize, slot: usize) -> &Plane {
        self.planes[plane].get(slot).unwrap_or(&[0; LINE])
    }

    /// The hot loop for scattered lanes. Gives each one's cell the lane's record in a plane, for as long as its line is open and
    /// its records are `fine` for that one. Returns the lanes that are left.
    #[inline(never)]
    pub(super) fn stamp<const PLANE: usize>(
        &mut self,
        cells: &Row,
        mut lanes: Lanes,
        record: u64,
        fine: impl Fn([u64; 3], u64) -> bool,
    ) -> Lanes {
        let (heads, planes) = (&self.heads[..], self.planes.each_mut().map(|plane| plane.as_flattened_mut()));
        while lanes.any() {
            let (cell, own) = (cells[lanes.first()] as usize, record + lanes.first() as u64);
            let Some(slot) = heads.get(cell / LINE).and_then(|head| head[0].checked_sub(OPEN)) else { break };
            let at = slot as usize * LINE + cell % LINE;
            let old = |plane: usize| planes[plane].get(at).copied().unwrap_or(0);
            if at >= planes[PLANE].len() || !fine([old(0), old(1), old(2)], own) {
                break;
            }
            planes[PLANE][at] = own;
            lanes.0 &= lanes.0 - 1;
        }
        lanes
    }

    /// Of one cell of an open line.
    #[inline(always)]
    pub(super) fn records(&self, slot: usize, at: usize) -> [u64; 3] {
        [self.plane(0, slot)[at], self.plane(1, slot)[at], self.plane(2, slot)[at]]
    }

    #[inline(always)]
    pub(super) fn plane_mut(&mut self, plane: usize, slot: usize) -> &mut Plane {
        if self.planes[plane].len() <= slot {
            self.planes[plane].resize(slot + 1, [0; LINE]);
        }
        &mut self.planes[plane][slot]
    }

    #[inline(always)]
    pub(super) fn planes_of(&self, head: Head) -> [Plane; 3] {
        let mut planes = [[0; LINE]; 3];
        for (plane, records) in planes.iter_mut().enumerate() {
            match (head[0], head.get(plane)) {
                (OPEN.., _) => *records = *self.plane(plane, index(head)),
                (PACKED.., _) => {
                    for (record, &relative) in records.iter_mut().zip(&self.patterns[index(head)][plane]) {
                        *record = plus(relative, head[1]);
                    }
                }
                (_, Some(&first @ 1..)) => *records = std::array::from_fn(|at| first + at as u64),
                _ => {}
            }
        }
        planes
    }

    /// As [`Self::absorb`], if both are whole.
    pub(super) fn absorb_band(
        &mut self,
        (cell, theirs): (usize, Head),
        constant: u64,
        is_spent: impl Fn(u64) -> bool,
    ) -> bool {
        lay_over(&mut self.bands(cell..cell + BAND)[0], theirs, constant, is_spent)
    }

    /// Lays the same line of other lines over this one, with a constant added. False if that would hide a record which is not spent.
    #[inline(always)]
    pub(super) fn absorb(
        &mut self,
        cell: usize,
        (other, theirs): (&Self, Head),
        constant: u64,
        is_spent: impl Fn(u64) -> bool,
    ) -> bool {
        let own = self.head(cell);
        if lay_over(own, theirs, constant, &is_spent) {
            return true;
        }
        let (own, theirs) = (*own, other.planes_of(theirs));
        let mut planes = self.planes_of(own);
        for at in 0..LINE {
            if theirs[0][at] != 0 {
                planes[0][at] = theirs[0][at] + constant;
            }
            if theirs[1][at] | theirs[2][at] != 0 {
                if Record(theirs[1][at]).is_crowd() || !(is_spent(planes[1][at]) && is_spent(planes[2][at])) {
                    return false;
                }
                (planes[1][at], planes[2][at]) = (plus(theirs[1][at], constant), plus(theirs[2][at], constant));
            }
        }
        match (own[0] < OPEN).then(|| self.packed(planes)).flatten() {
            Some(head) => *self.head(cell) = head,
            None => {
                let slot = self.open(cell);
                self.fill(slot, planes);
            }
        }
        true
    }

    #[inline(always)]
    fn fill(&mut self, slot: usize, planes: [Plane; 3]) {
        for (plane, records) in planes.iter().enumerate() {
            if slot < self.planes[plane].len() || is_used(records) {
                *self.plane_mut(plane, slot) = *records;
            }
        }
    }

    #[inline(never)]
    fn spread(&mut self, cell: usize) -> usize {
        let head = *self.head(cell);
        Simd::detect().run(
            #[inline(always)]
            |_| self.spread_line(cell / LINE, head),
        )
    }

    #[inline(always)]
    fn spread_line(&mut self, line: usize, head: Head) -> usize {
        if self.recent.len() >= MOST_RECENT
            && self.planes.iter().map(|plane| size_of_val(&**plane)).sum::<usize>() > self.most_open_bytes
            && let Some(oldest) = self.recent.pop_front()
            && let Some(packed) = self.packed(self.planes_of(self.heads[oldest]))
        {
            self.free_slots.push(index(std::mem::replace(&mut self.heads[oldest], packed)));
        }
        let slot = self.free_slots.pop().unwrap_or(self.slots);
        self.slots = self.slots.max(slot + 1);
        self.fill(slot, self.planes_of(head));
        self.heads[line] = [OPEN | slot as u64, u64::MAX];
        self.recent.push_back(line);
        self.openings += 1;
        slot
    }

    #[inline(always)]
    fn packed(&mut self, mut pattern: [Plane; 3]) -> Option<Head> {
        let is_of_a_half = |plane: &Plane| {
            plane[0].is_multiple_of(LINE as u64) && (0..LINE).all(|at| plane[at] == plus(plane[0], at as u64))
        };
        if pattern[1].iter().any(|&record| Record(record).is_crowd()) {
            return None;
        } else if !is_used(&pattern[2])
            && is_of_a_half(&pattern[0])
            && is_of_a_half(&pattern[1])
            && is_read(pattern[1][0])
        {
            return Some([pattern[0][0], pattern[1][0]]);
        }
        let mut constant = u64::MAX;
        for record in pattern.as_flattened() {
            constant = constant.min(record.wrapping_sub(1));
        }
        for record in pattern.as_flattened_mut() {
            *record = record.saturating_sub(constant);
        }
        if self.digests.len() == MOST_DIGESTS {
            self.digests.retain(|_, known| known.is_some());
        }
        let (mut is_new, digest) = (false, FxBuildHasher.hash_one(pattern));
        let known = self.digests.entry(digest).or_insert_with(|| {
            is_new = true;
            None
        });
        if known.is_none() && !is_new && self.patterns.len() < MOST_PATTERNS {
            *known = Some(self.patterns.len() as u32);
            self.patterns.push(pattern);
        }
        known
            .filter(|&index| self.patterns[index as usize] == pattern)
            .map(|index| [PACKED | u64::from(index), constant])
    }
}

/// The fast path of [`Lines::absorb`], for heads that are both plain.
#[inline(always)]
fn lay_over(own: &mut Head, theirs: Head, constant: u64, is_spent: impl Fn(u64) -> bool) -> bool {
    let fits = is_plain(theirs) && is_plain(*own) && (theirs[1] == 0 || is_spent(own[1]));
    for (own, theirs) in own.iter_mut().zip(theirs).filter(|&(_, theirs)| fits && theirs != 0) {
        *own = theirs + constant;
    }
    fits
}

#[inline(always)]
fn is_used(plane: &Plane) -> bool {
    plane.iter().fold(0, |all, record| all | record) != 0
}

fn is_read(record: u64) -> bool {
    record == 0 || record & Record::READ_BIT != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cell_keeps_its_records_and_regular_ones_take_little_room() {
        const CELLS: usize = 8 * MOST_RECENT * LINE;
        let (mut lines, mut plain, mut state) = (Lines::new(CELLS, 0), vec![[Record(0); 3]; CELLS], 1_u64);
        let record =
            |time: usize, site: usize, thread: usize| Record((time as u64 + 1) << 32 | (site << 11 | thread) as u64);
        // Three bytes for each thread, then a half-warp for each line.
        for (cell, records) in plain.iter_mut().enumerate() {
            records[0] = match cell < CELLS / 2 {
                true => record(cell / 768, cell % 3, cell / 3 % 256),
                false => record(cell / 256, 0, cell % 256),
            };
            lines.set(cell, *records);
        }
        assert!(lines.slots < MOST_RECENT + 100 && is_plain(lines.heads[CELLS / LINE * 3 / 4]));
        for time in 0..50_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (cell, plane) = ((state >> 33) as usize % CELLS, (state >> 20) as usize % 3);
            assert_eq!(lines.get(cell), plain[cell]);
            plain[cell][plane] = if time % 5 == 0 { Record(0) } else { record(time % 3, 7, cell % 2) };
            lines.set(cell, plain[cell]);
        }
        assert!((0..CELLS).all(|cell| lines.get(cell) == plain[cell]));
    }
}
