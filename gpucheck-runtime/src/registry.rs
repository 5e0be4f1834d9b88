//! The tests of this binary, and how one runs when a harness calls it.
//!
//! The harness's process never runs the body. It has the runner start this binary again for the one test, as
//! `cargo gpucheck` does, and judge the result. In that second process the same call runs the body.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use gpucheck_vocabulary::spec::Marker;
use gpucheck_vocabulary::test_process::TEST_VARIABLE;

use crate::body;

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
        #[cfg(target_os = "linux")]
        if chosen_by_nextest().is_some_and(|name| Marker::name_in(self.marker) == Some(name)) {
            self.become_runner();
        }
    }

    /// A process that is for this one test need not start its harness, or wait for another. It returns only on an error, which
    /// the usual way then meets and reports.
    #[cfg(target_os = "linux")]
    fn become_runner(&self) {
        if let (Ok(runner), Ok(program)) = (runner(), env::current_exe()) {
            let marker = self.marker.trim_end_matches('\0');
            let _ =
                std::os::unix::process::CommandExt::exec(Command::new(runner).arg("alone").arg(program).arg(marker));
        }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter()
    }

    /// Never returns in the process that was started for this test.
    fn run_body_if_started_for_it(&self) {
        if let Some(name) = env::var(TEST_VARIABLE).ok().filter(|name| Marker::name_in(self.marker) == Some(name)) {
            body::run(name, self.body);
        }
    }
}

/// The `#[test]` function of the standard harness.
pub fn run_registered(marker: &str) -> ExitCode {
    let test = Registration::all().find(|test| test.marker == marker).expect("the macro registers each test");
    test.run_body_if_started_for_it();
    hand_over("test", marker, Vec::new(), Stdio::piped())
}

/// The `main` of a test target with `harness = false`. It takes the standard harness's arguments.
pub fn main() -> ExitCode {
    Registration::all().for_each(Registration::run_body_if_started_for_it);
    let markers: String = Registration::all().map(|test| test.marker).collect();
    hand_over("harness", &markers, env::args_os().skip(1).collect(), Stdio::inherit())
}

/// The runner as a program. The first call on a machine builds it.
pub(crate) fn runner() -> Result<&'static PathBuf, String> {
    static RUNNER: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
        let folder = gpucheck_builder::provide(&env::current_exe().unwrap_or_default(), None)?;
        Ok(folder.join(gpucheck_builder::RUNNER))
    });
    RUNNER.as_ref().map_err(Clone::clone)
}

/// The test that nextest has started this process for.
#[cfg(target_os = "linux")]
fn chosen_by_nextest() -> Option<&'static str> {
    static NAME: LazyLock<Option<String>> = LazyLock::new(|| {
        env::var_os("NEXTEST_EXECUTION_MODE").filter(|mode| mode == "process-per-test")?;
        env::var_os(TEST_VARIABLE).is_none().then_some(())?;
        let words: Vec<_> = env::args_os().skip(1).map(|word| word.into_string().ok()).collect::<Option<_>>()?;
        let [exact, name, flags @ ..] = &words[..] else { return None };
        (exact == "--exact" && flags.iter().all(|flag| flag == "--nocapture" || flag == "--ignored"))
            .then(|| name.clone())
    });
    NAME.as_deref()
}

/// The runner's stdin has the markers and then stays open, so that the runner ends if we do.
fn hand_over(job: &str, markers: &str, arguments: Vec<OsString>, stdout: Stdio) -> ExitCode {
    let run = |runner: &PathBuf| {
        let mut command = Command::new(runner);
        let mut child =
            command.arg(job).arg(env::current_exe()?).args(arguments).stdin(Stdio::piped()).stdout(stdout).spawn()?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        stdin.write_all(format!("{markers}\0").as_bytes()).and_then(|()| child.wait_with_output())
    };
    match runner().and_then(|runner| {
        run(runner).map_err(|error: io::Error| format!("could not run `{}`: {error}", runner.display()))
    }) {
        Ok(output) => {
            // The macro, unlike `io::stderr`, goes to the harness's capture.
            eprint!("{}", String::from_utf8_lossy(&output.stdout));
            ExitCode::from(output.status.code().map_or(1, |code| code as u8))
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
