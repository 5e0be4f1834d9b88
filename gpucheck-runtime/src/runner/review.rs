//! Applies the project's files to a test's findings: their sources, severities, `allow` entries and the baseline.

use std::cell::RefCell;

use gpucheck_report::render::Sources;
use gpucheck_report::{Coverage, Disposition, Finding};

use super::Job;

thread_local! {
    /// Looking for a file by its name lists the whole project, which is too slow to do for each test.
    static SOURCES: RefCell<Sources> = RefCell::default();
    static OF_CAPTURES: RefCell<Sources> = RefCell::new(Sources::only_under_roots());
}

fn with_sources<T>(job: &Job, work: impl FnOnce(&mut Sources) -> T) -> T {
    if job.recorded.is_some() { OF_CAPTURES.with_borrow_mut(work) } else { SOURCES.with_borrow_mut(work) }
}

/// Comes after the attribute has had its say.
pub(super) fn findings(job: &Job, findings: &mut [Finding]) {
    let config = &job.config;
    for finding in findings.iter_mut() {
        with_sources(job, |sources| sources.resolve(finding, &job.roots, &config.top));
        finding.severity = config.severity.get(&finding.kind).copied().unwrap_or(finding.severity);
        let mut entries = config.allow.iter().chain(job.overrides().flat_map(|rule| &rule.allow));
        if let Some(entry) = entries.find(|entry| finding.disposition == Disposition::New && entry.matches(finding)) {
            finding.disposition = Disposition::Allowed;
            finding.notes.push(format!("allowed: {}", entry.reason));
        }
    }
    let mut errors: Vec<&mut Finding> = findings.iter_mut().filter(|finding| finding.is_new_error()).collect();
    let test = job.blank_report().full_name();
    let entries = config.baseline.cover(&test, errors.iter().map(|finding| &**finding));
    let covered: Vec<Finding> =
        errors.iter().zip(&entries).filter(|(_, entry)| entry.is_some()).map(|(it, _)| (**it).clone()).collect();
    for (finding, entry) in errors.iter_mut().zip(entries) {
        if entry.is_some() || job.records_baseline || covered.iter().any(|race| finding.follows_from(race)) {
            finding.disposition = Disposition::Baselined;
        } else {
            finding.notes.extend(config.baseline.near_miss(&test, finding));
        }
    }
}

/// Names each file by its path, so that modules which spell it differently add up.
pub(super) fn coverage(job: &Job, coverage: &mut Coverage) {
    let path = |name: &str| with_sources(job, |sources| sources.path_of(name, &job.roots, &job.config.top));
    coverage.rename_files(|name| path(name).unwrap_or_else(|| name.to_owned()));
}
