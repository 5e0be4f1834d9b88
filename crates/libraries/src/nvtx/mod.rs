//! NVTX, both as the library of its first versions and as the tool that the headers of version 3 look for.

#![allow(non_snake_case)]

mod heaps;
mod memory;
mod permissions;
mod ranges;

use std::ffi::c_int;

use self::ranges::*;
use crate::Ptr;

type Function = *const ();

/// `NvtxExportTableCallbacks`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Callbacks {
    size: usize,
    table_of: extern "C" fn(module: u32, table: &mut Ptr<Ptr<Function>>, size: &mut u32) -> c_int,
}

/// Fills the program's tables. What it leaves empty does nothing.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(export_table: extern "C" fn(u32) -> Ptr<Callbacks>) -> c_int {
    const CALLBACKS: u32 = 1;
    // By `NvtxCallbackModule` and the number in it.
    let functions: [(u32, u32, Function); 16] = [
        (1, 4, nvtxRangeStartEx as _),
        (1, 5, nvtxRangeStartA as _),
        (1, 6, nvtxRangeStartW as _),
        (1, 7, nvtxRangeEnd as _),
        (1, 8, nvtxRangePushEx as _),
        (1, 9, nvtxRangePushA as _),
        (1, 10, nvtxRangePushW as _),
        (1, 11, nvtxRangePop as _),
        (5, 2, nvtxDomainRangeStartEx as _),
        (5, 3, nvtxDomainRangeEnd as _),
        (5, 4, nvtxDomainRangePushEx as _),
        (5, 5, nvtxDomainRangePop as _),
        (5, 10, nvtxDomainRegisterStringA as _),
        (5, 11, nvtxDomainRegisterStringW as _),
        (5, 12, nvtxDomainCreateA as _),
        (5, 13, nvtxDomainCreateW as _),
    ];
    let Some(callbacks) = export_table(CALLBACKS).if_any() else { return 0 };
    for (module, number, function) in functions {
        let (mut table, mut size) = (Ptr::NULL, 0);
        if (callbacks.table_of)(module, &mut table, &mut size) != 0 && number < size {
            table.at(number as usize).if_any().inspect(|slot| slot.offer(function));
        }
    }
    1
}

/// `nvtxExtModuleInfo_t`, as far as its first segment.
#[derive(Clone, Copy)]
#[repr(C)]
struct Extension {
    version: [u16; 2],
    module: [u16; 2],
    segments: usize,
    first: Ptr<Segment>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Segment {
    id: usize,
    count: usize,
    slots: Ptr<Function>,
}

#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(extension: Ptr<Extension>) -> c_int {
    const MEMORY: [u16; 2] = [1, 0x0102];
    let extension = extension.if_any().filter(|it| it.module == MEMORY && it.segments > 0);
    if let Some(segment) = extension.and_then(|it| it.first.if_any()) {
        let functions = memory::functions().into_iter().filter(|&(number, _)| number < segment.count);
        functions.for_each(|(number, function)| segment.slots.at(number).offer(function));
    }
    1
}

/// What only a profiler would show.
macro_rules! idle {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            0
        }
    )*};
}

idle! {
    nvtxInitialize nvtxMarkA nvtxMarkW nvtxMarkEx nvtxDomainMarkEx nvtxDomainDestroy nvtxDomainResourceCreate
    nvtxDomainResourceDestroy nvtxDomainNameCategoryA nvtxDomainNameCategoryW nvtxNameCategoryA nvtxNameCategoryW
    nvtxNameOsThreadA nvtxNameOsThreadW nvtxNameCuDeviceA nvtxNameCuDeviceW nvtxNameCuContextA nvtxNameCuContextW
    nvtxNameCuStreamA nvtxNameCuStreamW nvtxNameCuEventA nvtxNameCuEventW nvtxNameCudaDeviceA nvtxNameCudaDeviceW
    nvtxNameCudaStreamA nvtxNameCudaStreamW nvtxNameCudaEventA nvtxNameCudaEventW
}
