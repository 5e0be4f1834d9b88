//! PTX out of a fatbin or a cubin.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop((gpucheck_ptx::fatbin::ptx(bytes, 80), gpucheck_ptx::cubin::ptx(bytes))));
