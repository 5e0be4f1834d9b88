//! The exit codes. Scripts and CI gates depend on them, so they never change.

use gpucheck_report::{Report, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Everything selected ran and passed.
    Passed = 0,
    /// A finding, a missing expected fault, a panic, a crash, a timeout, or a program's non-zero exit.
    Failed = 1,
    /// Usage, configuration, a failed build, no test to run, or an interrupt. clap's usage errors exit with 2 as well.
    CouldNotRun = 2,
    /// Nothing failed, but something was `unsupported`.
    Unknown = 3,
}

impl Exit {
    pub(crate) fn of(report: &Report) -> Self {
        if report.interrupted {
            Self::CouldNotRun
        } else if report.count(Status::Fail) > 0 {
            Self::Failed
        } else if report.count(Status::Unsupported) > 0 {
            Self::Unknown
        } else if report.count(Status::Pass) > 0 || report.shard.is_some() {
            Self::Passed
        } else {
            Self::CouldNotRun
        }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
