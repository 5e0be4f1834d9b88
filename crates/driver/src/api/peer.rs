//! Which memory of another device a context's work may touch.

use gpucheck_report::Unsupported;
use gpucheck_sim::{Limits, MemoryKind};

use super::Context;
use super::device::owner_of_device;
use crate::error::Result;
use crate::handle::Handle;
use crate::session::Session;

impl Session {
    pub(super) fn peer_reach(&self, home: Handle<Context>) -> Limits {
        let Some(own) = self.objects.contexts.get(home).ok().filter(|_| self.devices.len() > 1) else {
            return Limits::default();
        };
        let contexts =
            self.objects.contexts.iter().filter(|(handle, it)| it.device != own.device && !own.peers.contains(handle));
        let devices = (0..self.devices.len()).filter(|&device| device != own.device).map(owner_of_device);
        let pools = self.objects.pools.iter().filter(|(_, pool)| pool.peers.contains(&own.device));
        let mut open: Vec<u64> = pools.flat_map(|(_, pool)| pool.allocations.keys().copied()).collect();
        open.sort_unstable();
        Limits {
            closed: contexts.map(|(handle, _)| handle.owner()).chain(devices).collect(),
            open,
            ..Limits::default()
        }
    }

    /// For a library's operands. Hardware would fault on another device's memory without peer access, but only if the
    /// library's kernel follows the pointer, so the verdict is unknown.
    pub(crate) fn check_reach(&mut self, home: Handle<Context>, mut pointers: impl Iterator<Item = u64>) -> Result {
        let context = self.objects.contexts.get(home)?;
        if self.devices.len() > 1 && pointers.any(|address| !self.can_reach(context, address)) {
            let help = Some("call `cuCtxEnablePeerAccess` or `cuMemPoolSetAccess`, or copy it".into());
            let (gap, call) = (
                Unsupported::new("a library's operand that points to another device, with no peer access"),
                self.call(),
            );
            self.simulator.report_unsupported(call, Unsupported { help, ..gap });
        }
        Ok(())
    }

    fn can_reach(&self, context: &Context, address: u64) -> bool {
        let Some(buffer) = self.simulator.find(address) else { return true };
        match buffer.kind {
            MemoryKind::Pinned | MemoryKind::Registered | MemoryKind::Managed | MemoryKind::ManagedVariable => true,
            MemoryKind::Mapped => self.virtual_memory.is_open_to(context.device, address),
            _ if self.device_holding(&buffer) == context.device => true,
            MemoryKind::Pool => {
                self.pool_of(buffer.start).is_some_and(|(_, pool)| pool.peers.contains(&context.device))
            }
            _ => context.peers.contains(&Handle::of_owner(buffer.owner)),
        }
    }
}
