//! The cold side of execution: what kind of fault an access is, and the facts that its finding is made of.

use std::sync::atomic::Ordering::Relaxed;

use gpucheck_report::{Finding, Kind};

use super::Machine;
use super::block::BlockState;
use super::cluster::ClusterState;
use super::grid::LaunchState;
use super::resolve::{self, Part, Target};
use super::warp::WarpState;
use crate::address::{self, LOCAL_WINDOW, Region};
use crate::check::race::{Conflict, Flaw, Witness};
use crate::check::{Holder, Key, Sighting, Touch, severity};
use crate::diagnose::{self, BadAccess, Given, Object, Thread};
use crate::lanes::Lanes;
use crate::memory::{Denial, Memory};
use crate::program::{Access, Area, Detail, Multiple, Path, Rule};
use crate::{Host, StickyError};

impl Machine<'_> {
    /// Reports a finding of the first of `lanes`, which counts for all of them.
    #[inline]
    pub(super) fn report(
        &mut self,
        kind: Kind,
        lanes: Lanes,
        place: u32,
        describe: impl FnOnce(&mut dyn Host, Thread<'_>, Scene<'_>) -> Finding,
    ) {
        self.report_access(kind, lanes, place, None, describe);
    }

    /// The same for an access. Returns the finding's id, if it is wanted.
    ///
    /// Each of the kernel's calls to a faulty function is described once, so that a baseline can tell them apart.
    #[inline]
    pub(super) fn report_access(
        &mut self,
        kind: Kind,
        lanes: Lanes,
        place: u32,
        touch: Option<Touch>,
        describe: impl FnOnce(&mut dyn Host, Thread<'_>, Scene<'_>) -> Finding,
    ) -> Option<u32> {
        let place = self.user_place(place, lanes.first());
        let call = self.warp.first_user_call(self.program, lanes.first()).filter(|&call| call != place);
        let key = Key::new(kind, self.program.origin(place));
        let key = call.map_or(key, |call| key.against(self.program.origin(call)));
        self.report_as(key, lanes, place, touch, |host, thread, scene| describe(host, Thread { call, ..thread }, scene))
    }

    #[inline]
    pub(super) fn report_as(
        &mut self,
        key: Key,
        lanes: Lanes,
        place: u32,
        touch: Option<Touch>,
        describe: impl FnOnce(&mut dyn Host, Thread<'_>, Scene<'_>) -> Finding,
    ) -> Option<u32> {
        let block = (self.launch.record.operation.stamp, self.block.order.index);
        let warp = self.warp.order.first_thread as usize / 32;
        let sighting = Sighting { block, shape: self.launch.record.block, warp, lanes, touch };
        let thread = self.warp.order.first_thread + lanes.first() as u32;
        let thread = Thread::new(&self.launch.record, self.block.order.index, thread, place);
        let scene = Scene {
            memory: self.memory,
            launch: self.launch,
            cluster: self.cluster,
            block: self.block,
            warp: self.warp,
        };
        self.findings.report_lanes(key, sighting, |host| {
            let LaunchState { record, arguments, passed, .. } = scene.launch;
            let given = Given { program: &record.program, bytes: arguments, passed, memory: scene.memory };
            given.shown_in(describe(host, thread, scene))
        })
    }
}

/// What a finding's words may draw on.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) memory: &'a Memory,
    pub(super) launch: &'a LaunchState,
    pub(super) cluster: &'a ClusterState,
    pub(super) block: &'a BlockState,
    pub(super) warp: &'a WarpState,
}

pub(super) const UNLISTED: &str = "a pointer that is near device memory, but in no allocation that the capture lists";

/// A launch stops after this many invalid accesses by a warp or a part of one that are no new finding.
const MOST_IDLE_FAULTS: u32 = 1 << 20;

const AT_A_SEAM: &str =
    "a pointer that may belong to either of two buffers, which lay side by side in the recorded process";

