//! Every allocation that there has been, found by address.

mod loan;
mod local;
mod pieces;
mod prefetch;
mod rights;
mod store;
mod textures;
mod touched;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use gpucheck_report::protocol::Tally;
use rustc_hash::FxHashMap;

pub(crate) use self::loan::Loan;
pub(crate) use self::local::LocalMemory;
pub(crate) use self::pieces::{Piece, Pieces};
pub(crate) use self::prefetch::Strides;
pub(crate) use self::rights::Denial;
pub use self::rights::{Limits, Permissions, View};
pub(crate) use self::store::{Bytes, Store};
pub(crate) use self::textures::{TextureObject, Textures};
pub(crate) use self::touched::{Hulls, STRETCH, Touched};
use crate::Call;
pub(crate) use crate::address::AllocId;
use crate::address::{self, Region, is_device_address};
use crate::check::race::LaunchRecord;
use crate::seed::Seed;

/// How far from pinned or managed memory an access is taken to have overrun it. [`crate::Host::map`] should leave
/// twice this much unused between its mappings.
const HOST_MARGIN: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Device,
    /// Stream-ordered device memory.
    Pool,
    /// The texels of a CUDA array.
    Array,
    Managed,
    Pinned,
    Registered,
    /// Adjacent mappings of virtual memory.
    Mapped,
    /// From `malloc` in a kernel.
    Heap,
    /// A module's `.global` variable.
    Variable,
    ManagedVariable,
    /// A module's `.const` variable.
    Constant,
    /// A kernel's arguments, while it runs.
    Arguments,
    /// What the driver gives a cooperative launch for its grid barrier.
    Workspace,
    /// What a thread fills before it launches a kernel.
    Parameters,
    /// The value that a graph's conditional node tests.
    Condition,
}

impl MemoryKind {
    /// Whether the program must free it.
    pub(crate) fn can_leak(self) -> bool {
        matches!(self, Self::Device | Self::Pool | Self::Array | Self::Managed | Self::Pinned | Self::Heap)
    }

    /// Whether the host's own loads and stores can reach it.
    #[inline(always)]
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Managed | Self::Pinned | Self::Registered | Self::ManagedVariable)
    }

    pub(crate) fn is_read_only(self) -> bool {
        matches!(self, Self::Constant | Self::Arguments)
    }
}

/// Whose memory it is: a number that the driver chooses for each context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner(pub u64);

pub(crate) struct Allocation {
    pub(crate) start: u64,
    pub(crate) bytes: u64,
    pub(crate) kind: MemoryKind,
    pub(crate) owner: Owner,
    /// A variable's name as the PTX spells it.
    pub(crate) name: Option<Box<str>>,
    pub(crate) allocated: Call,
    /// Set when the host asks for the free, which may be before the stream gets to it.
    pub(crate) freed: Option<Call>,
    /// None once the free has happened.
    pub(crate) store: Option<Box<Store>>,
    /// None unless a pool allocator has marked some.
    pub(crate) pieces: Option<Arc<Pieces>>,
    /// The mappings that make up mapped memory, in order.
    pub(crate) views: Option<Box<[View]>>,
    /// It is lent to a helper only to be read.
    pub(crate) is_frozen: bool,
}

/// Every allocation's pieces at one moment.
pub(crate) struct Marks(FxHashMap<AllocId, Arc<Pieces>>);

#[derive(Default)]
pub(crate) struct Memory {
    seed: Seed,
    allocations: Vec<Allocation>,
    /// The allocations that live at host addresses, by their start.
    on_host: BTreeMap<u64, AllocId>,
    /// The allocations that have had pieces marked.
    pools: Vec<AllocId>,
    /// For physical memory that is mapped more than once: the allocation and the offset of its longest mapping.
    pub(crate) aliased: FxHashMap<u64, (AllocId, u64)>,
    in_use: FxHashMap<(Owner, MemoryKind), u64>,
    tally: Tally,
    /// What the running work has done to the host's memory.
    pub(crate) touched: Touched,
    pub(crate) textures: Textures,
}

