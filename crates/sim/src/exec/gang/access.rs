//! Moves the bytes of a gang's loads, stores and sums. The warps that `check` does not clear take the usual way one by one.

use super::Gang;
use super::check::check;
use crate::check::race::{Offsets, Spread};
use crate::exec::cluster::ClusterState;
use crate::exec::elements::{self, rows_of};
use crate::exec::resolve::Target;
use crate::isa::Registers;
use crate::lanes::{GANG_SIZE, Row, Simd};
use crate::memory::{Memory, Store};
use crate::program::{Access, Action, LEAD_AT, LEADS, Op};

pub(super) fn lead(gang: &mut Gang<'_>, op: &Op) {
    let Action::Lead(access, lead) = &gang.program.detail(op.detail).action else { return };
    let slot = check(gang, access, Some(lead), &op.rows);
    let ((target, spread), quads) = (&gang.spreads.found[slot], &mut gang.spreads.quads[slot]);
    let is_quad = (access.class.size, lead.span) == (4, 12) && gang.program.kin[usize::from(lead.family) - 1].len() > 2;
    let store = store_of(gang.cluster, gang.memory, *target).filter(|_| is_quad && !spread.in_halves.any());
    let Some(bytes) = store.map(|store| store.bytes.get()) else { return quads.clear() };
    quads.resize(GANG_SIZE, [Row::ZERO; 4]);
    gang.simd.run(
        #[inline(always)]
        |_| {
            for index in spread.warps.warps() {
                let offsets = Offsets::Each { origin: 0, row: &spread.each[index] };
                elements::read::<16>(
                    bytes,
                    &offsets,
                    spread.lanes[index],
                    #[inline(always)]
                    |word, values| quads[index][word] = *values,
                );
            }
        },
    );
}

#[inline(always)]
fn store_of<'a>(cluster: &'a ClusterState, memory: &'a Memory, target: Option<Target>) -> Option<&'a Store> {
    match target? {
        Target::Shared(index) => Some(&cluster.shared[index]),
        Target::Allocation(id) => memory[id].store.as_deref(),
        Target::Local => None,
    }
}

#[inline(always)]
pub(super) fn load<const SIZE: usize>(gang: &mut Gang<'_>, op: &Op, simd: Simd) {
    let Action::Load(access) = &gang.program.detail(op.detail).action else { return };
    let (slot, distance) = match usize::from(op.rows[LEAD_AT]) % LEADS {
        slot if access.lead.is_some() && gang.spreads.found[slot].0.is_some() => (slot, op.rows[LEAD_AT + 1]),
        _ => (check(gang, access, None, &op.rows[rows_of(SIZE)..]), 0),
    };
    let ((target, spread), registers) = (&gang.spreads.found[slot], &mut gang.registers);
    let Some(store) = store_of(gang.cluster, gang.memory, *target) else { return gang.run_each(gang.chosen, op) };
    if let Some(quads) = gang.spreads.quads.get(slot).filter(|quads| SIZE == 4 && !quads.is_empty()) {
        for index in spread.warps.warps() {
            registers[index].write(op.rows[0], &quads[index][usize::from(distance / 4 % 4)]);
        }
        return finish(gang, slot, op);
    }
    let bytes = &store.bytes.get()[usize::from(distance)..];
    spread.for_each(
        #[inline(always)]
        |index, offsets, lanes| match *offsets {
            Offsets::Halves { .. } => elements::read_whole::<SIZE>(bytes, offsets, registers[index].rows, &op.rows),
            Offsets::Each { row, .. } => {
                elements::gather::<SIZE>(simd, bytes, (row, lanes), &mut registers[index], &op.rows)
            }
        },
    );
    finish(gang, slot, op);
}

#[inline(always)]
pub(super) fn store<const SIZE: usize>(gang: &mut Gang<'_>, op: &Op, simd: Simd) {
    let Action::Store(access) = &gang.program.detail(op.detail).action else { return };
    write(
        gang,
        (access, op),
        #[inline(always)]
        |Store { bytes, init, .. }, spread, registers| {
            let bytes = bytes.get();
            spread.for_each(
                #[inline(always)]
                |index, offsets, lanes| {
                    elements::write::<SIZE>(bytes, offsets, lanes, |word| {
                        &registers[index].rows[usize::from(op.rows[2 + word])]
                    })
                },
            );
            init.mark_spread_written(simd, spread, SIZE);
        },
    );
}

#[inline(always)]
pub(super) fn sum(gang: &mut Gang<'_>, op: &Op, _: Simd) {
    let Action::Atomic(access, ..) = &gang.program.detail(op.detail).action else { return };
    if gang.launch.is_helper && access.window.is_none() {
        return gang.run_each(gang.chosen, op);
    }
    write(
        gang,
        (access, op),
        #[inline(always)]
        |store, spread, registers| {
            spread.for_each(
                #[inline(always)]
                |index, offsets, lanes| {
                    elements::add_words(
                        store.bytes.get(),
                        offsets,
                        lanes,
                        &registers[index].rows[usize::from(op.rows[2])],
                    );
                },
            )
        },
    );
}

#[inline(always)]
fn write(
    gang: &mut Gang<'_>,
    (access, op): (&Access, &Op),
    act: impl FnOnce(&mut Store, &Spread, &[Registers<'_>; GANG_SIZE]),
) {
    let slot = check(gang, access, None, &op.rows);
    let (target, spread) = &gang.spreads.found[slot];
    let store = match *target {
        Some(Target::Shared(index)) => &mut gang.cluster.shared[index],
        Some(Target::Allocation(id)) => gang.memory.open(id).0,
        _ => return gang.run_each(gang.chosen, op),
    };
    act(store, spread, &gang.registers);
    gang.launch.changes += 1;
    finish(gang, slot, op);
}

#[inline(always)]
fn finish(gang: &mut Gang<'_>, slot: usize, op: &Op) {
    let left = gang.chosen - gang.spreads.found[slot].1.warps;
    if left.any() {
        gang.run_each(left, op);
    }
}
