//! The fast paths of the exact phase, for an access of whole cells.
//!
//! They take the lanes whose cells hold only what is ordered before them by a launch, by `__syncthreads`, by `__syncwarp` or
//! by being the same thread's, and leave the rest to the whole rule.

use std::ops::Range;

use super::cells::Cells;
use super::lines::{self, BAND, Head, LINE};
use super::log::Log;
use super::record::Record;
use super::{Offsets, Order, WarpAccess};
use crate::class::Class;
use crate::lanes::{HALF, Lanes, Row, WARP_SIZE, opaque};
use crate::program::Site;

/// Times, each as the least record of that time.
#[derive(Clone, Copy)]
pub(super) struct Screen {
    /// Lane 0's.
    pub(super) record: Record,
    pub(super) horizon: u64,
    pub(super) ordered_before: u64,
    pub(super) turn_start: u64,
    pub(super) barrier: u64,
    pub(super) synced: u64,
}

impl Screen {
    #[inline(always)]
    fn precedes(&self, old: u64, lane: usize) -> bool {
        let distance = (old ^ self.record.0 ^ lane as u64) & Record::THREAD_BITS;
        let is_own = (distance == 0) & (old >> 32 <= self.record.0 >> 32) | (distance < 32) & (old < self.synced);
        (old < self.ordered_before) | ((old >= self.turn_start) & ((old < self.barrier) | is_own))
    }

    /// A quick test for the commonest two ways: it is of an earlier launch, or of this thread at this moment.
    #[inline(always)]
    fn plainly_precedes(&self, old: u64, lane: usize) -> bool {
        (old < self.ordered_before) | is_same_moment(old, self.record.0 + lane as u64)
    }

    /// Whether a new read can take its place.
    #[inline(always)]
    fn is_spent(&self, old: u64, lane: usize) -> bool {
        (old < self.horizon) | (self.precedes(old, lane) & (old & Record::READ_BIT != 0))
    }

    #[inline(always)]
    fn is_clear(&self, [write, first, second]: [u64; 3], lane: usize, is_write: bool) -> bool {
        self.precedes(write, lane)
            & match is_write {
                true => self.precedes(first, lane) & self.precedes(second, lane),
                false => self.is_spent(first, lane) & self.is_spent(second, lane),
            }
    }

    /// Returns the lanes that it leaves. Of a weak store it takes only lanes before the first that it leaves, so that they
    /// still write in order.
    #[inline(always)]
    pub(super) fn run(
        &self,
        (cells, log): (&mut Cells, &mut Log),
        access: &WarpAccess<'_>,
        order: &Order<'_>,
    ) -> Lanes {
        let (mut lane, is_write, is_one_cell) = (0, access.class.writes(), access.class.size == 1 << cells.shift);
        let (Offsets::Halves { starts, stride: stride @ 1.. }, None, true) =
            (*access.offsets, access.class.scope, is_one_cell)
        else {
            return self.take_cells((cells, log), access, access.lanes, order);
        };
        let seam = if starts[1] == starts[0] + HALF * stride { WARP_SIZE } else { HALF };
        while lane < WARP_SIZE {
            let start = access.offsets.start(lane);
            let count = (LINE - (start >> cells.shift) % LINE).min(if lane < seam { seam } else { WARP_SIZE } - lane);
            let is_taken = lane % HALF == 0
                && (self.take_line(cells, start, lane, is_write)
                    || (!is_write && self.read_told_line(cells, start, lane, order)));
            if !(is_taken || self.take_span(cells, start, (lane, count), is_write)) {
                return self.take_cells((cells, log), access, Lanes(u32::MAX << lane), order);
            }
            lane += count;
        }
        Lanes::NONE
    }

    /// Neighbouring threads, from this record's on, make weak accesses of whole lines. It takes all or none.
    #[inline(always)]
    pub(super) fn take_run(&self, cells: &mut Cells, bytes: Range<usize>, is_write: bool) -> bool {
        let all = cells.covering(bytes);
        let fills_bands = (all.start | all.end | self.record.thread() as usize).is_multiple_of(BAND);
        (fills_bands && self.take_heads(cells.lines.bands(all.clone()), BAND, is_write))
            || (all.start.is_multiple_of(LINE) && self.take_heads(cells.lines.heads(all), LINE, is_write))
    }

    /// Each head is of so many cells.
    #[inline(always)]
    fn take_heads(&self, heads: &mut [Head], cells: usize, is_write: bool) -> bool {
        let record = |index: usize| self.record.0 + (index * cells) as u64;
        for (index, &head) in heads.iter().enumerate() {
            if !(Self { record: Record(record(index)), synced: 0, ..*self }).clears(head, 0, is_write) {
                return false;
            }
        }
        for (index, head) in heads.iter_mut().enumerate() {
            head[usize::from(!is_write)] = record(index);
        }
        true
    }

