//! What launches, streams and the host hand each other through flags in memory, beyond the order of their streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::order::MOST_BATCHES;
use super::{Flags, Knowledge, LaunchRecord, Operation, Stamp, StreamClock};
use crate::class::Scope;

#[derive(Default)]
pub(crate) struct Exchange {
    /// By address. Only [`Self::offers`] has it up to date.
    sorted: FxHashMap<u64, Offer>,
    /// What has yet to be offered, and how many batches that has.
    later: Vec<(Arc<LaunchRecord>, Flags)>,
    batches: usize,
    /// The work that has made them.
    offered_by: StreamClock,
    /// For each stream: what its work has acquired up to each count, which later work knows too.
    acquired: BTreeMap<u32, Vec<(u64, Knowledge)>>,
    /// What the host has acquired. All the work that runs from now on knows that too.
    pub(crate) host: Knowledge,
}

#[derive(Default)]
struct Offer {
    size: u8,
    device: u32,
    for_device: Knowledge,
    for_system: Knowledge,
}

impl Exchange {
    /// Offers what a launch has released.
    pub(super) fn offer(&mut self, launch: &LaunchRecord, flags: &mut Flags) {
        for (address, size, released) in flags.offers() {
            let offer = self.renew(&launch.operation, address, size);
            if std::mem::replace(&mut offer.device, launch.device) != launch.device {
                offer.for_device = offer.for_system.clone();
            }
            offer.for_device.learn(&released[0].exported(&launch.operation));
            offer.for_system.learn(&released[1].exported(&launch.operation));
        }
    }

    /// The same, once someone asks.
    pub(super) fn offer_later(&mut self, launch: Arc<LaunchRecord>, flags: Flags) {
        self.offered_by.advance(launch.operation.stamp);
        self.batches += flags.batches();
        self.later.push((launch, flags));
        if self.batches > MOST_BATCHES {
            self.offers();
        }
    }

    fn offers(&mut self) -> &mut FxHashMap<u64, Offer> {
        self.batches = 0;
        std::mem::take(&mut self.later).into_iter().for_each(|(launch, mut flags)| self.offer(&launch, &mut flags));
        &mut self.sorted
    }

    /// A stream has written a flag, after all its earlier work.
    pub(crate) fn signal(&mut self, operation: &Operation, address: u64, size: u8) {
        let known = self.with_work(&operation.clock);
        let offer = self.renew(operation, address, size);
        (offer.for_device, offer.for_system) = (known.clone(), known);
    }

    /// Whatever comes after a piece of work comes after this too, though its clock may have been made already.
    pub(crate) fn hand_on(&mut self, stamp: Stamp, clock: &StreamClock, mut known: Knowledge) {
        self.offered_by.join(clock);
        known.learn(&self.with_work(clock));
        self.note_acquired(stamp, &known);
    }

    pub(crate) fn offered_to_stream(&mut self, address: u64) -> Knowledge {
        self.offers().get(&address).map(|offer| offer.for_device.clone()).unwrap_or_default()
    }

    fn renew(&mut self, operation: &Operation, address: u64, size: u8) -> &mut Offer {
        self.offered_by.advance(operation.stamp);
        let offer = self.offers().entry(address).or_default();
        if offer.size != size {
            *offer = Offer { size, ..Offer::default() };
        }
        offer
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sorted.is_empty() && self.later.is_empty() && self.acquired.is_empty() && self.host.is_empty()
    }

    /// False if work with this clock could learn nothing from any offer.
    pub(super) fn has_news_for(&self, clock: &StreamClock) -> bool {
        !clock.covers(&self.offered_by)
    }

    /// What a strong read finds, with the scope that a fence needs to acquire it.
    pub(super) fn offered(&mut self, address: u64, size: u8, device: u32) -> Option<(Scope, &Knowledge)> {
        let offer = self.offers().get(&address).filter(|offer| offer.size == size)?;
        Some(if offer.device == device {
            (Scope::Device, &offer.for_device)
        } else {
            (Scope::System, &offer.for_system)
        })
    }

    /// The host cannot be told to have read a flag with another size, so any will do.
    pub(crate) fn offered_to_host(&mut self, address: u64) -> Knowledge {
        self.offers().get(&address).map(|offer| offer.for_system.clone()).unwrap_or_default()
    }

    pub(super) fn note_acquired(&mut self, Stamp { stream, count }: Stamp, known: &Knowledge) {
        if !known.is_empty() {
            let history = self.acquired.entry(stream).or_default();
            let mut all = history.last().map(|(_, earlier)| earlier.clone()).unwrap_or_default();
            all.learn(known);
            history.push((count, all));
        }
    }

    /// What work with this clock knows besides the clock.
    pub(crate) fn inherited(&self, clock: &StreamClock) -> Knowledge {
        let mut known = self.host.clone();
        for (&stream, history) in &self.acquired {
            let done = clock.get(stream);
            history[..history.partition_point(|&(count, _)| count <= done)].last().inspect(|(_, it)| known.learn(it));
        }
        known
    }

    /// The same, and the clock.
    pub(crate) fn with_work(&self, clock: &StreamClock) -> Knowledge {
        let mut known = self.inherited(clock);
        known.learn(&Knowledge::of_work(clock.clone()));
        known
    }
}
