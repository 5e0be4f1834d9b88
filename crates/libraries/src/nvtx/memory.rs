//! NVTX's memory extension, `nvToolsExtMem.h`: its structures and its calls.

use std::sync::{Mutex, PoisonError};

use gpucheck_abi::interface::Annotation;

use super::Function;
use super::heaps::Heaps;
use super::permissions::{self, Permissions};
use crate::driver::gpucheck_layer_annotate as annotate;
use crate::{Ptr, Result, enter, misuse, unsupported};

const VIRTUAL_ADDRESS: u32 = 1;
const SUB_ALLOCATOR: u32 = 1;
const CUDA_STREAM: u32 = 2;

#[derive(Default)]
struct State {
    heaps: Heaps,
    permissions: Permissions,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Span {
    pub(super) bytes: u64,
    pub(super) address: u64,
}

impl Span {
    pub(super) fn end(self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}

/// The elements of a batch, each so many bytes after the last.
#[derive(Clone, Copy)]
#[repr(C)]
struct Elements {
    count: usize,
    size: usize,
    first: Ptr<u8>,
}

/// Each structure starts with its version and its size.
#[derive(Clone, Copy)]
#[repr(C)]
struct Batch<T> {
    version: u32,
    kind: u32,
    rest: T,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct HeapDescription {
    usage: u32,
    kind: u32,
    size: usize,
    range: Ptr<Span>,
}

/// The owner is a heap, or permissions. Only a heap's regions have `handles`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Owned {
    owner: u64,
    elements: Elements,
    handles: Ptr<u64>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Assignment {
    flags: u32,
    kind: u32,
    address: u64,
}

impl Elements {
    fn read<T: Copy>(self) -> Result<Vec<T>> {
        (0..self.count).map(|index| self.first.at(index.wrapping_mul(self.size)).cast().get()).collect()
    }
}

fn linear(kind: u32) -> Result {
    if kind == VIRTUAL_ADDRESS { Ok(()) } else { Err(unsupported("NVTX annotations of CUDA arrays")) }
}

pub(super) fn unknown(what: &str) -> crate::Error {
    misuse(None, format!("the {what} was never registered, or is gone"), "register it first, and unregister it once")
}

impl State {
    fn add_heap(&mut self, it: HeapDescription) -> Result<u64> {
        linear(it.kind)?;
        Ok(self.heaps.add(Some(it.range.get()?).filter(|_| it.usage == SUB_ALLOCATOR)))
    }

    fn add_regions(&mut self, Batch { kind, rest: Owned { owner, elements, handles }, .. }: Batch<Owned>) -> Result {
        linear(kind)?;
        elements.read::<Span>()?.into_iter().enumerate().try_for_each(|(index, region)| {
            handles.at(index).offer(region.address);
            self.heaps.add_region(owner, region)
        })
    }

    fn resize_region(&mut self, region: Span) -> Result {
        self.heaps.resize_region(region)?;
        self.permissions.follow(region.address, region.bytes > 0, &self.heaps);
        Ok(())
    }

    fn remove_regions(&mut self, addresses: Vec<u64>) -> Result {
        addresses.into_iter().try_for_each(|address| {
            self.permissions.follow(address, false, &self.heaps);
            self.heaps.remove_region(address)
        })
    }
}

/// Each row is a call's number in the extension's table. Every call starts with a domain, and gives a handle or nothing.
macro_rules! calls {
    (@answer) => { |()| 0 };
    (@answer $handle:ty) => { |handle: $handle| handle };
    ($($number:literal $name:ident($($parameter:ident: $type:ty),*) $(-> $handle:ty)? = |$state:pat_param| $body:expr;)*) => {
        pub(super) fn functions() -> Vec<(usize, Function)> {
            $(extern "C" fn $name(_domain: usize, $($parameter: $type),*) -> u64 {
                call(stringify!($name), &|$state| $body.map(calls!(@answer $($handle)?)))
            })*
            vec![$(($number, $name as Function)),*]
        }
    };
}

fn call(name: &'static str, body: &dyn Fn(&mut State) -> Result<u64>) -> u64 {
    static STATE: Mutex<Option<State>> = Mutex::new(None);
    let (mut state, mut answer) = (STATE.lock().unwrap_or_else(PoisonError::into_inner), u64::MAX);
    let _ = enter(name, &mut || body(state.get_or_insert_default()).map(|it| answer = it));
    answer
}

fn spans(batch: Ptr<Batch<Elements>>) -> Result<Vec<Span>> {
    batch.get().and_then(|batch| linear(batch.kind).and_then(|()| batch.rest.read()))
}

calls! {
    0 nvtxMemHeapRegister(heap: Ptr<Batch<HeapDescription>>) -> u64 = |state| state.add_heap(heap.get()?.rest);
    1 nvtxMemHeapUnregister(heap: u64) = |state| {
        let regions = state.heaps.regions_of(heap)?;
        state.heaps.remove(heap).and_then(|()| state.remove_regions(regions))
    };
    2 nvtxMemHeapReset(heap: u64) = |state| state.heaps.regions_of(heap).and_then(|all| state.remove_regions(all));
    3 nvtxMemRegionsRegister(batch: Ptr<Batch<Owned>>) = |state| state.add_regions(batch.get()?);
    4 nvtxMemRegionsResize(batch: Ptr<Batch<Elements>>) = |state| spans(batch)?.into_iter().try_for_each(|it| state.resize_region(it));
    5 nvtxMemRegionsUnregister(batch: Ptr<Batch<Elements>>) = |state| state.remove_regions(batch.get()?.rest.read()?);
    7 nvtxMemPermissionsAssign(batch: Ptr<Batch<Owned>>) = |State { heaps, permissions }| {
        let Owned { owner, elements, .. } = batch.get()?.rest;
        elements.read()?.into_iter().try_for_each(|Assignment { address, flags, .. }| permissions.assign(owner, address, flags, heaps))
    };
    8 nvtxMemPermissionsCreate(withheld: u32) -> u64 = |state| Ok(state.permissions.create(withheld as u8));
    9 nvtxMemPermissionsDestroy(set: u64) = |state| state.permissions.destroy(set);
    10 nvtxMemPermissionsReset(set: u64) = |state| state.permissions.reset(set);
    11 nvtxMemPermissionsBind(set: u64, scope: u32, strict: u32) = |state|
        if scope == CUDA_STREAM { state.permissions.bind(set, strict as u8, &state.heaps) } else { Ok(()) };
    12 nvtxMemPermissionsUnbind(scope: u32) = |_| {
        if scope == CUDA_STREAM {
            permissions::unbind();
        }
        Ok(())
    };
    13 nvtxMemCudaGetProcessWidePermissions() -> u64 = |_| Ok(permissions::PROCESS);
    14 nvtxMemCudaGetDeviceWidePermissions(device: u32) -> u64 = |_| Ok(permissions::FIRST_DEVICE + u64::from(device));
    15 nvtxMemCudaSetPeerAccess() = |_| crate::lack("nvtxMemCudaSetPeerAccess");
    16 nvtxMemCudaMarkInitialized(_stream: u64, _is_per_thread: u8, batch: Ptr<Batch<Elements>>) = |_|
        spans(batch).map(|all| all.into_iter().for_each(|it| annotate(Annotation::Written, it.address, it.bytes)));
}
