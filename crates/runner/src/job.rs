//! One test or program, from its settings to its report.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use gpucheck_report::protocol::{CoverageLevel, FOLDER_VARIABLE, SETTINGS_FILE, Settings};
use gpucheck_report::spec::{Spec, What};
use gpucheck_report::{Backend, Checker, Finding, Kind, TestReport};
use gpucheck_sanitizer::Log;

use super::libraries::{
    check_environment, hardware_environment, native_environment, recording_environment, runner_program,
};
use super::process::Supervision;
use super::verdict::{Ending, Judge, Observed};
use super::{Config, Error, Journal, Options, Override, Start, children, folder, hardware, rerun, review};
use gpucheck_report::test_process::{BACKEND_VARIABLE, Body, OUTPUT_START, RUNNER_VARIABLE, TEST_VARIABLE};

/// The simulator bounds a runaway kernel by itself, but only a clock can end a hang on the host.
const DEFAULT_TEST_LIMIT: Duration = Duration::from_secs(15 * 60);

/// How many schedules a test gets unasked, if a lock or flag has ordered something in it: in order, reversed, and mixed.
const EXPLORED_SCHEDULES: u32 = 3;

const UNEXPLORED: &str =
    "a lock or flag ordered some accesses in this run, and may not in another: try `--schedules 3`";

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
    pub config: Arc<Config>,
    /// Where its source files are, the likeliest place first.
    pub roots: Vec<PathBuf>,
    pub coverage: CoverageLevel,
    /// How many jobs run at once, and so share the cores. At least one.
    pub side_by_side: usize,
    /// Every error counts as baselined, so that all the schedules run.
    pub records_baseline: bool,
    /// A program that may be started again unasked, as a test may.
    pub is_repeatable: bool,
    /// A program's output is kept for the report, and not shown.
    pub is_quiet: bool,
    /// It was built with a pool allocator that tells us nothing of its pieces.
    pub hides_pieces: bool,
    /// For the replay command: the flags that select this test's binary, or a program and its arguments.
    pub selection: Vec<String>,
    /// The recorder's variables. With any, it runs in front of the simulator.
    pub recorder: Vec<(&'static str, OsString)>,
    /// The program replays a capture, so the paths in its findings are not to be trusted.
    pub recorded: Option<Recorded>,
}

/// What a capture says of the run that made it.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub is_cut_off: bool,
    pub has_failed: bool,
}

#[derive(Clone, Debug)]
pub enum Subject {
    GpuTest(Spec),
    /// An ordinary `#[test]` of the standard harness, which need not use the GPU.
    PlainTest(Spec),
    /// Keeps its own stdin, stdout and stderr.
    Program(Spec),
}

impl Subject {
    pub fn spec(&self) -> &Spec {
        let (Self::GpuTest(spec) | Self::PlainTest(spec) | Self::Program(spec)) = self;
        spec
    }

    pub(crate) fn is_program(&self) -> bool {
        matches!(self, Self::Program(_))
    }
}

impl Job {
    /// One that belongs to no package, with no flags.
    pub fn new(name: String, subject: Subject, backend: Backend, config: Arc<Config>) -> Self {
        let (package, target, flags, roots, coverage, records_baseline, selection, recorder, recorded) =
            Default::default();
        Self {
            package,
            target,
            name,
            subject,
            backend,
            flags,
            config,
            roots,
            coverage,
            records_baseline,
            side_by_side: 1,
            is_repeatable: false,
            is_quiet: false,
            hides_pieces: false,
            selection,
            recorder,
            recorded,
        }
    }

    /// Those of `gpucheck.toml` that are about this test, the weakest first.
    pub(super) fn overrides(&self) -> impl Iterator<Item = &Override> {
        self.config.overrides.iter().filter(|rule| rule.applies_to(&self.package, &self.name))
    }

    /// With the `expect` and `skip` of its overrides.
    fn overridden(&self) -> Self {
        let mut job = self.clone();
        let (Subject::GpuTest(spec) | Subject::PlainTest(spec) | Subject::Program(spec)) = &mut job.subject;
        for rule in self.overrides() {
            spec.expect.extend_from_slice(&rule.expect);
            spec.skip.extend_from_slice(&rule.skip);
        }
        job
    }

    /// From the flags, else the attribute, else the file.
    pub fn options(&self) -> Options {
        let configured =
            self.overrides().fold(self.config.options.clone(), |weaker, rule| rule.options.clone().or(weaker));
        self.flags.clone().or(Options::of_attribute(self.subject.spec())).or(configured)
    }

    fn checkers(&self) -> Vec<Checker> {
        let chosen = self.options().checkers;
        let is_on = |checker: &Checker| {
            chosen.as_ref().is_none_or(|chosen| chosen.0.contains(checker))
                || self.subject.spec().expect.iter().any(|pattern| pattern.what.checker() == *checker)
        };
        Checker::OPTIONAL.into_iter().filter(is_on).collect()
    }

