//! A drop-in `libcudart` for CUDA 12 and 13, as a table over the simulated driver's calls.
//!
//! **Internal to gpucheck.** It has no Rust API. Its handles are the driver's own, so the two APIs mix as on hardware.

#![cfg(all(feature = "library", target_os = "linux"))]

mod error;
mod launch;
mod memory;
mod properties;
mod registry;
mod stubs;
mod table;

use std::ffi::CStr;
use std::sync::LazyLock;

/// The same code is linked under each soname, and a few calls changed their parameters in CUDA 13.
fn is_cuda_12() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: zeros are a valid `Dl_info`, and the name is the loader's own.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(is_cuda_12 as *const _, &mut info) != 0
                && CStr::from_ptr(info.dli_fname).to_bytes().ends_with(b".so.12")
        }
    });
    *ANSWER
}
