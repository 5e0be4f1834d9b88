//! Shared libraries.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const LAZY: c_int = 1;
const NOW: c_int = 2;
const NO_LOAD: c_int = 4;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    /// The first of the four is the file's name.
    fn dladdr(address: *const c_void, info: &mut [*const c_char; 4]) -> c_int;
}

/// It is never closed.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

// SAFETY: any thread may give a handle to `dlsym`.
unsafe impl Send for Library {}
// SAFETY: likewise.
unsafe impl Sync for Library {}

impl Library {
    /// The program, and all that it links or has preloaded.
    pub const EVERY: Self = Self(std::ptr::null_mut());

    /// Runs its start-up code, so callers name only a driver or a compiler that the program would have loaded itself.
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::open_with(path, dlopen)
    }

    /// The same, past the preloaded library, which would give a shim of ours for a compiler.
    pub fn open_behind_shim(path: &Path) -> Result<Self, String> {
        // SAFETY: the symbol has the type of `dlopen`.
        Self::open_with(path, unsafe { Self::EVERY.function(c"gpucheck_dlopen") }.unwrap_or(dlopen))
    }

    fn open_with(path: &Path, open: unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the path is a C string, and after a failure `dlerror` gives this thread another.
        unsafe {
            let handle = open(path.as_ptr(), NOW);
            if handle.is_null() {
                Err(CStr::from_ptr(dlerror()).to_string_lossy().into_owned())
            } else {
                Ok(Self(handle))
            }
        }
    }

    /// None unless the program has loaded one.
    pub fn loaded_driver() -> Option<Self> {
        // SAFETY: with `NO_LOAD` no library's code runs.
        Some(Self(unsafe { dlopen(c"libcuda.so.1".as_ptr(), LAZY | NO_LOAD) })).filter(|driver| !driver.0.is_null())
    }

    /// The file of the library or program that this code is linked into.
    pub fn own_file() -> Option<&'static CStr> {
        let mut info = [std::ptr::null(); 4];
        // SAFETY: the name is the loader's own, and lasts while this code is loaded.
        unsafe { (dladdr(Self::own_file as *const c_void, &mut info) != 0).then(|| CStr::from_ptr(info[0])) }
    }

    pub fn has(self, name: &CStr) -> bool {
        // SAFETY: any symbol has an address.
        unsafe { self.function::<*mut c_void>(name) }.is_some()
    }

    /// # Safety
    /// `F` must be a pointer that fits the symbol.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is live, and the caller vouches for the type.
        unsafe { Some(dlsym(self.0, name.as_ptr())).filter(|it| !it.is_null()).map(|it| std::mem::transmute_copy(&it)) }
    }
}
