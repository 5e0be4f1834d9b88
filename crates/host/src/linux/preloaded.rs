//! What our other libraries ask of `gpucheck-preload`, which a process may lack.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Library;

/// It knows the folder even where the variable is hidden, or the program has removed it.
pub fn run_folder() -> Option<PathBuf> {
    // SAFETY: the symbol has that type, and gives null or a text that lasts as long as the process.
    let known = unsafe {
        let ask = Library::EVERY.function::<extern "C" fn() -> *const c_char>(c"gpucheck_run_folder");
        ask.and_then(|ask| ask().as_ref()).map(|folder| OsStr::from_bytes(CStr::from_ptr(folder).to_bytes()).into())
    };
    known.or_else(|| std::env::var_os("GPUCHECK_RUN_FOLDER")).map(PathBuf::from)
}

/// For a compiler's shim: the file that the program tried to open when it got this one.
pub fn path_asked_for() -> Option<PathBuf> {
    // SAFETY: the symbol has that type, and gives null or a text that lasts as long as the process.
    unsafe {
        let ask =
            Library::EVERY.function::<unsafe extern "C" fn(*const c_char) -> *const c_char>(c"gpucheck_asked_for")?;
        Some(OsStr::from_bytes(CStr::from_ptr(ask(Library::own_file()?.as_ptr()).as_ref()?).to_bytes()).into())
    }
}

/// The runner would otherwise never hear of this process.
pub fn tell_of_no_journal(why: &str) {
    // SAFETY: the symbol has that type, and only reads the text.
    unsafe {
        let tell = Library::EVERY.function::<unsafe extern "C" fn(*const u8, usize)>(c"gpucheck_no_journal");
        tell.inspect(|tell| tell(why.as_ptr(), why.len()));
    }
}

/// What it calls once the driver guards pages. The system fails a call on a guarded page, where the program would fault.
#[repr(C)]
pub struct Hooks {
    /// Before a call hands a buffer to the system: opens it for this thread.
    pub lend: extern "C" fn(start: usize, bytes: usize),
    /// After the call: this much of it was read, or written.
    pub used: extern "C" fn(start: usize, bytes: usize, is_written: bool),
    /// Ends the thread's loans.
    pub take_back: extern "C" fn(),
    /// Before a heap block goes back to the allocator, or a mapping to the system.
    pub free: extern "C" fn(start: usize, bytes: usize),
    /// True if it has dealt with the call, which is about a signal that the guards need.
    pub sigaction: unsafe extern "C" fn(signal: c_int, new: *const c_void, old: *mut c_void) -> bool,
}
