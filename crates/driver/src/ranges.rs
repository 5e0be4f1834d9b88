//! NVTX's named ranges of calls, as our library of that name tells them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpucheck_abi::interface::Str;

/// A program may never end its ranges.
const MOST_RANGES_SHOWN: usize = 8;

/// The open ranges, by the thread that began each and its number. They are not in the driver, since they must not start it.
fn ranges() -> MutexGuard<'static, BTreeMap<(u64, u64), Arc<str>>> {
    static RANGES: Mutex<BTreeMap<(u64, u64), Arc<str>>> = Mutex::new(BTreeMap::new());
    RANGES.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local!(static OWN_NUMBER: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// Those that the calling thread has begun, the outermost first.
pub(crate) fn open_ranges() -> Vec<Arc<str>> {
    let thread @ 1.. = OWN_NUMBER.get() else { return Vec::new() };
    let mut own = Vec::from_iter(
        ranges().range((thread, 0)..(thread + 1, 0)).rev().take(MOST_RANGES_SHOWN).map(|it| it.1.clone()),
    );
    own.reverse();
    own
}

/// The library numbers its threads from 1. An empty name ends the range.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_layer_range(thread: u64, number: u64, name: Str) {
    // SAFETY: the text outlives the call.
    match unsafe { name.get() } {
        "" => drop(ranges().remove(&(thread, number))),
        name => {
            OWN_NUMBER.set(thread);
            ranges().insert((thread, number), name.into());
        }
    }
}
