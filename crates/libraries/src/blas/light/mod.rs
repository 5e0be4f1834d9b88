//! cuBLASLt: its calls, and its descriptors, which are plain tables of attributes.

mod epilogue;
mod matmul;

use std::collections::BTreeMap;
use std::ffi::c_char;

use gpucheck_abi::exports;

use self::matmul::{Matmul, attribute, layout};
use super::{INVALID_VALUE, NOT_INITIALIZED, enter, status};
use crate::handles::Handles;
use crate::{Ptr, Result, context, misuse};

const VERSION: usize = 130_000;

static HANDLES: Handles<()> = Handles::new(NOT_INITIALIZED);
static DESCRIPTORS: Handles<Descriptor> = Handles::new(INVALID_VALUE);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Sort {
    Operation,
    Layout,
    Preference,
}

/// What is not set is zero.
#[derive(Clone)]
struct Descriptor(Sort, BTreeMap<u32, u64>);

impl Descriptor {
    fn create(sort: Sort, values: &[(u32, u64)], out: Ptr<u64>) -> Result {
        out.set(DESCRIPTORS.insert(Self(sort, values.iter().copied().collect())))
    }

    fn of(handle: u64, sort: Sort) -> Result<Self> {
        let found = Some(DESCRIPTORS.with(handle, |it| it.clone())?).filter(|it| it.0 == sort);
        found.ok_or_else(|| misuse(None, format!("the descriptor is no {sort:?}"), "check the order of the arguments"))
    }

    fn get(&self, attribute: u32) -> u64 {
        self.1.get(&attribute).copied().unwrap_or(0)
    }
}

/// The size of an attribute, from "cuBLASLt Datatypes Reference". None for one that is newer than we are.
fn size_of_attribute(sort: Sort, attribute: u32) -> Option<usize> {
    match (sort, attribute) {
        (Sort::Operation, 25) => Some(1),
        (Sort::Operation, 0..=7 | 15 | 22 | 26 | 31..=35 | 37) | (Sort::Layout, 0 | 1 | 5 | 8) => Some(4),
        (Sort::Operation, 8 | 10..=14 | 17..=21 | 23 | 24 | 36) | (Sort::Layout, 2..=4 | 6 | 7) => Some(8),
        (Sort::Preference, 0 | 3 | 5..=9) => Some(4),
        (Sort::Preference, 1 | 12) => Some(8),
        _ => None,
    }
}

fn check_size(sort: Sort, attribute: u32, given: usize) -> Result<usize> {
    match size_of_attribute(sort, attribute) {
        None => Err(crate::unsupported(format!("attribute {attribute} of cuBLASLt's {sort:?} descriptor"))),
        Some(size) if size == given => Ok(size),
        Some(size) => {
            let cause = format!("attribute {attribute} has {size} bytes, and `sizeInBytes` is {given}");
            Err(misuse(None, cause, "pass a value of the type that the manual gives for it"))
        }
    }
}

fn set(handle: u64, sort: Sort, attribute: u32, from: Ptr<u8>, size: usize) -> Result {
    Descriptor::of(handle, sort)?;
    let value = from.list(check_size(sort, attribute, size)?)?.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte));
    DESCRIPTORS.with(handle, |it| _ = it.1.insert(attribute, value))
}

/// With no room it only tells the size.
fn get(handle: u64, sort: Sort, attribute: u32, to: Ptr<u8>, room: usize, written: Ptr<usize>) -> Result {
    let value = Descriptor::of(handle, sort)?.get(attribute).to_le_bytes();
    written.offer(check_size(
        sort,
        attribute,
        if room == 0 { size_of_attribute(sort, attribute).unwrap_or(0) } else { room },
    )?);
    value.into_iter().take(room).enumerate().try_for_each(|(index, byte)| to.at(index).set(byte))
}

/// `cublasLtMatmulHeuristicResult_t`: one algorithm, which needs no workspace and has succeeded.
type Heuristic = [u64; 12];

exports! {
    enter, |sort|
    [cublasLtCreate] (out: Ptr<u64>) => context::bind().and_then(|()| out.set(HANDLES.insert(())))?;
    [cublasLtDestroy] (h: u64) => HANDLES.remove(h)?;
    [cublasLtLoggerSetLevel, cublasLtLoggerSetMask, cublasLtLoggerSetCallback, cublasLtLoggerSetFile,
        cublasLtLoggerOpenFile, cublasLtLoggerForceDisable, cublasLtHeuristicsCacheSetCapacity] () => ();

    [cublasLtMatmulDescCreate] (out: Ptr<u64>, compute: u32, scale: u32)
        => Descriptor::create(Sort::Operation, &attribute::defaults(compute, scale), out)?;
    [cublasLtMatrixLayoutCreate] (out: Ptr<u64>, element: u32, rows: u64, columns: u64, leading: u64)
        => Descriptor::create(Sort::Layout, &layout::defaults(element, [rows, columns], leading), out)?;
    [cublasLtMatmulPreferenceCreate] (out: Ptr<u64>) => Descriptor::create(Sort::Preference, &[], out)?;
    [cublasLtMatmulDescDestroy, cublasLtMatrixLayoutDestroy, cublasLtMatmulPreferenceDestroy] (it: u64)
        => if it != 0 { DESCRIPTORS.remove(it)? };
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
