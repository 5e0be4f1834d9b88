//! A drop-in `libcuda`: the CUDA driver's C ABI as a table over the simulator. It never decides a verdict.
//!
//! **Internal to gpucheck.** It has no Rust API: a library that links this crate exports the table.
//!
//! A call comes in through `abi`, which checks its pointers and opens a `Session` on the process's one `Driver`. The
//! files of `api` each add the calls of one area, in safe Rust. `host` is all that touches the process itself.

#![cfg(all(feature = "library", target_os = "linux"))]

mod abi;
mod api;
mod driver;
mod error;
mod handle;
mod host;
mod layer;
mod lifetime;
mod marks;
mod model;
mod session;