/// The lanes all make the same mistake as the first. Empties `pending` if the launch stops here.
#[cold]
#[inline(never)]
pub(super) fn report_invalid(
    machine: &mut Machine<'_>,
    access: &Access,
    address_of: impl Fn(usize) -> u64,
    lanes: Lanes,
    pending: &mut Lanes,
) {
    if machine.ends_trial() {
        return;
    }
    let generic = address_of(lanes.first());
    if super::peer::refuses(machine, access, generic, lanes) {
        return;
    }
    let (place, lane) = (machine.program.sites[access.site as usize].place, lanes.first());
    let scene = Scene {
        memory: machine.memory,
        launch: machine.launch,
        cluster: machine.cluster,
        block: machine.block,
        warp: machine.warp,
    };
    let denial = machine.memory.nearest(generic).map(|id| &machine.memory[id]).and_then(|allocation| {
        allocation.denial(generic.wrapping_sub(allocation.start), access.class.effect, machine.launch.user())
    });
    let kind = match scene.nearest(access, generic, lane).filter(|(object, _)| !access.is_global || object.is_global())
    {
        Some((object, offset)) => object.kind_of_bad_access(offset, access.class, denial),
        None => match address::region(generic) {
            Region::Shared | Region::Local if !access.is_global && generic as u32 != 0 => Kind::OutOfBounds,
            // Asking the host is slow, and neighbouring threads make the same mistake.
            Region::Host => match machine.launch.last_host_page {
                Some((page, kind)) if page == generic >> 12 => kind,
                _ if machine.findings.host().has_memory_at(generic) => Kind::HostPointer,
                _ => Kind::InvalidPointer,
            },
            _ => Kind::InvalidPointer,
        },
    };
    if kind == Kind::InvalidPointer
        && machine.memory.nearest(generic).is_none()
        && machine.findings.host().may_have_been_valid(generic)
    {
        *pending = Lanes::NONE;
        return machine.give_up(UNLISTED, place);
    }
    if matches!(kind, Kind::OutOfBounds | Kind::UseAfterFree)
        && let Some(buffer) = machine.memory.nearest(generic).map(|id| &machine.memory[id])
    {
        let straddles =
            (machine.active - lanes).iter().any(|lane| address_of(lane).wrapping_sub(buffer.start) < buffer.bytes);
        if machine.findings.host().may_be_in_neighbour(generic, straddles) {
            *pending = Lanes::NONE;
            return machine.give_up(AT_A_SEAM, place);
        }
    }
    if matches!(kind, Kind::HostPointer | Kind::InvalidPointer) {
        machine.launch.last_host_page = Some((generic >> 12, kind));
    }
    describe_invalid(machine, access, (kind, denial), address_of, lanes);
    let ((count, before), known) = (machine.launch.idle_faults, machine.findings.known());
    machine.launch.idle_faults = (if known == before { count + 1 } else { 0 }, known);
    if count >= MOST_IDLE_FAULTS {
        machine.findings.note(diagnose::stopped_early(&machine.program.name));
    }
    if machine.launch.stops_on_fault || count >= MOST_IDLE_FAULTS {
        machine.halt(if kind == Kind::Misaligned {
            StickyError::MisalignedAddress
        } else {
            StickyError::IllegalAddress
        });
        *pending = Lanes::NONE;
    }
}

