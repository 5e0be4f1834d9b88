//! A gang's access to one buffer.

use std::ops::Range;

use super::Offsets;
use crate::lanes::{GANG_SIZE, HALF, Lanes, Row, Simd, WARP_SIZE, Warps};

/// Where in the first 4 GiB of a buffer the lanes of several warps start. They are in bounds and aligned.
#[derive(Default)]
pub(crate) struct Spread {
    pub(crate) warps: Warps,
    pub(crate) lanes: [Lanes; GANG_SIZE],
    /// These are as [`Offsets::Halves`] from their `starts`. For the others `each` says.
    pub(crate) in_halves: Warps,
    pub(crate) stride: usize,
    pub(crate) starts: [[u32; 2]; GANG_SIZE],
    pub(crate) each: [Row; GANG_SIZE],
    /// The warps are neighbours, and each of their threads starts where the one before it ends.
    pub(crate) is_one_run: bool,
}

impl Spread {
    /// All the bytes, if they are one run.
    #[inline(always)]
    pub(crate) fn run(&self) -> Option<Range<usize>> {
        let start = self.starts[self.warps.first() % GANG_SIZE][0] as usize;
        self.is_one_run.then(|| start..start + self.warps.count() as usize * WARP_SIZE * self.stride)
    }

    /// Visits the warps until `visit` says false, and gives those of which it has said true.
    #[inline(always)]
    pub(crate) fn take_while(&self, mut visit: impl FnMut(usize, &Offsets<'_>, Lanes) -> bool) -> Warps {
        let (in_halves, others) = (self.warps & self.in_halves, self.warps - self.in_halves);
        for index in in_halves.warps() {
            let starts = [self.starts[index][0] as usize, self.starts[index][1] as usize];
            if !visit(index, &Offsets::Halves { starts, stride: self.stride }, Lanes::ALL) {
                return in_halves - Lanes(u32::MAX << index);
            }
        }
        for index in others.warps() {
            if !visit(index, &Offsets::Each { origin: 0, row: &self.each[index] }, self.lanes[index]) {
                return in_halves | (others - Lanes(u32::MAX << index));
            }
        }
        self.warps
    }

    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(usize, &Offsets<'_>, Lanes)) {
        self.take_while(
            #[inline(always)]
            |index, offsets, lanes| {
                visit(index, offsets, lanes);
                true
            },
        );
    }

    /// Visits all the bytes: as runs where it can, and else by the start of each element.
    #[inline(always)]
    pub(crate) fn visit<S>(
        &self,
        simd: Simd,
        state: &mut S,
        size: usize,
        run: impl Fn(&mut S, Range<usize>),
        element: impl Fn(&mut S, usize),
    ) {
        if let Some(all) = self.run() {
            return run(state, all);
        }
        let length = (HALF - 1) * self.stride + size;
        for index in (self.warps & self.in_halves).warps() {
            for start in self.starts[index] {
                run(state, start as usize..start as usize + length);
            }
        }
        // One loop for all, since the processor cannot foresee where each warp's would end.
        if (self.warps - self.in_halves).any() {
            let (mut list, mut count) = ([0; (GANG_SIZE + 1) * WARP_SIZE], 0);
            for index in (self.warps - self.in_halves).warps() {
                simd.compress(
                    &self.each[index],
                    self.lanes[index],
                    list[count..].first_chunk_mut().expect("there is room"),
                );
                count += self.lanes[index].count() as usize;
            }
            for &start in &list[..count] {
                element(state, start as usize);
            }
        }
    }
}
