//! What strong writes release and strong reads acquire, within a launch and between it and other work.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{BlockOrder, LaneOrder, Order, WarpOrder};
use crate::address::AllocId;
use crate::check::race::knowledge::Release;
use crate::check::race::record::Record;
use crate::check::race::{Descent, Knowledge, StreamClock, Timeline, WarpAccess};
use crate::class::{Class, Effect, Scope};
use crate::lanes::{LaneIter, Row, WARP_SIZE};

/// No more batches than this wait in a launch, or in all the launches that have ended.
pub(in crate::check::race) const MOST_BATCHES: usize = 1 << 17;

/// What strong writes have released (PTX ISA, "Release and Acquire Patterns").
#[derive(Default)]
pub(crate) struct Flags {
    /// Only [`Self::by_address`] has it up to date.
    sorted: FxHashMap<u64, Flag>,
    batches: Vec<Batch>,
    /// By the start of each buffer that has any: an address that none is below, and one that none is above.
    buffers: FxHashMap<u64, [u64; 2]>,
}

/// A warp's atomics after one fence. They are sorted by address only if someone asks, as mostly nobody does of counters.
struct Batch {
    release: Rc<Release>,
    class: Class,
    /// Lane 0's.
    observer: Option<Record>,
    lanes: LaneIter,
    origin: u64,
    offsets: [u32; WARP_SIZE],
}

#[derive(Clone, Default)]
struct Flag {
    /// Only accesses of the same size synchronise.
    size: u8,
    for_system: Knowledge,
    for_device: Knowledge,
    /// By the index of a block, and by the complement of that of a cluster.
    for_block: ByBlock,
    /// The only thread that has written since the flag was last replaced, if there is just one.
    sole_writer: Option<(u64, u32)>,
    /// Its latest write, if that was an `atom` for the whole device. It has observed every atomic before it.
    observer: Option<Record>,
}

/// A map that needs no memory of its own for one entry, as a flag in shared memory mostly has.
#[derive(Clone, Default)]
struct ByBlock(Option<(u64, Knowledge)>, FxHashMap<u64, Knowledge>);

impl ByBlock {
    fn get(&self, key: u64) -> Option<&Knowledge> {
        self.0.as_ref().filter(|first| first.0 == key).map(|first| &first.1).or_else(|| self.1.get(&key))
    }

    fn entry(&mut self, key: u64) -> &mut Knowledge {
        match self.0.get_or_insert((key, Knowledge::default())) {
            (first, known) if *first == key => known,
            _ => self.1.entry(key).or_default(),
        }
    }
}

impl Flag {
    /// Whether a write ends what has been released through it.
    #[inline(always)]
    fn is_ended_by(&self, class: Class, writer: (u64, u32)) -> bool {
        self.size != class.size || (class.effect != Effect::Update && self.sole_writer != Some(writer))
    }

    /// For a write that carries something.
    #[inline(always)]
    fn renew(&mut self, class: Class, writer: (u64, u32), observer: Option<Record>) {
        if self.is_ended_by(class, writer) {
            *self = Self { size: class.size, sole_writer: Some(writer), ..Self::default() };
        }
        (self.sole_writer, self.observer) = (self.sole_writer.filter(|&sole| sole == writer), observer);
    }
}

impl Flags {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.sorted.is_empty() && self.batches.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.sorted.clear();
        self.batches.clear();
        self.buffers.clear();
    }

    pub(crate) fn has_any_in(&self, buffer: u64) -> bool {
        self.buffers.contains_key(&buffer)
    }

    pub(crate) fn may_have(&self, buffer: u64, addresses: RangeInclusive<u64>) -> bool {
        self.buffers.get(&buffer).is_some_and(|[least, most]| least <= addresses.end() && addresses.start() <= most)
    }

    /// Offers at one address what has been released at another.
    pub(crate) fn forward(&mut self, from: u64, to: u64) {
        let flags = self.by_address();
        flags.extend(flags.get(&from).cloned().map(|flag| (to, flag)));
    }

    /// After a weak write, whoever reads the address learns nothing.
    pub(crate) fn overwrite(&mut self, address: u64) {
        self.by_address().remove(&address);
    }

    pub(in crate::check::race) fn batches(&self) -> usize {
        self.batches.len()
    }

    /// Each address that has something for the whole device: with its size, that, and what it has for the system.
    pub(in crate::check::race) fn offers(&mut self) -> impl Iterator<Item = (u64, u8, [&Knowledge; 2])> {
        let flags = self.by_address().iter().filter(|(_, flag)| !flag.for_device.is_empty());
        flags.map(|(&address, flag)| (address, flag.size, [&flag.for_device, &flag.for_system]))
    }

    #[inline(always)]
    fn by_address(&mut self) -> &mut FxHashMap<u64, Flag> {
        if !self.batches.is_empty() {
            self.sort_batches();
        }
        &mut self.sorted
    }

    #[inline(never)]
    fn sort_batches(&mut self) {
        for Batch { release, class, observer, lanes, origin, offsets } in self.batches.drain(..) {
            for lane in lanes {
                let flag = self.sorted.entry(origin + u64::from(offsets[lane])).or_default();
                flag.renew(
                    class,
                    (release.block, release.warp * 32 + lane as u32),
                    observer.map(|it| it.in_lane(lane)),
                );
                flag.for_device.learn_of_lane(&release, lane);
                if class.scope >= Some(Scope::System) {
                    flag.for_system.learn_of_lane(&release, lane);
                }
            }
        }
    }
}

