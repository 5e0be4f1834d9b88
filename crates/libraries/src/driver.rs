//! The driver's calls, as safe functions with the types of `gpucheck_abi::calls!`. Handles are plain numbers here.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::panic::{self, AssertUnwindSafe};

use gpucheck_abi::interface::{Annotation, Buffer, Computation, Operand, Str};
use gpucheck_abi::structs::*;
use gpucheck_abi::{Address, Array, Code, In, Optional, OptionalText, Out, Text};
use {u64 as Library, u64 as Link, u64 as Module, u64 as Node, u64 as Pool, u64 as Stream};
use {u64 as Context, u64 as CudaArray, u64 as Event, u64 as Executable, u64 as Function, u64 as Graph, u64 as Kernel};

use crate::pointer::Give;
use crate::{Error, Result};

macro_rules! callers {
    ($($needs:ident { $([$($name:ident $($since:literal)?),+] $parameters:tt;)* })*) => {
        $($($(callers!(@one $name $parameters);)+)*)*

        /// For an export that has the same parameters as the driver's call, and so passes its registers on as they are.
        #[allow(dead_code, clashing_extern_declarations)]
        pub(crate) mod untyped {
            unsafe extern "C" {
                $($($(pub(crate) fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> u32;)+)*)*
            }
        }
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*)) => {
        #[allow(dead_code)]
        pub(crate) fn $name($($parameter: impl Give<$type>),*) -> Result {
            unsafe extern "C" {
                fn $name($($parameter: $type),*) -> u32;
            }
            // SAFETY: the driver's export is made from the same row, and it keeps no pointer of ours.
            status(unsafe { $name($($parameter.give()),*) })
        }
    };
}
gpucheck_abi::calls!(callers);

unsafe extern "C" {
    fn gpucheck_layer_compute(stream: u64, computation: &Computation) -> u32;
    pub(crate) safe fn gpucheck_layer_annotate(annotation: Annotation, address: u64, bytes: u64);
    pub(crate) safe fn gpucheck_layer_meet(
        stream: u64,
        meeting: u64,
        parties: u32,
        is_leaving: bool,
        has_data: bool,
    ) -> u32;
    fn gpucheck_layer_range(thread: u64, number: u64, name: Str);
    pub(crate) safe fn gpucheck_layer_room(address: u64, bytes: u64, is_whole_work: bool) -> u64;
}

pub(crate) fn status(code: u32) -> Result {
    if code == 0 { Ok(()) } else { Err(Error::Driver(code)) }
}

/// An empty name ends the range.
pub(crate) fn name_range(thread: u64, number: u64, name: &str) {
    // SAFETY: the driver is done with the text when it returns.
    unsafe { gpucheck_layer_range(thread, number, Str::new(name)) }
}

/// The bytes of an operand, while its computation runs.
pub(crate) fn bytes(buffer: &mut Buffer) -> &mut [u8] {
    // SAFETY: the driver lends these bytes to us alone, for the length of the computation.
    unsafe { std::slice::from_raw_parts_mut(buffer.start, buffer.length) }
}

/// How many bytes its allocation has from here on. None if it is in none.
pub(crate) fn room_at(address: u64) -> Option<u64> {
    let (mut start, mut size) = (0_u64, 0_u64);
    cuMemGetAddressRange_v2(&mut start, &mut size, address).ok().map(|()| start + size - address)
}

/// Elements that follow one another.
pub(crate) fn row(name: &'static str, address: u64, element_bytes: usize, count: usize, is_written: bool) -> Operand {
    let (name, element_bytes) = (Str::new(name), element_bytes as u64);
    Operand { name, address, element_bytes, counts: [count as u64, 1, 1], strides: [0; 2], is_written }
}

/// With no stream, it waits as `cuMemcpy` does.
pub(crate) fn copy(copy: Copy3d, stream: Option<u64>) -> Result {
    stream.map_or_else(|| cuMemcpy3D_v2(&copy), |stream| cuMemcpy3DAsync_v2(&copy, stream))
}

/// Puts work in a stream. The driver checks the operands as it does a kernel's accesses.
pub(crate) fn compute<F: Fn(&mut [Buffer]) + Send + Sync + 'static>(
    stream: u64,
    operands: &[Operand],
    work: F,
) -> Result {
    unsafe extern "C" fn run<F: Fn(&mut [Buffer])>(state: *mut c_void, buffers: *mut Buffer, count: usize) -> bool {
        // SAFETY: the driver gives back our state, with that many buffers.
        let (work, buffers) = unsafe { (&*state.cast::<F>(), std::slice::from_raw_parts_mut(buffers, count)) };
        panic::catch_unwind(AssertUnwindSafe(|| work(buffers))).is_ok()
    }
    unsafe extern "C" fn release<F>(state: *mut c_void) {
        // SAFETY: the driver gives back our box, once.
        drop(unsafe { Box::from_raw(state.cast::<F>()) });
    }
    let (state, count) = (Box::into_raw(Box::new(work)).cast(), operands.len());
    let computation = Computation { operands: operands.as_ptr(), count, state, run: run::<F>, release: release::<F> };
    // SAFETY: the operands outlive the call, and the functions fit the state.
    status(unsafe { gpucheck_layer_compute(stream, &computation) })
}
