//! NCCL.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use cudarc::nccl::result::NcclError;
use cudarc::nccl::sys::{ncclAllReduce, ncclComm_t, ncclCommAbort, ncclCommInitAll, ncclDataType_t, ncclRedOp_t};
use cudarc::nccl::{Comm, Id, ReduceOp, group_end, group_start};
use gpucheck_runtime::gpu_test;

use crate::{assert_found, at};

fn ranks(count: usize) -> Vec<Comm> {
    let streams = (0..count).map(|device| CudaContext::new(device).unwrap().new_stream().unwrap());
    Comm::from_devices(streams.collect()).unwrap()
}

/// In one group each rank sends `[1, 2, 3]` times ten to its number, and has `length` zeros to receive into.
fn exchange<T>(
    ranks: &[Comm],
    length: usize,
    call: impl Fn(&Comm, &CudaSlice<i32>, &mut CudaSlice<i32>) -> Result<T, NcclError>,
) -> Vec<Vec<i32>> {
    let buffers = |rank: &Comm| {
        let values = [1, 2, 3].map(|value| value * 10_i32.pow(rank.rank() as u32));
        (rank.stream().clone_htod(&values).unwrap(), rank.stream().alloc_zeros(length).unwrap())
    };
    let mut buffers = Vec::from_iter(ranks.iter().map(buffers));
    group_start().unwrap();
    ranks.iter().zip(&mut buffers).for_each(|(rank, (from, to))| drop(call(rank, from, to)));
    let _ = group_end();
    ranks.iter().zip(&buffers).map(|(rank, (_, to))| rank.stream().clone_dtoh(to).unwrap()).collect()
}

#[gpu_test(devices = 3)]
fn each_collective_gives_each_rank_its_part() {
    let all = ranks(3);
    assert_eq!(exchange(&all, 3, |rank, from, to| rank.all_reduce(from, to, &ReduceOp::Sum)), [[111, 222, 333]; 3]);
    assert_eq!(exchange(&all, 1, |rank, from, to| rank.reduce_scatter(from, to, &ReduceOp::Avg)), [[37], [74], [111]]);
    assert_eq!(exchange(&all, 3, |rank, from, to| rank.broadcast(Some(from), to, 1)), [[10, 20, 30]; 3]);
    assert_eq!(exchange(&all, 9, Comm::all_gather), [[1, 2, 3, 10, 20, 30, 100, 200, 300]; 3]);
    let reduced = exchange(&all, 3, |rank, from, to| rank.reduce(from, Some(to), &ReduceOp::Max, 0));
    assert_eq!(reduced, [[100, 200, 300], [0; 3], [0; 3]]);
    let ring = exchange(&all, 3, |rank, from, to| {
        rank.recv(to, (rank.rank() as i32 + 2) % 3).and_then(|_| rank.send(from, (rank.rank() as i32 + 1) % 3))
    });
    assert_eq!(ring, [[100, 200, 300], [1, 2, 3], [10, 20, 30]]);
}

#[gpu_test(devices = 2)]
fn ranks_may_be_threads() {
    let id = Id::new().unwrap();
    let rank = move |number: usize| {
        let stream = CudaContext::new(number).unwrap().default_stream();
        let rank = Comm::from_rank(stream.clone(), number, 2, id).unwrap();
        let mut values = stream.clone_htod(&[number as f32 + 1.0]).unwrap();
        (0..10).for_each(|_| _ = rank.all_reduce_in_place(&mut values, &ReduceOp::Sum).unwrap());
        stream.clone_dtoh(&values).unwrap()
    };
    let other = std::thread::spawn(move || rank(1));
    assert_eq!([rank(0), other.join().unwrap()], [[1536.0]; 2]);
}

#[gpu_test(devices = 2)]
fn each_misuse_is_found() {
    let all = ranks(2);
    exchange(&all, 3, |rank, from, to| rank.all_reduce(&from.slice(rank.rank()..), to, &ReduceOp::Sum));
    assert_found("api-error", "rank 1 calls `ncclAllReduce` of 2 `ncclInt32`");
    exchange(&all, 3, |rank, from, to| rank.broadcast(Some(from), to, rank.rank() as i32));
    assert_found("api-error", "where rank 0 called `ncclBroadcast`");
    exchange(&all, 5, Comm::all_gather);
    assert_found("out-of-bounds", "for `recvbuff`");
    exchange(&all, 3, |rank, _, to| {
        rank.send(to, 1 - rank.rank() as i32).and_then(|()| rank.recv(to, 1 - rank.rank() as i32))
    });
    assert_found("api-error", "`ncclSend` uses bytes that `ncclRecv` receives into");
}

