//! One test or program, from its settings to its report.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use gpucheck_report::protocol::{FOLDER_VARIABLE, SETTINGS_FILE, Settings};
use gpucheck_report::spec::Spec;
use gpucheck_report::{Backend, Checker, TestReport};

use super::libraries::check_environment;
use super::process::Supervision;
use super::verdict::{Ending, Judge, Observed};
use super::{BACKEND_VARIABLE, Config, Error, Journal, Options, TEST_VARIABLE, folder, replay};
use crate::body::{Body, OUTPUT_START};

/// The simulator bounds a runaway kernel by itself, but only a clock can end a hang on the host.
const DEFAULT_TEST_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Time past the deadline for the driver to report where a running kernel's threads are.
const GRACE: Duration = Duration::from_secs(2);

pub struct Job {
    pub package: String,
    pub target: String,
    pub name: String,
    pub subject: Subject,
    pub backend: Backend,
    pub flags: Options,
    pub config: Config,
    /// For the replay command: the flags that select this test's binary, or a program and its arguments.
    pub selection: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Subject {
    GpuTest(Spec),
    /// An ordinary `#[test]` of the standard harness, which need not use the GPU.
    PlainTest(Spec),
    /// Keeps its own stdin, stdout and stderr.
    Program,
}

impl Subject {
    pub fn spec(&self) -> &Spec {
        static NOTHING: LazyLock<Spec> = LazyLock::new(Spec::default);
        match self {
            Self::GpuTest(spec) | Self::PlainTest(spec) => spec,
            Self::Program => &NOTHING,
        }
    }
}

impl Job {
    /// The report of a test that is not run.
    pub fn skip(&self, reason: String) -> TestReport {
        TestReport { reasons: vec![reason], ..self.blank_report() }
    }

    /// Runs each schedule until one does not pass. For a test, `command` is its binary with no arguments.
    pub fn run(&self, command: &dyn Fn() -> Command, interrupt: &AtomicBool) -> Result<TestReport, Error> {
        let spec = self.subject.spec();
        if let Some(reason) = spec.skipped_on(self.backend) {
            return Ok(self.skip(reason));
        }
        let options = self.flags.clone().or(Options::of_attribute(spec)).or(self.config.options.clone());
        let is_on = |checker: &Checker| {
            options.checkers.as_ref().is_none_or(|chosen| chosen.0.contains(checker))
                || spec.expect.iter().any(|pattern| pattern.what.checker() == *checker)
        };
        let mut settings = Settings {
            checkers: Checker::OPTIONAL.into_iter().filter(is_on).collect(),
            seed: options.seed.unwrap_or(0),
            on_fault: options.on_fault.unwrap_or_default(),
            device: options.device.map(|device| device.0),
            device_count: options.devices.unwrap_or(1),
            ..Settings::default()
        };
        let schedules = if self.backend == Backend::Sim { options.schedules.unwrap_or(1) } else { 1 };

        let started = Instant::now();
        let mut judge = Judge::new(&self.subject, settings.checkers.clone(), self.blank_report());
        for _ in 0..schedules {
            let observed = self.observe(command(), &mut settings, options.timeout, interrupt)?;
            if !judge.add(observed, settings.seed, &replay::command(self, settings.seed, schedules > 1)) {
                break;
            }
            settings.seed = settings.seed.wrapping_add(1);
        }
        Ok(TestReport { duration_ms: milliseconds(started.elapsed()), ..judge.finish() })
    }

    fn blank_report(&self) -> TestReport {
        TestReport::skipped(&self.package, &self.target, &self.name, self.backend)
    }

    fn observe(
        &self,
        mut command: Command,
        settings: &mut Settings,
        timeout: Option<Duration>,
        interrupt: &AtomicBool,
    ) -> Result<Observed, Error> {
        let folder = folder::in_memory()?;
        let is_test = !matches!(self.subject, Subject::Program);
        self.prepare(&mut command, folder.path())?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        settings.deadline_ms = timeout.map(|timeout| milliseconds(now + timeout));
        let written = std::fs::write(folder.path().join(SETTINGS_FILE), serde_json::json!(settings).to_string());
        written.map_err(Error::io(format!("write in `{}`", folder.path().display())))?;

        let allowed = timeout.or(is_test.then_some(DEFAULT_TEST_LIMIT));
        let limit = timeout.map(|timeout| timeout + GRACE).or(allowed);
        let action = format!("run `{}`", command.get_program().display());
        let supervision = Supervision { limit, interrupt, capture: is_test, folder: folder.path() };
        let finished = supervision.run(command).map_err(Error::io(action))?;

        let overrun = allowed.filter(|&allowed| finished.elapsed > allowed);
        let ending = match (finished.status.code(), overrun) {
            (None, _) if interrupt.load(Ordering::Relaxed) => Ending::Interrupted,
            (_, Some(allowed)) if finished.stopped => Ending::TimedOut(allowed),
            _ if finished.stopped => Ending::Interrupted,
            (Some(code), _) => Ending::Exited(code),
            (None, _) => Ending::Crashed(finished.status.to_string()),
        };
        let (body, output) = match self.subject {
            Subject::GpuTest(_) => {
                let output = finished.output.split_once(OUTPUT_START).map_or(&*finished.output, |(_, own)| own);
                (Body::read(folder.path()), output.to_owned())
            }
            Subject::PlainTest(_) => (plain_test_body(&finished.output), finished.output),
            Subject::Program => (Body::Returned, finished.output),
        };
        let journals = Journal::of_all_processes(folder.path());
        Ok(Observed { ending, exit_code: finished.status.code(), overrun, body, journals, output })
    }

    fn prepare(&self, command: &mut Command, folder: &Path) -> Result<(), Error> {
        if self.backend == Backend::Sim {
            let current = |name: &str| match command.get_envs().find(|(key, _)| *key == name) {
                Some((_, value)) => value.map(OsString::from),
                None => std::env::var_os(name),
            };
            let environment = check_environment(&current)?;
            command.envs(environment);
        }
        // TMPDIR may be relative, and the program may change its directory.
        let folder = std::path::absolute(folder).map_err(Error::io("find the temporary folder"))?;
        command.env(FOLDER_VARIABLE, folder).env(BACKEND_VARIABLE, self.backend.name());
        if let Subject::Program = self.subject {
            command.env_remove(TEST_VARIABLE);
        } else {
            command.args(["--exact", &self.name, "--include-ignored", "--nocapture", "--color", "never"]);
            command.env(TEST_VARIABLE, &self.name);
        }
        if let Subject::GpuTest(_) = self.subject {
            // This saves the standard harness from counting the cores.
            command.args(["--test-threads", "1"]);
        }
        Ok(())
    }
}

/// The standard harness has judged a plain test's body, and its closing line is all that tells us so.
fn plain_test_body(output: &str) -> Body {
    match output.rsplit_once("\ntest result: ").map(|(_, result)| result) {
        // Its leaks are as meaningless as those of any other panic.
        Some(result) if result.starts_with("ok. 1 passed") && output.contains(" - should panic ...") => {
            Body::Panicked(None)
        }
        Some(result) if result.starts_with("ok. 1 passed") => Body::Returned,
        Some(result) if result.starts_with("ok. 0 passed") => Body::NotStarted,
        Some(_) => Body::Panicked(None),
        None => Body::Unfinished,
    }
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
