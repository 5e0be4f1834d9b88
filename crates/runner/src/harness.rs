//! Runs the tests of a binary that `cargo test` or nextest has started.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use gpucheck_report::render::{Diagnostics, Sources, without_workflow_commands};
use gpucheck_report::spec::Marker;
use gpucheck_report::{Backend, Status, TestReport};
use libtest_mimic::{Arguments, Completion, Trial};

use crate::{Config, Error, Job, Start, Subject, choose_backends};

/// For the standard harness. What is written is captured with the test.
pub(crate) fn one_test(program: &Path, marker: &Marker, mut output: impl Write) -> ExitCode {
    let (has_passed, text) = match check(program, marker) {
        Ok((report, _)) if report.status == Status::Skipped => {
            announce(&report.name, &report.reasons.join("; "));
            (true, String::new())
        }
        Ok((report, text)) => (report.status == Status::Pass, text),
        Err(error) => (false, format!("error: {error}\n")),
    };
    let _ = output.write_all(text.as_bytes());
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// For a target with `harness = false`. The words are its command line.
pub(crate) fn all_tests(program: &Path, markers: Vec<Marker>, words: &[OsString]) -> ExitCode {
    let arguments = Arguments::from_iter(words);
    let show_output = arguments.nocapture || arguments.show_output;
    let mut trials: Vec<Trial> = markers.into_iter().map(|it| trial(program.to_owned(), it, show_output)).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(program: PathBuf, marker: Marker, show_output: bool) -> Trial {
    // nextest learns what is skipped from the list alone, so a skip has to be known before the test runs.
    let skipped = choose_backends(None).is_ok_and(|all| all.iter().all(|&one| marker.spec.skipped_on(one).is_some()));
    let (name, is_ignored) = (marker.name.clone(), marker.spec.ignore.is_some() || skipped);
    let run = move || {
        let (report, text) = check(&program, &marker)?;
        match report.status {
            Status::Pass => {
                eprint!("{}", if show_output { &text } else { "" });
                Ok(Completion::Completed)
            }
            Status::Skipped => Ok(Completion::ignored_with(report.reasons.join("; "))),
            Status::Fail | Status::Unsupported => Err(text.trim_end().into()),
        }
    };
    Trial::ignorable_test(name, run).with_ignored_flag(is_ignored)
}

/// Runs the test in a new process on each chosen backend. Returns the worst report, and all the diagnostics in words.
fn check(program: &Path, marker: &Marker) -> Result<(TestReport, String), Error> {
    let Marker { name, spec } = marker.clone();
    let here = env::current_dir().map_err(Error::io("find the working directory"))?;
    let package_folder = env::var_os("CARGO_MANIFEST_DIR").map_or(here, PathBuf::from);
    let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
    let selection = if package.is_empty() { Vec::new() } else { vec!["-p".to_owned(), package.clone()] };
    let config = Config::find(&package_folder, None)?;
    let roots = vec![package_folder, config.root.clone()];
    let target = target_name(program);
    let job = Job { package, target, roots, selection, ..Job::new(name, Subject::GpuTest(spec), Backend::Sim, config) };
    let start = Start { program: program.to_owned(), ..Start::default() };
    let run = |&backend: &Backend| Job { backend, ..job.clone() }.run(&start, &AtomicBool::new(false));
    let reports: Vec<_> = choose_backends(None)?.iter().map(run).collect::<Result<_, _>>()?;

    let mut diagnostics = Diagnostics { sources: &mut Sources::default(), roots: &job.roots, color: false };
    let mut text = String::new();
    for report in &reports {
        text.extend((reports.len() > 1).then(|| format!("on the {} backend: {}\n\n", report.backend, report.status)));
        text += &diagnostics.test(report);
    }
    let worst_first = [Status::Fail, Status::Unsupported, Status::Pass, Status::Skipped];
    let report = reports.into_iter().min_by_key(|report| worst_first.iter().position(|&it| it == report.status));
    let report = report.expect("there is a backend");
    if report.backend == Backend::Native && report.status != Status::Skipped {
        announce(&report.name, "ran on the native backend, with no checks");
    }
    Ok((report, without_workflow_commands(text)))
}

/// Cargo names a test binary for its target, with `_` for `-` and a hash.
fn target_name(program: &Path) -> String {
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    name.rsplit_once('-').map_or(&*name, |(target, _)| target).to_owned()
}

/// Writes past the harness's capture, which would hide this for a test that shows as `ok`.
fn announce(name: &str, text: &str) {
    let _ = io::stderr().write_all(format!("gpucheck: {name}: {text}\n").as_bytes());
}
