//! The executable and the shared libraries that are loaded.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

#[derive(Default)]
pub struct LoadedObject {
    /// Without its folder.
    pub name: String,
    /// It is part of a Python package, whose lines are not the user's.
    pub(crate) is_installed: bool,
    /// What the loader added to the addresses in its file.
    pub(crate) base: usize,
    segments: Vec<Range<usize>>,
    pub globals: Vec<Range<usize>>,
    /// The calling thread's copy.
    pub thread_locals: Option<Range<usize>>,
}

impl LoadedObject {
    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    /// Whether it is gpucheck's or the C runtime's, and so holds neither the program's code nor its data.
    pub fn is_plumbing(&self) -> bool {
        const NAMES: [&str; 8] = [
            "libcuda.so",
            "libcudart.so",
            "libc.so",
            "ld-linux",
            "libpthread.so",
            "libgcc_s.",
            "libstdc++.",
            "libgpucheck_",
        ];
        self.contains(own_address().addr()) || NAMES.iter().any(|name| self.name.starts_with(name))
    }
}

fn own_address() -> *const c_void {
    own_address as *const c_void
}

pub fn loaded() -> Vec<LoadedObject> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the list that we gave it.
        let (info, objects) = unsafe { (&*info, &mut *objects.cast::<Vec<LoadedObject>>()) };
        // SAFETY: the description holds a name, and that many headers.
        let (path, headers) = unsafe {
            (CStr::from_ptr(info.dlpi_name), std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let path = if path.is_empty() {
            std::env::current_exe().unwrap_or_default()
        } else {
            (*path.to_string_lossy()).into()
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_installed = path.iter().any(|part| part == "site-packages" || part == "dist-packages");
        let mut object = LoadedObject { name, is_installed, base: info.dlpi_addr as usize, ..LoadedObject::default() };
        for header in headers {
            let from = |start: usize| start..start + header.p_memsz as usize;
            if header.p_type == libc::PT_LOAD {
                let segment = from(info.dlpi_addr.wrapping_add(header.p_vaddr) as usize);
                object.globals.extend((header.p_flags & libc::PF_W != 0).then(|| segment.clone()));
                object.segments.push(segment);
            } else if header.p_type == libc::PT_TLS && !info.dlpi_tls_data.is_null() {
                object.thread_locals = Some(from(info.dlpi_tls_data.addr()));
            }
        }
        objects.push(object);
        0
    }
    let mut objects = Vec::new();
    // SAFETY: `visit` takes the pointer as this list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut objects).cast()) };
    objects
}

/// How many times an object has been loaded or unloaded.
#[cfg(target_arch = "x86_64")]
pub(crate) fn changes() -> u64 {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the count that we gave it.
        unsafe { *count.cast() = (*info).dlpi_adds + (*info).dlpi_subs };
        1
    }
    let mut count = 0_u64;
    // SAFETY: `first` takes the pointer as this count, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// Makes `dlclose` leave this library in place, with its state, its thread and its exit handler.
pub fn stay_loaded() {
    // SAFETY: the name is a C string, and `RTLD_NOLOAD` runs no code.
    let keep =
        |file: &CStr| unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    crate::Library::own_file().map(keep);
}
