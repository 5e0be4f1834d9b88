//! A first GPU test. `cargo gpucheck` runs it with no GPU. To see a report, pass `&101` in place of `&100`.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use gpucheck_runtime::gpu_test;

#[gpu_test]
fn doubles_each_element() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let module = context.load_module(Ptx::from_src(include_str!("gpucheck/double.ptx")))?;
    let kernel = module.load_function("double_each")?;
    let stream = context.default_stream();

    let mut data = stream.alloc_zeros::<i32>(100)?;
    stream.memcpy_htod(&[21; 100], &mut data)?;
    let shape = LaunchConfig::for_num_elems(100);
    // SAFETY: the arguments match the kernel's, and the buffer has 100 elements.
    unsafe { stream.launch_builder(&kernel).arg(&mut data).arg(&100).launch(shape) }?;

    let mut doubled = [0; 100];
    stream.memcpy_dtoh(&data, &mut doubled)?;
    stream.synchronize()?;
    assert_eq!(doubled, [42; 100]);
    Ok(())
}
