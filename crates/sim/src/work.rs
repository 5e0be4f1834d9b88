//! What the driver asks for, and why it may stop.

use std::ops::Range;

use crate::{Limits, Owner, Passed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub module: ModuleId,
    pub(crate) function: usize,
}

/// A launch whose shape the driver has checked against the device and the `KernelInfo`.
#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: Kernel,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// In blocks, if the launch or the kernel names one. It divides the grid, and has at most 16.
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
    /// Laid out as `KernelInfo::parameters` says. Missing bytes are zero.
    pub arguments: Vec<u8>,
    /// Empty if nothing is known. There may be more than the kernel takes.
    pub passed: Vec<Passed>,
    pub is_cooperative: bool,
    /// It may start before the kernel ahead of it in its stream has ended.
    pub is_early: bool,
    /// How many launches one grid may make from the device.
    pub most_children: u64,
    /// How many of these blocks the whole device holds at once. Blocks that wait for a later one than that deadlock.
    pub resident_blocks: u32,
    pub multiprocessors: u32,
    /// How much the owner's kernels may hold from `malloc`.
    pub heap_bytes: u64,
    /// How much stack a thread has for recursion.
    pub stack_bytes: u64,
    pub owner: Owner,
    pub device: u32,
    pub limits: Limits,
}

/// Why a launch stopped. No later work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StickyError {
    IllegalAddress,
    MisalignedAddress,
    InvalidAddressSpace,
    Trap,
    Assert,
    /// A deadlock or a timeout.
    NeverEnds,
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// In bytes.
    pub width: u64,
    pub rows: u64,
    pub layers: u64,
}

impl Extent {
    pub fn linear(width: u64) -> Self {
        Self { width, rows: 1, layers: 1 }
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.rows == 0 || self.layers == 0
    }

    /// From the first byte to just past the last. It saturates.
    pub fn span(self, [row, layer]: [u64; 2]) -> u64 {
        let before_last = |count: u64, pitch: u64| count.saturating_sub(1).saturating_mul(pitch);
        before_last(self.layers, layer).saturating_add(before_last(self.rows, row)).saturating_add(self.width)
    }

    pub(crate) fn spans(self, first: u64, [row, layer]: [u64; 2]) -> Vec<Range<usize>> {
        let starts = (0..self.layers).flat_map(|z| (0..self.rows).map(move |y| first + z * layer + y * row));
        starts.map(|start| start as usize..(start + self.width) as usize).collect()
    }
}

/// Memory that a library computes on.
#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub address: u64,
    pub element_bytes: u64,
    pub extent: Extent,
    pub pitches: [u64; 2],
    pub is_written: bool,
}

/// What a stream waits for. CUDA Driver API, `CUstreamWaitValue_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// By the sign of the difference, so that a counter may wrap.
    AtLeast,
    Equal,
    And,
    Nor,
}
