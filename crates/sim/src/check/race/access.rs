//! A warp's access to one buffer, as racecheck is told of it.

use std::ops::Range;

use super::Class;
use crate::lanes::{HALF, Lanes, Row, WARP_SIZE};

/// It is in bounds and aligned.
#[derive(Clone, Copy)]
pub(crate) struct WarpAccess<'a> {
    /// Borrowed, since a copy of what was just written in pieces stalls the processor.
    pub(crate) offsets: &'a Offsets<'a>,
    pub(crate) lanes: Lanes,
    pub(crate) site: u32,
    pub(crate) class: Class,
}

/// Where in the buffer each lane's access starts. All lie within the same aligned 4 GiB.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    /// All lanes take part, and in each half of the warp either each starts where the one before it ends, or with a
    /// stride of zero all start at the same place. Halves, because blocks are so often 16 threads wide.
    Halves { starts: [usize; 2], stride: usize },
    /// A lane that takes no part has some valid offset.
    Each { origin: usize, row: &'a Row },
}

impl Offsets<'_> {
    #[inline(always)]
    pub(crate) fn start(&self, lane: usize) -> usize {
        match *self {
            Self::Halves { starts, stride } => starts[lane / HALF % 2] + lane % HALF * stride,
            Self::Each { origin, row } => origin + row[lane] as usize,
        }
    }

    /// The least start of these lanes, and the greatest.
    #[inline(always)]
    pub(crate) fn extremes(&self, lanes: Lanes) -> [usize; 2] {
        match *self {
            Self::Halves { starts: [first, second], stride } => {
                [first.min(second), first.max(second) + (HALF - 1) * stride]
            }
            Self::Each { .. } => lanes
                .iter()
                .map(|lane| self.start(lane))
                .fold([usize::MAX, 0], |[least, most], it| [least.min(it), most.max(it)]),
        }
    }

    /// Visits each lane with its start, going round from lane `first`.
    #[inline(always)]
    pub(crate) fn for_each(&self, lanes: Lanes, first: u32, mut visit: impl FnMut(usize, usize)) {
        match *self {
            Self::Each { origin, row } if lanes == Lanes::ALL && first == 0 => {
                for lane in 0..WARP_SIZE {
                    visit(lane, origin + row[lane] as usize);
                }
            }
            Self::Each { origin, row } => {
                for lane in lanes.iter_from(first) {
                    visit(lane, origin + row[lane] as usize);
                }
            }
            Self::Halves { .. } => {
                for lane in lanes.iter_from(first) {
                    visit(lane, self.start(lane));
                }
            }
        }
    }

    /// The same places, for elements that may be narrower than the stride.
    #[inline(always)]
    pub(crate) fn of_size<'a>(&'a self, size: usize, scratch: &'a mut Row) -> Offsets<'a> {
        match *self {
            Self::Halves { stride, .. } if stride > size => {
                let (origin, row) = self.each(scratch);
                Offsets::Each { origin, row }
            }
            same => same,
        }
    }

    /// The parts of [`Self::Each`].
    #[inline(always)]
    pub(crate) fn each<'a>(&'a self, scratch: &'a mut Row) -> (usize, &'a Row) {
        match *self {
            Self::Halves { starts: [first, second], stride } => {
                let start = |lane| if lane < HALF { first } else { second } as u32;
                *scratch = Row::from_fn(|lane| start(lane) + (lane % HALF) as u32 * stride as u32);
                ((first as u64 >> 32 << 32) as usize, scratch)
            }
            Self::Each { origin, row } => (origin, row),
        }
    }

    /// Each so much further on.
    #[inline(always)]
    pub(super) fn moved(&self, distance: u16) -> Self {
        let distance = usize::from(distance);
        match *self {
            Self::Halves { starts, stride } => {
                Self::Halves { starts: [starts[0] + distance, starts[1] + distance], stride }
            }
            Self::Each { origin, row } => Self::Each { origin: origin + distance, row },
        }
    }

    /// The bytes of each half of the warp, if they have no gaps.
    #[inline(always)]
    pub(crate) fn runs(&self) -> Option<[Range<usize>; 2]> {
        let Self::Halves { starts: [first, second], stride: stride @ 1.. } = *self else { return None };
        Some([first..first + HALF * stride, second..second + HALF * stride])
    }
}

impl WarpAccess<'_> {
    #[inline(always)]
    pub(crate) fn bytes(&self, lane: usize) -> Range<usize> {
        let start = self.offsets.start(lane);
        start..start + usize::from(self.class.size)
    }
}
