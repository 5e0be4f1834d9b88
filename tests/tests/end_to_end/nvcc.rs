//! CUDA C++ programs, and a crate whose build script compiles some.

use std::fs;
use std::path::Path;

use gpucheck_report::{Disposition, Status};

use crate::support::{GPUCHECK, Outcome, Project, checkout, clean_command, gpucheck_in};

fn run(file: &Path) -> Outcome {
    let (scratch, text) = (tempfile::tempdir().unwrap(), fs::read_to_string(file).unwrap_or_default());
    let (json, mut command) = (scratch.path().join("report.json"), clean_command(GPUCHECK));
    let given = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
    command.envs(given("// nvcc: ").map(|flags| ("NVCC_APPEND_FLAGS", flags)));
    command.arg("run").args(given("// device: ").map(|device| format!("--device={device}")));
    Outcome::of(command.arg("--json").arg(&json).arg(file)).with_report(&json)
}

/// The findings are exactly those that the file's comments name.
#[track_caller]
fn check_marks(file: &Path) -> Outcome {
    let (text, outcome) = (fs::read_to_string(file).unwrap(), run(file).exits(1));
    let marks = (1..)
        .zip(text.lines())
        .filter_map(|(number, line)| Some((number, line.split_once("// finding: ")?.1.split(' ').next()?)));
    let found = outcome.tests()[0].findings.iter().map(|finding| (finding.locations[0].line, finding.kind.name()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(marks), "{}", outcome.text());
    outcome
}

fn compile(folder: &Path, arguments: &str) -> Outcome {
    compile_plainly(folder, &format!("-g -lineinfo {arguments}"))
}

/// As a user would, with none of our changes to the flags.
fn compile_plainly(folder: &Path, arguments: &str) -> Outcome {
    let nvcc = gpucheck_toolkit::Search::new(&|name| std::env::var_os(name)).nvcc().unwrap();
    let script = format!(r#"eval "$("$0" env)"; "$1" {arguments} -o app && "$0" run ./app"#);
    let mut shell = clean_command("sh");
    Outcome::of(shell.args(["-c", &script, GPUCHECK]).arg(nvcc).env("TOP", checkout()).current_dir(folder))
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn each_example_fails_on_its_line_and_passes_once_fixed() {
    let files = fs::read_dir(checkout().join("examples/cuda")).unwrap().map(|entry| entry.unwrap().path());
    let (files, scratch): (Vec<_>, _) =
        (files.filter(|file| file.extension().unwrap() == "cu").collect(), tempfile::tempdir().unwrap());
    assert_eq!(files.len(), 7);
    for file in files {
        check_marks(&file);
        let text = fs::read_to_string(&file).unwrap();
        let fixed: Vec<_> = text.lines().map(|line| line.split_once("// fix: ").map_or(line, |(_, fix)| fix)).collect();
        fs::write(scratch.path().join("café fixed.cu"), fixed.join("\r\n")).unwrap();
        run(&scratch.path().join("café fixed.cu")).exits(0);
    }
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn misuse_of_the_runtime_is_found_at_the_call() {
    check_marks(&checkout().join("tests/cuda/misuse.cu")).says("free it with `cudaFreeHost`").says("`app::set<int>`");
    check_marks(&checkout().join("tests/cuda/memory_kinds.cu"));
    run(&checkout().join("tests/cuda/missing.cu")).exits(2).says("nvcc could not build");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn thrust_and_cub_give_right_results_and_no_alarm() {
    let outcome = run(&checkout().join("tests/cuda/thrust.cu")).exits(0);
    assert!(outcome.tests()[0].launches > 20);
    let found: Vec<_> = outcome.tests()[0].findings.iter().map(|it| (it.kind.name(), it.disposition)).collect();
    assert_eq!(found, [("uninit-copy", Disposition::Allowed), ("data-race", Disposition::Allowed)]);
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn bugs_that_hide_in_kernels_are_found_and_their_twins_pass() {
    check_marks(&checkout().join("tests/cuda/hidden.cu"))
        .says("add `__threadfence();` after line")
        .says("registers each");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn textures_are_sampled_and_checked() {
    check_marks(&checkout().join("tests/cuda/textures.cu")).says("a surface's x is in bytes").says("destroyed here");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn the_newer_launches_order_no_more_than_they_promise() {
    check_marks(&checkout().join("tests/cuda/launches.cu"))
        .says("`cudaGridDependencySynchronize()`")
        .says("`cudaLimitDevRuntimePendingLaunchCount`");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn nvtx_marks_pieces_and_permissions() {
    check_marks(&checkout().join("tests/cuda/annotated.cu")).says("in the NVTX range `mistakes`");
    let scratch = tempfile::tempdir().unwrap();
    compile(scratch.path(), r#"-cudart shared "$TOP/tests/cuda/annotated.cu""#).exits(1);
    gpucheck_in(&scratch, "run ./app none").exits(0).never_says("warning");
    gpucheck_in(&scratch, "run ./app unregistered").exits(1).says("the region was never registered, or is gone");
    for (mistake, words) in [("permission", "NVTX"), ("freed", "use-after-free"), ("gap", "out-of-bounds")] {
        gpucheck_in(&scratch, &format!("run ./app {mistake}")).exits(1).says("annotated.cu:9").says(words);
    }
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn sparse_and_scaled_products_are_right() {
    run(&checkout().join("tests/cuda/matrices.cu")).exits(0);
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_lock_brings_more_schedules_unasked() {
    check_marks(&checkout().join("tests/cuda/lucky.cu")).says("--seed 1").says("  | the value is 0");
    let scratch = tempfile::tempdir().unwrap();
    compile(scratch.path(), r#"-cudart shared "$TOP/tests/cuda/lucky.cu""#).exits(0).says("try `--schedules 3`");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_program_runs_as_it_was_built_or_is_told_the_flag() {
    let scratch = tempfile::tempdir().unwrap();
    for flags in ["", "-O3 --default-stream per-thread", "-rdc=true"] {
        compile(scratch.path(), &format!(r#"-cudart shared {flags} "$TOP/tests/cuda/api.cu" -lcuda"#))
            .exits(0)
            .never_says("warning");
    }
    let example = r#""$TOP/examples/cuda/vector_add.cu""#;
    compile(scratch.path(), example).exits(3).says("linked statically into `app`").says("-cudart shared");
    // Machine code has its PTX inside only with line information.
    let only_machine_code = format!("-cudart shared -gencode arch=compute_80,code=sm_80 {example}");
    compile(scratch.path(), &only_machine_code).exits(1).says("vector_add.cu:");
    gpucheck_in(&scratch, "run --device sm_90 ./app").exits(1).says("which an sm_90 GPU cannot run");
    compile_plainly(scratch.path(), &only_machine_code).exits(3).says("code=compute_80");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_build_script_needs_no_change() {
    // This device would refuse PTX for the default one.
    let project = Project::new("nvcc");
    fs::write(project.folder.join("gpucheck.toml"), "device = 'sm_75'").unwrap();
    let outcome = project.gpucheck("--all-tests").exits(1);
    assert_eq!(outcome.test("fits").status, Status::Pass);
    let [finding] = &outcome.test("overflows").findings[..] else { panic!("{}", outcome.text()) };
    let lines: Vec<_> = finding.locations.iter().chain(&finding.related).map(|place| place.line).collect();
    assert_eq!((finding.kernel.as_deref(), &*lines), (Some("fill<int>"), &[2, 8, 7][..]));
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_baseline_hides_no_second_way_to_its_line() {
    let scratch = tempfile::tempdir().unwrap();
    let gpucheck = |arguments: &str| gpucheck_in(&scratch, arguments);
    let check = |from: &str, to: &str, spare: &str| {
        let text = format!(
            "__device__ void move(int *to, int *from) {{ *to = *from; }}\n\
             __global__ void k(int *a, int *b, int from, int to, int spare) {{\n move(b + to, a + from);\n move(b, a + spare);\n}}\n\
             int main() {{ int *a, *b; cudaMallocManaged(&a, 4); cudaMallocManaged(&b, 4); *a = 1;\n\
             k<<<1, 1>>>(a, b, {from}, {to}, {spare}); cudaFree(a); cudaFree(b); }}"
        );
        fs::write(scratch.path().join("k.cu"), text).unwrap();
        gpucheck("run --json report.json k.cu")
    };
    check("1", "0", "0").exits(1);
    gpucheck("baseline --from report.json").exits(0);
    check("1", "0", "0").exits(0);
    check("2", "0", "0").exits(1).says("the baseline has this line, but less of it");
    check("1", "1", "0").exits(1).says("but not this: write past the end of argument 2");
    check("1", "0", "1").exits(1).says("not this way to the fault: from k.cu: move(b, a + spare);");
}

/// The kernel has two uses of a faulty helper. Only the first runs when the baseline is recorded.
#[track_caller]
fn check_second_caller_is_new(helper: &str, label: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let gpucheck = |arguments: &str| gpucheck_in(&scratch, arguments);
    let check = |both: bool, seed: u32| {
        let text = format!(
            "__device__ {helper}\n\
             __global__ void k(int *a, bool both) {{\n help(a);\n if (both) help(a + 1);\n}}\n\
             int main() {{ int *a; cudaMalloc(&a, 8); k<<<1, 64>>>(a, {both}); cudaFree(a); }}"
        );
        fs::write(scratch.path().join("k.cu"), text).unwrap();
        gpucheck(&format!("run --json report.json --seed {seed} k.cu"))
    };
    check(false, 0).exits(1).says(label);
    gpucheck("baseline --from report.json").exits(0);
    check(false, 1).exits(0);
    check(true, 0).exits(1).says("not this way to the fault").says("from k.cu: if (both) help(a + 1);");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_baseline_hides_no_second_caller_of_a_helper() {
    check_second_caller_is_new("void help(int *to) { *to = threadIdx.x; }", "inlined here");
    check_second_caller_is_new("__noinline__ void help(int *to) { to[9 + threadIdx.x] = 1; }", "called here");
    check_second_caller_is_new(
        "void help(int *) { if (threadIdx.x > 40) asm(\"exit;\"); __syncthreads(); }",
        "inlined here",
    );
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_baselined_race_hides_no_unwritten_read_of_other_memory() {
    let scratch = tempfile::tempdir().unwrap();
    let gpucheck = |arguments: &str| gpucheck_in(&scratch, arguments);
    let text = "__global__ void k(int *out, int *in) {\n __shared__ int t[64];\n\
                t[threadIdx.x] = in[threadIdx.x];\n out[threadIdx.x] = t[63 - threadIdx.x];\n}\n\
                int main(int words, char **) { int *a, *b; cudaMalloc(&a, 256); cudaMalloc(&b, 256);\n\
                if (words == 1) cudaMemset(b, 1, 256); k<<<1, 64>>>(a, b); cudaFree(a); cudaFree(b); }";
    fs::write(scratch.path().join("k.cu"), text).unwrap();
    gpucheck("run --json report.json k.cu").exits(1).says("unwritten memory");
    gpucheck("baseline --from report.json").exits(0).says("Recorded 1 finding");
    gpucheck("run --schedules 4 k.cu").exits(0);
    gpucheck("run k.cu unfilled").exits(1).says("reads global memory that nothing has written");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn the_configured_device_is_compiled_for() {
    let scratch = tempfile::tempdir().unwrap();
    let text = "__global__ void k(int *a) {\n#if __CUDA_ARCH__ >= 900\n a[1] = 1;\n#endif\n}\n\
                int main() { int *a; cudaMalloc(&a, 4); k<<<1, 1>>>(a); cudaFree(a); }";
    fs::write(scratch.path().join("k.cu"), text).unwrap();
    for (device, code) in [(75, 0), (90, 1)] {
        fs::write(scratch.path().join("gpucheck.toml"), format!("device = 'sm_{device}'")).unwrap();
        gpucheck_in(&scratch, "run k.cu").exits(code);
    }
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_replay_has_the_waits_the_refusals_and_the_streams_of_its_run() {
    let scratch = tempfile::tempdir().unwrap();
    let gpucheck = |words: &[&str]| Outcome::of(clean_command(GPUCHECK).args(words).current_dir(&scratch));
    compile(scratch.path(), r#"-cudart shared --default-stream per-thread "$TOP/tests/cuda/replayed.cu""#).exits(1);
    gpucheck(&["run", "--", GPUCHECK, "record", "--level", "full", "-o", "crash", "--", "./app"]).exits(1);
    let outcome =
        gpucheck(&["replay", "--json", "report.json", "crash"]).with_report(&scratch.path().join("report.json"));
    let found: Vec<_> =
        outcome.tests()[0].findings.iter().map(|finding| (finding.kind.name(), finding.count)).collect();
    assert_eq!(found, [("uninit-copy", 1), ("stream-race", 1)], "{}", outcome.text());
    outcome.says("`cuMemset");
}
