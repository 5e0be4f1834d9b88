//! GEMM, and GEMV as a case of it. Matrices are stored by columns.

use crate::{Ptr, Result, misuse, unsupported};

use super::{Blas, size};
use crate::element::Element::{self, Bf16, F16, F32, F64, I8, I32};
use crate::operand::{Operand, Values, run};

/// An address, a leading dimension, and the elements from one matrix of a batch to the next.
pub(super) type Matrix = (u64, i32, i64);

/// Of A and B, of C, and of alpha and beta.
#[derive(Clone, Copy)]
pub(super) struct Types(pub(super) [Element; 3]);

impl Types {
    pub(super) fn all(element: Element) -> Self {
        Self([element; 3])
    }

    /// The combinations that NVIDIA's manual lists for `cublasGemmEx`.
    pub(super) fn mixed([a, b, c]: [u32; 3], compute: u32) -> Result<Self> {
        let (a, b, c) = (Element::of(a)?, Element::of(b)?, Element::of(c)?);
        let scalar = match (compute, a, c) {
            _ if a != b => None,
            (64 | 65, F16, F16) => Some(F16),
            (68 | 69 | 74 | 75 | 77 | 78, F16 | Bf16 | F32 | I8, F32) => Some(F32),
            (68 | 69 | 74 | 75 | 77 | 78, F16 | Bf16, _) if a == c => Some(F32),
            (70 | 71, F64, F64) => Some(F64),
            (72 | 73, I8, I32) => Some(I32),
            _ => None,
        };
        let refuse = || unsupported(format!("a product of {a:?} and {b:?} into {c:?}, with compute type {compute}"));
        scalar.map(|scalar| Self([a, c, scalar])).ok_or_else(refuse)
    }
}

/// `C[m, n] = alpha * A[m, k] * B[k, n] + beta * C`, where A and B may be stored transposed.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub(super) sizes: [usize; 3],
    pub(super) transposed: [bool; 2],
}

/// With alpha, beta, A, B and C.
type Gemm = (Product, [Operand; 5]);

pub(super) fn is_transposed(operation: u32) -> Result<bool> {
    let refuse =
        || misuse(None, format!("{operation} is not a `cublasOperation_t`"), "pass `CUBLAS_OP_N` or `CUBLAS_OP_T`");
    (operation <= 2).then_some(operation != 0).ok_or_else(refuse)
}

fn operand(
    name: &'static str,
    element: Element,
    (address, leading, stride): Matrix,
    counts: [u64; 3],
) -> Result<Operand> {
    if i64::from(leading) < counts[0].max(1) as i64 {
        let cause = format!("`ld{}` is {leading}, and `{name}` is stored with {} rows", name.to_lowercase(), counts[0]);
        return Err(misuse(
            None,
            cause,
            "cuBLAS stores by columns: the leading dimension is the distance between them",
        ));
    }
    let stride = if counts[2] > 1 { u64::try_from(stride) } else { Ok(0) };
    let stride = stride.map_err(|_| unsupported("a batch of matrices with a negative stride"))?;
    Ok(Operand::new(name, element, address, counts, [leading as u64, stride]))
}

pub(super) fn refuse_in_place(output: u64, inputs: [u64; 2], is_shared_out: bool) -> Result {
    let (cause, help) = ("the output is also an input, which races on a GPU", "write the product to another buffer");
    if is_shared_out && output != 0 && inputs.contains(&output) { Err(misuse(None, cause, help)) } else { Ok(()) }
}

impl Blas {
    pub(super) fn gemm(
        &self,
        types: Types,
        operations: [u32; 2],
        sizes: [i32; 4],
        scalars: [Ptr<u8>; 2],
        matrices: [Matrix; 3],
    ) -> Result {
        self.prepare_gemm(types, operations, sizes, scalars, matrices)?.map_or(Ok(()), |gemm| self.submit(gemm))
    }

    pub(super) fn submit(&self, (product, operands): Gemm) -> Result {
        run(self.stream, operands, move |values| product.compute(values))
    }

