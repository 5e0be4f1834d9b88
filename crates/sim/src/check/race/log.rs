//! Accesses that cannot conflict with each other, noted a warp at a time in case a later one conflicts with them.
//!
//! Most are never looked at again: a buffer that a launch only reads, or a tile between two barriers.

use std::ops::Range;

use super::record::Record;
use super::{Offsets, Timeline, WarpAccess};
use crate::lanes::{Lanes, Row, opaque};
use crate::program::Kin;

/// The offsets of so few lanes are listed, since they seldom repeat.
const FEW_LANES: u64 = 12;

#[derive(Default)]
pub(super) struct Log {
    /// In order of time.
    entries: Vec<Entry>,
    /// The lanes' offsets from the first lane's. Regular kernels repeat a few of these.
    patterns: Vec<Row>,
    listed: Vec<u32>,
    /// The pattern last used by each site, roughly.
    recent: [u32; 8],
    /// Holds the bytes of all the accesses that were left out of cells.
    beside_cells: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Lane 0's.
    pub(super) record: Record,
    /// When its block had last passed a barrier.
    pub(super) barrier: u32,
    pub(super) lanes: Lanes,
    /// The first lane's offset.
    base: usize,
    rest: Rest,
}

/// Where the other lanes are. A family other than zero makes the entry stand for all the loads of a lead.
#[derive(Clone, Copy)]
enum Rest {
    /// With the low half of the second start.
    Halves {
        second: u32,
        stride: u8,
        family: u16,
    },
    Pattern {
        index: u32,
        family: u16,
    },
    /// From this index on, with the low halves of their starts.
    Listed(u32),
}

impl Log {
    #[inline(always)]
    pub(super) fn push(&mut self, access: &WarpAccess<'_>, record: Record, barrier: u32, family: u16) {
        let base = access.offsets.start(access.lanes.first());
        let rest = match *access.offsets {
            Offsets::Halves { starts: [_, second], stride } => {
                Rest::Halves { second: second as u32, stride: stride as u8, family }
            }
            Offsets::Each { row, .. } if access.lanes.count() <= FEW_LANES && family == 0 => {
                let index = self.listed.len() as u32;
                for lane in (access.lanes - Lanes::only(access.lanes.first())).iter() {
                    self.listed.push(row[lane]);
                }
                Rest::Listed(index)
            }
            Offsets::Each { row, .. } => {
                let (row, first) = (opaque(row), opaque(base as u32));
                let offsets = Row::from_fn(|lane| row[lane].wrapping_sub(first));
                let recent = &mut self.recent[access.site as usize % 8];
                let known = self.patterns.get(*recent as usize);
                if known.is_none_or(|known| Row::or_of(|lane| known[lane] ^ offsets[lane]) != 0) {
                    *recent = self.patterns.len() as u32;
                    self.patterns.push(offsets);
                }
                Rest::Pattern { index: *recent, family }
            }
        };
        self.entries.push(Entry { record, barrier, lanes: access.lanes, base, rest });
    }

    pub(super) fn push_beside_cells(&mut self, access: &WarpAccess<'_>, record: Record, barrier: u32) {
        self.push(access, record, barrier, 0);
        for bytes in access.lanes.iter().map(|lane| access.bytes(lane)) {
            let hull = self.beside_cells.get_or_insert(bytes.clone());
            *hull = hull.start.min(bytes.start)..hull.end.max(bytes.end);
        }
    }

    /// False if the cells of these bytes lack nothing from a time on.
    #[inline(always)]
    pub(super) fn is_beside(&self, bytes: Range<usize>, time: u32) -> bool {
        self.beside_cells.as_ref().is_some_and(|hull| hull.start < bytes.end && bytes.start < hull.end)
            && self.entries.last().is_some_and(|last| last.record.time() >= time)
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.entries) + size_of_val(&*self.patterns) + size_of_val(&*self.listed)
    }

    #[inline(always)]
    pub(super) fn forget_before(&mut self, time: u32) {
        self.entries.drain(..self.first_from(time));
        self.tidy();
    }

    pub(super) fn delay(&mut self, time: u32) {
        for entry in &mut self.entries {
            (entry.record, entry.barrier) = (Record(entry.record.0 + Record::first_at(time)), entry.barrier + time);
        }
    }

    fn tidy(&mut self) {
        if self.entries.is_empty() {
            self.patterns.clear();
            self.listed.clear();
            self.beside_cells = None;
        }
    }

    fn first_from(&self, time: u32) -> usize {
        let is_earlier = |entry: &Entry| entry.record.time() < time;
        match &self.entries[..] {
            [.., last] if is_earlier(last) => self.entries.len(),
            [first, ..] if is_earlier(first) => self.entries.partition_point(is_earlier),
            _ => 0,
        }
    }

    /// Removes and visits the entries from a time on.
    pub(super) fn drain_from(&mut self, time: u32, timeline: &Timeline, mut visit: impl FnMut(&Entry, Offsets<'_>)) {
        for entry in self.entries.drain(self.first_from(time)..) {
            let (origin, mut row) = ((entry.base as u64 >> 32 << 32) as usize, Row::splat(entry.base as u32));
            let (offsets, family) = match entry.rest {
                Rest::Halves { second, stride, family } => {
                    (Offsets::Halves { starts: [entry.base, origin + second as usize], stride: stride.into() }, family)
                }
                Rest::Pattern { index, family } => {
                    row = Row::from_fn(|lane| self.patterns[index as usize][lane].wrapping_add(entry.base as u32));
                    (Offsets::Each { origin, row: &row }, family)
                }
                Rest::Listed(index) => {
                    entry
                        .lanes
                        .iter()
                        .skip(1)
                        .zip(&self.listed[index as usize..])
                        .for_each(|(lane, &it)| row[lane] = it);
                    (Offsets::Each { origin, row: &row }, 0)
                }
            };
            if family == 0 {
                visit(&entry, offsets);
            } else if let Some(owner) = timeline.launch_at(entry.record.time()) {
                for &Kin { site, distance } in &owner.launch.program.kin[usize::from(family) - 1] {
                    visit(&Entry { record: entry.record.at_site(site), ..entry }, offsets.moved(distance));
                }
            }
        }
        self.tidy();
    }
}
