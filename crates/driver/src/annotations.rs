//! What NVTX tells the driver, through our library of that name: named ranges of calls, pools and permissions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpucheck_abi::interface::{Annotation, Scope, Str};
use gpucheck_sim::Permissions;

use crate::host::Thread;
use crate::lifetime;
use crate::session::{Needs, Session};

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

#[derive(Default)]
pub(crate) struct Permits {
    threads: BTreeMap<Thread, Arc<Permissions>>,
    devices: BTreeMap<u32, Arc<Permissions>>,
    process: Option<Arc<Permissions>>,
}

impl Permits {
    /// For a launch that the calling thread makes now.
    pub(crate) fn in_force(&self, device: u32) -> Vec<Arc<Permissions>> {
        let all = [self.threads.get(&Thread::current()), self.devices.get(&device), self.process.as_ref()];
        all.into_iter().flatten().filter(|it| it.withheld != 0 || !it.ranges.is_empty()).cloned().collect()
    }

    fn of(&mut self, scope: Scope) -> &mut Permissions {
        Arc::make_mut(match scope {
            Scope::Thread => self.threads.entry(Thread::current()).or_default(),
            Scope::Device(device) => self.devices.entry(device).or_default(),
            Scope::Process => self.process.get_or_insert_default(),
        })
    }
}

/// Like a pool's own marks, it needs no context and orders nothing. A program may describe the host's memory too, which is
/// passed over.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_layer_annotate(annotation: Annotation, address: u64, bytes: u64) {
    let Some(shared) = lifetime::started() else { return };
    Session::open(shared, "gpucheck").run(Needs::Nothing, &mut |session| {
        if let Annotation::Clear { scope, withheld } = annotation {
            *session.permits.of(scope) = Permissions { withheld, ..Permissions::default() };
        }
        let buffer = session.simulator.find(address).filter(|_| session.simulator.sticky_error().is_none());
        let Some(buffer) = buffer else { return Ok(()) };
        let (call, range) = (session.call(), if bytes == 0 { (buffer.start, buffer.bytes) } else { (address, bytes) });
        match annotation {
            Annotation::Permit { scope, rights } => {
                session.permits.of(scope).ranges.insert(range.0, (range.0.saturating_add(range.1), rights));
            }
            Annotation::Forget { scope } => drop(session.permits.of(scope).ranges.remove(&range.0)),
            _ if bytes == 0 => {}
            Annotation::Heap { is_pool } => session.simulator.mark_heap(address, bytes, is_pool, call),
            Annotation::Mark => session.simulator.mark_piece(address, bytes, call),
            Annotation::Resize => session.simulator.resize_piece(address, bytes, call),
            Annotation::Release => session.simulator.release_pieces(address, bytes, call),
            Annotation::Written => session.simulator.mark_written(address, bytes),
            Annotation::Clear { .. } => {}
        }
        Ok(())
    });
}
