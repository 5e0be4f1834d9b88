//! Once one lane's access is known to be valid: which other lanes' are too, and in what pattern they lie.

use crate::check::race::{Offsets, Spread};
use crate::isa::{Registers, RowId};
use crate::lanes::{GANG_SIZE, HALF, Lanes, Row, Simd, UPPER_HALF, Warps, is_in_halves, opaque, steps_of, truth};

/// The addresses around a valid one that are valid too. Only their low halves may differ, so it stays within 4 GiB of
/// address and of offset.
#[derive(Clone, Copy)]
pub(super) struct Span {
    high: u32,
    /// The low half of its least address, and how much more the greatest has.
    least: u32,
    pub(super) extent: u32,
    /// The low half of the valid address, and what turns a low half into an offset from the origin.
    valid: u32,
    to_offset: u32,
    pub(super) origin: usize,
    size: u32,
}

impl Span {
    #[inline(always)]
    pub(super) fn new([low, high]: [u32; 2], offset: u64, room: Room, size: u8) -> Self {
        let below = low.min(room.below);
        let above = room.above.min(u64::from(!low.max(offset as u32))) as u32;
        let (to_offset, origin) = ((offset as u32).wrapping_sub(low), (offset >> 32 << 32) as usize);
        Self { high, least: low - below, extent: below + above, valid: low, to_offset, origin, size: size.into() }
    }

