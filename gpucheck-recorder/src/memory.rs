//! The allocations, and at the full level what the host writes into those that it shares with the device.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use gpucheck_capture::{Allocation, Record, append};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::call::{Call, ask, bytes, out, text};
use crate::recorder::{MAX_FULL_BYTES, Recorder};

/// A pointer to an allocation that was freed before these looks like any wild one.
const KEPT_FREES: usize = 256;
const PAGE: u64 = 4096;

#[derive(Default)]
pub(crate) struct Memory {
    live: BTreeMap<u64, Allocation<'static>>,
    freed: VecDeque<Allocation<'static>>,
    last_id: u64,
    /// For each shared allocation, the digests of its pages as they were last stored.
    pages: FxHashMap<u64, Vec<u64>>,
    /// Those that the device may be writing, so that what the host would read is not its own doing.
    busy: FxHashSet<u64>,
}

impl Memory {
    /// The frames that start a segment, oldest first.
    pub(crate) fn list(&self) -> Vec<u8> {
        let (mut all, mut frames) = (Vec::from_iter(self.freed.iter().chain(self.live.values())), Vec::new());
        all.sort_by_key(|allocation| allocation.id);
        all.into_iter().for_each(|allocation| append(&mut frames, &Record::Allocate(allocation.clone())));
        frames
    }

    pub(crate) fn find(&self, address: u64) -> Option<&Allocation<'static>> {
        self.live.range(..=address).next_back().map(|(_, it)| it).filter(|it| address - it.address < it.bytes)
    }

    pub(crate) fn note_wait(&mut self) {
        self.busy.clear();
    }

    pub(crate) fn note_device_write(&mut self, address: u64) {
        self.busy.extend(self.find(address).filter(|it| it.is_shared).map(|it| it.address));
    }

    pub(crate) fn forget_variables_of(&mut self, module: u64) {
        self.live.retain(|_, it| it.variable.as_ref().is_none_or(|(owner, _)| *owner != module));
        self.pages.retain(|address, _| self.live.contains_key(address));
    }

    fn remove(&mut self, address: u64, stack: u32) {
        self.pages.remove(&address);
        self.freed.extend(self.live.remove(&address).map(|it| Allocation { freed: Some(stack), ..it }));
        if self.freed.len() > KEPT_FREES {
            self.freed.pop_front();
        }
    }
}

impl Recorder {
    pub(crate) fn allocate(&mut self, call: &Call, address: u64, bytes: u64, is_shared: bool) {
        let (call, stack) = (call.name().into(), self.stack());
        self.add(Allocation { id: 0, address, bytes, call, stack, is_shared, variable: None, freed: None });
    }

    pub(crate) fn note_variable(&mut self, call: &Call, is_shared: bool) {
        let ([mut address, mut bytes], [_, _, owner, name, ..]) = ([0_u64; 2], call.words);
        // The program may have asked for only one of the two.
        let question =
            if call.symbol.starts_with("cuModule") { c"cuModuleGetGlobal_v2" } else { c"cuLibraryGetGlobal" };
        let Some(module) = self.modules.id_of(owner) else { return self.unseen(call.name()) };
        let is_known = |it: &Allocation<'_>| it.variable.as_ref().is_some_and(|(owner, _)| *owner == module);
        if ask(question, &[out(&mut address), out(&mut bytes), owner, name])
            && !self.memory.find(address).is_some_and(is_known)
        {
            let (call, variable) =
                (call.name().into(), Some((module, String::from_utf8_lossy(text(name)).into_owned().into())));
            self.add(Allocation { id: 0, address, bytes, call, stack: 0, is_shared, variable, freed: None });
        }
    }

    fn add(&mut self, mut allocation: Allocation<'static>) {
        let Allocation { address, bytes, is_shared, .. } = allocation;
        if address == 0 || bytes == 0 {
            return;
        }
        self.memory.last_id += 1;
        allocation.id = self.memory.last_id;
        self.push(&Record::Allocate(allocation.clone()));
        // What it overlaps went with its context, or with a graph.
        let overlaps = |(_, it): &(&u64, &Allocation<'_>)| it.address + it.bytes > address;
        while let Some((&old, _)) = self.memory.live.range(..address.saturating_add(bytes)).next_back().filter(overlaps)
        {
            self.memory.remove(old, 0);
        }
        self.memory.live.insert(address, allocation);
        self.memory.pages.extend((is_shared && self.is_exact).then(|| (address, Vec::new())));
    }

    /// `stream` is the index of that argument.
    pub(crate) fn free(&mut self, call: &Call, stream: Option<usize>) -> Option<u64> {
        let stream = stream.map_or(Some(None), |index| self.stream(call, call.words[index]).map(Some))?;
        let (address, stack) = (Some(call.words[0]).filter(|&address| address != 0)?, self.stack());
        self.push(&Record::Free { address, stream, stack });
        self.memory.remove(address, stack);
        None
    }

    /// After a call that may have destroyed a context. Its shared memory is gone, and must not be read.
    pub(crate) fn forget_destroyed(&mut self) {
        const MEMORY_TYPE: u64 = 2;
        self.memory.pages.retain(|&address, _| ask(c"cuPointerGetAttribute", &[out(&mut 0_u64), MEMORY_TYPE, address]));
    }

    /// Before a launch. A kernel may reach shared memory through any pointer, so all of it is looked at.
    pub(crate) fn store_host_writes(&mut self, arguments: &[u8]) {
        if self.is_exact {
            let mut starts: Vec<u64> = self.memory.pages.keys().copied().collect();
            starts.sort();
            starts.into_iter().for_each(|start| self.store_changes(start, u64::MAX));
            arguments.as_chunks().0.iter().for_each(|word| self.memory.note_device_write(u64::from_ne_bytes(*word)));
        }
    }

    /// Stores the changed pages of a range, if it is in shared memory that the device is leaving alone.
    pub(crate) fn store_changes(&mut self, address: u64, length: u64) {
        let Some(&Allocation { address: start, bytes: size, .. }) = self.memory.find(address).filter(|_| self.is_exact)
        else {
            return;
        };
        let is_idle = !self.memory.busy.contains(&start);
        let Some(mut digests) = self.memory.pages.get_mut(&start).filter(|_| is_idle).map(std::mem::take) else {
            return;
        };
        if size > MAX_FULL_BYTES {
            return self.turn(true);
        }
        digests.resize(size.div_ceil(PAGE) as usize, 0);
        for page in (address - start) / PAGE..(address - start).saturating_add(length).min(size).div_ceil(PAGE) {
            let (address, bytes) = (start + page * PAGE, bytes(start + page * PAGE, PAGE.min(size - page * PAGE)));
            let digest = FxBuildHasher.hash_one(bytes) | 1;
            if std::mem::replace(&mut digests[page as usize], digest) != digest && self.is_exact {
                self.push(&Record::Contents { address, bytes });
            }
        }
        self.memory.pages.insert(start, digests);
    }
}
