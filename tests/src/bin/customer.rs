//! A shipped program, for the recorder's tests. Each argument is a thing to do.

use cudarc::driver::{CudaContext, DevicePtr, DriverError, LaunchConfig, PushKernelArg, sys};

/// No capture at the default level may hold this.
const SECRET: f32 = f32::from_le_bytes(*b"SECR");

fn main() -> Result<(), DriverError> {
    let steps: Vec<String> = std::env::args().skip(1).collect();
    if let Some(path) = steps.iter().find_map(|step| step.strip_prefix("record=")) {
        let path = std::ffi::CString::new(path).unwrap();
        // SAFETY: the function has this type.
        let record =
            unsafe { sys::culib().get::<extern "C" fn(*const std::ffi::c_char, i32) -> i32>(b"gpucheck_record") };
        assert_eq!(record.unwrap()(path.as_ptr(), 0), 1);
    }
    let context = CudaContext::new(0)?;
    let (stream, module) =
        (context.default_stream(), context.load_module(include_str!("../../kernels/customer.ptx").into())?);
    let [scale, gather, follow, far, append] =
        ["scale", "gather", "follow", "far", "append"].map(|name| module.load_function(name).unwrap());
    // So that a replay, which makes only the last of these, has other addresses.
    for _ in 0..if steps.contains(&"churn".to_owned()) { 20_000 } else { 0 } {
        stream.alloc_zeros::<u8>(1)?;
    }
    let (table, mut out) = (stream.clone_htod(&[SECRET; 100])?, stream.alloc_zeros::<f32>(100)?);
    let [table_at, out_at] = [&table, &out].map(|buffer| buffer.device_ptr(&stream).0);
    let shape = |threads| LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: these faults are the point, and the driver is the simulator.
    let scale =
        |data: u64, n: i32| unsafe { stream.launch_builder(&scale).arg(&data).arg(&n).launch(shape(128)) }.map(drop);
    for step in &steps {
        match &**step {
            "work" => (0..10_000).try_for_each(|_| scale(out_at, 100).and_then(|()| stream.synchronize()))?,
            "wild" => scale(0x5a5a_5a5a_5a50, 100)?,
            "host" => scale(steps.as_ptr() as u64, 1)?,
            "freed" => scale(stream.alloc_zeros::<f32>(100).map(|gone| gone.device_ptr(&stream).0)?, 100)?,
            "overrun" => scale(out_at, 101)?,
            "gather" | "bad-index" => {
                // SAFETY: the host fills it, with no call that the recorder could see.
                let mut index = unsafe { context.alloc_unified::<i32>(32, true) }?;
                index.as_mut_slice()?.fill(99);
                index.as_mut_slice()?[17] += i32::from(step == "bad-index");
                // SAFETY: as for `scale`.
                unsafe { stream.launch_builder(&gather).arg(&index).arg(&table).arg(&mut out).launch(shape(32)) }?;
            }
            "far" => {
                // SAFETY: as for `scale`.
                unsafe { stream.launch_builder(&far).arg(&(out_at - (4 << 22))).arg(&(1 << 22)).launch(shape(100)) }?;
            }
            "reset-counter" => {
                // SAFETY: as for `gather`.
                let mut count = unsafe { context.alloc_unified::<i32>(1, true) }?;
                for _ in 0..2 {
                    count.as_mut_slice()?[0] = 0;
                    // SAFETY: as for `scale`.
                    unsafe { stream.launch_builder(&append).arg(&mut count).arg(&mut out).launch(shape(100)) }?;
                }
            }
            "follow" => {
                let tables = stream.clone_htod(&[table_at + 4])?;
                // SAFETY: as for `scale`.
                unsafe { stream.launch_builder(&follow).arg(&tables).arg(&mut out).launch(shape(99)) }?;
            }
            // SAFETY: it only ends this process.
            "kill" => assert_eq!(unsafe { libc::raise(libc::SIGKILL) }, 0),
            "fail" => std::process::exit(7),
            _ => {}
        }
    }
    println!("{}", stream.clone_dtoh(&out)?[0]);
    Ok(())
}
