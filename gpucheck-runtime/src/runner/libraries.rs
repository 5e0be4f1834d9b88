//! Puts the embedded libraries where the dynamic loader and the linker find them.
//!
//! They are unpacked once, into a folder named for their hash in a cache that only this user can write.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gpucheck_toolkit::{Current, NVRTC_ONLY_FOLDER, Search, WHEEL_ROOT, is_stand_in};

use super::Error;

struct Library {
    soname: &'static str,
    /// Its name without a version.
    link: Option<&'static str>,
    preload: bool,
    /// A variable that may name a file to use instead.
    prebuilt: Option<&'static str>,
    /// Empty in a build that is not meant to run, such as clippy's.
    bytes: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

type Variables = Vec<(&'static str, OsString)>;

/// The variables that let a program link `-lcuda` on a machine with no toolkit. What it records is the soname that the
/// real driver has too, so the same binary serves both, and builds need no target folder of their own.
pub fn link_environment(current: Current<'_>) -> Result<Variables, Error> {
    Ok(vec![search_first("LIBRARY_PATH", &folder()?, current)])
}

/// [`link_environment`], and an offer of our libraries to the build script of a test's own runtime.
pub fn build_environment(current: Current<'_>) -> Result<Variables, Error> {
    let offer = [env!("CARGO_PKG_VERSION").into(), folder()?.into_os_string()].join(" ".as_ref());
    Ok([link_environment(current)?, vec![("GPUCHECK_OFFERED_LIBRARIES", offer)]].concat())
}

/// The variables that make a program load the simulator as its driver.
pub fn load_environment(current: Current<'_>) -> Result<Variables, Error> {
    Ok(vec![search_first("LD_LIBRARY_PATH", &folder()?, current)])
}

/// The variables of a process that is being checked: [`load_environment`], and the preloaded libraries.
pub(super) fn check_environment(current: Current<'_>) -> Result<Variables, Error> {
    let folder = folder()?;
    // The loader splits this list at spaces too. It looks for a bare name on the search path.
    let base = if folder.to_string_lossy().contains(' ') { Path::new("") } else { &folder };
    let preloads =
        LIBRARIES.iter().filter(|library| library.preload).map(|library| Some(base.join(library.soname).into()));
    // The user's own come first, since an allocator or a sanitizer among them may depend on that.
    let preloads = join([current("LD_PRELOAD")].into_iter().chain(preloads));
    // AddressSanitizer would refuse to start behind any preloaded library, though ours passes every call on to it.
    let sanitizer = join([Some("verify_asan_link_order=0".into()), current("ASAN_OPTIONS")]);
    let loader = [search_first("LD_LIBRARY_PATH", &folder, current), ("LD_PRELOAD", preloads)];
    Ok(loader.into_iter().chain([("ASAN_OPTIONS", sanitizer)]).chain(cuda_path(current)).collect())
}

/// What programs ask for, the soname first.
pub const RECORDER_NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// A folder that has only the recorder, under the driver's names.
pub fn recorder_folder() -> Result<PathBuf, Error> {
    let (folder, recorder) = (folder()?.join("recorder"), Path::new("../libgpucheck_recorder.so"));
    fs::create_dir_all(&folder)
        .and_then(|()| RECORDER_NAMES.iter().try_for_each(|name| platform::link(recorder, &folder.join(name))))
        .map_err(Error::io(format!("write `{}`", folder.display())))?;
    Ok(folder)
}

/// [`check_environment`], with the recorder in front of the simulator.
pub(super) fn recording_environment(current: Current<'_>) -> Result<Variables, Error> {
    let (mut variables, recorder) = (check_environment(current)?, recorder_folder()?);
    for (_, path) in variables.iter_mut().filter(|(name, _)| *name == "LD_LIBRARY_PATH") {
        *path = join([Some(recorder.clone().into()), Some(path.clone())]);
    }
    Ok(variables)
}

/// The variables of a process under compute-sanitizer: the real driver, and our NVRTC shim for the sake of source lines.
pub(super) fn hardware_environment(current: Current<'_>) -> Result<Variables, Error> {
    let folder = folder()?.join(NVRTC_ONLY_FOLDER);
    let shims = LIBRARIES.iter().filter(|library| library.soname.starts_with("libnvrtc"));
    let mut names = shims.flat_map(|library| library.link.into_iter().chain([library.soname]));
    fs::create_dir_all(&folder)
        .and_then(|()| names.try_for_each(|name| platform::link(&Path::new("..").join(name), &folder.join(name))))
        .map_err(Error::io(format!("write `{}`", folder.display())))?;
    let path = join([Some(folder.into()), native_environment(current).pop().map(|(_, path)| path)]);
    Ok([("LD_LIBRARY_PATH", path)].into_iter().chain(cuda_path(current)).collect())
}

/// Takes the simulator off the library path, where `cargo gpucheck env` may have put it. What the nvcc from `setup`
/// built finds NVIDIA's runtime last on it.
pub(super) fn native_environment(current: Current<'_>) -> Variables {
    let runtime = Search::new(current).nvcc_folder().map(|folder| folder.join(WHEEL_ROOT).join("lib"));
    let (path, runtime) = (current("LD_LIBRARY_PATH").unwrap_or_default(), runtime.filter(|folder| folder.is_dir()));
    let folders = env::split_paths(&path).filter(|folder| !is_stand_in(folder)).chain(runtime);
    vec![("LD_LIBRARY_PATH", join(folders.map(|folder| Some(folder.into()))))]
}

/// A folder that only this user can write, and that outlasts the run.
pub(super) fn private_cache() -> Result<PathBuf, Error> {
    folder().map(|libraries| libraries.parent().map_or(libraries.clone(), Path::to_owned))
}

/// Clients such as CubeCL find the headers by this. Builds never get it, since cudarc would rebuild for it.
fn cuda_path(current: Current<'_>) -> Option<(&'static str, OsString)> {
    let is_unset = current("CUDA_PATH").is_none_or(|path| path.is_empty());
    Some(("CUDA_PATH", is_unset.then(|| Search::new(current).cuda_path())??.into()))
}

fn search_first(name: &'static str, folder: &Path, current: Current<'_>) -> (&'static str, OsString) {
    (name, join([Some(folder.into()), current(name)]))
}

/// Leaves out empty entries, which in a search path would stand for the working directory.
fn join(entries: impl IntoIterator<Item = Option<OsString>>) -> OsString {
    entries.into_iter().flatten().filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}

fn folder() -> Result<PathBuf, Error> {
    let mut prebuilt = Vec::new();
    for library in LIBRARIES {
        let variable = library.prebuilt.unwrap_or_default();
        prebuilt.push(match library.prebuilt.and_then(env::var_os).map(PathBuf::from) {
            Some(path) => {
                Some(fs::canonicalize(&path).map_err(Error::io(format!("open `{}` ({variable})", path.display())))?)
            }
            None if library.bytes.is_empty() => return Err(Error::NotEmbedded { soname: library.soname }),
            None => None,
        });
    }
    let mut hasher = DefaultHasher::new();
    (HASH, &prebuilt).hash(&mut hasher);
    let name = format!("libraries-{:016x}", hasher.finish());

    let mut failure = io::Error::other("no cache folder has a name that a search path can hold");
    for cache in caches() {
        match unpack(&cache, &name, &prebuilt) {
            Ok(folder) => return Ok(folder),
            Err(error) => failure = io::Error::new(error.kind(), format!("{}: {error}", cache.display())),
        }
    }
    Err(Error::io("unpack the simulated driver (XDG_CACHE_HOME chooses where)")(failure))
}

/// The user's cache, then the temporary folder for a home that is missing or read-only.
fn caches() -> impl Iterator<Item = PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".cache"));
    let own = chosen.into_iter().chain(usual).map(|cache| cache.join("gpucheck"));
    let fits_a_search_path = |path: &PathBuf| path.is_absolute() && !path.to_string_lossy().contains([':', ';', '$']);
    own.chain([env::temp_dir().join(format!("gpucheck-{}", platform::user()))]).filter(fits_a_search_path)
}

