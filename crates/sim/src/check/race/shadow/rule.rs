//! The whole rule, for one lane: what its access races with, and why.

use super::Shadow;
use crate::check::race::cells::Newcomer;
use crate::check::race::footprint::Shape;
use crate::check::race::record::Record;
use crate::check::race::{Order, WarpAccess, Witness};
use crate::class::{Effect, Scope};

pub(crate) struct Conflict {
    pub(crate) earlier: Witness,
    /// The first byte that both touch.
    pub(crate) offset: usize,
    /// Both are stores, and the later one left the bytes as they were.
    pub(crate) is_same_value: bool,
    pub(crate) flaw: Flaw,
}

/// Why the earlier side of a race does not count as before the later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    Unordered,
    /// It is a copy that nobody has waited for.
    InFlight,
    /// It was released through a flag, which was read at this place with no fence after that.
    Unacquired(u32),
    /// Both are strong, and the later thread has read a flag at this place that came after it.
    Unfenced(u32),
    /// The later side is a bulk copy or a `wgmma`, with no proxy fence before it.
    Proxy,
    /// The later side reads a tensor map, with no fence of that proxy before it.
    MapProxy,
    NonCoherent,
}

impl Conflict {
    pub(crate) fn new(earlier: Witness, offset: usize) -> Self {
        Self { earlier, offset, is_same_value: false, flaw: Flaw::Unordered }
    }
}

impl Shadow {
    /// For a lane that [`Self::screen`] gave back. `is_same_value` says of a store that it changes nothing.
    pub(crate) fn check_lane(
        &mut self,
        access: &WarpAccess<'_>,
        lane: usize,
        is_same_value: bool,
        order: &Order<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (class, bytes, timeline) = (access.class, access.bytes(lane), order.timeline);
        let launch = timeline.running();
        self.complete_cells(bytes.clone(), order);
        let widest = match self.devices.count_ones() {
            _ if order.is_private() => Scope::Block,
            _ if order.is_shared => Scope::Cluster,
            ..=1 => Scope::Device,
            _ => Scope::System,
        };
        for rival in self.footprints.iter().filter(|footprint| !order.follows_footprint(footprint, lane)) {
            let needed = if matches!(rival.shape, Shape::Transfer { call, .. } if call.is_access()) {
                Scope::System
            } else {
                widest
            };
            let may_conflict = (class.writes() || rival.writes()) && class.scope.min(rival.scope()) < Some(needed);
            if may_conflict {
                conflicts.extend(rival.overlaps(&bytes, |stamp| order.follows_work(stamp, lane)));
            }
        }
        let record = order.record(access, lane);
        let follows = |old| order.precedes(old, lane);
        let (horizon, is_private) = (self.horizon, order.is_private());
        let new = Newcomer { record, class, timeline, launch, horizon, is_private, follows: &follows };
        self.cells.fit(class.size);
        let mut reported = Record(0);
        for cell in self.cells.covering(bytes) {
            let (mut has_twin, mut has_raced) = (false, false);
            self.cells.visit(
                cell,
                (timeline, self.horizon),
                |old| class.conflicts_within(old, widest),
                |old, old_class| {
                    if follows(old) || !class.conflicts_within(old_class, new.scope_with(old)) {
                        return false;
                    }
                    let is_same_value =
                        is_same_value && class.effect == Effect::Write && old_class.effect == Effect::Write;
                    (has_twin, has_raced) = (has_twin | is_same_value, true);
                    if std::mem::replace(&mut reported, old) != old {
                        let flaw = order.unacquired(old, lane).map_or(Flaw::Unordered, Flaw::Unacquired);
                        let conflict = order.conflict(old, cell << self.cells.shift, flaw);
                        conflicts.extend(conflict.map(|conflict| Conflict { is_same_value, ..conflict }));
                    }
                    true
                },
            );
            // A same-value race is only a warning, so both of its stores stay, for a reader to race with.
            if class.is_weak_write() && !has_twin {
                self.cells.overwrite(cell, record, has_raced)
            } else {
                self.cells.add(cell, &new)
            }
        }
    }
}
