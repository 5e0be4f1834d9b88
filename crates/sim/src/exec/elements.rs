//! Moves a warp's elements between memory and rows. An element has `SIZE` bytes, and takes one row or one for each word.

#![expect(clippy::needless_range_loop, reason = "loops of a fixed length become SIMD")]

use std::cell::Cell;

use crate::Cells;
use crate::check::race::Offsets;
use crate::isa::Registers;
use crate::lanes::{HALF, Lanes, Row, Simd, WARP_SIZE, opaque};
use crate::program::RowId;

/// With no more lanes than this, a loop over just those beats one over the whole warp.
const FEW_LANES: u64 = 8;

pub(super) const fn rows_of(size: usize) -> usize {
    size.div_ceil(4)
}

/// Gives `put` the values of each row. Those of lanes that take no part mean nothing.
#[inline(always)]
pub(super) fn read<const SIZE: usize>(
    bytes: &[Cell<u8>],
    offsets: &Offsets<'_>,
    lanes: Lanes,
    mut put: impl FnMut(usize, &Row),
) {
    let mut elements = [[0; SIZE]; WARP_SIZE];
    match *offsets {
        Offsets::Halves { starts, stride: 0 } => {
            let (first, second): ([u8; SIZE], [u8; SIZE]) = (bytes[starts[0]..].array(), bytes[starts[1]..].array());
            for index in 0..rows_of(SIZE) {
                let (first, second) = (word(&first, index), word(&second, index));
                put(
                    index,
                    &Row::from_fn(
                        #[inline(always)]
                        |lane| if lane < HALF { first } else { second },
                    ),
                );
            }
            return;
        }
        Offsets::Halves { starts, .. } => {
            let (lower, upper) = elements.as_flattened_mut().split_at_mut(HALF * SIZE);
            bytes[starts[0]..].copy_to(lower);
            bytes[starts[1]..].copy_to(upper);
        }
        Offsets::Each { origin, row } if lanes.count() > FEW_LANES => {
            // No offset is beyond this, but saying so leaves the loop without a test.
            let bytes = &bytes[origin..];
            let last = bytes.len().checked_sub(SIZE).expect("the lanes are in bounds");
            for lane in 0..WARP_SIZE {
                elements[lane] = bytes[last.min(row[lane] as usize)..].array();
            }
        }
        Offsets::Each { origin, row } => {
            for lane in lanes.iter() {
                elements[lane] = bytes[origin + row[lane] as usize..].array();
            }
        }
    }
    let (elements, mut rows) = (if SIZE == 4 { &elements } else { opaque(&elements) }, [Row::ZERO; 4]);
    for lane in 0..WARP_SIZE {
        for index in 0..rows_of(SIZE) {
            rows[index][lane] = word(&elements[lane], index);
        }
    }
    for index in 0..rows_of(SIZE) {
        put(index, if SIZE < 4 { opaque(&rows[index]) } else { &rows[index] });
    }
}

/// For all 32 lanes, into the rows that `outputs` begins with.
#[inline(always)]
pub(super) fn read_whole<const SIZE: usize>(
    bytes: &[Cell<u8>],
    offsets: &Offsets<'_>,
    rows: &mut [Row],
    outputs: &[RowId],
) {
    if let (Offsets::Halves { starts, stride: 1.. }, 1 | 2) = (*offsets, SIZE) {
        for (words, start) in rows[usize::from(outputs[0])].as_chunks_mut::<HALF>().0.iter_mut().zip(starts) {
            let (elements, mut half) = (bytes[start..][..HALF * SIZE].as_chunks::<SIZE>().0, [0; HALF]);
            for lane in 0..HALF {
                half[lane] = word::<SIZE>(&elements[lane].array(), 0);
            }
            *words = half;
        }
        return;
    }
    read::<SIZE>(
        bytes,
        offsets,
        Lanes::ALL,
        #[inline(always)]
        |index, values| rows[usize::from(outputs[index])] = *values,
    );
}

