//! A first GPU test. `cargo gpucheck` runs it with no GPU. To see a report, launch with `101` in place of `100`.

use cudarc::driver::{CudaDevice, DriverError, LaunchAsync, LaunchConfig};
use cudarc::nvrtc::Ptx;
use gpucheck_runtime::gpu_test;

#[gpu_test]
fn doubles_each_element() -> Result<(), DriverError> {
    let device = CudaDevice::new(0)?;
    device.load_ptx(Ptx::from_src(include_str!("gpucheck/double.ptx")), "double", &["double_each"])?;
    let kernel = device.get_func("double", "double_each").unwrap();

    let mut data = device.htod_sync_copy(&[21_i32; 100])?;
    // SAFETY: the arguments match the kernel's, and the buffer has 100 elements.
    unsafe { kernel.launch(LaunchConfig::for_num_elems(100), (&mut data, 100)) }?;

    assert_eq!(device.dtoh_sync_copy(&data)?, [42; 100]);
    Ok(())
}
