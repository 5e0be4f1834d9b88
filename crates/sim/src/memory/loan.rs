//! Lends buffers to the helpers of a launch that is tried on several cores, and takes in or undoes what they did.

use std::cell::Cell;

use rustc_hash::FxHashSet;

use super::{AllocId, Allocation, Bytes, Memory, MemoryKind, Store};
use crate::Cells;
use crate::check::race::{LaunchRecord, Order, Shadow, Timeline};

/// A helper has an entry for each allocation that there has been.
const MOST_ALLOCATIONS: usize = 1 << 18;
pub(crate) struct Loan(Vec<Lent>);

struct Lent {
    id: AllocId,
    is_frozen: bool,
    /// Unless it is frozen: the bytes that mean something, by their offset.
    saved: Vec<(usize, Vec<u8>)>,
}

/// The bytes of a store that outlives this.
struct Borrowed(*const [Cell<u8>]);

// SAFETY: helpers can meet in a byte only if the kernel has a race. What they then read is thrown away, and decides no access
// that is not checked, just as when the program's own threads race with a kernel for pinned memory.
unsafe impl Send for Borrowed {}

impl AsRef<[Cell<u8>]> for Borrowed {
    fn as_ref(&self) -> &[Cell<u8>] {
        // SAFETY: the helpers' memories are gone before the launch goes on, and nothing frees a buffer until then.
        unsafe { &*self.0 }
    }
}

impl Loan {
    /// Of the buffers that the arguments point to, and of the variables. None if other work may race with the launch.
    /// There is no order if racecheck is off.
    pub(crate) fn new(
        memory: &mut Memory,
        arguments: &[u8],
        launch: &LaunchRecord,
        order: Option<Order<'_>>,
    ) -> Option<Self> {
        use MemoryKind::{Arguments, Constant, Device, Pool, Variable};
        (memory.allocations.len() <= MOST_ALLOCATIONS).then_some(())?;
        let mut ids = memory.live(|it| matches!(it.kind, Variable | Constant | Arguments));
        ids.extend(arguments.as_chunks().0.iter().filter_map(|word| memory.nearest(u64::from_le_bytes(*word))));
        ids.retain(|&id| {
            memory[id].store.is_some() && matches!(memory[id].kind, Device | Pool | Variable | Constant | Arguments)
        });
        ids.sort_unstable_by_key(|id| id.0);
        ids.dedup();
        let mut all = Vec::new();
        for id in ids {
            let Allocation { kind, store, .. } = &mut memory[id];
            let (store, is_frozen) =
                (store.as_mut()?, kind.is_read_only() || launch.written.as_ref().is_some_and(|it| !it.contains(&id)));
            if let Some(order) = order {
                store.race.may_lend(is_frozen, &Order { allocation: Some(id), ..order }).then_some(())?;
            }
            all.push(Lent { id, is_frozen, saved: Vec::new() });
        }
        Some(Self(all))
    }

    /// Copies what [`Self::undo`] needs. None if that is more bytes, or if a buffer has more irregular lines so far.
    pub(crate) fn save(&mut self, memory: &Memory, most_bytes: u64, most_lines: u64) -> Option<()> {
        let mut bytes = 0;
        for Lent { id, saved, .. } in self.0.iter_mut().filter(|lent| !lent.is_frozen) {
            let (store, ranges) = (memory.store(*id), memory.store(*id).init.used_pages());
            bytes += ranges.iter().map(|range| range.len() as u64).sum::<u64>();
            (bytes <= most_bytes && store.race.irregular_lines() <= most_lines).then_some(())?;
            saved.extend(ranges.into_iter().map(|range| (range.start, store.bytes.get()[range].values())));
        }
        Some(())
    }

    /// Every other allocation looks freed in it.
    pub(crate) fn memory_for_helper(&self, memory: &Memory) -> Memory {
        let outline =
            |it: &Allocation| Allocation { name: it.name.clone(), store: None, pieces: None, views: None, ..*it };
        let mut own =
            Memory { allocations: memory.allocations.iter().map(outline).collect(), ..Memory::new(memory.seed) };
        for &Lent { id, is_frozen, .. } in &self.0 {
            let Store { bytes, init, .. } = memory.store(id);
            let (race, bytes) = (Shadow::new(bytes.get().len()), Bytes::Host(Box::new(Borrowed(bytes.get()))));
            let store =
                Store { bytes, init: init.for_helper(), race, stream: Default::default(), writers: Default::default() };
            (own[id].store, own[id].pieces, own[id].is_frozen) =
                (Some(Box::new(store)), memory[id].pieces.clone(), is_frozen);
        }
        own
    }

    /// A helper's last work.
    pub(crate) fn wind_up(&self, own: &mut Memory, timeline: &Timeline) {
        self.0.iter().for_each(|lent| own.store_mut(lent.id).race.wind_up(timeline));
    }

    /// False, with nothing changed, if some blocks may have raced, or touched a buffer whose atomics were put off in another way.
    pub(crate) fn collect(
        &self,
        memory: &mut Memory,
        timeline: &mut Timeline,
        mut helpers: Vec<(Memory, Timeline)>,
        (races, updated): (bool, &FxHashSet<AllocId>),
    ) -> bool {
        for lent in self.0.iter().filter(|lent| !lent.is_frozen) {
            let own = races.then(|| (&mut memory.store_mut(lent.id).race, &*timeline));
            let theirs = helpers.iter_mut().map(|(memory, timeline)| (&mut memory.store_mut(lent.id).race, &*timeline));
            let all: Vec<_> = theirs.chain(own).collect();
            if !if updated.contains(&lent.id) { Shadow::have_only_updated(&all) } else { Shadow::are_apart(all) } {
                return false;
            }
        }
        let start = timeline.now();
        for (mut theirs, their_timeline) in helpers {
            let delay = timeline.append(&their_timeline, start);
            for lent in &self.0 {
                let (own, theirs) = (memory.store_mut(lent.id), theirs.store_mut(lent.id));
                own.init.absorb(&theirs.init);
                if races {
                    own.race.absorb(&mut theirs.race, delay, timeline);
                }
            }
        }
        true
    }

    pub(crate) fn undo(&self, memory: &Memory) {
        for Lent { id, saved, .. } in &self.0 {
            saved.iter().for_each(|(offset, bytes)| memory.store(*id).bytes.get()[*offset..].put(bytes));
        }
    }
}

impl Memory {
    fn store(&self, id: AllocId) -> &Store {
        self[id].store.as_ref().expect("only live buffers are lent")
    }

    fn store_mut(&mut self, id: AllocId) -> &mut Store {
        self[id].store.as_mut().expect("only live buffers are lent")
    }
}
