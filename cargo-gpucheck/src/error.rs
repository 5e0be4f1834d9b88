//! Why a command could not do its job. Each of these exits with 2.

use std::io;
use std::path::PathBuf;

use gpucheck_runner as runner;

const GET_NVCC: &str = "run `cargo gpucheck setup --nvcc`, or name a toolkit in CUDA_HOME";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Runner(#[from] runner::Error),
    #[error("{0}")]
    Metadata(String),
    #[error("the tests did not build")]
    Build,
    #[error("the tests did not build. A build script compiles kernels, and there is no nvcc: {GET_NVCC}")]
    BuildWithoutNvcc,
    #[error("there is no nvcc to compile with: {GET_NVCC}")]
    NoNvcc,
    #[error("nvcc could not build `{}`", .0.display())]
    Compile(PathBuf),
    #[error("`{0}` failed ({1})")]
    Command(String, std::process::ExitStatus),
    #[error("cargo built the tests for another target than {0}: name it with `--target`")]
    OtherTarget(String),
    #[error("cannot read the tests of {target}: {why}")]
    Unreadable { target: String, why: String },
    #[error(
        "found no `#[gpu_test]`: mark a test with it, or pass `--all-tests` to run ordinary tests on the simulator{0}"
    )]
    NoGpuTests(String),
    #[error("no test was selected, of the {0} that were found")]
    NoneSelected(usize),
    #[error("no test is named `{name}`{help}")]
    NoSuchTest { name: String, help: String },
    #[error("every selected test was skipped, so nothing was checked")]
    AllSkipped,
    #[error("no test called the CUDA driver to launch or allocate, so nothing was checked{0}")]
    NoneReachedDriver(String),
    #[error("could not download `{file}`{failures}\nPIP_INDEX_URL may name another index, and PIP_FIND_LINKS a folder")]
    Download { file: String, failures: String },
    #[error("`setup` downloads with `curl`, which is not installed: install your system's `curl` package")]
    NoCurl,
    #[error("there is no cache folder to install into: set XDG_CACHE_HOME or HOME to a full path")]
    NoCache,
    #[error("NVIDIA publishes no such wheel for {}: name a CUDA toolkit in CUDA_HOME", std::env::consts::ARCH)]
    NoWheels,
    #[error("`{}` has no output of compute-sanitizer or cuda-memcheck in it", .0.display())]
    NotALog(PathBuf),
    #[error("cannot merge: {0}")]
    Merge(String),
    #[error("`{}` is not a JSON report of gpucheck: {source}", path.display())]
    NotAReport { path: PathBuf, source: serde_json::Error },
    #[error("interrupted before everything had run")]
    Interrupted,
}

impl Error {
    /// For `map_err`. The action follows "could not".
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| runner::Error::io(action)(source).into()
    }
}
