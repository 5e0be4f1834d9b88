//! PTX ISA, "Parallel Synchronization and Communication Instructions: mbarrier".
//!
//! Arrivals gather what they release in a flag at the object's address. Only when the phase completes does that move to
//! the flag that waiters acquire, so a wait for the wrong phase orders nothing. Asynchronous copies that report to the
//! object stay in flight until a wait sees their phase complete.

use gpucheck_report::Kind;

use super::cluster::ClusterState;
use super::resolve::{Part, Target};
use super::{Machine, access, copy, peer, tensor_memory, watch};
use crate::class::Scope;
use crate::diagnose::{Progress, Waiting};
use crate::lanes::{Lanes, truth};
use crate::program::{Access, Detail, Mbarrier};
use crate::{Cells, StickyError, diagnose};

/// The object's 64 bits. An arrival's token is the state before it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    pending: u32,
    expected: u32,
    bytes: u32,
    is_odd: bool,
}

impl State {
    const COUNT: u32 = (1 << 20) - 1;
    const BYTES: u32 = (1 << 23) - 1;
    /// What `inval` leaves. No valid object has more arrivals pending than it expects, and no bytes to match.
    const INVALID: Self = Self { pending: 0xdead5, expected: 0, bytes: 0x5a5a5a, is_odd: false };

    fn unpack(bits: u64) -> Self {
        let field = |shift: u32, mask: u32| (bits >> shift) as u32 & mask;
        Self {
            pending: field(0, Self::COUNT),
            expected: field(20, Self::COUNT),
            bytes: field(40, Self::BYTES),
            is_odd: bits >> 63 != 0,
        }
    }

    fn pack(self) -> u64 {
        let field = |value: u32, shift: u32, mask: u32| u64::from(value & mask) << shift;
        field(self.pending, 0, Self::COUNT)
            | field(self.expected, 20, Self::COUNT)
            | field(self.bytes, 40, Self::BYTES)
            | u64::from(self.is_odd) << 63
    }

    /// How many more bytes are expected than have come.
    fn balance(self) -> i32 {
        (self.bytes << 9) as i32 >> 9
    }

    fn after(self, arrivals: u32, bytes: u32, drops: bool) -> Self {
        let expected = self.expected.wrapping_sub(if drops { arrivals } else { 0 });
        let (pending, bytes) = (self.pending.wrapping_sub(arrivals), self.bytes.wrapping_add(bytes));
        let next = Self { pending, expected, bytes, ..self };
        let is_complete = next.pending & Self::COUNT == 0 && next.bytes & Self::BYTES == 0;
        if is_complete { Self { pending: expected, is_odd: !self.is_odd, ..next } } else { next }
    }
}

pub(super) fn run(machine: &mut Machine<'_>, detail: &Detail, access: &Access, operation: Mbarrier) {
    let rows = (&*detail.inputs, &*detail.outputs);
    access::each_part::<false>(machine, access, rows, machine.active, |machine, part, doubtful| {
        match operation {
            _ if !matches!(part.target, Target::Shared(_)) => {
                return machine.give_up("an `mbarrier` outside shared memory", detail.place);
            }
            Mbarrier::Init | Mbarrier::Invalidate | Mbarrier::Test if peer::owner(machine, part.target).is_some() => {
                machine.report(Kind::InvalidPointer, part.lanes, detail.place, |host, thread, _| {
                    diagnose::remote_mbarrier(host, thread)
                });
                return machine.halt(StickyError::IllegalAddress);
            }
            Mbarrier::Init | Mbarrier::Invalidate => watch::check_lanes(machine, access, part, doubtful),
            _ => watch::before_read(machine, access, part, &detail.outputs, doubtful),
        }
        part.lanes
            .iter_from(machine.launch.first_lane)
            .for_each(|lane| apply(machine, detail, access, operation, part, lane));
    });
}

