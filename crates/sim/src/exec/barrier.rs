//! Block barriers, and synccheck's rules for them (PTX ISA, `bar` and `barrier`).
//!
//! A barrier with no thread count waits for every thread that has not exited. It is a finding if some have exited,
//! though today's GPUs allow that, or if threads come to it through different aligned instructions. A barrier with a
//! count waits for that many threads, in whole warps, each of which may come from anywhere.

use gpucheck_report::Kind;

use super::Machine;
use super::block::Block;
use super::grid::{Environment, LaunchState};
use super::warp::{Status, WarpState};
use crate::check::Key;
use crate::check::race::{Knowledge, Relay};
use crate::diagnose::{self, Thread};
use crate::lanes::{Lanes, Row, truth};
use crate::program::{Barrier, BarrierOperation, End, Program};

pub(super) const BARRIERS: usize = 16;

/// One barrier since it last opened.
#[derive(Default)]
pub(super) struct BarrierState {
    /// None if it waits for all.
    pub(super) wanted: Option<u32>,
    /// For each warp, the lanes that have arrived while others of it have yet to.
    early: [Lanes; 32],
    /// The warps that have wholly arrived, one bit each, and how many such arrivals there were.
    warps: u32,
    arrivals: u32,
    threads: u32,
    votes: u32,
    /// The first thread to arrive and its place, and the first that came by another aligned instruction.
    first: Option<(u32, u32)>,
    /// A digest of the instruction and the calls by which the first came.
    route: u64,
    stray: Option<(u32, u32)>,
    /// The first two threads of one warp that came by different aligned instructions.
    split: Option<[(u32, u32); 2]>,
    /// For each warp with early lanes at a counted barrier: its first thread's route and place.
    early_routes: Vec<(u32, u64, u32)>,
    pub(super) known: Knowledge,
    pub(super) relay: Relay,
}

impl BarrierState {
    /// Counts the warp if all its live lanes are here.
    pub(super) fn settle(&mut self, warp: &WarpState) {
        let index = warp.order.first_thread / 32;
        let early = &mut self.early[index as usize];
        if early.any() && !(warp.live - *early).any() {
            *early = Lanes::NONE;
            self.warps |= 1 << index;
            self.arrivals += 1;
        }
    }

    fn is_open(&self, live_warps: u32, block_threads: u32) -> bool {
        match self.wanted {
            Some(wanted) if wanted < block_threads => 32 * self.arrivals >= wanted,
            Some(wanted) if wanted > block_threads.next_multiple_of(32) => 32 * self.arrivals >= wanted,
            _ => self.arrivals > 0 && live_warps & !self.warps == 0,
        }
    }
}