    pub fn is_skipped(&self) -> bool {
        self.overridden().subject.spec().skipped_on(self.backend).is_some()
    }

    /// The report of a test that is not run.
    pub fn skip(&self, reason: String) -> TestReport {
        TestReport { reasons: vec![reason], ..self.blank_report() }
    }

    /// Runs each schedule until one does not pass. For a test, `start` is its binary with no arguments.
    pub fn run(&self, start: &Start, interrupt: &AtomicBool) -> Result<TestReport, Error> {
        self.overridden().run_as_it_is(start, interrupt)
    }

    pub(super) fn run_as_it_is(&self, start: &Start, interrupt: &AtomicBool) -> Result<TestReport, Error> {
        let spec = self.subject.spec();
        if let Some(reason) = spec.skipped_on(self.backend) {
            return Ok(self.skip(reason));
        }
        let options = self.options();
        let mut settings = Settings {
            checkers: self.checkers(),
            seed: options.seed.unwrap_or(0),
            on_fault: options.on_fault.unwrap_or_default(),
            device: options.device.map(|device| device.0),
            device_count: options.devices.unwrap_or(1),
            coverage: self.coverage,
            cores: (std::thread::available_parallelism().map_or(1, usize::from) / self.side_by_side) as u32,
            nan: options.nan.unwrap_or(false)
                || spec.expect.iter().any(|pattern| pattern.what == What::Kind(Kind::Nan)),
            ..Settings::default()
        };
        let mut schedules = if self.backend == Backend::Sim { options.schedules.unwrap_or(1) } else { 1 };
        let is_left_to_us = (options.schedules, options.seed) == (None, None)
            && spec.expect.is_empty()
            && self.recorder.is_empty()
            && self.recorded.is_none();

        let started = Instant::now();
        let review = |findings: &mut [Finding]| review::findings(self, findings);
        let mut judge = Judge::new(&self.subject, settings.checkers.clone(), &review, self.blank_report());
        let (mut breakdown, mut is_unexplored, mut unasked) = (None, false, None);
        for schedule in 1.. {
            let job: &Self = unasked.as_ref().unwrap_or(self);
            let mut observed = if self.backend == Backend::Hardware {
                hardware::observe(self, start, &mut settings, options.timeout, interrupt)?
            } else {
                let folder = folder::in_memory()?;
                job.observe_without_tool(start, folder.path(), &mut settings, options.timeout, interrupt)?
            };
            breakdown = observed.breakdown.take();
            let may_be_luck = is_left_to_us && observed.journals.iter().any(|journal| journal.tally.flag_orders > 0);
            let command =
                self.recorded.is_none().then(|| rerun::command(self, settings.seed, schedules > 1 && !is_left_to_us));
            if !judge.add(observed, settings.seed, command.as_deref()) {
                break;
            }
            is_unexplored = may_be_luck && self.subject.is_program() && !self.is_repeatable;
            if may_be_luck && !is_unexplored && schedule == 1 {
                (schedules, unasked) = (EXPLORED_SCHEDULES, Some(Self { is_quiet: true, ..self.clone() }));
            }
            if schedule >= schedules {
                break;
            }
            settings.seed = settings.seed.wrapping_add(1);
        }
        if let Some(recorded) = self.recorded {
            judge.compare_with(recorded);
        }
        let mut report = TestReport { duration_ms: milliseconds(started.elapsed()), ..judge.finish() };
        report.notes.extend(is_unexplored.then(|| UNEXPLORED.to_owned()));
        report.hidden_pieces |= self.hides_pieces && report.launches > 0;
        review::coverage(self, &mut report.coverage);
        match breakdown {
            Some(why) => Err(Error::SanitizerBroke { why, report: Box::new(report) }),
            None => Ok(report),
        }
    }

    fn observe_without_tool(
        &self,
        start: &Start,
        folder: &Path,
        settings: &mut Settings,
        timeout: Option<Duration>,
        interrupt: &AtomicBool,
    ) -> Result<Observed, Error> {
        if self.backend == Backend::Native {
            let observed = self.observe(start, start.command(), folder, settings, timeout, interrupt)?;
            return Ok(Observed { leftovers: Vec::new(), ..observed });
        }
        children::make_board(folder).map_err(Error::io(format!("write in `{}`", folder.display())))?;
        let observed = self.observe(start, start.command(), folder, settings, timeout, interrupt)?;
        let (mut journals, mut gaps) = (Journal::of_all_processes(folder), children::escapes(folder));
        // Programs look for libraries that they can do without, so one is named only if nothing else explains a failure.
        let has_failed = observed.exit_code != Some(0) || matches!(observed.body, Body::Panicked(_));
        if has_failed && journals.iter().all(|journal| journal.gaps.is_empty()) {
            gaps.extend(children::missed_libraries(folder, &start.program, observed.exit_code));
        }
        let compile_errors = review::compiled(self, &mut journals, folder);
        journals.extend((!gaps.is_empty()).then(|| Journal { gaps, ..Journal::default() }));
        Ok(Observed { journals, compile_errors, ..observed })
    }

