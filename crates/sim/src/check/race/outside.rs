//! Accesses that no thread of a kernel makes: those of copies, memsets and frees, and the host's own loads and stores.

use std::ops::Range;

use super::footprint::{Footprint, Shape};
use super::record::Record;
use super::timeline::Entry;
use super::{Conflict, HostAccess, Knowledge, Operation, Shadow, Stamp, StreamClock, Timeline, Witness};
use crate::class::{Class, Scope};

/// What an access is ordered after.
pub(crate) struct Past<'a> {
    clock: &'a StreamClock,
    known: Knowledge,
    timeline: &'a Timeline,
}

impl<'a> Past<'a> {
    pub(crate) fn new(clock: &'a StreamClock, timeline: &'a Timeline) -> Self {
        Self { clock, known: timeline.exchange.inherited(clock), timeline }
    }

    pub(crate) fn has_work(&self, stamp: Stamp) -> bool {
        self.clock.has(stamp) || self.known.has_work(stamp)
    }

    /// The launch of an access that is not in this past.
    fn rival(&self, record: Record) -> Option<&'a Entry> {
        self.timeline.launch_at(record.time()).filter(|entry| {
            let (stamp, time) = (entry.launch.operation.stamp, record.time());
            !self.has_work(stamp)
                && !entry.agents(record).any(|agent| self.known.covers_in(stamp, entry.block_at(time), agent, time))
        })
    }
}

impl Shadow {
    /// Checks and records a copy, a memset or a free.
    pub(crate) fn on_host_access(
        &mut self,
        timeline: &Timeline,
        operation: &Operation,
        access: HostAccess,
        spans: &[Range<usize>],
    ) -> Vec<Conflict> {
        let strong_from = (access == HostAccess::Signal).then_some(Scope::Device);
        let past = Past::new(&operation.clock, timeline);
        let conflicts = self.conflicts(&past, spans, access != HostAccess::Read, strong_from);
        self.add_footprint(timeline, operation, access, spans);
        conflicts
    }

    pub(crate) fn add_footprint(
        &mut self,
        timeline: &Timeline,
        operation: &Operation,
        access: HostAccess,
        spans: &[Range<usize>],
    ) {
        let spans = spans.iter().map(|span| (span.clone(), operation.stamp.count)).collect();
        let shape = Shape::Transfer { call: operation.call, access, spans };
        let mut new = Footprint { stamp: operation.stamp, shape };
        self.footprints
            .retain(|old| !operation.clock.has(old.stamp) || !(timeline.is_settled(old.stamp) || new.covers(old)));
        let Some(index) = self.footprints.iter_mut().rposition(|old| old.absorb(&mut new)) else {
            return self.footprints.push(new);
        };
        // Each pass of a loop stands for the one before it.
        let merged = self.footprints.remove(index);
        self.footprints.retain(|old| !(merged.comes_after(old) && merged.covers(old)));
        self.footprints.push(merged);
    }

    /// One for each place that an access races with. If it is strong, it has no race with another of at least that scope.
    pub(crate) fn conflicts(
        &mut self,
        past: &Past<'_>,
        spans: &[Range<usize>],
        writes: bool,
        strong_from: Option<Scope>,
    ) -> Vec<Conflict> {
        let mut conflicts: Vec<Conflict> = Vec::new();
        let mut found = |earlier: Witness, offset| {
            if conflicts.iter().all(|known| known.earlier.origin() != earlier.origin()) {
                conflicts.push(Conflict::new(earlier, offset));
            }
        };
        for old in self.rival_footprints(past, writes).filter(|old| strong_from.is_none() || old.scope() < strong_from)
        {
            let overlaps = spans.iter().flat_map(|span| old.overlaps(span, |stamp| past.has_work(stamp)));
            overlaps.for_each(|conflict| found(conflict.earlier, conflict.offset));
        }
        let wanted = |class: Class| strong_from.is_none() || class.scope < strong_from;
        self.visit_rivals(past, spans, writes, wanted, |_, old, offset| {
            past.timeline.witness(old, None).into_iter().for_each(|earlier| found(earlier, offset));
            true
        });
        conflicts
    }

    /// Whether an access of these bytes could race, or read a flag.
    pub(crate) fn has_rival(&mut self, past: &Past<'_>, bytes: Range<usize>, writes: bool) -> bool {
        let mut found = self
            .rival_footprints(past, writes)
            .any(|old| old.overlaps(&bytes, |stamp| past.has_work(stamp)).next().is_some());
        if !found {
            let note = |_: &Entry, _, _| {
                found = true;
                false
            };
            self.visit_rivals(past, &[bytes], writes, |_| true, note);
        }
        found
    }

    /// What a reader learns from a flag that a launch wrote with some scope: at the least, that the work before that launch is done.
    pub(crate) fn told_by_flag(&mut self, past: &Past<'_>, bytes: Range<usize>, least: Option<Scope>) -> Knowledge {
        let mut known = Knowledge::default();
        let is_flag = |class: Class| class.scope >= least;
        self.visit_rivals(past, &[bytes], false, is_flag, |entry, _, _| {
            let Operation { stamp, clock, .. } = &entry.launch.operation;
            known.learn(&past.timeline.exchange.with_work(&clock.before(*stamp)));
            true
        });
        known
    }

    fn rival_footprints(&self, past: &Past<'_>, writes: bool) -> impl Iterator<Item = &Footprint> {
        self.footprints
            .iter()
            .filter(move |old| !past.clock.has(old.stamp) && !old.is_known_to(&past.known) && (writes || old.writes()))
    }

    /// Visits the threads' accesses that conflict with a plain one and are not before it, until the visitor says false.
    fn visit_rivals(
        &mut self,
        past: &Past<'_>,
        spans: &[Range<usize>],
        writes: bool,
        wanted: impl Fn(Class) -> bool,
        mut visit: impl FnMut(&Entry, Record, usize) -> bool,
    ) {
        let timeline = past.timeline;
        if !if writes { &self.users } else { &self.writers }.may_rival(past.clock, timeline) {
            return;
        }
        self.horizon = timeline.horizon();
        self.move_log_to_cells(0, timeline, false);
        let (wanted, mut goes_on) = (|class: Class| (writes || class.writes()) && wanted(class), true);
        for cell in spans.iter().flat_map(|span| self.cells.covering(span.clone())) {
            self.cells.visit(cell, (timeline, self.horizon), wanted, |old, _| {
                past.rival(old).inspect(|entry| goes_on &= visit(entry, old, cell << self.cells.shift)).is_some()
            });
            if !goes_on {
                return;
            }
        }
    }
}
