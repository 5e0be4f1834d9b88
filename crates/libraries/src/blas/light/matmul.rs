//! `cublasLtMatmul`: `D = epilogue(alpha * A * B + beta * C)`, on matrices that are stored by columns or by rows.

use super::epilogue::{Epilogue, Extras};
use super::{Descriptor, Sort};
use crate::blas::matrix::{Product, is_transposed, refuse_in_place};
use crate::driver::cuMemGetAddressRange_v2;
use crate::element::Element;
use crate::operand::{Operand, Values, run};
use crate::{Ptr, Result, context, misuse, unsupported};

/// `cublasLtMatmulDescAttributes_t`.
pub(super) mod attribute {
    pub(crate) const SCALE_TYPE: u32 = 1;
    pub(crate) const POINTER_MODE: u32 = 2;
    pub(crate) const TRANSPOSES: [u32; 2] = [3, 4];
    pub(crate) const EPILOGUE: u32 = 7;
    pub(crate) const BIAS: u32 = 8;
    pub(crate) const BIAS_STRIDE: u32 = 10;
    pub(crate) const AUX: u32 = 11;
    pub(crate) const AUX_LEADING: u32 = 12;
    pub(crate) const AUX_STRIDE: u32 = 13;
    /// Of A, B, C and D.
    pub(crate) const SCALES: [u32; 4] = [17, 18, 19, 20];
    pub(crate) const LARGEST: u32 = 21;
    pub(crate) const AUX_TYPE: u32 = 22;
    pub(crate) const BIAS_TYPE: u32 = 26;
    /// For a type that follows from the others.
    pub(crate) const UNSET: u64 = u32::MAX as u64;
    /// Each must be left as zero.
    pub(crate) const LACKED: [(u32, &str); 10] = [
        (5, "a transposed C"),
        (23, "a scale for the auxiliary output"),
        (24, "the largest auxiliary output"),
        (31, "vectors or blocks of scales"),
        (32, "vectors or blocks of scales"),
        (33, "vectors or blocks of scales"),
        (34, "vectors or blocks of scales"),
        (35, "vectors or blocks of scales"),
        (36, "scales as an output"),
        (37, "scales as an output"),
    ];

    pub(crate) fn defaults(compute: u32, scale: u32) -> [(u32, u64); 6] {
        const FILL_MODE_FULL: (u32, u64) = (6, 2);
        [
            (0, compute.into()),
            (SCALE_TYPE, scale.into()),
            FILL_MODE_FULL,
            (EPILOGUE, 1),
            (AUX_TYPE, UNSET),
            (BIAS_TYPE, UNSET),
        ]
    }
}

/// `cublasLtMatrixLayoutAttribute_t`.
pub(super) mod layout {
    pub(crate) const TYPE: u32 = 0;
    pub(crate) const ORDER: u32 = 1;
    pub(crate) const SIDES: [u32; 2] = [2, 3];
    pub(crate) const LEADING: u32 = 4;
    pub(crate) const COUNT: u32 = 5;
    pub(crate) const STRIDE: u32 = 6;
    pub(crate) const BATCH_MODE: u32 = 8;

    pub(crate) fn defaults(element: u32, [rows, columns]: [u64; 2], leading: u64) -> [(u32, u64); 5] {
        [(TYPE, element.into()), (SIDES[0], rows), (SIDES[1], columns), (LEADING, leading), (COUNT, 1)]
    }
}

#[derive(Clone, Copy)]
struct Layout {
    name: &'static str,
    element: Element,
    /// Rows and columns, once it is transposed.
    sides: [u64; 2],
    /// Whether the elements of such a row are adjacent.
    is_by_rows: bool,
    strides: [u64; 2],
    count: u64,
}

impl Layout {
    fn of(name: &'static str, handle: u64, is_transposed: bool) -> Result<Self> {
        let it = Descriptor::of(handle, Sort::Layout)?;
        let (order, mut sides) = (it.get(layout::ORDER), layout::SIDES.map(|side| it.get(side)));
        let strides = [it.get(layout::LEADING), it.get(layout::STRIDE)];
        if order > 1 || it.get(layout::BATCH_MODE) != 0 || (strides[1] as i64) < 0 {
            return Err(unsupported("cuBLASLt on tiled matrices, on lists of pointers, or with a negative stride"));
        }
        let adjacent = sides[order as usize];
        if (strides[0] as i64) < adjacent as i64 {
            let cause =
                format!("`{name}` has a leading dimension of {}, and {adjacent} adjacent elements", strides[0] as i64);
            return Err(misuse(
                None,
                cause,
                "it is the distance between columns, or with `CUBLASLT_ORDER_ROW` between rows",
            ));
        }
        is_transposed.then(|| sides.reverse());
        let (element, count) = (Element::of(it.get(layout::TYPE) as u32)?, it.get(layout::COUNT));
        Ok(Self { name, element, sides, is_by_rows: (order == 1) != is_transposed, strides, count })
    }

