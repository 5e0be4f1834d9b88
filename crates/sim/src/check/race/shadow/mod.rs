//! racecheck's view of one buffer or shared variable.
//!
//! Time is cut into windows: a launch for global memory, and the stretch between two barriers for shared memory. A
//! window starts out only logging, and turns exact at the first access that could conflict with another.

mod gang;
mod helpers;
mod scatter;

use std::ops::Range;
use std::sync::Arc;

use self::scatter::Scatter;
use super::cells::{Cells, Newcomer};
use super::flight::Flights;
use super::footprint::{Footprint, Shape};
use super::latest::Latest;
use super::log::Log;
use super::record::Record;
use super::screen::Screen;
use super::{Offsets, Order, Stamp, Timeline, WarpAccess, Witness};
use crate::class::{Class, Effect, Scope};
use crate::lanes::{HALF, Lanes};

/// The log moves into the cells when it outgrows this, or twice the buffer if that is more.
const LEAST_LOG_LIMIT: usize = 16 << 20;

/// A launch that has logged this much of a buffer that it does not write keeps only footprints from then on.
const READ_ONLY_LOG_LIMIT: usize = 256 << 10;

pub(crate) struct Conflict {
    pub(crate) earlier: Witness,
    /// The first byte that both touch.
    pub(crate) offset: usize,
    /// Both are stores, and the later one left the bytes as they were.
    pub(crate) is_same_value: bool,
    pub(crate) flaw: Flaw,
}

/// Why the earlier side of a race does not count as before the later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    Unordered,
    /// It is a copy that nobody has waited for.
    InFlight,
    /// It was released through a flag, which was read at this place with no fence after that.
    Unacquired(u32),
    /// Both are strong, and the later thread has read a flag at this place that came after it.
    Unfenced(u32),
    /// The later side is a bulk copy or a `wgmma`, with no proxy fence before it.
    Proxy,
    /// The later side reads a tensor map, with no fence of that proxy before it.
    MapProxy,
    NonCoherent,
}

impl Conflict {
    pub(crate) fn new(earlier: Witness, offset: usize) -> Self {
        Self { earlier, offset, is_same_value: false, flaw: Flaw::Unordered }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Untouched,
    /// Only reads so far.
    Reading,
    /// The same, and so many that they leave footprints.
    Sweeping,
    /// Only accesses that are compatible with this strong write.
    Updating(Class),
    /// Only weak writes of this class so far, to a block's own memory and each to other bytes.
    Scattering(Class),
    Exact,
}

#[derive(Default)]
pub(crate) struct Shadow {
    /// When the current window began.
    window: u32,
    phase: Phase,
    /// Records from before this time can race with nothing any more.
    pub(super) horizon: u32,
    /// Records from before this time are ordered before the window.
    ordered_before: u32,
    log: Log,
    log_limit: usize,
    scatter: Scatter,
    pub(super) cells: Cells,
    /// The latest launches that touched the buffer, and the latest that wrote it.
    pub(super) users: Latest,
    pub(super) writers: Latest,
    pub(super) has_written: bool,
    pub(super) footprints: Vec<Footprint>,
    /// Where each site last found its footprint, roughly.
    recent_footprints: [u32; 16],
    /// Whether a launch is not ordered before the window, and whether reads, and writes, must skip the fast paths
    /// because a footprint could conflict with them.
    has_rival_launch: bool,
    needs_whole_rule: [bool; 2],
    /// One bit for each device whose launches may be rivals.
    devices: u64,
    /// The size of the log at which the window starts sweeping.
    sweep_at: usize,
    pub(crate) flights: Flights,
}

impl Shadow {
    pub(crate) fn new(length: usize) -> Self {
        let log_limit = LEAST_LOG_LIMIT.max(length.saturating_mul(2));
        Self {
            log_limit,
            cells: Cells::new(length),
            flights: Flights::new(length),
            sweep_at: usize::MAX,
            ..Self::default()
        }
    }

