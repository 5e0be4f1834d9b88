//! Filling a tile: between two barriers, writes that each touch other bytes need no cells to show that they do not race.

use crate::check::race::WarpAccess;
use crate::class::Class;

#[derive(Default)]
pub(super) struct Scatter {
    /// One bit for each element that has been written in this window.
    written: Vec<u64>,
    /// By site, roughly: the one that began this window, and those whose windows have had other accesses too.
    site: u64,
    in_vain: u64,
}

impl Scatter {
    /// False if it is not worth trying.
    #[inline(never)]
    pub(super) fn begin(&mut self, site: u32, class: Class, length: usize) -> bool {
        self.site = 1 << (site % 64);
        let is_worth_it = self.in_vain & self.site == 0;
        if is_worth_it {
            self.written.clear();
            self.written.resize((length >> class.size.trailing_zeros()) / 64 + 1, 0);
        }
        is_worth_it
    }

    /// False if an element has been written before.
    #[inline(always)]
    pub(super) fn take(&mut self, access: &WarpAccess<'_>) -> bool {
        let (written, shift, mut twice) = (&mut self.written[..], access.class.size.trailing_zeros(), 0);
        access.offsets.for_each(
            access.lanes,
            0,
            #[inline(always)]
            |_, start| {
                let (word, bit) = (&mut written[(start >> shift) / 64], 1 << ((start >> shift) % 64));
                (twice, *word) = (twice | *word & bit, *word | bit);
            },
        );
        twice == 0
    }

    pub(super) fn give_up(&mut self) {
        self.in_vain |= self.site;
    }
}
