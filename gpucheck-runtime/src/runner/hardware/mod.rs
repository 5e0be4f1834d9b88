//! The hardware backend: runs a test once under each tool of compute-sanitizer, and makes one observation of it all.

mod gpus;
mod sanitizer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

use gpucheck_report::protocol::{CoverageLevel, Settings, Tally};
use gpucheck_report::spec::Pattern;
use gpucheck_report::{Backend, Checker, Disposition, Unsupported, decode, plural};
use gpucheck_sanitizer::{ERROR_EXIT_CODE, Log, PRINT_LIMIT, Target, Tool, sight};
use gpucheck_toolkit::Search;

pub use self::gpus::Gpus;
pub use self::sanitizer::Sanitizer;
use super::verdict::{Ending, Observed};
use super::{Config, Error, Job, Journal, Options, Start, Subject, folder, nvrtc};
use crate::body::Body;

/// Each tool keeps its own shadow of the program's memory on the GPU.
const DEFAULT_JOBS_PER_GPU: u32 = 4;

/// How long the simulator may take to say whether a fault that the tool did not see is there at all.
const SECOND_OPINION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Hardware {
    sanitizer: Sanitizer,
    gpus: Gpus,
}

impl Hardware {
    /// Looks only once for each sanitizer that a configuration names.
    pub fn find(config: &Config) -> Result<Arc<Self>, Error> {
        static FOUND: Mutex<BTreeMap<Option<PathBuf>, Arc<Hardware>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hardware) = found.get(&config.sanitizer) {
            return Ok(Arc::clone(hardware));
        }
        let search = Search::new(&|name| env::var_os(name));
        let gpus = Gpus::find(&search)?;
        let hardware = Arc::new(Self { sanitizer: Sanitizer::find(config.sanitizer.as_deref(), &search)?, gpus });
        found.insert(config.sanitizer.clone(), Arc::clone(&hardware));
        Ok(hardware)
    }

    /// How many tests can run at once.
    pub fn capacity(&self, config: &Config) -> usize {
        self.gpus.count() * config.jobs_per_gpu.unwrap_or(DEFAULT_JOBS_PER_GPU) as usize
    }
}

pub(super) fn observe(
    job: &Job,
    start: &Start,
    settings: &mut Settings,
    timeout: Option<Duration>,
    interrupt: &AtomicBool,
) -> Result<Observed, Error> {
    let hardware = Hardware::find(&job.config)?;
    let (wanted, present) = (settings.device_count as usize, hardware.gpus.count());
    if wanted > present {
        return Err(Error::NoGpu(format!("`{}` needs {wanted} devices, and {present} are visible", job.name)));
    }
    // A program chooses among the GPUs itself.
    let mut turn = None;
    if !job.subject.is_program() {
        let limit = job.config.jobs_per_gpu.unwrap_or(DEFAULT_JOBS_PER_GPU);
        turn = hardware.gpus.take_turn(wanted, limit, interrupt)?;
    }

    let (mut runs, mut unwatched) = (Vec::<Observed>::new(), Vec::new());
    for tool in Tool::needed_for(&settings.checkers) {
        if runs.last().is_some_and(|last| !is_worth_going_on(last)) {
            unwatched.push(tool.checker());
            continue;
        }
        let folder = folder::on_disk()?;
        let log = std::path::absolute(folder.path().join("sanitizer.log")).map_err(Error::io("find the log"))?;
        let mut words = vec![hardware.sanitizer.program.clone().into()];
        words.extend(tool.arguments(hardware.sanitizer.version, &log));
        let mut command = start.command_under(&words);
        command.envs(turn.iter().map(|turn| (gpus::VARIABLE, &turn.visible)));
        let observed = job.observe(start, command, folder.path(), settings, timeout, interrupt)?;
        runs.push(with_log(observed, &log, &start.program, &settings.checkers, folder.path())?);
    }
    drop(turn);
    let mut observed = join(runs, &job.subject);
    observed.unseen = unseen(job, start, &observed, interrupt);
    observed.unwatched = unwatched;
    Ok(observed)
}

/// After a fault that ends the context, the other tools would only report what follows from it.
fn is_worth_going_on(last: &Observed) -> bool {
    !matches!(last.ending, Ending::TimedOut(_) | Ending::Interrupted)
        && last.journals.first().is_some_and(|journal| journal.tally.sticky == 0)
}

