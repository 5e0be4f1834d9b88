//! Keeps every process of a run in sight, or says on the run's [`Board`] that one got away.
//!
//! A program that is started without our variables gets them back ([`environment`]), and one that would not obey them is
//! reported ([`starts`]). So is any `libcuda` that is not ours ([`drivers`]). It misses a program that is started with a
//! cleared environment by a raw system call, as a static binary does, and work that is handed to a server outside the run.
//!
//! It also sees to it that compilers leave their PTX for the driver ([`loads`] and [`assembler`]).

mod assembler;
mod drivers;
mod environment;
mod loads;
mod starts;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use gpucheck_report::protocol::{Board, Escape};

struct Watch {
    board: &'static Board,
    /// The run's, as it was when the process started.
    folder: CString,
    /// This library's file, which lies beside the driver's.
    library: &'static CStr,
}

static WATCH: OnceLock<Option<Watch>> = OnceLock::new();

/// None outside a run. Another library's constructor may start a program before ours has run.
fn watch() -> Option<&'static Watch> {
    WATCH.get_or_init(Watch::start).as_ref()
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        starts::prepare();
        assembler::prepare();
        watch().inspect(|watch| watch.look_for_other_drivers());
    }
    at_start
};

impl Watch {
    fn start() -> Option<Self> {
        extern "C" fn before_fork() {
            watch().inspect(|watch| watch.board.note_child());
        }
        let folder = environment::take_folder()?;
        let file = File::options().read(true).write(true).open(as_path(&folder).join(Board::FILE)).ok()?;
        file.metadata().ok().filter(|file| file.len() == Board::BYTES as u64)?;
        // SAFETY: the mapping is new, as long as a board, and never unmapped. Any bytes are a valid board, and zeros a
        // valid `Dl_info`. A preloaded library stays loaded, and so does its name.
        unsafe {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let board = libc::mmap(ptr::null_mut(), Board::BYTES, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
            let mut own: libc::Dl_info = std::mem::zeroed();
            if board == libc::MAP_FAILED || libc::dladdr(before_fork as *const _, &mut own) == 0 {
                return None;
            }
            libc::pthread_atfork(Some(before_fork), None, None);
            let board: &Board = &*board.cast();
            board.note_process(std::process::id());
            Some(Self { board, folder, library: CStr::from_ptr(own.dli_fname) })
        }
    }

    fn libraries(&self) -> &Path {
        as_path(self.library).parent().unwrap_or(Path::new(""))
    }
}

fn as_path(text: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(text.to_bytes()))
}

/// For our other libraries, since the variable may be hidden or have been removed. Null outside a run.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_run_folder() -> *const c_char {
    watch().map_or(ptr::null(), |watch| watch.folder.as_ptr())
}

/// For a driver that cannot make its journal.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_no_journal(why: *const u8, length: usize) {
    // SAFETY: the driver lends these bytes for the call.
    let why = unsafe { std::slice::from_raw_parts(why, length) };
    watch().inspect(|watch| watch.board.note_escape(Escape::NoJournal, why));
}
