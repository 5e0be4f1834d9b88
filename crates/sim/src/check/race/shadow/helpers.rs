//! Puts together the shadows that the helpers of one launch have kept of a buffer.

use std::iter::repeat;

use super::{Cells, Order, Phase, Record, Shadow, Timeline, WarpAccess};
use crate::check::race::cells::Newcomer;
use crate::check::race::lines::{self, BAND, Head, LINE};
use crate::class::Class;

impl Shadow {
    /// Whether only the running launch's own blocks could race with it here. If it is frozen, they will not write it, and
    /// their reads leave only footprints from now on.
    pub(crate) fn may_lend(&mut self, is_frozen: bool, order: &Order<'_>) -> bool {
        if order.window() != self.window || !matches!(self.phase, Phase::Updating(_)) {
            self.enter(Class::default(), order);
        }
        if is_frozen && self.sweep_at != usize::MAX {
            self.relieve_log(order.timeline, false);
        }
        match is_frozen {
            true => matches!(self.phase, Phase::Reading | Phase::Sweeping),
            false => !self.has_rival_launch && self.needs_whole_rule == [false; 2],
        }
    }

    /// How many lines the running launch has used in a way that is slow to take in.
    pub(crate) fn irregular_lines(&self) -> u64 {
        self.cells.lines.openings
    }

    pub(crate) fn wind_up(&mut self, timeline: &Timeline) {
        if self.has_written && !matches!(self.phase, Phase::Updating(_)) {
            self.move_log_to_cells(0, timeline, false);
        }
    }

    /// Whether all their accesses in the running launch are atomics of one class, which are still in their logs.
    pub(crate) fn have_only_updated(all: &[(&mut Self, &Timeline)]) -> bool {
        let mut touched =
            all.iter().map(|(shadow, _)| shadow).filter(|shadow| shadow.phase != Phase::Untouched).peekable();
        let first = touched.peek().map(|shadow| shadow.phase).filter(|phase| matches!(phase, Phase::Updating(_)));
        touched.all(|shadow| Some(shadow.phase) == first && shadow.irregular_lines() == 0)
    }

    /// Whether none of them has touched in the running launch what another has written.
    pub(crate) fn are_apart(mut all: Vec<(&mut Self, &Timeline)>) -> bool {
        if !all.iter().any(|(shadow, _)| shadow.has_written) {
            return true;
        }
        for (shadow, timeline) in &mut all {
            shadow.phase = Phase::Exact;
            shadow.move_log_to_cells(shadow.ordered_before, timeline, false);
        }
        let size = all.iter().map(|(shadow, _)| 1 << shadow.cells.shift).min().unwrap_or(1);
        all.iter_mut().for_each(|(shadow, _)| shadow.cells.fit(size));
        let count = all[0].0.cells.count();
        let (mut users, mut claimed) = (vec![0_u8; count.div_ceil(BAND)], vec![[0_u16; 2]; count.div_ceil(LINE)]);
        for (shadow, timeline) in &all {
            let bands = shadow
                .cells
                .lines
                .used_bands()
                .filter(|(_, head)| Record(head[0].max(head[1])).time() >= timeline.running().start);
            bands.for_each(|(first, _)| users[first / BAND] += 1);
        }
        all.iter().all(|(shadow, timeline)| {
            let contested = shadow.cells.lines.used_bands().filter(|(first, _)| users[first / BAND] > 1);
            contested.flat_map(|(first, _)| shadow.cells.lines.used_in(first)).all(|(first, head)| {
                let (line, [touched, written]) =
                    (first / LINE, claims(&shadow.cells, first, head, timeline.running().start));
                let [others_touched, others_written] = claimed[line];
                claimed[line] = [others_touched | touched, others_written | written];
                touched & others_written | written & others_touched == 0
            })
        })
    }

    /// Takes in a helper's accesses, each so much later. The timeline has them at those times already.
    pub(crate) fn absorb(&mut self, other: &mut Self, delay: u32, timeline: &Timeline) {
        if other.has_written && !std::mem::replace(&mut self.has_written, true) {
            self.writers.add_running(timeline);
        }
        let (launch, horizon) = (timeline.running(), self.horizon);
        let follows = |old: Record| old.time() < launch.start && !self.has_rival_launch;
        let is_spent = |old: u64| Record(old).time() < horizon || (follows(Record(old)) && !Record(old).writes());
        self.cells.fit(1 << other.cells.shift);
        other.cells.fit(1 << self.cells.shift);
        let left: Vec<_> = other
            .cells
            .lines
            .used_bands()
            .filter(|&band| !self.cells.lines.absorb_band(band, Record::first_at(delay), is_spent))
            .collect();
        for (first, head) in left.into_iter().flat_map(|(first, _)| other.cells.lines.used_in(first)) {
            if self.cells.lines.absorb(first, (&other.cells.lines, head), Record::first_at(delay), is_spent) {
                continue;
            }
            for (cell, record) in (first..first + LINE).flat_map(|cell| repeat(cell).zip(other.cells.records(cell))) {
                let record = Record(record.0 + Record::first_at(delay));
                let class = launch.class(record);
                match class.writes() {
                    true => self.cells.overwrite(cell, record, false),
                    false => self.cells.add(
                        cell,
                        &Newcomer { record, class, timeline, launch, horizon, is_private: false, follows: &follows },
                    ),
                }
            }
        }
        other.log.delay(delay);
        other.log.drain_from(0, timeline, |entry, offsets| {
            let (site, class) = (entry.record.site() as u32, launch.class(entry.record));
            let access = WarpAccess { offsets: &offsets, lanes: entry.lanes, site, class };
            match self.phase {
                Phase::Sweeping => self.footprint_for((site, 0), timeline).add(&access),
                _ => self.log.push(&access, entry.record, entry.barrier, 0),
            }
            self.bound_log(timeline, false);
        });
        for theirs in other.footprints.drain(..) {
            if !self.footprints.iter_mut().any(|own| own.unite(&theirs)) {
                self.footprints.push(theirs);
            }
        }
    }
}

/// A bit for each cell of a line that has been touched from this time on, and the same for written.
fn claims(cells: &Cells, first: usize, head: Head, since: u32) -> [u16; 2] {
    let all_if_new = |record: u64| if Record(record).time() >= since { u16::MAX } else { 0 };
    if lines::is_plain(head) {
        return [all_if_new(head[0].max(head[1])), all_if_new(head[0])];
    }
    let (planes, mut masks) = (cells.lines.planes_of(head), [0; 2]);
    let mut note = |at: usize, record: Record| {
        let bit = all_if_new(record.0) & 1 << at;
        masks = [masks[0] | bit, masks[1] | if record.writes() { bit } else { 0 }];
    };
    for at in 0..LINE {
        match Record(planes[1][at]).time() {
            Record::CROWD => cells.records(first + at).for_each(|record| note(at, record)),
            _ => planes.iter().for_each(|plane| note(at, Record(plane[at]))),
        }
    }
    masks
}
