//! cuBLASLt.

use std::ptr;
use std::sync::Arc;

use cudarc::cublaslt::result::{create_handle, create_matmul_desc, create_matrix_layout};
use cudarc::cublaslt::sys::cublasLtEpilogue_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cudaDataType::CUDA_R_32F;
use cudarc::cublaslt::sys::*;
use cudarc::driver::{CudaSlice, CudaStream};
use gpucheck_runtime::gpu_test;

use crate::{assert_found, at, start};

/// `[[1, 3], [-2, 1]] * [[1, -1, 0], [1, 1, 2]]`, which is `[[4, 2, 6], [-1, 3, 2]]`. All are stored by columns.
struct Product {
    stream: Arc<CudaStream>,
    operation: cublasLtMatmulDesc_t,
    layouts: [cublasLtMatrixLayout_t; 3],
    buffers: [CudaSlice<f32>; 3],
}

const PLAIN: [f32; 6] = [4.0, -1.0, 2.0, 3.0, 6.0, 2.0];

impl Product {
    fn new(stream: &Arc<CudaStream>, epilogue: cublasLtEpilogue_t) -> Self {
        let values = [&[1.0, -2.0, 3.0, 1.0][..], &[1.0, 1.0, -1.0, 1.0, 0.0, 2.0], &[0.0; 6]];
        let product = Self {
            stream: stream.clone(),
            operation: create_matmul_desc(cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F).unwrap(),
            layouts: [2, 3, 3].map(|columns| create_matrix_layout(CUDA_R_32F, 2, columns, 2).unwrap()),
            buffers: values.map(|values| stream.clone_htod(values).unwrap()),
        };
        product.with(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)
    }

    fn with<T>(self, attribute: cublasLtMatmulDescAttributes_t, value: T) -> Self {
        // SAFETY: the value has that size.
        unsafe { cublasLtMatmulDescSetAttribute(self.operation, attribute, (&raw const value).cast(), size_of::<T>()) };
        self
    }

    fn with_bias(self, bias: &CudaSlice<f32>) -> Self {
        self.with(CUBLASLT_MATMUL_DESC_BIAS_POINTER, at::<_, u8>(bias))
    }

    fn with_aux<T>(self, aux: &CudaSlice<T>, leading: i64) -> Self {
        let product = self.with(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, at::<_, u8>(aux));
        product.with(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, leading)
    }

    fn run(&self) -> Vec<f32> {
        let ([a, b, d], [la, lb, ld]) = (self.buffers.each_ref().map(at), self.layouts);
        let ([one, zero], stream) = ([&1_f32, &0.0].map(|it| ptr::from_ref(it).cast()), self.stream.cu_stream().cast());
        let (handle, any, none) = (create_handle().unwrap(), ptr::null(), ptr::null_mut());
        // SAFETY: the simulator checks the accesses.
        unsafe { cublasLtMatmul(handle, self.operation, one, a, la, b, lb, zero, d, ld, d, ld, any, none, 0, stream) };
        self.stream.clone_dtoh(&self.buffers[2]).unwrap()
    }
}

#[track_caller]
fn assert_near(values: &[f32], expected: [f32; 6]) {
    assert!(values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 1e-3), "{values:?}");
}

#[gpu_test]
fn a_bias_is_added_to_each_column_before_the_activation() {
    let stream = start().0;
    let bias = stream.clone_htod(&[-3_f32, 1.0]).unwrap();
    let run = |epilogue| Product::new(&stream, epilogue).with_bias(&bias).run();
    assert_eq!(run(CUBLASLT_EPILOGUE_DEFAULT), PLAIN);
    assert_eq!(run(CUBLASLT_EPILOGUE_RELU), [4.0, 0.0, 2.0, 3.0, 6.0, 2.0]);
    assert_eq!(run(CUBLASLT_EPILOGUE_BIAS), [1.0, 0.0, -1.0, 4.0, 3.0, 3.0]);
    assert_eq!(run(CUBLASLT_EPILOGUE_RELU_BIAS), [1.0, 0.0, 0.0, 4.0, 3.0, 3.0]);
    assert_near(&run(CUBLASLT_EPILOGUE_GELU_BIAS), [0.8412, 0.0, -0.1588, 4.0, 2.9964, 2.9964]);
}

