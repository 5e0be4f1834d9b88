//! Atomics, and what strong accesses release and acquire.

use super::resolve::{self, Part, Target};
use super::{Machine, load, report, tracking};
use crate::MemoryKind;
use crate::check::race::{Effect, Reach};
use crate::isa::{LaneOp, MAX_INPUTS, Modifiers, Word};
use crate::lanes::{Lanes, Row};
use crate::program::{Access, Action, Detail, Op, RowId};

#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let Action::Atomic(access, operation, modifiers) = &detail.action else { return };
    let mut pending = machine.active;
    let mut scratch = Row::ZERO;
    while pending.any() {
        match resolve::next_part(machine, access, &detail.inputs, &mut pending, &mut scratch) {
            Ok(part) if part.target == Target::Local => {
                report::report_local_atomic(machine, detail, &part);
                machine.clear(&detail.outputs, part.lanes);
                pending = pending & machine.active;
            }
            Ok(part) => {
                let mut doubtful = Lanes::NONE;
                if machine.launch.checks_races {
                    let (store, order, _) = machine.open(part.target);
                    doubtful = store.race.screen(&part.view(access), &order);
                }
                update(machine, detail, access, (operation, *modifiers), &part, doubtful);
                machine.offer_turn(part.target);
                if let Some(&row) = detail.outputs.first() {
                    note_poll(machine, &part, machine.row(row)[part.lanes.first()]);
                }
            }
            Err(lanes) => machine.clear(&detail.outputs, lanes),
        }
    }
}

#[inline(never)]
fn update(
    machine: &mut Machine<'_>,
    detail: &Detail,
    access: &Access,
    (operation, mut modifiers): (&LaneOp, Modifiers),
    part: &Part<'_>,
    doubtful: Lanes,
) {
    let (size, operands) = (usize::from(access.class.size), &detail.inputs[2..]);
    let is_exchange = modifiers.has(Word::Exch);
    let is_written = load::is_written(machine.open(part.target).0, access, part);
    // An exchange whose result nobody wants is only a store.
    if !(is_written || is_exchange && detail.outputs.is_empty()) {
        tracking::load_unwritten(machine, access, part, &detail.outputs);
    }
    if matches!(part.target, Target::Allocation(_)) {
        // Hardware flushes subnormals in global memory and not in shared memory.
        modifiers = modifiers.with(Word::Ftz);
    }
    let orders = machine.launch.checks_races && machine.program.reach >= Reach::Block;
    if size == 4 && !machine.program.is_plain && is_written && !orders && !doubtful.any() && !machine.warp.is_tracked()
    {
        return if operation.is_atomic_sum() && detail.outputs.is_empty() {
            add_words(machine, part, operands[0])
        } else if operation.is_atomic_sum() {
            update_words(machine, detail, part, |old, b, _| old.wrapping_add(b))
        } else {
            let mut inputs = [0; MAX_INPUTS];
            update_words(machine, detail, part, |old, b, c| {
                inputs[..3].copy_from_slice(&[old, b, c]);
                (operation.scalar)(&inputs, modifiers)[0]
            })
        };
    }
    let (words, mut inputs) = (size.div_ceil(4), [0; MAX_INPUTS]);
    for lane in part.lanes.iter_from(machine.launch.first_lane) {
        // An acquire orders the atomic's own write, and a release publishes it.
        if orders && !access.is_reduction {
            acquire(machine, access, part, lane);
        }
        if doubtful.has(lane) {
            load::check_races(machine, access, part, Lanes::only(lane));
        }
        let (store, _, rows) = machine.open(part.target);
        let bytes = &mut store.bytes.get_mut()[part.start(lane)..][..size];
        match *bytes {
            [a, b] => inputs[0] = u16::from_le_bytes([a, b]).into(),
            _ => {
                inputs.iter_mut().zip(bytes.as_chunks().0).for_each(|(input, word)| *input = u32::from_le_bytes(*word))
            }
        }
        inputs[words..].iter_mut().zip(operands).for_each(|(input, &row)| *input = rows[usize::from(row)][lane]);
        let new = (operation.scalar)(&inputs, modifiers);
        match bytes {
            [a, b] => [*a, *b] = (new[0] as u16).to_le_bytes(),
            _ => bytes.as_chunks_mut().0.iter_mut().zip(new).for_each(|(word, new)| *word = new.to_le_bytes()),
        }
        if !is_written && is_exchange {
            store.init.mark_element_written(part.start(lane), size);
        }
        machine.launch.changes += u64::from(inputs.iter().zip(new).take(words).any(|(&old, new)| old != new));
        detail.outputs.iter().zip(inputs).for_each(|(&row, old)| machine.rows[usize::from(row)][lane] = old);

        if orders {
            publish(machine, access, part, lane);
        }
    }
    if machine.warp.is_tracked() {
        tracking::update_undefined(machine, access, part, operands);
    }
}

