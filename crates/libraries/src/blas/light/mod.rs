//! cuBLASLt's calls.

mod descriptor;
mod epilogue;
mod layout;
mod matmul;

use std::ffi::c_char;

use gpucheck_abi::exports;

use self::descriptor::Attribute::*;
use self::descriptor::{Descriptor, Sort, get, set};
use self::matmul::Matmul;
use super::{NOT_INITIALIZED, enter, status};
use crate::handles::Handles;
use crate::{Ptr, context};

const VERSION: usize = 130_000;

static HANDLES: Handles<()> = Handles::new(NOT_INITIALIZED);

/// `cublasLtMatmulHeuristicResult_t`: one algorithm, which needs no workspace and has succeeded.
type Heuristic = [u64; 12];

exports! {
    enter, |sort|
    [cublasLtCreate] (out: Ptr<u64>) => context::bind().and_then(|()| out.set(HANDLES.insert(())))?;
    [cublasLtDestroy] (h: u64) => HANDLES.remove(h)?;
    [cublasLtLoggerSetLevel, cublasLtLoggerSetMask, cublasLtLoggerSetCallback, cublasLtLoggerSetFile,
        cublasLtLoggerOpenFile, cublasLtLoggerForceDisable, cublasLtHeuristicsCacheSetCapacity] () => ();

    [cublasLtMatmulDescCreate] (out: Ptr<u64>, compute: u32, scale: u32)
        => Descriptor::create(Sort::Operation, &[(COMPUTE_TYPE, compute.into()), (SCALE_TYPE, scale.into())], out)?;
    [cublasLtMatrixLayoutCreate] (out: Ptr<u64>, element: u32, rows: u64, columns: u64, leading: u64)
        => Descriptor::create(Sort::Layout, &[(TYPE, element.into()), (ROWS, rows), (COLS, columns), (LD, leading)], out)?;
    [cublasLtMatmulPreferenceCreate] (out: Ptr<u64>) => Descriptor::create(Sort::Preference, &[], out)?;
    [cublasLtMatmulDescDestroy, cublasLtMatrixLayoutDestroy, cublasLtMatmulPreferenceDestroy] (it: u64)
        => Descriptor::destroy(it)?;
    [cublasLtMatmulDescSetAttribute = Sort::Operation, cublasLtMatrixLayoutSetAttribute = Sort::Layout,
        cublasLtMatmulPreferenceSetAttribute = Sort::Preference] (it: u64, attribute: u32, from: Ptr<u8>, size: usize)
        => set(it, sort, attribute, from, size)?;
    [cublasLtMatmulDescGetAttribute = Sort::Operation, cublasLtMatrixLayoutGetAttribute = Sort::Layout,
        cublasLtMatmulPreferenceGetAttribute = Sort::Preference]
        (it: u64, attribute: u32, to: Ptr<u8>, room: usize, written: Ptr<usize>)
        => get(it, sort, attribute, to, room, written)?;

    [cublasLtMatmulAlgoCheck] (_h: u64, operation: u64, a: u64, b: u64, c: u64, d: u64, _algo: u64, out: Ptr<Heuristic>)
        => Matmul::of(operation, [a, b, c, d]).and_then(|_| out.set([0; 12]))?;
    [cublasLtMatmulAlgoGetHeuristic, cublasLtMatmulAlgoGetHeuristicForStream]
        (_h: u64, operation: u64, a: u64, b: u64, c: u64, d: u64, _wishes: u64, _most: i32, out: Ptr<Heuristic>, count: Ptr<i32>)
        => Matmul::of(operation, [a, b, c, d]).and_then(|_| out.set([0; 12])).and_then(|()| count.set(1))?;
    // A handle of cuBLAS's own serves too, and that library's are not known here.
    [cublasLtMatmul]
        (_h: u64, operation: u64, alpha: Ptr<u8>, a: u64, la: u64, b: u64, lb: u64, beta: Ptr<u8>, c: u64, lc: u64, d: u64,
         ld: u64, _algo: u64, workspace: u64, workspace_bytes: u64, stream: u64)
        => Matmul::of(operation, [la, lb, lc, ld])?.run([alpha, beta], [a, b, c, d], (workspace, workspace_bytes), stream)?;
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    VERSION
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetStatusName(code: u32) -> *const c_char {
    status(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetStatusString(code: u32) -> *const c_char {
    status(code).as_ptr()
}
