//! The C structures that calls take, on a 64-bit target. Handles and the addresses of data to copy are plain numbers.

use crate::numbers::memory_type;
use crate::{Argument, Array, Code};

pub type HostFunction = Option<extern "C" fn(data: u64)>;
pub type StreamCallback = Option<extern "C" fn(stream: u64, Code, data: u64)>;
pub type SharedBytesOfBlock = Option<extern "C" fn(threads: i32) -> u64>;

/// `CUctxCreateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ContextShares {
    affinities: u64,
    affinity_count: i32,
    graphics: u64,
}

impl ContextShares {
    pub fn is_any(self) -> bool {
        self.affinity_count > 0 || self.graphics != 0
    }
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2d {
    pub from: Side2d,
    pub to: Side2d,
    pub width: u64,
    pub rows: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Side2d {
    pub x: u64,
    pub y: u64,
    pub memory: TypedAddress,
    pub pitch: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3d {
    pub from: Side3d,
    pub to: Side3d,
    pub width: u64,
    pub rows: u64,
    pub layers: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Side3d {
    pub origin: [u64; 3],
    level: u64,
    pub memory: TypedAddress,
    context: u64,
    pub pitch: u64,
    pub rows: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TypedAddress {
    /// A `CUmemorytype`.
    pub kind: u32,
    host: u64,
    device: u64,
    pub array: u64,
}

impl Side3d {
    /// `kind` is a [`memory_type`].
    pub fn new(kind: u32, address: u64, pitch: u64) -> Self {
        let memory = TypedAddress { kind, host: address, device: address, array: address };
        Self { origin: [0; 3], level: 0, memory, context: 0, pitch, rows: 0 }
    }

    /// In a volume whose layers have so many rows.
    pub fn at(self, origin: [u64; 3], rows: u64) -> Self {
        Self { origin, rows, ..self }
    }
}

impl TypedAddress {
    pub fn address(self) -> u64 {
        if self.kind == memory_type::HOST { self.host } else { self.device }
    }
}

impl From<Copy2d> for Copy3d {
    fn from(Copy2d { from, to, width, rows }: Copy2d) -> Self {
        let side =
            |Side2d { x, y, memory, pitch }| Side3d { origin: [x, y, 0], level: 0, memory, context: 0, pitch, rows: 0 };
        Self { from: side(from), to: side(to), width, rows, layers: 1 }
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`, which can describe every memset.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Memset {
    pub to: u64,
    pub pitch: u64,
    pub value: u32,
    pub element_bytes: u32,
    /// In elements.
    pub width: u64,
    pub rows: u64,
}

impl Memset {
    pub fn linear(element_bytes: u32, to: u64, value: u32, count: u64) -> Self {
        Self::pitched(element_bytes, to, 0, value, count, 1)
    }

    pub fn pitched(element_bytes: u32, to: u64, pitch: u64, value: u32, width: u64, rows: u64) -> Self {
        Self { to, pitch, value, element_bytes, width, rows }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`, which can describe every launch.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelCall {
    pub function: u64,
    pub shape: Shape,
    pub parameters: Array<u64>,
    pub extra: Array<u64>,
}

impl KernelCall {
    pub fn new(function: u64, sizes: [u32; 7], parameters: Array<u64>, extra: Array<u64>) -> Self {
        let [x, y, z, block @ .., shared_bytes] = sizes;
        Self { function, shape: Shape { grid: [x, y, z], block, shared_bytes }, parameters, extra }
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNode {
    call: KernelCall,
    /// A library's kernel, used if the function is null.
    kernel: u64,
    context: u64,
}

impl From<KernelNode> for KernelCall {
    fn from(KernelNode { call, kernel, .. }: KernelNode) -> Self {
        Self { function: if call.function == 0 { kernel } else { call.function }, ..call }
    }
}

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfig {
    pub shape: Shape,
    pub stream: u64,
    pub attributes: Array<LaunchAttribute>,
    pub attribute_count: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    padding: u32,
    pub value: AttributeValue,
}

/// `CUlaunchAttributeValue`, which streams and kernel nodes have too.
pub type AttributeValue = [u32; 16];

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostNode {
    pub function: HostFunction,
    pub data: u64,
}

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryLocation {
    pub kind: u32,
    pub id: i32,
}

impl MemoryLocation {
    pub const DEVICE: u32 = 1;
    const HOST: u32 = 2;

    /// Older calls name the host as device -1.
    pub fn of_ordinal(id: i32) -> Self {
        Self { kind: if id == -1 { Self::HOST } else { Self::DEVICE }, id }
    }
}

impl Argument for MemoryLocation {}

/// How both `CUmemAllocationProp` and `CUmemPoolProps` begin.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryProperties {
    pub kind: u32,
    handle_types: u32,
    pub location: MemoryLocation,
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PhysicalProperties {
    pub memory: MemoryProperties,
    security: u64,
    /// Such as compression.
    hints: [u8; 8],
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    pub memory: MemoryProperties,
    security: u64,
    pub max_bytes: u64,
    reserved: [u8; 56],
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: MemoryLocation,
    pub flags: u32,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocationNode {
    pub pool: PoolProperties,
    access: [u64; 2],
    pub bytes: u64,
    pub address: u64,
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instantiation {
    pub flags: u64,
    upload_stream: u64,
    pub faulty_node: u64,
    pub result: u32,
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct UpdateResult {
    pub result: u32,
    pub faulty_nodes: [u64; 2],
}

/// `CUgraphNodeParams`, whose kind says what follows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct NodeOf<T> {
    pub kind: u32,
    reserved: [u32; 3],
    pub body: T,
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyNode<T> {
    flags: [u64; 2],
    pub copy: T,
}

/// `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ConditionalNode {
    pub handle: u64,
    pub kind: u32,
    pub count: u32,
    /// The address of the driver's own list of graphs.
    pub bodies: u64,
}

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryOperation {
    pub kind: u32,
    pub address: u64,
    pub value: u64,
    pub flags: u32,
    rest: [u64; 2],
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BatchNode {
    context: u64,
    pub count: u32,
    pub operations: Array<MemoryOperation>,
}

/// A `CUarray_format`, and how many channels there are.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TexelFormat {
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FlatArray {
    pub sides: [u64; 2],
    pub texel: TexelFormat,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ArrayShape {
    pub sides: [u64; 3],
    pub texel: TexelFormat,
    pub flags: u32,
}

impl From<FlatArray> for ArrayShape {
    fn from(FlatArray { sides: [width, height], texel }: FlatArray) -> Self {
        Self { sides: [width, height, 0], texel, flags: 0 }
    }
}

impl From<ArrayShape> for FlatArray {
    fn from(ArrayShape { sides: [width, height, _], texel, .. }: ArrayShape) -> Self {
        Self { sides: [width, height], texel }
    }
}

/// How `CUDA_RESOURCE_DESC` begins.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Resource<Format = TexelFormat> {
    pub kind: u32,
    /// An array, or an address.
    pub source: u64,
    pub texel: Format,
    /// The bytes of linear memory, or a width, a height and a pitch.
    pub sizes: [u64; 3],
}

impl Resource {
    pub const ARRAY: u32 = 0;
    pub const LINEAR: u32 = 2;
    pub const PITCHED: u32 = 3;
}

/// How `CUDA_TEXTURE_DESC` begins.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sampling {
    pub edges: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub levels: LevelSampling,
    pub border: [u32; 4],
}

impl Sampling {
    pub const READS_INTEGERS: u32 = 1;
    pub const NORMALISED: u32 = 2;
    pub const SRGB: u32 = 0x10;
    pub const EXACT_TRILINEAR: u32 = 0x20;
    pub const SEAMLESS: u32 = 0x40;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LevelSampling {
    pub anisotropy: u32,
    pub filter: u32,
    pub bias: f32,
    pub range: [f32; 2],
}

/// How `CUDA_RESOURCE_VIEW_DESC` begins.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ResourceView {
    pub format: u32,
    pub sides: [u64; 3],
    /// The first and the last of each.
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}
