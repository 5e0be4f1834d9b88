//! The host's own loads and stores, checked against the work that it has not waited for.
//!
//! The pages that such work has touched are guarded, so that the host shows us each access to them first. The shadow then
//! judges the very bytes. An access that is let through costs microseconds, so pages are opened as soon as they can be, and
//! there is a budget. The ends of registered memory share their pages with other data and cannot be guarded. They are copied
//! instead, and compared at each call, which shows a store but no load.
//!
//! While a launch is stalled the accesses are recorded too, for it to race with later, and each small store is a release.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gpucheck_report::Kind;
use rustc_hash::FxHashMap;

use crate::check::race::{HostAccess, HostStore, Knowledge, Operation, Past, StreamClock};
use crate::check::{Key, severity};
use crate::class::Scope;
use crate::exec::RunningLaunch;
use crate::memory::{AllocId, Allocation, Hulls};
use crate::{Call, Cells, Deed, Guard, HostStack, MemoryKind, Simulator, diagnose};

const PAGE: u64 = 4096;
/// How many accesses to one page are judged between two pieces of work or waits, and how many in a process. After that it
/// is only the first to each page.
const ACCESSES_PER_PAGE: u32 = 1 << 13;
const ACCESSES: u64 = 1 << 17;
/// How many more each wait allows.
const ACCESSES_PER_WAIT: u64 = 32;
/// How far a scan may go past what it looks for.
const OVERSHOOT: u64 = 256;
/// What one that races counts as.
const COST_OF_RACE: u32 = 64;
/// How many buffers may have their ends compared at each call.
const MOST_COMPARED: usize = 256;
/// How many buffers a wait pays for looking at. One that is passed over is opened at its next access.
const BUFFERS_PER_WAIT: usize = 64;

const THINNED: &str = "the host made so many accesses beside work that it had not waited for, that racecheck judged only \
                       the first to each page of the rest";
const UNGUARDED: &str = "racecheck could not watch all of the host's loads and stores of pinned and managed memory";

#[derive(Default)]
pub(super) struct Guards {
    /// By their starts.
    buffers: BTreeMap<u64, Guarded>,
    /// What has been touched since the guards were last raised.
    fresh: BTreeMap<(u64, usize), Hulls>,
    /// The buffers that have copies of their ends.
    compared: BTreeSet<u64>,
    waits_since_sweep: usize,
    /// All that flags in the host's memory offer, and those that were written since the guards were last raised.
    offered: Knowledge,
    fresh_flags: Vec<u64>,
    accesses_by_page: FxHashMap<u64, u32>,
    accesses: u64,
    last_address: u64,
    last_clean_scan: u64,
    /// One thread can slip past a guard that is down for another's access. So it matters whether there have been two.
    last_thread: Option<u64>,
    is_contended: bool,
    /// By address, what the host's stores have released since work last ran.
    stores: FxHashMap<u64, Knowledge>,
}

struct Guarded {
    id: AllocId,
    /// The work that has touched it.
    users: StreamClock,
    pages: Range<u64>,
    /// Each with its offset.
    ends: Vec<(usize, Vec<u8>)>,
}

impl Guards {
    pub(super) fn note_wait(&mut self) {
        self.waits_since_sweep += 1;
        self.accesses = self.accesses.min(ACCESSES).saturating_sub(ACCESSES_PER_WAIT);
        self.accesses_by_page.clear();
    }
}

impl Simulator {
    /// Takes over what a piece of work, or a stretch of a launch, has just done to the host's memory.
    pub(super) fn note_touches(&mut self, operation: &Operation) {
        if self.memory.touched.buffers.is_empty() {
            return;
        }
        let (touched, guards) = (std::mem::take(&mut self.memory.touched), &mut self.guards);
        for ((id, stretch), Hulls(hulls)) in touched.buffers.into_iter().filter(|_| self.is_live) {
            let Allocation { start, bytes, kind, .. } = self.memory[id];
            let guarded = guards.buffers.entry(start).or_insert_with(|| {
                let pages = self.findings.host().guardable(start..start + bytes, kind == MemoryKind::Registered);
                Guarded { id, users: StreamClock::default(), pages, ends: Vec::new() }
            });
            guarded.users.advance(operation.stamp);
            let fresh = guards.fresh.entry((start, stretch)).or_default();
            hulls.into_iter().zip([false, true]).for_each(|(hull, writes)| fresh.add(hull, writes));
        }
        guards.accesses_by_page.clear();
        guards.stores.clear();
        if !touched.flags.is_empty() && self.is_live {
            let exchange = &mut self.timeline.exchange;
            guards.offered.learn(&exchange.with_work(&operation.clock.before(operation.stamp)));
            touched.flags.iter().for_each(|&flag| guards.offered.learn(&exchange.offered_to_host(flag)));
            guards.fresh_flags.extend(touched.flags);
        }
    }

