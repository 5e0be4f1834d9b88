//! Contexts: their lives, each thread's stack of them, and their settings.

use std::collections::BTreeSet;

use gpucheck_sim::Owner;

use super::capture::CaptureMode;
use super::order::Order;
use crate::error::{Code, Refuse, Result, check_choice, check_flags, invalid, unsupported};
use crate::handle::{Handle, Kind, Object};
use crate::host::ThreadLocals;
use crate::session::Session;

const KNOWN_FLAGS: u64 = 0xff;
/// `CU_CTX_MAP_HOST`, which is always in effect.
const MAP_HOST: u32 = 8;
/// `CU_CTX_SYNC_MEMOPS`.
pub(super) const SYNC_MEMOPS: u32 = 0x80;

// The indices of `CUlimit`.
const STACK: usize = 0;
const HEAP: usize = 2;
const SYNC_DEPTH: usize = 3;
const PENDING_LAUNCHES: usize = 4;
const DEFAULT_LIMITS: [u64; 7] = [1024, 8_650_752, 8 << 20, 2, 2048, 64, 0];
const MAX_STACK_BYTES: u64 = 512 << 10;

#[derive(Default)]
pub(crate) struct Context {
    pub(crate) device: usize,
    flags: u32,
    /// False for a primary context that is not retained, or has been reset.
    is_active: bool,
    pub(super) order: Order,
    limits: [u64; 7],
    pub(crate) cache_config: u32,
    /// The contexts whose memory its kernels may use.
    pub(super) peers: BTreeSet<Handle<Context>>,
    /// The device heap cannot be resized once a kernel has run with it.
    pub(super) has_used_heap: bool,
    /// The most local memory that one of its kernels has been known to need.
    largest_frame: u64,
}

impl Object for Context {
    const KIND: Kind = Kind::Context;
    const NOUN: &str = "context";
    const REFUSAL: Code = Code::INVALID_CONTEXT;
}

impl Context {
    pub(super) fn new(device: usize, flags: u32) -> Self {
        Self { device, flags, limits: DEFAULT_LIMITS, ..Self::default() }
    }

    /// `cuCtxSetLimit`: the driver makes the stack larger for a kernel that needs it, and leaves it so.
    pub(super) fn stack_for(&mut self, local_bytes: u64) -> u64 {
        self.largest_frame = self.largest_frame.max(local_bytes);
        self.limits[STACK].max(self.largest_frame)
    }

    pub(super) fn most_children(&self) -> u64 {
        self.limits[PENDING_LAUNCHES]
    }

    pub(super) fn heap_bytes(&self) -> u64 {
        self.limits[HEAP]
    }
}

impl Handle<Context> {
    pub(super) fn owner(self) -> Owner {
        Owner(self.number())
    }

    pub(super) fn of_owner(owner: Owner) -> Self {
        Self::from_number(owner.0)
    }
}

#[derive(Default)]
pub(crate) struct ThreadState {
    contexts: Vec<Handle<Context>>,
    pub(super) capture_mode: CaptureMode,
    pub(crate) is_in_host_function: bool,
    pub(crate) locals: ThreadLocals,
}

impl Session {
    /// The top of the thread's stack, or null. It may have been destroyed.
    pub(crate) fn top_context(&mut self) -> Handle<Context> {
        self.thread().contexts.last().copied().unwrap_or_default()
    }

    /// The context that a call works in.
    pub(crate) fn current(&mut self) -> Result<Handle<Context>> {
        self.refuse_destroyed_context()?;
        Some(self.top_context()).filter(|top| !top.is_null()).ok_or_else(|| {
            let help = "call `cuCtxSetCurrent` on each thread that uses the GPU (`bind_to_thread` in cudarc)";
            Code::INVALID_CONTEXT.misuse("this thread has no current context", help)
        })
    }

    pub(crate) fn current_context(&mut self) -> Result<&mut Context> {
        let current = self.current()?;
        self.objects.contexts.get_mut(current)
    }

    /// For the calls in which null stands for the current context.
    pub(crate) fn context_or_current(&mut self, context: Handle<Context>) -> Result<Handle<Context>> {
        if context.is_null() { self.current() } else { self.objects.contexts.get(context).map(|_| context) }
    }

