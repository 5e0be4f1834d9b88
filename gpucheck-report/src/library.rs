//! Tells a toolkit's source files from the user's own, so that every backend points at the same line.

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

/// Whether a kernel, by its demangled name, is Thrust's or CUB's.
pub fn is_library_kernel(name: &str) -> bool {
    name.starts_with("cub::") || name.starts_with("thrust::")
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
