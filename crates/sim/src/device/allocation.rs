//! Allocating, freeing and leaking.

use gpucheck_report::Checker;

use super::stream::Work;
use crate::check::race::{HostAccess, Operation};
use crate::check::severity::{self, Leniency};
use crate::memory::{AllocId, Allocation, Bytes};
use crate::{Call, Holder, HostBytes, MemoryKind, Owner, Refused, Simulator, StreamId, Texture, diagnose};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// An allocation that the host has not freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocationInfo {
    /// Never reused, and higher for a later allocation.
    pub id: u32,
    pub start: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    pub owner: Owner,
}

impl Simulator {
    /// Unwritten memory. For pinned and managed memory the address is a host address too.
    pub fn allocate(&mut self, kind: MemoryKind, bytes: u64, owner: Owner, call: Call) -> Result<u64, OutOfMemory> {
        let id = self.new_allocation(kind, bytes, owner, call)?;
        Ok(self.memory[id].start)
    }

    pub(super) fn new_allocation(
        &mut self,
        kind: MemoryKind,
        bytes: u64,
        owner: Owner,
        call: Call,
    ) -> Result<AllocId, OutOfMemory> {
        let backing = match kind {
            MemoryKind::Pinned | MemoryKind::Managed | MemoryKind::ManagedVariable => {
                usize::try_from(bytes).ok().and_then(|bytes| self.findings.host().map(bytes)).map(Bytes::Host)
            }
            _ => Bytes::zeroed(bytes),
        };
        self.memory.add(kind, backing.ok_or(OutOfMemory)?, owner, call).ok_or(OutOfMemory)
    }

    /// Makes a new allocation usable only after this point of a stream. CUDA Driver API, "Stream Ordered Memory Allocator".
    pub fn order_allocation(&mut self, address: u64, stream: StreamId, call: Call) {
        if let Some(id) = self.memory.nearest(address) {
            self.submit(stream, call, Work::Allocate(id, None));
        }
    }

    /// Allocates, in stream order, freed device memory again at its old address, as each launch of a graph does.
    pub fn renew(&mut self, address: u64, stream: StreamId, call: Call) -> Result<(), OutOfMemory> {
        let id = self.memory.nearest(address).filter(|&id| self.memory[id].freed.is_some()).ok_or(OutOfMemory)?;
        let backing = Bytes::zeroed(self.memory[id].bytes).ok_or(OutOfMemory)?;
        self.memory.mark_live(id);
        self.submit(stream, call, Work::Allocate(id, Some(backing)));
        Ok(())
    }

    /// Lets kernels reach registered memory, which is the host's and all counts as written. The range must
    /// overlap no allocation.
    pub fn register(
        &mut self,
        kind: MemoryKind,
        memory: HostBytes,
        owner: Owner,
        call: Call,
    ) -> Result<(), OutOfMemory> {
        self.memory.add(kind, Bytes::Host(memory), owner, call).map(drop).ok_or(OutOfMemory)
    }

    /// Gives the handle that kernels know it by.
    pub fn create_texture(&mut self, texture: Texture, call: Call) -> u64 {
        self.memory.textures.add(texture, call)
    }

    pub fn destroy_texture(&mut self, handle: u64, call: Call) {
        self.memory.textures.get_mut(handle).into_iter().for_each(|it| it.destroyed = Some((call, self.launches)));
    }

    /// The allocation that holds this byte.
    pub fn find(&self, address: u64) -> Option<AllocationInfo> {
        let id = self.memory.nearest(address)?;
        let Allocation { start, bytes, kind, owner, freed, .. } = self.memory[id];
        let is_inside = freed.is_none() && address.wrapping_sub(start) < bytes;
        is_inside.then_some(AllocationInfo { id: id.0, start, bytes, kind, owner })
    }

    /// Whether any byte of the range is pinned, managed or registered.
    pub fn overlaps_host_allocation(&self, start: u64, bytes: u64) -> bool {
        !self.memory.live_on_host(start..start.saturating_add(bytes)).is_empty()
    }

    /// The device and managed memory that an owner holds.
    pub fn bytes_in_use(&self, owner: Owner) -> u64 {
        self.memory.bytes_in_use(owner)
    }

    /// Frees, in stream order, the allocation that starts here, which must be of one of the kinds.
    ///
    /// For a free that waits for the device, the driver waits first and then names any idle stream.
    pub fn free(
        &mut self,
        address: u64,
        kinds: &[MemoryKind],
        stream: StreamId,
        call: Call,
    ) -> Result<AllocationInfo, Refused> {
        let Some(info) = self.find(address).filter(|info| info.start == address && kinds.contains(&info.kind)) else {
            let finding = diagnose::invalid_free(self.findings.host(), &self.memory, call.name, address);
            self.report(call, finding);
            return Err(Refused);
        };
        self.memory.mark_freed(AllocId(info.id), call);
        self.submit(stream, call, Work::Free(AllocId(info.id)));
        Ok(info)
    }

    pub(super) fn release(&mut self, id: AllocId) {
        self.stop_guarding(self.memory[id].start);
        self.memory.release(id);
    }

    pub(super) fn check_whole(&mut self, id: AllocId, operation: &Operation, access: HostAccess) {
        let whole = 0..self.memory[id].bytes as usize;
        self.check_host_access(id, operation, access, &[whole]);
    }

    /// Frees all that an owner still holds, as when its context is destroyed, and reports what the program allocated
    /// as leaked. The driver waits for the owner's streams first.
    pub fn release_owner(&mut self, owner: Owner, call: Call, holder: impl Fn(u64) -> Option<Holder>) {
        let live = self.memory.live(|allocation| allocation.owner == owner);
        self.report_leaks(&live, Some(call), holder);
        for id in live {
            self.memory.mark_freed(id, call);
            self.release(id);
        }
    }

    /// Everything that would be a leak if the process ended now.
    pub fn leak_candidates(&self) -> Vec<AllocationInfo> {
        let leaks = self.memory.live(|allocation| allocation.kind.can_leak());
        leaks.into_iter().filter_map(|id| self.find(self.memory[id].start)).collect()
    }

    /// `holder` says what still has an allocation's address, which makes its leak a warning.
    pub fn report_leaks_at_exit(&mut self, holder: impl Fn(u64) -> Option<Holder>) {
        self.report_leaks(&self.memory.live(|_| true), None, holder);
    }

    fn report_leaks(&mut self, ids: &[AllocId], destroyed_by: Option<Call>, holder: impl Fn(u64) -> Option<Holder>) {
        if self.sticky_error.is_some() || !self.findings.is_on(Checker::Leakcheck) {
            return;
        }
        for group in [None, Some(Holder::Global), Some(Holder::Interpreter)] {
            let leaks = ids.iter().map(|&id| &self.memory[id]);
            let leaks = leaks.filter(|allocation| allocation.kind.can_leak() && holder(allocation.start) == group);
            for finding in diagnose::leaks(self.findings.host(), leaks, destroyed_by, group) {
                self.findings.add(severity::judge(finding, group.map(|_| Leniency::Held)));
            }
        }
        self.findings.flush();
    }
}
