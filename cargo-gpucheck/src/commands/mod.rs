//! One file for each subcommand. `cli::Command` declares them and `main` dispatches.

pub(crate) mod doctor;
pub(crate) mod env;
pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod list;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod test;

use std::io::{self, Write};

use gpucheck_report::{Backend, Report};
use gpucheck_runtime::__runner::{Config, Hardware};

use crate::error::Error;
use crate::exit::Exit;
use crate::reports::ReportFlags;
use crate::schedule::{self, Task};
use crate::terminal::Terminal;

/// Runs the tasks and reports on them. What had finished is reported even when the rest could not run.
fn check(tasks: &[Task<'_>], workers: usize, mut terminal: Terminal, reports: &ReportFlags) -> Result<Report, Error> {
    let (report, error) = schedule::run(tasks, workers, |event| terminal.show(event));
    conclude(&report, error, terminal, reports).map(|()| report)
}

fn conclude(report: &Report, error: Option<Error>, terminal: Terminal, reports: &ReportFlags) -> Result<(), Error> {
    let written = reports.write(report);
    terminal.close(report);
    error.map_or(written, Err)
}

/// Says before any work is done if hardware was asked for and is absent.
fn find_hardware(backends: &[Backend], config: &Config) -> Result<Option<usize>, Error> {
    let hardware = backends.contains(&Backend::Hardware).then(|| Hardware::find(config)).transpose()?;
    Ok(hardware.map(|hardware| hardware.capacity(config)))
}

/// For a command whose whole job is its output. A reader that stops early, such as `head`, is no error.
fn print(text: &str) -> Result<Exit, Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("write to stdout")(error)),
        _ => Ok(Exit::Passed),
    }
}