    /// A lone matrix serves the whole batch.
    fn at(&self, address: u64, count: u64) -> Operand {
        let [rows, columns] = self.sides;
        let counts = if self.is_by_rows { [columns, rows, count] } else { [rows, columns, count] };
        let strides = [self.strides[0], if self.count > 1 { self.strides[1] } else { 0 }];
        Operand::new(self.name, self.element, address, counts, strides)
    }

    /// For each element of a packed batch, by columns, where it is in this one.
    fn places(&self) -> impl Iterator<Item = usize> + use<> {
        let ([m, n], is_by_rows) = (self.sides.map(|side| side as usize), self.is_by_rows);
        (0..).map(move |index| if is_by_rows { index / (m * n) * m * n + index % m * n + index / m % n } else { index })
    }
}

pub(super) struct Matmul {
    operation: Descriptor,
    epilogue: Epilogue,
    layouts: [Layout; 4],
}

impl Matmul {
    pub(super) fn of(operation: u64, [a, b, c, d]: [u64; 4]) -> Result<Self> {
        context::bind()?;
        let operation = Descriptor::of(operation, Sort::Operation)?;
        if let Some((_, what)) = attribute::LACKED.iter().find(|it| operation.get(it.0) != 0) {
            return Err(unsupported(format!("cuBLASLt with {what}")));
        }
        let [of_a, of_b] = attribute::TRANSPOSES.map(|it| is_transposed(operation.get(it) as u32));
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
        Ok(Self { epilogue: Epilogue::of(operation.get(attribute::EPILOGUE))?, operation, layouts: [a, b, c, d] })
    }

    pub(super) fn run(&self, [alpha, beta]: [Ptr<u8>; 2], at: [u64; 4], workspace: (u64, u64), stream: u64) -> Result {
        let (operation, epilogue, [a, b, c, d]) = (&self.operation, self.epilogue, self.layouts);
        let (sizes @ [m, n, k], count) = ([d.sides[0], d.sides[1], a.sides[1]], d.count);
        check_workspace(workspace)?;
        if m == 0 || n == 0 || count == 0 {
            return Ok(());
        }
        refuse_in_place(at[3], [at[0], at[1]], m.max(n) > 1 && k > 0)?;
        let scalar_type = Element::of(operation.get(attribute::SCALE_TYPE) as u32)?;
        let scalar = |name, pointer: Ptr<u8>| match operation.get(attribute::POINTER_MODE) {
            0 => Operand::given(name, scalar_type, pointer),
            1 => Ok(Operand::vector(name, scalar_type, pointer.address(), 1, 1)),
            _ => Err(unsupported("cuBLASLt with vectors for alpha or beta")),
        };
        let float = |name, attribute, otherwise| match operation.get(attribute) {
            0 => otherwise,
            address => Operand::vector(name, Element::F32, address, 1, 1),
        };
        let [of_a, of_b, of_c, of_d] = attribute::SCALES.map(|it| float("a scale", it, Operand::constant(1.0)));
        let (alpha, beta) = (scalar("alpha", alpha)?, scalar("beta", beta)?);
        // An 8-bit output has a bias that is wider.
        let usual = [d.element, c.element, scalar_type].into_iter().find(|it| it.bytes() > 1).unwrap_or(scalar_type);
        let [bias, aux] = epilogue.operands(operation, usual, [m, n, count])?;
        let operands = [
            alpha,
            beta,
            a.at(at[0], count),
            b.at(at[1], count),
            if beta.is_zero() { Operand::ABSENT } else { c.at(at[2], count) },
            d.at(at[3], count).written(),
            of_a,
            of_b,
            of_c,
            of_d,
            float("amax", attribute::LARGEST, Operand::ABSENT).written(),
            bias,
            aux,
        ];
        let product = Product { sizes: sizes.map(|size| size as usize), transposed: [a.is_by_rows, b.is_by_rows] };
        run(stream, operands, move |values| compute(product, epilogue, [c, d], values))
    }
}

fn compute(product: Product, epilogue: Epilogue, [layout_of_c, layout_of_d]: [Layout; 2], values: &mut [Values; 13]) {
    let [alpha, beta, a, b, c, d, of_a, of_b, of_c, of_d, largest, bias, aux] = values;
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
    let (mut start, mut size) = (0_u64, 0_u64);
    if bytes == 0 || cuMemGetAddressRange_v2(&mut start, &mut size, address).is_ok() && bytes <= start + size - address
    {
        return Ok(());
    }
    let cause = format!("the workspace is said to have {bytes} bytes, which are not all in one live buffer");
    Err(misuse(None, cause, "pass the size that was allocated"))
}
