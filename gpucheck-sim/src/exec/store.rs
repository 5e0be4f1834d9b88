//! Stores, plain and asynchronous.

use super::resolve::{self, Part, Target};
use super::{Machine, atomic, copy, report, tracking};
use crate::check::race::Offsets;
use crate::lanes::{HALF, Lanes, Row};
use crate::memory::Store;
use crate::program::{Access, Action, Op, RowId};

#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let Action::Store(access) = &detail.action else { return };
    let (mut pending, values) = (machine.active, &detail.inputs[2..]);
    let mut scratch = Row::ZERO;
    while pending.any() {
        let Ok(part) = resolve::next_part(machine, access, &detail.inputs, &mut pending, &mut scratch) else {
            continue;
        };
        let checks_races = machine.launch.checks_races && part.target != Target::Local;
        let (store, order, _) = machine.open(part.target);
        let doubtful = match () {
            _ if access.copy.is_some() => part.lanes,
            _ if checks_races => store.race.screen(&part.view(access), &order),
            _ => Lanes::NONE,
        };
        write(machine, access, &part, values, doubtful);
    }
}

/// Comes after racecheck has screened the lanes.
#[inline(never)]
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
        if machine.has_flags() {
            atomic::after_weak_store(machine, part);
        }
    }
    if machine.warp.is_tracked() {
        tracking::store_undefined(machine, access, part, values);
    }
}

#[inline(always)]
fn scatter(store: &mut Store, rows: &[Row], access: &Access, part: &Part<'_>, values: &[RowId], lanes: Lanes) {
    #[inline(always)]
    fn each<const SIZE: usize>(bytes: &mut [u8], part: &Part<'_>, values: &Row, lanes: Lanes) {
        let put = |bytes: &mut [u8], at: usize, value: u32| {
            bytes[at..at + SIZE].copy_from_slice(&value.to_le_bytes()[..SIZE])
        };
        match part.offsets {
            Offsets::Halves { starts, stride } if stride == SIZE && lanes == Lanes::ALL => {
                for (half, start) in values.as_chunks::<HALF>().0.iter().zip(starts) {
                    let run = &mut bytes[start..][..HALF * SIZE];
                    (0..HALF).for_each(|lane| put(run, lane * SIZE, half[lane]));
                }
            }
            _ => lanes.iter().for_each(|lane| put(bytes, part.start(lane), values[lane])),
        }
    }
    for (index, &row) in values.iter().enumerate() {
        let (bytes, values) =
            (&mut store.bytes.get_mut()[index * usize::from(access.element)..], &rows[usize::from(row)]);
        match access.element {
            4 => each::<4>(bytes, part, values, lanes),
            2 => each::<2>(bytes, part, values, lanes),
            _ => each::<1>(bytes, part, values, lanes),
        }
    }
    match part.offsets.runs() {
        _ if store.init.is_complete() => {}
        Some([first, second]) if lanes == Lanes::ALL => {
            store.init.mark_written(first);
            store.init.mark_written(second);
        }
        _ => lanes.iter().for_each(|lane| store.init.mark_element_written(part.start(lane), access.class.size.into())),
    }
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
    let (checks_races, mut conflicts) = (machine.launch.checks_races, Vec::new());
    let element = usize::from(access.element);
    // Values that a replay does not know may well be equal.
    let unknown = if machine.launch.is_blind { machine.warp.undefined_lanes(values, u32::MAX) } else { Lanes::NONE };
    for lane in lanes.iter_from(machine.launch.first_lane) {
        let (store, order, rows) = machine.open(part.target);
        let bytes = part.view(access).bytes(lane);
        let old = store.bytes.get()[bytes.clone()].chunks(element);
        let is_same_value = unknown.has(lane)
            || store.init.is_written(bytes)
                && old.zip(values).all(|(old, &row)| *old == rows[usize::from(row)][lane].to_le_bytes()[..element]);
        if checks_races && access.copy.is_some() {
            store.race.start_write(&part.view(access), lane, is_same_value, &order, &mut conflicts);
        } else if checks_races && doubtful.has(lane) {
            store.race.check_lane(&part.view(access), lane, is_same_value, &order, &mut conflicts);
        }
        scatter(store, rows, access, part, values, Lanes::only(lane));
        machine.launch.changes += u64::from(!is_same_value);
        if !conflicts.is_empty() {
            report::report_races(machine, access, part.target, lane, &mut conflicts);
        }
        atomic::publish(machine, access, part, lane);
    }
    if checks_races && access.copy.is_some() {
        copy::begin(machine, access, part);
    }
}
