//! Our stand-ins for NVIDIA's libraries, through cudarc. `end_to_end/nvcc.rs` has what needs NVIDIA's compiler.

mod batches;
mod light;
mod nccl;
mod nvtx;

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cudarc::cublas::sys::cublasOperation_t::{self, CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::{self as blas, cublasStatus_t};
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig};
use cudarc::curand::CudaRng;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use gpucheck_runtime::{count, gpu_test, reset};

fn start() -> (Arc<CudaStream>, CudaBlas) {
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    (stream.clone(), CudaBlas::new(stream).unwrap())
}

fn at<T, U>(slice: &CudaSlice<T>) -> *mut U {
    slice.device_ptr(slice.stream()).0 as *mut U
}

fn numbers(count: i32) -> Vec<f32> {
    (0..count).map(|index| (index * 7 % 11 - 5) as f32).collect()
}

/// Takes the findings so far, which must be one.
#[track_caller]
fn assert_found(kind: &str, words: &str) {
    let (of_kind, found) = (count(kind), reset());
    assert!(of_kind == 1 && found.len() == 1 && format!("{found:?}").contains(words), "{found:?}");
}

fn square(size: i32, beta: f32) -> GemmConfig<f32> {
    let (transa, transb) = (CUBLAS_OP_N, CUBLAS_OP_N);
    GemmConfig { transa, transb, m: size, n: size, k: size, alpha: 1.0, lda: size, ldb: size, beta, ldc: size }
}

#[gpu_test]
fn a_padded_batch_equals_the_definition_in_every_orientation() {
    let (stream, blas) = start();
    let (a, b, c, [m, n, k], [lda, ldb, ldc]) = (numbers(200), numbers(70), numbers(100), [3, 4, 5], [6, 7, 8]);
    for [transa, transb] in [CUBLAS_OP_N, CUBLAS_OP_T].into_iter().flat_map(|a| [[a, CUBLAS_OP_N], [a, CUBLAS_OP_T]]) {
        let index = |op: cublasOperation_t, row, column, leading| match op {
            CUBLAS_OP_N => (row + column * leading) as usize,
            _ => (column + row * leading) as usize,
        };
        let mut expected = c.clone();
        for (item, i, j) in (0..2).flat_map(|item| (0..m * n).map(move |cell| (item, cell % m, cell / m))) {
            let sum: f32 = (0..k).map(|p| a[90 * item + index(transa, i, p, lda)] * b[index(transb, p, j, ldb)]).sum();
            let cell = &mut expected[40 * item + index(CUBLAS_OP_N, i, j, ldc)];
            *cell = 2.0 * sum - *cell;
        }
        let gemm = GemmConfig { transa, transb, m, n, k, alpha: 2.0, lda, ldb, beta: -1.0, ldc };
        let config = StridedBatchedConfig { gemm, batch_size: 2, stride_a: 90, stride_b: 0, stride_c: 40 };
        let [a, b, mut c] = [&a, &b, &c].map(|values| stream.clone_htod(values).unwrap());
        // SAFETY: the matrices fit their buffers.
        unsafe { blas.gemm_strided_batched(config, &a, &b, &mut c) }.unwrap();
        assert_eq!(stream.clone_dtoh(&c).unwrap(), expected);
    }
}

#[gpu_test]
fn narrow_types_multiply_into_themselves() {
    use blas::cublasComputeType_t::CUBLAS_COMPUTE_32F;
    use blas::cudaDataType::{CUDA_R_16BF, CUDA_R_16F};
    let (stream, blas) = start();
    // 1.5 and 3, whose squares add up to 11.25.
    for (kind, input, expected) in [(CUDA_R_16F, [0x3e00_u16, 0x4200], 0x49a0), (CUDA_R_16BF, [0x3fc0, 0x4040], 0x4134)]
    {
        let (x, out, scalars) =
            (stream.clone_htod(&input).unwrap(), stream.alloc_zeros::<u16>(1).unwrap(), [1_f32, 0.0]);
        let ([alpha, beta], (x, c)) = (scalars.each_ref().map(|it| (it as *const f32).cast()), (at(&x), at(&out)));
        let (handle, op, any) = (*blas.handle(), CUBLAS_OP_N, blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        // SAFETY: the matrices fit their buffers.
        unsafe {
            blas::cublasGemmEx(
                handle,
                op,
                op,
                1,
                1,
                2,
                alpha,
                x,
                kind,
                1,
                x,
                kind,
                2,
                beta,
                c,
                kind,
                1,
                CUBLAS_COMPUTE_32F,
                any,
            )
        }
        .result()
        .unwrap();
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [expected]);
    }
}

