//! The order between launches, and what happened at each time.
//!
//! One counter runs through all launches. It ticks whenever a block takes its turn and at each synchronisation, so a
//! time belongs to one block of one launch, and old records never need clearing. A launch that is resumed has an entry for
//! each of its stretches.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use super::record::Record;
use super::{Exchange, HostAccess, Stamp, StreamClock};
use crate::Call;
use crate::address::AllocId;
use crate::class::Class;
use crate::program::Origin;
use crate::program::Program;

/// A piece of work in a stream.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub(crate) stamp: Stamp,
    /// All that it is ordered after, and itself.
    pub(crate) clock: StreamClock,
    pub(crate) call: Call,
}

pub(crate) struct LaunchRecord {
    pub(crate) operation: Operation,
    pub(crate) program: Arc<Program>,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    /// In blocks.
    pub(crate) cluster: [u32; 3],
    pub(crate) device: u32,
    pub(crate) descent: Descent,
    /// The buffers that it seems able to write. None if that may be any.
    pub(crate) written: Option<Vec<AllocId>>,
}

/// What a launch's order comes from.
#[derive(Clone)]
pub(crate) enum Descent {
    Stream,
    /// It may overlap the kernel ahead of it. Its threads come after this clock only once they have waited.
    Early(StreamClock),
    /// A kernel has launched it, at one of that program's places.
    Child(Arc<Program>, u32),
}

impl LaunchRecord {
    pub(crate) fn blocks(&self) -> u64 {
        self.grid.iter().map(|&side| u64::from(side)).product()
    }

    pub(crate) fn blocks_per_cluster(&self) -> u32 {
        self.cluster.iter().product()
    }

    pub(crate) fn clusters(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// The index in the grid of one block of a cluster.
    #[inline]
    pub(crate) fn block_of(&self, cluster: u64, rank: u32) -> u64 {
        if self.cluster == [1; 3] {
            return cluster;
        }
        let (corner, within) = (index_in(cluster, self.clusters()), index_in(rank.into(), self.cluster));
        let position = |axis: usize| u64::from(corner[axis] * self.cluster[axis] + within[axis]);
        (0..3).rfold(0, |index, axis| index * u64::from(self.grid[axis]) + position(axis))
    }

    pub(crate) fn are_in_one_cluster(&self, blocks: [u64; 2]) -> bool {
        let [a, b] = blocks.map(|block| index_in(block, self.grid));
        (0..3).all(|axis| a[axis] / self.cluster[axis] == b[axis] / self.cluster[axis])
    }
}

/// The position of a block in its grid, or of a thread in its block.
pub(crate) fn index_in(linear: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    if linear < x {
        return [linear as u32, 0, 0];
    }
    [linear % x, linear / x % y, linear / x / y].map(|index| index as u32)
}

pub(super) struct Entry {
    pub(super) start: u32,
    pub(super) launch: Arc<LaunchRecord>,
    pub(super) is_resumed: bool,
    /// When each turn began, and the block that took it.
    turns: Vec<(u32, u64)>,
    /// When copies that report to an `mbarrier` were seen to be done, and the agent that stands for that object.
    landings: Vec<(u32, u32)>,
}

impl Entry {
    /// Whoever knows of either is ordered after the access: its thread, and the agent of a copy that landed then.
    #[inline]
    pub(super) fn agents(&self, record: Record) -> impl Iterator<Item = u32> {
        let landing = self.landings.binary_search_by_key(&record.time(), |&(time, _)| time).ok();
        std::iter::once(record.thread()).chain(landing.map(|index| self.landings[index].1))
    }

    pub(super) fn block_at(&self, time: u32) -> u64 {
        let later = match self.turns.last() {
            Some(&(start, _)) if start <= time => self.turns.len(),
            _ => self.turns.partition_point(|&(start, _)| start <= time),
        };
        self.turns[later.saturating_sub(1)].1
    }