/// The fast path: 32 bits that are written, in a kernel with no fences, where no lane can race.
fn update_words(
    machine: &mut Machine<'_>,
    detail: &Detail,
    part: &Part<'_>,
    mut new_value: impl FnMut(u32, u32, u32) -> u32,
) {
    let first_lane = machine.launch.first_lane;
    let (store, _, rows) = machine.open(part.target);
    let (bytes, [b, c]) =
        (store.bytes.get_mut(), [2, detail.inputs.len() - 1].map(|input| &rows[usize::from(detail.inputs[input])]));
    let (mut olds, mut changed) = (Row::ZERO, 0);
    part.offsets.for_each(part.lanes, first_lane, |lane, start| {
        let word: &mut [u8; 4] = bytes[start..].first_chunk_mut().expect("the access is in bounds");
        olds[lane] = u32::from_le_bytes(*word);
        let new = new_value(olds[lane], b[lane], c[lane]);
        *word = new.to_le_bytes();
        changed |= new ^ olds[lane];
    });
    machine.launch.changes += u64::from(changed != 0);
    if let Some(&row) = detail.outputs.first() {
        machine.write_lanes(row, &olds, part.lanes);
    }
}

/// The same for a sum whose old values nobody wants, as in a histogram, where the order of the lanes plays no part.
fn add_words(machine: &mut Machine<'_>, part: &Part<'_>, terms: RowId) {
    let (store, _, rows) = machine.open(part.target);
    let (words, terms) = (store.bytes.get_mut().as_chunks_mut::<4>().0, &rows[usize::from(terms)]);
    let mut changed = 0;
    part.offsets.for_each(part.lanes, 0, |lane, start| {
        words[start / 4] = u32::from_le_bytes(words[start / 4]).wrapping_add(terms[lane]).to_le_bytes();
        changed |= terms[lane];
    });
    machine.launch.changes += u64::from(changed != 0);
}

/// An acquire orders the load itself, so this comes before the load is checked.
#[inline(never)]
pub(super) fn before_strong_load(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    let start = part.start(part.lanes.first());
    let first_byte = machine.open(part.target).0.bytes.get()[start];
    note_poll(machine, part, first_byte.into());
    if machine.launch.checks_races && machine.program.reach >= Reach::Block {
        part.lanes.iter().for_each(|lane| acquire(machine, access, part, lane));
    }
}

/// `value` is some of what the first lane read.
fn note_poll(machine: &mut Machine<'_>, part: &Part<'_>, value: u32) {
    machine.note_poll(u64::from(value ^ part.lanes.0) ^ (part.start(part.lanes.first()) as u64) << 32);
    if let Target::Allocation(id) = part.target {
        use MemoryKind::{Managed, ManagedVariable, Pinned, Registered};
        machine.launch.has_polled_host |=
            matches!(machine.memory[id].kind, Pinned | Registered | Managed | ManagedVariable);
    }
}

/// What tells one flag from another. None for local memory, which no other thread can read.
pub(super) fn flag_address(machine: &Machine<'_>, part: &Part<'_>, lane: usize) -> Option<u64> {
    let base = match part.target {
        Target::Allocation(id) => machine.memory[id].start,
        Target::Shared(index) => (index as u64) << 32,
        Target::Local => return None,
    };
    Some(base + part.start(lane) as u64)
}

fn acquire(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lane: usize) {
    let (Some(address), Some(scope)) = (flag_address(machine, part, lane), access.class.scope) else { return };
    let block = &machine.block.order;
    let flags = if matches!(part.target, Target::Shared(_)) { &block.flags } else { &machine.launch.flags };
    machine.warp.order.read_flag(lane, flags, address, (scope, access.class.size), access.acquires, block.index);
}

/// Passes on, through a strong write, what the lane has released.
pub(super) fn publish(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lane: usize) {
    let scope = access.class.scope.filter(|_| machine.launch.checks_races && machine.program.reach >= Reach::Block);
    let (Some(scope), Some(address)) = (scope, flag_address(machine, part, lane)) else { return };
    let (warp, block) = (&machine.warp.order, &mut machine.block.order);
    let release = access.releases.then(|| warp.release(Lanes::only(lane), block, machine.timeline));
    let flags = if matches!(part.target, Target::Shared(_)) { &mut block.flags } else { &mut machine.launch.flags };
    warp.write_flag(
        lane,
        (flags, address),
        (scope, access.class.size),
        release.as_ref(),
        access.class.effect == Effect::Update,
        block.index,
    );
}

#[inline(never)]
pub(super) fn after_weak_store(machine: &mut Machine<'_>, part: &Part<'_>) {
    for lane in part.lanes.iter() {
        let Some(address) = flag_address(machine, part, lane) else { return };
        if matches!(part.target, Target::Shared(_)) {
            &mut machine.block.order.flags
        } else {
            &mut machine.launch.flags
        }
        .overwrite(address);
    }
}
