//! `cudaError_t`, and each thread's last one. Where the driver has the same error, it has the same number.

use std::cell::Cell;
use std::ffi::c_char;

use gpucheck_layer::{Error, Result, context, cu};

pub(crate) const INVALID_VALUE: u32 = 1;
pub(crate) const INVALID_CONFIGURATION: u32 = 9;
pub(crate) const INVALID_PITCH: u32 = 12;
pub(crate) const INVALID_SYMBOL: u32 = 13;
pub(crate) const INVALID_DIRECTION: u32 = 21;
pub(crate) const MISSING_CONFIGURATION: u32 = 52;
pub(crate) const INVALID_FUNCTION: u32 = 98;
pub(crate) const INVALID_HANDLE: u32 = 400;
const NOT_READY: u32 = 600;
const NOT_SUPPORTED: u32 = 801;
const UNKNOWN: u32 = 999;

thread_local!(static LAST: Cell<u32> = const { Cell::new(0) });

/// Does a call that needs no context.
#[inline(never)]
pub(crate) fn plain(name: &'static str, body: &mut dyn FnMut() -> Result) -> u32 {
    let code = match gpucheck_layer::enter(name, body) {
        Ok(()) => return 0,
        Err(Error::Driver(NOT_READY)) => return NOT_READY,
        Err(Error::Driver(code)) => code,
        Err(Error::Misuse(code)) => code.unwrap_or(INVALID_VALUE),
        Err(Error::Unsupported) => NOT_SUPPORTED,
        Err(Error::Panic) => UNKNOWN,
    };
    LAST.set(code);
    code
}

#[inline(never)]
pub(crate) fn in_context(name: &'static str, body: &mut dyn FnMut() -> Result) -> u32 {
    plain(name, &mut || context::bind().and_then(|()| body()))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    LAST.take()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> u32 {
    LAST.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: u32) -> *const c_char {
    name(code).as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: u32) -> *const c_char {
    let mut of_driver = std::ptr::null();
    match code {
        INVALID_CONFIGURATION => c"invalid configuration argument".as_ptr(),
        INVALID_PITCH => c"invalid pitch argument".as_ptr(),
        INVALID_SYMBOL => c"invalid device symbol".as_ptr(),
        INVALID_DIRECTION => c"invalid copy direction for memcpy".as_ptr(),
        INVALID_FUNCTION => c"invalid device function".as_ptr(),
        _ if cu!(cuGetErrorString(code, &mut of_driver)).is_ok() => of_driver,
        _ => cudaGetErrorName(code),
    }
}

macro_rules! names {
    ($($code:literal $name:ident,)*) => {
        /// With a terminator.
        fn name(code: u32) -> &'static str {
            match code {
                0 => "cudaSuccess\0",
                $($code => concat!("cudaError", stringify!($name), "\0"),)*
                _ => "unrecognized error code\0",
            }
        }
    };
}

names! {
    1 InvalidValue, 2 MemoryAllocation, 3 InitializationError, 4 CudartUnloading, 5 ProfilerDisabled,
    6 ProfilerNotInitialized, 7 ProfilerAlreadyStarted, 8 ProfilerAlreadyStopped, 9 InvalidConfiguration,
    12 InvalidPitchValue, 13 InvalidSymbol, 16 InvalidHostPointer, 17 InvalidDevicePointer, 18 InvalidTexture,
    19 InvalidTextureBinding, 20 InvalidChannelDescriptor, 21 InvalidMemcpyDirection, 22 AddressOfConstant,
    23 TextureFetchFailed, 24 TextureNotBound, 25 SynchronizationError, 26 InvalidFilterSetting, 27 InvalidNormSetting,
    28 MixedDeviceExecution, 31 NotYetImplemented, 32 MemoryValueTooLarge, 34 StubLibrary, 35 InsufficientDriver,
    36 CallRequiresNewerDriver, 37 InvalidSurface, 43 DuplicateVariableName, 44 DuplicateTextureName,
    45 DuplicateSurfaceName, 46 DevicesUnavailable, 49 IncompatibleDriverContext, 52 MissingConfiguration,
    53 PriorLaunchFailure, 65 LaunchMaxDepthExceeded, 66 LaunchFileScopedTex, 67 LaunchFileScopedSurf,
    68 SyncDepthExceeded, 69 LaunchPendingCountExceeded, 98 InvalidDeviceFunction, 100 NoDevice, 101 InvalidDevice,
    102 DeviceNotLicensed, 103 SoftwareValidityNotEstablished, 127 StartupFailure, 200 InvalidKernelImage,
    201 DeviceUninitialized, 205 MapBufferObjectFailed, 206 UnmapBufferObjectFailed, 207 ArrayIsMapped,
    208 AlreadyMapped, 209 NoKernelImageForDevice, 210 AlreadyAcquired, 211 NotMapped, 212 NotMappedAsArray,
    213 NotMappedAsPointer, 214 ECCUncorrectable, 215 UnsupportedLimit, 216 DeviceAlreadyInUse,
    217 PeerAccessUnsupported, 218 InvalidPtx, 219 InvalidGraphicsContext, 220 NvlinkUncorrectable,
    221 JitCompilerNotFound, 222 UnsupportedPtxVersion, 223 JitCompilationDisabled, 224 UnsupportedExecAffinity,
    225 UnsupportedDevSideSync, 226 Contained, 300 InvalidSource, 301 FileNotFound, 302 SharedObjectSymbolNotFound,
    303 SharedObjectInitFailed, 304 OperatingSystem, 400 InvalidResourceHandle, 401 IllegalState, 402 LossyQuery,
    500 SymbolNotFound, 600 NotReady, 700 IllegalAddress, 701 LaunchOutOfResources, 702 LaunchTimeout,
    703 LaunchIncompatibleTexturing, 704 PeerAccessAlreadyEnabled, 705 PeerAccessNotEnabled, 708 SetOnActiveProcess,
    709 ContextIsDestroyed, 710 Assert, 711 TooManyPeers, 712 HostMemoryAlreadyRegistered, 713 HostMemoryNotRegistered,
    714 HardwareStackError, 715 IllegalInstruction, 716 MisalignedAddress, 717 InvalidAddressSpace, 718 InvalidPc,
    719 LaunchFailure, 720 CooperativeLaunchTooLarge, 721 TensorMemoryLeak, 800 NotPermitted, 801 NotSupported,
    802 SystemNotReady, 803 SystemDriverMismatch, 804 CompatNotSupportedOnDevice, 805 MpsConnectionFailed,
    806 MpsRpcFailure, 807 MpsServerNotReady, 808 MpsMaxClientsReached, 809 MpsMaxConnectionsReached,
    810 MpsClientTerminated, 811 CdpNotSupported, 812 CdpVersionMismatch, 900 StreamCaptureUnsupported,
    901 StreamCaptureInvalidated, 902 StreamCaptureMerge, 903 StreamCaptureUnmatched, 904 StreamCaptureUnjoined,
    905 StreamCaptureIsolation, 906 StreamCaptureImplicit, 907 CapturedEvent, 908 StreamCaptureWrongThread, 909 Timeout,
    910 GraphExecUpdateFailure, 911 ExternalDevice, 912 InvalidClusterSize, 913 FunctionNotLoaded,
    914 InvalidResourceType, 915 InvalidResourceConfiguration, 999 Unknown,
}