    /// Brings the guards up to date. The driver calls this whenever it lets go of the simulator.
    pub fn update_guards(&mut self) {
        let guards = &mut self.guards;
        if guards.buffers.is_empty() {
            return;
        }
        if guards.waits_since_sweep * BUFFERS_PER_WAIT >= guards.buffers.len() {
            guards.waits_since_sweep = 0;
            let done = guards.buffers.iter().filter(|(_, it)| self.streams.host().covers(&it.users));
            done.map(|(&start, _)| start).collect::<Vec<_>>().into_iter().for_each(|start| self.stop_guarding(start));
        }
        let mut is_watched = true;
        for ((start, _), hulls) in std::mem::take(&mut self.guards.fresh) {
            is_watched &= self.raise_guards(start, &hulls);
        }
        if !is_watched {
            self.findings.note(UNGUARDED.into());
        }
        let flags = std::mem::take(&mut self.guards.fresh_flags);
        let is_guarded = |&flag: &u64| self.guarded_in(flag..flag + 1).iter().any(|it| it.1.contains(&flag));
        let are_seen = flags.is_empty()
            || (is_watched && flags.iter().all(is_guarded) && !self.findings.host().may_have_had_company());
        if !are_seen {
            self.assume_flags_read();
        }
    }

    /// False if some of what was touched is neither guarded nor compared.
    fn raise_guards(&mut self, start: u64, Hulls(hulls): &Hulls) -> bool {
        let Guards { buffers, compared, .. } = &mut self.guards;
        let Some(Guarded { id, pages, ends, .. }) = buffers.get_mut(&start) else { return true };
        let Some(store) = &self.memory[*id].store else { return true };
        let mut is_watched = true;
        for (hull, guard) in hulls.iter().zip([Guard::ReadOnly, Guard::Closed]).rev().filter(|(it, _)| !it.is_empty()) {
            let first = ((start + hull.start as u64) / PAGE * PAGE).max(pages.start);
            let end = (start + hull.end as u64).next_multiple_of(PAGE).min(pages.end);
            let guard = if self.stalled.is_empty() { guard } else { Guard::Closed };
            is_watched &= first >= end || self.findings.host().raise_guard(first..end, guard);
        }
        let cells = store.bytes.get();
        let [head, tail] = [pages.start, pages.end].map(|edge| (edge.saturating_sub(start) as usize).min(cells.len()));
        let unguarded = [0..head, tail..cells.len()].into_iter().filter(|part| !part.is_empty());
        if unguarded.clone().next().is_none() {
            return is_watched;
        }
        if cells.len() - (tail - head) > 2 * PAGE as usize || (compared.len() >= MOST_COMPARED && ends.is_empty()) {
            return false;
        }
        compared.insert(start);
        *ends = unguarded.map(|part| (part.start, cells[part].values())).collect();
        is_watched
    }

    pub(super) fn stop_guarding(&mut self, start: u64) {
        if let Some(Guarded { pages, .. }) = self.guards.buffers.remove(&start) {
            self.guards.compared.remove(&start);
            self.findings.host().lower_guard(pages, Guard::Open);
        }
        if self.guards.buffers.is_empty() {
            (self.guards.offered, self.guards.last_thread, self.guards.is_contended) = Default::default();
        }
    }

    /// For the end of the process, after which no access is judged.
    pub fn stop_guarding_all(&mut self) {
        while let Some((&start, _)) = self.guards.buffers.first_key_value() {
            self.stop_guarding(start);
        }
    }

