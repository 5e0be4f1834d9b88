//! A launch that has begun: which blocks are resident, whose turn it is, and when to conclude that it cannot go on.
//!
//! A block normally runs to its end before the next starts, which keeps its registers in the cache. One that waits for
//! another stays resident while later blocks start, up to as many as the device holds. If they all wait for global memory
//! to change, the launch stalls, and is run again once something else has had a chance to change it.
//!
//! A *block* here is a whole cluster, whose blocks start and stay together.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpucheck_report::{Kind, Unsupported};
use rustc_hash::FxHashMap;

use super::block::Pause;
use super::child::DeviceWork;
use super::cluster::Cluster;
use super::cores;
use super::grid::{Entrance, Environment, LaunchState};
use crate::check::race::{HostStore, Knowledge, LaunchRecord};
use crate::memory::AllocId;
use crate::program::Program;
use crate::{Launch, StickyError, diagnose};

/// With no deadline, a launch is a runaway once its warps have run this many instructions with no block finishing.
const RUNAWAY_STEPS: u64 = 1 << 31;
/// It gives way after polling for this many instructions that changed nothing. If some poll keeps finding the same, it does so
/// after as many with no block finishing, or after more if that is not in the host's memory.
const IDLE_STEPS: u64 = 1 << 16;
const BUSY_STEPS: u64 = 1 << 20;
const SAME_POLLS: u32 = 64;
/// The nanoseconds that pass for each idle stretch, which takes about as long to simulate.
const IDLE_NANOSECONDS: u64 = 1 << 21;
/// The clock is held still, to see whether a loop that reads it does anything else, after this many idle rounds, and if the loop
/// polls global memory after this many idle stretches.
const ROUNDS_BEFORE_HOLD: u64 = 16;
const STRETCHES_BEFORE_HOLD: u64 = 512;

/// How far the clock is put forward, in nanoseconds, before a loop that reads it counts as endless.
const FIRST_LEAP: u64 = 1 << 10;
const LONGEST_LEAP: u64 = 1 << 40;

/// What a launch does when it waits for global memory to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// It stalls.
    Wait,
    /// Nothing will change it. So its own time limits run out, and failing that it has deadlocked.
    GiveUp,
    /// Nothing else runs meanwhile, so it never stalls.
    Alone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stall {
    /// It cannot go on until something that it polls has changed.
    Blocked,
    /// It polls, but might go on by itself.
    Spinning,
}

/// By buffer and offset, the bytes as a poll first found them.
pub(crate) type Awaited = FxHashMap<(AllocId, usize), Vec<u8>>;

#[derive(Default)]
pub(super) struct Polls {
    /// Kept only while the launch changes nothing.
    pub(super) awaited: Option<Awaited>,
    /// Digests of some polls, each with how much more often it has come than the others of its slot.
    recent: [(u64, u32); 16],
    pub(super) are_of_host: bool,
}

impl Polls {
    pub(super) fn count(&mut self, digest: u64) {
        let (known, repeats) = &mut self.recent[(digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize];
        (*known, *repeats) = match *repeats {
            _ if *known == digest => (digest, repeats.saturating_add(1)),
            0 => (digest, 0),
            _ => (*known, *repeats - 1),
        };
    }

    fn keep_finding_the_same(&self) -> bool {
        self.recent.iter().any(|&(_, repeats)| repeats > SAME_POLLS)
    }
}

pub(crate) struct RunningLaunch {
    program: Arc<Program>,
    launch: LaunchState,
    /// Whether a block has waited for another since none was last resident.
    is_awaited: bool,
    /// Whether it has yet to be decided if the launch gets more cores.
    may_share: bool,
    idle_stretches: u64,
    capacity: usize,
    resident: Vec<Cluster>,
    spare: Vec<Cluster>,
    /// In steps.
    last_finish: u64,
    rounds_without_finish: u64,
}

impl RunningLaunch {
    pub(crate) fn new(
        environment: &mut Environment<'_>,
        program: Arc<Program>,
        launch: &Launch,
        entrance: Entrance,
    ) -> Self {
        let state = LaunchState::new(environment, &program, launch, entrance);
        Self {
            capacity: (launch.resident_blocks / state.record.blocks_per_cluster()).max(1) as usize,
            launch: state,
            program,
            is_awaited: false,
            may_share: true,
            idle_stretches: 0,
            resident: Vec::new(),
            spare: Vec::new(),
            last_finish: 0,
            rounds_without_finish: 0,
        }
    }