fn apply(machine: &mut Machine<'_>, detail: &Detail, access: &Access, step: Mbarrier, part: &Part<'_>, lane: usize) {
    let [first, second] = [2, 3].map(|input| machine.row(detail.inputs[input])[lane]);
    let (bytes, store) = (part.view(access).bytes(lane), machine.open(part.target).0);
    let old = State::unpack(u64::from_le_bytes(store.bytes.get()[bytes.clone()].array()));
    let new = match step {
        Mbarrier::Init => {
            store.init.mark_written(bytes.clone());
            State { pending: first, expected: first, bytes: 0, is_odd: false }
        }
        _ if old == State::INVALID => return use_invalid(machine, detail, lane),
        Mbarrier::Invalidate => State::INVALID,
        Mbarrier::Test => old,
        Mbarrier::Arrive { drops, .. } => old.after(first, second, drops),
        Mbarrier::Commit => old.after(1, 0, false),
    };
    store.bytes.get()[bytes].put(&new.pack().to_le_bytes());
    machine.launch.changes += u64::from(new != old);
    let Some(arrived) = watch::flag_address(machine, part, lane) else { return };
    // No other flag can be at this address, since the object is aligned to 8 bytes.
    let completed = arrived + 1;
    match step {
        Mbarrier::Init | Mbarrier::Invalidate => {
            [arrived, completed].into_iter().for_each(|flag| machine.cluster.flags.overwrite(flag));
            machine.cluster.expected_bytes.remove(&arrived);
        }
        Mbarrier::Test => {
            let is_complete = old.is_odd != (first & 1 != 0);
            machine.set_wide(&detail.outputs, lane, truth(is_complete).into());
            let waiting = Waiting::Mbarrier { flag: arrived, state: None };
            machine.warp.note_wait(
                Lanes::only(lane),
                if is_complete { Lanes::NONE } else { Lanes::only(lane) },
                waiting,
            );
            if is_complete {
                let (block, flags) = (&machine.block.order, &mut machine.cluster.flags);
                machine.warp.order.read_flag(lane, flags, completed, (Scope::Cluster, 8), access.acquires, block);
                copy::observe(machine, lane, arrived);
            } else {
                machine.note_poll(arrived);
            }
        }
        Mbarrier::Arrive { .. } | Mbarrier::Commit => {
            machine.set_wide(&detail.outputs, lane, old.pack());
            if let Mbarrier::Arrive { copies: Some(copies), .. } = step {
                copy::report_to(machine, lane, copies, arrived);
            }
            let publish = |machine: &mut Machine<'_>| {
                watch::publish(machine, access, part, Lanes::only(lane), watch::follows_flags(machine))
            };
            if step == Mbarrier::Commit {
                tensor_memory::as_if_done(machine, lane, publish)
            } else {
                publish(machine)
            }
            if second as i32 > 0 {
                machine
                    .cluster
                    .expected_bytes
                    .entry(arrived)
                    .and_modify(|it| *it = it.wrapping_add(second))
                    .or_insert(second);
            }
            if new.is_odd != old.is_odd {
                machine.cluster.flags.forward(arrived, completed);
                machine.cluster.expected_bytes.remove(&arrived);
                copy::complete_phase(machine.cluster, arrived);
            }
        }
    }
}

/// How far the present phase has come, for the object with this flag.
pub(super) fn progress(cluster: &ClusterState, flag: u64) -> Progress {
    let (variable, offset) = ((flag >> 32) as usize, flag as u32 as usize);
    let state = State::unpack(u64::from_le_bytes(cluster.shared[variable].bytes.get()[offset..].array()));
    let expected = cluster.expected_bytes.get(&flag).copied().unwrap_or(0);
    Progress {
        arrivals: [state.expected.wrapping_sub(state.pending) & State::COUNT, state.expected],
        bytes: [expected.wrapping_add_signed(-state.balance()), expected],
    }
}

/// Nothing that follows can be trusted, so the launch ends.
#[cold]
fn use_invalid(machine: &mut Machine<'_>, detail: &Detail, lane: usize) {
    if machine.launch.error.is_none() {
        machine.report(Kind::UseAfterFree, Lanes::only(lane), detail.place, |host, thread, _| {
            diagnose::invalidated_mbarrier(host, thread)
        });
        machine.halt(StickyError::IllegalAddress);
    }
}