    #[inline(always)]
    pub(super) fn class(&self, record: Record) -> Class {
        self.launch.program.sites[record.site()].class
    }
}

#[derive(Default)]
pub(crate) struct Timeline {
    now: u32,
    /// The work that everything still to run is ordered after.
    settled: StreamClock,
    /// From the oldest launch that is not settled to the running one.
    launches: VecDeque<Entry>,
    pub(crate) exchange: Exchange,
    /// Whether the running launch has had an order that only a clock could tell.
    pub(super) was_told: Cell<bool>,
    /// How many launches a lock or flag has ordered something in, as it might not under another schedule.
    pub(crate) flag_orders: u64,
    /// How many helpers' work has been taken in.
    pub(crate) helpers: u64,
}

/// The earlier side of a race.
pub(crate) enum Witness {
    Thread(ThreadWitness),
    Host(Call, HostAccess),
}

pub(crate) struct ThreadWitness {
    pub(crate) launch: Arc<LaunchRecord>,
    pub(crate) site: usize,
    /// Its block and its index there. None if only the launch's footprint was kept.
    pub(crate) thread: Option<(u64, u32)>,
}

impl Witness {
    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::Thread(ThreadWitness { launch, site, .. }) => {
                launch.program.origin(launch.program.sites[*site].place)
            }
            Self::Host(call, _) => Origin::Call(*call),
        }
    }
}

impl Timeline {
    #[inline(always)]
    pub(crate) fn now(&self) -> u32 {
        self.now
    }

    /// Returns the new time, which is later than every access so far.
    #[inline(always)]
    pub(crate) fn tick(&mut self) -> u32 {
        self.now = (self.now + 1).min(Record::LAST_TIME);
        self.now
    }

    /// From here on races could be misjudged, so the run must end as unsupported.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.now == Record::LAST_TIME
    }

    pub(crate) fn begin_launch(&mut self, launch: Arc<LaunchRecord>, is_resumed: bool) {
        let start = self.tick();
        self.launches.push_back(Entry { start, launch, is_resumed, turns: Vec::new(), landings: Vec::new() });
    }

    /// One that goes on from this moment, and has only the running launch.
    pub(crate) fn for_helper(&self) -> Self {
        let Entry { start, launch, .. } = self.running();
        let (turns, landings) = Default::default();
        let entry = Entry { start: *start, launch: Arc::clone(launch), is_resumed: false, turns, landings };
        Self { now: self.now, launches: [entry].into(), ..Self::default() }
    }

    /// Adds what a helper has done since a time, and gives how much later it is here.
    pub(crate) fn append(&mut self, other: &Self, since: u32) -> u32 {
        let now = self.now.saturating_add(other.now - since).min(Record::LAST_TIME);
        let (delay, entry) = (now - other.now, self.launches.back_mut().expect("a launch is running"));
        entry.turns.extend(other.running().turns.iter().map(|&(time, block)| (time + delay, block)));
        (self.now, self.helpers) = (now, self.helpers + 1);
        delay
    }

    /// Gives the accesses of this moment to an agent too, and ends the moment.
    pub(super) fn note_landing(&mut self, agent: u32) {
        self.launches.back_mut().into_iter().for_each(|entry| entry.landings.push((self.now, agent)));
        self.tick();
    }

    pub(super) fn begin_turn(&mut self, block: u64) -> u32 {
        let now = self.tick();
        let Some(Entry { turns, .. }) = self.launches.back_mut() else { return now };
        match turns.last() {
            Some(&(start, last)) if last == block => start,
            _ => {
                turns.push((now, block));
                now
            }
        }
    }

    pub(crate) fn settle(&mut self, clock: &StreamClock) {
        self.settled.join(clock);
        while self.launches.front().is_some_and(|entry| self.is_settled(entry.launch.operation.stamp)) {
            self.launches.pop_front();
        }
        if self.launches.is_empty() && !self.exchange.is_empty() && !self.exchange.has_news_for(&self.settled) {
            self.exchange = Exchange::default();
        }
    }

    pub(super) fn is_settled(&self, stamp: Stamp) -> bool {
        self.settled.has(stamp)
    }

    /// Every access before this time is settled.
    #[inline(always)]
    pub(super) fn horizon(&self) -> u32 {
        self.launches.front().map_or(self.now + 1, |entry| entry.start)
    }

    #[inline(always)]
    pub(super) fn running(&self) -> &Entry {
        self.launches.back().expect("threads run only inside a launch")
    }

    /// None if that launch is settled.
    #[inline(always)]
    pub(super) fn launch_at(&self, time: u32) -> Option<&Entry> {
        match self.launches.back() {
            Some(last) if last.start <= time => Some(last),
            _ => self.launches.get(self.launches.partition_point(|entry| entry.start <= time).checked_sub(1)?),
        }
    }

    /// `block` is given where the record can be of no other.
    pub(super) fn witness(&self, record: Record, block: Option<u64>) -> Option<Witness> {
        let entry = self.launch_at(record.time())?;
        Some(Witness::Thread(ThreadWitness {
            launch: Arc::clone(&entry.launch),
            site: record.site(),
            thread: Some((block.unwrap_or_else(|| entry.block_at(record.time())), record.thread())),
        }))
    }
}
