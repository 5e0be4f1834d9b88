//! Whether an earlier access is ordered before what the running warp does now.

use std::cell::Cell;

use super::{BlockOrder, WarpOrder};
use crate::address::AllocId;
use crate::check::race::footprint::Footprint;
use crate::check::race::record::Record;
use crate::check::race::timeline::Entry;
use crate::check::race::trie::{Trie, WHOLE_BLOCK};
use crate::check::race::{Conflict, Flaw, Knowledge, Stamp, Timeline, WarpAccess};
use crate::lanes::{HALF, WARP_SIZE};

/// How far into a clock's terms to look before folding it.
const LATEST_LEVELS: u32 = 6;

/// The running warp's view of one buffer or shared variable.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub(crate) timeline: &'a Timeline,
    pub(crate) block: &'a BlockOrder,
    pub(crate) warp: &'a WarpOrder,
    pub(crate) is_shared: bool,
    /// For a buffer of which the launch's record can tell whether it is written.
    pub(crate) allocation: Option<AllocId>,
}

impl Order<'_> {
    /// Whether no other block can touch the memory.
    #[inline(always)]
    pub(in crate::check::race) fn is_private(&self) -> bool {
        self.is_shared && !self.block.is_visited
    }

    /// False if a flag here could tell of no volatile data in global memory.
    pub(crate) fn may_signal(&self) -> bool {
        !self.is_private() || self.block.has_signalled
    }

    pub(crate) fn has_heard_from(&self, block: u64, lane: usize) -> bool {
        self.knows(lane, |it| it.has_heard_from(block))
    }

    /// When the stretch of time began that a shadow treats as one.
    #[inline(always)]
    pub(in crate::check::race) fn window(&self) -> u32 {
        if self.is_private() { self.block.barrier } else { self.owners_start() }
    }

    /// When the memory became this cluster's, or this launch's.
    #[inline(always)]
    pub(in crate::check::race) fn owners_start(&self) -> u32 {
        if self.is_shared { self.block.start } else { self.block.launch_start }
    }

    /// Whether the running launch seems unable to write the buffer.
    pub(crate) fn is_read_only(&self) -> bool {
        let written = self.timeline.running().launch.written.as_ref().zip(self.allocation);
        written.is_some_and(|(written, id)| !written.contains(&id))
    }

    pub(in crate::check::race) fn record(&self, access: &WarpAccess<'_>, lane: usize) -> Record {
        Record::new(self.timeline.now(), access.site, access.class, self.warp.first_thread + lane as u32)
    }

    pub(in crate::check::race) fn conflict(&self, old: Record, offset: usize, flaw: Flaw) -> Option<Conflict> {
        let earlier = self.timeline.witness(old, self.is_private().then_some(self.block.index))?;
        Some(Conflict { flaw, ..Conflict::new(earlier, offset) })
    }

    /// If only a fence is missing between a flag's read and `lane` for an access to be before it: the place of that read.
    pub(in crate::check::race) fn unacquired(&self, record: Record, lane: usize) -> Option<u32> {
        let own = self.warp.lanes.get(lane).into_iter().flat_map(|lane| &lane.seen);
        let mut seen = own.chain(&self.warp.relay.seen).chain(&self.block.relay.seen);
        self.block.flag_read.filter(|_| seen.any(|seen| self.is_in(seen, record)))
    }

    pub(in crate::check::race) fn is_proxy_fenced(&self, record: Record, is_map: bool, lane: usize) -> bool {
        let space = if is_map { 2 } else { usize::from(!self.is_shared) };
        self.knows(lane, |it| it.proxy_fenced(space).is_some_and(|fenced| self.is_in(fenced, record)))
    }

    /// A quick test that an access of this block is before a proxy fence that is before the block's last barrier.
    #[inline]
    pub(in crate::check::race) fn fenced_for_block(&self) -> impl Fn(Record) -> bool {
        let (block, fenced) = (self.block, self.block.known.proxy_fenced(usize::from(!self.is_shared)));
        let times = move |warp| fenced.and_then(|fenced| fenced.of_warp(block.index, warp)).unwrap_or(&[0; WARP_SIZE]);
        let since = if self.is_private() { block.start } else { block.turn_start };
        let (of_all, last) = (times(WHOLE_BLOCK)[0], Cell::new((0, times(0))));
        move |record| {
            let (time, warp) = (record.time(), record.thread() / 32);
            if last.get().0 != warp {
                last.set((warp, times(warp)));
            }
            (since..block.barrier.min(of_all.max(last.get().1[record.lane()]))).contains(&time)
        }
    }

    /// Whether the block knows that an access of this launch, and the same by the next 15 lanes, are before it.
    #[inline(never)]
    pub(in crate::check::race) fn is_told_of_half(&self, record: Record) -> bool {
        let (time, known) = (record.time(), &self.block.known);
        let is_ours = |entry: &&Entry| entry.launch.operation.stamp == self.block.stamp && !self.is_shared;
        let Some(entry) = self.timeline.launch_at(time).filter(is_ours) else { return false };
        let covers = |warp| {
            let times =
                known.of_warp(entry.block_at(time), warp).and_then(|it| it.get(record.lane()..record.lane() + HALF));
            times.is_some_and(|times| times.iter().all(|&it| time < it))
        };
        let is_told = covers(WHOLE_BLOCK) || covers(record.thread() / 32);
        self.timeline.was_told.update(|was_told| was_told | is_told);
        is_told
    }

    /// Whether an access is of this launch, and in a clock.
    fn is_in(&self, known: &Trie, record: Record) -> bool {
        let (time, entry) = (record.time(), self.timeline.launch_at(record.time()));
        entry
            .filter(|entry| entry.launch.operation.stamp == self.block.stamp)
            .is_some_and(|entry| entry.agents(record).any(|agent| known.covers(entry.block_at(time), agent, time)))
    }

    /// Whether all of a piece of work happens before what `lane` does now.
    #[inline]
    pub(in crate::check::race) fn follows_work(&self, stamp: Stamp, lane: usize) -> bool {
        stamp != self.block.stamp
            && (self.timeline.running().launch.operation.clock.has(stamp) || self.knows(lane, |it| it.has_work(stamp)))
    }

    pub(in crate::check::race) fn follows_footprint(&self, old: &Footprint, lane: usize) -> bool {
        old.stamp != self.block.stamp
            && (self.follows_work(old.stamp, lane) || self.knows(lane, |it| old.is_known_to(it)))
    }

    /// Whether an access happens before what `lane` does now.
    #[inline]
    pub(in crate::check::race) fn precedes(&self, record: Record, lane: usize) -> bool {
        let (time, thread) = (record.time(), record.thread());
        let (stamp, block) = if self.is_private() || time >= self.block.turn_start {
            (self.block.stamp, self.block.index)
        } else {
            let Some(entry) = self.timeline.launch_at(time) else { return true };
            let stamp = entry.launch.operation.stamp;
            if self.follows_work(stamp, lane) {
                return true;
            }
            (stamp, entry.block_at(time))
        };
        let is_ours = stamp == self.block.stamp;
        if is_ours && block == self.block.index {
            let warp = self.warp;
            let is_synced = || time < warp.synced.max(warp.partly_synced.get(lane).map_or(0, |row| row[record.lane()]));
            if time < self.block.barrier
                || (thread & !31 == warp.first_thread && (record.lane() == lane || is_synced()))
            {
                return true;
            }
        }
        let tells_of = |agent| {
            self.knows(lane, |it| (is_ours && it.covers(block, agent, time)) || it.covers_in(stamp, block, agent, time))
        };
        let is_told = (is_ours && self.knows(lane, |it| it.plainly_covers((block, thread, time), LATEST_LEVELS)))
            || tells_of(thread)
            || self.timeline.launch_at(time).is_some_and(|entry| entry.agents(record).skip(1).any(tells_of));
        self.timeline.was_told.update(|was_told| was_told | is_told);
        is_told
    }

    #[inline(always)]
    fn knows(&self, lane: usize, tells: impl Fn(&Knowledge) -> bool) -> bool {
        tells(&self.block.known) || self.warp.lanes.get(lane).is_some_and(|lane| tells(&lane.known))
    }
}
