//! Has nvcc make what the simulator needs: PTX, line information and the shared runtime.
//!
//! A build whose [`scripts`] run nvcc sees a [`toolkit`] of ours, in which `nvcc` rewrites its [`arguments`] and then runs
//! the real one. Cargo does not run a script again for that, so such a build has a target folder of its own, which also
//! keeps our changes out of what the user ships.

mod archive;
mod arguments;
mod scripts;
mod toolkit;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::Metadata;
use gpucheck_runner::{libraries_folder, link_environment, private_cache};
use gpucheck_toolkit::Search;

pub(crate) use self::arguments::Target;
pub(crate) use self::scripts::{runs_nvcc, with_dependencies};
pub(crate) use self::toolkit::complete_wheels;
use crate::cargo::CargoFlags;
use crate::error::Error;
use crate::exit::Exit;

pub(crate) const SUBCOMMAND: &str = "__nvcc";
const FLAGS_VARIABLE: &str = "NVCC_APPEND_FLAGS";

pub(crate) fn find() -> Option<PathBuf> {
    let named = env::var_os("NVCC").map(PathBuf::from).filter(|nvcc| nvcc.is_file());
    named.or_else(|| Search::new(&|name| env::var_os(name)).nvcc())
}

/// Redirects the build if it runs nvcc, and then returns its target folder, which is inside the usual one.
pub(crate) fn configure(
    cargo: &mut Command,
    flags: &CargoFlags,
    workspace: &Metadata,
    (usual, triple): (&Path, &str),
    target: impl FnOnce() -> Target,
) -> Result<Option<PathBuf>, Error> {
    let path = env::var_os("PATH").unwrap_or_default();
    let Some(nvcc) = find() else { return Ok(None) };
    if scripts::compile_kernels(flags, workspace, triple) {
        let target = target();
        // `gpucheck-builder` knows this prefix, and shares the usual folder's build of the simulator.
        let folder = usual.join(format!("gpucheck-lines-{:08x}", key(&nvcc, target)));
        redirect(cargo, &folder.join("toolkit"), &nvcc, target, "-lineinfo")?;
        return Ok(Some(folder));
    }
    if let Some(folder) = nvcc.parent() {
        // cudarc asks nvcc for its version.
        cargo.env("PATH", [path, folder.into()].join(":".as_ref()));
    }
    Ok(None)
}

/// The same for any build. The toolkit stays in the cache, since CMake remembers where it was.
pub(crate) fn configure_any(command: &mut Command, target: Target) -> Result<(), Error> {
    let nvcc = find().ok_or(Error::NoNvcc)?;
    let root = private_cache()?.join(format!("toolkit-{:08x}", key(&nvcc, target)));
    redirect(command, &root, &nvcc, target, "-lineinfo -cudart=shared")?;
    command.envs(["CUDAToolkit_ROOT", "CUDA_BIN_PATH"].map(|name| (name, &root)));
    toolkit::add_stand_ins(&root, &libraries_folder()?).map_err(Error::io(format!("write `{}`", root.display())))
}

fn key(nvcc: &Path, target: Target) -> u32 {
    let own = env::var_os(FLAGS_VARIABLE).unwrap_or_default();
    crate::digest([&*own.to_string_lossy(), &nvcc.to_string_lossy(), &target.to_string()]) as u32
}

/// `flags` reach even an nvcc that a build names by its full path.
fn redirect(command: &mut Command, root: &Path, nvcc: &Path, target: Target, flags: &str) -> Result<(), Error> {
    let [path, own] = ["PATH", FLAGS_VARIABLE].map(|name| env::var_os(name).unwrap_or_default());
    toolkit::make(root, nvcc, target).map_err(Error::io(format!("write `{}`", root.display())))?;
    command.envs(toolkit::ROOT_VARIABLES.map(|name| (name, root)));
    command.envs(["NVCC", "CUDACXX"].map(|name| (name, root.join("bin/nvcc"))));
    command.env("PATH", [root.join("bin").into(), path].join(":".as_ref()));
    command.env(FLAGS_VARIABLE, [own, flags.into()].join(" ".as_ref()));
    let unset = ["CUDA_COMPUTE_CAP", "CUDAARCHS"].into_iter().filter(|name| env::var_os(name).is_none());
    command.envs(unset.filter(|_| !target.has_gpu).map(|name| (name, target.capability.to_string())));
    Ok(())
}

/// Whether a failed build may have wanted an nvcc that is not there.
pub(crate) fn is_missed(flags: &CargoFlags, workspace: &Metadata, triple: &str) -> bool {
    find().is_none() && scripts::compile_kernels(flags, workspace, triple)
}

/// Builds a program. What nvcc prints goes to stderr, since stdout is the program's.
pub(crate) fn compile(sources: &[&Path], program: &Path, target: Target) -> Result<(), Error> {
    let nvcc = find().ok_or(Error::NoNvcc)?;
    // The user's choice comes later and wins, but could clash with a `-code` of ours.
    let is_chosen = env::var(FLAGS_VARIABLE).is_ok_and(|flags| flags.contains("-arch"));
    let flags = "-arch=native -lineinfo --extended-lambda --expt-relaxed-constexpr \
                 -Xlinker --as-needed -lcuda -lcublas -lcublasLt -lcurand -lnccl -lnvrtc -o";
    let files = [program.into()].into_iter().chain(sources.iter().map(|source| Path::new(".").join(source).into()));
    let words = flags
        .split(' ')
        .skip(is_chosen.into())
        .map(OsString::from)
        .chain(files)
        .chain((sources.len() > 1).then(|| "-rdc=true".into()));
    let mut command = command(&nvcc, words.collect(), target);
    command.envs(link_environment(&|name| env::var_os(name))?).stdin(Stdio::null()).stdout(std::io::stderr());
    let status = command.status().map_err(Error::io(format!("run `{}`", nvcc.display())))?;
    if status.success() { Ok(()) } else { Err(Error::Compile(sources[0].into())) }
}

/// What our toolkit's `nvcc` does.
pub(crate) fn stand_in(nvcc: &Path, target: Target, words: Vec<OsString>) -> Result<Exit, Error> {
    let status = command(nvcc, words, target).status().map_err(Error::io(format!("run `{}`", nvcc.display())))?;
    Ok(if status.success() { Exit::Passed } else { Exit::Failed })
}

fn command(nvcc: &Path, words: Vec<OsString>, target: Target) -> Command {
    let mut command = Command::new(nvcc);
    if arguments::debugs_device(&words) {
        command.envs(env::var(FLAGS_VARIABLE).map(|flags| (FLAGS_VARIABLE, flags.replace("-lineinfo", ""))));
    }
    command.args(arguments::rewrite(words, target));
    // nvcc looks in `lib64`, and its wheels have `lib`.
    command.args(toolkit::libraries_of(nvcc).iter().flat_map(|folder| ["-L".as_ref(), folder.as_os_str()]));
    command
}