pub(super) fn arrive(machine: &mut Machine<'_>, at: u32, barrier: Barrier) {
    let (lanes, detail) = (machine.group, machine.program.end_of(at));
    let (numbers, counts) = (machine.row(detail.inputs[0]), machine.row(detail.inputs[1]));
    let (number, count) = (numbers[lanes.first()], counts[lanes.first()]);
    let votes =
        if detail.outputs.is_empty() { 0 } else { (machine.row(detail.inputs[2]).truths() & lanes).count() as u32 };
    if number as usize >= BARRIERS || (!barrier.is_fixed && lanes.iter().any(|lane| numbers[lane] != number)) {
        return machine.give_up("a barrier whose number is invalid, or differs within a warp", detail.place);
    }
    if count % 32 != 0 {
        machine.report(Kind::DivergentBarrier, lanes, detail.place, |host, thread, _| {
            diagnose::uneven_count(host, thread, count)
        });
    }
    let (place, calls) = (machine.user_place(detail.place, lanes.first()), &machine.warp.calls);
    let route_of = |lane: usize| {
        calls.of(lane).fold(u64::from(at), |route, frame| {
            (route ^ u64::from(frame.call) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    };
    let route = route_of(lanes.first());
    let other_route = (!calls.is_empty()).then(|| lanes.iter().find(|&lane| route_of(lane) != route)).flatten();
    let wanted = (barrier.is_counted && count > 0).then(|| count.saturating_add(31) & !31);
    if wanted.is_some() {
        super::watch::arrive(machine, number as usize, lanes);
    }
    let block = &mut *machine.block;
    let state = &mut block.barriers[number as usize];
    let thread = (machine.warp.order.first_thread + lanes.first() as u32, place);
    state.wanted = wanted;
    if wanted.is_some() && barrier.is_aligned && (lanes != machine.warp.live || other_route.is_some()) {
        let early = state.early[thread.0 as usize / 32].any();
        let met = state.early_routes.iter().rfind(|it| early && it.0 / 32 == thread.0 / 32);
        let other = met.filter(|it| it.1 != route).map(|it| (it.0, it.2));
        let other = other.or(other_route.map(|lane| (machine.warp.order.first_thread + lane as u32, place)));
        state.split = state.split.or(other.map(|other| [other, thread]));
        state.early_routes.push((thread.0, route, place));
    }
    state.early[thread.0 as usize / 32] |= lanes;
    state.threads += lanes.count() as u32;
    state.votes += votes;
    state.settle(machine.warp);
    if state.first.is_none() {
        (state.first, state.route) = (Some(thread), route);
    }
    if barrier.is_aligned && state.stray.is_none() {
        let in_this_warp = other_route.map(|lane| (machine.warp.order.first_thread + lane as u32, place));
        state.stray = if state.route == route { in_this_warp } else { Some(thread) };
    }
    block.busy_barriers |= 1 << number;
    if barrier.operation == BarrierOperation::Arrive {
        // The barrier may open now, and this warp must not arrive at it again before it has.
        machine.warp.park(machine.program.blocks[at as usize].next, lanes, Status::Yielded);
        block.is_busy = true;
    } else {
        machine.warp.park(at, lanes, Status::AtBarrier(number as u8));
    }
}

/// For which of a block's threads a barrier has opened.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::enum_variant_names, reason = "they read as phrases")]
pub(super) enum Opened {
    ForNone,
    ForSome,
    ForAll,
}

/// Lets the threads through each barrier that has all it waits for.
pub(super) fn open_ready(
    block: &mut Block,
    program: &Program,
    launch: &LaunchState,
    environment: &mut Environment<'_>,
) -> Opened {
    let mut opened = Opened::ForNone;
    for number in Lanes(block.state.busy_barriers).iter() {
        if block.state.barriers[number].is_open(block.state.live_warps, launch.threads_per_block) {
            let have_all_waited = open(block, number, program, launch, environment);
            opened = opened.max(if have_all_waited { Opened::ForAll } else { Opened::ForSome });
        }
    }
    opened
}

/// Says whether all the threads had waited.
fn open(
    block: &mut Block,
    number: usize,
    program: &Program,
    launch: &LaunchState,
    environment: &mut Environment<'_>,
) -> bool {
    let Block { warps, state: block, .. } = block;
    let barrier = std::mem::take(&mut block.barriers[number]);
    block.busy_barriers &= !(1 << number);
    // An exit is no arrival: at a counted barrier, where it is no finding either, it must order nothing.
    let mut have_all_waited =
        barrier.wanted.is_none_or(|wanted| wanted >= launch.threads_per_block && block.first_exit.is_none());
    for (index, warp) in warps.iter_mut().enumerate() {
        if barrier.early[index].any() {
            // Part of a warp that came too late for this round is early for the next.
            block.barriers[number].early[index] = barrier.early[index];
            block.busy_barriers |= 1 << number;
        }
        let status = Status::AtBarrier(number as u8);
        let lanes = warp.state.lanes_with(status) - barrier.early[index];
        have_all_waited &= lanes == warp.state.live;
        warp.state.order.pass_counted(lanes, &barrier.known, &barrier.relay);
        let (rows, mut written) = (&mut warp.rows, Vec::new());
        warp.state.release(status, lanes, |group| {
            let basic_block = &program.blocks[group.at as usize];
            if let (End::Barrier(Barrier { operation, .. }), Some(&row)) =
                (&basic_block.end, program.end_of(group.at).outputs.first())
            {
                let result = match operation {
                    BarrierOperation::All => truth(barrier.votes == barrier.threads),
                    BarrierOperation::Any => truth(barrier.votes > 0),
                    _ => barrier.votes,
                };
                rows[usize::from(row)].blend(&Row::splat(result), &group.lanes.to_row());
                written.push((row, group.lanes));
            }
            basic_block.next
        });
        for (row, lanes) in written {
            warp.state.mark_defined(row, lanes);
        }
    }
    if have_all_waited {
        launch.watch.pass_barrier(
            &mut block.order,
            warps.iter_mut().map(|warp| &mut warp.state.order),
            environment.timeline,
        );
    }
    let Some(first) = barrier.first else { return have_all_waited };
    let thread = |(thread, place)| Thread::new(&launch.record, block.order.index, thread, place);
    let is_counted = barrier.wanted.is_some();
    if let Some([first, stray]) = if is_counted { barrier.split } else { barrier.stray.map(|stray| [first, stray]) } {
        let key = Key::new(Kind::DivergentBarrier, program.origin(stray.1)).against(program.origin(first.1));
        let threads = [stray, first].map(thread);
        environment.findings.report(key, 1, |host| diagnose::divergent_barrier(host, threads, is_counted));
        block.has_diverged = true;
    } else if let Some(exited) = block.first_exit.filter(|_| !block.has_diverged && !is_counted) {
        let (key, missing) =
            (Key::new(Kind::ExitBeforeBarrier, program.origin(first.1)), launch.threads_per_block - barrier.threads);
        environment
            .findings
            .report(key, 1, |host| diagnose::exit_before_barrier(host, [first, exited].map(thread), missing));
    }
    have_all_waited
}
