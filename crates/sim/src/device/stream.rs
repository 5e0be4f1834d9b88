//! Streams as queues with a vector clock each, and simulated time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gpucheck_report::Checker;

use super::launch::ReadyLaunch;
use super::meeting::Step;
use super::transfer::Transfer;
use super::value::ValueWait;
use crate::check::race::{HostAccess, Knowledge, Operation, Stamp, StreamClock};
use crate::memory::{AllocId, Bytes, Marks};
use crate::{Call, Computation, HostStack, Simulator};

/// Simulated nanoseconds that the host spends on a call, and the least that any work takes.
const CALL_NANOSECONDS: u64 = 1_000;
/// So many launches of one stream may overlap.
const MOST_EARLY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(u32);

/// A point in a stream: what an event holds once it is recorded.
#[derive(Clone, Debug)]
pub struct Mark {
    /// It may leave out what the host knew, since whoever uses it knows that too.
    clock: StreamClock,
    time: Arc<OnceLock<u64>>,
}

impl Mark {
    /// When the point was reached, in simulated nanoseconds. None while it is still pending.
    pub fn time(&self) -> Option<u64> {
        self.time.get().copied()
    }
}

/// A host function whose turn has come. Its stream waits until it is handed to [`Simulator::finish_host_call`].
#[derive(Debug)]
pub struct HostCall {
    /// As given to [`Simulator::enqueue_host_call`].
    pub token: u64,
    stream: StreamId,
    /// What is ahead of it.
    after: StreamClock,
}

#[derive(Default)]
pub(super) struct Streams {
    streams: Vec<Stream>,
    destroyed: VecDeque<StreamId>,
    /// What the host has waited for. All that it submits from now on comes after that.
    host: StreamClock,
    /// What it has been told is not ready.
    denied: StreamClock,
    host_time: u64,
    /// In the order of submission, which is an order in which they can run.
    pending: VecDeque<Task>,
    host_calls: VecDeque<HostCall>,
    unfinished: u64,
    unfinished_host_calls: u64,
    /// Counts the host's own accesses, as if they were a stream's work.
    accesses: Option<StreamId>,
}

#[derive(Default)]
struct Stream {
    /// What the latest work in the stream comes after, itself included.
    clock: StreamClock,
    /// The host's clock when it was last joined into that.
    host: StreamClock,
    time: u64,
    /// How many tasks it has been given, and how many of those have run.
    submitted: u64,
    done: u64,
    /// If its latest work is a kernel: what the next one comes after even if it starts early.
    before_kernels: Option<StreamClock>,
    /// What such a kernel comes after besides, since one ahead of it has waited for that before letting it start.
    waited_for: StreamClock,
    /// Those in which its early launches are counted, the least lately used first.
    sides: VecDeque<StreamId>,
}

struct Task {
    operation: Operation,
    /// How many come before it in its stream.
    place: u64,
    submitted_at: u64,
    work: Work,
    /// If it had to wait: the pools' pieces when it was submitted.
    marks: Option<Marks>,
}

pub(super) enum Work {
    Launch(Box<ReadyLaunch>),
    Compute(Computation),
    Transfer(Box<Transfer>),
    /// The moment at which stream-ordered memory may first be used. A graph gives it new bytes each time.
    Allocate(AllocId, Option<Bytes>),
    Free(AllocId),
    Unmap(AllocId, Range<usize>),
    Await(ValueWait),
    Meet(Step),
    /// A graph reads its condition.
    Test(AllocId),
    HostCall(u64),
    Mark(Arc<OnceLock<u64>>),
    Wait(Arc<OnceLock<u64>>),
}

impl Work {
    fn is_checked(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::Compute(_) | Self::Transfer(_) | Self::Await(_) | Self::Meet(_))
    }
}

/// Stands for the call behind work that can never be in a finding.
const BOOKKEEPING: Call = Call { name: "", stack: HostStack(0) };

impl Streams {
    pub(super) fn host(&self) -> &StreamClock {
        &self.host
    }

    pub(super) fn unfinished(&self) -> u64 {
        self.unfinished
    }

