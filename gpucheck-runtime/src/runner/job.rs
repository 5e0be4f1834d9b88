//! One test or program, from its settings to its report.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use gpucheck_report::protocol::{FOLDER_VARIABLE, SETTINGS_FILE, Settings};
use gpucheck_report::spec::Spec;
use gpucheck_report::{Backend, Checker, TestReport};
use gpucheck_sanitizer::Log;

use super::libraries::{check_environment, hardware_environment, native_environment};
use super::process::Supervision;
use super::verdict::{Ending, Judge, Observed};
use super::{BACKEND_VARIABLE, Config, Error, Journal, Options, Start, TEST_VARIABLE, folder, hardware, replay};
use crate::body::{Body, OUTPUT_START};

/// The simulator bounds a runaway kernel by itself, but only a clock can end a hang on the host.
const DEFAULT_TEST_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Time past the deadline for the driver to report where a running kernel's threads are.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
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
    /// One that belongs to no package, with no flags.
    pub fn new(name: String, subject: Subject, backend: Backend, config: Config) -> Self {
        let (package, target) = Default::default();
        Self { package, target, name, subject, backend, flags: Options::default(), config, selection: Vec::new() }
    }

    /// The report of a test that is not run.
    pub fn skip(&self, reason: String) -> TestReport {
        TestReport { reasons: vec![reason], ..self.blank_report() }
    }

    /// Runs each schedule until one does not pass. For a test, `start` is its binary with no arguments.
    pub fn run(&self, start: &Start, interrupt: &AtomicBool) -> Result<TestReport, Error> {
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
            let observed = if self.backend == Backend::Hardware {
                hardware::observe(self, start, &mut settings, options.timeout, interrupt)?
            } else {
                let folder = folder::in_memory()?;
                let observed =
                    self.observe(start, start.command(), folder.path(), &mut settings, options.timeout, interrupt)?;
                Observed { journals: Journal::of_all_processes(folder.path()), ..observed }
            };
            if !judge.add(observed, settings.seed, Some(&replay::command(self, settings.seed, schedules > 1))) {
                break;
            }
            settings.seed = settings.seed.wrapping_add(1);
        }
        Ok(TestReport { duration_ms: milliseconds(started.elapsed()), ..judge.finish() })
    }

    /// The verdict on a run that somebody else made under compute-sanitizer.
    pub fn judge_saved(&self, log: Log) -> TestReport {
        let mut judge = Judge::new(&self.subject, Checker::OPTIONAL.to_vec(), self.blank_report());
        judge.add(hardware::of_saved_log(log), 0, None);
        judge.finish()
    }

    fn blank_report(&self) -> TestReport {
        TestReport::skipped(&self.package, &self.target, &self.name, self.backend)
    }

    /// Runs the command, which is `start` or a tool over it. Reading what it left in the folder is up to the caller.
    pub(super) fn observe(
        &self,
        start: &Start,
        mut command: Command,
        folder: &Path,
        settings: &mut Settings,
        timeout: Option<Duration>,
        interrupt: &AtomicBool,
    ) -> Result<Observed, Error> {
        let is_test = !matches!(self.subject, Subject::Program);
        self.prepare(start, &mut command, folder)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        settings.deadline_ms = timeout.map(|timeout| milliseconds(now + timeout));
        let written = std::fs::write(folder.join(SETTINGS_FILE), serde_json::json!(settings).to_string());
        written.map_err(Error::io(format!("write in `{}`", folder.display())))?;

        let allowed = timeout.or(is_test.then_some(DEFAULT_TEST_LIMIT));
        let limit = timeout.map(|timeout| timeout + GRACE).or(allowed);
        let action = format!("run `{}`", command.get_program().display());
        let supervision = Supervision { limit, interrupt, capture: is_test, folder };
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
                (Body::read(folder), output.to_owned())
            }
            Subject::PlainTest(_) => (plain_test_body(&finished.output), finished.output),
            Subject::Program => (Body::Returned, finished.output),
        };
        let is_gpu_test = matches!(self.subject, Subject::GpuTest(_));
        Ok(Observed { exit_code: finished.status.code(), overrun, output, is_gpu_test, ..Observed::new(ending, body) })
    }

    fn prepare(&self, start: &Start, command: &mut Command, folder: &Path) -> Result<(), Error> {
        let current = |name: &str| start.variable(name);
        command.envs(match self.backend {
            Backend::Sim => check_environment(&current)?,
            Backend::Hardware => hardware_environment(&current)?,
            Backend::Native => native_environment(&current),
        });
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
