//! What the compilers' shims, the driver, the runner and the subcommand must agree on: where NVIDIA's compilers are, and how
//! the shims' records reach the others.
//!
//! **Internal to gpucheck**, with no stable API. It never loads or runs what it finds.

#![forbid(unsafe_code)]

pub mod records;
mod registers;
mod search;
pub mod store;

pub use registers::Assembler;
pub use search::{Current, NVRTC_ONLY_FOLDER, Nvrtc, Search, WHEEL_ROOT, is_stand_in, library_folders};
