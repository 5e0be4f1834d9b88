//! NVRTC's C ABI. NVIDIA's library judges every argument: we read them only where it will, or already has.

mod options;

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, ptr};

use gpucheck_host::Library;
use gpucheck_toolkit::records::Gap;
use gpucheck_toolkit::store::Store;
use gpucheck_toolkit::{Nvrtc, Search};

use crate::c::{Handle, Pointer, SUCCESS, Status, Text, call, fetch, string, strings, text_of};
use crate::files::{Files, Source};
use crate::real::{self, Real};

const INVALID_OPTION: Status = 5;
const INTERNAL_ERROR: Status = 11;

static FOUND: LazyLock<Option<Nvrtc>> = LazyLock::new(|| {
    let search = Search::new(&|name| env::var_os(name));
    search.nvrtc_at(real::find(&search, "libnvrtc.so")?)
});

static REAL: LazyLock<Real> = LazyLock::new(|| {
    let found = FOUND.as_ref().ok_or_else(|| Gap {
        what: "compiling a kernel at run time needs NVRTC, which is not installed: run `cargo gpucheck setup`".into(),
        help: "it downloads NVIDIA's NVRTC once, with no need for root; or name a CUDA toolkit in CUDA_HOME".into(),
    });
    let file = |found: &Nvrtc| -> PathBuf {
        // If this fails, NVRTC's own log says so.
        let _ = found.builtins.as_deref().map(Library::open);
        found.library.clone()
    };
    Real::open("NVRTC", found.map(file), FOUND.as_ref().is_some_and(|found| found.from_setup))
});

struct Program {
    sources: Vec<Source>,
    /// Rewritten, with its NUL.
    ptx: Option<Vec<u8>>,
}

fn programs() -> MutexGuard<'static, BTreeMap<Handle, Program>> {
    static PROGRAMS: Mutex<BTreeMap<Handle, Program>> = Mutex::new(BTreeMap::new());
    PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            // SAFETY: the types are those of `nvrtc.h`, and the arguments are the caller's.
            unsafe { call!($name($($argument => $type),*)) }
        }
    )*};
}