/// Sums a buffer's first element in place, in any stream.
fn sum(rank: ncclComm_t, buffer: &CudaSlice<f32>, stream: &CudaStream) {
    let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
    // SAFETY: the buffer has that element.
    unsafe { ncclAllReduce(at(buffer), at(buffer), 1, float, sum, rank, stream.cu_stream().cast()) };
}

fn raw_ranks() -> [(ncclComm_t, Arc<CudaContext>); 2] {
    let (contexts, mut ranks) = ([0, 1].map(|device| CudaContext::new(device).unwrap()), [std::ptr::null_mut(); 2]);
    // SAFETY: the tests order their streams themselves, and there is room for two ranks.
    unsafe {
        contexts.iter().for_each(|context| context.disable_event_tracking());
        ncclCommInitAll(ranks.as_mut_ptr(), 2, std::ptr::null());
    }
    [0, 1].map(|index| (ranks[index], contexts[index].clone()))
}

#[gpu_test(devices = 2)]
fn a_group_orders_all_the_streams_of_a_rank() {
    let ranks = raw_ranks();
    let buffers = ranks
        .each_ref()
        .map(|(_, context)| [1, 2].map(|it| context.new_stream().unwrap().clone_htod(&[it as f32]).unwrap()));
    group_start().unwrap();
    for ((rank, _), own) in ranks.iter().zip(&buffers) {
        own.iter().for_each(|buffer| sum(*rank, buffer, buffer.stream()));
    }
    group_end().unwrap();
    for [first, second] in &buffers {
        assert_eq!(
            [first.stream().clone_dtoh(second).unwrap(), second.stream().clone_dtoh(first).unwrap()],
            [[4.0], [2.0]]
        );
    }
}

#[gpu_test(devices = 2)]
fn a_stream_must_be_the_ranks_own_and_an_abort_ends_its_wait() {
    let [(first, context), (second, _other)] = raw_ranks();
    let buffer = context.new_stream().unwrap().alloc_zeros(1).unwrap();
    sum(second, &buffer, buffer.stream());
    assert_found("api-error", "the stream is on device 0, and rank 1 on device 1");
    sum(first, &buffer, buffer.stream());
    // SAFETY: it is not used again.
    unsafe { ncclCommAbort(first) };
    buffer.stream().synchronize().unwrap();
}

#[gpu_test(expect(api_error, count = 1))]
fn a_group_that_never_ends_is_found_at_the_exit() {
    let all = std::mem::ManuallyDrop::new(ranks(1));
    group_start().unwrap();
    all[0].all_reduce_in_place(&mut all[0].stream().alloc_zeros::<f32>(1).unwrap(), &ReduceOp::Sum).unwrap();
}

#[gpu_test(devices = 2)]
fn one_thread_must_group_its_ranks_calls() {
    let all = ranks(2);
    let mut buffers = Vec::from_iter(all.iter().map(|rank| rank.stream().alloc_zeros::<f32>(1).unwrap()));
    all.iter().zip(&mut buffers).for_each(|(rank, buffer)| drop(rank.all_reduce_in_place(buffer, &ReduceOp::Sum)));
    assert_found("api-error", "outside one group");
}

#[gpu_test(devices = 2, expect(deadlock))]
fn a_rank_that_never_comes_is_a_deadlock() {
    let mut all = ranks(2);
    let mut buffer = all[0].stream().alloc_zeros::<f32>(1).unwrap();
    all[0].all_reduce_in_place(&mut buffer, &ReduceOp::Sum).unwrap();
    all.pop();
    assert!(all[0].stream().synchronize().is_err());
}

#[gpu_test(devices = 2)]
fn a_result_is_ordered_only_in_its_own_stream() {
    let all = ranks(2);
    for waits in [true, false] {
        // SAFETY: the race is the point.
        all.iter().for_each(|rank| unsafe { rank.context().disable_event_tracking() });
        let mut buffers = Vec::from_iter(all.iter().map(|rank| rank.stream().alloc_zeros::<f32>(1).unwrap()));
        let other = all[1].stream().fork().unwrap();
        group_start().unwrap();
        all.iter().zip(&mut buffers).for_each(|(rank, buffer)| drop(rank.all_reduce_in_place(buffer, &ReduceOp::Sum)));
        group_end().unwrap();
        waits.then(|| other.join(&all[1].stream()).unwrap());
        other.clone_dtoh(&buffers[1]).unwrap();
        other.synchronize().unwrap();
        assert_eq!(gpucheck_runtime::count("stream-race"), usize::from(!waits));
    }
    assert_found("stream-race", "`ncclAllReduce`");
}