#[gpu_test]
fn vectors_follow_their_steps_and_the_pointer_mode() {
    let (stream, blas) = start();
    let [x, mut y, a] =
        [[3_f32, 9.0, -4.0, 9.0], [1.0, 2.0, 0.0, 0.0], [1.0, 2.0, 3.0, 4.0]].map(|it| stream.clone_htod(&it).unwrap());
    let (handle, mut results, mut index) = (*blas.handle(), [0_f32; 3], 0);
    let config = GemvConfig { trans: CUBLAS_OP_T, m: 2, n: 2, alpha: 1.0, lda: 2, incx: 2, beta: 1.0, incy: 1 };
    // SAFETY: the vectors fit their buffers.
    unsafe {
        blas::cublasSnrm2_v2(handle, 2, at(&x), 2, &mut results[0]);
        blas::cublasSasum_v2(handle, 2, at(&x), 2, &mut results[1]);
        blas::cublasSdot_v2(handle, 2, at(&x), -2, at(&y), 1, &mut results[2]);
        blas::cublasIsamax_v2(handle, 4, at(&x), 1, &mut index);
        blas.gemv(config, &a, &x, &mut y).unwrap();
        blas::cublasSscal_v2(handle, 2, &2.0, at(&y), 1);
        blas.set_pointer_mode(blas::cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE).unwrap();
        blas::cublasSaxpy_v2(handle, 4, at(&x), at(&a), 1, at(&y), 1);
    }
    assert_eq!((results, index), ([5.0, 7.0, 2.0], 2));
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [-5.0, -4.0, 9.0, 12.0]);
}

#[gpu_test]
fn each_misuse_of_a_product_is_one_finding() {
    let (stream, blas) = start();
    let a = stream.clone_htod(&numbers(16)).unwrap();
    let check = |config, kind: &str, words: &str| {
        // SAFETY: the simulator checks the accesses, which is the point.
        let mut c = unsafe { stream.alloc::<f32>(16) }.unwrap();
        // SAFETY: likewise.
        if unsafe { blas.gemm(config, &a, &a, &mut c) }.is_ok() {
            stream.clone_dtoh(&c).unwrap();
        }
        assert_found(kind, words);
    };
    check(
        GemmConfig { ldb: 5, ..square(4, 0.0) },
        "out-of-bounds",
        "`cublasSgemm` reads past the end of a buffer, for `B`",
    );
    check(GemmConfig { ldc: 5, ..square(4, 0.0) }, "out-of-bounds", "writes past the end of a buffer, for `C`");
    check(GemmConfig { lda: 3, ..square(4, 0.0) }, "api-error", "`lda` is 3");
    check(square(4, 1.0), "uninit-read", "elements of `C`");
    // SAFETY: likewise.
    let status = unsafe { blas::cublasSscal_v2(*blas.handle(), 1, at(&a), at(&a), 1) };
    assert_eq!((status, reset().len()), (cublasStatus_t::CUBLAS_STATUS_INVALID_VALUE, 1));
}

#[gpu_test]
fn an_output_may_lie_between_other_rows_but_not_on_them() {
    let (stream, blas) = start();
    let a = stream.clone_htod(&numbers(16)).unwrap();
    let (handle, op, a) = (*blas.handle(), CUBLAS_OP_N, at::<_, f32>(&a));
    for (offset, stride, findings) in [(2, 8, 0), (1, 8, 1), (2, 0, 1)] {
        let c = a.wrapping_add(offset);
        // SAFETY: the matrices fit their buffer.
        unsafe {
            blas::cublasSgemmStridedBatched(handle, op, op, 2, 2, 2, &1.0, a, 4, 0, a, 4, 0, &0.0, c, 4, stride, 2)
        };
        assert_eq!((count("api-error"), reset().len()), (findings, findings), "{offset} {stride}");
    }
    for (offset, findings) in [(0, 0), (1, 1)] {
        // SAFETY: the vectors fit their buffer.
        unsafe { blas::cublasSaxpy_v2(handle, 4, &2.0, a, 1, a.wrapping_add(offset), 1) };
        assert_eq!(reset().len(), findings);
    }
}

#[gpu_test(devices = 2)]
fn a_product_on_one_device_may_use_its_own_memory_beside_another() {
    let stream = CudaContext::new(1).unwrap().default_stream();
    let [a, mut c] = [3_f32, 0.0].map(|value| stream.clone_htod(&[value]).unwrap());
    // SAFETY: the matrices fit their buffers.
    unsafe { CudaBlas::new(stream.clone()).unwrap().gemm(square(1, 0.0), &a, &a, &mut c) }.unwrap();
    assert_eq!(stream.clone_dtoh(&c).unwrap(), [9.0]);
}

#[gpu_test(expect(stream_race))]
fn a_product_races_with_another_stream() {
    let (stream, blas) = start();
    // SAFETY: the race is the point.
    unsafe { stream.context().disable_event_tracking() };
    let [a, mut c] = [0; 2].map(|_| stream.alloc_zeros::<f32>(4).unwrap());
    let other = stream.fork().unwrap();
    // SAFETY: the matrices fit their buffers.
    unsafe { blas.gemm(square(2, 0.0), &a, &a, &mut c) }.unwrap();
    other.clone_dtoh(&c).unwrap();
    stream.context().synchronize().unwrap();
}

