//! Runs the rest of a large launch on several cores, as a trial.
//!
//! Each *helper* takes blocks as it is free, with the same bytes as the others and checkers of its own. The trial is kept only if
//! none found anything, and none touched what another wrote. Otherwise the bytes are put back and the launch goes on with one core.
//! So what it computes and what is found do not depend on the number of cores. Only where later work races with several of its reads
//! of one word may another of those be shown. Atomics of global memory are put off, and made in the blocks' order at the end.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use gpucheck_ptx::Space;
use gpucheck_report::protocol::{Event, Settings};
use gpucheck_report::{Checker, Location};

use super::block::Pause;
use super::cluster::{Cluster, Spares};
use super::grid::{Environment, LaunchState};
use super::updates::Updates;
use crate::check::Findings;
use crate::check::race::{Order, StreamClock, Timeline};
use crate::memory::{Loan, Memory};
use crate::program::{Access, Action, CopyKind, Path, Program};
use crate::{Host, HostBytes, HostStack, Output};

/// A launch that has fewer instructions left than this, some 40 ms of work, stays on one core.
pub(crate) const LEAST_STEPS: u64 = 1 << 23;
/// It first runs this part of those on one core, which tells how many are left.
const SAMPLE: u64 = 64;
/// Putting the helpers' checkers together is one core's work, and grows with their number.
const MOST_HELPERS: usize = 8;
/// There are so many stretches of blocks for each, since neither blocks nor cores are all equally fast.
const STRETCHES: usize = 64;
const MOST_BLOCKS: u64 = 1 << 24;
/// The bytes that may have to be put back are copied first, which is worth it up to so many for each instruction.
const MOST_BYTES_PER_STEP: u64 = 4;
/// Likewise, there must be so many instructions for each irregular line of racecheck's that has to be taken in.
const STEPS_PER_LINE: u64 = 256;
/// A longer block would not have the device to itself on one core.
const MOST_TURNS: usize = 8;

/// Asked between two blocks. None until it is time to decide, and then whether all the blocks have now run.
pub(super) fn finish_launch(
    launch: &mut LaunchState,
    last: &Cluster,
    environment: &mut Environment<'_>,
) -> Option<bool> {
    if launch.steps < environment.least_shared_steps / SAMPLE {
        return None;
    }
    let (program, blocks) = (Arc::clone(&launch.record.program), launch.clusters - launch.started);
    let steps = (launch.steps / launch.started).saturating_mul(blocks);
    let is_large = steps >= environment.least_shared_steps && blocks <= MOST_BLOCKS;
    let is_apt = is_large && launch.is_self_contained() && has_independent_blocks(&program);
    Some(is_apt && try_on_more_cores(steps, launch, last, environment).is_some())
}

/// Whether nothing in it lets one block wait for another, or tell in which order they ran.
fn has_independent_blocks(program: &Program) -> bool {
    let is_private = |access: &Access| {
        matches!(access.path, Path::Plain | Path::Volatile | Path::NonCoherent | Path::Copy(CopyKind::Grouped))
            && (access.class.scope.is_none() || access.window == Some(Space::Shared))
            && !(access.acquires || access.releases)
    };
    program.details.iter().all(|detail| match &detail.action {
        Action::Atomic(access, ..) if detail.outputs.is_empty() && access.class.size <= 8 => {
            !(access.acquires || access.releases)
        }
        Action::Load(access) | Action::LoadPrefix(access) | Action::Store(access) | Action::Atomic(access, ..) => {
            is_private(access)
        }
        Action::CommitCopies(kind) | Action::WaitForCopies { kind, .. } => *kind == CopyKind::Grouped,
        Action::End | Action::Copy | Action::Lane(..) | Action::Guard { .. } | Action::Unguard | Action::Lead(..) => {
            true
        }
        Action::Allocate { .. } | Action::Require(_) | Action::Demand(_) | Action::CheckNan(..) => true,
        Action::IsSpace(..) | Action::ActiveMask => true,
        _ => false,
    })
}

