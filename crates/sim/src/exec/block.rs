//! A resident block: its warps, and the order in which they take turns.

use std::hash::{Hash, Hasher};

use gpucheck_report::Unsupported;

use super::Machine;
use super::barrier::{self, BARRIERS, BarrierState, Opened};
use super::cluster::ClusterState;
use super::gang::{self, Spreads};
use super::grid::{Environment, LaunchState};
use super::warp::{Status, Warp, WarpState};
use super::warpgroup::Warpgroup;
use crate::Cells;
use crate::StickyError;
use crate::check::race::{BlockOrder, Knowledge, Sightings, index_in};
use crate::class::Reach;
use crate::diagnose::{Waiter, Waiting};
use crate::isa::Registers;
use crate::lanes::{Lanes, Row};
use crate::program::{Preset, Program};

/// A block lets the others run after this many instructions, or this many rounds of its warps that polled.
pub(super) const STEPS_PER_TURN: u64 = 1 << 22;
const POLLING_ROUNDS_PER_TURN: u32 = 64;

/// Used again and again, for one block after another.
pub(super) struct Block {
    pub(super) warps: Vec<Warp>,
    pub(super) state: BlockState,
    pub(super) spreads: Option<Box<Spreads>>,
    warp_order: Vec<usize>,
    is_used: bool,
}

#[derive(Default)]
pub(super) struct BlockState {
    pub(super) rank: u32,
    /// Where its variables start among those of the cluster.
    pub(super) first_shared: usize,
    pub(super) order: BlockOrder,
    /// Empty until a thread runs `wgmma` or `setmaxnreg`.
    pub(super) warpgroups: Vec<Warpgroup>,
    pub(super) sightings: Sightings,
    pub(super) barriers: [BarrierState; BARRIERS],
    /// One bit for each barrier that a thread has arrived at, and for each warp with a lane that has not exited.
    pub(super) busy_barriers: u32,
    pub(super) live_warps: u32,
    /// The first thread to exit, and where it did.
    pub(super) first_exit: Option<(u32, u32)>,
    /// After a divergent barrier its threads are out of step, and later barriers have nothing new to tell.
    pub(super) has_diverged: bool,
    /// Whether a thread has run `griddepcontrol.launch_dependents`.
    pub(super) has_let_go: bool,
    /// In this round of the warps: whether any polled, and whether any yielded though it was not waiting.
    pub(super) has_polled: bool,
    pub(super) is_busy: bool,
    /// Its turn ends with the running basic block.
    pub(super) is_preempted: bool,
}

/// How a block's turn ended. That of a cluster ends as the greatest of its blocks' did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pause {
    Finished,
    Busy,
    /// It is polling memory, which another block may change.
    Waiting,
    Preempted,
    /// All its threads wait for each other.
    Deadlocked,
    Overdue,
    Halted,
}

/// Who runs next within a round.
enum Turn {
    Gangs,
    /// By its place in their order.
    Warp(usize),
}

impl BlockState {
    #[inline(always)]
    pub(super) fn exit(&mut self, warp: &WarpState, lanes: Lanes, place: u32) {
        self.first_exit.get_or_insert((warp.order.first_thread + lanes.first() as u32, place));
        if !warp.live.any() {
            self.live_warps &= !(1 << (warp.order.first_thread / 32));
        }
        for number in Lanes(self.busy_barriers).iter() {
            self.barriers[number].settle(warp);
        }
    }
}

impl Block {
    pub(super) fn new(rank: u32, program: &Program, launch: &LaunchState) -> Self {
        let threads = launch.threads_per_block;
        let warp = |first_thread| {
            let mut rows = Vec::with_capacity(program.row_count);
            rows.extend(program.presets.iter().map(|&preset| launch.preset(preset, first_thread)));
            rows.resize(program.row_count, Row::ZERO);
            Warp { rows, state: WarpState::new(first_thread, threads, launch.seed) }
        };
        let warps: Vec<_> = (0..threads).step_by(32).map(warp).collect();
        let state = BlockState { rank, first_shared: rank as usize * program.shared.len(), ..BlockState::default() };
        Self { is_used: false, spreads: None, warp_order: (0..warps.len()).collect(), warps, state }
    }