#[gpu_test]
fn gradients_use_what_the_forward_pass_kept() {
    let stream = start().0;
    let (bias, sums) = (stream.clone_htod(&[-3_f32, 1.0]).unwrap(), stream.alloc_zeros::<f32>(3).unwrap());
    let (mask, inputs) = (stream.alloc_zeros::<u8>(48).unwrap(), stream.alloc_zeros::<f32>(24).unwrap());
    let product = |epilogue, bias| Product::new(&stream, epilogue).with_bias(bias);

    product(CUBLASLT_EPILOGUE_RELU_AUX_BIAS, &bias).with_aux(&mask, 128).run();
    assert_eq!(
        product(CUBLASLT_EPILOGUE_DRELU_BGRAD, &sums).with_aux(&mask, 128).run(),
        [4.0, 0.0, 0.0, 3.0, 6.0, 2.0]
    );
    assert_eq!(stream.clone_dtoh(&sums).unwrap(), [10.0, 5.0, 0.0]);

    product(CUBLASLT_EPILOGUE_GELU_AUX_BIAS, &bias).with_aux(&inputs, 8).run();
    let gradient = product(CUBLASLT_EPILOGUE_DGELU, &sums).with_aux(&inputs, 8).run();
    assert_near(&gradient, [4.3319, -0.5, -0.1659, 3.001, 6.0695, 2.0232]);

    for (epilogue, expected) in
        [(CUBLASLT_EPILOGUE_BGRADA, [4.0, -1.0, 0.0]), (CUBLASLT_EPILOGUE_BGRADB, [2.0, 0.0, 2.0])]
    {
        assert_eq!(product(epilogue, &sums).run(), PLAIN);
        assert_eq!(stream.clone_dtoh(&sums).unwrap(), expected);
    }
}

#[gpu_test]
fn a_matrix_may_be_transposed_or_stored_by_rows() {
    let stream = start().0;
    let product = || Product::new(&stream, CUBLASLT_EPILOGUE_DEFAULT);
    assert_eq!(product().with(CUBLASLT_MATMUL_DESC_TRANSA, 1).run(), [-1.0, 4.0, -3.0, -2.0, -4.0, 2.0]);
    let (mut by_rows, order) = (product(), cublasLtMatrixLayoutAttribute_t::CUBLASLT_MATRIX_LAYOUT_ORDER);
    by_rows.layouts[2] = create_matrix_layout(CUDA_R_32F, 2, 3, 3).unwrap();
    // SAFETY: the value has that size.
    unsafe { cublasLtMatrixLayoutSetAttribute(by_rows.layouts[2], order, ptr::from_ref(&1_u32).cast(), 4) };
    assert_eq!(by_rows.run(), [4.0, 2.0, 6.0, -1.0, 3.0, 2.0]);
}

#[gpu_test]
fn each_misuse_is_one_finding() {
    let stream = start().0;
    let product = |epilogue| Product::new(&stream, epilogue);
    product(CUBLASLT_EPILOGUE_BIAS).with_bias(&stream.alloc_zeros(1).unwrap()).run();
    assert_found("out-of-bounds", "for `bias`");
    // SAFETY: that it is unwritten is the point.
    product(CUBLASLT_EPILOGUE_BIAS).with_bias(&unsafe { stream.alloc(2) }.unwrap()).run();
    assert_found("uninit-read", "`bias`");
    product(CUBLASLT_EPILOGUE_GELU_AUX).with_aux(&stream.alloc_zeros::<f32>(6).unwrap(), 8).run();
    assert_found("out-of-bounds", "for `aux`");
    product(CUBLASLT_EPILOGUE_RELU_AUX).with_aux(&stream.alloc_zeros::<u8>(48).unwrap(), 8).run();
    assert_found("api-error", "a leading dimension of 8");
    let shared = stream.alloc_zeros(24).unwrap();
    product(CUBLASLT_EPILOGUE_GELU_AUX_BIAS).with_aux(&shared, 8).with_bias(&shared).run();
    assert_found("api-error", "the auxiliary matrix overlaps the bias");
    product(CUBLASLT_EPILOGUE_DEFAULT).with(CUBLASLT_MATMUL_DESC_SCALE_TYPE, cudaDataType::CUDA_R_16F).run();
    assert_found("api-error", "a scale type of F16");
    product(CUBLASLT_EPILOGUE_DEFAULT).with(CUBLASLT_MATMUL_DESC_TRANSB, 1).run();
    assert_found("api-error", "does not fit");
    product(CUBLASLT_EPILOGUE_DEFAULT).with(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 8_i32);
    assert_found("api-error", "`sizeInBytes` is 4");
}

#[gpu_test(expect(stream_race))]
fn a_bias_that_another_stream_writes_races() {
    let stream = start().0;
    // SAFETY: the race is the point.
    unsafe { stream.context().disable_event_tracking() };
    let mut bias = stream.alloc_zeros(2).unwrap();
    let product = Product::new(&stream, CUBLASLT_EPILOGUE_BIAS).with_bias(&bias);
    let other = stream.fork().unwrap();
    other.memset_zeros(&mut bias).unwrap();
    product.run();
    other.synchronize().unwrap();
}
