//! Every call that we have, with NVIDIA's names for the parameters. `generated/cublas.rs` lists the rest.

use gpucheck_abi::exports;

use crate::driver::copy;
use crate::{Ptr, context};

use super::batch::{Group, Groups};
use super::matrix::Types;
use super::vector::{absolute_sum, index_of_largest, index_of_smallest, lone, norm, transfer, vector};
use super::{Blas, HANDLES, enter};
use crate::element::Element::{self, F16, F32, F64, I32};

type Scalar = Ptr<u8>;
type List = Ptr<u64>;
type Each = Ptr<i32>;

const COMPUTE_32F: u32 = 68;

fn pointer_mode(mode: u32) -> crate::Result<u32> {
    let help = "pass `CUBLAS_POINTER_MODE_HOST` or `CUBLAS_POINTER_MODE_DEVICE`";
    (mode <= 1).then_some(mode).ok_or_else(|| crate::misuse(None, format!("{mode} is no pointer mode"), help))
}

exports! {
    enter, |is_upload|
    [cublasCreate_v2] (out: Ptr<u64>) => context::bind().and_then(|()| out.set(HANDLES.insert(Blas::default())))?;
    [cublasDestroy_v2] (h: u64) => HANDLES.remove(h)?;
    [cublasGetVersion_v2] (_h: u64, out: Ptr<i32>) => out.set(130_000)?;
    [cublasSetStream_v2] (h: u64, stream: u64) => HANDLES.with(h, |it| it.stream = stream)?;
    [cublasGetStream_v2] (h: u64, out: Ptr<u64>) => out.set(Blas::of(h)?.stream)?;
    [cublasSetPointerMode_v2] (h: u64, mode: u32) => pointer_mode(mode).and_then(|mode| HANDLES.with(h, |it| it.pointer_mode = mode))?;
    [cublasGetPointerMode_v2] (h: u64, out: Ptr<u32>) => out.set(Blas::of(h)?.pointer_mode)?;
    [cublasSetMathMode] (h: u64, mode: u32) => HANDLES.with(h, |it| it.math_mode = mode)?;
    [cublasGetMathMode] (h: u64, out: Ptr<u32>) => out.set(Blas::of(h)?.math_mode)?;
    [cublasSetAtomicsMode] (h: u64, mode: u32) => HANDLES.with(h, |it| it.atomics_mode = mode)?;
    [cublasGetAtomicsMode] (h: u64, out: Ptr<u32>) => out.set(Blas::of(h)?.atomics_mode)?;
    [cublasSetWorkspace_v2, cublasSetSmCountTarget] (h: u64) => HANDLES.with(h, |_| ())?;

    [cublasSetVector = true, cublasGetVector = false] (n: i32, bytes: i32, x: u64, incx: i32, y: u64, incy: i32)
        => copy(transfer(is_upload, [1, n, bytes], (x, incx), (y, incy))?, None)?;
    [cublasSetVectorAsync = true, cublasGetVectorAsync = false]
        (n: i32, bytes: i32, x: u64, incx: i32, y: u64, incy: i32, stream: u64)
        => copy(transfer(is_upload, [1, n, bytes], (x, incx), (y, incy))?, Some(stream))?;
    [cublasSetMatrix = true, cublasGetMatrix = false] (m: i32, n: i32, bytes: i32, a: u64, lda: i32, b: u64, ldb: i32)
        => copy(transfer(is_upload, [m, n, bytes], (a, lda), (b, ldb))?, None)?;
    [cublasSetMatrixAsync = true, cublasGetMatrixAsync = false]
        (m: i32, n: i32, bytes: i32, a: u64, lda: i32, b: u64, ldb: i32, stream: u64)
        => copy(transfer(is_upload, [m, n, bytes], (a, lda), (b, ldb))?, Some(stream))?;
}