    /// None if it is empty.
    pub(super) fn prepare_gemm(
        &self,
        Types([input, output, scalar]): Types,
        operations: [u32; 2],
        [m, n, k, count]: [i32; 4],
        [alpha, beta]: [Ptr<u8>; 2],
        [a, b, c]: [Matrix; 3],
    ) -> Result<Option<Gemm>> {
        let transposed = [is_transposed(operations[0])?, is_transposed(operations[1])?];
        let (m, n, k, count) = (size("m", m)?, size("n", n)?, size("k", k)?, size("batchCount", count)?);
        let stored =
            |rows, columns, is_transposed| if is_transposed { [columns, rows, count] } else { [rows, columns, count] };
        refuse_in_place(c.0, [a.0, b.0], m * n > 1 && k > 0)?;
        let a = operand("A", input, a, stored(m, k, transposed[0]))?;
        let b = operand("B", input, b, stored(k, n, transposed[1]))?;
        let c = operand("C", output, c, [m, n, count])?;
        if m * n == 0 || count == 0 {
            return Ok(None);
        }
        let product = Product { sizes: [m, n, k].map(|size| size as usize), transposed };
        let operands = [self.scalar("alpha", scalar, alpha)?, self.scalar("beta", scalar, beta)?, a, b, c.written()];
        Ok(Some((product, operands)))
    }

    /// Each vector is an address and a step.
    pub(super) fn gemv(
        &self,
        element: Element,
        operation: u32,
        [rows, columns]: [i32; 2],
        [alpha, beta]: [Ptr<u8>; 2],
        a: Matrix,
        [x, y]: [(u64, i32); 2],
    ) -> Result {
        let (transposed, rows, columns) = (is_transposed(operation)?, size("m", rows)?, size("n", columns)?);
        let (a, (m, k)) =
            (operand("A", element, a, [rows, columns, 1])?, if transposed { (columns, rows) } else { (rows, columns) });
        if x.1 == 0 || y.1 == 0 {
            return Err(misuse(None, "`incx` or `incy` is 0", "pass 1 for a vector whose elements are adjacent"));
        }
        refuse_in_place(y.0, [x.0; 2], m > 1 && k > 0)?;
        if m * k == 0 {
            return Ok(());
        }
        let (x, y) = (Operand::vector("x", element, x.0, k, x.1), Operand::vector("y", element, y.0, m, y.1));
        let product = Product { sizes: [m as usize, 1, k as usize], transposed: [transposed, false] };
        let operands = [self.scalar("alpha", element, alpha)?, self.scalar("beta", element, beta)?, a, x, y.written()];
        self.submit((product, operands))
    }
}

impl Product {
    /// As in every BLAS, a factor of zero means that its matrices need not hold numbers.
    fn compute(&self, [alpha, beta, a, b, c]: &mut [Values; 5]) {
        let (alpha, beta) = (alpha.scalar(), beta.scalar());
        let c = if beta == 0.0 { c.overwrite() } else { c.read() };
        c.iter_mut().for_each(|c| *c = if beta == 0.0 { 0.0 } else { beta * *c });
        self.add(alpha, [a, b], c);
    }

    /// Adds `alpha * A * B` to each matrix of a batch.
    pub(super) fn add(&self, alpha: f64, [a, b]: [&mut Values; 2], c: &mut [f64]) {
        let [m, n, k] = self.sizes;
        if alpha == 0.0 || k == 0 {
            return;
        }
        let steps =
            |rows, columns, is_transposed| if is_transposed { (columns as isize, 1) } else { (1, rows as isize) };
        let ((a_row, a_column), (b_row, b_column)) = (steps(m, k, self.transposed[0]), steps(k, n, self.transposed[1]));
        let batch = a.read().chunks_exact(m * k).zip(b.read().chunks_exact(k * n)).zip(c.chunks_exact_mut(m * n));
        for ((a, b), c) in batch {
            let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
            // SAFETY: each chunk is a whole packed matrix of the size given, and the steps stay inside it.
            unsafe {
                matrixmultiply::dgemm(m, k, n, alpha, a, a_row, a_column, b, b_row, b_column, 1.0, c, 1, m as isize)
            };
        }
    }
}
