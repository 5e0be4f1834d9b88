//! racecheck's view of one buffer or shared variable.
//!
//! Time is cut into windows: a launch for global memory, and the stretch between two barriers for shared memory. A
//! window starts out only logging, and turns exact at the first access that could conflict with another.

mod gang;
mod helpers;
mod replay;
mod rule;
mod scatter;

use std::sync::Arc;

pub(crate) use self::rule::{Conflict, Flaw};
use self::scatter::Scatter;
use super::cells::Cells;
use super::flight::Flights;
use super::footprint::{Footprint, Shape};
use super::latest::Latest;
use super::log::Log;
use super::record::Record;
use super::screen::Screen;
use super::{Offsets, Order, Stamp, Timeline, WarpAccess};
use crate::class::Class;
use crate::lanes::Lanes;

/// The log moves into the cells when it outgrows this, or twice the buffer if that is more.
const LEAST_LOG_LIMIT: usize = 16 << 20;

/// A launch that has logged this much of a buffer that it does not write keeps only footprints from then on.
const READ_ONLY_LOG_LIMIT: usize = 256 << 10;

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
}
