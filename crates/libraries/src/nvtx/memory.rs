//! NVTX's memory extension, `nvToolsExtMem.h`: heaps, their regions, and permissions. A region's handle is its address.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use gpucheck_abi::interface::{Annotation, Scope};

use super::Function;
use crate::driver::gpucheck_layer_annotate as annotate;
use crate::{Ptr, Result, enter, misuse, unsupported};

const VIRTUAL_ADDRESS: u32 = 1;
const SUB_ALLOCATOR: u32 = 1;
const ALL_RIGHTS: u8 = 7;
const RESET: u32 = 8;
const CUDA_STREAM: u32 = 2;
/// The handle of the process's permissions is 0, and a device's are from here on.
const FIRST_DEVICE: u64 = 1 << 32;

#[derive(Default)]
struct State {
    last_handle: u64,
    heaps: BTreeMap<u64, Heap>,
    /// By address: the size, and the handle of the heap.
    regions: BTreeMap<u64, (u64, u64)>,
    /// Those that count once they are bound.
    sets: BTreeMap<u64, Set>,
    /// The scopes that have been given permissions, by their handles.
    scopes: BTreeMap<u64, Scope>,
}

#[derive(Clone, Copy)]
struct Heap {
    range: Span,
    /// Only its regions may be used.
    is_pool: bool,
}

