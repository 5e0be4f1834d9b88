//! NVTX's ranges. `tests/cuda/annotated.cu` has its annotations of memory.

use cudarc::driver::sys::cuMemsetD8_v2;
use cudarc::nvtx::{Event, result, scoped_range};
use gpucheck_runtime::gpu_test;

use crate::{assert_found, at, start};

#[gpu_test]
fn a_finding_names_the_ranges_that_are_open() {
    let buffer = start().0.alloc_zeros::<u8>(4).unwrap();
    buffer.stream().synchronize().unwrap();
    let _epoch = scoped_range("epoch");
    drop(Event::message("over").range());
    assert_eq!([result::range_push("step"), result::range_push("load"), result::range_pop()], [0, 1, 1]);
    // SAFETY: the simulator checks the access, which is the point.
    unsafe { cuMemsetD8_v2(at::<_, u8>(&buffer) as u64, 0, 5) };
    assert_found("out-of-bounds", "in the NVTX range `epoch` > `step`");
}
