//! Notices a `libcuda` that is not ours, such as one that an `RPATH` or a full path leads to.

use std::ffi::{CStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use gpucheck_report::protocol::{CONTROL_SYMBOL, Escape};

use super::{WATCH, Watch, as_path};

/// The start-up code of nearly every shared library calls this if it exists, NVIDIA's driver included. So a driver is
/// seen as it is loaded, however the process ends, and whatever has loaded it.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    WATCH.get().and_then(Option::as_ref).inspect(|watch| watch.look_for_other_drivers());
}

/// For a library that was linked without that code.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = __gmon_start__;

static HAS_TOLD: AtomicBool = AtomicBool::new(false);

impl Watch {
    pub(super) fn look_for_other_drivers(&'static self) {
        unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, watch: *mut c_void) -> c_int {
            // SAFETY: the loader describes a live object, and passes on the pointer that it was given below.
            let (object, name, watch) =
                unsafe { (&*object, CStr::from_ptr((*object).dlpi_name), &*watch.cast::<Watch>()) };
            watch.board.note_library(name.to_bytes(), true);
            let path = as_path(name);
            let is_other = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libcuda.so"))
                && path.parent() != Some(watch.libraries())
                && !is_ours(object);
            if is_other && !HAS_TOLD.swap(true, Ordering::Relaxed) {
                watch.board.note_escape(Escape::OtherDriver, name.to_bytes());
            }
            0
        }
        if !HAS_TOLD.load(Ordering::Relaxed) {
            // SAFETY: the callback only reads through the pointer.
            unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_ref(self).cast_mut().cast()) };
        }
    }
}

/// A recorder, or another copy of the simulator. The names of a library's exports are in its first segment.
fn is_ours(object: &libc::dl_phdr_info) -> bool {
    // SAFETY: the loader keeps an object's headers and its readable segments mapped while it is listed.
    unsafe {
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let first = headers.iter().find(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0);
        first.is_some_and(|segment| {
            let start = std::ptr::with_exposed_provenance((object.dlpi_addr + segment.p_vaddr) as usize);
            let (name, length) = (CONTROL_SYMBOL.as_ptr().cast(), CONTROL_SYMBOL.count_bytes());
            !libc::memmem(start, segment.p_filesz as usize, name, length).is_null()
        })
    }
}