    /// It grows with each submission.
    pub(super) fn host_time(&self) -> u64 {
        self.host_time
    }

    /// Whether a launch or transfer that had been submitted by this time has yet to run.
    pub(super) fn has_work_from(&self, time: u64) -> bool {
        self.pending.iter().take_while(|task| task.submitted_at <= time).any(|task| task.work.is_checked())
    }

    pub(super) fn waited_for(&mut self, stream: StreamId) -> &mut StreamClock {
        &mut self.streams[stream.0 as usize].waited_for
    }

    pub(super) fn is_idle(&self, stream: StreamId) -> bool {
        let Stream { submitted, done, .. } = self.streams[stream.0 as usize];
        submitted == done
    }
}

impl Simulator {
    pub fn create_stream(&mut self) -> StreamId {
        // Once the host has seen a destroyed stream finish, a new one can go on counting in its place, so clocks stay
        // as short as the number of streams in use.
        let streams = &mut self.streams;
        if let Some(id) = streams.destroyed.pop_front() {
            if streams.is_idle(id) && streams.host.get(id.0) == streams.streams[id.0 as usize].clock.get(id.0) {
                streams.streams[id.0 as usize] = Stream::default();
                return id;
            }
            streams.destroyed.push_back(id);
        }
        streams.streams.push(Stream::default());
        StreamId(streams.streams.len() as u32 - 1)
    }

    /// Its pending work still runs. The id must not be used again.
    pub fn destroy_stream(&mut self, stream: StreamId) {
        let sides = std::mem::take(&mut self.streams.streams[stream.0 as usize].sides);
        self.streams.destroyed.extend(sides.into_iter().chain([stream]));
    }

    /// CUDA Programming Guide, "Programmatic Dependent Launch". It runs in its turn, but counts as work of another stream.
    pub(super) fn submit_early(&mut self, stream: StreamId, call: Call, mut launch: Box<ReadyLaunch>) {
        let queue = &mut self.streams.streams[stream.0 as usize];
        let Some(before) = queue.before_kernels.clone() else { return self.submit(stream, call, Work::Launch(launch)) };
        launch.early = Some((stream, queue.clock.clone()));
        let side = (queue.sides.len() == MOST_EARLY).then(|| queue.sides.pop_front()).flatten();
        let (side, turn) = (side.unwrap_or_else(|| self.create_stream()), self.mark(stream));
        self.wait(side, &Mark { clock: before.clone(), time: turn.time });
        self.submit(side, call, Work::Launch(launch));
        let end = self.mark(side);
        self.wait(stream, &end);
        let queue = &mut self.streams.streams[stream.0 as usize];
        queue.sides.push_back(side);
        queue.before_kernels = Some(before);
    }

    /// The next stamp of a stream whose work is run from elsewhere.
    pub(super) fn count_outside(&mut self, StreamId(stream): StreamId) -> Stamp {
        let clock = &mut self.streams.streams[stream as usize].clock;
        let stamp = Stamp { stream, count: clock.get(stream).max(self.streams.host.get(stream)) + 1 };
        clock.advance(stamp);
        stamp
    }

    /// Puts more ahead of all that follows a piece of work, which is running now.
    pub(super) fn put_before(&mut self, stamp: Stamp, clock: &StreamClock, known: Knowledge) {
        let queue = &mut self.streams.streams[stamp.stream as usize];
        queue.clock.join(clock);
        if queue.submitted > queue.done + 1 || !known.is_empty() {
            self.timeline.exchange.hand_on(stamp, clock, known);
        }
    }

    /// The point after everything that is in the stream now.
    pub fn mark(&mut self, stream: StreamId) -> Mark {
        let time = Arc::default();
        self.submit(stream, BOOKKEEPING, Work::Mark(Arc::clone(&time)));
        let Stream { clock, host, .. } = &self.streams.streams[stream.0 as usize];
        Mark { clock: clock.beyond(host), time }
    }

    /// Puts the stream's later work after the mark.
    pub fn wait(&mut self, stream: StreamId, mark: &Mark) {
        let Stream { clock, before_kernels, .. } = &mut self.streams.streams[stream.0 as usize];
        std::iter::once(clock).chain(before_kernels).for_each(|clock| clock.join(&mark.clock));
        self.submit(stream, BOOKKEEPING, Work::Wait(Arc::clone(&mark.time)));
    }

