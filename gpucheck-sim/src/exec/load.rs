//! Loads.

use super::resolve::{self, Part, Target};
use super::{Machine, atomic, report, tracking};
use crate::check::race::Offsets;
use crate::lanes::{HALF, Lanes, Row, opaque};
use crate::memory::Store;
use crate::program::{Access, Action, Detail, Op, RowId};

#[inline(always)]
pub(super) fn run(machine: &mut Machine<'_>, op: &Op) {
    let detail = machine.program.detail(op.detail);
    let Action::Load(access) = &detail.action else { return };
    load(machine, access, &detail.inputs, &detail.outputs, machine.active);
}

#[inline(always)]
fn load(machine: &mut Machine<'_>, access: &Access, address: &[RowId], outputs: &[RowId], mut pending: Lanes) {
    let (mut scratch, mut values) = (Row::ZERO, Row::ZERO);
    while pending.any() {
        let part = match resolve::next_part(machine, access, address, &mut pending, &mut scratch) {
            Ok(part) => part,
            Err(lanes) => {
                machine.clear(outputs, lanes);
                continue;
            }
        };
        if access.class.scope.is_some() {
            atomic::before_strong_load(machine, access, &part);
        }
        let checks_races = machine.launch.checks_races && part.target != Target::Local;
        let (mut store, order, _) = machine.open(part.target);
        let doubtful = if checks_races { store.race.screen(&part.view(access), &order) } else { Lanes::NONE };
        if doubtful.any() || !is_written(store, access, &part) {
            check_races(machine, access, &part, doubtful);
            if !is_written(machine.open(part.target).0, access, &part) {
                tracking::load_unwritten(machine, access, &part, outputs);
            }
            store = machine.open(part.target).0;
        }
        let values = opaque(&mut values);
        for (index, &row) in outputs.iter().enumerate() {
            gather(
                &store.bytes.get()[index * usize::from(access.element)..],
                access,
                &part.offsets,
                part.lanes,
                values,
            );
            machine.write_lanes(row, values, part.lanes);
            store = machine.open(part.target).0;
        }
    }
}

#[inline(never)]
pub(super) fn check_races(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lanes: Lanes) {
    let mut conflicts = Vec::new();
    for lane in lanes.iter() {
        let (store, order, _) = machine.open(part.target);
        store.race.check_lane(&part.view(access), lane, false, &order, &mut conflicts);
        if !conflicts.is_empty() {
            report::report_races(machine, access, part.target, lane, &mut conflicts);
        }
    }
}

#[inline(always)]
pub(super) fn is_written(store: &Store, access: &Access, part: &Part<'_>) -> bool {
    let size = usize::from(access.class.size);
    match part.offsets.runs() {
        _ if store.init.is_complete() => true,
        Some([first, second]) => store.init.is_written(first) && store.init.is_written(second),
        None => part.lanes.iter().all(|lane| store.init.is_element_written(part.start(lane), size)),
    }
}

#[inline(always)]
pub(super) fn widen<const SIZE: usize>(element: [u8; SIZE]) -> u32 {
    let mut word = [0; 4];
    word[..SIZE].copy_from_slice(&element);
    u32::from_le_bytes(word)
}

/// The first elements of `bytes`, one for each lane of half a warp.
#[inline(always)]
pub(super) fn widen_run<const SIZE: usize>(bytes: &[u8], lanes: &mut [u32; HALF]) {
    let run = bytes[..HALF * SIZE].as_chunks::<SIZE>().0;
    for lane in 0..HALF {
        lanes[lane] = widen(run[lane]);
    }
}

/// One element from each lane's address, widened to 32 bits.
#[inline(always)]
fn gather(bytes: &[u8], access: &Access, offsets: &Offsets<'_>, lanes: Lanes, values: &mut Row) {
    #[inline(always)]
    fn each<const SIZE: usize>(bytes: &[u8], offsets: &Offsets<'_>, lanes: Lanes, values: &mut Row) {
        let element = |bytes: &[u8], at: usize| {
            widen::<SIZE>(bytes[at..at + SIZE].try_into().expect("the slice has that length"))
        };
        let halves = values.as_chunks_mut::<HALF>().0.iter_mut();
        match *offsets {
            Offsets::Halves { starts, stride: 0 } => {
                halves.zip(starts).for_each(|(half, start)| *half = [element(bytes, start); HALF])
            }
            Offsets::Halves { starts, stride } if stride == SIZE => {
                for (half, start) in halves.zip(starts) {
                    widen_run::<SIZE>(&bytes[start..], half);
                }
            }
            _ => offsets.for_each(lanes, 0, |lane, start| values[lane] = element(bytes, start)),
        }
    }
    match access.element {
        4 => return each::<4>(bytes, offsets, lanes, values),
        2 => each::<2>(bytes, offsets, lanes, values),
        _ => each::<1>(bytes, offsets, lanes, values),
    }
    if access.is_signed {
        let (values, shift) = opaque((values, 32 - 8 * u32::from(access.element)));
        *values = Row::from_fn(|lane| ((values[lane] << shift) as i32 >> shift) as u32);
    }
}

/// The bytes of a short `cp.async`, one at a time. The last output is scratch.
pub(super) fn prefix(machine: &mut Machine<'_>, detail: &Detail, access: &Access) {
    let (sizes, (&scratch, words)) =
        (*machine.row(detail.inputs[2]), detail.outputs.split_last().expect("there is a scratch row"));
    let whole = 4 * words.len() as u32;
    for byte in 0..whole {
        let lanes = machine.active.filter(|lane| byte < sizes[lane] && sizes[lane] < whole);
        if !lanes.any() {
            break;
        }
        load(
            machine,
            &Access { offset: access.offset.wrapping_add(byte.into()), ..*access },
            &detail.inputs,
            &[scratch],
            lanes,
        );
        for lane in lanes.iter() {
            machine.rows[usize::from(words[byte as usize / 4])][lane] |= machine.row(scratch)[lane] << (byte % 4 * 8);
        }
    }
}
