//! Starting a kernel, and resuming one that has stalled on memory that other work or the host may write.

use std::ops::Range;
use std::sync::Arc;

use gpucheck_report::Unsupported;
use gpucheck_report::protocol::{CoverageLevel, Event};

use super::stream::Work;
use crate::check::arguments;
use crate::check::race::{Descent, Knowledge, Operation, StreamClock};
use crate::check::severity::{self, Leniency};
use crate::diagnose::{self, Given};
use crate::exec::{Entrance, Environment, Patience, RunningLaunch, Stall};
use crate::memory::AllocId;
use crate::program::Program;
use crate::{Call, Cells, Launch, Simulator, StickyError, StreamId, coverage};

pub(super) struct ReadyLaunch {
    launch: Launch,
    program: Result<Arc<Program>, Box<Unsupported>>,
    number: u64,
    /// If it may start early: the stream that it was put in, and all that is ahead of it there.
    pub(super) early: Option<(StreamId, StreamClock)>,
}

pub(super) struct Stalled {
    launch: Box<RunningLaunch>,
    stall: Stall,
    ticket: Ticket,
}

/// What a launch's end needs to know of its start.
#[derive(Clone, Copy)]
struct Ticket {
    /// In simulated nanoseconds.
    start: u64,
    number: u64,
    /// The stream that it was put in, if it started early.
    overtaken: Option<StreamId>,
}

impl Stalled {
    pub(super) fn holds_back(&self, later: &ReadyLaunch) -> bool {
        self.launch.fills_device() && self.launch.record().device == later.launch.device
    }
}

/// What the launches that have begun and not ended are waiting for. A later one outweighs an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaits {
    /// Other work, which only a call can bring.
    Work,
    /// That, or a store by the host.
    Host,
    /// Only more time to run.
    Time,
}

impl Simulator {
    /// The kernel's module must still be loaded.
    pub fn launch(&mut self, stream: StreamId, launch: Launch, call: Call) {
        self.launches += 1;
        let program = self.program(launch.kernel);
        if let Ok(program) = &program {
            self.check_arguments(program, &launch, call);
        }
        let is_early = launch.is_early;
        let ready = Box::new(ReadyLaunch { launch, program, number: self.launches, early: None });
        if is_early { self.submit_early(stream, call, ready) } else { self.submit(stream, call, Work::Launch(ready)) }
    }

    /// One finding has those that matter, and another those that do not.
    fn check_arguments(&mut self, program: &Program, launch: &Launch, call: Call) {
        let all = arguments::misfits(program, &launch.passed);
        for leniency in [None, Some(Leniency::Harmless)] {
            let misfits: Vec<_> = all.iter().filter(|it| it.2 == leniency).map(|it| (it.0, it.1)).collect();
            if !misfits.is_empty() {
                let given = Given { program, bytes: &launch.arguments, passed: &launch.passed, memory: &self.memory };
                self.report(call, severity::judge(diagnose::bad_arguments(given, &misfits), leniency));
            }
        }
    }

    pub(super) fn run_launch(
        &mut self,
        ReadyLaunch { launch, program, number, early }: ReadyLaunch,
        mut operation: Operation,
        start: u64,
    ) {
        let program = match program {
            Ok(program) => program,
            Err(unsupported) => {
                self.refuse_program(*unsupported, operation.call);
                return self.complete(operation.stamp, start, true);
            }
        };
        self.note_unmarked_pool(&program, &launch);
        let ticket = Ticket { start, number, overtaken: early.as_ref().map(|it| it.0) };
        ticket.overtaken.inspect(|&stream| operation.clock.join(self.streams.waited_for(stream)));
        let descent = early.map_or(Descent::Stream, |it| Descent::Early(it.1));
        let entrance = Entrance { operation, descent, known: Knowledge::default(), number, depth: 0 };
        let launch = Box::new(RunningLaunch::new(&mut self.environment(), program, &launch, entrance));
        self.advance(launch, ticket, if self.is_live { Patience::Wait } else { Patience::Alone });
    }

    pub(super) fn refuse_program(&mut self, unsupported: Unsupported, call: Call) {
        self.findings.unsupported(unsupported, Some(call));
        self.sticky_error = Some(StickyError::Unsupported).filter(|_| !self.findings.is_blind);
    }

