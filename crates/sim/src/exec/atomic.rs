//! Atomics, and the polling that strong accesses may be.

use super::resolve::{Part, Target};
use super::{Machine, access, elements, report, tracking, updates, watch};
use crate::Cells;
use crate::class::Scope;
use crate::isa::{LaneOp, MAX_INPUTS, Modifiers, Word};
use crate::lanes::{Lanes, Row};
use crate::program::{Access, Action, Detail, Op};

#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let Action::Atomic(access, operation, modifiers) = &detail.action else { return };
    let rows = (&*detail.inputs, &*detail.outputs);
    access::each_part::<false>(
        machine,
        access,
        rows,
        machine.active,
        #[inline(always)]
        |machine, part, doubtful| {
            // libcu++ has atomics of block scope on local memory, in a barrier that one thread uses alone.
            if part.target == Target::Local && access.class.scope != Some(Scope::Block) {
                report::report_local_atomic(machine, detail, part);
            }
            if let (true, Target::Allocation(buffer)) = (machine.launch.is_helper, part.target) {
                let is_clear = !doubtful.any() && watch::is_written(machine.open(part.target).0, access, part);
                return if is_clear { updates::put_off(machine, op, buffer, part) } else { _ = machine.ends_trial() };
            }
            update(machine, detail, access, (operation, *modifiers), part, doubtful);
            machine.offer_turn(part.target);
            if let Some(&row) = detail.outputs.first() {
                note_poll(machine, access, part, machine.row(row)[part.lanes.first()]);
            }
        },
    );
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
    let is_written = watch::is_written(machine.open(part.target).0, access, part);
    // An exchange whose result nobody wants is only a store.
    if !(is_written || is_exchange && detail.outputs.is_empty()) {
        tracking::load_unwritten(machine, access, part, &detail.outputs);
    }
    if matches!(part.target, Target::Allocation(_)) {
        // Hardware flushes subnormals in global memory and not in shared memory.
        modifiers = modifiers.with(Word::Ftz);
    }
    let (orders, signals) = (watch::may_order(machine, access, part), watch::follows_signals(machine, part.target));
    let is_shared_with_host =
        access.class.scope == Some(Scope::System) && watch::on_host(machine, part.target).is_some();
    let has_use = !access.is_last || doubtful.any() || machine.launch.order.has_news;
    let acquires = orders && !access.is_reduction && has_use;
    if size == 4
        && is_written
        && !(machine.program.is_plain || acquires || is_shared_with_host || machine.warp.is_tracked())
    {
        if signals && !detail.outputs.is_empty() {
            watch::read_signals(machine, access, part, part.lanes);
        }
        watch::check_lanes(machine, access, part, doubtful);
        if operation.is_atomic_sum() && detail.outputs.is_empty() {
            let (store, _, rows) = machine.open(part.target);
            let terms = &rows[usize::from(operands[0])];
            elements::add_words(store.bytes.get(), &part.offsets, part.lanes, terms);
            let has_changed = part.lanes.iter().any(|lane| terms[lane] != 0);
            machine.launch.changes += u64::from(has_changed);
        } else if operation.is_atomic_sum() {
            update_words(machine, detail, part, |old, b, _| old.wrapping_add(b))
        } else if operation.is_atomic_swap_if_equal() {
            update_words(machine, detail, part, |old, b, c| if old == b { c } else { old })
        } else {
            let mut inputs = [0; MAX_INPUTS];
            update_words(machine, detail, part, |old, b, c| {
                inputs[..3].copy_from_slice(&[old, b, c]);
                (operation.scalar)(&inputs, modifiers)[0]
            })
        }
        if orders || signals {
            watch::publish(machine, access, part, part.lanes, orders);
        }
        return;
    }
    let (words, mut inputs) = (size.div_ceil(4), [0; MAX_INPUTS]);
    for lane in part.lanes.iter_from(machine.launch.first_lane) {
        // An acquire orders the atomic's own write, and a release publishes it.
        if acquires {
            watch::acquire(machine, access, part, lane);
        }
        if signals && !detail.outputs.is_empty() {
            watch::read_signals(machine, access, part, Lanes::only(lane));
        }
        if doubtful.has(lane) {
            watch::check_lane(machine, access, part, lane, false);
        }
        let (store, _, rows) = machine.open(part.target);
        let bytes = &store.bytes.get()[part.start(lane)..][..size];
        inputs[words..].iter_mut().zip(operands).for_each(|(input, &row)| *input = rows[usize::from(row)][lane]);
        let new = loop {
            match size {
                2 => inputs[0] = u16::from_le_bytes(bytes.array()).into(),
                4 => inputs[0] = u32::from_le_bytes(bytes.array()),
                _ => bytes.copy_to(&mut bytemuck::cast_slice_mut(&mut inputs)[..size]),
            }
            let new = (operation.scalar)(&inputs, modifiers);
            let [before, after] = [&inputs[..], &new[..]].map(|words| &bytemuck::cast_slice(words)[..size]);
            match size {
                _ if is_shared_with_host && !bytes.replace_if(before, after) => continue,
                _ if is_shared_with_host => {}
                4 => bytes.put(&new[0].to_le_bytes()),
                _ => bytes.put(after),
            }
            break new;
        };
        if !is_written && is_exchange {
            store.init.mark_element_written(part.start(lane), size);
        }
        machine.launch.changes += u64::from(inputs.iter().zip(&new).take(words).any(|(old, new)| old != new));
        detail
            .outputs
            .iter()
            .zip(&inputs)
            .for_each(|(&row, &old)| machine.registers.rows[usize::from(row)][lane] = old);

        if orders || signals {
            watch::publish(machine, access, part, Lanes::only(lane), orders);
        }
    }
    if machine.warp.is_tracked() {
        tracking::update_undefined(machine, access, part, operands);
    }
}

