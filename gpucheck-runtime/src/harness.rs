//! The `main` of a test target with `harness = false`. It takes the standard harness's arguments.

use std::process::ExitCode;

use gpucheck_report::Status;
use libtest_mimic::{Arguments, Completion, Trial};

use crate::registry::Registration;
use crate::runner;

/// Runs every registered test that the command line selects.
pub fn main() -> ExitCode {
    if std::env::var_os(runner::TEST_VARIABLE).is_some() {
        Registration::all().for_each(Registration::run_body_if_started_for_it);
    }
    let arguments = Arguments::from_args();
    let show_output = arguments.nocapture || arguments.show_output;
    let mut trials: Vec<Trial> = Registration::all().map(|test| trial(test, show_output)).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(test: &'static Registration, show_output: bool) -> Trial {
    let marker = test.parse();
    // nextest learns what is skipped from the list alone, so a skip has to be known before the test runs.
    let skipped =
        runner::choose_backends(None).is_ok_and(|all| all.iter().all(|&one| marker.spec.skipped_on(one).is_some()));
    let run = move || {
        let (report, text) = test.check()?;
        match report.status {
            Status::Pass => {
                if show_output {
                    eprint!("{text}");
                }
                Ok(Completion::Completed)
            }
            Status::Skipped => Ok(Completion::ignored_with(report.reasons.join("; "))),
            Status::Fail | Status::Unsupported => Err(text.trim_end().into()),
        }
    };
    Trial::ignorable_test(marker.name, run).with_ignored_flag(marker.spec.ignore.is_some() || skipped)
}
