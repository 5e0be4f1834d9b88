//! What each thread is ordered after, and how synchronisation changes that.
//!
//! The common orders are single numbers: the time of the block's last barrier and of the warp's last `__syncwarp`.
//! Only fences, acquires, releases and counted barriers make [`Knowledge`].

mod flags;
mod view;

use std::cell::Cell;

use rustc_hash::FxHashMap;

pub(super) use self::flags::MOST_BATCHES;
pub(crate) use self::flags::{Flags, HostStore, LaunchOrder};
pub(crate) use self::view::Order;
use super::fences::{Fence, Fences};
use super::knowledge::Release;
use super::trie::AGENTS;
use super::{Knowledge, Stamp, Timeline};
use crate::class::Scope;
use crate::lanes::{Lanes, Row, WARP_SIZE};

#[derive(Default)]
pub(crate) struct BlockOrder {
    /// The block's position in the grid.
    pub(crate) index: u64,
    /// When its launch began or was last resumed, and that launch's stamp.
    launch_start: u32,
    pub(super) stamp: Stamp,
    /// When its cluster started.
    start: u32,
    /// No other block has run since this time.
    pub(super) turn_start: u32,
    /// Every access of this block before this time is ordered before all of its threads.
    pub(super) barrier: u32,
    /// What all of its threads know of other blocks.
    known: Knowledge,
    relay: Relay,
    /// Its cluster's position among the others, if that has several blocks.
    pub(super) cluster: Option<u64>,
    /// Whether other blocks can touch its shared memory.
    is_visited: bool,
    /// Whether the kernel has anything of block or cluster scope.
    has_narrow_scopes: bool,
    /// Whether it has made a strong write of global memory since its last barrier, if volatile data is followed.
    pub(crate) has_signalled: bool,
    /// The place where one of its threads last read a flag that had something to acquire.
    pub(crate) flag_read: Option<u32>,
    /// For each `mbarrier` with copies: its agent, and the copies that have been seen to be done.
    landings: FxHashMap<u64, (u32, Knowledge)>,
}

/// What a barrier hands on for `fence.sc`, by scope.
///
/// Such a fence that is before the write of a flag cannot come after one that follows the read of it (PTX ISA, "Fence-SC
/// Order"). So the two synchronise, though other threads wrote and read the flag.
#[derive(Clone, Default)]
pub(crate) struct Relay {
    /// What those fences have released, for a strong write to carry.
    fenced: [Knowledge; 4],
    /// What strong reads have seen, for such a fence to acquire.
    seen: [Knowledge; 4],
}

impl Relay {
    pub(crate) fn learn(&mut self, other: &Self) {
        Knowledge::learn_each(self.fenced.iter_mut().zip(&other.fenced).chain(self.seen.iter_mut().zip(&other.seen)));
    }
}

#[derive(Default)]
pub(crate) struct WarpOrder {
    pub(crate) first_thread: u32,
    /// Every access of this warp before this time is ordered before all of its lanes.
    pub(super) synced: u32,
    /// After a `__syncwarp` of part of the warp: for each lane, the same for each other lane.
    partly_synced: Vec<Row>,
    /// Empty until a lane acquires, or reads a flag.
    lanes: Vec<LaneOrder>,
    fences: Fences,
    /// What its lanes have yet to hand on, and what has been handed to all of them.
    unrelayed: Relay,
    relay: Relay,
    has_seen_more: bool,
    last_release: Cell<u32>,
}

/// The array is indexed by [`Scope`].
#[derive(Clone, Default)]
struct LaneOrder {
    known: Knowledge,
    /// What its strong reads have seen, for a later fence of at least that scope to acquire.
    seen: [Knowledge; 4],
}

