//! nvJitLink's C ABI. A linked cubin is kept with the PTX of all its inputs, which for LTO IR takes a second link.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fs, slice};

use gpucheck_ptx::{cubin, fatbin};
use gpucheck_toolkit::Search;
use gpucheck_toolkit::records::Gap;
use gpucheck_toolkit::store::Store;

use crate::c::{Handle, Pointer, SUCCESS, Status, Text, call, fetch, string, strings, text_of};
use crate::files::{Files, Source};
use crate::real::{self, Real};

const INTERNAL_ERROR: Status = 6;

static REAL: LazyLock<Real> = LazyLock::new(|| {
    let file = real::find(&Search::new(&|name| env::var_os(name)), "libnvJitLink.so").ok_or_else(|| Gap {
        what: "linking kernels at run time needs nvJitLink, which is not installed".into(),
        help: "install it, as with `pip install nvidia-nvjitlink`, or name a CUDA toolkit in CUDA_HOME".into(),
    });
    Real::open("nvJitLink", file, false)
});

struct Linker {
    options: Vec<CString>,
    inputs: Vec<Input>,
}

struct Input {
    kind: c_int,
    bytes: Vec<u8>,
}

fn linkers() -> MutexGuard<'static, BTreeMap<Handle, Linker>> {
    static LINKERS: Mutex<BTreeMap<Handle, Linker>> = Mutex::new(BTreeMap::new());
    LINKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each call has its plain name, and one for each release, which is what that release's header calls.
macro_rules! exports {
    ($($name:ident $parameters:tt $(=> $own:ident)?;)*) => {$(
        exports!(@names $name $parameters [$($own)?] "12_0" "12_1" "12_2" "12_3" "12_4" "12_5" "12_6" "12_7" "12_8" "12_9"
            "13_0" "13_1" "13_2" "13_3" "13_4" "13_5" "13_6" "13_7" "13_8" "13_9");
    )*};
    (@names $name:ident $parameters:tt $own:tt $($release:literal)*) => {
        exports!(@one stringify!($name), $name $parameters $own);
        $(exports!(@one concat!("__", stringify!($name), "_", $release), $name $parameters $own);)*
    };
    (@one $symbol:expr, $name:ident($($argument:ident: $type:ty),*) $own:tt) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn export($($argument: $type),*) -> Status {
                // SAFETY: the types are those of `nvJitLink.h`, and the arguments are the caller's.
                unsafe { exports!(@body $name($($argument: $type),*) $own) }
            }
        };
    };
    (@body $name:ident($($argument:ident: $type:ty),*) []) => { call!($name($($argument => $type),*)) };
    (@body $name:ident($($argument:ident: $type:ty),*) [$own:ident]) => { $own($($argument),*) };
}

exports! {
    nvJitLinkCreate(out: *mut Handle, count: c_int, options: *const Text) => create;
    nvJitLinkDestroy(linker: *mut Handle) => destroy;
    nvJitLinkAddData(linker: Handle, kind: c_int, start: *const u8, size: usize, name: Text) => add_data;
    nvJitLinkAddFile(linker: Handle, kind: c_int, path: Text) => add_file;
    nvJitLinkComplete(linker: Handle) => complete;
    nvJitLinkGetErrorLog(linker: Handle, out: Pointer);
    nvJitLinkGetErrorLogSize(linker: Handle, size: Pointer);
    nvJitLinkGetInfoLog(linker: Handle, out: Pointer);
    nvJitLinkGetInfoLogSize(linker: Handle, size: Pointer);
    nvJitLinkGetLinkedCubin(linker: Handle, out: Pointer);
    nvJitLinkGetLinkedCubinSize(linker: Handle, size: Pointer);
    nvJitLinkGetLinkedLTOIR(linker: Handle, out: Pointer);
    nvJitLinkGetLinkedLTOIRSize(linker: Handle, size: Pointer);
    nvJitLinkGetLinkedPtx(linker: Handle, out: Pointer);
    nvJitLinkGetLinkedPtxSize(linker: Handle, size: Pointer);
    nvJitLinkVersion(major: Pointer, minor: Pointer);
}

unsafe fn create(out: *mut Handle, count: c_int, own: *const Text) -> Status {
    // SAFETY: the caller passes that many C strings, and room for a handle, which a success has filled.
    unsafe {
        let Some(own) = strings(own, count) else {
            return call!(nvJitLinkCreate(out => *mut Handle, count => c_int, own => *const Text));
        };
        let lines = (!own.iter().any(|option| [c"-g", c"-lineinfo"].contains(option))).then_some(c"-lineinfo");
        let options: Vec<CString> = own.into_iter().chain(lines).map(CStr::to_owned).collect();
        let status = create_real(out, options.iter().map(AsRef::as_ref));
        if status == SUCCESS {
            linkers().insert(*out, Linker { options, inputs: Vec::new() });
        }
        status
    }
}