/// What a launch knows of the work outside it, and hands on to that.
#[derive(Default)]
pub(crate) struct LaunchOrder {
    /// What it has released through global memory.
    pub(crate) flags: Flags,
    /// What all its threads know from their start.
    pub(crate) inherited: Knowledge,
    /// What `griddepcontrol.wait` adds.
    pub(crate) dependency: Knowledge,
    /// What a flag in the host's memory may tell.
    from_host: Knowledge,
    /// What some of those tell more exactly, since we saw the host store them.
    pub(crate) host_stores: Vec<HostStore>,
    /// All that its strong reads have seen of other work. The end of a launch acquires that.
    seen: Knowledge,
    /// Whether any flag could tell it of other work.
    pub(crate) has_news: bool,
    pub(crate) has_read_flag: bool,
}

pub(crate) struct HostStore {
    pub(crate) buffer: AllocId,
    pub(crate) address: u64,
    /// As it was when the launch was resumed.
    pub(crate) value: Vec<u8>,
    pub(crate) released: Knowledge,
}

impl LaunchOrder {
    /// For when the host may have stored a flag unseen: every thread may know all that the host has done.
    pub(crate) fn trust_host<'a>(&mut self, blocks: impl Iterator<Item = &'a mut BlockOrder>) {
        let all = blocks.map(|block| &mut block.known).chain([&mut self.inherited, &mut self.seen]);
        all.for_each(|known| known.learn(&self.from_host));
    }

    /// For each stretch of the running launch. `host` is what the host has waited for.
    pub(crate) fn begin(&mut self, timeline: &Timeline, host: &StreamClock) {
        let (running, exchange) = (timeline.running(), &timeline.exchange);
        let clock = &running.launch.operation.clock;
        if !running.is_resumed {
            self.inherited.learn(&exchange.inherited(clock));
            if let Descent::Early(whole) = &running.launch.descent {
                self.dependency = exchange.with_work(whole);
            }
        }
        if running.is_resumed || !clock.covers(host) {
            self.from_host = exchange.with_work(host);
        }
        self.has_news = exchange.has_news_for(clock) || !self.from_host.is_empty();
    }

    pub(crate) fn end(&mut self, timeline: &mut Timeline, is_for_good: bool) {
        let launch = Arc::clone(&timeline.running().launch);
        match is_for_good && self.flags.batches() > 0 {
            true => timeline.exchange.offer_later(Arc::clone(&launch), std::mem::take(&mut self.flags)),
            false => timeline.exchange.offer(&launch, &mut self.flags),
        }
        timeline.exchange.note_acquired(launch.operation.stamp, &self.seen);
        timeline.flag_orders += u64::from(timeline.was_told.take() && self.has_read_flag);
    }

    /// What [`WarpOrder::read_flag`] is for the launch's own flags, this is for those of other work and of the host.
    pub(crate) fn read_news(
        &mut self,
        (warp, lane): (&mut WarpOrder, usize),
        timeline: &mut Timeline,
        (address, is_on_host): (u64, bool),
        (scope, size): (Scope, u8),
        acquires: bool,
    ) {
        let device = timeline.running().launch.device;
        let offered = timeline.exchange.offered(address, size, device);
        let stored = self.host_stores.iter().find(|store| store.address == address);
        let from_host = stored.map_or(&self.from_host, |store| &store.released);
        for (needed, offer) in offered.into_iter().chain(is_on_host.then_some((Scope::System, from_host))) {
            if scope >= needed {
                let LaneOrder { known, seen, .. } = warp.lane_mut(lane);
                if acquires { known } else { &mut seen[needed as usize] }.learn(offer);
                self.seen.learn(offer);
                warp.has_seen_more |= !acquires;
            }
        }
    }
}

impl WarpOrder {
    /// A strong read, or the reading half of an atomic. False if nothing has been released there.
    pub(crate) fn read_flag(
        &mut self,
        lane: usize,
        flags: &mut Flags,
        address: u64,
        (scope, size): (Scope, u8),
        acquires: bool,
        block: &BlockOrder,
    ) -> bool {
        let Some(flag) = flags.by_address().get(&address).filter(|flag| flag.size == size) else { return false };
        self.has_seen_more |= !acquires;
        let cluster = block.cluster.filter(|_| scope >= Scope::Cluster).and_then(|it| flag.for_block.get(!it));
        let offers =
            [flag.for_block.get(block.index), cluster, Some(&flag.for_device).filter(|_| scope >= Scope::Device)];
        let LaneOrder { known, seen, .. } = self.lane_mut(lane);
        for (seen, offer) in seen.iter_mut().zip(offers) {
            if let Some(offer) = offer {
                if acquires { known.learn(offer) } else { seen.learn(offer) }
            }
        }
        true
    }

