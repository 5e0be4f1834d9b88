//! NVIDIA's library, and what to say when there is none.

use std::ffi::CStr;
use std::io::Write;
use std::path::PathBuf;

use gpucheck_host::{Library, path_asked_for};
use gpucheck_toolkit::Search;
use gpucheck_toolkit::records::{Gap, Records};

pub(crate) struct Real {
    name: &'static str,
    library: Result<Library, Gap>,
}

/// The copy that the program opened by its path, or else the first that it could have meant.
pub(crate) fn find(search: &Search, stem: &str) -> Option<PathBuf> {
    path_asked_for().or_else(|| search.library(stem))
}

impl Real {
    pub(crate) fn open(name: &'static str, file: Result<PathBuf, Gap>, is_from_setup: bool) -> Self {
        let help = match is_from_setup {
            true => "run `cargo gpucheck setup` to repair it",
            false => "repair that toolkit, or name another in CUDA_HOME",
        };
        let open = |file: PathBuf| {
            let opened = Library::open_behind_shim(&file).and_then(|library| match library.has(c"gpucheck_compiler") {
                true => Err(format!("{} is gpucheck's own shim", file.display())),
                false => Ok(library),
            });
            opened.map_err(|why| Gap { what: format!("{name} could not be loaded: {why}"), help: help.to_owned() })
        };
        Self { name, library: file.and_then(open) }
    }

    /// NVIDIA's function of this name. Where there is none, the runner has been told.
    ///
    /// # Safety
    ///
    /// `F` must be a pointer that fits the function.
    pub(crate) unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        let function = unsafe { self.library.as_ref().map_err(refuse).ok()?.function(name) };
        if function.is_none() {
            refuse(&Gap {
                what: format!("`{}`, which the {} on this machine lacks", name.to_string_lossy(), self.name),
                help: "name a CUDA toolkit that has it in CUDA_HOME".to_owned(),
            });
        }
        function
    }
}

/// Makes the run `unsupported`, whatever the program does with the error that it is about to get.
pub(crate) fn refuse(gap: &Gap) {
    if Records::of_this_run().is_none_or(|records| records.add_gap(gap).is_err()) {
        let _ = writeln!(std::io::stderr(), "gpucheck: unsupported: {}\n   = help: {}", gap.what, gap.help);
    }
}

/// Tells a copy of this library from NVIDIA's, which we would otherwise call without end.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_compiler() {}
