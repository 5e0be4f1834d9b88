//! Chooses the function behind each instruction, and has those that need no file of their own.

use super::elements::with_size;
use super::{
    Machine, atomic, child, cluster_barrier, copy, gang, kin, load, mbarrier, nan, peer, regular, store, system,
    tensor, tensor_memory, texture, turn, warpgroup, watch,
};
use crate::address::Window;
use crate::isa::{Handler, LaneOp, MAX_INPUTS, Modifiers, Registers, variants};
use crate::lanes::{Lanes, Row, Simd};
use crate::program::{Action, Choice, ClusterStep, Detail, Op};

macro_rules! handler {
    ($function:expr) => {
        variants!(Machine<'_>, $function).choose()
    };
}

/// Those that the interpreter calls of its own accord.
#[derive(Clone, Copy)]
pub(super) struct Handlers {
    /// Takes no operands.
    pub(super) turn: Op,
    pub(super) load: Handler,
    pub(super) store: Handler,
    /// Loads, by the logarithm of their size.
    pub(super) regular: [Handler; 5],
    pub(super) simd: Simd,
}

impl Handlers {
    pub(super) fn choose() -> Self {
        Self {
            turn: Op { run: handler!(turn::run), rows: [0; 10], detail: 0 },
            simd: Simd::detect(),
            load: handler!(load::run),
            store: handler!(store::run),
            regular: [1, 2, 4, 8, 16].map(|size| with_size!(size, SIZE => handler!(regular::load::<SIZE>))),
        }
    }
}

pub(crate) const CHOICE: Choice = Choice { alone: handler_for, in_gang: gang::handler_for };

fn handler_for(action: &Action, is_plain: bool) -> Handler {
    match action {
        Action::Copy => variants!(Registers<'_>, Registers::copy_row).choose(),
        Action::Lane(LaneOp { simd: Some(variants), .. }, _) if !is_plain => variants.choose(),
        Action::Guard { .. } => handler!(guard),
        Action::Unguard => handler!(unguard),
        Action::Lead(..) => handler!(kin::lead),
        Action::Load(access) if access.lead.is_some() => {
            with_size!(access.class.size, SIZE => handler!(kin::load::<SIZE>))
        }
        Action::Load(access) if access.is_regular() && !is_plain => {
            Handlers::choose().regular[access.class.size.ilog2() as usize]
        }
        Action::Store(access) if access.is_regular() && !is_plain => {
            with_size!(access.class.size, SIZE => handler!(regular::store::<SIZE>))
        }
        Action::Load(_) => Handlers::choose().load,
        Action::Store(_) => Handlers::choose().store,
        Action::Atomic(..) => handler!(atomic::run),
        _ => handler!(other),
    }
}

#[inline(always)]
fn guard(machine: &mut Machine<'_>, op: &Op) {
    let truths = machine.row(op.rows[0]).truths();
    let is_negated = matches!(machine.program.detail(op.detail).action, Action::Guard { negated: true });
    machine.activate(if is_negated { machine.group - truths } else { machine.group & truths });
    if machine.active.any() {
        machine.program.reached.mark(op.detail);
    }
}

#[inline(always)]
fn unguard(machine: &mut Machine<'_>, _: &Op) {
    machine.activate(machine.group);
}

/// The instructions that are too rare or too slow anyway to be worth a function of their own.
fn other(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let lanes = machine.active;
    match detail.action {
        _ if !lanes.any() => {}
        Action::Lane(op, modifiers) => each_lane(machine, detail, op, modifiers),
        Action::LoadPrefix(access) => load::prefix(machine, detail, &access),
        Action::Fence { scope, acquires, releases, is_sequential } => {
            watch::fence(machine, scope, [acquires, releases, is_sequential])
        }
        Action::ProxyFence(spaces) => watch::fence_proxy(machine, spaces),
        Action::Cluster(ClusterStep::Arrive { releases }) => cluster_barrier::arrive(machine, detail, releases),
        Action::Cluster(ClusterStep::Wait) => cluster_barrier::wait(machine, detail),
        Action::Cluster(ClusterStep::Map) => peer::map(machine, detail),
        Action::Cluster(ClusterStep::RankOf) => peer::rank_of(machine, detail),
        Action::Tensor(copy) => tensor::run(machine, detail, &copy),
        Action::Cluster(ClusterStep::Cancel) => peer::cancel(machine, detail),
        Action::Texture(op) => texture::run(machine, detail, op),
        Action::TensorCore(step) => tensor_memory::run(machine, detail, step),
        Action::Dependency { waits } => watch::depend(machine, waits),
        Action::Runtime(call) => child::run(machine, detail, call),
        Action::Discard(access) => store::discard(machine, detail, &access),
        Action::Warpgroup(step) => warpgroup::run(machine, detail, step),
        Action::CommitCopies(kind) => copy::commit(machine, kind),
        Action::WaitForCopies { kind, pending, only_reads } => {
            copy::wait_for_groups(machine, kind, pending, only_reads)
        }
        Action::Mbarrier(access, operation) => mbarrier::run(machine, detail, &access, operation),
        Action::Allocate { name, lead } => allocate(machine, detail, name, lead),
        Action::SaveStack => {
            let depths = Row::from_fn(|lane| machine.warp.local.depth(lane));
            machine.write(detail.outputs[0], &depths);
        }
        Action::RestoreStack => {
            let depths = *machine.row(detail.inputs[0]);
            lanes.iter().for_each(|lane| machine.warp.local.pop_to(lane, depths[lane]));
        }
        Action::Require(multiple) => super::report::check_multiple(machine, detail, multiple),
        Action::Demand(rule) => super::report::check_rule(machine, detail, rule),
        Action::CheckNan(ty, opcode) => nan::check(machine, detail, ty, opcode),
        Action::IsSpace(space, peers_count) => {
            let inside =
                lanes.filter(|lane| machine.is_in_space(machine.wide(&detail.inputs, lane), space, peers_count));
            machine.write(detail.outputs[0], &inside.to_row());
        }
        Action::ActiveMask => machine.write(detail.outputs[0], &Row::splat(lanes.0)),
        Action::Clock => {
            machine.launch.clock += 1;
            machine.launch.has_read_clock = true;
            let clock =
                machine.launch.held_clock.unwrap_or(machine.launch.clock + machine.launch.steps + machine.steps);
            lanes.iter().for_each(|lane| machine.set_wide(&detail.outputs, lane, clock));
        }
        Action::Sleep => {
            machine.launch.clock += u64::from(machine.row(detail.inputs[0])[lanes.first()].min(1_000_000));
            machine.note_poll(0);
        }
        Action::System(call, site) => system::run(machine, detail, call, site),
        // These have handlers of their own.
        Action::End
        | Action::Copy
        | Action::Guard { .. }
        | Action::Unguard
        | Action::Lead(..)
        | Action::Load(_)
        | Action::Store(_)
        | Action::Atomic(..) => {}
    }
}

/// The plain path for arithmetic.
fn each_lane(machine: &mut Machine<'_>, detail: &Detail, op: &LaneOp, modifiers: Modifiers) {
    let (mut inputs, first) = ([0; MAX_INPUTS], machine.active.first());
    // Loop counters and sizes are the same in every lane, and the operations that come here are the slow ones.
    let is_uniform = |row: &Row| Row::or_of(|lane| (row[lane] ^ row[first]) & machine.registers.active[lane]) == 0;
    if !machine.program.is_plain && detail.inputs.iter().all(|&row| is_uniform(machine.row(row))) {
        inputs.iter_mut().zip(&detail.inputs).for_each(|(input, &row)| *input = machine.row(row)[first]);
        let outputs = detail.outputs.iter().zip((op.scalar)(&inputs, modifiers));
        return outputs.for_each(|(&row, output)| machine.write(row, &Row::splat(output)));
    }
    for lane in machine.active.iter() {
        for (input, &row) in inputs.iter_mut().zip(&detail.inputs) {
            *input = machine.row(row)[lane];
        }
        for (&row, output) in detail.outputs.iter().zip((op.scalar)(&inputs, modifiers)) {
            machine.registers.rows[usize::from(row)][lane] = output;
        }
    }
}

fn allocate(machine: &mut Machine<'_>, detail: &Detail, name: u32, lead: u8) {
    let mut allocated = Lanes::NONE;
    for lane in machine.active.iter() {
        let bytes = u32::try_from(machine.wide(&detail.inputs, lane)).unwrap_or(u32::MAX);
        if machine.warp.local.depth(lane) as usize == Window::LOCAL.capacity() {
            return machine.give_up("more than 2,047 local variables at once in one thread", detail.place);
        }
        let Some(address) = machine.warp.local.push(lane, bytes, name, lead) else {
            return machine.overflow_stack(lane, detail.place, None);
        };
        machine.registers.rows[usize::from(detail.outputs[0])][lane] = address;
        allocated |= Lanes::only(lane);
    }
    machine.warp.local.clear_newest(allocated);
}
