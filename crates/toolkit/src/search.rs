//! Finds NVRTC, its headers, nvJitLink and the toolkit's programs: in an installed toolkit first, else in what `setup` fetched.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Reads a variable of the process on whose behalf we look.
pub type Current<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The folder of NVIDIA's wheels that is laid out like a toolkit.
pub const WHEEL_ROOT: &str = "nvidia/cu13";

/// A change to the wheels that `setup` pins needs a new name here.
const INSTALL_FOLDER: &str = "gpucheck/cuda-13.0.88";

/// The same for `setup --hardware`.
const SANITIZER_FOLDER: &str = "sanitizer-13.4.92";

/// And for `setup --nvcc`.
const NVCC_FOLDER: &str = "nvcc-13.0.88";

/// Beside our libraries, and has only the NVRTC shim, for programs that must load the real driver.
pub const NVRTC_ONLY_FOLDER: &str = "gpucheck-nvrtc-only";

const ROOT_VARIABLES: [&str; 5] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CONDA_PREFIX"];
const USUAL_ROOTS: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr"];

/// The places to look, in order.
pub struct Search {
    library_path: Vec<PathBuf>,
    path: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    install_folder: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Nvrtc {
    pub library: PathBuf,
    /// NVRTC opens this by its bare name when it first compiles, so it has to be loaded beforehand.
    pub builtins: Option<PathBuf>,
    /// The folder that holds `cuda_fp16.h`.
    pub headers: Option<PathBuf>,
    pub from_setup: bool,
}

impl Search {
    pub fn new(current: Current<'_>) -> Self {
        Self::with_usual_roots(current, &USUAL_ROOTS)
    }

    fn with_usual_roots(current: Current<'_>, usual: &[&str]) -> Self {
        let folder = |name: &str| current(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let list = |name: &str| -> Vec<PathBuf> {
            let list = current(name).unwrap_or_default();
            env::split_paths(&list).filter(|entry| !entry.as_os_str().is_empty()).collect()
        };
        let path = list("PATH");
        let nvcc = path.iter().map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.exists());
        let nvcc = nvcc.and_then(|nvcc| fs::canonicalize(nvcc).ok());
        let around_nvcc = nvcc.and_then(|nvcc| Some(nvcc.ancestors().nth(2)?.to_owned()));
        let named = ROOT_VARIABLES.into_iter().filter_map(folder);
        let roots = named.chain(around_nvcc).chain(usual.iter().map(PathBuf::from)).collect();
        let caches = [folder("XDG_CACHE_HOME"), folder("HOME").map(|home| home.join(".cache"))];
        let cache = caches.into_iter().flatten().find(|cache| cache.is_absolute());
        let install_folder = cache.map(|cache| cache.join(INSTALL_FOLDER));
        Self { library_path: list("LD_LIBRARY_PATH"), path, roots, install_folder }
    }

    /// Where `setup` unpacks the wheels. None if there is no home.
    pub fn install_folder(&self) -> Option<&Path> {
        self.install_folder.as_deref()
    }

    /// The one that a program would load without us, then a toolkit's, then ours. `stem` ends in `.so`.
    pub fn library(&self, stem: &str) -> Option<PathBuf> {
        let roots = self.roots.iter().cloned().chain(self.setup_root());
        let folders = self.library_path.iter().cloned().chain(roots.flat_map(|root| library_folders(&root)));
        let mut folders = folders.filter(|folder| has_library(folder, stem) && !is_stand_in(folder));
        folders.find_map(|folder| newest(&std::path::absolute(folder).ok()?, stem))
    }

    pub fn nvrtc(&self) -> Option<Nvrtc> {
        self.nvrtc_at(self.library("libnvrtc.so")?)
    }

    /// With what belongs to this copy.
    pub fn nvrtc_at(&self, library: PathBuf) -> Option<Nvrtc> {
        let (folder, setup_root) = (library.parent()?.to_owned(), self.setup_root());
        let major = version(&library, "libnvrtc.so").and_then(|version| version.first().copied());
        let builtins = newest(&folder, "libnvrtc-builtins.so");
        // CUDA 12's wheels each have a folder of their own.
        let beside = folder.ancestors().skip(1).take(2).flat_map(|root| [root.to_owned(), root.join("cuda_runtime")]);
        // Headers of another major version may not compile.
        let ours =
            setup_root.clone().filter(|_| major.is_some_and(|major| WHEEL_ROOT.ends_with(&format!("cu{major}"))));
        let headers = beside.chain(ours).map(|root| root.join("include")).find(|at| at.join("cuda_fp16.h").is_file());
        let from_setup = setup_root.is_some_and(|root| folder.starts_with(root));
        Some(Nvrtc { library, builtins, headers, from_setup })
    }

    /// The folder to offer as `CUDA_PATH`. Before `setup` it is the one that `setup` will fill, so that a client that
    /// insists on the variable gets as far as NVRTC, where we can say what to do.
    pub fn cuda_path(&self) -> Option<PathBuf> {
        let around_headers = self.nvrtc().and_then(|nvrtc| Some(nvrtc.headers?.parent()?.to_owned()));
        around_headers.or_else(|| self.setup_root())
    }

    /// A program such as `nvcc`, on the path or in a toolkit.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let folders = self.path.iter().cloned().chain(self.roots.iter().map(|root| root.join("bin")));
        folders.map(|folder| folder.join(name)).find(|program| program.is_file())
    }

    /// Where `setup --nvcc` unpacks its wheels.
    pub fn nvcc_folder(&self) -> Option<PathBuf> {
        Some(self.install_folder()?.with_file_name(NVCC_FOLDER))
    }

