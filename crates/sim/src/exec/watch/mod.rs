//! The seam between the interpreter and the checkers: each thing that a kernel does which one of them must hear of.
//!
//! Only this module knows which checkers are on. A new checker keeps its state in `check`, and is called from here.

mod flags;

use gpucheck_report::Checker;

use self::flags::after_weak_store;
pub(super) use self::flags::{
    acquire, flag_address, follows_flags, follows_signals, has_flags_in, may_order, publish, read_signals,
};
use super::resolve::{Part, Target};
use super::{Machine, copy, report, tracking};
use crate::check::Findings;
use crate::check::race::{BlockOrder, Conflict, Order, Spread, Timeline, WarpAccess, WarpOrder, Witness};
use crate::class::{Class, Effect, Scope};
use crate::lanes::{Lanes, Simd, Warps};
use crate::memory::{AllocId, STRETCH, Store, Touched};
use crate::program::{Access, Path, RowId};

#[derive(Clone, Copy)]
pub(super) struct Watch {
    races: bool,
    unwritten: bool,
    masks: bool,
}

impl Watch {
    pub(super) const ALL: Self = Self { races: true, unwritten: true, masks: true };

    pub(super) fn new(findings: &Findings) -> Self {
        Self {
            races: findings.is_on(Checker::Racecheck),
            unwritten: findings.is_on(Checker::Initcheck) || findings.is_blind,
            masks: findings.is_on(Checker::Synccheck),
        }
    }

    /// Whether threads keep track of what they are ordered after.
    pub(super) fn follows_order(self) -> bool {
        self.races
    }

    pub(super) fn follows_unwritten(self) -> bool {
        self.unwritten
    }

    pub(super) fn follows_masks(self) -> bool {
        self.masks
    }

    /// For `regular`. False if the access must be screened after all.
    #[inline(always)]
    pub(super) fn takes_steadily(
        self,
        store: &mut Store,
        path: Path,
        access: &WarpAccess<'_>,
        order: &Order<'_>,
    ) -> bool {
        let may_be_stale = || store.race.has_written() && path.is_incoherent();
        !self.races || (!store.race.flights.any() && !may_be_stale() && store.race.take_steadily(access, order))
    }

    pub(super) fn pass_barrier<'a>(
        self,
        block: &mut BlockOrder,
        warps: impl Iterator<Item = &'a mut WarpOrder>,
        timeline: &mut Timeline,
    ) {
        if self.races {
            block.pass_barrier(warps, timeline);
        }
    }

    pub(super) fn has_lost_count(self, timeline: &Timeline) -> bool {
        self.races && timeline.is_exhausted()
    }
}

/// Gives the doubtful lanes, each of which must go to [`check_lane`].
#[inline(always)]
pub(super) fn screen(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) -> Lanes {
    if !machine.launch.watch.races || part.target == Target::Local {
        return Lanes::NONE;
    }
    if let Some(id) = on_host(machine, part.target) {
        touch_host(machine, access, part, id);
    }
    if access.path.is_product() {
        check_operand(machine, access, part);
        return Lanes::NONE;
    }
    if ((access.path.is_incoherent() || access.path == Path::TensorMap)
        && machine.open(part.target).0.race.has_written())
        || (access.path.is_async_proxy() && !access.class.writes())
    {
        check_staleness(machine, access, part);
    }
    let (store, order, _) = machine.open(part.target);
    if store.race.flights.any() && part.lanes.iter().any(|lane| store.race.flights.may_meet(&part.view(access), lane)) {
        store.race.doubt(access.class, &order);
        return part.lanes;
    }
    store.race.screen(&part.view(access), &order)
}

/// For a gang, which has racecheck on, with the family of a lead. Gives the warps that need not be screened.
#[inline(always)]
pub(super) fn takes_gang<'a>(
    simd: Simd,
    store: &mut Store,
    (access, family): (&Access, u16),
    spread: &Spread,
    (order, order_of): (&Order<'a>, impl Fn(usize) -> &'a WarpOrder),
) -> Warps {
    if store.race.flights.any() || (store.race.has_written() && access.path.is_incoherent()) {
        return Warps::NONE;
    }
    store.race.take_gang(simd, (access.site, access.class, family), spread, order, order_of)
}

