//! The PTX of each module, and what the driver says of each kernel.

use std::ops::Range;

use gpucheck_abi::numbers::device;
use gpucheck_capture::Record;
use gpucheck_ptx::{cubin, fatbin};
use rustc_hash::FxHashMap;

use crate::call::{Call, ask, bytes, out, read, text};
use crate::recorder::Recorder;
use crate::store::Store;

/// Of all the PTX that is kept at one time.
const MAX_PTX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Modules {
    /// By the handles of modules and of libraries.
    ids: FxHashMap<u64, u64>,
    sizes: FxHashMap<u64, usize>,
    kept_bytes: usize,
    kernels: FxHashMap<u64, Kernel>,
    /// With the segment in which that happened.
    unloaded: Vec<(u64, u64)>,
    last_id: u64,
}

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) id: u64,
    module: u64,
    pub(crate) parameters: Vec<Range<u64>>,
}

impl Modules {
    pub(crate) fn id_of(&self, handle: u64) -> Option<u64> {
        self.ids.get(&handle).copied()
    }

    pub(crate) fn alias(&mut self, module: u64, library: u64) {
        self.ids.extend(self.id_of(library).map(|id| (module, id)));
    }

    pub(crate) fn kernel(&self, handle: u64) -> Option<&Kernel> {
        self.kernels.get(&handle)
    }

    pub(crate) fn alias_kernel(&mut self, function: u64, kernel: u64) {
        self.kernels.extend(self.kernel(kernel).cloned().map(|kernel| (function, kernel)));
    }

    /// Those that no segment of the ring can name.
    pub(crate) fn forget_unloaded(&mut self, store: &mut Store) {
        let segment = store.segment;
        for (id, _) in self.unloaded.extract_if(.., |(_, when)| *when + 1 < segment) {
            store.forget(id);
            self.kept_bytes -= self.sizes.remove(&id).unwrap_or(0);
        }
    }
}

impl Recorder {
    pub(crate) fn load_file(&mut self, call: &Call) {
        let image = std::fs::read(&*String::from_utf8_lossy(text(call.words[1])));
        self.load(call.target(0), &image.unwrap_or_default());
    }

    pub(crate) fn load_image(&mut self, call: &Call) {
        let (mut start, head) = (call.words[1], text(call.words[1]));
        if head.starts_with(&cubin::MAGIC) {
            return self.load(call.target(0), cubin::whole(|length| Some(bytes(start, length))).unwrap_or_default());
        } else if head.starts_with(&fatbin::WRAPPER) {
            start = read(start + 8).unwrap_or(0);
        } else if !head.starts_with(&fatbin::MAGIC) {
            return self.load(call.target(0), head);
        }
        self.load(call.target(0), bytes(start, fatbin::length(bytes(start, fatbin::HEADER_BYTES)).unwrap_or(0)));
    }

    fn load(&mut self, handle: u64, image: &[u8]) {
        let ptx = match image {
            _ if image.starts_with(&fatbin::MAGIC) => fatbin::ptx(image, capability()).ok().flatten().map(Into::into),
            // A capture's module is one file.
            [0x7f, ..] => cubin::ptx(image).and_then(|files| <[String; 1]>::try_from(files).ok()).map(|[it]| it.into()),
            [] => None,
            _ => Some(String::from_utf8_lossy(image)),
        };
        self.unload(handle);
        let modules = &mut self.modules;
        let ptx = ptx.as_deref().filter(|ptx| modules.kept_bytes + ptx.len() <= MAX_PTX_BYTES);
        modules.last_id += 1;
        let (id, size) = (modules.last_id, ptx.map_or(0, str::len));
        modules.ids.insert(handle, id);
        modules.sizes.insert(id, size);
        modules.kept_bytes += size;
        self.attempt(|store| store.keep_with(id, &Record::Module { id, ptx }));
    }

    pub(crate) fn unload(&mut self, handle: u64) -> Option<u64> {
        let id = self.modules.id_of(handle)?;
        self.modules.ids.retain(|_, other| *other != id);
        self.modules.kernels.retain(|_, kernel| kernel.module != id);
        self.modules.unloaded.push((id, self.store.segment));
        self.forget_variables_of(id);
        // So that a program that does little else has a bounded recording too.
        if self.modules.unloaded.len().is_multiple_of(256) {
            self.turn(false);
        }
        None
    }

    /// After a call that gives a kernel for a module or a library and a name.
    pub(crate) fn name_kernel(&mut self, call: &Call, is_of_library: bool) {
        let handle = call.target(0);
        let Some(module) = self.modules.id_of(call.words[1]) else { return };
        if self.modules.kernels.get(&handle).is_some_and(|known| known.module == module) {
            return;
        }
        let question = if is_of_library { c"cuKernelGetParamInfo" } else { c"cuFuncGetParamInfo" };
        let parameter = |index| {
            let [mut offset, mut size] = [0_u64; 2];
            ask(question, &[handle, index, out(&mut offset), out(&mut size)]).then(|| offset..offset + size)
        };
        // The driver has these calls from CUDA 12.4 on.
        if crate::driver::has(question) {
            self.modules.last_id += 1;
            let (id, name) = (self.modules.last_id, String::from_utf8_lossy(text(call.words[2])));
            self.modules
                .kernels
                .insert(handle, Kernel { id, module, parameters: (0..).map_while(parameter).collect() });
            self.attempt(|store| store.keep_with(module, &Record::Kernel { id, module, name: &name }));
        }
    }
}

/// Of the first device. It picks among a fatbin's PTX.
fn capability() -> u32 {
    let [mut major, mut minor] = [0_u32; 2];
    ask(c"cuDeviceGetAttribute", &[out(&mut major), device::COMPUTE_CAPABILITY_MAJOR.into(), 0]);
    ask(c"cuDeviceGetAttribute", &[out(&mut minor), device::COMPUTE_CAPABILITY_MINOR.into(), 0]);
    10 * major + minor
}
