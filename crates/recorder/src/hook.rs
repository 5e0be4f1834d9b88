//! What each call of the driver means to a recording.

use gpucheck_capture::{Record, Wait};

use crate::call::Call;
use crate::recorder::Recorder;

#[derive(Clone, Copy, Default)]
pub(crate) struct Hook {
    /// It gives the number of a launch.
    pub(crate) before: Option<fn(&mut Recorder, &Call) -> Option<u64>>,
    pub(crate) on_success: Option<fn(&mut Recorder, &Call)>,
    /// After a copy or a memset, with whether it succeeded. One that is out of bounds is worth keeping too.
    pub(crate) transfer: Option<fn(&mut Recorder, &Call, bool)>,
}

impl Hook {
    pub(crate) fn is_some(&self) -> bool {
        self.before.is_some() || self.on_success.is_some() || self.transfer.is_some()
    }

    pub(crate) fn of(symbol: &str) -> Self {
        let after = |hook| Self { on_success: Some(hook), ..Self::default() };
        let before = |hook| Self { before: Some(hook), ..Self::default() };
        let transfer = |hook: fn(&mut Recorder, &Call, bool)| Self { transfer: Some(hook), ..Self::default() };
        match symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds") {
            // A launch is noted first, in case the process never comes back from it.
            "cuLaunchKernel" => before(|it, call| it.launch_plainly(call, call.words[10], false)),
            "cuLaunchCooperativeKernel" => before(|it, call| it.launch_plainly(call, 0, true)),
            "cuLaunchKernelEx" => before(Recorder::launch_with_config),

            "cuModuleLoad" | "cuLibraryLoadFromFile" => after(Recorder::load_file),
            "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary" | "cuLibraryLoadData" => {
                after(Recorder::load_image)
            }
            "cuModuleUnload" | "cuLibraryUnload" => before(|it, call| {
                it.wait(Wait::All);
                it.unload(call.words[0])
            }),
            "cuLibraryGetModule" => after(|it, call| it.modules.alias(call.target(0), call.words[1])),
            "cuModuleGetFunction" => after(|it, call| it.name_kernel(call, false)),
            "cuLibraryGetKernel" => after(|it, call| it.name_kernel(call, true)),
            "cuKernelGetFunction" => after(|it, call| it.modules.alias_kernel(call.target(0), call.words[1])),
            "cuModuleGetGlobal_v2" | "cuLibraryGetGlobal" => after(|it, call| it.note_variable(call, false)),
            "cuLibraryGetManaged" => after(|it, call| it.note_variable(call, true)),

            "cuMemAlloc_v2" | "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => {
                after(|it, call| it.allocate(call, call.target(0), call.words[1], false))
            }
            "cuMemAllocPitch_v2" => {
                after(|it, call| it.allocate(call, call.target(0), call.target(1).saturating_mul(call.words[3]), false))
            }
            "cuMemAllocManaged" | "cuMemAllocHost_v2" | "cuMemHostAlloc" => {
                after(|it, call| it.allocate(call, call.target(0), call.words[1], true))
            }
            "cuMemHostRegister" | "cuMemHostRegister_v2" => {
                after(|it, call| it.allocate(call, call.words[0], call.words[1], true))
            }
            // A free is noted first, since another thread may be given the address at once.
            "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister" => before(|it, call| it.free(call, None)),
            "cuMemFreeAsync" => before(|it, call| it.free(call, Some(1))),
            "cuCtxDestroy"
            | "cuCtxDestroy_v2"
            | "cuDevicePrimaryCtxReset"
            | "cuDevicePrimaryCtxReset_v2"
            | "cuDevicePrimaryCtxRelease"
            | "cuDevicePrimaryCtxRelease_v2" => after(Recorder::forget_destroyed),

            "cuStreamCreate" | "cuStreamCreateWithPriority" => {
                after(|it, call| it.create_stream(call.target(0), call.words[1] & 1 != 0))
            }
            "cuStreamDestroy" | "cuStreamDestroy_v2" => before(|it, call| it.destroy_stream(call.words[0])),
            "cuCtxSynchronize" | "cuCtxSynchronize_v2" => after(|it, _| it.wait(Wait::All)),
            "cuStreamSynchronize" | "cuStreamQuery" => after(|it, call| it.wait_for_stream(call)),
            // The function may tell any thread that the stream has come so far.
            "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" | "cuStreamAddCallback" => {
                after(|it, call| it.wait_for_stream(call))
            }
            "cuEventSynchronize" | "cuEventQuery" => after(|it, call| it.wait(Wait::Event(call.words[0]))),
            "cuEventElapsedTime" | "cuEventElapsedTime_v2" => {
                after(|it, call| call.words[1..3].iter().for_each(|&event| it.wait(Wait::Event(event))))
            }
            "cuEventRecord" | "cuEventRecordWithFlags" => after(|it, call| it.record_event(call)),
            "cuStreamWaitEvent" => after(|it, call| {
                it.in_stream(call, call.words[0], |stream| Record::WaitForEvent { event: call.words[1], stream })
            }),
            "cuStreamBeginCapture" | "cuStreamBeginCapture_v2" | "cuStreamBeginCaptureToGraph" => {
                after(|it, _| it.has_captured = true)
            }

            "cuGraphLaunch" => before(|it, _| it.gap("a launch of a graph")),
            // A replay could neither read a GPU's map nor move the address in it.
            name if name.starts_with("cuTensorMap") => after(|it, _| _ = it.gap("a tensor map")),
            "cuTexObjectCreate" | "cuSurfObjectCreate" => after(|it, _| _ = it.gap("a texture or a surface")),
            "gpucheck_layer_compute" => before(|it, _| it.gap("a call of cuBLAS, cuRAND or NCCL")),
            name if name.starts_with("cuMemcpy") => transfer(Recorder::copy),
            name if name.starts_with("cuMemsetD") => transfer(Recorder::fill),
            name if WORK.iter().any(|start| name.starts_with(start)) => before(|it, call| it.gap(call.name())),
            name if MEMORY.iter().any(|start| name.starts_with(start)) => after(|it, call| it.unseen(call.name())),
            _ => Self::default(),
        }
    }
}

/// How the calls begin that put work or order in a stream in a way that we do not follow.
const WORK: [&str; 8] = [
    "cuLaunch",
    "cuStreamWaitValue",
    "cuStreamWriteValue",
    "cuStreamBatchMemOp",
    "cuWaitExternal",
    "cuCtxWaitEvent",
    "cuCtxRecordEvent",
    "cuMemBatchDecompress",
];

/// And those that give the program an address.
const MEMORY: [&str; 8] = [
    "cuGLMapBufferObject",
    "cuGraphicsResourceGetMappedEglFrame",
    "cuMemMap",
    "cuIpcOpenMem",
    "cuMemPoolImportPointer",
    "cuGraphAddMemAllocNode",
    "cuExternalMemoryGetMappedBuffer",
    "cuGraphicsResourceGetMappedPointer",
];

/// The errors after which a context is lost. CUDA Driver API, `CUresult`.
pub(crate) fn is_fault(code: u32) -> bool {
    matches!(code, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721)
}
