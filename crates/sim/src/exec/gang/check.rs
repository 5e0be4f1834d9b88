//! One check for a whole gang's access, if its warps touch one buffer or variable within its bounds. It reports nothing.

use super::Gang;
use crate::MemoryKind;
use crate::check::race::{Offsets, Order, Spread};
use crate::exec::resolve::{self, Target};
use crate::exec::span::Span;
use crate::exec::{kin, watch};
use crate::lanes::{Row, Simd};
use crate::memory::{Store, Strides};
use crate::program::{Access, LEADS, Lead, RowId};

#[derive(Default)]
pub(in crate::exec) struct Spreads {
    /// What the check has found for each lead, and last for an access that has none.
    pub(super) found: [(Option<Target>, Spread); LEADS + 1],
    /// For a lead whose lanes are scattered and each read four neighbouring words: those words, by warp.
    pub(super) quads: [Vec<[Row; 4]>; LEADS],
    strides: Strides,
}

const MOST_SPANS: usize = 512;

/// The span that each site has last been found in, roughly. They hold until the launch stalls.
#[derive(Default)]
pub(in crate::exec) struct Spans(Vec<Option<(SiteKey, Target, Span)>>);

/// The site, its lead's family if it stands for that, and where its block's shared variables start.
type SiteKey = (u32, u16, usize);

/// Gives the slot that has what it found.
#[inline(never)]
pub(super) fn check(gang: &mut Gang<'_>, access: &Access, lead: Option<&Lead>, address: &[RowId]) -> usize {
    let (slot, address) = (lead.map_or(LEADS, |lead| usize::from(lead.slot) % LEADS), [address[0], address[1]]);
    let (reach, family) = lead.map_or((0, 0), |lead| (lead.span, lead.family));
    let request = &Request { access, address, reach, family, slot };
    gang.simd.run(
        #[inline(always)]
        move |simd| gang.spreads.found[slot].0 = clear(gang, simd, request),
    );
    slot
}

struct Request<'a> {
    access: &'a Access,
    address: [RowId; 2],
    /// Both are zero unless it stands for the loads of a lead.
    reach: u16,
    family: u16,
    slot: usize,
}

/// Leaves the warps that are cleared in the slot's spread. None if there are none.
#[inline(always)]
fn clear(gang: &mut Gang<'_>, simd: Simd, request: &Request<'_>) -> Option<Target> {
    let (&Request { access, reach, family, slot, .. }, warps) = (request, gang.chosen);
    let (target, class) = (
        warps.any().then(
            #[inline(always)]
            || locate(gang, simd, request),
        )??,
        access.class,
    );
    let has_flags = !(gang.launch.order.flags.is_empty() && gang.cluster.flags.is_empty());
    if class.writes() && has_flags && watch::has_flags_in(&gang.machine(simd, warps.first()), target) {
        return None;
    }
    let spread = &mut gang.spreads.found[slot].1;
    let (store, allocation) = match target {
        Target::Allocation(id) => {
            if gang.memory[id].kind.is_on_host() {
                watch::touches_host(&mut gang.memory.touched, id, (class, reach), spread).then_some(())?;
            }
            let (store, allocation) = gang.memory.open(id);
            gang.spreads.strides.follow(access.site, store.bytes.get(), spread);
            (store, allocation)
        }
        Target::Shared(index) => (&mut gang.cluster.shared[index], None),
        Target::Local => return None,
    };
    if !(class.is_weak_write() || store.init.is_complete()) {
        let loads = family.checked_sub(1).map_or(1, |index| gang.program.kin[usize::from(index)].len());
        is_written(store, spread, (reach, loads), class.size.into()).then_some(())?;
    }
    let order_of = |index: usize| &gang.warps[index].as_ref().expect("only a block's warps run").order;
    let is_shared = matches!(target, Target::Shared(_));
    let order = Order { timeline: gang.timeline, block: &gang.block.order, warp: order_of(0), is_shared, allocation };
    let taken = watch::takes_gang(simd, store, (access, family), spread, (&order, order_of));
    (spread.warps, spread.is_one_run) = (taken, spread.is_one_run && taken == warps);
    taken.any().then_some(target)
}

/// Fills in the slot's spread. It tries the span that the site was last found in, and then a fresh one.
#[inline(always)]
fn locate(gang: &mut Gang<'_>, simd: Simd, request: &Request<'_>) -> Option<Target> {
    let (site, warps) = (request.access.site, gang.chosen);
    let (key, place) = ((site, request.family, gang.block.first_shared), site as usize % MOST_SPANS);
    if gang.launch.spans.0.is_empty() {
        gang.launch.spans.0.resize(gang.program.sites.len().min(MOST_SPANS), None);
    }
    let mut is_fresh = false;
    loop {
        if let Some((_, target, span)) = gang.launch.spans.0[place].as_ref().filter(|known| known.0 == key) {
            let spread = &mut gang.spreads.found[request.slot].1;
            (spread.warps, spread.lanes) = (warps, gang.active);
            if span.spread(simd, (&gang.registers, request.address), warps & gang.full, spread).is_some() {
                return Some(*target);
            }
        }
        (!std::mem::replace(&mut is_fresh, true)).then_some(())?;
        gang.launch.spans.0[place] = find_span(gang, request).map(|(target, span)| (key, target, span));
    }
}

/// A block of the device's heap may be freed at any time, and so has none.
#[inline(never)]
fn find_span(gang: &mut Gang<'_>, request: &Request<'_>) -> Option<(Target, Span)> {
    let machine = gang.machine(gang.simd, gang.chosen.first());
    let is_lasting = |target| !matches!(target, Target::Allocation(id) if machine.memory[id].kind == MemoryKind::Heap);
    resolve::plain_span(&machine, request.access, &request.address, request.reach)
        .filter(|&(target, _)| is_lasting(target))
}

#[inline(always)]
fn is_written(store: &Store, spread: &Spread, kin @ (reach, loads): (u16, usize), size: usize) -> bool {
    let run = spread.run().filter(|_| usize::from(reach) < kin::WIDEST_GAP * loads);
    let has_warp = |_, offsets: &Offsets<'_>, lanes| kin::is_written(store, (offsets, lanes), kin, size);
    run.is_some_and(|run| store.init.is_written(run.start..run.end + usize::from(reach)))
        || spread.take_while(has_warp) == spread.warps
}
