//! The process in which a capture is replayed.

/// Hands a capture's frames to the driver that this process was started with. False if it could not take them.
#[cfg(target_os = "linux")]
pub fn play_capture(frames: &[u8]) -> bool {
    type Replay = unsafe extern "C" fn(*const u8, usize) -> u32;
    // SAFETY: the library is our own, the symbol has that type, and null is `None`.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        let symbol = libc::dlsym(driver, gpucheck_report::protocol::REPLAY_SYMBOL.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<Replay>>(symbol)
            .is_some_and(|replay| replay(frames.as_ptr(), frames.len()) == 0)
    }
}

#[cfg(not(target_os = "linux"))]
pub fn play_capture(_: &[u8]) -> bool {
    false
}