unsafe fn create_real<'a>(out: *mut Handle, options: impl Iterator<Item = &'a CStr>) -> Status {
    let options: Vec<Text> = options.map(CStr::as_ptr).collect();
    // SAFETY: the options outlive the call, and the caller passes room for a handle.
    unsafe {
        call!(nvJitLinkCreate(out => *mut Handle, options.len() as c_int => c_int, options.as_ptr() => *const Text))
    }
}

unsafe fn destroy(linker: *mut Handle) -> Status {
    // SAFETY: the caller passes null or a pointer to a handle.
    unsafe {
        // First, since another thread may be given the same handle as soon as it is free.
        linker.as_ref().map(|handle| linkers().remove(handle));
        call!(nvJitLinkDestroy(linker => *mut Handle))
    }
}

unsafe fn add_data(linker: Handle, kind: c_int, start: *const u8, size: usize, name: Text) -> Status {
    // SAFETY: after a success, the pointer leads to that many bytes.
    unsafe {
        let status =
            call!(nvJitLinkAddData(linker => Handle, kind => c_int, start => *const u8, size => usize, name => Text));
        if status == SUCCESS && !start.is_null() {
            note_input(linker, kind, slice::from_raw_parts(start, size).to_vec());
        }
        status
    }
}

unsafe fn add_file(linker: Handle, kind: c_int, path: Text) -> Status {
    // SAFETY: the path is null or a C string.
    let (status, path) =
        unsafe { (call!(nvJitLinkAddFile(linker => Handle, kind => c_int, path => Text)), string(path)) };
    let path = path.unwrap_or_default().to_bytes();
    if status == SUCCESS {
        note_input(linker, kind, fs::read(OsStr::from_bytes(path)).unwrap_or_default());
    }
    status
}

fn note_input(linker: Handle, kind: c_int, bytes: Vec<u8>) {
    // The simulator stands in for the device runtime, whose archive names its own calls.
    let is_runtime = bytes.starts_with(b"!<arch>") && bytes.array_windows().any(|word| word == b"cudartErrorTable");
    if !is_runtime {
        linkers().entry(linker).and_modify(|linker| linker.inputs.push(Input { kind, bytes }));
    }
}

unsafe fn complete(handle: Handle) -> Status {
    // SAFETY: the handle is the caller's.
    let status = unsafe { call!(nvJitLinkComplete(handle => Handle)) };
    let (linker, store) = (linkers().remove(&handle), Store::of_this_run());
    if let Some(linker) = linker.filter(|it| status == SUCCESS && !it.options.iter().any(|it| &**it == c"-ptx"))
        && let Some(cubin) = fetch(&REAL, handle, [c"nvJitLinkGetLinkedCubinSize", c"nvJitLinkGetLinkedCubin"])
        && let Some(units) = linker.ptx(&store, cubin::architecture(&cubin).unwrap_or_default())
    {
        store.keep_origin(&cubin, &units);
    }
    status
}

impl Linker {
    /// None if some input is only machine code.
    fn ptx(&self, store: &Store, device: u32) -> Option<Vec<String>> {
        let (mut units, mut rest) = (Vec::new(), Vec::new());
        for input in &self.inputs {
            let text = || String::from_utf8_lossy(text_of(&input.bytes));
            let own = match &input.bytes {
                bytes if bytes.starts_with(&cubin::MAGIC) => store.ptx_of_cubin(bytes),
                bytes if bytes.starts_with(&fatbin::MAGIC) => store.ptx_of_fatbin(bytes, device).ok()?,
                _ => text().contains(".version").then(|| vec![text().into_owned()]),
            };
            own.map_or_else(|| rest.push(input), |own| units.extend(own));
        }
        if !rest.is_empty() {
            let texts: Vec<String> = rest.iter().filter_map(|input| store.origin(&input.bytes)).flatten().collect();
            let ptx = Files::here(&Vec::from_iter(Source::from_texts(&texts)), None).rewrite(&self.link_to_ptx(&rest)?);
            units.push(String::from_utf8_lossy(text_of(&ptx)).into_owned());
        }
        if units.iter().any(|unit| unit.contains("cudaCGGetIntrinsicHandle") || unit.contains("cudaCGSynchronize")) {
            units.push(include_str!("grid_sync.ptx").to_owned());
        }
        Some(units)
    }

    /// It fails unless all are LTO IR.
    fn link_to_ptx(&self, inputs: &[&Input]) -> Option<Vec<u8>> {
        let mut linker = 0;
        // SAFETY: the types are those of `nvJitLink.h`, and the linker is destroyed once, after its last use.
        unsafe {
            let options = self.options.iter().map(AsRef::as_ref).chain([c"-ptx"]);
            (create_real(&raw mut linker, options) == SUCCESS).then_some(())?;
            let add = |Input { kind, bytes }: &Input| {
                add_data(linker, *kind, bytes.as_ptr(), bytes.len(), c"input".as_ptr()) == SUCCESS
            };
            let is_linked = inputs.iter().copied().all(add) && complete(linker) == SUCCESS;
            let ptx = is_linked.then(|| fetch(&REAL, linker, [c"nvJitLinkGetLinkedPtxSize", c"nvJitLinkGetLinkedPtx"]));
            destroy(&raw mut linker);
            ptx?
        }
    }
}
