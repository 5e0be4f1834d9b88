//! Past each limit of `docs/limits.md` there is a clear refusal, within a minute and 2 GiB of address space.

use std::fs::{self, File};

use crate::support::{GPUCHECK, Outcome, clean_command};

fn capped(folder: &std::path::Path, script: &str) -> Outcome {
    let mut shell = clean_command("timeout");
    shell.args(["60", "sh", "-c", &format!("ulimit -v 2097152; {script}"), GPUCHECK, env!("CARGO_BIN_EXE_play")]);
    Outcome::of(shell.current_dir(folder))
}

/// Launches a kernel with this body on a buffer, whose address is in `%p`.
fn kernel(declarations: &str, body: &str, bytes: u64) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let ptx = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{declarations}\n.visible .entry k(.param .u64 p) {{\n\
         .reg .b64 %p, %q; .reg .b32 %r<4000000000>; ld.param.u64 %p, [p];\n{body}\nret;\n}}\n"
    );
    let steps = format!(r#"["alloc a {bytes}", "launch k 1 1 a", "free a"]"#);
    fs::write(folder.path().join("k.toml"), format!("tier = 'core'\n[fixed]\nexpect = []\nsteps = {steps}")).unwrap();
    fs::write(folder.path().join("k.ptx"), ptx).unwrap();
    capped(folder.path(), r#""$0" run -- "$1" k.toml fixed"#)
}

#[test]
fn ptx_that_is_too_large_or_too_deep() {
    kernel("", &" ".repeat(257 << 20), 4).exits(3).says("more than 256 MiB of PTX");
    kernel("", &("{".repeat(100_000) + &"}".repeat(100_000)), 4).exits(1).says("invalid PTX");
    kernel("", &format!("mov.u32 %r1, {}1;", "-(".repeat(100_000)), 4).exits(1).says("invalid PTX");
}

#[test]
fn too_many_live_registers() {
    let each = |line: fn(u32) -> String| (1..70_000).map(line).collect::<String>();
    let body = each(|r| format!("mov.u32 %r{r}, %clock;\n")) + &each(|r| format!("st.global.u32 [%p], %r{r};\n"));
    kernel("", &body, 4).exits(3).says("registers");
}

#[test]
fn calls_that_go_too_deep() {
    kernel(".func f() { call f; ret; }", "call f;", 4).exits(1).says("overflows its stack");
}

#[test]
fn more_device_or_shadow_memory_than_the_machine_has() {
    kernel("", "", 3 << 30).exits(3).says("has no room for");
    kernel("", "st.global.u32 [%p], 0;", 1850 << 20).exits(3).says("the simulator ran out of memory");
}

#[test]
fn too_many_findings() {
    let outcome = kernel("", &"st.global.u32 [%p+8], 0;\n".repeat(5000), 4).exits(1).says("more than 2000 findings");
    assert_eq!(outcome.stderr.matches("error[memcheck]").count(), 2000);
}

#[test]
fn files_that_are_too_large() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["huge", "gpucheck.toml"] {
        fs::write(folder.path().join(name), gpucheck_capture::signature()).unwrap();
        File::options().append(true).open(folder.path().join(name)).unwrap().set_len(3 << 30).unwrap();
        for command in ["import", "merge", "replay"].iter().filter(|_| name == "huge") {
            capped(folder.path(), &format!(r#""$0" {command} huge"#)).exits(2).says("larger than 1 GiB");
        }
    }
    capped(folder.path(), r#""$0" run true"#).exits(2).says("larger than 16 MiB");
}
