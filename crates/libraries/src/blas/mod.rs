//! cuBLAS: its handle and its statuses.

mod batch;
mod light;
mod matrix;
mod table;
mod vector;

use std::ffi::{CStr, c_char};

use crate::{Error, Ptr, Result, context, misuse};

use crate::element::Element;
use crate::handles::Handles;
use crate::operand::Operand;

const NOT_INITIALIZED: u32 = 1;
const INVALID_VALUE: u32 = 7;
const EXECUTION_FAILED: u32 = 13;
const INTERNAL_ERROR: u32 = 14;
const NOT_SUPPORTED: u32 = 15;

static HANDLES: Handles<Blas> = Handles::new(NOT_INITIALIZED);

#[derive(Clone, Copy, Default)]
struct Blas {
    stream: u64,
    /// Whether scalars are on the device.
    pointer_mode: u32,
    /// These two only come back when asked for.
    math_mode: u32,
    atomics_mode: u32,
}

impl Blas {
    fn of(handle: u64) -> Result<Self> {
        context::bind()?;
        HANDLES.with(handle, |blas| *blas)
    }

    fn scalar(&self, name: &'static str, element: Element, pointer: Ptr<u8>) -> Result<Operand> {
        match self.pointer_mode {
            0 => Operand::given(name, element, pointer),
            _ => Ok(Operand::vector(name, element, pointer.address(), 1, 1)),
        }
    }

    fn result(&self, element: Element, pointer: Ptr<u8>) -> Result<Operand> {
        match self.pointer_mode {
            0 => Operand::for_host("result", element, pointer, 1),
            _ => Ok(Operand::vector("result", element, pointer.address(), 1, 1).written()),
        }
    }
}

fn enter(name: &'static str, body: &mut dyn FnMut() -> Result) -> u32 {
    match crate::enter(name, body) {
        Ok(()) => 0,
        Err(Error::Misuse(code)) => code.unwrap_or(INVALID_VALUE),
        Err(Error::Driver(_)) => EXECUTION_FAILED,
        Err(Error::Unsupported) => NOT_SUPPORTED,
        Err(Error::Panic) => INTERNAL_ERROR,
    }
}

fn refuse(name: &'static str) -> u32 {
    enter(name, &mut || crate::lack(name))
}

include!("../generated/cublas.rs");

fn size(name: &str, value: i32) -> Result<u64> {
    value.try_into().map_err(|_| misuse(None, format!("`{name}` is {value}"), "a size cannot be negative"))
}

fn status(code: u32) -> &'static CStr {
    match code {
        0 => c"CUBLAS_STATUS_SUCCESS",
        NOT_INITIALIZED => c"CUBLAS_STATUS_NOT_INITIALIZED",
        INVALID_VALUE => c"CUBLAS_STATUS_INVALID_VALUE",
        EXECUTION_FAILED => c"CUBLAS_STATUS_EXECUTION_FAILED",
        NOT_SUPPORTED => c"CUBLAS_STATUS_NOT_SUPPORTED",
        _ => c"CUBLAS_STATUS_INTERNAL_ERROR",
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusName(code: u32) -> *const c_char {
    status(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusString(code: u32) -> *const c_char {
    status(code).as_ptr()
}
