//! What a replay knows of the recorded process's address space.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Recorded {
    /// What it could read.
    pub(super) host_memory: Vec<(u64, u64)>,
    /// Where its device memory may have been: among the host's addresses, and among the simulator's own.
    device_memory: [Range<u64>; 2],
}

impl Recorded {
    pub(super) fn has_memory_at(&self, address: u64) -> bool {
        self.host_memory.iter().any(|&(start, end)| (start..end).contains(&address))
    }

    /// A driver keeps its memory together, the device heap and the modules' variables included.
    pub(super) fn note_allocation(&mut self, start: u64, bytes: u64) {
        let (which, reach) = if gpucheck_sim::is_device_address(start) { (1, 1 << 44) } else { (0, 64 << 30) };
        let new = start.saturating_sub(reach)..start.saturating_add(bytes).saturating_add(reach);
        let known = &mut self.device_memory[which];
        *known = if known.is_empty() { new } else { known.start.min(new.start)..known.end.max(new.end) };
    }

    pub(super) fn may_have_been_valid(&self, address: u64) -> bool {
        self.device_memory.iter().any(|range| range.contains(&address))
    }
}
