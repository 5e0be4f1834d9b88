//! `baseline`: record today's findings, so that only new ones fail.

use std::path::Path;

use gpucheck_report::{Backend, Disposition, Finding, Report, plural};
use gpucheck_runtime::__runner::{Baseline, Config, Job, Subject};

use super::status;
use super::test::Purpose;
use crate::cli::BaselineArguments;
use crate::error::Error;
use crate::exit::Exit;
use crate::files;
use crate::unused::Scope;

pub(crate) fn run(BaselineArguments { from, test }: &BaselineArguments, color: bool) -> Result<Exit, Error> {
    let Some(path) = from else { return super::test::run(test, Purpose::Baseline, color) };
    let report = files::read_report(path)?;
    if report.interrupted {
        return Err(Error::Interrupted);
    }
    let config = Config::find(&super::working_directory()?, test.selection.check_profile.as_deref())?;
    let (name, backend) =
        report.tests.first().map_or((String::new(), Backend::Sim), |it| (it.name.clone(), it.backend));
    let job = Job::new(name, Subject::Program(Default::default()), backend, config);
    write(&Scope { jobs: vec![&job], is_all_of: &|_: &Path| false }, &report).map(|()| Exit::Passed)
}

/// Entries that the run says nothing about stay, so a part of the suite can be recorded by itself.
pub(super) fn write(scope: &Scope<'_>, report: &Report) -> Result<(), Error> {
    let config = &scope.jobs[0].config;
    let mut baseline = config.baseline.clone();
    let is_error = |finding: &&Finding| finding.is_new_error() || finding.disposition == Disposition::Baselined;
    let mut is_kept: Vec<bool> = scope.verdicts(config, report).into_iter().map(|is_settled| !is_settled).collect();
    // An entry that still occurs in the test that it names stays as it is, which keeps the difference small.
    for test in &report.tests {
        for index in baseline.cover(&test.full_name(), test.findings.iter().filter(is_error)).into_iter().flatten() {
            is_kept[index] |= baseline.entries[index].test == test.full_name();
        }
    }
    let mut is_kept = is_kept.into_iter();
    baseline.entries.retain(|_| is_kept.next().unwrap_or(true));
    for test in &report.tests {
        let errors = || test.findings.iter().filter(is_error);
        let causes = errors().filter(|finding| !errors().any(|race| finding.follows_from(race)));
        baseline.record(test, &causes.collect::<Vec<_>>());
    }
    let path = config.root.join(Baseline::FILE_NAME);
    files::write(&path, &baseline.to_toml()).map_err(Error::io(format!("write `{}`", path.display())))?;
    let [now, before] = [&baseline, &config.baseline].map(|baseline| baseline.entries.len() as u64);
    status("Recorded", &format!("{} in {}, which had {before}", plural(now, "finding"), path.display()));
    Ok(())
}
