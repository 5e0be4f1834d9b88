//! Drop-in `libnvrtc` and `libnvJitLink`, which pass every call on to NVIDIA's. They see to it that findings have source
//! lines, and that the driver can find the PTX that a cubin was made from.
//!
//! **Internal to gpucheck.** It has no Rust API. It adds line information and the CUDA headers to each compile, saves
//! the sources for the runner, and rewrites the PTX's `.file` lines to name them. NVRTC gets the program's own text and
//! name, so its log, `__FILE__` and line numbers are what they would be without us.

#![cfg(target_os = "linux")]
#![allow(non_snake_case)]

mod c;
mod files;
mod jitlink;
mod nvrtc;
mod real;