    /// On the path, in a toolkit, or ours.
    pub fn nvcc(&self) -> Option<PathBuf> {
        let ours = self.nvcc_folder().map(|folder| folder.join(WHEEL_ROOT).join("bin/nvcc"));
        self.program("nvcc").or(ours.filter(|program| program.is_file()))
    }

    /// Where `setup --hardware` unpacks its wheel.
    pub fn sanitizer_folder(&self) -> Option<PathBuf> {
        Some(self.install_folder()?.with_file_name(SANITIZER_FOLDER))
    }

    /// compute-sanitizer: on the path, in a toolkit, or ours.
    pub fn sanitizer(&self) -> Option<PathBuf> {
        const NAME: &str = "compute-sanitizer";
        let ours = self.sanitizer_folder().map(|folder| folder.join(WHEEL_ROOT));
        let mut in_own_folders = self.roots.iter().chain(&ours).map(|root| root.join(NAME).join(NAME));
        self.program(NAME).or_else(|| in_own_folders.find(|program| program.is_file()))
    }

    fn setup_root(&self) -> Option<PathBuf> {
        Some(self.install_folder()?.join(WHEEL_ROOT))
    }
}

impl Nvrtc {
    /// As in "13.0", read from the names of its files.
    pub fn version(&self) -> Option<String> {
        let of_builtins = self.builtins.as_ref().and_then(|builtins| version(builtins, "libnvrtc-builtins.so"));
        let numbers = of_builtins.or_else(|| version(&self.library, "libnvrtc.so"))?;
        Some(numbers.iter().take(2).map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

pub fn library_folders(root: &Path) -> [PathBuf; 4] {
    let architecture = env::consts::ARCH;
    let nested = [format!("lib/{architecture}-linux-gnu"), format!("targets/{architecture}-linux/lib")];
    ["lib64", "lib", &nested[0], &nested[1]].map(|folder| root.join(folder))
}

/// Asks for the names that a loader would. Each test makes this search, and cargo puts folders on the library path
/// that are far too large to list each time.
fn has_library(folder: &Path, stem: &str) -> bool {
    const ENDINGS: [&str; 6] = ["", ".15", ".14", ".13", ".12", ".11.2"];
    folder.is_dir() && ENDINGS.iter().any(|ending| folder.join(format!("{stem}{ending}")).exists())
}

/// A toolkit's link-time stubs, or the folder that our own libraries are unpacked into.
pub fn is_stand_in(folder: &Path) -> bool {
    folder.ends_with("stubs")
        || folder.ends_with(NVRTC_ONLY_FOLDER)
        || folder.join("libgpucheck_heap.so").symlink_metadata().is_ok()
}

fn newest(folder: &Path, stem: &str) -> Option<PathBuf> {
    let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let versioned = files.filter_map(|file| Some((version(&file, stem)?, file)));
    versioned.filter(|(_, file)| file.is_file()).max().map(|(_, file)| file)
}

/// The numbers that follow `stem` in a file's name.
fn version(file: &Path, stem: &str) -> Option<Vec<u32>> {
    let numbers = file.file_name()?.to_str()?.strip_prefix(stem)?.strip_prefix('.')?;
    numbers.split('.').map(|number| number.parse().ok()).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// Makes the files, with `@` for what `setup` fills, and gives the library and headers that are found.
    #[track_caller]
    fn check(files: &[&str], variables: &[(&str, &str)], expected: Option<(&str, Option<&str>)>) {
        let home = tempfile::Builder::new().prefix("a user's café").tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        let at = |file: &str| home.join(file.replace('@', &format!(".cache/{INSTALL_FOLDER}/{WHEEL_ROOT}")));
        for file in files {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), "").unwrap();
        }
        let current = |name: &str| {
            let (_, value) = variables.iter().chain(&[("HOME", "")]).find(|(key, _)| *key == name)?;
            env::join_paths(value.split(':').map(at)).ok()
        };
        let found = Search::with_usual_roots(&current, &[]).nvrtc().map(|nvrtc| (nvrtc.library, nvrtc.headers));
        assert_eq!(found, expected.map(|(library, headers)| (at(library), headers.map(at))));
    }

    const SETUP: [&str; 2] = ["@/lib/libnvrtc.so.13", "@/include/cuda_fp16.h"];

    #[test]
    fn a_toolkit_beats_the_cache() {
        let files = [SETUP[0], SETUP[1], "k/lib64/libnvrtc.so.12", "k/include/cuda_fp16.h", "k/bin/nvcc"];
        for variable in [("CUDA_HOME", "k"), ("PATH", "other:k/bin"), ("LD_LIBRARY_PATH", "k/lib64")] {
            check(&files, &[variable], Some(("k/lib64/libnvrtc.so.12", Some("k/include"))));
        }
        check(&files, &[("CUDA_HOME", "missing")], Some((SETUP[0], Some("@/include"))));
    }

    #[test]
    fn stubs_and_our_own_shim_are_no_nvrtc() {
        let files = ["ours/libnvrtc.so.13", "ours/libgpucheck_heap.so", "stubs/libnvrtc.so.13", "k/libnvrtc.alt.so.13"];
        check(&files, &[("LD_LIBRARY_PATH", "ours:stubs:k")], None);
    }

    #[test]
    fn our_headers_serve_only_their_own_major_version() {
        for (library, headers) in [("k/lib/libnvrtc.so.13", Some("@/include")), ("k/lib/libnvrtc.so.12", None)] {
            check(&[SETUP[0], SETUP[1], library], &[("CUDA_PATH", "k")], Some((library, headers)));
        }
    }

    #[test]
    fn the_wheels_of_cuda_12_keep_headers_apart() {
        let files = ["nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cuda_runtime/include/cuda_fp16.h"];
        check(&files, &[("CUDA_HOME", "nvidia/cuda_nvrtc")], Some((files[0], Some("nvidia/cuda_runtime/include"))));
    }
}
