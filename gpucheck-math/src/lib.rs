//! Drop-in cuBLAS and cuRAND. The host computes, in a stream's order, and the driver checks each read and write.
//!
//! **Internal to gpucheck.** It has no Rust API. It is linked once for each library, with that library's exports.

#![cfg(all(feature = "library", target_os = "linux"))]

mod blas;
mod element;
mod handles;
mod operand;
mod random;
