//! `run`, and what becomes of processes.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use gpucheck_report::{Kind, Report};
use gpucheck_tests::corpus_folder;
use tempfile::TempDir;

use crate::support::{GPUCHECK, Outcome, Workshop, clean_command, gpucheck_in};

/// Checks a shell script, in which `play CASE VARIANT` plays a case of the corpus.
fn script(flags: &str, script: &str) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = clean_command(GPUCHECK);
    command.args(["run", "--json", "report.json"]).args(flags.split_whitespace()).current_dir(&folder);
    command.args(["--", "sh", "-c", &format!(r#"play() {{ "$PLAY" "$CASES/$1.toml" "$2"; }}; {script}"#)]);
    command.env("PLAY", env!("CARGO_BIN_EXE_play")).env("CASES", corpus_folder().join("cases"));
    (command, folder)
}

fn run(flags: &str, text: &str) -> Outcome {
    let (mut command, folder) = script(flags, text);
    Outcome::of(&mut command).with_report(&folder.path().join("report.json"))
}

#[test]
fn the_program_keeps_its_stdin_and_stdout() {
    let (mut command, folder) = script("", "play store_past_end fixed; cat");
    std::fs::write(folder.path().join("input"), "its own words\n").unwrap();
    let outcome = Outcome::of(command.stdin(std::fs::File::open(folder.path().join("input")).unwrap())).exits(0);
    assert_eq!(outcome.stdout, "its own words\n");
    assert!(outcome.stderr.contains("1 passed"));
}

#[test]
fn findings_of_every_child_process_count_though_the_program_exits_0() {
    let outcome = run("", "play store_past_end buggy; play leak_400_bytes buggy; exit 0").exits(1);
    let mut kinds: Vec<Kind> = outcome.tests()[0].findings.iter().map(|finding| finding.kind).collect();
    kinds.sort();
    assert_eq!((kinds, outcome.tests()[0].exit_code), (vec![Kind::OutOfBounds, Kind::Leak], Some(0)));
}

#[test]
fn parts_of_one_allocation_get_a_note_and_still_pass() {
    let (mut command, folder) = script("", r#""$PLAY" parts.toml fixed"#);
    let steps = r#"["alloc pool 1024", "fill pool 0 1024", "launch smooth 1 64 pool+512 pool", "free pool"]"#;
    let case = format!("tier = 'core'\n[fixed]\nexpect = []\nsteps = {steps}");
    std::fs::write(folder.path().join("parts.toml"), case).unwrap();
    std::fs::copy(corpus_folder().join("cases/stencil_in_place.ptx"), folder.path().join("parts.ptx")).unwrap();
    let note = "the arguments of `smooth` point into several parts of one allocation";
    let outcome = Outcome::of(&mut command).with_report(&folder.path().join("report.json")).exits(0).says(note);
    assert!(outcome.tests()[0].findings.is_empty() && outcome.tests()[0].notes[0].starts_with(note));
}

#[test]
fn each_ending_has_its_exit_code() {
    run("", "true").exits(3).says("never called the simulated CUDA driver");
    run("", "play store_past_end fixed; exit 7").exits(1).says("exited with code 7");
    assert_eq!(run("", "kill -s ABRT $$").exits(1).says("SIGABRT").tests()[0].exit_code, None);
    run("--backend gpu", "true").exits(2).says("`gpu` is no backend");
    Outcome::of(clean_command(GPUCHECK).args(["--seed", "1", "run", "--", "true"]))
        .exits(2)
        .says("comes before its options");
    run("--color always", "true").says("\x1b[");
    Outcome::of(clean_command(GPUCHECK).args(["gpucheck", "run", "./absent"]))
        .exits(2)
        .says("could not run `./absent`");
    Outcome::of(clean_command(GPUCHECK).args(["run", "--json", ".", "true"]))
        .exits(2)
        .says("could not write the report");
}

#[test]
fn a_failure_for_want_of_a_library_is_unsupported() {
    let workshop = Workshop::new();
    workshop.compile("wants", "wants", &[]);
    let check = |rest: &str| {
        run("", &format!("play store_past_end {rest}").replace("wants", workshop.path("wants").to_str().unwrap()))
    };
    check("fixed; wants libcufft.so.0 1").exits(3).says("cuFFT, a library of NVIDIA's");
    check("fixed; wants libcufft.so.0 0").exits(0);
    check("fixed; wants libother.so.0 1").exits(1);
    check("buggy; wants libcufft.so.0 1").exits(1);

    workshop.compile("wants", "libcudnn.so", &["-shared", "-fPIC", "-Wl,-soname,libcudnn.so.0"]);
    workshop.compile("wants", "linked", &["-L.", "-Wl,--no-as-needed", "-lcudnn"]);
    workshop.run("$G run ./linked").exits(3).says("cuDNN, a library of NVIDIA's");
}

// Below, a `sleep` that survived would keep stdout open, and the test would wait for it and see its last word.
const STRAY: &str = "(sleep 60; echo survived) & env -i setsid sh -c 'sleep 60; echo survived' &";

#[test]
fn a_program_that_ends_leaves_nothing_behind() {
    run("", &format!("play store_past_end fixed; {STRAY}")).exits(3).says("`sh` outlived").never_says("survived");
    run("", "(sleep 0.2; play store_past_end buggy) & play store_past_end fixed").exits(1);
}

#[test]
fn a_child_that_leaves_the_group_is_still_waited_for() {
    let child = r#"setsid sh -c 'sleep 0.2; "$PLAY" "$CASES/store_past_end.toml" buggy' >/dev/null 2>&1"#;
    run("", &format!("{child} & play store_past_end fixed")).exits(1);
}

#[test]
fn a_report_replaces_no_input_and_no_old_one_survives_behind_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let gpucheck = |words: &str| gpucheck_in(&folder, words);
    std::fs::write(folder.path().join("a.cu"), "text").unwrap();
    gpucheck("run --json a.cu a.cu").exits(2).says("also an input");
    assert_eq!(std::fs::read(folder.path().join("a.cu")).unwrap(), b"text");
    std::os::unix::fs::symlink("a.cu", folder.path().join("link")).unwrap();
    gpucheck("merge --json link absent.json").exits(2);
    assert_eq!(std::fs::read(folder.path().join("a.cu")).unwrap(), b"");
    gpucheck("--color never merge a.json").exits(2).says("`merge` comes before its options");
}

#[test]
fn record_passes_sigterm_on() {
    let folder = tempfile::tempdir().unwrap();
    let words = ["record", "--", "sh", "-c", "kill $PPID; exec sleep 60"];
    Outcome::of(clean_command(GPUCHECK).args(words).current_dir(&folder)).exits(128 + libc::SIGTERM);
}

#[test]
fn a_hang_that_ignores_sigterm_is_killed_and_loses_no_finding() {
    let outcome = run("--timeout 2s", &format!("trap '' TERM; play store_past_end buggy; {STRAY} wait")).exits(1);
    assert_eq!(outcome.tests()[0].findings[0].kind, Kind::OutOfBounds);
    assert!(!outcome.says("timed out after 2s").stdout.contains("survived"));
}

/// Signals gpucheck once its program has a finding and a child, and waits until every process has closed stdout.
fn signalled(signal: i32) -> (Child, TempDir) {
    let (mut command, folder) = script("", &format!("play store_past_end buggy; {STRAY} echo ready; wait"));
    let mut gpucheck = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdout, mut text) = (BufReader::new(gpucheck.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut text).unwrap();
    // SAFETY: `kill` touches no memory, and the child has not been reaped.
    unsafe { libc::kill(gpucheck.id().cast_signed(), signal) };
    stdout.read_to_string(&mut text).unwrap();
    assert_eq!(text, "ready\n");
    (gpucheck, folder)
}

#[test]
fn killing_gpucheck_leaves_nothing_behind() {
    assert_eq!(signalled(libc::SIGKILL).0.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn an_interrupt_still_reports_what_was_found() {
    [libc::SIGINT, libc::SIGTERM].into_iter().for_each(check_interrupt);
}

fn check_interrupt(signal: i32) {
    let (mut gpucheck, folder) = signalled(signal);
    assert_eq!(gpucheck.wait().unwrap().code(), Some(2));
    let report = Report::from_json(&std::fs::read_to_string(folder.path().join("report.json")).unwrap()).unwrap();
    assert_eq!((report.interrupted, report.tests[0].findings[0].kind), (true, Kind::OutOfBounds));
}

#[test]
fn a_full_disk_is_never_a_pass() {
    run("--html /dev/full", "play store_past_end fixed").exits(2).says("No space left");
    // The journal can no longer grow, as in a full temporary folder.
    run("", "trap '' XFSZ; ulimit -f 1; play reverse_missing_barrier buggy 2>/dev/null; exit 0")
        .exits(3)
        .says("is the disk full?");
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_report() {
    let ((mut command, folder), (reader, writer)) =
        (script("", "play store_past_end buggy 2>/dev/null"), std::io::pipe().unwrap());
    drop(reader);
    let outcome = Outcome::of(command.stdout(writer.try_clone().unwrap()).stderr(writer)).exits(1);
    assert_eq!(outcome.with_report(&folder.path().join("report.json")).tests()[0].findings.len(), 1);
}

#[test]
fn a_killed_program_keeps_its_findings() {
    let outcome = run("", "play store_past_end buggy; kill -s KILL $$").exits(1).says("SIGKILL");
    assert_eq!(outcome.tests()[0].findings[0].kind, Kind::OutOfBounds);
}

#[test]
fn twenty_runs_at_once_share_a_new_cache_and_agree() {
    let cache = tempfile::tempdir().unwrap();
    let cases = "for case in reverse_missing_barrier scan_in_place vecadd_missing_guard leak_400_bytes; do play $case buggy; done";
    let one = || {
        let (mut command, folder) = script("", cases);
        let mut report = Outcome::of(command.env("XDG_CACHE_HOME", cache.path()))
            .exits(1)
            .with_report(&folder.path().join("report.json"))
            .report
            .unwrap();
        report.tests[0].duration_ms = 0;
        report
    };
    let reports = std::thread::scope(|scope| [(); 20].map(|()| scope.spawn(one)).map(|run| run.join().unwrap()));
    assert!(reports[0].tests[0].findings.len() >= 4);
    reports.iter().for_each(|report| assert_eq!(*report, reports[0]));
}

#[test]
fn a_damaged_cache_is_mended() {
    let cache = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let (mut command, _folder) = script("", "play store_past_end buggy");
        let outcome = Outcome::of(command.env("XDG_CACHE_HOME", cache.path())).exits(1).says("past the end");
        assert!(!outcome.text().contains("cannot be preloaded"));
        let tools = std::fs::read_dir(cache.path().join("gpucheck")).unwrap().next().unwrap().unwrap().path();
        std::fs::write(tools.join("libgpucheck_heap.so"), "").unwrap();
    }
}

#[test]
fn ptx_with_a_byte_order_mark_is_checked_and_said_to_be_refused_by_a_gpu() {
    let copy = r#"cp "$CASES/store_past_end.toml" .; printf '\357\273\277' | cat - "$CASES/store_past_end.ptx" >store_past_end.ptx"#;
    run("", &format!("{copy}; CASES=. play store_past_end fixed")).exits(0).says("so a GPU's driver would refuse it");
    run("", &format!("{copy}; CASES=. play store_past_end buggy")).exits(1).says("past the end");
}
