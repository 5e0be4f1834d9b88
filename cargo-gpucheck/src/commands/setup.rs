//! `setup`: install NVRTC and the CUDA headers, nvcc or compute-sanitizer for this user, unless a toolkit already has them.

use std::env;
use std::path::{Path, PathBuf};

use gpucheck_toolkit::{Search, WHEEL_ROOT};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use super::status;
use crate::error::Error;
use crate::exit::Exit;
use crate::wheels::{self, Progress, Settings, Wheel};

const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

pub(crate) fn run(hardware: bool, nvcc: bool) -> Result<Exit, Error> {
    let (search, architecture) = (Search::new(&|name| env::var_os(name)), env::consts::ARCH);
    if hardware {
        program("compute-sanitizer", search.sanitizer(), search.sanitizer_folder(), wheels::sanitizer(architecture))?;
    }
    if nvcc {
        program("nvcc", search.nvcc(), search.nvcc_folder(), wheels::nvcc(architecture))?;
        if let Some(root) = search.nvcc_folder().map(|folder| folder.join(WHEEL_ROOT)).filter(|root| root.is_dir()) {
            crate::nvcc::complete_wheels(&root).map_err(Error::io(format!("write `{}`", root.display())))?;
        }
    }
    if hardware || nvcc { Ok(Exit::Passed) } else { nvrtc(&search) }
}

fn program(
    name: &str,
    found: Option<PathBuf>,
    folder: Option<PathBuf>,
    wheels: Option<Vec<Wheel>>,
) -> Result<(), Error> {
    let folder = folder.ok_or(Error::NoCache)?;
    match found.filter(|program| !program.starts_with(&folder)) {
        Some(program) => status("Found", &format!("{}, so there is nothing to install", program.display())),
        None => install(name, &wheels.ok_or(Error::NoWheels)?, &folder)?,
    }
    Ok(())
}

fn nvrtc(search: &Search) -> Result<Exit, Error> {
    if let Some(nvrtc) = search.nvrtc().filter(|nvrtc| !nvrtc.from_setup)
        && let Some(headers) = &nvrtc.headers
        && search.install_folder().is_none_or(|ours| !headers.starts_with(ours))
    {
        status("Found", &format!("NVRTC and its headers, so there is nothing to install: {}", nvrtc.library.display()));
        return Ok(Exit::Passed);
    }
    let folder = search.install_folder().ok_or(Error::NoCache)?;
    let wheels = wheels::pinned(env::consts::ARCH).ok_or(Error::NoWheels)?;
    install(&format!("NVRTC {} and the CUDA headers", wheels[0].version), &wheels, folder)?;
    if let Some(other) = search.nvrtc().filter(|nvrtc| !nvrtc.from_setup) {
        status("Note", &format!("{} comes first: see `cargo gpucheck doctor`", other.library.display()));
    }
    Ok(Exit::Passed)
}

fn install(what: &str, wheels: &[Wheel], folder: &Path) -> Result<(), Error> {
    if wheels::is_installed(wheels, folder) {
        status("Found", &format!("{what} in {}", folder.display()));
        return Ok(());
    }
    status("Licence", &format!("these packages are NVIDIA's, and using them means accepting its terms: {LICENCE}"));
    let (settings, mut bar) = (Settings::read(&|name| env::var_os(name)), ProgressBar::hidden());
    let installed = wheels::install(wheels, folder, &settings, &mut |event| show(event, &mut bar));
    bar.finish_and_clear();
    installed.map(|()| status("Installed", &format!("{what} in {}", folder.display())))
}

fn show(event: Progress<'_>, bar: &mut ProgressBar) {
    match event {
        Progress::Waiting => status("Waiting", "for another `cargo gpucheck setup`"),
        Progress::Started { wheel, from } => {
            bar.finish_and_clear();
            let size = DecimalBytes(wheel.bytes);
            status("Downloading", &format!("{} {} ({size}) from {from}", wheel.project, wheel.version));
            let style = ProgressStyle::with_template("{prefix:12} [{bar:30}] {decimal_bytes}, {eta} left");
            *bar =
                ProgressBar::new(wheel.bytes).with_style(style.expect("the template is valid").progress_chars("=> "));
        }
        Progress::Received(bytes) => bar.set_position(bytes),
        Progress::Verified => bar.finish_and_clear(),
    }
}