    /// Adds what a lane's strong write carries within a scope, given what it releases itself.
    #[inline(always)]
    pub(super) fn carry(
        &self,
        holder: &mut Knowledge,
        (lane, scope): (usize, Scope),
        release: Option<&Knowledge>,
        block: &BlockOrder,
    ) {
        if let Some(release) = release {
            holder.learn(release);
        } else if let Some(fence) = self.fences.latest(lane, scope) {
            holder.learn_of_lane(&fence.release, lane);
        }
        holder.learn(&self.relay.fenced[scope as usize]);
        holder.learn(&block.relay.fenced[scope as usize]);
    }

    /// False if no lane is [`Self::is_fenced`].
    #[inline(always)]
    pub(crate) fn may_be_fenced(&self, block: &BlockOrder) -> bool {
        !self.fences.is_empty() || self.is_fenced(0, block)
    }

    /// Whether a strong write of the lane carries anything though it releases nothing itself.
    #[inline(always)]
    fn is_fenced(&self, lane: usize, block: &BlockOrder) -> bool {
        self.fences.latest(lane, Scope::Block).is_some() || self.is_relayed(block)
    }

    #[inline(always)]
    fn is_relayed(&self, block: &BlockOrder) -> bool {
        !(self.relay.fenced[0].is_empty() && block.relay.fenced[0].is_empty())
    }

    /// The fast path of [`Self::write_flag`], for atomics in a buffer that carry one fence to the whole device, and nothing else.
    pub(crate) fn write_batch(
        &self,
        (access, first_lane, observes): (&WarpAccess<'_>, u32, bool),
        (flags, buffer): (&mut Flags, u64),
        (block, time): (&BlockOrder, u32),
    ) -> Option<()> {
        let (class, lanes) = (access.class, access.lanes);
        let scope = class.scope.filter(|&scope| scope >= Scope::Device && class.effect == Effect::Update)?;
        let has_more = block.cluster.is_some() || block.has_narrow_scopes || self.is_relayed(block);
        let release =
            Rc::clone(&self.fences.last_of_all(lanes, scope).filter(|_| !has_more && lanes.count() > 1)?.release);
        let mut scratch = Row::ZERO;
        let (origin, &Row(offsets)) = access.offsets.each(&mut scratch);
        let origin = buffer + origin as u64;
        let observer = observes.then(|| Record::new(time, access.site, class, self.first_thread));
        if flags.batches() == MOST_BATCHES {
            flags.sort_batches();
        }
        flags.buffers.insert(buffer, [0, u64::MAX]);
        flags.batches.push(Batch { release, class, observer, lanes: lanes.iter_from(first_lane), origin, offsets });
        Some(())
    }

    /// A strong write. An atomic continues what others released, and a store ends that. `observes` says that it reads too.
    #[inline(always)]
    pub(crate) fn write_flag(
        &self,
        (access, lane, observes): (&WarpAccess<'_>, usize, bool),
        (flags, address): (&mut Flags, u64),
        release: Option<&Knowledge>,
        (block, time): (&BlockOrder, u32),
    ) {
        let (class @ Class { scope, .. }, thread) = (access.class, self.first_thread + lane as u32);
        let writer = (block.index, thread);
        let observer =
            (observes && scope >= Some(Scope::Device)).then(|| Record::new(time, access.site, class, thread));
        if release.is_none() && !self.is_fenced(lane, block) {
            match flags.by_address().get_mut(&address) {
                Some(flag) if flag.is_ended_by(class, writer) => flags.overwrite(address),
                Some(flag) => flag.observer = observer,
                None => {}
            }
            return;
        }
        flags.sort_batches();
        let flag = flags.sorted.entry(address).or_insert_with(|| {
            let hull = flags.buffers.entry(address - access.bytes(lane).start as u64).or_insert([address; 2]);
            // What is forwarded stays within the flag's own bytes.
            *hull = [hull[0].min(address), hull[1].max(address + u64::from(class.size) - 1)];
            Flag::default()
        });
        flag.renew(class, writer, observer);
        if let Some(cluster) = block.cluster.filter(|_| scope >= Some(Scope::Cluster)) {
            self.carry(flag.for_block.entry(!cluster), (lane, Scope::Cluster), release, block);
        }
        if block.has_narrow_scopes {
            self.carry(flag.for_block.entry(block.index), (lane, Scope::Block), release, block);
        }
        if scope >= Some(Scope::Device) {
            self.carry(&mut flag.for_device, (lane, Scope::Device), release, block);
        }
        if scope >= Some(Scope::System) {
            self.carry(&mut flag.for_system, (lane, Scope::System), release, block);
        }
    }
}

impl Order<'_> {
    /// The size of the atomics at an address that are all before `lane`, since it is after one that observed them. PTX ISA,
    /// "Causality Order". This is how the last block may clear the counter that it took its ticket from.
    pub(crate) fn observed_atomics(&self, flags: &mut Flags, address: u64, lane: usize) -> Option<u8> {
        let flag = flags.by_address().get(&address)?;
        self.precedes(flag.observer?, lane).then_some(flag.size)
    }
}
