//! JUnit XML: a suite for each target, and for each test one case for its verdict and one for each checker that was on.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use gpucheck_report::render::{one_line, printable};
use gpucheck_report::{Checker, CheckerStatus, Status, TestReport};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::View;

pub(super) fn render(view: &View<'_>) -> String {
    let (mut suites, mut repeats) = (BTreeMap::new(), HashMap::new());
    for test in &view.report.tests {
        let class = if test.package.is_empty() {
            "gpucheck".to_owned()
        } else {
            one_line(&format!("{}::{}", test.package, test.target))
        };
        let suite = suites.entry(class.clone()).or_insert_with(|| TestSuite::new(&class));
        let checkers =
            Checker::ALL.iter().filter_map(|&checker| Some((checker.name(), of_checker(view, test, checker)?)));
        for (part, status) in [("test", of_test(view, test))].into_iter().chain(checkers) {
            // GitLab keeps only the first case of a name, and a library and a binary may have the same tests.
            let name = format!("{} [{part}, {}]", one_line(&test.name), test.backend);
            let repeat = repeats.entry((class.clone(), name.clone())).and_modify(|count| *count += 1).or_insert(1);
            let mut case = TestCase::new(if *repeat > 1 { format!("{name} #{repeat}") } else { name }, status);
            case.set_classname(&class).set_time(Duration::from_millis(if part == "test" {
                test.duration_ms
            } else {
                0
            }));
            if part == "test" && !test.output.is_empty() {
                case.set_system_out(printable(&test.output));
            }
            suite.add_test_case(case);
        }
    }
    if let Some(error) = &view.error {
        let status = trouble(NonSuccessKind::Error, "incomplete", error, "");
        let suite = suites.entry("gpucheck".to_owned()).or_insert_with(|| TestSuite::new("gpucheck"));
        suite.add_test_case(TestCase::new("the whole run", status));
    }
    let mut report = Report::new("gpucheck");
    report.add_test_suites(suites.into_values());
    report.to_string().expect("writing to memory cannot fail")
}

fn of_test(view: &View<'_>, test: &TestReport) -> TestCaseStatus {
    let told =
        || view.with_diagnostics(|diagnostics| diagnostics.test(&TestReport { output: String::new(), ..test.clone() }));
    match test.status {
        Status::Pass => TestCaseStatus::success(),
        Status::Fail => trouble(NonSuccessKind::Failure, "fail", &test.reasons.join("; "), &told()),
        Status::Unsupported => trouble(NonSuccessKind::Error, "unsupported", &test.reasons.join("; "), &told()),
        Status::Skipped => skipped(&test.reasons.join("; ")),
    }
}

fn of_checker(view: &View<'_>, test: &TestReport, checker: Checker) -> Option<TestCaseStatus> {
    Some(match test.checker(checker) {
        CheckerStatus::Off => return None,
        CheckerStatus::Pass | CheckerStatus::Expected => TestCaseStatus::success(),
        CheckerStatus::Unknown => skipped("unknown: this checker did not see the whole test"),
        CheckerStatus::Fail => {
            let errors: Vec<_> =
                test.findings.iter().filter(|found| found.checker == checker && found.is_new_error()).collect();
            let told: Vec<_> = errors.iter().map(|found| view.with_diagnostics(|it| it.finding(found))).collect();
            let (kind, message) = errors
                .first()
                .map_or(("expect", "an expected finding did not occur"), |first| (first.kind.name(), &first.message));
            trouble(NonSuccessKind::Failure, kind, message, &told.join("\n\n"))
        }
    })
}

fn trouble(kind: NonSuccessKind, name: &str, message: &str, details: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(one_line(message)).set_description(printable(details));
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(one_line(why));
    status
}
