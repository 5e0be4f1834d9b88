//! Allocations, copies and memsets, where the runtime's parameters differ from the driver's.

use gpucheck_layer::copy::{Side, Space, Transfer};
use gpucheck_layer::{Ptr, Result, cu, misuse, unsupported};

use crate::error::{INVALID_DIRECTION, INVALID_PITCH};
use crate::registry;

/// `cudaMemcpyDeviceToDevice`.
pub(crate) const WITHIN_DEVICE: u32 = 3;

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Pitched {
    address: u64,
    pitch: u64,
    width: u64,
    rows: u64,
}

/// `cudaExtent`: bytes, rows and layers.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Extent([u64; 3]);

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy3d {
    from: Volume,
    to: Volume,
    extent: Extent,
    kind: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Volume {
    array: u64,
    origin: [u64; 3],
    memory: Pitched,
}

/// Unlike the driver, the runtime takes a size of zero, and gives null.
pub(crate) fn unless_empty(out: Ptr<u64>, bytes: u64, allocate: impl FnOnce() -> Result) -> Result {
    if bytes == 0 { out.set(0) } else { allocate() }
}

/// The address and the pitch.
pub(crate) fn allocate_rows(width: u64, rows: u64) -> Result<(u64, u64)> {
    let (mut address, mut pitch) = (0_u64, 0_u64);
    if width != 0 && rows != 0 {
        cu!(cuMemAllocPitch_v2(&mut address, &mut pitch, width, rows, 4))?;
    }
    Ok((address, pitch))
}

pub(crate) fn allocate_volume(Extent([width, rows, layers]): Extent) -> Result<Pitched> {
    let (address, pitch) = allocate_rows(width, rows.saturating_mul(layers))?;
    Ok(Pitched { address, pitch, width, rows })
}

/// Of the source and the destination.
fn spaces(kind: u32) -> Result<[Space; 2]> {
    use Space::*;
    let known = [[Host, Host], [Host, Device], [Device, Host], [Device, Device], [Either, Either]];
    let refuse = || {
        misuse(Some(INVALID_DIRECTION), format!("{kind} is not a `cudaMemcpyKind`"), "the kind comes after the size")
    };
    known.get(kind as usize).copied().ok_or_else(refuse)
}

pub(crate) fn linear(to: u64, from: u64, bytes: u64, kind: u32) -> Result<Transfer> {
    rows([to, bytes], [from, bytes], bytes, 1, kind)
}

/// Each side is an address and a pitch.
pub(crate) fn rows(to: [u64; 2], from: [u64; 2], width: u64, rows: u64, kind: u32) -> Result<Transfer> {
    let ([source, target], pitch) = (spaces(kind)?, to[1].min(from[1]));
    if width > pitch && rows > 1 {
        let cause = format!("rows of {width} bytes do not fit in a pitch of {pitch}");
        return Err(misuse(Some(INVALID_PITCH), cause, "the width and the pitches are all in bytes"));
    }
    let side = |space, [address, pitch]: [u64; 2]| Side::new(space, address, pitch.max(width));
    Ok(Transfer { from: side(source, from), to: side(target, to), extent: [width, rows, 1] })
}

pub(crate) fn volume(copy: Ptr<Copy3d>) -> Result<Transfer> {
    let Copy3d { from, to, extent, kind } = copy.get()?;
    if from.array != 0 || to.array != 0 {
        return Err(unsupported("a copy to or from a CUDA array"));
    }
    let [source, target] = spaces(kind)?;
    let side = |space, it: Volume| Side::new(space, it.memory.address, it.memory.pitch).at(it.origin, it.memory.rows);
    Ok(Transfer { from: side(source, from), to: side(target, to), extent: extent.0 })
}

pub(crate) fn symbol(host: u64, offset: u64) -> Result<u64> {
    Ok(registry::variable(host)?.0.wrapping_add(offset))
}

pub(crate) fn fill_volume(
    to: Pitched,
    value: u32,
    Extent([width, rows, layers]): Extent,
    stream: Option<u64>,
) -> Result {
    let layers = if width == 0 || rows == 0 { layers.min(1) } else { layers };
    (0..layers).map(|layer| to.address.wrapping_add(to.pitch.wrapping_mul(to.rows).wrapping_mul(layer))).try_for_each(
        |start| match stream {
            None => cu!(cuMemsetD2D8_v2(start, to.pitch, value, width, rows)),
            Some(stream) => cu!(cuMemsetD2D8Async(start, to.pitch, value, width, rows, stream)),
        },
    )
}
