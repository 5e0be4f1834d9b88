//! Calling the driver.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};

use crate::interface::{Buffer, Computation, Operand};
use crate::{Error, Result, misuse};

/// Calls the driver. Every argument of its calls is one machine word, so none needs a declaration of its own.
#[macro_export]
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        unsafe extern "C" {
            fn $name();
        }
        // Unlike `let`, this keeps the arguments' temporaries alive.
        match [$($crate::Word::word($argument)),*] {
            // SAFETY: each pointer is to a value of ours, or is the program's own, passed on under the same contract.
            words => unsafe { $crate::call($name, &words) },
        }
    }};
}

/// # Safety
/// The words must be valid arguments of the function. In the C calling conventions of Linux, more do no harm.
pub unsafe fn call(function: unsafe extern "C" fn(), words: &[u64]) -> Result {
    type Widest = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
    let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's contract.
    match unsafe { std::mem::transmute::<unsafe extern "C" fn(), Widest>(function)(a, b, c, d, e, f, g, h, i, j, k) } {
        0 => Ok(()),
        code => Err(Error::Driver(code)),
    }
}

pub trait Word {
    fn word(self) -> u64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integers!(i32, u32, u64);

impl<T> Word for &T {
    fn word(self) -> u64 {
        std::ptr::from_ref(self).expose_provenance() as u64
    }
}

impl<T> Word for &mut T {
    fn word(self) -> u64 {
        std::ptr::from_mut(self).expose_provenance() as u64
    }
}

/// A pointer of the program's. Only the C caller can make one, and its contract is what makes the use safe.
#[repr(transparent)]
pub struct Ptr<T>(*mut T);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

// SAFETY: it is only an address, and the program answers for what other threads do there.
unsafe impl<T> Send for Ptr<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Ptr<T> {}

impl<T> Word for Ptr<T> {
    fn word(self) -> u64 {
        self.0.expose_provenance() as u64
    }
}

impl<T: Copy> Ptr<T> {
    pub fn get(self) -> Result<T> {
        // SAFETY: it is not null, and the rest is the caller's contract.
        self.check().map(|()| unsafe { self.0.read_unaligned() })
    }

    pub fn set(self, value: T) -> Result {
        // SAFETY: as for `get`.
        self.check().map(|()| unsafe { self.0.write_unaligned(value) })
    }

    pub fn at(self, index: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    fn check(self) -> Result {
        if self.is_null() { Err(misuse(None, "a pointer argument is null", "pass a valid pointer")) } else { Ok(()) }
    }
}

/// Puts work in a stream. The driver checks the operands as it does a kernel's accesses.
pub fn compute<F: Fn(&mut [Buffer]) + Send + Sync + 'static>(stream: u64, operands: &[Operand], work: F) -> Result {
    unsafe extern "C" fn run<F: Fn(&mut [Buffer])>(state: *mut c_void, buffers: *mut Buffer, count: usize) -> bool {
        // SAFETY: the driver gives back our state, with that many buffers.
        let (work, buffers) = unsafe { (&*state.cast::<F>(), std::slice::from_raw_parts_mut(buffers, count)) };
        panic::catch_unwind(AssertUnwindSafe(|| work(buffers))).is_ok()
    }
    unsafe extern "C" fn release<F>(state: *mut c_void) {
        // SAFETY: the driver gives back our box, once.
        drop(unsafe { Box::from_raw(state.cast::<F>()) });
    }
    let (state, count) = (Box::into_raw(Box::new(work)).cast(), operands.len());
    let computation = Computation { operands: operands.as_ptr(), count, state, run: run::<F>, release: release::<F> };
    cu!(gpucheck_layer_compute(stream, &computation))
}