/// Comes before [`takes_gang`] for the host's memory. False if the warps must go one by one.
#[inline(never)]
pub(super) fn touches_host(touched: &mut Touched, id: AllocId, (class, reach): (Class, u16), spread: &Spread) -> bool {
    let (mut first, mut last) = (usize::MAX, 0);
    spread.for_each(|_, offsets, lanes| {
        let [least, most] = offsets.extremes(lanes);
        (first, last) = (first.min(least), last.max(most + usize::from(reach)));
    });
    let is_compact = class.scope.is_none() && last - first < STRETCH;
    if is_compact {
        touched.add(id, first..last + usize::from(class.size), class.writes());
    }
    is_compact
}

/// For the lead of some loads. False if each must be screened after all.
#[inline(always)]
pub(super) fn takes_kin(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, family: u16) -> bool {
    let races = machine.launch.watch.races;
    if races && on_host(machine, part.target).is_some() {
        return false;
    }
    let (store, order, _) = machine.open(part.target);
    !races || store.race.take_kin(&part.view(access), access.path.is_incoherent(), family, &order)
}

#[inline(never)]
fn check_staleness(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    let (store, order, _) = machine.open(part.target);
    for (lane, conflict) in store.race.missed_writes(&part.view(access), access.path, &order) {
        report::report_races(machine, access, part.target, lane, vec![conflict]);
    }
}

/// What `wgmma` reads is no thread's access, so it is recorded only when it lands.
#[inline(never)]
fn check_operand(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    let flights = &machine.open(part.target).0.race.flights;
    for lane in part.lanes.filter(|lane| flights.may_meet(&part.view(access), lane)).iter() {
        report::report_races(machine, access, part.target, lane, copy::rivals(machine, access, part, lane, false));
    }
    check_staleness(machine, access, part);
}

#[inline(always)]
pub(super) fn after_access(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    if matches!(access.path, Path::Copy(_)) && machine.launch.watch.races {
        copy::begin(machine, access, part);
    }
}

/// Records a copy's access again, as that of the lanes which have waited for it. What the cluster itself did meanwhile has been
/// reported, so only global memory can have news.
pub(super) fn land(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>) {
    let (store, order, _) = machine.open(part.target);
    for lane in store.race.screen(&part.view(access), &order).iter() {
        let ((store, order, _), mut conflicts) = (machine.open(part.target), Vec::new());
        store.race.check_lane(&part.view(access), lane, true, &order, &mut conflicts);
        conflicts.retain(|conflict| !order.is_shared && !conflict.is_same_value);
        report::report_races(machine, access, part.target, lane, conflicts);
    }
}

/// A lane frees a block of the device's heap. The access is a write.
pub(super) fn before_free(machine: &mut Machine<'_>, access: &Access, id: AllocId, lane: usize) {
    if machine.launch.watch.races {
        let (store, order, _) = machine.open(Target::Allocation(id));
        let conflicts = store.race.rivals_of_free(lane, &order);
        report::report_races(machine, access, Target::Allocation(id), lane, conflicts);
    }
}

#[inline(always)]
pub(super) fn on_host(machine: &Machine<'_>, target: Target) -> Option<AllocId> {
    let Target::Allocation(id) = target else { return None };
    machine.memory[id].kind.is_on_host().then_some(id)
}

#[inline(never)]
fn touch_host(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, id: AllocId) {
    let (class, [first, last]) = (access.class, part.offsets.extremes(part.lanes));
    let mut add = |first, last| machine.memory.touched.add(id, first..last + usize::from(class.size), class.writes());
    if last - first < STRETCH {
        add(first, last);
    } else {
        part.lanes.iter().for_each(|lane| add(part.start(lane), part.start(lane)));
    }
    if class.writes() && class.scope == Some(Scope::System) {
        let base = machine.memory[id].start;
        machine.memory.touched.flags.extend(part.lanes.iter().map(|lane| base + part.start(lane) as u64));
    }
}

#[inline(never)]
pub(super) fn check_lane(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lane: usize, is_same: bool) {
    let ((store, order, _), mut conflicts) = (machine.open(part.target), Vec::new());
    store.race.check_lane(&part.view(access), lane, is_same, &order, &mut conflicts);
    if store.race.flights.any() && store.race.flights.may_meet(&part.view(access), lane) {
        let in_flight = copy::rivals(machine, access, part, lane, is_same);
        conflicts.retain(|conflict| in_flight.iter().all(|it| it.earlier.origin() != conflict.earlier.origin()));
        conflicts.splice(..0, in_flight);
    }
    if !conflicts.is_empty() {
        excuse_observed(machine, access, part, lane, &mut conflicts);
        report::report_races(machine, access, part.target, lane, conflicts);
    }
}

