//! The structures that describe a device, a kernel and a pointer, each filled from the driver's attributes.

use gpucheck_layer::{Ptr, Result, cu};

use self::Field::{Int, Int12, Int13, Size};

/// A run of fields, by the `CUdevice_attribute` of each.
enum Field {
    Int(&'static [u32]),
    /// Only in CUDA 12.
    Int12(u32),
    Int13(&'static [u32]),
    Size(u32),
}

/// `cudaDeviceProp`, from `sharedMemPerBlock` on.
#[rustfmt::skip]
const DEVICE_FIELDS: &[Field] = &[
    Size(8), Int(&[12, 10]), Size(11), Int(&[1, 2, 3, 4, 5, 6, 7]), Int12(13), Size(9), Int(&[75, 76]), Size(14), Size(51),
    Int12(15), Int(&[16]), Int12(17), Int(&[18, 19]), Int12(20),
    // Textures and surfaces.
    Int(&[21, 77]), Int12(69), Int(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29]),
    Int(&[53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Size(30),
    // From `concurrentKernels`.
    Int(&[31, 32, 33, 34, 50, 35, 40, 41]), Int12(36), Int(&[37, 38, 108, 39, 78, 79, 80]), Size(81),
    Int(&[82, 83, 84, 85, 86]), Int12(87), Int(&[88, 89, 90, 91, 95]), Int12(96), Size(97), Int(&[100, 101, 106, 109]),
    Size(111), Int(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
    Int13(&[130, 131, 133, 134, 139, 140, 143]),
];

pub(crate) fn of_device(out: Ptr<u8>, device: i32, is_cuda_12: bool) -> Result {
    let (mut name, mut uuid, mut memory) = ([0_u8; 256], [0_u8; 16], 0_u64);
    cu!(cuInit(0))?;
    cu!(cuDeviceGetName(&mut name, 256, device))?;
    cu!(cuDeviceGetUuid_v2(&mut uuid, device))?;
    cu!(cuDeviceTotalMem_v2(&mut memory, device))?;
    let mut bytes = [&name[..], &uuid, &[0; 16], &memory.to_le_bytes()].concat();
    for field in DEVICE_FIELDS {
        let (attributes, width) = match field {
            Int(attributes) => (*attributes, 4),
            Int12(attribute) if is_cuda_12 => (std::slice::from_ref(attribute), 4),
            Int13(attributes) if !is_cuda_12 => (*attributes, 4),
            Size(attribute) => (std::slice::from_ref(attribute), 8),
            Int12(_) | Int13(_) => continue,
        };
        for &attribute in attributes {
            let mut value = 0_u32;
            cu!(cuDeviceGetAttribute(&mut value, attribute, device))?;
            bytes.resize(bytes.len().next_multiple_of(width), 0);
            bytes.extend(&u64::from(value).to_le_bytes()[..width]);
        }
    }
    bytes.resize(if is_cuda_12 { 1032 } else { 1008 }, 0);
    bytes.into_iter().enumerate().try_for_each(|(index, byte)| out.at(index).set(byte))
}

/// `cudaFuncAttributes`, up to its reserved words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct OfKernel {
    sizes: [u64; 3],
    numbers: [i32; 13],
}

pub(crate) fn of_kernel(kernel: u64) -> Result<OfKernel> {
    let mut values = [0_i32; 16];
    (0_u32..).zip(&mut values).try_for_each(|(attribute, value)| cu!(cuFuncGetAttribute(value, attribute, kernel)))?;
    // The driver's order differs only in that the most threads come first.
    values[..4].rotate_left(1);
    let [shared, constant, local, numbers @ ..] = values;
    Ok(OfKernel { sizes: [shared, constant, local].map(|bytes| bytes as u64), numbers })
}

/// `cudaPointerAttributes`, up to its reserved words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct OfPointer {
    kind: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
}

pub(crate) fn of_pointer(address: u64) -> Result<OfPointer> {
    use gpucheck_layer::Word;
    let (mut found, mut is_managed) = (OfPointer::default(), 0_u32);
    let OfPointer { kind, device, on_device, on_host } = &mut found;
    let outs = [kind.word(), device.word(), on_device.word(), on_host.word(), (&mut is_managed).word()];
    cu!(cuPointerGetAttributes(5, &[2_u32, 9, 3, 4, 8], &outs, address))?;
    Ok(match found.kind {
        0 => OfPointer { on_host: address, ..found },
        _ if is_managed != 0 => OfPointer { kind: 3, ..found },
        _ => found,
    })
}