/// Reports an access that is known to be faulty, and no more.
#[cold]
pub(super) fn describe_invalid(
    machine: &mut Machine<'_>,
    access: &Access,
    (kind, denial): (Kind, Option<Denial>),
    address_of: impl Fn(usize) -> u64,
    lanes: Lanes,
) {
    let (place, lane) = (machine.program.sites[access.site as usize].place, lanes.first());
    let generic = address_of(lane);
    if !machine.excused.has(lane) {
        let object = match address::region(generic) {
            Region::Slot(index) => !(index as u64),
            _ => generic >> 21,
        };
        let touch = Touch::of(object, lanes, &address_of);
        let ends = touch.ends();
        let id = machine.report_access(kind, lanes, place, Some(touch), |host, thread, scene| {
            let (nearest, argument) = (scene.nearest(access, generic, lane), scene.argument_near(generic));
            let bad = BadAccess { kind, class: access.class, address: generic, nearest, argument, denial };
            let mut finding = diagnose::bad_access(host, thread, &bad);
            match &scene.cluster.box_in_hand {
                _ if kind != Kind::OutOfBounds => {}
                Some((_, bytes)) => diagnose::explain_box(&mut finding, bytes.len(), access.window.is_some()),
                None if access.path.is_product() || access.path == Path::TensorCore => {
                    finding.help = vec![diagnose::DESCRIPTOR_HELP.into()]
                }
                None => {}
            }
            finding
        });
        id.inspect(|&id| attribute_lanes(machine, id, access, address_of, lanes, ends));
    }
}

/// The lanes are at one buffer or variable, but may be on either side of it. `ends` are their least and greatest address.
fn attribute_lanes(
    machine: &mut Machine<'_>,
    id: u32,
    access: &Access,
    at: impl Fn(usize) -> u64,
    lanes: Lanes,
    ends: [u64; 2],
) {
    let scene = Scene {
        memory: machine.memory,
        launch: machine.launch,
        cluster: machine.cluster,
        block: machine.block,
        warp: machine.warp,
    };
    let first = at(lanes.first());
    let nearest = scene.nearest(access, first, lanes.first());
    let argument = || scene.argument_near(first).map_or(Holder::Other("no buffer"), |it| Holder::Argument(it.0));
    let holder = nearest.map_or_else(argument, |(object, _)| object.holder());
    let verbs = match access.class.writes() {
        true => ["write before the start of", "write past the end of", "write to"],
        false => ["read before the start of", "read past the end of", "read of"],
    };
    let further = |lane: usize| at(lane).wrapping_sub(first) as i64;
    let size = access.class.size.into();
    let side = |further| match nearest.map(|(object, offset)| object.strayed(offset.wrapping_add(further), size)) {
        Some([bytes @ (1..), _]) => (0, bytes),
        Some([_, bytes @ (1..)]) => (1, bytes),
        _ => (2, 0),
    };
    let (mut totals, [low, high]) = ([(0, 0); 3], ends.map(|end| side(end.wrapping_sub(first) as i64)));
    if low.0 == high.0 {
        totals[low.0] = (lanes.count(), low.1.max(high.1));
    }
    for (side, bytes) in lanes.iter().take_while(|_| low.0 != high.0).map(further).map(side) {
        totals[side] = (totals[side].0 + 1, bytes.max(totals[side].1));
    }
    for (verb, (count, bytes)) in verbs.into_iter().zip(totals).filter(|(_, (count, _))| *count > 0) {
        machine.findings.attribute(id, (verb, holder.clone()), count, bytes);
    }
}

impl Machine<'_> {
    /// Says which buffer or variable the repeats that were just reported were about.
    pub(super) fn attribute(&mut self, id: Option<u32>, verb: &'static str, target: Target, count: u64) {
        let scene = Scene {
            memory: self.memory,
            launch: self.launch,
            cluster: self.cluster,
            block: self.block,
            warp: self.warp,
        };
        id.inspect(|&id| self.findings.attribute(id, (verb, scene.object(target).holder()), count, 0));
    }
}

/// A value that is not defined is for its own use to report.
pub(super) fn check_multiple(machine: &mut Machine<'_>, detail: &Detail, multiple: Multiple) {
    let (values, known) =
        (machine.row(detail.inputs[0]), machine.active - machine.warp.undefined_lanes(&detail.inputs, u32::MAX));
    let lanes = known & Lanes::from_fn(|lane| values[lane] & (u32::from(multiple.bytes) - 1) != 0);
    if lanes.any() {
        machine.report(Kind::Misaligned, lanes, detail.place, |host, thread, _| {
            diagnose::not_a_multiple(host, thread, multiple)
        });
        if machine.launch.stops_on_fault {
            machine.halt(StickyError::MisalignedAddress);
        }
    }
}