    pub(crate) fn record(&self) -> &Arc<LaunchRecord> {
        &self.launch.record
    }

    /// What it was polling when it stalled.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = (&(AllocId, usize), &Vec<u8>)> {
        self.launch.polls.awaited.iter().flatten()
    }

    /// A device starts no later launch until it has found room for all of this one's blocks.
    pub(crate) fn fills_device(&self) -> bool {
        self.launch.started < self.launch.clusters
    }

    pub(crate) fn has_waited_first(&self) -> bool {
        self.launch.has_waited_first
    }

    /// What its threads have put in streams, in the order in which they did.
    pub(crate) fn take_device_work(&mut self) -> Vec<DeviceWork> {
        std::mem::take(&mut self.launch.nursery.work)
    }

    pub(crate) fn has_read_clock(&self) -> bool {
        self.launch.has_read_clock
    }

    /// None once it has ended.
    pub(crate) fn run(
        &mut self,
        environment: &mut Environment<'_>,
        patience: Patience,
        host_stores: Vec<HostStore>,
    ) -> Option<Stall> {
        Knowledge::restart_count(self.launch.record.blocks().saturating_mul(self.launch.threads_per_block.into()));
        self.launch.order.host_stores = host_stores;
        environment.timeline.begin_launch(Arc::clone(&self.launch.record), self.launch.started > 0);
        self.launch.order.begin(environment.timeline, environment.host);
        (self.launch.polls, self.launch.held_clock, self.launch.spans) = Default::default();
        let stall = self.take_rounds(environment, patience);
        if self.launch.has_missed_a_store(environment.memory) {
            let blocks = self.resident.iter_mut().flat_map(|cluster| &mut cluster.blocks);
            self.launch.order.trust_host(blocks.map(|block| &mut block.state.order));
        }
        self.launch.order.end(environment.timeline, stall.is_none());
        stall
    }

    /// Gives why it stopped, if it did, and the simulated nanoseconds that it took.
    pub(crate) fn finish(&mut self, environment: &mut Environment<'_>) -> (Option<StickyError>, u64) {
        let (blocks, state) = (self.launch.clusters, &mut self.launch);
        let call = state.record.operation.call;
        self.program.steps.fetch_add(state.steps, Relaxed);
        for &id in &state.temporaries {
            environment.memory.mark_freed(id, call);
            environment.memory.release(id);
        }
        if state.watch.has_lost_count(environment.timeline) {
            let gap = Unsupported::new("more than 4 billion synchronisations in one process");
            environment.findings.unsupported(gap, Some(call));
        }
        if let Some(cluster) = self.spare.pop().filter(|_| state.error.is_none() && !state.is_blind) {
            environment.spares.keep(cluster, state);
        }
        // Others may have waited in vain for a warp that was stopped.
        if std::mem::take(&mut environment.findings.has_left_out_work) {
            state.error.take_if(|error| *error == StickyError::NeverEnds);
        }
        // A rough model, so that event times grow with the work: each multiprocessor runs an instruction a nanosecond.
        (state.error, state.clock + state.steps / blocks.clamp(1, state.multiprocessors.into()))
    }