#[derive(Default)]
struct Set {
    withheld: u8,
    /// By address: a size and its rights.
    regions: BTreeMap<u64, (u64, u8)>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Span {
    bytes: u64,
    address: u64,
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

fn unknown(what: &str) -> crate::Error {
    misuse(None, format!("the {what} was never registered, or is gone"), "register it first, and unregister it once")
}

impl State {
    fn new_handle(&mut self) -> u64 {
        self.last_handle += 1;
        self.last_handle
    }

    fn add_heap(&mut self, it: HeapDescription) -> Result<u64> {
        linear(it.kind)?;
        let (heap, handle) = (Heap { range: it.range.get()?, is_pool: it.usage == SUB_ALLOCATOR }, self.new_handle());
        heap.is_pool.then(|| annotate(Annotation::Heap { is_pool: true }, heap.range.address, heap.range.bytes));
        self.heaps.insert(handle, heap);
        Ok(handle)
    }

    fn empty_heap(&mut self, handle: u64, is_gone: bool) -> Result {
        let Heap { range, is_pool } = *self.heaps.get(&handle).ok_or_else(|| unknown("heap"))?;
        let inside = self.regions.range(range.address..=range.address.saturating_add(range.bytes));
        let own: Vec<u64> = inside.filter(|(_, region)| region.1 == handle).map(|(&address, _)| address).collect();
        // Its bytes are the program's again, with what they hold.
        is_gone.then(|| self.heaps.remove(&handle));
        own.into_iter().try_for_each(|address| self.remove_region(address))?;
        (is_gone && is_pool).then(|| annotate(Annotation::Heap { is_pool: false }, range.address, range.bytes));
        Ok(())
    }

    fn is_pool(&self, heap: u64) -> bool {
        self.heaps.get(&heap).is_some_and(|heap| heap.is_pool)
    }

    fn add_regions(&mut self, Owned { owner, elements, handles }: Owned) -> Result {
        if owner != 0 && !self.heaps.contains_key(&owner) {
            return Err(unknown("heap"));
        }
        for (index, Span { address, bytes }) in elements.read()?.into_iter().enumerate() {
            self.is_pool(owner).then(|| annotate(Annotation::Mark, address, bytes));
            self.regions.insert(address, (bytes, owner));
            handles.at(index).offer(address);
        }
        Ok(())
    }

    fn resize_region(&mut self, Span { address, bytes }: Span) -> Result {
        let region = self.regions.get_mut(&address).ok_or_else(|| unknown("region"))?;
        let (old, heap) = std::mem::replace(region, (bytes, region.1));
        let (change, bytes) = if bytes == 0 { (Annotation::Release, old) } else { (Annotation::Resize, bytes) };
        self.is_pool(heap).then(|| annotate(change, address, bytes));
        Ok(())
    }

    /// An empty region may have had the address of the next.
    fn remove_region(&mut self, address: u64) -> Result {
        let (bytes, heap) = self.regions.remove(&address).unwrap_or_default();
        self.is_pool(heap).then(|| annotate(Annotation::Release, address, bytes));
        self.scopes
            .values()
            .filter(|_| bytes > 0)
            .for_each(|&scope| annotate(Annotation::Forget { scope }, address, bytes));
        self.sets.values_mut().for_each(|set| _ = set.regions.remove(&address));
        Ok(())
    }

    /// None for a set.
    fn scope(&mut self, handle: u64) -> Option<Scope> {
        let device = handle.checked_sub(FIRST_DEVICE).map(|device| Scope::Device(device as u32));
        device.or((handle == 0).then_some(Scope::Process)).inspect(|&scope| _ = self.scopes.insert(handle, scope))
    }

    fn set(&mut self, handle: u64) -> Result<&mut Set> {
        self.sets.get_mut(&handle).ok_or_else(|| unknown("set of permissions"))
    }

    fn assign(&mut self, handle: u64, Assignment { flags, address, .. }: Assignment) -> Result {
        let (bytes, rights) = (self.regions.get(&address).map_or(0, |it| it.0), flags as u8 & ALL_RIGHTS);
        match (self.scope(handle), flags & RESET != 0) {
            (Some(scope), false) => annotate(Annotation::Permit { scope, rights }, address, bytes),
            (Some(scope), true) => annotate(Annotation::Forget { scope }, address, bytes),
            (None, false) => _ = self.set(handle)?.regions.insert(address, (bytes, rights)),
            (None, true) => _ = self.set(handle)?.regions.remove(&address),
        }
        Ok(())
    }

    fn reset(&mut self, handle: u64) -> Result {
        match self.scope(handle) {
            Some(scope) => annotate(Annotation::Clear { scope, withheld: 0 }, 0, 0),
            None => self.set(handle)?.regions.clear(),
        }
        Ok(())
    }

    fn create_set(&mut self, withheld: u8) -> u64 {
        let handle = self.new_handle();
        self.sets.insert(handle, Set { withheld: withheld & ALL_RIGHTS, ..Set::default() });
        handle
    }

    fn bind(&mut self, handle: u64, strict: u8) -> Result {
        let (set, scope) = (self.set(handle)?, Scope::Thread);
        annotate(Annotation::Clear { scope, withheld: (set.withheld | strict) & ALL_RIGHTS }, 0, 0);
        set.regions
            .iter()
            .for_each(|(&at, &(bytes, rights))| annotate(Annotation::Permit { scope, rights }, at, bytes));
        Ok(())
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
    1 nvtxMemHeapUnregister(heap: u64) = |state| state.empty_heap(heap, true);
    2 nvtxMemHeapReset(heap: u64) = |state| state.empty_heap(heap, false);
    3 nvtxMemRegionsRegister(batch: Ptr<Batch<Owned>>) = |state| linear(batch.get()?.kind).and_then(|()| state.add_regions(batch.get()?.rest));
    4 nvtxMemRegionsResize(batch: Ptr<Batch<Elements>>) = |state| spans(batch)?.into_iter().try_for_each(|it| state.resize_region(it));
    5 nvtxMemRegionsUnregister(batch: Ptr<Batch<Elements>>) = |state|
        batch.get()?.rest.read()?.into_iter().try_for_each(|address| state.remove_region(address));
    7 nvtxMemPermissionsAssign(batch: Ptr<Batch<Owned>>) = |state| {
        let Owned { owner, elements, .. } = batch.get()?.rest;
        elements.read()?.into_iter().try_for_each(|it| state.assign(owner, it))
    };
    8 nvtxMemPermissionsCreate(withheld: u32) -> u64 = |state| Ok(state.create_set(withheld as u8));
    9 nvtxMemPermissionsDestroy(set: u64) = |state| state.sets.remove(&set).map(drop).ok_or_else(|| unknown("set of permissions"));
    10 nvtxMemPermissionsReset(set: u64) = |state| state.reset(set);
    11 nvtxMemPermissionsBind(set: u64, scope: u32, strict: u32) = |state| if scope == CUDA_STREAM { state.bind(set, strict as u8) } else { Ok(()) };
    12 nvtxMemPermissionsUnbind(scope: u32) = |_| {
        (scope == CUDA_STREAM).then(|| annotate(Annotation::Clear { scope: Scope::Thread, withheld: 0 }, 0, 0));
        Ok(())
    };
    13 nvtxMemCudaGetProcessWidePermissions() -> u64 = |_| Ok(0);
    14 nvtxMemCudaGetDeviceWidePermissions(device: u32) -> u64 = |_| Ok(FIRST_DEVICE + u64::from(device));
    15 nvtxMemCudaSetPeerAccess() = |_| crate::lack("nvtxMemCudaSetPeerAccess");
    16 nvtxMemCudaMarkInitialized(_stream: u64, _is_per_thread: u8, batch: Ptr<Batch<Elements>>) = |_|
        spans(batch).map(|all| all.into_iter().for_each(|it| annotate(Annotation::Written, it.address, it.bytes)));
}
