//! The program's pointers, and what may be passed to the driver for each type of parameter.

use std::ffi::c_char;

use gpucheck_abi::{In, Optional, Out, Pointer, Text};

use crate::{Result, misuse};

/// A pointer of the program's. Only the C caller can make one, and its contract is what makes the use safe.
#[repr(transparent)]
pub(crate) struct Ptr<T>(*mut T);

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

impl<T: Copy> Ptr<T> {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());

    pub(crate) fn get(self) -> Result<T> {
        // SAFETY: it is not null, and the rest is the caller's contract.
        self.check().map(|()| unsafe { self.0.read_unaligned() })
    }

    pub(crate) fn set(self, value: T) -> Result {
        // SAFETY: as for `get`.
        self.check().map(|()| unsafe { self.0.write_unaligned(value) })
    }

    /// For a result that the caller may decline.
    pub(crate) fn offer(self, value: T) {
        _ = (!self.is_null()).then(|| self.set(value));
    }

    /// For an argument that the caller may leave out.
    pub(crate) fn if_any(self) -> Option<T> {
        (!self.is_null()).then(|| self.get().ok())?
    }

    /// So many values from here on.
    pub(crate) fn list(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.at(index).get()).collect()
    }

    pub(crate) fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
    }

    pub(crate) fn at(self, index: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    pub(crate) fn address(self) -> u64 {
        self.0.expose_provenance() as u64
    }

    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    fn check(self) -> Result {
        if self.is_null() { Err(misuse(None, "a pointer argument is null", "pass a valid pointer")) } else { Ok(()) }
    }
}

pub(crate) trait Give<T> {
    /// # Safety
    /// The result must not outlive what `self` borrows.
    unsafe fn give(self) -> T;
}

impl<T> Give<T> for T {
    unsafe fn give(self) -> T {
        self
    }
}

macro_rules! give {
    ($($from:ty => $to:ty, |$it:ident| $address:expr;)*) => {$(
        impl<T> Give<$to> for $from {
            unsafe fn give(self) -> $to {
                let $it = self;
                // SAFETY: it is a live reference, or the program's own pointer, passed on under the same contract.
                unsafe { Pointer::new($address) }
            }
        }
    )*};
}

give! {
    &mut T => Out<T>, |it| it;
    &mut T => Optional<T>, |it| it;
    &T => In<T>, |it| std::ptr::from_ref(it).cast_mut();
    Ptr<T> => Out<T>, |it| it.0;
    Ptr<T> => Optional<T>, |it| it.0;
    Ptr<T> => Text, |it| it.0;
}

impl Give<Out<c_char>> for &mut [u8; 256] {
    unsafe fn give(self) -> Out<c_char> {
        // SAFETY: it has room for any name of a device.
        unsafe { Pointer::new(self.as_mut_ptr().cast::<c_char>()) }
    }
}