    /// Gets it ready for another launch of the same kernel, with blocks of the same shape.
    pub(super) fn renew(&mut self, program: &Program, launch: &LaunchState) {
        for (row, &preset) in program.presets.iter().enumerate().filter(|(_, preset)| preset.differs_by_launch()) {
            let values = launch.preset(preset, 0);
            self.warps.iter_mut().for_each(|warp| warp.rows[row] = values);
        }
        self.warp_order.sort_unstable();
        self.is_used = false;
    }

    pub(super) fn start(
        &mut self,
        (cluster, time): (u64, u32),
        program: &Program,
        launch: &LaunchState,
        environment: &mut Environment<'_>,
    ) {
        let state = &mut self.state;
        let entry = program.functions.last().map_or(0, |kernel| kernel.entry)
            + u32::from(std::mem::replace(&mut self.is_used, true));
        let index = launch.record.block_of(cluster, state.rank);
        let (position, sides) = (index_in(index, launch.record.grid), launch.record.cluster);
        for (row, preset) in program.presets.iter().enumerate() {
            let value = match *preset {
                Preset::BlockIndex(axis) => position[usize::from(axis)],
                Preset::ClusterIndex(axis) => position[usize::from(axis)] / sides[usize::from(axis)],
                Preset::IndexInCluster(axis) => position[usize::from(axis)] % sides[usize::from(axis)],
                Preset::Rank => state.rank,
                Preset::Multiprocessor => (index % u64::from(launch.multiprocessors)) as u32,
                _ => continue,
            };
            launch.handlers.simd.run(
                #[inline(always)]
                |_| {
                    for warp in &mut self.warps {
                        warp.rows[row] = Row::splat(value);
                    }
                },
            );
        }
        for warp in &mut self.warps {
            warp.state.restart(entry, program);
        }
        (state.sightings, state.has_polled) = Default::default();
        state.warpgroups.clear();
        state.order.start([index, cluster], time, &launch.order, environment.timeline);
        for number in Lanes(std::mem::take(&mut state.busy_barriers)).iter() {
            state.barriers[number] = BarrierState::default();
        }
        (state.first_exit, state.has_diverged, state.has_let_go) = (None, false, false);
        state.live_warps = u32::MAX >> (32 - self.warps.len());
        launch.policy.order_warps(index, &mut self.warp_order);
    }

    pub(super) fn take_turn(
        &mut self,
        cluster: &mut ClusterState,
        program: &Program,
        launch: &mut LaunchState,
        environment: &mut Environment<'_>,
    ) -> Pause {
        self.state.order.begin_turn(environment.timeline);
        let (last_step, mut polling_rounds) = (launch.steps + STEPS_PER_TURN, 0);
        loop {
            let has_gangs = launch.steps >= launch.gangs_from && !self.state.has_polled;
            (self.state.has_polled, self.state.is_busy) = (false, false);
            let (changes, mut has_run) = (launch.changes, false);
            for turn in has_gangs.then_some(Turn::Gangs).into_iter().chain((0..self.warps.len()).map(Turn::Warp)) {
                match turn {
                    Turn::Gangs if gang::run_all(self, cluster, program, launch, environment) => {}
                    Turn::Warp(turn) if self.warps[self.warp_order[turn]].state.can_run() => {
                        self.run_warp(self.warp_order[turn], cluster, program, launch, environment)
                    }
                    _ => continue,
                }
                has_run = true;
                if launch.error.is_some() {
                    return Pause::Halted;
                }
                if launch.is_overdue(environment) {
                    return Pause::Overdue;
                }
                let opened = if self.state.busy_barriers == 0 {
                    Opened::ForNone
                } else {
                    barrier::open_ready(self, program, launch, environment)
                };
                self.state.is_busy |= opened != Opened::ForNone;
                // No warp is midway then, so the gangs can form again.
                if self.state.live_warps == 0 || (has_gangs && opened == Opened::ForAll) {
                    self.state.is_preempted = false;
                    break;
                } else if std::mem::take(&mut self.state.is_preempted) {
                    return Pause::Preempted;
                }
            }
            let BlockState { has_polled, is_busy, live_warps, .. } = self.state;
            polling_rounds += u32::from(has_polled);
            if live_warps == 0 {
                return Pause::Finished;
            } else if !has_run {
                return Pause::Deadlocked;
            } else if has_polled
                && (polling_rounds >= POLLING_ROUNDS_PER_TURN || (!is_busy && changes == launch.changes))
            {
                return Pause::Waiting;
            } else if launch.steps > last_step {
                return Pause::Busy;
            }
        }
    }

