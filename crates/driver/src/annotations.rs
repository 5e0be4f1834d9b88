//! NVTX's pools and permissions, as our library of that name tells them.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpucheck_abi::interface::{Annotation, Scope};
use gpucheck_sim::Permissions;

use crate::host::Thread;
use crate::lifetime;
use crate::session::{Needs, Session};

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
    // Only this can matter before there is any memory.
    let withholds = matches!(annotation, Annotation::Clear { withheld: 1.., .. });
    let Some(shared) = lifetime::started().or_else(|| withholds.then(lifetime::shared)) else { return };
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