#[cold]
fn excuse_observed(
    machine: &mut Machine<'_>,
    access: &Access,
    part: &Part<'_>,
    lane: usize,
    conflicts: &mut Vec<Conflict>,
) {
    let address =
        flag_address(machine, part, lane).filter(|_| access.class.is_weak_write() && access.path == Path::Plain);
    let (is_shared, block, warp) =
        (matches!(part.target, Target::Shared(_)), &machine.block.order, &machine.warp.order);
    let order = Order { timeline: machine.timeline, block, warp, is_shared, allocation: None };
    let observed = address.and_then(|it| order.observed_atomics(&mut machine.launch.order.flags, it, lane));
    let Some(size) = observed else { return };
    conflicts.retain(|conflict| {
        let Witness::Thread(earlier) = &conflict.earlier else { return true };
        let class = earlier.launch.program.sites[earlier.site].class;
        earlier.launch.operation.stamp != machine.launch.record.operation.stamp
            || (class.effect, class.size) != (Effect::Update, size)
            || class.scope < Some(Scope::Device)
            || conflict.offset >= part.start(lane) + usize::from(size)
    });
}

#[inline(always)]
pub(super) fn check_lanes(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, doubtful: Lanes) {
    doubtful.iter().for_each(|lane| check_lane(machine, access, part, lane, false));
}

#[inline(always)]
pub(super) fn before_read(
    machine: &mut Machine<'_>,
    access: &Access,
    part: &Part<'_>,
    outputs: &[RowId],
    doubtful: Lanes,
) {
    check_lanes(machine, access, part, doubtful);
    if !is_written(machine.open(part.target).0, access, part) {
        tracking::load_unwritten(machine, access, part, outputs);
    }
}

#[inline(always)]
pub(super) fn is_written(store: &Store, access: &Access, part: &Part<'_>) -> bool {
    let size = usize::from(access.class.size);
    match part.offsets.runs() {
        _ if store.init.is_complete() => true,
        Some([first, second]) => store.init.is_written(first) && store.init.is_written(second),
        None => store.init.are_all_written(&part.offsets, part.lanes, size),
    }
}

#[inline(always)]
pub(super) fn after_store(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, values: &[RowId]) {
    if access.class.scope.is_none() && machine.has_flags() {
        after_weak_store(machine, part);
    }
    if machine.warp.is_tracked() {
        tracking::store_undefined(machine, access, part, values);
    }
}

/// `traits` says whether it acquires, releases and is sequential.
pub(super) fn fence(machine: &mut Machine<'_>, scope: Scope, traits: [bool; 3]) {
    if machine.launch.watch.races {
        machine.warp.order.fence(machine.active, scope, traits, &machine.block.order, machine.timeline);
    }
}

pub(super) fn fence_proxy(machine: &mut Machine<'_>, spaces: [bool; 3]) {
    if machine.launch.watch.races && machine.program.has_bulk_copies {
        machine.warp.order.fence_proxy(machine.active, spaces, &machine.block.order, machine.timeline);
    }
}

/// `griddepcontrol`. The next launch may start once each block has let it or exited, so it follows a wait that came before that.
pub(super) fn depend(machine: &mut Machine<'_>, waits: bool) {
    machine.block.has_let_go |= !waits;
    machine.launch.has_waited_first |= waits && !machine.block.has_let_go;
    if waits && machine.launch.watch.races {
        machine.warp.order.acquire(machine.active, &machine.launch.order.dependency);
    }
}

pub(super) fn sync_warp(machine: &mut Machine<'_>, lanes: Lanes) {
    if machine.launch.watch.races {
        machine.warp.order.sync(lanes, machine.warp.all, machine.timeline);
    }
}

/// At a barrier that only some of the block's threads take part in.
pub(super) fn arrive(machine: &mut Machine<'_>, barrier: usize, lanes: Lanes) {
    if machine.launch.watch.races {
        let released = machine.warp.order.release(lanes, &machine.block.order, machine.timeline);
        machine.block.barriers[barrier].known.learn(&released);
        machine.block.barriers[barrier].relay.learn(machine.warp.order.gather_relay());
    }
}
