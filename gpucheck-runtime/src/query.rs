//! What a test can ask while it runs. Where there is no true answer the test fails, so none is ever a silent zero.

use std::ffi::{CStr, c_void};
use std::fmt;

use gpucheck_report::protocol::{Control, SETTINGS_FILE, Settings, VERSION};
use gpucheck_report::spec::What;
use gpucheck_report::{self as report, Severity};

use crate::body::{self, misused};
use crate::runner::{self, Journal};

/// What the checkers have found in this process since it started, or since the last [`reset`].
///
/// All work that can run is run first. Repeats of one bug are one finding. The test fails if its backend has no
/// checkers: see [`backend`].
#[track_caller]
pub fn findings() -> Vec<Finding> {
    journal(Control::Flush).findings.into_iter().map(Finding).collect()
}

/// How many of the [`findings`] belong to a checker, as in `count("racecheck")`, or are of a kind, as in
/// `count("out-of-bounds")`.
///
/// The test fails if the name is neither, or if that checker is off.
#[track_caller]
pub fn count(what: &str) -> usize {
    let Some(wanted) = What::from_name(what) else {
        let valid: Vec<&str> = What::all().map(What::name).collect();
        misused(&format!("`{what}` is no checker or kind: expected one of {}", valid.join(", ")));
    };
    let found = findings().iter().filter(|finding| wanted.matches(&finding.0)).count();
    let always_on =
        matches!(wanted, What::Kind(kind) if kind.is_always_on()) || wanted.checker() == report::Checker::Kernel;
    if !always_on && !settings().is_some_and(|settings| settings.checkers.contains(&wanted.checker())) {
        misused(&format!("`count(\"{what}\")` needs {}, which is off for this test", wanted.checker()));
    }
    found
}

/// Clears the [`findings`] and returns them. They no longer fail the test, so judging them is up to the caller.
///
/// What is `unsupported` is never cleared.
#[track_caller]
#[must_use = "these findings no longer fail the test: assert on them"]
pub fn reset() -> Vec<Finding> {
    journal(Control::Reset).last_taken.into_iter().map(Finding).collect()
}

/// The backend that is running this test.
#[track_caller]
pub fn backend() -> Backend {
    if body::folder().is_none() {
        misused("gpucheck's queries work only inside a `#[gpu_test]`");
    }
    match runner::choose_backends(None) {
        Ok([report::Backend::Sim]) => Backend::Sim,
        Ok([report::Backend::Native]) => Backend::Native,
        // The runner names one backend to the process that it starts.
        Ok(_) => Backend::Hardware,
        Err(error) => misused(&error.to_string()),
    }
}

/// What runs a test's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The simulator, under the checkers.
    Sim,
    /// A real GPU under NVIDIA's compute-sanitizer, whose findings cannot be read from inside the test.
    Hardware,
    /// The real driver, with no checks.
    Native,
}

/// One bug that a checker found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding(report::Finding);

impl Finding {
    /// As in `"memcheck"`.
    pub fn checker(&self) -> &'static str {
        self.0.checker.name()
    }

    /// As in `"out-of-bounds"`.
    pub fn kind(&self) -> &'static str {
        self.0.kind.name()
    }

    /// By its checker's own rating, which `[severity]` in `gpucheck.toml` may change afterwards. A warning fails no test.
    pub fn is_warning(&self) -> bool {
        self.0.severity == Severity::Warning
    }

    /// How many repeats were folded into this finding.
    pub fn count(&self) -> u64 {
        self.0.count
    }

    /// None for a fault in a host call.
    pub fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The diagnostic's headline. Its wording may change between releases.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it happened, the faulting place first. A race has both sides.
    pub fn locations(&self) -> Vec<Location> {
        self.0.locations.iter().map(|place| Location { file: place.file.clone(), line: place.line }).collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind(), self.message())?;
        self.0.locations.first().map_or(Ok(()), |place| write!(f, " at {}:{}", place.file, place.line))
    }
}

/// A line of source, or of PTX that has no line information.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// As the compiler recorded it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

fn settings() -> Option<Settings> {
    serde_json::from_slice(&std::fs::read(body::folder()?.join(SETTINGS_FILE)).ok()?).ok()
}

#[track_caller]
fn journal(request: Control) -> Journal {
    if backend() != Backend::Sim {
        misused("only the simulator can report findings inside a test: check `backend()`, or add `skip(hardware)`");
    }
    if control(request).is_some_and(|version| version != VERSION) {
        misused("the loaded `libcuda` is not this release's simulator, so its findings cannot be read");
    }
    body::folder().map(Journal::of_this_process).unwrap_or_default()
}

/// Asks the driver, if the test has loaded one, and returns its protocol version: 0 for a driver that is not ours.
pub(crate) fn control(request: Control) -> Option<u32> {
    // SAFETY: the protocol fixes the symbol's type, and a null pointer is `None`.
    let function: Option<extern "C" fn(u32) -> u32> =
        unsafe { std::mem::transmute(driver_symbol(report::protocol::CONTROL_SYMBOL)?) };
    Some(function.map_or(0, |function| function(request as u32)))
}

/// None if no driver is loaded, and null if the loaded one lacks the symbol.
#[cfg(target_os = "linux")]
pub(crate) fn driver_symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: with `RTLD_NOLOAD` no library's code runs. The handle is kept, so the driver stays loaded.
    let driver = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    // SAFETY: the handle is live.
    (!driver.is_null()).then(|| unsafe { libc::dlsym(driver, name.as_ptr()) })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn driver_symbol(_: &CStr) -> Option<*mut c_void> {
    None
}
