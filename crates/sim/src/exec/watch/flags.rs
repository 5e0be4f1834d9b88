//! Tells racecheck of what strong accesses release, acquire and signal, and of the weak stores that end that.

use super::on_host;
use crate::check::race::{Order, WarpAccess};
use crate::class::{Effect, Reach};
use crate::exec::resolve::{Part, Target};
use crate::exec::{Machine, report};
use crate::lanes::Lanes;
use crate::program::{Access, Path};

/// Whether strong accesses can order threads, and anyone cares.
#[inline(always)]
pub(in crate::exec) fn follows_flags(machine: &Machine<'_>) -> bool {
    machine.launch.watch.races && (machine.program.reach >= Reach::Block || machine.launch.order.has_news)
}

/// Whether this strong access could acquire anything, release anything, or end what others have released.
#[inline(always)]
pub(in crate::exec) fn may_order(machine: &Machine<'_>, access: &Access, part: &Part<'_>) -> bool {
    follows_flags(machine)
        && (machine.program.is_plain
            || machine.launch.order.has_news
            || access.releases
            || (access.class.writes() && machine.warp.order.may_be_fenced(&machine.block.order))
            || has_flags_in(machine, part.target))
}

/// Whether a flag there can be taken to hand over volatile data, and anyone cares. One in a block's own memory tells nothing of
/// what was written before its last barrier.
#[inline(always)]
pub(in crate::exec) fn follows_signals(machine: &Machine<'_>, target: Target) -> bool {
    machine.launch.watch.races
        && machine.program.has_volatile_loads
        && (machine.program.has_shared_volatile_loads || machine.program.is_plain || machine.order(target).may_signal())
}

/// For a strong read, after it has acquired what it can.
pub(in crate::exec) fn read_signals(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lanes: Lanes) {
    let Some(base) = flag_base(machine, part.target) else { return };
    let (mut sightings, mut missed) = (std::mem::take(&mut machine.block.sightings), Vec::new());
    let (order, view, place) =
        (machine.order(part.target), part.view(access), machine.program.sites[access.site as usize].place);
    let signals = if order.is_shared { &machine.cluster.signals } else { &machine.launch.signals };
    for lane in lanes.iter() {
        let data = (base + part.start(lane) as u64, access.path == Path::Volatile);
        let found = signals.read(data, (&view, lane, || machine.user_place(place, lane)), &order, &mut sightings);
        missed.extend(found.map(|conflict| (lane, conflict)));
    }
    machine.block.sightings = sightings;
    for (lane, conflict) in missed {
        report::report_races(machine, access, part.target, lane, vec![conflict]);
    }
}

/// What tells one flag from another. None for local memory, which no other thread can read.
pub(in crate::exec) fn flag_address(machine: &Machine<'_>, part: &Part<'_>, lane: usize) -> Option<u64> {
    Some(flag_base(machine, part.target)? + part.start(lane) as u64)
}

fn flag_base(machine: &Machine<'_>, target: Target) -> Option<u64> {
    match target {
        Target::Allocation(id) => Some(machine.memory[id].start),
        Target::Shared(index) => Some((index as u64) << 32),
        Target::Local => None,
    }
}

#[inline(never)]
pub(in crate::exec) fn has_flags_in(machine: &Machine<'_>, target: Target) -> bool {
    let flags = if matches!(target, Target::Shared(_)) { &machine.cluster.flags } else { &machine.launch.order.flags };
    flag_base(machine, target).is_some_and(|base| flags.has_any_in(base))
}

/// An acquire orders the access itself, so this comes before it is checked.
pub(in crate::exec) fn acquire(machine: &mut Machine<'_>, access: &Access, part: &Part<'_>, lane: usize) {
    let (Some(address), Some(scope)) = (flag_address(machine, part, lane), access.class.scope) else { return };
    let block = &machine.block.order;
    let flags = if matches!(part.target, Target::Shared(_)) {
        &mut machine.cluster.flags
    } else {
        &mut machine.launch.order.flags
    };
    let strength = (scope, access.class.size);
    if machine.warp.order.read_flag(lane, flags, address, strength, access.acquires, block) {
        machine.launch.order.has_read_flag = true;
        machine.block.order.flag_read =
            Some(machine.user_place(machine.program.sites[access.site as usize].place, lane));
    }
    if machine.launch.order.has_news && matches!(part.target, Target::Allocation(_)) {
        let place = (address, on_host(machine, part.target).is_some());
        let reader = (&mut machine.warp.order, lane);
        machine.launch.order.read_news(reader, machine.timeline, place, strength, access.acquires);
    }
}

/// Passes on, through a strong write, what the lanes have released. `orders` is what [`may_order`] has said.
pub(in crate::exec) fn publish(
    machine: &mut Machine<'_>,
    access: &Access,
    part: &Part<'_>,
    lanes: Lanes,
    orders: bool,
) {
    let Some(base) = flag_base(machine, part.target).filter(|_| access.class.scope.is_some()) else { return };
    let (view, is_shared, has_signals) =
        (part.view(access), matches!(part.target, Target::Shared(_)), follows_signals(machine, part.target));
    machine.block.order.has_signalled |= has_signals && !is_shared;
    let (launch, block, warp) = (&mut *machine.launch, &machine.block.order, &machine.warp.order);
    let (signals, flags) = match is_shared {
        true => (&mut machine.cluster.signals, &mut machine.cluster.flags),
        false => (&mut launch.signals, &mut launch.order.flags),
    };
    let (view, first_lane) = (WarpAccess { lanes, ..view }, launch.first_lane);
    if has_signals {
        let order = Order { timeline: machine.timeline, block, warp, is_shared, allocation: None };
        signals.write(base, (&view, lanes.iter_from(first_lane)), &order, &mut launch.signal_count);
    }
    let observes = access.class.effect == Effect::Update && !access.is_reduction;
    let may_batch = !(is_shared || access.releases || machine.program.is_plain);
    if !orders
        || (may_batch
            && warp
                .write_batch((&view, first_lane, observes), (flags, base), (block, machine.timeline.now()))
                .is_some())
    {
        return;
    }
    for lane in lanes.iter_from(first_lane) {
        let (address, time) = (base + part.start(lane) as u64, machine.timeline.now());
        let release = access.releases.then(|| warp.release(Lanes::only(lane), block, machine.timeline));
        warp.write_flag((&view, lane, observes), (flags, address), release.as_ref(), (block, time));
    }
}

#[inline(never)]
pub(super) fn after_weak_store(machine: &mut Machine<'_>, part: &Part<'_>) {
    let Some(base) = flag_base(machine, part.target) else { return };
    let flags = if matches!(part.target, Target::Shared(_)) {
        &mut machine.cluster.flags
    } else {
        &mut machine.launch.order.flags
    };
    let [first, last] = part.offsets.extremes(part.lanes).map(|offset| base + offset as u64);
    if flags.may_have(base, first..=last) {
        part.lanes.iter().for_each(|lane| flags.overwrite(base + part.start(lane) as u64));
    }
}