    /// Asks, for the host, whether the mark has been reached. If it has, the host now knows, and so all that it
    /// submits from here on is ordered after the mark.
    pub fn observe(&mut self, mark: &Mark) -> bool {
        let Some(time) = mark.time() else { return false };
        self.streams.host_time = self.streams.host_time.max(time);
        self.host_learns(&mark.clock);
        true
    }

    /// Whether the host has waited for all the work before the mark.
    pub fn is_known(&self, mark: &Mark) -> bool {
        self.streams.host.covers(&mark.clock)
    }

    /// Whether a query should answer "not ready", which a GPU may for any work that the host has not waited for. It does so
    /// once, so a loop that polls ends, and an answer that is ignored orders nothing.
    pub fn denies_query(&mut self, marks: &[Mark]) -> bool {
        let mut denied = self.streams.denied.clone();
        denied.join(&self.streams.host);
        let is_new = marks.iter().any(|mark| !denied.covers(&mark.clock));
        marks.iter().for_each(|mark| denied.join(&mark.clock));
        self.streams.denied = denied;
        is_new && self.findings.is_on(Checker::Racecheck)
    }

    pub fn enqueue_host_call(&mut self, stream: StreamId, token: u64) {
        self.streams.unfinished_host_calls += 1;
        self.submit(stream, BOOKKEEPING, Work::HostCall(token));
    }

    /// Gives the host's access a place in the order, if work that is not after it has yet to run. None behind a host function,
    /// which may order the two in ways that we do not see.
    pub(super) fn order_access(&mut self, stack: &mut dyn FnMut() -> HostStack) -> Option<Operation> {
        if self.stalled.is_empty() || self.streams.unfinished_host_calls > 0 {
            return None;
        }
        let StreamId(stream) = self.streams.accesses.unwrap_or_else(|| self.create_stream());
        let stamp = Stamp { stream, count: self.streams.host.get(stream) + 1 };
        self.streams.accesses = Some(StreamId(stream));
        self.streams.host.advance(stamp);
        Some(Operation { stamp, clock: self.streams.host.clone(), call: Call::of_access(stack()) })
    }

    /// Whether [`Self::take_host_call`] has something to give.
    pub fn has_host_call(&self) -> bool {
        !self.streams.host_calls.is_empty()
    }

    /// Once it starts, the function can tell any host thread that its stream has come this far.
    pub fn take_host_call(&mut self) -> Option<HostCall> {
        self.streams.host_calls.pop_front().inspect(|call| self.host_learns(&call.after))
    }

    /// Runs all the work that was waiting for it.
    pub fn finish_host_call(&mut self, call: HostCall) {
        self.streams.streams[call.stream.0 as usize].done += 1;
        self.streams.unfinished_host_calls -= 1;
        self.run_pending();
    }

    fn is_runnable(&self, Task { operation, place, work, .. }: &Task) -> bool {
        self.streams.streams[operation.stamp.stream as usize].done == *place
            && match work {
                Work::Wait(time) => time.get().is_some(),
                Work::Launch(launch) => !self.stalled.iter().any(|earlier| earlier.holds_back(launch)),
                _ => true,
            }
    }

    pub(super) fn run_pending(&mut self) {
        // Each task stays queued until its turn, so that nothing counts as settled while an earlier task is unchecked.
        let mut index = 0;
        while let Some(task) = self.streams.pending.get(index) {
            if !self.is_runnable(task) {
                index += 1;
            } else if let Some(task) = self.streams.pending.remove(index) {
                self.run(task);
            }
        }
    }

    fn host_learns(&mut self, clock: &StreamClock) {
        // A flag that the host has raised already tells nothing of this.
        if self.retry_waits() {
            self.run_pending();
        }
        self.streams.host.join(clock);
        self.guards.note_wait();
        if self.streams.pending.is_empty() && self.stalled.is_empty() {
            self.timeline.settle(&self.streams.host);
        }
    }

