//! `build`, on a project that has both a Makefile and a CMake file.

use std::fs;

use crate::support::{GPUCHECK, Outcome, Project};

/// In the commands `$G` is gpucheck.
#[track_caller]
fn check(build: &str, program: &str) {
    let project = Project::fresh("make");
    let shell = |script: &str| Outcome::of(project.command("sh").args(["-c", script]).env("G", GPUCHECK));
    let build_and_run = || {
        shell(&format!("$G build -- {build}")).exits(0);
        shell(&format!("$G run -- {program}"))
    };
    build_and_run().exits(1).says("scale.cu:5").says("if (i <= count)").says("launched here");
    let kernel = project.folder.join("scale.cu");
    fs::write(&kernel, fs::read_to_string(&kernel).unwrap().replace("<=", "<")).unwrap();
    build_and_run().exits(0);
}

#[test]
#[ignore = "needs nvcc and make: see .ci/run"]
fn a_makefile_needs_no_change() {
    check("make", "./app");
}

#[test]
#[ignore = "needs nvcc, CMake and Ninja: see .ci/run"]
fn a_cmake_project_needs_no_change() {
    check("sh -c 'cmake -B build && cmake --build build'", "build/app");
    check("sh -c 'cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release && ninja -C build'", "ctest --test-dir build");
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn flags_that_would_clash_with_ours_do_not() {
    for flags in ["-rdc=true -G -Werror all-warnings", "-dlto -arch=sm_80", "-dlto -arch=native --cudart static"] {
        check(&format!("nvcc {flags} main.cpp scale.cu twice.cu -o app"), "./app");
    }
}

#[test]
#[ignore = "needs nvcc: see .ci/run"]
fn a_build_that_fails_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    crate::support::gpucheck_in(&folder, "build -- false").exits(2).says("`false`");
    crate::support::gpucheck_in(&folder, "build -- ./absent").exits(2).says("could not run `./absent`");
}