forward! {
    nvrtcAddNameExpression(program: Handle, expression: Text);
    nvrtcGetBundledHeadersInfo(info: Pointer, log: Pointer);
    nvrtcGetCUBIN(program: Handle, out: Pointer);
    nvrtcGetCUBINSize(program: Handle, size: Pointer);
    nvrtcGetLTOIR(program: Handle, out: Pointer);
    nvrtcGetLTOIRSize(program: Handle, size: Pointer);
    nvrtcGetLoweredName(program: Handle, expression: Text, name: Pointer);
    nvrtcGetNVVM(program: Handle, out: Pointer);
    nvrtcGetNVVMSize(program: Handle, size: Pointer);
    nvrtcGetNumSupportedArchs(count: Pointer);
    nvrtcGetOptiXIR(program: Handle, out: Pointer);
    nvrtcGetOptiXIRSize(program: Handle, size: Pointer);
    nvrtcGetPCHCreateStatus(program: Handle);
    nvrtcGetPCHHeapSize(size: Pointer);
    nvrtcGetPCHHeapSizeRequired(program: Handle, size: Pointer);
    nvrtcGetProgramLog(program: Handle, out: Pointer);
    nvrtcGetProgramLogSize(program: Handle, size: Pointer);
    nvrtcGetSupportedArchs(out: Pointer);
    nvrtcGetTileIR(program: Handle, out: Pointer);
    nvrtcGetTileIRSize(program: Handle, size: Pointer);
    nvrtcInstallBundledHeaders(folder: Text, flags: c_uint, log: Pointer);
    nvrtcRemoveBundledHeaders(folder: Text, log: Pointer);
    nvrtcSetFlowCallback(program: Handle, callback: Pointer, payload: Pointer);
    nvrtcSetPCHHeapSize(size: usize);
    nvrtcVersion(major: Pointer, minor: Pointer);
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetErrorString(status: Status) -> Text {
    // SAFETY: the type is that of `nvrtc.h`.
    let function = unsafe { REAL.function::<extern "C" fn(Status) -> Text>(c"nvrtcGetErrorString") };
    function.map_or(c"NVRTC is not available: run `cargo gpucheck setup`".as_ptr(), |function| function(status))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(
    out: *mut Handle,
    text: Text,
    name: Text,
    count: c_int,
    headers: *const Text,
    names: *const Text,
) -> Status {
    // SAFETY: the types are those of `nvrtc.h`. After a success, each pointer is null or is what that header asks for.
    unsafe {
        let status = call!(nvrtcCreateProgram(
            out => *mut Handle, text => Text, name => Text, count => c_int, headers => *const Text, names => *const Text
        ));
        if status == SUCCESS {
            let name = string(name).filter(|name| !name.is_empty()).unwrap_or(c"default_program");
            let headers =
                strings(names, count).unwrap_or_default().into_iter().zip(strings(headers, count).unwrap_or_default());
            let sources = [(name, string(text).unwrap_or_default())].into_iter().chain(headers).map(|(name, text)| {
                Source { name: OsStr::from_bytes(name.to_bytes()).into(), text: text.to_bytes().to_vec() }
            });
            programs().insert(*out, Program { sources: sources.collect(), ptx: None });
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcDestroyProgram(program: *mut Handle) -> Status {
    // SAFETY: the caller passes null or a pointer to a handle.
    unsafe {
        // First, since another thread may be given the same handle as soon as it is free.
        program.as_ref().map(|handle| programs().remove(handle));
        call!(nvrtcDestroyProgram(program => *mut Handle))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(handle: Handle, count: c_int, own: *const Text) -> Status {
    // SAFETY: the type is that of `nvrtc.h`, and the options are the caller's or outlive the call.
    let compile =
        |count, all| unsafe { call!(nvrtcCompileProgram(handle => Handle, count => c_int, all => *const Text)) };
    // SAFETY: the caller passes that many C strings.
    let (Some(found), Some(own)) = (&*FOUND, unsafe { strings(own, count) }) else { return compile(count, own) };
    let headers = found.headers.as_deref();
    let added = options::added(&own, headers);
    let all: Vec<Text> = own.iter().copied().chain(added.iter().map(AsRef::as_ref)).map(CStr::as_ptr).collect();
    let status = compile(all.len() as c_int, all.as_ptr());
    if status == INVALID_OPTION
        && found.from_setup
        && let Some(gap) = options::retired_target(&own)
    {
        real::refuse(&gap);
    }
    let result = |calls| (status == SUCCESS).then(|| fetch(&REAL, handle, calls)).flatten();
    let (ptx, cubin) = (result([c"nvrtcGetPTXSize", c"nvrtcGetPTX"]), result([c"nvrtcGetCUBINSize", c"nvrtcGetCUBIN"]));
    let is_for_linking = own.iter().any(|it| it.to_bytes().ends_with(b"-dlto") || *it == c"--dlink-time-opt");
    let ir = is_for_linking.then(|| result([c"nvrtcGetLTOIRSize", c"nvrtcGetLTOIR"])).flatten();
    let log = (status != SUCCESS).then(|| fetch(&REAL, handle, [c"nvrtcGetProgramLogSize", c"nvrtcGetProgramLog"]));
    if let Some(program) = programs().get_mut(&handle) {
        let (files, store) = (Files::here(&program.sources, headers), Store::of_this_run());
        program.ptx = ptx.map(|ptx| files.rewrite(&ptx));
        cubin.zip(program.ptx.as_ref()).inspect(|(cubin, ptx)| store.keep_origin(cubin, &[text_of(ptx)]));
        ir.inspect(|ir| store.keep_origin(ir, &Source::to_texts(&program.sources)));
        log.flatten().inspect(|log| files.keep_log(&String::from_utf8_lossy(text_of(log))));
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetPTXSize(handle: Handle, size: *mut usize) -> Status {
    let length = programs().get(&handle).and_then(|program| Some(program.ptx.as_ref()?.len()));
    // SAFETY: the caller passes null or room for a size.
    unsafe {
        let (Some(length), false) = (length, size.is_null()) else {
            return call!(nvrtcGetPTXSize(handle => Handle, size => *mut usize));
        };
        size.write_unaligned(length);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetPTX(handle: Handle, out: *mut u8) -> Status {
    // SAFETY: the caller passes null or as much room as `nvrtcGetPTXSize` asked for.
    unsafe {
        if let Some(Program { ptx: Some(ptx), .. }) = programs().get(&handle).filter(|_| !out.is_null()) {
            ptr::copy_nonoverlapping(ptx.as_ptr(), out, ptx.len());
            return SUCCESS;
        }
        call!(nvrtcGetPTX(handle => Handle, out => *mut u8))
    }
}
