//! Builds a loop for the widest SIMD that this processor has, with the operations that are far better for knowing that.

use std::cell::Cell;

use super::{Lanes, Row, WARP_SIZE};
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::Cells;

/// Proof that the processor has a width.
#[derive(Clone, Copy)]
pub(crate) struct Simd(Width);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// At one width, returns what a function that was written for that gives.
macro_rules! if_width {
    ($simd:ident, $width:ident, $call:expr) => {
        #[cfg(target_arch = "x86_64")]
        if $simd.0 == Width::$width {
            // SAFETY: the function is unsafe only for needing that width.
            return unsafe { $call };
        }
    };
}

impl Simd {
    /// For code that is built for several widths, and does not know for which.
    pub(crate) const ANY: Self = Self(Width::Portable);

    pub(crate) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
        {
            let is_wide = is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq");
            return Self(if is_wide { Width::Avx512 } else { Width::Avx2 });
        }
        Self(Width::Portable)
    }

    pub(crate) fn width(self) -> Width {
        self.0
    }

    /// `work` must be `#[inline(always)]`. It becomes a function of its own, in which the width is a constant.
    #[inline(always)]
    pub(crate) fn run<T>(self, work: impl FnOnce(Self) -> T) -> T {
        #[inline(never)]
        fn portable<T>(work: impl FnOnce(Simd) -> T) -> T {
            work(Simd(Width::Portable))
        }
        #[cfg(target_arch = "x86_64")]
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn avx2<T>(work: impl FnOnce(Simd) -> T) -> T {
            work(Simd(Width::Avx2))
        }
        #[cfg(target_arch = "x86_64")]
        #[inline(never)]
        #[target_feature(enable = "avx512vl,avx512bw,avx512dq,bmi1,bmi2,popcnt")]
        fn avx512<T>(work: impl FnOnce(Simd) -> T) -> T {
            work(Simd(Width::Avx512))
        }
        match self.0 {
            Width::Portable => portable(work),
            // SAFETY: `detect` has found the features.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { avx2(work) },
            // SAFETY: likewise.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { avx512(work) },
        }
    }

    #[inline(always)]
    pub(crate) fn truths(self, row: &Row) -> Lanes {
        if_width!(self, Avx512, avx512::truths(row));
        if_width!(self, Avx2, avx2::truths(row));
        row.truths()
    }

    #[inline(always)]
    pub(crate) fn predicate(self, lanes: Lanes) -> Row {
        if_width!(self, Avx512, avx512::predicate(lanes));
        lanes.to_row()
    }

    #[inline(always)]
    pub(crate) fn permuted(self, row: &Row, sources: &Row) -> Row {
        if_width!(self, Avx512, avx512::permuted(row, sources));
        if_width!(self, Avx2, avx2::permuted(row, sources));
        row.permuted(sources)
    }

    /// Gives these lanes the words at their offsets, which are in bounds.
    #[inline(always)]
    pub(crate) fn gather(self, bytes: &[Cell<u8>], offsets: &Row, lanes: Lanes, row: &mut Row) {
        if bytes.len() <= i32::MAX as usize {
            if_width!(self, Avx512, avx512::gather(bytes, offsets, lanes, row));
        }
        let last = bytes.len().checked_sub(4).expect("the lanes are in bounds");
        let mut load = |lane: usize| row[lane] = u32::from_le_bytes(bytes[last.min(offsets[lane] as usize)..].array());
        if lanes == Lanes::ALL { (0..WARP_SIZE).for_each(&mut load) } else { lanes.iter().for_each(&mut load) }
    }

    /// Puts the values of these lanes at the start of the list. The rest of it may change too.
    #[inline(always)]
    pub(crate) fn compress(self, row: &Row, lanes: Lanes, list: &mut [u32; WARP_SIZE]) {
        if_width!(self, Avx512, avx512::compress(row, lanes, list));
        list.iter_mut().zip(lanes.iter()).for_each(|(value, lane)| *value = row[lane]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::Seed;

    #[test]
    fn the_widest_agrees_with_the_portable() {
        let bytes: Vec<_> = (0..=255).map(Cell::new).collect();
        for round in 0..500 {
            let row = Row::from_fn(|lane| Seed(round).mix(0, lane as u64) as u32);
            let (lanes, offsets) =
                (Lanes(row[0] | if round % 8 == 0 { !0 } else { 0 }), Row::from_fn(|it| row[it] % 253));
            let results = |simd: Simd| {
                let (mut gathered, mut list) = (row, [0; WARP_SIZE]);
                simd.gather(&bytes, &offsets, lanes, &mut gathered);
                simd.compress(&row, lanes, &mut list);
                let (predicate, list) = (simd.predicate(lanes), list[..lanes.count() as usize].to_vec());
                (simd.truths(&predicate), predicate, simd.permuted(&row, &offsets), gathered, list)
            };
            assert_eq!(Simd::detect().run(results), results(Simd::ANY));
        }
    }
}
