//! The temporary folder through which a runner hears from one run.

use tempfile::TempDir;

use super::Error;

const PREFIX: &str = "gpucheck-run-";

pub(super) fn on_disk() -> Result<TempDir, Error> {
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir();
    folder.map_err(Error::io("make a temporary folder (TMPDIR chooses where)"))
}

/// For a few small files. On a disk, making and removing them is a tenth of what a short test costs.
pub(super) fn in_memory() -> Result<TempDir, Error> {
    let memory = roomy_memory_folder().filter(|_| std::env::var_os("TMPDIR").is_none());
    memory.and_then(|memory| tempfile::Builder::new().prefix(PREFIX).tempdir_in(memory).ok()).map_or_else(on_disk, Ok)
}

/// A container's is often only 64 MiB, which the program under test may want for itself.
#[cfg(target_os = "linux")]
fn roomy_memory_folder() -> Option<&'static str> {
    const LEAST_FREE_BYTES: u128 = 256 << 20;
    let path = c"/dev/shm";
    // SAFETY: zeros are a valid `statvfs`, which the call fills in. If it fails, they say that there is no room.
    let space = unsafe {
        let mut space: libc::statvfs = std::mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut space);
        space
    };
    path.to_str().ok().filter(|_| u128::from(space.f_bavail) * u128::from(space.f_frsize) >= LEAST_FREE_BYTES)
}

#[cfg(not(target_os = "linux"))]
fn roomy_memory_folder() -> Option<&'static str> {
    None
}
