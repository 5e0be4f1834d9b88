//! Streams that wait for each other, as the ranks of a collective do. NCCL User Guide, "CUDA Stream Semantics".
//!
//! Each party *arrives*, and later *leaves*, which it can once all have arrived. Only data orders: one that receives something
//! comes after those that sent something.

use rustc_hash::FxHashMap;

use super::stream::Work;
use crate::check::race::{Knowledge, Operation, StreamClock};
use crate::{Awaits, Call, Simulator, StickyError, StreamId, diagnose};

#[derive(Clone, Copy)]
pub struct Step {
    /// A number that no other meeting ever has.
    pub meeting: u64,
    pub parties: u32,
    pub is_leaving: bool,
    /// It sends as it arrives, or receives as it leaves.
    pub has_data: bool,
}

#[derive(Default)]
pub(super) struct Meetings {
    open: FxHashMap<u64, Meeting>,
    /// Those that want to leave, with their work and their simulated time.
    waiting: Vec<(Step, Operation, u64)>,
}

#[derive(Default)]
struct Meeting {
    arrived: u32,
    left: u32,
    senders: StreamClock,
}

impl Simulator {
    pub fn meet(&mut self, stream: StreamId, step: Step, call: Call) {
        self.submit(stream, call, Work::Meet(step));
        self.resume_where(|_| false);
    }

    pub(super) fn take_step(&mut self, step: Step, operation: Operation, start: u64) {
        let meeting = self.meetings.open.entry(step.meeting).or_default();
        if !step.is_leaving {
            meeting.arrived += 1;
            if step.has_data {
                meeting.senders.join(&operation.clock);
            }
        } else if meeting.arrived >= step.parties {
            meeting.left += 1;
            let senders = if step.has_data { meeting.senders.clone() } else { StreamClock::default() };
            if meeting.left == step.parties {
                self.meetings.open.remove(&step.meeting);
            }
            self.put_before(operation.stamp, &senders, Knowledge::default());
        } else if self.sticky_error.is_none() {
            return self.meetings.waiting.push((step, operation, start));
        }
        self.complete(operation.stamp, start, true);
    }

    /// False if none could leave.
    pub(super) fn retry_meetings(&mut self) -> bool {
        let waiting = std::mem::take(&mut self.meetings.waiting);
        let count = waiting.len();
        waiting.into_iter().for_each(|(step, operation, start)| self.take_step(step, operation, start));
        self.meetings.waiting.len() < count
    }

    /// Another thread of the host may have much to do before its rank arrives.
    pub(super) fn parties_awaited(&self) -> Option<Awaits> {
        (!self.meetings.waiting.is_empty()).then_some(Awaits::Host)
    }

    pub(super) fn give_up_meeting(&mut self, waiter: Option<Call>) {
        let Some((step, operation, start)) = self.meetings.waiting.pop() else { return };
        let arrived = self.meetings.open.get(&step.meeting).map_or(0, |meeting| meeting.arrived);
        let finding = diagnose::absent_ranks(self.findings.host(), operation.call, [arrived, step.parties], waiter);
        self.report(operation.call, finding);
        self.sticky_error = Some(StickyError::NeverEnds);
        self.complete(operation.stamp, start, true);
    }
}