    /// The host's stores to the flags that a stalled launch awaits, if we must have seen them all.
    pub(super) fn take_host_stores(&mut self, launch: &RunningLaunch) -> Vec<HostStore> {
        let mut stores = std::mem::take(&mut self.guards.stores);
        let is_contended = self.guards.is_contended;
        let store = |(&(buffer, offset), old): (&(AllocId, usize), &Vec<u8>)| {
            let address = self.memory[buffer].start + offset as u64;
            let released = stores.remove(&address).filter(|_| !is_contended)?;
            Some(HostStore { buffer, address, released, value: self.peek(buffer, offset..offset + old.len())? })
        };
        launch.awaited().filter_map(store).collect()
    }

    /// For when the host may have used a flag unseen.
    fn assume_flags_read(&mut self) {
        self.guards.stores.clear();
        self.timeline.exchange.host.learn(&self.guards.offered);
    }

    /// Each buffer that overlaps the range with its bytes or its pages.
    fn guarded_in(&self, range: Range<u64>) -> Vec<(AllocId, Range<u64>)> {
        let before_end = self.guards.buffers.range(..range.end.next_multiple_of(PAGE)).rev().map(|(_, it)| it);
        let end = |it: &Guarded| it.pages.end.max(self.memory[it.id].start + self.memory[it.id].bytes);
        before_end.take_while(|it| end(it) > range.start).map(|it| (it.id, it.pages.clone())).collect()
    }

    /// Looks for stores to what cannot be guarded. The driver calls this whenever it takes hold of the simulator.
    pub fn compare_unguarded(&mut self, stack: &mut dyn FnMut() -> HostStack) {
        if self.guards.compared.is_empty() {
            return;
        }
        for start in self.guards.compared.iter().copied().collect::<Vec<_>>() {
            let Some(Guarded { id, ends, .. }) = self.guards.buffers.get_mut(&start) else { continue };
            let (id, Some(store)) = (*id, &self.memory[*id].store) else { continue };
            let mut changed = Vec::new();
            for (offset, old) in ends {
                let new = store.bytes.get()[*offset..][..old.len()].values();
                changed.extend((0..new.len()).filter(|&at| new[at] != old[at]).map(|at| *offset + at));
                *old = new;
            }
            changed.into_iter().for_each(|at| _ = self.judge(id, at..at + 1, Deed::EarlierWrite, stack));
        }
    }

    /// Judges what the program is about to do to guarded memory.
    pub fn check_host(&mut self, thread: u64, range: Range<u64>, deed: Deed, stack: &mut dyn FnMut() -> HostStack) {
        self.guards.is_contended |= self.guards.last_thread.replace(thread).is_some_and(|last| last != thread);
        for (id, pages) in self.guarded_in(range.clone()) {
            let has_raced = self.judge(id, self.offsets_in(id, &range), deed, stack);
            if !has_raced {
                self.record_access(id, &range, deed, stack);
            }
            let mut edges = vec![range.start / PAGE * PAGE, (range.end - 1) / PAGE * PAGE];
            edges.dedup();
            for page in edges.into_iter().filter(|page| pages.contains(page)) {
                self.relax(id, page, (range.start, deed), has_raced);
            }
        }
        self.guards.last_address = range.start;
        self.findings.flush();
    }

    fn record_access(&mut self, id: AllocId, range: &Range<u64>, deed: Deed, stack: &mut dyn FnMut() -> HostStack) {
        // What a vector holds may never be used.
        let bytes = match (deed, self.offsets_in(id, range)) {
            (Deed::Scan, _) => return self.guards.last_clean_scan = range.start,
            (Deed::WideRead, bytes) => bytes.start..bytes.end.min(bytes.start + 1),
            (_, bytes) => bytes,
        };
        let Some(operation) = (!bytes.is_empty()).then(|| self.order_access(stack)).flatten() else { return };
        let access = if deed.writes() { HostAccess::Write } else { HostAccess::Read };
        if deed.writes() && bytes.len() <= 8 {
            self.guards.stores.insert(range.start, self.timeline.exchange.with_work(&operation.clock));
        } else if deed.writes() {
            self.guards.stores.retain(|address, _| !range.contains(address));
        }
        if let Some(store) = &mut self.memory[id].store {
            store.race.add_footprint(&self.timeline, &operation, access, &[bytes]);
        }
    }

