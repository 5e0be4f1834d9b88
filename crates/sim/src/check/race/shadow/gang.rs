//! The front door for warps that run in lockstep: what is the same for them all is decided once.

use super::{Phase, Record, Screen, Shadow};
use crate::check::race::{Order, Spread, WarpAccess, WarpOrder};
use crate::class::Class;
use crate::lanes::{Simd, WARP_SIZE, Warps};

impl Shadow {
    /// Takes some warps that plainly race with nothing. Each other one goes to [`Self::screen`].
    ///
    /// `order` is the first warp's of the gang. A family other than zero makes each access stand for all the loads of a lead.
    #[inline(always)]
    pub(crate) fn take_gang<'a>(
        &mut self,
        simd: Simd,
        (site, class, family): (u32, Class, u16),
        spread: &Spread,
        order: &Order<'a>,
        order_of: impl Fn(usize) -> &'a WarpOrder,
    ) -> Warps {
        self.enter_at(
            class,
            ((spread.warps - spread.in_halves).any() || class.size > 1 << self.cells.shift).then_some(site),
            order,
        );
        if matches!(self.phase, Phase::Scattering(_)) {
            let scatter = &mut self.scatter;
            let taken = simd.run(
                #[inline(always)]
                move |_| {
                    spread.take_while(
                        #[inline(always)]
                        |_, offsets, lanes| scatter.take(&WarpAccess { offsets, lanes, site, class }),
                    )
                },
            );
            if taken != spread.warps {
                self.turn_exact(order);
            }
        }
        let first = Record::new(order.timeline.now(), site, class, order.warp.first_thread);
        let record_of = move |index: usize| Record(first.0 + (index * WARP_SIZE) as u64);
        match self.phase {
            _ if self.needs_whole_rule[usize::from(class.writes())] => return Warps::NONE,
            Phase::Exact => {
                self.cells.fit(class.size);
                if family != 0 {
                    return Warps::NONE;
                }
                let (screen, cells, log) =
                    (self.screen_for(record_of(spread.warps.first()), order), &mut self.cells, &mut self.log);
                if let Some(bytes) = spread.run().filter(|_| class.scope.is_none() && class.size == 1 << cells.shift)
                    && screen.take_run(cells, bytes, class.writes())
                {
                    return spread.warps;
                }
                let taken = simd.run(
                    #[inline(always)]
                    move |_| {
                        spread.take_while(
                            #[inline(always)]
                            |index, offsets, lanes| {
                                let screen = Screen { record: record_of(index), synced: 0, ..screen };
                                screen.take_lines(cells, offsets, class) || {
                                    let order = Order { warp: order_of(index), ..*order };
                                    let screen = Screen { synced: Record::first_at(order.warp.synced), ..screen };
                                    !screen.run((cells, log), &WarpAccess { offsets, lanes, site, class }, &order).any()
                                }
                            },
                        )
                    },
                );
                self.bound_log(order.timeline, order.is_private());
                return taken;
            }
            Phase::Sweeping => self.footprint_for((site, family), order.timeline).add_all(simd, spread),
            _ => {
                let (log, barrier) = (&mut self.log, order.block.barrier);
                simd.run(
                    #[inline(always)]
                    move |_| {
                        spread.for_each(
                            #[inline(always)]
                            |index, offsets, lanes| {
                                log.push(&WarpAccess { offsets, lanes, site, class }, record_of(index), barrier, family)
                            },
                        )
                    },
                );
                self.bound_log(order.timeline, order.is_private());
            }
        }
        spread.warps
    }
}
