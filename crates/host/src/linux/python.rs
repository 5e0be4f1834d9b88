//! The calling thread's place in a Python script.
//!
//! Bindings let go of the interpreter's lock around a driver call, and taking it back could deadlock. So this reads the thread's
//! own frames, which stand still during its call, and uses only functions that neither allocate nor count references.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

use gpucheck_report::{Location, is_dependency_file};

use super::Library;
use super::memory::is_readable;

const MAX_FRAMES: usize = 256;

/// Offsets in CPython's private structures, on a 64-bit machine.
struct Layout {
    minor: u32,
    /// The pointers that lead from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    previous: usize,
    code: usize,
    instruction: usize,
    /// In a code object. With none, a frame has the number of its instruction, and not the address.
    instructions: Option<usize>,
    file: usize,
}

#[rustfmt::skip]
const LAYOUTS: [Layout; 6] = [
    Layout { minor: 10, to_frame: &[24], previous: 24, code: 32, instruction: 96, instructions: None, file: 104 },
    Layout { minor: 11, to_frame: &[56, 8], previous: 48, code: 32, instruction: 56, instructions: Some(184), file: 112 },
    Layout { minor: 12, to_frame: &[56, 0], previous: 8, code: 0, instruction: 56, instructions: Some(192), file: 112 },
    Layout { minor: 13, to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(200), file: 112 },
    Layout { minor: 14, to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(208), file: 112 },
    Layout { minor: 15, to_frame: &[72], previous: 8, code: 0, instruction: 56, instructions: Some(208), file: 112 },
];

struct Python {
    layout: &'static Layout,
    code_type: usize,
    is_initialised: extern "C" fn() -> c_int,
    own_thread: extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(code: usize, offset: c_int) -> c_int,
    length_of: unsafe extern "C" fn(text: usize) -> isize,
    character_at: unsafe extern "C" fn(text: usize, index: isize) -> u32,
}

static PYTHON: LazyLock<Option<Python>> = LazyLock::new(|| {
    let all = Library::EVERY;
    // A build with no global lock lays its objects out otherwise.
    (size_of::<usize>() == 8 && !all.has(c"_Py_MergeZeroLocalRefcount")).then_some(())?;
    // SAFETY: each name is given the type that `Python.h` declares for it, and the version is a static text.
    unsafe {
        let version = CStr::from_ptr(all.function::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?());
        let minor: u32 = version.to_str().ok()?.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        Some(Python {
            layout: LAYOUTS.iter().find(|layout| layout.minor == minor)?,
            code_type: all.function(c"PyCode_Type")?,
            is_initialised: all.function(c"Py_IsInitialized")?,
            own_thread: all.function(c"PyGILState_GetThisThreadState")?,
            line_at: all.function(c"PyCode_Addr2Line")?,
            length_of: all.function(c"PyUnicode_GetLength")?,
            character_at: all.function(c"PyUnicode_ReadChar")?,
        })
    }
});

/// Whether this process has an interpreter, of any version.
pub fn is_running() -> bool {
    static HAS_ONE: LazyLock<bool> = LazyLock::new(|| Library::EVERY.has(c"Py_GetVersion"));
    *HAS_ONE
}

/// Whether the interpreter is past its script and its exit handlers.
pub fn is_ending() -> bool {
    PYTHON.as_ref().is_some_and(|python| (python.is_initialised)() == 0)
}

/// The test that pytest is in, as in `tests/test_add.py::test_one (call)`.
pub fn current_test() -> Option<String> {
    std::env::var_os(is_running().then_some("PYTEST_CURRENT_TEST")?).map(|name| name.to_string_lossy().into_owned())
}

/// The innermost line that is in no installed package.
pub fn own_line() -> Option<Location> {
    let python = PYTHON.as_ref().filter(|python| (python.is_initialised)() != 0)?;
    let layout = python.layout;
    let innermost = layout.to_frame.iter().try_fold((python.own_thread)(), |at, &offset| field(at, offset));
    let frames = std::iter::successors(innermost, |&frame| field(frame, layout.previous));
    frames.take(MAX_FRAMES).find_map(|frame| python.own_line_of(frame))
}

impl Python {
    fn own_line_of(&self, frame: usize) -> Option<Location> {
        const TAG_BITS: usize = 3;
        const TYPE: usize = 8;
        let code = field(frame, self.layout.code)? & !TAG_BITS;
        let name = field(code, self.layout.file).filter(|_| field(code, TYPE) == Some(self.code_type))?;
        // SAFETY: the frame holds the code, which holds the text, and the indices are within that.
        let characters = unsafe { (0..(self.length_of)(name)).map(|index| (self.character_at)(name, index)) };
        let file: String = characters.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
        if file.starts_with('<') || is_dependency_file(&file) {
            return None;
        }
        let instruction = field(frame, self.layout.instruction)?;
        let offset = match self.layout.instructions {
            Some(start) => c_int::try_from(instruction.checked_sub(code + start)?).ok()?,
            None => (instruction as c_int).checked_mul(2)?,
        };
        // SAFETY: the offset is that of one of the code's instructions.
        let line = unsafe { (self.line_at)(code, offset) }.try_into().ok()?;
        Some(Location { file, line, ..Location::default() })
    }
}

/// None for a null structure.
fn field(structure: usize, offset: usize) -> Option<usize> {
    let at = structure.checked_add(offset).filter(|&at| structure != 0 && at % 8 == 0 && is_readable(at as u64))?;
    // SAFETY: the word is aligned and readable.
    Some(unsafe { std::ptr::with_exposed_provenance::<usize>(at).read() })
}
