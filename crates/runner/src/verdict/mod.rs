//! Turns what was observed into a verdict. This is the only place that decides one.
//!
//! An error finding always fails. Other failures (a panic, an exit code, a missing expected fault) fail too, unless the
//! simulator refused something first: the program was then told of an error that a GPU would not give, so the answer is
//! `unsupported`. A test passes only on evidence: that its own code succeeded, that the checkers had work to watch, and
//! that their record is whole.

mod ending;
mod excuses;
#[cfg(test)]
mod property;
#[cfg(test)]
mod tests;

use std::time::Duration;

use gpucheck_report::spec::{Pattern, What};
use gpucheck_report::{
    Backend, Checker, CheckerStatus, CompileError, Disposition, Finding, Kind, Severity, Share, Status, TestReport,
    Unsupported, plural,
};
use gpucheck_sanitizer::sight;

use self::ending::Outcome;
pub(super) use self::ending::{Ending, PANIC_CODE};
pub(super) use self::excuses::excuse_symptoms;
use self::excuses::{dispose, matches};
use super::{Journal, Recorded, Subject, compile_log};
use gpucheck_report::test_process::Body;

/// One run of one schedule.
pub(super) struct Observed {
    pub(super) ending: Ending,
    pub(super) exit_code: Option<i32>,
    /// The time limit, if the run took longer, whether or not we had to stop it.
    pub(super) overrun: Option<Duration>,
    pub(super) body: Body,
    pub(super) journals: Vec<Journal>,
    pub(super) compile_errors: Vec<CompileError>,
    pub(super) output: String,
    /// The names of the children that outlived it, and that we ended.
    pub(super) leftovers: Vec<String>,
    /// On hardware: checkers whose tool did not run, and expected faults that the tool may be blind to.
    pub(super) unwatched: Vec<Checker>,
    pub(super) unseen: Vec<Pattern>,
    /// The simulator found those.
    pub(super) are_unseen_confirmed: bool,
    /// What went wrong with compute-sanitizer itself.
    pub(super) breakdown: Option<String>,
}

impl Observed {
    pub(super) fn new(ending: Ending, body: Body) -> Self {
        let (exit_code, overrun, journals, output, leftovers, unwatched, unseen, are_unseen_confirmed, breakdown) =
            Default::default();
        Self {
            ending,
            exit_code,
            overrun,
            body,
            journals,
            compile_errors: Vec::new(),
            output,
            leftovers,
            unwatched,
            unseen,
            are_unseen_confirmed,
            breakdown,
        }
    }
}

type Review<'a> = &'a dyn Fn(&mut [Finding]);

