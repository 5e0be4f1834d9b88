//! Runs up to eight warps of a block in lockstep, so that one dispatch serves them all, and one check their access.
//!
//! Each warp takes its lanes in the order that it would alone. It leaves the gang, to go on in its own turn, before anything that
//! could tell it how far the other warps are: a strong access, a fence, a counted barrier, a clock. So a kernel with no race
//! computes the same bytes either way. One with a race has it reported either way, though perhaps from the other side. But lockstep can
//! hide what a race does, such as a read of unwritten memory. So it needs racecheck to be on, and ends once that has found a race.

mod access;
mod check;
mod handler;

use std::hint::select_unpredictable;

pub(super) use self::check::{Spans, Spreads};
pub(super) use self::handler::handler_for;
use super::block::{Block, BlockState};
use super::cluster::ClusterState;
use super::grid::{Environment, LaunchState};
use super::kin::Cleared;
use super::warp::{Midway, Status, Warp, WarpState};
use super::{Machine, barrier, collective, turn};
use crate::check::Findings;
use crate::check::race::Timeline;
use crate::isa::Registers;
use crate::lanes::{GANG_SIZE, Lanes, Row, Simd, Warps};
use crate::memory::Memory;
use crate::program::{Barrier, BarrierOperation, BasicBlock, End, Op, Program};

/// A kernel runs so many instructions warp by warp first. That is the order in which a missing barrier does the most harm.
pub(crate) const STEPS_ALONE: u64 = 1 << 14;
/// A gang breaks up after so many for each warp, in case one waits for another in a way that we do not recognise.
const MOST_STEPS: u64 = 1 << 19;

/// The registers come first: see [`Self::run_ops`].
#[repr(C)]
pub(super) struct Gang<'a> {
    registers: [Registers<'a>; GANG_SIZE],
    warps: [Option<&'a mut WarpState>; GANG_SIZE],
    /// For each warp: the basic block of its running lanes, and that of its next ready ones.
    at: [u32; GANG_SIZE],
    others_at: [u32; GANG_SIZE],
    /// As in a [`Machine`].
    groups: [Lanes; GANG_SIZE],
    active: [Lanes; GANG_SIZE],
    /// The warps that have not left, those of them that run this basic block, and those of these that have an active lane.
    present: Warps,
    running: Warps,
    chosen: Warps,
    /// Those whose lanes are all active.
    full: Warps,
    exodus: Option<Exodus>,
    /// How many warps the block has.
    all_warps: usize,
    simd: Simd,
    spreads: &'a mut Spreads,
    block: &'a mut BlockState,
    cluster: &'a mut ClusterState,
    launch: &'a mut LaunchState,
    program: &'a Program,
    memory: &'a mut Memory,
    timeline: &'a mut Timeline,
    findings: &'a mut Findings,
}

/// The running warps must leave: before the instruction, or after it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exodus {
    Before,
    After,
}

/// Takes the block's ready warps as far as they can go together. False if there were none.
pub(super) fn run_all(
    Block { warps, state, spreads, .. }: &mut Block,
    cluster: &mut ClusterState,
    program: &Program,
    launch: &mut LaunchState,
    environment: &mut Environment<'_>,
) -> bool {
    let (all_warps, steps, spreads) = (warps.len(), launch.steps, spreads.get_or_insert_default());
    // A load that a gang leaves to one warp must not count on a lead from some warp's own turn.
    launch.cleared.iter_mut().for_each(Cleared::forget);
    for warps in warps.chunks_mut(GANG_SIZE).filter(|warps| warps.len() > 1) {
        launch.handlers.simd.run(
            #[inline(always)]
            |simd| {
                let empty =
                    || Registers { rows: &mut [], modifiers: &program.modifiers, active: Row::ZERO, is_whole: true };
                let mut gang = Gang {
                    registers: [empty(), empty(), empty(), empty(), empty(), empty(), empty(), empty()],
                    warps: Default::default(),
                    at: Default::default(),
                    others_at: Default::default(),
                    groups: Default::default(),
                    active: Default::default(),
                    running: Warps::NONE,
                    chosen: Warps::NONE,
                    full: Warps::NONE,
                    exodus: None,
                    all_warps,
                    simd,
                    present: Warps::NONE,
                    spreads,
                    block: state,
                    cluster,
                    launch,
                    program,
                    memory: environment.memory,
                    timeline: environment.timeline,
                    findings: environment.findings,
                };
                for (index, Warp { rows, state }) in warps.iter_mut().enumerate() {
                    (gang.registers[index].rows, gang.warps[index]) = (rows, Some(state));
                }
                gang.run(simd)
            },
        );
    }
    launch.steps > steps
}