    /// Each half of the warp touches a line of its own.
    #[inline(always)]
    pub(super) fn take_lines(&self, cells: &mut Cells, offsets: &Offsets<'_>, class: Class) -> bool {
        let (Offsets::Halves { starts, stride: 1.. }, None) = (*offsets, class.scope) else { return false };
        class.size == 1 << cells.shift
            && self.take_line(cells, starts[0], 0, class.writes())
            && self.take_line(cells, starts[1], HALF, class.writes())
    }

    /// Half a warp touches a line that has only ever been touched whole, so one test stands for all its cells.
    #[inline(always)]
    fn take_line(&self, cells: &mut Cells, start: usize, lane: usize, is_write: bool) -> bool {
        let first = start >> cells.shift;
        if !first.is_multiple_of(LINE) {
            return false;
        }
        let head = cells.lines.head(first);
        let is_clear = self.clears(*head, lane, is_write);
        if is_clear {
            head[usize::from(!is_write)] = self.record.0 + lane as u64;
        }
        is_clear
    }

    /// Whether a line is plain, and the half-warp from this lane on may touch it.
    #[inline(always)]
    fn clears(&self, [write, read]: Head, lane: usize, is_write: bool) -> bool {
        let precedes = |old: u64| self.plainly_precedes(old, lane) || self.precedes(old, lane);
        precedes(write) && (read < self.horizon || precedes(read) && (is_write || read & Record::READ_BIT != 0))
    }

    /// The same, where a flag has told the whole block of the line's write.
    #[inline(always)]
    fn read_told_line(&self, cells: &mut Cells, start: usize, lane: usize, order: &Order<'_>) -> bool {
        let first = start >> cells.shift;
        let head = cells.lines.head(first);
        let is_clear = first.is_multiple_of(LINE)
            && lines::is_plain(*head)
            && self.is_spent(head[1], lane)
            && order.is_told_of_half(Record(head[0]));
        if is_clear {
            head[1] = self.record.0 + lane as u64;
        }
        is_clear
    }

    /// So many lanes touch neighbouring cells of one line.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "loops of a fixed length become SIMD")]
    fn take_span(&self, cells: &mut Cells, start: usize, (lane, count): (usize, usize), is_write: bool) -> bool {
        let (lines, first) = (&mut cells.lines, start >> cells.shift);
        let (slot, skipped) = (lines.open(first), first % LINE);
        let (planes, mut is_spoilt) = ([lines.plane(0, slot), lines.plane(1, slot), lines.plane(2, slot)], false);
        let (mut latest, places) = (0, opaque(&PLACES));
        let is_inside = |at: usize| places[at].wrapping_sub(skipped) < count;
        let lane_at = |at: usize| (lane + places[at]).wrapping_sub(skipped);
        for at in 0..LINE {
            latest = latest.max(if is_inside(at) { planes[0][at].max(planes[1][at]).max(planes[2][at]) } else { 0 });
        }
        for at in 0..if latest < self.horizon { 0 } else { LINE } {
            is_spoilt |=
                is_inside(at) & !self.is_clear([planes[0][at], planes[1][at], planes[2][at]], lane_at(at), is_write);
        }
        if !is_spoilt {
            let plane = lines.plane_mut(usize::from(!is_write), slot);
            for at in 0..LINE {
                plane[at] = if is_inside(at) { self.record.0.wrapping_add(lane_at(at) as u64) } else { plane[at] };
            }
        }
        !is_spoilt
    }

    #[inline(never)]
    fn take_cells(
        &self,
        (cells, log): (&mut Cells, &mut Log),
        access: &WarpAccess<'_>,
        mut lanes: Lanes,
        order: &Order<'_>,
    ) -> Lanes {
        let (mut row, shift) = (Row::ZERO, cells.shift);
        let (origin, row) = access.offsets.each(&mut row);
        let (sites, count) = (&order.timeline.running().launch.program.sites, usize::from(access.class.size) >> shift);
        let (mut left, mut logged) = (Lanes::NONE, Lanes::NONE);
        let first_cells = Row::from_fn(|lane| row[lane] >> shift);
        loop {
            if count == 1 && origin == 0 {
                lanes = self.take_plainly(cells, &first_cells, lanes, access.class);
            }
            let Some(lane) = lanes.iter().next() else { break };
            lanes -= Lanes::only(lane);
            let first = (origin + row[lane] as usize) >> shift;
            if !access.class.is_weak_write() {
                for cell in first..first + count {
                    if !self.add(cells, (cell, lane), (access.class, sites), &mut logged) {
                        left |= Lanes::only(lane);
                    }
                }
                continue;
            }
            for cell in first..first + count {
                if !self.overwrite(cells, cell, lane) {
                    return lanes | Lanes::only(lane);
                }
            }
        }
        if logged.any() {
            let access = WarpAccess { offsets: &Offsets::Each { origin, row }, lanes: logged, ..*access };
            log.push_beside_cells(&access, self.record, order.block.barrier);
        }
        left
    }