#[gpu_test]
fn a_captured_product_runs_at_each_launch_of_its_graph() {
    let (stream, blas) = start();
    // SAFETY: there is one stream.
    unsafe { stream.context().disable_event_tracking() };
    let [a, mut c] = [3_f32, 0.0].map(|value| stream.clone_htod(&[value]).unwrap());
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    // SAFETY: the matrices fit their buffers.
    unsafe { blas.gemm(square(1, 1.0), &a, &a, &mut c) }.unwrap();
    let graph =
        stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH).unwrap().unwrap();
    (0..2).for_each(|_| graph.launch().unwrap());
    assert_eq!(stream.clone_dtoh(&c).unwrap(), [18.0]);
}

#[gpu_test]
fn random_numbers_follow_their_seed_and_their_distribution() {
    const COUNT: usize = 100_000;
    let stream = CudaContext::new(0).unwrap().default_stream();
    let draw = |seed, is_normal| {
        // SAFETY: it is filled before it is read.
        let (random, mut values) =
            (CudaRng::new(seed, stream.clone()).unwrap(), unsafe { stream.alloc(COUNT) }.unwrap());
        if is_normal { random.fill_with_normal(&mut values, 3.0, 2.0) } else { random.fill_with_uniform(&mut values) }
            .unwrap();
        let values: Vec<f64> = stream.clone_dtoh(&values).unwrap();
        values
    };
    for (values, mean, variance) in [(draw(1, false), 0.5, 1.0 / 12.0), (draw(1, true), 3.0, 4.0_f64)] {
        let scaled: Vec<f64> = values.iter().map(|value| (value - mean) / variance.sqrt()).collect();
        let moment = |lag: usize| scaled.iter().zip(&scaled[lag..]).map(|(a, b)| a * b).sum::<f64>() / COUNT as f64;
        let errors = [scaled.iter().sum::<f64>() / COUNT as f64, moment(0) - 1.0, moment(1)];
        assert!(errors.iter().all(|error| error.abs() < 0.02), "{errors:?}");
    }
    assert!(draw(1, false) == draw(1, false) && draw(1, false) != draw(2, false));
    let odd =
        CudaRng::new(0, stream.clone()).unwrap().fill_with_normal(&mut stream.alloc_zeros::<f32>(3).unwrap(), 0.0, 1.0);
    assert!(odd.is_err() && reset().len() == 1);
}

/// The offsets of `major` and `sharedMemPerBlockOptin` are from the headers of CUDA 12.9 and 13.0.
#[gpu_test]
fn each_runtime_has_its_own_symbol_version_and_layout() {
    let runtimes: [(&CStr, _, _, _); 2] = [(c"libcudart.so.12", 12, 360, 696), (c"libcudart.so.13", 13, 360, 672)];
    for (soname, major, capability, shared) in runtimes {
        let (mut version, mut properties, mut buffer) = (0_i32, [0_u32; 258], 0_u64);
        // SAFETY: each of these calls takes a pointer or a number, and at most one more number.
        let call = |name: &CStr, first: *mut c_void, second: usize| unsafe {
            let library = libc::dlopen(soname.as_ptr(), libc::RTLD_NOW);
            let function: Option<extern "C" fn(*mut c_void, usize) -> u32> =
                std::mem::transmute(libc::dlvsym(library, name.as_ptr(), soname.as_ptr()));
            assert_eq!(function.unwrap()(first, second), 0, "{name:?}");
        };
        call(c"cudaRuntimeGetVersion", (&raw mut version).cast(), 0);
        call(c"cudaGetDeviceProperties", properties.as_mut_ptr().cast(), 0);
        call(c"cudaMalloc", (&raw mut buffer).cast(), 8);
        call(c"cudaFree", buffer as *mut c_void, 0);
        assert_eq!((version / 1000, properties[capability / 4], properties[shared / 4]), (major, 8, 163 << 10));
    }
}

#[gpu_test]
fn quasirandom_points_fill_each_dimension_evenly() {
    use cudarc::curand::sys::*;
    const POINTS: usize = 1024;
    let _context = CudaContext::new(0).unwrap();
    let (mut generator, mut values, mut normal) =
        (std::ptr::null_mut(), vec![0_f32; 50 * POINTS], vec![0_f32; 50 * POINTS]);
    // SAFETY: each buffer has the length that is given with it.
    unsafe {
        curandCreateGeneratorHost(&mut generator, curandRngType::CURAND_RNG_QUASI_SOBOL32).result().unwrap();
        curandSetQuasiRandomGeneratorDimensions(generator, 50).result().unwrap();
        curandGenerateUniform(generator, values.as_mut_ptr(), values.len()).result().unwrap();
        curandSetGeneratorOffset(generator, 0).result().unwrap();
        curandGenerateNormal(generator, normal.as_mut_ptr(), normal.len(), 0.0, 1.0).result().unwrap();
    }
    assert_eq!([&values[1..4], &values[POINTS + 1..][..3]], [[0.5, 0.75, 0.25], [0.5, 0.25, 0.75]]);
    assert!((normal[2] - 0.674_489_8).abs() < 1e-6 && (normal[0] + 6.338).abs() < 1e-3, "{:?}", &normal[..3]);
    for dimension in values.chunks(POINTS) {
        let cells: std::collections::BTreeSet<_> =
            dimension.iter().map(|value| (value * POINTS as f32) as usize).collect();
        assert_eq!(cells.len(), POINTS);
    }
}