impl Memory {
    pub(crate) fn new(seed: Seed) -> Self {
        Self { seed, ..Self::default() }
    }

    pub(crate) fn add(&mut self, kind: MemoryKind, backing: Bytes, owner: Owner, call: Call) -> Option<AllocId> {
        let id = AllocId(self.allocations.len() as u32);
        let mut start = address::of_allocation(self.allocations.len())?;
        let bytes = backing.get().len() as u64;
        if let Bytes::Host(_) = backing {
            start = backing.get().as_ptr().addr() as u64;
            // The host may use the addresses of an allocation that was freed long ago.
            self.on_host
                .extract_if(start..start + bytes, |_, old| self.allocations[old.0 as usize].freed.is_some())
                .for_each(drop);
            self.on_host.insert(start, id);
        }
        let (name, freed, store, pieces, views) = Default::default();
        self.allocations.push(Allocation {
            start,
            bytes,
            kind,
            owner,
            name,
            allocated: call,
            freed,
            store,
            pieces,
            is_frozen: false,
            views,
        });
        self.mark_live(id);
        self.back(id, backing);
        Some(id)
    }

    pub(crate) fn mark_live(&mut self, id: AllocId) {
        let Allocation { bytes, kind, owner, .. } = self[id];
        self[id].freed = None;
        *self.in_use.entry((owner, kind)).or_default() += bytes;
        if kind.can_leak() {
            self.tally.allocations += 1;
            self.tally.live_allocations += 1;
            self.tally.live_bytes += bytes;
        }
    }

    pub(crate) fn back(&mut self, id: AllocId, backing: Bytes) {
        let store = if self[id].kind.can_leak() || self[id].kind == MemoryKind::Condition {
            Store::new
        } else {
            Store::written
        };
        self[id].store = Some(Box::new(store(backing, self.seed)));
    }

    pub(crate) fn mark_freed(&mut self, id: AllocId, call: Call) {
        let Allocation { bytes, kind, owner, freed: None, .. } = self[id] else { return };
        self[id].freed = Some(call);
        *self.in_use.entry((owner, kind)).or_default() -= bytes;
        if kind.can_leak() {
            self.tally.live_allocations -= 1;
            self.tally.live_bytes -= bytes;
        }
    }

    pub(crate) fn release(&mut self, id: AllocId) {
        let Allocation { start, kind, .. } = self[id];
        self[id].store = None;
        if self[id].pieces.take().is_some() {
            self.pools.retain(|&pool| pool != id);
        }
        // The host goes on using such addresses, and may register or map them again.
        if matches!(kind, MemoryKind::Registered | MemoryKind::Mapped) && self.on_host.get(&start) == Some(&id) {
            self.on_host.remove(&start);
        }
    }

    /// Remembers a launch in the buffers that it seems able to write, for a download that finds them partly unwritten.
    pub(crate) fn note_writer(&mut self, launch: &Arc<LaunchRecord>, arguments: &[u8]) {
        let written = launch.program.written_arguments.as_ref();
        for (index, word) in arguments.as_chunks().0.iter().enumerate() {
            let pointer = u64::from_le_bytes(*word);
            let Some(id) = self.nearest(pointer).filter(|_| written.is_none_or(|it| it.contains(&(8 * index)))) else {
                continue;
            };
            let Allocation { start, store, .. } = &mut self[id];
            if let Some(store) = store.as_mut().filter(|store| !store.init.is_complete()) {
                store.writers.insert(pointer.wrapping_sub(*start), Arc::clone(launch));
            }
        }
    }

    pub(crate) fn pieces_mut(&mut self, id: AllocId) -> &mut Arc<Pieces> {
        if self[id].pieces.is_none() {
            self.pools.push(id);
        }
        self[id].pieces.get_or_insert_default()
    }

    pub(crate) fn marks(&self) -> Marks {
        Marks(self.pools.iter().filter_map(|&id| Some((id, self[id].pieces.clone()?))).collect())
    }

