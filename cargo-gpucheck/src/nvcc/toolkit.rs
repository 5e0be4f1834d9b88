//! A folder of links that looks like the user's toolkit, but for its `nvcc` and its static runtime.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gpucheck_host::{create_with_mode, link};
use gpucheck_runner::shell_word;
use gpucheck_toolkit::library_folders;

use super::{SUBCOMMAND, Target, archive};

pub(super) const ROOT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR"];
const INNER: &str = "bin/nvcc.real";
const STATIC_RUNTIME: &str = "libcudart_static.a";

fn root_of(nvcc: &Path) -> Option<PathBuf> {
    Some(fs::canonicalize(nvcc).ok()?.ancestors().nth(2)?.to_owned())
}

/// For the link to nvcc in a toolkit of ours, they are that toolkit's.
pub(super) fn libraries_of(nvcc: &Path) -> Option<PathBuf> {
    let root = if nvcc.ends_with(INNER) { nvcc.ancestors().nth(2)?.to_owned() } else { root_of(nvcc)? };
    library_folders(&root).into_iter().find(|folder| folder.join(STATIC_RUNTIME).is_file())
}

pub(super) fn make(root: &Path, nvcc: &Path, target: Target) -> io::Result<()> {
    let (real, platform) =
        (root_of(nvcc).unwrap_or_default(), root.join(format!("targets/{}-linux", env::consts::ARCH)));
    for folder in [&root.join("bin"), &root.join("lib64"), &platform] {
        fs::create_dir_all(folder)?;
    }
    let turn = fs::File::create(root.join("lock"))?;
    turn.lock()?;

    // nvcc takes the folder of the link that starts it for its own, and tells CMake of the libraries there.
    let is_laid_out = real.join("bin/nvcc.profile").is_file() && real != Path::new("/usr");
    let inner = if is_laid_out { root.join(INNER) } else { std::path::absolute(nvcc)? };
    is_laid_out.then(|| link(&real.join("bin/nvcc"), &inner)).transpose()?;
    let words = [env::current_exe()?, SUBCOMMAND.into(), inner, target.to_string().into()];
    let words = words.map(|word| shell_word(&word.to_string_lossy()));
    write_script(&root.join("bin/nvcc"), &format!("#!/bin/sh\nexec {} -- \"$@\"\n", words.join(" ")))?;
    if let Some(libraries) = libraries_of(nvcc) {
        let ours = root.join("lib64").join(STATIC_RUNTIME);
        if !ours.exists() {
            archive::make(&libraries.join(STATIC_RUNTIME), &ours)?;
        }
        link_all(&libraries, &root.join("lib64"))?;
        name_the_runtime(&root.join("lib64"))?;
    }
    for folder in [root, &platform] {
        link(&root.join("lib64"), &folder.join("lib"))?;
        link(&real.join("include"), &folder.join("include"))?;
    }
    // A distribution's nvcc lies among all its other programs, which must keep their place on the path.
    if real != Path::new("/usr") {
        link_all(&real.join("bin"), &root.join("bin"))?;
        link_all(&real, root)?;
    }
    Ok(())
}

/// Lets a build find the libraries that the toolkit lacks and we have. Each has only its plain name here, so that no program
/// loads ours unasked.
pub(super) fn add_stand_ins(root: &Path, ours: &Path) -> io::Result<()> {
    for name in ["cuda", "cublas", "cublasLt", "curand", "nccl", "nvrtc", "nvToolsExt"].map(|it| format!("lib{it}.so"))
    {
        let place = root.join("lib64").join(&name);
        // The folder of ours changes with each release.
        if fs::read_link(&place).is_ok_and(|old| old.ancestors().nth(2) == ours.parent() && old.parent() != Some(ours))
        {
            fs::remove_file(&place)?;
        }
        link(&ours.join(name), &place)?;
    }
    Ok(())
}

/// A wheel holds no links, and nvcc needs two to link a program.
pub(crate) fn complete_wheels(root: &Path) -> io::Result<()> {
    link(Path::new("lib"), &root.join("lib64")).and_then(|()| name_the_runtime(&root.join("lib")))
}

fn name_the_runtime(folder: &Path) -> io::Result<()> {
    let soname = ["libcudart.so.13", "libcudart.so.12"].into_iter().find(|name| folder.join(name).exists());
    soname.map_or(Ok(()), |soname| link(Path::new(soname), &folder.join("libcudart.so")))
}

fn link_all(from: &Path, into: &Path) -> io::Result<()> {
    fs::read_dir(from)?.flatten().try_for_each(|entry| link(&entry.path(), &into.join(entry.file_name())))
}

fn write_script(path: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let draft = path.with_extension("new");
    create_with_mode(0o755).open(&draft)?.write_all(text.as_ref())?;
    fs::rename(draft, path)
}