    /// Whether the latest launch to touch it wrote it.
    #[inline(always)]
    pub(crate) fn has_written(&self) -> bool {
        self.has_written
    }

    /// In place of [`Self::screen`], for an access whose lanes must all go to [`Self::check_lane`].
    pub(crate) fn doubt(&mut self, class: Class, order: &Order<'_>) {
        self.enter(class, order);
        if self.phase != Phase::Exact {
            self.turn_exact(order);
        }
    }

    /// The fast path for a weak access in halves that changes neither the window nor the phase, and plainly races with
    /// nothing. If false, the access goes to [`Self::screen`].
    ///
    /// It hands neither argument to a function out of line, so both stay in registers.
    #[inline(always)]
    pub(crate) fn take_steadily(&mut self, access: &WarpAccess<'_>, order: &Order<'_>) -> bool {
        let (class, Offsets::Halves { .. }) = (access.class, *access.offsets) else { return false };
        let writes = class.writes();
        if order.window() != self.window || self.needs_whole_rule[usize::from(writes)] || (writes && !self.has_written)
        {
            return false;
        }
        let record = Record::new(order.timeline.now(), access.site, class, order.warp.first_thread);
        match self.phase {
            Phase::Reading if !writes && self.log.bytes() < self.sweep_at.min(self.log_limit) => {
                self.log.push(access, record, order.block.barrier, 0);
                true
            }
            Phase::Sweeping if !writes => {
                let known = self.footprint_of((access.site, 0), order.block.stamp);
                known.map(|index| self.footprints[index].add(access)).is_some()
            }
            Phase::Exact => self.screen_for(record, order).take_lines(&mut self.cells, access.offsets, class),
            _ => false,
        }
    }

    /// Deals with the lanes that plainly race with nothing, and returns the rest, for [`Self::check_lane`].
    #[inline(always)]
    pub(crate) fn screen(&mut self, access: &WarpAccess<'_>, order: &Order<'_>) -> Lanes {
        let class = access.class;
        self.enter_at(
            class,
            (matches!(access.offsets, Offsets::Each { .. }) || class.size > 1 << self.cells.shift)
                .then_some(access.site),
            order,
        );
        if self.needs_whole_rule[usize::from(class.writes())] {
            return access.lanes;
        }
        if matches!(self.phase, Phase::Scattering(_)) && !self.scatter.take(access) {
            self.turn_exact(order);
        }
        match self.phase {
            Phase::Exact => return self.screen_exactly(access, order.record(access, 0), order),
            Phase::Sweeping => self.footprint_for((access.site, 0), order.timeline).add(access),
            _ => {
                self.note(access, 0, order);
            }
        }
        Lanes::NONE
    }

