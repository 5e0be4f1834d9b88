//! All that touches the process around the driver: its files, stacks, address space, heap and output.

mod allocator;
mod float_mode;
mod heap;
mod journal;
mod memory;
mod reach;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use gpucheck_report::Location;
use gpucheck_report::protocol::{Event, Settings, Tally};
use gpucheck_sim::{Host, HostBytes, HostStack, Output};
pub(crate) use gpucheck_stack::calling_object;
use gpucheck_stack::{Stacks, objects};

pub(crate) use self::float_mode::DefaultFloatMode;
pub(crate) use self::heap::heap_block;
use self::journal::Journal;
pub(crate) use self::memory::{MemoryFile, ProgramBytes, Reservation, forget_readable_pages, is_readable};
pub(crate) use self::reach::{ThreadLocals, held_by_globals};

/// How much of the kernels' output is held back until a wait.
const HELD_OUTPUT_BYTES: usize = 1 << 20;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

/// What the driver and the simulator's [`Host`] share.
#[derive(Clone)]
pub(crate) struct Process(Arc<Mutex<State>>);

struct State {
    journal: Journal,
    stacks: Stacks,
    /// Hardware shows device `printf` at the next wait, after what the host has printed meanwhile.
    output: Vec<u8>,
    /// In a replay, what the recorded process could read.
    recorded_memory: Option<Vec<(u64, u64)>>,
    /// And where its device memory may have been: among the host's addresses, and among the simulator's own.
    device_memory: [Range<u64>; 2],
}

impl Process {
    /// Opens the journal and reads the settings. The error names what we cannot follow.
    pub(crate) fn attach() -> (Self, Result<Settings, String>) {
        let (journal, settings) = Journal::open();
        (
            Self(Arc::new(Mutex::new(State {
                journal,
                stacks: Stacks::default(),
                output: Vec::new(),
                recorded_memory: None,
                device_memory: [0..0, 0..0],
            }))),
            settings,
        )
    }

    pub(crate) fn as_host(&self, deadline_ms: Option<u64>) -> Box<dyn Host> {
        let deadline = deadline_ms.and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        Box::new(SimulatorHost { process: self.clone(), deadline })
    }

    pub(crate) fn record(&self, event: &Event) {
        self.state().journal.record(event);
    }

    pub(crate) fn publish(&self, tally: Tally) {
        self.state().journal.publish(tally);
    }

    pub(crate) fn capture_stack(&self) -> HostStack {
        HostStack(self.state().stacks.capture())
    }

    /// From here on it answers for a recorded process, which had no memory until [`Self::set_host_memory`] says so.
    pub(crate) fn become_a_replay(&self) {
        self.set_host_memory(Vec::new());
    }

    pub(crate) fn set_host_memory(&self, ranges: Vec<(u64, u64)>) {
        self.state().recorded_memory = Some(ranges);
    }

    /// A driver keeps its memory together, the device heap and the modules' variables included.
    pub(crate) fn note_recorded_allocation(&self, start: u64, bytes: u64) {
        let (which, reach) = if gpucheck_sim::is_device_address(start) { (1, 1 << 44) } else { (0, 64 << 30) };
        let (known, new) = (
            &mut self.state().device_memory[which],
            start.saturating_sub(reach)..start.saturating_add(bytes).saturating_add(reach),
        );
        *known = if known.is_empty() { new } else { known.start.min(new.start)..known.end.max(new.end) };
    }

    pub(crate) fn may_have_been_valid(&self, address: u64) -> bool {
        self.state().device_memory.iter().any(|range| range.contains(&address))
    }

    pub(crate) fn stack_at(&self, line: Location) -> HostStack {
        HostStack(self.state().stacks.at(line))
    }

    pub(crate) fn flush_output(&self) {
        let text = std::mem::take(&mut self.state().output);
        if !text.is_empty() {
            print(Output::Stdout, &text);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct SimulatorHost {
    process: Process,
    deadline: Option<SystemTime>,
}

impl Host for SimulatorHost {
    fn record(&mut self, event: Event) {
        self.process.record(&event);
    }

    fn locate(&mut self, stack: HostStack) -> Option<Location> {
        self.process.state().stacks.locate(stack.0)
    }

    fn has_memory_at(&mut self, address: u64) -> bool {
        match &self.process.state().recorded_memory {
            Some(ranges) => ranges.iter().any(|&(start, end)| (start..end).contains(&address)),
            None => is_readable(address),
        }
    }

    fn may_have_been_valid(&mut self, address: u64) -> bool {
        self.process.may_have_been_valid(address)
    }

    fn is_from_library(&mut self, stack: HostStack) -> bool {
        let frames = self.process.state().stacks.describe(stack.0);
        frames
            .first()
            .is_some_and(|frame| ["thrust::", "cub::", "6thrust", "3cub"].iter().any(|name| frame.contains(name)))
    }

    fn map(&mut self, bytes: usize) -> Option<Box<dyn HostBytes>> {
        Some(Box::new(memory::Mapping::new(bytes)?))
    }

    fn print(&mut self, output: Output, text: &[u8]) {
        if self.process.state().recorded_memory.is_some() {
            // A capture's text must not reach the terminal as anything but text.
            let text = String::from_utf8_lossy(text).replace("##[", "## [");
            let lines = text.lines().map(|line| format!("  | {}\n", line.replace(char::is_control, " ")));
            return print(Output::Stdout, lines.collect::<String>().as_bytes());
        }
        if output == Output::Stderr {
            return print(output, text);
        }
        self.process.state().output.extend_from_slice(text);
        if self.process.state().output.len() > HELD_OUTPUT_BYTES {
            self.process.flush_output();
        }
    }

    fn is_past_deadline(&mut self) -> bool {
        self.deadline.is_some_and(|deadline| SystemTime::now() >= deadline)
    }
}

/// Goes through C's streams, to keep its place among the program's own `printf` calls.
fn print(output: Output, text: &[u8]) {
    // SAFETY: the streams are the C library's own, and the text is a live slice.
    unsafe {
        let stream = if output == Output::Stdout { stdout } else { stderr };
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
        libc::fflush(stream);
    }
}

/// A host thread. The state behind it lives in the driver, so that calls from thread-local destructors still work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Thread(u64);

impl Thread {
    pub(crate) fn current() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
        if NUMBER.get() == 0 {
            NUMBER.set(COUNT.fetch_add(1, Ordering::Relaxed) + 1);
        }
        Self(NUMBER.get())
    }
}

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// The message and the place of our latest panic.
pub(crate) fn last_panic() -> String {
    LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Does what is needed once in a process, and is inherited by its forks.
pub(crate) fn prepare_process(in_child_of_fork: extern "C" fn()) {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if IS_PREPARED.swap(true, Ordering::Relaxed) {
        return;
    }
    objects::stay_loaded();
    // SAFETY: the handler only stores to atomics, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child_of_fork)) };
    // This library has its own copy of `std`, so this is not the program's hook.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = panic.to_string().replace('\n', " ");
        usual(panic);
    }));
}
