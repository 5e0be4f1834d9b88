//! Fetches ahead of a grid-stride loop. A warp runs such a loop to its end, with a step too long for the processor's own
//! prefetcher, so that every load would otherwise wait for main memory.

use std::cell::Cell;

use crate::check::race::Spread;
use crate::lanes::{GANG_SIZE, HALF};

/// Shorter steps stay within a page long enough for the processor to follow them.
const LEAST_STEP: usize = 1024;
const STEPS_AHEAD: usize = 6;
/// Otherwise later warps and blocks mostly read what comes next.
const BYTES_AHEAD: usize = 512;

#[derive(Default)]
pub(crate) struct Prefetcher {
    last: usize,
    step: usize,
}

impl Prefetcher {
    /// Notes a warp's load at `offset`.
    #[inline(always)]
    pub(crate) fn follow(&mut self, bytes: &[Cell<u8>], offset: usize) {
        let step = offset.wrapping_sub(std::mem::replace(&mut self.last, offset));
        let is_long = std::mem::replace(&mut self.step, step) == step && step >= LEAST_STEP;
        let ahead = offset.wrapping_add(if is_long { step.wrapping_mul(STEPS_AHEAD) } else { BYTES_AHEAD });
        // A warp's words fill two cache lines.
        prefetch(bytes.as_ptr().wrapping_add(ahead));
        prefetch(bytes.as_ptr().wrapping_add(ahead).wrapping_add(64));
    }

    /// Where each lane runs through a row of its own, the next warp's rows follow the last lane's. Each load fetches some of them.
    #[inline(always)]
    pub(crate) fn follow_scattered(&mut self, bytes: &[Cell<u8>], last_lanes: usize) {
        self.last = if self.last.wrapping_sub(last_lanes) < 16 * BYTES_AHEAD { self.last + 128 } else { last_lanes };
        prefetch(bytes.as_ptr().wrapping_add(self.last));
        prefetch(bytes.as_ptr().wrapping_add(self.last + 64));
    }
}

/// The same for gangs. By site, roughly: where the last access started, and how far that was from the one before.
#[derive(Default)]
pub(crate) struct Strides([(u32, u32); 32]);

impl Strides {
    #[inline(always)]
    pub(crate) fn follow(&mut self, site: u32, bytes: &[Cell<u8>], spread: &Spread) {
        let ((last, step), warps) = (&mut self.0[site as usize % 32], spread.warps & spread.in_halves);
        if !warps.any() {
            return follow_rows(bytes, spread, (last, step));
        }
        let start = spread.starts[warps.first() % GANG_SIZE][0];
        let new = start.wrapping_sub(std::mem::replace(last, start));
        if std::mem::replace(step, new) == new && new != 0 {
            let ahead = bytes.as_ptr().wrapping_offset(2 * new as i32 as isize);
            match spread.run() {
                Some(run) => run.step_by(64).for_each(|line| prefetch(ahead.wrapping_add(line))),
                None => {
                    for index in warps.warps() {
                        for start in spread.starts[index] {
                            prefetch(ahead.wrapping_add(start as usize + HALF * spread.stride / 2));
                        }
                    }
                }
            }
        }
    }
}

/// Where each lane runs through a row of its own, the next gang's rows follow the last lane's. Each load fetches some of them.
#[inline(always)]
fn follow_rows(bytes: &[Cell<u8>], spread: &Spread, (next, _): (&mut u32, &mut u32)) {
    let warp = spread.warps.last() % GANG_SIZE;
    let end = spread.each[warp][spread.lanes[warp].last()];
    *next = if next.wrapping_sub(end) < 64 << 10 { next.wrapping_add(2048) } else { end };
    (0..2048).step_by(64).for_each(|line| prefetch(bytes.as_ptr().wrapping_add(*next as usize + line)));
}

#[inline(always)]
pub(super) fn prefetch<T>(_byte: *const T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_byte.cast());
    }
}
