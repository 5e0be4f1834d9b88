//! The fast paths of loads and stores, for what kernels do most.
//!
//! The access is weak, and all 32 lanes take part. Each half of the warp touches one run of elements or one element, in bounds,
//! in shared memory or in one device buffer, or each lane touches its own copy of one local variable. Anything else goes to
//! `load` or `store`, which also make every finding.

use super::elements::{self, rows_of};
use super::resolve::Target;
use super::{Machine, watch};
use crate::address::{self, AllocId, LOCAL_WINDOW, Region, SHARED_WINDOW, Window};
use crate::check::race::{Offsets, WarpAccess};
use crate::class::{Class, Effect};
use crate::lanes::{HALF, Lanes, is_in_halves};
use crate::memory::LocalMemory;
use crate::program::{Access, Action, Op, RowId};

#[inline(always)]
pub(super) fn load<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op) {
    if try_load::<SIZE>(machine, op).is_none() {
        machine.call(machine.launch.handlers.load, op);
    }
}

#[inline(always)]
pub(super) fn store<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op) {
    if try_store::<SIZE>(machine, op).is_none() {
        machine.call(machine.launch.handlers.store, op);
    }
}

enum Found {
    /// Where each half starts in the target, which the caller checks against its length, and the stride.
    Halves(Target, [usize; 2], usize),
    /// A local address that every lane has.
    Local(u64),
}

#[inline(always)]
fn resolve<const SIZE: usize>(
    machine: &Machine<'_>,
    access: &Access,
    writes: bool,
    address: &[RowId],
) -> Option<Found> {
    let (low, high) = (machine.row(address[0]), machine.row(address[1]));
    let (first, second, stride) = (low[0], low[HALF], low[1].wrapping_sub(low[0]));
    let is_aligned = (first.wrapping_add(access.offset as u32) | second.wrapping_sub(first)) % SIZE as u32 == 0;
    let last_start = u32::MAX - (HALF * SIZE) as u32;
    if machine.active != Lanes::ALL
        || stride & !(SIZE as u32) != 0
        || !is_aligned
        || first.max(second) > last_start
        || !is_in_halves(low, high, stride)
    {
        return None;
    }
    let generic = access.generic(u64::from(first) | u64::from(high[0]) << 32);
    let (target, start) = match address::region(generic) {
        Region::Shared if !access.is_global => {
            let index = Window::SHARED.index(generic as u32);
            let start = machine.program.shared.get(index)?.start;
            (Target::Shared(machine.block.first_shared + index), SHARED_WINDOW | u64::from(start))
        }
        Region::Local if !access.is_global && stride == 0 && first == second => {
            return Some(Found::Local(generic.wrapping_sub(LOCAL_WINDOW)));
        }
        Region::Slot(index) => {
            let buffer = machine.memory.plain_buffer(index)?;
            if machine.launch.limits.is_closed(buffer) || (writes && buffer.is_frozen) {
                return None;
            }
            if machine.launch.bounds.may_concern(writes) {
                let other = generic.wrapping_add(second.into()).wrapping_sub(first.into());
                let length = if stride == 0 { SIZE } else { HALF * SIZE } as u64;
                let bytes = generic.min(other)..generic.max(other).saturating_add(length);
                let words = machine.program.sites[access.site as usize].arguments;
                machine.launch.bounds.admit(words, writes, buffer, bytes).then_some(())?;
            }
            (Target::Allocation(AllocId(index as u32)), buffer.start)
        }
        _ => return None,
    };
    let first_offset = generic.wrapping_sub(start);
    let offsets = [first_offset, first_offset.wrapping_add(second.into()).wrapping_sub(first.into())];
    let found = Found::Halves(target, [offsets[0] as usize, offsets[1] as usize], stride as usize);
    (offsets[0].max(offsets[1]) <= last_start.into()).then_some(found)
}