/// Gathers the runs of one test.
pub(super) struct Judge<'a> {
    subject: &'a Subject,
    checkers: Vec<Checker>,
    /// Applies the project's files to one run's findings.
    review: Review<'a>,
    report: TestReport,
    /// What went wrong other than a finding.
    failures: Vec<String>,
    /// The simulator refused something, which explains any failure but a finding.
    refused: bool,
    /// The test was cut off or its context ended, so no checker saw all of it.
    cut_off: bool,
    /// Checkers that saw too little for their silence to mean anything.
    unknown: Vec<Checker>,
    reached_driver: bool,
    /// Some run launched or allocated.
    has_watched_work: bool,
    /// Those of the last run.
    hints: Vec<String>,
    /// For each `expect`, whether some schedule has met it, and a count that was found instead.
    expectations: Vec<(bool, Option<u64>)>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(subject: &'a Subject, checkers: Vec<Checker>, review: Review<'a>, report: TestReport) -> Self {
        Self {
            subject,
            checkers,
            review,
            report,
            failures: Vec::new(),
            refused: false,
            cut_off: false,
            unknown: Vec::new(),
            reached_driver: false,
            has_watched_work: false,
            hints: Vec::new(),
            expectations: vec![(false, None); subject.spec().expect.len()],
        }
    }

    /// Takes in one run, and says whether another schedule could still change the verdict.
    pub(super) fn add(&mut self, mut observed: Observed, seed: u64, replay: Option<&str>) -> bool {
        self.refused |= observed.journals.iter().any(|journal| !journal.gaps.is_empty());
        self.cut_off |= observed.was_cut_off();
        self.reached_driver |= !observed.journals.is_empty();
        self.has_watched_work |= observed.journals.iter().any(Journal::has_work);
        let findings = self.take_findings(&mut observed);

        self.take_expectations(&findings, &observed.unseen);
        self.unknown.append(&mut observed.unwatched);
        self.unknown.extend(observed.unseen.iter().map(|pattern| pattern.what.checker()));
        match observed.outcome(self.subject, &findings) {
            Outcome::Failed(why) => self.failures.push(why),
            Outcome::Unknown(why) => extend_once(&mut self.report.unsupported, [Unsupported::new(why)]),
            Outcome::Tolerated(why) => extend_once(&mut self.report.notes, [why]),
            Outcome::Succeeded => {}
        }
        self.take_doubts(&mut observed, &findings);

        let replay = replay.map(|command| format!("replay with `{command}`"));
        for mut finding in findings {
            // The baseline may cover what an earlier schedule showed of it, and not what this one does.
            let is_known =
                |known: &&mut Finding| known.is_same_bug(&finding) && known.disposition == finding.disposition;
            if let Some(known) = self.report.findings.iter_mut().find(is_known) {
                known.add_schedule(finding);
            } else {
                if finding.disposition == Disposition::New {
                    finding.help.extend(replay.clone());
                }
                self.report.findings.push(finding);
            }
        }
        self.hints.clear();
        for journal in &mut observed.journals {
            self.report.coverage.absorb(std::mem::take(&mut journal.coverage));
            self.report.hidden_pieces |= journal.hidden_pieces;
            self.hints.append(&mut journal.hints);
        }
        self.report.compile_errors = observed.compile_errors;
        self.report.launches = observed.journals.iter().map(|journal| journal.tally.launches).sum();
        (self.report.seed, self.report.exit_code, self.report.output) = (seed, observed.exit_code, observed.output);

        let go_on = self.failures.is_empty() && self.report.unsupported.is_empty() && self.errors().next().is_none();
        if !self.failures.is_empty() && self.reached_driver && !self.refused && self.errors().next().is_none() {
            self.report.notes.extend(replay);
        }
        go_on && self.reached_driver
    }

    /// A recorded failure that the replay does not explain is never a pass.
    pub(super) fn compare_with(&mut self, Recorded { is_cut_off, has_failed }: Recorded) {
        let doubts = [
            (is_cut_off, "the end of the capture, which is cut off"),
            (
                has_failed && self.errors().next().is_none(),
                "why the recorded process failed: the replay shows no cause",
            ),
        ];
        let doubts = doubts.into_iter().filter(|(is_true, _)| *is_true);
        self.report.unsupported.extend(doubts.map(|(_, what)| Unsupported::new(what)));
    }

    pub(super) fn finish(mut self) -> TestReport {
        let expectations = self.subject.spec().expect.iter().zip(&self.expectations);
        let missing: Vec<_> =
            expectations.filter(|(_, (met, _))| !met).map(|(pattern, (_, count))| (pattern, *count)).collect();
        let missing = if self.refused { Vec::new() } else { missing };

        let mut reasons = Vec::new();
        extend_once(&mut reasons, self.errors().map(finding_reason));
        reasons.extend(missing.iter().map(|&(pattern, count)| missing_reason(pattern, count)));
        if !self.refused {
            reasons.append(&mut self.failures);
        }
        self.report.status = match (reasons.is_empty(), self.report.unsupported.is_empty()) {
            (false, _) => Status::Fail,
            (true, false) => Status::Unsupported,
            (true, true) => Status::Pass,
        };
        if reasons.is_empty() {
            reasons.extend(self.report.unsupported.iter().map(|gap| gap.what.clone()));
        }
        self.report.reasons = reasons;

        self.note_loose_expectations();
        if self.report.status == Status::Pass {
            self.report.compile_errors.clear();
        } else {
            // What a program asked for last is what it failed on.
            extend_once(&mut self.report.notes, self.hints.pop());
        }
        if !self.report.compile_errors.is_empty() {
            self.report.output = compile_log::without_escaped_log(&self.report.output);
        }

        let needs_no_gpu = matches!(self.subject, Subject::PlainTest(_)) && !self.reached_driver;
        if self.report.backend != Backend::Native && !needs_no_gpu {
            for &checker in Checker::ALL {
                let unmet = missing.iter().any(|(pattern, _)| pattern.what.checker() == checker);
                let status = if unmet { CheckerStatus::Fail } else { self.status_of(checker) };
                self.report.checkers.insert(checker, status);
            }
        }
        self.report
    }

    /// A call that the driver refuses is memcheck's too, but a test that expects memcheck is rarely about that.
    fn note_loose_expectations(&mut self) {
        for pattern in self.subject.spec().expect.iter().filter(|pattern| matches!(pattern.what, What::Checker(_))) {
            let met: Vec<_> = self.report.findings.iter().filter(|finding| finding.fits(pattern)).collect();
            if let Some(first) = met.first().filter(|_| met.iter().all(|finding| finding.kind == Kind::ApiError)) {
                self.report.notes.push(format!(
                    "the expected {pattern} was met only by a call that the driver refused, and by no fault in a \
                     kernel ({}); to tell them apart, expect a kind such as `out_of_bounds` or `api_error`",
                    first.message
                ));
            }
        }
    }

    fn take_expectations(&mut self, findings: &[Finding], unseen: &[Pattern]) {
        let backend = self.report.backend;
        for (pattern, (met, other_count)) in self.subject.spec().expect.iter().zip(&mut self.expectations) {
            let counts = findings.iter().filter(|finding| matches(backend, pattern, finding)).map(|found| found.count);
            // A GPU stops at the first fault, however many threads would have made it.
            let wanted = pattern.count.filter(|_| backend == Backend::Sim);
            match counts.reduce(u64::saturating_add) {
                Some(count) if wanted.is_none_or(|wanted| wanted == count) => *met = true,
                count => *other_count = count.or(*other_count),
            }
            if let Some(blind_spot) = sight::may_miss(pattern).filter(|_| unseen.contains(pattern)) {
                *met = true;
                self.report
                    .notes
                    .push(format!("compute-sanitizer did not show {pattern}, and cannot see {blind_spot}"));
            }
        }
    }

    /// The run's findings, folded across its processes, each with its disposition.
    fn take_findings(&mut self, observed: &mut Observed) -> Vec<Finding> {
        // A program that stopped early skipped its frees.
        let gave_up = self.refused && observed.exit_code != Some(0);
        let stopped_early = gave_up || observed.stopped_early(self.subject);
        let mut findings = Vec::<Finding>::new();
        for journal in &mut observed.journals {
            let mut own = std::mem::take(&mut journal.findings);
            self.cut_off |= journal.tally.sticky != 0;
            if stopped_early || journal.tally.sticky != 0 {
                self.unknown.push(Checker::Leakcheck);
                own.retain(|finding| finding.kind != Kind::Leak);
            } else if !journal.exited
                && journal.tally.live_allocations > 0
                && self.checkers.contains(&Checker::Leakcheck)
            {
                own.push(leak_from_tally(journal));
            }
            // Within one process the driver has already folded what should be.
            let earlier = findings.len();
            for finding in own {
                match findings[..earlier].iter_mut().find(|known| known.is_same_bug(&finding)) {
                    Some(known) => known.add_repeats(finding),
                    None => findings.push(finding),
                }
            }
        }
        for finding in &mut findings {
            dispose(finding, self.subject.spec(), self.report.backend);
        }
        excuse_symptoms(&mut findings);
        (self.review)(&mut findings);
        findings
    }

    /// Gathers every reason why silence would not mean that the program is clean.
    fn take_doubts(&mut self, observed: &mut Observed, findings: &[Finding]) {
        let mut doubts = Vec::new();
        for journal in &mut observed.journals {
            doubts.append(&mut journal.gaps);
            doubts.append(&mut journal.doubts);
            let excuses = [Disposition::Allowed, Disposition::Baselined];
            let is_told = |found: &Finding| found.severity == Severity::Error && !excuses.contains(&found.disposition);
            match journal.unprinted.take() {
                Some(text) if findings.iter().any(is_told) => journal.notes.push(text),
                text => doubts.extend(text.map(Unsupported::new)),
            }
            extend_once(&mut self.report.notes, journal.notes.drain(..));
            // After a failure, work that was left over is no news.
            if journal.tally.unfinished > 0 && self.failures.is_empty() {
                let what =
                    format!("{} never ran, so went unchecked", plural(journal.tally.unfinished, "queued operation"));
                let help = Some("synchronize the context before the process ends".to_owned());
                doubts.push(Unsupported { help, ..Unsupported::new(what) });
            }
        }
        doubts.extend(observed.leftovers.iter().map(|name| Unsupported {
            help: Some("wait for each child, or kill it, before the end".to_owned()),
            ..Unsupported::new(format!(
                "the child process `{name}` outlived its parent and was ended, so the rest of its work went unchecked"
            ))
        }));
        // A GPU might have finished that kernel, and then run the rest.
        let is_excused = |found: &Finding| !found.is_new_error() && found.disposition != Disposition::Expected;
        if findings.iter().any(|found| found.kind == Kind::Timeout && is_excused(found)) {
            doubts.push(Unsupported::new("a kernel was ended by a `timeout`, so nothing after it was checked"));
        }
        let (is_dead, lost): (bool, u64) = (
            observed.journals.iter().any(|journal| journal.tally.sticky != 0),
            observed.journals.iter().map(|journal| journal.tally.lost_work).sum(),
        );
        if is_dead && doubts.is_empty() && !findings.iter().any(Finding::is_new_error) {
            // A test that expects the fault, or has taken it with `reset`, may well go on to see that the context is dead.
            let ends_context = |found: &&Finding| found.kind.is_always_on() && found.kernel.is_some();
            match findings.iter().filter(ends_context).find(|found| is_excused(found)) {
                Some(known) if lost > 0 => doubts.push(Unsupported {
                    help: Some("mend it, or move what follows it to a test of its own".to_owned()),
                    ..Unsupported::new(format!(
                        "a known `{}` ended the context, so the work after it never ran",
                        known.kind
                    ))
                }),
                _ => extend_once(
                    &mut self.report.notes,
                    ["a fault ended the context, so nothing after it was checked".to_owned()],
                ),
            }
        }
        let is_told = !(doubts.is_empty() && self.failures.is_empty() && self.report.unsupported.is_empty());
        if !is_told && self.report.backend != Backend::Native {
            doubts.extend(nothing_checked(self.subject, &observed.journals, self.report.backend));
        }
        extend_once(&mut self.report.unsupported, doubts);
    }

    fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(|finding| finding.is_new_error())
    }

    fn status_of(&self, checker: Checker) -> CheckerStatus {
        let expected = |finding: &Finding| finding.checker == checker && finding.disposition == Disposition::Expected;
        let unsure = self.cut_off || !self.has_watched_work || !self.report.unsupported.is_empty();
        if self.errors().any(|finding| finding.checker == checker) {
            CheckerStatus::Fail
        } else if self.report.findings.iter().any(expected) {
            CheckerStatus::Expected
        } else if checker != Checker::Kernel && !self.checkers.contains(&checker) {
            CheckerStatus::Off
        } else if unsure || self.unknown.contains(&checker) {
            CheckerStatus::Unknown
        } else {
            CheckerStatus::Pass
        }
    }
}