    /// The verdict on a run that somebody else made under compute-sanitizer.
    pub fn judge_saved(&self, log: Log) -> TestReport {
        let (job, review) = (self.overridden(), |findings: &mut [Finding]| review::findings(self, findings));
        let checkers = job.checkers();
        let observed = hardware::of_saved_log(log, &checkers);
        let mut judge = Judge::new(&job.subject, checkers, &review, self.blank_report());
        judge.add(observed, 0, None);
        judge.finish()
    }

    pub fn blank_report(&self) -> TestReport {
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
        let is_test = !self.subject.is_program();
        self.prepare(start, &mut command, folder)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        settings.deadline_ms = timeout.map(|timeout| milliseconds(now + timeout));
        let written = std::fs::write(folder.join(SETTINGS_FILE), serde_json::json!(settings).to_string());
        written.map_err(Error::io(format!("write in `{}`", folder.display())))?;

        let allowed = timeout.or(is_test.then_some(DEFAULT_TEST_LIMIT));
        let limit = timeout.map(|timeout| timeout + GRACE).or(allowed);
        let action = format!("run `{}`", command.get_program().display());
        let supervision = Supervision { limit, interrupt, capture: is_test || self.is_quiet, folder };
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
                (recorded_body(folder), output.to_owned())
            }
            Subject::PlainTest(_) => (plain_test_body(&finished.output), without_harness(&finished.output, &self.name)),
            Subject::Program(_) => (Body::Returned, finished.output),
        };
        let (leftovers, exit_code) = (finished.leftovers, finished.status.code());
        Ok(Observed { leftovers, exit_code, overrun, output, ..Observed::new(ending, body) })
    }

    fn prepare(&self, start: &Start, command: &mut Command, folder: &Path) -> Result<(), Error> {
        let current = |name: &str| start.variable(name);
        command.envs(match self.backend {
            Backend::Sim if !self.recorder.is_empty() => {
                [recording_environment(&current)?, self.recorder.clone()].concat()
            }
            Backend::Sim => check_environment(&current)?,
            Backend::Hardware => hardware_environment(&current)?,
            Backend::Native => native_environment(&current),
        });
        // TMPDIR may be relative, and the program may change its directory.
        let folder = std::path::absolute(folder).map_err(Error::io("find the temporary folder"))?;
        command.env(FOLDER_VARIABLE, folder).env(BACKEND_VARIABLE, self.backend.name());
        if let Some(input) = &start.input {
            command.stdin(input.rewound().map_err(Error::io("pass on stdin"))?);
        }
        if self.subject.is_program() {
            command.env_remove(TEST_VARIABLE);
        } else {
            command.args(["--exact", &self.name, "--include-ignored", "--nocapture", "--color", "never"]);
            command.env(TEST_VARIABLE, &self.name);
        }
        if let Subject::GpuTest(_) = self.subject {
            // This saves the standard harness from counting the cores.
            command.args(["--test-threads", "1"]);
            command
                .envs((self.backend == Backend::Sim).then(runner_program).transpose()?.map(|it| (RUNNER_VARIABLE, it)));
        }
        Ok(())
    }
}

fn recorded_body(folder: &Path) -> Body {
    let bytes = std::fs::read(folder.join(Body::FILE));
    bytes.map_or(Body::NotStarted, |bytes| serde_json::from_slice(&bytes).unwrap_or(Body::Unfinished))
}

/// The standard harness has judged a plain test's body, and its closing line is all that tells us so.
fn plain_test_body(output: &str) -> Body {
    match output.rsplit_once("\ntest result: ").map(|(_, result)| result) {
        Some(result) if result.starts_with("ok. 1 passed") && output.contains(" - should panic ...") => {
            Body::PanickedOnPurpose
        }
        Some(result) if result.starts_with("ok. 1 passed") => Body::Returned,
        Some(result) if result.starts_with("ok. 0 passed") => Body::NotStarted,
        Some(_) => Body::Panicked(None),
        None => Body::Unfinished,
    }
}

/// What a plain test printed, without the standard harness's own lines about it.
fn without_harness(output: &str, name: &str) -> String {
    let Some((own, last)) = output.rsplit_once("\ntest result: ") else { return output.to_owned() };
    let failed = format!("FAILED\n\nfailures:\n\nfailures:\n    {name}\n");
    let own = own.strip_suffix("ok\n").or(own.strip_suffix(&failed)).unwrap_or(own);
    let parts =
        ["\nrunning 1 test\n".to_owned(), format!("test {name} ... "), format!("test {name} - should panic ... ")];
    parts.iter().fold(own.to_owned(), |own, part| own.replacen(part, "", 1))
        + last.split_once('\n').map_or("", |it| it.1)
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