exports! {
    enter, |t|
    [cublasSaxpy_v2 = F32, cublasDaxpy_v2 = F64] (h: u64, n: i32, alpha: Scalar, x: u64, incx: i32, y: u64, incy: i32)
        => Blas::of(h)?.axpy((t, alpha), vector("x", t, x, n, incx), vector("y", t, y, n, incy))?;
    [cublasSscal_v2 = F32, cublasDscal_v2 = F64] (h: u64, n: i32, alpha: Scalar, x: u64, incx: i32)
        => Blas::of(h)?.scale((t, alpha), lone(t, x, n, incx))?;
    [cublasScopy_v2 = F32, cublasDcopy_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, y: u64, incy: i32)
        => Blas::of(h)?.copy(vector("x", t, x, n, incx), vector("y", t, y, n, incy))?;
    [cublasSswap_v2 = F32, cublasDswap_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, y: u64, incy: i32)
        => Blas::of(h)?.swap(vector("x", t, x, n, incx), vector("y", t, y, n, incy))?;
    [cublasSdot_v2 = F32, cublasDdot_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, y: u64, incy: i32, out: Scalar)
        => Blas::of(h)?.dot(vector("x", t, x, n, incx), vector("y", t, y, n, incy), (t, out))?;
    [cublasSnrm2_v2 = F32, cublasDnrm2_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, out: Scalar)
        => Blas::of(h)?.reduce(lone(t, x, n, incx), (t, out), norm)?;
    [cublasSasum_v2 = F32, cublasDasum_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, out: Scalar)
        => Blas::of(h)?.reduce(lone(t, x, n, incx), (t, out), absolute_sum)?;
    [cublasIsamax_v2 = F32, cublasIdamax_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, out: Scalar)
        => Blas::of(h)?.reduce(lone(t, x, n, incx), (I32, out), index_of_largest)?;
    [cublasIsamin_v2 = F32, cublasIdamin_v2 = F64] (h: u64, n: i32, x: u64, incx: i32, out: Scalar)
        => Blas::of(h)?.reduce(lone(t, x, n, incx), (I32, out), index_of_smallest)?;

    [cublasAxpyEx] (h: u64, n: i32, alpha: Scalar, ta: u32, x: u64, tx: u32, incx: i32, y: u64, ty: u32, incy: i32)
        => Blas::of(h)?.axpy((Element::of(ta)?, alpha), vector("x", Element::of(tx)?, x, n, incx),
            vector("y", Element::of(ty)?, y, n, incy))?;
    [cublasScalEx] (h: u64, n: i32, alpha: Scalar, ta: u32, x: u64, tx: u32, incx: i32)
        => Blas::of(h)?.scale((Element::of(ta)?, alpha), lone(Element::of(tx)?, x, n, incx))?;
    [cublasDotEx] (h: u64, n: i32, x: u64, tx: u32, incx: i32, y: u64, ty: u32, incy: i32, out: Scalar, to: u32)
        => Blas::of(h)?.dot(vector("x", Element::of(tx)?, x, n, incx), vector("y", Element::of(ty)?, y, n, incy),
            (Element::of(to)?, out))?;
    [cublasNrm2Ex] (h: u64, n: i32, x: u64, tx: u32, incx: i32, out: Scalar, to: u32)
        => Blas::of(h)?.reduce(lone(Element::of(tx)?, x, n, incx), (Element::of(to)?, out), norm)?;

    [cublasSgemv_v2 = F32, cublasDgemv_v2 = F64]
        (h: u64, op: u32, m: i32, n: i32, alpha: Scalar, a: u64, lda: i32, x: u64, incx: i32, beta: Scalar, y: u64,
         incy: i32)
        => Blas::of(h)?.gemv(t, op, [m, n], [alpha, beta], (a, lda, 0), [(x, incx), (y, incy)])?;
    [cublasHgemm = F16, cublasSgemm_v2 = F32, cublasDgemm_v2 = F64]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: u64, lda: i32, b: u64, ldb: i32,
         beta: Scalar, c: u64, ldc: i32)
        => Blas::of(h)?.gemm(Types::all(t), [opa, opb], [m, n, k, 1], [alpha, beta],
            [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)])?;
    [cublasHgemmStridedBatched = F16, cublasSgemmStridedBatched = F32, cublasDgemmStridedBatched = F64]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: u64, lda: i32, sa: i64, b: u64, ldb: i32,
         sb: i64, beta: Scalar, c: u64, ldc: i32, sc: i64, count: i32)
        => Blas::of(h)?.gemm(Types::all(t), [opa, opb], [m, n, k, count], [alpha, beta],
            [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)])?;
    [cublasGemmEx = None, cublasSgemmEx = Some(COMPUTE_32F)]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: u64, ta: u32, lda: i32, b: u64, tb: u32,
         ldb: i32, beta: Scalar, c: u64, tc: u32, ldc: i32, compute: u32)
        => Blas::of(h)?.gemm(Types::mixed([ta, tb, tc], Option::unwrap_or(t, compute))?, [opa, opb], [m, n, k, 1],
            [alpha, beta], [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)])?;
    [cublasGemmStridedBatchedEx]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: u64, ta: u32, lda: i32, sa: i64, b: u64,
         tb: u32, ldb: i32, sb: i64, beta: Scalar, c: u64, tc: u32, ldc: i32, sc: i64, count: i32, compute: u32)
        => Blas::of(h)?.gemm(Types::mixed([ta, tb, tc], compute)?, [opa, opb], [m, n, k, count], [alpha, beta],
            [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)])?;

    [cublasHgemmBatched = F16, cublasSgemmBatched = F32, cublasDgemmBatched = F64]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: List, lda: i32, b: List, ldb: i32,
         beta: Scalar, c: List, ldc: i32, count: i32)
        => Blas::of(h)?.batched_gemm(Types::all(t), Group { operations: [opa, opb], sizes: [m, n, k],
            scalars: [alpha, beta], leading: [lda, ldb, ldc], count }, [a, b, c])?;
    [cublasGemmBatchedEx]
        (h: u64, opa: u32, opb: u32, m: i32, n: i32, k: i32, alpha: Scalar, a: List, ta: u32, lda: i32, b: List, tb: u32,
         ldb: i32, beta: Scalar, c: List, tc: u32, ldc: i32, count: i32, compute: u32)
        => Blas::of(h)?.batched_gemm(Types::mixed([ta, tb, tc], compute)?, Group { operations: [opa, opb],
            sizes: [m, n, k], scalars: [alpha, beta], leading: [lda, ldb, ldc], count }, [a, b, c])?;
    [cublasSgemmGroupedBatched = F32, cublasDgemmGroupedBatched = F64]
        (h: u64, opa: Ptr<u32>, opb: Ptr<u32>, m: Each, n: Each, k: Each, alpha: Scalar, a: List, lda: Each, b: List,
         ldb: Each, beta: Scalar, c: List, ldc: Each, groups: i32, counts: Each)
        => Blas::of(h)?.grouped_gemm(Types::all(t), groups, &Groups { operations: [opa, opb], sizes: [m, n, k],
            scalars: [alpha, beta], leading: [lda, ldb, ldc], counts }, [a, b, c])?;
    [cublasGemmGroupedBatchedEx]
        (h: u64, opa: Ptr<u32>, opb: Ptr<u32>, m: Each, n: Each, k: Each, alpha: Scalar, a: List, ta: u32, lda: Each,
         b: List, tb: u32, ldb: Each, beta: Scalar, c: List, tc: u32, ldc: Each, groups: i32, counts: Each, compute: u32)
        => Blas::of(h)?.grouped_gemm(Types::mixed([ta, tb, tc], compute)?, groups, &Groups { operations: [opa, opb],
            sizes: [m, n, k], scalars: [alpha, beta], leading: [lda, ldb, ldc], counts }, [a, b, c])?;
}
