//! NVTX as a library. `tests/python/ranges.py` and `tests/cuda/annotated.cu` show what it does to findings.

use cudarc::nvtx::result::{range_pop, range_push};
use cudarc::nvtx::{mark, scoped_range};
use gpucheck_runtime::gpu_test;

#[gpu_test]
fn a_stack_of_ranges_tells_its_depth() {
    let _buffer = crate::start().0.alloc_zeros::<u8>(4).unwrap();
    let _apart = scoped_range("epoch");
    mark("start");
    assert_eq!([range_push("step"), range_push("load"), range_pop(), range_pop(), range_pop()], [0, 1, 1, 0, -1]);
}
