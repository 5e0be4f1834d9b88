//! A warp's worth of values, and sets of lanes.
//!
//! The loops here have a fixed length and no early exit, so that the compiler turns them into SIMD for whichever
//! instruction set the function that inlines them was built for.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod simd;

use std::ops::{BitAnd, BitOr, BitOrAssign, Deref, DerefMut, Sub, SubAssign};

pub(crate) use self::simd::{Simd, Width};

pub(crate) const WARP_SIZE: usize = 32;
pub(crate) const HALF: usize = WARP_SIZE / 2;
/// How many warps can run in lockstep. The rows of more would not stay in the nearest cache.
pub(crate) const GANG_SIZE: usize = 8;

/// Calls the function of this name in `avx2` where the processor allows, and else the one in `portable`.
macro_rules! fastest {
    ($function:ident($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if avx2::is_available() {
            // SAFETY: the function is unsafe only for needing AVX2.
            return unsafe { avx2::$function($($argument),*) };
        }
        portable::$function($($argument),*)
    }};
}

/// One 32-bit value for each lane. A 64-bit register is two rows, and a predicate is all ones or all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(align(64))]
pub(crate) struct Row(pub(crate) [u32; WARP_SIZE]);

impl Row {
    pub(crate) const ZERO: Self = Self([0; WARP_SIZE]);

    #[inline(always)]
    pub(crate) fn splat(value: u32) -> Self {
        Self([value; WARP_SIZE])
    }

    #[inline(always)]
    pub(crate) fn from_fn(mut value: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::ZERO;
        for lane in 0..WARP_SIZE {
            row[lane] = value(lane);
        }
        row
    }

    /// The bitwise or of a value from each lane.
    #[inline(always)]
    pub(crate) fn or_of(mut value: impl FnMut(usize) -> u32) -> u32 {
        let mut bits = 0;
        for lane in 0..WARP_SIZE {
            bits |= value(lane);
        }
        bits
    }

    /// The lanes in which this predicate is true.
    #[inline(always)]
    pub(crate) fn truths(&self) -> Lanes {
        fastest!(truths(self))
    }

    /// Each lane takes the value of the lane that the low five bits of its source name.
    #[inline(always)]
    pub(crate) fn permuted(&self, sources: &Self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the function is unsafe only for needing AVX-512.
            return unsafe { avx512::permuted(self, sources) };
        }
        fastest!(permuted(self, sources))
    }

    #[inline(always)]
    pub(crate) fn nonzero(&self) -> Lanes {
        Lanes::from_fn(|lane| self[lane] != 0)
    }

    /// Takes `new` in the lanes where the predicate `mask` is true.
    #[inline(always)]
    pub(crate) fn blend(&mut self, new: &Self, mask: &Self) {
        *self = Self::from_fn(|lane| self[lane] & !mask[lane] | new[lane] & mask[lane]);
    }
}

impl Deref for Row {
    type Target = [u32; WARP_SIZE];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Whether all lanes' addresses have one high half, and in each half of the warp the low halves go up by the stride,
/// which is zero or an access's size.
#[inline(always)]
pub(crate) fn is_in_halves(low: &Row, high: &Row, stride: u32) -> bool {
    fastest!(is_in_halves(low, high, steps_of(stride)))
}

/// How far each lane then is from the start of its half.
#[inline(always)]
pub(crate) fn steps_of(stride: u32) -> &'static Row {
    &STEPS[(stride.trailing_zeros() as usize).min(5)]
}

mod portable {
    use super::{HALF, LANE_BITS, Lanes, Row, WARP_SIZE};

    pub(super) fn truths(row: &Row) -> Lanes {
        Lanes(Row::or_of(|lane| row[lane] & LANE_BITS[lane]))
    }

    pub(super) fn permuted(row: &Row, sources: &Row) -> Row {
        Row::from_fn(|lane| row[sources[lane] as usize % WARP_SIZE])
    }

