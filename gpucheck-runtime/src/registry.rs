//! The tests of this binary, and how one runs when a harness calls it.
//!
//! The harness's process never runs the body. It starts this binary again for the one test, as `cargo gpucheck` does,
//! and judges the result. In that second process the same call runs the body.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::{env, io};

use gpucheck_report::render::{Diagnostics, Sources, without_workflow_commands};
use gpucheck_report::spec::Marker;
use gpucheck_report::{Backend, Status, TestReport};

use crate::body;
use crate::runner::{self, Config, Error, Job, Start, Subject};

/// One `#[gpu_test]`.
pub struct Registration {
    /// The test's name and arguments, in the form that `cargo gpucheck` finds in the binary.
    pub marker: &'static str,
    /// The user's function.
    pub body: fn() -> ExitCode,
}

static REGISTERED: Mutex<Vec<&'static Registration>> = Mutex::new(Vec::new());

/// Registers a test before `main`, from the platform's list of constructors.
///
/// The `inventory` crate does the same, but its expansion gives an `unexpected_cfgs` warning in the user's crate that no
/// `#[allow]` reaches, which fails a build under `-D warnings`.
#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    ($marker:expr, $body:expr) => {
        #[used]
        #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        #[cfg_attr(not(any(target_vendor = "apple", windows)), unsafe(link_section = ".init_array"))]
        static __GPUCHECK_CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn __gpucheck_register() {
                $crate::__private::Registration::add(&$crate::__private::Registration { marker: $marker, body: $body });
            }
            __gpucheck_register
        };
    };
}

impl Registration {
    /// Makes the test known to this process.
    pub fn add(&'static self) {
        REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).push(self);
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter()
    }

    pub(crate) fn parse(&self) -> Marker {
        Marker::parse(self.marker).expect("the macro and the runtime are one release")
    }

    /// Never returns in the process that was started for this test.
    pub(crate) fn run_body_if_started_for_it(&self) {
        let name = self.parse().name;
        if env::var(runner::TEST_VARIABLE).is_ok_and(|wanted| wanted == name) {
            body::run(name, self.body);
        }
    }

    /// Runs the test in a new process on each chosen backend. Returns the worst report, and all the diagnostics in words.
    pub(crate) fn check(&self) -> Result<(TestReport, String), Error> {
        let Marker { name, spec } = self.parse();
        let here = env::current_dir().map_err(Error::io("find the working directory"))?;
        let package_folder = env::var_os("CARGO_MANIFEST_DIR").map_or(here, PathBuf::from);
        let program = env::current_exe().map_err(Error::io("find the test binary"))?;
        let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
        let selection = if package.is_empty() { Vec::new() } else { vec!["-p".to_owned(), package.clone()] };
        let config = Config::find(&package_folder, None)?;
        let roots = vec![package_folder, config.root.clone()];
        let job = Job {
            package,
            target: target_name(&program),
            roots,
            selection,
            ..Job::new(name, Subject::GpuTest(spec), Backend::Sim, config)
        };
        let start = Start { program, ..Start::default() };
        let run = |&backend: &Backend| Job { backend, ..job.clone() }.run(&start, &AtomicBool::new(false));
        let reports: Vec<_> = runner::choose_backends(None)?.iter().map(run).collect::<Result<_, _>>()?;

        let mut diagnostics = Diagnostics { sources: &mut Sources::default(), roots: &job.roots, color: false };
        let mut text = String::new();
        for report in &reports {
            text.extend(
                (reports.len() > 1).then(|| format!("on the {} backend: {}\n\n", report.backend, report.status)),
            );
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
}

/// Cargo names a test binary for its target, with `_` for `-` and a hash.
fn target_name(program: &Path) -> String {
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    name.rsplit_once('-').map_or(&*name, |(target, _)| target).to_owned()
}

/// The `#[test]` function of the standard harness.
pub fn run_registered(marker: &str) -> ExitCode {
    let test = Registration::all().find(|test| test.marker == marker).expect("the macro registers each test");
    test.run_body_if_started_for_it();
    match test.check() {
        Ok((report, _)) if report.status == Status::Skipped => {
            announce(&report.name, &report.reasons.join("; "));
            ExitCode::SUCCESS
        }
        Ok((report, text)) => {
            // The macro, unlike `io::stderr`, goes to the harness's capture.
            eprint!("{text}");
            if report.status == Status::Pass { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Writes past the harness's capture, which would hide this for a test that shows as `ok`.
fn announce(name: &str, text: &str) {
    let _ = io::stderr().write_all(format!("gpucheck: {name}: {text}\n").as_bytes());
}
