//! The one answer to "is this the user's code?", so that every backend points at the same line.

/// Whether a file is part of a toolkit or of a language's own library. NVRTC names its built-in headers with no folder.
pub fn is_library_file(path: &str) -> bool {
    const FOLDERS: &[&str] = &[
        "/cuda/include/",
        "/cccl/",
        "/cub/",
        "/thrust/",
        "/cuda/std/",
        "/cooperative_groups/",
        "/include/crt/",
        "-linux/include/",
        "/nvidia/cu",
        "/NVIDIA GPU Computing Toolkit/",
        "/usr/include/",
        "/usr/local/cuda",
        "/lib/clang/",
        "/library/core/src/",
        "/library/alloc/src/",
        "/stdarch/",
        "/cuda_std/",
        "/triton/language/",
        "/numba/cuda/",
        "/toolkit/include/",
    ];
    const HEADERS: &[&str] = &[
        "device_atomic_functions",
        "device_functions",
        "device_double_functions",
        "math_functions",
        "vector_functions",
        "cooperative_groups",
        "cuda_fp16",
        "cuda_bf16",
        "cuda_fp8",
        "cuda_pipeline",
        "cuda_pipeline_helpers",
        "cuda_pipeline_primitives",
        "cuda_awbarrier",
        "cuda_awbarrier_helpers",
        "cuda_awbarrier_primitives",
        "__nv_nvrtc_builtin_header",
    ];
    let path = format!("/{}", path.replace('\\', "/"));
    let name = path.rsplit('/').next().unwrap_or_default();
    let stem = name.strip_suffix(".hpp").or(name.strip_suffix(".h")).unwrap_or_default();
    let is_per_architecture =
        stem.strip_prefix("sm_").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    is_per_architecture
        || HEADERS.contains(&stem)
        || FOLDERS.iter().any(|folder| path.contains(folder)) && !name.ends_with(".cu")
}

/// The same for host code, in which other people's packages do not count either. Their kernels do, as they may have the bug.
pub fn is_dependency_file(path: &str) -> bool {
    const STARTS: [&str; 5] = ["/rustc/", "/rust/deps/", "/usr/include/", "/usr/lib/", "/usr/local/cuda/"];
    const PARTS: [&str; 10] = [
        "sysdeps/",
        "/rustlib/src/",
        "/registry/src/",
        "/git/checkouts/",
        "/site-packages/",
        "/dist-packages/",
        "/lib/python3.",
        "/gpucheck-runtime/src/",
        ".cudafe1.",
        "cuda_runtime.h",
    ];
    // A patched copy of cudarc is still not where the bug is, unless it is the crate under test.
    let is_cudarc =
        || path.contains("/cudarc/src/") && std::env::var_os("CARGO_PKG_NAME").is_none_or(|name| name != "cudarc");
    STARTS.iter().any(|start| path.starts_with(start))
        || PARTS.iter().any(|part| path.contains(part))
        || is_library_file(path)
        || is_cudarc()
}

/// Whether a kernel or a function is Thrust's or CUB's. A name that cannot be demangled comes as it is.
pub fn is_library_function(name: &str) -> bool {
    ["cub::", "thrust::", "_ZN3cub", "_ZN6thrust"].iter().any(|start| name.starts_with(start))
}

/// Whether a function only passes a call on to the driver, for a log that gives its name and no whole path.
pub fn is_binding_function(name: &str) -> bool {
    const STARTS: [&str; 7] = ["cudarc::", "cust::", "core::", "std::", "alloc::", "device_stub_", "cudaLaunch"];
    let plain = name.trim_start_matches(['<', '_']).trim_start_matches("$LT$").replace("..", "::");
    // The second is Rust's newer mangling, which compute-sanitizer leaves as it is.
    STARTS.iter().any(|start| plain.starts_with(start))
        || (name.starts_with("_R") && ["6cudarc", "4core", "3std"].iter().any(|part| name.contains(part)))
}

#[cfg(test)]
mod tests {
    use super::is_library_file;

    #[test]
    fn tells_toolkit_headers_from_the_users() {
        for path in [
            "sm_30_intrinsics.hpp",
            "/usr/local/cuda-13.0/bin/../include/mma.h",
            "cuda/include/cccl/cub/util_ptx.cuh",
            "library/core/src/ptr/mod.rs",
        ] {
            assert!(is_library_file(path), "{path}");
        }
        for path in [
            "reduce.cu",
            "src/cuda/helpers.cuh",
            "include/device_math.h",
            "C:\\app\\sm_kernels.h",
            "samples/cub/scan.cu",
        ] {
            assert!(!is_library_file(path), "{path}");
        }
    }
}