impl BlockOrder {
    /// `start` is a new time, and the same for the whole cluster.
    pub(crate) fn start(&mut self, [index, cluster]: [u64; 2], start: u32, launch: &LaunchOrder, timeline: &Timeline) {
        let (record, known) = (&timeline.running().launch, launch.inherited.clone());
        let (stamp, cluster) = (record.operation.stamp, (record.cluster != [1; 3]).then_some(cluster));
        let is_visited = (cluster.is_some() && record.program.maps_ranks) || record.program.tensor_memory.is_some();
        *self = Self { index, start, barrier: start, stamp, known, cluster, is_visited, ..Self::default() };
        self.has_narrow_scopes = record.program.has_narrow_scopes;
    }

    pub(crate) fn begin_turn(&mut self, timeline: &mut Timeline) {
        self.launch_start = timeline.running().start;
        self.turn_start = timeline.begin_turn(self.index);
    }

    /// For a unit that works for the block on its own. It counts as a block with that index, of which no thread knows anything yet.
    pub(crate) fn agent(&self, index: u64) -> Self {
        let Self { start, stamp, cluster, is_visited, .. } = *self;
        Self { index, start, barrier: start, stamp, cluster, is_visited, ..Self::default() }
    }

    /// An agent's next job comes after its last, and after what the thread that issues it knows.
    pub(crate) fn take_job(&mut self, issuer: &Knowledge, timeline: &mut Timeline) {
        self.known.learn(issuer);
        self.begin_turn(timeline);
    }

    pub(crate) fn end_job(&mut self, timeline: &mut Timeline) {
        self.barrier = timeline.tick();
    }

    /// All that is ordered before every one of its threads.
    pub(crate) fn released(&self) -> Knowledge {
        let mut known = self.known.clone();
        known.learn_of_block(self.index, self.barrier);
        known
    }

    /// A barrier that every thread has waited at. One that has exited counts, as on hardware.
    pub(crate) fn pass_barrier<'a>(&mut self, warps: impl Iterator<Item = &'a mut WarpOrder>, timeline: &mut Timeline) {
        (self.barrier, self.has_signalled) = (timeline.tick(), false);
        for warp in warps.filter(|warp| warp.takes_part()) {
            self.known.learn_all(warp.lanes.iter().map(|lane| &lane.known));
            warp.lanes.iter_mut().for_each(|lane| lane.known = Knowledge::default());
            self.relay.learn(warp.gather_relay());
            warp.relay = Relay::default();
        }
    }

    /// The accesses of this moment are those of copies that reported to an `mbarrier`.
    /// The first `mbarrier`'s agent stands for them, and a wait for any tells of it.
    pub(crate) fn note_landing(&mut self, mbarriers: impl Iterator<Item = u64>, timeline: &mut Timeline) {
        let mut first = None;
        for mbarrier in mbarriers {
            let unused = AGENTS.start + (self.landings.len() % AGENTS.len()) as u32;
            let (own, known) = self.landings.entry(mbarrier).or_insert((unused, Knowledge::default()));
            let agent = *first.get_or_insert_with(|| {
                timeline.note_landing(*own);
                *own
            });
            known.learn_of_lanes(self.index, agent / 32, Lanes::only(agent as usize % WARP_SIZE), [timeline.now(), 0]);
        }
    }

    /// What a thread learns of those copies by waiting for the `mbarrier` itself.
    pub(crate) fn landed(&self, mbarrier: u64) -> Option<&Knowledge> {
        self.landings.get(&mbarrier).map(|(_, known)| known)
    }
}

impl WarpOrder {
    #[inline(always)]
    pub(crate) fn restart(&mut self) {
        self.partly_synced.clear();
        if self.takes_part() {
            self.lanes.clear();
            self.fences.clear();
            (self.unrelayed, self.relay, self.has_seen_more) = Default::default();
        }
    }

    /// Whether any lane has acquired, read a flag or fenced.
    #[inline(always)]
    fn takes_part(&self) -> bool {
        !(self.lanes.is_empty() && self.fences.is_empty())
    }