/// Likewise.
pub(super) fn check_rule(machine: &mut Machine<'_>, detail: &Detail, rule: Rule) {
    let known = machine.active - machine.warp.undefined_lanes(&detail.inputs, u32::MAX);
    let (lanes, kind) = (
        known & machine.row(detail.inputs[0]).nonzero(),
        if matches!(rule, Rule::Sparsity) { Kind::OutOfBounds } else { Kind::InvalidPointer },
    );
    if lanes.any() {
        machine.report(kind, lanes, detail.place, |host, thread, _| diagnose::broken_rule(host, thread, kind, rule));
    }
}

/// PTX ISA, `atom`: a generic address must point to global or shared memory.
#[cold]
pub(super) fn report_local_atomic(machine: &mut Machine<'_>, detail: &Detail, part: &Part<'_>) {
    machine
        .report(Kind::InvalidPointer, part.lanes, detail.place, |host, thread, _| diagnose::local_atomic(host, thread));
    if machine.launch.stops_on_fault {
        machine.halt(StickyError::InvalidAddressSpace);
    }
}

#[inline]
pub(super) fn report_races(
    machine: &mut Machine<'_>,
    access: &Access,
    target: Target,
    lane: usize,
    conflicts: Vec<Conflict>,
) {
    // What the driver reserves is no memory of the program's. Cooperative groups uses it, and counts on a warp's lockstep there.
    if !conflicts.is_empty()
        && !matches!(target, Target::Shared(index) if machine.program.shared[index % machine.program.shared.len()].area == Area::Reserved)
    {
        report_each_race(machine, access, target, lane, conflicts);
    }
}

#[cold]
#[inline(never)]
fn report_each_race(machine: &mut Machine<'_>, access: &Access, target: Target, lane: usize, conflicts: Vec<Conflict>) {
    let site = machine.program.sites[access.site as usize];
    let (place, mut has_fenced) = (machine.user_place(site.place, lane), false);
    for conflict in conflicts {
        let kind = severity::kind_of_race(&machine.launch.record, &conflict);
        // A helper's findings are not kept.
        if kind == Kind::DataRace && !machine.launch.is_helper {
            machine.program.has_raced.store(true, Relaxed);
            machine.launch.gangs_from = u64::MAX;
        }
        if kind == Kind::DataRace && matches!(conflict.flaw, Flaw::Unacquired(_)) {
            if std::mem::replace(&mut has_fenced, true) {
                continue;
            }
            machine.warp.order.assume_fence(&mut machine.block.order);
        }
        if kind == Kind::HostRace && machine.launch.has_missed_a_store(machine.memory) {
            continue;
        }
        if kind != Kind::StreamRace && matches!(&conflict.earlier, Witness::Thread(earlier) if earlier.thread.is_none())
        {
            let what =
                "a write to what the kernel has read, through a pointer that is made from no argument to that buffer";
            return machine.findings.unsupported(machine.program.unsupported(what, place), None);
        }
        let key = Key::new(kind, machine.program.origin(place)).against(conflict.earlier.origin());
        let touch = Touch::of(target.number(), Lanes::only(lane), |_| conflict.offset as u64);
        let id = machine.report_as(key, Lanes::only(lane), place, Some(touch), |host, thread, scene| {
            let mut finding = diagnose::race(host, thread, site, &scene.object(target), &conflict, kind);
            finding
                .notes
                .extend(scene.box_at(target, conflict.offset).map(|it| diagnose::stage(&scene.object(target), it)));
            severity::judge(finding, severity::of_race(kind))
        });
        machine.attribute(id, "race on", target, 1);
    }
}

