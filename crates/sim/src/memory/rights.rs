//! Which devices may touch which memory, and which mappings are the same memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{AllocId, Allocation, Memory, MemoryKind, Owner};
use crate::class::Effect;

/// The memory that a launch may not use at will.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The first that says anything of an address decides.
    pub permissions: Vec<Arc<Permissions>>,
    /// Those of other devices that it has no peer access to.
    pub closed: Vec<Owner>,
    /// In order, the starts of those owners' buffers that are open all the same.
    pub open: Vec<u64>,
}

/// What the program has allowed its kernels, through NVTX. Rights are bits: 1 to read, 2 to write and 4 for atomics.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    /// By start: an end and its rights.
    pub ranges: BTreeMap<u64, (u64, u8)>,
    /// The rights that every other buffer loses.
    pub withheld: u8,
}

impl Permissions {
    fn concern(&self, allocation: &Allocation) -> bool {
        (self.withheld != 0 && allocation.kind.can_leak())
            || self.ranges.range(allocation.start..allocation.start + allocation.bytes).next().is_some()
    }
}

impl Limits {
    #[inline(always)]
    pub(crate) fn is_closed(&self, allocation: &Allocation) -> bool {
        (!self.closed.is_empty() && self.closes(allocation)) || self.has_permissions_for(allocation)
    }

    #[inline(always)]
    pub(crate) fn has_permissions_for(&self, allocation: &Allocation) -> bool {
        self.permissions.iter().any(|permissions| permissions.concern(allocation))
    }

    fn permits(&self, allocation: &Allocation, address: u64, effect: Effect) -> bool {
        let right = match effect {
            Effect::Read => 1,
            Effect::Write => 2,
            Effect::Update => 4,
        };
        // A region's own rights come before those of its whole buffer.
        let answer = |it: &Arc<Permissions>| {
            let nearest = it.ranges.range(..=address).next_back().map(|(_, range)| range);
            match [nearest, it.ranges.get(&allocation.start)].into_iter().flatten().find(|&&(end, _)| address < end) {
                Some((_, rights)) => Some(rights & right != 0),
                None => (it.withheld & right != 0 && allocation.kind.can_leak()).then_some(false),
            }
        };
        self.permissions.iter().find_map(answer).unwrap_or(true)
    }

    fn closes(&self, allocation: &Allocation) -> bool {
        self.closed.contains(&allocation.owner)
            && !allocation.kind.is_on_host()
            && allocation.kind != MemoryKind::Mapped
            && self.open.binary_search(&allocation.start).is_err()
    }
}

/// One mapping of virtual memory.
#[derive(Clone, Debug)]
pub struct View {
    /// Its addresses, which show the physical memory from its start.
    pub bytes: Range<u64>,
    /// A number that no other physical memory ever has.
    pub physical: u64,
    pub owner: Owner,
    /// One bit for each device.
    pub readers: u64,
    pub writers: u64,
}

/// Why an access that is in bounds is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    NoPeerAccess,
    NotGranted,
    ReadOnly,
    NotPermitted,
}

impl Allocation {
    pub(crate) fn view_at(&self, offset: u64) -> Option<&View> {
        let (views, address) = (self.views.as_ref()?, self.start.wrapping_add(offset));
        views.get(views.partition_point(|view| view.bytes.end <= address)).filter(|view| view.bytes.contains(&address))
    }

    pub(crate) fn denial(&self, offset: u64, effect: Effect, (device, limits): (u32, &Limits)) -> Option<Denial> {
        let (writes, address) = (effect != Effect::Read, self.start.wrapping_add(offset));
        match self.view_at(offset) {
            Some(view) if view.readers >> (device % 64) & 1 == 0 => Some(Denial::NotGranted),
            Some(view) if writes && view.writers >> (device % 64) & 1 == 0 => Some(Denial::ReadOnly),
            _ if limits.closes(self) => Some(Denial::NoPeerAccess),
            _ => (offset < self.bytes && !limits.permits(self, address, effect)).then_some(Denial::NotPermitted),
        }
    }
}

impl Memory {
    /// Where the checkers keep what they know of these bytes. For memory that is mapped twice, that is in one of the mappings.
    pub(crate) fn original(&self, id: AllocId, offset: u64, bytes: u64) -> (AllocId, u64) {
        let address = self[id].start.wrapping_add(offset);
        let view = self[id].view_at(offset).filter(|view| address.saturating_add(bytes) <= view.bytes.end);
        let original = view.and_then(|view| Some((self.aliased.get(&view.physical)?, address - view.bytes.start)));
        original.map_or((id, offset), |(&(id, start), within)| (id, start + within))
    }
}
