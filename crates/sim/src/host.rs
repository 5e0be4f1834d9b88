//! What the simulator needs from the process around it.

use std::cell::Cell;
use std::ops::Range;

use gpucheck_report::Location;
use gpucheck_report::protocol::Event;

pub trait Host: Send {
    /// Stores an event where it will outlive a crash.
    fn record(&mut self, event: Event);

    /// The innermost line of the user's own code in a stack. Only called for a finding.
    fn locate(&mut self, stack: HostStack) -> Option<Location>;

    /// Notes that say in which test or named range a call was made. Only called for a finding.
    fn circumstances(&mut self, _stack: HostStack) -> Vec<String> {
        Vec::new()
    }

    /// Whether the process has memory at this address. Only called for a finding.
    fn has_memory_at(&mut self, address: u64) -> bool;

    /// In a replay: whether an address that is in no allocation may have been valid all the same.
    fn may_have_been_valid(&mut self, _address: u64) -> bool {
        false
    }

    /// In a replay: whether an address that has left its buffer may have been meant for the one next to it. `straddles`
    /// says that the same instruction stays inside the buffer in other lanes.
    fn may_be_in_neighbour(&mut self, _address: u64, _straddles: bool) -> bool {
        false
    }

    /// The functions of Thrust or CUB between a call and the user's own code, the innermost first. Only called for a finding.
    fn library_callers(&mut self, _stack: HostStack) -> Vec<String> {
        Vec::new()
    }

    /// New page-aligned memory for pinned and managed allocations, at addresses that were not handed out lately.
    fn map(&mut self, bytes: usize) -> Option<HostBytes>;

    /// The whole pages that can be guarded for a buffer. For `is_registered` memory that leaves out those with other data.
    fn guardable(&mut self, buffer: Range<u64>, _is_registered: bool) -> Range<u64> {
        buffer.start..buffer.start
    }

    /// Has the program's accesses that the guard forbids shown to [`crate::Simulator::check_host`] before they are made.
    /// Stricter guards stay. False if it cannot.
    fn raise_guard(&mut self, _pages: Range<u64>, _to: Guard) -> bool {
        false
    }

    /// Laxer guards stay.
    fn lower_guard(&mut self, _pages: Range<u64>, _to: Guard) {}

    /// Reads guarded memory and leaves its guard up, if it can.
    fn peek(&mut self, _cells: &[Cell<u8>]) -> Option<Vec<u8>> {
        None
    }

    /// Whether another thread may have run during this call, and so slipped past a guard that was down for it.
    fn may_have_had_company(&mut self) -> bool {
        false
    }

    /// Shows what a kernel printed.
    fn print(&mut self, output: Output, text: &[u8]);

    /// Whether a running kernel must end as a timeout. Asked every few milliseconds.
    fn is_past_deadline(&mut self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Stdout,
    Stderr,
}

/// What still has the address of an allocation as the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Global,
    Interpreter,
}

/// What the program may do to a page unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    Open,
    ReadOnly,
    Closed,
}

/// What the program itself does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Read,
    /// A load of a vector, with which a compiler or the C library may take in more than the source asked for.
    WideRead,
    /// The same, by a function such as `strlen`, which may load several vectors past the end.
    Scan,
    Write,
    /// A load and a store in one instruction.
    Update,
    /// A write that shows only in the bytes, at a later call.
    EarlierWrite,
    Free,
}

impl Deed {
    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::WideRead | Self::Scan)
    }
}

/// Memory that the host program can reach too. Its address is that of its cells, whose number never changes.
pub type HostBytes = Box<dyn AsRef<[Cell<u8>]> + Send>;

/// Memory of our own that stands in for the program's.
pub fn host_bytes(bytes: Vec<u8>) -> HostBytes {
    Box::new(Vec::from_iter(bytes.into_iter().map(Cell::new)))
}

/// A host call stack, which only the [`Host`] can read. Equal stacks should get equal numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostStack(pub u32);

/// The host call that asked for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Such as `cuMemAlloc`.
    pub name: &'static str,
    pub stack: HostStack,
}

impl Call {
    const ACCESS: &str = "the host";

    /// Stands for the host's own load or store.
    pub(crate) fn of_access(stack: HostStack) -> Self {
        Self { name: Self::ACCESS, stack }
    }

    pub(crate) fn is_access(self) -> bool {
        self.name == Self::ACCESS
    }
}
