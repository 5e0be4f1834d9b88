//! Reading and writing memory that the program's own threads can reach too, as they can pinned and managed memory.
//!
//! A plain slice would promise that no other thread touches any of it, so all memory is lent as cells.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

/// Each method works from the first cell, and panics if there are too few.
pub trait Cells {
    fn array<const N: usize>(&self) -> [u8; N];
    fn put(&self, bytes: &[u8]);
    fn copy_to(&self, bytes: &mut [u8]);
    /// They may overlap.
    fn copy_from(&self, source: &[Cell<u8>]);
    fn values(&self) -> Vec<u8>;
    /// Adds each term to the word at its offset, which must be in bounds.
    fn add_words<const N: usize>(&self, offsets: &[u32; N], terms: &[u32; N]);
    /// Atomic for an aligned 2, 4 or 8 bytes, as a host thread may be updating them too.
    fn replace_if(&self, old: &[u8], new: &[u8]) -> bool;
}

// These are in the interpreter's hot loops, where a copy of one cell at a time is not vectorised.
impl Cells for [Cell<u8>] {
    #[inline(always)]
    fn array<const N: usize>(&self) -> [u8; N] {
        // SAFETY: there are that many cells, each laid out as a byte.
        unsafe { self[..N].as_ptr().cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    fn put(&self, bytes: &[u8]) {
        // SAFETY: likewise. Cells may be written through a shared reference, and so no plain slice overlaps them.
        unsafe {
            self[..bytes.len()].as_ptr().cast::<u8>().cast_mut().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    #[inline(always)]
    fn copy_to(&self, bytes: &mut [u8]) {
        // SAFETY: as for `put`.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self[..bytes.len()].as_ptr().cast(), bytes.len()) }
    }

    fn copy_from(&self, source: &[Cell<u8>]) {
        // SAFETY: as for `put`.
        unsafe { self[..source.len()].as_ptr().cast_mut().copy_from(source.as_ptr(), source.len()) }
    }

    fn values(&self) -> Vec<u8> {
        self.iter().map(Cell::get).collect()
    }

    #[inline(always)]
    fn add_words<const N: usize>(&self, offsets: &[u32; N], terms: &[u32; N]) {
        let mut highest = 0;
        for &offset in offsets {
            highest = highest.max(offset);
        }
        let start = self[..highest as usize + 4].as_ptr().cast_mut();
        for (&offset, &term) in std::hint::black_box(offsets).iter().zip(terms) {
            // SAFETY: the word is among those cells, which may be written.
            unsafe {
                let word = start.add(offset as usize).cast::<u32>();
                word.write_unaligned(word.read_unaligned().wrapping_add(term));
            }
        }
    }

    fn replace_if(&self, old: &[u8], new: &[u8]) -> bool {
        let start = self[..new.len()].as_ptr().cast_mut();
        macro_rules! exchange {
            ($atomic:ty) => {{
                let [old, new] = [old, new].map(bytemuck::pod_read_unaligned);
                // SAFETY: the cells are as many as the type has bytes, are aligned to that, and may be written.
                unsafe { <$atomic>::from_ptr(start.cast()) }.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
            }};
        }
        match Some(new.len()).filter(|&size| start.addr().is_multiple_of(size)) {
            Some(2) => exchange!(AtomicU16),
            Some(4) => exchange!(AtomicU32),
            Some(8) => exchange!(AtomicU64),
            _ => {
                self.put(new);
                true
            }
        }
    }
}