#[inline(always)]
fn view<'a>(access: &Access, effect: Effect, size: usize, offsets: &'a Offsets<'a>) -> WarpAccess<'a> {
    WarpAccess { offsets, lanes: Lanes::ALL, site: access.site, class: Class { effect, scope: None, size: size as u8 } }
}

#[inline(always)]
fn try_load<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op) -> Option<()> {
    let Action::Load(access) = &machine.program.detail(op.detail).action else { return None };
    let (target, starts, stride) = match resolve::<SIZE>(machine, access, false, &op.rows[rows_of(SIZE)..])? {
        Found::Halves(target, starts, stride) => (target, starts, stride),
        Found::Local(address) => return load_local::<SIZE>(machine, op, address),
    };
    let (offsets, watch) = (Offsets::Halves { starts, stride }, machine.launch.watch);
    let (store, order, rows) = machine.open(target);
    let length = if stride == 0 { SIZE } else { HALF * SIZE };
    store.bytes.get().get(starts[0].max(starts[1]) + length - 1)?;
    let is_written = |start: usize| store.init.is_written(start..start + length);
    if !(store.init.is_complete() || (is_written(starts[0]) && is_written(starts[1])))
        || !watch.takes_steadily(store, access.path, &view(access, Effect::Read, SIZE, &offsets), &order)
    {
        return None;
    }
    let bytes = store.bytes.get();
    elements::read_whole::<SIZE>(bytes, &offsets, rows, &op.rows);
    if !order.is_shared {
        store.stream.follow(bytes, starts[0]);
    }
    Some(())
}

#[inline(always)]
fn try_store<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op) -> Option<()> {
    let Action::Store(access) = &machine.program.detail(op.detail).action else { return None };
    let (target, starts) = match resolve::<SIZE>(machine, access, true, &op.rows)? {
        _ if machine.warp.is_tracked() => return None,
        Found::Local(address) => return store_local::<SIZE>(machine, op, address),
        Found::Halves(target, _, stride)
            if stride == 0 || (machine.has_flags() && watch::has_flags_in(machine, target)) =>
        {
            return None;
        }
        Found::Halves(target, starts, _) => (target, starts),
    };
    let (offsets, watch) = (Offsets::Halves { starts, stride: SIZE }, machine.launch.watch);
    machine.launch.changes += 1;
    let (store, order, rows) = machine.open(target);
    store.bytes.get().get(starts[0].max(starts[1]) + HALF * SIZE - 1)?;
    if !order.is_shared {
        store.prefetch_for_write(starts[0]);
    }
    watch.takes_steadily(store, access.path, &view(access, Effect::Write, SIZE, &offsets), &order).then_some(())?;
    elements::write::<SIZE>(store.bytes.get(), &offsets, Lanes::ALL, |index| &rows[usize::from(op.rows[2 + index])]);
    store.init.mark_written(starts[0]..starts[0] + HALF * SIZE);
    store.init.mark_written(starts[1]..starts[1] + HALF * SIZE);
    Some(())
}

#[inline(always)]
fn load_local<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op, address: u64) -> Option<()> {
    let (local, rows) = (&machine.warp.local, &mut machine.registers.rows);
    let origin = local.common_offset(address, SIZE).filter(|&first| local.store.init.are_units_written(first, SIZE))?;
    let (bytes, offsets) = (local.units_from(origin, SIZE), Offsets::Each { origin: 0, row: &LocalMemory::UNITS });
    elements::read_whole::<SIZE>(bytes, &offsets, rows, &op.rows);
    Some(())
}

#[inline(always)]
fn store_local<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op, address: u64) -> Option<()> {
    let (local, rows) = (&mut machine.warp.local, &machine.registers.rows);
    let origin = local.common_offset(address, SIZE)?;
    let (bytes, offsets) = (local.units_from(origin, SIZE), Offsets::Each { origin: 0, row: &LocalMemory::UNITS });
    elements::write::<SIZE>(bytes, &offsets, Lanes::ALL, |index| &rows[usize::from(op.rows[2 + index])]);
    local.store.init.mark_units_written(origin, SIZE);
    Some(())
}