    fn offsets_in(&self, id: AllocId, range: &Range<u64>) -> Range<usize> {
        let Allocation { start, bytes, .. } = self.memory[id];
        let [first, end] = [range.start, range.end].map(|edge| edge.saturating_sub(start).min(bytes) as usize);
        first..end
    }

    /// True if it races.
    fn judge(&mut self, id: AllocId, bytes: Range<usize>, deed: Deed, stack: &mut dyn FnMut() -> HostStack) -> bool {
        let (address, writes) = (self.memory[id].start + bytes.start as u64, deed.writes());
        // An atomic's instruction is often a plain one, so any access that could be atomic counts as that.
        let strong_from = (bytes.len() <= 8).then_some(Scope::System);
        let Some(store) = self.memory[id].store.as_mut().filter(|_| !bytes.is_empty()) else { return false };
        let (host, timeline) = (self.streams.host(), &mut self.timeline);
        if strong_from.is_some() && matches!(deed, Deed::Read | Deed::Update) {
            let mut told = store.race.told_by_flag(&Past::new(host, timeline), bytes.clone(), Some(Scope::System));
            (address..address + bytes.len() as u64)
                .for_each(|flag| told.learn(&timeline.exchange.offered_to_host(flag)));
            timeline.exchange.host.learn(&told);
        }
        let spans = std::slice::from_ref(&bytes);
        let mut conflicts = store.race.conflicts(&Past::new(host, timeline), spans, writes, strong_from);
        if !conflicts.is_empty() && self.guards.is_contended {
            timeline.exchange.host.learn(&self.guards.offered);
            conflicts = store.race.conflicts(&Past::new(host, timeline), spans, writes, strong_from);
        }
        for conflict in &conflicts {
            let overshoots = address.wrapping_sub(self.guards.last_clean_scan) <= OVERSHOOT;
            let leniency = severity::of_host_race(deed, bytes.start, &conflicts, overshoots);
            let call = Call { name: if leniency.is_some() { "a wide load" } else { "the host" }, stack: stack() };
            let key = Key::of_call(Kind::HostRace, call).against(conflict.earlier.origin());
            self.findings.report(key, 1, |host| {
                let finding = diagnose::host_race(host, &self.memory[id], call, (deed, &bytes), conflict, leniency);
                severity::judge(finding, leniency)
            });
        }
        !conflicts.is_empty()
    }

    /// Opens a page that the host has just come to, as far as nothing on it can race or the budget is spent.
    fn relax(&mut self, id: AllocId, page: u64, (address, deed): (u64, Deed), has_raced: bool) {
        let (pages, guards) = (page..page + PAGE, &mut self.guards);
        let is_poll = deed == Deed::Read && guards.last_address == address && !has_raced;
        let accesses = guards.accesses_by_page.entry(page).or_default();
        let is_first = *accesses == 0;
        *accesses += if has_raced { COST_OF_RACE } else { u32::from(!is_poll || is_first) };
        let accesses = *accesses;
        // A stalled launch may yet touch the page, and then needs to know what the host did.
        if (!is_poll && accesses.is_power_of_two() || is_first) && self.stalled.is_empty() {
            let bytes = self.offsets_in(id, &pages);
            let (past, Some(store)) = (Past::new(self.streams.host(), &self.timeline), &mut self.memory[id].store)
            else {
                return;
            };
            let needed = match () {
                _ if !store.race.has_rival(&past, bytes.clone(), true) => Guard::Open,
                _ if !store.race.has_rival(&past, bytes, false) => Guard::ReadOnly,
                _ => Guard::Closed,
            };
            self.findings.host().lower_guard(pages.clone(), needed);
            if needed == Guard::Open || (needed == Guard::ReadOnly && !deed.writes()) {
                return;
            }
        }
        self.guards.accesses += u64::from(!is_poll);
        if accesses > ACCESSES_PER_PAGE || self.guards.accesses > ACCESSES {
            self.findings.host().lower_guard(pages, Guard::Open);
            self.assume_flags_read();
            if !has_raced {
                self.findings.note(THINNED.into());
            }
        }
    }
}
