//! NVTX's heaps and their regions. A region's handle is its address.

use std::collections::BTreeMap;

use gpucheck_abi::interface::Annotation;

use super::memory::{Span, unknown};
use crate::driver::gpucheck_layer_annotate as annotate;
use crate::{Result, misuse};

/// The handle of the heap that is all memory.
const PROCESS: u64 = 0;

#[derive(Default)]
pub(super) struct Heaps {
    last_handle: u64,
    /// By handle: its bytes, if only its regions may be used.
    heaps: BTreeMap<u64, Option<Span>>,
    /// By address: the size, and the handle of the heap.
    regions: BTreeMap<u64, (u64, u64)>,
    /// An empty region may have had the address of another, and then that is unregistered twice.
    has_had_twins: bool,
}

impl Heaps {
    pub(super) fn add(&mut self, pool: Option<Span>) -> u64 {
        pool.inspect(|pool| annotate(Annotation::Heap { is_pool: true }, pool.address, pool.bytes));
        self.last_handle += 1;
        self.heaps.insert(self.last_handle, pool);
        self.last_handle
    }

    /// Its bytes are the program's again, with what they hold.
    pub(super) fn remove(&mut self, heap: u64) -> Result {
        let pool = self.heaps.remove(&heap).ok_or_else(|| unknown("heap"))?;
        pool.inspect(|pool| annotate(Annotation::Heap { is_pool: false }, pool.address, pool.bytes));
        Ok(())
    }

    fn pool(&self, heap: u64) -> Result<Option<Span>> {
        self.heaps.get(&heap).copied().or((heap == PROCESS).then_some(None)).ok_or_else(|| unknown("heap"))
    }

    pub(super) fn regions_of(&self, heap: u64) -> Result<Vec<u64>> {
        let range = self.pool(heap)?.map_or(0..=u64::MAX, |pool| pool.address..=pool.end());
        Ok(self.regions.range(range).filter(|(_, region)| region.1 == heap).map(|(&address, _)| address).collect())
    }

    /// Zero for an address that is no region's, which stands for its whole allocation.
    pub(super) fn size_of(&self, address: u64) -> u64 {
        self.regions.get(&address).map_or(0, |region| region.0)
    }

    pub(super) fn add_region(&mut self, heap: u64, region: Span) -> Result {
        self.change_piece(heap, Annotation::Mark, region)?;
        self.has_had_twins |= self.regions.insert(region.address, (region.bytes, heap)).is_some();
        Ok(())
    }

    pub(super) fn resize_region(&mut self, region: Span) -> Result {
        let &(bytes, heap) = self.regions.get(&region.address).ok_or_else(|| unknown("region"))?;
        match region.bytes {
            0 => self.change_piece(heap, Annotation::Release, Span { bytes, ..region })?,
            _ => self.change_piece(heap, Annotation::Resize, region)?,
        }
        self.regions.insert(region.address, (region.bytes, heap));
        Ok(())
    }

    pub(super) fn remove_region(&mut self, address: u64) -> Result {
        match self.regions.remove(&address) {
            Some((bytes, heap)) if self.heaps.contains_key(&heap) => {
                self.change_piece(heap, Annotation::Release, Span { bytes, address })
            }
            None if !self.has_had_twins => Err(unknown("region")),
            _ => Ok(()),
        }
    }

    fn change_piece(&self, heap: u64, change: Annotation, region: Span) -> Result {
        match self.pool(heap)? {
            Some(pool) if region.address < pool.address || region.end() > pool.end() => {
                let cause = format!("a region of {} bytes is not inside its heap of {}", region.bytes, pool.bytes);
                return Err(misuse(None, cause, "check the pool's arithmetic, and the size that the heap was given"));
            }
            Some(_) => annotate(change, region.address, region.bytes),
            None => {}
        }
        Ok(())
    }
}