    /// Returns the marks that were in force.
    pub(crate) fn replace_marks(&mut self, Marks(mut marks): Marks) -> Marks {
        let old = self.marks();
        for id in &self.pools {
            self.allocations[id.0 as usize].pieces = marks.remove(id);
        }
        old
    }

    /// The allocation, live or freed, that an address is in or has strayed from.
    #[inline(always)]
    pub(crate) fn nearest(&self, address: u64) -> Option<AllocId> {
        match address::region(address) {
            Region::Slot(index) => self
                .allocations
                .get(index)
                .filter(|found| is_device_address(found.start))
                .map(|_| AllocId(index as u32)),
            Region::Host => self.nearest_on_host(address),
            Region::Shared | Region::Local | Region::Code => None,
        }
    }

    /// The allocation in a slot, if it is live memory from the host's allocator that kernels may read and write all of.
    #[inline(always)]
    pub(crate) fn plain_buffer(&self, index: usize) -> Option<&Allocation> {
        self.allocations.get(index).filter(|found| {
            matches!(found.kind, MemoryKind::Device | MemoryKind::Pool)
                && found.store.is_some()
                && found.pieces.is_none()
        })
    }

    /// A live allocation's store, and its id unless a kernel could write it with no sign of that in its launch's record.
    #[inline(always)]
    pub(crate) fn open(&mut self, id: AllocId) -> (&mut Store, Option<AllocId>) {
        let Allocation { store, kind, .. } = &mut self[id];
        (
            store.as_deref_mut().expect("only live allocations are resolved"),
            (*kind != MemoryKind::ManagedVariable).then_some(id),
        )
    }

    fn nearest_on_host(&self, address: u64) -> Option<AllocId> {
        let below = self
            .on_host
            .range(..=address)
            .next_back()
            .map(|(start, &id)| ((address - start + 1).saturating_sub(self[id].bytes), id));
        let above = self.on_host.range(address + 1..).next().map(|(start, &id)| (start - address, id));
        // What lies beside registered memory is the host's own.
        let margin = |id| if self[id].kind == MemoryKind::Registered { 0 } else { HOST_MARGIN };
        let near = below.into_iter().chain(above).filter(|&(distance, id)| distance <= margin(id));
        near.min_by_key(|&(distance, _)| distance).map(|(_, id)| id)
    }

    /// The allocations at host addresses that overlap the range, and that the host has not freed.
    pub(crate) fn live_on_host(&self, range: Range<u64>) -> Vec<AllocId> {
        let live = self.on_host.range(..range.end).rev().map(|(_, &id)| id).filter(|&id| self[id].freed.is_none());
        live.take_while(|&id| self[id].start + self[id].bytes > range.start).collect()
    }

    /// The allocations that the host has not freed, oldest first.
    pub(crate) fn live(&self, wanted: impl Fn(&Allocation) -> bool) -> Vec<AllocId> {
        let ids = (0..self.allocations.len() as u32).map(AllocId);
        ids.filter(|&id| self[id].freed.is_none() && wanted(&self[id])).collect()
    }

    pub(crate) fn bytes_of_kind(&self, owner: Owner, kind: MemoryKind) -> u64 {
        self.in_use.get(&(owner, kind)).copied().unwrap_or(0)
    }

    pub(crate) fn bytes_in_use(&self, owner: Owner) -> u64 {
        use MemoryKind::{Array, Device, Managed, Pool, Variable};
        [Device, Pool, Array, Managed, Variable].into_iter().map(|kind| self.bytes_of_kind(owner, kind)).sum()
    }

    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }
}

impl Index<AllocId> for Memory {
    type Output = Allocation;

    #[inline(always)]
    fn index(&self, id: AllocId) -> &Allocation {
        &self.allocations[id.0 as usize]
    }
}

impl IndexMut<AllocId> for Memory {
    #[inline(always)]
    fn index_mut(&mut self, id: AllocId) -> &mut Allocation {
        &mut self.allocations[id.0 as usize]
    }
}