    /// For when its lanes meet.
    pub(crate) fn gather_relay(&mut self) -> &Relay {
        if std::mem::take(&mut self.has_seen_more) {
            for lane in self.lanes.iter().rev() {
                Knowledge::learn_each(self.relay.seen.iter_mut().zip(&lane.seen));
            }
        }
        self.relay.learn(&std::mem::take(&mut self.unrelayed));
        &self.relay
    }

    /// For lanes that a barrier with a thread count lets through.
    pub(crate) fn pass_counted(&mut self, lanes: Lanes, known: &Knowledge, relay: &Relay) {
        if lanes.any() && !known.is_empty() {
            self.acquire(lanes, known);
            self.relay.learn(relay);
        }
    }

    /// Gives what the lane knew, beyond its block and its warp.
    pub(crate) fn replace_known(&mut self, lane: usize, known: Knowledge) -> Knowledge {
        std::mem::replace(&mut self.lane_mut(lane).known, known)
    }

    /// Goes on as if the fence that a finding asks for were there, so that its absence is one finding.
    pub(crate) fn assume_fence(&mut self, block: &mut BlockOrder) {
        block.relay.seen.iter().for_each(|seen| block.known.learn(seen));
        for LaneOrder { known, seen, .. } in &mut self.lanes {
            seen.iter().chain(&self.relay.seen).for_each(|seen| known.learn(seen));
        }
    }

    fn lane_mut(&mut self, lane: usize) -> &mut LaneOrder {
        if self.lanes.is_empty() {
            self.lanes.resize_with(WARP_SIZE, LaneOrder::default);
        }
        &mut self.lanes[lane]
    }

    /// `__syncwarp`. `all` is every lane that the warp began with.
    pub(crate) fn sync(&mut self, lanes: Lanes, all: Lanes, timeline: &mut Timeline) {
        let now = timeline.tick();
        if lanes == all {
            self.synced = now;
        } else {
            let times = self.times(lanes, now);
            self.partly_synced.resize(WARP_SIZE, Row::ZERO);
            lanes.iter().for_each(|lane| self.partly_synced[lane] = times);
        }
        if self.takes_part() {
            let mut known = Knowledge::default();
            self.add_known(lanes, &mut known);
            self.acquire(lanes, &known);
            self.gather_relay();
        }
    }

    /// How much of each lane's past is ordered before any of `lanes`.
    fn times(&self, lanes: Lanes, now: u32) -> Row {
        let own = Row::from_fn(|lane| if lanes.has(lane) { now } else { self.synced });
        let rows = lanes.iter().filter_map(|lane| self.partly_synced.get(lane));
        rows.fold(own, |times, row| Row::from_fn(|lane| times[lane].max(row[lane])))
    }

    fn add_known(&self, lanes: Lanes, known: &mut Knowledge) {
        known.learn_all(lanes.iter().filter_map(|lane| self.lanes.get(lane)).map(|lane| &lane.known));
    }

    /// All that is ordered before any of `lanes` at this moment.
    pub(crate) fn release(&self, lanes: Lanes, block: &BlockOrder, timeline: &mut Timeline) -> Knowledge {
        self.release_with(block.released(), lanes, block, timeline)
    }

    /// The same, given what the block releases.
    fn release_with(
        &self,
        mut known: Knowledge,
        lanes: Lanes,
        block: &BlockOrder,
        timeline: &mut Timeline,
    ) -> Knowledge {
        self.last_release.set(timeline.now());
        self.add_known(lanes, &mut known);
        match self.partly_synced.is_empty() {
            true => known.learn_of_lanes(block.index, self.first_thread / 32, lanes, [timeline.tick(), self.synced]),
            false => known.learn_of_warp(block.index, self.first_thread / 32, &self.times(lanes, timeline.tick())),
        }
        known
    }

