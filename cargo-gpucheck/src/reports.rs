//! The report files that a command was asked for.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use gpucheck_report::Report;

use crate::error::Error;
use crate::files::{clear, write};

type Render = fn(&Report) -> String;

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub(crate) struct ReportFlags {
    /// Write the JSON report here
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
}

impl ReportFlags {
    fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
        let formats: [(_, Render); 1] = [(&self.json, Report::to_json)];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    /// Finds out before a long run that a path cannot be written, and removes an earlier run's report, which could
    /// otherwise be taken for this one's.
    pub(crate) fn prepare(&self, inputs: &[PathBuf]) -> Result<(), Error> {
        let is_input = |path: &Path| inputs.iter().any(|input| same_file(input, path));
        if let Some((path, _)) = self.files().find(|(path, _)| is_input(path)) {
            return Err(cannot_write(path)(io::Error::other("it is also an input")));
        }
        self.files().try_for_each(|(path, _)| clear(path).map_err(cannot_write(path)))
    }

    pub(crate) fn write(&self, report: &Report) -> Result<(), Error> {
        self.files().try_for_each(|(path, render)| write(path, &render(report)).map_err(cannot_write(path)))
    }
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    Error::io(format!("write the report `{}`", path.display()))
}

fn same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
