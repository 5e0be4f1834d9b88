//! NCCL between the devices of one process: its calls.

mod collective;
mod communicator;
mod group;
mod reduce;

use std::ffi::{CStr, c_char};

use gpucheck_abi::exports;

use self::collective::{Kind, Request};
use self::communicator::{Id, Rank};
use crate::driver::{cuMemAlloc_v2, cuMemFree_v2};
use crate::{Error, Ptr, Result, context};

const VERSION: i32 = 22_803;

const CUDA_ERROR: u32 = 1;
const INTERNAL_ERROR: u32 = 3;
const INVALID_ARGUMENT: u32 = 4;
const INVALID_USAGE: u32 = 5;

fn join(out: Ptr<u64>, ranks: i32, id: Id, rank: i32) -> Result {
    context::bind()?;
    let rank = Rank::join(id, [rank, ranks], context::current()?)?;
    out.set(rank.handle())?;
    group::add_rank(rank)
}

fn join_all(out: Ptr<u64>, ranks: i32, devices: Ptr<i32>) -> Result {
    let id = Id::new();
    (0..ranks.max(1)).try_for_each(|rank| {
        let device = if devices.is_null() { rank } else { devices.at(rank as usize).get()? };
        out.at(rank as usize).set(Rank::join(id, [rank, ranks], (context::primary(device)?, device))?.handle())
    })
}

fn request(kind: Kind, buffers: [u64; 2], count: usize, element: u32, communicator: u64, stream: u64) -> Result {
    let request = Request::new(kind, buffers, (count, element), Rank::of(communicator)?, stream)?;
    // NCCL drops an empty collective, so the other ranks need not make it.
    if count == 0 && !matches!(kind, Kind::Send(_) | Kind::Recv(_)) { Ok(()) } else { group::add(request) }
}

fn destroy(handle: u64) -> Result {
    group::check_is_done_with(&Rank::of(handle)?).and(Rank::destroy(handle))
}

fn abort(handle: u64) -> Result {
    let rank = Rank::of(handle)?;
    // It succeeds after a fault too, which is what it is for.
    let _ = rank.in_context(|| rank.abort().iter().try_for_each(|exchange| exchange.give_up()));
    Rank::destroy(handle)
}

exports! {
    enter, |kind|
    [ncclGetVersion] (out: Ptr<i32>) => out.set(VERSION)?;
    [ncclGetUniqueId] (out: Ptr<Id>) => out.set(Id::new())?;
    [ncclCommInitRank, ncclCommInitRankConfig] (out: Ptr<u64>, ranks: i32, id: Id, rank: i32) => join(out, ranks, id, rank)?;
    [ncclCommInitAll] (out: Ptr<u64>, ranks: i32, devices: Ptr<i32>) => join_all(out, ranks, devices)?;
    [ncclCommDestroy] (comm: u64) => if comm != 0 { destroy(comm)? };
    [ncclCommAbort] (comm: u64) => if comm != 0 { abort(comm)? };
    [ncclCommFinalize, ncclCommDeregister] (comm: u64) => drop(Rank::of(comm)?);
    [ncclCommCount] (comm: u64, out: Ptr<u32>) => out.set(Rank::of(comm)?.ranks)?;
    [ncclCommUserRank] (comm: u64, out: Ptr<u32>) => out.set(Rank::of(comm)?.number)?;
    [ncclCommCuDevice] (comm: u64, out: Ptr<i32>) => out.set(Rank::of(comm)?.device)?;
    [ncclCommGetAsyncError] (comm: u64, out: Ptr<u32>) => Rank::of(comm).and_then(|_| out.set(0))?;
    [ncclCommRegister] (comm: u64, buffer: u64, _bytes: u64, out: Ptr<u64>) => Rank::of(comm).and_then(|_| out.set(buffer))?;
    [ncclMemAlloc] (out: Ptr<u64>, bytes: u64) => context::bind().and_then(|()| cuMemAlloc_v2(out, bytes))?;
    [ncclMemFree] (address: u64) => cuMemFree_v2(address)?;
    [ncclGroupStart] () => group::start();
    [ncclGroupEnd] () => group::end()?;

    [ncclAllReduce = Kind::AllReduce, ncclReduceScatter = Kind::ReduceScatter]
        (from: u64, to: u64, count: usize, element: u32, op: u32, comm: u64, stream: u64)
        => request(kind(op), [from, to], count, element, comm, stream)?;
    [ncclReduce] (from: u64, to: u64, count: usize, element: u32, op: u32, root: u32, comm: u64, stream: u64)
        => request(Kind::Reduce { op, root }, [from, to], count, element, comm, stream)?;
    [ncclAllGather = Kind::AllGather, ncclAlltoAll = Kind::AlltoAll]
        (from: u64, to: u64, count: usize, element: u32, comm: u64, stream: u64)
        => request(kind, [from, to], count, element, comm, stream)?;
    [ncclBroadcast = Kind::Broadcast, ncclGather = Kind::Gather, ncclScatter = Kind::Scatter]
        (from: u64, to: u64, count: usize, element: u32, root: u32, comm: u64, stream: u64)
        => request(kind(root), [from, to], count, element, comm, stream)?;
    [ncclBcast = Kind::Broadcast, ncclSend = Kind::Send, ncclRecv = Kind::Recv]
        (buffer: u64, count: usize, element: u32, other: u32, comm: u64, stream: u64)
        => request(kind(other), [buffer; 2], count, element, comm, stream)?;
}

fn enter(name: &'static str, body: &mut dyn FnMut() -> Result) -> u32 {
    match crate::enter(name, body) {
        Ok(()) => 0,
        Err(Error::Misuse(code)) => code.unwrap_or(INVALID_ARGUMENT),
        Err(Error::Driver(_)) => CUDA_ERROR,
        Err(Error::Unsupported | Error::Panic) => INTERNAL_ERROR,
    }
}

fn refuse(name: &'static str) -> u32 {
    enter(name, &mut || crate::lack(name))
}

include!("../generated/nccl.rs");

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: u32) -> *const c_char {
    let text: &CStr = match code {
        0 => c"no error",
        CUDA_ERROR => c"unhandled cuda error",
        INVALID_ARGUMENT => c"invalid argument",
        INVALID_USAGE => c"invalid usage",
        _ => c"internal error",
    };
    text.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError() -> *const c_char {
    c"see gpucheck's report".as_ptr()
}
