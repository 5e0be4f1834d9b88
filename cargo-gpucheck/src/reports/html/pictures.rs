//! Which threads of the block made a finding, and where its accesses fell against the buffer.

use gpucheck_report::{Bytes, Threads, plural};
use maud::{Markup, html};

const CELL: usize = 12;
const BAR: f64 = 384.0;

/// A block that is more than a row keeps its shape, and a row is cut into warps.
pub(super) fn threads(Threads { shape: [x, y, z], warps }: &Threads) -> Markup {
    let count = [x, y, z].iter().fold(1_u32, |count, &&size| count.saturating_mul(size)).clamp(1, 1024) as usize;
    let is_flat = count == *x as usize || !(2..=64).contains(x) || count / *x as usize > 32;
    let columns = if is_flat { count.min(32) } else { *x as usize };
    let is_in = |thread: usize| warps.get(thread / 32).is_some_and(|lanes| lanes >> (thread % 32) & 1 != 0);
    let caption = format!(
        "{} of the {} in the ({x},{y},{z}) block{}",
        (0..count).filter(|&thread| is_in(thread)).count(),
        plural(count as u64, "thread"),
        if is_flat && count > 32 { ", a warp to a row" } else { "" },
    );
    html! {
        figure {
            svg role="img" aria-label=(caption) width=(columns * CELL) height=(count.div_ceil(columns) * CELL) {
                @for thread in 0..count {
                    rect.hit[is_in(thread)] x=(thread % columns * CELL) y=(thread / columns * CELL) width=(CELL - 2) height=(CELL - 2) {}
                }
            }
            figcaption { (caption) }
        }
    }
}

/// To scale, but that the buffer keeps at least half of the width however far off the accesses are.
pub(super) fn bytes(Bytes { length, from, to }: Bytes) -> Markup {
    let size = length.max(1) as f64;
    let [start, end] = [from, to].map(|offset| (offset as f64).clamp(-size / 2.0, size * 1.5));
    let (left, right) = (start.min(0.0), end.max(size));
    let at = |offset: f64| (offset - left) / (right - left) * (BAR - 3.0);
    let is_cut = (start, end) != (from as f64, to as f64);
    let caption = format!("within bytes {from}..{to} of {length}{}", if is_cut { ", not to scale" } else { "" });
    let pixels = |value: f64| format!("{value:.1}");
    html! {
        figure {
            svg role="img" aria-label=(caption) width=(BAR) height="42" {
                rect x=(pixels(at(0.0))) y="6" width=(pixels(at(size) - at(0.0))) height="16" {}
                rect.hit x=(pixels(at(start))) y="0" width=(pixels((at(end) - at(start)).max(3.0))) height="28" opacity="0.8" {}
                text x=(pixels(at(0.0))) y="41" { "0" }
                text x=(pixels(at(size))) y="41" text-anchor="end" { (length) }
            }
            figcaption { "The accesses fell " (caption) }
        }
    }
}
