//! Finds volatile data that is handed over by a flag with no fence.
//!
//! Volatile accesses are strong and so never race. But a thread that has seen a flag may still read an old value of what was
//! written before the flag, unless something orders the two.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::record::Record;
use super::{Conflict, Flaw, Order, WarpAccess};
use crate::lanes::{LaneIter, Row};

/// More addresses than this are forgotten, which loses only a warning.
const MOST_SIGNALS: usize = 1 << 20;
const MOST_SIGHTINGS: usize = 8;

/// The latest strong write of each address, in a launch's global memory or in a cluster's shared memory.
#[derive(Default)]
pub(crate) struct Signals {
    by_address: FxHashMap<u64, Signal>,
    /// Those of aligned words of shared memory, by variable. Earlier clusters' stay, and are told by their time.
    by_word: Vec<Vec<Signal>>,
}

#[derive(Clone, Copy)]
struct Signal {
    record: Record,
    block: u64,
    /// When its block had last passed a barrier.
    barrier: u32,
    number: u64,
}

/// The latest signals that a block's threads have read.
#[derive(Default)]
pub(crate) struct Sightings(VecDeque<Sighting>);

struct Sighting {
    address: u64,
    signal: Signal,
    reader: Record,
    place: u32,
}

#[inline(always)]
fn shared_word(address: u64, order: &Order<'_>) -> Option<(usize, usize)> {
    (order.is_shared && address.is_multiple_of(4)).then_some(((address >> 32) as usize, address as u32 as usize / 4))
}

impl Signal {
    fn comes_before(&self, flag: &Self) -> bool {
        self.block == flag.block
            && self.number < flag.number
            && (self.record.thread() == flag.record.thread() || self.record.time() < flag.barrier)
    }
}

impl Signals {
    pub(crate) fn clear(&mut self) {
        self.by_address.clear();
    }

    /// `count` is of the launch's strong writes.
    pub(crate) fn write(
        &mut self,
        base: u64,
        (access, lanes): (&WarpAccess<'_>, LaneIter),
        order: &Order<'_>,
        count: &mut u64,
    ) {
        let (block, barrier, mut scratch) = (order.block.index, order.block.barrier, Row::ZERO);
        let ((origin, row), first) = (access.offsets.each(&mut scratch), order.record(access, 0));
        let mut signal = Signal { record: Record(0), block, barrier, number: *count };
        let mut words = shared_word(base, order).map(|(variable, _)| {
            self.by_word.resize_with(self.by_word.len().max(variable + 1), Vec::new);
            &mut self.by_word[variable]
        });
        for lane in lanes {
            let offset = origin + row[lane] as usize;
            (signal.record, signal.number) = (first.in_lane(lane), signal.number + 1);
            if let Some(words) = words.as_mut().filter(|_| offset.is_multiple_of(4)) {
                if words.len() <= offset / 4 {
                    words.resize(offset / 4 + 1, Signal { record: Record(0), ..signal });
                }
                words[offset / 4] = signal;
            } else {
                if self.by_address.len() == MOST_SIGNALS {
                    self.by_address.clear();
                }
                self.by_address.insert(base + offset as u64, signal);
            }
        }
        *count = signal.number;
    }

    /// A strong read at a place. Gives the write that it may miss, if it is of `volatile` data.
    #[inline(always)]
    pub(crate) fn read(
        &self,
        (address, is_volatile): (u64, bool),
        (access, lane, place): (&WarpAccess<'_>, usize, impl FnOnce() -> u32),
        order: &Order<'_>,
        Sightings(sightings): &mut Sightings,
    ) -> Option<Conflict> {
        let (block, signal) = (
            order.block.index,
            match shared_word(address, order) {
                Some((variable, word)) => {
                    *self.by_word.get(variable)?.get(word).filter(|it| it.record.time() >= order.owners_start())?
                }
                None => *self.by_address.get(&address)?,
            },
        );
        if signal.block == block && signal.record.thread() & !31 == order.warp.first_thread {
            return None;
        }
        let tells_of_it = |flag: &&Sighting| {
            flag.address != address && signal.comes_before(&flag.signal) && order.precedes(flag.reader, lane)
        };
        let flag = (is_volatile && !order.precedes(signal.record, lane))
            .then(|| sightings.iter().rfind(tells_of_it).map(|it| it.place).or(order.unacquired(signal.record, lane)))
            .flatten();
        if sightings.back().is_none_or(|last| last.signal.number != signal.number) {
            if sightings.len() == MOST_SIGHTINGS {
                sightings.pop_front();
            }
            sightings.push_back(Sighting { address, signal, reader: order.record(access, lane), place: place() });
        }
        order.conflict(signal.record, access.offsets.start(lane), Flaw::Unfenced(flag?))
    }
}