/// For the active lanes, into the rows that `outputs` begins with.
#[inline(always)]
pub(super) fn gather<const SIZE: usize>(
    simd: Simd,
    bytes: &[Cell<u8>],
    (row, lanes): (&Row, Lanes),
    registers: &mut Registers<'_>,
    outputs: &[RowId],
) {
    if SIZE == 4 && lanes.count() > FEW_LANES {
        return simd.gather(bytes, row, lanes, &mut registers.rows[usize::from(outputs[0])]);
    }
    let offsets = Offsets::Each { origin: 0, row };
    if SIZE > 4 && lanes.count() > FEW_LANES {
        return read::<SIZE>(
            bytes,
            &offsets,
            lanes,
            #[inline(always)]
            |index, values| registers.write(outputs[index], values),
        );
    }
    for index in 0..rows_of(SIZE) {
        let row = &mut registers.rows[usize::from(outputs[index])];
        offsets.for_each(
            lanes,
            0,
            #[inline(always)]
            |lane, start| row[lane] = word::<SIZE>(&bytes[start..].array(), index),
        );
    }
}

/// Adds to words, in any order.
#[inline(always)]
pub(super) fn add_words(bytes: &[Cell<u8>], offsets: &Offsets<'_>, lanes: Lanes, terms: &Row) {
    match *offsets {
        Offsets::Each { origin, row } if lanes == Lanes::ALL => bytes[origin..].add_words(row, terms),
        _ => offsets.for_each(
            lanes,
            0,
            #[inline(always)]
            |lane, start| bytes[start..].add_words(&[0], &[terms[lane]]),
        ),
    }
}

/// Lower lanes write first.
#[inline(always)]
pub(super) fn write<'a, const SIZE: usize>(
    bytes: &[Cell<u8>],
    offsets: &Offsets<'_>,
    lanes: Lanes,
    row: impl Fn(usize) -> &'a Row,
) {
    let mut rows = [&Row::ZERO; 4];
    for index in 0..rows_of(SIZE) {
        rows[index] = row(index);
    }
    match *offsets {
        Offsets::Halves { starts, stride: 1.. } if lanes == Lanes::ALL => {
            let mut elements = [[0; SIZE]; WARP_SIZE];
            for lane in 0..WARP_SIZE {
                elements[lane] = element(&rows, lane);
            }
            bytes[starts[0]..].put(elements[..HALF].as_flattened());
            bytes[starts[1]..].put(elements[HALF..].as_flattened());
        }
        _ => offsets.for_each(
            lanes,
            0,
            #[inline(always)]
            |lane, start| bytes[start..].put(&element::<SIZE>(&rows, lane)),
        ),
    }
}

#[inline(always)]
fn element<const SIZE: usize>(rows: &[&Row; 4], lane: usize) -> [u8; SIZE] {
    let mut element = [0; SIZE];
    for index in 0..rows_of(SIZE) {
        element[4 * index..][..SIZE.min(4)].copy_from_slice(&rows[index][lane].to_le_bytes()[..SIZE.min(4)]);
    }
    element
}

#[inline(always)]
fn word<const SIZE: usize>(element: &[u8; SIZE], index: usize) -> u32 {
    let mut word = [0; 4];
    word[..SIZE.min(4)].copy_from_slice(&element[4 * index..][..SIZE.min(4)]);
    u32::from_le_bytes(word)
}

/// Has `SIZE` be a size that is known only at run time.
macro_rules! with_size {
    ($size:expr, $SIZE:ident => $body:expr) => {
        with_size!($size, $SIZE => $body; 1 2 4 8 16)
    };
    ($size:expr, $SIZE:ident => $body:expr; $($each:literal)*) => {
        match $size {
            $($each => {
                const $SIZE: usize = $each;
                $body
            })*
            _ => unreachable!("lowering makes accesses of no other size"),
        }
    };
}
pub(super) use with_size;
