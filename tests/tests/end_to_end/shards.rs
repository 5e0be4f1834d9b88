//! `--partition` and `merge`.

use std::fs;

use gpucheck_report::Report;

use crate::support::{Outcome, Project};

/// Without what differs from run to run: times, and the thread numbers in a panic's message.
fn timeless(outcome: Outcome) -> Report {
    let mut report = outcome.report.unwrap();
    for test in &mut report.tests {
        test.duration_ms = 0;
        test.output.retain(|c| !c.is_ascii_digit());
    }
    report
}

#[test]
fn three_shards_merged_equal_one_whole_run() {
    let project = Project::new("verdicts");
    let config = "[[allow]]\nkind = 'trap'\nreason = 'unused'\n[[allow]]\nkind = 'leak'\nreason = 'used in one shard'\n\
                  [[override]]\ntests = ['*hangs*', '*runaway*']\nskip.sim = 'takes seconds'";
    fs::write(project.folder.join("gpucheck.toml"), config).unwrap();
    let whole = timeless(project.gpucheck("").exits(1));
    assert!(whole.unused.len() == 1 && !whole.coverage.files.is_empty(), "{whole:#?}");
    for index in 1..=3 {
        project.cargo(&format!("gpucheck --partition {index}/3 --json {index}.json")).never_says("matched no");
        let listed = project.cargo(&format!("gpucheck list --partition {index}/3")).stdout.lines().count();
        let shard =
            Report::from_json(&fs::read_to_string(project.folder.join(format!("{index}.json"))).unwrap()).unwrap();
        assert!(listed > 0 && listed == shard.tests.len());
    }
    let merge = |parts: &str| {
        project
            .cargo(&format!("gpucheck merge --json report.json {parts}"))
            .with_report(&project.folder.join("report.json"))
    };
    assert_eq!(timeless(merge("3.json 1.json 2.json").exits(1).says("error[racecheck]")), whole);

    assert!(merge("1.json 3.json").exits(2).says("shard 2/3 is missing").report.is_none());
    merge("1.json 2.json 3.json 2.json").exits(2).says("shard 2/3 is repeated");
    merge("1.json Cargo.toml").exits(2).says("`Cargo.toml` is not a JSON report");
    project.cargo("gpucheck merge --json 1.json 1.json 2.json 3.json").exits(2).says("it is also an input");
    // At least one of these has no test to run.
    for index in 1..=2 {
        project.cargo(&format!("gpucheck in_src --partition {index}/2 --json few-{index}.json")).exits(0);
    }
    assert_eq!(merge("few-1.json few-2.json").exits(0).tests().len(), 1);
    project.cargo("gpucheck in_src --partition 2/3 --json 2.json");
    merge("1.json 2.json 3.json").exits(2).says("different tests");
    project.cargo("gpucheck in_src --checkers none --partition 2/2 --json few-2.json");
    merge("few-1.json few-2.json").exits(2).says("checkers or profiles");
}