fn finding_reason(finding: &Finding) -> String {
    match finding.checker {
        _ if finding.kind == Kind::Unrecognised => finding.message.clone(),
        Checker::Kernel => format!("a kernel ended with `{}`", finding.kind),
        checker => format!("{checker} found `{}`", finding.kind),
    }
}

fn missing_reason(pattern: &Pattern, found: Option<u64>) -> String {
    match (pattern.count, found) {
        (Some(wanted), Some(found)) => {
            format!("expected {pattern} {}, and it occurred {}", plural(wanted, "time"), plural(found, "time"))
        }
        _ if pattern.what == What::Kind(Kind::BadArgument) => format!(
            "expected {pattern}, and there was no such finding; under other runners it takes `cargo gpucheck env`"
        ),
        _ => format!("expected {pattern}, and there was no such finding"),
    }
}

fn leak_from_tally(journal: &Journal) -> Finding {
    let (count, bytes) = (journal.tally.live_allocations, journal.tally.live_bytes);
    let message =
        format!("the process ended without freeing {} in {}", plural(bytes, "byte"), plural(count, "allocation"));
    let note =
        "it ran no exit handlers, as after `_exit` or a signal to a child, so the lines that allocated are not known"
            .to_owned();
    let severity = if journal.is_interpreter { Severity::Warning } else { Severity::Error };
    Finding {
        count,
        severity,
        shares: vec![Share::leaked(count, bytes)],
        notes: vec![note],
        ..Finding::new(Kind::Leak, message)
    }
}

