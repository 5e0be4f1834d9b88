//! `CUDA_MEMCPY3D`, which can describe every copy.

use crate::{Result, cu};

/// A `CUmemorytype`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u64)]
pub enum Space {
    Host = 1,
    Device = 2,
    #[default]
    Either = 4,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Side {
    origin: [u64; 3],
    level: u64,
    space: Space,
    addresses: [u64; 2],
    array_and_context: [u64; 2],
    pitch: u64,
    rows: u64,
}

impl Side {
    pub fn new(space: Space, address: u64, pitch: u64) -> Self {
        Self { space, addresses: [address; 2], pitch, ..Self::default() }
    }

    /// In a volume whose layers have so many rows.
    pub fn at(self, origin: [u64; 3], rows: u64) -> Self {
        Self { origin, rows, ..self }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Transfer {
    pub from: Side,
    pub to: Side,
    /// Bytes, rows and layers.
    pub extent: [u64; 3],
}

impl Transfer {
    /// With no stream, it waits as `cuMemcpy` does.
    pub fn run(&self, stream: Option<u64>) -> Result {
        match stream {
            None => cu!(cuMemcpy3D_v2(self)),
            Some(stream) => cu!(cuMemcpy3DAsync_v2(self, stream)),
        }
    }
}

const _: () = assert!(size_of::<Transfer>() == 200);
