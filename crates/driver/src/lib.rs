//! A drop-in `libcuda`: the CUDA driver's C ABI as a table over the simulator. It never decides a verdict.
//!
//! **Internal to gpucheck.** It has no Rust API: a library that links this crate exports the table.
//!
//! A call comes in through `abi`, which checks its pointers and opens a `Session` on the process's one `Driver`. The
//! files of `api` each add the calls of one area, in safe Rust. `host` is all that touches the process itself.

#![cfg(target_os = "linux")]

mod abi;
mod access;
mod adapters;
mod annotations;
mod api;
mod driver;
mod error;
mod handle;
mod host;
mod layer;
mod leaks;
mod lifetime;
mod marks;
mod model;
mod ranges;
mod session;
mod watcher;

/// Replays a capture on a driver of its own, for a moment.
#[cfg(fuzzing)]
pub fn fuzz_replay(capture: &gpucheck_capture::Capture<'_>) {
    let deadline_ms = std::time::UNIX_EPOCH.elapsed().ok().map(|now| now.as_millis() as u64 + 20);
    let settings = gpucheck_report::protocol::Settings { deadline_ms, ..Default::default() };
    let shared =
        Box::into_raw(Box::new(session::Shared::new(driver::Driver::new(host::Process::attach().0, Ok(settings)))));
    // SAFETY: a replay starts no thread, so nothing holds the driver once its session has ended.
    unsafe {
        session::Session::open(&*shared, "replay").run(session::Needs::Nothing, &mut |session| session.replay(capture));
        drop(Box::from_raw(shared));
    }
}
