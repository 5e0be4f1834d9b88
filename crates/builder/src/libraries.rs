//! The drop-in libraries, and their names.

/// A shared library that checked programs load.
pub(crate) struct Library {
    /// The crate that has the symbols, without its `gpucheck-`.
    pub(crate) package: &'static str,
    /// It is linked once under each. The first is the one that its plain name, as in `libcuda.so`, leads to.
    pub(crate) sonames: &'static [&'static str],
    /// Patterns, with spaces between.
    pub(crate) exports: &'static str,
    /// Its symbols have its soname as their version, as NVIDIA's do.
    pub(crate) is_versioned: bool,
    /// It calls the driver.
    pub(crate) is_layer: bool,
    /// It is loaded into every checked process, ahead of the C library.
    pub(crate) preload: bool,
}

const fn plain(package: &'static str, sonames: &'static [&'static str], exports: &'static str) -> Library {
    Library { package, sonames, exports, is_versioned: false, is_layer: false, preload: false }
}

const fn compiler(sonames: &'static [&'static str], exports: &'static str) -> Library {
    Library { is_versioned: true, ..plain("compilers", sonames, exports) }
}

const fn layer(sonames: &'static [&'static str], exports: &'static str) -> Library {
    Library { is_versioned: true, is_layer: true, ..plain("libraries", sonames, exports) }
}

pub(crate) const DRIVER: &str = "libcuda.so.1";
/// This file has the driver's soname, since it stands in for it.
pub(crate) const RECORDER: &str = "libgpucheck_recorder.so";

const OF_THE_C_LIBRARY: &str = "gpucheck_* malloc calloc realloc free memalign posix_memalign aligned_alloc \
                                malloc_usable_size exec* fexecve posix_spawn* system popen dlopen __gmon_start__ \
                                read readv pread* recv recvfrom recvmsg getrandom fread* __*_chk \
                                write writev pwrite* send sendto sendmsg fwrite* \
                                munmap sigaction signal sigprocmask pthread_sigmask";

const ALL: &[Library] = &[
    plain("driver", &[DRIVER], "cu* gpucheck_*"),
    plain("recorder", &[RECORDER], "cu* gpucheck_*"),
    Library { preload: true, ..plain("preload", &["libgpucheck_heap.so"], OF_THE_C_LIBRARY) },
    compiler(&["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"], "nvrtc* gpucheck_compiler"),
    compiler(&["libnvJitLink.so.13", "libnvJitLink.so.12"], "nvJitLink* __nvJitLink* gpucheck_compiler"),
    layer(&["libcudart.so.13", "libcudart.so.12"], "cuda* __cuda*"),
    layer(&["libcublas.so.13", "libcublas.so.12"], "cublas[A-KM-Z]* cublasLogger*"),
    layer(&["libcublasLt.so.13", "libcublasLt.so.12"], "cublasLt*"),
    layer(&["libcurand.so.10"], "curand*"),
    Library { is_versioned: false, ..layer(&["libnccl.so.2"], "nccl*") },
    layer(&["libnvToolsExt.so.1"], "nvtx* InitializeInjectionNvtx*"),
];

/// Each with one of its sonames. Only Linux has any.
pub(crate) fn files() -> impl Iterator<Item = (&'static Library, &'static str)> {
    let all = ALL.iter().filter(|_| cfg!(target_os = "linux"));
    all.flat_map(|library| library.sonames.iter().map(move |&soname| (library, soname)))
}

/// Each plain name, and the soname that it leads to.
pub(crate) fn links() -> impl Iterator<Item = (&'static str, &'static str)> {
    let firsts = files().filter(|(library, soname)| *soname == library.sonames[0] && !soname.ends_with(".so"));
    firsts.filter_map(|(_, soname)| Some((soname.split_inclusive(".so").next()?, soname)))
}
