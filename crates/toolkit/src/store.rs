//! What compilers were given, kept from run to run, since programs keep what those made.
//!
//! A compiler's result is never changed, so whatever caches it stays right for a real GPU. An entry is named for the hash of
//! that result, and holds texts with NULs between them.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpucheck_ptx::{cubin, fatbin};

/// In a run's folder, a link to the folder that outlasts it.
pub const LINK: &str = "compiled";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const UNUSED_DAYS: u32 = 30;
/// A file whose time is that of the last sweep.
const SWEPT: &str = "swept";

/// The folders to try in order. The run's own serves where the cache cannot be written.
#[derive(Default)]
pub struct Store(Vec<PathBuf>);

impl Store {
    pub fn of(run: &Path) -> Self {
        Self(vec![run.join(LINK), run.to_owned()])
    }

    /// With no runner it holds nothing.
    pub fn of_this_run() -> Self {
        gpucheck_host::run_folder().map(|run| Self::of(&run)).unwrap_or_default()
    }

    /// `result` is a cubin and `texts` are files of PTX, or it is LTO IR and they are the names and texts of its sources.
    pub fn keep_origin(&self, result: &[u8], texts: &[impl AsRef<[u8]>]) {
        // What is not kept is `unsupported` when it is loaded.
        self.write(&origin_name(result), &Vec::from_iter(texts.iter().map(AsRef::as_ref)).join(&0));
    }

    pub fn origin(&self, result: &[u8]) -> Option<Vec<String>> {
        Some(self.read(&origin_name(result))?.split('\0').map(str::to_owned).collect())
    }

    /// The files of PTX that a cubin was made from: as they were kept, or else as it has them itself.
    pub fn ptx_of_cubin(&self, cubin: &[u8]) -> Option<Vec<String>> {
        self.origin(cubin).or_else(|| cubin::ptx(cubin))
    }

    /// The files of PTX that stand for a fatbin on an `sm_NN` device.
    pub fn ptx_of_fatbin(&self, fatbin: &[u8], device: u32) -> Result<Option<Vec<String>>, fatbin::Error> {
        Ok(match fatbin::ptx(fatbin, device)? {
            Some(text) => Some(vec![text]),
            None => fatbin::cubin(fatbin, device)?.and_then(|cubin| self.ptx_of_cubin(&cubin)),
        })
    }

    /// Another test may be reading it, so it appears whole or not at all.
    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Option<()> {
        let write_in = |folder: &PathBuf| -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.persist(folder.join(name))?;
            Ok(())
        };
        self.0.first().map(|folder| sweep(folder));
        self.0.iter().find_map(|folder| write_in(folder).ok())
    }

    pub(crate) fn read(&self, name: &str) -> Option<String> {
        let file = self.0.iter().find_map(|folder| fs::File::open(folder.join(name)).ok())?;
        let _ = file.set_modified(SystemTime::now());
        let mut bytes = Vec::new();
        io::copy(&mut &file, &mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Sixteen digits.
pub(crate) fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes))
}

fn origin_name(result: &[u8]) -> String {
    format!("origin-{}", hash(cubin::trimmed(result).unwrap_or(result)))
}

/// Once a day, removes what has long been unused.
fn sweep(folder: &Path) -> io::Result<()> {
    let age = |file: &Path| fs::metadata(file).and_then(|it| it.modified()).map(|it| it.elapsed().unwrap_or_default());
    if age(&folder.join(SWEPT)).is_ok_and(|age| age < DAY) {
        return Ok(());
    }
    fs::write(folder.join(SWEPT), "\n")?;
    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files.filter(|file| age(file).is_ok_and(|age| age > UNUSED_DAYS * DAY)).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_long_been_unused_is_swept() {
        let run = tempfile::tempdir().unwrap();
        let (store, folder) = (Store::of(run.path()), run.path().join(LINK));
        fs::create_dir(&folder).unwrap();
        for result in [b"used", b"idle"] {
            store.keep_origin(result, &["one", "two"]);
        }
        for file in fs::read_dir(&folder).unwrap() {
            fs::File::open(file.unwrap().path()).unwrap().set_modified(SystemTime::now() - 40 * DAY).unwrap();
        }
        assert_eq!(store.origin(b"used").unwrap(), ["one", "two"]);
        store.keep_origin(b"new", &["three"]);
        assert_eq!([&b"used"[..], b"idle", b"new"].map(|it| store.origin(it).is_some()), [true, false, true]);
    }

    #[test]
    fn a_run_with_no_cache_keeps_its_own() {
        let run = tempfile::tempdir().unwrap();
        Store::of(run.path()).keep_origin(b"cubin", &["ptx"]);
        assert_eq!(Store::of(run.path()).origin(b"cubin").unwrap(), ["ptx"]);
    }
}
