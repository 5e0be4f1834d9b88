//! Stores, plain and asynchronous.

use super::elements::{self, rows_of, with_size};
use super::resolve::{Part, Target};
use super::{Machine, access, watch};
use crate::lanes::{Lanes, Row};
use crate::memory::Store;
use crate::program::{Access, Action, Detail, Op, RowId};

#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let Action::Store(access) = &detail.action else { return };
    access::each_part::<false>(
        machine,
        access,
        (&detail.inputs, &[]),
        machine.active,
        #[inline(always)]
        |machine, part, doubtful| {
            write(machine, access, part, &detail.inputs[2..], doubtful);
        },
    );
}

/// PTX ISA, `discard`: a write of nothing in particular.
pub(super) fn discard(machine: &mut Machine<'_>, detail: &Detail, access: &Access) {
    access::each_part::<false>(machine, access, (&detail.inputs, &[]), machine.active, |machine, part, doubtful| {
        watch::check_lanes(machine, access, part, doubtful);
        part.lanes
            .iter()
            .for_each(|lane| machine.open(part.target).0.mark_unwritten(part.view(access).bytes(lane), true));
    });
}

/// Comes after racecheck has screened the lanes.
#[inline(always)]
pub(super) fn write(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, values: &[RowId], doubtful: Lanes) {
    let is_seen = part.target != Target::Local;
    if access.class.scope.is_some() && is_seen {
        one_by_one(machine, access, part, values, part.lanes, doubtful);
        machine.offer_turn(part.target);
    } else {
        let (store, _, rows) = machine.open(part.target);
        scatter(store, rows, access, part, values, part.lanes - doubtful);
        if doubtful.any() {
            one_by_one(machine, access, part, values, doubtful, doubtful);
        }
        machine.launch.changes += u64::from(is_seen);
    }
    watch::after_store(machine, access, part, values);
}

#[inline(always)]
fn scatter(store: &mut Store, rows: &[Row], access: &Access, part: &Part<'_>, values: &[RowId], lanes: Lanes) {
    let (size, mut each) = (access.bytes_at_once(values.len()), Row::ZERO);
    let offsets = part.offsets.of_size(size, &mut each);
    for (index, values) in values.chunks(rows_of(size)).enumerate() {
        let (bytes, row) = (&store.bytes.get()[index * size..], |index: usize| &rows[usize::from(values[index])]);
        with_size!(size, SIZE => elements::write::<SIZE>(bytes, &offsets, lanes, row));
    }
    store.init.mark_all_written(&part.offsets, lanes, access.class.size.into());
}

/// For lanes that may race, where it matters whether the value changes, and for strong stores.
#[inline(never)]
fn one_by_one(
    machine: &mut Machine<'_>,
    access: &Access,
    part: &Part<'_>,
    values: &[RowId],
    lanes: Lanes,
    doubtful: Lanes,
) {
    let (element, orders) =
        (usize::from(access.element), access.class.scope.is_some() && watch::may_order(machine, access, part));
    // Values that a replay does not know may well be equal.
    let unknown = if machine.launch.is_blind { machine.warp.undefined_lanes(values, u32::MAX) } else { Lanes::NONE };
    for lane in lanes.iter_from(machine.launch.first_lane) {
        let (store, _, rows) = machine.open(part.target);
        let bytes = part.view(access).bytes(lane);
        let old = store.bytes.get()[bytes.clone()].chunks(element);
        let is_same_value = unknown.has(lane)
            || store.init.is_written(bytes)
                && old.zip(values).all(|(old, &row)| {
                    old.iter().zip(rows[usize::from(row)][lane].to_le_bytes()).all(|(old, new)| old.get() == new)
                });
        scatter(store, rows, access, part, values, Lanes::only(lane));
        machine.launch.changes += u64::from(!is_same_value);
        if doubtful.has(lane) {
            watch::check_lane(machine, access, part, lane, is_same_value);
        }
        watch::publish(machine, access, part, Lanes::only(lane), orders);
    }
}
