//! The simulated GPU and its checkers.
//!
//! **Internal to gpucheck**, with no stable API.
//!
//! [`Simulator`] is the whole interface. It reads no file, clock or environment variable: all that it needs from
//! outside comes through [`Host`], so equal calls and an equal seed give equal findings.

mod address;
mod bitmap;
mod cells;
mod check;
mod class;
mod coverage;
mod device;
mod diagnose;
mod exec;
mod host;
mod isa;
mod lanes;
mod lower;
mod memory;
mod passed;
mod program;
mod seed;
mod tensor_map;
mod texture;
mod work;

pub use address::is_device_address;
pub use cells::Cells;
pub use device::{
    AllocationInfo, Awaits, Computation, Endpoint, HostCall, KernelInfo, Mark, OutOfMemory, Packed, Place, PointerUse,
    Refused, Simulator, Step, StreamId,
};
pub use host::{Call, Deed, Guard, Holder, Host, HostBytes, HostStack, Output, host_bytes};
pub use isa::arithmetic_opcodes;
pub use lower::{Source, VIDEO_OPCODES, WITHOUT_EFFECT};
pub use memory::{Limits, MemoryKind, Owner, Permissions, View};
pub use passed::Passed;
pub use tensor_map::{Misfit, TensorMap};
pub use texture::{Edge, Image, Number, Sampler, Texel, Texture};
pub use work::{Comparison, Extent, Kernel, Launch, ModuleId, Operand, StickyError};
