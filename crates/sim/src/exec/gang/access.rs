//! A gang's loads, stores and sums. One check serves all its warps, if they touch one buffer or variable, within its bounds.
//!
//! The check reports nothing. The warps that it does not clear take the usual way one by one.

use super::Gang;
use crate::MemoryKind;
use crate::check::race::{Offsets, Order, Spread};
use crate::exec::cluster::ClusterState;
use crate::exec::elements::{self, rows_of};
use crate::exec::resolve::{self, Target};
use crate::exec::span::Span;
use crate::exec::{kin, watch};
use crate::isa::Registers;
use crate::lanes::{GANG_SIZE, Row, Simd, Warps};
use crate::memory::{Memory, Store, Strides};
use crate::program::{Access, Action, LEAD_AT, LEADS, Lead, Op, RowId};

#[derive(Default)]
pub(in crate::exec) struct Spreads {
    /// What the check has found for each lead, and last for an access that has none.
    found: [(Option<Target>, Spread); LEADS + 1],
    /// For a lead whose lanes are scattered and each read four neighbouring words: those words, by warp.
    quads: [Vec<[Row; 4]>; LEADS],
    strides: Strides,
}

const MOST_SPANS: usize = 512;

/// The span that each site has last been found in, roughly. They hold until the launch stalls.
#[derive(Default)]
pub(in crate::exec) struct Spans(Vec<Option<(SiteKey, Target, Span)>>);

/// The site, its lead's family if it stands for that, and where its block's shared variables start.
type SiteKey = (u32, u16, usize);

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

/// Gives the slot that has what it found.
#[inline(always)]
fn check(gang: &mut Gang<'_>, access: &Access, lead: Option<&Lead>, address: &[RowId]) -> usize {
    let (slot, address) = (lead.map_or(LEADS, |lead| usize::from(lead.slot) % LEADS), [address[0], address[1]]);
    check_in(gang, access, lead, address, slot);
    slot
}

#[inline(never)]
fn check_in(gang: &mut Gang<'_>, access: &Access, lead: Option<&Lead>, address: [RowId; 2], slot: usize) {
    gang.simd.run(
        #[inline(always)]
        move |simd| gang.spreads.found[slot].0 = clear(gang, simd, (access, lead), address, slot),
    )
}

#[inline(always)]
fn clear(
    gang: &mut Gang<'_>,
    simd: Simd,
    (access, lead): (&Access, Option<&Lead>),
    address: [RowId; 2],
    slot: usize,
) -> Option<Target> {
    let (warps, class, (reach, family)) = (gang.chosen, access.class, lead.map_or((0, 0), |it| (it.span, it.family)));
    warps.any().then_some(())?;
    let (key, place) = ((access.site, family, gang.block.first_shared), access.site as usize % MOST_SPANS);
    if gang.launch.spans.0.is_empty() {
        gang.launch.spans.0.resize(gang.program.sites.len().min(MOST_SPANS), None);
    }
    let mut is_fresh = false;
    let target = loop {
        if let Some((known, target, span)) = &gang.launch.spans.0[place]
            && *known == key
        {
            let spread = &mut gang.spreads.found[slot].1;
            (spread.warps, spread.lanes) = (warps, gang.active);
            if span.spread(simd, (&gang.registers, address), warps & gang.full, spread).is_some() {
                break *target;
            }
        }
        (!std::mem::replace(&mut is_fresh, true)).then_some(())?;
        gang.launch.spans.0[place] = find_span(gang, access, address, reach).map(|(target, span)| (key, target, span));
    };
    if class.writes()
        && !(gang.launch.order.flags.is_empty() && gang.cluster.flags.is_empty())
        && watch::has_flags_in(&gang.machine(simd, warps.first()), target)
    {
        return None;
    }
    let spread = &mut gang.spreads.found[slot].1;
    if let Target::Allocation(id) = target
        && gang.memory[id].kind.is_on_host()
    {
        gang.launch.watch.touches_host(&mut gang.memory.touched, id, (class, reach), spread).then_some(())?;
    }
    let is_shared = matches!(target, Target::Shared(_));
    let (store, allocation) = match target {
        Target::Allocation(id) => gang.memory.open(id),
        Target::Shared(index) => (&mut gang.cluster.shared[index], None),
        Target::Local => return None,
    };
    if !is_shared {
        gang.spreads.strides.follow(access.site, store.bytes.get(), spread);
    }
    if !class.is_weak_write() && !store.init.is_complete() {
        let kin = (reach, lead.map_or(1, |lead| gang.program.kin[usize::from(lead.family) - 1].len()));
        let is_written =
            |_, offsets: &Offsets<'_>, lanes| kin::is_written(store, (offsets, lanes), kin, class.size.into());
        let run = spread.run().filter(|_| usize::from(reach) < 512 * kin.1);
        (run.is_some_and(|run| store.init.is_written(run.start..run.end + usize::from(reach)))
            || spread.take_while(is_written) == warps)
            .then_some(())?;
    }
    let order_of = |index: usize| &gang.warps[index].as_ref().expect("only a block's warps run").order;
    let order = Order { timeline: gang.timeline, block: &gang.block.order, warp: order_of(0), is_shared, allocation };
    let taken: Warps = gang.launch.watch.takes_gang(simd, store, (access, family), spread, (&order, order_of));
    (spread.warps, spread.is_one_run) = (taken, spread.is_one_run && taken == warps);
    taken.any().then_some(target)
}

/// A block of the device's heap may be freed at any time, and so has none.
#[inline(never)]
fn find_span(gang: &mut Gang<'_>, access: &Access, address: [RowId; 2], reach: u16) -> Option<(Target, Span)> {
    let machine = gang.machine(gang.simd, gang.chosen.first());
    let is_lasting = |target| !matches!(target, Target::Allocation(id) if machine.memory[id].kind == MemoryKind::Heap);
    resolve::plain_span(&machine, access, &address, reach).filter(|&(target, _)| is_lasting(target))
}
