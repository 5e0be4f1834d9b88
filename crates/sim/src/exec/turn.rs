//! One warp's turn: runs its lanes until each has exited, waits or has yielded.

use gpucheck_report::Kind;

use super::kin::Cleared;
use super::tracking::{self, Use};
use super::warp::{Group, Midway, Status};
use super::{Machine, barrier, blind, call, cluster_barrier, collective, copy, peer};
use crate::lanes::{Lanes, Row};
use crate::program::{BasicBlock, End, Op};
use crate::{StickyError, diagnose};

/// Lanes yield after this many instructions, in case they wait for something in a way that we do not recognise.
const STEPS_PER_TURN: u64 = 1 << 17;
/// They also yield after this many rounds of loops that poll, even if what they read keeps changing.
const POLLS_PER_TURN: u32 = 256;

/// Has a handler's shape so that it is built for SIMD in the same way.
#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, _: &Op) {
    machine.warp.wake();
    if machine.launch.is_blind {
        machine.warp.undefined.resize(machine.registers.rows.len(), [Row::ZERO; 2]);
    }
    let (mut patience, mut midway) = (Patience::new(0), machine.warp.take_midway());
    while machine.launch.error.is_none()
        && !machine.block.is_preempted
        && let Some(group) = midway.take().or_else(
            #[inline(always)]
            || machine.warp.take_next(),
        )
    {
        run_group(machine, group, &mut patience);
        // Recursion can go on and on with no backward branch.
        if machine.steps > patience.last_step + STEPS_PER_TURN {
            machine.block.is_busy = true;
            return;
        }
    }
}

/// Tells when looping lanes should yield. It starts afresh when they do, for the lanes that run next.
struct Patience {
    last_step: u64,
    last_polled: u64,
    polls: u32,
}

impl Patience {
    fn new(steps: u64) -> Self {
        Self { last_step: steps + STEPS_PER_TURN, last_polled: 0, polls: 0 }
    }

    /// Asked at each backward branch.
    #[inline(always)]
    fn has_run_out(&mut self, machine: &mut Machine<'_>) -> bool {
        let polled = std::mem::take(&mut machine.polled);
        let mut is_waiting = false;
        if polled != 0 {
            self.polls += 1;
            is_waiting = std::mem::replace(&mut self.last_polled, polled) == polled || self.polls > POLLS_PER_TURN;
            machine.block.has_polled = true;
        }
        let has_run_out = is_waiting || machine.steps > self.last_step;
        if has_run_out {
            machine.block.is_busy |= !is_waiting;
            *self = Self::new(machine.steps);
        }
        has_run_out
    }
}

/// Returns once the lanes are parked or gone.
#[inline(always)]
fn run_group(machine: &mut Machine<'_>, Group { mut at, lanes, status }: Group, patience: &mut Patience) {
    let program = machine.program;
    machine.group = lanes;
    let (mut done, mut active) = (0, lanes);
    if status == Status::Midway {
        Midway { done, active } = machine.warp.midway;
        machine.launch.cleared.iter_mut().for_each(Cleared::forget);
    }
    machine.activate(active);
    let mut others_at = machine.warp.next_ready();
    loop {
        let block = &program.blocks[at as usize];
        let ops = &program.ops[block.ops.start + std::mem::take(&mut done)..block.ops.end];
        program.reached.mark(block.detail);
        machine.steps += ops.len() as u64 + 1;
        let mut rest = ops.iter();
        if !machine.warp.is_tracked() {
            for op in rest.by_ref() {
                machine.call(op.run, op);
                if machine.must_pause {
                    break;
                }
            }
        }
        if (machine.must_pause || machine.warp.is_tracked()) && !run_carefully(machine, rest.as_slice(), block) {
            return;
        }
        let next = match block.end {
            End::Jump => block.next,
            End::Branch(target) => {
                let taken = machine.row(block.input).truths() & machine.group;
                let others = machine.group - taken;
                match (taken.any(), others.any()) {
                    (true, false) => target,
                    (false, _) => block.next,
                    (true, true) => {
                        let [now, later] = if target < block.next {
                            [(target, taken), (block.next, others)]
                        } else {
                            [(block.next, others), (target, taken)]
                        };
                        machine.warp.park(later.0, later.1, Status::Ready);
                        others_at = others_at.min(later.0);
                        machine.group = now.1;
                        machine.activate(now.1);
                        now.0
                    }
                }
            }
            End::Collective(_) if collective::run_if_fixed(machine, block) => block.next,
            End::Collective(operation) if collective::run_if_converged(machine, block, operation) => block.next,
            // The commonest end of a turn.
            End::Exit if machine.warp.groups.is_empty() => return exit(machine, program.detail(block.detail).place),
            _ => return finish(machine, at, block),
        };
        if next <= at && patience.has_run_out(machine) {
            return machine.warp.park(next, machine.group, Status::Yielded);
        }
        if next >= others_at || machine.must_pause {
            return machine.warp.park(next, machine.group, Status::Ready);
        }
        at = next;
    }
}