    pub(super) fn submit(&mut self, stream: StreamId, call: Call, work: Work) {
        let streams = &mut self.streams;
        let queue = &mut streams.streams[stream.0 as usize];
        if !queue.host.is_same(&streams.host) {
            queue.host = streams.host.clone();
            queue.clock.join(&streams.host);
        }
        // Only what touches memory is counted, so a clock says nothing of marks and waits.
        let counts = !matches!(work, Work::Mark(_) | Work::Wait(_) | Work::HostCall(_));
        let stamp = Stamp { stream: stream.0, count: queue.clock.get(stream.0) + u64::from(counts) };
        if !matches!(work, Work::Mark(_) | Work::Wait(_)) {
            queue.before_kernels = matches!(work, Work::Launch(_)).then(|| queue.clock.clone());
        }
        if counts {
            queue.clock.advance(stamp);
        }
        let (operation, place) = (Operation { stamp, clock: queue.clock.clone(), call }, queue.submitted);
        queue.submitted += 1;
        streams.host_time += CALL_NANOSECONDS;
        streams.unfinished += u64::from(work.is_checked());
        let mut task = Task { operation, place, submitted_at: streams.host_time, work, marks: None };
        let is_checked = task.work.is_checked();
        if !self.is_runnable(&task) {
            task.marks = is_checked.then(|| self.memory.marks());
            return self.streams.pending.push_back(task);
        }
        self.run(task);
        if is_checked {
            self.resume_where(|_| false);
        }
    }

    fn run(&mut self, Task { operation, submitted_at, work, marks, .. }: Task) {
        let stamp = operation.stamp;
        let start = self.streams.streams[stamp.stream as usize].time.max(submitted_at);
        let is_checked = work.is_checked();
        if is_checked {
            self.erase_stale_pieces(submitted_at);
        }
        let latest_marks = marks.map(|marks| self.memory.replace_marks(marks));
        let end = match work {
            _ if is_checked && self.sticky_error.is_some() => {
                self.lost_work += u64::from(!matches!(work, Work::Transfer(_) | Work::Await(_) | Work::Meet(_)));
                Some(start)
            }
            Work::Compute(computation) => {
                self.run_computation(computation, &operation);
                self.note_touches(&operation);
                Some(start + CALL_NANOSECONDS)
            }
            Work::Launch(launch) => {
                self.run_launch(*launch, operation, start + CALL_NANOSECONDS);
                None
            }
            Work::Transfer(transfer) => Some(start + CALL_NANOSECONDS + self.run_transfer(*transfer, &operation)),
            Work::Allocate(id, backing) => {
                backing.into_iter().for_each(|backing| self.memory.back(id, backing));
                self.check_whole(id, &operation, HostAccess::Allocate);
                Some(start)
            }
            Work::Free(id) => {
                self.check_whole(id, &operation, HostAccess::Free);
                self.release(id);
                Some(start)
            }
            Work::Unmap(id, part) => {
                self.check_host_access(id, &operation, HostAccess::Free, &[part]);
                Some(start)
            }
            Work::Await(wait) => {
                self.begin_wait(wait, operation, start);
                None
            }
            Work::Meet(step) => {
                self.take_step(step, operation, start);
                None
            }
            Work::Test(id) => {
                self.check_whole(id, &operation, HostAccess::Read);
                Some(start)
            }
            Work::HostCall(token) => {
                let (stream, after) = (StreamId(stamp.stream), operation.clock);
                self.streams.host_calls.push_back(HostCall { token, stream, after });
                None
            }
            Work::Mark(time) => Some(*time.get_or_init(|| start)),
            Work::Wait(time) => Some(start.max(time.get().copied().unwrap_or(0))),
        };
        if let Some(marks) = latest_marks {
            self.memory.replace_marks(marks);
        }
        end.inspect(|&end| self.complete(stamp, end, is_checked));
    }

    pub(super) fn complete(&mut self, stamp: Stamp, end: u64, is_checked: bool) {
        self.findings.flush();
        self.streams.unfinished -= u64::from(is_checked);
        self.streams.streams[stamp.stream as usize].time = end;
        self.streams.streams[stamp.stream as usize].done += 1;
    }
}