/// The fast path: 32 bits that are written, where no lane acquires anything.
fn update_words(
    machine: &mut Machine<'_>,
    detail: &Detail,
    part: &Part<'_>,
    mut new_value: impl FnMut(u32, u32, u32) -> u32,
) {
    let first_lane = machine.launch.first_lane;
    let (store, _, rows) = machine.open(part.target);
    let (bytes, [b, c]) =
        (store.bytes.get(), [2, detail.inputs.len() - 1].map(|input| &rows[usize::from(detail.inputs[input])]));
    let (mut olds, mut changed) = (Row::ZERO, 0);
    part.offsets.for_each(part.lanes, first_lane, |lane, start| {
        let word = &bytes[start..start + 4];
        olds[lane] = u32::from_le_bytes(word.array());
        let new = new_value(olds[lane], b[lane], c[lane]);
        word.put(&new.to_le_bytes());
        changed |= new ^ olds[lane];
    });
    machine.launch.changes += u64::from(changed != 0);
    if let Some(&row) = detail.outputs.first() {
        machine.write_lanes(row, &olds, part.lanes);
    }
}

#[inline(never)]
pub(super) fn before_strong_load(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    let start = part.start(part.lanes.first());
    let first_byte = machine.open(part.target).0.bytes.get()[start].get();
    note_poll(machine, access, part, first_byte.into());
    if watch::may_order(machine, access, part) {
        part.lanes.iter().for_each(|lane| watch::acquire(machine, access, part, lane));
    }
    if watch::follows_signals(machine, part.target) {
        watch::read_signals(machine, access, part, part.lanes);
    }
}

/// `value` is some of what the first lane read.
fn note_poll(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, value: u32) {
    let digest = u64::from(value ^ part.lanes.0) ^ (part.start(part.lanes.first()) as u64) << 32;
    machine.note_poll(digest);
    let Target::Allocation(id) = part.target else { return };
    let (polls, buffer) = (&mut machine.launch.polls, &machine.memory[id]);
    polls.count(digest ^ buffer.start);
    polls.are_of_host |= buffer.kind.is_on_host();
    if let (Some(awaited), Some(store)) = (&mut polls.awaited, &buffer.store) {
        for bytes in part.lanes.iter().map(|lane| part.view(access).bytes(lane)) {
            awaited.entry((id, bytes.start)).or_insert_with(|| store.bytes.get()[bytes].values());
        }
    }
}
