//! `dlopen`: a compiler that is named by its path gets our shim in front, and the board hears of libraries that we lack.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use super::{WATCH, Watch, as_path};
use crate::next::find;

const SHIMS: [&str; 5] =
    ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvJitLink.so.13", "libnvJitLink.so.12"];

/// For each shim, once it stands in: its own path, and the one that was asked for.
static PATHS: [OnceLock<[CString; 2]>; SHIMS.len()] = [const { OnceLock::new() }; SHIMS.len()];

type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;

/// Both supported processors return this in two registers.
#[repr(C)]
struct Route {
    name: *const c_char,
    next: Option<Open>,
}

/// The C library takes the search path from the caller's return address, so this ends in a jump.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlopen() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("push rsi", "call {}", "pop rsi", "mov rdi, rax", "jmp rdx", sym route);
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x1, x30, [sp, #-16]!", "bl {}", "mov x16, x1", "ldp x1, x30, [sp], #16", "br x16", sym route
    );
}

unsafe extern "C" fn route(name: *const c_char, flags: c_int) -> Route {
    // SAFETY: the caller's name is null or a C string.
    let (path, watch) = (unsafe { name.as_ref().map(|it| CStr::from_ptr(it)) }, WATCH.get().and_then(Option::as_ref));
    let shim = watch.zip(path).and_then(|(watch, path)| {
        if flags & libc::RTLD_NOLOAD == 0 {
            watch.board.note_library(path.to_bytes(), false);
        }
        watch.shim_for(as_path(path))
    });
    Route { name: shim.map_or(name, CStr::as_ptr), next: next() }
}

/// Not kept in a cell, since a thread that waited for one might hold the loader's lock.
fn next() -> Option<Open> {
    // SAFETY: that is its type in C.
    unsafe { find(c"dlopen") }
}

impl Watch {
    fn shim_for(&self, path: &Path) -> Option<&'static CStr> {
        let name = path.file_name()?.as_bytes();
        let is_compiler = name.starts_with(b"libnvrtc.so") || name.starts_with(b"libnvJitLink.so");
        // A bare name finds the shim by itself.
        let folder = path.parent().filter(|folder| is_compiler && !folder.as_os_str().is_empty())?;
        let real = path.canonicalize().ok().filter(|_| !gpucheck_toolkit::is_stand_in(folder))?;
        let index =
            SHIMS.iter().position(|shim| real.file_name().unwrap_or_default().as_bytes().starts_with(shim.as_ref()))?;
        let [shim, real] =
            [self.libraries().join(SHIMS[index]), real].map(|it| CString::new(it.as_os_str().as_bytes()));
        let paths = [shim.ok()?, real.ok()?];
        Some(&PATHS[index].get_or_init(|| paths)[0])
    }
}

/// The path that a shim stands in for, or null.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_asked_for(shim: *const c_char) -> *const c_char {
    // SAFETY: the shim passes its own path.
    let name = as_path(unsafe { CStr::from_ptr(shim) }).file_name();
    let mut known = PATHS.iter().filter_map(OnceLock::get);
    known.find(|[shim, _]| as_path(shim).file_name() == name).map_or(ptr::null(), |[_, real]| real.as_ptr())
}

/// For a shim to open that path.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the caller's own call, passed on.
    next().map_or(ptr::null_mut(), |next| unsafe { next(name, flags) })
}
