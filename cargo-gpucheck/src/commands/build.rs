//! `build`: run any build command with an nvcc whose programs `run` can check.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use gpucheck_report::Backend;
use gpucheck_runner::{Device, link_environment, load_environment};

use crate::error::Error;
use crate::exit::Exit;
use crate::nvcc::{self, Target};

pub(crate) fn run(words: &[OsString], device: Option<Device>) -> Result<Exit, Error> {
    let (mut command, current) = (Command::new(&words[0]), |name: &str| env::var_os(name));
    nvcc::configure_any(&mut command, Target::new(&[Backend::Sim], device))?;
    // A build may run a program to ask which GPU there is.
    command.args(&words[1..]).envs(link_environment(&current)?).envs(load_environment(&current)?);
    let name = words[0].to_string_lossy().into_owned();
    let status = command.status().map_err(Error::io(format!("run `{name}`")))?;
    if status.success() { Ok(Exit::Passed) } else { Err(Error::Command(name, status)) }
}
