//! The driver's ties to the process around it: the journal, host stacks and output.

mod circumstances;
mod journal;
mod recorded;
mod setup;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

pub(crate) use gpucheck_host::float_mode::DefaultFloatMode;
pub(crate) use gpucheck_host::guard;
pub(crate) use gpucheck_host::memory::{MemoryFile, ProgramBytes, Reservation, forget_readable_pages, is_readable};
pub(crate) use gpucheck_host::python;
pub(crate) use gpucheck_host::reach::{ThreadLocals, globals, heap_block, held_by};
pub(crate) use gpucheck_host::stack::calling_object;
use gpucheck_host::stack::{Interrupted, Stacks};
pub(crate) use gpucheck_host::thread::{Thread, are_others_stuck, let_other_threads_finish};
use gpucheck_report::protocol::{Event, Settings, Tally};
use gpucheck_report::{Location, is_library_function, without_service_messages};
use gpucheck_sim::{Guard, Host, HostBytes, HostStack, Output};

use self::journal::Journal;
use self::recorded::Recorded;
pub(crate) use self::recorded::{Doubt, Doubts};
pub(crate) use self::setup::{last_panic, prepare_process};

#[global_allocator]
static ALLOCATOR: gpucheck_host::allocator::Noting = gpucheck_host::allocator::Noting;

/// How much of the kernels' output is held back until a wait.
const HELD_OUTPUT_BYTES: usize = 1 << 20;

/// What the driver and the simulator's [`Host`] share.
#[derive(Clone)]
pub(crate) struct Process(Arc<Mutex<State>>);

struct State {
    journal: Journal,
    stacks: Stacks,
    circumstances: circumstances::Known,
    /// Hardware shows device `printf` at the next wait, after what the host has printed meanwhile.
    output: Vec<u8>,
    /// Only in a replay.
    recorded: Option<Recorded>,
    /// By the start of registered memory, the heap block that held it then.
    registered: BTreeMap<u64, Option<Range<u64>>>,
}

impl Process {
    /// Opens the journal and reads the settings. The error names what we cannot follow.
    pub(crate) fn attach() -> (Self, Result<Settings, String>) {
        let (journal, settings) = Journal::open();
        let state = State {
            journal,
            stacks: Stacks::default(),
            circumstances: circumstances::Known::default(),
            output: Vec::new(),
            recorded: None,
            registered: BTreeMap::new(),
        };
        (Self(Arc::new(Mutex::new(state))), settings)
    }

    pub(crate) fn as_host(&self, deadline_ms: Option<u64>) -> Box<dyn Host> {
        Box::new(SimulatorHost { process: self.clone(), deadline_ms })
    }

    pub(crate) fn record(&self, event: &Event) {
        let State { journal, circumstances, .. } = &mut *self.state();
        journal.record(event);
        circumstances.further_test(event).inspect(|remark| journal.record(remark));
    }

    pub(crate) fn publish(&self, tally: Tally) {
        self.state().journal.publish(tally);
    }

    /// A signal's handler has a stack of its own, which says nothing.
    pub(crate) fn stack_of(&self, interrupted: Option<Interrupted>) -> HostStack {
        let State { stacks, circumstances, .. } = &mut *self.state();
        let stack = match interrupted {
            Some(code) => stacks.capture_interrupted(code),
            None => stacks.capture(),
        };
        HostStack(circumstances.number(stacks, stack))
    }

    pub(crate) fn note_registered(&self, start: u64) {
        self.state().registered.insert(start, heap_block(start));
    }

    /// From here on it answers for a recorded process, which had no memory until [`Self::set_host_memory`] says so.
    pub(crate) fn become_a_replay(&self) {
        self.set_host_memory(Vec::new());
    }

    pub(crate) fn set_host_memory(&self, ranges: Vec<(u64, u64)>) {
        self.state().recorded.get_or_insert_default().host_memory = ranges;
    }

    pub(crate) fn note_recorded_allocation(&self, start: u64, bytes: u64) {
        self.state().recorded.get_or_insert_default().note_allocation(start, bytes);
    }

