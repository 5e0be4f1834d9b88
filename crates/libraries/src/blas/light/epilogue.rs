//! What cuBLASLt does to a product before it stores it. cuBLAS manual, `cublasLtEpilogue_t`.

use super::descriptor::Attribute::*;
use super::descriptor::{Descriptor, UNSET};
use crate::blas::matrix::Product;
use crate::element::Element;
use crate::operand::{Operand, Values};
use crate::{Result, misuse, unsupported};

/// A `cublasLtEpilogue_t`, whose numbers are made of these bits.
#[derive(Clone, Copy)]
pub(super) struct Epilogue(u64);

const RELU: u64 = 2;
const BIAS: u64 = 4;
const RELU_GRADIENT: u64 = 8;
const BIAS_GRADIENT: u64 = 16;
const GELU: u64 = 32;
const GELU_GRADIENT: u64 = 64;
/// The activation's input is kept for the gradient: whole for GELU, and as one bit of each for ReLU.
const AUX: u64 = 128;
const SUMS_OF_A: u64 = 256;
const SUMS_OF_B: u64 = 512;

const ALL: [u64; 16] = [1, 2, 4, 6, 32, 36, 130, 134, 136, 152, 160, 164, 192, 208, 256, 512];

pub(super) struct Extras<'a> {
    pub(super) a: &'a mut Values,
    pub(super) b: &'a mut Values,
    pub(super) bias: &'a mut Values,
    pub(super) aux: &'a mut Values,
}

impl Epilogue {
    pub(super) fn of(number: u64) -> Result<Self> {
        ALL.contains(&number)
            .then_some(Self(number))
            .ok_or_else(|| unsupported(format!("cuBLASLt's epilogue {number}")))
    }

    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    /// The bias and the auxiliary matrix, each of which may be absent.
    pub(super) fn operands(
        self,
        operation: &Descriptor,
        usual: Element,
        [m, n, count]: [u64; 3],
    ) -> Result<[Operand; 2]> {
        let element = |of| match operation.get(of) {
            UNSET => Ok(usual),
            number => Element::of(number as u32),
        };
        let (mut bias, mut aux) = (Operand::ABSENT, Operand::ABSENT);
        if self.has(BIAS | BIAS_GRADIENT | SUMS_OF_A | SUMS_OF_B) {
            let (length, stride) = (if self.has(SUMS_OF_B) { n } else { m }, operation.get(BIAS_BATCH_STRIDE));
            let address = operation.get(BIAS_POINTER);
            bias = Operand::new("bias", element(BIAS_DATA_TYPE)?, address, [length, count, 1], [stride, 0]);
            bias = if self.has(BIAS) { bias } else { bias.written() };
        }
        if self.has(AUX) {
            let strides = [EPILOGUE_AUX_LD, EPILOGUE_AUX_BATCH_STRIDE].map(|it| operation.get(it));
            let unit = if self.has(RELU | RELU_GRADIENT) { 128 } else { 8 };
            if strides[0] < m || strides[0] % unit != 0 {
                let cause = format!("the auxiliary matrix has a leading dimension of {}, and {m} rows", strides[0]);
                return Err(misuse(
                    None,
                    cause,
                    "set `EPILOGUE_AUX_LD` to the rows, rounded up to 128 for ReLU or to 8 for GELU",
                ));
            }
            let address = operation.get(EPILOGUE_AUX_POINTER);
            aux = match self.has(RELU | RELU_GRADIENT) {
                true => Operand::new("aux", Element::I8, address, [m.div_ceil(8), n, count], strides.map(|it| it / 8)),
                false => Operand::new("aux", element(EPILOGUE_AUX_DATA_TYPE)?, address, [m, n, count], strides),
            };
            aux = if self.has(RELU | GELU) { aux.written() } else { aux };
        }
        Ok([bias, aux])
    }

    /// `sums` is the batch, by columns.
    pub(super) fn apply(self, product: Product, sums: &mut [f64], Extras { a, b, bias, aux }: Extras<'_>) {
        let ([m, n, k], [a_by_rows, b_by_rows]) = (product.sizes, product.transposed);
        let bias = if self.has(BIAS) { bias.read() } else { bias.overwrite() };
        let aux = if self.has(RELU | GELU) { aux.overwrite() } else { aux.read() };
        if !self.has(BIAS) {
            bias.fill(0.0);
        }
        if self.has(RELU) {
            aux.fill(0.0);
        }
        for (index, sum) in sums.iter_mut().enumerate() {
            let (row, own_bias) = (index % m, index / (m * n) * m + index % m);
            let (byte, bit) = (index / m * m.div_ceil(8) + row / 8, 1_u8 << (row % 8));
            if self.has(BIAS) {
                *sum += bias[own_bias];
            }
            if self.has(AUX) && self.has(GELU) {
                aux[index] = *sum;
            } else if self.has(AUX) && self.has(RELU) && *sum > 0.0 {
                aux[byte] += f64::from(bit);
            }
            *sum = match *sum {
                sum if self.has(RELU) => sum.max(0.0),
                sum if self.has(GELU) => gelu(sum)[0],
                sum if self.has(GELU_GRADIENT) => sum * gelu(aux[index])[1],
                _ if self.has(RELU_GRADIENT) && aux[byte] as i8 as u8 & bit == 0 => 0.0,
                sum => sum,
            };
            if self.has(BIAS_GRADIENT) {
                bias[own_bias] += *sum;
            }
        }
        let (matrix, length, is_along_k) = match self.0 {
            SUMS_OF_A => (a.read(), m, a_by_rows),
            SUMS_OF_B => (b.read(), n, !b_by_rows),
            _ => return,
        };
        for (index, value) in matrix.iter().enumerate() {
            bias[index / (length * k) * length + if is_along_k { index / k } else { index } % length] += value;
        }
    }
}

/// Its value and its slope, in the approximation by `tanh` that the manual gives.
fn gelu(x: f64) -> [f64; 2] {
    const CUBIC: f64 = 0.044715;
    let scale = std::f64::consts::FRAC_2_PI.sqrt();
    let tanh = (scale * (x + CUBIC * x.powi(3))).tanh();
    let slope = (1.0 + tanh + x * (1.0 - tanh * tanh) * scale * (1.0 + 3.0 * CUBIC * x * x)) / 2.0;
    [x * (1.0 + tanh) / 2.0, slope]
}
