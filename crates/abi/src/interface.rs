//! The C types of the driver's private calls. Each side has its own allocator, so nothing here changes owner.

use std::ffi::c_void;

/// A `&str`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Str {
    start: *const u8,
    length: usize,
}

impl Str {
    pub const fn new(text: &str) -> Self {
        Self { start: text.as_ptr(), length: text.len() }
    }

    /// # Safety
    /// The text must outlive `'a`. Names are static, since no library of ours is ever unloaded.
    pub unsafe fn get<'a>(self) -> &'a str {
        // SAFETY: it was made from a `&str`, which the caller vouches for.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.start, self.length)) }
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Trouble {
    Misuse,
    Unsupported,
    Panic,
}

/// What a library tells of some memory, for NVTX.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Annotation {
    Heap {
        is_pool: bool,
    },
    Mark,
    Resize,
    Release,
    Written,
    /// With no size it is about the whole allocation.
    Permit {
        scope: Scope,
        rights: u8,
    },
    /// The scope has no word on it any more.
    Forget {
        scope: Scope,
    },
    /// The scope forgets all memory, and withholds these rights from it.
    Clear {
        scope: Scope,
        withheld: u8,
    },
}

/// The launches that some permissions are for, the narrowest first.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Scope {
    Thread,
    Device(u32),
    Process,
}

/// Device memory that a computation uses: layers of rows of elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operand {
    /// The parameter's name in NVIDIA's manual.
    pub name: Str,
    pub address: u64,
    pub element_bytes: u64,
    /// The elements of a row, the rows of a layer, and the layers.
    pub counts: [u64; 3],
    /// In elements, from row to row and from layer to layer.
    pub strides: [u64; 2],
    pub is_written: bool,
}

/// One operand's elements, packed.
#[repr(C)]
pub struct Buffer {
    pub start: *mut u8,
    pub length: usize,
    /// The computation sets this if its result depends on what the buffer held.
    pub was_read: bool,
}

/// Work that the host does in a stream's order, perhaps later and, in a graph, many times.
#[repr(C)]
pub struct Computation {
    pub operands: *const Operand,
    pub count: usize,
    pub state: *mut c_void,
    /// Takes a buffer for each operand. False after a panic.
    pub run: unsafe extern "C" fn(state: *mut c_void, buffers: *mut Buffer, count: usize) -> bool,
    /// Called exactly once, even if the work is refused.
    pub release: unsafe extern "C" fn(state: *mut c_void),
}
