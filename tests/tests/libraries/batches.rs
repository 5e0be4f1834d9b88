//! GEMM on lists of pointers.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::sys::{cublasSgemmBatched, cublasSgemmGroupedBatched};
use cudarc::driver::CudaSlice;
use gpucheck_runtime::gpu_test;

use crate::{assert_found, at, start};

fn pointers(buffer: &CudaSlice<f32>, offsets: &[u64]) -> CudaSlice<u64> {
    let start = at::<_, f32>(buffer) as u64;
    buffer.stream().clone_htod(&Vec::from_iter(offsets.iter().map(|offset| start.wrapping_add(4 * offset)))).unwrap()
}

#[gpu_test]
fn each_group_has_its_own_shape_and_scalars() {
    let (stream, blas) = start();
    let (input, output) =
        (stream.clone_htod(&[1_f32, 2.0, 3.0, 4.0]).unwrap(), stream.clone_htod(&[1_f32; 6]).unwrap());
    let (inputs, outputs) = (pointers(&input, &[2, 3, 0]), pointers(&output, &[0, 1, 2]));
    let (op, sides, counts, [alpha, beta]) = ([CUBLAS_OP_N; 2], [1, 2], [2, 1], [[2_f32, 1.0], [0.0, -1.0]]);
    let (op, side, list) = (op.as_ptr(), sides.as_ptr(), at(&inputs));
    let (alpha, beta, counts) = (alpha.as_ptr(), beta.as_ptr(), counts.as_ptr());
    // SAFETY: the matrices fit their buffers.
    #[rustfmt::skip]
    let status = unsafe {
        cublasSgemmGroupedBatched(*blas.handle(), op, op, side, side, side, alpha, list, side, list, side, beta, at(&outputs), side, 2, counts)
    };
    status.result().unwrap();
    assert_eq!(stream.clone_dtoh(&output).unwrap(), [18.0, 32.0, 6.0, 9.0, 14.0, 21.0]);
}

#[gpu_test]
fn a_list_and_what_it_points_to_are_checked() {
    let (stream, blas) = start();
    let [input, output] = [[3_f32, 4.0]; 2].map(|it| stream.clone_htod(&it).unwrap());
    let multiply = |inputs: &[u64], outputs: &[u64]| {
        let (inputs, outputs, op) = (pointers(&input, inputs), pointers(&output, outputs), CUBLAS_OP_N);
        let list = at(&inputs);
        // SAFETY: the simulator checks the accesses, which is the point.
        unsafe {
            cublasSgemmBatched(*blas.handle(), op, op, 1, 1, 1, &1.0, list, 1, list, 1, &0.0, at(&outputs), 1, 2)
        };
    };
    multiply(&[0, 1], &[1, 0]);
    assert_eq!(stream.clone_dtoh(&output).unwrap(), [16.0, 9.0]);
    multiply(&[0, 1], &[1, 1]);
    assert_found("api-error", "product 1 of the batch uses the output of product 0");
    let next = (at::<_, u8>(&output) as u64).wrapping_sub(at::<_, u8>(&input) as u64) / 4;
    multiply(&[0, next], &[0, 1]);
    assert_found("api-error", "product 1 of the batch uses the output of product 0");
    multiply(&[0, 1], &[0, 2]);
    assert_found("out-of-bounds", "for `C`");
    multiply(&[0, 1], &[0]);
    assert_found("out-of-bounds", "for `Carray`");
}

#[gpu_test]
fn outputs_may_interleave_but_not_share_even_their_last_column() {
    const COLUMNS: i32 = 5000;
    let (stream, blas) = start();
    let [input, output] = [1, 4].map(|times| stream.alloc_zeros::<f32>(times * COLUMNS as usize).unwrap());
    for second in [1, 2 * (COLUMNS as u64 - 1)] {
        let (inputs, outputs, op) = (pointers(&input, &[0, 0]), pointers(&output, &[0, second]), CUBLAS_OP_N);
        let (handle, list, to) = (*blas.handle(), at(&inputs), at(&outputs));
        // SAFETY: the matrices fit their buffers.
        unsafe { cublasSgemmBatched(handle, op, op, 1, COLUMNS, 1, &1.0, list, 1, list, 1, &0.0, to, 2, 2) };
    }
    assert_eq!(gpucheck_runtime::findings()[0].count(), 1);
    assert_found("api-error", "uses the output of product");
}
