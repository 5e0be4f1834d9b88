//! A small cudarc library. Nothing in it knows about gpucheck: the tests check the very code that would ship.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaModule, CudaStream, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

/// Threads in a block, as in `kernels/ops.cu`.
const BLOCK: u32 = 64;

/// A device with one module of kernels loaded.
pub struct Gpu {
    pub stream: Arc<CudaStream>,
    pub module: Arc<CudaModule>,
}

impl Gpu {
    /// Loads this crate's kernels.
    pub fn new() -> Result<Self, DriverError> {
        Self::with_kernels(include_str!("../kernels/ops.ptx"))
    }

    pub fn with_kernels(ptx: &str) -> Result<Self, DriverError> {
        let context = CudaContext::new(0)?;
        Ok(Self { stream: context.default_stream(), module: context.load_module(Ptx::from_src(ptx))? })
    }

    /// `a * x + y`, element by element.
    pub fn saxpy(&self, a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>, DriverError> {
        assert_eq!(x.len(), y.len());
        let (kernel, n) = (self.module.load_function("saxpy")?, x.len() as u32);
        let (x, mut y) = (self.stream.clone_htod(x)?, self.stream.clone_htod(y)?);
        // SAFETY: the arguments match the kernel's, and both buffers hold `n` elements.
        unsafe { self.stream.launch_builder(&kernel).arg(&a).arg(&x).arg(&mut y).arg(&n).launch(covering(n)) }?;
        self.stream.clone_dtoh(&y)
    }

    pub fn sum(&self, values: &[f32]) -> Result<f32, DriverError> {
        let (kernel, n) = (self.module.load_function("block_sum")?, values.len() as u32);
        let values = self.stream.clone_htod(values)?;
        // SAFETY: the kernel writes every element before the download reads it.
        let mut sums = unsafe { self.stream.alloc::<f32>(covering(n).grid_dim.0 as usize) }?;
        // SAFETY: the arguments match the kernel's, and `sums` has one element for each block.
        unsafe { self.stream.launch_builder(&kernel).arg(&values).arg(&mut sums).arg(&n).launch(covering(n)) }?;
        Ok(self.stream.clone_dtoh(&sums)?.iter().sum())
    }

    /// How often each of the 256 byte values occurs.
    pub fn histogram(&self, bytes: &[u8]) -> Result<Vec<u32>, DriverError> {
        let (kernel, n) = (self.module.load_function("histogram")?, bytes.len() as u32);
        let (bytes, mut bins) = (self.stream.clone_htod(bytes)?, self.stream.alloc_zeros::<u32>(256)?);
        // SAFETY: the arguments match the kernel's, and there is a bin for every byte value.
        unsafe { self.stream.launch_builder(&kernel).arg(&bytes).arg(&mut bins).arg(&n).launch(covering(n)) }?;
        self.stream.clone_dtoh(&bins)
    }
}

/// Enough whole blocks for one thread per element.
pub fn covering(elements: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (elements.div_ceil(BLOCK).max(1), 1, 1), block_dim: (BLOCK, 1, 1), shared_mem_bytes: 0 }
}

/// The manual's Rust examples compile.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