    /// The fast path: each half of the warp has one run or one address, and both are in the span.
    #[inline(always)]
    pub(super) fn halves(&self, low: &Row, high: &Row) -> Option<Offsets<'static>> {
        let (first, second) = (low[0], low[HALF]);
        let stride = low[1].wrapping_sub(first);
        let is_inside = |start: u32| {
            u64::from(start.wrapping_sub(self.least)) + u64::from(stride) * (HALF as u64 - 1) <= self.extent.into()
        };
        if (stride != 0 && stride != self.size)
            || !is_inside(first)
            || !is_inside(second)
            || (first ^ self.valid | first ^ second) & (self.size - 1) != 0
            || high[0] != self.high
        {
            return None;
        }
        let start = |low: u32| self.origin + low.wrapping_add(self.to_offset) as usize;
        is_in_halves(low, high, stride)
            .then(|| Offsets::Halves { starts: [start(first), start(second)], stride: stride as usize })
    }

    /// Fills in where a gang's lanes are. None unless they are all in the span. All the lanes of the `full` warps take part.
    #[inline(always)]
    pub(super) fn spread(&self, simd: Simd, addresses: Addresses<'_>, full: Warps, spread: &mut Spread) -> Option<()> {
        (spread.in_halves, spread.is_one_run) = (Warps::NONE, false);
        if full == spread.warps
            && simd
                .run(
                    #[inline(always)]
                    |_| self.spread_evenly(addresses, spread),
                )
                .is_some()
        {
            return Some(());
        }
        for index in full.warps() {
            let (low, high) = address_of(addresses, index);
            if let Some(Offsets::Halves { starts, stride }) = self.halves(low, high)
                && (stride == spread.stride || !spread.in_halves.any())
            {
                (spread.starts[index], spread.stride) = ([starts[0] as u32, starts[1] as u32], stride);
                spread.in_halves |= Warps::only(index);
            }
        }
        let span = *self;
        simd.run(
            #[inline(always)]
            move |simd| {
                let mut missing = Lanes::NONE;
                for index in (spread.warps - spread.in_halves).warps() {
                    let ((low, high), lanes) = (address_of(addresses, index), spread.lanes[index]);
                    missing |=
                        lanes - simd.truths(&span.inside(low, high, &simd.predicate(lanes), &mut spread.each[index]));
                }
                (!missing.any()).then_some(())
            },
        )
    }

    /// The fast path: the warps are neighbours and in halves, and each is equally far from the one before.
    #[inline(always)]
    fn spread_evenly(&self, addresses: Addresses<'_>, spread: &mut Spread) -> Option<()> {
        let (first, last) = (spread.warps.first(), spread.warps.last());
        (spread.warps.count() as usize == last + 1 - first).then_some(())?;
        let (low, next) = (address_of(addresses, first).0, address_of(addresses, last.min(first + 1)).0);
        let [stride, gap, step] = [low[1], low[HALF], next[0]].map(
            #[inline(always)]
            |other| other.wrapping_sub(low[0]),
        );
        (stride & !self.size == 0 && (low[0] ^ self.valid | gap | step) & (self.size - 1) == 0).then_some(())?;
        let (start, ways) = (
            i64::from(low[0].wrapping_sub(self.least)),
            [gap as i32 as i64, step as i32 as i64 * (last - first) as i64],
        );
        let farthest = start + ways[0].max(0) + ways[1].max(0) + i64::from(stride) * (HALF as i64 - 1);
        (start + ways[0].min(0) + ways[1].min(0) >= 0 && farthest <= self.extent.into()).then_some(())?;

        let (steps, [start, gap, step, high]) = (steps_of(stride), opaque([low[0], gap, step, self.high]));
        let mut expected = Row::from_fn(|lane| start.wrapping_add(steps[lane]).wrapping_add(gap & UPPER_HALF[lane]));
        let mut strays = Row::ZERO;
        for index in first..last + 1 {
            let rows = address_of(addresses, index);
            strays = Row::from_fn(|lane| strays[lane] | rows.0[lane] ^ expected[lane] | rows.1[lane] ^ high);
            expected = Row::from_fn(|lane| expected[lane].wrapping_add(step));
        }
        (Row::or_of(|lane| strays[lane]) == 0).then_some(())?;
        let of_warp_0 = start.wrapping_add(self.to_offset).wrapping_sub(step.wrapping_mul(first as u32));
        for (index, starts) in spread.starts.iter_mut().enumerate() {
            let own = of_warp_0.wrapping_add(step.wrapping_mul(index as u32));
            *starts = [own, own.wrapping_add(gap)];
        }
        let is_one_run = stride != 0 && gap == HALF as u32 * stride && (first == last || step == 2 * gap);
        (spread.in_halves, spread.stride, spread.is_one_run) = (spread.warps, stride as usize, is_one_run);
        Some(())
    }

    /// Gives those of the lanes that are in the span, and their offsets.
    #[inline(always)]
    pub(super) fn each(&self, low: &Row, high: &Row, lanes: Lanes, offsets: &mut Row) -> Lanes {
        let (low, high, span) = opaque((low, high, self));
        span.inside(low, high, &opaque(lanes).to_row(), offsets).truths()
    }

    /// The same with predicates.
    #[inline(always)]
    fn inside(&self, low: &Row, high: &Row, mask: &Row, offsets: &mut Row) -> Row {
        let Self { high: expected_high, least, extent, valid, to_offset, size, .. } = *self;
        let inside = Row::from_fn(|lane| {
            let strays = high[lane] ^ expected_high | (low[lane] ^ valid) & (size - 1);
            mask[lane] & truth((strays == 0) & (low[lane].wrapping_sub(least) <= extent))
        });
        *offsets = Row::from_fn(|lane| (low[lane] & inside[lane] | valid & !inside[lane]).wrapping_add(to_offset));
        inside
    }
}

/// A gang's registers, and the two rows of an address.
type Addresses<'a> = (&'a [Registers<'a>; GANG_SIZE], [RowId; 2]);

#[inline(always)]
fn address_of((registers, [low, high]): Addresses<'_>, index: usize) -> (&Row, &Row) {
    let rows = &*registers[index % GANG_SIZE].rows;
    (&rows[usize::from(low)], &rows[usize::from(high)])
}

/// How far a valid access could move either way and still fit.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// At most the low half of its offset.
    pub(super) below: u32,
    pub(super) above: u64,
}