    fn take_rounds(&mut self, environment: &mut Environment<'_>, mut patience: Patience) -> Option<Stall> {
        let (mut idle_rounds, mut remembered) = (0_u64, None);
        let (mut leap, first_step, mut last_change) = (FIRST_LEAP, self.launch.steps, self.launch.steps);
        while self.launch.error.is_none() {
            let before = (self.launch.changes, self.launch.started, self.resident.len());
            let mut is_waiting = false;
            for block in std::mem::take(&mut self.resident) {
                is_waiting |= matches!(self.give_turn(block, environment), Pause::Waiting | Pause::Preempted);
            }
            self.rounds_without_finish =
                if self.resident.len() < before.2 { 0 } else { self.rounds_without_finish + 1 };
            // Blocks that are merely long get company more and more rarely, since each resident one costs memory.
            if is_waiting
                || self.resident.is_empty()
                || (self.rounds_without_finish > 8 && self.rounds_without_finish.is_power_of_two())
            {
                while self.start_next(environment).is_some_and(|pause| pause != Pause::Busy) {}
            }
            if self.launch.started == self.launch.clusters && self.resident.is_empty() {
                break;
            }
            let steps = self.launch.steps;
            if before == (self.launch.changes, self.launch.started, self.resident.len()) {
                idle_rounds += 1;
            } else {
                (idle_rounds, leap, last_change, self.launch.polls.awaited) = (0, FIRST_LEAP, steps, None);
                self.idle_stretches = 0;
                patience = if patience == Patience::GiveUp { Patience::Wait } else { patience };
            }
            let may_stall = patience == Patience::Wait && self.launch.error.is_none();
            let is_polling = self.awaited().next().is_some();
            self.hold_clock(idle_rounds, is_waiting && (!is_polling || self.has_long_been_idle()));
            // With memory unchanged, threads that come back to a state that they were in will do so for ever.
            if idle_rounds >= 2 && idle_rounds.is_power_of_two() {
                remembered = Some(self.state_digest());
                self.launch.polls.awaited.get_or_insert_default();
            } else if idle_rounds > 2
                && idle_rounds - (1 << idle_rounds.ilog2()) < 8
                && remembered == Some(self.state_digest())
            {
                match self.start_next(environment) {
                    Some(_) => idle_rounds = 0,
                    None if may_stall && is_polling => return Some(Stall::Blocked),
                    // A loop that reads the clock may be waiting for its own time limit.
                    None if std::mem::take(&mut self.launch.has_read_clock) && leap <= LONGEST_LEAP => {
                        self.launch.clock += leap;
                        (leap, idle_rounds, self.launch.held_clock) = (4 * leap, 0, None);
                    }
                    None => self.stop(Kind::Deadlock, environment, patience),
                }
            } else if may_stall
                && is_polling
                && idle_rounds > 16
                && steps - last_change > IDLE_STEPS
                && self.launch.held_clock.is_none()
            {
                self.idle_stretches += 1;
                self.launch.clock += IDLE_NANOSECONDS;
                return Some(Stall::Spinning);
            } else if may_stall
                && self.launch.held_clock.is_none()
                && steps - self.last_finish.max(first_step)
                    > if self.launch.polls.are_of_host { IDLE_STEPS } else { BUSY_STEPS }
                && self.launch.polls.keep_finding_the_same()
            {
                return Some(Stall::Spinning);
            }
        }
        None
    }

    /// A wait with back-off, as in `cuda::barrier`, keeps the time in a register, and so never comes back to a state. With the
    /// clock held around the rounds whose states are compared, it does.
    fn hold_clock(&mut self, idle_rounds: u64, is_in_vain: bool) {
        let (state, soon) = (&mut self.launch, idle_rounds + 4);
        let is_held =
            is_in_vain && state.has_read_clock && soon >= ROUNDS_BEFORE_HOLD && soon - (1 << soon.ilog2()) < 12;
        state.held_clock = is_held.then(|| state.held_clock.unwrap_or(state.clock + state.steps));
    }

    /// A kernel that polls the host keeps its time, since the host may be waiting for its time limit.
    fn has_long_been_idle(&self) -> bool {
        self.idle_stretches >= STRETCHES_BEFORE_HOLD && !self.launch.polls.are_of_host
    }