    pub(super) fn is_active(&self, context: Handle<Context>) -> bool {
        self.objects.contexts.contains(context) && self.objects.contexts.get(context).is_ok_and(|found| found.is_active)
    }

    pub(crate) fn refuse_destroyed_context(&mut self) -> Result {
        let top = self.top_context();
        if top.is_null() || self.is_active(top) {
            return Ok(());
        }
        let help = "keep the context retained until its last use, and retain it again after a reset";
        Err(Code::CONTEXT_IS_DESTROYED.misuse("the current context has been destroyed, released or reset", help))
    }

    /// Programs ask this to learn whether there is a current context.
    pub(crate) fn device_of(&mut self, context: Handle<Context>) -> Result<u32> {
        let context = if context.is_null() { self.top_context() } else { context };
        self.objects.contexts.get(context).map(|found| found.device as u32).map_err(|error| error.quietly())
    }

    pub(crate) fn set_current(&mut self, context: Handle<Context>) -> Result {
        if !context.is_null() {
            self.objects.contexts.get(context)?;
        }
        let stack = &mut self.thread().contexts;
        stack.pop();
        stack.extend(Some(context).filter(|context| !context.is_null()));
        Ok(())
    }

    pub(crate) fn push_context(&mut self, context: Handle<Context>) -> Result {
        self.check_context(context)?;
        self.thread().contexts.push(context);
        Ok(())
    }

    pub(crate) fn pop_context(&mut self) -> Result<Handle<Context>> {
        // Some programs pop until it fails, to empty the stack.
        Ok(self.thread().contexts.pop().ok_or(Code::INVALID_CONTEXT)?)
    }

    fn check_context(&self, context: Handle<Context>) -> Result {
        if context.is_null() {
            return Err(gpucheck_abi::Null("context").into());
        }
        self.objects.contexts.get(context).map(drop)
    }

    /// `is_partitioned` tells whether the program asked for a share of the device, or for one shared with graphics.
    pub(crate) fn create_context(&mut self, flags: u32, ordinal: i32, is_partitioned: bool) -> Result<Handle<Context>> {
        let device = self.device(ordinal)?;
        check_flags(flags, KNOWN_FLAGS)?;
        if is_partitioned {
            return Err(unsupported("a context with execution affinity or graphics interoperation", None));
        }
        self.sticky_error.map_or(Ok(()), Err)?;
        let context = self.objects.contexts.insert(Context { is_active: true, ..Context::new(device, flags) });
        self.thread().contexts.push(context);
        Ok(context)
    }

    pub(crate) fn destroy_context(&mut self, context: Handle<Context>) -> Result {
        self.check_context(context)?;
        if self.devices.iter().any(|device| device.primary == context) {
            let help = "give it up with `cuDevicePrimaryCtxRelease`";
            return Err(Code::INVALID_CONTEXT.misuse("a primary context cannot be destroyed", help));
        }
        self.deactivate(context)?;
        self.objects.contexts.remove(context)?;
        self.thread().contexts.pop_if(|top| *top == context);
        Ok(())
    }

    /// Destroys all that is in the context. The memory that it still holds has leaked.
    fn deactivate(&mut self, context: Handle<Context>) -> Result {
        if !self.is_active(context) {
            return Ok(());
        }
        let marks = self.marks_of_context(context);
        self.drain(&marks)?;
        self.destroy_streams_of(context);
        self.destroy_images_of(context)?;
        self.objects.events.remove_all(|event| event.context == context);
        for module in self.objects.modules.select(|module| module.context == context) {
            self.discard_module(module)?;
        }
        self.release_memory_of(context.owner());
        for other in self.objects.contexts.values_mut() {
            other.peers.remove(&context);
        }
        let context = self.objects.contexts.get_mut(context)?;
        *context = Context::new(context.device, context.flags);
        Ok(())
    }

    pub(crate) fn retain_primary(&mut self, ordinal: i32) -> Result<Handle<Context>> {
        let device = self.device(ordinal)?;
        let primary = self.devices[device].primary;
        if !self.is_active(primary) {
            self.sticky_error.map_or(Ok(()), Err)?;
        }
        self.objects.contexts.get_mut(primary)?.is_active = true;
        self.devices[device].retains += 1;
        Ok(primary)
    }

