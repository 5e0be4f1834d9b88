//! The habits that NVRTC's and nvJitLink's C interfaces share.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

use crate::real::Real;

/// `nvrtcResult` or `nvJitLinkResult`.
pub(crate) type Status = c_int;
pub(crate) const SUCCESS: Status = 0;

/// A program or a linker, which is NVIDIA's own.
pub(crate) type Handle = usize;
pub(crate) type Pointer = *mut c_void;
pub(crate) type Text = *const c_char;

/// Calls NVIDIA's function, whose parameters have the types of the arguments. `REAL` and `INTERNAL_ERROR` must be in scope.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        let name = const { $crate::c::c_name(concat!(stringify!($name), "\0")) };
        REAL.function::<unsafe extern "C" fn($($type),*) -> Status>(name).map_or(INTERNAL_ERROR, |f| f($($argument),*))
    }};
}
pub(crate) use call;

/// A result of a compile, by the calls for its size and its bytes. None if it is empty, as PTX is when LTO IR was asked for.
pub(crate) fn fetch(real: &Real, handle: Handle, [size_of, get]: [&CStr; 2]) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the types are those of NVIDIA's headers, and the buffer has the size that is asked for.
    unsafe {
        let size_of = real.function::<unsafe extern "C" fn(Handle, *mut usize) -> Status>(size_of)?;
        let get = real.function::<unsafe extern "C" fn(Handle, *mut u8) -> Status>(get)?;
        (size_of(handle, &raw mut size) == SUCCESS && size > 1).then_some(())?;
        let mut bytes = vec![0; size];
        (get(handle, bytes.as_mut_ptr()) == SUCCESS).then_some(bytes)
    }
}

/// # Safety
///
/// The pointer must be null or a C string.
pub(crate) unsafe fn string<'a>(text: Text) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// None for a list that the library will refuse.
///
/// # Safety
///
/// The pointer must be null, or lead to `count` pointers that [`string`] can take.
pub(crate) unsafe fn strings<'a>(list: *const Text, count: c_int) -> Option<Vec<&'a CStr>> {
    match usize::try_from(count).ok()? {
        0 => Some(Vec::new()),
        _ if list.is_null() => None,
        // SAFETY: the caller vouches for it.
        count => unsafe { slice::from_raw_parts(list, count).iter().map(|&text| string(text)).collect() },
    }
}

pub(crate) const fn c_name(name: &str) -> &CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("an identifier holds no NUL"),
    }
}

/// The text before the first NUL.
pub(crate) fn text_of(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
