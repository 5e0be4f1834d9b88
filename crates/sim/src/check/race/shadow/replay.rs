//! Moves what was only logged into the cells, once something may conflict with it.

use std::ops::Range;

use super::{Phase, Shadow};
use crate::check::race::cells::Newcomer;
use crate::check::race::record::Record;
use crate::check::race::{Order, Timeline};
use crate::lanes::{HALF, Lanes};

impl Shadow {
    /// For whoever needs all that the cells of these bytes should have.
    #[inline(always)]
    pub(in crate::check::race) fn complete_cells(&mut self, bytes: Range<usize>, order: &Order<'_>) {
        if self.phase == Phase::Exact && self.log.is_beside(bytes, self.ordered_before) {
            self.move_log_to_cells(self.ordered_before, order.timeline, order.is_private());
        }
    }

    #[inline(never)]
    pub(in crate::check::race) fn move_log_to_cells(&mut self, from: u32, timeline: &Timeline, is_private: bool) {
        let Self { log, cells, horizon, .. } = self;
        log.drain_from(from, timeline, |entry, offsets| {
            let time = entry.record.time();
            let Some(launch) = timeline.launch_at(time) else { return };
            let (class, block) = (launch.class(entry.record), launch.block_at(time));
            cells.fit(class.size);
            let mut lanes = entry.lanes;
            if let Some(runs) = offsets.runs().filter(|_| !class.writes() && 1 << cells.shift == class.size) {
                for (run, lane) in runs.into_iter().zip([0, HALF]) {
                    if cells.add_to_spent_line(run.start, entry.record.in_lane(lane), *horizon) {
                        lanes -= Lanes(0xffff << lane);
                    }
                }
            }
            for lane in lanes.iter() {
                let record = entry.record.in_lane(lane);
                let start = offsets.start(lane);
                if class.is_weak_write() {
                    cells
                        .covering(start..start + usize::from(class.size))
                        .for_each(|cell| cells.overwrite(cell, record, false));
                    continue;
                } else if 1 << cells.shift == class.size && cells.add_to_spent_cell(start, record, *horizon) {
                    continue;
                }
                // The clocks of that moment are gone, but these orders can still be told.
                let follows = |old: Record| match timeline.launch_at(old.time()) {
                    _ if old.time() > time => false,
                    Some(earlier) if earlier.start < launch.start => {
                        let (own, stamp) = (&launch.launch.operation, earlier.launch.operation.stamp);
                        stamp != own.stamp && own.clock.has(stamp)
                    }
                    _ => {
                        (old.time() < entry.barrier || old.thread() == record.thread())
                            && (is_private || old.time() == time || launch.block_at(old.time()) == block)
                    }
                };
                let new =
                    Newcomer { record, class, timeline, launch, horizon: *horizon, is_private, follows: &follows };
                for cell in cells.covering(start..start + usize::from(class.size)) {
                    cells.add(cell, &new);
                }
            }
        });
    }
}
