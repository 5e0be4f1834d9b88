//! The scripts in `tests/python`, with the packages that its `requirements.txt` names.

use std::fs;

use gpucheck_report::{Location, Severity};

use crate::support::{Outcome, Workshop, checkout};

/// With a copy of the scripts, so that each test starts with empty caches.
fn workshop() -> Workshop {
    let workshop = Workshop(tempfile::Builder::new().prefix("a user's café").tempdir().unwrap());
    for file in fs::read_dir(checkout().join("tests/python")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), workshop.0.path().join(file.file_name())).unwrap();
    }
    workshop
}

fn run(workshop: &Workshop, arguments: &str) -> Outcome {
    workshop.run(&format!("TRITON_CACHE_DIR=$PWD/cache $G run --json report.json -- python3 {arguments}"))
}

fn place(location: &Location) -> (&str, u32) {
    (location.file.rsplit('/').next().unwrap(), location.line)
}

/// The one error is at `fault`, and was launched at `launch`.
#[track_caller]
fn check_overflow(outcome: Outcome, fault: (&str, u32), launch: (&str, u32)) -> Outcome {
    let outcome = outcome.exits(1);
    let errors = Vec::from_iter(outcome.tests()[0].findings.iter().filter(|it| it.severity == Severity::Error));
    let [error] = errors[..] else { panic!("{}", outcome.text()) };
    assert_eq!(place(&error.locations[0]), fault, "{}", outcome.text());
    assert!(error.related.iter().any(|it| place(it) == launch), "{}", outcome.text());
    outcome
}

#[test]
#[ignore = "needs Python: see .ci/run"]
fn only_what_the_interpreter_has_lost_is_an_error() {
    let workshop = workshop();
    let outcome = run(&workshop, "leaks.py").exits(1).says("the interpreter still held it").never_says("Rust");
    let found = outcome.tests()[0].findings.iter().map(|it| (it.locations[0].line, it.severity));
    assert_eq!(Vec::from_iter(found), [(14, Severity::Error), (19, Severity::Warning)]);
}

#[test]
#[ignore = "needs Python's packages: see .ci/run"]
fn a_cubin_is_checked_as_it_is_made_and_when_it_comes_from_a_cache() {
    let workshop = workshop();
    for way in ["whole", "ptx", "cubin", "ltoir"] {
        for _ in ["made", "cached"] {
            check_overflow(run(&workshop, &format!("compilers.py {way} 31")), ("store.cu", 2), ("gpu.py", 20))
                .says("*to = 1;");
        }
        run(&workshop, &format!("compilers.py {way} 32")).exits(0);
    }
}

#[test]
#[ignore = "needs Python's packages: see .ci/run"]
fn a_cubin_from_elsewhere_needs_its_own_ptx() {
    let workshop = workshop();
    workshop.run(r#"eval "$($G env)"; python3 compilers.py plain 32"#);
    run(&workshop, "compilers.py plain 32").exits(3).says("only machine code").says("empty the cache");
    workshop.run(r#"eval "$($G env)"; python3 compilers.py lines 32"#);
    check_overflow(run(&workshop, "compilers.py lines 31"), ("store.cu", 2), ("gpu.py", 20));
}

#[test]
#[ignore = "needs Python's packages: see .ci/run"]
fn pytest_names_the_test_and_numba_the_kernel() {
    let workshop = workshop();
    for _ in ["made", "cached"] {
        let outcome = check_overflow(run(&workshop, "-m pytest"), ("test_numba.py", 10), ("test_numba.py", 16));
        let outcome = outcome.says("of `test_numba.fill`").says("note: in the test `test_numba.py::test_fill[1]`");
        outcome.says("note: also in the test `test_numba.py::test_fill[2]`");
    }
    run(&workshop, "-m pytest -k 0").exits(0).never_says("did not say");
    run(&workshop, "-E -m pytest -k 0").exits(0).says("Python did not say which buffers it held");
}

#[test]
#[ignore = "needs Python's packages: see .ci/run"]
fn triton_shows_its_own_lines() {
    let workshop = workshop();
    for _ in ["made", "cached"] {
        check_overflow(run(&workshop, "triton_fill.py 127"), ("triton_fill.py", 14), ("triton_fill.py", 20));
    }
    run(&workshop, "triton_fill.py 128").exits(0);
}

#[test]
#[ignore = "needs Python: see .ci/run"]
fn a_finding_names_the_ranges_that_are_open() {
    run(&workshop(), "ranges.py").exits(1).says("ranges.py:13").says("in the NVTX range `epoch` > `étape`");
}

#[test]
#[ignore = "needs Python's packages: see .ci/run"]
fn numba_has_halves_grid_barriers_and_workers() {
    let workshop = workshop();
    run(&workshop, "numba_features.py").exits(0);
    run(&workshop, "numba_features.py racy").exits(1).says("error[racecheck]").says("numba_features.py:14");
}
