//! A crate with ordinary tests. The pull request changes only `gpu/`, which starts as a copy of `commits/1-old-bug`.
#![cfg(test)]

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

fn launch(kernel: &str, length: usize) {
    let context = CudaContext::new(0).unwrap();
    let module = context.load_module(std::fs::read_to_string("gpu/kernels.ptx").unwrap().into()).unwrap();
    let (kernel, stream) = (module.load_function(kernel).unwrap(), context.default_stream());
    let mut data = stream.clone_htod(&vec![1; length]).unwrap();
    let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&kernel).arg(&mut data).launch(shape) }.unwrap();
    stream.synchronize().unwrap();
}

#[test]
fn clears() {
    launch("clear", std::env::var("SHOP_LENGTH").map_or(60, |length| length.parse().unwrap()));
}

#[test]
fn reverses() {
    launch("reverse", 64);
}