impl Gang<'_> {
    /// Always runs the lowest basic block that any warp is at, which makes warps meet again as it does lanes.
    #[inline(always)]
    fn run(&mut self, simd: Simd) {
        for index in 0..GANG_SIZE {
            if let Some(warp) = &mut self.warps[index] {
                debug_assert!(warp.groups.iter().all(|group| group.status != Status::Midway));
                warp.wake();
                self.present |= Warps::only(index);
                self.take_next(simd, index);
            }
        }
        let mut steps = 0;
        while self.present.any() && steps < MOST_STEPS && self.launch.error.is_none() {
            let (mut at, mut others_at) = (u32::MAX, u32::MAX);
            for index in self.present.warps() {
                at = at.min(self.at[index]);
            }
            self.running = Warps::NONE;
            for index in self.present.warps() {
                let is_running = self.at[index] == at;
                self.running |= Lanes(u32::from(is_running) << index);
                others_at = others_at.min(select_unpredictable(is_running, self.others_at[index], self.at[index]));
            }
            self.run_from(simd, at, others_at, &mut steps);
        }
        self.present.warps().for_each(|index| self.leave(index, self.at[index], Status::Ready));
    }

    /// Returns once the running warps have parted, or have come as far as other lanes.
    #[inline(always)]
    fn run_from(&mut self, simd: Simd, mut at: u32, others_at: u32, steps: &mut u64) {
        let (program, running) = (self.program, self.running);
        self.chosen = running;
        loop {
            let block = &program.blocks[at as usize];
            program.reached.mark(block.detail);
            *steps += block.ops.len() as u64 + 1;
            self.launch.steps += (block.ops.len() as u64 + 1) * running.count();
            if let Some(done) = self.run_ops(block) {
                return self.leave_midway(at, done);
            }
            let Some(next) = self.end(simd, at, block) else { return };
            if next >= others_at || *steps >= MOST_STEPS {
                for index in running.warps() {
                    self.jump(simd, index, next);
                }
                return;
            }
            at = next;
        }
    }

    /// How many have been run, if the warps must leave.
    #[inline(always)]
    fn run_ops(&mut self, block: &BasicBlock) -> Option<usize> {
        let (ops, handlers) = (&self.program.ops[block.ops.clone()], &self.program.gang_handlers[block.ops.clone()]);
        for (position, (op, handler)) in ops.iter().zip(handlers).enumerate() {
            let chosen = self.chosen;
            // SAFETY: each is made for a gang, or for the registers of some warps, which it starts with.
            unsafe { handler.call(self, op, chosen) };
            if let Some(exodus) = self.exodus {
                self.exodus = None;
                return Some(position + usize::from(exodus == Exodus::After));
            }
        }
        None
    }

    /// Where they go next, if they all go the same way.
    #[inline(always)]
    fn end(&mut self, simd: Simd, at: u32, block: &BasicBlock) -> Option<u32> {
        let running = self.running;
        match block.end {
            End::Jump => return Some(block.next),
            End::Branch(target) => return self.branch(simd, block, target),
            End::Collective(_) if block.fixed.is_some() && !(running - self.full).any() => {
                for index in running.warps() {
                    collective::run_fixed(simd, self.registers[index].rows, block);
                }
                return Some(block.next);
            }
            End::Barrier(barrier) if barrier.is_counted || barrier.operation == BarrierOperation::Arrive => {
                self.leave_midway(at, block.ops.len())
            }
            End::Barrier(barrier) if self.is_all_at(barrier, block) => {
                let orders = self.warps.iter_mut().flatten().map(|warp| &mut warp.order);
                self.launch.watch.pass_barrier(&mut self.block.order, orders, self.timeline);
                self.block.is_busy = true;
                return Some(block.next);
            }
            End::Exit if self.cluster.flights.is_empty() => {
                let place = self.program.detail(block.detail).place;
                for index in running.warps() {
                    let Some(warp) = self.warps[index].as_mut().filter(|warp| warp.groups.is_empty()) else {
                        self.end_alone(index, at);
                        continue;
                    };
                    warp.live -= self.groups[index];
                    self.block.exit(warp, self.groups[index], place);
                    self.present -= Warps::only(index);
                }
            }
            End::Exit | End::Trap | End::Unsupported(_) => self.leave_midway(at, block.ops.len()),
            _ => running.warps().for_each(|index| self.end_alone(index, at)),
        }
        None
    }

    #[inline(always)]
    fn branch(&mut self, simd: Simd, block: &BasicBlock, target: u32) -> Option<u32> {
        let (mut taken, mut some, mut others) = ([Lanes::NONE; GANG_SIZE], Lanes::NONE, Lanes::NONE);
        for index in self.running.warps() {
            taken[index] = simd.truths(&self.registers[index].rows[usize::from(block.input)]) & self.groups[index];
            (some, others) = (some | taken[index], others | (self.groups[index] - taken[index]));
        }
        if !(some.any() && others.any()) {
            return Some(if some.any() { target } else { block.next });
        }
        let (near, far) = (target.min(block.next), target.max(block.next));
        for index in self.running.warps() {
            let lanes = self.groups[index];
            let first = if target < block.next { taken[index] } else { lanes - taken[index] };
            if first.any() && first != lanes {
                self.warp(index).park(far, lanes - first, Status::Ready);
                (self.others_at[index], self.groups[index]) = (self.others_at[index].min(far), first);
                self.activate(simd, index, first);
            }
            self.jump(simd, index, if first.any() { near } else { far });
        }
        None
    }

    #[inline(always)]
    fn jump(&mut self, simd: Simd, index: usize, next: u32) {
        self.at[index] = next;
        if next >= self.others_at[index] {
            let lanes = self.groups[index];
            if let Some(others) = self.warp(index).take_last_at(next) {
                (self.groups[index], self.others_at[index]) = (lanes | others, u32::MAX);
                return self.activate(simd, index, lanes | others);
            }
            self.warp(index).park(next, lanes, Status::Ready);
            self.take_next(simd, index);
        }
    }

    /// Whether all the block's threads have come to a barrier, with nothing for synccheck to say.
    #[inline(always)]
    fn is_all_at(&self, barrier: Barrier, block: &BasicBlock) -> bool {
        let is_whole = |(warp, &lanes): (&&mut WarpState, &Lanes)| lanes == warp.all && warp.calls.is_empty();
        self.running.count() == self.all_warps as u64
            && (barrier.operation, barrier.is_fixed, self.block.busy_barriers) == (BarrierOperation::Sync, true, 0)
            && (self.registers[0].rows[usize::from(block.input)][0] as usize) < barrier::BARRIERS
            && self.warps.iter().flatten().zip(&self.groups).all(is_whole)
    }

    /// Ends a basic block as the warp would in its own turn.
    #[inline(never)]
    fn end_alone(&mut self, index: usize, at: u32) {
        let block = &self.program.blocks[at as usize];
        let mut machine = self.machine(self.simd, index);
        match block.end {
            _ if machine.launch.error.is_some() => machine.warp.park(at, machine.group, Status::Ready),
            End::Collective(operation) if collective::run_if_converged(&mut machine, block, operation) => {
                machine.warp.park(block.next, machine.group, Status::Ready)
            }
            _ => turn::finish(&mut machine, at, block),
        }
        self.take_next(self.simd, index);
    }

    #[inline(always)]
    fn take_next(&mut self, simd: Simd, index: usize) {
        let warp = self.warp(index);
        let Some(group) = (!warp.is_tracked()).then(|| warp.take_next()).flatten() else {
            return self.present -= Warps::only(index);
        };
        self.others_at[index] = warp.next_ready();
        (self.at[index], self.groups[index]) = (group.at, group.lanes);
        self.activate(simd, index, group.lanes);
    }

    #[inline(always)]
    fn activate(&mut self, simd: Simd, index: usize, lanes: Lanes) {
        let is_whole = lanes == self.warp(index).live;
        self.registers[index].is_whole = is_whole;
        if !is_whole {
            self.registers[index].active = simd.predicate(lanes);
        }
        self.active[index] = lanes;
        self.full = (self.full - Warps::only(index)) | Lanes(u32::from(lanes == Lanes::ALL) << index);
    }

    #[inline(never)]
    fn leave_midway(&mut self, at: u32, done: usize) {
        self.launch.steps -= (self.program.blocks[at as usize].ops.len() - done + 1) as u64 * self.running.count();
        for index in self.running.warps() {
            self.warp(index).midway = Midway { done, active: self.active[index] };
            self.leave(index, at, Status::Midway);
        }
    }

    fn leave(&mut self, index: usize, at: u32, status: Status) {
        let lanes = self.groups[index];
        self.warp(index).park(at, lanes, status);
        self.present -= Warps::only(index);
    }

    #[inline(always)]
    fn warp(&mut self, index: usize) -> &mut WarpState {
        self.warps[index % GANG_SIZE].as_mut().expect("only a block's warps run")
    }

    /// One warp's, for what has no path of a gang's own.
    #[inline(always)]
    fn machine(&mut self, simd: Simd, index: usize) -> Machine<'_> {
        let index = index % GANG_SIZE;
        let Registers { rows, modifiers, is_whole, .. } = &mut self.registers[index];
        Machine {
            registers: Registers { rows, modifiers, active: simd.predicate(self.active[index]), is_whole: *is_whole },
            group: self.groups[index],
            active: self.active[index],
            must_pause: false,
            excused: Lanes::NONE,
            polled: 0,
            steps: 0,
            warp: self.warps[index].as_mut().expect("only a block's warps run"),
            block: self.block,
            cluster: self.cluster,
            launch: self.launch,
            program: self.program,
            memory: self.memory,
            timeline: self.timeline,
            findings: self.findings,
        }
    }

    /// Runs an instruction for these warps one by one.
    #[inline(never)]
    fn run_each(&mut self, warps: Warps, op: &Op) {
        for index in warps.iter() {
            let mut machine = self.machine(self.simd, index);
            if machine.launch.error.is_none() {
                machine.call(op.run, op);
            }
            if machine.must_pause {
                self.exodus = Some(Exodus::After);
            }
        }
    }
}