/// Each file appears by a rename, so runs that share the cache never see half of one, and a lost file is put back.
fn unpack(cache: &Path, name: &str, prebuilt: &[Option<PathBuf>]) -> io::Result<PathBuf> {
    platform::create_private(cache)?;
    let folder = cache.join(name);
    fs::create_dir_all(&folder)?;
    for (library, prebuilt) in LIBRARIES.iter().zip(prebuilt) {
        let path = folder.join(library.soname);
        if let Some(prebuilt) = prebuilt {
            platform::link(prebuilt, &path)?;
        } else if !fs::metadata(&path).is_ok_and(|file| file.len() == library.bytes.len() as u64) {
            let file = tempfile::NamedTempFile::new_in(&folder)?;
            fs::write(&file, library.bytes)?;
            file.persist(&path)?;
        }
        if let Some(link) = library.link {
            platform::link(Path::new(library.soname), &folder.join(link))?;
        }
    }
    Ok(folder)
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
    use std::path::Path;
    use std::{fs, io};

    pub(super) fn user() -> u32 {
        // SAFETY: `geteuid` has no preconditions.
        unsafe { libc::geteuid() }
    }

    /// Whoever can write the cache can run code in the user's tests, and anyone can make a folder in `/tmp` first.
    pub(super) fn create_private(folder: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let (entry, target) = (fs::symlink_metadata(folder)?, fs::metadata(folder)?);
        // SAFETY: `getegid` has no preconditions.
        let is_own_group = target.gid() == unsafe { libc::getegid() };
        // Many systems give each user a group of their own, and let it write.
        let others = if is_own_group { 0o002 } else { 0o022 };
        if entry.uid() != user() || target.uid() != user() || target.mode() & others != 0 {
            return Err(io::Error::other("another user can write there"));
        }
        Ok(())
    }

    pub(super) fn link(target: &Path, link: &Path) -> io::Result<()> {
        if link.is_file() {
            return Ok(());
        }
        // Another run may make it meanwhile.
        symlink(target, link).or_else(|error| if link.is_file() { Ok(()) } else { Err(error) })
    }
}

#[cfg(not(unix))]
mod platform {
    use std::io;
    use std::path::Path;

    pub(super) fn user() -> u32 {
        0
    }

    pub(super) fn create_private(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn link(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