    pub(crate) fn release_primary(&mut self, ordinal: i32) -> Result {
        let index = self.device(ordinal)?;
        let device = &mut self.devices[index];
        device.retains = device.retains.checked_sub(1).ok_or_else(|| {
            let cause = format!("the primary context of device {ordinal} is released more often than it is retained");
            let error = Code::INVALID_CONTEXT.misuse(cause, "release it once for each `cuDevicePrimaryCtxRetain`");
            // After Numba's `close`, cuda.core does this as the interpreter frees it.
            if crate::host::python::is_ending() { error.quietly() } else { error }
        })?;
        if device.retains == 0 { self.reset_primary(ordinal) } else { Ok(()) }
    }

    pub(crate) fn reset_primary(&mut self, ordinal: i32) -> Result {
        self.deactivate(self.devices[self.device(ordinal)?].primary)
    }

    /// Its flags, and whether it is active.
    pub(crate) fn primary_state(&self, ordinal: i32) -> Result<(u32, bool)> {
        let primary = self.objects.contexts.get(self.devices[self.probe_device(ordinal)? as usize].primary)?;
        Ok((primary.flags, primary.is_active))
    }

    pub(crate) fn set_primary_flags(&mut self, ordinal: i32, flags: u32) -> Result {
        self.set_context_flags(self.devices[self.device(ordinal)?].primary, flags)
    }

    pub(crate) fn set_context_flags(&mut self, context: Handle<Context>, flags: u32) -> Result {
        check_flags(flags, KNOWN_FLAGS)?;
        let context = self.context_or_current(context)?;
        self.objects.contexts.get_mut(context)?.flags = flags;
        Ok(())
    }

    pub(crate) fn context_flags(&mut self) -> Result<u32> {
        Ok(self.current_context()?.flags | MAP_HOST)
    }

    pub(crate) fn set_cache_config(&mut self, config: u32) -> Result {
        check_choice("cache configuration", config, 0..=3)?;
        self.current_context()?.cache_config = config;
        Ok(())
    }

    pub(crate) fn limit(&mut self, limit: u32) -> Result<u64> {
        if limit as usize == SYNC_DEPTH && self.model.capability >= 90 {
            return Err(Code::UNSUPPORTED_LIMIT.into());
        }
        Ok(*self.current_context()?.limits.get(limit as usize).ok_or(Code::INVALID_VALUE)?)
    }

    pub(crate) fn set_limit(&mut self, limit: u32, value: u64) -> Result {
        self.limit(limit)?;
        let context = self.current_context()?;
        context.limits[limit as usize] = match limit as usize {
            STACK if value > MAX_STACK_BYTES => {
                let cause = format!("a stack of {value} bytes is over the limit of {MAX_STACK_BYTES} for a thread");
                return Err(invalid(cause, "keep large arrays in global memory"));
            }
            STACK => value.next_multiple_of(16),
            HEAP if context.has_used_heap && value != context.heap_bytes() => {
                let cause = "the device heap cannot be resized after a kernel has called `malloc`";
                return Err(invalid(cause, "set the limit before the first launch"));
            }
            _ => value,
        };
        Ok(())
    }

    pub(crate) fn synchronize_context(&mut self, context: Handle<Context>) -> Result {
        let context = self.context_or_current(context)?;
        self.refuse_while_context_captures(context)?;
        let marks = self.marks_of_context(context);
        self.wait_for(&marks)
    }

    /// Programs enable and disable blindly and ignore "already" and "not enabled", so none of these is a finding.
    pub(crate) fn set_peer_access(&mut self, peer: Handle<Context>, is_enabled: bool, flags: u32) -> Result {
        check_flags(flags, 0)?;
        let device = self.objects.contexts.get(peer)?.device;
        let context = self.current_context()?;
        let refusal = match is_enabled {
            true if context.device == device => Some(Code::PEER_ACCESS_UNSUPPORTED),
            true => (!context.peers.insert(peer)).then_some(Code::PEER_ACCESS_ALREADY_ENABLED),
            false => (!context.peers.remove(&peer)).then_some(Code::PEER_ACCESS_NOT_ENABLED),
        };
        refusal.map_or(Ok(()), |code| Err(code.into()))
    }
}
