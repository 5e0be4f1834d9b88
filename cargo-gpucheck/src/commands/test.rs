//! The default command: build the tests and run each selected one.

use std::num::NonZeroUsize;
use std::thread;

use gpucheck_report::{Backend, Status, TestReport};
use gpucheck_runtime::__runner::{Config, Gpus, Job, choose_backends};
use gpucheck_toolkit::Search;

use crate::cli::TestArguments;
use crate::error::Error;
use crate::exit::Exit;
use crate::schedule::Task;
use crate::terminal::Terminal;
use crate::{cargo, suite};

pub(crate) fn run(arguments: &TestArguments, color: bool) -> Result<Exit, Error> {
    let TestArguments { jobs, show_output, settings, reports, selection } = arguments;
    let backends = choose_backends(settings.backend.as_deref())?;
    reports.prepare(&[])?;
    if backends.contains(&Backend::Hardware) {
        // The sanitizer has to wait for the build, which tells whose configuration may name it.
        Gpus::find(&Search::new(&|name| std::env::var_os(name)))?;
    }
    let build = cargo::build(&selection.cargo, color)?;
    let suite = suite::select(&build, selection)?;

    let mut replay = selection.cargo.words();
    replay.extend(selection.all_tests.then(|| "--all-tests".to_owned()));
    let (mut tasks, mut capacity) = (Vec::<Task<'_>>::new(), None);
    for test in suite.tests {
        let binary = test.binary;
        let config = match tasks.last() {
            Some(previous) if previous.job.package == binary.package => previous.job.config.clone(),
            _ => Config::find(&binary.package_folder)?,
        };
        let job = Job {
            package: binary.package.clone(),
            target: binary.target.clone(),
            name: test.name,
            subject: test.subject,
            backend: backends[0],
            flags: settings.options(),
            config,
            selection: replay.clone(),
        };
        let roots = vec![binary.package_folder.clone(), build.workspace_root.clone()];
        capacity = capacity.max(super::find_hardware(backends, &job.config)?);
        tasks.extend(backends.iter().map(|&backend| Task {
            job: Job { backend, ..job.clone() },
            start: &binary.launch,
            roots: roots.clone(),
            ignored: test.ignored.clone(),
        }));
    }

    let mut terminal = Terminal::for_tests(tasks.len(), color, *show_output, backends);
    for binary in suite.foreign {
        terminal.warn(&format!(
            "{} ({}) has a harness of its own, so its tests are not run",
            binary.package, binary.target
        ));
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = jobs.map_or(cores.min(capacity.filter(|_| backends.len() == 1).unwrap_or(cores)), NonZeroUsize::get);
    let report = super::check(&tasks, workers, terminal, reports)?;
    if report.count(Status::Skipped) == report.tests.len() {
        return Err(Error::AllSkipped);
    }
    if backends != [Backend::Native] && !report.tests.iter().any(TestReport::was_checked) {
        return Err(Error::NoneReachedDriver(suite::features_hint(&build)));
    }
    Ok(Exit::of(&report))
}
