//! A crate with no annotations, which links `-lcuda` at build time.

use crate::support::{Outcome, Project};

#[test]
fn ordinary_tests_run_on_the_simulator() {
    let outcome = Project::new("plain").gpucheck("--all-tests --features cuda").exits(1);
    let verdicts: Vec<String> = outcome.tests().iter().map(|test| format!("{} {}", test.name, test.status)).collect();
    let expected = [
        "cuda::exits_halfway fail",
        "cuda::frees pass",
        "cuda::ignored skipped",
        "cuda::leaks fail",
        "cuda::panics_on_purpose pass",
        "needs_no_gpu pass",
    ];
    assert_eq!(verdicts, expected, "{}", outcome.text());
    outcome.says("plain (foreign) has a harness of its own").never_says("a foreign harness was started");
}

#[test]
fn a_run_that_checks_nothing_names_the_features_that_were_off() {
    let project = Project::new("plain");
    project.gpucheck("--all-tests").exits(2).says("no test called the CUDA driver").says("were off: broken, cuda");
    project.gpucheck("--all-tests --markdown report.md").exits(2);
    assert!(
        std::fs::read_to_string(project.folder.join("report.md")).unwrap().starts_with("## gpucheck checked nothing")
    );
    project.gpucheck("").exits(2).says("pass `--all-tests`");
}

#[test]
fn a_failed_build_exits_2() {
    Project::new("plain").gpucheck("--all-tests -F broken").exits(2).says("this crate does not build");
}

#[test]
fn env_lets_plain_cargo_link_and_run() {
    // A flag of its own makes cargo link again, rather than reuse what `cargo gpucheck` built.
    let script = r#"eval "$(cargo gpucheck env)" && cargo test --config profile.dev.opt-level=1 --lib -F cuda frees"#;
    Outcome::of(Project::new("plain").command("sh").args(["-c", script])).exits(0).says("1 passed");
}
