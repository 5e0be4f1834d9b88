//! Puts our libraries where the dynamic loader and the linker find them.

use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use gpucheck_host::link;
use gpucheck_toolkit::{Current, NVRTC_ONLY_FOLDER, Search, WHEEL_ROOT, is_stand_in};

use super::Error;

/// It is loaded into every checked process, ahead of the C library.
const PRELOADED: &str = "libgpucheck_heap.so";

/// Variables that may name a file to use in place of the libraries whose names start so.
const REPLACEMENTS: [(&str, &str); 3] =
    [("GPUCHECK_DRIVER", "libcuda."), ("GPUCHECK_HEAP", PRELOADED), ("GPUCHECK_NVRTC_SHIM", "libnvrtc")];

type Source = fn() -> Result<PathBuf, String>;

static SOURCE: OnceLock<Source> = OnceLock::new();

/// For a program that does not lie beside them. The function gives the folder, and is called only if one is needed.
pub fn take_libraries_from(source: Source) {
    SOURCE.get_or_init(|| source);
}

type Variables = Vec<(&'static str, OsString)>;

/// The variables that let a program link `-lcuda` on a machine with no toolkit. What it records is the soname that the
/// real driver has too, so the same binary serves both, and builds need no target folder of their own.
pub fn link_environment(current: Current<'_>) -> Result<Variables, Error> {
    // cust's build stops unless it finds a toolkit's `lib64` in one of these places.
    let has_toolkit = ["/usr/local/cuda", "/opt/cuda"].iter().any(|root| Path::new(root).join("lib64").is_dir());
    let is_lost = !has_toolkit && current("CUDA_LIBRARY_PATH").is_none();
    let toolkit = is_lost.then(|| links_in("toolkit", [("lib64".into(), "..".into())]).ok()).flatten();
    let toolkit = toolkit.map(|root| ("CUDA_LIBRARY_PATH", root.into()));
    Ok([search_first("LIBRARY_PATH", &folder()?, current)].into_iter().chain(toolkit).collect())
}

/// The variables that make a program load the simulator as its driver.
pub fn load_environment(current: Current<'_>) -> Result<Variables, Error> {
    Ok(vec![search_first("LD_LIBRARY_PATH", &folder()?, current)])
}

/// The variables of a process that is being checked: [`load_environment`], and what is loaded into it unasked.
pub(super) fn check_environment(current: Current<'_>) -> Result<Variables, Error> {
    let folder = folder()?;
    // The loader splits this list at spaces too. It looks for a bare name on the search path.
    let base = if folder.to_string_lossy().contains(' ') { Path::new("") } else { &folder };
    // The user's own come first, since an allocator or a sanitizer among them may depend on that.
    let preloads = join([current("LD_PRELOAD"), Some(base.join(PRELOADED).into())]);
    // AddressSanitizer would refuse to start behind any preloaded library, though ours passes every call on to it.
    let sanitizer = join([Some("verify_asan_link_order=0".into()), current("ASAN_OPTIONS")]);
    let loader = [search_first("LD_LIBRARY_PATH", &folder, current), ("LD_PRELOAD", preloads)];
    let nvtx = [("NVTX_INJECTION64_PATH", folder.join("libnvToolsExt.so.1").into())];
    let python = super::python::folder_in(&folder).ok().map(|folder| search_first("PYTHONPATH", &folder, current));
    Ok(loader
        .into_iter()
        .chain([("ASAN_OPTIONS", sanitizer)])
        .chain(python)
        .chain(nvtx)
        .chain(cuda_path(current))
        .collect())
}

/// What programs ask for, the soname first.
pub const RECORDER_NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// A folder that has only the recorder, under the driver's names.
pub fn recorder_folder() -> Result<PathBuf, Error> {
    links_in("recorder", RECORDER_NAMES.map(|name| (name.into(), Path::new("../libgpucheck_recorder.so").into())))
}

/// A path that ends in this name and leads to the program, and that outlasts the run.
pub fn link_to_program(name: &str, program: &Path) -> Result<PathBuf, Error> {
    let folder = format!("program-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(program));
    Ok(make_links(private_cache()?.join(folder), [(name.to_owned(), program.to_owned())])?.join(name))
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
    let shims = libraries_in(&folder()?).filter(|name| name.starts_with("libnvrtc"));
    let folder = links_in(NVRTC_ONLY_FOLDER, shims.map(|name| (name.clone(), Path::new("..").join(name))))?;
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
pub fn private_cache() -> Result<PathBuf, Error> {
    Ok(own_folder()?.with_file_name(""))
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

pub(super) fn runner_program() -> Result<PathBuf, Error> {
    Ok(own_folder()?.join("gpucheck-runner"))
}

fn own_folder() -> Result<PathBuf, Error> {
    let beside =
        || env::current_exe().map(|path| path.with_file_name("").components().collect()).map_err(|it| it.to_string());
    SOURCE.get().map_or_else(beside, |source| source()).map_err(Error::NoLibraries)
}

fn libraries_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let names =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|file| file.file_name().into_string().ok());
    names.filter(|name| name.starts_with("lib"))
}

/// Our own, or one inside it that has the replacements too.
pub fn folder() -> Result<PathBuf, Error> {
    let (own, mut replacements) = (own_folder()?, Vec::new());
    for (variable, start) in REPLACEMENTS {
        let Some(path) = env::var_os(variable) else { continue };
        replacements.push((
            start,
            fs::canonicalize(&path).map_err(Error::io(format!("open `{}` ({variable})", path.display())))?,
        ));
    }
    if replacements.is_empty() {
        return Ok(own);
    }
    let target = |name: &str| {
        replacements.iter().find(|(start, _)| name.starts_with(start)).map_or(own.join(name), |it| it.1.clone())
    };
    let folder = own.join(format!("with-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&replacements)));
    make_links(folder, libraries_in(&own).map(|name| (name.clone(), target(&name))))
}

fn links_in(name: &str, links: impl IntoIterator<Item = (String, PathBuf)>) -> Result<PathBuf, Error> {
    make_links(folder()?.join(name), links)
}

/// Each link is a name and its target.
fn make_links(folder: PathBuf, links: impl IntoIterator<Item = (String, PathBuf)>) -> Result<PathBuf, Error> {
    let make =
        || -> io::Result<()> { links.into_iter().try_for_each(|(name, target)| link(&target, &folder.join(name))) };
    fs::create_dir_all(&folder).and_then(|()| make()).map_err(Error::io(format!("write `{}`", folder.display())))?;
    Ok(folder)
}
