//! NVTX's permissions. The driver is told of those that are in force: the process's, a device's, and a thread's bound set.

use std::cell::Cell;
use std::collections::BTreeMap;

use gpucheck_abi::interface::{Annotation, Scope};

use super::heaps::Heaps;
use super::memory::unknown;
use crate::Result;
use crate::driver::gpucheck_layer_annotate as annotate;

/// Handles. Those between the two are of sets that the program has created.
pub(super) const PROCESS: u64 = 0;
pub(super) const FIRST_DEVICE: u64 = 1 << 32;

const ALL_RIGHTS: u8 = 7;
const RESET: u32 = 8;

thread_local!(static BOUND: Cell<Option<u64>> = const { Cell::new(None) });

#[derive(Default)]
pub(super) struct Permissions {
    last_handle: u64,
    sets: BTreeMap<u64, Set>,
}

#[derive(Default)]
struct Set {
    withheld: u8,
    /// By address.
    rights: BTreeMap<u64, u8>,
}

/// None for a set, which counts only as it was when it was bound.
fn scope(handle: u64) -> Option<Scope> {
    let device = handle.checked_sub(FIRST_DEVICE).map(|device| Scope::Device(device as u32));
    device.or((handle == PROCESS).then_some(Scope::Process))
}

pub(super) fn unbind() {
    BOUND.set(None);
    annotate(Annotation::Clear { scope: Scope::Thread, withheld: 0 }, 0, 0);
}

impl Permissions {
    pub(super) fn create(&mut self, withheld: u8) -> u64 {
        self.last_handle += 1;
        self.sets.insert(self.last_handle, Set { withheld, ..Set::default() });
        self.last_handle
    }

    pub(super) fn destroy(&mut self, handle: u64) -> Result {
        if BOUND.get() == Some(handle) {
            unbind();
        }
        self.sets.remove(&handle).map(drop).ok_or_else(|| unknown("set of permissions"))
    }

    fn set(&mut self, handle: u64) -> Result<&mut Set> {
        match scope(handle) {
            Some(_) => Ok(self.sets.entry(handle).or_default()),
            None => self.sets.get_mut(&handle).ok_or_else(|| unknown("set of permissions")),
        }
    }

    pub(super) fn assign(&mut self, handle: u64, address: u64, flags: u32, heaps: &Heaps) -> Result {
        let (set, rights) = (self.set(handle)?, (flags & RESET == 0).then_some(flags as u8 & ALL_RIGHTS));
        match rights {
            Some(rights) => set.rights.insert(address, rights),
            None => set.rights.remove(&address),
        };
        scope(handle).inspect(|&scope| tell(scope, address, rights, heaps));
        Ok(())
    }

    /// For a region that has a new size, or is about to go.
    pub(super) fn follow(&mut self, address: u64, stays: bool, heaps: &Heaps) {
        for (&handle, set) in &mut self.sets {
            let rights = if stays { set.rights.get(&address).copied() } else { set.rights.remove(&address) };
            scope(handle).zip(rights).inspect(|&(scope, rights)| tell(scope, address, stays.then_some(rights), heaps));
        }
    }

    pub(super) fn reset(&mut self, handle: u64) -> Result {
        self.set(handle)?.rights.clear();
        scope(handle).inspect(|&scope| annotate(Annotation::Clear { scope, withheld: 0 }, 0, 0));
        Ok(())
    }

    pub(super) fn bind(&mut self, handle: u64, strict: u8, heaps: &Heaps) -> Result {
        let (set, scope) = (self.set(handle)?, Scope::Thread);
        BOUND.set(Some(handle));
        annotate(Annotation::Clear { scope, withheld: (set.withheld | strict) & ALL_RIGHTS }, 0, 0);
        set.rights.iter().for_each(|(&address, &rights)| tell(scope, address, Some(rights), heaps));
        Ok(())
    }
}

fn tell(scope: Scope, address: u64, rights: Option<u8>, heaps: &Heaps) {
    let annotation = rights.map_or(Annotation::Forget { scope }, |rights| Annotation::Permit { scope, rights });
    annotate(annotation, address, heaps.size_of(address));
}
