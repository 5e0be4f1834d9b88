//! From a warp's addresses to offsets in buffers, and memcheck's rule for them.
//!
//! An access must lie wholly inside the allocation or variable that its address names, and be aligned to its size.
//! This is checked whether or not memcheck is on, since it is also what keeps a kernel out of the host's memory.

use gpucheck_ptx::Space;

use super::grid::LaunchState;
use super::report::report_invalid;
use super::span::{Room, Span};
use super::{Machine, bounds};
use crate::address::{self, LOCAL_WINDOW, Region, SHARED_WINDOW, Window};
use crate::check::race::{Offsets, WarpAccess};
use crate::lanes::{Lanes, Row};
use crate::memory::{AllocId, Allocation, LocalMemory, Piece};
use crate::program::{Access, RowId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Allocation(AllocId),
    /// Among the variables of all the cluster's blocks.
    Shared(usize),
    Local,
}

impl Target {
    pub(super) fn number(self) -> u64 {
        match self {
            Self::Allocation(AllocId(index)) => !u64::from(index),
            Self::Shared(index) => 1 + index as u64,
            Self::Local => 0,
        }
    }
}

/// The lanes of an access that go to one target.
pub(super) struct Part<'a> {
    pub(super) target: Target,
    pub(super) offsets: Offsets<'a>,
    pub(super) lanes: Lanes,
}

impl Part<'_> {
    #[inline(always)]
    pub(super) fn view(&self, access: &Access) -> WarpAccess<'_> {
        WarpAccess { offsets: &self.offsets, lanes: self.lanes, site: access.site, class: access.class }
    }

    #[inline(always)]
    pub(super) fn start(&self, lane: usize) -> usize {
        self.offsets.start(lane)
    }
}

impl Access {
    /// The generic address that a register's value stands for. Shared and local addresses wrap at 32 bits.
    #[inline(always)]
    pub(super) fn generic(&self, base: u64) -> u64 {
        let address = base.wrapping_add_signed(self.offset);
        match self.window {
            None => address,
            Some(Space::Shared) => SHARED_WINDOW | u64::from(address as u32),
            Some(_) => LOCAL_WINDOW | u64::from(address as u32),
        }
    }
}

/// Takes lanes out of `pending`: the first, and with it all whose valid accesses have the same target. If the first
/// lane's access is invalid, it reports that, and the error is the lanes that it reported.
#[inline(always)]
pub(super) fn next_part<'a>(
    machine: &mut Machine<'_>,
    access: &Access,
    address: &[RowId],
    pending: &mut Lanes,
    scratch: &'a mut Row,
) -> Result<Part<'a>, Lanes> {
    let lanes = *pending;
    let (low, high, first) = (machine.row(address[0]), machine.row(address[1]), lanes.first());
    let generic = access.generic(u64::from(low[first]) | u64::from(high[first]) << 32);
    let Some((target, offset, room)) = locate(machine, access, generic, first) else {
        let faulting = lanes_overrunning(machine, access, address, lanes, generic).unwrap_or(Lanes::only(first));
        *pending -= faulting;
        report_rows(machine, access, address, faulting, pending);
        return Err(faulting);
    };
    let span = Span::new([low[first], high[first]], offset, room, access.class.size);
    if lanes == Lanes::ALL
        && target != Target::Local
        && !machine.program.is_plain
        && let Some(offsets) = span.halves(low, high)
    {
        *pending = Lanes::NONE;
        if machine.launch.bounds.may_concern(access.class.writes()) {
            bounds::check(machine, access, address, lanes);
        }
        return Ok(Part { target, offsets, lanes });
    }
    let (origin, lanes) = match target {
        Target::Local => (0, local_offsets(machine, access, address, lanes, offset as u32, scratch)),
        _ if lanes.count() == 1 && !machine.program.is_plain => {
            *scratch = Row::splat(offset as u32);
            (span.origin, lanes)
        }
        _ => (span.origin, span.each(low, high, lanes, scratch)),
    };
    *pending -= lanes;
    if machine.launch.bounds.may_concern(access.class.writes()) {
        bounds::check(machine, access, address, lanes);
    }
    Ok(Part { target, offsets: Offsets::Each { origin, row: scratch }, lanes })
}

