//! From nothing to a gate, and a pull request through it.

use std::fs;
use std::path::Path;
use std::process::Command;

use gpucheck_report::Disposition;

use crate::support::{Outcome, Project, checkout, clean_command, workflow_commands};

fn git(project: &Project, arguments: &str) -> String {
    let mut git = project.command("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]);
    Outcome::of(git.args(arguments.split(' '))).exits(0).stdout
}

fn commit(project: &Project, name: &str) {
    fs::create_dir_all(project.folder.join("gpu")).unwrap();
    for file in ["kernels.cu", "kernels.ptx"] {
        let source = checkout().join("tests/projects/pull-request/commits").join(name).join(file);
        fs::copy(source, project.folder.join("gpu").join(file)).unwrap();
    }
    git(project, "add .");
    git(project, &format!("commit -qm {name}"));
}

fn on_github(project: &Project) -> Command {
    let mut cargo = project.command(env!("CARGO"));
    cargo.args(["gpucheck", "--all-tests", "--check-profile", "ci", "--json", "report.json", "--lcov", "report.info"]);
    cargo.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", project.folder.join("report.md"));
    let _ = fs::remove_file(project.folder.join("report.md"));
    cargo
}

fn initialised() -> Project {
    let project = Project::fresh("pull-request");
    fs::remove_dir_all(project.folder.join("commits")).unwrap();
    fs::write(project.folder.join(".gitignore"), "report.*\ncargo-gpucheck\n").unwrap();
    git(&project, "init -q");
    project.cargo("gpucheck init --ci github").exits(0).says("Created tests/gpucheck.rs");
    project
}

#[test]
fn a_new_race_is_red_on_its_line_and_an_old_bug_is_not() {
    let project = initialised();
    let read = |name: &str| fs::read_to_string(project.folder.join(name)).unwrap();
    project.gpucheck("").exits(0).says("doubles_each_element");
    commit(&project, "1-old-bug");
    project.cargo("gpucheck init --ci github").exits(0).never_says("Created").never_says("Added");
    assert_eq!(git(&project, "status --porcelain"), "");

    project.gpucheck("--all-tests").exits(1);
    project.cargo("gpucheck baseline --all-tests").exits(0).says("Recorded 1 finding");
    let baseline = read("gpucheck-baseline.toml");
    assert!(baseline.contains(r#""kernels.cu: data[threadIdx.x] = 0;""#), "{baseline}");
    let outcome = Outcome::of(&mut on_github(&project)).exits(0).says("the baseline covers 1 finding");
    assert_eq!(workflow_commands(&outcome.stdout), [""; 0]);

    commit(&project, "2-race");
    let outcome = Outcome::of(&mut on_github(&project)).exits(1).with_report(&project.folder.join("report.json"));
    let [annotation] = workflow_commands(&outcome.stdout)[..] else { panic!("{}", outcome.text()) };
    assert!(
        annotation.starts_with("::error file=gpu/kernels.cu,line=5,title=racecheck%3A data-race::"),
        "{annotation}"
    );
    assert!(read("report.md").contains("tile[63 - threadIdx.x]"));
    let old = &outcome.test("clears").findings[0];
    assert_eq!((old.disposition, old.locations[0].line), (Disposition::Baselined, 10));
    let (threads, bytes) = (old.picture.threads.as_ref().unwrap(), old.picture.bytes.unwrap());
    assert_eq!((&*threads.warps, bytes.length, bytes.from..bytes.to), (&[0, 0xf000_0000][..], 240, 240..256));

    commit(&project, "3-fix");
    Outcome::of(&mut on_github(&project))
        .exits(0)
        .says("never launched, so not checked (1 of 4 loaded kernels): `spare`");
    let lines = read("report.info");
    assert!(
        ["SF:gpu/kernels.cu\n", "DA:8,1\n", "DA:9,0\n", "DA:13,1\n", "DA:17,0\n"]
            .iter()
            .all(|line| lines.contains(line)),
        "{lines}"
    );
    project.cargo("gpucheck baseline --all-tests --seed 9").exits(0);
    assert_eq!(read("gpucheck-baseline.toml"), baseline);

    project.gpucheck("--all-tests reverses").exits(0).never_says("no longer occurs");
    Outcome::of(on_github(&project).env("SHOP_LENGTH", "64"))
        .exits(0)
        .says("::warning title=gpucheck::gpucheck-baseline.toml: `out-of-bounds` in `clear`");
}

#[test]
fn the_file_says_what_an_attribute_would() {
    let project = initialised();
    commit(&project, "2-race");
    let check = |config: &str, flags: &str| {
        fs::write(project.folder.join("gpucheck.toml"), format!("all-tests = true\n{config}")).unwrap();
        project.gpucheck(flags)
    };
    let expect = "[[override]]\ntests = 'cl*'\nexpect = [{ kind = 'out-of-bounds', kernel = 'clear', count = 4 }]\n";
    check(expect, "clears").exits(0).says("expected[memcheck]");
    check(&expect.replace("cl*", "*"), "doubles").exits(1).says("there was no such finding");
    check(&format!("{expect}[[override]]\ntests = 'reverses'\nskip.sim = 'too slow'"), "").exits(0).says("too slow");
    check(&format!("{expect}[[override]]\ntests = 'reverses'\ncheckers = ['memcheck']"), "").exits(0);
    check(&format!("{expect}[[override]]\ntests = 'reverses'\ncheckers = ['memcheck']"), "--checkers racecheck")
        .exits(1);
    let lenient = format!("{expect}[profile.lenient.severity]\ndata-race = 'warning'");
    check(&lenient, "").exits(1);
    check(&lenient, "-P lenient").exits(0).says("warning[racecheck]");

    let allow = "[[allow]]\nfile = 'gpu/*.cu'\nreason = 'soon'\n[[allow]]\nkind = 'leak'\nreason = 'once'\n[[override]]\ntests = 'gone'";
    check(allow, "")
        .exits(0)
        .says("allowed: soon")
        .says("kind = \"leak\" matched no finding")
        .says("`gone` matched no test")
        .never_says("*.cu\" matched");
    check(allow, "clears").exits(0).never_says("matched no");
}

#[test]
#[ignore = "needs actionlint and check-jsonschema: see .ci/run"]
fn the_pipelines_are_valid() {
    let project = initialised();
    project.cargo("gpucheck init --ci gitlab").exits(0);
    let run = |program: &str, arguments: &str, folder: &Path| {
        Outcome::of(clean_command(program).args(arguments.split(' ')).current_dir(folder)).exits(0);
    };
    run("actionlint", ".github/workflows/gpucheck.yml", &project.folder);
    run("check-jsonschema", "--builtin-schema vendor.gitlab-ci .gitlab-ci.yml .gitlab/gpucheck.yml", &project.folder);
    run("actionlint", ".github/workflows/ci.yml", checkout());
    run("check-jsonschema", "--builtin-schema vendor.github-actions action.yml", checkout());
}