    fn run_warp(
        &mut self,
        index: usize,
        cluster: &mut ClusterState,
        program: &Program,
        launch: &mut LaunchState,
        environment: &mut Environment<'_>,
    ) {
        let Warp { rows, state: warp } = &mut self.warps[index];
        let turn = launch.handlers.turn;
        let mut machine = Machine {
            registers: Registers { rows, modifiers: &program.modifiers, active: Row::ZERO, is_whole: false },
            group: Lanes::NONE,
            active: Lanes::NONE,
            must_pause: false,
            excused: Lanes::NONE,
            polled: 0,
            steps: 0,
            warp,
            block: &mut self.state,
            cluster,
            launch,
            program,
            memory: environment.memory,
            timeline: environment.timeline,
            findings: environment.findings,
        };
        machine.call(turn.run, &turn);
        machine.launch.steps += machine.steps;
        if program.reach >= Reach::Block && Knowledge::is_over_limit() {
            let what = "racecheck of so many threads that release and acquire through so many addresses, which needs over 2 GiB";
            let help =
                "test on a smaller grid, use relaxed atomics where they suffice, or turn racecheck off for this test";
            let gap =
                Unsupported { kernel: Some(program.name.clone()), help: Some(help.into()), ..Unsupported::new(what) };
            machine.findings.unsupported(gap, Some(machine.launch.record.operation.call));
            machine.halt(StickyError::Unsupported);
        }
    }

    /// All that decides what its threads do next, but for shared and global memory.
    pub(super) fn hash_state(&self, hasher: &mut impl Hasher) {
        for Warp { rows, state } in self.warps.iter().filter(|warp| warp.state.live.any()) {
            let mut groups: Vec<_> = state.groups.iter().collect();
            groups.sort_by_key(|group| group.lanes.0);
            (rows, groups, state.local.store.bytes.get().values()).hash(hasher);
            state.live.iter().flat_map(|lane| state.calls.of(lane)).for_each(|frame| frame.hash(hasher));
        }
    }

    /// Where its threads are.
    pub(super) fn waiters<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = Waiter> + 'a {
        self.warps.iter().flat_map(move |Warp { state, .. }| {
            state.groups.iter().map(move |group| {
                let waiting = match group.status {
                    Status::Ready | Status::Yielded | Status::Midway => state
                        .awaited
                        .filter(|(lanes, _)| (*lanes & group.lanes).any())
                        .map_or(Waiting::Looping, |it| it.1),
                    Status::AtBarrier(number) => {
                        Waiting::Barrier { number, threads: self.state.barriers[usize::from(number)].wanted }
                    }
                    Status::AtCollective => Waiting::Lanes(state.member_masks[group.lanes.first()]),
                };
                Waiter {
                    block: self.state.order.index,
                    first_thread: state.order.first_thread + group.lanes.first() as u32,
                    threads: group.lanes.count(),
                    place: state.user_place(program, program.end_of(group.at).place, group.lanes.first()),
                    waiting,
                }
            })
        })
    }
}
