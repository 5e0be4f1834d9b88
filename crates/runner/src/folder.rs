//! The temporary folder through which a runner hears from one run.

use gpucheck_host::process::roomy_memory_folder;
use gpucheck_toolkit::store;
use tempfile::TempDir;

use super::Error;
use super::libraries::private_cache;

const PREFIX: &str = "gpucheck-run-";

pub(super) fn on_disk() -> Result<TempDir, Error> {
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir();
    folder.map(with_store).map_err(Error::io("make a temporary folder (TMPDIR chooses where)"))
}

/// For a few small files. On a disk, making and removing them is a tenth of what a short test costs.
pub(super) fn in_memory() -> Result<TempDir, Error> {
    let memory = roomy_memory_folder().filter(|_| std::env::var_os("TMPDIR").is_none());
    memory
        .and_then(|memory| tempfile::Builder::new().prefix(PREFIX).tempdir_in(memory).ok())
        .map(with_store)
        .map_or_else(on_disk, Ok)
}

/// Without the link, what is compiled is kept only for this run.
fn with_store(folder: TempDir) -> TempDir {
    if let Ok(kept) = private_cache().map(|cache| cache.join(store::LINK)) {
        let _ = std::fs::create_dir(&kept);
        let _ = gpucheck_host::link(&kept, &folder.path().join(store::LINK));
    }
    folder
}
