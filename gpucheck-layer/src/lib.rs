//! What a library above the simulated driver, such as `libcudart`, needs of it.
//!
//! **Internal to gpucheck**, with no stable API. Such a library makes ordinary driver calls with [`cu!`], and three
//! private ones, whose types are in [`interface`]. It never links the simulator, which would give it a device of its own.

pub mod context;
pub mod copy;
mod driver;
mod export;
pub mod interface;

pub use self::driver::{Ptr, Word, call, compute};
pub use self::export::{Error, Result, enter, misuse, unsupported};