impl<'a> Scene<'a> {
    /// Any local variable is just "local memory" here.
    pub(super) fn object(self, target: Target) -> Object<'a> {
        match target {
            Target::Allocation(id) => {
                let allocation = &self.memory[id];
                let points_here = |value| self.memory.nearest(value) == Some(id);
                Object::Allocation {
                    allocation,
                    bounds: &self.launch.bounds.all,
                    argument: self.pointer_arguments().find(|&(_, value)| points_here(value)).map(|(index, _)| index),
                }
            }
            Target::Shared(index) => {
                let variables = &self.launch.record.program.shared;
                let rank = (self.launch.record.cluster != [1; 3]).then_some((index / variables.len()) as u32);
                let bytes = self.cluster.shared[index].bytes.get().len() as u64;
                Object::Shared { variable: &variables[index % variables.len()], bytes, rank }
            }
            Target::Local => Object::Local { name: "", bytes: 0 },
        }
    }

    /// The object that an address is in or has strayed from, and the distance from its start.
    fn nearest(self, access: &Access, generic: u64, lane: usize) -> Option<(Object<'a>, i64)> {
        match address::region(generic) {
            Region::Shared => {
                // An index that has run into an empty range is still best told by the nearest variable.
                let program = &self.launch.record.program;
                let variables = (0..program.shared.len()).filter(|&it| Some(it) != program.tensor_memory);
                let found = variables.filter_map(|variable| self.shared_at(generic, variable, access));
                let (index, distance) = found.min_by_key(|it| it.1.unsigned_abs()).filter(|_| generic as u32 != 0)?;
                Some((self.object(Target::Shared(index)), distance))
            }
            Region::Local => {
                let (variable, offset) =
                    self.warp.local.nearest(lane, u32::try_from(generic.wrapping_sub(LOCAL_WINDOW)).ok()?)?;
                let name = &self.launch.record.program.local_names[variable.name as usize];
                Some((Object::Local { name, bytes: variable.bytes.into() }, offset))
            }
            _ => {
                let id = self.memory.nearest(generic)?;
                let (allocation, offset) = (&self.memory[id], generic.wrapping_sub(self.memory[id].start));
                let words = self.launch.record.program.sites[access.site as usize].arguments;
                let is_plain = allocation.store.is_some() && allocation.pieces.is_none();
                let is_in_a_piece = allocation.pieces.as_ref().is_some_and(|it| it.holding(offset, 1).is_some());
                let slice = self.launch.bounds.meant(
                    words,
                    allocation,
                    generic..generic.saturating_add(access.class.size.into()),
                );
                Some(match (resolve::piece_left(self.launch, access, allocation, offset), slice) {
                    (Some(piece), _) => (Object::Piece { allocation, piece }, offset.wrapping_sub(piece.start) as i64),
                    (_, Some(bound)) if is_plain || is_in_a_piece => {
                        (Object::Slice { allocation, bound }, generic.wrapping_sub(bound.start) as i64)
                    }
                    _ => (self.object(Target::Allocation(id)), offset as i64),
                })
            }
        }
    }

    fn pointer_arguments(self) -> impl Iterator<Item = (usize, u64)> + 'a {
        let parameters = self.launch.record.program.parameters.iter().enumerate();
        parameters.filter_map(move |(index, bytes)| {
            Some((index, u64::from_le_bytes(self.launch.arguments[bytes.clone()].try_into().ok()?)))
        })
    }

    /// The argument that a wild address was most likely made from, and its value.
    fn argument_near(self, generic: u64) -> Option<(usize, u64)> {
        let is_near =
            |&(_, value): &(usize, u64)| generic.wrapping_sub(value) < 1 << 30 && (value == 0 || value >= 1 << 32);
        self.pointer_arguments().filter(is_near).min_by_key(|&(_, value)| generic.wrapping_sub(value))
    }
}
