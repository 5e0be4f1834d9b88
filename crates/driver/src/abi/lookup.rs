//! The calls that work with no driver state: looking up exports and the texts of errors.

use std::ffi::c_char;
use std::ptr;

use gpucheck_abi::{Address, Optional, Out};

use super::{Export, HAVE, LACK};
use crate::error::{Code, Result, check_flags, invalid, unsupported};
use crate::host;
use crate::model::DRIVER_VERSION;

const PER_THREAD_STREAM: u64 = 2;
const NOT_FOUND: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

/// Every export of a call: `name` itself and `name` with any suffix.
pub(super) fn forms(name: &str) -> impl Iterator<Item = &'static Export> {
    HAVE.iter().chain(LACK).filter(move |export| export.name.split('_').next() == Some(name))
}

/// The form of a call that a program built for this CUDA version expects. Null if there is none.
pub(super) fn address(name: &str, version: i32, flags: u64, status: Optional<u32>) -> Result<Address> {
    check_flags(flags, 3)?;
    if version > DRIVER_VERSION {
        return Err(Code::INVALID_VALUE.into());
    }
    let Some(plain) = forms(name).filter(|form| (1..=version).contains(&form.since)).max_by_key(|form| form.since)
    else {
        status.set(if forms(name).next().is_none() { NOT_FOUND } else { VERSION_TOO_OLD });
        return Ok(ptr::null());
    };
    status.set(0);
    let is_twin = |form: &&Export| matches!(form.name.strip_prefix(plain.name), Some("_ptsz" | "_ptds"));
    Ok(forms(name).find(is_twin).filter(|_| flags == PER_THREAD_STREAM).unwrap_or(plain).address)
}

pub(super) fn address_or_error(name: &str, version: i32, flags: u64) -> Result<Address> {
    let found = address(name, version, flags, Optional::NONE)?;
    if found.is_null() { Err(Code::NOT_FOUND.into()) } else { Ok(found) }
}

/// NVIDIA's own libraries ask for undocumented tables, and cannot run without them.
pub(super) fn export_table(id: [u8; 16]) -> Result {
    // The compilers only look for the driver's cache of compiled code, and do without.
    let caller = host::calling_object().unwrap_or_default();
    if ["libnvrtc", "libnvJitLink"].iter().any(|start| caller.starts_with(start)) {
        return Err(Code::INVALID_VALUE.into());
    }
    if id == [0; 16] {
        return Err(invalid("the table's id is all zeros", "pass the id of a table"));
    }
    let (what, help) = match &*caller {
        name if ["libcudart", "libcublas", "libcurand", "libnccl"].iter().any(|start| name.starts_with(start)) => (
            format!("NVIDIA's own `{name}`, which was loaded in place of gpucheck's"),
            "load it by its plain name, and link with no RPATH to it or with `-Wl,--enable-new-dtags`",
        ),
        name if ["libcu", "libnpp", "libnv"].iter().any(|start| name.starts_with(start)) => (
            format!("NVIDIA's `{name}`, which needs the driver's private interface"),
            "check the code that uses it with `--backend hardware`",
        ),
        name => (
            format!("the CUDA runtime that is linked statically into `{name}`"),
            if host::python::is_running() {
                "a wheel that is built so, such as PyTorch, CuPy or `cuda.bindings.runtime`, can be checked only with `--backend hardware`"
            } else {
                "build it afresh with `cargo gpucheck build -- COMMAND`, or with `nvcc -cudart shared`, or link `cudart` in \
                 place of `cudart_static`"
            },
        ),
    };
    Err(unsupported(what, Some(help)))
}

pub(super) fn error_name(code: Code, out: Out<*const c_char>) -> Result {
    out.set(ptr::null());
    out.set(code.texts().ok_or(Code::INVALID_VALUE)?.0.as_ptr());
    Ok(())
}

pub(super) fn error_text(code: Code, out: Out<*const c_char>) -> Result {
    out.set(ptr::null());
    out.set(code.texts().ok_or(Code::INVALID_VALUE)?.1.as_ptr());
    Ok(())
}
