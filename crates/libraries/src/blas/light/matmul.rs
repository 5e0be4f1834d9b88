//! `cublasLtMatmul`: `D = epilogue(alpha * A * B + beta * C)`.

use super::descriptor::Attribute::{self, *};
use super::descriptor::{Descriptor, Sort};
use super::epilogue::{Epilogue, Extras};
use super::layout::Layout;
use crate::blas::matrix::{Product, is_transposed, refuse_in_place};
use crate::driver::room_at;
use crate::element::Element;
use crate::operand::{Operand, Values, run};
use crate::overlap::Parts;
use crate::{Ptr, Result, context, misuse, unsupported};

#[rustfmt::skip]
const LACKED: [Attribute; 11] = [
    TRANSC, FILL_MODE, EPILOGUE_AUX_SCALE_POINTER, EPILOGUE_AUX_AMAX_POINTER, EPILOGUE_AUX_SCALE_MODE,
    A_SCALE_MODE, B_SCALE_MODE, C_SCALE_MODE, D_SCALE_MODE, D_OUT_SCALE_POINTER, D_OUT_SCALE_MODE,
];

pub(super) struct Matmul {
    operation: Descriptor,
    epilogue: Epilogue,
    layouts: [Layout; 4],
}

impl Matmul {
    pub(super) fn of(operation: u64, [a, b, c, d]: [u64; 4]) -> Result<Self> {
        context::bind()?;
        let operation = Descriptor::of(operation, Sort::Operation)?;
        operation.refuse(&LACKED)?;
        let [of_a, of_b] = [TRANSA, TRANSB].map(|it| is_transposed(operation.get(it) as u32));
        let (a, b) = (Layout::of("A", a, of_a?)?, Layout::of("B", b, of_b?)?);
        let (c, d) = (Layout::of("C", if c == 0 { d } else { c }, false)?, Layout::of("D", d, false)?);
        let ([m, k], [depth, n]) = (a.sides, b.sides);
        if k != depth || c.sides != [m, n] || d.sides != [m, n] {
            let cause = format!(
                "a product of {:?} and {:?} does not fit C, {:?}, and D, {:?}",
                a.sides, b.sides, c.sides, d.sides
            );
            return Err(misuse(
                None,
                cause,
                "a layout has the rows and columns that are stored, before any transposing",
            ));
        }
        if [a, b, c].iter().any(|it| it.count != d.count && it.count != 1) {
            return Err(misuse(None, "the layouts' batch counts differ", "set the same count in all four"));
        }
        Ok(Self { epilogue: Epilogue::of(operation.get(EPILOGUE))?, operation, layouts: [a, b, c, d] })
    }

    pub(super) fn run(&self, [alpha, beta]: [Ptr<u8>; 2], at: [u64; 4], workspace: (u64, u64), stream: u64) -> Result {
        let (operation, epilogue, [a, b, c, d]) = (&self.operation, self.epilogue, self.layouts);
        let (sizes @ [m, n, k], count) = ([d.sides[0], d.sides[1], a.sides[1]], d.count);
        check_workspace(workspace)?;
        if m == 0 || n == 0 || count == 0 {
            return Ok(());
        }
        refuse_in_place(at[3], [at[0], at[1]], m.max(n) > 1 && k > 0)?;
        let scalar_type = scalar_type(operation)?;
        let scalar = |name, pointer: Ptr<u8>| match operation.get(POINTER_MODE) {
            0 => Operand::given(name, scalar_type, pointer),
            1 => Ok(Operand::vector(name, scalar_type, pointer.address(), 1, 1)),
            _ => Err(unsupported("cuBLASLt with vectors for alpha or beta")),
        };
        let float = |name, attribute, otherwise| match operation.get(attribute) {
            0 => otherwise,
            address => Operand::vector(name, Element::F32, address, 1, 1),
        };
        let [of_a, of_b, of_c, of_d] = [A_SCALE_POINTER, B_SCALE_POINTER, C_SCALE_POINTER, D_SCALE_POINTER]
            .map(|it| float("a scale", it, Operand::constant(1.0)));
        let (alpha, beta) = (scalar("alpha", alpha)?, scalar("beta", beta)?);
        // An 8-bit output has a bias that is wider, and fp8 inputs have one of 16 bits.
        let usual = [d.element, c.element, scalar_type].into_iter().find(|it| it.bytes() > 1).unwrap_or(scalar_type);
        let is_narrow = matches!(a.element, Element::E4m3 | Element::E5m2) && usual == Element::F32;
        let usual = if is_narrow { Element::Bf16 } else { usual };
        let [bias, aux] = epilogue.operands(operation, usual, [m, n, count])?;
        let (output, largest) =
            (d.at(at[3], count).written(), float("amax", AMAX_D_POINTER, Operand::ABSENT).written());
        if at[2] == at[3] && !beta.is_zero() && (c.element, c.is_by_rows) != (d.element, d.is_by_rows) {
            return Err(misuse(None, "C is D, with another type or order", "give the two one layout, or two buffers"));
        }
        let (a_in, b_in) = (a.at(at[0], count), b.at(at[1], count));
        let c_in = if beta.is_zero() { Operand::ABSENT } else { c.at(at[2], count) };
        // One byte of it shows a race with another stream.
        let first = Operand::vector("workspace", Element::I8, workspace.0, workspace.1.min(1), 1).written();
        keep_apart([a_in, b_in, c_in, output], [bias, aux, largest], workspace)?;
        let operands = [alpha, beta, a_in, b_in, c_in, output, of_a, of_b, of_c, of_d, largest, bias, aux, first];
        let product = Product { sizes: sizes.map(|size| size as usize), transposed: [a.is_by_rows, b.is_by_rows] };
        run(stream, operands, move |values| compute(product, epilogue, [c, d], values))
    }
}