    /// See [`Host::may_be_in_neighbour`].
    pub(crate) fn with_doubts(&self, change: impl FnOnce(&mut Doubts)) {
        change(&mut self.state().recorded.get_or_insert_default().doubts);
    }

    pub(crate) fn may_have_been_valid(&self, address: u64) -> bool {
        self.state().recorded.as_ref().is_some_and(|recorded| recorded.may_have_been_valid(address))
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
    deadline_ms: Option<u64>,
}

impl Host for SimulatorHost {
    fn record(&mut self, event: Event) {
        self.process.record(&event);
    }

    fn locate(&mut self, stack: HostStack) -> Option<Location> {
        let mut state = self.process.state();
        state.stacks.locate(stack.0).or_else(|| state.circumstances.of(stack.0)?.script.clone())
    }

    fn circumstances(&mut self, stack: HostStack) -> Vec<String> {
        self.process.state().circumstances.of(stack.0).map(|it| it.notes()).unwrap_or_default()
    }

    fn has_memory_at(&mut self, address: u64) -> bool {
        match &self.process.state().recorded {
            Some(recorded) => recorded.has_memory_at(address),
            None => is_readable(address),
        }
    }

    fn may_have_been_valid(&mut self, address: u64) -> bool {
        self.process.may_have_been_valid(address)
    }

    fn may_be_in_neighbour(&mut self, address: u64, straddles: bool) -> bool {
        self.process.state().recorded.as_ref().is_some_and(|recorded| recorded.doubts.has(address, straddles))
    }

    fn library_callers(&mut self, stack: HostStack) -> Vec<String> {
        let frames = self.process.state().stacks.describe(stack.0);
        let functions =
            frames.iter().map(|frame| frame.split_once(" (").map_or("", |(_, it)| it.trim_end_matches(')')));
        functions.take_while(|function| is_library_function(function)).map(str::to_owned).collect()
    }

    fn map(&mut self, bytes: usize) -> Option<HostBytes> {
        Some(Box::new(ProgramBytes::map(bytes)?))
    }

    fn guardable(&mut self, buffer: Range<u64>, is_registered: bool) -> Range<u64> {
        match is_registered {
            false => buffer.start..buffer.end.next_multiple_of(4096),
            // A block that has been freed is the allocator's again.
            true if self.process.state().registered.get(&buffer.start) != Some(&heap_block(buffer.start)) => {
                buffer.start..buffer.start
            }
            true => guard::exclusive_pages(buffer),
        }
    }

    fn raise_guard(&mut self, pages: Range<u64>, to: Guard) -> bool {
        crate::access::start();
        guard::raise(pages, level(to))
    }

    fn lower_guard(&mut self, pages: Range<u64>, to: Guard) {
        guard::lower(pages, level(to));
    }

    fn peek(&mut self, cells: &[Cell<u8>]) -> Option<Vec<u8>> {
        guard::peek(cells.as_ptr().addr() as u64, cells.len())
    }

    fn may_have_had_company(&mut self) -> bool {
        guard::may_have_had_company()
    }

    fn print(&mut self, output: Output, text: &[u8]) {
        if self.process.state().recorded.is_some() {
            // A capture's text must not reach the terminal as anything but text.
            let text = without_service_messages(&String::from_utf8_lossy(text));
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
        is_past(self.deadline_ms)
    }
}

pub(crate) fn is_past(deadline_ms: Option<u64>) -> bool {
    let deadline = deadline_ms.and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    deadline.is_some_and(|deadline| SystemTime::now() >= deadline)
}

fn print(output: Output, text: &[u8]) {
    gpucheck_host::within::print(output == Output::Stdout, text);
}

fn level(guard: Guard) -> guard::Level {
    match guard {
        Guard::Open => guard::Level::Open,
        Guard::ReadOnly => guard::Level::ReadOnly,
        Guard::Closed => guard::Level::Closed,
    }
}