    #[inline]
    pub(crate) fn acquire(&mut self, lanes: Lanes, known: &Knowledge) {
        if !known.is_empty() && lanes.any() {
            self.lane_mut(0);
            let chosen = self.lanes.iter_mut().enumerate().filter(|&(lane, _)| lanes.has(lane));
            Knowledge::learn_each(chosen.map(|(_, lane)| (&mut lane.known, known)));
        }
    }

    /// What a relaxed arrival at the cluster's barrier carries: that the block has started, and what fences have released.
    pub(crate) fn relaxed_arrival(&self, lanes: Lanes, block: &BlockOrder) -> Knowledge {
        let mut known = Knowledge::default();
        known.learn_of_block(block.index, block.start);
        lanes.iter().for_each(|lane| self.carry(&mut known, (lane, Scope::Cluster), None, block));
        known
    }

    pub(crate) fn fence_proxy(&mut self, lanes: Lanes, spaces: [bool; 3], block: &BlockOrder, timeline: &mut Timeline) {
        let of_block = block.released();
        // One clock serves lanes that know the same, if whoever comes to be after a lane's access must be after its fence too.
        if self.last_release.get() < self.synced.max(block.barrier)
            && self.partly_synced.is_empty()
            && self.lanes.iter().all(|lane| lane.known.is_same(&self.lanes[0].known))
        {
            let past = self.release_with(of_block, lanes, block, timeline);
            return self.acquire(lanes, &Knowledge::of_proxy_fence(&past, spaces));
        }
        for lane in lanes.iter() {
            let past = self.release_with(of_block.clone(), Lanes::only(lane), block, timeline);
            self.lane_mut(lane).known.learn(&Knowledge::of_proxy_fence(&past, spaces));
        }
    }

    pub(crate) fn fence(
        &mut self,
        lanes: Lanes,
        scope: Scope,
        [acquires, releases, is_sequential]: [bool; 3],
        block: &BlockOrder,
        timeline: &mut Timeline,
    ) {
        let of_block = releases.then(|| block.released());
        for level in (0..=scope as usize).filter(|_| is_sequential) {
            self.acquire(lanes, &block.relay.seen[level]);
            self.acquire(lanes, &self.relay.seen[level].clone());
        }
        for lane in lanes.iter().take(if acquires { self.lanes.len() } else { 0 }) {
            let LaneOrder { known, seen } = &mut self.lanes[lane];
            seen[..=scope as usize].iter_mut().for_each(|seen| known.learn(&std::mem::take(seen)));
        }
        if let Some(of_block) = &of_block {
            self.note_fences(lanes, scope, (of_block, block), timeline);
        }
        if let Some(of_block) = of_block.filter(|_| is_sequential) {
            let released = self.release_with(of_block, lanes, block, timeline);
            Knowledge::learn_each(self.unrelayed.fenced[..=scope as usize].iter_mut().map(|it| (it, &released)));
        }
    }

    fn note_fences(
        &mut self,
        mut lanes: Lanes,
        scope: Scope,
        (of_block, block): (&Knowledge, &BlockOrder),
        timeline: &mut Timeline,
    ) {
        self.fences.make_way(lanes, scope);
        self.last_release.set(timeline.now());
        let times = [timeline.tick(), self.synced];
        while lanes.any() {
            let (first, mut known) = (Lanes::only(lanes.first()), of_block.clone());
            let alike = match self.lanes.get(lanes.first()) {
                _ if !self.partly_synced.is_empty() => {
                    known.learn_of_warp(block.index, self.first_thread / 32, &self.times(first, times[0]));
                    first
                }
                Some(own) => Lanes(
                    lanes.iter().take_while(|&it| self.lanes[it].known.is_same(&own.known)).map(|it| 1 << it).sum(),
                ),
                None => lanes,
            };
            self.add_known(first, &mut known);
            let release = Release { known, block: block.index, warp: self.first_thread / 32, times }.into();
            self.fences.push(Fence { lanes: alike, scope, release });
            lanes -= alike;
        }
    }
}