/// Corrects what was seen from outside, which is the tool's ending and not the program's.
fn with_log(
    mut observed: Observed,
    path: &Path,
    program: &Path,
    checkers: &[Checker],
    folder: &Path,
) -> Result<Observed, Error> {
    let read = |text: &str| Log::from_text(text);
    let log = fs::read(path).ok().and_then(|bytes| read(&decode(&bytes))).or_else(|| read(&observed.output));
    let mut log = log.unwrap_or_else(|| {
        let mut log = Log::default();
        log.doubts.push(Unsupported::new("compute-sanitizer wrote no log"));
        log
    });
    observed.output.lines().for_each(|line| log.note_output(line));
    if log.printed >= PRINT_LIMIT {
        log.doubts.push(Unsupported::new(format!("compute-sanitizer stopped after {PRINT_LIMIT} records")));
    }
    let is_own_code = |code| (code != ERROR_EXIT_CODE || log.printed == 0) && log.target != Target::NeverCalledCuda;
    observed.ending = match (observed.ending, log.target, &observed.body) {
        (_, Target::Missing, _) => {
            return Err(Error::io(format!("run `{}`", program.display()))(std::io::ErrorKind::NotFound.into()));
        }
        (ending @ (Ending::TimedOut(_) | Ending::Interrupted | Ending::Crashed(_)), ..) => ending,
        (_, Target::Crashed, _) => Ending::Crashed("a signal".to_owned()),
        (Ending::Exited(code @ 1..), ..) if is_own_code(code) => Ending::Exited(code),
        (_, _, Body::Panicked(_) | Body::ReturnedError | Body::Misused(_)) if observed.is_gpu_test => {
            Ending::Exited(101)
        }
        (_, Target::Failed, _) => Ending::Failed,
        _ => Ending::Exited(0),
    };
    observed.exit_code = if let Ending::Exited(code) = observed.ending { Some(code) } else { None };
    observed.journals = journal(log, checkers).into_iter().collect();
    nvrtc::complete(&mut observed.journals, folder);
    Ok(observed)
}

/// What a saved log says, as if we had made the run.
pub(super) fn of_saved_log(mut log: Log, checkers: &[Checker]) -> Observed {
    let (ending, exit_code) = match log.target {
        Target::Failed => (Ending::Failed, None),
        Target::Crashed => (Ending::Crashed("a signal".to_owned()), None),
        Target::Succeeded if !log.is_xml => (Ending::Exited(0), Some(0)),
        _ => (Ending::Exited(0), None),
    };
    log.doubts.extend((log.target == Target::Missing).then(|| Unsupported::new("the program to check did not exist")));
    let unwatched = Checker::OPTIONAL.into_iter().filter(|checker| !log.checkers.contains(checker)).collect();
    let journals = journal(log, checkers).into_iter().collect();
    Observed { exit_code, journals, unwatched, ..Observed::new(ending, Body::Returned) }
}

/// None if there was nothing for the tool to watch.
fn journal(mut log: Log, checkers: &[Checker]) -> Option<Journal> {
    log.findings.retain(|finding| finding.kind.is_always_on() || checkers.contains(&finding.checker));
    let is_empty = log.target == Target::NeverCalledCuda && log.findings.is_empty() && log.doubts.is_empty();
    let unprinted = format!("compute-sanitizer counted {} more than it printed", plural(log.unprinted, "error"));
    (!is_empty).then(|| Journal {
        findings: log.findings,
        doubts: log.doubts,
        unprinted: (log.unprinted > 0).then_some(unprinted),
        notes: log.notes,
        // The tool counts neither launches nor allocations.
        tally: Tally { allocations: 1, sticky: log.has_lost_context.into(), ..Tally::default() },
        exited: true,
        ..Journal::default()
    })
}

/// All the findings, with the ending of the run that went worst.
fn join(mut runs: Vec<Observed>, subject: &Subject) -> Observed {
    let journals = runs.iter_mut().flat_map(|run| std::mem::take(&mut run.journals)).collect();
    let worst = runs.into_iter().min_by_key(|run| (!run.was_cut_off(), run.failure(subject, &[]).is_none()));
    Observed { journals, ..worst.expect("memcheck always runs") }
}

/// The expected faults that the tool did not report and cannot be relied on to. Such an `expect` might also be stale, so
/// the simulator is asked, and what it is sure is not there stays missing.
fn unseen(job: &Job, start: &Start, observed: &Observed, interrupt: &AtomicBool) -> Vec<Pattern> {
    let findings = || observed.journals.iter().flat_map(|journal| &journal.findings);
    let is_unseen = |pattern: &&Pattern| {
        sight::may_miss(pattern).is_some() && !findings().any(|finding| sight::may_be(pattern, finding))
    };
    let spec = job.subject.spec();
    let mut unseen: Vec<Pattern> = spec.expect.iter().filter(is_unseen).cloned().collect();
    if unseen.is_empty() || job.subject.is_program() {
        return unseen;
    }
    let flags = Options { timeout: Some(SECOND_OPINION_LIMIT), ..job.flags.clone() };
    let opinion = Job { backend: Backend::Sim, flags, coverage: CoverageLevel::None, ..job.clone() }
        .run_as_it_is(start, interrupt);
    if let Ok(opinion) = opinion
        && opinion.launches > 0
        && opinion.exit_code.is_some()
        && opinion.unsupported.is_empty()
        && opinion.findings.iter().all(|finding| finding.checker != Checker::Kernel)
    {
        let expected = || opinion.findings.iter().filter(|finding| finding.disposition == Disposition::Expected);
        unseen.retain(|pattern| expected().any(|finding| pattern.matches(finding)));
    }
    unseen
}
