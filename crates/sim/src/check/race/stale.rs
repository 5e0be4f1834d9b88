//! Reads that may miss an earlier write though they are ordered after it, since they reach memory by another way.

use super::record::Record;
use super::{Conflict, Flaw, Order, Shadow, WarpAccess};
use crate::class::{Class, Effect};
use crate::lanes::Lanes;
use crate::program::Path;

impl Shadow {
    /// The lanes whose bytes the running launch may have written, unless that is plainly fenced.
    fn lanes_near_writes(&mut self, access: &WarpAccess<'_>, path: Path, order: &Order<'_>) -> Lanes {
        self.enter(access.class, order);
        if !order.is_shared && !self.has_written {
            return Lanes::NONE;
        }
        self.move_log_to_cells(order.owners_start(), order.timeline, order.is_private());
        let (since, fenced) = (order.owners_start(), path.is_product().then(|| order.fenced_for_block()));
        let counts = |old| !fenced.as_ref().is_some_and(|is_fenced| is_fenced(old));
        let may_be_written = |cell| self.cells.may_be_written(cell, since, counts);
        access.lanes.filter(|lane| self.cells.covering(access.bytes(lane)).any(may_be_written))
    }

    /// For a read that goes around the generic proxy: each lane's conflicts.
    ///
    /// A write that is not before it is a plain race, and is left to the usual rule. But an operand of `wgmma` is recorded only
    /// once it has been waited for, and all lanes know the same at it.
    pub(crate) fn missed_writes(
        &mut self,
        access: &WarpAccess<'_>,
        path: Path,
        order: &Order<'_>,
    ) -> Vec<(usize, Conflict)> {
        let (mut conflicts, mut cleared) = (Vec::new(), Record(0));
        let (sites, since) = (&order.timeline.running().launch.program.sites, order.owners_start());
        for lane in self.lanes_near_writes(access, path, order).iter() {
            let mut last = Record(0);
            cleared = if path.is_product() { cleared } else { last };
            for cell in self.cells.covering(access.bytes(lane)) {
                // A weak write is visited first, and hides the writes before it.
                let mut hidden_before = 0;
                self.cells.visit(cell, (order.timeline, since), Class::writes, |old, class| {
                    if old.time() < hidden_before {
                        return false;
                    }
                    hidden_before = hidden_before.max(if class.is_weak_write() { old.time() } else { 0 });
                    if old == cleared || (old.site() == last.site() && last.0 != 0) {
                        return false;
                    }
                    let flaw = match path {
                        _ if !order.precedes(old, lane) => path.is_product().then_some(Flaw::Unordered),
                        _ if path.is_incoherent() => Some(Flaw::NonCoherent),
                        _ if order.is_proxy_fenced(old, path == Path::TensorMap, lane) => None,
                        Path::TensorMap => Some(Flaw::MapProxy),
                        _ => sites[old.site()].path.needs_fence_before(path).then_some(Flaw::Proxy),
                    };
                    *if flaw.is_some() { &mut last } else { &mut cleared } = old;
                    conflicts
                        .extend(flaw.and_then(|it| Some((lane, order.conflict(old, cell << self.cells.shift, it)?))));
                    flaw.is_some()
                });
            }
        }
        conflicts
    }

    /// What a lane that frees the whole buffer races with, one for each place.
    pub(crate) fn rivals_of_free(&mut self, lane: usize, order: &Order<'_>) -> Vec<Conflict> {
        self.enter(Class { effect: Effect::Write, scope: None, size: 1 }, order);
        self.complete_cells(0..self.cells.length, order);
        let mut conflicts: Vec<Conflict> = Vec::new();
        for cell in 0..self.cells.count() {
            self.cells.visit(
                cell,
                (order.timeline, self.horizon),
                |_| true,
                |old, _| {
                    let new = (!order.precedes(old, lane))
                        .then(|| order.conflict(old, cell << self.cells.shift, Flaw::Unordered));
                    let is_new =
                        |new: &Conflict| conflicts.iter().all(|it| it.earlier.origin() != new.earlier.origin());
                    let (is_race, new) = (new.is_some(), new.flatten().filter(is_new));
                    conflicts.extend(new);
                    is_race
                },
            );
        }
        conflicts
    }
}
