//! Drop-in `libcudart`, cuBLAS, cuRAND, NCCL and NVTX, as tables over the simulated driver's calls.
//!
//! **Internal to gpucheck.** It has no Rust API. It is linked once for each library, with that library's exports. It never links
//! the simulator, which would give it a device of its own. The libraries compute on the host, in a stream's order, and the
//! driver checks each read and write.

#![cfg(target_os = "linux")]

mod blas;
mod context;
mod driver;
mod element;
mod enter;
mod handles;
mod nccl;
mod nvtx;
mod operand;
mod overlap;
mod pointer;
mod random;
mod runtime;
mod sobol;

use self::enter::{Error, Result, enter, lack, misuse, unsupported};
use self::pointer::Ptr;