/// The span of the first active lane's access, in which the `reach` bytes after each access are valid too. None unless it is in
/// a buffer or in shared memory, its offsets are below 4 GiB, and no rule but that of bounds concerns it.
#[inline(always)]
pub(super) fn plain_span(
    machine: &Machine<'_>,
    access: &Access,
    address: &[RowId],
    reach: u16,
) -> Option<(Target, Span)> {
    let lane = machine.active.first();
    let (low, high) = (machine.row(address[0])[lane], machine.row(address[1])[lane]);
    let generic = access.generic(u64::from(low) | u64::from(high) << 32);
    let is_plain = match address::region(generic) {
        Region::Shared => !machine.program.maps_ranks,
        Region::Slot(_) | Region::Host => {
            !machine.launch.bounds.may_concern(access.class.writes()) || bounds::is_quiet(machine, access, generic)
        }
        _ => false,
    };
    let (target, offset, room) = is_plain.then(
        #[inline(always)]
        || locate(machine, access, generic, lane),
    )??;
    let room = Room { above: room.above.checked_sub(reach.into())?, ..room };
    let span = Span::new([low, high], offset, room, access.class.size);
    u32::try_from(offset + u64::from(span.extent) + u64::from(reach)).ok()?;
    Some((target, span))
}

/// For a valid access: its target, its offset there, and the room around it.
#[inline(always)]
pub(super) fn locate(machine: &Machine<'_>, access: &Access, generic: u64, lane: usize) -> Option<(Target, u64, Room)> {
    let size = u64::from(access.class.size);
    let (target, offset, bytes) = match address::region(generic) {
        Region::Shared if !access.is_global => {
            let (index, offset) = machine.scene().shared_at(generic, Window::SHARED.index(generic as u32), access)?;
            (Target::Shared(index), offset as u64, machine.cluster.shared[index].bytes.get().len() as u64)
        }
        Region::Local if !access.is_global => {
            let offset = machine.warp.local.translate(
                lane,
                u32::try_from(generic.wrapping_sub(LOCAL_WINDOW)).ok()?,
                size as u32,
            )?;
            return Some((Target::Local, offset.into(), Room { below: 0, above: 0 }));
        }
        _ => {
            let id = machine.memory.nearest(generic)?;
            let allocation = &machine.memory[id];
            if allocation.store.is_none()
                || (access.class.writes() && (allocation.kind.is_read_only() || allocation.is_frozen))
            {
                return None;
            }
            let offset = generic.wrapping_sub(allocation.start);
            if allocation.pieces.is_some()
                || allocation.views.is_some()
                || machine.launch.limits.is_closed(allocation)
                || machine.launch.bounds.may_concern(false)
            {
                let (id, offset, room) = locate_in_part(machine, access, id, generic)?;
                return Some((Target::Allocation(id), offset, room));
            }
            (Target::Allocation(id), offset, allocation.bytes)
        }
    };
    let above = bytes.checked_sub(size)?.checked_sub(offset)?;
    (generic & (size - 1) == 0).then_some((target, offset, Room { below: offset as u32, above }))
}

/// For an allocation that is not all alike to the kernel.
#[inline(never)]
fn locate_in_part(machine: &Machine<'_>, access: &Access, id: AllocId, generic: u64) -> Option<(AllocId, u64, Room)> {
    let (allocation, size) = (&machine.memory[id], u64::from(access.class.size));
    let (offset, mut bounds) = (generic.wrapping_sub(allocation.start), 0..allocation.bytes);
    if generic & (size - 1) != 0 || allocation.denial(offset, access.class.effect, machine.launch.user()).is_some() {
        return None;
    }
    if let Some(pieces) = &allocation.pieces {
        let piece = pieces
            .holding(offset, size)
            .filter(|_| piece_left(machine.launch, access, allocation, offset).is_none())?;
        bounds = piece.start..piece.end;
    }
    if machine.launch.limits.has_permissions_for(allocation) {
        bounds = offset..bounds.end.min(offset.saturating_add(size));
    }
    if let Some(view) = allocation.view_at(offset) {
        bounds =
            bounds.start.max(view.bytes.start - allocation.start)..bounds.end.min(view.bytes.end - allocation.start);
    }
    let words = machine.program.sites[access.site as usize].arguments;
    let slice = machine.launch.bounds.around(words, allocation, generic..generic.saturating_add(size))?;
    bounds = bounds.start.max(slice.start.saturating_sub(allocation.start))
        ..bounds.end.min(slice.end.saturating_sub(allocation.start));
    let (below, above) = (offset.checked_sub(bounds.start)?, bounds.end.checked_sub(size)?.checked_sub(offset)?);
    let (id, offset) = machine.memory.original(id, offset, size);
    Some((id, offset, Room { below: below.min(u64::from(offset as u32)) as u32, above }))
}

