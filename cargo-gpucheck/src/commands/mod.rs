//! One file for each subcommand. `cli::Command` declares them and `main` dispatches.

pub(crate) mod baseline;
pub(crate) mod build;
pub(crate) mod doctor;
pub(crate) mod env;
pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod list;
pub(crate) mod merge;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod test;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use colored::Colorize;
use gpucheck_report::render::one_line;
use gpucheck_report::{Backend, Report};
use gpucheck_runner::{Config, Hardware};

use crate::error::Error;
use crate::exit::Exit;
use crate::reports::{ReportFlags, View, github};
use crate::terminal::Terminal;

/// Writes every report. What had finished is reported even when an error kept the rest from running.
fn conclude(
    report: &Report,
    error: Option<Error>,
    terminal: Terminal,
    reports: &ReportFlags,
    top: &Path,
) -> Result<Exit, Error> {
    let view = View::new(report, error.as_ref().map(Error::to_string), top);
    let written = reports.write(&view);
    terminal.close(report);
    github::publish(&view);
    error.map_or(written, Err).map(|()| Exit::of(report))
}

fn working_directory() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(Error::io("find the working directory"))
}

/// Says before any work is done if hardware was asked for and is absent.
fn find_hardware(backends: &[Backend], config: &Config) -> Result<Option<usize>, Error> {
    let hardware = backends.contains(&Backend::Hardware).then(|| Hardware::find(config)).transpose()?;
    Ok(hardware.map(|hardware| hardware.capacity(config)))
}

/// For a command whose whole job is its output. A reader that stops early, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<Exit, Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("write to stdout")(error)),
        _ => Ok(Exit::Passed),
    }
}

/// In cargo's manner.
fn status(verb: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{:>12} {}", verb.green().bold(), one_line(text));
}