    /// Takes the first lanes for as long as [`Self::plainly_precedes`] is enough, and gives the rest.
    #[inline(always)]
    fn take_plainly(&self, cells: &mut Cells, indices: &Row, lanes: Lanes, class: Class) -> Lanes {
        let Self { record: Record(record), horizon, ordered_before, .. } = *self;
        let precedes = move |old: u64, own: u64| old < ordered_before || is_same_moment(old, own);
        let is_spent = move |old: u64, own: u64| old < horizon || (!Record(old).writes() && precedes(old, own));
        match class.scope {
            None if class.writes() => {
                cells.lines.stamp::<0>(indices, lanes, record, move |[write, first, second], own| {
                    precedes(write, own) && precedes(first, own) && precedes(second, own)
                })
            }
            None => cells.lines.stamp::<1>(indices, lanes, record, move |[write, first, second], own| {
                precedes(write, own) && is_spent(first, own) && is_spent(second, own)
            }),
            Some(_) => lanes,
        }
    }

    #[inline(always)]
    fn overwrite(&self, cells: &mut Cells, cell: usize, lane: usize) -> bool {
        let (slot, at) = (cells.lines.open(cell), cell % LINE);
        let [write, mut first, mut second] = cells.lines.records(slot, at);
        if Record(first).is_crowd() {
            cells.join_crowd(cell, None, Record(self.horizon).time());
            [_, first, second] = cells.lines.records(slot, at);
        }
        if write.max(first).max(second) >= self.ordered_before && !self.is_clear([write, first, second], lane, true) {
            return false;
        }
        cells.lines.plane_mut(0, slot)[at] = self.record.0 + lane as u64;
        true
    }

    /// For a read or a strong write, if no more than one of the cell's two others must be kept beside it.
    ///
    /// If both must, and are like it and of two other lanes of its warp, it is only `logged`. No test here can find an access to be
    /// after those two that is not after this one, and the whole rule first empties the log.
    #[inline(always)]
    fn add(
        &self,
        cells: &mut Cells,
        (cell, lane): (usize, usize),
        (class, sites): (Class, &[Site]),
        logged: &mut Lanes,
    ) -> bool {
        let (slot, at) = (cells.lines.open(cell), cell % LINE);
        let [write, first, second] = cells.lines.records(slot, at);
        if !(self.plainly_precedes(write, lane) || self.precedes(write, lane)) {
            return false;
        }
        if first.max(second) < self.horizon {
            cells.lines.plane_mut(1, slot)[at] = self.record.0 + lane as u64;
            return true;
        }
        // Accesses of one class do not race if they only read, or are of one block.
        let new = (!class.writes() || self.turn_start == 0).then(|| (Record(self.record.0 + lane as u64), class));
        if Record(first).is_crowd()
            && let Some(is_in) = cells.join_crowd(cell, new, Record(self.horizon).time())
        {
            return is_in;
        }
        let (lines, mut kept, mut are_like) = (&mut cells.lines, 0, true);
        let [first, second] = [lines.plane(1, slot)[at], lines.plane(2, slot)[at]];
        for old in [first, second] {
            if old < self.horizon {
                continue;
            }
            // Such a one has no race with this, and can race with nothing that this does not.
            let is_like = match class.scope {
                None => !Record(old).writes(),
                Some(_) => old >= self.turn_start && sites[Record(old).site()].class == class,
            };
            match (is_like, self.precedes(old, lane)) {
                (true, true) => {}
                (false, false) => return false,
                _ if kept != 0 => {
                    let is_of_warp =
                        |old: u64| old >= self.turn_start && (old ^ self.record.0) & Record::THREAD_BITS < 32;
                    let is_logged = are_like
                        && is_like
                        && is_of_warp(old)
                        && is_of_warp(kept)
                        && Record(old).lane() != Record(kept).lane();
                    *logged |= Lanes(u32::from(is_logged) << lane);
                    return is_logged;
                }
                _ => (kept, are_like) = (old, is_like),
            }
        }
        lines.plane_mut(1, slot)[at] = self.record.0 + lane as u64;
        if kept != second {
            lines.plane_mut(2, slot)[at] = kept;
        }
        true
    }
}

/// Whether two records are of one thread at one time.
#[inline(always)]
fn is_same_moment(old: u64, own: u64) -> bool {
    (old ^ own) & (u64::MAX << 32 | Record::THREAD_BITS) == 0
}

/// Read from memory, since the compiler finds no SIMD in a loop whose index it has made constants of.
static PLACES: [usize; LINE] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