/// For an access that has strayed into another live piece: the piece of the argument that its address was made from.
///
/// A pointer to a piece's start is also the end of the piece before it, and may be used for either.
pub(super) fn piece_left<'a>(
    launch: &LaunchState,
    access: &Access,
    allocation: &'a Allocation,
    offset: u64,
) -> Option<&'a Piece> {
    let (pieces, words) = (allocation.pieces.as_ref()?, launch.record.program.sites[access.site as usize].arguments);
    let reached = pieces.holding(offset, 1)?;
    let arguments = launch.arguments.as_chunks().0.iter().take(u64::BITS as usize).enumerate();
    let pointers = arguments.filter(|(word, _)| words >> word & 1 != 0).map(|(_, bytes)| u64::from_le_bytes(*bytes));
    let offsets = pointers.map(|pointer| pointer.wrapping_sub(allocation.start));
    let mut own = offsets.flat_map(|at| [at, at.wrapping_sub(1)]).filter_map(|at| pieces.holding(at, 1));
    if own.clone().any(|piece| piece.start == reached.start) { None } else { own.next() }
}

/// Gives the lanes whose accesses are valid, as the first one's is. Each has variables of its own, though mostly the same.
#[inline(always)]
fn local_offsets(
    machine: &Machine<'_>,
    access: &Access,
    address: &[RowId],
    lanes: Lanes,
    first_offset: u32,
    offsets: &mut Row,
) -> Lanes {
    let (low, high, first) = (machine.row(address[0]), machine.row(address[1]), lanes.first());
    let alike = Lanes::from_fn(|lane| (low[lane] == low[first]) & (high[lane] == high[first]))
        & machine.warp.local.alike_at(access.generic(machine.wide(address, first)).wrapping_sub(LOCAL_WINDOW) as u32);
    if !(lanes - alike).any() && !machine.program.is_plain {
        *offsets = LocalMemory::in_each_lane(first_offset, first, lanes);
        return lanes;
    }
    *offsets = Row::splat(first_offset);
    lanes.filter(|lane| {
        let local = u32::try_from(access.generic(machine.wide(address, lane)).wrapping_sub(LOCAL_WINDOW)).ok();
        let offset = local.and_then(|local| machine.warp.local.translate(lane, local, access.class.size.into()));
        offset.map(|offset| offsets[lane] = offset).is_some()
    })
}

/// The fast path for a kernel whose every thread overruns a buffer: if the first lane's access, at `generic`, leaves a
/// plain buffer, all the lanes that leave that buffer.
#[cold]
#[inline(never)]
fn lanes_overrunning(
    machine: &Machine<'_>,
    access: &Access,
    address: &[RowId],
    lanes: Lanes,
    generic: u64,
) -> Option<Lanes> {
    let Region::Slot(index) = address::region(generic) else { return None };
    let buffer = machine.memory.plain_buffer(index)?;
    let last = buffer.bytes.checked_sub(access.class.size.into())?;
    let (low, high, first) = (machine.row(address[0]), machine.row(address[1]), lanes.first());
    let first_offset = generic.wrapping_sub(buffer.start);
    let offset = |lane: usize| first_offset.wrapping_add(low[lane].into()).wrapping_sub(low[first].into());
    let is_allowed =
        first_offset > last && !machine.launch.stops_on_fault && !machine.excused.any() && !machine.program.is_plain;
    is_allowed.then(|| lanes & Lanes::from_fn(|lane| (high[lane] == high[first]) & (offset(lane) > last)))
}

#[cold]
#[inline(never)]
fn report_rows(machine: &mut Machine<'_>, access: &Access, address: &[RowId], lanes: Lanes, pending: &mut Lanes) {
    let [low, high] = [address[0], address[1]].map(|row| *machine.row(row));
    let address_of = |lane: usize| access.generic(u64::from(low[lane]) | u64::from(high[lane]) << 32);
    report_invalid(machine, access, address_of, lanes, pending);
}
