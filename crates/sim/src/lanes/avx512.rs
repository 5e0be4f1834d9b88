//! What AVX-512 does far better than AVX2, and the compiler does not find. `Simd` says what each function does.

use std::arch::x86_64::*;
use std::cell::Cell;

use bytemuck::cast;

use super::{HALF, Lanes, Row, WARP_SIZE};

#[inline(always)]
fn halves(row: &Row) -> [__m512i; 2] {
    cast(row.0)
}

#[inline(always)]
fn masks(Lanes(lanes): Lanes) -> [__mmask16; 2] {
    [lanes as u16, (lanes >> HALF) as u16]
}

#[inline]
#[target_feature(enable = "avx512dq")]
pub(super) fn truths(row: &Row) -> Lanes {
    let [lower, upper] = halves(row);
    Lanes(u32::from(_mm512_movepi32_mask(lower)) | u32::from(_mm512_movepi32_mask(upper)) << HALF)
}

#[inline]
#[target_feature(enable = "avx512dq")]
pub(super) fn predicate(lanes: Lanes) -> Row {
    let [lower, upper] = masks(lanes);
    Row(cast([_mm512_movm_epi32(lower), _mm512_movm_epi32(upper)]))
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn permuted(row: &Row, sources: &Row) -> Row {
    let ([lower, upper], [first, second]) = (halves(row), halves(sources));
    Row(cast([_mm512_permutex2var_epi32(lower, first, upper), _mm512_permutex2var_epi32(lower, second, upper)]))
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn gather(bytes: &[Cell<u8>], offsets: &Row, lanes: Lanes, row: &mut Row) {
    let last = i32::try_from(bytes.len() as isize - 4).ok().filter(|&last| last >= 0).expect("the lanes are in bounds");
    let (offsets, masks, old) = (halves(offsets), masks(lanes), halves(row));
    let half = |half: usize| {
        let offsets = _mm512_min_epu32(offsets[half], _mm512_set1_epi32(last));
        // SAFETY: no offset is negative, or beyond the last word.
        unsafe { _mm512_mask_i32gather_epi32::<1>(old[half], masks[half], offsets, bytes.as_ptr().cast()) }
    };
    *row = Row(cast([half(0), half(1)]));
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn compress(row: &Row, lanes: Lanes, list: &mut [u32; WARP_SIZE]) {
    let ([lower, upper], [first, second]) = (halves(row), masks(lanes));
    let [lower, upper]: [[u32; HALF]; 2] =
        cast([_mm512_maskz_compress_epi32(first, lower), _mm512_maskz_compress_epi32(second, upper)]);
    list[..HALF].copy_from_slice(&lower);
    list[first.count_ones() as usize..][..HALF].copy_from_slice(&upper);
}