/// Of alpha and beta, which `cublasComputeType_t` decides.
fn scalar_type(operation: &Descriptor) -> Result<Element> {
    let (compute, scale) = (operation.get(COMPUTE_TYPE), Element::of(operation.get(SCALE_TYPE) as u32)?);
    match (compute, scale) {
        (64 | 65, Element::F16) | (68 | 69 | 72..=75 | 77 | 78, Element::F32) => Ok(scale),
        (70 | 71 | 79, Element::F64) | (72 | 73, Element::I32) => Ok(scale),
        _ => {
            let cause = format!("compute type {compute} does not go with a scale type of {scale:?}");
            Err(misuse(None, cause, "give alpha and beta the type in which the product is computed"))
        }
    }
}

/// The driver holds the four matrices against each other.
fn keep_apart(matrices: [Operand; 4], extras: [Operand; 3], (start, bytes): (u64, u64)) -> Result {
    const NAMES: [&str; 5] = ["the bias", "the auxiliary matrix", "amax", "a matrix", "the workspace"];
    let mut parts = Parts::default();
    extras.iter().enumerate().for_each(|(index, extra)| extra.add_to(&mut parts, index));
    matrices.iter().for_each(|matrix| matrix.add_to(&mut parts, 3));
    parts.add(4, start..start.saturating_add(bytes), true);
    let Some([one, other]) = parts.clash() else { return Ok(()) };
    Err(misuse(None, format!("{} overlaps {}, which races on a GPU", NAMES[one], NAMES[other]), "use separate buffers"))
}

fn compute(product: Product, epilogue: Epilogue, [layout_of_c, layout_of_d]: [Layout; 2], values: &mut [Values; 14]) {
    let [alpha, beta, a, b, c, d, of_a, of_b, of_c, of_d, largest, bias, aux, _] = values;
    let (mut sums, beta) = (vec![0.0; d.overwrite().len()], beta.scalar() * of_c.scalar());
    if beta != 0.0 {
        let c = c.read();
        sums.iter_mut().zip(layout_of_c.places()).for_each(|(sum, at)| *sum = beta * c[at]);
    }
    product.add(alpha.scalar() * of_a.scalar() * of_b.scalar(), [&mut *a, &mut *b], &mut sums);
    epilogue.apply(product, &mut sums, Extras { a, b, bias, aux });
    largest.overwrite().fill(sums.iter().fold(0.0, |largest, sum| sum.abs().max(largest)));
    let (d, scale) = (d.overwrite(), of_d.scalar());
    let round = |value: f64| match layout_of_d.element {
        Element::I8 => value.round_ties_even().clamp(-128.0, 127.0),
        _ => value,
    };
    sums.iter().zip(layout_of_d.places()).for_each(|(sum, at)| d[at] = round(sum * scale));
}

/// We use none of it, but NVIDIA's library may use all.
fn check_workspace((address, bytes): (u64, u64)) -> Result {
    if bytes == 0 || room_at(address) >= Some(bytes) {
        return Ok(());
    }
    let cause = format!("the workspace is said to have {bytes} bytes, which are not all in one live buffer");
    Err(misuse(None, cause, "pass the size that was allocated"))
}