/// Nothing checked is never green.
fn nothing_checked(subject: &Subject, journals: &[Journal], backend: Backend) -> Option<Unsupported> {
    const OTHER_DRIVER: &str = "a statically linked CUDA runtime, or an RPATH that leads to another `libcuda`";
    let (what, help) = match subject {
        Subject::PlainTest(_) => return None,
        _ if journals.iter().any(Journal::has_work) => return None,
        _ if journals.is_empty() && backend == Backend::Hardware => (
            "compute-sanitizer saw no CUDA call, so nothing was checked",
            "look for an early return, and see that the program finds the GPU without the tool".to_owned(),
        ),
        Subject::GpuTest(_) if journals.is_empty() => (
            "the test never called the CUDA driver, so nothing was checked",
            format!("look for an early return, {OTHER_DRIVER}"),
        ),
        Subject::GpuTest(_) => (
            "the test neither launched a kernel nor allocated memory, so nothing was checked",
            "look for an early return; a test that needs no GPU can be a plain `#[test]`".to_owned(),
        ),
        Subject::Program(_) if journals.is_empty() => (
            "the program never called the simulated CUDA driver, so nothing was checked",
            format!("look for an early exit, {OTHER_DRIVER}"),
        ),
        Subject::Program(_) => (
            "the program neither launched a kernel nor allocated memory, so nothing was checked",
            "look for an early exit; `--devices N` and `--device sm_NN` give it the GPUs that it looks for".to_owned(),
        ),
    };
    Some(Unsupported { help: Some(help), ..Unsupported::new(what) })
}

fn extend_once<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