    /// None if no block can start now.
    fn start_next(&mut self, environment: &mut Environment<'_>) -> Option<Pause> {
        let in_turn = || self.resident.iter().filter(|block| !self.launch.queue.is_ahead(block.state.index)).count();
        let is_full = self.resident.len() >= self.capacity && (!self.is_awaited || in_turn() >= self.capacity);
        if self.launch.error.is_some() || self.launch.started == self.launch.clusters || is_full {
            return None;
        }
        if let Some(last) = self.spare.last().filter(|_| self.may_share && self.resident.is_empty())
            && let Some(has_ended) = cores::finish_launch(&mut self.launch, last, environment)
        {
            self.may_share = false;
            if has_ended {
                return None;
            }
        }
        self.is_awaited &= !self.resident.is_empty();
        let index = self.launch.queue.take(self.is_awaited);
        self.launch.started += 1;
        let mut block = self.spare.pop().unwrap_or_else(|| environment.spares.take(&self.program, &self.launch));
        block.start(index, &self.program, &self.launch, environment);
        Some(self.give_turn(block, environment))
    }

    fn give_turn(&mut self, mut block: Cluster, environment: &mut Environment<'_>) -> Pause {
        let pause = if self.launch.error.is_some() {
            Pause::Halted
        } else {
            block.take_turn(&self.program, &mut self.launch, environment)
        };
        let steps = self.launch.steps;
        self.is_awaited |= pause == Pause::Waiting;
        match pause {
            Pause::Finished => {
                self.last_finish = steps;
                self.spare.push(block);
            }
            Pause::Deadlocked => {
                self.resident = vec![block];
                self.stop(Kind::Deadlock, environment, Patience::GiveUp);
            }
            _ => self.resident.push(block),
        }
        let is_runaway = environment.settings.deadline_ms.is_none() && steps - self.last_finish > RUNAWAY_STEPS;
        if is_runaway || pause == Pause::Overdue {
            self.stop(Kind::Timeout, environment, Patience::GiveUp);
        }
        pause
    }

    fn state_digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.resident.iter().flat_map(|cluster| &cluster.blocks).for_each(|block| block.hash_state(&mut hasher));
        hasher.finish()
    }

    #[cold]
    fn stop(&mut self, kind: Kind, environment: &mut Environment<'_>, patience: Patience) {
        if self.launch.error.is_some() {
            return;
        }
        let waiters: Vec<_> = self.resident.iter().flat_map(|block| block.waiters(&self.program)).collect();
        let findings = &mut *environment.findings;
        let waits_for_host = self.awaited().any(|(&(id, _), _)| environment.memory[id].kind.is_on_host());
        if let Some(looping) = waiters.iter().find(|waiter| waiter.is_looping())
            && patience == Patience::Alone
            && waits_for_host
        {
            let what = "a replay of a kernel that waits for the host to write to memory while it runs";
            findings.unsupported(self.program.unsupported(what, looping.place), None);
            self.launch.error = Some(StickyError::Unsupported);
            return;
        }
        let has_deadline = environment.settings.deadline_ms.is_some();
        let record = &self.launch.record;
        let unstarted = (self.launch.clusters - self.launch.started) * u64::from(record.blocks_per_cluster());
        let mut finding = diagnose::never_ends(findings.host(), kind, record, &waiters, unstarted, has_deadline);
        if kind == Kind::Deadlock && waits_for_host {
            finding.help.push(diagnose::WAITS_FOR_HOST.into());
        }
        if let Some(call) = environment.waiter.filter(|_| kind == Kind::Deadlock && self.awaited().next().is_some()) {
            let label = format!("`{}` waits for the kernel here", call.name);
            finding.related.extend(diagnose::line_of(findings.host(), call, &label));
        }
        findings.add(finding);
        self.launch.error = Some(StickyError::NeverEnds);
    }
}