fn try_on_more_cores(
    steps: u64,
    launch: &mut LaunchState,
    last: &Cluster,
    environment: &mut Environment<'_>,
) -> Option<()> {
    let (block, races) = (&last.blocks[0], launch.watch.follows_order());
    let (block, warp) = (&block.state.order, &block.warps[0].state.order);
    let order = Order { timeline: environment.timeline, block, warp, is_shared: false, allocation: None };
    // This changes what racecheck keeps, and so is done on one core too.
    let mut loan = Loan::new(environment.memory, &launch.arguments, &launch.record, races.then_some(order))?;
    let helpers =
        (environment.settings.cores as usize).min(MOST_HELPERS).min((launch.clusters - launch.started) as usize);
    (helpers > 1 && !launch.record.program.has_failed_trial.load(Relaxed)).then_some(())?;
    let most_bytes = steps.saturating_mul(MOST_BYTES_PER_STEP).max(1 << 20);
    loan.save(environment.memory, most_bytes, (launch.steps / STEPS_PER_LINE).max(256))?;

    let mut queue = launch.queue.clone();
    let blocks: Vec<_> = (launch.started..launch.clusters).map(|_| queue.take(false)).collect();
    let stretches =
        Stretches { all: blocks.chunks(blocks.len().div_ceil(helpers * STRETCHES)).collect(), taken: 0.into() };
    let mut team: Vec<_> = (0..helpers)
        .map(|_| Helper {
            stretches: &stretches,
            put_off: Vec::new(),
            launch: launch.for_helper(),
            memory: loan.memory_for_helper(environment.memory),
            timeline: environment.timeline.for_helper(),
        })
        .collect();
    let has_failed = run_all(&mut team, &loan, environment);
    let total: u64 = team.iter().map(|helper| helper.launch.steps).sum();
    let mut put_off: Vec<_> = team.iter_mut().flat_map(|helper| helper.put_off.drain(..)).collect();
    put_off.sort_unstable_by_key(|&(stretch, _)| stretch);
    let updated = put_off.iter().flat_map(|(_, updates)| updates.buffers()).collect();
    let results = team.into_iter().map(|helper| (helper.memory, helper.timeline)).collect();
    if has_failed || !loan.collect(environment.memory, environment.timeline, results, (races, &updated)) {
        launch.record.program.has_failed_trial.store(true, Relaxed);
        loan.undo(environment.memory);
        return None;
    }
    for (_, updates) in put_off {
        updates.make(&launch.record.program, launch.first_lane, environment.memory);
    }
    (launch.started, launch.steps, launch.changes) = (launch.clusters, launch.steps + total, launch.changes + 1);
    Some(())
}

/// True if the trial has failed.
fn run_all(team: &mut [Helper<'_>], loan: &Loan, environment: &mut Environment<'_>) -> bool {
    let (has_failed, settings) = (Arc::new(AtomicBool::new(false)), environment.settings);
    let ((sender, receiver), count) = (mpsc::channel::<()>(), team.len());
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for helper in team {
            let (sender, has_failed) = (sender.clone(), &has_failed);
            threads.push(thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, move || {
                has_failed.fetch_or(helper.run(loan, settings, has_failed).is_none(), Relaxed);
                drop(sender);
            }));
        }
        drop(sender);
        while receiver.recv_timeout(Duration::from_millis(20)) == Err(mpsc::RecvTimeoutError::Timeout) {
            has_failed.fetch_or(environment.findings.host().is_past_deadline(), Relaxed);
        }
        let ended = threads.into_iter().filter_map(|thread| thread.ok()?.join().ok()).count();
        ended < count || has_failed.load(Relaxed)
    })
}

struct Stretches<'a> {
    all: Vec<&'a [u64]>,
    taken: AtomicUsize,
}

struct Helper<'a> {
    stretches: &'a Stretches<'a>,
    /// With the index of each stretch.
    put_off: Vec<(usize, Updates)>,
    launch: LaunchState,
    memory: Memory,
    timeline: Timeline,
}

// SAFETY: what is not `Send` in it is racecheck's `Rc`s. It is made with none, and its thread has ended before it is used again.
unsafe impl Send for Helper<'_> {}

impl Helper<'_> {
    /// None if the trial has failed.
    fn run(&mut self, loan: &Loan, settings: &Settings, has_failed: &Arc<AtomicBool>) -> Option<()> {
        let Self { stretches, put_off, launch, memory, timeline } = self;
        let program = Arc::clone(&launch.record.program);
        let mut environment = Environment {
            settings: &Settings { deadline_ms: None, ..settings.clone() },
            findings: &mut Findings::new(&Checker::OPTIONAL, Box::new(Alarm(Arc::clone(has_failed)))),
            memory,
            timeline,
            spares: &mut Spares::default(),
            host: &StreamClock::default(),
            waiter: None,
            least_shared_steps: u64::MAX,
            steps_alone: 0,
        };
        let mut cluster = environment.spares.take(&program, launch);
        while let stretch = stretches.taken.fetch_add(1, Relaxed)
            && let Some(&blocks) = stretches.all.get(stretch)
        {
            for &index in blocks {
                cluster.start(index, &program, launch, &mut environment);
                let mut pauses = (0..MOST_TURNS)
                    .take_while(|_| !has_failed.load(Relaxed))
                    .map(|_| cluster.take_turn(&program, launch, &mut environment));
                (pauses.find(|&pause| pause != Pause::Busy)? == Pause::Finished).then_some(())?;
            }
            put_off.push((stretch, std::mem::take(&mut launch.put_off)));
        }
        // One core would not have run the kernel's first basic block again.
        let entry = &program.blocks[program.functions.last()?.entry as usize];
        let again = cluster.blocks[0].warps.len() * (entry.ops.len() + 1) * usize::from(!put_off.is_empty());
        launch.steps -= again as u64;
        loan.wind_up(memory, timeline);
        Some(())
    }
}

/// A helper's host, for which any finding only ends the trial.
struct Alarm(Arc<AtomicBool>);

impl Host for Alarm {
    fn record(&mut self, _: Event) {
        self.0.store(true, Relaxed);
    }

    fn locate(&mut self, _: HostStack) -> Option<Location> {
        None
    }

    fn has_memory_at(&mut self, _: u64) -> bool {
        false
    }

    fn map(&mut self, _: usize) -> Option<HostBytes> {
        None
    }

    fn print(&mut self, _: Output, _: &[u8]) {}

    fn is_past_deadline(&mut self) -> bool {
        false
    }
}