    /// Takes a whole family of loads, given the lowest, if no read can race now.
    #[inline(always)]
    pub(crate) fn take_kin(
        &mut self,
        access: &WarpAccess<'_>,
        is_incoherent: bool,
        family: u16,
        order: &Order<'_>,
    ) -> bool {
        self.enter(access.class, order);
        match self.phase {
            _ if self.needs_whole_rule[0] || self.flights.any() || (is_incoherent && self.has_written) => return false,
            Phase::Reading => self.note(access, family, order),
            Phase::Sweeping => self.footprint_for((access.site, family), order.timeline).add(access),
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn note(&mut self, access: &WarpAccess<'_>, family: u16, order: &Order<'_>) {
        self.log.push(access, order.record(access, 0), order.block.barrier, family);
        self.bound_log(order.timeline, order.is_private());
    }

    #[inline(always)]
    fn bound_log(&mut self, timeline: &Timeline, is_private: bool) {
        if self.log.bytes() > self.sweep_at.min(self.log_limit) {
            self.relieve_log(timeline, is_private);
        }
    }

    #[inline(always)]
    fn screen_exactly(&mut self, access: &WarpAccess<'_>, record: Record, order: &Order<'_>) -> Lanes {
        self.cells.fit(access.class.size);
        let left = self.screen_for(record, order).run((&mut self.cells, &mut self.log), access, order);
        self.bound_log(order.timeline, order.is_private());
        left
    }

    #[inline(always)]
    fn screen_for(&self, record: Record, order: &Order<'_>) -> Screen {
        Screen {
            record,
            horizon: Record::first_at(self.horizon),
            ordered_before: Record::first_at(self.ordered_before),
            turn_start: if order.is_private() { 0 } else { Record::first_at(order.block.turn_start) },
            barrier: Record::first_at(order.block.barrier),
            synced: Record::first_at(order.warp.synced),
        }
    }

    #[inline(never)]
    fn relieve_log(&mut self, timeline: &Timeline, is_private: bool) {
        if self.phase == Phase::Reading && self.sweep_at != usize::MAX {
            self.phase = Phase::Sweeping;
            self.needs_whole_rule[1] = true;
        }
        self.sweep_at = usize::MAX;
        if self.log.bytes() > self.log_limit {
            self.move_log_to_cells(0, timeline, is_private);
        }
    }

    #[inline(always)]
    fn footprint_for(&mut self, load: (u32, u16), timeline: &Timeline) -> &mut Footprint {
        let index = self.footprint_of(load, timeline.running().launch.operation.stamp).unwrap_or_else(|| {
            self.footprints.push(Footprint::of_reads(&timeline.running().launch, load, self.cells.length));
            self.footprints.len() - 1
        });
        &mut self.footprints[index]
    }

    /// The index of the running launch's footprint for a site and a family.
    #[inline(always)]
    fn footprint_of(&mut self, load: (u32, u16), stamp: Stamp) -> Option<usize> {
        let recent = &mut self.recent_footprints[load.0 as usize % 16];
        if !self.footprints.get(*recent as usize).is_some_and(|footprint| footprint.is_of(stamp, load)) {
            *recent = self.footprints.iter().rposition(move |footprint| footprint.is_of(stamp, load))? as u32;
        }
        Some(*recent as usize)
    }

    /// Brings the window and the phase up to date for an access.
    #[inline(always)]
    pub(super) fn enter(&mut self, class: Class, order: &Order<'_>) {
        self.enter_at(class, None, order);
    }

    /// The same, given the site if the access does not fill lines of cells.
    #[inline(always)]
    fn enter_at(&mut self, class: Class, site: Option<u32>, order: &Order<'_>) {
        let window = order.window();
        if window != self.window {
            self.open_window(window, order);
        }
        if class.writes() && !self.has_written {
            self.has_written = true;
            if !order.is_shared {
                self.writers.add_running(order.timeline);
            }
        }
        let phase = match self.phase {
            Phase::Exact => return,
            Phase::Sweeping if !class.writes() => return,
            Phase::Untouched | Phase::Reading if !class.writes() => Phase::Reading,
            Phase::Untouched if !self.has_rival_launch && !class.conflicts(class, order.is_private()) => {
                Phase::Updating(class)
            }
            Phase::Updating(first) if !class.conflicts(first, order.is_private()) => return,
            Phase::Untouched
                if class.is_weak_write()
                    && order.is_private()
                    && site.is_some_and(|site| self.scatter.begin(site, class, self.cells.length)) =>
            {
                Phase::Scattering(class)
            }
            Phase::Scattering(first) if class == first => return,
            _ => return self.turn_exact(order),
        };
        self.phase = phase;
    }

    #[inline(never)]
    fn open_window(&mut self, window: u32, order: &Order<'_>) {
        (self.window, self.phase, self.has_written) = (window, Phase::Untouched, false);
        (self.horizon, self.ordered_before) = (window, window);
        let program = &order.timeline.running().launch.program;
        // A bulk copy needs to know of the writes to its source from before the window too.
        let (is_plain, mut must_be_exact) = (program.is_plain, program.has_bulk_copies && order.is_shared);
        if program.has_bulk_copies {
            self.horizon = order.owners_start();
        }
        if !order.is_shared {
            let clock = &order.timeline.running().launch.operation.clock;
            (self.horizon, self.cells.lines.openings) = (order.timeline.horizon(), 0);
            self.prune_footprints(order.timeline);
            let rivals = || self.footprints.iter().filter(|footprint| !clock.has(footprint.stamp));
            self.needs_whole_rule = [rivals().any(Footprint::writes), rivals().next().is_some()];
            self.sweep_at = if order.is_read_only() { self.log.bytes() + READ_ONLY_LOG_LIMIT } else { usize::MAX };
            // A resumed launch is not ordered after its own earlier stretches.
            let is_resumed = order.timeline.running().is_resumed;
            self.has_rival_launch = is_resumed || self.users.may_rival(clock, order.timeline);
            let device = 1 << (order.timeline.running().launch.device % 64);
            self.devices = if self.users.is_settled(order.timeline) { device } else { self.devices | device };
            if self.has_rival_launch {
                self.ordered_before = self.horizon;
            }
            must_be_exact = is_resumed || self.needs_whole_rule[0] || self.writers.may_rival(clock, order.timeline);
            self.users.add_running(order.timeline);
        }
        self.log.forget_before(self.horizon);
        if is_plain {
            self.needs_whole_rule = [true; 2];
        }
        if must_be_exact || is_plain {
            self.turn_exact(order);
        }
    }

    /// Drops those that are settled, and those that the latest launch's stand for.
    fn prune_footprints(&mut self, timeline: &Timeline) {
        self.footprints.retain(|footprint| !timeline.is_settled(footprint.stamp));
        let Some(Footprint { stamp, shape: Shape::Reads { launch, .. } }) = self.footprints.last() else { return };
        let (stamp, launch) = (*stamp, Arc::clone(launch));
        let latest: Vec<_> = self.footprints.extract_if(.., |footprint| footprint.stamp == stamp).collect();
        self.footprints
            .retain(|old| !(launch.operation.clock.has(old.stamp) && latest.iter().any(|new| new.covers(old))));
        self.footprints.extend(latest);
    }

    #[inline(never)]
    fn turn_exact(&mut self, order: &Order<'_>) {
        if matches!(std::mem::replace(&mut self.phase, Phase::Exact), Phase::Scattering(_)) {
            self.scatter.give_up();
        }
        self.move_log_to_cells(self.ordered_before, order.timeline, order.is_private());
    }

    /// For whoever needs all that the cells of these bytes should have.
    #[inline(always)]
    pub(super) fn complete_cells(&mut self, bytes: Range<usize>, order: &Order<'_>) {
        if self.phase == Phase::Exact && self.log.is_beside(bytes, self.ordered_before) {
            self.move_log_to_cells(self.ordered_before, order.timeline, order.is_private());
        }
    }

    #[inline(never)]
    pub(super) fn move_log_to_cells(&mut self, from: u32, timeline: &Timeline, is_private: bool) {
        let Self { log, cells, horizon, .. } = self;
        log.drain_from(from, timeline, |entry, offsets| {
            let time = entry.record.time();
            let Some(launch) = timeline.launch_at(time) else { return };
            let (class, block) = (launch.class(entry.record), launch.block_at(time));
            cells.fit(class.size);
            let mut lanes = entry.lanes;
            if let Some(runs) = offsets.runs().filter(|_| !class.writes() && 1 << cells.shift == class.size) {
                for (run, lane) in runs.into_iter().zip([0, HALF]) {
                    if cells.add_to_spent_line(run.start, entry.record.in_lane(lane), *horizon) {
                        lanes -= Lanes(0xffff << lane);
                    }
                }
            }
            for lane in lanes.iter() {
                let record = entry.record.in_lane(lane);
                let start = offsets.start(lane);
                if class.is_weak_write() {
                    cells
                        .covering(start..start + usize::from(class.size))
                        .for_each(|cell| cells.overwrite(cell, record, false));
                    continue;
                } else if 1 << cells.shift == class.size && cells.add_to_spent_cell(start, record, *horizon) {
                    continue;
                }
                // The clocks of that moment are gone, but these orders can still be told.
                let follows = |old: Record| match timeline.launch_at(old.time()) {
                    _ if old.time() > time => false,
                    Some(earlier) if earlier.start < launch.start => {
                        let (own, stamp) = (&launch.launch.operation, earlier.launch.operation.stamp);
                        stamp != own.stamp && own.clock.has(stamp)
                    }
                    _ => {
                        (old.time() < entry.barrier || old.thread() == record.thread())
                            && (is_private || old.time() == time || launch.block_at(old.time()) == block)
                    }
                };
                let new =
                    Newcomer { record, class, timeline, launch, horizon: *horizon, is_private, follows: &follows };
                for cell in cells.covering(start..start + usize::from(class.size)) {
                    cells.add(cell, &new);
                }
            }
        });
    }

    /// The whole rule, for a lane that [`Self::screen`] gave back. `is_same_value` says of a store that it changes nothing.
    pub(crate) fn check_lane(
        &mut self,
        access: &WarpAccess<'_>,
        lane: usize,
        is_same_value: bool,
        order: &Order<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (class, bytes, timeline) = (access.class, access.bytes(lane), order.timeline);
        let launch = timeline.running();
        self.complete_cells(bytes.clone(), order);
        let widest = match self.devices.count_ones() {
            _ if order.is_private() => Scope::Block,
            _ if order.is_shared => Scope::Cluster,
            ..=1 => Scope::Device,
            _ => Scope::System,
        };
        for rival in self.footprints.iter().filter(|footprint| !order.follows_footprint(footprint, lane)) {
            let needed = if matches!(rival.shape, Shape::Transfer { call, .. } if call.is_access()) {
                Scope::System
            } else {
                widest
            };
            let may_conflict = (class.writes() || rival.writes()) && class.scope.min(rival.scope()) < Some(needed);
            if may_conflict {
                conflicts.extend(rival.overlaps(&bytes, |stamp| order.follows_work(stamp, lane)));
            }
        }
        let record = order.record(access, lane);
        let follows = |old| order.precedes(old, lane);
        let (horizon, is_private) = (self.horizon, order.is_private());
        let new = Newcomer { record, class, timeline, launch, horizon, is_private, follows: &follows };
        self.cells.fit(class.size);
        let mut reported = Record(0);
        for cell in self.cells.covering(bytes) {
            let (mut has_twin, mut has_raced) = (false, false);
            self.cells.visit(
                cell,
                (timeline, self.horizon),
                |old| class.conflicts_within(old, widest),
                |old, old_class| {
                    if follows(old) || !class.conflicts_within(old_class, new.scope_with(old)) {
                        return false;
                    }
                    let is_same_value =
                        is_same_value && class.effect == Effect::Write && old_class.effect == Effect::Write;
                    (has_twin, has_raced) = (has_twin | is_same_value, true);
                    if std::mem::replace(&mut reported, old) != old {
                        let flaw = order.unacquired(old, lane).map_or(Flaw::Unordered, Flaw::Unacquired);
                        let conflict = order.conflict(old, cell << self.cells.shift, flaw);
                        conflicts.extend(conflict.map(|conflict| Conflict { is_same_value, ..conflict }));
                    }
                    true
                },
            );
            // A same-value race is only a warning, so both of its stores stay, for a reader to race with.
            if class.is_weak_write() && !has_twin {
                self.cells.overwrite(cell, record, has_raced)
            } else {
                self.cells.add(cell, &new)
            }
        }
    }
}