    pub(super) fn is_in_halves(low: &Row, high: &Row, steps: &Row) -> bool {
        Row::or_of(|lane| low[lane].wrapping_sub(steps[lane]) ^ low[lane / HALF * HALF] | high[lane] ^ high[0]) == 0
    }
}

/// For strides of 1, 2, 4, 8, 16 and 0.
static STEPS: [Row; 6] = {
    let (mut steps, mut index) = ([Row::ZERO; 6], 0);
    while index < 5 * WARP_SIZE {
        steps[index / WARP_SIZE].0[index % WARP_SIZE] = ((index % HALF) as u32) << (index / WARP_SIZE);
        index += 1;
    }
    steps
};

/// As a predicate.
pub(crate) static UPPER_HALF: Row = {
    let (mut row, mut lane) = ([0; WARP_SIZE], HALF);
    while lane < WARP_SIZE {
        row[lane] = u32::MAX;
        lane += 1;
    }
    Row(row)
};

const LANE_BITS: Row = {
    let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    Row(bits)
};

/// Hides where a value came from. Once the compiler knows that it equals one lane of a row, it treats that lane apart
/// and no longer finds the SIMD in the loops around it.
#[inline(always)]
pub(crate) fn opaque<T>(value: T) -> T {
    std::hint::black_box(value)
}

/// A predicate's form in a row.
#[inline(always)]
pub(crate) fn truth(value: bool) -> u32 {
    0_u32.wrapping_sub(value.into())
}

/// A set of lanes, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lanes(pub(crate) u32);

/// A set of a gang's warps.
pub(crate) type Warps = Lanes;

impl Lanes {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u32::MAX);

    #[inline(always)]
    pub(crate) fn only(lane: usize) -> Self {
        Self(1 << lane)
    }

    #[inline(always)]
    pub(crate) fn from_fn(mut member: impl FnMut(usize) -> bool) -> Self {
        Self(Row::or_of(|lane| truth(member(lane)) & LANE_BITS[lane]))
    }

    /// For a gang's warps. The compiler then knows each index to be in range.
    #[inline(always)]
    pub(crate) fn warps(self) -> impl Iterator<Item = usize> {
        self.iter().map(|index| index % GANG_SIZE)
    }

    /// The predicate that is true in these lanes.
    #[inline(always)]
    pub(crate) fn to_row(self) -> Row {
        let bits = opaque(&LANE_BITS);
        Row::from_fn(|lane| truth(self.0 & bits[lane] != 0))
    }

    #[inline(always)]
    pub(crate) fn any(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub(crate) fn has(self, lane: usize) -> bool {
        self.0 >> lane & 1 != 0
    }

    #[inline(always)]
    pub(crate) fn count(self) -> u64 {
        self.0.count_ones().into()
    }

    /// The lowest lane, or lane 0 if there is none.
    #[inline(always)]
    pub(crate) fn first(self) -> usize {
        self.0.trailing_zeros() as usize % WARP_SIZE
    }

    /// The highest lane, of which there must be one.
    #[inline(always)]
    pub(crate) fn last(self) -> usize {
        (self.0 | 1).ilog2() as usize
    }

    #[inline(always)]
    pub(crate) fn iter(self) -> LaneIter {
        self.iter_from(0)
    }

    /// Goes round from lane `start`.
    #[inline(always)]
    pub(crate) fn iter_from(self, start: u32) -> LaneIter {
        LaneIter { rest: self.0.rotate_right(start), start }
    }

    #[inline(always)]
    pub(crate) fn filter(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let mut kept = 0;
        for lane in self.iter() {
            kept |= u32::from(keep(lane)) << lane;
        }
        Self(kept)
    }
}

pub(crate) struct LaneIter {
    rest: u32,
    start: u32,
}

impl Iterator for LaneIter {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = std::num::NonZero::new(self.rest)?.trailing_zeros() + self.start;
        self.rest &= self.rest - 1;
        Some(lane as usize % WARP_SIZE)
    }
}

impl BitAnd for Lanes {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Lanes {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Lanes {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOrAssign for Lanes {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl SubAssign for Lanes {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        self.0 &= !other.0;
    }
}