    pub(super) fn environment(&mut self) -> Environment<'_> {
        let Self { settings, findings, memory, timeline, spares, streams, waiter, .. } = self;
        Environment {
            settings,
            findings,
            memory,
            timeline,
            spares,
            host: streams.host(),
            waiter: *waiter,
            least_shared_steps: self.least_shared_steps,
            steps_alone: self.steps_alone,
        }
    }

    fn advance(&mut self, mut launch: Box<RunningLaunch>, ticket: Ticket, patience: Patience) {
        let record = Arc::clone(launch.record());
        let stores = self.take_host_stores(&launch);
        // One launch's fault ends the others too.
        let stall =
            self.sticky_error.is_none().then(|| launch.run(&mut self.environment(), patience, stores)).flatten();
        self.note_touches(&record.operation);
        if let Some(stall) = stall {
            self.findings.flush();
            return self.stalled.push(Stalled { launch, stall, ticket });
        }
        let mut nanoseconds = self.finish(&mut launch);
        if !record.program.launchable.is_empty() {
            nanoseconds += self.run_family(&mut launch, ticket.number);
        }
        if let (Some(stream), Descent::Early(ahead), true) =
            (ticket.overtaken, &record.descent, launch.has_waited_first())
        {
            self.streams.waited_for(stream).join(ahead);
        }
        self.complete(record.operation.stamp, ticket.start + nanoseconds, true);
    }

    /// Gives the simulated nanoseconds that it took.
    pub(super) fn finish(&mut self, launch: &mut RunningLaunch) -> u64 {
        let ((error, nanoseconds), record) = (launch.finish(&mut self.environment()), launch.record());
        if self.settings.coverage > CoverageLevel::None
            && let Some(coverage) =
                coverage::after_launch(&record.program, self.settings.coverage == CoverageLevel::Lines)
        {
            self.record(Event::Coverage { coverage });
        }
        // With no contents, a launch that could not be simulated takes nothing from the next.
        let error = error.filter(|&error| !self.findings.is_blind || error != StickyError::Unsupported);
        self.sticky_error = self.sticky_error.or(error);
        nanoseconds
    }

    /// None if every launch that has begun has ended.
    pub fn awaits(&self) -> Option<Awaits> {
        let of = |Stalled { launch, stall, .. }: &Stalled| match stall {
            Stall::Spinning => Awaits::Time,
            _ if launch.awaited().any(|(&(id, _), _)| self.memory[id].kind.is_on_host()) => Awaits::Host,
            _ => Awaits::Work,
        };
        self.stalled.iter().map(of).chain(self.values_awaited()).chain(self.parties_awaited()).max()
    }

    /// Gives one more turn to each stalled launch that can use it, and runs the work behind those that end. False if none could.
    pub fn resume(&mut self) -> bool {
        self.resume_where(|stall| stall == Stall::Spinning)
    }

    /// `regardless` picks those that get a turn though nothing that they poll has changed.
    pub(super) fn resume_where(&mut self, regardless: impl Fn(Stall) -> bool) -> bool {
        let mut has_run = self.retry_waits() | self.retry_meetings();
        for _ in 0..self.stalled.len() {
            let stalled = self.stalled.remove(0);
            if self.sticky_error.is_some() || regardless(stalled.stall) || self.has_changed(&stalled.launch) {
                has_run = true;
                self.advance(stalled.launch, stalled.ticket, Patience::Wait);
            } else {
                self.stalled.push(stalled);
            }
        }
        if has_run {
            self.run_pending();
        }
        has_run
    }

    /// For when [`Self::resume`] has nothing to do, and the host cannot change that. One launch runs out its own time limit,
    /// or else has deadlocked. `waiter` is a call in which the host waits.
    pub fn give_up_waiting(&mut self, waiter: Option<Call>) {
        let blocked = self.stalled.iter().enumerate().filter(|(_, it)| it.stall == Stall::Blocked);
        if let Some((index, _)) = blocked.min_by_key(|(_, it)| !it.launch.has_read_clock()) {
            let Stalled { launch, ticket, .. } = self.stalled.remove(index);
            self.waiter = waiter;
            self.advance(launch, ticket, Patience::GiveUp);
            self.waiter = None;
        } else if self.values_awaited().is_some() {
            self.give_up_value(waiter);
        } else {
            self.give_up_meeting(waiter);
        }
        self.run_pending();
    }

    fn has_changed(&mut self, launch: &RunningLaunch) -> bool {
        launch.awaited().any(|(&(id, offset), old)| self.peek(id, offset..offset + old.len()).as_ref() != Some(old))
    }

    /// None if it has been freed.
    pub(super) fn peek(&mut self, id: AllocId, bytes: Range<usize>) -> Option<Vec<u8>> {
        let cells = &self.memory[id].store.as_ref()?.bytes.get()[bytes];
        Some(self.findings.host().peek(cells).unwrap_or_else(|| cells.values()))
    }
}
