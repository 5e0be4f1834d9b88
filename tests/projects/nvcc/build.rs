//! Does all that would defeat the simulator: machine code only, no lines, and the static runtime.

use std::env::var;
use std::process::Command;

fn main() {
    let (out, capability) = (var("OUT_DIR").unwrap(), var("CUDA_COMPUTE_CAP").unwrap());
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-gencode", &format!("arch=compute_{capability},code=sm_{capability}"), "-O3", "-Xcompiler", "-fPIC"]);
    assert!(nvcc.args(["--lib", "src/fill.cu", "-o", &format!("{out}/libfill.a")]).status().unwrap().success());
    println!("cargo::rerun-if-changed=src/fill.cu");
    println!("cargo::rustc-link-search={out}\ncargo::rustc-link-search={}/lib64", var("CUDA_HOME").unwrap());
    for library in ["static=fill", "static=cudart_static", "stdc++"] {
        println!("cargo::rustc-link-lib={library}");
    }
}