/// The rest of a basic block, following undefined values. False if the launch has ended.
#[inline(never)]
fn run_carefully(machine: &mut Machine<'_>, ops: &[Op], block: &BasicBlock) -> bool {
    let detail = machine.program.detail(block.detail);
    let deciding = match block.end {
        End::Branch(_) | End::Table(_) | End::Barrier(_) => &detail.inputs[..],
        End::Call(None) => &detail.inputs[..2],
        End::Collective(_) => &detail.inputs[detail.inputs.len() - 1..],
        _ => &[],
    };
    if machine.launch.is_blind {
        return blind::run(machine, ops, deciding, detail.place);
    }
    for op in ops {
        if machine.launch.error.is_none() {
            tracking::run(machine, op);
        }
    }
    if machine.launch.error.is_some() {
        return false;
    }
    if !machine.warp.calls.is_empty() && matches!(block.end, End::Branch(_)) {
        call::defer_branch(machine, block.input);
    }
    tracking::require_defined(machine, deciding, Use::Branch, detail.place);
    machine.must_pause = machine.block.is_preempted;
    true
}

/// The ends of basic blocks after which the lanes to run are chosen afresh.
#[inline(never)]
pub(super) fn finish(machine: &mut Machine<'_>, at: u32, block: &BasicBlock) {
    let (lanes, detail) = (machine.group, machine.program.detail(block.detail));
    machine.block.has_polled |= machine.polled != 0;
    match &block.end {
        End::Jump | End::Branch(_) => unreachable!("the hot loop takes jumps and branches"),
        End::Table(targets) => {
            for lane in lanes.iter() {
                let Some(&target) = targets.get(machine.row(block.input)[lane] as usize) else {
                    return jump_to_nowhere(machine, lane, detail.place);
                };
                machine.warp.park(target, Lanes::only(lane), Status::Ready);
            }
        }
        End::Call(callee) => call::enter(machine, at, *callee),
        End::Return => call::leave(machine, detail),
        End::Exit => {
            exit(machine, detail.place);
            collective::complete_waiting(machine);
        }
        End::Trap => {
            machine.report(Kind::Trap, lanes, detail.place, |host, thread, _| diagnose::trap(host, thread));
            machine.halt(StickyError::Trap);
        }
        End::Barrier(operation) => barrier::arrive(machine, at, *operation),
        End::Collective(_) => collective::wait(machine, at),
        End::Unsupported(what) => machine.give_up(what, detail.place),
    }
}

#[inline(always)]
fn exit(machine: &mut Machine<'_>, place: u32) {
    if !machine.cluster.flights.is_empty() {
        copy::leave(machine);
    }
    if machine.program.has_cluster_barrier {
        cluster_barrier::leave(machine);
    }
    if machine.program.maps_ranks {
        peer::leave(machine);
    }
    machine.warp.live -= machine.group;
    machine.block.exit(machine.warp, machine.group, place);
}

#[cold]
pub(super) fn jump_to_nowhere(machine: &mut Machine<'_>, lane: usize, place: u32) {
    machine.report(Kind::InvalidPointer, Lanes::only(lane), place, |host, thread, _| diagnose::bad_jump(host, thread));
    machine.halt(StickyError::IllegalAddress);
}
